//! The page that lists the schedules.

use inspan_core::text;
use inspan_protocol::api::ScheduleAction;
use inspan_protocol::view::ScheduleView;

use maud::{Markup, html};

use crate::goal_status;
use crate::html::PageContext;
use crate::html::components::{PostButton, empty, sentence};
use crate::html::layout::NavItem;

pub fn schedules(cx: &PageContext, schedules: &[ScheduleView]) -> String {
    let none = html! {
        p { "A schedule adds a task again and again: every night, say, or each Monday." }
        @if cx.may_act { a.button href="/schedules/new" { "Add a task that repeats" } }
    };
    let main = html! {
        h1 { "Schedules" }
        @for schedule in schedules { (card(cx, schedule)) }
        @if schedules.is_empty() { (empty("No schedules", none)) }
        @else if cx.may_act { div.buttons { a.button href="/schedules/new" { "Add a task that repeats" } } }
    };
    cx.page("Schedules", NavItem::Schedules, main)
}

fn card(cx: &PageContext, schedule: &ScheduleView) -> Markup {
    let post = |verb: ScheduleAction| PostButton {
        route: Some(verb.route(schedule.id)),
        body: "{}".to_owned(),
        ..PostButton::default()
    };
    let repos =
        text::join(schedule.repos.iter().map(|repo| text::one_line(&repo.to_string_lossy())), ", ");
    let status = schedule.goal.as_ref().map(|goal| sentence(&goal_status(schedule, goal)));
    let confirm = Some(crate::removal_question(schedule));
    html! {
        article.schedule id={ "schedule-" (schedule.id) } {
            div {
                h2 { (text::subject(&schedule.title)) }
                p.dim {
                    code { (text::one_line(&schedule.cron)) } " "
                    (schedule.rule_in_words.as_deref().unwrap_or_default())
                    @if let Some(zone) = &schedule.zone { " (" (zone) ")" }
                    " · " (repos) " · " (text::one_line(&schedule.agent))
                }
                @if schedule.prompt.trim() != schedule.title { p.words.prompt { (text::printable(&text::head(&schedule.prompt, 4 << 10))) } }
                p {
                    @match &schedule.next_in_words {
                        Some(_) if status.is_some() => span.pill.active { (status.as_deref().unwrap_or_default().trim_end_matches('.')) },
                        Some(next) => span.pill.active { "Next " (next) },
                        None => span.pill { "Paused" },
                    }
                    @if let Some(task) = schedule.last_task { " Last added " a href={ "/tasks/" (task) } { "task " (task) } "." }
                    @if let Some(why) = &schedule.skipped { " " span.attention { "Its last firing was skipped: " (why) "." } }
                }
                @if let Some(goal) = &schedule.goal { (crate::html::goal_card::goal(cx, schedule, goal)) }
            }
            @if cx.may_act {
                div.buttons {
                    (post(ScheduleAction::Run).button("Run now"))
                    @if schedule.paused { (post(ScheduleAction::Resume).button("Resume")) } @else { (post(ScheduleAction::Pause).button("Pause")) }
                    a.button href={ "/schedules/" (schedule.id) "/edit" } { "Edit" }
                    (PostButton { class: "quiet", confirm, ..post(ScheduleAction::Remove) }.button("Remove"))
                }
            }
        }
    }
}
