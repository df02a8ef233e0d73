//! Making, mending and removing a task's worktree.
//!
//! inspan writes the worktree's entry in the git directory itself, and renames it into place. A
//! killed `git worktree add` leaves an entry that breaks the user's own commands, and several at
//! once trip over each other.

use std::fs;
use std::path::{Path, PathBuf};

use inspan_core::{CommitId, Move, Token, Tree};
use inspan_sys::{At, faults, files};

use crate::command::{Command, shown};
use crate::status::Status;
use crate::{GitError, Repo, Result};

/// In a worktree's entry until it is whole.
pub(crate) const UNFINISHED: &str = "inspan-unfinished";

/// A task's worktree of one repository. Only one process at a time may work on it.
#[derive(Clone, Debug)]
pub struct Worktree {
    pub(crate) repo: Repo,
    pub(crate) base: String,
    pub(crate) branch: String,
    pub(crate) tree: Tree,
    pub(crate) token: Token,
    /// Its entry in the git directory.
    pub(crate) admin: PathBuf,
}

impl Repo {
    pub fn worktree(self, base: &str, branch: &str, tree: &Tree, token: &Token) -> Worktree {
        let entries = self.git_dir.join("worktrees");
        let own = entries.join(format!("inspan-{token}"));
        // An adopted worktree has its entry under another name.
        let link = tree.worktree.join(".git");
        let leads_here = |entry: &PathBuf| points_at(&entry.join("gitdir"), "", &link);
        let adopted = || files::children(&entries).find(leads_here);
        let admin = (!own.exists()).then(adopted).flatten().unwrap_or(own);
        let (base, branch, tree, token) = (base.into(), branch.into(), tree.clone(), token.clone());
        Worktree { repo: self, base, branch, tree, token, admin }
    }
}

impl Worktree {
    pub(crate) fn path(&self) -> &Path {
        &self.tree.worktree
    }

    pub(crate) fn git(&self, words: &str) -> Command {
        self.repo.git.at(self.path(), words)
    }

    /// A relative `core.hooksPath` is taken from the user's checkout. The worktree's own may be
    /// ignored and so absent, as husky's is, or may have been edited by the agent.
    pub(crate) fn git_with_hooks(&self, words: &str) -> Result<Command> {
        let hooks = self
            .repo
            .git("config --type=path core.hooksPath")
            .maybe()?
            .map(|it| self.repo.path.join(it));
        let setting = hooks
            .filter(|dir| dir.is_dir())
            .map(|dir| format!("core.hooksPath={}", dir.display()).into());
        Ok(self.repo.git.configured(self.path(), setting.as_slice(), words))
    }

    pub fn ignored(&self) -> Result<Vec<String>> {
        Ok(shown(&self.repo.git.ignored(self.path())?))
    }

    /// Clears the flags that hide a file's edits from git. A path that a sparse checkout leaves out
    /// keeps its own.
    pub(crate) fn reveal(&self, index: &Path) -> Result<()> {
        let listed = self.git("ls-files -z -v").index(index).text()?;
        let entries = listed.split('\0').filter_map(|entry| entry.split_once(' '));
        let hidden = entries
            .filter(|(tag, path)| ["h", "s", "S"].contains(tag) && self.path().join(path).exists());
        let hidden: Vec<&str> = hidden.map(|(_, path)| path).collect();
        for flag in
            ["--no-assume-unchanged", "--no-skip-worktree"].iter().filter(|_| !hidden.is_empty())
        {
            self.git("update-index -z")
                .args([flag, "--stdin"])
                .index(index)
                .paths(&hidden)
                .run()?;
        }
        Ok(())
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

    pub(crate) fn branch_ref(&self) -> String {
        format!("refs/heads/{}", self.branch)
    }

    /// Every change but those to the files that were copied in.
    pub(crate) fn status(&self) -> Result<Status> {
        let mut status = self.repo.git.status(self.path(), "-uall --ignore-submodules=none")?;
        status.untracked.retain(|path| !self.tree.copied.iter().any(|it| path.starts_with(it)));
        Ok(status)
    }

    /// Whether git, run in it, would find this worktree and not some repository above it.
    pub(crate) fn is_linked(&self) -> bool {
        points_at(&self.path().join(".git"), "gitdir: ", &self.admin)
            && self.admin.join("HEAD").exists()
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.is_linked() && !self.admin.join(UNFINISHED).exists()
    }

    pub fn is_clean(&self) -> Result<bool> {
        Ok(self.is_linked() && self.status()?.is_clean())
    }

    /// Whether it holds exactly the recorded head.
    pub fn is_as_recorded(&self) -> Result<bool> {
        Ok(self.is_linked() && {
            let status = self.status()?;
            status.is_clean() && status.head == self.tree.head.0 && status.branch == self.branch
        })
    }

    /// Makes the branch and its worktree; with `undo`, with that landing's reversal applied. One
    /// that is whole already is left as it is.
    pub fn make(&self, undo: Option<&Move>) -> Result<()> {
        if self.is_whole() {
            return Ok(());
        }
        self.clear_away()?;
        match self.repo.tip(&self.branch)? {
            None => self.make_branch(&self.tree.head)?,
            Some(tip) if tip == self.tree.head => {}
            Some(_) => return Err(GitError::Unfit(format!("the branch {} exists", self.branch))),
        }
        faults::point("worktree-after-branch");
        self.link(None)?;
        faults::point("worktree-after-link");
        let settings = self.checkout_settings()?;
        // Many files are written on every core, unless the user has said otherwise.
        let parallel = ["checkout.workers=0".into(), "checkout.thresholdForParallelism=500".into()];
        let parallel = if settings.contains("checkout.") { &[][..] } else { &parallel };
        let checkout = self.repo.git.configured(self.path(), parallel, "read-tree --reset -u HEAD");
        checkout.run().map_err(name_missing_filter)?;
        self.finish_by(&settings)?;
        if let Some(Move { from, to }) = undo {
            let reversal = self.repo.commit_tree(&self.repo.tree_of(from)?, [to], "Revert").id()?;
            // A conflict stays in the files, for an agent to resolve.
            self.git("cherry-pick --no-commit").arg(reversal).maybe()?;
        }
        self.mark_whole()
    }

    pub(crate) fn make_branch(&self, at: &CommitId) -> Result<()> {
        self.clear_locks()?;
        self.repo.git("update-ref -m inspan").arg(self.branch_ref()).arg(at).arg("").run()
    }

    /// What `git worktree add` and `git submodule update` do once the files are there.
    pub(crate) fn finish(&self) -> Result<()> {
        self.finish_by(&self.checkout_settings()?)
    }

    /// The names of those that are set, of the ones about hooks and about parallel checkouts.
    fn checkout_settings(&self) -> Result<String> {
        let names =
            self.git("config --name-only --get-regexp ^(core.hookspath|hook\\.|checkout.workers)");
        Ok(names.maybe()?.unwrap_or_default())
    }

    fn finish_by(&self, settings: &str) -> Result<()> {
        self.update_submodules()?;
        if !settings.contains("hook") && !self.repo.git_dir.join("hooks/post-checkout").exists() {
            return Ok(());
        }
        let head = self.git("rev-parse HEAD").text()?;
        let hook = self.git_with_hooks("hook run --ignore-missing post-checkout --")?;
        hook.args(["0".repeat(head.len()), head, "1".into()]).run().map_err(name_missing_filter)
    }

    pub(crate) fn mark_whole(&self) -> Result<()> {
        Ok(files::remove(&self.admin.join(UNFINISHED))?)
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
            None => self.git("symbolic-ref HEAD").arg(self.branch_ref()).run(),
        }
    }

