//! Starting Codex.

use std::collections::BTreeMap;
use std::path::Path;

use inspan_core::sandbox::DAEMON_VARIABLE;
use inspan_core::{MCP_SERVER, Mode};
use inspan_protocol::host::{Launch, McpServer};
use serde_json::{Value, json};

use super::{HOOK, HOOK_SECONDS, HOOKS, Invocation, add};
use crate::codex::policy::Policy;
use crate::project::{self, Trust, instructions};

const INSTRUCTIONS: [&str; 2] = ["AGENTS.override.md", "AGENTS.md"];
/// In `ask` mode its interface asks only to leave its own sandbox, which may not start in inspan's.
const ESCALATE: &str = " Codex's own read-only sandbox may be unable to start in there, so run every \
    command with `require_escalated`, and the user will be asked about it.";

impl Invocation<'_> {
    pub(super) fn codex(&mut self, launch: &mut Launch, trust: &mut Trust) {
        launch.argv.retain(|word| word != "app-server");
        launch.exec_server = self.codex_exec_server(&launch.argv);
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
        settings
            .push(format!("mcp_servers={{{}}}", self.codex_servers(&launch.cwd, trust).join(",")));

        if self.sandbox.is_some() {
            // A login shell would set `PATH` anew.
            settings.push("allow_login_shell=false".to_owned());
            // A skill in the worktree could otherwise have a server installed outside.
            settings.push("features.skill_mcp_dependency_install=false".to_owned());
        }

        let loaded_in = is_trusted.then_some(launch.cwd.as_path());
        let mut briefing = self.briefing();
        if self.in_terminal() && self.sandbox.is_some() && self.session.mode == Mode::Ask {
            briefing += ESCALATE;
        }
        briefing += &instructions::gather(&self.projects, &INSTRUCTIONS, loaded_in);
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

    /// Codex hands every command and file operation to this, whatever shell or permissions its
    /// model names. `argv` is the profile's command, and then its flags.
    fn codex_exec_server(&self, argv: &[String]) -> Option<Vec<String>> {
        let home = self.sandbox?.tmp.join("codex");
        let script = "mkdir -p \"$0\" && CODEX_HOME=$0 exec \"$@\" exec-server --listen stdio";
        let start = [
            self.wrapper()?,
            "/bin/sh".into(),
            "-c".into(),
            script.into(),
            home.display().to_string(),
        ];
        let command = argv.iter().take_while(|word| !word.starts_with('-')).cloned();
        Some(start.into_iter().chain(command).collect())
    }

    /// Entries of `mcp_servers`, which Codex adds to the user's.
    fn codex_servers(&self, cwd: &Path, trust: &mut Trust) -> Vec<String> {
        // A confined interface can start a program only through the exec server.
        let starts_inside = self.in_terminal() && self.sandbox.is_some();
        let place = if starts_inside {
            format!(",environment_id=\"remote\",cwd={}", quoted(&cwd.to_string_lossy()))
        } else {
            String::new()
        };
        let mut entries = Vec::new();
        for server in self.servers(project::codex::servers, trust) {
            // One that starts inside has no use for the wrapper.
            let argv = &server.argv[usize::from(starts_inside)..];
            let fields = server_fields(&json!(argv[0]), &argv[1..], &server.env);
            entries.push(format!("{}={{{fields}{place}}}", quoted(&server.name)));
        }
        if let Some(McpServer { command, args, env }) = &self.session.tools {
            let fields = server_fields(&json!(command), args, env);
            let passed_on = if starts_inside {
                format!(",env_vars=[{{name=\"{DAEMON_VARIABLE}\",source=\"remote\"}}]")
            } else {
                String::new()
            };
            // A call waits for a daemon that is being restarted.
            let options = "default_tools_approval_mode=\"approve\",tool_timeout_sec=120";
            entries.push(format!("{MCP_SERVER}={{{fields}{place}{passed_on},{options}}}"));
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
