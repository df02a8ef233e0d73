//! Removing what finished tasks no longer need, and the files that no task owns.

use std::path::Path;
use std::time::{Duration, Instant};

use inspan_core::planner_input::Command;
use inspan_core::task::Lifecycle;
use inspan_core::{RandomId, Task, TaskId, UserError};
use inspan_git::Git;
use inspan_setup::{CheckDir, SnapshotStore};
use inspan_store::Pruner;
use inspan_sys::files;
use jiff::Timestamp;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::blocking_calls::RunBlocking;
use crate::engine::EngineHandle;
use crate::live_config::LiveConfig;
use crate::log_errors::LogErrorExt;
use crate::state_reader::StateReader;
use crate::task_env_and_attachments::TaskEnvAndAttachments;
use crate::workspace_paths::{check_dir, worktrees};
use crate::{save_ignored_files, setup_trial};

/// A file this new may belong to a request that is still on its way to the store.
const IN_FLIGHT: Duration = Duration::from_secs(60);
const UPLOADS_KEPT_FOR: Duration = Duration::from_secs(86_400);
const CHECK_DIRS_KEPT_FOR: Duration = Duration::from_secs(2 * 86_400);
const SWEEP_INTERVAL: Duration = Duration::from_secs(3_600);

#[derive(Clone)]
pub(crate) struct Cleaner {
    files: TaskEnvAndAttachments,
    config: LiveConfig,
    engine: EngineHandle,
    state: StateReader,
}

impl Cleaner {
    pub(crate) fn new(
        files: TaskEnvAndAttachments,
        config: LiveConfig,
        engine: EngineHandle,
        state: StateReader,
    ) -> Self {
        Self { files, config, engine, state }
    }

    /// Cleans up after each task as it settles. It also sweeps the whole home at the start, and then
    /// hourly, or every `log_retention` if that is shorter. Only a task that settles wakes it.
    pub(crate) async fn run(self, mut settled: UnboundedReceiver<TaskId>) {
        loop {
            let halted = self.offload(Self::sweep).await.or_log("clean up the home");
            // Nobody is asked about these, and the cause, such as a full disk, may have passed.
            for id in halted.unwrap_or_default() {
                self.engine.command(Command::Clean(id), None).await.or_log("clean a workspace");
            }
            let retention = self.config.cached().log_retention;
            let next_sweep =
                Instant::now() + retention.clamp(Duration::from_secs(1), SWEEP_INTERVAL);
            while Instant::now() < next_sweep {
                let Some(id) = settled.recv().await else { return };
                self.clean_task(id).await;
            }
        }
    }

    pub(crate) async fn clean_task(&self, id: TaskId) {
        let cleaned = self.offload(move |cleaner| cleaner.clean(&*cleaner.state.task(id)?));
        cleaned.await.or_log("clean up after a task");
    }

    /// Removes the files under each token that no task or schedule owns.
    pub(crate) async fn remove_unowned(&self, tokens: Vec<RandomId>) -> Result<(), UserError> {
        self.offload(move |cleaner| {
            for token in &tokens {
                if !cleaner.is_schedule(token) && cleaner.task_with(token)?.is_none() {
                    files::remove(&cleaner.files.home().task(token))?;
                }
            }
            Ok(())
        })
        .await
    }

    /// For `inspan clean`. A task with a workspace loses its environment once that is removed.
    pub(crate) fn remove_environments_without_workspace(
        &self,
        ids: &[TaskId],
    ) -> Result<(), UserError> {
        for id in ids {
            let task = self.state.task(*id)?;
            if task.workspace.is_none() {
                files::remove(&self.files.home().environment(&task.token, &task.environment))?;
            }
        }
        Ok(())
    }

    /// Removes the check directories that no check has used for this long.
    pub(crate) fn remove_check_dirs(&self, unused_for: Duration) -> Result<(), UserError> {
        let home = self.files.home();
        for dir in CheckDir::all(&home.checks()).filter(|dir| dir.unused_for() >= unused_for) {
            let is_in_use = || {
                let world = self.state.world();
                world
                    .tasks
                    .outside_backlog()
                    .any(|task| check_dir(home, task).as_ref() == Some(&dir))
            };
            // A check that starts after this waits for the lock, and makes the directory again.
            let lock = if is_in_use() { None } else { Some(dir.lock()?) };
            if lock.is_some() && !is_in_use() {
                dir.remove()?;
            }
        }
        Ok(())
    }

