//! What the processes of a sandbox say to each other: a line of JSON, and some descriptors.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use inspan_core::Environment;
use inspan_core::sandbox::{NetworkHost, SandboxBlock, SandboxSpec};
use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, SandboxDir};

pub(crate) const MOST_DESCRIPTORS: usize = 200;
const SPACE: usize = rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS));
const LINE_BYTES: u64 = 16 << 20;

/// From the owner to the sandbox's first process.
#[derive(Serialize, Deserialize)]
pub(crate) struct StartRequest {
    pub(crate) spec: SandboxSpec,
    pub(crate) environment: Environment,
    pub(crate) dir: SandboxDir,
    /// The hosts with a port that must be reachable without the proxy.
    pub(crate) forwarded: Vec<NetworkHost>,
    /// Whether a package manager's own settings name a proxy, which must then be overridden.
    pub(crate) overrides_tools: bool,
}

/// The answer. With each listening socket comes where it leads; `None` is the proxy.
pub(crate) type StartReply = Result<Vec<Option<NetworkHost>>, Error>;

/// From the owner, once the sandbox has started.
#[derive(Serialize, Deserialize)]
pub(crate) enum PortRequest {
    /// The answer is the ports on which commands have servers.
    List,
    /// The answer comes with a connection to that port, if one could be made.
    Connect(u16),
}

/// From a client, with its standard input, output and error.
#[derive(Serialize, Deserialize)]
pub(crate) struct ExecRequest {
    pub(crate) argv: Vec<OsString>,
    pub(crate) cwd: OsString,
    pub(crate) environment: Environment,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CommandResult {
    /// As `wait` gives it.
    pub(crate) status: i32,
    /// What its output suggests that it failed on. The client, which is outside, confirms each.
    pub(crate) suspects: Vec<SandboxBlock>,
}

pub(crate) fn line(message: &impl Serialize) -> String {
    serde_json::to_string(message).unwrap_or_default() + "\n"
}

pub(crate) fn send(
    mut socket: &UnixStream,
    message: &impl Serialize,
    descriptors: &[BorrowedFd],
) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(descriptors));
    }
    retry_on_intr(|| sendmsg(socket, &[IoSlice::new(b" ")], &mut control, SendFlags::empty()))?;
    socket.write_all(line(message).as_bytes())
}

/// Each side sends one message and then waits, so nothing past the line is ever read.
pub(crate) fn receive<T: DeserializeOwned>(socket: &UnixStream) -> io::Result<(T, Vec<OwnedFd>)> {
    #[cfg(target_os = "linux")]
    let flags = RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = RecvFlags::empty();
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    retry_on_intr(|| recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, flags))?;
    let mut descriptors = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            descriptors.extend(received);
        }
    }
    descriptors.iter().try_for_each(|descriptor| fcntl_setfd(descriptor, FdFlags::CLOEXEC))?;
    let mut line = String::new();
    BufReader::new(socket.take(LINE_BYTES)).read_line(&mut line)?;
    Ok((serde_json::from_str(&line)?, descriptors))
}
