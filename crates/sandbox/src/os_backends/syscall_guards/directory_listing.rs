//! Letting a command list a directory that has something hidden below it, such as the home directory.
//!
//! A Landlock rule covers a whole tree, so none can allow that. Some tools fail unless they can list
//! every directory above their project. Those are opened for them, by a thread that is not confined.

use std::collections::BTreeSet;
use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};
use std::thread;

use inspan_sys::seccomp::{Condition, Rule, SyscallReply};

use super::{Caller, Guard};
use crate::path_rules::{Access, PathRules};

pub(crate) struct ListingGuard {
    directories: BTreeSet<PathBuf>,
    opener: Sender<(PathBuf, Sender<io::Result<File>>)>,
}

impl ListingGuard {
    /// Call it before this thread is confined.
    pub(crate) fn new(path_rules: &PathRules) -> Self {
        let mut directories = BTreeSet::from([PathBuf::from("/dev")]);
        for (path, access) in &path_rules.entries {
            let above = path.ancestors().skip(1).filter(|above| {
                matches!(
                    (path_rules.access_to(above), access),
                    (Access::Read, _) | (Access::Hidden, Access::Write)
                )
            });
            directories.extend(above.map(Path::to_owned));
        }
        let (opener, requests) = mpsc::channel::<(PathBuf, Sender<_>)>();
        thread::spawn(move || {
            for (path, reply) in requests {
                let _ = reply.send(File::open(path));
            }
        });
        Self { directories, opener }
    }

    fn open(&self, path: PathBuf) -> io::Result<File> {
        let (reply, opened) = mpsc::channel();
        let _ = self.opener.send((path, reply));
        opened.recv().map_err(io::Error::other)?
    }
}

impl Guard for ListingGuard {
    fn rules(&self) -> Vec<Rule> {
        let rule = |number, flags_at| {
            Rule::stop(number).when(Condition::HasFlag(flags_at, libc::O_DIRECTORY))
        };
        vec![
            rule(libc::SYS_openat, 2),
            #[cfg(target_arch = "x86_64")]
            rule(libc::SYS_open, 1),
        ]
    }

    /// Any other call goes on, and Landlock decides it.
    fn answer(&self, caller: &Caller) -> io::Result<SyscallReply> {
        let (dir, path, flags) = match caller.call() {
            (libc::SYS_openat, [dir, path, flags, ..]) => (dir as c_int, path, flags as c_int),
            (_, [path, flags, ..]) => (libc::AT_FDCWD, path, flags as c_int),
        };
        if flags & (libc::O_PATH | libc::O_WRONLY | libc::O_RDWR) != 0 {
            return Ok(SyscallReply::Continue);
        }
        let find_flags = if flags & libc::O_NOFOLLOW != 0 { libc::AT_SYMLINK_NOFOLLOW } else { 0 };
        let location = caller
            .read_path(path)
            .and_then(|path| caller.find(dir, &path, find_flags)?.location())
            .ok();
        let Some(location) = location.filter(|found| self.directories.contains(found)) else {
            return Ok(SyscallReply::Continue);
        };
        caller.give(self.open(location)?.as_fd(), flags & libc::O_CLOEXEC != 0)?;
        Ok(SyscallReply::Sent)
    }
}
