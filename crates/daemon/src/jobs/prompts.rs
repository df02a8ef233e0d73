//! The jobs that write prompts.

use inspan_core::describe_round;
use inspan_core::flow::StepKind;
use inspan_core::job::{ForkPromptAndTokens, JobResult, PromptJobs, PromptWithChanges};
use inspan_sys::random_token;
use jiff::Timestamp;

use super::job_context::JobContext;
use crate::{goal_task_results, step_prompts};

impl PromptJobs for JobContext<'_> {
    fn compose(&mut self, _: usize) -> JobResult<String> {
        self.with_round(step_prompts::compose(&self.runner.state.world(), &self.git, self.task)?)
    }

    /// A crash here leaves only files that no task owns, and the cleaner removes those.
    fn fork(&mut self, step: usize) -> JobResult<ForkPromptAndTokens> {
        let attempts = match self.task.current_step().map(|step| &step.kind) {
            Some(StepKind::Fork { agents, .. }) => agents.len(),
            _ => 0,
        };
        let tokens: Vec<_> = (0..attempts).map(|_| random_token()).collect();
        let files = &self.runner.files;
        let environment = files.environment_of(self.task)?;
        for token in &tokens {
            files.save_environment(token, &self.task.environment, &environment)?;
        }
        Ok(ForkPromptAndTokens { prompt: self.compose(step)?, tokens })
    }

    fn summarise(&mut self) -> JobResult<PromptWithChanges> {
        let lines = self.each(|index, worktree| {
            let tree = worktree.record();
            let now = worktree.files_tree().ok().flatten().unwrap_or_else(|| tree.head.clone());
            let repo = self.git.repo(&self.task.spec.repos[index]);
            let changes =
                repo.diff(tree.base_commit.as_str(), now.as_str(), &self.prefix(index), 0)?;
            Ok(Vec::from_iter(changes.lines()))
        })?;
        Ok(PromptWithChanges {
            prompt: self.with_round(step_prompts::for_brief(self.task)?)?,
            changes: lines.concat().join("\n"),
        })
    }
}

impl JobContext<'_> {
    /// A goal's lead is also told where the goal stands.
    fn with_round(&self, prompt: String) -> JobResult<String> {
        let world = self.runner.state.world();
        let Some(goal) = world.goal_of(self.task) else { return Ok(prompt) };
        let tasks = goal_task_results::of(goal, &self.runner.state)?;
        let spent = goal.spent_in(world.monday(Timestamp::now()));
        Ok(format!("{prompt}\n\n{}", describe_round(goal, self.task.id, &tasks, spent)))
    }
}
