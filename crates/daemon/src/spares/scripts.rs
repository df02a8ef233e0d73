//! Running a spare's setup and teardown under a host, as a task's would be.

use inspan_core::sandbox::{Purpose, Spec, Switch, Tier, UNCONFINED_CHECKS};
use inspan_core::{Environment, Exit, Grant, GrantKind, Refusal, RunEvent, RunId, Script, text};
use inspan_host::Claimant;
use inspan_host::journal;
use inspan_protocol::host::Launch;
use inspan_sys::{At, RunPlace, random_token};

use super::Spare;
use crate::sandbox;
use crate::state::Daemon;

impl Daemon {
    /// Its permit needs no record: a spare that was not seen to the end is never used.
    pub(super) fn run_script(
        &self,
        spare: &Spare,
        script: &Script,
        step: &str,
        environment: &Environment,
    ) -> Result<(), Refusal> {
        let place =
            RunPlace { dir: self.home.spares().join(&spare.token.0).join(random_token().0) };
        let mut environment = self.marked(spare, environment);
        environment.set("PWD", &spare.worktree);
        environment.set("INSPAN_WORKSPACE", &spare.dir);
        environment.set("INSPAN_REPO", &spare.source.path);
        environment.set("INSPAN_STEP", step);
        environment.set("INSPAN_PORT", spare.port.to_string());
        environment.set("INSPAN_BASE_SHA", spare.commit.as_str());
        let mut launch = Launch::of_script(script, spare.worktree.clone(), environment);
        launch.sandbox = Some(self.sandbox_of_spare(spare, script, step == "setup")?);

        // The claim is not read, but a host that could not make it would exit.
        let Claimant { mut child, claim: _unread, permit } =
            Claimant::start(&place, &self.home.host_socket(&spare.token, RunId(0))?)?;
        inspan_host::grant(permit, &launch);
        child.wait().at("wait for the host of", &place.dir)?;

        let last = journal::read(&place.journal(), 0).flatten().last();
        let why = match last.map(|entry| entry.event) {
            Some(RunEvent::Ended { exit: Exit::Code(0), .. }) => return Ok(()),
            Some(RunEvent::Ended { exit, tail }) if tail.trim().is_empty() => exit.describe(),
            Some(RunEvent::Ended { exit, tail }) => {
                format!("{}: {}", exit.describe(), text::tail(&text::one_line(&tail), 300))
            }
            _ => "lost its host".to_owned(),
        };
        Err(Refusal::failure(format!("its {step} script {why}"), "mend the script"))
    }

    /// A spare holds the untouched base, so its scripts are confined as a task's first setup is.
    fn sandbox_of_spare(
        &self,
        spare: &Spare,
        script: &Script,
        is_setup: bool,
    ) -> Result<Spec, Refusal> {
        let (switch, config) = (spare.recipe.switch, self.config.in_force());
        let tree = (&spare.source, spare.worktree.as_path(), spare.commit.to_string());
        let mut spec = sandbox::spec(&self.home, &config, switch, &spare.token, &spare.dir, [tree]);
        let grant = Grant {
            repo: spare.source.path.clone(),
            kind: GrantKind::Unconfined,
            text: UNCONFINED_CHECKS.to_owned(),
        };
        let needs_sandbox = switch == Switch::Required
            || switch == Switch::Auto
                && script.is_detected
                && !self.world().grants.contains(&grant);
        if needs_sandbox && spec.tier == Tier::Off {
            return Err(Refusal::failure(
                "nothing here can confine its setup",
                "`inspan doctor` says why",
            ));
        }
        if is_setup && switch != Switch::Off {
            spec.purpose = Purpose::BaseSetup;
        }
        if is_setup && !sandbox::confines_base_setup(switch, script) {
            spec.tier = Tier::Off;
        }
        spec.port = spare.port;
        spec.state = self.home.spares().join(&spare.token.0).join("sandbox");
        spec.named.extend(sandbox::paths_in(&script.command));
        Ok(spec)
    }
}
