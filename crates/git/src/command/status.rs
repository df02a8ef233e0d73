//! What `git status` says of a checkout.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use inspan_core::CommitId;

use crate::Result;
use crate::command::{Git, records};

#[derive(Debug, Default)]
pub(crate) struct Status {
    /// `None` on a branch that does not exist.
    pub(crate) head: Option<CommitId>,
    /// `None` if HEAD is detached.
    pub(crate) branch: Option<String>,
    /// Staged or not, and conflicts too.
    pub(crate) changed: Vec<PathBuf>,
    pub(crate) conflicted: Vec<PathBuf>,
    /// The changed files that are not staged and have kept their modes, as the index has them.
    pub(crate) edited: Vec<TrackedFile>,
    /// Those that git reports and that are no part of the work. They are in none of the lists above.
    pub(crate) not_work: Vec<PathBuf>,
    pub(crate) staged: Vec<PathBuf>,
    /// Submodules with changes that are not committed in them.
    pub(crate) dirty_submodules: Vec<PathBuf>,
    /// A directory ends in `/`.
    pub(crate) untracked: Vec<PathBuf>,
    pub(crate) ignored: Vec<PathBuf>,
}

/// A file as an index or a tree has it.
#[derive(Clone, Debug)]
pub(crate) struct TrackedFile {
    pub(crate) mode: String,
    pub(crate) id: String,
    pub(crate) path: PathBuf,
}

impl Git {
    /// A directory is listed, in place of its files, only if it is itself ignored.
    pub(crate) fn ignored(&self, dir: &Path) -> Result<Vec<PathBuf>> {
        Ok(self.status(dir, "-unormal --ignored=matching --ignore-submodules=all")?.ignored)
    }

    /// `options` say what to list besides changes to tracked files.
    pub(crate) fn status(&self, dir: &Path, options: &str) -> Result<Status> {
        let words =
            format!("status --porcelain=v2 -z --branch --no-ahead-behind --no-renames {options}");
        let mut status = Status::default();
        for record in records(&self.at(dir, &words).bytes()?) {
            let field = |n: usize, of: usize| record.splitn(of, |byte| *byte == b' ').nth(n);
            let rest = |n: usize| OsStr::from_bytes(field(n, n + 1).unwrap_or_default());
            let header = |none: &str| {
                Some(rest(2).to_string_lossy().into_owned()).filter(|value| value != none)
            };
            match (record[0], field(1, 3).unwrap_or_default()) {
                (b'#', b"branch.oid") => status.head = header("(initial)").map(CommitId),
                (b'#', b"branch.head") => status.branch = header("(detached)"),
                (b'1', _) => {
                    status.changed.push(rest(8).into());
                    let word = |n| String::from_utf8_lossy(field(n, 9).unwrap_or_default());
                    if !word(1).starts_with('.') {
                        status.staged.push(rest(8).into());
                    } else if word(1) == ".M" && word(4) == word(5) {
                        let mode = word(4).into();
                        let id = word(7).into();
                        status.edited.push(TrackedFile { mode, id, path: rest(8).into() });
                    }
                    if matches!(field(2, 4), Some([b'S', _, b'M', _] | [b'S', _, _, b'U'])) {
                        status.dirty_submodules.push(rest(8).into());
                    }
                }
                (b'u', _) => {
                    status.changed.push(rest(10).into());
                    status.conflicted.push(rest(10).into());
                    status.staged.push(rest(10).into());
                }
                (b'?', _) => status.untracked.push(rest(1).into()),
                (b'!', _) => status.ignored.push(rest(1).into()),
                _ => {}
            }
        }
        Ok(status)
    }
}

impl Status {
    pub(crate) fn is_clean(&self) -> bool {
        self.changed.is_empty() && self.untracked.is_empty()
    }

    pub(crate) fn is_on(&self, branch: &str) -> bool {
        self.branch.as_deref() == Some(branch)
    }

    /// When every untracked file is listed, a directory shows only if it is a repository.
    pub(crate) fn nested_repos(&self) -> impl Iterator<Item = &PathBuf> {
        self.untracked.iter().filter(|path| path.as_os_str().as_bytes().ends_with(b"/"))
    }
}
