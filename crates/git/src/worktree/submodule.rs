//! Submodules. A worktree has its own clone of each, which goes when the worktree does.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use inspan_core::CommitId;
use inspan_sys::files;

use crate::Result;
use crate::command::{Command, Git, records};
use crate::worktree::own_submodule_clones::git_dirs;
use crate::worktree::{PrivateRepo, Worktree};

/// A clone arrives with the tags of its source, which no remote branch need reach.
const ALL_BUT_TAGS: [&str; 2] = ["--exclude=refs/tags/*", "--all"];

pub(super) struct Submodule {
    pub(super) name: String,
    pub(super) path: PathBuf,
}

impl Submodule {
    pub(super) fn url_key(&self) -> String {
        format!("submodule.{}.url", self.name)
    }
}

impl Git {
    pub(super) fn submodules(&self, dir: &Path) -> Result<Vec<Submodule>> {
        if !dir.join(".gitmodules").is_file() {
            return Ok(Vec::new());
        }
        let listed = self.at(dir, "config -z --file .gitmodules --get-regexp ^submodule.*path$");
        let listed = listed.maybe()?.unwrap_or_default();
        let links = self.gitlinks(dir)?;
        let submodule = |record: &str| {
            let (key, path) = record.split_once('\n')?;
            let name = key.strip_prefix("submodule.")?.strip_suffix(".path")?;
            let is_real = links.contains(&path.into()) && !name.split('/').any(|part| part == "..");
            is_real.then(|| Submodule { name: name.to_owned(), path: path.into() })
        };
        Ok(listed.split('\0').filter_map(submodule).collect())
    }

    /// Where the index links to another repository, declared as a submodule or not.
    pub(crate) fn gitlinks(&self, dir: &Path) -> Result<Vec<PathBuf>> {
        listed_paths(self.at(dir, "ls-files -z --stage"), "160000 ")
    }

    /// The paths from `dir` of the submodules that are checked out in it, at any depth.
    pub(super) fn checked_out_submodules(&self, dir: &Path) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for link in self.gitlinks(dir)? {
            if dir.join(&link).join(".git").exists() {
                let nested = self.checked_out_submodules(&dir.join(&link))?;
                paths.extend(nested.iter().map(|path| link.join(path)));
                paths.push(link);
            }
        }
        Ok(paths)
    }

    /// The commits that a `rev-list` names, and that neither a remote nor the user's copy has.
    fn only_in(&self, listing: Command, users: &Path) -> Result<Vec<CommitId>> {
        let mut commits = listing.args(["--not", "--remotes"]).ids()?;
        if !commits.is_empty() && users.is_dir() {
            let asked: String = commits.iter().map(|commit| format!("{commit}\n")).collect();
            let found = self.at(users, "--git-dir=. --work-tree=. cat-file --batch-check");
            let found = found.input(asked).text()?;
            commits.retain(|commit| found.contains(&format!("{commit} missing")));
        }
        Ok(commits)
    }

    /// The repositories inside `dir` that hold changes or commits found nowhere else.
    fn unsaved_inside(&self, dir: &Path, users: &Path) -> Result<Vec<PathBuf>> {
        let submodules = self.submodules(dir)?;
        let mut unsaved = Vec::new();
        for path in self.gitlinks(dir)? {
            let inner = dir.join(&path);
            if !inner.join(".git").exists() {
                continue;
            }
            let local = local_copy(users, &submodules, &path);
            if !self.status(&inner, "-unormal")?.is_clean()
                || !self.only_in(self.at(&inner, "rev-list").args(ALL_BUT_TAGS), &local)?.is_empty()
                || !self.unsaved_inside(&inner, &local)?.is_empty()
            {
                unsaved.push(path);
            }
        }
        Ok(unsaved)
    }
}

/// The paths of the entries that start with `prefix`, in the output of `ls-files -z --stage`.
fn listed_paths(listing: Command, prefix: &str) -> Result<Vec<PathBuf>> {
    let path = |entry: &[u8]| {
        let rest = entry.strip_prefix(prefix.as_bytes())?;
        Some(PathBuf::from(OsStr::from_bytes(rest.splitn(2, |byte| *byte == b'\t').nth(1)?)))
    };
    Ok(records(&listing.bytes()?).filter_map(path).collect())
}

/// It saves every start a git process. Each version of the index has an entry's mode as four plain
/// bytes. A split index has more entries in other files.
fn may_have_gitlinks(git_dir: &Path) -> bool {
    const MODE: [u8; 4] = 0o160_000_u32.to_be_bytes();
    let is_index = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().as_bytes();
        name == b"index" || name.starts_with(b"sharedindex.")
    };
    let may_have =
        |index| fs::read(index).map_or(true, |bytes| memchr::memmem::find(&bytes, &MODE).is_some());
    files::children(git_dir).filter(is_index).any(may_have)
}

