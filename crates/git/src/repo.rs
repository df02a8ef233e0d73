//! A user's repository: finding it, and reading its branches and commits.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use inspan_core::{CommitId, Refusal, Source, text};
use inspan_sys::files;

use crate::command::{Command, Git};
use crate::lock_file::LockFile;
use crate::remote::fetched_ref;
use crate::{GitError, Result, plain};

#[derive(Clone, Debug)]
pub struct Repo {
    pub(crate) git: Git,
    /// The main checkout.
    pub path: PathBuf,
    pub git_dir: PathBuf,
    /// The branch that stands for a remote's, and that remote.
    fetched: Option<(String, String)>,
}

/// The main checkout of a repository, or one of its worktrees.
#[derive(Clone, Debug)]
pub struct Checkout {
    pub path: PathBuf,
    pub head: Option<CommitId>,
    pub branch: Option<String>,
}

impl Git {
    pub fn repo(&self, source: &Source) -> Repo {
        let fetched = source.remote.clone().map(|remote| (source.trunk().to_owned(), remote));
        Repo {
            git: self.clone(),
            path: source.path.clone(),
            git_dir: source.git_dir.clone(),
            fetched,
        }
    }

    pub fn bare_at(&self, dir: &Path) -> Repo {
        Repo { git: self.clone(), path: dir.to_owned(), git_dir: dir.to_owned(), fetched: None }
    }

    /// The repository that `dir` is in.
    pub fn discover(&self, dir: &Path) -> std::result::Result<Repo, Refusal> {
        let ask = |what: &str| self.at(dir, "rev-parse --path-format=absolute").arg(what).text();
        let git_dir = match plain::git_dir(dir)
            .map_or_else(|| ask("--git-common-dir").map(PathBuf::from), Ok)
        {
            Ok(git_dir) => git_dir,
            Err(error) => {
                self.version()?;
                let said = error.to_string();
                let why =
                    if said.contains("not a git") { String::new() } else { format!(" ({said})") };
                return Err(Refusal::bad_input(
                    format!("{} is not in a git repository{why}", dir.display()),
                    "go to one, name one with --repo, or make one with `git init` and a first commit",
                ));
            }
        };
        if !git_dir.is_dir() {
            return Err(Refusal::bad_input(
                format!("the path of the repository at {} is not UTF-8", dir.display()),
                "move it to a path that is",
            ));
        }
        let path = match git_dir.parent().filter(|_| git_dir.ends_with(".git")) {
            Some(parent) => parent.to_owned(),
            // A submodule names its checkout; a bare repository has none.
            None => self.root_of(&git_dir).unwrap_or_else(|_| git_dir.clone()),
        };
        Ok(Repo { git: self.clone(), path, git_dir, fetched: None })
    }

    /// The top of the checkout that `dir` is in.
    pub fn root_of(&self, dir: &Path) -> Result<PathBuf> {
        self.at(dir, "rev-parse --show-toplevel").text().map(PathBuf::from)
    }

