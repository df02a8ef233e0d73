//! Copying and editing an index.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use inspan_core::CommitId;
use inspan_sys::{IoContext, files};

use crate::Result;
use crate::worktree::Worktree;

/// Keeps the file's modification time, from which git tells which entries it must read again.
pub(crate) fn copy_index(from: &Path, to: &Path) -> Result<()> {
    files::remove(&files::with_suffix(to, ".lock"))?;
    files::remove(to)?;
    let Ok(found) = from.metadata() else { return Ok(()) };
    let copied = fs::copy(from, to).and_then(|_| File::open(to)?.set_modified(found.modified()?));
    Ok(copied.at("copy", from)?)
}

impl Worktree {
    pub(crate) fn index(&self) -> PathBuf {
        self.entry.join("index")
    }

    /// The size of its index, which grows with the number of files.
    pub fn index_bytes(&self) -> u64 {
        self.index().metadata().map_or(0, |found| found.len())
    }

    /// Gives these paths of an index the entries that `commit` has for them, or none.
    pub(crate) fn unstage(
        &self,
        index: &Path,
        commit: &CommitId,
        paths: &[impl AsRef<OsStr>],
    ) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let words = "--literal-pathspecs reset --quiet --pathspec-from-file=- --pathspec-file-nul";
        self.git(words).arg(commit).index(index).paths(paths).run()
    }

    /// Clears the flags that hide a file's edits from git. A path that a sparse checkout leaves out
    /// keeps its own, and so does a repository that git must not enter.
    pub(crate) fn clear_hidden_flags(&self, index: &Path) -> Result<()> {
        let listed = self.git("ls-files -z -v").index(index).text()?;
        let entries = listed.split('\0').filter_map(|entry| entry.split_once(' '));
        let hidden = entries.filter(|(tag, path)| match *tag {
            "s" | "S" => self.path().join(path).exists(),
            tag => tag == "h",
        });
        let mut hidden: Vec<&str> = hidden.map(|(_, path)| path).collect();
        if hidden.is_empty() {
            return Ok(());
        }
        let foreign = self.foreign_repos()?;
        hidden.retain(|path| foreign.iter().all(|repo| repo != Path::new(path)));
        for flag in ["--no-assume-unchanged", "--no-skip-worktree"] {
            self.git("update-index -z")
                .args([flag, "--stdin"])
                .index(index)
                .paths(&hidden)
                .run()?;
        }
        Ok(())
    }
}
