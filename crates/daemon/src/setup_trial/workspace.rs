//! A trial's workspace, and removing it however the trial ends.
//!
//! The trial holds a lock. A second process waits for that lock and then removes everything, so
//! that cleanup also happens after Ctrl-C or a kill. If both die, the daemon removes what is left.

use std::collections::BTreeSet;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::Duration;

use inspan_config::Config;
use inspan_core::permission_grant::Grant;
use inspan_core::sandbox::SandboxSetting;
use inspan_core::spec::{TaskRepo, TaskSettings};
use inspan_core::workspace::WorktreeRecord;
use inspan_core::workspace_script::Script;
use inspan_core::{CommitId, Environment, MARK_VARIABLE, RandomId, RunId, UserError};
use inspan_git::{Git, Worktree};
use inspan_sys::run_processes::RunProcesses;
use inspan_sys::{Home, IoContext, Lock, RunDir, files, process, random_token};
use serde::{Deserialize, Serialize};

use crate::log_errors::LogErrorExt;
use crate::process_env_markers::KILL_GRACE;
use crate::scratch_workspace::ScratchWorkspace;
use crate::workspace_paths::worktree_name;

const RECORD: &str = "trial.json";

#[derive(Serialize, Deserialize)]
pub(super) struct TrialWorkspace {
    token: RandomId,
    source: TaskRepo,
    commit: CommitId,
    dir: PathBuf,
    worktree: PathBuf,
    port: u16,
    sandbox: SandboxSetting,
    teardown: Vec<Script>,
}

pub(super) struct TrialCleanupGuard {
    lock: Lock,
    remover: Child,
}

impl TrialCleanupGuard {
    /// Returns once the workspace is gone.
    pub(super) fn release(self) {
        let Self { lock, mut remover } = self;
        drop(lock);
        remover.wait().or_log("wait for the trial's cleanup");
    }
}

impl TrialWorkspace {
    pub(super) fn plan(
        home: &Home,
        source: &TaskRepo,
        commit: &CommitId,
        settings: &TaskSettings,
        port: u16,
    ) -> Self {
        let token = random_token();
        let dir = home.workspaces().join(format!("trial-{token}"));
        Self {
            worktree: dir.join(worktree_name(&source.path)),
            source: source.clone(),
            commit: commit.clone(),
            sandbox: settings.sandbox,
            teardown: settings.teardown.clone(),
            token,
            dir,
            port,
        }
    }

    fn read(records: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(records.join(RECORD)).ok()?).ok()
    }

    fn records(&self, home: &Home) -> PathBuf {
        home.trials().join(&self.token.0)
    }

    /// Writes the record and starts the remover, before there is anything to remove.
    pub(super) fn begin(
        &self,
        home: &Home,
        environment: &Environment,
    ) -> Result<TrialCleanupGuard, UserError> {
        let records = self.records(home);
        home.create()?;
        files::private_dir(&records)?;
        let lock = Lock::take(&records.join("lock"))?;
        files::replace(&records.join(RECORD), &serde_json::to_vec(self).at("write in", &records)?)?;
        let mut remover = process::this_program().at("find", "inspan itself")?;
        remover.args(["remove-trial", &self.token.0]).env_clear().envs(environment.iter());
        remover.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let remover = remover
            .current_dir("/")
            .process_group(0)
            .spawn()
            .at("start the remover of", &self.dir)?;
        Ok(TrialCleanupGuard { lock, remover })
    }

    pub(super) fn make(
        &self,
        environment: &Environment,
        settings: &TaskSettings,
    ) -> Result<Worktree, UserError> {
        let worktree = self.worktree(self.marked(environment), Vec::new());
        worktree.make_spare()?;
        let copied = worktree.copy_in(settings.copy.first().map_or(&[], Vec::as_slice))?;
        Ok(self.worktree(self.marked(environment), copied))
    }

    fn worktree(&self, environment: Environment, copied: Vec<String>) -> Worktree {
        let tree =
            WorktreeRecord::new(self.worktree.clone(), self.commit.clone(), self.commit.clone());
        let repo = Git::new(environment).repo(&self.source);
        repo.worktree(&self.source.base, "", &WorktreeRecord { copied, ..tree }, &self.token)
    }

    fn mark(&self) -> String {
        format!("{}-trial", self.token)
    }

    fn marked(&self, environment: &Environment) -> Environment {
        let mut environment = environment.clone();
        environment.set(MARK_VARIABLE, self.mark());
        environment
    }

    pub(super) fn scratch<'a>(
        &'a self,
        home: &'a Home,
        config: &'a Config,
        grants: &'a BTreeSet<Grant>,
        environment: &Environment,
    ) -> ScratchWorkspace<'a> {
        ScratchWorkspace {
            home,
            config,
            grants,
            sandbox: self.sandbox,
            token: &self.token,
            records: self.records(home),
            source: &self.source,
            dir: &self.dir,
            worktree: &self.worktree,
            commit: &self.commit,
            port: self.port,
            environment: self.marked(environment),
        }
    }

    fn remove(
        &self,
        home: &Home,
        config: &Config,
        environment: &Environment,
    ) -> Result<(), UserError> {
        let records = self.records(home);
        // A host that has its permit may have yet to start its script.
        let is_hosted =
            |dir: PathBuf| dir.is_dir() && Lock::is_held(&RunDir { dir }.lock()).unwrap_or(false);
        loop {
            let has_host = files::children(&records).any(is_hosted);
            if !RunProcesses::marked(&self.mark()).end(KILL_GRACE) {
                return Err(UserError::failure(
                    "a process of the trial could not be killed",
                    "end it by hand",
                ));
            }
            if !has_host {
                break;
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        let grants = super::stored_grants(home);
        let teardown = if self.worktree.is_dir() { &self.teardown[..] } else { &[] };
        for script in teardown {
            // A broken teardown must not prevent the removal.
            let scratch = self.scratch(home, config, &grants, environment);
            scratch.run(script, "teardown", None).or_log("tear down a trial");
        }
        self.worktree(environment.clone(), Vec::new()).remove_spare()?;
        files::remove(&self.dir)?;
        files::remove(&home.host_socket(&self.token, RunId(0))?)?;
        Ok(files::remove(&records)?)
    }
}

/// `inspan remove-trial`.
pub fn remove_when_free(
    home: &Home,
    config: &Config,
    environment: &Environment,
    token: &str,
) -> Result<(), UserError> {
    let records = home.trials().join(token);
    let _free = Lock::take(&records.join("lock"))?;
    TrialWorkspace::read(&records)
        .map_or(Ok(()), |workspace| workspace.remove(home, config, environment))
}

/// Removes the workspaces whose trial and remover have both died.
pub(crate) fn remove_abandoned(
    home: &Home,
    config: &Config,
    environment: &Environment,
) -> Result<(), UserError> {
    for records in files::children(&home.trials()) {
        if let Some(workspace) = TrialWorkspace::read(&records)
            && let Some(_free) = Lock::try_take(&records.join("lock"))?
        {
            workspace.remove(home, config, environment)?;
        }
    }
    Ok(())
}

/// The repository and the worktree of each trial.
pub(crate) fn worktrees(home: &Home) -> impl Iterator<Item = (PathBuf, PathBuf)> + use<> {
    let workspaces =
        files::children(&home.trials()).filter_map(|records| TrialWorkspace::read(&records));
    workspaces.map(|workspace| (workspace.source.path, workspace.worktree))
}
