//! Locks that end with the process that holds them.

use std::fs::{File, TryLockError};
use std::path::Path;

use crate::{IoContext, IoError, files};

/// Its file is never unlinked while it matters: a second holder could then lock a new one.
#[derive(Debug)]
pub struct Lock {
    _file: File,
}

impl Lock {
    /// `None` if another process holds it.
    pub fn try_take(path: &Path) -> Result<Option<Self>, IoError> {
        let file = files::append(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).at("lock", path),
        }
    }

    pub fn take(path: &Path) -> Result<Self, IoError> {
        let file = files::append(path)?;
        file.lock().at("lock", path)?;
        Ok(Self { _file: file })
    }

    /// Several may hold it at once. `None` if a process holds it exclusively.
    pub fn try_share(path: &Path) -> Result<Option<Self>, IoError> {
        let file = File::open(path).at("open", path)?;
        match file.try_lock_shared() {
            Ok(()) => Ok(Some(Self { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).at("lock", path),
        }
    }

    /// Does not create the file.
    pub fn is_held(path: &Path) -> Result<bool, IoError> {
        Ok(path.try_exists().at("look for", path)? && Self::try_take(path)?.is_none())
    }
}
