//! A repository's config for OpenCode, which is told not to read it.

use serde_json::Value;

use crate::repo_config::{LeftOutSettings, ProjectMcpServer, RepoAgentSettings, trusted_servers};
use crate::untyped_json::{fields, strings};

pub(super) const CONFIGS: [&str; 4] =
    ["opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"];

/// One entry of `permission` that denies or asks.
pub(super) struct DenyOrAskRule {
    pub(super) tool: String,
    pub(super) pattern: String,
    pub(super) is_denied: bool,
}

pub(super) fn restrictions(project: &RepoAgentSettings) -> Vec<DenyOrAskRule> {
    let mut found = Vec::new();
    for config in CONFIGS.map(|path| project.files.json(path)) {
        for (tool, entry) in fields(&config["permission"]) {
            let patterns = fields(entry).map(|(pattern, action)| (pattern.as_str(), action));
            let has_exceptions = fields(entry).any(|(_, action)| action == "allow");
            for (pattern, action) in patterns.chain([("*", entry)]) {
                // A blanket denial with exceptions becomes an ask, because allow rules are not
                // copied.
                let is_denied = action == "deny" && !(pattern == "*" && has_exceptions);
                if action == "deny" || action == "ask" {
                    found.push(DenyOrAskRule {
                        tool: tool.clone(),
                        pattern: pattern.to_owned(),
                        is_denied,
                    });
                }
            }
        }
    }
    found
}

/// The files and patterns that its config adds to `AGENTS.md`.
pub(super) fn extra_instructions(project: &RepoAgentSettings) -> Vec<String> {
    let configs = CONFIGS.map(|path| project.files.json(path));
    configs.iter().flat_map(|config| strings(&config["instructions"])).map(str::to_owned).collect()
}

pub(super) fn servers(
    project: &RepoAgentSettings,
    left_out: &mut LeftOutSettings,
) -> Vec<ProjectMcpServer> {
    let mut all = Vec::new();
    for path in CONFIGS {
        let config = project.files.json(path);
        let mut servers = Vec::new();
        for (name, entry) in fields(&config["mcp"]).filter(|(_, entry)| entry["enabled"] != false) {
            if entry["type"] == "local" {
                servers.push(server(name, entry));
            } else {
                left_out.note_unsupported(format!(
                    "{path} (the MCP server {name}, which is not a local command)"
                ));
            }
        }
        all.extend(trusted_servers(project, path, servers, left_out));
    }
    all
}

fn server(name: &str, entry: &Value) -> ProjectMcpServer {
    let env = fields(&entry["environment"]);
    ProjectMcpServer {
        name: name.to_owned(),
        argv: strings(&entry["command"]).map(str::to_owned).collect(),
        env: env.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.into()))).collect(),
    }
}
