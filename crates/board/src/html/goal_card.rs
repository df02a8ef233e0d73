//! A goal's part of its schedule's card: its metric against its landings and cost, and its memory.

use inspan_core::budget::to_dollars;
use inspan_core::delegation::{NoteEdit, NotesOwner};
use inspan_core::goal::Round;
use inspan_core::text;
use inspan_protocol::api::Action;
use inspan_protocol::view::{GoalView, ScheduleView};
use itertools::Itertools;
use maud::{Markup, html};

use crate::html::PageContext;
use crate::html::components::PostButton;
use crate::{goal_spending, goal_standing, markdown, metric_scale, plotted};

/// A chart of few rounds still has room for this many.
const FEWEST_COLUMNS: usize = 6;
const LABELLED_COLUMNS: usize = 8;
const MOST_COLUMNS: usize = 60;

pub(super) fn goal(cx: &PageContext, schedule: &ScheduleView, goal: &GoalView) -> Markup {
    let rounds = &goal.rounds[goal.rounds.len().saturating_sub(MOST_COLUMNS)..];
    let cost = |round: &Round| round.cost_micro_usd.map(to_dollars);
    let day = |round: &Round| cx.zone.to_datetime(round.started_at).strftime("%-d %b").to_string();
    let append = NoteEdit {
        notebook: NotesOwner::Goal(schedule.id),
        text: String::new(),
        append: true,
        was: None,
    };
    html! {
        div.goal {
            @if let Some((lead, question)) = goal.lead.zip(goal.question.as_ref()) {
                p.callout.attention { (text::one_line(question)) " " a href={ "/tasks/" (lead) } { "Answer" } }
            }
            dl.evidence {
                @if let Some(metric) = &goal.metric {
                    dt { "Metric" } dd { (goal_standing(goal)) " " code { (text::command_line(metric)) } }
                }
                dt { "This week" } dd { (goal_spending(goal)) }
                dt { "Open tasks" } dd { "at most " (goal.max_open) }
            }
            @if let Some((first, last)) = rounds.first().zip(rounds.last()) {
                p.dim { "Rounds " (first.number) " to " (last.number) ", from " (day(first)) " to " (day(last)) }
                @if goal.metric.is_some() { (metric_chart(goal, rounds)) }
                (bars("Tasks landed", rounds, |round| Some(round.landed.into()), |count| count.to_string()))
                @if rounds.iter().any(|round| cost(round).is_some()) { (bars("Cost", rounds, cost, text::dollars)) }
            }
            @if !goal.tasks.is_empty() {
                details {
                    summary { "Tasks of its last rounds" }
                    @for task in goal.tasks.iter().rev() {
                        p { a href={ "/tasks/" (task.id) } { (task.id) " " (task.title) } " " span.dim { "round " (task.round) ", " (task.outcome) } }
                    }
                }
            }
            details data-scope {
                summary { "Memory" }
                @if goal.memory.is_empty() { p.dim { "It is empty." } } @else { (markdown::to_html(&goal.memory)) }
                @if cx.may_act {
                    div.composer {
                        textarea rows="1" aria-label="Add to the memory" placeholder="Something for the next lead" data-save={ "memory " (schedule.id) } {}
                        (PostButton { text: Some("text"), needs_text: true, ..PostButton::of(&Action::Notes(append)) }.button("Add"))
                    }
                }
            }
        }
    }
}

fn metric_chart(goal: &GoalView, rounds: &[Round]) -> Markup {
    let (low, high) = metric_scale(goal);
    let height_of = |value: f64| format!("{:.1}", 100.0 * (high - value) / (high - low));
    let points = rounds.iter().enumerate().filter_map(|(index, round)| {
        Some(format!("{} {}", index * 10 + 5, height_of(plotted(goal, round)?.get())))
    });
    let points: Vec<String> = points.collect();
    let marks = html! {
        @if let Some(target) = goal.target {
            path.target d={ "M0 " (height_of(target.get())) "H" (width(rounds)) } {}
        }
        @if !points.is_empty() {
            path.trend d={ "M" (points.join("L")) } {}
            path.points d=(points.iter().map(|point| format!("M{point}h0")).join("")) {}
        }
    };
    let value = |round: &Round| Some(round.metric?.to_string());
    chart("Metric, before each round", rounds, [high, low].map(|end| end.to_string()), value, marks)
}

fn bars(
    title: &str,
    rounds: &[Round],
    amount: impl Fn(&Round) -> Option<f64>,
    format: fn(f64) -> String,
) -> Markup {
    let top = rounds.iter().filter_map(&amount).fold(0.0, f64::max);
    let top = if top > 0.0 { top } else { 1.0 };
    let marks = html! {
        @for (index, round) in rounds.iter().enumerate() {
            @let height = 100.0 * amount(round).unwrap_or(0.0) / top;
            rect.accent x=(index * 10 + 2) width="6" y=(format!("{:.1}", 100.0 - height)) height=(format!("{height:.1}")) {}
        }
    };
    chart(title, rounds, [top, 0.0].map(format), |round| amount(round).map(format), marks)
}

fn width(rounds: &[Round]) -> usize {
    10 * rounds.len().max(FEWEST_COLUMNS)
}

/// All of a goal's charts have the same columns, one for each round.
fn chart(
    title: &str,
    rounds: &[Round],
    scale: [String; 2],
    value: impl Fn(&Round) -> Option<String>,
    marks: Markup,
) -> Markup {
    let describe = |round: &Round| {
        format!("Round {}: {}", round.number, value(round).unwrap_or("unknown".to_owned()))
    };
    html! {
        figure.chart {
            figcaption { h3 { (title) } }
            div.scale aria-hidden="true" { @for end in scale { span { (end) } } }
            svg viewBox={ "0 0 " (width(rounds)) " 100" } preserveAspectRatio="none" role="img"
                aria-label=(rounds.iter().map(describe).join("; "))
            {
                path.grid d={ "M0 0H" (width(rounds)) "M0 100H" (width(rounds)) } {}
                (marks)
                @for (index, round) in rounds.iter().enumerate() {
                    rect.column x=(index * 10) width="10" height="100" { title { (describe(round)) } }
                }
            }
            // A few rounds have room for their values, and many only for a caption.
            @if rounds.len() <= LABELLED_COLUMNS {
                div.values aria-hidden="true" {
                    @for index in 0..width(rounds) / 10 { span { (rounds.get(index).and_then(&value).unwrap_or_default()) } }
                }
            }
        }
    }
}
