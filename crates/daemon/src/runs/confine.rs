//! Which runs are confined, and which may not start without a sandbox.

use std::path::Path;

use inspan_core::sandbox::{Purpose, Spec, Switch, Tier, UNCONFINED_CHECKS};
use inspan_core::{
    Agent, AgentKind, Duty, GrantKind, Program, Refusal, Run, RunNews, Task, Work, World,
};
use inspan_sys::files;

use crate::sandbox::{confines_base_setup, paths_in};

const CLAUDE_MANAGED_SETTINGS: &str = match cfg!(target_os = "macos") {
    true => "/Library/Application Support/ClaudeCode",
    false => "/etc/claude-code",
};

/// The run's own sandbox, from that of its workspace. `agent` is the profile of a turn.
pub(super) fn of_run(mut spec: Spec, task: &Task, run: &Run, agent: Option<&Agent>) -> Spec {
    let is_confined = match &run.work {
        Work::Turn(turn) => {
            spec.purpose = if turn.duty == Duty::Write { Purpose::Work } else { Purpose::Script };
            agent.is_some_and(|agent| match agent.kind {
                AgentKind::Command => task.settings.sandbox == Switch::Required,
                _ if agent.program == Some(Program::Claude) => {
                    !sets_shell_prefix(Path::new(CLAUDE_MANAGED_SETTINGS))
                }
                _ => agent.can_be_confined(),
            })
        }
        Work::Setup(script) if task.sets_up_untouched_base() => {
            spec.purpose = Purpose::BaseSetup;
            confines_base_setup(task.settings.sandbox, script)
        }
        Work::Check(_) | Work::Setup(_) | Work::Teardown(_) => true,
    };
    if let Work::Check(script) | Work::Setup(script) | Work::Teardown(script) = &run.work {
        spec.named.extend(paths_in(&script.command));
    }
    if task.settings.sandbox == Switch::Off {
        // There is nothing to learn its registries for.
        spec.purpose = Purpose::Script;
    }
    Spec { tier: if is_confined { spec.tier } else { Tier::Off }, ..spec }
}

/// Managed settings go over inspan's, so their shell prefix would keep commands out of the sandbox.
fn sets_shell_prefix(dir: &Path) -> bool {
    let more = files::children(&dir.join("managed-settings.d"));
    more.chain([dir.join("managed-settings.json")]).any(|file| {
        std::fs::read_to_string(file).is_ok_and(|text| text.contains("CLAUDE_CODE_SHELL_PREFIX"))
    })
}

/// What to tell the planner in place of starting a run, on a machine whose best tier is `tier`.
pub(super) fn objection(world: &World, task: &Task, run: &Run, tier: Tier) -> Option<RunNews> {
    match task.settings.sandbox {
        _ if tier != Tier::Off => None,
        Switch::Required => Some(super::unhosted(&Refusal::failure(
            "the sandbox cannot be enforced on this machine, and `sandbox = true` or --sandbox requires it",
            "`inspan doctor` says why",
        ))),
        Switch::Auto if !world.has_grant(task, GrantKind::Unconfined, UNCONFINED_CHECKS) => {
            let is_agents_code = match &run.work {
                Work::Check(_) => true,
                Work::Setup(script) => script.is_detected || !task.sets_up_untouched_base(),
                Work::Turn(_) | Work::Teardown(_) => false,
            };
            is_agents_code.then_some(RunNews::NoSandbox)
        }
        Switch::Auto | Switch::Off => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_managed_shell_prefix_is_found_in_any_of_the_files() {
        let dir = tempfile::tempdir().unwrap();
        let write = |name, text| std::fs::write(dir.path().join(name), text).unwrap();
        std::fs::create_dir(dir.path().join("managed-settings.d")).unwrap();
        write("managed-settings.json", r#"{"env": {"OTHER": "1"}}"#);
        assert!(!sets_shell_prefix(dir.path()));
        write("managed-settings.d/audit.json", r#"{"env": {"CLAUDE_CODE_SHELL_PREFIX": "log"}}"#);
        assert!(sets_shell_prefix(dir.path()));
    }
}
