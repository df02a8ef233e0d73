//! Formatting messages for an agent.

use inspan_protocol::host::UserMessage;

pub(crate) fn join_messages(messages: &[UserMessage]) -> String {
    messages.iter().map(|message| message.text.as_str()).collect::<Vec<_>>().join("\n\n")
}

/// For agents that treat a leading `/`, `!` or `$` as a command and cannot be told not to.
pub(crate) fn escape_command(text: &str) -> String {
    let preface = if text.trim_start().starts_with(['/', '!', '$']) { "Message:\n" } else { "" };
    format!("{preface}{text}")
}
