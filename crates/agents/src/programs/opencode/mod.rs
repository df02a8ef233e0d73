//! OpenCode. It asks about nothing unless it is configured to, and a repository's own config could
//! undo that, so project config is turned off.

mod repo_config;

use inspan_core::agent::{Mode, ProgramCapabilities, UsageReporting};
use inspan_protocol::host::LaunchRequest;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::adapter::acp_dialect::{AcpDialect, TokenReportingStyle};
use crate::launch_inputs::{AgentLaunchInputs, push_words};
use crate::permission_flags::{KnownFlags, PermissionFlag};
use crate::program_description::{ProgramDescription, TestedRelease};
use crate::repo_config::{LeftOutSettings, StartupFiles, instruction_files};
use crate::untyped_json::items;

pub(super) const PROGRAM: ProgramDescription = ProgramDescription {
    info: ProgramCapabilities {
        name: "opencode",
        reports: UsageReporting::Cost,
        ..ProgramDescription::DEFAULT.info
    },
    title: "OpenCode",
    tested: Some(TestedRelease { npm_package: "opencode-ai", version: "1.19.5" }),
    flags: KnownFlags {
        harmless: "loglevel m model printlogs pure",
        permission: |flag| {
            (flag.name == "auto").then(|| PermissionFlag::switch(Some(Mode::Bypass)))
        },
        ..KnownFlags::DEFAULT
    },
    prepare,
    dialect: AcpDialect { tokens: TokenReportingStyle::Incomplete, ..AcpDialect::USUAL },
    project_files: &["AGENTS.md", "CLAUDE.md"],
    nested_instructions: &["AGENTS.md", "CLAUDE.md", "CONTEXT.md"],
    find_untrusted: |project, left_out| {
        repo_config::servers(project, left_out);
    },
    startup: StartupFiles {
        configs: &repo_config::CONFIGS,
        config_runs_code: |config| {
            ["plugin", "plugins"].iter().any(|key| items(&config[key]).next().is_some())
        },
        plugin_directories: &[".opencode/plugin", ".opencode/plugins"],
        plugin_endings: &[".js", ".ts"],
        ..StartupFiles::NOTHING
    },
    ..ProgramDescription::DEFAULT
};

const ASKED_ABOUT: [&str; 8] =
    ["bash", "edit", "external_directory", "glob", "grep", "list", "read", "webfetch"];

fn prepare(
    run: &mut AgentLaunchInputs,
    launch: &mut LaunchRequest,
    left_out: &mut LeftOutSettings,
) {
    if !launch.argv.iter().any(|word| word == "acp") {
        push_words(&mut launch.argv, "acp");
    }
    let given = launch.environment.get("OPENCODE_CONFIG_CONTENT");
    let given = given.and_then(|given| serde_json::from_str(given.to_str()?).ok());
    let mut config = given.filter(Value::is_object).unwrap_or_else(|| json!({}));
    if let Some(model) = run.session.model.take() {
        config["model"] = model.into();
    }
    let file = run.add_file(launch, "instructions.md", instruction_text(run));
    config["instructions"] = items(&config["instructions"]).cloned().chain([file.into()]).collect();
    for table in ["skills", "mcp"] {
        if !config[table].is_object() {
            config[table] = json!({});
        }
    }
    let skills = run.projects.iter().map(|project| project.worktree.join(".opencode/skills"));
    let skills = skills.map(|directory| json!(directory));
    config["skills"]["paths"] = items(&config["skills"]["paths"]).cloned().chain(skills).collect();
    for server in run.servers(repo_config::servers, left_out) {
        config["mcp"][server.name] =
            json!({"type": "local", "command": server.argv, "environment": server.env});
    }
    if let Some(sandbox) = run.sandbox {
        let body = "exec \"$confined\" bash \"$@\"\n";
        config["shell"] = run.add_confining_script(launch, &sandbox, "bash", body).into();
        // It would run these outside the sandbox, on files that the agent has written.
        for feature in ["formatter", "lsp", "snapshot"] {
            config[feature] = false.into();
        }
    }
    launch.environment.set("OPENCODE_CONFIG_CONTENT", config.to_string());
    launch.environment.set("OPENCODE_PERMISSION", permission_rules(run).to_string());
    launch.environment.set("OPENCODE_DISABLE_PROJECT_CONFIG", "1");
    // It also listens on a loopback port, where any local program could otherwise drive it.
    launch.environment.set("OPENCODE_SERVER_PASSWORD", Uuid::new_v4().to_string());
}

/// Only the top-level files are needed. OpenCode finds a nested one when it reads a file beside it.
fn instruction_text(run: &AgentLaunchInputs) -> String {
    let mut text = run.system_prompt();
    for project in &run.projects {
        text += &instruction_files::at_root(project, &["AGENTS.md", "CLAUDE.md"]);
        let further = repo_config::extra_instructions(project);
        if !further.is_empty() {
            let place = project.worktree.display();
            text += &format!("\n\nRead and follow these too, in {place}: {}", further.join(", "));
        }
    }
    text
}

/// The last pattern that matches counts, and `*` sorts before any other.
fn permission_rules(run: &mut AgentLaunchInputs) -> Value {
    let mut permissions: Value =
        ASKED_ABOUT.iter().map(|tool| (*tool, json!({"*": "ask"}))).collect();
    for restriction in run.projects.iter().flat_map(repo_config::restrictions) {
        let repo_config::DenyOrAskRule { tool, pattern, is_denied } = restriction;
        if !is_denied {
            // A permission request does not say which rule caused it.
            run.session.runs_unasked &= tool != "bash" && tool != "*";
        } else if ["webfetch", "websearch"].contains(&tool.as_str()) || tool == "*" {
            permissions[tool] = if pattern == "*" { "deny" } else { "ask" }.into();
        } else {
            permissions[tool][pattern] = "deny".into();
        }
    }
    // This one takes no patterns.
    if permissions["webfetch"].is_object() {
        permissions["webfetch"] = "ask".into();
    }
    permissions
}
