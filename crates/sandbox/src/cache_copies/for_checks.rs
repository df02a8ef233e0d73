//! The copy that each check directory has. Before each check, what the last one wrote is removed, and
//! only what is then missing is copied again.

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use inspan_sys::{IoContext, IoError, files};
use walkdir::WalkDir;

use super::copy_if_newer;

/// Returns the copy. `state` is that of a check's sandbox, which is removed before each check, but not
/// between its setup and the check itself.
pub(crate) fn restore(original: &Path, state: &Path) -> Result<PathBuf, IoError> {
    let copy = state.with_file_name("caches");
    let in_use = state.join("caches-in-use");
    if in_use.exists() {
        return Ok(copy);
    }
    let stamp = state.with_file_name("caches-restored");
    let restored_at = stamp.metadata().and_then(|found| found.modified());
    files::private_dir(&copy)?;
    remove_changes(original, &copy, restored_at.unwrap_or(SystemTime::UNIX_EPOCH))?;
    for entry in WalkDir::new(original).min_depth(1) {
        match entry.map_err(Into::into).and_then(|entry| copy_if_newer(&entry, original, &copy)) {
            // A setup that is running has removed it.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            copied => copied.at("copy the caches to", &copy)?,
        }
    }
    [stamp, in_use].iter().try_for_each(|file| fs::write(file, "\n").at("write", file))?;
    Ok(copy)
}

/// It follows no symlink, and leaves none that a check has made.
fn remove_changes(original: &Path, copy: &Path, restored_at: SystemTime) -> Result<(), IoError> {
    fs::set_permissions(copy, Permissions::from_mode(0o700)).at("open", copy)?;
    for entry in fs::read_dir(copy).at("read", copy)? {
        let entry = entry.at("read", copy)?;
        let found = entry.metadata().at("read", entry.path())?;
        let source = original.join(entry.file_name());
        let wanted = source.symlink_metadata().ok();
        let wanted = wanted.filter(|wanted| wanted.file_type() == found.file_type());
        if wanted.is_some() && found.is_dir() {
            remove_changes(&source, &entry.path(), restored_at)?;
        } else if wanted.is_none_or(|wanted| wanted.len() != found.len())
            || files::changed_at(&found) >= restored_at
        {
            files::remove(&entry.path())?;
        }
    }
    Ok(())
}
