//! A task's page.

use crate::{
    LOG_TAIL, Tone, can_be_edited, controls, happening, has_terminal, is_draft, is_implied,
    progress, script_runs, standing,
};
use inspan_core::{Event, Finding, RunId, State, TaskId, text};
use inspan_protocol::api::{Action, Diff};
use inspan_protocol::board::Section;
use inspan_protocol::view::{RunView, TaskView};
use maud::{Markup, html};

use crate::web::facts::facts;
use crate::web::frame::Area;
use crate::web::parts::{Icon, Post, control, empty, finding, prose, tone};
use crate::web::{PageContext, ask, review};

pub enum Tab {
    Conversation,
    /// `None` when the page has its diff already.
    Review(Option<Diff>),
    /// With the run to show, if not the newest.
    Checks(Option<RunId>),
    Findings,
    Timeline(Vec<Event>),
    Terminal,
}

pub fn task(frame: &PageContext, task: &TaskView, tab: &Tab) -> String {
    let (row, is_review) = (&task.row, matches!(tab, Tab::Review(_)));
    let section = Section::of(row.state, row.step.is_some());
    let has_facts = !is_review && !matches!(tab, Tab::Terminal);
    let main = html! {
        div #task data-task=(row.id) {
            header.heading {
                h1 { span.id { (row.id) } " " (text::one_line(&row.title)) }
                span class={ "pill " (tone(Tone::of(row.state))) } { (if is_draft(row) { "Draft" } else { section.title() }) }
                @if frame.may_act {
                    div.buttons {
                        @if can_be_edited(row) {
                            a.button href={ "/tasks/" (row.id) "/edit" } { "Edit" }
                        }
                        @for it in controls(row) { (control(it, row.id)) }
                    }
                }
            }
            (steps(task))
            // The review has its own way to decide.
            @for it in task.asks.iter().filter(|it| !is_review || it.heads.is_empty()) { (ask::card(frame, it, false)) }
            @if let Some(standing) = standing(row).filter(|_| row.state != State::NeedsYou) {
                p #standing.callout.good[row.state == State::Done] { (prose(&standing)) }
            }
            (tabs(task, tab))
            div #body.columns[has_facts] {
                div.panel {
                    @match tab {
                        Tab::Conversation => (conversation(frame, task)),
                        Tab::Review(diff) => (review::review(frame, task, diff.as_ref())),
                        Tab::Checks(run) => (checks(frame, task, *run)),
                        Tab::Findings => (findings(task)),
                        Tab::Timeline(events) => (timeline(frame, events)),
                        Tab::Terminal => (terminal(frame, task)),
                    }
                }
                @if has_facts { (facts(frame, task)) }
            }
        }
    };
    frame.page(&format!("{} {}", row.id, text::subject(&row.title)), Area::Other, main)
}

fn steps(task: &TaskView) -> Markup {
    let (passed, current) = progress(task);
    html! {
        ol #steps class=(tone(Tone::of(task.row.state))) aria-label={ "The flow " (task.row.flow) } {
            @for (index, step) in task.steps.iter().enumerate() {
                li.passed[index < passed] aria-current=[(Some(index) == current).then_some("step")] title=(text::one_line(&step.about)) {
                    span.mark { @if index < passed { (Icon::Check) } }
                    (step.name)
                }
            }
        }
    }
}

fn tabs(task: &TaskView, tab: &Tab) -> Markup {
    let open = task.findings.iter().filter(|finding| !finding.resolved).count();
    // The path, the name, whether it is the current one, and whether it has anything to show.
    let tabs = [
        ("", "Conversation", matches!(tab, Tab::Conversation), true),
        ("/terminal", "Terminal", matches!(tab, Tab::Terminal), has_terminal(task)),
        ("/review", "Changes", matches!(tab, Tab::Review(_)), true),
        ("/checks", "Checks", matches!(tab, Tab::Checks(_)), true),
        ("/findings", "Findings", matches!(tab, Tab::Findings), !task.findings.is_empty()),
        ("/timeline", "Timeline", matches!(tab, Tab::Timeline(_)), true),
    ];
    html! {
        nav #tabs aria-label="Parts of the task" {
            @for (path, name, is_current, _) in tabs.into_iter().filter(|it| it.2 || it.3) {
                a href={ "/tasks/" (task.row.id) (path) } aria-current=[is_current.then_some("page")] {
                    (name) @if path == "/findings" && open > 0 { span.count { (open) } }
                }
            }
        }
    }
}

