//! Short descriptions of a task and its parts.

use std::time::Duration;

use inspan_core::ask::AskKind;
use inspan_core::landing::LandMethod;
use inspan_core::review::Finding;
use inspan_core::task::State;
use inspan_core::{TaskId, text};
use inspan_protocol::view::TurnView;
use inspan_protocol::view::{AskView, RunView, TaskRepoView, TaskRow, TaskView};
use itertools::Itertools;
use jiff::Timestamp;

use crate::ColourRole;
use crate::RepoNames;
use crate::transcript_text::reports_failure;

/// A draft is a paused task that has never started.
pub fn is_draft(task: &TaskRow) -> bool {
    task.state == State::Paused && task.step.is_none()
}

/// The time since `since`, such as `3m`.
pub fn age(since: Timestamp, now: Timestamp) -> String {
    text::duration(Duration::from_secs(now.duration_since(since).as_secs().max(0).unsigned_abs()))
}

/// One line to go with a task's state: why it is waiting, or where it landed.
pub fn status_note(task: &TaskRow) -> Option<String> {
    let names: RepoNames = task.repos.iter().map(|repo| &repo.path).collect();
    let landed = task.repos.iter().filter_map(|repo| {
        let place = if task.repos.len() > 1 {
            format!(" in {}", names.name(&repo.path))
        } else {
            String::new()
        };
        Some(format!("on {}{place} as {}", repo.base, repo.landed_commit.as_ref()?.short()))
    });
    match (landed.collect::<Vec<_>>().join(", and "), &task.reason) {
        (_, Some(_)) if task.state == State::Cancelled || is_draft(task) => None,
        (_, Some(reason)) => Some(text::one_line(reason)),
        (landed, None) if landed.is_empty() => None,
        (landed, None) => Some(text::one_line(&format!("Landed {landed}."))),
    }
}

/// An ask's repositories, and the size of the work that it is about.
pub fn ask_place(ask: &AskView, names: &RepoNames) -> String {
    let size = ask.evidence.as_ref().and_then(|evidence| evidence.size).map(|size| {
        format!(
            "{}, +{} -{}",
            text::count(size.files, "file"),
            size.lines_added,
            size.lines_removed
        )
    });
    [names.list(&ask.repos)].into_iter().chain(size).join(" · ")
}

/// Whether an ask's detail is an agent's own words, and not a command or its output.
pub fn has_markdown(ask: &AskView) -> bool {
    matches!(ask.kind, AskKind::Approval | AskKind::Question)
}

/// `` `npm test` in api: exited with status 1 after 12s ``.
pub fn describe_script(run: &RunView, repos: &[TaskRepoView], now: Timestamp) -> String {
    let command = run.command.as_deref().map_or(run.step.clone(), |command| {
        format!("`{}`", text::head(&text::command_line(command), 200))
    });
    let names: RepoNames = repos.iter().map(|repo| &repo.path).collect();
    let place =
        run.repo.as_ref().map(|repo| format!(" in {}", names.name(repo))).unwrap_or_default();
    let took = run.ended_at.unwrap_or(now).duration_since(run.started_at).unsigned_abs();
    let took = if took.as_secs() < 10 {
        format!("{:.1}s", took.as_secs_f64())
    } else {
        text::duration(took)
    };
    match (run.outcome.as_deref(), run.exit_code) {
        (None, _) => format!("{command}{place}: running for {took}"),
        (Some(_), Some(0)) => format!("{command}{place}: passed with status 0 after {took}"),
        (Some(outcome), _) => format!("{command}{place}: {outcome} after {took}"),
    }
}

/// A turn's commits, and the first line of what its agent said.
pub fn describe_turn(turn: &TurnView) -> String {
    let words = match &turn.summary {
        _ if turn.run.is_none() => "edits by hand or by setup".to_owned(),
        Some(summary) if !summary.trim().is_empty() => text::title_of(summary),
        _ => "no report".to_owned(),
    };
    let current = if turn.current { " (current)" } else { "" };
    text::one_line(&format!("{}{current} {words}", text::commits(&turn.heads)))
}

