//! The form for a new task, a new schedule, or editing a draft.

use std::path::Path;

use crate::file_name;
use inspan_core::text;
use inspan_protocol::board::Catalog;
use inspan_protocol::view::TaskView;
use maud::{Markup, html};

use crate::web::PageContext;
use crate::web::components::empty;
use crate::web::layout::NavItem;

/// How many repositories get a checkbox. The rest are suggested as a path is typed.
const REPOS_SHOWN: usize = 12;

/// What submitting the form does. No field's value can change this.
#[derive(Clone, Copy)]
pub enum FormKind<'a> {
    Task,
    Schedule,
    Edit(&'a TaskView),
}

pub fn form(cx: &PageContext, catalog: &Catalog, kind: FormKind) -> String {
    let (title, draft) = match kind {
        FormKind::Task => ("New task".to_owned(), None),
        FormKind::Schedule => ("New schedule".to_owned(), None),
        FormKind::Edit(task) => (format!("Edit task {}", task.row.id), Some(task)),
    };
    if !cx.may_act {
        let main = html! { h1 { (title) } (empty("This sign-in may only read", html! {})) };
        return cx.page(&title, NavItem::Other, main);
    }
    let (agent, flow) = draft.map(|task| (task.row.agent.as_str(), task.row.flow.as_str())).unzip();
    let main = html! {
        form #task-form.sheet autocomplete="off" data-edits=[draft.map(|task| task.row.id)] {
            h1 { (title) }
            @if matches!(kind, FormKind::Schedule) {
                label.field {
                    span { "Rule " small { "Minute, hour, day, month and weekday; or @daily." } }
                    input.code name="cron" required pattern=".*\\S.*" placeholder="30 2 * * mon-fri" autocapitalize="off";
                }
            }
            label.field {
                span { "What should the agent do?" }
                textarea name="prompt" rows="6" required autofocus
                    placeholder="Its first line becomes the title, and the subject of the commit."
                // HTML parsers drop the first newline of a textarea.
                { @if let Some(task) = draft { "\n" (text::printable(&task.prompt)) } }
            }
            (repos(cx, catalog, draft))
            div.pair {
                (select("Agent", "agent", agent, catalog.agents.iter().map(|name| (name.as_str(), None))))
                (select("Flow", "flow", flow, catalog.flows.iter().map(|flow| (flow.name.as_str(), flow.description.as_deref()))))
            }
            @if !catalog.pools.is_empty() {
                (select("Runs on", "on", draft.and_then(|task| task.row.pool.as_deref()), catalog.pools.iter().map(|name| (name.as_str(), None))))
            }
            label.field {
                span { "Check " small { "A command that must pass. Empty, it is the repository's." } }
                textarea.code name="check" rows="1" placeholder="cargo test" autocapitalize="off" spellcheck="false"
                { @if let Some(check) = draft.and_then(|task| task.check.as_deref()) { "\n" (text::printable(check)) } }
            }
            label.field {
                span { "Attachments " small { (attachments_hint(draft)) } }
                input type="file" name="attachments" multiple;
            }
            p #form-error.callout.bad role="alert" hidden data-keep {}
            div.buttons {
                @match kind {
                    FormKind::Task => {
                        button.button.primary { "Add task" }
                        button.button name="paused" { "Save as a draft" }
                        a.button.quiet href="/schedules/new" { "Add a schedule instead" }
                    },
                    FormKind::Schedule => button.button.primary { "Add schedule" },
                    FormKind::Edit(_) => button.button.primary { "Save" },
                }
                a.button.quiet href="/" { "Back" }
            }
        }
    };
    cx.page(&title, NavItem::Other, main)
}

fn attachments_hint(draft: Option<&TaskView>) -> String {
    let names: Vec<String> =
        draft.iter().flat_map(|task| &task.attachments).map(|path| file_name(path)).collect();
    if names.is_empty() {
        "Up to 20 files, of 10 MiB each.".to_owned()
    } else {
        format!("New ones replace {}.", text::listing(&names))
    }
}

fn repos(cx: &PageContext, catalog: &Catalog, draft: Option<&TaskView>) -> Markup {
    let own: Vec<&Path> =
        draft.iter().flat_map(|task| &task.row.repos).map(|repo| repo.path.as_path()).collect();
    let others = catalog.repos.iter().map(AsRef::as_ref).filter(|path| !own.contains(path));
    let shown: Vec<&Path> =
        own.iter().copied().chain(others).take(REPOS_SHOWN.max(own.len())).collect();
    // A repository that first appears in a refresh must not be ticked.
    let ticked = if cx.is_refresh { 0 } else { own.len().max(1) };
    html! {
        fieldset #repos.field {
            legend { "Repositories" }
            div.choices {
                @for (index, path) in shown.iter().enumerate() {
                    label id={ "repo-" (path.display().to_string().replace(char::is_whitespace, "%")) } title=(path.display()) {
                        input type="checkbox" name="repo" value=(path.display()) checked[index < ticked];
                        (file_name(path))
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
