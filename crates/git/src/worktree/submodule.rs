//! Submodules. A worktree has its own clone of each, which goes when the worktree does.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use inspan_sys::files;

use crate::Result;
use crate::command::{Command, Git, records};
use crate::worktree::{PrivateRepo, Worktree};

pub(super) struct Submodule {
    name: String,
    pub(super) path: PathBuf,
}

impl Submodule {
    /// From a setting such as `submodule.NAME.path`, as `git config -z` prints it.
    fn parse(record: &str) -> Option<Self> {
        let (key, path) = record.split_once('\n')?;
        let name = key.strip_prefix("submodule.")?.strip_suffix(".path")?;
        Some(Self { name: name.to_owned(), path: path.into() })
    }

    /// An agent may have chosen the name, which must be a path below `modules`.
    fn has_safe_name(&self) -> bool {
        self.name.split('/').all(|part| !["", ".", ".."].contains(&part))
    }

    /// Where its clone is, in the git directory of its superproject.
    pub(super) fn clone_in(&self, git_dir: &Path) -> PathBuf {
        git_dir.join("modules").join(&self.name)
    }

    /// Its clones in those of `git_dirs` that have one.
    pub(super) fn clones_in(&self, git_dirs: &[PathBuf]) -> Vec<PathBuf> {
        let clones = git_dirs.iter().map(|git_dir| self.clone_in(git_dir));
        clones.filter(|clone| clone.is_dir()).collect()
    }

    /// The full name of one of its settings.
    pub(super) fn key(&self, setting: &str) -> String {
        format!("submodule.{}.{setting}", self.name)
    }
}

impl Git {
    /// Runs git in a clone, whether or not its checkout exists.
    pub(super) fn in_clone(&self, clone: &Path, settings: &[OsString], words: &str) -> Command {
        self.configured(clone, settings, &format!("--git-dir=. --work-tree=. {words}"))
    }

    pub(super) fn submodules(&self, dir: &Path) -> Result<Vec<Submodule>> {
        if !dir.join(".gitmodules").is_file() {
            return Ok(Vec::new());
        }
        let listed = self.at(dir, "config -z --file .gitmodules --get-regexp ^submodule.*path$");
        let listed = listed.maybe()?.unwrap_or_default();
        let mut declared: Vec<Submodule> = Vec::new();
        for entry in listed.split('\0').filter_map(Submodule::parse) {
            // The last entry counts, as it does for `git submodule update`.
            declared.retain(|earlier| earlier.name != entry.name && earlier.path != entry.path);
            declared.push(entry);
        }
        let links = self.gitlinks(dir)?;
        declared.retain(|submodule| links.contains(&submodule.path) && submodule.has_safe_name());
        Ok(declared)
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

impl Worktree {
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
