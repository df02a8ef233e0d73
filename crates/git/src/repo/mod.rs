//! Finding a user's repository and its checkouts, and whether a task can start from it.

pub(crate) mod build_partial_commits;
pub(crate) mod bundle;
mod compare_revisions;
pub(crate) mod diff;
pub(crate) mod fast_ref_reads;
pub(crate) mod inherit_checkout_settings;
pub(crate) mod lock_file;
pub(crate) mod objects;
pub(crate) mod read_committed_files;
pub(crate) mod refs;
pub(crate) mod repo_copy_settings;
pub(crate) mod worker_bare_repo;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::PoisonError;

use inspan_core::spec::TaskRepo;
use inspan_core::{CommitId, UserError, text};

use crate::command::{Command, Git};
use crate::{GitError, Result};

#[derive(Clone, Debug)]
pub struct Repo {
    pub(crate) git: Git,
    /// The main checkout.
    pub path: PathBuf,
    pub git_dir: PathBuf,
    /// A base that is read from a remote, and the name of that remote.
    pub(crate) fetched: Option<(String, String)>,
    /// The git directory of the user's linked worktree that the task was added from.
    pub(crate) added_from: Option<PathBuf>,
}

/// The main checkout of a repository, or one of its worktrees.
#[derive(Clone, Debug)]
pub struct Checkout {
    pub path: PathBuf,
    pub head: Option<CommitId>,
    pub branch: Option<String>,
}

impl Git {
    pub fn repo(&self, source: &TaskRepo) -> Repo {
        let fetched = source.remote.clone().map(|remote| (source.trunk().to_owned(), remote));
        Repo {
            git: self.clone(),
            path: source.path.clone(),
            git_dir: source.git_dir.clone(),
            fetched,
            added_from: source.added_from.clone(),
        }
    }

    /// The repository that `dir` is in.
    pub fn discover(&self, dir: &Path) -> std::result::Result<Repo, UserError> {
        let ask = |what: &str| self.at(dir, "rev-parse --path-format=absolute").arg(what).text();
        let git_dir = match fast_ref_reads::git_dir(dir)
            .map_or_else(|| ask("--git-common-dir").map(PathBuf::from), Ok)
        {
            Ok(git_dir) => git_dir,
            Err(error) => {
                self.version()?;
                let stderr = error.to_string();
                let why = if stderr.contains("not a git") {
                    String::new()
                } else {
                    format!(" ({stderr})")
                };
                return Err(UserError::bad_input(
                    format!("{} is not in a git repository{why}", dir.display()),
                    "go to one, name one with --repo, or make one with `git init` and a first commit",
                ));
            }
        };
        if !git_dir.is_dir() {
            return Err(UserError::bad_input(
                format!("the path of the repository at {} is not UTF-8", dir.display()),
                "move it to a path that is",
            ));
        }
        let path = match git_dir.parent().filter(|_| git_dir.ends_with(".git")) {
            Some(parent) => parent.to_owned(),
            // A submodule names its checkout; a bare repository has none.
            None => self.root_of(&git_dir).unwrap_or_else(|_| git_dir.clone()),
        };
        Ok(Repo { git: self.clone(), path, git_dir, fetched: None, added_from: None })
    }

    /// The top of the checkout that `dir` is in.
    pub fn root_of(&self, dir: &Path) -> Result<PathBuf> {
        self.at(dir, "rev-parse --show-toplevel").text().map(PathBuf::from)
    }

    /// The branch that is checked out at `dir`; `None` if HEAD is detached.
    pub fn branch_at(&self, dir: &Path) -> Result<Option<String>> {
        if let Some(branch) = fast_ref_reads::branch(&dir.join(".git")) {
            return Ok(Some(branch));
        }
        let name = self.at(dir, "symbolic-ref --quiet HEAD").maybe()?;
        Ok(name.and_then(|name| name.strip_prefix("refs/heads/").map(str::to_owned)))
    }
}

impl Repo {
    pub(crate) fn git(&self, words: &str) -> Command {
        self.git.at(&self.path, words)
    }

    pub fn must_exist(&self) -> Result<()> {
        if self.git_dir.exists() {
            return Ok(());
        }
        Err(GitError::Unusable(format!(
            "the repository at {} is gone\nMove it back, clone it there again, or link to it from there; then retry.",
            self.path.display()
        )))
    }

    /// The repository as a task's source. Fails unless `base` exists.
    pub fn source(&self, base: &str) -> std::result::Result<TaskRepo, UserError> {
        let path = self.path.display();
        if self.tip(base)?.is_none() {
            let branches = self.branches("")?;
            let names: Vec<&str> = branches.iter().map(|(name, _)| name.as_str()).collect();
            if names.is_empty() {
                return Err(UserError::bad_input(
                    format!("the repository at {path} has no commit to start from"),
                    "make one first: git commit --allow-empty -m start",
                ));
            }
            return Err(UserError::bad_input(
                format!("the repository at {path} has no local branch `{}`", text::subject(base)),
                format!("give --base one of: {}", text::listing(&names)),
            ));
        }
        self.source_at(base, None)
    }

    /// Like [`Repo::source`], for a base that is known to exist.
    pub fn source_at(
        &self,
        base: &str,
        remote: Option<String>,
    ) -> std::result::Result<TaskRepo, UserError> {
        self.must_have_identity()?;
        Ok(TaskRepo {
            path: self.path.clone(),
            git_dir: self.git_dir.clone(),
            base: base.to_owned(),
            trunk: None,
            remote,
            push_remote: None,
            added_from: self.added_from.clone(),
        })
    }

    fn must_have_identity(&self) -> std::result::Result<(), UserError> {
        let mut known = self.git.has_identity_in.lock().unwrap_or_else(PoisonError::into_inner);
        if known.contains(&self.path) {
            return Ok(());
        }
        let path = self.path.display();
        // The author is known whenever the committer is, unless the committer comes from a
        // variable.
        let may_differ =
            self.git.environment.iter().any(|(name, _)| name.starts_with("GIT_COMMITTER_"));
        let author = may_differ.then_some("var GIT_AUTHOR_IDENT");
        for identity in author.into_iter().chain(["var GIT_COMMITTER_IDENT"]) {
            self.git_as_user(identity).run().map_err(|_| {
                UserError::bad_input(
                    format!("git does not know who you are in {path}, so nothing could be committed"),
                    "run `git config --global user.name NAME` and `git config --global user.email ADDRESS`",
                )
            })?;
        }
        known.insert(self.path.clone());
        Ok(())
    }

    pub fn checkouts(&self) -> Result<Vec<Checkout>> {
        let mut checkouts: Vec<Checkout> = Vec::new();
        for record in self.git("worktree list --porcelain -z").records()? {
            let record = record.as_os_str().as_bytes();
            let field = |name: &str| Some(OsStr::from_bytes(record.strip_prefix(name.as_bytes())?));
            if let Some(path) = field("worktree ") {
                // git guesses the main checkout from the git directory, and is wrong in a submodule.
                let path = if checkouts.is_empty() { self.path.clone() } else { path.into() };
                checkouts.push(Checkout { path, head: None, branch: None });
            } else if let Some(last) = checkouts.last_mut() {
                let text = |name| field(name).map(|text| text.to_string_lossy().into_owned());
                last.head = last.head.take().or(text("HEAD ").map(CommitId));
                last.branch = last.branch.take().or(text("branch refs/heads/"));
            }
        }
        Ok(checkouts)
    }
}
