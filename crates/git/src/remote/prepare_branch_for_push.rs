//! Preparing a task's branch for a push, and merging what others have pushed to it.

use inspan_core::CommitId;
use inspan_core::job::MergeWithBase;

use crate::Result;
use crate::command::shown;
use crate::landing::CommitMessage;
use crate::landing::build_commits::ResultOrObstacle;
use crate::remote::Remote;
use crate::repo::refs::fetched_ref;
use crate::worktree::Worktree;

impl Worktree {
    /// The first commit of the base, as it was last fetched, to which a merge of the work adds nothing.
    pub fn find_in_base(&self) -> Result<Option<CommitId>> {
        let repo = &self.repo;
        let has_work = |commit: &CommitId| -> Result<bool> {
            Ok(repo.merge_tree(commit, &self.tree.head)? == Some(repo.tree_of(commit)?))
        };
        let tip = repo.base_tip(&self.base)?;
        if !has_work(&tip)? {
            return Ok(None);
        }
        let newer = repo.git("rev-list --first-parent --reverse").arg(&tip);
        for commit in newer.arg("--not").arg(&self.tree.base_commit).ids()? {
            if has_work(&commit)? {
                return Ok(Some(commit));
            }
        }
        Ok(Some(tip))
    }

    pub fn is_same_as_base(&self) -> Result<bool> {
        Ok(self.repo.tree_of(&self.tree.head)? == self.repo.tree_of(&self.tree.base_commit)?)
    }

    /// The same files as one commit, if the work's own commits hold what must not be pushed.
    pub fn flatten(&self, wording: &CommitMessage) -> ResultOrObstacle<Option<MergeWithBase>> {
        let base = &self.tree.base_commit;
        let mut public: Vec<&CommitId> = self.tree.pull.iter().map(|pull| &pull.pushed).collect();
        if !public.first().map_or(Ok(false), |pushed| self.repo.contains(pushed, base))? {
            public.push(base);
        }
        if self.history_can_land(&public)? {
            return Ok(Ok(None));
        }
        let tree = self.repo.tree_of(&self.tree.head)?;
        let commit = self.commit_with_message(&tree, &public, wording)?;
        Ok(commit.map(|commit| Some(MergeWithBase { base: base.clone(), merged: Some(commit) })))
    }

    /// Moves on to what others have pushed to its branch. Returns their commit, and the files that
    /// conflict.
    pub fn merge_remote(&self, remote: &Remote) -> Result<(CommitId, Vec<String>)> {
        let theirs = remote.fetch(&self.branch)?;
        self.repair()?;
        self.save_changes()?;
        let has_own_work =
            self.tree.pull.as_ref().is_some_and(|pull| pull.pushed != self.tree.head);
        self.keeping_setup_edits(|| {
            self.hard_reset(if has_own_work { &self.tree.head } else { &theirs })?;
            self.merge_unfinished(&theirs, &self.tree.base_commit)
        })?;
        self.repo.delete_own_ref(&fetched_ref(&remote.name, &self.branch))?;
        Ok((theirs, shown(&self.status()?.conflicted)))
    }
}
