//! Removing the private files that finished tasks no longer need, and those that came to no task.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use inspan_core::{Course, Refusal, Task, TaskId, Token};
use inspan_sys::files;
use jiff::Timestamp;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::state::Daemon;

/// A file this new may belong to a request that is still on its way to the store.
const IN_FLIGHT: Duration = Duration::from_secs(60);
const UPLOADS_KEPT: Duration = Duration::from_secs(86_400);
const ROUND_EVERY: Duration = Duration::from_secs(3_600);

/// Looks at each task as it settles, and at all of them at the start and then hourly, or as often as
/// `log_retention` if that is shorter. Only a task that settles wakes it.
pub(crate) async fn run(daemon: Arc<Daemon>, mut retired: UnboundedReceiver<TaskId>) {
    loop {
        report(daemon.offload(Daemon::tidy_all).await);
        let retention = daemon.config.in_force().log_retention;
        let next_round = Instant::now() + retention.clamp(Duration::from_secs(1), ROUND_EVERY);
        while Instant::now() < next_round {
            let Some(id) = retired.recv().await else { return };
            report(daemon.offload(move |daemon| daemon.tidy(&*daemon.task(id)?)).await);
        }
    }
}

fn report(result: Result<(), impl Display>) {
    result.unwrap_or_else(|error| tracing::warn!("{error}"));
}

impl Daemon {
    /// What cannot be removed is logged, and holds up nothing else.
    fn tidy_all(&self) -> Result<(), Refusal> {
        let retention = self.config.in_force().log_retention.max(IN_FLIGHT);
        let uploads = files::children(&self.home.uploads()).filter(|dir| age(dir) > UPLOADS_KEPT);
        uploads.for_each(|dir| report(files::remove(&dir)));
        self.prune_ignored_files();
        for dir in files::children(&self.home.tasks()) {
            let token = Token(dir.file_name().unwrap_or_default().to_string_lossy().into_owned());
            match self.read(|store| store.task_by_token(&token))? {
                Some(task) => report(self.tidy(&task)),
                None if self.has_schedule_with(&token) => {}
                None if age(&dir) > retention => report(files::remove(&dir)),
                None => report(self.forget_environments(&token, None)),
            }
        }
        report(self.snapshots().prune());
        crate::trial::remove_abandoned(&self.home, &self.config.in_force(), &self.environment)
    }

    fn prune_ignored_files(&self) {
        for dir in files::children(&self.home.ignored_files()) {
            if age(&dir) > crate::jobs::ignored::KEPT_FOR {
                report(files::remove(&dir));
            }
        }
    }

    pub(crate) fn tidy(&self, task: &Task) -> Result<(), Refusal> {
        // Its environment has the token by which its worker is reached.
        if !task.is_settled() || self.world().ledger.remnants.iter().any(|it| it.task == task.id) {
            return Ok(());
        }
        let unused = Timestamp::now().duration_since(task.updated_at).unsigned_abs();
        let has_expired = unused >= self.config.in_force().log_retention;
        let is_cleaned =
            task.workspace.as_ref().map_or(has_expired, |workspace| !workspace.exists());
        self.forget_environments(&task.token, Some(task))?;
        if is_cleaned {
            files::remove(&self.home.environment(&task.token, &task.environment))?;
        }
        if has_expired {
            task.runs
                .iter()
                .try_for_each(|run| files::remove(&self.home.run(&task.token, run.id).dir))?;
            // A cancelled task may be reopened, and will then want its attachments.
            if task.course == Course::Done {
                files::remove(&self.home.attachments(&task.token))?;
            }
            let _ = std::fs::remove_dir(self.home.task(&task.token));
        }
        Ok(())
    }

    /// Removes the files under a token, unless a task or a schedule has it.
    pub(crate) fn forget_unless_owned(&self, token: &Token) -> Result<(), Refusal> {
        if !self.has_schedule_with(token)
            && self.read(|store| store.task_by_token(token))?.is_none()
        {
            files::remove(&self.home.task(token))?;
        }
        Ok(())
    }

    pub(crate) async fn forget_each_unless_owned(
        self: &Arc<Self>,
        tokens: Vec<Token>,
    ) -> Result<(), Refusal> {
        self.offload(move |it| tokens.iter().try_for_each(|token| it.forget_unless_owned(token)))
            .await
    }

    fn has_schedule_with(&self, token: &Token) -> bool {
        self.world().schedules.values().any(|schedule| schedule.token == *token)
    }

    /// Removes the environments that a crash left behind: all but the one that `task` uses.
    fn forget_environments(&self, token: &Token, task: Option<&Task>) -> Result<(), Refusal> {
        let current = task.map(|task| self.home.environment(token, &task.environment));
        let mut stale = self
            .home
            .environments(token)
            .filter(|it| Some(it) != current.as_ref() && age(it) > IN_FLIGHT);
        Ok(stale.try_for_each(|path| files::remove(&path))?)
    }
}

fn age(path: &Path) -> Duration {
    path.metadata()
        .and_then(|it| it.modified())
        .ok()
        .and_then(|it| it.elapsed().ok())
        .unwrap_or_default()
}
