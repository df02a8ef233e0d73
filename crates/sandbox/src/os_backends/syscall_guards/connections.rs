//! Deciding what a command may connect to. It shares this machine's loopback and Unix sockets, and
//! through the session bus, Docker or a debugger's port it could leave the sandbox.

use std::collections::HashMap;
use std::ffi::{OsStr, c_int};
use std::fs;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use inspan_core::sandbox::NetworkHost;
use inspan_sys::files;
use inspan_sys::seccomp::{self, Condition, Rule, SyscallReply};
use rustix::io::Errno;
use socket2::{Socket, Type};

use super::caller::PathArgument;
use super::sockets::SocketFactory;
use super::{SyscallCaller, SyscallGuard};
use crate::os_backends::tcp_servers;

/// How the address of a Unix socket starts.
const UNIX_FAMILY: [u8; 2] = (libc::AF_UNIX as u16).to_ne_bytes();
/// Reading the machine's table of servers takes milliseconds, so its answer is used for this long.
const TABLE_VALID_FOR: Duration = Duration::from_secs(1);

pub(crate) struct NetworkGuard {
    sockets: SocketFactory,
    /// Commands may connect to these, besides the ports of their own servers.
    ports: Vec<u16>,
    /// They may connect to the Unix sockets at or below these.
    paths: Vec<PathBuf>,
    /// When each port was last seen to have only a command's server.
    own_ports: Mutex<HashMap<u16, Instant>>,
}

impl SyscallGuard for NetworkGuard {
    fn rules(&self) -> Vec<Rule> {
        // With this flag, sending connects too.
        let fast_open = |number, flags_at| {
            Rule::fail(number, Errno::OPNOTSUPP)
                .when(Condition::HasFlag(flags_at, libc::MSG_FASTOPEN))
        };
        let own = [
            Rule::stop(libc::SYS_connect),
            fast_open(libc::SYS_sendto, 3),
            fast_open(libc::SYS_sendmsg, 2),
            fast_open(libc::SYS_sendmmsg, 3),
        ];
        self.sockets.rules().chain(own).collect()
    }

    fn answer(&self, caller: &SyscallCaller) -> io::Result<SyscallReply> {
        let (call, [number, pointer, length, ..]) = caller.call();
        let number = number as RawFd;
        if call == libc::SYS_socket {
            return self.sockets.make(caller);
        } else if call == libc::SYS_listen {
            self.sockets.forget(caller, number);
            return Ok(SyscallReply::Continue);
        }
        let socket = self.sockets.copy_of(caller, number)?;
        let mut buffer = [0; size_of::<libc::sockaddr_storage>()];
        let address = buffer.get_mut(..length as u32 as usize).ok_or(Errno::INVAL)?;
        caller.read(pointer, address)?;
        let connected = self.connect(caller, &socket, address);
        let error = connected.as_ref().err().and_then(Errno::from_io_error);
        if matches!(error, None | Some(Errno::INPROGRESS)) && socket.r#type()? != Type::DGRAM {
            self.sockets.forget(caller, number);
        }
        connected.map(|()| SyscallReply::Return(0))
    }
}

impl NetworkGuard {
    /// `forwarded` are the hosts with a port that the user has opened.
    pub(crate) fn new(forwarded: &[NetworkHost], ports: Vec<u16>, paths: &[PathBuf]) -> Self {
        Self {
            sockets: SocketFactory::new(forwarded),
            ports,
            paths: paths.iter().map(|path| files::resolve(path)).collect(),
            own_ports: Mutex::default(),
        }
    }

    fn connect(&self, caller: &SyscallCaller, socket: &Socket, address: &[u8]) -> io::Result<()> {
        match address.strip_prefix(&UNIX_FAMILY) {
            Some(name @ [0, ..]) => self.check_abstract_name(name)?,
            Some(path) => {
                let path = path.split(|byte| *byte == 0).next().unwrap_or(path);
                let file =
                    caller.find(&PathArgument::followed(OsStr::from_bytes(path).as_ref()))?;
                let location = file.location()?;
                if !self.paths.iter().any(|allowed| location.starts_with(allowed)) {
                    return Err(Errno::ACCESS.into());
                }
                let address = [&UNIX_FAMILY, file.link().as_bytes()].concat();
                return seccomp::connect(socket.as_fd(), &address);
            }
            None if socket.r#type()? == Type::STREAM => {
                internet_address(address).map_or(Ok(()), |server| self.check_server(server))?;
            }
            None => {}
        }
        seccomp::connect(socket.as_fd(), address)
    }

    fn check_server(&self, server: SocketAddr) -> Result<(), Errno> {
        let port = server.port();
        if self.ports.contains(&port) {
            return Ok(());
        }
        let host = server.ip().to_canonical();
        if !host.is_loopback() && !host.is_unspecified() {
            return Err(Errno::ACCESS);
        }
        let mut own_ports = self.own_ports.lock().unwrap_or_else(PoisonError::into_inner);
        own_ports.retain(|_, seen| seen.elapsed() < TABLE_VALID_FOR);
        if own_ports.contains_key(&port) {
            return Ok(());
        }
        let mut servers = tcp_servers();
        servers.retain(|server| server.port == port);
        if servers.is_empty() {
            return Err(Errno::CONNREFUSED);
        }
        if !servers.iter().all(|server| self.sockets.is_own(server.inode)) {
            return Err(Errno::ACCESS);
        }
        own_ports.insert(port, Instant::now());
        Ok(())
    }

    fn check_abstract_name(&self, name: &[u8]) -> io::Result<()> {
        const LISTENING: &str = "00010000";
        const DATAGRAM: &str = "0002";
        let ending = format!(" {}", String::from_utf8_lossy(name).replace('\0', "@"));
        let table = fs::read("/proc/net/unix")?;
        let table = String::from_utf8_lossy(&table);
        let mut is_served = false;
        for line in table.lines().filter_map(|line| line.strip_suffix(&ending)) {
            // The connections that a server has accepted are listed under its name too.
            if let [_, _, _, LISTENING, _, _, inode] | [_, _, _, _, DATAGRAM, _, inode] =
                line.split_whitespace().collect::<Vec<_>>()[..]
            {
                is_served = true;
                if !inode.parse().is_ok_and(|inode| self.sockets.is_own(inode)) {
                    return Err(Errno::ACCESS.into());
                }
            }
        }
        if is_served { Ok(()) } else { Err(Errno::CONNREFUSED.into()) }
    }
}

/// Reads a `sockaddr_in` or a `sockaddr_in6`. The kernel connects TCP to nothing else.
fn internet_address(address: &[u8]) -> Option<SocketAddr> {
    let (family, rest) = address.split_first_chunk()?;
    let (port, rest) = rest.split_first_chunk()?;
    let host = match c_int::from(u16::from_ne_bytes(*family)) {
        libc::AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*rest.get(4..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some(SocketAddr::new(host, u16::from_be_bytes(*port)))
}
