//! Going on after the repository was deleted and cloned again at the same path. A task's commits
//! are then gone, but its files are still in its worktree.

use inspan_core::CommitId;
use inspan_sys::files;

use crate::Result;
use crate::worktree::PrivateRepo;
use crate::worktree::Worktree;

/// How many of the base's newest commits are compared with the files.
const CANDIDATES: &str = "--max-count=100";

impl Worktree {
    /// Whether its files are there and the repository no longer knows of it.
    pub fn is_orphaned(&self) -> bool {
        !self.entry.is_dir() && self.path().join(".git").is_file()
    }

    pub(crate) fn has_lost_its_commits(&self) -> Result<bool> {
        Ok(!self.repo.has_commit(&self.tree.head)?)
    }

    /// Makes the files uncommitted work on the commit that they started from. Returns whether they
    /// were gone too.
    pub(crate) fn relink_after_clone(&self) -> Result<bool> {
        let has_files = self.path().join(".git").is_file();
        if let Some(guard) = self.guard() {
            let private = PrivateRepo::dir_for(&guard.spec, self.path());
            files::remove(&private.with_extension("json"))?;
            files::remove(&private)?;
        }
        let tip = self.repo.base_tip(&self.base)?;
        self.link(Some(&tip))?;
        let start = match self.repo.tip(&self.branch)? {
            Some(pushed) => pushed,
            None if self.repo.has_commit(&self.tree.base_commit)? => self.tree.base_commit.clone(),
            None if has_files => self.closest_commit(&tip)?,
            None => tip,
        };
        self.move_branch(&start)?;
        self.attach()?;
        self.git("read-tree HEAD").run()?;
        if !has_files {
            self.git("checkout-index --all --quiet -u").maybe()?;
        }
        self.mark_complete().map(|()| !has_files)
    }

    /// Of `tip` and its ancestors, the one that differs from the files in the fewest paths. Starting
    /// from a newer one would undo what the base has gained since.
    fn closest_commit(&self, tip: &CommitId) -> Result<CommitId> {
        self.git("read-tree HEAD").run()?;
        self.add_all(&self.index())?;
        let files = self.git("write-tree").id()?;
        let mut closest = (usize::MAX, tip.clone());
        for commit in self.repo.git("rev-list --first-parent").arg(CANDIDATES).arg(tip).ids()? {
            let differing = self.repo.changes(&commit, &files)?.len();
            // Of two that differ alike, the older turns a doubt into a conflict.
            if differing <= closest.0 {
                closest = (differing, commit);
            }
        }
        Ok(closest.1)
    }
}
