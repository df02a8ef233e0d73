//! A repository's restrictions for Gemini CLI, as rules of its policy engine.

use toml_edit::{DocumentMut, Item, Table, value};

use crate::repo_config::RepoAgentSettings;
use crate::untyped_json::strings;

const SHELL_TOOL: &str = "run_shell_command";
/// The highest priority within a policy tier.
const TOP_PRIORITY: i64 = 999;

/// The rules that deny or ask, from its policies and from `tools.exclude`.
pub(super) fn rules(project: &RepoAgentSettings) -> Vec<Table> {
    let mut rules = Vec::new();
    for (_, file) in project.files.under(".gemini/policies") {
        let policy = file.text.parse::<DocumentMut>().unwrap_or_default();
        let listed = policy.get("rule").and_then(Item::as_array_of_tables).into_iter().flatten();
        for mut rule in listed.cloned() {
            match text_of(&rule, "decision") {
                Some("deny") => rule["priority"] = value(TOP_PRIORITY),
                // With a higher priority it could override one of the user's deny rules.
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
        rule["priority"] = value(TOP_PRIORITY);
        rules.push(rule);
    }
    rules
}

/// A rule for a tool, which applies unless one of the user's says otherwise.
pub(super) fn rule(tool: &str, decision: &str) -> Table {
    let mut rule = Table::new();
    rule["toolName"] = value(tool);
    rule["decision"] = value(decision);
    rule["priority"] = value(0);
    rule
}

/// Whether a rule asks about any shell command. A permission request does not say which rule caused
/// it, so all commands must then be asked about.
pub(super) fn asks_about_commands(rule: &Table) -> bool {
    let tools = rule.get("toolName").map(Item::to_string);
    text_of(rule, "decision") == Some("ask_user")
        && tools.is_none_or(|tools| tools.contains(SHELL_TOOL) || tools.contains('*'))
}

fn text_of<'a>(rule: &'a Table, key: &str) -> Option<&'a str> {
    rule.get(key)?.as_str()
}
