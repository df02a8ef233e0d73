//! Keeping what a person commits in a worktree while an agent works in its sandbox.
//!
//! To the agent's git that is an uncommitted change, which `git checkout` or `git clean` may undo.

use std::collections::BTreeSet;

use inspan_core::CommitId;
use inspan_sys::{IoContext, files};

use crate::Result;
use crate::worktree::Worktree;
use crate::worktree::index::copy_index;

impl Worktree {
    /// Each file that the commits since `start` change, and that is as it was then, gets the person's
    /// version again.
    pub(super) fn redo_commits_since(&self, start: &CommitId) -> Result<()> {
        let Some(head) = self.git("rev-parse --quiet --verify HEAD").maybe()? else {
            return Ok(());
        };
        let mut changes = self.repo.changes(start, &CommitId(head))?;
        changes.retain(|change| change.link.is_none() && change.old_link.is_none());
        let scratch = tempfile::tempdir_in(&self.entry).at("write in", &self.entry)?;
        let index = scratch.path().join("index");
        copy_index(&self.index(), &index)?;
        let add = self.git("update-index --add --remove --replace --ignore-skip-worktree-entries");
        let paths = changes.iter().map(|change| &change.path);
        // It fails if the agent has put a symlink above one of them, which is a change of its own.
        if add.args(["-z", "--stdin"]).index(&index).paths(paths).output()?.code != Some(0) {
            return Ok(());
        }
        let differing = self.git("diff-index --cached -z --name-only --no-renames").arg(start);
        let differing = BTreeSet::from_iter(differing.arg("--").index(&index).records()?);
        changes.retain(|change| !differing.contains(&change.path));
        let (deleted, others): (Vec<_>, Vec<_>) =
            changes.iter().partition(|change| change.is_deleted);
        // An ignored file at such a path is not the one that was deleted, and is not listed here.
        let untracked = self.git("ls-files -z --others --exclude-standard").records()?;
        let untracked = BTreeSet::from_iter(untracked);
        for change in deleted.iter().filter(|change| untracked.contains(&change.path)) {
            files::remove(&self.path().join(&change.path))?;
        }
        let paths = others.iter().map(|change| &change.path);
        self.git("checkout-index --force --quiet -z --stdin").paths(paths).maybe().map(drop)
    }
}
