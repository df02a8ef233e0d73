//! The machine that a run is on, as far as its launch depends on that.

use std::path::{Path, PathBuf};

use inspan_core::sandbox::{Spec, Switch, Tier};
use inspan_core::{Environment, Refusal, RunId, Task, Workspace};
use inspan_sys::{RunPlace, process};
use inspan_worker::Greeting;

use super::mark;
use crate::inputs;
use crate::jobs::workspace_of;
use crate::state::Daemon;

pub(super) struct Ground {
    pub(super) workspace: Workspace,
    pub(super) repos: Vec<PathBuf>,
    pub(super) place: RunPlace,
    pub(super) attachments: Option<PathBuf>,
    /// A keeper lays it over its worker's own.
    pub(super) environment: Environment,
    /// inspan itself.
    pub(super) program: Option<PathBuf>,
    /// The workspace's, at the best tier that the machine has and the task allows.
    pub(super) sandbox: Spec,
}

impl Ground {
    pub(super) fn here(daemon: &Daemon, task: &Task, run: RunId) -> Result<Self, Refusal> {
        let (home, mut environment) =
            (&daemon.home, daemon.marked_environment(task, &mark(task, run))?);
        daemon.withhold_tokens(task, &mut environment);
        Ok(Self {
            workspace: workspace_of(task)?.clone(),
            repos: task.order.repos.iter().map(|source| source.path.clone()).collect(),
            place: home.run(&task.token, run),
            attachments: attachments_dir(task).map(Path::to_owned),
            environment,
            program: process::installed_program().ok(),
            sandbox: sandbox_of(daemon, task)?,
        })
    }

    /// Nothing of the environment that the task was added with goes there.
    pub(super) fn there(
        daemon: &Daemon,
        task: &Task,
        run: RunId,
        greeting: &Greeting,
    ) -> Result<Self, Refusal> {
        let (berth, mut workspace, mut repos) =
            (&greeting.berth, workspace_of(task)?.clone(), Vec::new());
        workspace.dir = berth.workspace();
        for tree in &mut workspace.trees {
            let name = tree.worktree.file_name().unwrap_or_default();
            repos.push(berth.repos().join(name));
            tree.worktree = workspace.dir.join(name);
        }
        let mut sandbox = sandbox_of(daemon, task)?;
        let worktrees = workspace.trees.iter().map(|tree| tree.worktree.as_path());
        sandbox = berth.sandbox(greeting.sandbox, Some(&sandbox), worktrees);
        if task.settings.sandbox == Switch::Off {
            sandbox.tier = Tier::Off;
        }
        let mut environment = Environment::default();
        inputs::mark(&mut environment, task, &mark(task, run), &berth.run);
        environment.set("INSPAN_HOME", &berth.run);
        Ok(Self {
            workspace,
            repos,
            place: berth.place(),
            attachments: attachments_dir(task).map(|_| berth.attachments()),
            environment,
            program: Some(greeting.program.clone()),
            sandbox,
        })
    }

    /// A message's words, with the attachments that it names where they are on this machine.
    pub(super) fn localise(&self, task: &Task, text: &str) -> String {
        let dirs = attachments_dir(task).zip(self.attachments.as_deref());
        let dirs = dirs.and_then(|(here, there)| here.to_str().zip(there.to_str()));
        dirs.map_or_else(|| text.to_owned(), |(here, there)| text.replace(here, there))
    }
}

fn sandbox_of(daemon: &Daemon, task: &Task) -> Result<Spec, Refusal> {
    daemon.sandbox_of(task).ok_or_else(|| Refusal::failure("the task has no workspace", "retry it"))
}

fn attachments_dir(task: &Task) -> Option<&Path> {
    task.order.attachments.first()?.parent()
}
