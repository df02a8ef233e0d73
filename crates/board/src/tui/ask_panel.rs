//! Draws an ask, and handles the keys that answer it.

use crate::{AnswerButton, ColourRole, answer_buttons, cancel_question};
use inspan_core::ask::{AskKind, Choice};
use inspan_core::evidence::EvidenceLine;
use inspan_core::text;
use inspan_protocol::api::Action;
use inspan_protocol::view::AskView;

use super::canvas::markdown;
use crate::tui::accidental_answer_guard::key_name;
use crate::tui::canvas::{Line, labelled, pack, wrap};
use crate::tui::key_event::Key;
use crate::tui::screen::EventResult;
use crate::tui::{ApiRequest, dialog};

const LABEL_WIDTH: usize = 10;

/// The question, its detail and the choices. The detail is cut to fit in `height` lines, and `rest`
/// then says where to see all of it.
pub(crate) fn lines(
    is_waiting: bool,
    ask: &AskView,
    width: usize,
    height: usize,
    rest: &str,
) -> Vec<Line> {
    let mut lines = match ask.kind {
        AskKind::Question if ask.takes_text => markdown(&ask.question, width),
        _ => wrap(ColourRole::Strong, &ask.question, width),
    };
    let digit = |index: usize| char::from_digit(index as u32 + 1, 10);
    let buttons =
        answer_buttons(ask).into_iter().enumerate().map(|(index, choice)| match digit(index) {
            Some(digit) => Line::default().button(
                Key::Char(digit),
                &key_name(digit, is_waiting),
                &choice.label,
            ),
            None => Line::of(ColourRole::Plain, choice.label),
        });
    let has_several = ask.takes_text && ask.choices.len() > 1;
    let more = [
        (!ask.heads.is_empty())
            .then(|| Line::default().button(Key::Char('d'), "[d]", "Review the changes")),
        ask.takes_text.then(|| Line::default().button(Key::Char('t'), "[t]", "Your own answer")),
        has_several.then(|| Line::default().button(Key::Char('+'), "[+]", "Several")),
    ];
    let buttons = pack(more.into_iter().flatten().chain(buttons), "  ", width);
    let mut detail_lines = detail_lines(ask, width.saturating_sub(2));
    let room = height.saturating_sub(lines.len() + buttons.len()).max(1);
    if detail_lines.len() > room {
        let before = crate::start_of_interest(ask).map_or(0, |start| {
            let detail = crate::ask_detail(ask).unwrap_or_default();
            let rows = |line| wrap(ColourRole::Plain, line, width.saturating_sub(2)).len();
            detail.lines().take(start).map(rows).sum()
        });
        let hidden = text::count(detail_lines.len() + 1 - room, "more line");
        detail_lines.drain(..before.min(detail_lines.len() + 1 - room));
        detail_lines.truncate(room - 1);
        detail_lines.push(Line::of(ColourRole::Attention, format!("… {hidden}; {rest}")));
    }
    lines.extend(detail_lines.into_iter().map(|line| Line::of(ColourRole::Dim, "│ ").then(line)));
    lines.into_iter().chain(buttons).collect()
}

fn detail_lines(ask: &AskView, width: usize) -> Vec<Line> {
    let colour = |line: &str| match (ask.kind, line.as_bytes().first()) {
        (AskKind::Permission, Some(b'+')) => ColourRole::Good,
        (AskKind::Permission, Some(b'-')) => ColourRole::Bad,
        _ => ColourRole::Plain,
    };
    let detail = crate::ask_detail(ask).unwrap_or_default();
    let mut lines = evidence_lines(&ask.evidence_lines(), width);
    if let Some(message) = &ask.commit_message {
        lines.extend(labelled(
            "Commit",
            LABEL_WIDTH,
            wrap(ColourRole::Plain, message, width.saturating_sub(LABEL_WIDTH)),
        ));
    }
    if crate::has_markdown(ask) {
        lines.extend(markdown(&detail, width));
    } else {
        lines.extend(detail.lines().flat_map(|line| wrap(colour(line), line, width)));
    }
    lines
}

pub(crate) fn evidence_lines(evidence: &[EvidenceLine], width: usize) -> Vec<Line> {
    let draw = |line: &EvidenceLine| {
        let colour = if line.is_warning { ColourRole::Attention } else { ColourRole::Plain };
        labelled(
            line.label,
            LABEL_WIDTH,
            wrap(colour, &line.text, width.saturating_sub(LABEL_WIDTH)),
        )
    };
    evidence.iter().flat_map(draw).collect()
}

/// The choice that a key stands for.
pub(crate) fn choice_for(ask: &AskView, key: Key) -> Option<AnswerButton> {
    let mut choices = answer_buttons(ask).into_iter();
    let is_refusal =
        |choice: &AnswerButton| choice.needs_note || choice.choice == Choice::Deny.as_str();
    match key {
        Key::Char(digit @ '1'..='9') => choices.nth(digit as usize - '1' as usize),
        Key::Char('y') if ask.kind != AskKind::Question => choices.next(),
        Key::Char('n') if ask.kind != AskKind::Question => choices.find(is_refusal),
        _ => None,
    }
}

pub(crate) fn key(ask: &AskView, key: Key) -> EventResult {
    let id = ask.id;
    let answer =
        move |choice: &str, note| Action::Answer { ask: id, choice: choice.to_owned(), note };
    if key == Key::Char('t') && ask.takes_text {
        return dialog::prompt(format!("answer {id}"), ask.question.clone(), move |text| {
            (!text.is_empty()).then(|| answer(&text, None))
        });
    }
    if key == Key::Char('+') && ask.takes_text {
        let choices = ask.choices.clone();
        return dialog::prompt(
            format!("choices {id}"),
            "The numbers of your choices, such as 1 3".to_owned(),
            move |text| {
                let digits = text.chars().filter_map(|c| c.to_digit(10));
                let chosen: Option<Vec<&str>> = digits
                    .map(|digit| Some(choices.get((digit as usize).checked_sub(1)?)?.as_str()))
                    .collect();
                chosen
                    .filter(|chosen| !chosen.is_empty())
                    .map(|chosen| answer(&chosen.join(", "), None))
            },
        );
    }
    match choice_for(ask, key) {
        None => EventResult::Unhandled,
        Some(choice) if choice.cancels_task => dialog::confirm(
            cancel_question(ask.task, ask.open_children),
            ApiRequest::Act(answer(&choice.choice, None)),
        ),
        Some(choice) if choice.needs_note || key == Key::Char('n') => {
            let title = if choice.needs_note {
                "What should change?"
            } else {
                "Deny it. What should the agent do instead?"
            };
            dialog::prompt(format!("note {}", ask.task), title.to_owned(), move |note| {
                let note = Some(note).filter(|note| !note.is_empty());
                (note.is_some() || !choice.needs_note).then(|| answer(&choice.choice, note))
            })
        }
        Some(choice) => EventResult::act(answer(&choice.choice, None)),
    }
}
