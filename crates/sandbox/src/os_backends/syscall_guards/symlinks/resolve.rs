//! Following a path as the kernel would, but refusing the symlinks that lead out.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use inspan_sys::files;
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
    /// Canonical too. No command can rename these.
    pub(crate) worktrees: Vec<PathBuf>,
    /// Canonical too. In the partial tier, `.git` is a symlink to a file in this directory.
    pub(crate) dot_git_targets: PathBuf,
    /// By the clock of the workspace's file system. No command has run before this.
    pub(crate) started_at: SystemTime,
}

pub(super) struct ResolvedPath {
    /// It has no symlink, except perhaps its last part if that was not to be followed.
    pub(super) path: PathBuf,
    /// Whether a command could change where the original path leads.
    pub(super) is_swappable: bool,
    /// Whether it leads through a symlink in a writable directory.
    has_link: bool,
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
        let is_dot_git = argument.path.ends_with(".git") && path.starts_with(&self.dot_git_targets);
        if !is_dot_git && !links.iter().flatten().all(|dir| stays_in(&path, dir)) {
            return Err(Errno::ACCESS.into());
        }
        Ok(ResolvedPath { path, is_swappable, has_link: links.iter().any(Option::is_some) })
    }

    /// The agent may follow the text by itself, and then open what it has found by that name. So it gets
    /// the text only if that cannot lead out, or if every check of the path has seen the same link.
    pub(super) fn read_link(&self, link: &ResolvedPath) -> io::Result<PathBuf> {
        let text = rustix::fs::readlinkat(link.dir()?, link.name(), Vec::new())?;
        let text = PathBuf::from(OsString::from_vec(text.into_bytes()));
        let stays_inside = self.dir_above(&link.path).is_none_or(|dir| {
            destination(link, &text).is_some_and(|destination| stays_in(&destination, dir))
        });
        if stays_inside || self.predates_commands(link) {
            Ok(text)
        } else {
            Err(Errno::ACCESS.into())
        }
    }

    fn predates_commands(&self, link: &ResolvedPath) -> bool {
        let is_old = |path: &Path| {
            path.symlink_metadata().is_ok_and(|found| files::changed_at(&found) < self.started_at)
        };
        let worktree = self.worktrees.iter().find(|worktree| link.path.starts_with(worktree));
        !link.has_link
            && worktree.is_some_and(|worktree| {
                link.path.ancestors().take_while(|path| path != worktree).all(is_old)
            })
    }
}

fn stays_in(path: &Path, dir: &Path) -> bool {
    path.strip_prefix(dir).is_ok_and(|below| below.iter().all(|part| part != ".git"))
}

/// The path that a link's text names. `None` if the meaning of a `..` in it depends on another symlink.
fn destination(link: &ResolvedPath, text: &Path) -> Option<PathBuf> {
    let mut path = link.path.parent()?.to_owned();
    let mut is_certain = !link.has_link;
    for part in text.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if is_certain => _ = path.pop(),
            Component::ParentDir => return None,
            _ => {
                path.push(part);
                is_certain = false;
            }
        }
    }
    Some(path)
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
