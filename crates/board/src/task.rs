//! A task's particulars, in a few words each.

use std::path::Path;
use std::time::Duration;

use inspan_core::{AskKind, Finding, State, text};
use inspan_protocol::view::{AskView, RunView, TaskRow, TaskView};
use jiff::Timestamp;

use crate::Tone;

/// Whether it is paused, and has never started.
pub fn is_draft(task: &TaskRow) -> bool {
    task.state == State::Paused && task.step.is_none()
}

/// `3m`.
pub fn age(since: Timestamp, now: Timestamp) -> String {
    text::span(Duration::from_secs(now.duration_since(since).as_secs().max(0).unsigned_abs()))
}

/// A repository or an attachment, by the last part of its path.
pub fn file_name(path: &Path) -> String {
    text::one_line(&path.file_name().unwrap_or(path.as_os_str()).to_string_lossy())
}

/// Where a task stands, beyond its state: why it waits, or what came of it.
pub fn standing(task: &TaskRow) -> Option<String> {
    let landed = task.repos.iter().find_map(|it| Some((it.landed_commit.as_ref()?, &it.base)));
    match (landed, &task.reason) {
        (_, Some(_)) if task.state == State::Cancelled || is_draft(task) => None,
        (_, Some(reason)) => Some(text::one_line(reason)),
        (Some((commit, base)), None) => {
            Some(text::one_line(&format!("Landed on {base} as {}.", commit.short())))
        }
        (None, None) => None,
    }
}

pub fn finding_standing(finding: &Finding) -> (Tone, &'static str) {
    match (finding.resolved, finding.remark.blocking) {
        (true, _) => (Tone::Good, "resolved"),
        (false, true) => (Tone::Bad, "blocking"),
        (false, false) => (Tone::Plain, "suggestion"),
    }
}

/// A task's agent, with the worker or the pool that it runs on.
pub fn agent_at(task: &TaskRow) -> String {
    match task.worker.as_ref().or(task.pool.as_ref()) {
        Some(place) => format!("{}@{place}", task.agent),
        None => task.agent.clone(),
    }
}

pub fn can_be_edited(task: &TaskRow) -> bool {
    task.step.is_none() && !task.state.is_final()
}

pub fn has_terminal(task: &TaskView) -> bool {
    task.runs.iter().any(|run| run.live && run.terminal)
}

/// The runs of checks, and of other scripts.
pub fn script_runs(task: &TaskView) -> impl Iterator<Item = &RunView> {
    task.runs.iter().filter(|run| run.agent.is_none())
}

/// How many of its steps it has passed, and the index of the one that it is at.
pub fn progress(task: &TaskView) -> (usize, Option<usize>) {
    let current = task.steps.iter().position(|step| Some(&step.name) == task.row.step.as_ref());
    let passed =
        if task.row.state == State::Done { task.steps.len() } else { current.unwrap_or(0) };
    (passed, current)
}

/// An ask's detail, safe to show. What a person is asked to allow hides nothing.
pub fn evidence(ask: &AskView) -> Option<String> {
    let is_exact = matches!(ask.kind, AskKind::Permission | AskKind::Trust);
    ask.detail.as_deref().map(if is_exact { text::visible } else { text::printable })
}