/// `main in /src/shop`, for each repository.
pub fn bases(task: &TaskRow) -> impl Iterator<Item = String> {
    task.repos.iter().map(|repo| format!("{} in {}", repo.base, repo.path.display()))
}

/// How a task will land, and whether it needs approval first.
pub fn landing(task: &TaskView) -> String {
    let when = if task.auto_land { "without asking" } else { "after your approval" };
    match task.land {
        _ if task.lead => format!("none of its own; its children's, {when}"),
        LandMethod::None if task.steps.iter().all(|step| step.kind != "land") => {
            "none; its flow does not land".to_owned()
        }
        LandMethod::None => format!("none; the work stays on its branch, {when}"),
        LandMethod::Pr => {
            let what = if task.draft { "a draft pull request" } else { "a pull request" };
            match task.merge {
                Some(method) => format!("{what}, {when}; it is merged ({method}) once green"),
                None => format!("{what}, {when}; the team merges it"),
            }
        }
        method => format!("{method}, {when}"),
    }
}

/// The tasks that this one is linked to, under a label for each kind of link.
pub fn related_tasks(task: &TaskView) -> [(&'static str, &[TaskId]); 5] {
    [
        ("Follows up", task.follows.as_slice()),
        ("After", &task.after),
        ("Stacked on", task.stack_on.as_slice()),
        ("Part of", task.row.parent.as_slice()),
        ("Attempts", &task.attempts),
    ]
}

/// A task's findings, the open ones first.
pub fn sorted_findings(task: &TaskView) -> impl Iterator<Item = &Finding> {
    task.findings.iter().sorted_by_key(|finding| finding.resolved)
}

pub fn finding_author(finding: &Finding) -> &str {
    finding.step.as_deref().unwrap_or("you")
}

pub fn finding_status(finding: &Finding) -> (ColourRole, &'static str) {
    match (finding.resolved, finding.comment.blocking) {
        (true, _) => (ColourRole::Good, "resolved"),
        (false, true) => (ColourRole::Bad, "blocking"),
        (false, false) => (ColourRole::Plain, "suggestion"),
    }
}

/// A task's agent, with the worker or the pool that it runs on.
pub fn agent_label(task: &TaskRow) -> String {
    match task.worker.as_ref().or(task.pool.as_ref()) {
        Some(place) => format!("{}@{place}", task.agent),
        None => task.agent.clone(),
    }
}

pub fn can_be_edited(task: &TaskRow) -> bool {
    !task.state.is_final()
}

pub fn has_terminal(task: &TaskView) -> bool {
    task.runs.iter().any(|run| run.live && run.terminal)
}

/// The runs of checks, and of other scripts.
pub fn script_runs(task: &TaskView) -> impl Iterator<Item = &RunView> {
    task.runs.iter().filter(|run| run.agent.is_none())
}

/// The number of steps that a task has passed, and the index of its current step.
pub fn progress(task: &TaskView) -> (usize, Option<usize>) {
    let current = task.steps.iter().position(|step| Some(&step.name) == task.row.step.as_ref());
    let passed =
        if task.row.state == State::Done { task.steps.len() } else { current.unwrap_or(0) };
    (passed, current)
}

/// An ask's detail, safe to print. In a request for permission or trust, control characters are
/// escaped instead of dropped, so that nothing is hidden.
pub fn ask_detail(ask: &AskView) -> Option<String> {
    let is_exact = matches!(ask.kind, AskKind::Permission | AskKind::Trust);
    ask.detail.as_deref().map(if is_exact { text::visible } else { text::printable })
}

/// The line at which to open an ask's detail, if that is output: its first failure, or else its end.
pub fn start_of_interest(ask: &AskView) -> Option<usize> {
    let detail = ask
        .detail
        .as_deref()
        .filter(|_| matches!(ask.kind, AskKind::Exhausted | AskKind::Stuck))?;
    detail.lines().position(reports_failure).or(detail.lines().count().checked_sub(1))
}
