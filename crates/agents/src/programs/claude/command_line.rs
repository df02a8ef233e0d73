//! Starting Claude Code.
//!
//! It reads instructions (`CLAUDE.md` at any depth, and rules) from the worktree by itself. For its
//! settings, skills and subagents it is pointed at a directory made from the base.

use std::collections::BTreeMap;

use inspan_core::agent::Mode;
use inspan_core::allow_rules::{MCP_SERVER, SHELL_TOOL};
use inspan_protocol::host::{AGENT_DIR, LaunchFile, LaunchRequest, McpServer};
use serde_json::{Value, json};

use super::repo_config::{self, ProjectConfig, SettingsContext, path_pattern};
use super::shell_prefix;
use crate::launch_inputs::{AgentLaunchInputs, HOOK, HOOK_SECONDS, HOOKS, push_words};
use crate::repo_config::{
    LeftOutSettings, ProjectFile, ProjectMcpServer, RepoAgentSettings, instruction_files,
};
use crate::untyped_json::{fields, str_of, strings};

/// The directory among the launch's files that Claude Code is given as the project root.
const PROJECT: &str = "project";

pub(super) fn prepare(
    run: &mut AgentLaunchInputs,
    launch: &mut LaunchRequest,
    left_out: &mut LeftOutSettings,
) {
    let config = merge_configs(run, launch, left_out);
    add_flags(run, launch);
    add_instructions(run, launch);
    add_mcp_servers(run, launch, &config);
    let settings = build_settings(run, launch, config).to_string();
    let settings = run.add_file(launch, "settings.json", settings);
    launch.argv.push(format!("--settings={settings}"));
    // In a terminal the settings allow commands instead, because a hook is not told whether a rule
    // caused the prompt.
    run.session.runs_unasked &= !run.in_terminal();
}

fn add_flags(run: &AgentLaunchInputs, launch: &mut LaunchRequest) {
    let argv = &mut launch.argv;
    let session = &run.session;
    if !run.in_terminal() {
        push_words(
            argv,
            "--print --verbose --input-format=stream-json --output-format=stream-json",
        );
        push_words(
            argv,
            "--include-partial-messages --replay-user-messages --permission-prompt-tool=stdio",
        );
        launch.environment.set("CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS", "1");
    }
    push_words(argv, "--disallowed-tools=EnterWorktree,ExitWorktree");
    push_words(
        argv,
        match session.mode {
            Mode::ReadOnly => {
                "--permission-mode=default --disallowed-tools=Edit,Write,NotebookEdit"
            }
            Mode::Ask => "--permission-mode=default",
            Mode::Edit => "--permission-mode=acceptEdits",
            Mode::Auto => "--permission-mode=auto",
            Mode::Bypass => "--permission-mode=bypassPermissions",
        },
    );
    argv.extend(session.model.iter().map(|model| format!("--model={model}")));
    argv.extend(run.effort.map(|effort| format!("--effort={effort}")));
    argv.extend(session.resumes.iter().map(|conversation| format!("--resume={conversation}")));
    // Without this it would trust the hooks and permissions in the worktree's own settings.
    let project = run.path_of(PROJECT);
    argv.push(format!("--project-config-root={}", project.display()));
    // It loads skills from every directory added here, so no worktree is added.
    argv.extend(run.attachments.map(|dir| format!("--add-dir={}", dir.display())));
}

/// Adds the system prompt, and the instruction files that Claude Code would not find from its
/// working directory.
fn add_instructions(run: &AgentLaunchInputs, launch: &mut LaunchRequest) {
    let mut text = run.system_prompt();
    for project in &run.projects {
        if project.worktree != launch.cwd {
            text += &instruction_files::at_root(project, &["CLAUDE.md"]);
        }
        text += &instruction_files::at_root(project, &["CLAUDE.local.md"]);
    }
    // This also creates the project directory for a repository that has no settings.
    let file = run.add_file(launch, &format!("{PROJECT}/instructions.md"), text);
    launch.argv.push(format!("--append-system-prompt-file={file}"));
}

