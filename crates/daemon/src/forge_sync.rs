//! Polling a task's pull requests and blocking issues, and posting updates to its own issue.
//! It reports what it sees, and makes no decisions.

use std::sync::Arc;

use inspan_core::forge::{ForgeProblem, ForgeUpdate, Issue, IssueUpdate, PullState};
use inspan_core::planner_input::{Command, ExecutorReport};
use inspan_core::{Environment, Task, UserError};
use inspan_forge::TrackedPull;
use inspan_sys::faults;

use crate::blocking_calls::RunBlocking;
use crate::engine::EngineHandle;
use crate::forge_clients::{ForgeClients, ForgeFailure};
use crate::live_config::LiveConfig;
use crate::state_reader::TaskWatch;
use crate::task_env_and_attachments::TaskEnvAndAttachments;

#[derive(Clone)]
pub(crate) struct ForgeSync {
    engine: EngineHandle,
    config: LiveConfig,
    files: TaskEnvAndAttachments,
    forges: ForgeClients,
}

/// The parts of a task whose change calls for a sync before the next poll is due.
fn triggers(task: &Task) -> impl PartialEq + use<> {
    let heads: Vec<_> = task.pulls().map(|pull| pull.pushed.clone()).collect();
    (
        heads,
        task.pending_issue_updates().count() + task.forge.posted.len(),
        task.environment.clone(),
    )
}

impl ForgeSync {
    pub(crate) fn new(
        engine: EngineHandle,
        config: LiveConfig,
        files: TaskEnvAndAttachments,
        forges: ForgeClients,
    ) -> Self {
        Self { engine, config, files, forges }
    }

    /// Runs until the task has nothing left to sync, which closes `watch`.
    pub(crate) async fn run(self, mut watch: TaskWatch) {
        loop {
            let task = Arc::clone(&watch.borrow_and_update());
            let id = task.id;
            let before = triggers(&task);
            let known_trouble = task.forge.problem.clone();
            if self.is_reopened(Arc::clone(&task)).await
                && let Err(error) = self.engine.command(Command::PullsReopened(id), None).await
            {
                tracing::warn!(task = %id, "cannot reopen it yet: {error}");
            }
            let synced = self.offload(move |sync| sync.sync(&task)).await;
            let (mut updates, problem) =
                synced.unwrap_or_else(|error| (Vec::new(), Some(ForgeFailure::from(error).0)));
            if problem != known_trouble {
                updates.push(ForgeUpdate::Problem(problem));
            }
            for item in updates {
                self.engine.observe(id, ExecutorReport::Forge(item)).await;
            }
            let change = watch.wait_for(|task| triggers(task) != before);
            if let Ok(Err(_)) = tokio::time::timeout(self.config.cached().poll_every, change).await
            {
                return;
            }
        }
    }

    /// Whether none of the pull requests whose closing cancelled the task is still closed. A failure
    /// holds nothing up, so it is only logged.
    async fn is_reopened(&self, task: Arc<Task>) -> bool {
        if task.forge.closed.is_empty() {
            return false;
        }
        let id = task.id;
        let read = self.offload(move |sync| -> Result<bool, UserError> {
            let environment = sync.files.environment_of(&task)?;
            for closed in &task.forge.closed {
                let forge = sync.forges.forge_for(&task.spec.repos[closed.repo], &environment)?;
                if forge.pull_state(closed.pull.number)? == PullState::Closed {
                    return Ok(false);
                }
            }
            Ok(true)
        });
        read.await.unwrap_or_else(|error| {
            tracing::debug!(task = %id, "cannot read its closed pull request: {error}");
            false
        })
    }

    /// Returns what has changed, and the failure that holds the task up, if any.
    fn sync(&self, task: &Task) -> Result<(Vec<ForgeUpdate>, Option<ForgeProblem>), UserError> {
        let environment = self.files.environment_of(task)?;
        let mut updates = Vec::new();
        let mut failure = self.poll(task, &environment, &mut updates).err();
        if let Some(issue) = &task.spec.issue
            && let Err(error) = self.update_issue(task, issue, &environment, &mut updates)
        {
            // A tracker that is down must not hold up a pull request.
            if task.is_final() {
                failure.get_or_insert(error);
            } else {
                tracing::warn!(task = %task.id, "cannot update its issue yet: {}", error.0.message);
            }
        }
        Ok((updates, failure.map(|failure| failure.0)))
    }

    fn poll(
        &self,
        task: &Task,
        environment: &Environment,
        updates: &mut Vec<ForgeUpdate>,
    ) -> Result<(), ForgeFailure> {
        for (index, pull) in task.open_pulls() {
            let source = &task.spec.repos[index];
            let config = self.config.in_force();
            let review_bots = config.review_bots(&source.path);
            let known = TrackedPull { pull, base: &source.base, review_bots };
            let observed = Box::new(self.forges.forge_for(source, environment)?.read_pull(known)?);
            if pull.observed.as_ref() != Some(&observed) {
                updates.push(ForgeUpdate::Pull { url: pull.url.clone(), observed });
            }
        }
        if let Some(issue) = &task.spec.issue
            && !task.spec.blockers.is_empty()
            && !task.is_final()
        {
            let open =
                self.forges.services(environment).tracker_of(issue)?.blockers(&issue.name)?;
            let mut closed = task.spec.blockers.clone();
            closed.retain(|blocker| open.iter().all(|open| open.key() != blocker.key()));
            if !closed.is_empty() {
                updates.push(ForgeUpdate::Unblocked(closed));
            }
        }
        Ok(())
    }

    /// An update that the tracker rejects is recorded as such. One that may yet succeed is retried.
    fn update_issue(
        &self,
        task: &Task,
        issue: &Issue,
        environment: &Environment,
        updates: &mut Vec<ForgeUpdate>,
    ) -> Result<(), ForgeFailure> {
        let post = |update: &IssueUpdate| -> Result<(), ForgeFailure> {
            Ok(self.forges.services(environment).tracker_of(issue)?.update(&issue.name, update)?)
        };
        for update in task.pending_issue_updates() {
            let error = match post(&update) {
                Ok(()) => None,
                Err(ForgeFailure(problem)) if problem.needs_person => Some(problem.message),
                Err(failure) => return Err(failure),
            };
            if update != IssueUpdate::Started {
                faults::point("issue-after-telling");
            }
            updates.push(ForgeUpdate::Posted { update, error });
        }
        Ok(())
    }
}
