//! A worktree for checks, with a detached HEAD.
//!
//! Its entry is outside the repository's git directory. So the user's git does not list it, and
//! deleting its files is all that it takes to remove it.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use inspan_core::workspace::WorktreeRecord;
use inspan_core::{CommitId, RandomId};
use inspan_sys::{IoContext, faults, files};

use crate::Result;
use crate::command::records;
use crate::repo::Repo;
use crate::worktree::non_agent_changes::SETUP_FILES;
use crate::worktree::{PARALLEL_CHECKOUT, Worktree, name_missing_filter};

/// The paths that an index has.
#[derive(Default)]
pub struct TrackedPaths {
    pub files: HashSet<PathBuf>,
    pub submodules: HashSet<PathBuf>,
}

impl Repo {
    pub fn unlisted_worktree(self, path: &Path, entry: &Path, commit: &CommitId) -> Worktree {
        Worktree {
            repo: self,
            base: String::new(),
            branch: String::new(),
            tree: WorktreeRecord::new(path.to_owned(), commit.clone(), commit.clone()),
            token: RandomId("check".to_owned()),
            entry: entry.to_owned(),
        }
    }
}

impl Worktree {
    /// Whether it exists, and has the patterns and the config that a new one would get.
    pub fn is_reusable(&self) -> bool {
        self.entry.join("HEAD").exists() && self.repo.matches_checkout(&self.entry)
    }

    /// Removes its files and its entry.
    pub fn delete(&self) -> Result<()> {
        files::remove(&self.entry)?;
        Ok(files::remove(self.path())?)
    }

    /// Makes it if it does not exist, and undoes whatever a check did to its link. Returns what is
    /// checked out now, without the submodules that its commit changes: git would leave their files.
    pub fn open_unlisted(&self) -> Result<TrackedPaths> {
        files::remove(&self.path().join(".git"))?;
        self.link(Some(&self.tree.head))?;
        self.clear_locks()?;
        files::remove(&self.entry.join(SETUP_FILES))?;
        let mut tracked = TrackedPaths::default();
        for record in records(&self.git("ls-files -z --stage").bytes()?) {
            let path = record.splitn(2, |byte| *byte == b'\t').nth(1).unwrap_or_default();
            let is_submodule = record.starts_with(b"160000 ");
            let paths = if is_submodule { &mut tracked.submodules } else { &mut tracked.files };
            paths.insert(OsStr::from_bytes(path).into());
        }
        if !tracked.submodules.is_empty() {
            for change in self.repo.git.staged_changes(self.path(), &self.tree.head)? {
                if change.path == Path::new(".gitmodules") {
                    tracked.submodules.clear();
                }
                tracked.submodules.remove(&change.path);
            }
        }
        Ok(tracked)
    }

    /// Checks out its commit. `task` is the worktree whose submodules are cloned, as only those may
    /// have the commits that the work links to.
    pub fn check_out_unlisted(&self, task: &Worktree) -> Result<()> {
        let mut settings = Vec::from(PARALLEL_CHECKOUT.map(Into::into));
        settings.push("core.hooksPath=/dev/null".into());
        let reset = self.repo.git.configured(self.path(), &settings, "reset --quiet --hard");
        reset.arg(&self.tree.head).run().map_err(name_missing_filter)?;
        faults::point("check-after-checkout");
        // What the work has outside the sparse patterns lands, and so is checked too.
        if self.entry.join("info/sparse-checkout").exists() {
            let changes = self.repo.changes(&task.tree.base_commit, &self.tree.head)?;
            let kept = changes.iter().filter(|change| !change.is_deleted && change.link.is_none());
            let missing =
                kept.map(|change| &change.path).filter(|path| !self.path().join(path).exists());
            self.git("checkout-index --ignore-skip-worktree-bits -z --stdin")
                .paths(missing)
                .run()?;
        }
        self.check_out_submodules_of(task)
    }

    /// Copies the tracked files that have changed here into `task`, which has the same commit, unless
    /// somebody has edited that.
    pub fn hand_changes_to(&self, task: &Worktree) -> Result<()> {
        if !task.is_at_recorded_head()? {
            return Ok(());
        }
        let is_plain = |path: &Path| path.is_file() && files::resolve(path) == path;
        for path in self.status()?.changed {
            let from = self.path().join(&path);
            let to = task.path().join(&path);
            if is_plain(&from) && is_plain(&to) {
                fs::copy(&from, &to).at("copy", &from)?;
            }
        }
        Ok(())
    }

    /// The paths that differ between a commit and its head.
    pub fn changed_since(&self, commit: &CommitId) -> Result<Vec<PathBuf>> {
        let changes = self.repo.changes(commit, &self.tree.head)?;
        Ok(changes.into_iter().map(|change| change.path).collect())
    }
}
