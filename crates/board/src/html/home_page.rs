//! The front page: the inbox, and under it the tasks by state.

use crate::{RepoNames, TaskButton, status_note};
use inspan_core::text;
use inspan_protocol::api::Action;
use inspan_protocol::board::{Board, BoardGroup, BoardQuery, BoardRow, Section};
use itertools::Itertools;
use maud::{Markup, html};

use crate::html::components::{Icon, PostButton, class_name, control, empty, explained, prose};
use crate::html::layout::NavItem;
use crate::html::{PageContext, ask_card};

pub fn board(cx: &PageContext, query: &BoardQuery, board: &Board) -> String {
    let is_filtered = query.section.is_some() || !query.search.is_empty();
    let names = RepoNames::of_board(board);
    let main = html! {
        h1.unseen data-after-absence[board.is_after_absence && !is_filtered] { "Board" }
        @if let Some(problem) = &board.problem {
            p #problem.callout.bad { (explained(problem)) }
        }
        @if board.groups.is_empty() && !is_filtered {
            (welcome(cx))
        } @else {
            form #search role="search" action="/" {
                input type="search" name="search" value=(query.search) placeholder="Search asks and tasks"
                    aria-label="Search tasks" aria-keyshortcuts="/" autocomplete="off";
            }
            (inbox(cx, query, board, &names))
            section #tasks aria-labelledby="tasks-heading" {
                h2 #tasks-heading { "Tasks" }
                (filters(query, board))
                @for tasks in &board.groups { (group(cx, query, tasks, &names)) }
                @if board.groups.is_empty() {
                    (empty("No task matches", html! { a.button href="/" { "Show every task" } }))
                }
            }
        }
    };
    cx.page("Board", NavItem::Board, main)
}

fn link(query: &BoardQuery) -> String {
    format!("/?{}", serde_urlencoded::to_string(query).unwrap_or_default())
}

fn welcome(cx: &PageContext) -> Markup {
    let more = html! {
        p { "Each task gets an agent and a worktree of its own, and comes back to you only for decisions." }
        @if cx.may_act {
            a.button.primary href="/new" { (Icon::Plus) "Add the first task" }
            p { "Or, in any repository:" br; code { "inspan add \"fix the date parser\" --check \"cargo test\"" } }
        }
    };
    empty("No tasks yet", more)
}

fn inbox(cx: &PageContext, query: &BoardQuery, board: &Board, names: &RepoNames) -> Markup {
    let running = board.counts.get(&Section::Running).map(|count| text::count(*count, "task"));
    html! {
        section #inbox aria-labelledby="inbox-heading" {
            @if board.open_asks == 0 {
                div.calm {
                    (Icon::Check)
                    h2 #inbox-heading { "Nothing needs you" }
                    @if let Some(running) = running { p { (running) " at work." } }
                }
            } @else {
                h2 #inbox-heading { "Needs you " span.count { (board.open_asks) } }
                @for open_ask in &board.asks { (ask_card::card(cx, open_ask, Some(names))) }
                @if !query.search.is_empty() {
                    p.dim { (board.asks.len()) " shown for this search." }
                } @else if board.open_asks > board.asks.len() {
                    a.more href=(link(&query.widened())) { "Show more of the " (board.open_asks) }
                }
            }
        }
    }
}

fn filters(query: &BoardQuery, board: &Board) -> Markup {
    let is_offered = |section: &Section| {
        *section >= Section::Done
            || board.counts.contains_key(section)
            || query.section == Some(*section)
    };
    let sections = [None].into_iter().chain(Section::ALL.into_iter().filter(is_offered).map(Some));
    html! {
        nav #filters.chips aria-label="Filter by state" {
            @for section in sections {
                a href={ (link(&BoardQuery { section, limit: None, ..query.clone() })) "#tasks" }
                    aria-current=[(section == query.section).then_some("true")]
                {
                    (section.map_or("All", Section::title))
                    @if let Some(count) = section.and_then(|section| board.counts.get(&section)) { " " span { (count) } }
                }
            }
        }
    }
}

fn group(cx: &PageContext, query: &BoardQuery, group: &BoardGroup, names: &RepoNames) -> Markup {
    let name = class_name(group.section);
    let rows = &group.tasks;
    let more = match query.section {
        Some(_) => query.widened(),
        None if group.section >= Section::Done => {
            BoardQuery { section: Some(group.section), ..query.clone() }
        }
        None => BoardQuery { section: Some(group.section), ..query.widened() },
    };
    html! {
        div.group id={ "group-" (name) } {
            h3 { (group.section.title()) }
            ul {
                @for (index, entry) in rows.iter().enumerate() {
                    li.task.child[entry.depth > 0] id={ "task-" (entry.task.id) } data-depth=(entry.depth.min(3)) {
                        (row(cx, entry, names))
                        @if group.section == Section::Drafts && cx.may_act { (draft_controls(rows, index)) }
                    }
                }
            }
            @if group.has_more { a.more href={ (link(&more)) "#tasks" } { "Show more" } }
        }
    }
}

fn row(cx: &PageContext, BoardRow { task, depth }: &BoardRow, names: &RepoNames) -> Markup {
    let section = Section::of(task.state, task.step.is_some());
    let repos = names.list(task.repos.iter().map(|repo| &repo.path));
    let others = task.overlaps.iter().map(|overlap| overlap.task).join(", ");
    html! {
        a href={ "/tasks/" (task.id) } {
            span class={ "dot " (class_name(section)) } { @if *depth > 0 { span.unseen { (section.title()) } } }
            span.id { (task.id) }
            span.what {
                span.title { (text::subject(&task.title)) }
                span.why {
                    @if *depth == 0 { span.repo { (repos) } }
                    @for label in &task.labels { span.label { (text::subject(label)) } }
                    @if !others.is_empty() { span.label.attention { "same files as " (others) } }
                    @if let Some(status_note) = status_note(task) { span { (prose(&status_note)) } }
                }
            }
            span.facts {
                span.step { @if let Some(step) = &task.step { @if !task.state.is_final() { (step) } } }
                span.agent { (text::one_line(&crate::agent_label(task))) }
                (cx.age(task.since))
                span.cost { (task.usage.cost_usd.map(text::dollars).unwrap_or_default()) }
            }
        }
    }
}

fn draft_controls(rows: &[BoardRow], index: usize) -> Markup {
    let id = rows[index].task.id;
    let above = index.checked_sub(1).map(|above| &rows[above]);
    let below = rows.get(index + 1);
    let moves = [
        (Icon::Up, "up", above.map(|other| Action::Move { task: id, before: other.task.id })),
        (Icon::Down, "down", below.map(|other| Action::Move { task: other.task.id, before: id })),
    ];
    html! {
        div.buttons {
            @for (icon, direction, action) in moves {
                @let label = format!("Move task {id} {direction}");
                @if let Some(action) = action {
                    (PostButton { class: "quiet square", label: Some(label), ..PostButton::of(&action) }.button(icon))
                } @else {
                    button.button.quiet.square type="button" disabled aria-label=(label) { (icon) }
                }
            }
            a.button.quiet.square href={ "/tasks/" (id) "/edit" } aria-label={ "Edit task " (id) } title="Edit" { (Icon::Edit) }
            (control(TaskButton::Start, &rows[index].task))
        }
    }
}
