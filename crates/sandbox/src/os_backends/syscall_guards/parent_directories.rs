//! Letting Bun open each directory above its project, without which it does not start.
//!
//! A Landlock rule that let those be listed would cover all that is hidden below them too. So they
//! are opened before the rules apply, and a command that asks for one gets a copy.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::AsFd;
use std::path::PathBuf;

use inspan_sys::seccomp::{Condition, Rule, SyscallReply};

use super::{SyscallCaller, SyscallGuard};

/// The `opendir` of a C library adds other flags, so a shell is never stopped.
const FLAGS: c_int = libc::O_RDONLY | libc::O_DIRECTORY | libc::O_CLOEXEC;

pub(crate) struct ParentDirectoryGuard(BTreeMap<PathBuf, File>);

impl ParentDirectoryGuard {
    pub(crate) fn above(paths: &[PathBuf]) -> Self {
        let parents = paths.iter().flat_map(|path| path.ancestors().skip(1));
        let parents = BTreeSet::from_iter(parents).into_iter();
        Self(parents.filter_map(|dir| Some((dir.to_owned(), File::open(dir).ok()?))).collect())
    }
}

impl SyscallGuard for ParentDirectoryGuard {
    fn rules(&self) -> Vec<Rule> {
        vec![Rule::stop(libc::SYS_openat).when(Condition::Equals(2, FLAGS))]
    }

    /// Landlock decides on any other path.
    fn answer(&self, caller: &SyscallCaller) -> io::Result<SyscallReply> {
        let (_, [dir, path, ..]) = caller.call();
        let argument = caller.read_argument(dir, path, 0).ok();
        let Some(mut parent) = argument.and_then(|argument| self.0.get(&argument.path)) else {
            return Ok(SyscallReply::Continue);
        };
        parent.rewind()?;
        caller.give(parent.as_fd(), true)?;
        Ok(SyscallReply::Sent)
    }
}
