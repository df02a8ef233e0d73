//! The text and the buttons of each message.

use inspan_board::{QuotaMeter, brief_sections, brief_summary};
use inspan_core::ask::{AskKind, Choice};
use inspan_core::text;
use inspan_protocol::api::Brief;
use inspan_protocol::view::AskView;
use jiff::tz::TimeZone;

use super::outbox::TaskNotification;

/// ntfy turns a message of over 4,096 bytes into an attachment, and Telegram refuses one. This leaves
/// room for a link and the buttons.
const TEXT_BYTES: usize = 3_000;
const QUESTION_BYTES: usize = 1_000;
const EVIDENCE_BYTES: usize = 1_200;
/// What is left at least for the notices that go along with an ask.
const OTHERS_BYTES: usize = 300;
const LINE_BYTES: usize = 200;
const LABEL_BYTES: usize = 40;
/// The choices that let something run.
const GRANTS: [Choice; 3] = [Choice::Allow, Choice::Always, Choice::Trust];

/// What a channel can do.
#[derive(Clone, Copy)]
pub(super) struct ChannelFeatures {
    pub(super) buttons: usize,
    pub(super) takes_replies: bool,
}

/// An ask in full, followed by `others`. Also returns the choices that get a button.
pub(super) fn ask(
    ask: &AskView,
    others: &[&TaskNotification],
    can: ChannelFeatures,
) -> (String, Vec<String>) {
    let question = text::visible(&ask.question);
    let mut is_cut = question.len() > QUESTION_BYTES;
    let title = text::subject(&ask.title);
    let mut parts = vec![format!(
        "Task {} ({title}) needs you: {}",
        ask.task,
        text::head(&question, QUESTION_BYTES)
    )];
    let evidence = ask.evidence_lines();
    if !evidence.is_empty() {
        let evidence = evidence.iter().map(|line| format!("{}: {}", line.label, line.text));
        parts.push(lines_within(evidence.collect(), EVIDENCE_BYTES));
    }
    if ask.takes_text && (ask.choices.len() > can.buttons || labels(&ask.choices) != ask.choices) {
        let line =
            |(choice, number): (&String, u32)| format!("{number}. {}", text::one_line(choice));
        parts.push(lines_within(ask.choices.iter().zip(1..).map(line).collect(), EVIDENCE_BYTES));
    }
    if let Some(detail) = ask.detail.as_deref().map(text::visible) {
        // The hints below need a few lines too.
        let room = TEXT_BYTES.saturating_sub(parts.concat().len() + 2 * OTHERS_BYTES);
        is_cut |= detail.len() > room;
        parts.push(text::ends(&detail, room));
    }

    // Nobody should allow what they were not shown.
    let is_unseen = |choice: &String| {
        is_cut && !ask.takes_text && GRANTS.iter().any(|grant| grant.as_str() == choice)
    };
    let choices: Vec<String> =
        ask.choices.iter().filter(|choice| !is_unseen(choice)).take(can.buttons).cloned().collect();
    if ask.choices.iter().any(is_unseen) {
        parts.push("It is too long to show here, so it cannot be allowed from here.".to_owned());
    }
    if let Some(hint) = reply_hint(ask).filter(|_| can.takes_replies) {
        parts.push(hint.to_owned());
    }
    if choices.len() < ask.choices.len() || ask.takes_text && !can.takes_replies {
        parts.push(text::head(&text::one_line(&ask.remedy), LINE_BYTES));
    }
    if !others.is_empty() {
        let room = TEXT_BYTES.saturating_sub(parts.concat().len());
        parts.push(lines_within(lines_of(others), room));
    }
    (parts.join("\n\n"), choices)
}

/// The choice that a reply stands for, with the reply as its note.
pub(super) fn choice_for_reply(ask: &AskView) -> Option<Choice> {
    let is_offered = |choice: &Choice| ask.choices.iter().any(|own| own == choice.as_str());
    let goes_on = (ask.kind == AskKind::Exhausted).then_some(Choice::Continue);
    [Choice::Reject, Choice::Deny, Choice::Retry].into_iter().chain(goes_on).find(is_offered)
}

fn reply_hint(ask: &AskView) -> Option<&'static str> {
    if ask.takes_text {
        return Some("Reply to this message to answer in your own words.");
    }
    Some(match (choice_for_reply(ask)?, ask.kind) {
        (_, AskKind::Approval) => "Reply to this message to send it back with a note.",
        (Choice::Deny, _) => "Reply to this message to deny it with a note.",
        _ => "Reply to this message to let it go on, with a note.",
    })
}

