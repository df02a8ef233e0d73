//! Copies of a repository's package caches, where there are no overlays. Only setup on the base writes to
//! the original, so a dependency that an agent or its test patches reaches no later check.

pub(crate) mod for_agents;
pub(crate) mod for_checks;

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use inspan_sys::files;
use walkdir::DirEntry;

/// `entry` is below `original`.
fn copy_if_newer(entry: &DirEntry, original: &Path, copy: &Path) -> io::Result<()> {
    let target = copy.join(entry.path().strip_prefix(original).map_err(io::Error::other)?);
    let modified = entry.metadata()?.modified()?;
    let kind = entry.file_type();
    if let Ok(existing) = target.symlink_metadata()
        && (!kind.is_file() || existing.modified()? >= modified)
    {
        return Ok(());
    }
    if kind.is_dir() {
        fs::create_dir(target)
    } else if kind.is_symlink() {
        symlink(fs::read_link(entry.path())?, target)
    } else if kind.is_file() {
        // Another agent must not find half a file.
        let staged = files::with_suffix(&target, ".inspan-tmp");
        let _ = fs::remove_file(&staged);
        fs::copy(entry.path(), &staged)?;
        File::open(&staged)?.set_modified(modified)?;
        fs::rename(staged, target)
    } else {
        Ok(())
    }
}
