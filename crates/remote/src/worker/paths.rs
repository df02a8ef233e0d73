//! The paths of a run on a worker. None is in a directory that Nomad garbage-collects.

use std::path::{Path, PathBuf};

use inspan_core::sandbox::{SandboxPurpose, SandboxSpec, SandboxWorktree, Tier};
use inspan_core::{RandomId, UserError};
use inspan_setup::CheckDir;
use inspan_sys::{Home, RunDir};
use serde::{Deserialize, Serialize};

/// The directories of one run, and of its task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerPaths {
    /// The worker's own home.
    pub home: PathBuf,
    pub(crate) task: PathBuf,
    pub run: PathBuf,
}

impl WorkerPaths {
    pub fn new(home: &Home, task: &str, run: &str) -> Result<Self, UserError> {
        let task = home.dir().join("worker/tasks").join(plain(task)?);
        Ok(Self { home: home.dir().to_owned(), run: task.join(plain(run)?), task })
    }

    /// Each has a repository's history, which the tasks' own repositories borrow.
    pub fn mirrors(&self) -> PathBuf {
        self.home.join("worker/mirrors")
    }

    /// For what no checkpoint can hold. inspan never removes it.
    pub(crate) fn set_aside(&self) -> PathBuf {
        let names = [&self.task, &self.run].map(|dir| dir.file_name().unwrap_or_default());
        self.home.join("worker/set-aside").join(names[0]).join(names[1])
    }

    pub fn workspace(&self) -> PathBuf {
        self.task.join("workspace")
    }

    pub fn check_dir(&self) -> CheckDir {
        CheckDir { path: self.task.join("check") }
    }

    pub fn repos(&self) -> PathBuf {
        self.task.join("git")
    }

    pub fn attachments(&self) -> PathBuf {
        self.task.join("attachments")
    }

    /// The sandbox of the worktrees here. `like` gives what the user has opened, and the bases.
    pub fn sandbox<'a>(
        &self,
        tier: Tier,
        like: Option<&SandboxSpec>,
        worktrees: impl Iterator<Item = &'a Path>,
    ) -> SandboxSpec {
        let theirs = |index: usize| like.and_then(|spec| spec.repos.get(index));
        let repo = |(index, worktree): (usize, &Path)| {
            let git_dir = self.repos().join(worktree.file_name().unwrap_or_default());
            let base = theirs(index).map(|repo| repo.base.clone()).unwrap_or_default();
            SandboxWorktree {
                worktree: worktree.to_owned(),
                added_from: None,
                entry: None,
                checkout: git_dir.clone(),
                git_dir,
                token: copy_token(),
                base,
            }
        };
        let name = like.and_then(|spec| spec.shared.file_name()).unwrap_or_default();
        SandboxSpec {
            is_read_only: false,
            tier,
            purpose: SandboxPurpose::Script,
            settings: like.map(|spec| spec.settings.clone()).unwrap_or_default(),
            workspace: self.workspace(),
            repos: worktrees.enumerate().map(repo).collect(),
            port: like.map_or(0, |spec| spec.port),
            state: self.task.join("sandbox"),
            shared: self.home.join("worker/caches").join(name),
            private: vec![self.home.clone()],
            readable: vec![self.mirrors()],
            named: like.map(|spec| spec.named.clone()).unwrap_or_default(),
            daemon_socket: None,
        }
    }

    pub fn place(&self) -> RunDir {
        RunDir { dir: self.run.clone() }
    }

    /// What the run takes for inspan's home. The relay listens at its daemon's socket.
    pub fn run_home(&self) -> Home {
        Home::at(&self.run)
    }

    /// It has the name that 0.1.0 used, as a worker service outlives an upgrade.
    pub fn agent_socket(&self) -> Result<PathBuf, UserError> {
        Ok(self.run_home().daemon_socket()?.with_file_name("keeper"))
    }

    pub(crate) fn host_socket(&self) -> Result<PathBuf, UserError> {
        Ok(self.run_home().daemon_socket()?.with_file_name("host"))
    }
}

/// Names the entry of a worktree's copy.
pub(crate) fn copy_token() -> RandomId {
    RandomId("copy".to_owned())
}

/// Refuses a name that is not a single path component.
pub(crate) fn plain(name: &str) -> Result<&str, UserError> {
    let is_plain = Path::new(name).file_name().is_some_and(|file_name| file_name == name);
    if !is_plain {
        let message = format!("`{name}` cannot name a directory");
        return Err(UserError::bad_input(message, "leave this command to the daemon"));
    }
    Ok(name)
}
