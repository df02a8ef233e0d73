//! A thread whose system call is stopped, and what its arguments point to.

use std::ffi::{OsStr, c_int, c_long};
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use inspan_sys::seccomp::{Listener, PendingSyscall};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::Pid;

/// Paths that mean something else in each process, and what they are in its directory in `/proc`.
const OWN_PATHS: [(&str, &str); 6] = [
    ("/proc/self", ""),
    ("/proc/thread-self", ""),
    ("/dev/fd", "fd"),
    ("/dev/stdin", "fd/0"),
    ("/dev/stdout", "fd/1"),
    ("/dev/stderr", "fd/2"),
];

pub(crate) struct SyscallCaller<'a> {
    listener: &'a Listener,
    call: &'a PendingSyscall,
    /// Its directory in `/proc`.
    dir: PathBuf,
}

/// A file that is held without being opened, so that no rename or symlink can put another in its place.
pub(super) struct PinnedFile(pub(super) OwnedFd);

/// How an `*at` call names a file.
pub(super) struct PathArgument {
    pub(super) dir: RawFd,
    pub(super) path: PathBuf,
    flags: c_int,
}

impl PathArgument {
    pub(super) fn followed(path: &Path) -> Self {
        Self { dir: libc::AT_FDCWD, path: path.to_owned(), flags: 0 }
    }

    pub(super) fn of_descriptor(descriptor: RawFd) -> Self {
        Self { dir: descriptor, path: PathBuf::new(), flags: libc::AT_EMPTY_PATH }
    }

    /// Whether a symlink at its end stands for its target.
    pub(super) fn is_followed(&self) -> bool {
        self.flags & libc::AT_SYMLINK_NOFOLLOW == 0
    }
}

impl<'a> SyscallCaller<'a> {
    pub(super) fn new(listener: &'a Listener, call: &'a PendingSyscall) -> Self {
        Self { listener, call, dir: format!("/proc/{}", call.thread).into() }
    }

    pub(super) fn call(&self) -> (c_long, [u64; 6]) {
        (self.call.number, self.call.arguments)
    }

    pub(super) fn thread(&self) -> u32 {
        self.call.thread
    }

    pub(super) fn process(&self) -> io::Result<Pid> {
        Ok(Pid::from_raw(self.status("Tgid:", 10)? as i32).ok_or(Errno::SRCH)?)
    }

    /// `mode` without the bits of the caller's umask.
    pub(super) fn masked(&self, mode: Mode) -> io::Result<Mode> {
        if mode.is_empty() {
            return Ok(mode);
        }
        Ok(mode - Mode::from_bits_retain(self.status("Umask:", 8)?))
    }

    fn status(&self, label: &str, radix: u32) -> io::Result<u32> {
        let status = fs::read(self.dir.join("status"))?;
        let status = String::from_utf8_lossy(&status);
        let value = status.lines().find_map(|line| line.strip_prefix(label));
        Ok(value
            .and_then(|value| u32::from_str_radix(value.trim(), radix).ok())
            .ok_or(Errno::SRCH)?)
    }

    pub(super) fn read(&self, pointer: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.memory(File::options().read(true))?
            .read_exact_at(buffer, pointer)
            .map_err(|_| Errno::FAULT.into())
    }

    pub(super) fn write(&self, pointer: u64, bytes: &[u8]) -> io::Result<()> {
        self.memory(File::options().write(true))?
            .write_all_at(bytes, pointer)
            .map_err(|_| Errno::FAULT.into())
    }

    pub(super) fn read_argument(
        &self,
        dir: u64,
        path: u64,
        flags: u64,
    ) -> io::Result<PathArgument> {
        Ok(PathArgument { dir: dir as RawFd, path: self.read_path(path)?, flags: flags as c_int })
    }

    fn read_path(&self, pointer: u64) -> io::Result<PathBuf> {
        let mut buffer = [0; libc::PATH_MAX as usize];
        let length = self
            .memory(File::options().read(true))?
            .read_at(&mut buffer, pointer)
            .map_err(|_| Errno::FAULT)?;
        let end = buffer[..length].iter().position(|byte| *byte == 0).ok_or(Errno::NAMETOOLONG)?;
        Ok(OsStr::from_bytes(&buffer[..end]).into())
    }

    fn memory(&self, access: &OpenOptions) -> io::Result<File> {
        let memory = access.open(self.dir.join("mem"))?;
        if self.listener.is_waiting(self.call) { Ok(memory) } else { Err(Errno::SRCH.into()) }
    }

    /// The link in `/proc` to one of its descriptors, or to its working directory for `AT_FDCWD`.
    pub(super) fn link_to(&self, descriptor: RawFd) -> PathBuf {
        match descriptor {
            libc::AT_FDCWD => self.dir.join("cwd"),
            _ => self.dir.join(format!("fd/{descriptor}")),
        }
    }

    /// The target of a symlink, as the caller would see it.
    pub(super) fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        let is_own = OWN_PATHS[..2].iter().any(|(own, _)| path == Path::new(own));
        if is_own { Ok(self.dir.clone()) } else { fs::read_link(path) }
    }

    pub(super) fn find(&self, argument: &PathArgument) -> io::Result<PinnedFile> {
        let PathArgument { dir, path, flags } = argument;
        let mut open_flags = OFlags::PATH | OFlags::CLOEXEC;
        let path = if !path.as_os_str().is_empty() {
            open_flags.set(OFlags::NOFOLLOW, !argument.is_followed());
            let own = OWN_PATHS.iter().find_map(|(start, meaning)| {
                let rest = path.strip_prefix(start).ok()?;
                Some(self.dir.join(meaning).components().chain(rest.components()).collect())
            });
            own.unwrap_or_else(|| self.link_to(*dir).join(path))
        } else if flags & libc::AT_EMPTY_PATH != 0 {
            self.link_to(*dir)
        } else {
            return Err(Errno::NOENT.into());
        };
        Ok(PinnedFile(rustix::fs::open(path, open_flags, Mode::empty())?))
    }

    /// The directory that has the path's last part, and that part with any slashes after it.
    pub(super) fn find_parent<'p>(
        &self,
        argument: &'p PathArgument,
    ) -> io::Result<(PinnedFile, &'p OsStr)> {
        let bytes = argument.path.as_os_str().as_bytes();
        let start = bytes.windows(2).rposition(|pair| pair[0] == b'/' && pair[1] != b'/');
        let (dir, name) = bytes.split_at(start.map_or(0, |slash| slash + 1));
        let path = OsStr::from_bytes(dir).into();
        let dir =
            self.find(&PathArgument { dir: argument.dir, path, flags: libc::AT_EMPTY_PATH })?;
        Ok((dir, OsStr::from_bytes(name)))
    }

    /// Puts a copy of `file` in the place of one of its descriptors.
    pub(super) fn replace(&self, descriptor: RawFd, file: BorrowedFd) -> io::Result<()> {
        self.listener.replace_descriptor(self.call, descriptor, file)
    }

    /// Ends the call with a copy of `file` as its result. Returns the copy's number.
    pub(super) fn give(&self, file: BorrowedFd, close_on_exec: bool) -> io::Result<RawFd> {
        self.listener.answer_with(self.call, file, close_on_exec)
    }
}

impl PinnedFile {
    /// A path that leads to this file, whatever happens to its names.
    pub(super) fn link(&self) -> String {
        format!("/proc/self/fd/{}", self.0.as_raw_fd())
    }

    /// Its canonical path, or a description such as `pipe:[7]`.
    pub(super) fn location(&self) -> io::Result<PathBuf> {
        fs::read_link(self.link())
    }
}
