//! A trial of the setup and a check on a base, for `init` and for a goal's metric. It needs no daemon.

mod workspace;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use inspan_config::Config;
use inspan_core::permission_grant::Grant;
use inspan_core::sandbox::SandboxBlock;
use inspan_core::spec::{CheckFlag, TaskRepo, TaskSettings};
use inspan_core::workspace_script::{Exit, Script};
use inspan_core::{Environment, UserError};
use inspan_git::Worktree;
use inspan_setup::{SnapshotStore, SnapshotWorktree};
use inspan_store::Reader;
use inspan_sys::{Home, files};

use self::workspace::TrialWorkspace;
pub use self::workspace::remove_when_free;
pub(crate) use self::workspace::{remove_abandoned, worktrees};
use crate::base_branch_config::{self, ResolvedSettings};
use crate::log_errors::LogErrorExt;
use crate::scratch_workspace::{ScratchWorkspace, ScriptResult, default_spec};

pub struct SetupTrial<'a> {
    pub home: &'a Home,
    pub config: &'a Config,
    pub environment: &'a Environment,
    pub source: TaskRepo,
    /// A check that the user has just chosen, which the base's config may not have yet.
    pub check: Option<String>,
    /// Replaces what the config says about the sandbox.
    pub sandbox: Option<bool>,
}

/// Receives a trial's progress.
pub trait TrialProgressListener {
    fn starts(&mut self, step: &'static str, script: &Script);
    fn prints(&mut self, output: &str);
    fn ends(&mut self, result: TrialStepResult);
}

pub struct TrialStepResult {
    pub step: &'static str,
    pub script: Script,
    pub exit: Exit,
    pub took: Duration,
    /// The end of the output.
    pub output: String,
    pub blocks: Vec<SandboxBlock>,
    /// The files that the script changed, where a task would not allow that.
    pub changed: Vec<String>,
}

impl SetupTrial<'_> {
    /// An error says why nothing could be tried.
    pub fn run(&self, watcher: &mut dyn TrialProgressListener) -> Result<(), UserError> {
        let mut spec = default_spec(self.config, &self.source, self.environment);
        spec.flags.check = self.check.clone().map(CheckFlag::Command);
        spec.flags.sandbox = self.sandbox;
        let ResolvedSettings { settings, tips, .. } =
            base_branch_config::resolve(self.home, self.config, &spec, None, self.environment)?;
        if settings.setup.is_empty() && settings.checks.is_empty() {
            return Ok(());
        }
        let grants = stored_grants(self.home);
        if !settings.needs.iter().all(|need| grants.contains(need)) {
            let remedy = "run `inspan trust`, then `inspan init` again";
            return Err(UserError::failure(
                "the repository's commands are not trusted yet",
                remedy,
            ));
        }
        if files::free_space(self.home.dir()).is_some_and(|free| free < self.config.min_free_disk) {
            return Err(UserError::failure(
                "the disk has less than min_free_disk free",
                "free some space",
            ));
        }
        // No task has the number 0, so this starts from the block that tasks use last.
        let port = crate::workspace_ports::free_ports(self.config.first_port, 0, &[])?;
        let workspace = TrialWorkspace::plan(self.home, &self.source, &tips[0], &settings, port);
        let guard = workspace.begin(self.home, self.environment)?;
        let tried = workspace.make(self.environment, &settings).and_then(|worktree| {
            let scratch = workspace.scratch(self.home, self.config, &grants, self.environment);
            self.try_scripts(&scratch, &worktree, &settings, watcher)
        });
        guard.release();
        tried
    }

    fn try_scripts(
        &self,
        scratch: &ScratchWorkspace,
        worktree: &Worktree,
        settings: &TaskSettings,
        watcher: &mut dyn TrialProgressListener,
    ) -> Result<(), UserError> {
        let mut passes = |step, script: &Script| {
            watcher.starts(step, script);
            let before = worktree.changed_files(step == "setup")?;
            let started = Instant::now();
            let ScriptResult { exit, tail, blocks } =
                scratch.run(script, step, Some(&mut |output| watcher.prints(output)))?;
            // What a check leaves untracked is only moved aside.
            let mut changed = worktree.changed_files(step == "setup")?;
            changed.retain(|path| !before.contains(path));
            let has_passed = exit == Exit::Code(0);
            let took = started.elapsed();
            let script = script.clone();
            watcher.ends(TrialStepResult {
                step,
                script,
                exit,
                took,
                output: tail,
                blocks,
                changed,
            });
            Ok::<_, UserError>(has_passed)
        };
        let setup = settings.setup.first();
        if let Some(script) = setup
            && !passes("setup", script)?
        {
            return Ok(());
        }
        // A detected setup also builds the tests, so its snapshot is taken at once. After any other
        // setup, the snapshot waits for what the check builds.
        self.save_snapshot(scratch, worktree, setup.filter(|script| script.is_detected));
        for script in &settings.checks {
            passes("check", script)?;
        }
        self.save_snapshot(scratch, worktree, setup.filter(|script| !script.is_detected));
        Ok(())
    }

    /// A failure does not fail the trial: the first task just installs from scratch.
    fn save_snapshot(
        &self,
        scratch: &ScratchWorkspace,
        worktree: &Worktree,
        script: Option<&Script>,
    ) {
        let Some((script, paths)) = script.zip(worktree.installed().ok()) else { return };
        let repo = inspan_git::Git::new(self.environment.clone()).repo(&self.source);
        let target = SnapshotWorktree {
            repo,
            workspace: scratch.dir,
            worktree,
            script,
            environment: self.environment,
            sandbox: scratch.sandbox,
        };
        let snapshots = SnapshotStore::new(self.home.snapshots(), self.config.min_free_disk);
        snapshots.take(&target, paths).or_log("save a setup snapshot");
    }
}

/// Empty if the store cannot be read. That is safe: untrusted commands then do not run.
fn stored_grants(home: &Home) -> Arc<BTreeSet<Grant>> {
    let database = Some(home.database()).filter(|path| path.exists());
    let world = database.and_then(|path| Reader::open(&path).and_then(|store| store.world()).ok());
    world.unwrap_or_default().grants
}
