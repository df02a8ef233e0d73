//! A connection to a worker service: lines of JSON, and files between them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use inspan_core::UserError;
use inspan_git::GitError;
use inspan_protocol::host::{self, FRAME_BYTES};
use inspan_sys::{IoContext, IoError};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub struct WorkerSocket(BufReader<UnixStream>);

#[derive(Debug, thiserror::Error)]
pub enum WorkerRequestError {
    #[error("the connection to it broke ({0})")]
    Broken(#[from] io::Error),
    /// One of the two ends has refused.
    #[error(transparent)]
    Refused(#[from] UserError),
}

pub(crate) type Result<T> = std::result::Result<T, WorkerRequestError>;

impl WorkerSocket {
    pub fn new(socket: UnixStream) -> io::Result<Self> {
        socket.set_nonblocking(false).map(|()| Self(BufReader::new(socket)))
    }

    /// Each line is a result, so that either end can refuse at any point.
    pub fn send(&mut self, what: &impl Serialize) -> Result<()> {
        self.write(&Ok::<_, UserError>(what))
    }

    pub(crate) fn write(
        &mut self,
        line: &std::result::Result<impl Serialize, UserError>,
    ) -> Result<()> {
        Ok(self.0.get_mut().write_all(host::line(line).as_bytes())?)
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut line = Vec::new();
        (&mut self.0).take(8 * FRAME_BYTES as u64).read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        let unreadable = |error| {
            let remedy = "install the same inspan on the daemon's machine and on the workers";
            UserError::failure(
                format!("the daemon and the worker do not understand each other: {error}"),
                remedy,
            )
        };
        Ok(serde_json::from_slice::<std::result::Result<T, UserError>>(&line)
            .map_err(unreadable)??)
    }

    pub fn ask<T: DeserializeOwned>(&mut self, what: &impl Serialize) -> Result<T> {
        self.send(what).and_then(|()| self.receive())
    }

    /// `None` says that there is no file to send.
    pub fn send_file(&mut self, path: Option<&Path>) -> Result<()> {
        let Some(path) = path else { return self.send(&None::<u64>) };
        let file = File::open(path).at("read", path)?;
        let length = file.metadata().at("read", path)?.len();
        self.send(&Some(length))?;
        Ok(io::copy(&mut file.take(length), self.0.get_mut()).map(drop)?)
    }

    /// Whether there was one.
    pub(crate) fn receive_file(&mut self, path: &Path) -> Result<bool> {
        let Some(mut left) = self.receive::<Option<u64>>()? else { return Ok(false) };
        // The whole file is read even if it cannot be written, or the sender would never get the
        // error.
        let mut file = File::create(path);
        let mut piece = vec![0; 64 << 10];
        while left > 0 {
            let length = left.min(piece.len() as u64);
            let piece = &mut piece[..length as usize];
            self.0.read_exact(piece)?;
            file = file.and_then(|mut file| file.write_all(piece).map(|()| file));
            left -= length;
        }
        Ok(file.at("write", path).map(|_| true)?)
    }
}

impl From<IoError> for WorkerRequestError {
    fn from(error: IoError) -> Self {
        Self::Refused(error.into())
    }
}

impl From<GitError> for WorkerRequestError {
    fn from(error: GitError) -> Self {
        Self::Refused(error.into())
    }
}
