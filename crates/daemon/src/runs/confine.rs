//! Which runs are confined, and which may not start without a sandbox.

use std::path::Path;

use inspan_core::sandbox::{Purpose, Spec, Switch, Tier, UNCONFINED_CHECKS};
use inspan_core::{Agent, AgentKind, Duty, GrantKind, Refusal, Run, RunNews, Task, Work, World};
use inspan_sys::files;

use crate::sandbox::{confines_base_setup, paths_in};

/// The run's own sandbox, from that of its workspace. `agent` is the profile of a turn.
pub(super) fn of_run(mut spec: Spec, task: &Task, run: &Run, agent: Option<&Agent>) -> Spec {
    let is_confined = match &run.work {
        Work::Turn(turn) => {
            spec.purpose = if turn.duty == Duty::Write { Purpose::Work } else { Purpose::Script };
            agent.is_some_and(|agent| match agent.kind {
                AgentKind::Command => task.settings.sandbox == Switch::Required,
                _ => agent.can_be_confined() && !overrides_sandbox(agent),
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

/// Whether a machine-wide setting of the agent's would keep its commands out of the sandbox.
fn overrides_sandbox(agent: &Agent) -> bool {
    let found =
        inspan_agents::program_of(agent).and_then(|program| program.sandbox_override.as_ref());
    found.is_some_and(|found| {
        found.paths.iter().any(|path| mentions(Path::new(path), found.setting))
    })
}

/// Whether the file at `path`, or any file in the directory at `path`, contains `setting`.
fn mentions(path: &Path, setting: &str) -> bool {
    let mut files = files::children(path).chain([path.to_owned()]);
    files.any(|file| std::fs::read_to_string(file).is_ok_and(|text| text.contains(setting)))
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
        let is_set = || {
            ["managed-settings.json", "managed-settings.d"]
                .iter()
                .any(|name| mentions(&dir.path().join(name), "CLAUDE_CODE_SHELL_PREFIX"))
        };
        std::fs::create_dir(dir.path().join("managed-settings.d")).unwrap();
        write("managed-settings.json", r#"{"env": {"OTHER": "1"}}"#);
        assert!(!is_set());
        write("managed-settings.d/audit.json", r#"{"env": {"CLAUDE_CODE_SHELL_PREFIX": "log"}}"#);
        assert!(is_set());
    }
}