    /// What cannot be removed is logged, and holds up nothing else. Returns the done tasks whose
    /// workspaces could not be cleaned.
    fn sweep(&self) -> Result<Vec<TaskId>, UserError> {
        let home = self.files.home();
        let config = self.config.in_force();
        remove_expired(&home.uploads(), |_| UPLOADS_KEPT_FOR);
        remove_expired(&home.ignored_files(), save_ignored_files::kept_for);
        let mut halted = Vec::new();
        for dir in files::children(&home.tasks()) {
            let token =
                RandomId(dir.file_name().unwrap_or_default().to_string_lossy().into_owned());
            let task = self.task_with(&token)?.map(|id| self.state.task(id)).transpose()?;
            let cleaned = match task {
                Some(task) if task.lifecycle == Lifecycle::Done && task.has_halted_cleaning() => {
                    halted.push(task.id);
                    continue;
                }
                Some(task) => self.clean(&task),
                None if self.is_schedule(&token) => continue,
                None if age(&dir) > config.log_retention.max(IN_FLIGHT) => {
                    files::remove(&dir).map_err(UserError::from)
                }
                None => self.remove_stale_environments(&token, None),
            };
            cleaned.or_log("clean up after a task");
        }
        SnapshotStore::new(home.snapshots(), config.min_free_disk)
            .prune()
            .or_log("prune the snapshots");
        self.remove_check_dirs(CHECK_DIRS_KEPT_FOR).or_log("remove old check directories");
        let retention = config.history_retention.max(config.log_retention);
        self.prune_history(retention).or_log("remove old events and spans");
        setup_trial::remove_abandoned(home, &config, self.files.daemon_environment())
            .or_log("remove abandoned trial workspaces");
        Ok(halted)
    }

    /// A task's refs go before its events, by which it is found.
    fn prune_history(&self, retention: Duration) -> Result<(), UserError> {
        let Ok(time) = Timestamp::now().checked_sub(retention) else { return Ok(()) };
        let pruner = Pruner::open(&self.files.home().database())?;
        let git = Git::new(self.files.daemon_environment().clone());
        for events in pruner.events_before(time)? {
            let task = self.state.task(events.task)?;
            if task.lifecycle == Lifecycle::Done
                && task.is_settled()
                && task.workspace.as_ref().is_some_and(|workspace| !workspace.exists())
            {
                for worktree in worktrees(&git, &task) {
                    worktree.prune_refs().or_log("delete the refs of an old landing");
                }
            }
            pruner.remove_events(&events)?;
        }
        Ok(pruner.remove_traces_before(time)?)
    }

    fn clean(&self, task: &Task) -> Result<(), UserError> {
        // Cleaning up on a worker needs the Nomad token in the task's environment.
        let world = self.state.world();
        let has_leftovers = world.shared.leftovers.iter().any(|leftover| leftover.task == task.id);
        if task.must_stay_loaded() || has_leftovers {
            return Ok(());
        }
        let home = self.files.home();
        let unused_for = Timestamp::now().duration_since(task.updated_at).unsigned_abs();
        let has_expired = unused_for >= self.config.in_force().log_retention;
        let environment = home.environment(&task.token, &task.environment);
        self.remove_stale_environments(&task.token, Some(&environment))?;
        if task.workspace.as_ref().map_or(has_expired, |workspace| !workspace.exists()) {
            files::remove(&environment)?;
        }
        if has_expired {
            for run in &task.runs {
                files::remove(&home.run(&task.token, run.id).dir)?;
            }
            // A cancelled task may be reopened, and then needs its attachments.
            if task.lifecycle == Lifecycle::Done {
                files::remove(&home.attachments(&task.token))?;
            }
            // This fails, as it should, if anything is still kept there.
            let _ = std::fs::remove_dir(home.task(&task.token));
        }
        Ok(())
    }

    fn task_with(&self, token: &RandomId) -> Result<Option<TaskId>, UserError> {
        self.state.read(|store| store.task_with_token(token))
    }

    fn is_schedule(&self, token: &RandomId) -> bool {
        self.state.world().schedules.values().any(|schedule| schedule.token == *token)
    }

    /// Removes the environments that a crash left behind: all but `current`.
    fn remove_stale_environments(
        &self,
        token: &RandomId,
        current: Option<&Path>,
    ) -> Result<(), UserError> {
        for path in self.files.home().environments(token) {
            if Some(path.as_path()) != current && age(&path) > IN_FLIGHT {
                files::remove(&path)?;
            }
        }
        Ok(())
    }
}

fn remove_expired(dir: &Path, kept_for: impl Fn(&Path) -> Duration) {
    for path in files::children(dir).filter(|path| age(path) > kept_for(path)) {
        files::remove(&path).or_log("remove expired files");
    }
}

fn age(path: &Path) -> Duration {
    let modified = path.metadata().and_then(|metadata| metadata.modified());
    modified.ok().and_then(|time| time.elapsed().ok()).unwrap_or_default()
}
