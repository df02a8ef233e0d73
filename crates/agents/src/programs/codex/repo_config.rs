//! A repository's rules and MCP servers for Codex, which loads neither from an untrusted project.

use inspan_protocol::host::CommandRule;
use serde_json::Value;
use toml_edit::{DocumentMut, Item};

use crate::repo_config::{LeftOutSettings, ProjectMcpServer, RepoAgentSettings, trusted_servers};
use crate::untyped_json::{items, strings};

const CONFIG: &str = ".codex/config.toml";

/// The rules that forbid a command or ask about it.
pub(super) fn rules(
    project: &RepoAgentSettings,
    left_out: &mut LeftOutSettings,
) -> Vec<CommandRule> {
    let mut rules = Vec::new();
    for (path, file) in project.files.under(".codex/rules") {
        let lines = file.text.lines().filter(|line| !line.trim_start().starts_with('#'));
        let text = lines.collect::<Vec<_>>().join("\n");
        for call in text.split("prefix_rule(").skip(1) {
            let decision = argument(call, "decision").unwrap_or_default();
            let is_forbidden = decision == "forbidden";
            if !is_forbidden && decision != "prompt" {
                continue;
            }
            let alternatives = |word: &Value| {
                word.as_str().into_iter().chain(strings(word)).map(str::to_owned).collect()
            };
            match argument(call, "pattern") {
                Some(pattern) => {
                    let words = items(&pattern).map(alternatives).collect();
                    rules.push(CommandRule { words, is_forbidden });
                }
                None => {
                    left_out.note_unsupported(format!("{path} (a rule whose pattern is computed)"))
                }
            }
        }
    }
    rules
}

/// A keyword argument, if it is a literal. Starlark's strings and lists are also TOML's.
fn argument(call: &str, name: &str) -> Option<Value> {
    let mut uses = call.match_indices(name).map(|(at, _)| call[at + name.len()..].trim_start());
    let rest = uses.find_map(|rest| rest.strip_prefix('='))?.trim_start();
    let mut ends = rest.match_indices([']', '"', '\'']).map(|(at, _)| at);
    ends.find_map(|end| rest[..=end].parse().ok()).as_ref().map(to_json)
}

fn to_json(value: &toml_edit::Value) -> Value {
    match value.as_array() {
        Some(list) => list.iter().map(to_json).collect(),
        None => value.as_str().into(),
    }
}

pub(super) fn servers(
    project: &RepoAgentSettings,
    left_out: &mut LeftOutSettings,
) -> Vec<ProjectMcpServer> {
    let config = project.files.text(CONFIG).and_then(|text| text.parse::<DocumentMut>().ok());
    let config = config.unwrap_or_default();
    let listed = config.get("mcp_servers").and_then(Item::as_table_like);
    let mut servers = Vec::new();
    for (name, entry) in listed.into_iter().flat_map(|table| table.iter()) {
        if entry.get("enabled").and_then(Item::as_bool) == Some(false) {
            continue;
        }
        match server(name, entry) {
            Some(server) => servers.push(server),
            None => left_out.note_unsupported(format!(
                "{CONFIG} (the MCP server {name}, which is not a local command)"
            )),
        }
    }
    trusted_servers(project, CONFIG, servers, left_out)
}

fn server(name: &str, entry: &Item) -> Option<ProjectMcpServer> {
    let args = entry.get("args").and_then(Item::as_array).into_iter().flatten();
    let argv =
        [entry.get("command")?.as_str()?].into_iter().chain(args.filter_map(|arg| arg.as_str()));
    let env = entry.get("env").and_then(Item::as_table_like).into_iter().flat_map(|env| env.iter());
    Some(ProjectMcpServer {
        name: name.to_owned(),
        argv: argv.map(str::to_owned).collect(),
        env: env.filter_map(|(name, value)| Some((name.into(), value.as_str()?.into()))).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rules_that_restrict_are_read() {
        let text = "# prefix_rule(pattern=['a'], decision='prompt')\n\
            prefix_rule(pattern=['make'])\n\
            prefix_rule(\n  decision = \"forbidden\",\n  pattern = [\"git\", ['push', 'pull'],],\n)\n\
            prefix_rule(pattern=WORDS, decision='prompt')";
        let mut left_out = LeftOutSettings::default();
        let found =
            rules(&RepoAgentSettings::with(&[(".codex/rules/a.rules", text)]), &mut left_out);
        let words = vec![vec!["git".to_owned()], vec!["push".to_owned(), "pull".to_owned()]];
        assert_eq!(found, [CommandRule { words, is_forbidden: true }]);
        assert!(left_out.notices()[0].contains("computed"));
    }
}
