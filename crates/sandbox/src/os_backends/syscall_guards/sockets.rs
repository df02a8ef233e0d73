//! Making a command's sockets for it, and finding them again.

use std::collections::{HashMap, HashSet};
use std::ffi::c_int;
use std::fs;
use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use inspan_core::sandbox::NetworkHost;
use inspan_sys::faults;
use inspan_sys::seccomp::{Rule, SyscallReply};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};
use socket2::Socket;

use super::SyscallCaller;

const DNS_PORT: u16 = 53;

pub(super) struct SocketFactory {
    scope: NetworkScope,
    /// A default Docker container forbids taking a descriptor from another process.
    can_take_descriptors: bool,
    made: Mutex<SocketsMadeInside>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum NetworkScope {
    /// UDP cannot send, because this machine's resolver would carry a name to any host.
    LocalTcp,
    Local,
    /// The user has opened a port of another machine.
    Anywhere,
}

#[derive(Default)]
struct SocketsMadeInside {
    inodes: HashSet<u64>,
    /// Where descriptors cannot be taken: a copy of each socket that may yet connect, by its inode,
    /// with the link in `/proc` to the command's own.
    copies: HashMap<u64, (Socket, PathBuf)>,
}

impl SocketFactory {
    /// `forwarded` are the hosts with a port that the user has opened.
    pub(super) fn new(forwarded: &[NetworkHost]) -> Self {
        let scope = if !forwarded.iter().all(NetworkHost::is_local) {
            NetworkScope::Anywhere
        } else if forwarded.iter().any(|host| host.port == Some(DNS_PORT)) {
            NetworkScope::Local
        } else {
            NetworkScope::LocalTcp
        };
        let can_take_descriptors =
            faults::setting("no-pidfd-getfd").is_none() && take_descriptor(getpid(), 0).is_ok();
        Self { scope, can_take_descriptors, made: Mutex::default() }
    }

    /// Answers `socket`.
    pub(super) fn make(&self, caller: &SyscallCaller) -> io::Result<SyscallReply> {
        let [family, kind, protocol, ..] = caller.call().1.map(|argument| argument as c_int);
        let socket = match family {
            libc::AF_INET | libc::AF_INET6 => self.internet_socket(family, kind, protocol)?,
            libc::AF_UNIX | libc::AF_NETLINK => {
                Socket::new(family.into(), kind.into(), Some(protocol.into()))?
            }
            _ => return Err(Errno::AFNOSUPPORT.into()),
        };
        let inode = rustix::fs::fstat(&socket)?.st_ino;
        let process = (!self.can_take_descriptors).then(|| caller.process()).transpose()?;
        // Held until the socket is recorded, as the command may connect it at once.
        let mut made = self.made();
        // A copy would keep the port of a socket that has been closed.
        made.copies.retain(|inode, (_, link)| inode_at(link).is_ok_and(|found| found == *inode));
        let number = caller.give(socket.as_fd(), kind & libc::SOCK_CLOEXEC != 0)?;
        made.inodes.insert(inode);
        if let Some(process) = process {
            made.copies.insert(inode, (socket, format!("/proc/{process}/fd/{number}").into()));
        }
        Ok(SyscallReply::Sent)
    }

    fn internet_socket(&self, family: c_int, kind: c_int, protocol: c_int) -> io::Result<Socket> {
        let is_udp = match (kind & !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK), protocol) {
            (libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => false,
            (libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => true,
            _ => return Err(Errno::PROTONOSUPPORT.into()),
        };
        let socket = Socket::new(family.into(), kind.into(), Some(protocol.into()))?;
        if self.scope != NetworkScope::Anywhere {
            // Choosing a device takes no privilege, but changing it afterwards does.
            socket.bind_device(Some(b"lo"))?;
        }
        if is_udp && self.scope == NetworkScope::LocalTcp {
            // It is not refused, as programs open one to list the interfaces. With no peer this
            // reports an error, but it takes effect, and cannot be undone.
            let _ = socket.shutdown(Shutdown::Write);
        }
        Ok(socket)
    }

    /// Whether the socket with this inode is a command's.
    pub(super) fn is_own(&self, inode: u64) -> bool {
        self.made().inodes.contains(&inode)
    }

    /// A copy of a socket that the caller wants to connect.
    pub(super) fn copy_of(&self, caller: &SyscallCaller, number: RawFd) -> io::Result<Socket> {
        if self.can_take_descriptors {
            return Ok(take_descriptor(caller.process()?, number)?.into());
        }
        let inode = inode_at(&caller.link_to(number))?;
        self.made().copies.get(&inode).ok_or(Errno::ISCONN)?.0.try_clone()
    }

    /// The calls that it must see, besides `connect`.
    pub(super) fn rules(&self) -> impl Iterator<Item = Rule> {
        let listen = (!self.can_take_descriptors).then_some(libc::SYS_listen);
        [libc::SYS_socket].into_iter().chain(listen).map(Rule::stop)
    }

    /// Drops the copy of a socket that connects or listens, so that the command's `close` ends it.
    pub(super) fn forget(&self, caller: &SyscallCaller, number: RawFd) {
        if !self.can_take_descriptors
            && let Ok(inode) = inode_at(&caller.link_to(number))
        {
            self.made().copies.remove(&inode);
        }
    }

    fn made(&self) -> MutexGuard<'_, SocketsMadeInside> {
        self.made.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn inode_at(link: &Path) -> io::Result<u64> {
    Ok(fs::metadata(link)?.ino())
}

fn take_descriptor(process: Pid, number: RawFd) -> io::Result<OwnedFd> {
    Ok(pidfd_getfd(pidfd_open(process, PidfdFlags::empty())?, number, PidfdGetfdFlags::empty())?)
}
