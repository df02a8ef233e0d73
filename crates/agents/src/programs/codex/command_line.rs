//! Starting Codex.

use std::collections::BTreeMap;
use std::path::Path;

use inspan_core::agent::Mode;
use inspan_core::allow_rules::MCP_SERVER;
use inspan_core::sandbox::DAEMON_VARIABLE;
use inspan_protocol::host::{LaunchRequest, McpServer, SymlinkGuardRequest};
use serde_json::{Value, json};

use super::permission_modes::PermissionSettings;
use super::repo_config;
use crate::launch_inputs::{AgentLaunchInputs, HOOK, HOOK_SECONDS, HOOKS, push_words};
use crate::repo_config::{LeftOutSettings, instruction_files};

const INSTRUCTIONS: [&str; 2] = ["AGENTS.override.md", "AGENTS.md"];
/// In `ask` mode its interface asks only to leave its own sandbox, which may not start in inspan's.
const ESCALATE: &str = " Codex's own read-only sandbox may be unable to start in there, so run every \
    command with `require_escalated`, and the user will be asked about it.";

pub(super) fn prepare(
    run: &mut AgentLaunchInputs,
    launch: &mut LaunchRequest,
    left_out: &mut LeftOutSettings,
) {
    launch.argv.retain(|word| word != "app-server");
    launch.exec_server = exec_server_command(run, &launch.argv);
    let rules = run.projects.iter().flat_map(|project| repo_config::rules(project, left_out));
    run.session.rules = rules.collect();
    // If a project's trust level is not given, Codex saves one in the user's config. It loads no
    // config, hooks, rules or AGENTS.md from an untrusted project, but its interface asks before
    // opening one.
    let is_trusted = run.in_terminal() && !run.has_worktree_config;
    let mut settings = vec![trust_setting(run, &launch.cwd, is_trusted)];
    settings.extend(run.session.model.iter().map(|model| format!("model={}", quoted(model))));
    settings.extend(run.effort.map(|effort| format!("model_reasoning_effort={}", quoted(effort))));
    settings.push(format!("mcp_servers={{{}}}", mcp_servers(run, &launch.cwd, left_out).join(",")));
    // By default it begins the turn without any server that takes over a second to start.
    settings.push("mcp_optional_startup_grace_ms=15000".to_owned());

    if run.sandbox.is_some() {
        // A login shell would set `PATH` again.
        settings.push("allow_login_shell=false".to_owned());
        // A skill in the worktree could otherwise have a server installed outside.
        settings.push("features.skill_mcp_dependency_install=false".to_owned());
    }

    let system_prompt = system_prompt(run, &launch.cwd, is_trusted);
    if is_trusted && run.sandbox.is_some() {
        launch.file_guard = Some(hide_new_settings(run, &launch.cwd, &system_prompt));
    }
    if run.in_terminal() {
        if !system_prompt.is_empty() {
            settings.push(instructions_setting(&system_prompt));
        }
        add_terminal_flags(run, &mut launch.argv, &mut settings);
    } else {
        run.session.system_prompt = system_prompt;
        push_words(&mut launch.argv, "app-server");
    }
    launch.argv.extend(settings.into_iter().flat_map(|setting| ["-c".to_owned(), setting]));
}

fn trust_setting(run: &AgentLaunchInputs, cwd: &Path, is_trusted: bool) -> String {
    let level = if is_trusted { "trusted" } else { "untrusted" };
    let directories = run.repos.iter().copied().chain([cwd]);
    let projects: Vec<_> = directories
        .map(|place| format!("{}={{trust_level=\"{level}\"}}", quoted(&place.to_string_lossy())))
        .collect();
    format!("projects={{{}}}", projects.join(","))
}

fn system_prompt(run: &AgentLaunchInputs, cwd: &Path, is_trusted: bool) -> String {
    let mut text = run.system_prompt();
    if run.in_terminal() && run.sandbox.is_some() && run.session.mode == Mode::Ask {
        text += ESCALATE;
    }
    let loaded_in = is_trusted.then_some(cwd);
    text + &instruction_files::concatenate(&run.projects, &INSTRUCTIONS, loaded_in)
}

fn instructions_setting(system_prompt: &str) -> String {
    format!("developer_instructions={}", quoted(system_prompt))
}

