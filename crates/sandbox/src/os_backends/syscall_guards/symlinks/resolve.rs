//! Following a path as the kernel would, but refusing the symlinks that lead out.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use crate::os_backends::syscall_guards::caller::{PathArgument, SyscallCaller};

/// As in Linux.
const MAX_LINKS: usize = 40;

pub(crate) struct PathResolver {
    /// The canonical paths of the directories in which a command can make a symlink. Of two that have a
    /// path, the first counts.
    pub(crate) writable: Vec<PathBuf>,
    /// What has one of these names there seems not to exist.
    pub(crate) hidden_names: Vec<String>,
}

pub(super) struct ResolvedPath {
    /// It has no symlink, except perhaps its last part if that was not to be followed.
    pub(super) path: PathBuf,
    /// Whether a command could change where the original path leads.
    pub(super) is_swappable: bool,
}

impl PathResolver {
    pub(super) fn is_writable(&self, path: &Path) -> bool {
        self.writable.iter().any(|dir| path.starts_with(dir))
    }

    /// The writable directory that `path` is below.
    fn dir_above(&self, path: &Path) -> Option<&PathBuf> {
        self.writable.iter().find(|dir| path.starts_with(dir) && path != *dir)
    }

    /// A symlink in a writable directory must lead to somewhere in that directory, and not into a
    /// `.git`, through which git could be made to run a program.
    pub(super) fn resolve(
        &self,
        caller: &SyscallCaller,
        argument: &PathArgument,
    ) -> io::Result<ResolvedPath> {
        let mut path = PathBuf::new();
        if argument.path.is_relative() {
            path = fs::read_link(caller.link_to(argument.dir)).map_err(|_| Errno::BADF)?;
        }
        let mut is_swappable = self.dir_above(&path).is_some();
        let mut links = Vec::new();
        let mut rest = argument.path.clone();
        loop {
            let mut parts = rest.components();
            match parts.next() {
                None => break,
                Some(Component::CurDir) => {}
                Some(Component::ParentDir) => _ = path.pop(),
                Some(part) => path.push(part),
            }
            rest = parts.as_path().to_owned();
            let dir = self.dir_above(&path);
            is_swappable |= dir.is_some();
            if dir.is_some() && self.hidden_names.iter().any(|name| path.ends_with(name)) {
                return Err(Errno::NOENT.into());
            }
            let is_followed = argument.is_followed() || !rest.as_os_str().is_empty();
            if is_followed && let Ok(target) = caller.read_link(&path) {
                if links.len() == MAX_LINKS {
                    return Err(Errno::LOOP.into());
                }
                links.push(dir);
                path.pop();
                rest = target.join(rest);
            }
        }
        let stays_in = |dir: &PathBuf| {
            path.strip_prefix(dir).is_ok_and(|below| below.iter().all(|part| part != ".git"))
        };
        if !links.into_iter().flatten().all(stays_in) {
            return Err(Errno::ACCESS.into());
        }
        Ok(ResolvedPath { path, is_swappable })
    }
}

impl ResolvedPath {
    pub(super) fn open(&self, flags: OFlags, mode: Mode) -> io::Result<OwnedFd> {
        open_without_links(&self.path, flags, mode)
    }

    /// The directory that has it.
    pub(super) fn dir(&self) -> io::Result<OwnedFd> {
        open_without_links(self.path.parent().unwrap_or(&self.path), OFlags::PATH, Mode::empty())
    }

    pub(super) fn name(&self) -> &OsStr {
        self.path.file_name().unwrap_or(".".as_ref())
    }
}

/// Fails if a symlink has been put on the way since the path was resolved.
fn open_without_links(path: &Path, flags: OFlags, mode: Mode) -> io::Result<OwnedFd> {
    Ok(rustix::fs::openat2(CWD, path, flags | OFlags::CLOEXEC, mode, ResolveFlags::NO_SYMLINKS)?)
}
