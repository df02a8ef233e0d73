//! Reading an agent's frames. What is missing, or of another shape, reads as empty.

use inspan_core::Usage;
use serde_json::Value;

pub(crate) fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// The text of a `content`, which is a string or a list of blocks.
pub(crate) fn texts(content: &Value) -> String {
    let blocks =
        items(content).filter_map(|it| it["text"].as_str().or(it["content"]["text"].as_str()));
    content.as_str().into_iter().chain(blocks).collect::<Vec<_>>().join("\n")
}

/// By the names of the counts. Input may have several, which are added up.
pub(crate) fn tokens(usage: &Value, input: &[&str], output: &str) -> Usage {
    let counts = input.iter().filter_map(|name| usage[name].as_u64());
    Usage {
        input_tokens: counts.reduce(u64::saturating_add),
        output_tokens: usage[output].as_u64(),
        cost_micro_usd: None,
    }
}