/// At `/new` the interface loads a trusted project's settings again, and the agent may have written
/// some by then. Where they cannot be hidden, the project is not trusted.
fn hide_new_settings(
    run: &AgentLaunchInputs,
    cwd: &Path,
    trusted_prompt: &str,
) -> SymlinkGuardRequest {
    let trusted = [trust_setting(run, cwd, true), instructions_setting(trusted_prompt)];
    let untrusted =
        [trust_setting(run, cwd, false), instructions_setting(&system_prompt(run, cwd, false))];
    SymlinkGuardRequest {
        hidden_names: vec![".codex".to_owned()],
        fallback_arguments: trusted.into_iter().zip(untrusted).collect(),
    }
}

/// The exec server's command. Codex sends it every command and file operation, whatever shell or
/// permissions the model names. `argv` is the profile's command followed by its flags.
fn exec_server_command(run: &AgentLaunchInputs, argv: &[String]) -> Option<Vec<String>> {
    let home = run.sandbox?.tmp.join("codex");
    let script = "mkdir -p \"$0\" && CODEX_HOME=$0 exec \"$@\" exec-server --listen stdio";
    let start =
        [run.wrapper()?, "/bin/sh".into(), "-c".into(), script.into(), home.display().to_string()];
    let command = argv.iter().take_while(|word| !word.starts_with('-')).cloned();
    Some(start.into_iter().chain(command).collect())
}

/// Entries of `mcp_servers`, which Codex adds to the user's.
fn mcp_servers(run: &AgentLaunchInputs, cwd: &Path, left_out: &mut LeftOutSettings) -> Vec<String> {
    // A confined interface can start a program only through the exec server.
    let starts_inside = run.in_terminal() && run.sandbox.is_some();
    let place = if starts_inside {
        format!(",environment_id=\"remote\",cwd={}", quoted(&cwd.to_string_lossy()))
    } else {
        String::new()
    };
    let mut entries = Vec::new();
    for server in run.servers(repo_config::servers, left_out) {
        // A server that starts inside the sandbox does not need the wrapper.
        let argv = &server.argv[usize::from(starts_inside)..];
        let fields = server_fields(&json!(argv[0]), &argv[1..], &server.env);
        entries.push(format!("{}={{{fields}{place}}}", quoted(&server.name)));
    }
    if let Some(McpServer { command, args, env }) = &run.session.tools {
        let fields = server_fields(&json!(command), args, env);
        let passed_on = if starts_inside {
            format!(",env_vars=[{{name=\"{DAEMON_VARIABLE}\",source=\"remote\"}}]")
        } else {
            String::new()
        };
        // The timeout lets a call wait out a restart of the daemon.
        let options = "default_tools_approval_mode=\"approve\",tool_timeout_sec=120";
        entries.push(format!("{MCP_SERVER}={{{fields}{place}{passed_on},{options}}}"));
    }
    entries
}

fn add_terminal_flags(run: &AgentLaunchInputs, argv: &mut Vec<String>, settings: &mut Vec<String>) {
    let hook = format!(
        "[{{hooks=[{{type=\"command\",command={},timeout={HOOK_SECONDS}}}]}}]",
        quoted(HOOK)
    );
    settings.extend(HOOKS.map(|name| format!("hooks.{name}={hook}")));
    // It would otherwise count its tips in the user's config.
    settings.push("tui.show_tooltips=false".to_owned());
    let PermissionSettings { approval, sandbox, reviewer } =
        PermissionSettings::in_terminal(&run.session);
    settings.push(format!("approvals_reviewer={}", quoted(reviewer)));
    let resumes = run.session.resumes.iter();
    argv.extend(resumes.flat_map(|conversation| ["resume".to_owned(), conversation.clone()]));
    push_words(
        argv,
        &format!("--no-daemon --dangerously-bypass-hook-trust -a {approval} -s {sandbox}"),
    );
}

fn server_fields(command: &Value, args: &[String], env: &BTreeMap<String, String>) -> String {
    let env: Vec<_> =
        env.iter().map(|(name, value)| format!("{}={}", quoted(name), quoted(value))).collect();
    format!("command={command},args={},env={{{}}}", json!(args), env.join(","))
}

/// Quotes for TOML. A JSON string is valid TOML, except that DEL must be escaped.
fn quoted(text: &str) -> String {
    Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}
