//! Gemini CLI. It is set to ask about everything, and inspan answers according to the mode.

mod repo_config;

use inspan_core::agent::{Mode, ProgramCapabilities};
use inspan_protocol::host::LaunchRequest;
use toml_edit::{DocumentMut, Item, Table};

use crate::launch_inputs::{AgentLaunchInputs, SandboxPaths, push_words};
use crate::permission_flags::{Flag, KnownFlags, PermissionFlag};
use crate::program_description::{ProgramDescription, TestedRelease};
use crate::repo_config::{LeftOutSettings, StartupFiles, instruction_files};

pub(super) const PROGRAM: ProgramDescription = ProgramDescription {
    info: ProgramCapabilities { name: "gemini", ..ProgramDescription::DEFAULT.info },
    title: "Gemini CLI",
    tested: Some(TestedRelease { npm_package: "@google/gemini-cli", version: "0.72.0" }),
    flags: KnownFlags {
        harmless: "acp d debug e experimentalacp extensions includedirectories m model",
        permission: permission_flag,
        ..KnownFlags::DEFAULT
    },
    prepare,
    project_files: &[".gemini/policies/", ".gemini/settings.json", "**/GEMINI.md"],
    worktree_config: &[".gemini", ".env"],
    nested_instructions: &["GEMINI.md"],
    startup: StartupFiles { instructions: &["GEMINI.md"], ..StartupFiles::NOTHING },
    ..ProgramDescription::DEFAULT
};

/// It also reads any GEMINI.md above the path, even through a symlink, so the path must be checked.
const READING_TOOL: &str = "read_file";
/// These do so too, but their permission requests do not have the path. `glob` can do their work.
const UNCHECKABLE_TOOLS: [&str; 2] = ["list_directory", "read_many_files"];

fn prepare(run: &mut AgentLaunchInputs, launch: &mut LaunchRequest, _: &mut LeftOutSettings) {
    launch.argv.retain(|word| word != "--acp");
    push_words(&mut launch.argv, "--acp --approval-mode=default");
    launch.argv.extend(run.session.model.take().map(|model| format!("--model={model}")));
    // Its launcher would start a second copy of itself.
    launch.environment.set("GEMINI_CLI_NO_RELAUNCH", "true");

    // In a trusted folder it would load the folder's own settings and hooks. In an untrusted one it
    // starts no MCP server and reads no GEMINI.md.
    let is_trusted = !run.has_worktree_config;
    launch.environment.set("GEMINI_CLI_TRUST_WORKSPACE", is_trusted.to_string());
    run.session.system_prompt = run.system_prompt();
    if !is_trusted {
        run.session.system_prompt +=
            &instruction_files::concatenate(&run.projects, &["GEMINI.md"], None);
    }

    let mut rules: Vec<Table> = run.projects.iter().flat_map(repo_config::rules).collect();
    run.session.runs_unasked &= !rules.iter().any(repo_config::asks_about_commands);
    if let Some(sandbox) = run.sandbox {
        confine(run, launch, &sandbox);
        rules.push(repo_config::rule(READING_TOOL, "ask_user"));
        if run.session.mode != Mode::Bypass {
            rules.extend(UNCHECKABLE_TOOLS.map(|tool| repo_config::rule(tool, "deny")));
        }
    }
    if !rules.is_empty() {
        let mut policy = DocumentMut::new();
        policy["rule"] = Item::ArrayOfTables(rules.into_iter().collect());
        let file = run.add_file(launch, "policy.toml", policy.to_string());
        // The flag replaces the user's policy directory unless that is named too.
        launch.argv.extend([format!("--policy={file}"), "--policy=~/.gemini/policies".to_owned()]);
    }
}

fn confine(run: &AgentLaunchInputs, launch: &mut LaunchRequest, sandbox: &SandboxPaths) {
    run.redirect_bash(launch, sandbox);
    // The sandbox needs a command's output to explain a block, and cannot read it from a terminal.
    launch.environment.set("GEMINI_PTY_INFO", "child_process");
    // Its own sandbox would start it again in a container, with another bash.
    launch.environment.set("GEMINI_SANDBOX", "false");
}

/// `-y` is `--yolo`, and may be combined with other short flags, as in `-dy`.
pub(super) fn permission_flag(flag: &Flag) -> Option<PermissionFlag> {
    let letters = flag.word.strip_prefix('-')?.trim_end_matches("=true");
    if !letters.contains('y') || !letters.chars().all(|letter| "dsy".contains(letter)) {
        return None;
    }
    let remainder = Some(flag.word.replace('y', "")).filter(|others| others != "-");
    Some(PermissionFlag { remainder, ..PermissionFlag::switch(Some(Mode::Bypass)) })
}
