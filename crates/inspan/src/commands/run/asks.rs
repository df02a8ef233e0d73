//! Putting an ask to the person at the terminal, and understanding what they type.

use inspan_core::{AskKind, Choice, Refusal, RefusalKind};
use inspan_protocol::api::Action;
use inspan_protocol::view::AskView;

use crate::out::{self, BOLD, DIM, paint};
use crate::{Context, render};

/// A longer diff is shown on request.
const DIFF_LINES: usize = 400;

/// Prints the question, and for an approval the diff.
pub(super) async fn put(ask: &AskView, cx: &Context) -> Result<(), Refusal> {
    let mut ask = ask.clone();
    if ask.kind == AskKind::Approval {
        cx.out.write(&format!(
            "\n{}\n",
            render::diff::for_approval(&cx.client.diff(ask.task).await?, DIFF_LINES)
        ));
        // The agent's last words have just been printed.
        ask.detail = None;
    }
    ask.choices.clear();
    out::note(&format!("\n{}", render::ask::question(&ask, usize::MAX)));
    Ok(())
}

/// Prompts with the choices.
pub(super) fn offer(ask: &AskView) {
    let numbered =
        ask.choices.iter().enumerate().map(|(index, choice)| format!("[{}] {choice}", index + 1));
    let more = match ask.kind {
        AskKind::Question => "or your own words",
        AskKind::Trust => "",
        AskKind::Approval => "(reject takes a note)",
        _ => "(a note may follow)",
    };
    out::prompt(&format!(
        "{} {} > ",
        paint(BOLD, numbered.collect::<Vec<_>>().join("  ")),
        paint(DIM, more)
    ));
}

/// Whether the ask is done with.
pub(super) async fn answer(ask: &AskView, line: &str, cx: &Context) -> Result<bool, Refusal> {
    if ask.kind == AskKind::Approval && line == "diff" {
        cx.out.write(&format!("{}\n", render::diff::patch(&cx.client.diff(ask.task).await?.diff)));
        return Ok(false);
    }
    let Some((choice, note)) = understand(ask, line) else {
        out::note("Type a choice's number or word.");
        return Ok(false);
    };
    if choice == Choice::Approve.as_str() && note.is_some() {
        out::note(
            "Nothing was approved: no agent would see that note. To ask for a change, reject.",
        );
        return Ok(false);
    }
    if ask.kind == AskKind::Approval && choice == Choice::Reject.as_str() && note.is_none() {
        out::note("Say what should change, as in: reject use a shorter name");
        return Ok(false);
    }
    match cx.client.act(Action::Answer { ask: ask.id, choice, note }).await {
        Err(refusal) if matches!(refusal.kind, RefusalKind::BadInput | RefusalKind::Conflict) => {
            cx.out.refusal(&refusal);
            Ok(refusal.kind == RefusalKind::Conflict)
        }
        answered => answered.map(|_| true),
    }
}

/// The choice and note that a typed line stands for. A choice is given by its number or the start
/// of its word, or as yes or no.
fn understand(ask: &AskView, line: &str) -> Option<(String, Option<String>)> {
    let numbered = |word: &str| ask.choices.get(word.parse::<usize>().ok()?.checked_sub(1)?);
    if ask.kind == AskKind::Question {
        let is_literal = ask.choices.iter().any(|choice| choice == line);
        let several: Option<Vec<&str>> =
            line.split(',').map(|it| Some(numbered(it.trim())?.as_str())).collect();
        let choice =
            several.filter(|_| !is_literal).map_or(line.to_owned(), |choices| choices.join(", "));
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
        // Only a whole word takes a note, so that a sentence such as "a bit long" approves nothing.
        start => {
            numbered(start).or(ask.choices.iter().find(|choice| *choice == start)).or_else(|| {
                let mut matching = ask.choices.iter().filter(|choice| choice.starts_with(start));
                matching.next().filter(|_| matching.next().is_none() && note.is_empty())
            })
        }
    };
    Some((choice?.clone(), Some(note.trim().to_owned()).filter(|note| !note.is_empty())))
}
