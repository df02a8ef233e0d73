//! The jobs that build commits to land and move bases, for one task or for a batch.

use std::sync::Arc;

use inspan_core::commit_message::{CommitText, TASK_TRAILER};
use inspan_core::job::{BuiltBatch, JobResult, LandingJobs, LandingResult};
use inspan_core::landing::{BaseBranchUpdate, BatchMember, LandingObstacle};
use inspan_core::{RandomId, Task, TaskId, UserError};
use inspan_git::{CommitMessage, Worktree};
use inspan_sys::faults;

use super::job_context::JobContext;
use crate::workspace_paths::worktrees;

impl LandingJobs for JobContext<'_> {
    fn stage(&mut self) -> JobResult<Vec<Option<BaseBranchUpdate>>> {
        self.must_be_unedited()?;
        let moves =
            self.each(|_, tree| tree.stage(self.task.settings.land, &wording(self.task)))?;
        Ok(moves.into_iter().collect::<Result<_, LandingObstacle>>()?)
    }

    fn assemble(&mut self, tasks: Vec<TaskId>) -> JobResult<BuiltBatch> {
        let source = &self.task.spec.repos[0];
        let tip = self.git.repo(source).base_tip(&source.base)?;
        let mut batch: Vec<BatchMember> = Vec::new();
        for id in &tasks {
            let (task, worktree) = self.batch_member(*id)?;
            let onto = batch.last().map_or(&tip, |last| &last.landing.to);
            let built = worktree.stage_on(onto, &tip, task.settings.land, &wording(&task));
            match built {
                Ok(Ok(Some(landing))) => {
                    batch.push(BatchMember { task: *id, inputs: task.landing_inputs(), landing })
                }
                Ok(Err(obstacle @ LandingObstacle::Busy(_))) => return Err(obstacle.into()),
                // The task hits the same problem when it lands alone, and reports it then.
                Ok(_) | Err(_) if *id == self.task.id => break,
                Ok(_) | Err(_) => {}
            }
        }
        if let Some(last) = batch.last() {
            self.worktrees[0].keep_for_landing(&last.landing.to)?;
        }
        faults::point("batch-after-assembly");
        if batch.is_empty() {
            return Ok(BuiltBatch { members: batch, left_out: vec![self.task.id] });
        }
        let left_out = tasks.iter().filter(|id| batch.iter().all(|entry| entry.task != **id));
        Ok(BuiltBatch { left_out: left_out.copied().collect(), members: batch })
    }

    fn confirm(&mut self) -> JobResult<Vec<TaskId>> {
        let mut left_out = Vec::new();
        for entry in self.batch() {
            let (_, worktree) = self.batch_member(entry.task)?;
            let obstacle = worktree.obstacle_in_checkouts(&entry.landing)?;
            let fits = worktree.is_at_recorded_head().unwrap_or(false)
                && !matches!(obstacle, Some(LandingObstacle::Blocked(_)));
            if !fits {
                left_out.push(entry.task);
            }
        }
        Ok(left_out)
    }

    fn land(&mut self, moves: Vec<Option<BaseBranchUpdate>>) -> JobResult<LandingResult> {
        let part = |entry: &BatchMember| {
            Ok((self.runner.state.task(entry.task)?.token.clone(), entry.landing.clone()))
        };
        let parts: Vec<(RandomId, BaseBranchUpdate)> =
            self.batch().iter().map(part).collect::<Result<_, UserError>>()?;
        let mut moved = Vec::new();
        for (tree, landing) in self.worktrees.iter().zip(&moves) {
            if let Some(landing) = landing {
                let whole = [(self.task.token.clone(), landing.clone())];
                if let Some(obstacle) =
                    tree.land(landing, if parts.is_empty() { &whole } else { &parts })?
                {
                    return Ok(LandingResult { moved, obstacle: Some(obstacle) });
                }
            }
            moved.push(landing.is_some());
            faults::point("land-after-repo");
        }
        Ok(LandingResult { moved, obstacle: None })
    }

    fn find_landing(&mut self) -> JobResult<Vec<Option<BaseBranchUpdate>>> {
        let repos = self.task.spec.repos.iter().map(|source| self.git.repo(source));
        repos.map(|repo| Ok(repo.landing_of(&self.task.token)?)).collect()
    }
}

impl JobContext<'_> {
    fn batch(&self) -> &[BatchMember] {
        self.task.batch.as_ref().map_or(&[], |batch| &batch.members)
    }

    /// Each task's commit is made with that task's environment, and so with its author and hooks.
    fn batch_member(&self, id: TaskId) -> Result<(Arc<Task>, Worktree), UserError> {
        let task = self.runner.state.task(id)?;
        let git = self.runner.sandboxes.marked_git(&task, self.mark)?;
        let worktree = worktrees(&git, &task).pop();
        let gone = || UserError::failure(format!("task {id} has no workspace"), "retry");
        Ok((task, worktree.ok_or_else(gone)?))
    }
}

/// The task's message, and a trailer that names the task.
pub(super) fn wording(task: &Task) -> CommitMessage {
    let CommitText { subject, body, .. } = task.commit_text();
    CommitMessage { subject, body, trailer: format!("{TASK_TRAILER} {}", task.id) }
}
