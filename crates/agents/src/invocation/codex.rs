//! Starting Codex.

use std::collections::BTreeMap;

use inspan_core::MCP_SERVER;
use inspan_protocol::host::{Launch, McpServer};
use serde_json::{Value, json};

use super::{HOOK, HOOK_SECONDS, HOOKS, Invocation, add};
use crate::codex::policy::Policy;
use crate::project::{self, Trust, instructions};

const INSTRUCTIONS: [&str; 2] = ["AGENTS.override.md", "AGENTS.md"];

impl Invocation<'_> {
    pub(super) fn codex(&mut self, launch: &mut Launch, trust: &mut Trust) {
        launch.argv.retain(|word| word != "app-server");
        let rules = self.projects.iter().flat_map(|project| project::codex::rules(project, trust));
        self.session.rules = rules.collect();
        // With no word on a project it would save one in the user's config. It loads no config,
        // hooks, rules or AGENTS.md of an untrusted one, but its interface asks before it opens one.
        let is_trusted = self.in_terminal() && !self.has_codex_config;
        let level = if is_trusted { "trusted" } else { "untrusted" };
        let places = self.repos.iter().copied().chain([launch.cwd.as_path()]);
        let projects: Vec<_> = places
            .map(|place| {
                format!("{}={{trust_level=\"{level}\"}}", quoted(&place.to_string_lossy()))
            })
            .collect();
        let mut settings = vec![format!("projects={{{}}}", projects.join(","))];
        settings.extend(self.session.model.iter().map(|model| format!("model={}", quoted(model))));
        settings
            .extend(self.effort.map(|effort| format!("model_reasoning_effort={}", quoted(effort))));
        settings.push(format!("mcp_servers={{{}}}", self.codex_servers(trust).join(",")));

        let loaded_in = is_trusted.then_some(launch.cwd.as_path());
        let briefing =
            self.briefing() + &instructions::gather(&self.projects, &INSTRUCTIONS, loaded_in);
        if self.in_terminal() {
            settings.extend(
                (!briefing.is_empty())
                    .then(|| format!("developer_instructions={}", quoted(&briefing))),
            );
            self.codex_interface(&mut launch.argv, &mut settings);
        } else {
            self.session.briefing = briefing;
            add(&mut launch.argv, "app-server");
        }
        launch.argv.extend(settings.into_iter().flat_map(|setting| ["-c".to_owned(), setting]));
    }

    /// Entries of `mcp_servers`, which Codex adds to the user's.
    fn codex_servers(&self, trust: &mut Trust) -> Vec<String> {
        let mut entries = Vec::new();
        for server in self.servers(project::codex::servers, trust) {
            let fields = server_fields(&json!(server.argv[0]), &server.argv[1..], &server.env);
            entries.push(format!("{}={{{fields}}}", quoted(&server.name)));
        }
        if let Some(McpServer { command, args, env }) = &self.session.tools {
            // A call waits for a daemon that is being restarted.
            entries.push(format!(
                "{MCP_SERVER}={{{},default_tools_approval_mode=\"approve\",tool_timeout_sec=120}}",
                server_fields(&json!(command), args, env)
            ));
        }
        entries
    }

    fn codex_interface(&self, argv: &mut Vec<String>, settings: &mut Vec<String>) {
        let hook = format!(
            "[{{hooks=[{{type=\"command\",command={},timeout={HOOK_SECONDS}}}]}}]",
            quoted(HOOK)
        );
        settings.extend(HOOKS.map(|name| format!("hooks.{name}={hook}")));
        // It would otherwise count its tips in the user's config.
        settings.push("tui.show_tooltips=false".to_owned());
        let Policy { approval, sandbox, reviewer } = Policy::in_terminal(&self.session);
        settings.push(format!("approvals_reviewer={}", quoted(reviewer)));
        let resumes = self.session.resumes.iter();
        argv.extend(resumes.flat_map(|conversation| ["resume".to_owned(), conversation.clone()]));
        add(
            argv,
            &format!("--no-daemon --dangerously-bypass-hook-trust -a {approval} -s {sandbox}"),
        );
    }
}

fn server_fields(command: &Value, args: &[String], env: &BTreeMap<String, String>) -> String {
    let env: Vec<_> =
        env.iter().map(|(name, value)| format!("{}={}", quoted(name), quoted(value))).collect();
    format!("command={command},args={},env={{{}}}", json!(args), env.join(","))
}

/// A JSON string is a TOML string, but for this one character.
fn quoted(text: &str) -> String {
    Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}
