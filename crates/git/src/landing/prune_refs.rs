//! Deleting the refs of an old landing, where they keep no work that the base lacks.

use inspan_core::CommitId;

use super::landed_refs;
use crate::Result;
use crate::worktree::Worktree;

impl Worktree {
    /// For a task whose worktree has been removed. If the base has lost the landing, all stay.
    pub fn prune_refs(&self) -> Result<()> {
        let Some(landed) = &self.tree.landed else { return Ok(()) };
        let repo = &self.repo;
        let Some(base) = repo.find_base(&self.base)? else { return Ok(()) };
        if !repo.has_commit(&landed.to)? || !repo.contains(&base, &landed.to)? {
            return Ok(());
        }
        if let Some(saved) = repo.resolve(&self.saved_ref())?
            && self.holds_only_landed_work(&saved)?
        {
            repo.delete_own_ref(&self.saved_ref())?;
        }
        landed_refs(&self.token).iter().try_for_each(|name| repo.delete_own_ref(name))
    }

    /// Whether it was saved under a ref that has since been deleted.
    pub fn has_lost_save(&self) -> Result<bool> {
        let Some(name) = &self.tree.saved else { return Ok(false) };
        Ok(self.repo.resolve(name)?.is_none())
    }

    /// Whether a save has no file, staged change, stash or commit besides the work that landed.
    fn holds_only_landed_work(&self, saved: &CommitId) -> Result<bool> {
        let head = &self.tree.head;
        let landed = self.repo.tree_of(head)?;
        for commit in [saved.clone(), CommitId(format!("{saved}^2"))] {
            if self.repo.tree_of(&commit)? != landed {
                return Ok(false);
            }
        }
        let others =
            self.repo.git("rev-list -1").args([format!("{saved}^1"), format!("{saved}^3^@")]);
        Ok(others.arg("--not").arg(head).arg("--branches").text()?.is_empty())
    }
}
