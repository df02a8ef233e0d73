//! Reading untyped JSON. A value that is missing or has the wrong type reads as empty.

use inspan_core::budget::Usage;
use jsonc_parser::ParseOptions;
use serde_json::Value;

pub(crate) fn str_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub(crate) fn strings(value: &Value) -> impl Iterator<Item = &str> {
    items(value).filter_map(Value::as_str)
}

pub(crate) fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// Parses JSON that may have comments and trailing commas, as settings files do.
pub(crate) fn parse_with_comments(text: &str) -> Option<Value> {
    // Anything looser might read differently to the agent, and so hide a setting that runs code.
    let options = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    };
    jsonc_parser::parse_to_serde_value(text, &options).ok()
}

/// The text of a `content`, which is a string or a list of blocks.
pub(crate) fn content_text(content: &Value) -> String {
    let blocks = items(content).filter_map(|block| block["text"].as_str());
    content.as_str().into_iter().chain(blocks).collect::<Vec<_>>().join("\n")
}

/// Reads token counts from the named fields. The `input` fields are added up.
pub(crate) fn tokens(usage: &Value, input: &[&str], output: &str) -> Usage {
    let counts = input.iter().filter_map(|name| usage[name].as_u64());
    Usage {
        input_tokens: counts.reduce(u64::saturating_add),
        output_tokens: usage[output].as_u64(),
        cost_micro_usd: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_and_trailing_commas_are_passed_over_but_not_inside_strings() {
        let text = "{ // one\n \"a\": [\"http://x,]\\\"\", /* two */ ], }";
        assert_eq!(parse_with_comments(text), Some(serde_json::json!({"a": ["http://x,]\""]})));
        assert_eq!(parse_with_comments("{ /* open"), None);
    }
}
