//! Classifying an error from an agent's model provider. Text that the model wrote is never passed
//! here.

use inspan_core::run::TurnEnd;
use inspan_core::text;
use jiff::Timestamp;

pub(crate) const MESSAGE_BYTES: usize = 8 << 10;
const NO_CREDIT: [&str; 4] =
    ["credit balance", "insufficient credit", "insufficient balance", "insufficient_quota"];
const LOG_IN: &str = "Log in with the agent's own command, or give it a valid key.";

/// Classifies by the HTTP status, or else by phrases that providers use.
pub(crate) fn classify(
    status: Option<u64>,
    message: &str,
    resets_at: Option<Timestamp>,
) -> TurnEnd {
    let lower = message.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
    // A status in the message is among its first words.
    let mut numbers = lower
        .split(|c: char| !c.is_ascii_alphanumeric())
        .take(8)
        .filter_map(|word| word.parse().ok());
    let status = status.or_else(|| numbers.find(|number| (400..600).contains(number)));
    let message = text::head(message, MESSAGE_BYTES);
    let remedy = match status {
        _ if status == Some(402) || says(&NO_CREDIT) => return TurnEnd::OutOfCredit { message },
        Some(401 | 403) => LOG_IN,
        Some(429) => return TurnEnd::Limited { resets_at },
        _ if says(&["rate limit", "usage limit", "too many requests", "quota"]) => {
            return TurnEnd::Limited { resets_at };
        }
        _ if says(&["api key", "api_key", "api-key", "unauthorized", "authentication"]) => LOG_IN,
        _ => return TurnEnd::Failed { message },
    };
    TurnEnd::Unavailable { message, remedy: remedy.to_owned() }
}
