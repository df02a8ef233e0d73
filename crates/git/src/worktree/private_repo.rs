//! The repository that git finds inside a sandbox. It borrows the real one's objects, and has its
//! own refs, index and config, so nothing that is done to it reaches the real one.
//!
//! A sandbox never gets the real repository. It gets a private one (this module), from which commits
//! are copied out afterwards (`export_private_repo`). inspan's own git runs outside, and runs nothing from an
//! agent's tree there: its hooks are off, and filters and merge drivers run inside (`command::guard`). The
//! hooks that must run are run inside, one by one (`hooks`).

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use inspan_core::CommitId;
use inspan_core::sandbox::{self, SandboxPurpose, SandboxSpec};
use inspan_sys::{IoContext, files};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::Result;
use crate::command::Command;
use crate::command::Git;
use crate::command::private_repo_config::EffectiveGitConfig;
use crate::find_worktree_entry::entry_in_sandbox;
use crate::repo::inherit_checkout_settings::users_checkouts;
use crate::worktree::DotGitSymlink;
use crate::worktree::index::copy_index;
use crate::worktree::own_submodule_clones::SubmoduleClone;
use crate::worktree::per_task_stash::{self, StashEntry};

/// Files that are copied as they are, from the worktree's own git directory and from the shared one.
const OWN_FILES: [&str; 4] = ["MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "info/sparse-checkout"];
const SHARED_FILES: [&str; 3] = ["info/attributes", "info/exclude", "shallow"];
/// A new private repository has far fewer files than fill a listing of this size.
const FINGERPRINT_BYTES: usize = 16 << 10;

/// Of a worktree, or of a submodule in it.
#[derive(Clone, Debug)]
pub struct PrivateRepo {
    pub worktree: PathBuf,
    pub dir: PathBuf,
    /// The real git directory, and the one that has the objects. A submodule's are the same.
    pub(crate) real: PathBuf,
    common: PathBuf,
    /// Where the user's hooks may be, best first.
    checkouts: Vec<PathBuf>,
}

/// Where the real repository stood when the private one was made. While this record exists, the
/// private one may hold commits that the real one lacks, and is kept from run to run.
#[derive(Serialize, Deserialize)]
pub(crate) struct RealRepoState {
    pub(crate) head: Option<CommitId>,
    pub(crate) merge_head: Option<CommitId>,
    /// Where the hooks are, and the directory that must be readable for them to run.
    hooks: PathBuf,
    /// [`PrivateRepo::fingerprint`], as it was made.
    fingerprint: Option<String>,
}

impl PrivateRepo {
    /// The worktree's, and then those of its submodules. Nothing is made yet.
    pub fn all(
        git: &Git,
        spec: &SandboxSpec,
        repo: &sandbox::SandboxWorktree,
    ) -> Result<Vec<Self>> {
        Self::list(git, spec, repo).map(|(all, _)| all)
    }

    /// [`Self::all`], for a sandbox that has run no command yet. It forgets where removed submodules
    /// were, so that a `.git` that a command puts there is never taken for inspan's own.
    pub fn all_forgetting_removed(
        git: &Git,
        spec: &SandboxSpec,
        repo: &sandbox::SandboxWorktree,
    ) -> Result<Vec<Self>> {
        let (all, removed) = Self::list(git, spec, repo)?;
        removed.iter().try_for_each(|clone| clone.forget_worktree(git))?;
        Ok(all)
    }

    /// Also returns the clones of submodules whose checkouts have been removed.
    fn list(
        git: &Git,
        spec: &SandboxSpec,
        repo: &sandbox::SandboxWorktree,
    ) -> Result<(Vec<Self>, Vec<SubmoduleClone>)> {
        let real = entry_in_sandbox(repo);
        let checkouts = users_checkouts(&repo.checkout, &repo.git_dir, repo.added_from.as_deref());
        let dir = Self::dir_for(spec, &repo.worktree);
        let mut all = vec![Self::new(dir, &repo.worktree, &real, &repo.git_dir, checkouts)];
        let mut removed = Vec::new();
        for clone in SubmoduleClone::all(git, &real, &repo.worktree)? {
            let SubmoduleClone { git_dir, worktree } = &clone;
            let dir = Self::dir_for(spec, worktree);
            let own = Self::new(dir, worktree, git_dir, git_dir, vec![worktree.clone()]);
            if own.dot_git(spec, &repo.worktree).is_intact() {
                all.push(own);
            } else {
                removed.push(clone);
            }
        }
        Ok((all, removed))
    }

    pub(crate) fn new(
        dir: PathBuf,
        worktree: &Path,
        real: &Path,
        common: &Path,
        checkouts: Vec<PathBuf>,
    ) -> Self {
        Self {
            dir,
            worktree: worktree.to_owned(),
            real: real.to_owned(),
            common: common.to_owned(),
            checkouts,
        }
    }

    pub(crate) fn dir_for(spec: &SandboxSpec, worktree: &Path) -> PathBuf {
        let name = inspan_sys::digest(worktree.as_os_str().as_encoded_bytes());
        spec.state.join("git").join(&name[..12])
    }

    /// `top` is the task's worktree, of which this may be a submodule.
    pub fn dot_git(&self, spec: &SandboxSpec, top: &Path) -> DotGitSymlink {
        DotGitSymlink {
            path: self.worktree.join(".git"),
            target: DotGitSymlink::targets_dir(spec).join(self.dir.file_name().unwrap_or_default()),
            real: self.real.clone(),
            staging_dir: top.with_file_name(""),
        }
    }

    /// Makes it as the real one now is, unless it has commits to keep. Returns the parts of the real
    /// repository that it needs to read.
    pub fn open(&self, git: &Git, purpose: SandboxPurpose) -> Result<Vec<PathBuf>> {
        let start = match self.start() {
            Some(start) => start,
            None => self.make(git)?,
        };
        if purpose == SandboxPurpose::Work {
            if self.record().exists() {
                self.clear_locks()?;
            } else {
                let text = serde_json::to_vec(&start).at("write", self.record())?;
                files::replace(&self.record(), &text)?;
            }
        }
        let objects = ["objects", "lfs/objects"].map(|dir| self.common.join(dir));
        Ok(objects.into_iter().chain([start.hooks]).collect())
    }

    /// Every process of the last run is dead, so a lock here was left by a git that was killed.
    fn clear_locks(&self) -> Result<()> {
        let entries = WalkDir::new(&self.dir).follow_root_links(false).into_iter().flatten();
        let mut locks = entries.filter(|entry| {
            entry.file_type().is_file() && entry.path().extension() == Some("lock".as_ref())
        });
        Ok(locks.try_for_each(|lock| files::remove(lock.path()))?)
    }

    pub(super) fn real_config(&self, git: &Git) -> Result<EffectiveGitConfig> {
        Ok(EffectiveGitConfig::parse(&self.real_git(git, "config --list -z").text()?))
    }

    fn record(&self) -> PathBuf {
        self.dir.with_extension("json")
    }

    pub(crate) fn start(&self) -> Option<RealRepoState> {
        serde_json::from_slice(&fs::read(self.record()).ok()?).ok()
    }

    /// Whether nothing has written to it, so that it has nothing to export.
    pub(crate) fn is_untouched(&self, start: &RealRepoState) -> bool {
        start.fingerprint.is_some() && start.fingerprint == self.fingerprint()
    }

    /// A digest of the name, inode, size and time of change of each file. No process can set that time.
    fn fingerprint(&self) -> Option<String> {
        let mut listing = String::new();
        for entry in WalkDir::new(&self.dir).sort_by_file_name() {
            let entry = entry.ok()?;
            let found = entry.metadata().ok().filter(|_| listing.len() < FINGERPRINT_BYTES)?;
            if !found.is_dir() {
                let stamp = (found.ino(), found.len(), found.ctime(), found.ctime_nsec());
                listing += &format!("{:?} {stamp:?}\n", entry.path());
            }
        }
        Some(inspan_sys::digest(listing.as_bytes()))
    }

    /// Once its commits are in the real repository.
    pub(crate) fn discard(&self) -> Result<()> {
        files::remove(&self.record())?;
        files::sync_parent(&self.record())?;
        Ok(files::remove(&self.dir)?)
    }

    /// Runs git on the real repository, whatever the worktree's `.git` says.
    pub(crate) fn real_git(&self, git: &Git, words: &str) -> Command {
        git.at(&self.worktree, words)
            .env("GIT_DIR", &self.real)
            .env("GIT_WORK_TREE", &self.worktree)
    }

    pub(crate) fn make(&self, git: &Git) -> Result<RealRepoState> {
        files::remove(&self.dir)?;
        for dir in ["objects/info", "refs", "info"] {
            files::private_dir(&self.dir.join(dir))?;
        }
        self.write(
            "objects/info/alternates",
            format!("{}\n", self.common.join("objects").display()),
        )?;
        copy_index(&self.real.join("index"), &self.dir.join("index"))?;
        let shared_indexes = files::children(&self.real)
            .filter_map(|path| path.file_name()?.to_str().map(str::to_owned))
            .filter(|name| name.starts_with("sharedindex."));
        let own = OWN_FILES.map(str::to_owned).into_iter().chain(shared_indexes);
        let shared = SHARED_FILES.map(|name| (&self.common, name.to_owned()));
        for (from, name) in own.map(|name| (&self.real, name)).chain(shared) {
            if let Ok(contents) = fs::read(from.join(&name)) {
                self.write(&name, contents)?;
            }
        }
        let merge_head = fs::read_to_string(self.real.join("MERGE_HEAD")).unwrap_or_default();
        self.copy_stash()?;
        Ok(RealRepoState {
            head: self.copy_refs(git)?,
            merge_head: merge_head.lines().next().map(|id| CommitId(id.to_owned())),
            hooks: self.copy_config(git)?,
            fingerprint: self.fingerprint(),
        })
    }

    /// Returns the commit of HEAD.
    fn copy_refs(&self, git: &Git) -> Result<Option<CommitId>> {
        let listing = self
            .real_git(git, "for-each-ref")
            .arg("--format=%(HEAD)%(objectname) %(refname)")
            .args(
                ["heads", "notes", "remotes", "replace", "tags"].map(|kind| format!("refs/{kind}")),
            )
            .text()?;
        let refs = listing.lines().map(|line| format!("{}\n", &line[1..]));
        self.write("packed-refs", refs.collect::<String>())?;
        let current = listing.lines().find_map(|line| line.strip_prefix('*')?.split_once(' '));
        if let Some((commit, name)) = current {
            self.write("HEAD", format!("ref: {name}\n"))?;
            return Ok(Some(CommitId(commit.to_owned())));
        }
        let detached = self.real_git(git, "rev-parse --quiet --verify HEAD").maybe()?;
        let head = match &detached {
            Some(commit) => commit.clone(),
            None => format!("ref: {}", self.real_git(git, "symbolic-ref HEAD").text()?),
        };
        self.write("HEAD", head + "\n")?;
        Ok(detached.map(CommitId))
    }

    fn copy_stash(&self) -> Result<()> {
        let entries = per_task_stash::read(&self.real);
        let Some(newest) = entries.first() else { return Ok(()) };
        let log = entries.iter().rev().map(|StashEntry { commit, message }| {
            format!("{commit} {commit} inspan <inspan> 1 +0000\t{message}\n")
        });
        files::private_dir(&self.dir.join("logs/refs"))?;
        self.write("logs/refs/stash", log.collect::<String>())?;
        self.write("refs/stash", format!("{}\n", newest.commit))
    }

    /// Returns the directory that the hooks need. A relative `core.hooksPath` is taken from the
    /// user's checkout, with the directory above it: husky's hooks run scripts from there.
    fn copy_config(&self, git: &Git) -> Result<PathBuf> {
        let config = self.real_config(git)?;
        let config = match self.checkouts.first() {
            Some(checkout) => config.with_includes_of(git, checkout)?,
            None => config,
        };
        let usual = self.common.join("hooks");
        let (hooks, needed) = match config.hooks_path(&self.common, &self.worktree) {
            None => (usual.clone(), usual),
            Some(path) => {
                let path = files::under_home(Path::new(path), git.environment.path("HOME"));
                let found = self.checkouts.iter().find_map(|checkout| hooks_in(checkout, &path));
                found.unwrap_or((path, usual))
            }
        };
        let overrides = [
            ("core.worktree", &*self.worktree.to_string_lossy()),
            ("core.hooksPath", &*hooks.to_string_lossy()),
            ("core.fsmonitor", "false"),
            ("core.logAllRefUpdates", "true"),
            ("gc.auto", "0"),
            ("maintenance.auto", "false"),
        ];
        let filters =
            Vec::from_iter(config.crypt_filters().map(|(key, _)| (key, self.filter_command(key))));
        let filters = filters.iter().map(|(key, command)| (*key, command.as_str()));
        let converters = config.crypt_converters().map(|key| (key, "cat"));
        let overrides = Vec::from_iter(overrides.into_iter().chain(filters).chain(converters));
        self.write("config", config.private_file(&overrides))?;
        Ok(needed)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        let path = self.dir.join(name);
        Ok(fs::write(&path, contents).at("write", &path)?)
    }
}

/// The hooks at `path` from a checkout, if they are there, and the directory that they need.
fn hooks_in(checkout: &Path, path: &Path) -> Option<(PathBuf, PathBuf)> {
    let hooks = Some(checkout.join(path)).filter(|hooks| hooks.is_dir())?;
    let mut parts = hooks.strip_prefix(checkout).into_iter().flat_map(Path::components);
    let needed = match parts.find(|part| *part != Component::CurDir) {
        Some(Component::Normal(top)) if top != ".git" => checkout.join(top),
        _ => files::resolve(&hooks),
    };
    Some((hooks, needed))
}
