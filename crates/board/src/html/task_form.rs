//! The form for a new task, a new schedule, or editing either.

use std::path::PathBuf;

use crate::RepoNames;
use inspan_core::budget::to_dollars;
use inspan_core::landing::LandMethod;
use inspan_core::text;
use inspan_protocol::board::NewTaskChoices;
use inspan_protocol::view::ScheduleView;
use inspan_protocol::view::TaskView;
use maud::{Markup, html};

use crate::form_prefill::FormValues;
use crate::html::PageContext;
use crate::html::components::empty;
use crate::html::layout::NavItem;
use crate::reword_form_errors::FIELDS;

/// How many repositories get a checkbox. The rest are suggested as a path is typed.
const REPOS_SHOWN: usize = 12;

/// What submitting the form does. No field's value can change this.
#[derive(Clone, Copy)]
pub enum FormKind<'a> {
    Task,
    Schedule,
    Edit(&'a TaskView),
    EditSchedule(&'a ScheduleView),
}

pub fn form(cx: &PageContext, catalog: &NewTaskChoices, kind: FormKind) -> String {
    let (title, route, values) = match kind {
        FormKind::Task => ("New task".to_owned(), None, FormValues::default()),
        FormKind::Schedule => ("New schedule".to_owned(), None, FormValues::default()),
        FormKind::Edit(task) => {
            let id = task.row.id;
            (format!("Edit task {id}"), Some(format!("tasks/{id}")), task.into())
        }
        FormKind::EditSchedule(schedule) => {
            let id = schedule.id;
            (
                schedule.goal.as_ref().map_or(format!("Edit schedule {id}"), |goal| {
                    format!("Edit the goal {}", goal.name)
                }),
                Some(format!("schedules/{id}")),
                schedule.into(),
            )
        }
    };
    if !cx.may_act {
        let main = html! { h1 { (title) } (empty("This sign-in may only read", html! {})) };
        return cx.page(&title, NavItem::Other, main);
    }
    let has_started = matches!(kind, FormKind::Edit(task) if task.row.step.is_some());
    let saved_as = |name: &str| format!("{title} {name}");
    let input = |label: &str, hint: &str, name: &str, value: &str| {
        html! {
            label.field {
                span { (label) " " small { (hint) } }
                input name=(name) value=(value) autocapitalize="off" data-save=(saved_as(name));
            }
        }
    };
    let main = html! {
        form #task-form.sheet autocomplete="off" data-edits=[&route] data-fields=(serde_json::json!(FIELDS)) {
            h1 { (title) }
            @if matches!(kind, FormKind::Schedule | FormKind::EditSchedule(_)) {
                div.pair {
                    label.field {
                        span { "Rule " small { "Minute, hour, day, month and weekday; or @daily." } }
                        input.code name="cron" value=(values.rule) required pattern=".*\\S.*" placeholder="30 2 * * mon-fri"
                            autocapitalize="off" data-save=(saved_as("cron"));
                    }
                    (input("Time zone", "Such as Europe/Lisbon. Empty, it is this browser's.", "zone", &values.zone))
                }
            }
            @if let FormKind::EditSchedule(ScheduleView { goal: Some(goal), .. }) = kind {
                div.pair {
                    (input("Metric", "A command that prints a number.", "metric", goal.metric.as_deref().unwrap_or_default()))
                    (input("Target", "", "target", &goal.target.map(|target| target.to_string()).unwrap_or_default()))
                    (input("Weekly budget", "In dollars.", "weekly", &to_dollars(goal.weekly_budget_micro_usd).to_string()))
                    (input("Open tasks", "At most this many.", "open", &goal.max_open.to_string()))
                }
            }
            label.field {
                span { "What should the agent do?" }
                textarea name="prompt" rows="6" required autofocus[!has_started] readonly[has_started] data-save=(saved_as("prompt"))
                    placeholder="Its first line becomes the title."
                // HTML parsers drop the first newline of a textarea.
                { @if route.is_some() { "\n" (values.prompt) } }
            }
            (repos(cx, catalog, &values.repos))
            div.pair {
                (select("Agent", "agent", values.agent.as_deref(), catalog.agents.iter().map(|name| (name.as_str(), None))))
                (select("Flow", "flow", values.flow.as_deref(), catalog.flows.iter().map(|flow| (flow.name.as_str(), flow.description.as_deref()))))
            }
            @if !catalog.pools.is_empty() {
                (select("Runs on", "on", values.pool.as_deref(), catalog.pools.iter().map(|name| (name.as_str(), None))))
            }
            label.field {
                span { "Check " small { "A command that must pass. Empty, it is the repository's." } }
                textarea.code name="check" rows="1" placeholder="cargo test" autocapitalize="off" spellcheck="false" data-save=(saved_as("check"))
                { @if !values.check.is_empty() { "\n" (values.check) } }
            }
            details open[has_started] {
                summary { "Title, budget, base and landing" }
                div.pair {
                    (input("Title", "The commit's subject.", "title", &values.title))
                    (input("Budget", "In dollars.", "budget", &values.budget))
                    (input("Token budget", "", "tokens", &values.tokens))
                    (input("Time limit", "In minutes.", "minutes", &values.minutes))
                    (input("Base", "The branch to land on.", "base", &values.base))
                    (select("Landing", "land", values.land.as_deref(), LandMethod::WORDS.iter().map(|word| (*word, None))))
                }
            }
            @if !has_started { (attachments(&values.attachments)) }
            p #form-error.callout.bad role="alert" hidden data-keep {}
            div.buttons {
                @match kind {
                    FormKind::Task => {
                        button.button.primary { "Add task" }
                        button.button name="paused" { "Save as a draft" }
                        button.button name="lead" title="A lead splits the goal into tasks, and follows them" { "Start a lead" }
                        a.button.quiet href="/schedules/new" { "Add a schedule instead" }
                    },
                    FormKind::Schedule => button.button.primary { "Add schedule" },
                    FormKind::Edit(_) | FormKind::EditSchedule(_) => button.button.primary { "Save" },
                }
                button.button.quiet type="button" data-discard { "Discard" }
            }
        }
    };
    cx.page(&title, NavItem::Other, main)
}