    /// Where its entry is while git must not see it.
    fn outside_entries(&self) -> PathBuf {
        self.repo.git_dir.join(format!("inspan-{}.tmp", self.token))
    }

    /// Makes it usable, whatever an agent or a kill did to it. Whether it had been deleted; any
    /// files that remain of it are kept.
    pub fn mend(&self) -> Result<bool> {
        self.clear_locks()?;
        if self.is_whole() {
            return Ok(false);
        }
        self.must_be_in_place()?;
        if self.path().join(".git").is_dir() {
            let path = self.path().display();
            return Err(GitError::Unfit(format!(
                "{path} has become a repository of its own\nRemove its .git directory."
            )));
        }
        if self.repo.tip(&self.branch)?.is_none() {
            self.make_branch(&self.tree.head)?;
        }
        if self.admin.is_dir() {
            fs::write(self.admin.join(UNFINISHED), "").at("write in", &self.admin)?;
        }
        // The user may have checked the branch out, and it must not move under them.
        let elsewhere =
            self.is_branch_in_use()?.then(|| self.repo.base_tip(&self.branch)).transpose()?;
        self.link(elsewhere.as_ref())?;
        if !self.admin.join("index").exists() {
            self.git("read-tree HEAD").run()?;
        }
        self.git("checkout-index --all --quiet -u").maybe()?;
        self.finish()?;
        self.mark_whole().map(|()| true)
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

    /// Removes the worktree. The branch goes too, unless it is wanted, checked out elsewhere, or
    /// is not where it was when it was saved.
    pub fn remove(&self, keep_branch: bool) -> Result<()> {
        self.clear_away()?;
        self.clear_locks()?;
        self.repo.delete_own_ref(&self.landing_ref())?;
        self.repo.delete_own_ref(&self.checkpoint_ref())?;
        let Some(tip) = self.repo.tip(&self.branch)?.filter(|_| !keep_branch) else {
            return Ok(());
        };
        if tip == self.saved_tip()?.unwrap_or_else(|| self.tree.base_commit.clone())
            && !self.is_branch_in_use()?
        {
            self.repo.delete_own_ref(&self.branch_ref())?;
        }
        Ok(())
    }

    /// Whether its branch is checked out somewhere else.
    pub fn is_branch_in_use(&self) -> Result<bool> {
        let mut others = self.repo.checkouts()?.into_iter().filter(|it| it.path != self.path());
        Ok(others.any(|other| other.branch.as_ref() == Some(&self.branch)))
    }

    /// Whether removing it would lose something that no ref holds.
    pub fn holds_unsaved_work(&self) -> Result<bool> {
        Ok(self.tree.saved.is_none() && self.is_whole() && !self.is_as_recorded()?)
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

fn name_missing_filter(error: GitError) -> GitError {
    match error {
        GitError::Command { said, .. }
            if said.contains("git-lfs") && said.contains("not found") =>
        {
            GitError::Unfit(format!(
                "the repository needs git-lfs, which is not on PATH\nInstall Git LFS, and retry.\n{said}"
            ))
        }
        error => error,
    }
}
