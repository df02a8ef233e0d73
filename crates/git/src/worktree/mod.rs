//! Creating, repairing and removing a task's worktree.

pub(crate) mod branch;
pub(crate) mod check_out_submodules;
pub(crate) mod commit;
pub(crate) mod copy_ignored_files;
pub(crate) mod dot_git_symlink;
pub(crate) mod export_private_repo;
pub(crate) mod fetch_submodule;
pub(crate) mod for_checks;
pub(crate) mod git_crypt_filters;
pub(crate) mod hooks;
pub(crate) mod index;
pub(crate) mod non_agent_changes;
pub(crate) mod own_submodule_clones;
pub(crate) mod per_task_stash;
pub(crate) mod private_repo;
pub(crate) mod read_only_violations;
pub(crate) mod recover_after_reclone;
pub(crate) mod redo_outside_commits;
pub(crate) mod removed_submodules;
pub(crate) mod reset;
pub(crate) mod save_and_restore;
pub(crate) mod setup_output;
pub(crate) mod spare;
pub(crate) mod stale_submodules;
pub(crate) mod submodule;
pub(crate) mod submodule_urls;
pub(crate) mod unsaved_in_submodules;
pub(crate) mod update_from_base;
pub(crate) mod worker_sync;
pub(crate) mod write_git_dir_entry;

use std::path::{Path, PathBuf};

use inspan_core::RandomId;
use inspan_core::landing::BaseBranchUpdate;
use inspan_core::workspace::WorktreeRecord;
use inspan_sys::faults;

pub use self::dot_git_symlink::DotGitSymlink;
pub use self::git_crypt_filters::CryptFilter;
pub use self::private_repo::PrivateRepo;
use crate::command::status::Status;
use crate::command::{Command, SandboxGuard, shown};
use crate::find_worktree_entry::entry_of;
use crate::repo::Repo;
use crate::{GitError, Result};

/// Many files are written on every core.
const PARALLEL_CHECKOUT: [&str; 2] = ["checkout.workers=0", "checkout.thresholdForParallelism=500"];

/// A task's worktree of one repository. Only one process at a time may work on it.
#[derive(Clone, Debug)]
pub struct Worktree {
    pub(crate) repo: Repo,
    pub(crate) base: String,
    pub(crate) branch: String,
    pub(crate) tree: WorktreeRecord,
    pub(crate) token: RandomId,
    /// Its entry in the git directory.
    pub(crate) entry: PathBuf,
}

/// What git's config says about checking out.
struct HookAndParallelismConfig {
    has_hooks: bool,
    has_workers: bool,
}

impl Repo {
    pub fn worktree(
        self,
        base: &str,
        branch: &str,
        tree: &WorktreeRecord,
        token: &RandomId,
    ) -> Worktree {
        let entry = entry_of(&self.git_dir, &tree.worktree, token);
        let base = base.into();
        let branch = branch.into();
        let tree = tree.clone();
        let token = token.clone();
        Worktree { repo: self, base, branch, tree, token, entry }
    }
}

impl Worktree {
    pub(crate) fn path(&self) -> &Path {
        &self.tree.worktree
    }

    pub(crate) fn git(&self, words: &str) -> Command {
        self.repo.git.at(self.path(), words)
    }

    pub(crate) fn guard(&self) -> Option<&SandboxGuard> {
        self.repo.git.guard_of(self.path()).map(|(guard, _)| guard)
    }

    /// Keeps the commit to land from `git gc`.
    pub(crate) fn landing_ref(&self) -> String {
        format!("refs/inspan/landing/{}", self.token)
    }

    pub fn ignored(&self) -> Result<Vec<String>> {
        Ok(shown(&self.repo.git.ignored(self.path())?))
    }

    /// The ignored files and directories, also those in submodules. Empty if the worktree is gone.
    pub fn ignored_paths(&self) -> Result<Vec<PathBuf>> {
        if !self.is_linked() {
            return Ok(Vec::new());
        }
        Ok([self.repo.git.ignored(self.path())?, self.ignored_in_submodules()?].concat())
    }

    /// Whether a path is, or lies in, one that was copied from the user's checkout.
    pub fn is_copied(&self, path: &Path) -> bool {
        self.tree.copied.iter().any(|copy| path.starts_with(copy))
    }

    /// The changes that are part of the work.
    pub(crate) fn status(&self) -> Result<Status> {
        let foreign = self.foreign_repos()?;
        let submodules = if foreign.is_empty() { "none" } else { "all" };
        let options = format!("-uall --ignore-submodules={submodules}");
        let mut status = self.repo.git.status(self.path(), &options)?;
        status.changed.extend(foreign.clone());
        status.dirty_submodules.extend(foreign);
        status.untracked.retain(|path| !self.is_copied(path));
        self.leave_out_what_is_not_work(&mut status)?;
        Ok(status)
    }

    pub fn is_clean(&self) -> Result<bool> {
        Ok(self.is_linked() && self.status()?.is_clean())
    }

    /// Whether it is clean, on its branch, and at the head that the task has recorded.
    pub fn is_at_recorded_head(&self) -> Result<bool> {
        Ok(self.is_linked() && {
            let status = self.status()?;
            status.is_clean()
                && status.head.as_ref() == Some(&self.tree.head)
                && status.is_on(&self.branch)
        })
    }

