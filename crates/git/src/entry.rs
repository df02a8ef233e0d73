//! A worktree's entry in the git directory.
//!
//! inspan writes it itself, and renames it into place. A killed `git worktree add` leaves an entry
//! that breaks the user's own commands, and several at once trip over each other.

use std::fs;
use std::path::{Path, PathBuf};

use inspan_core::{CommitId, Token};
use inspan_sys::{At, faults, files};

use crate::{GitError, PrivateRepo, Result, Worktree};

/// In a worktree's entry until it is whole.
const UNFINISHED: &str = "inspan-unfinished";

/// Where the entry of a task's worktree is, or will be.
pub(crate) fn entry_of(git_dir: &Path, worktree: &Path, token: &Token) -> PathBuf {
    let entries = git_dir.join("worktrees");
    let own = entries.join(format!("inspan-{token}"));
    if own.exists() {
        return own;
    }
    // An adopted worktree has its entry under another name.
    let link = worktree.join(".git");
    let leads_here = |entry: &PathBuf| points_at(&entry.join("gitdir"), "", &link);
    files::children(&entries).find(leads_here).unwrap_or(own)
}

/// Whether inspan made this entry.
pub(crate) fn is_inspans(entry: &Path) -> bool {
    entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"inspan-"))
}

impl Worktree {
    /// Whether git, run in it, would find this worktree and not some repository above it.
    pub(crate) fn is_linked(&self) -> bool {
        // While a sandbox without mounts runs, it leads to the private repository.
        let private = self.guard().map(|guard| PrivateRepo::dir_for(&guard.spec, self.path()));
        let leads_to = |dir: &PathBuf| points_at(&self.path().join(".git"), "gitdir: ", dir);
        [&self.admin].into_iter().chain(&private).any(leads_to) && self.admin.join("HEAD").exists()
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.is_linked() && !self.admin.join(UNFINISHED).exists()
    }

    pub(crate) fn mark_unfinished(&self) -> Result<()> {
        Ok(fs::write(self.admin.join(UNFINISHED), "").at("write in", &self.admin)?)
    }

    pub(crate) fn mark_whole(&self) -> Result<()> {
        Ok(files::remove(&self.admin.join(UNFINISHED))?)
    }

    /// A worktree that the user has moved is theirs, and its entry must be left alone.
    pub(crate) fn must_be_in_place(&self) -> Result<()> {
        let link = fs::read_to_string(self.admin.join("gitdir")).unwrap_or_default();
        let (link, path) = (files::resolve(&self.admin.join(link.trim_end())), self.path());
        match link.parent().filter(|now| link.is_file() && *now != path) {
            Some(now) => Err(GitError::Unfit(format!(
                "the worktree has been moved to {}\nMove it back to {} with `git worktree move`, or remove it.",
                now.display(),
                path.display()
            ))),
            None => Ok(()),
        }
    }

    /// Joins the directory to the repository: on the branch, or else detached at a commit.
    pub(crate) fn link(&self, detached: Option<&CommitId>) -> Result<()> {
        let write = |path: PathBuf, text: String| fs::write(&path, text + "\n").at("write", path);
        let make = |path: &Path| fs::create_dir_all(path).at("create", path);
        make(self.path())?;
        write(self.path().join(".git"), format!("gitdir: {}", self.admin.display()))?;
        if self.admin.join("HEAD").exists() {
            return Ok(());
        }
        let staged = self.outside_entries();
        files::remove(&staged)?;
        make(&staged.join("refs"))?;
        write(staged.join("gitdir"), self.path().join(".git").display().to_string())?;
        write(staged.join("commondir"), "../..".into())?;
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
        files::remove(&self.admin)?;
        make(&self.repo.git_dir.join("worktrees"))?;
        fs::rename(&staged, &self.admin).at("create", &self.admin)?;
        match detached {
            _ if !has_reftable => Ok(()),
            Some(commit) => self.git("update-ref --no-deref HEAD").arg(commit).run(),
            None => self.attach(),
        }
    }

    /// Where its entry is while git must not see it.
    fn outside_entries(&self) -> PathBuf {
        self.repo.git_dir.join(format!("inspan-{}.tmp", self.token))
    }

    /// Its writers are dead whenever inspan works on it, so these locks are stale.
    pub(crate) fn clear_locks(&self) -> Result<()> {
        let is_lock = |path: &PathBuf| path.extension().is_some_and(|it| it == "lock");
        let branch = self.repo.git_dir.join(format!("{}.lock", self.branch_ref()));
        let mut locks = files::children(&self.admin).filter(is_lock).chain([branch]);
        Ok(locks.try_for_each(|lock| files::remove(&lock))?)
    }

    /// Removes the directory and its entry, and nothing else: `worktree prune` would also take the
    /// user's worktrees that are away on another disk.
    pub(crate) fn clear_away(&self) -> Result<()> {
        self.must_be_in_place()?;
        let outside = self.outside_entries();
        files::remove(&outside)?;
        if self.admin.exists() {
            fs::rename(&self.admin, &outside).at("remove", &self.admin)?;
        }
        faults::point("cleanup-after-unlink");
        files::remove(&outside)?;
        Ok(files::remove(self.path())?)
    }
}

fn points_at(file: &Path, prefix: &str, target: &Path) -> bool {
    let text = fs::read_to_string(file).unwrap_or_default();
    let written = text.strip_prefix(prefix).map(|path| path.trim_end_matches('\n'));
    // Newer gits may write it relative to the file.
    written.is_some_and(|path| {
        Path::new(path) == target || files::resolve(&file.with_file_name("").join(path)) == target
    })
}
