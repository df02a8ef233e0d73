//! The background loop that keeps the configured number of spares for each repository.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use inspan_config::Config;
use inspan_core::spec::TaskRepo;
use inspan_core::workspace::WorktreeRecord;
use inspan_core::workspace_script::{Exit, Script};
use inspan_core::{CommitId, Environment, MARK_VARIABLE, RUN_HOME_VARIABLE, UserError, text};
use inspan_git::{Git, GitError, Worktree};
use inspan_setup::{SnapshotStore, SnapshotWorktree};
use inspan_sys::run_processes::RunProcesses;
use inspan_sys::{faults, files, random_token};

use super::{DIR_PREFIX, Spare, SpareSettings, SpareSource, Spares, lock_record};
use crate::base_branch_config::{self, ResolvedSettings};
use crate::blocking_calls::lock;
use crate::live_config::LiveConfig;
use crate::log_errors::LogErrorExt;
use crate::process_env_markers::KILL_GRACE;
use crate::scratch_workspace::{ScratchWorkspace, ScriptResult, default_spec};
use crate::state_reader::StateReader;
use crate::workspace_paths::{disk_shortage, keep_setup_output, setup_files_dir, worktree_name};
use crate::workspace_ports::free_ports;

/// Lets the task that has just taken a spare start its agent first.
const REFILL_DELAY: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(crate) struct SpareRefiller {
    spares: Spares,
    config: LiveConfig,
    state: StateReader,
    environment: Arc<Environment>,
}

impl SpareRefiller {
    pub(crate) fn new(
        spares: Spares,
        config: LiveConfig,
        state: StateReader,
        environment: Arc<Environment>,
    ) -> Self {
        Self { spares, config, state, environment }
    }

    /// Refills at the start, on request, and whenever the trusted commands change.
    pub(crate) async fn run(self) {
        let mut worlds = self.state.subscribe();
        loop {
            let grants = self.state.world().grants.clone();
            let refiller = self.clone();
            let refilled = tokio::task::spawn_blocking(move || refiller.refill()).await;
            refilled.or_log("refill the spare workspaces");
            let grants_changed =
                async { worlds.wait_for(|world| world.grants != grants).await.is_ok() };
            tokio::select! {
                () = self.spares.shared.refill.notified() => {}
                true = grants_changed => {}
            }
            tokio::time::sleep(REFILL_DELAY).await;
        }
    }

    fn refill(&self) {
        let config = self.config.in_force();
        lock(&self.spares.shared.errors).clear();
        let entry = |repo: TaskRepo, automatic_until| {
            let environment = Environment::clone(&self.environment);
            (repo.path.clone(), SpareSource { repo, environment, automatic_until })
        };
        let mut sources = BTreeMap::new();
        let mut unusable = Vec::new();
        for path in config.repos_with_spares() {
            match self.default_source(&config, &path) {
                Some(source) => sources.extend([entry(source, None)]),
                None => unusable.push(path),
            }
        }
        sources.extend(self.spares.list().map(|spare| entry(spare.source, spare.expires)));
        sources.extend(lock(&self.spares.shared.used).clone());
        for path in unusable.iter().filter(|path| !sources.contains_key(*path)) {
            let cause = "it is not a repository, or its base has no commit";
            self.record_error(
                path,
                UserError::failure(cause, "check its path and `base` in the config"),
            );
        }
        for (path, mut source) in sources {
            // The last task's base may have been a branch that has since been deleted.
            let repo = Git::new(source.environment.clone()).repo(&source.repo);
            if let Ok(None) = repo.tip(&source.repo.base) {
                source.repo = self.default_source(&config, &path).unwrap_or(source.repo);
            }
            match self.refill_repo(&config, &source) {
                Err(error) if config.spare_workspaces(&path).is_some() => {
                    self.record_error(&path, error);
                }
                result => drop(result.or_log("keep an automatic spare workspace")),
            }
        }
    }