    /// Creates the branch and its worktree, unless they are complete already. With `undo`, the
    /// revert of that landing is applied to the files.
    pub fn make(&self, undo: Option<&BaseBranchUpdate>) -> Result<()> {
        if self.is_complete() {
            return Ok(());
        }
        self.remove_files_and_entry()?;
        match self.repo.tip(&self.branch)? {
            None => self.make_branch(&self.tree.head)?,
            Some(tip) if tip == self.tree.head => {}
            Some(_) => {
                return Err(GitError::Unusable(format!("the branch {} exists", self.branch)));
            }
        }
        faults::point("worktree-after-branch");
        self.link(None)?;
        faults::point("worktree-after-link");
        let settings = self.checkout_settings()?;
        let parallel = PARALLEL_CHECKOUT.map(Into::into);
        let parallel = if settings.has_workers { &[][..] } else { &parallel };
        let checkout = self.repo.git.configured(self.path(), parallel, "read-tree --reset -u HEAD");
        checkout.run().map_err(name_missing_filter)?;
        self.finish_by(&settings)?;
        if let Some(BaseBranchUpdate { from, to }) = undo {
            let reversal = self.repo.commit_tree(&self.repo.tree_of(from)?, [to], "Revert").id()?;
            // A conflict stays in the files, for an agent to resolve.
            self.git("cherry-pick --no-commit").arg(reversal).maybe()?;
        }
        self.mark_complete()
    }

    /// What `git worktree add` and `git submodule update` do once the files are there.
    pub fn finish(&self) -> Result<()> {
        self.finish_by(&self.checkout_settings()?)
    }

    fn checkout_settings(&self) -> Result<HookAndParallelismConfig> {
        let names =
            self.git("config --name-only --get-regexp ^(core.hookspath|hook\\.|checkout.workers)");
        let names = names.maybe()?.unwrap_or_default();
        Ok(HookAndParallelismConfig {
            has_hooks: names.contains("hook"),
            has_workers: names.contains("checkout."),
        })
    }

    fn finish_by(&self, settings: &HookAndParallelismConfig) -> Result<()> {
        self.update_submodules()?;
        self.post_checkout_by(settings)?;
        Ok(())
    }

    /// Returns false if there is no such hook.
    pub fn run_post_checkout(&self) -> Result<bool> {
        self.post_checkout_by(&self.checkout_settings()?)
    }

    fn post_checkout_by(&self, settings: &HookAndParallelismConfig) -> Result<bool> {
        if !settings.has_hooks && !self.repo.git_dir.join("hooks/post-checkout").exists() {
            return Ok(false);
        }
        self.copy_ignored_hooks()?;
        self.post_checkout(&self.git("rev-parse HEAD").text()?).map_err(name_missing_filter)?;
        Ok(true)
    }

    /// Repairs whatever an agent or a kill has broken. Returns whether the worktree had been
    /// deleted. Files that remain of it are kept.
    pub fn repair(&self) -> Result<bool> {
        self.clear_locks()?;
        if self.is_complete() {
            return Ok(false);
        }
        self.repo.must_exist()?;
        self.must_be_in_place()?;
        if self.path().join(".git").is_dir() {
            let path = self.path().display();
            return Err(GitError::Unusable(format!(
                "{path} has become a repository of its own\nRemove its .git directory."
            )));
        }
        if self.is_orphaned() && self.repo.tip(&self.branch)?.as_ref() != Some(&self.tree.head) {
            return self.relink_orphan().map(|()| false);
        }
        if self.repo.tip(&self.branch)?.is_none() {
            // After a new clone, its commits are gone as well.
            if self.repo.has_commit(&self.tree.head)? {
                self.make_branch(&self.tree.head)?;
            } else {
                self.make_branch(&self.repo.base_tip(&self.base)?)?;
            }
        }
        if self.entry.is_dir() {
            self.mark_incomplete()?;
        }
        // The user may have checked the branch out, and it must not move under them.
        let elsewhere =
            self.is_branch_in_use()?.then(|| self.repo.base_tip(&self.branch)).transpose()?;
        self.link(elsewhere.as_ref())?;
        if !self.index().exists() {
            self.git("read-tree HEAD").run()?;
        }
        self.git("checkout-index --all --quiet -u").maybe()?;
        self.finish()?;
        self.mark_complete().map(|()| true)
    }

    /// Removes the worktree. The branch is deleted too, unless `keep_branch` is set, it is checked
    /// out elsewhere, or it has moved since it was saved.
    pub fn remove(&self, keep_branch: bool) -> Result<()> {
        self.remove_files_and_entry()?;
        self.clear_locks()?;
        self.repo.delete_own_ref(&self.landing_ref())?;
        self.repo.delete_own_ref(&self.checkpoint_ref())?;
        self.repo.delete_own_ref(&self.sandbox_ref())?;
        if let Some(tip) = self.repo.tip(&self.branch)?
            && !keep_branch
            && tip == self.saved_tip()?.unwrap_or_else(|| self.tree.base_commit.clone())
            && !self.is_branch_in_use()?
        {
            self.repo.delete_own_ref(&self.branch_ref())?;
        }
        Ok(())
    }

    /// Its entry in the git directory, which is removed with it.
    pub fn entry(&self) -> &Path {
        &self.entry
    }

    /// Whether removing it would lose something that no ref holds.
    pub fn holds_unsaved_work(&self) -> Result<bool> {
        Ok(self.tree.saved.is_none() && self.is_complete() && !self.is_at_recorded_head()?)
    }
}

fn name_missing_filter(error: GitError) -> GitError {
    match error {
        GitError::Command { output, .. }
            if output.contains("git-lfs") && output.contains("not found") =>
        {
            GitError::Unusable(format!(
                "the repository needs git-lfs, which is not on PATH\nInstall Git LFS, and retry.\n{output}"
            ))
        }
        error => error,
    }
}