impl PrivateRepo {
    /// `git status` enters each repository that the index links to, and obeys its config. A command
    /// could make one wherever inspan has checked none out. So in the real index, which the user's
    /// git and an agent's own read, those links are marked as unchanged.
    pub fn ignore_foreign_gitlinks(&self, git: &Git, all: &[Self]) -> Result<()> {
        if !may_have_gitlinks(&self.real) {
            return Ok(());
        }
        let mut links = listed_paths(self.real_git(git, "ls-files -z --stage -v"), "H 160000 ")?;
        links.retain(|link| all.iter().all(|own| own.worktree != self.worktree.join(link)));
        if links.is_empty() {
            return Ok(());
        }
        self.real_git(git, "update-index -z --assume-unchanged --stdin").paths(&links).run()
    }
}

/// Where the user's own clone of the submodule at `path` would be.
fn local_copy(users: &Path, submodules: &[Submodule], path: &Path) -> PathBuf {
    let declared = submodules.iter().find(|submodule| submodule.path == path);
    declared.map(|submodule| users.join("modules").join(&submodule.name)).unwrap_or_default()
}

impl Worktree {
    pub(crate) fn unsaved_submodules(&self) -> Result<Vec<PathBuf>> {
        let foreign = self.foreign_repos()?;
        if !foreign.is_empty() {
            return Ok(foreign);
        }
        self.repo.git.unsaved_inside(self.path(), &self.repo.git_dir)
    }

    /// The git directories of its clones that have commits found nowhere else. A clone stays when its
    /// submodule is removed.
    pub(crate) fn unsaved_clones(&self) -> Result<Vec<PathBuf>> {
        let git = &self.repo.git;
        let mut unsaved = Vec::new();
        for clone in git_dirs(&self.entry.join("modules")) {
            let users = self.repo.git_dir.join(clone.strip_prefix(&self.entry).unwrap_or(&clone));
            let listing = git.at(&clone, "--git-dir=. --work-tree=. rev-list").args(ALL_BUT_TAGS);
            if !git.only_in(listing, &users)?.is_empty() {
                unsaved.push(clone);
            }
        }
        Ok(unsaved)
    }

    /// `git status` leaves these out.
    pub(super) fn ignored_in_submodules(&self) -> Result<Vec<PathBuf>> {
        let git = &self.repo.git;
        let mut ignored = Vec::new();
        if self.path().join(".gitmodules").is_file() && self.foreign_repos()?.is_empty() {
            for submodule in git.checked_out_submodules(self.path())? {
                let paths = git.ignored(&self.path().join(&submodule))?;
                ignored.extend(paths.iter().map(|path| submodule.join(path)));
            }
        }
        Ok(ignored)
    }

    /// Where the work links to a commit that exists only in this worktree. Landed, such a link
    /// would break everyone's `git submodule update`.
    pub(crate) fn dangling_links(&self, base: &CommitId) -> Result<Vec<PathBuf>> {
        let git = &self.repo.git;
        let mut dangling = Vec::new();
        for change in self.repo.changes(base, &self.tree.head)? {
            let inner = self.path().join(&change.path);
            if let Some(commit) = change.link.filter(|_| inner.join(".git").exists()) {
                let local =
                    local_copy(&self.repo.git_dir, &git.submodules(self.path())?, &change.path);
                if !git.only_in(git.at(&inner, "rev-list").arg(&commit), &local)?.is_empty() {
                    dangling.push(change.path);
                }
            }
        }
        Ok(dangling)
    }

    /// The places where the index links to a repository that inspan did not check out. git would
    /// enter it, and its config can name programs.
    pub(crate) fn foreign_repos(&self) -> Result<Vec<PathBuf>> {
        let git = &self.repo.git;
        let Some((guard, repo)) = git.guard_of(self.path()) else { return Ok(Vec::new()) };
        let own = PrivateRepo::all(git, &guard.spec, repo)?;
        let mut foreign = Vec::new();
        let mut dirs = vec![PathBuf::new()];
        while let Some(dir) = dirs.pop() {
            let absolute: PathBuf = self.path().join(&dir).components().collect();
            for link in git.gitlinks(&absolute)? {
                let inner = absolute.join(&link);
                if own.iter().any(|repo| repo.worktree == inner) {
                    dirs.push(dir.join(link));
                } else if inner.join(".git").symlink_metadata().is_ok() {
                    foreign.push(dir.join(link));
                }
            }
        }
        Ok(foreign)
    }

    /// `git add --all` that enters no other repository, since an agent may be at work in one.
    pub(crate) fn add_all(&self, index: &Path) -> Result<()> {
        let mut links = match self.guard() {
            Some(_) => self.repo.git.gitlinks(self.path())?,
            None => Vec::new(),
        };
        links.retain(|link| self.path().join(link).is_dir());
        let excluded = links.iter().map(|link| format!(":(exclude,literal){}", link.display()));
        self.git("add --all --sparse --").args(excluded).index(index).run()?;
        if links.is_empty() {
            return Ok(());
        }
        self.git("update-index -z --stdin").index(index).paths(&links).run()
    }
}
