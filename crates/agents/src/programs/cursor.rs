//! Cursor's CLI, as its documentation describes it. It cannot be pointed at a scripted model, so the
//! tests never run it, and nothing here relies on how it runs commands.

use inspan_core::agent::{Mode, ProgramCapabilities, UsageReporting};
use inspan_protocol::host::LaunchRequest;

use crate::launch_inputs::AgentLaunchInputs;
use crate::permission_flags::{KnownFlags, PermissionFlag};
use crate::program_description::ProgramDescription;
use crate::repo_config::{LeftOutSettings, StartupFiles};

pub(super) const PROGRAM: ProgramDescription = ProgramDescription {
    info: ProgramCapabilities {
        name: "cursor",
        // It is not known to ask before it edits.
        modes: &[Mode::Edit, Mode::Bypass],
        reports: UsageReporting::Nothing,
        can_be_confined: false,
        ..ProgramDescription::DEFAULT.info
    },
    title: "Cursor",
    // `cursor` is the editor, and its other name, `agent`, could be anything.
    executable: Some("cursor-agent"),
    flags: KnownFlags {
        harmless: "apikey authtoken e model",
        permission: |flag| {
            matches!(flag.name.as_str(), "f" | "force")
                .then(|| PermissionFlag::switch(Some(Mode::Bypass)))
        },
        ..KnownFlags::DEFAULT
    },
    prepare,
    startup: StartupFiles {
        instructions: &["AGENTS.md", "CLAUDE.md", ".cursor/rules"],
        configs: &[".cursor/cli.json", ".cursor/hooks.json", ".cursor/mcp.json"],
        ..StartupFiles::NOTHING
    },
    ..ProgramDescription::DEFAULT
};

fn prepare(run: &mut AgentLaunchInputs, launch: &mut LaunchRequest, _: &mut LeftOutSettings) {
    launch.argv.retain(|word| word != "acp");
    launch.argv.extend(run.session.model.take().map(|model| format!("--model={model}")));
    launch.argv.push("acp".to_owned());
    run.session.system_prompt = run.system_prompt();
}
