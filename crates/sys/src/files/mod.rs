//! Making and removing files. After a crash, a replaced file has its old contents or its new ones.

mod paths;
mod read_text;

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

pub use self::paths::{children, find_program, resolve, under_home, with_suffix};
pub use self::read_text::{TextError, read_text};
use crate::{IoContext, IoError, random_token};

/// Makes a directory and its parents, open to the owner alone.
pub fn private_dir(path: &Path) -> Result<(), IoError> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).at("create", path)
}

/// Opens an owner-only file for appending.
pub fn append(path: &Path) -> Result<File, IoError> {
    File::options().append(true).create(true).mode(0o600).open(path).at("open", path)
}

/// An anonymous temporary file, in memory where the system allows.
pub fn scratch() -> Result<File, IoError> {
    #[cfg(target_os = "linux")]
    if let Ok(file) = rustix::fs::memfd_create("inspan", rustix::fs::MemfdFlags::CLOEXEC) {
        return Ok(file.into());
    }
    tempfile::tempfile().at("make a file in", std::env::temp_dir())
}

/// Replaces a file, through any symlink, atomically and durably. A new file is owner-only.
pub fn replace(path: &Path, contents: &[u8]) -> Result<(), IoError> {
    let path = &resolve(path);
    let staged = with_suffix(path, &format!(".{}.tmp", random_token()));
    let written = append(&staged).and_then(|mut file| {
        if let Ok(old) = fs::metadata(path) {
            file.set_permissions(old.permissions()).at("write", path)?;
        }
        file.write_all(contents).and_then(|()| file.sync_all()).at("write", path)?;
        fs::rename(&staged, path).at("write", path)
    });
    if written.is_err() {
        let _ = fs::remove_file(&staged);
    }
    written.and_then(|()| sync_parent(path))
}

/// The bytes that this user can still write to the file system that holds `path`. `None` if the
/// system does not report that.
pub fn free_space(path: &Path) -> Option<u64> {
    let found = path.ancestors().find_map(|dir| rustix::fs::statvfs(dir).ok())?;
    (found.f_blocks > 0).then(|| found.f_bavail.saturating_mul(found.f_frsize))
}

/// Makes a file's name as durable as its contents.
pub fn sync_parent(path: &Path) -> Result<(), IoError> {
    let parent = path.parent().unwrap_or(path);
    File::open(parent).and_then(|directory| directory.sync_all()).at("flush", parent)
}

/// Removes a file or a whole directory, read-only parts too. It follows no symlink, and succeeds
/// if there is nothing there.
pub fn remove(path: &Path) -> Result<(), IoError> {
    let removed = match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            make_writable(path);
            fs::remove_dir_all(path)
        }),
        Ok(_) => fs::remove_file(path),
        Err(error) => Err(error),
    };
    let absent = [io::ErrorKind::NotFound, io::ErrorKind::NotADirectory];
    match removed {
        Err(error) if absent.contains(&error.kind()) => Ok(()),
        result => result.at("remove", path),
    }
}

fn make_writable(directory: &Path) {
    let _ = fs::set_permissions(directory, Permissions::from_mode(0o700));
    for child in children(directory) {
        if child.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            make_writable(&child);
        }
    }
}

/// When a file's contents, mode or name last changed. Unlike its modification time, this cannot be
/// set.
pub fn changed_at(found: &fs::Metadata) -> SystemTime {
    let since_epoch = Duration::new(found.ctime().unsigned_abs(), found.ctime_nsec() as u32);
    SystemTime::UNIX_EPOCH + since_epoch
}

/// Waits until the file system of `dir` gives out a new timestamp, and returns it. Every change before
/// the call has an earlier one, and no change after it has. The system clock cannot divide them so,
/// because timestamps are coarse and lag behind it.
pub fn next_timestamp(dir: &Path) -> io::Result<SystemTime> {
    // The coarsest timestamps, FAT's, are two seconds apart.
    const MOST_MILLISECONDS: u32 = 3_000;
    let file = tempfile::tempfile_in(dir)?;
    let touch = || file.set_modified(SystemTime::now()).and_then(|()| file.metadata());
    let first = changed_at(&touch()?);
    for _ in 0..MOST_MILLISECONDS {
        let next = changed_at(&touch()?);
        if next != first {
            return Ok(next);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Err(io::Error::other("the file system's timestamps do not advance"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_timestamp_divides_earlier_changes_from_later_ones() {
        let dir = tempfile::tempdir().unwrap();
        let create = |name: String| {
            changed_at(&File::create(dir.path().join(name)).unwrap().metadata().unwrap())
        };
        for round in 0..10 {
            let before = create(format!("before-{round}"));
            let boundary = next_timestamp(dir.path()).unwrap();
            let after = create(format!("after-{round}"));
            assert!(before < boundary && boundary <= after, "{before:?} {boundary:?} {after:?}");
        }
    }
}
