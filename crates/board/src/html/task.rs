//! A task's page.

use crate::{
    ColourRole, LOG_TAIL, can_be_edited, controls, describe_event, has_terminal, is_draft,
    is_redundant, progress, script_runs, status_note,
};
use inspan_core::event::Event;
use inspan_core::task::State;
use inspan_core::{RunId, TaskId, text};
use inspan_protocol::api::{Action, Diff};
use inspan_protocol::board::Section;
use inspan_protocol::view::{RunView, TaskView};
use maud::{Markup, html};

use crate::describe_script;
use crate::html::components::{Icon, PostButton, class_name, control, empty, finding, prose};
use crate::html::layout::NavItem;
use crate::html::task_sidebar::details;
use crate::html::{PageContext, ask_card, diff_review, turns_tab};

pub enum Tab {
    Conversation,
    /// `None` when the page has its diff already.
    Review(Option<Diff>),
    /// With the run to show, if not the newest.
    Checks(Option<RunId>),
    Turns,
    Findings,
    Timeline(Vec<Event>),
    Terminal,
}

pub fn task(cx: &PageContext, task: &TaskView, tab: &Tab) -> String {
    let row = &task.row;
    let is_review = matches!(tab, Tab::Review(_));
    let section = Section::of(row.state, row.step.is_some());
    // An open ask already says why the task is waiting.
    let note = if row.state == State::NeedsYou { None } else { status_note(row) };
    let has_details = !is_review && !matches!(tab, Tab::Terminal);
    let main = html! {
        div #task data-task=(row.id) {
            header.heading {
                h1 { span.id { (row.id) } " " (text::one_line(&row.title)) }
                span class={ "pill " (class_name(ColourRole::of(row.state))) } { (if is_draft(row) { "Draft" } else { section.title() }) }
                @if cx.may_act {
                    div.buttons {
                        @if task.workspace.is_some() && task.evidence.is_some() { (preview(task)) }
                        @if can_be_edited(row) {
                            a.button href={ "/tasks/" (row.id) "/edit" } { "Edit" }
                        }
                        @for button in controls(row) { (control(button, row)) }
                    }
                }
            }
            (steps(task))
            // The Changes tab has its own buttons for an approval.
            @for open_ask in task.asks.iter().filter(|open_ask| !is_review || open_ask.heads.is_empty()) { (ask_card::card(cx, open_ask, None)) }
            @if let Some(status_note) = note {
                p #standing.callout.good[row.state == State::Done] { (prose(&status_note)) }
            }
            (tabs(task, tab))
            div #body.columns[has_details] {
                div.panel {
                    @match tab {
                        Tab::Conversation => (conversation(cx, task)),
                        Tab::Review(diff) => (diff_review::review(cx, task, diff.as_ref())),
                        Tab::Checks(run) => (checks(cx, task, *run)),
                        Tab::Turns => (turns_tab::turns(cx, task)),
                        Tab::Findings => (findings(cx, task)),
                        Tab::Timeline(events) => (timeline(cx, events)),
                        Tab::Terminal => (terminal(cx, task)),
                    }
                }
                @if has_details { (details(cx, task)) }
            }
        }
    };
    cx.page(&format!("{} {}", row.id, text::subject(&row.title)), NavItem::Other, main)
}

/// The button that starts a preview, or its links.
fn preview(task: &TaskView) -> Markup {
    let route = format!("/v1/tasks/{}/preview", task.row.id);
    let heads = task.row.repos.iter().filter_map(|repo| repo.head.as_ref());
    let is_current = task.preview.as_ref().is_some_and(|preview| heads.eq(&preview.heads));
    html! {
        span #preview.buttons {
            @if !is_current { button.button type="button" data-preview=(route) { "Try it" } }
            @if let Some(preview) = &task.preview {
                @for url in &preview.urls {
                    a.button.primary href=(url) target="_blank" rel="noopener noreferrer" {
                        "Open the preview" @if !is_current { " of " (text::commits(&preview.heads)) }
                    }
                }
                (PostButton { route: Some(format!("{route}/stop")), body: "{}".to_owned(), class: "quiet", ..PostButton::default() }.button("Stop it"))
            }
        }
    }
}

fn steps(task: &TaskView) -> Markup {
    let (passed, current) = progress(task);
    html! {
        ol #steps class=(class_name(ColourRole::of(task.row.state))) aria-label={ "The flow " (task.row.flow) } {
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
        ("/turns", "Turns", matches!(tab, Tab::Turns), task.turns.len() > 1),
        ("/findings", "Findings", matches!(tab, Tab::Findings), !task.findings.is_empty()),
        ("/timeline", "Timeline", matches!(tab, Tab::Timeline(_)), true),
    ];
    let tabs = tabs.into_iter().filter(|&(.., is_current, has_content)| is_current || has_content);
    html! {
        nav #tabs aria-label="Parts of the task" {
            @for (path, name, is_current, _) in tabs {
                a href={ "/tasks/" (task.row.id) (path) } aria-current=[is_current.then_some("page")] {
                    (name) @if path == "/findings" && open > 0 { span.count { (open) } }
                }
            }
        }
    }
}

