//! Small components that several pages use.

use crate::markdown;
use crate::{TaskButton, cancel_question};
use inspan_core::evidence::EvidenceLine;
use inspan_core::review::Finding;
use inspan_core::{TaskId, UserError, text};
use serde::Serialize;

use inspan_protocol::view::TaskRow;
use maud::{Markup, Render, html};

#[derive(Clone, Copy)]
pub(crate) enum Icon {
    Check,
    Down,
    Edit,
    Plus,
    Up,
}

impl Render for Icon {
    fn render(&self) -> Markup {
        let path = match self {
            Self::Check => "M3 8.5l3.2 3.2L13 4.5",
            Self::Down => "M8 3v10M4 9l4 4 4-4",
            Self::Edit => "M3 13l.7-3.2 7-7 2.5 2.5-7 7zM9.5 4l2.5 2.5",
            Self::Plus => "M8 3v10M3 8h10",
            Self::Up => "M8 13V3M4 7l4-4 4 4",
        };
        html! { svg.icon viewBox="0 0 16 16" aria-hidden="true" { path d=(path) {} } }
    }
}

/// A button that posts a request to the API.
#[derive(Default)]
pub(crate) struct PostButton<'a> {
    /// Defaults to `/v1/actions`.
    pub(crate) route: Option<String>,
    pub(crate) body: String,
    pub(crate) class: &'a str,
    /// The key of the body that gets the text of the nearest field.
    pub(crate) text: Option<&'a str>,
    pub(crate) needs_text: bool,
    pub(crate) confirm: Option<String>,
    /// The accessible name of a button that shows only an icon.
    pub(crate) label: Option<String>,
}

impl PostButton<'_> {
    pub(crate) fn of(action: &inspan_protocol::api::Action) -> Self {
        Self { body: serde_json::to_string(action).unwrap_or_default(), ..Self::default() }
    }

    pub(crate) fn button(self, content: impl Render) -> Markup {
        html! {
            button type="button" class={ "button " (self.class) }
                data-post=(self.route.as_deref().unwrap_or("/v1/actions")) data-body=(self.body)
                data-text=[self.text] data-needs-text[self.needs_text] data-confirm=[self.confirm]
                aria-label=[&self.label] title=[&self.label]
            { (content) }
        }
    }
}

/// After a send-back, a review starts with what has changed since.
pub(crate) fn review_link(task: TaskId, was_sent_back: bool) -> String {
    format!("/tasks/{task}/review{}", if was_sent_back { "?since_review=true" } else { "" })
}

pub(crate) fn control(control: TaskButton, task: &TaskRow) -> Markup {
    let cancels_task = control == TaskButton::Cancel;
    let confirm = cancels_task.then(|| cancel_question(task.id, task.open_children));
    let class = if cancels_task { "quiet" } else { "" };
    PostButton { class, confirm, ..PostButton::of(&control.action(task.id)) }
        .button(control.label())
}

/// The name that a colour role or a section has in JSON, which is also its CSS class.
pub(crate) fn class_name(value: impl Serialize) -> String {
    serde_json::to_string(&value).unwrap_or_default().replace('"', "")
}

/// Renders one of inspan's messages, with a single pair of backticks as code. If there are more
/// backticks, they may belong to a command, so all are kept.
pub(crate) fn prose(message: &str) -> Markup {
    let message = text::printable(message);
    match message.split('`').collect::<Vec<_>>()[..] {
        [before, code, after] => html! { (before) code { (code) } (after) },
        _ => html! { (message) },
    }
}

pub(crate) fn sentence(message: &str) -> String {
    // The program's name keeps its lower case.
    let first_len = if message.starts_with("inspan") { 0 } else { message.ceil_char_boundary(1) };
    let (first, rest) = message.split_at(first_len);
    format!("{}{}.", first.to_uppercase(), rest.trim_end_matches('.'))
}

/// An error and its remedy, as two sentences.
pub(crate) fn explained(error: &UserError) -> Markup {
    html! { (prose(&sentence(&error.message))) " " (prose(&sentence(&error.remedy))) }
}

pub(crate) fn empty(heading: &str, more: Markup) -> Markup {
    html! { div.empty { h2 { (heading) } (more) } }
}

/// `resolvable_in` is its task, if the visitor may resolve it.
pub(crate) fn finding(finding: &Finding, resolvable_in: Option<TaskId>) -> Markup {
    let remark = &finding.comment;
    let (status_tone, state) = crate::finding_status(finding);
    html! {
        div.finding.resolved[finding.resolved] data-finding=(finding.id) {
            header {
                span class={ "pill " (class_name(status_tone)) } { (state) }
                @if let Some(place) = remark.place() { code { (text::one_line(&place)) } }
                span.dim { "from " (crate::finding_author(finding)) }
                @if let Some(task) = resolvable_in.filter(|_| !finding.resolved) {
                    button.button.quiet.last type="button" data-resolve=(task) { "Resolve" }
                }
            }
            (markdown::to_html(&remark.title))
            @if let Some(reason) = &finding.resolution { p.dim { (text::printable(reason)) } }
        }
    }
}

pub(crate) fn evidence(lines: &[EvidenceLine]) -> Markup {
    html! {
        @if !lines.is_empty() {
            dl.evidence aria-label="Evidence" {
                @for line in lines {
                    dt { (line.label) }
                    dd.attention[line.is_warning] { (prose(&line.text)) }
                }
            }
        }
    }
}
