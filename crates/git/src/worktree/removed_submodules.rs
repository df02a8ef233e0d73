//! Removing the checkouts of submodules that are gone. git leaves their files, which would then be
//! taken for the agent's work.

use std::fs;
use std::path::{Path, PathBuf};

use inspan_core::CommitId;
use inspan_sys::{IoContext, files};

use crate::Result;
use crate::worktree::Worktree;
use crate::worktree::own_submodule_clones::SubmoduleClone;

impl Worktree {
    /// Removes the checkouts of the submodules that `base` has moved or removed.
    pub(crate) fn remove_submodules_gone_from(&self, base: &CommitId) -> Result<()> {
        let submodules = self.repo.git.submodules(self.path())?;
        if submodules.is_empty() || !self.foreign_repos()?.is_empty() {
            return Ok(());
        }
        for change in self.repo.changes(&self.tree.base_commit, base)? {
            if change.link.is_none()
                && submodules.iter().any(|submodule| submodule.path == change.path)
            {
                self.remove_checkout_if_clean(&self.path().join(&change.path))?;
            }
        }
        Ok(())
    }

    /// The same for the submodule at `dir`, before `commit` is checked out there.
    pub(super) fn remove_nested_submodules_gone_from(
        &self,
        dir: &Path,
        commit: &CommitId,
    ) -> Result<()> {
        if !dir.join(".git").exists() || !dir.join(".gitmodules").is_file() {
            return Ok(());
        }
        let changes = self.repo.git.staged_changes(dir, commit)?;
        let mut gone =
            changes.iter().filter(|change| change.link.is_some() && change.old_link.is_none());
        gone.try_for_each(|change| self.remove_checkout_if_clean(&dir.join(&change.path)))
    }

    /// It stays if it, or a submodule in it, has a changed or untracked file. Its commits stay in the
    /// worktree's entry.
    fn remove_checkout_if_clean(&self, dir: &Path) -> Result<()> {
        let git = &self.repo.git;
        if !dir.join(".git").is_file() || files::resolve(dir) != dir {
            return Ok(());
        }
        let nested = git.checked_out_submodules(dir)?.into_iter().map(|path| dir.join(path));
        let mut ignored = Vec::new();
        for checkout in nested.chain([dir.to_owned()]) {
            let status = git.status(&checkout, "-unormal --ignored=matching")?;
            if !checkout.join(".git").is_file() || !status.is_clean() {
                return Ok(());
            }
            ignored.extend(status.ignored.iter().map(|path| checkout.join(path)));
        }
        self.move_to_ignored_dir(&ignored)?;
        files::remove(dir)?;
        // git refuses to work in a clone whose checkout is missing, even to be fetched from.
        let clones = SubmoduleClone::all(git, &self.entry, dir)?;
        clones.iter().try_for_each(|clone| clone.forget_worktree(git))
    }

    /// There, cleaning keeps them as it does any ignored file.
    fn move_to_ignored_dir(&self, paths: &[PathBuf]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let dir = tempfile::Builder::new().prefix(".removed-submodule-").tempdir_in(self.path());
        let dir = dir.at("write in", self.path())?.keep();
        fs::write(dir.join(".gitignore"), "*\n").at("write in", &dir)?;
        for path in paths {
            let target = dir.join(path.strip_prefix(self.path()).unwrap_or(path));
            files::private_dir(target.parent().unwrap_or(&dir))?;
            fs::rename(path, &target).at("move", path)?;
        }
        Ok(())
    }
}
