//! Reading a repository's branches, and writing inspan's own refs.

use inspan_core::CommitId;
use inspan_sys::files;

use crate::repo::Repo;
use crate::repo::fast_ref_reads;
use crate::repo::lock_file::LockFile;
use crate::{GitError, Result};

pub(crate) fn fetched_ref(remote: &str, branch: &str) -> String {
    format!("refs/inspan/remotes/{remote}/{branch}")
}

impl Repo {
    pub fn is_branch_name(&self, name: &str) -> Result<bool> {
        let odd = name.starts_with('-') || ["HEAD", "@"].contains(&name) || name.len() > 200;
        let valid = || self.git("check-ref-format").arg(format!("refs/heads/{name}")).maybe();
        Ok(!odd && (fast_ref_reads::is_name(name) || valid()?.is_some()))
    }

    /// The branch that keeps one called `name` from being made: itself, or one above or below it.
    pub fn branch_in_the_way(&self, name: &str) -> Result<Option<String>> {
        if fast_ref_reads::is_free(&self.git_dir, name) {
            return Ok(None);
        }
        let top = name.split('/').next().unwrap_or(name);
        let mut names = self.branches(top)?.into_iter().map(|(name, _)| name);
        Ok(names.find(|other| fast_ref_reads::clash(name, other)))
    }

    /// The branches at or under `prefix`.
    pub fn branches(&self, prefix: &str) -> Result<Vec<(String, CommitId)>> {
        self.must_exist()?;
        let listed = self.git("for-each-ref").arg("--format=%(objectname) %(refname:strip=2)");
        let listed = listed.arg(format!("refs/heads/{prefix}")).text()?;
        let pairs = listed.lines().filter_map(|line| line.split_once(' '));
        Ok(pairs.map(|(id, name)| (name.to_owned(), CommitId(id.to_owned()))).collect())
    }

    pub fn tip(&self, branch: &str) -> Result<Option<CommitId>> {
        if let Some(tip) = fast_ref_reads::tip(&self.git_dir, branch) {
            return Ok(tip);
        }
        let branches = self.branches(branch)?;
        Ok(branches.into_iter().find(|(name, _)| name == branch).map(|(_, id)| id))
    }

    /// The main checkout's commit.
    pub fn head(&self) -> Option<CommitId> {
        let tip = fast_ref_reads::branch(&self.git_dir)
            .and_then(|branch| fast_ref_reads::tip(&self.git_dir, &branch));
        tip.unwrap_or_else(|| self.resolve("HEAD").ok()?)
    }

    /// A remote's branch, as the user's own git last saw it.
    pub fn tracked_tip(&self, remote: &str, branch: &str) -> Result<Option<CommitId>> {
        if !self.is_branch_name(branch)? {
            return Ok(None);
        }
        self.resolve(&format!("refs/remotes/{remote}/{branch}"))
    }

    pub(crate) fn remote_url(&self, remote: &str) -> Result<String> {
        self.git("remote get-url --").arg(remote).text()
    }

    /// A remote's default branch, as the user's own git last saw it.
    pub fn tracked_default(&self, remote: &str) -> Result<Option<String>> {
        let prefix = format!("refs/remotes/{remote}/");
        let name = self.git("symbolic-ref --quiet").arg(format!("{prefix}HEAD")).maybe()?;
        Ok(name.and_then(|name| Some(name.strip_prefix(&prefix)?.to_owned())))
    }

    /// The tip of a base, which may be a remote's as it was last fetched.
    pub(crate) fn find_base(&self, base: &str) -> Result<Option<CommitId>> {
        match self.fetched.as_ref().filter(|(branch, _)| branch == base) {
            Some((_, remote)) => match self.resolve(&fetched_ref(remote, base))? {
                // An import fetches nothing.
                None => self.tracked_tip(remote, base),
                fetched => Ok(fetched),
            },
            None => self.tip(base),
        }
    }

    /// Like [`Repo::find_base`], for a base that must exist.
    pub fn base_tip(&self, base: &str) -> Result<CommitId> {
        let gone = || {
            format!(
                "the branch {base} is gone from {}\n\
                 If it was renamed, run `inspan edit ID --base NAME`. Otherwise make it again with \
                 `git branch {base} COMMIT`. Then retry.",
                self.path.display()
            )
        };
        self.find_base(base)?.ok_or_else(|| GitError::Unusable(gone()))
    }

    pub(crate) fn resolve(&self, name: &str) -> Result<Option<CommitId>> {
        Ok(self.git("rev-parse --quiet --verify --end-of-options").arg(name).maybe()?.map(CommitId))
    }

    /// Sets a ref that only inspan writes, so that a lock on it can only be a dead process's.
    pub(crate) fn set_own_ref(&self, name: &str, to: &CommitId) -> Result<()> {
        files::remove(&self.git_dir.join(format!("{name}.lock")))?;
        self.git("update-ref").arg(name).arg(to).run()
    }

    /// Deletes a ref that only inspan writes. `update-ref -d` locks `packed-refs`, and a kill would
    /// leave that lock in the way of the user's own commands, so it is the second resort.
    pub(crate) fn delete_own_ref(&self, name: &str) -> Result<()> {
        let loose = self.git_dir.join(name);
        let lock = files::with_suffix(&loose, ".lock");
        files::remove(&lock)?;
        if loose.is_file() {
            // A full disk has no room for the lock, and must not keep a workspace from being removed.
            let _lock = LockFile::take(&lock, name);
            files::remove(&self.git_dir.join("logs").join(name))?;
            files::remove(&loose)?;
        }
        match self.resolve(name)? {
            Some(_) => self.git("update-ref -d").arg(name).run(),
            None => Ok(()),
        }
    }
}