/// An empty log, which a script fills. A new `key` makes the script start again.
fn log(key: &str, task: TaskId, query: &str, label: &str) -> Markup {
    html! {
        div.log id={ "log-" (key) } role="log" aria-live="off" aria-label=(label) tabindex="0" data-keep
            data-log={ "/parts/" (task) "/log?follow=true" (query) } data-tail=(LOG_TAIL) {}
    }
}

fn conversation(cx: &PageContext, task: &TaskView) -> Markup {
    let id = task.row.id;
    let label = "A message for the agent";
    let send = PostButton::of(&Action::Send { task: id, text: String::new(), urgent: false });
    html! {
        @if task.runs.is_empty() {
            div #prompt.log { p.piece.message { (text::printable(&task.prompt)) } }
        } @else {
            (log(if task.row.state.is_final() { "over" } else { "live" }, id, "", "The conversation"))
        }
        @if cx.may_act && !task.row.state.is_final() {
            div #steer.composer data-scope {
                textarea rows="1" aria-label=(label) placeholder=(label) data-save={ "message " (id) } {}
                (PostButton { text: Some("text"), needs_text: true, ..send }.button("Send"))
            }
        } @else if cx.may_act {
            @let label = "Reply, to start a new task that continues this conversation";
            @let body = serde_json::json!({"follow_up": id}).to_string();
            div #follow-up.composer data-scope {
                textarea rows="1" aria-label=(label) placeholder=(label) data-save={ "message " (id) } {}
                (PostButton { route: Some("/v1/tasks".to_owned()), body, text: Some("prompt"), needs_text: true, ..PostButton::default() }.button("Follow up"))
            }
        }
    }
}

fn checks(cx: &PageContext, task: &TaskView, chosen: Option<RunId>) -> Markup {
    let runs: Vec<&RunView> = script_runs(task).collect();
    let Some(shown) = runs.iter().find(|run| Some(run.id) == chosen).or(runs.last()) else {
        let about = html! {
            @match &task.check {
                Some(check) => p { code { (text::printable(check)) } " runs when the work is done." },
                None => p { "This task has none." },
            }
        };
        return empty("No check has run", about);
    };
    html! {
        nav #runs.chips aria-label="Runs" {
            @for run in runs.iter().rev().take(30) {
                a href={ "?run=" (run.id) } aria-current=[(run.id == shown.id).then_some("true")] {
                    span class={ "dot " (class_name(ColourRole::of_outcome(run.outcome.as_deref()))) } {}
                    (run.step) " " span { (run.outcome.as_deref().unwrap_or("running")) ", " (cx.age(run.started_at)) " ago" }
                }
            }
        }
        p #outcome class=(class_name(ColourRole::of_outcome(shown.outcome.as_deref()))) data-failed[shown.exit_code.is_some_and(|code| code != 0)] {
            (prose(&describe_script(shown, &task.row.repos, cx.now)))
        }
        (log(&shown.id.to_string(), task.row.id, &format!("&run={}", shown.id), "The check's output"))
    }
}

fn findings(cx: &PageContext, task: &TaskView) -> Markup {
    html! {
        @for each in crate::sorted_findings(task) { (finding(each, cx.may_act.then_some(task.row.id))) }
        @if task.findings.is_empty() { (empty("No findings", html! { p { "A reviewer's findings, and your comments on lines, are kept here." } })) }
    }
}

fn timeline(cx: &PageContext, events: &[Event]) -> Markup {
    html! {
        ol #timeline reversed {
            @for event in events.iter().rev().filter(|event| !is_redundant(&event.kind)) {
                @let (event_tone, description) = describe_event(&event.kind);
                li id={ "event-" (event.seq) } {
                    time { (cx.local_time(event.at)) }
                    span class={ "dot " (class_name(event_tone)) } {}
                    span { (prose(&description)) }
                }
            }
        }
    }
}

fn terminal(cx: &PageContext, task: &TaskView) -> Markup {
    let keys = [
        ("Esc", "\x1b"),
        ("Tab", "\t"),
        ("Shift-Tab", "\x1b[Z"),
        ("↑", "\x1b[A"),
        ("↓", "\x1b[B"),
        ("←", "\x1b[D"),
        ("→", "\x1b[C"),
        ("Backspace", "\x7f"),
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
            data-terminal=(route) data-types[cx.may_act] {}
        @if cx.may_act {
            div #keys.buttons { @for (name, data) in keys {
                button.button type="button" data-keys=(serde_json::json!(data)) { (name) }
            } }
            div #typing.composer {
                textarea rows="1" aria-label="Text to type" placeholder="Type on the screen itself, or here" autocapitalize="off" data-save={ "keys " (task.row.id) } {}
                button #type.button type="button" { "Type" }
            }
        }
    }
}
