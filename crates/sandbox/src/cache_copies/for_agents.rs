//! The copy that a repository's agents share.

use std::fs::File;
use std::path::{Path, PathBuf};

use inspan_sys::{IoContext, IoError, files};
use walkdir::WalkDir;

use super::copy_if_newer;

/// It is in the copy while that is up to date.
const MARKER: &str = ".copied";

/// A copy that is out of date, with the lock for updating it.
pub(crate) struct StaleCacheCopy {
    original: PathBuf,
    copy: PathBuf,
    _lock: File,
}

/// `shared` is that of a sandbox's spec.
pub(crate) fn dir(shared: &Path) -> PathBuf {
    shared.join("agents")
}

/// Call it once setup on the base has added to the original.
pub(crate) fn mark_stale(shared: &Path) -> Result<(), IoError> {
    if !dir(shared).exists() {
        return Ok(());
    }
    let _lock = lock(shared)?;
    files::remove(&dir(shared).join(MARKER))
}

/// It is not open for writing, which would keep its mount from being made read-only.
fn lock(shared: &Path) -> Result<File, IoError> {
    let path = shared.join("agents.lock");
    files::append(&path)?;
    File::open(&path).and_then(|file| file.lock().map(|()| file)).at("lock", &path)
}

impl StaleCacheCopy {
    /// Makes the copy's directory if there is none.
    pub(crate) fn find(original: &Path, shared: &Path) -> Result<Option<Self>, IoError> {
        let copy = dir(shared);
        files::private_dir(&copy)?;
        let _lock = lock(shared)?;
        let is_stale = !copy.join(MARKER).exists();
        Ok(is_stale.then(|| Self { original: original.to_owned(), copy, _lock }))
    }

    /// Call it from inside the sandbox: commands may have put symlinks in the copy. What cannot be
    /// copied now is tried again by the next sandbox.
    pub(crate) fn update(self) {
        let mut is_complete = true;
        for entry in WalkDir::new(&self.original).min_depth(1) {
            is_complete &=
                entry.is_ok_and(|entry| copy_if_newer(&entry, &self.original, &self.copy).is_ok());
        }
        if is_complete {
            let _ = File::create(self.copy.join(MARKER));
        }
    }
}