/// A script fills it. Another `key` makes it start again.
fn log(key: &str, task: TaskId, query: &str, label: &str) -> Markup {
    html! {
        div.log id={ "log-" (key) } role="log" aria-live="off" aria-label=(label) tabindex="0" data-keep
            data-log={ "/parts/" (task) "/log?follow=true" (query) } data-tail=(LOG_TAIL) {}
    }
}

fn conversation(frame: &PageContext, task: &TaskView) -> Markup {
    let (id, label) = (task.row.id, "A message for the agent");
    let send = Post::of(&Action::Send { task: id, text: String::new(), urgent: false });
    html! {
        @if task.runs.is_empty() {
            div #prompt.log { p.piece.message { (text::printable(&task.prompt)) } }
        } @else {
            (log(if task.row.state.is_final() { "over" } else { "live" }, id, "", "The conversation"))
        }
        @if frame.may_act && !task.row.state.is_final() {
            div #steer.composer data-scope {
                textarea rows="1" aria-label=(label) placeholder=(label) {}
                (Post { text: Some("text"), needs_text: true, ..send }.button("Send"))
            }
        }
    }
}

fn checks(frame: &PageContext, task: &TaskView, chosen: Option<RunId>) -> Markup {
    let runs: Vec<&RunView> = script_runs(task).collect();
    let Some(shown) = runs.iter().find(|run| Some(run.id) == chosen).or(runs.last()) else {
        let about = task.check.as_ref().map(
            |check| html! { code { (text::printable(check)) } " runs when the work is done." },
        );
        return empty(
            "No check has run",
            html! { p { (about.unwrap_or(html! { "This task has none." })) } },
        );
    };
    html! {
        nav #runs.chips aria-label="Runs" {
            @for run in runs.iter().rev().take(30) {
                a href={ "?run=" (run.id) } aria-current=[(run.id == shown.id).then_some("true")] {
                    span class={ "dot " (tone(Tone::of_outcome(run.outcome.as_deref()))) } {}
                    (run.step) " " span { (run.outcome.as_deref().unwrap_or("running")) ", " (frame.age(run.started_at)) " ago" }
                }
            }
        }
        (log(&shown.id.to_string(), task.row.id, &format!("&run={}", shown.id), "The check's output"))
    }
}

fn findings(task: &TaskView) -> Markup {
    let mut all: Vec<&Finding> = task.findings.iter().collect();
    all.sort_by_key(|finding| finding.resolved);
    html! {
        @for it in &all { (finding(it, true)) }
        @if all.is_empty() { (empty("No findings", html! { p { "A reviewer's findings, and your comments on lines, are kept here." } })) }
    }
}

fn timeline(frame: &PageContext, events: &[Event]) -> Markup {
    html! {
        ol #timeline reversed {
            @for event in events.iter().rev().filter(|event| !is_implied(&event.what)) {
                @let (own, said) = happening(&event.what);
                li id={ "event-" (event.seq) } {
                    time { (frame.moment(event.at)) }
                    span class={ "dot " (tone(own)) } {}
                    span { (prose(&said)) }
                }
            }
        }
    }
}

fn terminal(frame: &PageContext, task: &TaskView) -> Markup {
    let keys = [
        ("Esc", "\x1b"),
        ("Tab", "\t"),
        ("Shift-Tab", "\x1b[Z"),
        ("↑", "\x1b[A"),
        ("↓", "\x1b[B"),
        ("Enter", "\r"),
        ("Ctrl-C", "\x03"),
    ];
    let route = format!("/v1/tasks/{}/terminal", task.row.id);
    if !has_terminal(task) {
        return empty(
            "No terminal just now",
            html! { p { "It shows here while an agent works in one." } },
        );
    }
    html! {
        pre #terminal tabindex="0" role="group" aria-label="The agent's terminal" data-keep
            data-terminal=(route) data-types[frame.may_act] {}
        @if frame.may_act {
            div #keys.buttons { @for (name, data) in keys {
                button.button type="button" data-keys=(serde_json::json!(data)) { (name) }
            } }
            div #typing.composer {
                textarea rows="1" aria-label="Text to type" placeholder="Type on the screen itself, or here" autocapitalize="off" {}
                button #type.button type="button" { "Type" }
            }
        }
    }
}
