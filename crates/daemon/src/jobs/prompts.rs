//! Writing a step's prompt from the work as it stands.

use inspan_core::prompt::Facts;
use inspan_core::{AgentKind, Opening, Outcome, Refusal, StepKind, Task, text};
use inspan_git::{Git, GitError};
use inspan_sys::random_token;

use super::prefix;
use crate::state::Daemon;

/// A longer diff shrinks to the list of its files.
const DIFF_BYTES: usize = 64 << 10;
const FILES_LISTED: usize = 200;

impl Daemon {
    /// What the agent of the task's current step is told.
    pub(super) fn compose(&self, git: &Git, task: &Task) -> Result<String, Refusal> {
        let mut facts = Facts::of(task, quoted_diff(git, task, DIFF_BYTES)?);
        let world = self.world();
        // A `command` agent's first message is exactly the prompt. The criteria are in its environment.
        let agent = world.policy.agents.get(task.guest().unwrap_or(&task.settings.agent));
        let is_first = task.step == 0
            && task.progress.attempts.is_empty()
            && task.flow.steps[0].assignment().is_some_and(|it| it.prompt.is_none());
        if is_first
            && task.flow.steps[0].is_work()
            && agent.is_some_and(|it| it.kind == AgentKind::Command)
        {
            facts.criteria.clear();
        }
        let finalists: Vec<&Task> = world.finalists(task).filter(|_| task.is_forking()).collect();
        for attempt in &finalists {
            let diff = quoted_diff(git, attempt, 2 * DIFF_BYTES / finalists.len())?;
            let said = attempt.summary.as_deref().map(text::fenced).unwrap_or_default();
            facts
                .attempts
                .push((attempt.id.as_attempt(), format!("{said}\n\n{diff}").trim().to_owned()));
        }
        render(task, &facts)
    }

    /// What the step would be told if the task came to it now.
    pub(crate) fn preview(&self, task: &Task, name: &str) -> Result<String, Refusal> {
        let steps = &task.flow.steps;
        let step = steps.iter().position(|step| step.name == name).ok_or_else(|| {
            let names: Vec<&str> = steps.iter().map(|step| step.name.as_str()).collect();
            let message =
                format!("the flow of task {} has no step `{}`", task.id, text::subject(name));
            Refusal::bad_input(message, format!("choose one of: {}", names.join(", ")))
        })?;
        let mut task = Task { step, ..task.clone() };
        task.progress.summaries.retain(|(earlier, _)| *earlier < step);
        let goes_on = matches!(steps[step].kind, StepKind::Work { is_fresh: false, .. })
            && task.conversation.steps.first().is_some_and(|first| *first < step);
        task.conversation.opening = if goes_on { Opening::Assignment } else { Opening::Prompt };
        task.workspace.take_if(|_| !steps[..step].iter().any(|step| step.writes()));
        let prompt = self.compose(&self.git_of(&task)?, &task)?;
        let converses = self.world().converses(task.guest().unwrap_or(&task.settings.agent));
        let opens = converses && !goes_on && steps[step].is_work();
        let lessons = if opens { self.world().lessons(&task) } else { String::new() };
        Ok(task.order.opening(&prompt, opens) + &lessons)
    }

    /// A crash leaves only files that belong to no task, and the janitor removes those.
    pub(super) fn fork(&self, git: &Git, task: &Task) -> Result<Outcome, Refusal> {
        let attempts = match task.current_step().map(|step| &step.kind) {
            Some(StepKind::Fork { agents, .. }) => agents.len(),
            _ => 0,
        };
        let tokens: Vec<_> = (0..attempts).map(|_| random_token()).collect();
        let environment = self.environment_of(task)?;
        tokens
            .iter()
            .try_for_each(|it| self.keep_environment(it, &task.environment, &environment))?;
        Ok(Outcome::Forked { prompt: self.compose(git, task)?, tokens })
    }
}

/// The prompt that a brief repeats. The brief itself says how far the work has come.
pub(super) fn for_brief(task: &Task) -> Result<String, Refusal> {
    let mut facts = Facts::of(task, String::new());
    facts.summaries.retain(|(step, _)| *step != task.step);
    render(task, &facts)
}

fn render(task: &Task, facts: &Facts) -> Result<String, Refusal> {
    let name = &task.flow.steps[task.step].name;
    let prompt = task.flow.prompt(task.step, facts).ok_or_else(|| {
        Refusal::bad_input(
            format!("the step `{name}` has no agent, and so no prompt"),
            "name another",
        )
    })?;
    prompt.map_err(|error| {
        Refusal::failure(format!("the prompt of `{name}`: {error}"), "mend the flow")
    })
}

/// What the task's commits change, as an agent is shown it. Empty if they change nothing.
fn quoted_diff(git: &Git, task: &Task, limit: usize) -> Result<String, GitError> {
    let Some(workspace) = task.workspace.as_ref().filter(|_| task.has_changes()) else {
        return Ok(String::new());
    };
    let (mut patch, mut files, mut ranges) = (String::new(), Vec::new(), Vec::new());
    for (index, (source, tree)) in task.order.repos.iter().zip(&workspace.trees).enumerate() {
        let (from, to, prefix) =
            (tree.base_commit.as_str(), tree.head.as_str(), prefix(workspace, index));
        let changes = git.repo(source).diff(from, to, &prefix, limit as u64 + 1)?;
        patch += &changes.patch;
        files.extend(changes.lines());
        ranges.push(format!(
            "`git diff {from} {to}`{}",
            if prefix.is_empty() { prefix } else { format!(" in {prefix}") }
        ));
    }
    let (ranges, count) = (ranges.join(", and "), text::count(files.len(), "file"));
    if patch.len() <= limit {
        return Ok(format!("As {ranges} shows it:\n\n{}", text::fenced(&text::visible(&patch))));
    }
    files.truncate(FILES_LISTED);
    let files = text::fenced(&files.join("\n"));
    Ok(format!(
        "It is too long to quote. It changes {count}; read them, or run {ranges}.\n\n{files}"
    ))
}
