//! Writing a step's prompt from the work as it stands.

use inspan_core::agent::AgentKind;
use inspan_core::flow::StepKind;
use inspan_core::prompt::PromptContext;
use inspan_core::run::OpeningMessageState;
use inspan_core::{Task, UserError, World, text};
use inspan_git::{Git, GitError};

use crate::workspace_paths::path_prefix;

/// A longer diff is replaced by the list of its files.
const DIFF_BYTES: usize = 64 << 10;
const FILES_LISTED: usize = 200;

/// The prompt for the task's current step.
pub(crate) fn compose(world: &World, git: &Git, task: &Task) -> Result<String, UserError> {
    let mut facts = PromptContext::of(task, quoted_diff(git, task, DIFF_BYTES)?);
    // A `command` agent's first message is exactly the prompt. The criteria are in its environment.
    let agent = world.policy.agents.get(task.step_agent_override().unwrap_or(&task.settings.agent));
    let is_first = task.step == 0
        && task.progress.attempts.is_empty()
        && task.flow.steps[0].assignment().is_some_and(|assignment| assignment.prompt.is_none());
    if is_first
        && task.flow.steps[0].is_work()
        && agent.is_some_and(|agent| agent.kind == AgentKind::Command)
    {
        facts.criteria.clear();
    }
    let passed_attempts: Vec<&Task> =
        if task.is_forking() { world.passed_attempts(task).collect() } else { Vec::new() };
    for attempt in &passed_attempts {
        let diff = quoted_diff(git, attempt, 2 * DIFF_BYTES / passed_attempts.len())?;
        let summary = attempt.summary.as_deref().map(text::fenced).unwrap_or_default();
        facts
            .attempts
            .push((attempt.id.as_attempt(), format!("{summary}\n\n{diff}").trim().to_owned()));
    }
    render(task, &facts)
}

/// The prompt that a step would get if the task reached it now.
pub(crate) fn preview(
    world: &World,
    git: &Git,
    task: &Task,
    name: &str,
) -> Result<String, UserError> {
    let steps = &task.flow.steps;
    let step = steps.iter().position(|step| step.name == name).ok_or_else(|| {
        let names: Vec<&str> = steps.iter().map(|step| step.name.as_str()).collect();
        let message = format!("the flow of task {} has no step `{}`", task.id, text::subject(name));
        UserError::bad_input(message, format!("choose one of: {}", names.join(", ")))
    })?;
    let mut task = Task { step, ..task.clone() };
    task.progress.summaries.retain(|(earlier, _)| *earlier < step);
    let resumes = matches!(steps[step].kind, StepKind::Work { is_fresh: false, .. })
        && task.conversation.steps.first().is_some_and(|first| *first < step);
    task.conversation.opening =
        if resumes { OpeningMessageState::Assignment } else { OpeningMessageState::Prompt };
    if !steps[..step].iter().any(|step| step.writes()) {
        task.workspace = None;
    }
    let prompt = compose(world, git, &task)?;
    let can_resume = world.can_resume(task.step_agent_override().unwrap_or(&task.settings.agent));
    let opens = can_resume && !resumes && steps[step].is_work();
    let notes = if opens { world.standing_notes(&task) } else { String::new() };
    Ok(task.spec.opening(&prompt, opens) + &notes)
}

/// The prompt that a brief repeats. The brief itself says how far the work has come.
pub(crate) fn for_brief(task: &Task) -> Result<String, UserError> {
    let mut facts = PromptContext::of(task, String::new());
    facts.summaries.retain(|(step, _)| *step != task.step);
    render(task, &facts)
}

fn render(task: &Task, facts: &PromptContext) -> Result<String, UserError> {
    let name = &task.flow.steps[task.step].name;
    let prompt = task.flow.prompt(task.step, facts).ok_or_else(|| {
        UserError::bad_input(
            format!("the step `{name}` has no agent, and so no prompt"),
            "name another",
        )
    })?;
    prompt.map_err(|error| {
        UserError::failure(format!("the prompt of `{name}`: {error}"), "fix the flow")
    })
}

/// What the task's commits change, as an agent is shown it. Empty if they change nothing.
fn quoted_diff(git: &Git, task: &Task, limit: usize) -> Result<String, GitError> {
    let workspace = match &task.workspace {
        Some(workspace) if task.has_changes() => workspace,
        _ => return Ok(String::new()),
    };
    let mut patch = String::new();
    let mut files = Vec::new();
    let mut ranges = Vec::new();
    for (index, (source, tree)) in task.spec.repos.iter().zip(&workspace.trees).enumerate() {
        let from = tree.base_commit.as_str();
        let to = tree.head.as_str();
        let prefix = path_prefix(workspace, index);
        let changes = git.repo(source).diff(from, to, &prefix, limit as u64 + 1)?;
        patch += &changes.patch;
        files.extend(changes.lines());
        ranges.push(format!(
            "`git diff {from} {to}`{}",
            if prefix.is_empty() { prefix } else { format!(" in {prefix}") }
        ));
    }
    let ranges = ranges.join(", and ");
    let count = text::count(files.len(), "file");
    if patch.len() <= limit {
        return Ok(format!("As {ranges} shows it:\n\n{}", text::fenced(&text::visible(&patch))));
    }
    files.truncate(FILES_LISTED);
    let files = text::fenced(&files.join("\n"));
    Ok(format!(
        "It is too long to quote. It changes {count}; read them, or run {ranges}.\n\n{files}"
    ))
}