    /// The branch that is checked out at `dir`; `None` if HEAD is detached.
    pub fn branch_at(&self, dir: &Path) -> Result<Option<String>> {
        if let Some(branch) = plain::branch(&dir.join(".git")) {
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

    /// The repository as a task's source, once it is known that work can start from `base`.
    pub fn source(&self, base: &str) -> std::result::Result<Source, Refusal> {
        let path = self.path.display();
        if self.tip(base)?.is_none() {
            let branches = self.branches("")?;
            let names: Vec<&str> = branches.iter().map(|(name, _)| name.as_str()).collect();
            return Err(match names.is_empty() {
                true => Refusal::bad_input(
                    format!("the repository at {path} has no commit to start from"),
                    "make one first: git commit --allow-empty -m start",
                ),
                false => Refusal::bad_input(
                    format!(
                        "the repository at {path} has no local branch `{}`",
                        text::subject(base)
                    ),
                    format!("give --base one of: {}", text::listing(&names)),
                ),
            });
        }
        self.source_at(base, None)
    }

    /// The same, for a base that is known to exist.
    pub fn source_at(
        &self,
        base: &str,
        remote: Option<String>,
    ) -> std::result::Result<Source, Refusal> {
        let path = self.path.display();
        let may_differ =
            self.git.environment.iter().any(|(name, _)| name.starts_with("GIT_COMMITTER_"));
        for identity in may_differ
            .then_some("var GIT_AUTHOR_IDENT")
            .into_iter()
            .chain(["var GIT_COMMITTER_IDENT"])
        {
            self.git(identity).run().map_err(|_| {
                Refusal::bad_input(
                    format!("git does not know who you are in {path}, so nothing could be committed"),
                    "run `git config --global user.name NAME` and `git config --global user.email ADDRESS`",
                )
            })?;
        }
        Ok(Source {
            path: self.path.clone(),
            git_dir: self.git_dir.clone(),
            base: base.to_owned(),
            trunk: None,
            remote,
        })
    }

    pub fn is_branch_name(&self, name: &str) -> Result<bool> {
        let odd = name.starts_with('-') || ["HEAD", "@"].contains(&name) || name.len() > 200;
        let valid = || self.git("check-ref-format").arg(format!("refs/heads/{name}")).maybe();
        Ok(!odd && (plain::is_name(name) || valid()?.is_some()))
    }

    /// The branch that keeps one called `name` from being made: itself, or one above or below it.
    pub fn branch_in_the_way(&self, name: &str) -> Result<Option<String>> {
        if plain::is_free(&self.git_dir, name) {
            return Ok(None);
        }
        let top = name.split('/').next().unwrap_or(name);
        let mut names = self.branches(top)?.into_iter().map(|(name, _)| name);
        Ok(names.find(|it| Path::new(it).starts_with(name) || Path::new(name).starts_with(it)))
    }

    /// The branches at or under `prefix`.
    pub fn branches(&self, prefix: &str) -> Result<Vec<(String, CommitId)>> {
        if !self.git_dir.exists() {
            let path = self.path.display();
            return Err(GitError::Unfit(format!(
                "the repository at {path} is gone\nMove it back there, or link to it from there."
            )));
        }
        let listed = self.git("for-each-ref").arg("--format=%(objectname) %(refname:strip=2)");
        let listed = listed.arg(format!("refs/heads/{prefix}")).text()?;
        let pairs = listed.lines().filter_map(|line| line.split_once(' '));
        Ok(pairs.map(|(id, name)| (name.to_owned(), CommitId(id.to_owned()))).collect())
    }

    pub fn tip(&self, branch: &str) -> Result<Option<CommitId>> {
        if let Some(tip) = plain::tip(&self.git_dir, branch) {
            return Ok(tip);
        }
        let branches = self.branches(branch)?;
        Ok(branches.into_iter().find(|(name, _)| name == branch).map(|(_, id)| id))
    }

    /// The main checkout's commit.
    pub fn head(&self) -> Option<CommitId> {
        let tip =
            plain::branch(&self.git_dir).and_then(|branch| plain::tip(&self.git_dir, &branch));
        tip.unwrap_or_else(|| self.resolve("HEAD").ok()?)
    }

    /// A remote's branch, as the user's own git last saw it.
    pub fn tracked_tip(&self, remote: &str, branch: &str) -> Result<Option<CommitId>> {
        match self.is_branch_name(branch)? {
            true => self.resolve(&format!("refs/remotes/{remote}/{branch}")),
            false => Ok(None),
        }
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

    /// The same, for one that must exist.
    pub fn base_tip(&self, base: &str) -> Result<CommitId> {
        let gone = || {
            format!(
                "the branch {base} is gone from {}\nMake it again, with `git branch {base} COMMIT`; then retry.",
                self.path.display()
            )
        };
        self.find_base(base)?.ok_or_else(|| GitError::Unfit(gone()))
    }

    pub(crate) fn resolve(&self, name: &str) -> Result<Option<CommitId>> {
        Ok(self.git("rev-parse --quiet --verify --end-of-options").arg(name).maybe()?.map(CommitId))
    }

    pub(crate) fn tree_of(&self, commit: &CommitId) -> Result<CommitId> {
        self.git("rev-parse --verify").arg(format!("{commit}^{{tree}}")).id()
    }

    pub(crate) fn contains(&self, commit: &CommitId, ancestor: &CommitId) -> Result<bool> {
        let asked = || self.git("merge-base --is-ancestor").args([ancestor, commit]).maybe();
        Ok(commit == ancestor || asked()?.is_some())
    }

    pub fn merge_base(&self, a: &CommitId, b: &CommitId) -> Result<Option<CommitId>> {
        Ok(self.git("merge-base").args([a, b]).maybe()?.map(CommitId))
    }

    /// Up to `limit` bytes of a file as a commit has it.
    pub fn file_at(&self, commit: &CommitId, path: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        let Some(blob) = self.resolve(&format!("{commit}:{path}"))? else { return Ok(None) };
        let output = self.git("cat-file blob").arg(blob).output_up_to(limit)?;
        let whole = output.code == Some(0) || output.stdout.len() as u64 == limit;
        if whole { Ok(Some(output.stdout)) } else { Err(output.error()) }
    }

    /// Whether a commit is known to have nothing at `path`.
    pub fn lacks(&self, commit: &CommitId, path: &str) -> bool {
        self.git("ls-tree --full-tree").arg(commit).arg(path).bytes().is_ok_and(|it| it.is_empty())
    }

    /// What a directory holds, as a commit has it.
    pub fn names_at(&self, commit: &CommitId, dir: &str) -> Result<Vec<String>> {
        let paths = self
            .git("ls-tree -z --name-only --full-tree")
            .arg(commit)
            .arg(format!("{dir}/"))
            .records()?;
        Ok(paths.iter().filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect())
    }

    /// An unsigned commit, made with no hook and no ref.
    pub(crate) fn commit_tree<'a>(
        &self,
        tree: &CommitId,
        parents: impl IntoIterator<Item = &'a CommitId>,
        message: impl Into<Vec<u8>>,
    ) -> Command {
        let parents = parents.into_iter().flat_map(|parent| ["-p", parent.as_str()]);
        self.git("commit-tree").arg(tree).args(parents).input(message)
    }

    /// `commit-tree` does not read `commit.gpgSign`.
    pub(crate) fn signing_flag(&self) -> Result<Option<&'static str>> {
        let wanted = self.git("config --type=bool commit.gpgSign").maybe()?;
        Ok((wanted.as_deref() == Some("true")).then_some("-S"))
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
            let _lock = LockFile::take(&lock, name)?;
            files::remove(&self.git_dir.join("logs").join(name))?;
            files::remove(&loose)?;
        }
        match self.resolve(name)? {
            Some(_) => self.git("update-ref -d").arg(name).run(),
            None => Ok(()),
        }
    }
}
