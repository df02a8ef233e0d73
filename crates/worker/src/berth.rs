//! Where things are on a worker. None of it is in the directories that Nomad collects.

use std::path::{Path, PathBuf};

use inspan_core::Refusal;
use inspan_sys::{Home, RunPlace};
use serde::{Deserialize, Serialize};

/// The places of one run, and of its task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Berth {
    /// The worker's own home.
    pub home: PathBuf,
    pub(crate) task: PathBuf,
    pub run: PathBuf,
}

impl Berth {
    pub fn new(home: &Home, task: &str, run: &str) -> Result<Self, Refusal> {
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

    pub fn repos(&self) -> PathBuf {
        self.task.join("git")
    }

    pub fn attachments(&self) -> PathBuf {
        self.task.join("attachments")
    }

    pub fn place(&self) -> RunPlace {
        RunPlace { dir: self.run.clone() }
    }

    /// What the run takes for inspan's home. The relay listens at its daemon's socket.
    pub fn run_home(&self) -> Home {
        Home::at(&self.run)
    }

    pub fn keeper_socket(&self) -> Result<PathBuf, Refusal> {
        Ok(self.run_home().daemon_socket()?.with_file_name("keeper"))
    }

    pub(crate) fn host_socket(&self) -> Result<PathBuf, Refusal> {
        Ok(self.run_home().daemon_socket()?.with_file_name("host"))
    }
}

/// A name that leads to no other directory.
pub(crate) fn plain(name: &str) -> Result<&str, Refusal> {
    let is_plain = Path::new(name).file_name().is_some_and(|it| it == name);
    is_plain.then_some(name).ok_or_else(|| {
        Refusal::bad_input(
            format!("`{name}` cannot name a directory"),
            "leave this command to the daemon",
        )
    })
}