    fn record_error(&self, repo: &Path, error: UserError) {
        let message = format!("cannot keep spare workspaces of {}: {error}", repo.display());
        tracing::warn!("{message}");
        lock(&self.spares.shared.errors).push(UserError { message, ..error });
    }

    fn default_source(&self, config: &Config, path: &Path) -> Option<TaskRepo> {
        let git = Git::new(Environment::clone(&self.environment));
        let base = config.base(path).map(str::to_owned).or_else(|| git.branch_at(path).ok()?)?;
        git.discover(path).ok()?.source(&base).ok()
    }

    fn refill_repo(&self, config: &Config, source: &SpareSource) -> Result<(), UserError> {
        let SpareSource { repo, environment, .. } = source;
        let wanted = source.wanted(config);
        let plan = (wanted > 0).then(|| self.settings(config, repo, environment)).transpose();
        let settings = plan.as_ref().ok().and_then(Option::as_ref).map(|(settings, _)| settings);
        let mut kept = 0;
        for spare in self.spares.list().filter(|spare| spare.source.path == repo.path) {
            if spare.is_ready && Some(&spare.settings) == settings && kept < wanted {
                kept += 1;
            } else {
                self.discard(&spare, environment)?;
            }
        }
        let Some((settings, commit)) = plan? else { return Ok(()) };
        for made in kept..wanted {
            // A setup may take a long time, and the config may have changed meanwhile.
            let current = self.config.in_force();
            if made >= source.wanted(&current) {
                break;
            }
            if let Some(reason) = disk_shortage(&self.spares.home, &current, 0) {
                return Err(UserError::failure(reason, "free some disk space"));
            }
            let mut spare = self.plan_spare(config, source, &settings, &commit)?;
            if let Err(error) = self.make(&mut spare, environment) {
                self.discard(&spare, environment)?;
                return Err(error);
            }
        }
        Ok(())
    }

    /// The settings of a task with no flags, or the empty ones of an automatic spare; and the tip
    /// of the base.
    fn settings(
        &self,
        config: &Config,
        source: &TaskRepo,
        environment: &Environment,
    ) -> Result<(SpareSettings, CommitId), UserError> {
        let spec = default_spec(config, source, environment);
        let ResolvedSettings { settings, mut tips, .. } =
            base_branch_config::resolve(&self.spares.home, config, &spec, None, environment)?;
        let tip = tips.swap_remove(0);
        if config.spare_workspaces(&source.path).is_none() {
            return Ok((SpareSettings::default(), tip));
        }
        if !settings.needs.iter().all(|need| self.state.world().grants.contains(need)) {
            return Err(UserError::failure(
                "its commands are not trusted yet",
                "run `inspan trust`",
            ));
        }
        Ok((SpareSettings::of(&settings), tip))
    }

    fn plan_spare(
        &self,
        config: &Config,
        source: &SpareSource,
        settings: &SpareSettings,
        commit: &CommitId,
    ) -> Result<Spare, UserError> {
        let is_automatic = config.spare_workspaces(&source.repo.path).is_none();
        let token = random_token();
        let world = self.state.world();
        let dir = self.spares.home.workspaces().join(format!("{DIR_PREFIX}{token}"));
        let taken = self.spares.taken_ports(&world);
        Ok(Spare {
            worktree: dir.join(worktree_name(&source.repo.path)),
            port: free_ports(config.first_port, world.counters.task + 1, &taken)?,
            source: source.repo.clone(),
            settings: settings.clone(),
            commit: commit.clone(),
            copied: Vec::new(),
            is_ready: false,
            expires: source.automatic_until.filter(|_| is_automatic),
            token,
            dir,
        })
    }

