//! An ask, answerable where it stands.

use crate::{Reply, cancel_question, replies};
use inspan_core::{AskKind, Choice, text};
use inspan_protocol::api::Action;
use inspan_protocol::view::AskView;
use maud::{Markup, html};

use crate::web::PageContext;
use crate::web::parts::{Post, joined, prose};

/// On its own task's page, it need not name the task.
pub(crate) fn card(frame: &PageContext, ask: &AskView, names_task: bool) -> Markup {
    html! {
        article.ask id={ "ask-" (ask.id) } aria-label={ (ask.kind) " for task " (ask.task) } data-scope
            data-decides=(ask.task) data-commit=(joined(ask.heads.iter()))
        {
            header {
                span.pill.attention { (ask.kind) }
                @if names_task {
                    a href={ "/tasks/" (ask.task) } { span.id { (ask.task) } " " (text::one_line(&ask.title)) }
                }
                (frame.age(ask.opened_at))
            }
            p.question { (prose(&ask.question)) }
            @if let Some(detail) = crate::evidence(ask) { (evidence(ask, &detail)) }
            @if frame.may_act {
                (answers(ask, names_task))
            } @else if !ask.heads.is_empty() {
                div.buttons { a.button href={ "/tasks/" (ask.task) "/review" } { "See the changes" } }
            }
        }
    }
}

fn evidence(ask: &AskView, detail: &str) -> Markup {
    let is_edit = ask.kind == AskKind::Permission
        && detail.lines().all(|it| it.starts_with(['+', '-', '@', ' ']));
    let is_prose = matches!(ask.kind, AskKind::Approval | AskKind::Question);
    html! {
        pre.evidence.words[is_prose] tabindex="0" {
            @for line in detail.split_inclusive('\n') {
                @match line.as_bytes().first().filter(|_| is_edit) {
                    Some(b'+') => ins { (line) },
                    Some(b'-') => del { (line) },
                    _ => (line),
                }
            }
        }
    }
}

fn answer<'a>(ask: &AskView, choice: &str) -> Post<'a> {
    Post::of(&Action::Answer { ask: ask.id, choice: choice.to_owned(), note: None })
}

/// A task's own page has its own way to cancel it.
fn answers(ask: &AskView, offers_cancel: bool) -> Markup {
    let replies = replies(ask);
    let is_approval = ask.kind == AskKind::Approval;
    let is_about_changes = is_approval && !ask.heads.is_empty();
    let takes_note = !is_approval && !ask.takes_text && ask.kind != AskKind::Trust;
    let button = |(index, reply): (usize, &Reply)| {
        let class = match index {
            _ if reply.is_grave => "quiet last",
            0 if ask.heads.is_empty() && ask.kind != AskKind::Question => "primary",
            _ => "",
        };
        let text = (takes_note || ask.takes_text).then_some("note");
        let confirm = reply.is_grave.then(|| cancel_question(ask.task));
        if reply.needs_note {
            html! { button.button type="button" data-reveal { (reply.label) "…" } }
        } else if is_about_changes && reply.choice == Choice::Approve.as_str() {
            html! { button.button type="button" data-approve { (reply.label) } }
        } else {
            Post { class, text, confirm, ..answer(ask, &reply.choice) }.button(&reply.label)
        }
    };
    let (grave, usual): (Vec<_>, Vec<_>) =
        replies.iter().enumerate().partition(|(_, reply)| reply.is_grave);
    let label = match ask.kind {
        _ if ask.takes_text => "Your own answer, or a note to go with your choice",
        AskKind::Approval => "What should change?",
        _ => "A note for the agent, sent with your choice",
    };
    html! {
        div.buttons {
            @if !ask.heads.is_empty() {
                a.button.primary href={ "/tasks/" (ask.task) "/review" } { "Review" }
            }
            @for reply in usual { (button(reply)) }
            @if takes_note { button.button.quiet type="button" data-reveal { "Add a note" } }
            @for reply in grave.into_iter().filter(|_| offers_cancel) { (button(reply)) }
        }
        div.composer.folded[!ask.takes_text] {
            textarea rows="1" aria-label=(label) placeholder=(label) {}
            @if ask.takes_text {
                (Post { text: Some("choice"), needs_text: true, ..answer(ask, "") }.button("Answer"))
            }
            @for reply in replies.iter().filter(|reply| reply.needs_note) {
                @if is_about_changes {
                    button.button type="button" data-send-back { (reply.label) }
                } @else {
                    (Post { text: Some("note"), needs_text: true, ..answer(ask, &reply.choice) }.button(&reply.label))
                }
            }
        }
    }
}
