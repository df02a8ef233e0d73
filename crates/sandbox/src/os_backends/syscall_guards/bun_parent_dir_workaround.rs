//! Letting Bun open each directory above its project, without which it does not start.
//!
//! A Landlock rule that let those be listed would cover all that is hidden below them too. So a
//! command that opens one as Bun does gets an empty directory in its place.

use std::collections::BTreeSet;
use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use inspan_sys::seccomp::{Condition, Rule, SyscallReply};
use inspan_sys::{IoContext, IoError, files};

use super::{SyscallCaller, SyscallGuard};

/// The `opendir` of a C library adds other flags, so a shell is never stopped.
const FLAGS: c_int = libc::O_RDONLY | libc::O_DIRECTORY | libc::O_CLOEXEC;

pub(crate) struct BunParentDirWorkaround {
    parents: BTreeSet<PathBuf>,
    empty_dir: File,
}

impl BunParentDirWorkaround {
    /// For the directories above `paths` that are not in one of `listable`. It makes `empty_dir`.
    pub(crate) fn new(
        paths: &[PathBuf],
        listable: &[PathBuf],
        empty_dir: &Path,
    ) -> Result<Self, IoError> {
        let parents = paths.iter().flat_map(|path| path.ancestors().skip(1));
        let mut parents = BTreeSet::from_iter(parents.map(Path::to_owned));
        parents.retain(|parent| !listable.iter().any(|dir| parent.starts_with(dir)));
        files::private_dir(empty_dir)?;
        Ok(Self { parents, empty_dir: File::open(empty_dir).at("open", empty_dir)? })
    }
}

impl SyscallGuard for BunParentDirWorkaround {
    fn rules(&self) -> Vec<Rule> {
        vec![Rule::stop(libc::SYS_openat).when(Condition::Equals(2, FLAGS))]
    }

    /// Landlock decides on any other path.
    fn answer(&self, caller: &SyscallCaller) -> io::Result<SyscallReply> {
        let (_, [dir, path, ..]) = caller.call();
        let argument = caller.read_argument(dir, path, 0);
        if !argument.is_ok_and(|argument| self.parents.contains(&argument.path)) {
            return Ok(SyscallReply::Continue);
        }
        caller.give(self.empty_dir.as_fd(), true)?;
        Ok(SyscallReply::Sent)
    }
}