/// Labels that must be cut are numbered, so that they can be told apart.
pub(super) fn labels(choices: &[String]) -> Vec<String> {
    let labels = choices.iter().map(|choice| text::one_line(choice));
    if choices.iter().all(|choice| choice.len() <= LABEL_BYTES) {
        return labels.collect();
    }
    labels
        .zip(1..)
        .map(|(label, number)| format!("{number}. {}", text::head(&label, LABEL_BYTES)))
        .collect()
}

/// One notice as it is, or several with a line each.
pub(super) fn notices(notices: &[&TaskNotification]) -> String {
    if let [only] = notices {
        return only.text.clone();
    }
    let (asks, done): (Vec<&TaskNotification>, Vec<&TaskNotification>) =
        notices.iter().partition(|notice| notice.ask.is_some());
    let counts = [(asks.len(), "to decide"), (done.len(), "done")];
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    let heading = text::join(counts.map(|(count, what)| format!("{count} {what}")), ", ");
    format!("{heading}.\n\n{}", lines_within(lines_of(&[asks, done].concat()), TEXT_BYTES))
}

pub(super) fn brief(brief: &Brief, zone: &TimeZone) -> String {
    let mut lines = vec![brief_summary(brief, zone)];
    lines.extend(brief.quotas.iter().map(|quota| QuotaMeter::new(quota, zone).sentence()));
    for section in brief_sections(brief) {
        lines.push(format!("\n{}:", section.title));
        for entry in section.entries {
            let notes = text::join(entry.notes.iter().map(|(_, note)| note), " ");
            let line = format!("Task {}, {} ({}). {notes}", entry.task, entry.title, entry.facts);
            lines.push(text::head(&text::one_line(&line), 2 * LINE_BYTES));
        }
    }
    lines_within(lines, TEXT_BYTES)
}

fn lines_of(notices: &[&TaskNotification]) -> Vec<String> {
    notices.iter().map(|notice| text::head(&notice.text, LINE_BYTES)).collect()
}

/// The first lines that fit, and how many more there are.
fn lines_within(mut lines: Vec<String>, bytes: usize) -> String {
    let mut used = 0;
    let fitting = lines.iter().take_while(|line| {
        used += line.len() + 1;
        used <= bytes
    });
    let left_out = lines.len() - fitting.count();
    if left_out > 0 {
        lines.truncate(lines.len() - left_out);
        lines.push(format!("… and {left_out} more."));
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const PHONE: ChannelFeatures = ChannelFeatures { buttons: 3, takes_replies: false };

    fn permission(detail: &str) -> AskView {
        let ask = json!({
            "id": "a1", "task": 7, "title": "Fix it", "kind": "permission", "question": "Run this?",
            "detail": detail, "choices": ["allow", "always", "deny"], "remedy": "inspan answer a1",
            "opened_at": "2027-01-01T00:00Z",
        });
        serde_json::from_value(ask).unwrap()
    }

    #[test]
    fn a_command_that_is_shown_whole_can_be_allowed() {
        let (text, choices) = ask(&permission("ls\u{202e}"), &[], PHONE);
        assert_eq!(text, "Task 7 (Fix it) needs you: Run this?\n\nls<U+202E>");
        assert_eq!(choices, ["allow", "always", "deny"]);
    }

    #[test]
    fn a_command_that_is_cut_can_only_be_denied() {
        let (text, choices) = ask(&permission(&"é".repeat(9_000)), &[], PHONE);
        assert_eq!(choices, ["deny"]);
        assert!(text.len() <= TEXT_BYTES && text.ends_with("inspan answer a1"), "{text}");
    }

    #[test]
    fn choices_that_no_button_shows_whole_are_listed() {
        let choices = ["keep", "drop"]
            .map(|verb| format!("Use postgres with the existing schema and {verb} the data"));
        let question = AskView { takes_text: true, choices: choices.to_vec(), ..permission("") };
        let (text, offered) = ask(&question, &[], PHONE);
        assert!(text.contains(&format!("1. {}\n2. {}", choices[0], choices[1])), "{text}");
        assert!(labels(&offered)[1].starts_with("2. Use postgres"));
    }

    #[test]
    fn lines_that_do_not_fit_are_counted() {
        let lines = ["one", "two", "three"].map(str::to_owned).into();
        assert_eq!(lines_within(lines, 8), "one\ntwo\n… and 1 more.");
    }
}
