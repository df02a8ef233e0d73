//! Making the copy of a task's work that `try` runs. It is prepared as a check's directory is.

use std::path::Path;
use std::time::Duration;

use inspan_core::check::{CheckInProgress, CheckTarget, PreparedCheck};
use inspan_core::job::JobError;
use inspan_core::landing::LandingObstacle;
use inspan_core::sandbox::{SandboxSetting, Tier};
use inspan_core::workspace::Workspace;
use inspan_core::workspace_script::Script;
use inspan_core::{Task, UserError};
use inspan_protocol::preview::PreviewLaunch;
use inspan_setup::CheckDir;
use inspan_sys::random_token;

use super::JobRunner;
use super::job_context::JobContext;
use crate::workspace_paths::worktrees;

/// A copy is locked by the process that runs it, which has this long to begin.
const TIME_TO_LOCK: Duration = Duration::from_secs(10 * 60);

impl JobRunner {
    pub(crate) fn prepare_preview(&self, task: &Task) -> Result<PreviewLaunch, UserError> {
        let id = task.id;
        if !task.workspace.as_deref().is_some_and(Workspace::exists) {
            let remedy = if task.is_final() { "restore" } else { "show" };
            let message = format!("task {id} has no workspace, so there is nothing to try");
            return Err(UserError::conflict(message, format!("see `inspan {remedy} {id}`")));
        }
        let previews = self.files.home().previews();
        for dir in CheckDir::all(&previews) {
            if dir.unused_for() > TIME_TO_LOCK && !dir.is_locked()? {
                dir.discard()?;
            }
        }
        let dir = CheckDir { path: previews.join(random_token().0) };
        let _lock = dir.lock()?;
        let launch = self.fill(task, &dir);
        if launch.is_err() {
            dir.discard()?;
        }
        launch
    }

    fn fill(&self, task: &Task, dir: &CheckDir) -> Result<PreviewLaunch, UserError> {
        let mut sandbox = dir.sandbox(self.sandboxes.spec_of(task)?);
        sandbox.daemon_socket = None;
        if sandbox.tier == Tier::Off && task.settings.sandbox != SandboxSetting::Off {
            let message = "this machine has no sandbox to try the work in";
            return Err(UserError::failure(message, "`inspan doctor` says why"));
        }
        let git = self.sandboxes.git(task)?;
        let job = JobContext {
            runner: self,
            task,
            environment: self.files.environment_of(task)?,
            mark: "",
            worktrees: worktrees(&git, task),
            git,
        };
        let dev = task.settings.dev.clone();
        let check = CheckInProgress {
            target: CheckTarget::Work,
            script: Script {
                command: String::new(),
                repo: None,
                timeout: Duration::MAX,
                is_detected: false,
            },
            commits: task.heads(),
            directory: 0,
            prepared: PreparedCheck::default(),
            setups_done: 0,
            first_failure: None,
        };
        let setup = job.prepare_dir(&check, dir).map_err(explain)?;
        let directory_of = |repo: Option<usize>| match (repo, &sandbox.repos[..]) {
            (Some(index), repos) => repos[index].worktree.clone(),
            (None, [only]) => only.worktree.clone(),
            (None, _) => dir.path.clone(),
        };
        let cwd = directory_of(dev.as_ref().and_then(|script| script.repo));
        Ok(PreviewLaunch {
            heads: check.commits,
            setup: setup
                .into_iter()
                .map(|script| (script.command, directory_of(script.repo)))
                .collect(),
            dev: dev.map(|script| script.command).or_else(|| package_script(&cwd)),
            cwd,
            sandbox,
        })
    }
}

fn package_script(dir: &Path) -> Option<String> {
    let manifest: serde_json::Value =
        serde_json::from_slice(&std::fs::read(dir.join("package.json")).ok()?).ok()?;
    let name = ["dev", "start"].into_iter().find(|name| manifest["scripts"][name].is_string())?;
    Some(format!("npm run {name}"))
}

fn explain(error: JobError) -> UserError {
    let why = match error {
        JobError::Failed(why)
        | JobError::Blocked { output: why, .. }
        | JobError::Obstructed(
            LandingObstacle::Busy(why)
            | LandingObstacle::Outage(why)
            | LandingObstacle::Blocked(why)
            | LandingObstacle::IssueNotOpen(why),
        ) => why,
        JobError::Edited | JobError::Obstructed(_) => "it changed meanwhile".to_owned(),
    };
    UserError::failure(format!("the work could not be copied: {why}"), "try again")
}
