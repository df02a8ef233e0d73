//! Unix sockets whose paths may be longer than a socket's address can hold.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

/// The longest socket path that every system accepts.
const ADDRESS_BYTES: usize = 103;

pub fn bind(path: &Path) -> io::Result<UnixListener> {
    by_short_path(path, |path| UnixListener::bind(path))
}

pub fn connect(path: &Path) -> io::Result<UnixStream> {
    by_short_path(path, |path| UnixStream::connect(path))
}

fn by_short_path<T>(path: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let is_long = cfg!(target_os = "linux") && path.as_os_str().len() > ADDRESS_BYTES;
    match path.parent().zip(path.file_name()) {
        Some((dir, name)) if is_long => {
            let dir = std::fs::File::open(dir)?;
            open(&Path::new("/proc/self/fd").join(dir.as_raw_fd().to_string()).join(name))
        }
        _ => open(path),
    }
}
