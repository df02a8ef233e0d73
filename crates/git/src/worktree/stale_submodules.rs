//! Submodules whose checkouts a merge or a rebase has left behind, as git does not update those.

use crate::Result;
use crate::repo::diff::ChangedPath;
use crate::worktree::Worktree;

impl Worktree {
    /// Brings each checkout that nobody has moved since the recorded head to where the index now
    /// links. Otherwise `git add` would take the old checkout for a change, and undo the new link.
    pub(crate) fn update_stale_submodules(&self) -> Result<()> {
        let git = &self.repo.git;
        let mut submodules = git.submodules(self.path())?;
        if submodules.is_empty()
            || !self.repo.has_commit(&self.tree.head)?
            || !self.foreign_repos()?.is_empty()
        {
            return Ok(());
        }
        let changes = git.staged_changes(self.path(), &self.tree.head)?;
        let is_stale = |change: &&ChangedPath| {
            let inner = self.path().join(&change.path);
            change.link.is_some()
                && inner.join(".git").exists()
                && git.at(&inner, "rev-parse HEAD").id().ok() == change.old_link
        };
        let stale = Vec::from_iter(changes.iter().filter(is_stale).map(|change| &change.path));
        submodules.retain(|submodule| stale.contains(&&submodule.path));
        self.check_out_submodules(&submodules)
    }
}
