//! Building the commits to land. The last of them always has the tree that was checked.

use inspan_core::job::MergeWithBase;
use inspan_core::landing::{BaseBranchUpdate, LandMethod, LandingObstacle};
use inspan_core::workspace::WorktreeRecord;
use inspan_core::{CommitId, text};
use inspan_sys::files;

use crate::Result;
use crate::command::shown;
use crate::landing::CommitMessage;
use crate::worktree::Worktree;
use crate::worktree::update_from_base::{REFUSED_MERGE, REWRITTEN};

/// An obstacle is not an error: the task waits for it to pass, or asks.
pub(crate) type ResultOrObstacle<T> = Result<std::result::Result<T, LandingObstacle>>;

impl Worktree {
    /// Builds the landing, and looks for what is in its way. `None` if there is nothing to land.
    pub fn stage(
        &self,
        how: LandMethod,
        wording: &CommitMessage,
    ) -> ResultOrObstacle<Option<BaseBranchUpdate>> {
        let tip = self.repo.base_tip(&self.base)?;
        if tip != self.tree.base_commit {
            return Ok(Err(self.repo.rewriting(&self.base).unwrap_or(LandingObstacle::BaseMoved)));
        }
        let built = self.build(&tip, how, wording)?;
        if let Ok(Some(landing)) = &built {
            self.keep_for_landing(&landing.to)?;
        }
        Ok(built)
    }

    /// Like [`Worktree::stage`], but on top of `onto`, which is `tip` with other tasks' landings.
    /// The worktree is not touched. Also returns `None` on a conflict, or if the worktree was
    /// edited.
    pub fn stage_on(
        &self,
        onto: &CommitId,
        tip: &CommitId,
        how: LandMethod,
        wording: &CommitMessage,
    ) -> ResultOrObstacle<Option<BaseBranchUpdate>> {
        let catch_up = self.compare(Some(onto))?;
        if !self.is_at_recorded_head()? {
            return Ok(Ok(None));
        }
        let head = match catch_up {
            None => self.tree.head.clone(),
            Some(MergeWithBase { merged: Some(merged), .. }) => merged,
            Some(MergeWithBase { merged: None, .. }) => return Ok(Ok(None)),
        };
        let tree = WorktreeRecord { base_commit: onto.clone(), head, ..self.tree.clone() };
        Self { tree, ..self.clone() }.build(tip, how, wording)
    }

    pub fn keep_for_landing(&self, commit: &CommitId) -> Result<()> {
        self.repo.set_own_ref(&self.landing_ref(), commit)?;
        Ok(files::remove(&self.attempt_marker())?)
    }

    /// `tip` is where the checkouts of the base are.
    fn build(
        &self,
        tip: &CommitId,
        how: LandMethod,
        wording: &CommitMessage,
    ) -> ResultOrObstacle<Option<BaseBranchUpdate>> {
        let from = self.tree.base_commit.clone();
        let head = &self.tree.head;
        if let Some(obstacle) = self.repo.rewriting(&self.base) {
            return Ok(Err(obstacle));
        }
        let tree = self.repo.tree_of(head)?;
        if tree == self.repo.tree_of(&from)? {
            return Ok(Ok(None));
        }
        let links = shown(&self.dangling_links(&from)?);
        if !links.is_empty() {
            return Ok(Err(LandingObstacle::Blocked(format!(
                "The submodule {} points at a commit that exists only in this workspace.\n\
                 Push that commit, or fetch it into your own clone of the submodule; then retry.",
                text::listing(&links)
            ))));
        }
        if let Some(obstacle) =
            self.obstacle_in_checkouts(&BaseBranchUpdate { from: tip.clone(), to: head.clone() })?
        {
            return Ok(Err(obstacle));
        }
        let how = if how != LandMethod::Squash && self.history_can_land(&[&from])? {
            how
        } else {
            LandMethod::Squash
        };
        let built = match how {
            LandMethod::Merge => self.commit_with_message(&tree, &[&from, head], wording)?,
            LandMethod::Rebase => match self.replay(&from)? {
                last if self.repo.tree_of(&last)? == tree => Ok(last),
                last => self.commit_with_message(&tree, &[&last], wording)?,
            },
            LandMethod::Squash | LandMethod::Pr | LandMethod::None => {
                self.commit_with_message(&tree, &[&from], wording)?
            }
        };
        Ok(built.map(|to| Some(BaseBranchUpdate { from, to })))
    }

    /// Whether the work's own commits hold nothing that must stay off the base: files that were
    /// copied in, commits that the user has dropped from it, or a merge that a hook refused.
    pub(crate) fn history_can_land(&self, known: &[&CommitId]) -> Result<bool> {
        let commits = || {
            self.git("--literal-pathspecs rev-list --full-history -1")
                .arg(&self.tree.head)
                .args(known.iter().map(|commit| format!("^{commit}")))
        };
        let marks = ["--fixed-strings", "--grep", REWRITTEN, "--grep", REFUSED_MERGE];
        let marked = commits().args(marks).text()?;
        let copies = || commits().arg("--").args(&self.tree.copied).text();
        Ok(marked.is_empty() && (self.tree.copied.is_empty() || copies()?.is_empty()))
    }

    /// Puts the work's commits on `base` one by one, as far as they go without a conflict.
    fn replay(&self, base: &CommitId) -> Result<CommitId> {
        let range = format!("{base}..{}", self.tree.head);
        if self.git("rev-list --merges").arg(&range).text()?.is_empty() {
            return Ok(self.tree.head.clone());
        }
        let sign = self.repo.signing_flag()?;
        let mut last = base.clone();
        for commit in self.git("rev-list --reverse --first-parent --no-merges").arg(range).ids()? {
            let Some(parent) = self.repo.parents_of(&commit)?.pop() else { break };
            // With the commit's parent as their shared ancestor, a merge is a cherry-pick.
            let so_far = self.repo.tree_of(&last)?;
            let onto = self.repo.commit_tree(&so_far, [&parent], "").id()?;
            let Some(tree) = self.repo.merge_tree(&onto, &commit)? else { break };
            if tree != so_far {
                last = self.repo.copy_commit(&commit, &tree, [&last])?.args(sign).id()?;
            }
        }
        Ok(last)
    }
}