/// Merges the settings of all the repositories, and adds their files to the launch.
fn merge_configs(
    run: &AgentLaunchInputs,
    launch: &mut LaunchRequest,
    left_out: &mut LeftOutSettings,
) -> ProjectConfig {
    let mut all = ProjectConfig::default();
    for (index, project) in run.projects.iter().enumerate().rev() {
        let hook_root = format!("hooks-{index}");
        let context = SettingsContext {
            cwd: launch.cwd.clone(),
            hook_root: run.path_of(&hook_root),
            is_confined: run.sandbox.is_some(),
            is_read_only: run.session.mode == Mode::ReadOnly,
        };
        let config = repo_config::read(project, &context, left_out);
        for (directory, files) in [(PROJECT, config.prompts), (&hook_root, config.hook_scripts)] {
            for (path, ProjectFile { text, is_executable }) in files {
                let path = format!("{directory}/{path}");
                launch.files.push(LaunchFile { path, contents: text, is_executable });
            }
        }
        all.settings.extend(config.settings);
        all.deny.extend(config.deny);
        all.ask.extend(config.ask);
        all.allow.extend(config.allow);
        all.hooks.extend(config.hooks);
        all.env.extend(config.env);
        for (name, server) in config.servers {
            all.servers.insert(name, wrap_mcp_server(run, project, server));
        }
    }
    all
}

fn add_mcp_servers(run: &AgentLaunchInputs, launch: &mut LaunchRequest, config: &ProjectConfig) {
    let mut servers = config.servers.clone();
    servers.remove(MCP_SERVER);
    if !servers.is_empty() {
        let file = run.add_file(launch, "mcp.json", json!({"mcpServers": servers}).to_string());
        launch.argv.push(format!("--mcp-config={file}"));
    }
    if let Some(McpServer { command, args, env }) = &run.session.tools {
        let server = json!({"command": command, "args": args, "env": env, "alwaysLoad": true});
        launch.argv.push(format!("--mcp-config={}", json!({"mcpServers": {MCP_SERVER: server}})));
        launch.argv.push(format!("--allowed-tools=mcp__{MCP_SERVER}"));
    }
}

fn wrap_mcp_server(
    run: &AgentLaunchInputs,
    project: &RepoAgentSettings,
    mut entry: Value,
) -> Value {
    let Some(command) = entry["command"].as_str() else {
        // This is a command too, which Claude Code would run by itself.
        if run.sandbox.is_some()
            && let Some(entry) = entry.as_object_mut()
        {
            entry.remove("headersHelper");
        }
        return entry;
    };
    let worktree = project.worktree.to_string_lossy();
    let words = [command].into_iter().chain(strings(&entry["args"]));
    let env = fields(&entry["env"]).map(|(name, value)| (name.clone(), str_of(value).to_owned()));
    let mut server = ProjectMcpServer {
        name: String::new(),
        argv: words.map(|word| word.replace("${CLAUDE_PROJECT_DIR}", &worktree)).collect(),
        env: env.collect(),
    };
    run.wrap_server(project, &mut server);
    entry["command"] = server.argv.remove(0).into();
    entry["args"] = server.argv.into();
    entry["env"] = json!(server.env);
    entry
}

fn build_settings(
    run: &AgentLaunchInputs,
    launch: &mut LaunchRequest,
    config: ProjectConfig,
) -> Value {
    let ProjectConfig { settings, mut deny, ask, mut allow, mut hooks, env, .. } = config;
    let mut settings = Value::Object(settings);
    if run.in_terminal() {
        let group =
            json!({"hooks": [{"type": "command", "command": HOOK, "timeout": HOOK_SECONDS}]});
        let events = HOOKS.iter().chain(&["StopFailure"]);
        hooks.extend(events.map(|event| ((*event).to_owned(), group.clone())));
        settings["skipDangerousModePermissionPrompt"] = true.into();
    }
    let mut by_event: BTreeMap<String, Vec<Value>> = BTreeMap::new();
    for (event, group) in hooks {
        by_event.entry(event).or_default().push(group);
    }
    settings["hooks"] = json!(by_event);
    let own_files = path_pattern(&run.run_dir.join(AGENT_DIR));
    allow.push(format!("Read({own_files}/**)"));
    deny.push(format!("Edit({own_files}/**)"));
    // A subagent's worktree would be made in the user's checkout.
    deny.push("Agent(isolation:worktree)".to_owned());
    settings["env"] = json!(shell_prefix::install(run, launch, env));
    if let Some(sandbox) = run.sandbox {
        // Claude Code's own sandbox would stop the shell prefix from reaching inspan's.
        settings["sandbox"] = json!({"enabled": false});
        if run.session.runs_unasked {
            allow.push(SHELL_TOOL.to_owned());
        }
        let tmp = path_pattern(sandbox.tmp);
        allow.push(format!("Read({tmp}/**)"));
        if run.session.mode >= Mode::Edit {
            allow.push(format!("Edit({tmp}/**)"));
        }
        // It follows a symlinked CLAUDE.md without asking, and only a deny rule stops that.
        for secret in sandbox.secrets {
            let anchor = if secret.is_absolute() { "/" } else { "" };
            deny.push(format!("Read({anchor}{})", secret.display()));
        }
    }
    settings["permissions"] = json!({"deny": deny, "ask": ask, "allow": allow});
    settings
}