    /// The record is written first, so that a spare left half made by a kill is found and discarded.
    fn make(&self, spare: &mut Spare, environment: &Environment) -> Result<(), UserError> {
        self.spares.write_record(spare)?;
        let worktree = spare.worktree(self.marked(spare, environment));
        worktree.make_spare()?;
        if spare.expires.is_none() {
            worktree.finish()?;
        }
        faults::point("spare-before-setup");
        spare.copied = worktree.copy_in(spare.settings.copy.first().map_or(&[], Vec::as_slice))?;
        for script in &spare.settings.setup {
            self.run_script(spare, script, "setup", environment)?;
        }
        worktree.seal_spare().map_err(|error| match error {
            GitError::Unusable(why) => UserError::failure(
                format!("after its setup, {why}"),
                "have git ignore what `setup` writes, or turn spares off",
            ),
            other => other.into(),
        })?;
        let home = &self.spares.home;
        let snapshots = SnapshotStore::new(home.snapshots(), self.config.in_force().min_free_disk);
        let worktree = worktree.with_copied(spare.copied.clone());
        for script in &spare.settings.setup {
            let target = SnapshotWorktree {
                repo: Git::new(environment.clone()).repo(&spare.source),
                workspace: &spare.dir,
                worktree: &worktree,
                script,
                environment,
                sandbox: spare.settings.sandbox,
            };
            keep_setup_output(home, &snapshots, &target, !snapshots.is_current(&target));
        }
        spare.is_ready = true;
        self.spares.write_record(spare)
    }

    fn discard(&self, spare: &Spare, environment: &Environment) -> Result<(), UserError> {
        let records = self.spares.record_dir(spare);
        let Some(_lock) = lock_record(&records) else { return Ok(()) };
        let world = self.state.world();
        let mut workspaces =
            world.tasks.outside_backlog().filter_map(|task| task.workspace.as_ref());
        if workspaces.any(|workspace| workspace.dir == spare.dir) {
            return Ok(());
        }
        self.spares.write_record(&Spare { is_ready: false, ..spare.clone() })?;
        if !RunProcesses::marked(&spare.mark()).end(KILL_GRACE) {
            return Err(UserError::failure(
                "a process of its setup could not be killed",
                "end it by hand",
            ));
        }
        if spare.is_ready {
            for script in &spare.settings.teardown {
                // A broken teardown must not prevent the removal.
                self.run_script(spare, script, "teardown", environment).or_log("tear down a spare");
            }
        }
        spare.worktree(environment.clone()).remove_spare()?;
        files::remove(&setup_files_dir(&self.spares.home, &spare.worktree))?;
        files::remove(&spare.dir)?;
        Ok(files::remove(&records)?)
    }

    fn run_script(
        &self,
        spare: &Spare,
        script: &Script,
        step: &str,
        environment: &Environment,
    ) -> Result<(), UserError> {
        let scratch = ScratchWorkspace {
            home: &self.spares.home,
            config: &self.config.in_force(),
            grants: &self.state.world().grants,
            sandbox: spare.settings.sandbox,
            token: &spare.token,
            records: self.spares.record_dir(spare),
            source: &spare.source,
            dir: &spare.dir,
            worktree: &spare.worktree,
            commit: &spare.commit,
            port: spare.port,
            environment: self.marked(spare, environment),
        };
        let ScriptResult { exit, tail, .. } = scratch.run(script, step, None)?;
        if exit == Exit::Code(0) {
            return Ok(());
        }
        let mut message = format!("its {step} script {}", exit.describe());
        let output = text::tail(&text::one_line(&tail), 300);
        if !output.is_empty() {
            message += &format!(": {output}");
        }
        Err(UserError::failure(message, "fix the script"))
    }

    fn marked(&self, spare: &Spare, environment: &Environment) -> Environment {
        let mut environment = environment.clone();
        environment.set(MARK_VARIABLE, spare.mark());
        environment.set(RUN_HOME_VARIABLE, self.spares.home.dir());
        environment
    }
}

impl Spare {
    fn mark(&self) -> String {
        format!("{}-spare", self.token)
    }

    fn worktree(&self, environment: Environment) -> Worktree {
        let tree =
            WorktreeRecord::new(self.worktree.clone(), self.commit.clone(), self.commit.clone());
        Git::new(environment).repo(&self.source).worktree(&self.source.base, "", &tree, &self.token)
    }
}
