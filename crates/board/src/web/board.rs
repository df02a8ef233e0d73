//! The front page: what needs you, and then everything else.

use crate::{Control, file_name, standing};
use inspan_core::text;
use inspan_protocol::api::Action;
use inspan_protocol::board::{Board, BoardQuery, BoardRow, Group, Section};
use maud::{Markup, html};

use crate::web::frame::Area;
use crate::web::parts::{Icon, Post, control, empty, explained, prose, word};
use crate::web::{PageContext, ask};

pub fn board(frame: &PageContext, query: &BoardQuery, board: &Board) -> String {
    let is_filtered = query.section.is_some() || !query.search.is_empty();
    let main = html! {
        h1.unseen { "Board" }
        @if let Some(trouble) = &board.trouble {
            p #trouble.callout.bad { (explained(trouble)) }
        }
        @if board.groups.is_empty() && !is_filtered {
            (welcome(frame))
        } @else {
            (inbox(frame, query, board))
            section #tasks aria-labelledby="tasks-heading" {
                div.toolbar {
                    h2 #tasks-heading { "Tasks" }
                    form #search role="search" action="/" {
                        input type="search" name="search" value=(query.search) placeholder="Search"
                            aria-label="Search tasks" aria-keyshortcuts="/" autocomplete="off";
                    }
                }
                (filters(query, board))
                @for it in &board.groups { (group(frame, query, it)) }
                @if board.groups.is_empty() {
                    (empty("No task matches", html! { a.button href="/" { "Show every task" } }))
                }
            }
        }
    };
    frame.page("Board", Area::Board, main)
}

fn link(query: &BoardQuery) -> String {
    format!("/?{}", serde_urlencoded::to_string(query).unwrap_or_default())
}

fn welcome(frame: &PageContext) -> Markup {
    let more = html! {
        p { "Each task gets an agent and a worktree of its own, and comes back to you only for decisions." }
        @if frame.may_act {
            a.button.primary href="/new" { (Icon::Plus) "Add the first task" }
            p { "Or, in any repository:" br; code { "inspan add \"fix the date parser\" --check \"cargo test\"" } }
        }
    };
    empty("No tasks yet", more)
}

fn inbox(frame: &PageContext, query: &BoardQuery, board: &Board) -> Markup {
    let running = board.counts.get(&Section::Running).map(|count| text::count(*count, "task"));
    html! {
        section #inbox aria-labelledby="inbox-heading" {
            @if board.asks.is_empty() {
                div.calm {
                    (Icon::Check)
                    h2 #inbox-heading { "Nothing needs you" }
                    @if let Some(running) = running { p { (running) " at work." } }
                }
            } @else {
                h2 #inbox-heading { "Needs you " span.count { (board.open_asks) } }
                @for it in &board.asks { (ask::card(frame, it, true)) }
                @if board.open_asks > board.asks.len() {
                    a.more href=(link(&query.widened())) { "Show more of the " (board.open_asks) }
                }
            }
        }
    }
}

fn filters(query: &BoardQuery, board: &Board) -> Markup {
    let is_offered = |it: &Section| {
        *it >= Section::Done || board.counts.contains_key(it) || query.section == Some(*it)
    };
    let sections = [None].into_iter().chain(Section::ALL.into_iter().filter(is_offered).map(Some));
    html! {
        nav #filters.chips aria-label="Filter by state" {
            @for section in sections {
                a href={ (link(&BoardQuery { section, limit: None, ..query.clone() })) "#tasks" }
                    aria-current=[(section == query.section).then_some("true")]
                {
                    (section.map_or("All", Section::title))
                    @if let Some(count) = section.and_then(|it| board.counts.get(&it)) { " " span { (count) } }
                }
            }
        }
    }
}

fn group(frame: &PageContext, query: &BoardQuery, group: &Group) -> Markup {
    let (name, rows) = (word(group.section), &group.tasks);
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
                @for (index, it) in rows.iter().enumerate() {
                    li.task.child[it.depth > 0] id={ "task-" (it.task.id) } data-depth=(it.depth.min(3)) {
                        (row(frame, it))
                        @if group.section == Section::Drafts && frame.may_act { (draft_controls(rows, index)) }
                    }
                }
            }
            @if group.has_more { a.more href={ (link(&more)) "#tasks" } { "Show more" } }
        }
    }
}

fn row(frame: &PageContext, BoardRow { task, depth }: &BoardRow) -> Markup {
    let section = Section::of(task.state, task.step.is_some());
    let repos: Vec<String> = task.repos.iter().map(|repo| file_name(&repo.path)).collect();
    let others: Vec<String> = task.overlaps.iter().map(|it| it.task.to_string()).collect();
    html! {
        a href={ "/tasks/" (task.id) } {
            span class={ "dot " (word(section)) } { @if *depth > 0 { span.unseen { (section.title()) } } }
            span.id { (task.id) }
            span.what {
                span.title { (text::subject(&task.title)) }
                span.why {
                    @if *depth == 0 { span.repo { (repos.join(", ")) } }
                    @for label in &task.labels { span.label { (text::subject(label)) } }
                    @if !others.is_empty() { span.label.attention { "same files as " (others.join(", ")) } }
                    @if let Some(standing) = standing(task) { span { (prose(&standing)) } }
                }
            }
            span.facts {
                span.step { (task.step.as_deref().filter(|_| !task.state.is_final()).unwrap_or_default()) }
                span.agent { (text::one_line(&crate::agent_at(task))) }
                (frame.age(task.since))
                span.cost { (task.usage.cost_usd.map(text::dollars).unwrap_or_default()) }
            }
        }
    }
}

fn draft_controls(rows: &[BoardRow], index: usize) -> Markup {
    let id = rows[index].task.id;
    let (above, below) = (index.checked_sub(1).map(|it| &rows[it]), rows.get(index + 1));
    let moves = [
        (Icon::Up, "up", above.map(|it| Action::Move { task: id, before: it.task.id })),
        (Icon::Down, "down", below.map(|it| Action::Move { task: it.task.id, before: id })),
    ];
    html! {
        div.buttons {
            @for (icon, way, action) in moves {
                @let label = format!("Move task {id} {way}");
                @if let Some(action) = action {
                    (Post { class: "quiet square", label: Some(label), ..Post::of(&action) }.button(icon))
                } @else {
                    button.button.quiet.square type="button" disabled aria-label=(label) { (icon) }
                }
            }
            a.button.quiet.square href={ "/tasks/" (id) "/edit" } aria-label={ "Edit task " (id) } title="Edit" { (Icon::Edit) }
            (control(Control::Start, id))
        }
    }
}
