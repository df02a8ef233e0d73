//! An ask's card, with the buttons that answer it.

use crate::{AnswerButton, answer_buttons, cancel_question, join_commits};
use inspan_core::{AskKind, Choice, text};
use inspan_protocol::api::Action;
use inspan_protocol::view::AskView;
use maud::{Markup, html};

use crate::web::PageContext;
use crate::web::components::{Post, evidence, prose};

/// `on_board` is false on the task's own page, where the card need not name the task.
pub(crate) fn card(cx: &PageContext, ask: &AskView, on_board: bool) -> Markup {
    html! {
        article.ask id={ "ask-" (ask.id) } aria-label={ (ask.kind) " for task " (ask.task) } data-scope
            data-decides=(ask.task) data-commit=(join_commits(&ask.heads))
        {
            header {
                span.pill.attention { (ask.kind) }
                @if on_board {
                    a href={ "/tasks/" (ask.task) } { span.id { (ask.task) } " " (text::one_line(&ask.title)) }
                }
                (cx.age(ask.opened_at))
            }
            p.question { (prose(&ask.question)) }
            (evidence(&ask.evidence_lines()))
            @if let Some(detail) = crate::ask_detail(ask) { (detail_block(ask, &detail)) }
            @if cx.may_act {
                (answers(ask, on_board))
            } @else if !ask.heads.is_empty() {
                div.buttons { a.button href={ "/tasks/" (ask.task) "/review" } { "See the changes" } }
            }
        }
    }
}

fn detail_block(ask: &AskView, detail: &str) -> Markup {
    let is_edit = ask.kind == AskKind::Permission
        && detail.lines().all(|line| line.starts_with(['+', '-', '@', ' ']));
    let is_prose = matches!(ask.kind, AskKind::Approval | AskKind::Question);
    html! {
        pre.detail_block.words[is_prose] tabindex="0" {
            @for line in detail.split_inclusive('\n') {
                @if is_edit && line.starts_with('+') { ins { (line) } }
                @else if is_edit && line.starts_with('-') { del { (line) } }
                @else { (line) }
            }
        }
    }
}

fn answer<'a>(ask: &AskView, choice: &str) -> Post<'a> {
    Post::of(&Action::Answer { ask: ask.id, choice: choice.to_owned(), note: None })
}

/// The cancel button is shown only on the board, since a task's page already has one.
fn answers(ask: &AskView, on_board: bool) -> Markup {
    let choices = answer_buttons(ask);
    let is_approval = ask.kind == AskKind::Approval;
    let is_about_changes = is_approval && !ask.heads.is_empty();
    let takes_note = !is_approval && !ask.takes_text && ask.kind != AskKind::Trust;
    let button = |(index, choice): (usize, &AnswerButton)| {
        let class = match index {
            _ if choice.cancels_task => "quiet last",
            0 if ask.heads.is_empty() && ask.kind != AskKind::Question => "primary",
            _ => "",
        };
        let text = (takes_note || ask.takes_text).then_some("note");
        let confirm = choice.cancels_task.then(|| cancel_question(ask.task));
        if choice.needs_note {
            html! { button.button type="button" data-reveal { (choice.label) "…" } }
        } else if is_about_changes && choice.choice == Choice::Approve.as_str() {
            html! { button.button type="button" data-approve { (choice.label) } }
        } else {
            Post { class, text, confirm, ..answer(ask, &choice.choice) }.button(&choice.label)
        }
    };
    let (cancelling, others): (Vec<_>, Vec<_>) =
        choices.iter().enumerate().partition(|(_, choice)| choice.cancels_task);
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
            @for choice in others { (button(choice)) }
            @if takes_note { button.button.quiet type="button" data-reveal { "Add a note" } }
            @if on_board { @for choice in cancelling { (button(choice)) } }
        }
        div.composer.folded[!ask.takes_text] {
            textarea rows="1" aria-label=(label) placeholder=(label) {}
            @if ask.takes_text {
                (Post { text: Some("choice"), needs_text: true, ..answer(ask, "") }.button("Answer"))
            }
            @for choice in choices.iter().filter(|choice| choice.needs_note) {
                @if is_about_changes {
                    button.button type="button" data-send-back { (choice.label) }
                } @else {
                    (Post { text: Some("note"), needs_text: true, ..answer(ask, &choice.choice) }.button(&choice.label))
                }
            }
        }
    }
}
