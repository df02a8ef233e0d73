//! Formats asks.

use inspan_board::{RepoNames, ask_place, has_markdown, start_of_interest};
use inspan_core::ask::AskKind;
use inspan_core::evidence::EvidenceLine;
use inspan_core::text;
use inspan_protocol::view::AskView;
use itertools::Itertools;

use super::markdown;
use super::{age, quoted};
use crate::printer::{ATTENTION, BOLD, DIM, PLAIN, paint};

/// An ask's question, with up to `max_lines` of its detail.
pub(crate) fn question(ask: &AskView, max_lines: usize) -> String {
    let mut lines = vec![paint(ATTENTION, &ask.question)];
    lines.extend(ask.evidence_lines().iter().map(evidence_line));
    if let Some(message) = &ask.commit_message {
        let message = quoted(message, "", PLAIN, max_lines).replace('\n', &format!("\n{:10}", ""));
        lines.push(paint(DIM, format!("{:<10}", "Commit")) + &message);
    }
    lines.extend(ask.detail.as_deref().map(|detail| {
        if has_markdown(ask) {
            markdown(detail, "│ ", max_lines)
        } else {
            // Output that is cut starts where it matters.
            let hidden = detail.lines().count().saturating_sub(max_lines);
            let skipped = start_of_interest(ask).unwrap_or(0).min(hidden);
            let rest: String = detail.split_inclusive('\n').skip(skipped).collect();
            let mark = if skipped > 0 { "…\n" } else { "" };
            quoted(
                &format!("{mark}{rest}"),
                "│ ",
                PLAIN,
                max_lines.saturating_add(mark.lines().count()),
            )
        }
    }));
    if ask.kind == AskKind::Question && !ask.choices.is_empty() {
        let more = if ask.takes_text { "; or your own words" } else { "" };
        lines.push(paint(PLAIN, format!("Options: {}{more}", ask.choices.join(", "))));
    }
    lines.join("\n")
}

pub(crate) fn evidence_line(line: &EvidenceLine) -> String {
    let style = if line.is_warning { ATTENTION } else { PLAIN };
    paint(DIM, format!("{:<10}", line.label)) + &paint(style, &line.text)
}

pub(crate) fn inbox(asks: &[AskView]) -> String {
    let names: RepoNames = asks.iter().flat_map(|ask| &ask.repos).collect();
    let entry = |ask: &AskView| {
        let about = format!("{}, task {}: {}", ask.kind, ask.task, text::subject(&ask.title));
        let heading = format!(
            "{} {} {}",
            paint(BOLD, format!("{:<4}", ask.id)),
            paint(PLAIN, about),
            paint(DIM, format!("({} · {} ago)", ask_place(ask, &names), age(ask.opened_at)))
        );
        let body = format!("\n{}\n{}", question(ask, 8), paint(DIM, &ask.remedy));
        heading + &body.replace('\n', "\n     ")
    };
    asks.iter().map(entry).join("\n\n")
}
