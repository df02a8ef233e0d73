//! The list of details beside a task's tabs. Empty ones are left out.

use crate::{file_name, landing, related_tasks};
use inspan_core::{TaskId, text};
use inspan_protocol::view::TaskView;
use itertools::Itertools;
use maud::{Markup, html};

use crate::html::PageContext;

pub(crate) fn details(cx: &PageContext, task: &TaskView) -> Markup {
    let row = &task.row;
    let links = |ids: &[TaskId]| html! { @for id in ids { a href={ "/tasks/" (id) } { "task " (id) } " " } };
    let plain = |value: &str| html! { (text::printable(value)) };
    let code = |value: &str| html! { @if !value.is_empty() { code { (text::printable(value)) } } };
    // These URLs come from a forge, so one could start with `javascript:`.
    let external_link = |url: &str| html! { @if url.starts_with("http") { a href=(url) rel="noreferrer" { (plain(url)) } } };
    let agent =
        [Some(row.agent.as_str()), task.model.as_deref(), task.mode.map(|mode| mode.as_str())];
    let budget = task
        .cost_limit_usd
        .map(|budget| format!(" of {}", text::dollars(budget)))
        .unwrap_or_default();
    let repos = html! {
        @for repo in &row.repos {
            p { (plain(&repo.path.to_string_lossy())) " on " (code(&repo.base)) }
        }
    };
    let branch = row.repos.first().and_then(|repo| repo.branch.as_deref());
    let pull_requests = row.repos.iter().filter_map(|repo| repo.pr_url.as_ref());
    let cost = row.usage.cost_usd.map(|cost| text::dollars(cost) + &budget);
    let overlapping: Vec<TaskId> = row.overlaps.iter().map(|overlap| overlap.task).collect();
    let mut details = vec![
        ("Repository", repos),
        ("Branch", code(branch.unwrap_or_default())),
        ("Agent", plain(&agent.into_iter().flatten().join(", "))),
        ("Runs on", plain(&row.place().unwrap_or_default())),
        ("Reviewer", plain(task.reviewer.as_deref().unwrap_or_default())),
        ("Check", task.check.as_deref().map_or(plain("none"), code)),
        ("Landing", plain(&landing(task))),
        ("Pull request", html! { @for url in pull_requests { p { (external_link(url)) } } }),
        ("Issue", html! { @if let Some(issue) = &task.issue { (external_link(&issue.url)) } }),
        ("Cost", plain(&cost.unwrap_or_default())),
        ("Criteria", html! { @for criterion in &task.criteria { p { (plain(criterion)) } } }),
        ("Evidence", evidence_of(task)),
        ("Attached", html! { @for path in &task.attachments { p { (file_name(path)) } } }),
    ];
    details.extend(related_tasks(task).map(|(label, ids)| (label, links(ids))));
    details.extend([
        ("Children", html! { @for child in &task.child_tasks {
            p { a href={ "/tasks/" (child.id) } { (child.id) " " (text::subject(&child.title)) } " " span.dim { (child.state.as_str().replace('_', " ")) } }
        } }),
        ("Notes", html! { @for line in task.notes.lines() { p { (plain(line)) } } }),
        ("Same files", links(&overlapping)),
        ("Set aside", html! { @for location in &task.set_aside { p { (code(location)) } } }),
        ("Added", html! { (cx.age(row.created_at)) " ago" }),
    ]);
    details.retain(|(_, value)| !value.0.is_empty());
    html! {
        aside aria-label="Details" {
            dl { @for (name, value) in details { dt { (name) } dd { (value) } } }
        }
    }
}

/// An approval shows the evidence itself.
fn evidence_of(task: &TaskView) -> Markup {
    let is_shown = task.asks.iter().any(|ask| ask.evidence.is_some());
    html! {
        @match &task.evidence {
            Some(_) if is_shown => {},
            Some(evidence) => @for line in evidence.lines() {
                p.attention[line.is_warning] { (line.label) ": " (line.text) }
            },
            None => @for item in &task.verify { p { "Verify: " (text::printable(item)) } },
        }
    }
}
