//! A task's particulars, in a few words each.

use std::path::Path;
use std::time::Duration;

use inspan_core::{Finding, State, text};
use inspan_protocol::view::TaskRow;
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

/// A repository by the last part of its path.
pub fn repo_name(path: &Path) -> String {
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
