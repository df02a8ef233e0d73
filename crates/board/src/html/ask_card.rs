//! An ask's card, with the buttons that answer it.

use crate::{AnswerButton, answer_buttons, cancel_question, join_commits};
use inspan_core::ask::{AskKind, Choice};
use inspan_core::text;
use inspan_protocol::api::Action;
use inspan_protocol::view::AskView;
use maud::{Markup, html};

use crate::html::PageContext;
use crate::html::components::review_link;
use crate::html::components::{PostButton, evidence, prose};
use crate::{RepoNames, ask_place, has_markdown, markdown};

/// `names` is `None` on the task's own page, where the card need not name the task.
pub(crate) fn card(cx: &PageContext, ask: &AskView, names: Option<&RepoNames>) -> Markup {
    let on_board = names.is_some();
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
            @if let Some(names) = names { p.why { (ask_place(ask, names)) } }
            @if ask.takes_text { div.question { (markdown::to_html(&ask.question)) } } @else { p.question { (prose(&ask.question)) } }
            (evidence(&ask.evidence_lines()))
            @if let Some(detail) = crate::ask_detail(ask) { (detail_block(ask, &detail)) }
            (commit_message(cx, ask))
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
    if has_markdown(ask) {
        return html! { div.detail tabindex="0" { (markdown::to_html(detail)) } };
    }
    let start = crate::start_of_interest(ask);
    html! {
        pre.detail tabindex="0" {
            @for (index, line) in detail.split_inclusive('\n').enumerate() {
                @if Some(index) == start { mark { (line) } }
                @else if is_edit && line.starts_with('+') { ins { (line) } }
                @else if is_edit && line.starts_with('-') { del { (line) } }
                @else { (line) }
            }
        }
    }
}

/// The message that an approval lands the work with, which can be edited.
pub(crate) fn commit_message(cx: &PageContext, ask: &AskView) -> Markup {
    let Some(message) = &ask.commit_message else { return html! {} };
    html! {
        details.message {
            summary { "Commit message: " span { (text::title_of(message)) } }
            textarea.code aria-label="Commit message" readonly[!cx.may_act] data-message=(ask.task)
                data-save={ "commit " (ask.task) } id={ "message-" (ask.id) }
            { (text::printable(message)) }
        }
    }
}

fn answer<'a>(ask: &AskView, choice: &str) -> PostButton<'a> {
    PostButton::of(&Action::Answer { ask: ask.id, choice: choice.to_owned(), note: None })
}

/// The cancel button is shown only on the board, since a task's page already has one.
fn answers(ask: &AskView, on_board: bool) -> Markup {
    let choices = answer_buttons(ask);
    let is_approval = ask.kind == AskKind::Approval;
    let is_about_changes = is_approval && !ask.heads.is_empty();
    let takes_note = !is_approval && !ask.takes_text && ask.kind != AskKind::Trust;
    let is_blocked = !ask.is_for_all_tasks
        && matches!(ask.kind, AskKind::Budget | AskKind::Exhausted | AskKind::Stuck);
    let button = |(index, choice): (usize, &AnswerButton)| {
        let class = match index {
            _ if choice.cancels_task => "quiet last",
            0 if ask.heads.is_empty() && ask.kind != AskKind::Question => "primary",
            _ => "",
        };
        let text = (takes_note || ask.takes_text).then_some("note");
        let confirm = choice.cancels_task.then(|| cancel_question(ask.task, ask.open_children));
        if choice.needs_note {
            html! { button.button type="button" data-reveal { (choice.label) "…" } }
        } else if is_about_changes && choice.choice == Choice::Approve.as_str() {
            html! { button.button type="button" data-approve { (choice.label) } }
        } else {
            PostButton { class, text, confirm, ..answer(ask, &choice.choice) }.button(&choice.label)
        }
    };
    let (cancelling, others): (Vec<_>, Vec<_>) =
        choices.iter().enumerate().partition(|(_, choice)| choice.cancels_task);
    // A note for an approval is kept when the work moves, and is shared with the Changes tab.
    let saved_as =
        if is_approval { format!("note {}", ask.task) } else { format!("answer {}", ask.id) };
    let label = match ask.kind {
        _ if ask.takes_text => "Your own answer, or a note to go with your choice",
        AskKind::Approval => "What should change?",
        _ => "A note for the agent, sent with your choice",
    };
    html! {
        div.buttons {
            @if !ask.heads.is_empty() {
                a.button.primary href=(review_link(ask.task, ask.was_sent_back)) { "Review" }
            }
            @for choice in others { (button(choice)) }
            @if ask.takes_text && ask.choices.len() > 1 { button.button.quiet type="button" data-several { "Choose several" } }
            @if is_blocked { a.button.quiet href={ "/tasks/" (ask.task) "/edit" } { (if ask.kind == AskKind::Budget { "Change the budget" } else { "Edit the task" }) } }
            @if takes_note { button.button.quiet type="button" data-reveal { "Add a note" } }
            @if on_board { @for choice in cancelling { (button(choice)) } }
        }
        @if ask.takes_text && ask.choices.len() > 1 {
            div.choices.several {
                @for choice in &ask.choices { label { input type="checkbox" data-option=(choice); (text::one_line(choice)) } }
            }
        }
        div.composer.folded[!ask.takes_text] {
            textarea rows="1" aria-label=(label) placeholder=(label) data-note=(ask.task) data-save=(saved_as) {}
            @if ask.takes_text {
                (PostButton { text: Some("choice"), needs_text: true, ..answer(ask, "") }.button("Answer"))
            }
            @for choice in choices.iter().filter(|choice| choice.needs_note) {
                @if is_about_changes {
                    button.button type="button" data-send-back { (choice.label) }
                } @else {
                    (PostButton { text: Some("note"), needs_text: true, ..answer(ask, &choice.choice) }.button(&choice.label))
                }
            }
        }
    }
}
