//! What Landlock leaves open of the network in the partial tier.
//!
//! Landlock knows a TCP connection only by its port, and knows nothing of UDP. So a command's call
//! for a socket is stopped, and it is handed one that can only reach this machine.

mod unix_sockets;

use std::ffi::c_int;
use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::sync::{Arc, mpsc};
use std::thread;

use inspan_core::sandbox::NetworkHost;
use inspan_sys::seccomp::{Listener, PendingSyscall, SyscallReply};
use socket2::Socket;

pub(crate) use self::unix_sockets::UnixSocketRules;

const DNS_PORT: u16 = 53;

pub(crate) struct SocketGuard {
    reach: NetworkScope,
    /// `None` if Landlock guards them, or if nothing can.
    unix_sockets: Option<UnixSocketRules>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum NetworkScope {
    /// UDP cannot send, because this machine's resolver would carry a name to any host.
    LocalTcp,
    Local,
    /// The user has opened a port of another machine, and only Landlock's rules on ports apply.
    Anywhere,
}

impl SocketGuard {
    /// `forwarded` are the hosts with a port that the user has opened.
    pub(crate) fn new(forwarded: &[NetworkHost], unix_sockets: Option<UnixSocketRules>) -> Self {
        let reach = if !forwarded.iter().all(NetworkHost::is_local) {
            NetworkScope::Anywhere
        } else if forwarded.iter().any(|host| host.port == Some(DNS_PORT)) {
            NetworkScope::Local
        } else {
            NetworkScope::LocalTcp
        };
        Self { reach, unix_sockets }
    }

    /// Guards this thread and all that it starts. Where the system refuses, as it does below another
    /// program that intercepts calls, Landlock's rules stand alone, and `doctor` names the gaps.
    pub(crate) fn apply(self) {
        let mut numbers = vec![libc::SYS_socket];
        numbers.extend(self.unix_sockets.is_some().then_some(libc::SYS_connect));
        // The thread that answers starts first, so that its own calls are not stopped.
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || receiver.recv().map(|listener| self.serve(listener)));
        let _ = Listener::intercept(&numbers).map(|listener| sender.send(listener));
    }

    fn serve(self, listener: Listener) {
        let shared = Arc::new((self, listener));
        let (guard, listener) = &*shared;
        loop {
            match listener.receive() {
                Ok(call) if call.number == libc::SYS_socket => guard.make_socket(listener, &call),
                // It may block until a server accepts, and that server may need a socket first.
                Ok(call) => {
                    let shared = Arc::clone(&shared);
                    thread::spawn(move || {
                        let (guard, listener) = &*shared;
                        if let Some(unix_sockets) = &guard.unix_sockets {
                            unix_sockets.answer(listener, &call);
                        }
                    });
                }
                Err(error)
                    if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Interrupted) => {}
                Err(_) => return,
            }
        }
    }

    fn make_socket(&self, listener: &Listener, call: &PendingSyscall) {
        let [family, kind, protocol, ..] = call.arguments.map(|argument| argument as c_int);
        if matches!(family, libc::AF_UNIX | libc::AF_NETLINK) {
            return listener.answer(call, SyscallReply::Continue);
        }
        match self.internet_socket(family, kind, protocol) {
            Ok(socket) => {
                let close_on_exec = kind & libc::SOCK_CLOEXEC != 0;
                listener
                    .answer(call, SyscallReply::Descriptor { file: socket.as_fd(), close_on_exec });
            }
            Err(error) => listener.answer(call, SyscallReply::Fail(error)),
        }
    }

    /// Landlock's rules on ports do not cover the other protocols, such as MPTCP and SCTP.
    fn internet_socket(&self, family: c_int, kind: c_int, protocol: c_int) -> io::Result<Socket> {
        if !matches!(family, libc::AF_INET | libc::AF_INET6) {
            return Err(io::Error::from_raw_os_error(libc::EAFNOSUPPORT));
        }
        let is_udp = match (kind & !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK), protocol) {
            (libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => false,
            (libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => true,
            _ => return Err(io::Error::from_raw_os_error(libc::EPROTONOSUPPORT)),
        };
        let socket = Socket::new(family.into(), kind.into(), Some(protocol.into()))?;
        if self.reach != NetworkScope::Anywhere {
            // Choosing a device takes no privilege, but changing it afterwards does.
            socket.bind_device(Some(b"lo"))?;
        }
        if is_udp && self.reach == NetworkScope::LocalTcp {
            // It is not refused, as programs open one to list the interfaces. With no peer this
            // reports an error, but it takes effect, and cannot be undone.
            let _ = socket.shutdown(Shutdown::Write);
        }
        Ok(socket)
    }
}
