//! Running a spare's setup and teardown.

use inspan_core::{Environment, Exit, Refusal, Script, text};

use super::Spare;
use crate::scratch::{Ending, Scratch};
use crate::state::Daemon;

impl Daemon {
    pub(super) fn run_script(
        &self,
        spare: &Spare,
        script: &Script,
        step: &str,
        environment: &Environment,
    ) -> Result<(), Refusal> {
        let scratch = Scratch {
            home: &self.home,
            config: &self.config.in_force(),
            grants: &self.world().grants,
            switch: spare.recipe.switch,
            token: &spare.token,
            records: self.home.spares().join(&spare.token.0),
            source: &spare.source,
            dir: &spare.dir,
            worktree: &spare.worktree,
            commit: &spare.commit,
            port: spare.port,
            environment: self.marked(spare, environment),
        };
        let Ending { exit, tail, .. } = scratch.run(script, step, None)?;
        let why = match text::tail(&text::one_line(&tail), 300) {
            _ if exit == Exit::Code(0) => return Ok(()),
            output if output.is_empty() => exit.describe(),
            output => format!("{}: {output}", exit.describe()),
        };
        Err(Refusal::failure(format!("its {step} script {why}"), "fix the script"))
    }
}
