//! pi. It has no permission prompts, so an extension sends each tool call to inspan. Discovery of
//! other extensions is off, because a repository's would run without asking.

mod adapter;

use inspan_core::agent::{ProgramCapabilities, UsageReporting};
use inspan_protocol::host::LaunchRequest;
use serde_json::Value;

use crate::launch_inputs::{AgentLaunchInputs, push_words};
use crate::permission_flags::KnownFlags;
use crate::program_description::{ProgramDescription, TestedRelease};
use crate::repo_config::{LeftOutSettings, StartupFiles};

pub(super) const PROGRAM: ProgramDescription = ProgramDescription {
    info: ProgramCapabilities {
        name: "pi",
        reports: UsageReporting::TokensAndCost,
        ..ProgramDescription::DEFAULT.info
    },
    title: "pi",
    tested: Some(TestedRelease {
        npm_package: "@earendil-works/pi-coding-agent",
        version: "1.11.0",
    }),
    flags: KnownFlags {
        harmless: "apikey appendsystemprompt e extension model models noskills offline provider skill \
            systemprompt thinking verbose",
        ..KnownFlags::DEFAULT
    },
    prepare,
    adapter: Some(|session, permissions| Box::new(adapter::PiAdapter::new(&session, permissions))),
    takes_effort: true,
    startup: StartupFiles {
        instructions: &[
            "AGENTS.md",
            "AGENTS.MD",
            "AGENTS.override.md",
            "CLAUDE.md",
            "CLAUDE.MD",
            ".pi/SYSTEM.md",
            ".pi/APPEND_SYSTEM.md",
        ],
        configs: &[".pi/mcp.json", ".pi/settings.json"],
        config_runs_code: |settings| CODE_SETTINGS.iter().any(|key| !settings[key].is_null()),
        ..StartupFiles::NOTHING
    },
    ..ProgramDescription::DEFAULT
};

/// Settings that name programs to run, packages to install or a place to write.
const CODE_SETTINGS: [&str; 6] =
    ["mcpServers", "npmCommand", "packages", "sessionDir", "shellCommandPrefix", "shellPath"];

fn prepare(run: &mut AgentLaunchInputs, launch: &mut LaunchRequest, _: &mut LeftOutSettings) {
    let wrapper = Value::from(run.wrapper().unwrap_or_default());
    let gate = include_str!("gate.js").replace("\"WRAPPER\"", &wrapper.to_string());
    let gate = run.add_file(launch, "inspan-gate.js", gate);
    // Without `--approve` it loads none of a project's skills. `startup` has checked the rest.
    push_words(&mut launch.argv, "--mode rpc --no-extensions --approve");
    let system_prompt = run.system_prompt();
    let options = [
        ("--extension", Some(gate.as_str())),
        ("--append-system-prompt", Some(system_prompt.as_str())),
        ("--model", run.session.model.as_deref()),
        ("--thinking", run.effort),
        ("--session", run.session.resumes.as_deref()),
    ];
    let given = options.into_iter().filter_map(|(flag, value)| Some([flag, value?]));
    launch.argv.extend(given.flatten().map(str::to_owned));
}
