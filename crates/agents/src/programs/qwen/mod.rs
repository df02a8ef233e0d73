//! Qwen Code. It is told that the worktree is not trusted, so that it loads no settings, hooks or
//! `.env` from there, and to ask about everything. It then starts no MCP server either.

use inspan_core::agent::ProgramCapabilities;
use inspan_protocol::host::LaunchRequest;
use serde_json::{Value, json};

use super::gemini;
use crate::adapter::acp_dialect::{AcpDialect, TokenReportingStyle};
use crate::launch_inputs::{AgentLaunchInputs, push_words};
use crate::permission_flags::KnownFlags;
use crate::program_description::{ProgramDescription, TestedRelease};
use crate::repo_config::{LeftOutSettings, StartupFiles, instruction_files};
use crate::untyped_json::strings;

pub(super) const PROGRAM: ProgramDescription = ProgramDescription {
    info: ProgramCapabilities { name: "qwen", ..ProgramDescription::DEFAULT.info },
    title: "Qwen Code",
    tested: Some(TestedRelease { npm_package: "@qwen-code/qwen-code", version: "0.24.4" }),
    flags: KnownFlags {
        harmless: "acp appendsystemprompt authtype d debug e excludetools experimentalacp extensions \
            fallbackmodel includedirectories m model openaiapikey openaibaseurl systemprompt",
        permission: gemini::permission_flag,
        ..KnownFlags::DEFAULT
    },
    prepare,
    dialect: AcpDialect { tokens: TokenReportingStyle::ForRequest, ..AcpDialect::USUAL },
    project_files: &[SETTINGS, "**/AGENTS.md", "**/QWEN.md"],
    startup: StartupFiles { instructions: &[".qwen/skills"], ..StartupFiles::NOTHING },
    ..ProgramDescription::DEFAULT
};

const SETTINGS: &str = ".qwen/settings.json";
const MACHINE_SETTINGS: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/QwenCode/settings.json"
} else {
    "/etc/qwen-code/settings.json"
};
/// These leave the worktree, outlast the turn, or wait for a person in a way that ACP cannot show.
const DISABLED_TOOLS: &str = "agent ask_user_question cron_create enter_plan_mode enter_worktree \
    exit_plan_mode exit_worktree loop_wakeup monitor send_message zoom_image";

fn prepare(run: &mut AgentLaunchInputs, launch: &mut LaunchRequest, _: &mut LeftOutSettings) {
    launch.argv.retain(|word| word != "--acp");
    push_words(&mut launch.argv, "--acp --approval-mode=default");
    launch.argv.extend(run.session.model.take().map(|model| format!("--model={model}")));
    run.session.system_prompt = run.system_prompt()
        + &instruction_files::concatenate(&run.projects, &["QWEN.md", "AGENTS.md"], None);

    let settings = settings(run).to_string();
    let settings = run.add_file(launch, "settings.json", settings);
    let folders = json!({launch.cwd.to_string_lossy(): "DO_NOT_TRUST"});
    let folders = run.add_file(launch, "folders.json", folders.to_string());
    let script = include_str!("hide-settings.cjs").to_owned();
    let script = Value::from(run.add_file(launch, "hide-settings.cjs", script));

    let environment = &mut launch.environment;
    // Only the machine's settings outrank the user's, so inspan's take their place.
    let machine = environment.get("QWEN_CODE_SYSTEM_SETTINGS_PATH");
    let machine = machine.unwrap_or(MACHINE_SETTINGS.as_ref()).to_owned();
    environment.set("QWEN_CODE_SYSTEM_DEFAULTS_PATH", machine);
    environment.set("QWEN_CODE_SYSTEM_SETTINGS_PATH", settings);
    environment.set("QWEN_CODE_TRUSTED_FOLDERS_PATH", folders);
    // In these modes it would ignore inspan's settings.
    environment.remove("QWEN_CODE_SAFE_MODE");
    environment.remove("QWEN_CODE_SIMPLE");
    // Its launcher would start yet another copy of itself.
    environment.set("QWEN_CODE_NO_RELAUNCH", "true");
    let options = environment.get("NODE_OPTIONS").unwrap_or_default().to_string_lossy();
    environment.set("NODE_OPTIONS", format!("--require {script} {options}"));
    if let Some(sandbox) = run.sandbox {
        // Its own sandbox would start it again in a container, with another bash.
        environment.set("QWEN_SANDBOX", "false");
        run.redirect_bash(launch, &sandbox);
    }
}

fn settings(run: &mut AgentLaunchInputs) -> Value {
    let own = Vec::from_iter(run.projects.iter().map(|project| project.files.json(SETTINGS)));
    let listed = |table: &'static str, key: &'static str| {
        own.iter().flat_map(move |settings| strings(&settings[table][key]))
    };
    // A permission request does not say which rule caused it.
    let is_about_commands =
        |rule: &str| rule.starts_with("Bash") || rule.to_lowercase().contains("shell");
    run.session.runs_unasked &= !listed("permissions", "ask").any(is_about_commands);
    let asked =
        Vec::from_iter(listed("permissions", "ask").chain(["Bash", "Edit", "Read", "WebFetch"]));
    let denied = Vec::from_iter(listed("permissions", "deny").chain(listed("tools", "exclude")));
    json!({
        "security": {"folderTrust": {"enabled": true}},
        "permissions": {"ask": asked, "deny": denied},
        // These run agents of their own in the background, which ask about nothing.
        "memory": {"enableManagedAutoMemory": false, "enableManagedAutoDream": false, "enableAutoSkill": false},
        // It would pay for one more request after each turn.
        "ui": {"enableFollowupSuggestions": false},
        "general": {"enableAutoUpdate": false},
        // The sandbox needs a command's output to explain a block, and cannot read it from a terminal.
        "tools": {"disabled": Vec::from_iter(DISABLED_TOOLS.split(' ')), "shell": {"enableInteractiveShell": false}},
    })
}
