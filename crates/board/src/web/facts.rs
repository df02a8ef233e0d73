//! The details beside a task's tabs. Those that it does not have are left out.

use crate::file_name;
use inspan_core::{TaskId, text};
use inspan_protocol::view::TaskView;
use maud::{Markup, html};

use crate::web::PageContext;

pub(crate) fn facts(frame: &PageContext, task: &TaskView) -> Markup {
    let row = &task.row;
    let links = |ids: Vec<TaskId>| html! { @for id in ids { a href={ "/tasks/" (id) } { "task " (id) } " " } };
    let words = |words: &str| html! { (text::printable(words)) };
    let code = |words: &str| html! { @if !words.is_empty() { code { (text::printable(words)) } } };
    // A forge says what these addresses are, and could say `javascript:`.
    let outside = |url: &str| html! { @if url.starts_with("http") { a href=(url) rel="noreferrer" { (words(url)) } } };
    let agent =
        [Some(row.agent.as_str()), task.model.as_deref(), task.mode.map(|mode| mode.as_str())];
    let budget = task.budget_usd.map(|it| format!(" of {}", text::dollars(it))).unwrap_or_default();
    let when = if task.auto_land { "without asking" } else { "after your approval" };
    let facts = [
        (
            "Repository",
            html! { @for repo in &row.repos { p title=(repo.path.display()) { (file_name(&repo.path)) " on " (code(&repo.base)) } } },
        ),
        (
            "Branch",
            code(row.repos.first().and_then(|repo| repo.branch.as_deref()).unwrap_or_default()),
        ),
        ("Agent", words(&agent.into_iter().flatten().collect::<Vec<_>>().join(", "))),
        ("Runs on", words(&row.place().unwrap_or_default())),
        ("Reviewer", words(task.reviewer.as_deref().unwrap_or_default())),
        ("Check", task.check.as_deref().map_or(words("none"), code)),
        ("Landing", words(&format!("{}, {when}", task.land))),
        (
            "Pull request",
            html! { @for url in row.repos.iter().filter_map(|it| it.pr_url.as_ref()) { p { (outside(url)) } } },
        ),
        ("Issue", html! { @if let Some(issue) = &task.issue { (outside(&issue.url)) } }),
        (
            "Cost",
            words(&row.usage.cost_usd.map(|it| text::dollars(it) + &budget).unwrap_or_default()),
        ),
        ("Criteria", html! { @for it in &task.criteria { p { (words(it)) } } }),
        ("Attached", html! { @for it in &task.attachments { p { (file_name(it)) } } }),
        ("After", links(task.after.clone())),
        ("Stacked on", links(task.stack_on.into_iter().collect())),
        ("Part of", links(row.parent.into_iter().collect())),
        ("Attempts", links(task.attempts.clone())),
        ("Children", links(task.children.clone())),
        ("Notes", html! { @for line in task.notes.lines() { p { (words(line)) } } }),
        ("Same files", links(row.overlaps.iter().map(|it| it.task).collect())),
        ("Set aside", html! { @for it in &task.set_aside { p { (code(it)) } } }),
        ("Added", html! { (frame.age(row.created_at)) " ago" }),
    ];
    html! {
        aside aria-label="Details" {
            dl { @for (name, value) in facts.into_iter().filter(|it| !it.1.0.is_empty()) { dt { (name) } dd { (value) } } }
        }
    }
}
