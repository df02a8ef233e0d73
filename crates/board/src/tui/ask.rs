//! An ask: how it is shown, and the keys that answer it.

use crate::{Reply, Tone, cancel_question, replies};
use inspan_core::{AskKind, Choice, text};
use inspan_protocol::api::Action;
use inspan_protocol::view::AskView;

use crate::tui::Request;
use crate::tui::canvas::{Line, flow, wrap};
use crate::tui::key::Key;
use crate::tui::screen::Next;
use crate::tui::steady::key_name;

/// The question, the evidence and the choices, in `height` lines if the evidence can be cut to fit.
/// `rest` then says where all of it is.
pub(crate) fn lines(
    is_waiting: bool,
    ask: &AskView,
    width: usize,
    height: usize,
    rest: &str,
) -> Vec<Line> {
    let mut lines = wrap(Tone::Strong, &ask.question, width);
    let digit = |index: usize| char::from_digit(index as u32 + 1, 10);
    let buttons = replies(ask).into_iter().enumerate().map(|(index, reply)| match digit(index) {
        Some(digit) => {
            Line::default().button(Key::Char(digit), &key_name(digit, is_waiting), &reply.label)
        }
        None => Line::of(Tone::Plain, reply.label),
    });
    let more = [
        (!ask.heads.is_empty())
            .then(|| Line::default().button(Key::Char('d'), "[d]", "Review the changes")),
        ask.takes_text.then(|| Line::default().button(Key::Char('t'), "[t]", "Your own answer")),
    ];
    let buttons = flow(more.into_iter().flatten().chain(buttons), "  ", width);
    let mut evidence = evidence(ask, width.saturating_sub(2));
    let room = height.saturating_sub(lines.len() + buttons.len()).max(1);
    if evidence.len() > room {
        let cut = evidence.drain(room - 1..).count();
        evidence.push(Line::of(
            Tone::Attention,
            format!("… {}; {rest}", text::count(cut, "more line")),
        ));
    }
    lines.extend(evidence.into_iter().map(|line| Line::of(Tone::Dim, "│ ").then(line)));
    lines.into_iter().chain(buttons).collect()
}

fn evidence(ask: &AskView, width: usize) -> Vec<Line> {
    let detail = crate::evidence(ask);
    let tone =
        |line: &str| match line.as_bytes().first().filter(|_| ask.kind == AskKind::Permission) {
            Some(b'+') => Tone::Good,
            Some(b'-') => Tone::Bad,
            _ => Tone::Plain,
        };
    detail
        .iter()
        .flat_map(|detail| detail.lines())
        .flat_map(|line| wrap(tone(line), line, width))
        .collect()
}

/// The reply that a key stands for.
pub(crate) fn reply_to(ask: &AskView, key: Key) -> Option<Reply> {
    let mut replies = replies(ask).into_iter();
    let refuses = |reply: &Reply| reply.needs_note || reply.choice == Choice::Deny.as_str();
    match key {
        Key::Char(digit @ '1'..='9') => replies.nth(digit as usize - '1' as usize),
        Key::Char('y') if ask.kind != AskKind::Question => replies.next(),
        Key::Char('n') if ask.kind != AskKind::Question => replies.find(refuses),
        _ => None,
    }
}

pub(crate) fn key(ask: &AskView, key: Key) -> Next {
    let id = ask.id;
    let answer =
        move |choice: &str, note| Action::Answer { ask: id, choice: choice.to_owned(), note };
    if key == Key::Char('t') && ask.takes_text {
        return Next::prompt(ask.question.clone(), move |words| {
            (!words.is_empty()).then(|| answer(&words, None))
        });
    }
    match reply_to(ask, key) {
        None => Next::Pass,
        Some(reply) if reply.is_grave => {
            Next::confirm(cancel_question(ask.task), Request::Act(answer(&reply.choice, None)))
        }
        Some(reply) if reply.needs_note || key == Key::Char('n') => {
            let title = if reply.needs_note {
                "What should change?"
            } else {
                "Deny it. What should the agent do instead?"
            };
            Next::prompt(title.to_owned(), move |note| {
                let note = Some(note).filter(|note| !note.is_empty());
                (note.is_some() || !reply.needs_note).then(|| answer(&reply.choice, note))
            })
        }
        Some(reply) => Next::act(answer(&reply.choice, None)),
    }
}
