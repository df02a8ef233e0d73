//! Going on after the repository was deleted and cloned again at the same path. A task's commits
//! are then gone, but its files are still in its worktree.

use std::fs;
use std::path::{Path, PathBuf};

use inspan_core::{CommitId, text};
use inspan_sys::{IoContext, files};

use crate::command::shown;
use crate::worktree::{PrivateRepo, Worktree};
use crate::{GitError, Result};

/// How many of the base's newest commits are compared with the files.
const CANDIDATES: &str = "--max-count=100";

impl Worktree {
    /// Whether its files are there and the repository no longer knows of it.
    pub fn is_orphaned(&self) -> bool {
        !self.entry.is_dir() && self.path().join(".git").is_file()
    }

    /// Makes the files uncommitted work on the commit that they started from.
    pub(crate) fn relink_orphan(&self) -> Result<()> {
        if let Some(guard) = self.guard() {
            let private = PrivateRepo::dir_for(&guard.spec, self.path());
            files::remove(&private.with_extension("json"))?;
            files::remove(&private)?;
        }
        // With the entry gone again, a retry starts from the beginning.
        let unexplained = self.link_files().inspect_err(|_| {
            let _ = files::remove(&self.entry);
        })?;
        self.mark_complete()?;
        if unexplained.is_empty() {
            return Ok(());
        }
        Err(GitError::Unusable(format!(
            "the repository was cloned again, and these files differ from the task's last commit: {}\n\
             They may be its work or its setup's. Undo any that must not land, in {}; then retry.",
            text::listing(&shown(&unexplained)),
            self.path().display()
        )))
    }

    /// Returns the changed files that the task's commits did not touch.
    fn link_files(&self) -> Result<Vec<PathBuf>> {
        self.link(Some(&self.repo.base_tip(&self.base)?))?;
        self.git("read-tree HEAD").run()?;
        self.set_submodules_aside()?;
        let start = match self.repo.tip(&self.branch)? {
            Some(pushed) => pushed,
            None if self.repo.has_commit(&self.tree.head)? => self.tree.head.clone(),
            None if self.repo.has_commit(&self.tree.base_commit)? => self.tree.base_commit.clone(),
            None => self.find_start()?,
        };
        self.git("update-ref --no-deref HEAD").arg(&start).run()?;
        self.git("read-tree HEAD").run()?;
        self.must_have_filters()?;
        self.move_branch(&start)?;
        self.attach()?;

        // The old checkout may have been sparse, so only a committed deletion is taken for one.
        let mut missing = self.git("ls-files -z --deleted").records()?;
        missing.retain(|path| !self.was_committed(path));
        self.git("checkout-index -u -z --stdin").paths(missing).run()?;
        // The agent may have added an ignored file by force.
        let own = self.tree.files.iter().filter(|path| self.path().join(path).is_file());
        self.git("update-index --add --replace -z --stdin").paths(own).run()?;
        self.update_submodules()?;

        let status = self.status()?;
        let changed = status.changed.into_iter().chain(status.untracked);
        Ok(changed.filter(|path| !self.was_committed(path)).collect())
    }

    fn was_committed(&self, path: &Path) -> bool {
        self.tree.files.iter().any(|file| path == file)
    }

    /// Their git directories were in the lost entry. Their files are kept beside the worktree.
    fn set_submodules_aside(&self) -> Result<()> {
        for link in self.repo.git.gitlinks(self.path())? {
            let submodule = self.path().join(&link);
            if submodule.join(".git").is_file() && files::resolve(&submodule) == submodule {
                let aside = files::with_suffix(self.path(), ".old-submodules").join(&link);
                files::private_dir(&aside.with_file_name(""))?;
                files::remove(&aside)?;
                fs::rename(&submodule, &aside).at("move", &submodule)?;
                fs::create_dir(&submodule).at("create", &submodule)?;
            }
        }
        Ok(())
    }

    /// A new clone has none of the old one's filters. Without git-crypt's, every decrypted file
    /// would be committed as it is.
    fn must_have_filters(&self) -> Result<()> {
        let encrypted =
            self.git("ls-files -z --cached --others :(attr:filter=git-crypt)").records()?;
        if encrypted.is_empty() || self.git("config filter.git-crypt.clean").maybe()?.is_some() {
            return Ok(());
        }
        Err(GitError::Unusable(
            "the repository was cloned again, and git-crypt is locked\nRun `git-crypt unlock` there; then retry."
                .to_owned(),
        ))
    }

    /// For a task that started from a commit which was never pushed: the oldest commit of the base
    /// whose files are the task's, but for its own changes. A newer one could hide a conflict.
    fn find_start(&self) -> Result<CommitId> {
        self.must_have_filters()?;
        self.add_all(&self.index())?;
        let files = self.git("write-tree").id()?;
        let candidates = self.git("rev-list --first-parent --reverse").args([CANDIDATES, "HEAD"]);
        for commit in candidates.ids()? {
            let changes = self.repo.changes(&commit, &files)?;
            let is_start = changes.iter().all(|change| self.was_committed(&change.path));
            if is_start && self.repo.shallow().is_empty() {
                return Ok(commit);
            }
        }
        Err(GitError::Unusable(format!(
            "the repository was cloned again, and lacks {}, which the task started from\n\
             Fetch that commit, as with `git fetch --unshallow`; then retry. The task's files stay in {}.",
            self.tree.base_commit.short(),
            self.path().display()
        )))
    }
}
