//! The files that an agent is started with.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use inspan_protocol::host::LaunchFile;
use inspan_sys::{IoContext, IoError, files};

/// The files last only as long as the host, so they are not synced. A later file replaces an
/// earlier one with the same path.
pub(crate) fn write(dir: &Path, run_files: &[LaunchFile]) -> Result<(), IoError> {
    for LaunchFile { path, contents, is_executable } in run_files {
        let path = dir.join(path);
        files::private_dir(path.parent().unwrap_or(dir))?;
        let mode = if *is_executable { 0o700 } else { 0o600 };
        let opened = File::options().write(true).create(true).truncate(true).mode(mode).open(&path);
        opened.and_then(|mut file| file.write_all(contents.as_bytes())).at("write", &path)?;
    }
    Ok(())
}
