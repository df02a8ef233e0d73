//! A repository's restrictions for Gemini CLI, as rules of its policy engine.

use toml_edit::{DocumentMut, Item, Table, value};

use super::Project;
use crate::json::strings;

const SHELL_TOOL: &str = "run_shell_command";
/// The highest within a tier.
const FIRST: i64 = 999;

/// The rules that deny or ask, from its policies and from `tools.exclude`.
pub(crate) fn rules(project: &Project) -> Vec<Table> {
    let mut rules = Vec::new();
    for (_, file) in project.files.under(".gemini/policies") {
        let policy = file.text.parse::<DocumentMut>().unwrap_or_default();
        let listed = policy.get("rule").and_then(Item::as_array_of_tables).into_iter().flatten();
        for mut rule in listed.cloned() {
            match text_of(&rule, "decision") {
                Some("deny") => rule["priority"] = value(FIRST),
                // Any higher, it could go over one of the user's that denies.
                Some("ask_user") => rule["priority"] = value(0),
                _ => continue,
            }
            rules.push(rule);
        }
    }
    for excluded in strings(&project.files.json(".gemini/settings.json")["tools"]["exclude"]) {
        let parts = excluded.strip_suffix(')').and_then(|excluded| excluded.split_once('('));
        let mut rule = Table::new();
        match parts {
            Some((_, prefix)) => {
                rule["toolName"] = value(SHELL_TOOL);
                rule["commandPrefix"] = value(prefix);
            }
            None => rule["toolName"] = value(excluded),
        }
        rule["decision"] = value("deny");
        rule["priority"] = value(FIRST);
        rules.push(rule);
    }
    rules
}

/// A rule that makes it ask about a tool, unless one of the user's says otherwise.
pub(crate) fn ask_about(tool: &str) -> Table {
    let mut rule = Table::new();
    rule["toolName"] = value(tool);
    rule["decision"] = value("ask_user");
    rule["priority"] = value(0);
    rule
}

/// Whether a rule wants a person asked about some commands. An ask does not say which rule made it.
pub(crate) fn asks_about_commands(rule: &Table) -> bool {
    let tools = rule.get("toolName").map(Item::to_string);
    text_of(rule, "decision") == Some("ask_user")
        && tools.is_none_or(|tools| tools.contains(SHELL_TOOL) || tools.contains('*'))
}

fn text_of<'a>(rule: &'a Table, key: &str) -> Option<&'a str> {
    rule.get(key)?.as_str()
}
