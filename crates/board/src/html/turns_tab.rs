//! The tab that lists a task's turns, from which it can be rewound.

use inspan_protocol::api::Action;
use inspan_protocol::view::TaskView;
use maud::{Markup, html};

use crate::html::PageContext;
use crate::html::components::{PostButton, empty};
use crate::markdown;

pub(crate) fn turns(cx: &PageContext, task: &TaskView) -> Markup {
    let id = task.row.id;
    if task.turns.is_empty() {
        return empty(
            "No turn has ended",
            html! { p { "Each one is listed here once its work is committed." } },
        );
    }
    let may_rewind = cx.may_act && !task.row.state.is_final();
    let rewind = |turn| PostButton::of(&Action::Rewind { task: id, turn, note: None });
    let label = "A note for the agent to go on with, after a rewind";
    html! {
        div #turns.panel data-scope {
            @if may_rewind {
                div.composer {
                    textarea rows="1" aria-label=(label) placeholder=(label) data-save={ "rewind " (id) } {}
                    @if task.rewound_from.is_some() { (rewind(None).button("Undo the rewind")) }
                }
            }
            @for turn in task.turns.iter().rev() {
                article.finding id={ "turn-" (turn.number) } {
                    header {
                        strong { "Turn " (turn.number) }
                        code { (inspan_core::text::commits(&turn.heads)) }
                        @if turn.current { span.pill.active { "current" } }
                        @if turn.run.is_none() { span.dim { "edits by hand or by setup" } }
                        span.dim { (cx.age(turn.ended_at)) " ago" }
                    }
                    @if let Some(summary) = &turn.summary { (markdown::to_html(summary)) }
                    div.buttons {
                        a.button href={ "/tasks/" (id) "/review?turn=" (turn.number) } { "Its changes" }
                        @if may_rewind && !turn.current {
                            (PostButton { text: Some("note"), ..rewind(Some(turn.number)) }.button(format!("Rewind to turn {}", turn.number)))
                        }
                    }
                }
            }
        }
    }
}
