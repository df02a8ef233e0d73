//! Doing for a worktree's `.git` what a mount over it does in the full tier: commands cannot replace
//! it, and their git finds the private repository through it, while a git outside finds the real one.
//!
//! Stopping every `open` would be slow. But git and most libraries read `.git` with one call that asks
//! for the file's size, and that is an unusual one, so few other reads are stopped. A program that
//! reads the file in another way learns only the path of the real repository, which is hidden.

use std::collections::BTreeSet;
use std::ffi::{OsStr, c_int, c_long};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use inspan_git::DotGitSymlink;
use inspan_sys::seccomp::{Condition, Rule, SyscallReply};
use rustix::fs::{AtFlags, MemfdFlags, fstat, memfd_create, renameat_with, statat, unlinkat};
use rustix::io::Errno;

use super::caller::PathArgument;
use super::file_syscall::FileSyscall;
use super::{SyscallCaller, SyscallGuard};
use crate::path_rules::PathRules;

/// The calls that rename or remove, besides `unlinkat`.
const NUMBERS: &[c_long] = &[
    libc::SYS_renameat,
    libc::SYS_renameat2,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rename,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_unlink,
];

/// What the first read of a `.git` asks for: its size; a byte more, to find the end; and the buffers
/// of Go's `io.ReadAll` and of Python 3.14.
const READ_SIZES: [usize; 4] = [DotGitSymlink::SIZE, DotGitSymlink::SIZE + 1, 512, 128 << 10];

/// A device and an inode.
type FileId = (u64, u64);

pub(crate) struct DotGitGuard {
    /// Each real git directory, and the one that commands find in its place.
    git_dirs: Vec<(PathBuf, PathBuf)>,
    /// What must stay where it is: the directory that has it, and itself.
    fixed: BTreeSet<(FileId, FileId)>,
}

impl DotGitGuard {
    pub(crate) fn new(path_rules: &PathRules) -> Self {
        let links = &path_rules.dot_gits;
        let git_dirs = links.iter().map(|(link, inside)| (link.real.clone(), inside.clone()));
        let id = |path: &Path| path.symlink_metadata().ok().map(|found| (found.dev(), found.ino()));
        let paths = links.iter().map(|(link, _)| link.path.as_path());
        let fixed = paths.chain(path_rules.dirs_above_dot_gits());
        let fixed = fixed.filter_map(|path| Some((id(path.parent()?)?, id(path)?)));
        Self { git_dirs: git_dirs.collect(), fixed: fixed.collect() }
    }

    /// If the caller is about to read a `.git`, or a copy of one, it gets another file to read.
    fn swap_if_dot_git(&self, caller: &SyscallCaller, descriptor: RawFd) -> io::Result<()> {
        let path = caller.link_to(descriptor);
        if path.metadata()?.len() != DotGitSymlink::SIZE as u64 {
            return Ok(());
        }
        let text = fs::read(&path)?;
        let named =
            self.git_dirs.iter().find(|(real, _)| text.starts_with(&DotGitSymlink::text(real)));
        if let Some((_, inside)) = named {
            let file = File::from(memfd_create("dot-git", MemfdFlags::CLOEXEC)?);
            file.write_all_at(&DotGitSymlink::padded_text(inside), 0)?;
            caller.replace(descriptor, file.as_fd())?;
        }
        Ok(())
    }

    /// The directory that a path leads to, and the name in it, unless that must stay where it is.
    fn movable<'a>(
        &self,
        caller: &SyscallCaller,
        argument: &'a PathArgument,
    ) -> io::Result<(OwnedFd, &'a OsStr)> {
        let (dir, name) = caller.find_parent(argument)?;
        // With a slash at its end, the name of a symlink would stand for its target.
        let bare_name = Path::new(name).components().as_path();
        if let Ok(found) = statat(&dir.0, bare_name, AtFlags::SYMLINK_NOFOLLOW) {
            let parent = fstat(&dir.0)?;
            if self.fixed.contains(&((parent.st_dev, parent.st_ino), (found.st_dev, found.st_ino)))
            {
                return Err(Errno::BUSY.into());
            }
        }
        Ok((dir.0, name))
    }
}

impl SyscallGuard for DotGitGuard {
    fn rules(&self) -> Vec<Rule> {
        let reads = READ_SIZES
            .map(|size| Rule::stop(libc::SYS_read).when(Condition::Equals(2, size as c_int)));
        // The directories are never empty, so their removal needs no guard.
        let unlink = Rule::stop(libc::SYS_unlinkat).when(Condition::Equals(2, 0));
        NUMBERS.iter().copied().map(Rule::stop).chain([unlink]).chain(reads).collect()
    }

    fn answer(&self, caller: &SyscallCaller) -> io::Result<SyscallReply> {
        if let (libc::SYS_read, [descriptor, ..]) = caller.call() {
            // If this fails, it is some other file.
            let _ = self.swap_if_dot_git(caller, descriptor as RawFd);
            return Ok(SyscallReply::Continue);
        }
        let (argument, call) = FileSyscall::decode(caller)?.ok_or(Errno::NOENT)?;
        let (dir, name) = self.movable(caller, &argument)?;
        if let FileSyscall::Rename(to, flags) = call {
            let (to_dir, to_name) = self.movable(caller, &to)?;
            renameat_with(dir, name, to_dir, to_name, flags)?;
        } else {
            unlinkat(dir, name, AtFlags::empty())?;
        }
        Ok(SyscallReply::Return(0))
    }
}
