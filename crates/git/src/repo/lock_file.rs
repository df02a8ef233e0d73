//! git's lock files, taken so that inspan can later prove them its own.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use inspan_core::landing::LandingObstacle;
use inspan_sys::{IoContext, files};

use crate::Result;
use crate::repo::Repo;

/// A lock younger than this is taken to belong to a command that is about to finish.
const LOCK_IN_USE: Duration = Duration::from_secs(10);

/// git itself waits one second for that lock.
const PACKED_REFS_IN_USE: Duration = Duration::from_secs(5);

pub(crate) struct LockFile(PathBuf);

impl LockFile {
    /// Returns `None` if another process holds the lock. A lock with the same `owner` was left by a
    /// dead process, and is taken over.
    pub(crate) fn take(path: &Path, owner: &str) -> Result<Option<Self>> {
        let claim = format!("inspan {owner}\n");
        // The lock is hard-linked into place, so it is never seen empty.
        let staged = path.with_file_name(format!(".inspan-{}.lock", owner.replace('/', "-")));
        files::remove(&staged)?;
        let taken = fs::write(&staged, &claim).and_then(|()| {
            fs::hard_link(&staged, path).or_else(|error| match error.kind() {
                ErrorKind::AlreadyExists => Err(error),
                _ => File::create_new(path)?.write_all(claim.as_bytes()),
            })
        });
        files::remove(&staged)?;
        match taken {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                Ok(Err(error).at("create", path)?)
            }
            Err(_) if fs::read(path).ok().as_deref() != Some(claim.as_bytes()) => Ok(None),
            _ => Ok(Some(Self(path.to_owned()))),
        }
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl Repo {
    /// Removes a `packed-refs.lock` that a killed git has left. That file names no owner, so it goes
    /// only if `is_own` says that one of inspan's gits was killed when it was written, and once nothing
    /// has written to it for longer than any git holds it.
    pub fn clear_packed_refs_lock(&self, is_own: impl Fn(SystemTime) -> bool) -> Result<()> {
        let lock = self.git_dir.join("packed-refs.lock");
        let staged = self.git_dir.join("packed-refs.new");
        let modified = |path: &Path| path.metadata().and_then(|found| found.modified()).ok();
        let Some(taken) = modified(&lock).filter(|time| is_own(*time)) else { return Ok(()) };
        let written = modified(&staged);
        let age = written.unwrap_or(taken).elapsed().unwrap_or_default();
        std::thread::sleep(PACKED_REFS_IN_USE.saturating_sub(age));
        if modified(&lock) == Some(taken) && modified(&staged) == written {
            files::remove(&staged)?;
            files::remove(&lock)?;
        }
        Ok(())
    }
}

/// A lock that inspan cannot prove its own is never removed.
pub(crate) fn foreign_lock(lock: &Path) -> LandingObstacle {
    let age = lock
        .metadata()
        .and_then(|found| found.modified())
        .ok()
        .and_then(|time| time.elapsed().ok());
    let lock = lock.display();
    match age {
        Some(age) if age > LOCK_IN_USE => LandingObstacle::Blocked(format!(
            "The lock {lock} is in the way of the landing.\nIf no git command is running, delete it; then retry."
        )),
        _ => {
            LandingObstacle::Busy(format!("It waits for another git command to let go of {lock}."))
        }
    }
}
