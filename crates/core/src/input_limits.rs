//! The stated limits on input.

use crate::error::UserError;

pub const TEXT_BYTES: usize = 1 << 20;
pub const TITLE_CHARS: usize = 1_000;
pub const CONFIG_BYTES: usize = 1 << 20;
pub const ATTACHMENTS: usize = 20;
pub const ATTACHMENT_BYTES: u64 = 10 << 20;
/// Messages that wait for one task's agent.
pub(crate) const PENDING_MESSAGES: usize = 100;
/// In one review, whether an agent's or a person's.
pub const FINDINGS: usize = 100;
/// In one flow, with its nested flows expanded.
pub const STEPS: usize = 100;
/// At one fork.
pub const ATTEMPTS: usize = 10;
/// An agent's last message, which may be a plan or a verdict.
pub const ANSWER_BYTES: usize = 64 << 10;
/// Tasks that are added together.
pub const BATCH: usize = 1_000;
pub(crate) const SCHEDULES: usize = 1_000;
/// A task's notes, or a repository's.
pub const NOTES_BYTES: usize = 32 << 10;
/// For one agent.
pub(crate) const OPEN_QUESTIONS: usize = 5;
/// A command, pattern, label or key. Linux refuses one argument of 128 KiB.
const WORD_BYTES: usize = 32 << 10;

/// Checks a prompt, message or note. `what` names it in the error.
pub fn check_text(what: &str, text: &str) -> Result<(), UserError> {
    if text.len() > TEXT_BYTES {
        return Err(oversized_text(what));
    }
    if text.trim().is_empty() {
        return Err(UserError::bad_input(
            format!("the {what} is empty"),
            "say what the agent should do",
        ));
    }
    Ok(())
}

pub fn oversized_text(what: &str) -> UserError {
    UserError::bad_input(
        format!("the {what} is over the limit of 1 MiB"),
        "shorten it, and give long material to a task with --attach",
    )
}

pub fn oversized_batch() -> UserError {
    UserError::bad_input("the batch is over the limit of 1,000 tasks", "split it")
}

/// Checks what an agent says to another, or to a person.
pub(crate) fn check_relayed(text: &str) -> Result<(), UserError> {
    if text.len() > ANSWER_BYTES {
        return Err(UserError::bad_input(
            "the text is over the limit of 64 KiB for an agent's message",
            "shorten it, and name the files that have the rest",
        ));
    }
    check_text("message", text)
}

pub(crate) fn check_question(question: &str, choices: &[String]) -> Result<(), UserError> {
    let fits = |text: &str, most| (1..=most).contains(&text.chars().count());
    if fits(question, TITLE_CHARS)
        && choices.len() <= 10
        && choices.iter().all(|choice| fits(choice, 200))
    {
        return Ok(());
    }
    Err(UserError::bad_input(
        "a question takes 1 to 1,000 characters, and up to 10 choices of 1 to 200",
        "put the background in its detail",
    ))
}

pub fn check_title(title: &str) -> Result<(), UserError> {
    if title.trim().is_empty() {
        return Err(UserError::bad_input(
            "the title is empty",
            "give a title, or leave out --title",
        ));
    }
    if title.chars().count() > TITLE_CHARS {
        return Err(UserError::bad_input(
            "the title is over the limit of 1,000 characters",
            "shorten it; the details belong in the prompt",
        ));
    }
    Ok(())
}

/// Checks the value of a flag such as `--check` or `--label`.
pub fn check_word(flag: &str, word: &str) -> Result<(), UserError> {
    let fault = if word.trim().is_empty() {
        "is empty"
    } else if word.len() > WORD_BYTES {
        "is over the limit of 32 KiB"
    } else if word.contains('\0') {
        "holds a NUL byte"
    } else {
        return Ok(());
    };
    Err(UserError::bad_input(
        format!("the value of {flag} {fault}"),
        format!("give another value, or leave out {flag}"),
    ))
}
