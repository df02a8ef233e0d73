//! I/O errors that say what was being done, and to which path.

use std::io;
use std::path::{Path, PathBuf};

use inspan_core::UserError;

#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {source}", path.display())]
pub struct IoError {
    action: &'static str,
    path: PathBuf,
    pub source: io::Error,
}

pub trait IoContext<T> {
    /// `action` completes "cannot …".
    fn at(self, action: &'static str, path: impl AsRef<Path>) -> Result<T, IoError>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    fn at(self, action: &'static str, path: impl AsRef<Path>) -> Result<T, IoError> {
        self.map_err(|error| IoError { action, path: path.as_ref().into(), source: error.into() })
    }
}

impl IoError {
    pub fn is_not_found(&self) -> bool {
        self.source.kind() == io::ErrorKind::NotFound
    }
}

impl From<IoError> for UserError {
    fn from(error: IoError) -> Self {
        let remedy = match error.source.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                "free some disk space, and try again"
            }
            _ => "check the path and its permissions, and try again",
        };
        Self::failure(error.to_string(), remedy)
    }
}

impl From<IoError> for inspan_core::job::JobError {
    fn from(error: IoError) -> Self {
        UserError::from(error).into()
    }
}
