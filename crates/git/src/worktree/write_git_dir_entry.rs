//! A worktree's entry in the git directory.
//!
//! inspan writes it itself, and renames it into place. A killed `git worktree add` leaves an entry
//! that breaks the user's own commands, and several at once trip over each other.

use std::fs;
use std::path::{Path, PathBuf};

use inspan_core::CommitId;
use inspan_sys::{IoContext, faults, files};

use crate::find_worktree_entry::points_at;
use crate::worktree::PrivateRepo;
use crate::worktree::Worktree;
use crate::{GitError, Result};

/// This file is in a worktree's entry until the worktree is complete.
const UNFINISHED: &str = "inspan-unfinished";

impl Worktree {
    /// Whether git, run in it, would find this worktree and not some repository above it.
    pub(crate) fn is_linked(&self) -> bool {
        // While a sandbox runs on macOS, it leads to the private repository.
        let private = self.guard().map(|guard| PrivateRepo::dir_for(&guard.spec, self.path()));
        let leads_to = |dir: &PathBuf| points_at(&self.path().join(".git"), "gitdir: ", dir);
        [&self.entry].into_iter().chain(&private).any(leads_to) && self.entry.join("HEAD").exists()
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.is_linked() && !self.entry.join(UNFINISHED).exists()
    }

    pub(crate) fn mark_incomplete(&self) -> Result<()> {
        Ok(fs::write(self.entry.join(UNFINISHED), "").at("write in", &self.entry)?)
    }

    pub(crate) fn mark_complete(&self) -> Result<()> {
        Ok(files::remove(&self.entry.join(UNFINISHED))?)
    }

    /// A worktree that the user has moved is theirs, and its entry must be left alone.
    pub(crate) fn must_be_in_place(&self) -> Result<()> {
        let link = fs::read_to_string(self.entry.join("gitdir")).unwrap_or_default();
        let link = self.entry.join(link.trim_end());
        let path = self.path();
        match link.parent().map(files::resolve).filter(|now| link.is_file() && now != path) {
            Some(now) => Err(GitError::Unusable(format!(
                "the worktree has been moved to {}\nMove it back to {} with `git worktree move`, or remove it.",
                now.display(),
                path.display()
            ))),
            None => Ok(()),
        }
    }

    /// Links the directory to the repository, on the task's branch or else detached at a commit.
    pub(crate) fn link(&self, detached: Option<&CommitId>) -> Result<()> {
        let write = |path: PathBuf, text: String| fs::write(&path, text + "\n").at("write", path);
        let make = |path: &Path| fs::create_dir_all(path).at("create", path);
        make(self.path())?;
        let link = self.path().join(".git");
        if link.is_symlink() {
            files::remove(&link)?;
        }
        write(link, format!("gitdir: {}", self.entry.display()))?;
        if self.entry.join("HEAD").exists() {
            return Ok(());
        }
        let staged = self.outside_entries();
        files::remove(&staged)?;
        make(&staged.join("refs"))?;
        write(staged.join("gitdir"), self.path().join(".git").display().to_string())?;
        let common = if self.is_listed() { Path::new("../..") } else { &self.repo.git_dir };
        write(staged.join("commondir"), common.display().to_string())?;
        write(staged.join(UNFINISHED), String::new())?;
        self.repo.copy_checkout_files(&staged)?;
        self.repo.link_crypt_keys(&staged)?;
        // With a reftable the file is only a stub, and git must set HEAD once it sees the entry.
        let has_reftable = self.repo.git_dir.join("reftable").is_dir();
        let head = match detached {
            _ if has_reftable => {
                make(&staged.join("reftable"))?;
                "ref: refs/heads/.invalid".to_owned()
            }
            Some(commit) => commit.to_string(),
            None => format!("ref: {}", self.branch_ref()),
        };
        write(staged.join("HEAD"), head)?;
        files::remove(&self.entry)?;
        make(&self.entry.with_file_name(""))?;
        fs::rename(&staged, &self.entry).at("create", &self.entry)?;
        match detached {
            _ if !has_reftable => Ok(()),
            Some(commit) => self.git("update-ref --no-deref HEAD").arg(commit).run(),
            None => self.attach(),
        }
    }

    /// Where the entry is while it is being created or removed, so that git never sees a part of
    /// it.
    fn outside_entries(&self) -> PathBuf {
        if self.is_listed() {
            self.repo.git_dir.join(format!("inspan-{}.tmp", self.token))
        } else {
            files::with_suffix(&self.entry, ".tmp")
        }
    }

    /// Whether the repository knows of it.
    fn is_listed(&self) -> bool {
        self.entry.starts_with(self.repo.git_dir.join("worktrees"))
    }

    /// No other process writes to the worktree while inspan works on it, so these locks are stale.
    pub fn clear_locks(&self) -> Result<()> {
        let is_lock =
            |path: &PathBuf| path.extension().is_some_and(|extension| extension == "lock");
        let branch = self.repo.git_dir.join(format!("{}.lock", self.branch_ref()));
        let mut locks = files::children(&self.entry).filter(is_lock).chain([branch]);
        Ok(locks.try_for_each(|lock| files::remove(&lock))?)
    }

    /// Removes the directory and its entry, and nothing else: `worktree prune` would also take the
    /// user's worktrees that are away on another disk.
    pub(crate) fn remove_files_and_entry(&self) -> Result<()> {
        self.must_be_in_place()?;
        let outside = self.outside_entries();
        files::remove(&outside)?;
        if self.entry.exists() {
            fs::rename(&self.entry, &outside).at("remove", &self.entry)?;
        }
        faults::point("cleanup-after-unlink");
        files::remove(&outside)?;
        Ok(files::remove(self.path())?)
    }
}
