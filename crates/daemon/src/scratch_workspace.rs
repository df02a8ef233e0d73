//! Running scripts in a workspace that no task owns (a spare, or the trial of `inspan init`), in
//! the same way as a task's scripts.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use inspan_config::{Config, DEFAULT_FLOW};
use inspan_core::permission_grant::{Grant, GrantKind};
use inspan_core::run::{LOCAL, RunEvent};
use inspan_core::sandbox::{
    SandboxBlock, SandboxPurpose, SandboxSetting, SandboxSpec, Tier, UNCONFINED_CHECKS,
};
use inspan_core::spec::{Flags, TaskRepo, TaskSpec};
use inspan_core::workspace_script::{Exit, Script};
use inspan_core::{CommitId, Environment, RandomId, RunId, UserError};
use inspan_host::{HostAwaitingPermit, journal};
use inspan_protocol::host::LaunchRequest;
use inspan_sys::{Home, IoContext, RunDir, random_token};

use crate::sandbox;

/// How often a watched script's output is read.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) struct ScratchWorkspace<'a> {
    pub(crate) home: &'a Home,
    pub(crate) config: &'a Config,
    pub(crate) grants: &'a BTreeSet<Grant>,
    pub(crate) sandbox: SandboxSetting,
    pub(crate) token: &'a RandomId,
    /// Holds its journals and its sandbox's state.
    pub(crate) records: PathBuf,
    pub(crate) source: &'a TaskRepo,
    pub(crate) dir: &'a Path,
    pub(crate) worktree: &'a Path,
    pub(crate) commit: &'a CommitId,
    pub(crate) port: u16,
    pub(crate) environment: Environment,
}

pub(crate) struct ScriptResult {
    pub(crate) exit: Exit,
    /// The end of its output.
    pub(crate) tail: String,
    pub(crate) blocks: Vec<SandboxBlock>,
}

/// The order of a task with no flags. Its agent never runs, so any will do.
pub(crate) fn default_spec(
    config: &Config,
    source: &TaskRepo,
    environment: &Environment,
) -> TaskSpec {
    let agent = config.usual_agent(environment.get("PATH")).ok();
    let flags = Flags {
        agent: agent.or_else(|| config.agents.keys().next().cloned()),
        flow: Some(DEFAULT_FLOW.to_owned()),
        on: Some(LOCAL.to_owned()),
        ..Flags::default()
    };
    TaskSpec { repos: vec![source.clone()], flags, ..TaskSpec::default() }
}

impl ScratchWorkspace<'_> {
    /// The host's permit is not stored, because a workspace whose scripts were interrupted is never
    /// used. `watch` receives the output as it comes.
    pub(crate) fn run(
        &self,
        script: &Script,
        step: &str,
        mut watch: Option<&mut dyn FnMut(&str)>,
    ) -> Result<ScriptResult, UserError> {
        let place = RunDir { dir: self.records.join(random_token().0) };
        let mut environment = self.environment.clone();
        environment.set("PWD", self.worktree);
        environment.set("INSPAN_WORKSPACE", self.dir);
        environment.set("INSPAN_REPO", &self.source.path);
        environment.set("INSPAN_STEP", step);
        environment.set("INSPAN_PORT", self.port.to_string());
        environment.set("INSPAN_BASE_SHA", self.commit.as_str());
        let mut launch = LaunchRequest::of_script(script, self.worktree.to_owned(), environment);
        launch.sandbox = Some(self.sandbox(script, step == "setup")?);

        // The claim is not read, but its pipe stays open: the host exits if it cannot write it.
        let HostAwaitingPermit { mut child, claim: _unread, permit } =
            HostAwaitingPermit::start(&place, &self.home.host_socket(self.token, RunId(0))?)?;
        inspan_host::grant(permit, &launch);
        let mut seen = 0;
        while let Some(watch) = &mut watch
            && child.try_wait().at("wait for the host of", &place.dir)?.is_none()
        {
            std::thread::sleep(POLL_INTERVAL);
            for entry in journal::read(&place.journal(), seen).flatten() {
                seen = entry.seq;
                if let RunEvent::Output { text } = entry.event {
                    watch(&text);
                }
            }
        }
        child.wait().at("wait for the host of", &place.dir)?;

        let mut blocks = Vec::new();
        for entry in journal::read(&place.journal(), 0).flatten() {
            match entry.event {
                RunEvent::Blocked { blocks: more } => blocks.extend(more),
                RunEvent::Ended { exit, tail } => return Ok(ScriptResult { exit, tail, blocks }),
                _ => {}
            }
        }
        Err(UserError::failure(
            format!("the host of the {step} script exited before the script ended"),
            "try again",
        ))
    }

    /// A setup script is confined in the same way as a task's first setup.
    fn sandbox(&self, script: &Script, is_setup: bool) -> Result<SandboxSpec, UserError> {
        let setting = self.sandbox;
        let tree = (self.source, self.worktree, self.commit.to_string());
        let mut spec = sandbox::spec(self.home, self.config, setting, self.token, self.dir, [tree]);
        let grant = Grant {
            repo: self.source.path.clone(),
            kind: GrantKind::Unconfined,
            text: UNCONFINED_CHECKS.to_owned(),
        };
        let needs_sandbox = setting == SandboxSetting::Required
            || setting == SandboxSetting::Auto
                && script.is_detected
                && !self.grants.contains(&grant);
        if needs_sandbox && spec.tier == Tier::Off {
            return Err(UserError::failure(
                "the setup needs a sandbox, and this machine has none",
                "`inspan doctor` says why",
            ));
        }
        if is_setup && setting != SandboxSetting::Off {
            spec.purpose = SandboxPurpose::BaseSetup;
        }
        if is_setup && !sandbox::confines_base_setup(setting, script) {
            spec.tier = Tier::Off;
        }
        let own = self.grants.iter().filter(|grant| grant.repo == self.source.path);
        spec.settings.hosts.extend(own.filter_map(Grant::host));
        spec.port = self.port;
        spec.state = self.records.join("sandbox");
        spec.named.extend(sandbox::paths_in(&script.command));
        Ok(spec)
    }
}
