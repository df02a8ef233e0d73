//! GitHub Copilot CLI. It asks about every command and edit, and about reads outside the workspace.

use inspan_core::agent::{Mode, ProgramCapabilities};
use inspan_core::allow_rules::MCP_SERVER;
use inspan_protocol::host::{LaunchRequest, McpServer};
use serde_json::{Value, json};

use crate::adapter::acp_dialect::{AcpDialect, TokenReportingStyle};
use crate::launch_inputs::{AgentLaunchInputs, push_words};
use crate::permission_flags::{KnownFlags, PermissionFlag};
use crate::program_description::{ProgramDescription, TestedRelease};
use crate::repo_config::{LeftOutSettings, StartupFiles};
use crate::untyped_json::fields;

pub(super) const PROGRAM: ProgramDescription = ProgramDescription {
    info: ProgramCapabilities { name: "copilot", ..ProgramDescription::DEFAULT.info },
    title: "Copilot CLI",
    tested: Some(TestedRelease { npm_package: "@github/copilot", version: "1.0.102" }),
    flags: KnownFlags {
        harmless: "acp adddir additionalmcpconfig agent context denytool denyurl disablebuiltinmcps \
            disablemcpserver excludedtools loglevel model noautoupdate nocustominstructions \
            reasoningeffort stdio",
        permission: |flag| {
            matches!(
                flag.name.as_str(),
                "allowall" | "allowalltools" | "allowallpaths" | "allowallurls"
            )
            .then(|| PermissionFlag::switch(Some(Mode::Bypass)))
        },
        ..KnownFlags::DEFAULT
    },
    prepare,
    dialect: AcpDialect {
        tokens: TokenReportingStyle::RunningTotal,
        error_prefix: Some("Error: "),
        ..AcpDialect::USUAL
    },
    // It runs hooks even in a folder that it does not trust.
    startup: StartupFiles {
        instructions: &[
            "AGENTS.md",
            "CLAUDE.md",
            "GEMINI.md",
            ".claude/CLAUDE.md",
            ".github/copilot-instructions.md",
            ".github/instructions",
        ],
        configs: &[
            ".claude/settings.json",
            ".claude/settings.local.json",
            ".github/copilot/settings.json",
            ".github/copilot/settings.local.json",
            ".github/lsp.json",
            ".github/mcp.json",
            ".mcp.json",
        ],
        config_runs_code,
        plugin_directories: &[".github/extensions", ".github/hooks"],
        ..StartupFiles::NOTHING
    },
    ..ProgramDescription::DEFAULT
};

/// It starts a login shell only to copy that shell's variables, for programs outside the sandbox
/// too. When that fails it keeps the task's own.
const BASH: &str = r#"
[ "$1" != -l ] || exit 1
exec "$confined" bash "$@"
"#;

fn prepare(run: &mut AgentLaunchInputs, launch: &mut LaunchRequest, _: &mut LeftOutSettings) {
    launch.argv.retain(|word| word != "--acp");
    push_words(&mut launch.argv, "--acp --no-ask-user --disallow-temp-dir");
    launch.argv.extend(run.session.model.take().map(|model| format!("--model={model}")));
    launch.environment.set("COPILOT_ALLOW_ALL", "false");
    run.session.system_prompt = run.system_prompt();
    // It ignores a server that is a program when ACP names it.
    if let Some(McpServer { command, args, env }) = run.session.tools.take() {
        let server =
            json!({"type": "local", "command": command, "args": args, "env": env, "tools": ["*"]});
        let config = json!({"mcpServers": {MCP_SERVER: server}});
        let file = run.add_file(launch, "mcp.json", config.to_string());
        launch.argv.push(format!("--additional-mcp-config=@{file}"));
        launch.argv.push(format!("--allow-tool={MCP_SERVER}"));
    }
    if let Some(sandbox) = run.sandbox {
        let bash = run.add_confining_script(launch, &sandbox, "bash", BASH);
        launch.environment.set("COPILOT_BASH_PATH", bash);
    }
}

/// A file of MCP servers may list them at its top.
fn config_runs_code(config: &Value) -> bool {
    fields(config).any(|(key, value)| {
        ["enabledPlugins", "hooks", "lspServers", "mcpServers"].contains(&key.as_str())
            || value.get("command").or(value.get("url")).is_some()
    })
}
