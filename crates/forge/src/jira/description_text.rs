//! The text of a description, which Jira gives as a tree in the Atlassian Document Format.

use inspan_core::text;
use serde_json::Value;

/// Close to Markdown. A node of an unknown type gives the text of its children.
pub(super) fn to_text(node: &Value) -> String {
    let children = || node["content"].as_array().into_iter().flatten().map(to_text);
    let attribute = |name: &str| node["attrs"][name].as_str().unwrap_or_default().to_owned();
    let items = |marker: &dyn Fn(usize) -> String| {
        let item = |(index, item): (usize, String)| marker(index) + &item.replace('\n', "\n  ");
        text::join(children().enumerate().map(item), "\n")
    };
    match node["type"].as_str().unwrap_or_default() {
        "text" => {
            let marks = node["marks"].as_array().into_iter().flatten();
            marks.fold(node["text"].as_str().unwrap_or_default().to_owned(), with_mark)
        }
        "hardBreak" => "\n".to_owned(),
        "emoji" | "mention" | "status" => attribute("text"),
        "blockCard" | "embedCard" | "inlineCard" => attribute("url"),
        "media" | "mediaInline" => "(an attachment)".to_owned(),
        "decisionItem" | "paragraph" | "taskItem" => children().collect(),
        "heading" => format!("## {}", children().collect::<String>()),
        "codeBlock" => text::fenced(&children().collect::<String>()),
        "bulletList" | "decisionList" | "taskList" => items(&|_| "- ".to_owned()),
        "orderedList" => items(&|index| format!("{}. ", index + 1)),
        "listItem" | "table" => text::join(children(), "\n"),
        "tableRow" => children().collect::<Vec<_>>().join(" | "),
        _ => text::join(children(), "\n\n"),
    }
}

/// Keeps the marks that change what a text means.
fn with_mark(text: String, mark: &Value) -> String {
    match (mark["type"].as_str(), mark["attrs"]["href"].as_str()) {
        (Some("code"), _) => format!("`{text}`"),
        (Some("strike"), _) => format!("~~{text}~~"),
        (_, Some(url)) if url != text => format!("[{text}]({url})"),
        _ => text,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn lists_links_and_code_survive() {
        let node = |kind: &str, content: Value| json!({"type": kind, "content": content});
        let words = |text: &str| json!({"type": "text", "text": text});
        let link = json!({"type": "text", "text": "this", "marks": [{"type": "link", "attrs": {"href": "U"}}]});
        let item = node(
            "listItem",
            json!([node("paragraph", json!([words("a"), {"type": "hardBreak"}, words("b")]))]),
        );
        let blocks = json!([
            node("paragraph", json!([words("See "), link])),
            node("orderedList", json!([item, item])),
            node("novelty", json!([node("codeBlock", json!([words("x = 1")]))])),
        ]);
        let expected =
            format!("See [this](U)\n\n1. a\n  b\n2. a\n  b\n\n{}", text::fenced("x = 1"));
        assert_eq!(to_text(&node("doc", blocks)), expected);
        assert_eq!(to_text(&Value::Null), "");
    }
}
