//! Non-blocking I/O on sockets, pipes and terminals, and passing a descriptor over a socket.
//!
//! tokio's own types always watch for writability, so a process is woken whenever its peer reads.
//! These watch only for what is being waited for.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use rustix::io::{Errno, ioctl_fionbio};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use tokio::io::{AsyncRead, ReadBuf};
pub(crate) use tokio::net::unix::pipe::Receiver as Reader;
use tokio::net::unix::pipe::Sender;

const DESCRIPTOR_SPACE: usize = rustix::cmsg_space!(ScmRights(1));

pub(crate) fn reader(from: impl Into<OwnedFd>) -> io::Result<Reader> {
    let from = from.into();
    ioctl_fionbio(&from, true)?;
    Reader::from_owned_fd_unchecked(from)
}

/// Watches for writability only while the buffer is full. `to` must be in non-blocking mode.
pub(crate) async fn write(to: &impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        tokio::task::coop::consume_budget().await;
        match rustix::io::write(to, bytes) {
            Ok(length) => bytes = &bytes[length..],
            Err(Errno::AGAIN) => {
                // A copy, since the descriptor itself may be watched for input.
                match to.as_fd().try_clone_to_owned() {
                    Ok(copy) => Sender::from_owned_fd_unchecked(copy)?.writable().await?,
                    // No descriptor is free, so poll instead of dropping the data.
                    Err(_) => tokio::time::sleep(std::time::Duration::from_millis(10)).await,
                }
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// Sends `line` with a descriptor, without waiting. The line must be short enough to be sent whole
/// or not at all.
pub(crate) fn write_with_descriptor(
    socket: &impl AsFd,
    line: &[u8],
    descriptor: OwnedFd,
) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); DESCRIPTOR_SPACE];
    let descriptors = [descriptor.as_fd()];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    sendmsg(socket, &[IoSlice::new(line)], &mut control, SendFlags::empty())?;
    Ok(())
}

/// The reading end of a socket, which keeps the last descriptor that came over it.
pub(crate) struct SocketReader {
    socket: Reader,
    pub(crate) descriptor: Option<OwnedFd>,
}

impl SocketReader {
    /// The size of one read. It is limited because the buffer must be zeroed first.
    const PIECE_BYTES: usize = 16 << 10;

    pub(crate) fn new(socket: impl Into<OwnedFd>) -> io::Result<Self> {
        Ok(Self { socket: reader(socket)?, descriptor: None })
    }

    fn try_read(&mut self, piece: &mut [u8]) -> io::Result<usize> {
        let mut space = [MaybeUninit::uninit(); DESCRIPTOR_SPACE];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let received = self.socket.try_io(|| {
            let pieces = &mut [IoSliceMut::new(piece)];
            Ok(recvmsg(&self.socket, pieces, &mut control, RecvFlags::empty())?)
        })?;
        if let Some(RecvAncillaryMessage::ScmRights(mut descriptors)) = control.drain().next() {
            self.descriptor = descriptors.next();
        }
        Ok(received.bytes)
    }
}

impl AsyncRead for SocketReader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining().min(Self::PIECE_BYTES);
        loop {
            ready!(self.socket.poll_read_ready(cx))?;
            match self.try_read(buffer.initialize_unfilled_to(room)) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                read => return Poll::Ready(read.map(|length| buffer.advance(length))),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::process::Command;

    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    use super::*;

    /// The limit is the whole process's, so the test runs itself again in a process of its own.
    #[test]
    fn a_write_completes_when_no_descriptor_is_free() {
        const IS_CHILD: &str = "INSPAN_TEST_CHILD";
        if std::env::var_os(IS_CHILD).is_none() {
            let mut test = Command::new(std::env::current_exe().unwrap());
            test.arg("a_write_completes_when_no_descriptor_is_free").env_clear().env(IS_CHILD, "1");
            let output = test.output().unwrap();
            assert!(String::from_utf8_lossy(&output.stdout).contains(" 1 passed"), "{output:?}");
            return;
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (mut reader, writer) = io::pipe().unwrap();
        ioctl_fionbio(&writer, true).unwrap();
        let limit = Rlimit { current: Some(0), ..getrlimit(Resource::Nofile) };
        setrlimit(Resource::Nofile, limit).unwrap();
        assert!(writer.try_clone().is_err());

        let sent = vec![7; 1 << 20];
        let received = runtime.block_on(async {
            let mut writing = std::pin::pin!(write(&writer, &sent));
            // Nothing reads yet, so this fills the pipe and has to wait for room.
            assert!(futures_util::FutureExt::now_or_never(&mut writing).is_none());
            let mut received = vec![0; sent.len()];
            let reading =
                std::thread::spawn(move || reader.read_exact(&mut received).map(|()| received));
            writing.await.unwrap();
            reading.join().unwrap().unwrap()
        });
        assert!(received == sent);
    }
}
