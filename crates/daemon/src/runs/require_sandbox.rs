//! Which runs are confined, and which may not start without a sandbox.

use inspan_core::agent::Agent;
use inspan_core::permission_grant::GrantKind;
use inspan_core::planner_input::RunUpdate;
use inspan_core::run::{Run, RunKind, TurnAccess};
use inspan_core::sandbox::{SandboxPurpose, SandboxSetting, SandboxSpec, Tier, UNCONFINED_CHECKS};
use inspan_core::{Task, UserError, World};

use super::launch_request::TargetMachine;
use crate::sandbox::{confines_agent, confines_base_setup, paths_in};

/// The run's own sandbox, derived from that of its workspace. `agent` is the profile of a turn.
pub(super) fn sandbox_of_run(
    machine: &TargetMachine,
    task: &Task,
    run: &Run,
    agent: Option<&Agent>,
) -> SandboxSpec {
    let mut spec = machine.sandbox.clone();
    let is_confined = match &run.work {
        RunKind::Turn(turn) => {
            spec.purpose = if turn.access == TurnAccess::Write {
                SandboxPurpose::Work
            } else {
                SandboxPurpose::Script
            };
            agent.is_some_and(|agent| {
                confines_agent(task.settings.sandbox, agent, &machine.sandbox_overrides)
            })
        }
        RunKind::Setup(script) if task.sets_up_untouched_base() => {
            spec.purpose = SandboxPurpose::BaseSetup;
            confines_base_setup(task.settings.sandbox, script)
        }
        RunKind::Check(_) | RunKind::Setup(_) | RunKind::Teardown(_) => true,
    };
    if let RunKind::Check(script) | RunKind::Setup(script) | RunKind::Teardown(script) = &run.work {
        spec.named.extend(paths_in(&script.command));
    }
    if task.settings.sandbox == SandboxSetting::Off {
        // With the sandbox off, there is no need to record which registries the setup reaches.
        spec.purpose = SandboxPurpose::Script;
    }
    SandboxSpec { tier: if is_confined { spec.tier } else { Tier::Off }, ..spec }
}

/// What to report instead of starting a run that needs a sandbox, if the machine has none. `tier`
/// is the best that the machine has.
pub(super) fn missing_sandbox(
    world: &World,
    task: &Task,
    run: &Run,
    tier: Tier,
) -> Option<RunUpdate> {
    if tier != Tier::Off {
        return None;
    }
    match task.settings.sandbox {
        SandboxSetting::Required => Some(cannot_start(&UserError::failure(
            "the sandbox cannot be enforced on this machine, and `sandbox = true` or --sandbox requires it",
            "`inspan doctor` says why",
        ))),
        SandboxSetting::Auto
            if !world.has_grant(task, GrantKind::Unconfined, UNCONFINED_CHECKS) =>
        {
            let is_agents_code = match &run.work {
                RunKind::Check(_) => true,
                RunKind::Setup(script) => script.is_detected || !task.sets_up_untouched_base(),
                RunKind::Turn(_) | RunKind::Teardown(_) => false,
            };
            is_agents_code.then_some(RunUpdate::NoSandbox)
        }
        SandboxSetting::Auto | SandboxSetting::Off => None,
    }
}

pub(super) fn cannot_start(error: &UserError) -> RunUpdate {
    RunUpdate::HostFailed(format!("{error}: {}", error.remedy))
}