fn attachments(names: &[String]) -> Markup {
    let hint = if names.is_empty() {
        "Up to 20 files, of 10 MiB each."
    } else {
        "New ones replace those below."
    };
    html! {
        label.field {
            span { "Attachments " small { (hint) } }
            input type="file" name="attachments" multiple;
        }
        button #clear-files.button.quiet type="button" { "Remove the chosen files" }
        @if !names.is_empty() {
            div.choices {
                @for name in names { label { input type="checkbox" name="detach" value=(name); "Remove " (name) } }
            }
        }
    }
}

fn repos(cx: &PageContext, catalog: &NewTaskChoices, own: &[PathBuf]) -> Markup {
    let others = catalog.repos.iter().filter(|path| !own.contains(path));
    let shown: Vec<&PathBuf> = own.iter().chain(others).take(REPOS_SHOWN.max(own.len())).collect();
    let names: RepoNames = shown.iter().copied().collect();
    // A repository that first appears in a refresh must not be ticked.
    let ticked = if cx.is_refresh { 0 } else { own.len().max(1) };
    html! {
        fieldset #repos.field {
            legend { "Repositories" }
            div.choices {
                @for (index, path) in shown.iter().enumerate() {
                    label id={ "repo-" (path.display().to_string().replace(char::is_whitespace, "%")) } title=(path.display()) {
                        input type="checkbox" name="repo" value=(path.display()) checked[index < ticked];
                        (names.name(path))
                    }
                }
            }
            input.code name="path" list="known" aria-label="Another repository's path" autocapitalize="off"
                placeholder=(if shown.is_empty() { "/path/to/a/repository" } else { "/path/to/another" });
            datalist #known { @for path in &catalog.repos { option value=(path.display()) {} } }
        }
    }
}

fn select<'a>(
    label: &str,
    name: &str,
    current: Option<&str>,
    options: impl Iterator<Item = (&'a str, Option<&'a str>)> + Clone,
) -> Markup {
    html! {
        label.field {
            span { (label) }
            select name=(name) {
                @if current.is_none_or(|current| options.clone().all(|(value, _)| value != current)) {
                    option value="" { (current.unwrap_or("The usual one")) }
                }
                @for (value, about) in options {
                    option value=(value) selected[current == Some(value)] {
                        (value) @if let Some(about) = about { ": " (text::one_line(about).replace('`', "")) }
                    }
                }
            }
        }
    }
}
