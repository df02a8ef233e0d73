//! Keeping an agent's file tools from following a symlink out of what its commands can write.
//!
//! The tools run outside the sandbox, and check a path before they use it. A command that is still
//! running could put a symlink in its place between the two. So every call with a path that passes
//! through a writable directory is made here, on a path that has been resolved and checked once.
//!
//! The agent itself is trusted not to change a call's arguments, so the kernel makes all other calls.

mod resolve;

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::fs;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use inspan_sys::seccomp::{Rule, SyscallReply};
use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Signal, kill_process};

pub(crate) use self::resolve::PathResolver;
use super::caller::PinnedFile;
use super::file_syscall::FileSyscall;
use super::{SyscallCaller, SyscallGuard};

pub(crate) struct SymlinkGuard {
    resolver: PathResolver,
    /// Only a thread itself can change its directory, so the result is checked at its next call. This
    /// has each thread that is yet to be checked, and the directory that it was in before.
    changed_directory: Mutex<BTreeMap<u32, PathBuf>>,
}

impl SyscallGuard for SymlinkGuard {
    fn rules(&self) -> Vec<Rule> {
        // Programs then use `openat`.
        let unsupported = Rule::fail(libc::SYS_openat2, Errno::NOSYS);
        FileSyscall::numbers().map(Rule::stop).chain([unsupported]).collect()
    }

    fn answer(&self, caller: &SyscallCaller) -> io::Result<SyscallReply> {
        self.check_new_directory(caller)?;
        let Some((argument, call)) = FileSyscall::decode(caller)? else {
            return Ok(SyscallReply::Continue);
        };
        let file = self.resolver.resolve(caller, &argument)?;
        match call {
            FileSyscall::Rename(to, flags) => {
                let to = self.resolver.resolve(caller, &to)?;
                if !file.is_swappable && !to.is_swappable {
                    return Ok(SyscallReply::Continue);
                }
                rustix::fs::renameat_with(file.dir()?, file.name(), to.dir()?, to.name(), flags)?;
            }
            FileSyscall::Link(to) => {
                let to = self.resolver.resolve(caller, &to)?;
                if !file.is_swappable && !to.is_swappable {
                    return Ok(SyscallReply::Continue);
                }
                let flags = AtFlags::empty();
                rustix::fs::linkat(file.dir()?, file.name(), to.dir()?, to.name(), flags)?;
            }
            _ if !file.is_swappable => return Ok(SyscallReply::Continue),
            FileSyscall::Open(flags, mode) => {
                let opened = file.open(passable(flags), caller.masked(mode)?)?;
                caller.give(opened.as_fd(), flags.contains(OFlags::CLOEXEC))?;
                return Ok(SyscallReply::Sent);
            }
            FileSyscall::ReadLink { buffer, size } => {
                let text = self.resolver.read_link(&file)?;
                let text = text.as_os_str().as_bytes();
                let text = &text[..text.len().min(size)];
                caller.write(buffer, text)?;
                return Ok(SyscallReply::Return(text.len() as c_int));
            }
            FileSyscall::ChangeDirectory => {
                let before = fs::read_link(caller.link_to(libc::AT_FDCWD))?;
                let mut threads =
                    self.changed_directory.lock().unwrap_or_else(PoisonError::into_inner);
                threads.insert(caller.thread(), before);
                return Ok(SyscallReply::Continue);
            }
            FileSyscall::MakeDirectory(mode) => {
                rustix::fs::mkdirat(file.dir()?, file.name(), caller.masked(mode)?)?;
            }
            FileSyscall::Remove(flags) => rustix::fs::unlinkat(file.dir()?, file.name(), flags)?,
            FileSyscall::Truncate(length) => {
                rustix::fs::ftruncate(file.open(OFlags::WRONLY, Mode::empty())?, length)?;
            }
            FileSyscall::Change(change) => {
                let pinned = file.open(OFlags::PATH | OFlags::NOFOLLOW, Mode::empty())?;
                change.apply(&PinnedFile(pinned))?;
            }
        }
        Ok(SyscallReply::Return(0))
    }
}

impl SymlinkGuard {
    pub(crate) fn new(resolver: PathResolver) -> Self {
        Self { resolver, changed_directory: Mutex::default() }
    }

    /// Kills a process that a symlink has led out, such as a search tool that is about to start.
    fn check_new_directory(&self, caller: &SyscallCaller) -> io::Result<()> {
        let mut threads = self.changed_directory.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(before) = threads.remove(&caller.thread()) else { return Ok(()) };
        let now = fs::read_link(caller.link_to(libc::AT_FDCWD))?;
        if now == before || self.resolver.is_writable(&now) {
            return Ok(());
        }
        kill_process(caller.process()?, Signal::KILL)?;
        Err(Errno::ACCESS.into())
    }
}

/// The kernel cannot pass on a descriptor that has `O_PATH`, so the file is opened for reading instead.
fn passable(flags: OFlags) -> OFlags {
    if flags.contains(OFlags::PATH) {
        OFlags::RDONLY | OFlags::NONBLOCK | flags & (OFlags::DIRECTORY | OFlags::NOFOLLOW)
    } else {
        flags
    }
}
