//! Shows an ask in the terminal, and parses the answer that the user types.

use inspan_core::ask::{AskKind, Choice};
use inspan_core::{UserError, UserErrorKind};
use inspan_protocol::api::Action;
use inspan_protocol::view::AskView;
use itertools::Itertools;

use crate::printer::{self, BOLD, DIM, paint};
use crate::{Context, render};

/// A longer diff is shown on request.
const DIFF_LINES: usize = 400;

/// Prints the question, and for an approval the diff.
pub(super) async fn print(ask: &AskView, cx: &Context) -> Result<(), UserError> {
    let mut ask = ask.clone();
    if ask.kind == AskKind::Approval {
        let diff = cx.client.diff(ask.task, Default::default()).await?;
        cx.out.line(&format!("\n{}", render::diff::for_approval(&diff, DIFF_LINES)));
        // The detail is the agent's summary, which the log has just printed.
        ask.detail = None;
    }
    ask.choices.clear();
    printer::note(&format!("\n{}", render::ask::question(&ask, usize::MAX)));
    Ok(())
}

/// Prompts with the choices.
pub(super) fn prompt(ask: &AskView) {
    let choices =
        ask.choices.iter().zip(1..).map(|(choice, n)| format!("[{n}] {choice}")).join("  ");
    let hint = match ask.kind {
        AskKind::Question => "or your own words",
        AskKind::Trust => "",
        AskKind::Approval => "(reject takes a note)",
        _ => "(a note may follow)",
    };
    printer::prompt(&format!("{} {} > ", paint(BOLD, choices), paint(DIM, hint)));
}

/// Sends a typed line as the answer. Returns whether the ask is now closed.
pub(super) async fn answer(ask: &AskView, line: &str, cx: &Context) -> Result<bool, UserError> {
    if ask.kind == AskKind::Approval && line == "diff" {
        cx.out
            .line(&render::diff::patch(&cx.client.diff(ask.task, Default::default()).await?.diff));
        return Ok(false);
    }
    let Some((choice, note)) = parse_answer(ask, line) else {
        printer::note("Type a choice's number or word.");
        return Ok(false);
    };
    let approves = [Choice::Approve, Choice::Confirm, Choice::Waive].map(Choice::as_str);
    if ask.kind == AskKind::Approval && approves.contains(&&*choice) && note.is_some() {
        printer::note(
            "Nothing was approved: no agent would see that note. To ask for a change, reject.",
        );
        return Ok(false);
    }
    if ask.kind == AskKind::Approval && choice == Choice::Reject.as_str() && note.is_none() {
        printer::note("Say what should change, as in: reject use a shorter name");
        return Ok(false);
    }
    match cx.client.act(Action::Answer { ask: ask.id, choice, note }).await {
        Err(user_error)
            if matches!(user_error.kind, UserErrorKind::BadInput | UserErrorKind::Conflict) =>
        {
            cx.out.error(&user_error);
            Ok(user_error.kind == UserErrorKind::Conflict)
        }
        answered => answered.map(|_| true),
    }
}

/// The choice and note that a typed line stands for. A choice is given by its number or the start
/// of its word, or as yes or no.
fn parse_answer(ask: &AskView, line: &str) -> Option<(String, Option<String>)> {
    let numbered = |word: &str| ask.choices.get(word.parse::<usize>().ok()?.checked_sub(1)?);
    if ask.kind == AskKind::Question {
        let is_literal = ask.choices.iter().any(|choice| choice == line);
        let several: Option<Vec<&str>> =
            line.split(',').map(|word| Some(numbered(word.trim())?.as_str())).collect();
        let choice = match several {
            Some(choices) if !is_literal => choices.join(", "),
            _ => line.to_owned(),
        };
        return (!choice.is_empty()).then_some((choice, None));
    }
    let (word, note) = line.split_once(' ').unwrap_or((line, ""));
    let word = word.trim_end_matches([',', ':']).to_lowercase();
    let is_no = |choice: &&String| {
        [Choice::Deny.as_str(), Choice::Reject.as_str()].contains(&choice.as_str())
    };
    let choice = match word.as_str() {
        "" => None,
        "y" | "yes" => ask.choices.first(),
        "n" | "no" => ask.choices.iter().find(is_no),
        // A note may follow only a whole word, so that "a bit long" is not taken for "approve".
        start => {
            let exact = ask.choices.iter().find(|choice| *choice == start);
            let matching = ask.choices.iter().filter(|choice| choice.starts_with(start));
            let abbreviated = if note.is_empty() { matching.exactly_one().ok() } else { None };
            numbered(start).or(exact).or(abbreviated)
        }
    };
    Some((choice?.clone(), Some(note.trim().to_owned()).filter(|note| !note.is_empty())))
}
