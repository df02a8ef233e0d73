//! Spare workspaces: made and set up in advance, and updated to the base when a task takes one.
//!
//! The planner knows nothing of them. A task that starts is offered a spare's directory and ports,
//! and owns the spare once those are stored. Until then each spare has a record on disk.
//!
//! If the config gives no number, a large repository gets one automatic spare. That is only checked
//! out: it runs no hook or script, so it has no effect that the user did not ask for.

mod refill;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use inspan_config::Config;
use inspan_core::sandbox::SandboxSetting;
use inspan_core::spec::{TaskOrigin, TaskRepo, TaskSettings};
use inspan_core::workspace::is_manifest;
use inspan_core::workspace_script::Script;
use inspan_core::{CommitId, Environment, RandomId, Task, UserError, World};
use inspan_git::Worktree;
use inspan_sys::{Home, IoContext, Lock, files};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

pub(crate) use self::refill::SpareRefiller;
use crate::blocking_calls::lock;
use crate::forge_clients::remove_tokens;
use crate::log_errors::LogErrorExt;

/// Starts the name of a spare's directory. A task that takes the spare keeps that name, because
/// the setup may have written it into files.
const DIR_PREFIX: &str = "ready-";
const RECORD: &str = "spare.json";
/// A repository is large if its index is, which takes about 10,000 files.
const LARGE_INDEX_BYTES: u64 = 1 << 20;
/// How long an automatic spare is kept after a task has started in its repository.
const AUTOMATIC_LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Clone)]
pub(crate) struct Spares {
    home: Arc<Home>,
    shared: Arc<SpareRefillState>,
}

#[derive(Default)]
struct SpareRefillState {
    /// The repositories that tasks have started in.
    used: Mutex<BTreeMap<PathBuf, SpareSource>>,
    refill: Notify,
    /// The errors of the latest refill.
    errors: Mutex<Vec<UserError>>,
}

/// A repository to keep spares of, with the base and the environment of its last task.
#[derive(Clone)]
struct SpareSource {
    repo: TaskRepo,
    environment: Environment,
    /// Set if it is large: until when it has an automatic spare.
    automatic_until: Option<Timestamp>,
}

impl SpareSource {
    fn wanted(&self, config: &Config) -> u32 {
        let is_automatic = self.automatic_until.is_some_and(|end| Timestamp::now() < end);
        config.spare_workspaces(&self.repo.path).unwrap_or(is_automatic.into())
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Spare {
    token: RandomId,
    pub(crate) source: TaskRepo,
    /// Stored under the name that 0.1.0 used.
    #[serde(rename = "recipe")]
    settings: SpareSettings,
    pub(crate) dir: PathBuf,
    pub(crate) worktree: PathBuf,
    pub(crate) port: u16,
    commit: CommitId,
    pub(crate) copied: Vec<String>,
    pub(crate) is_ready: bool,
    /// Set if the spare is automatic.
    expires: Option<Timestamp>,
}

/// The settings that a task must share with a spare to use it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct SpareSettings {
    setup: Vec<Script>,
    teardown: Vec<Script>,
    copy: Vec<Vec<String>>,
    /// A spare of 0.1.0 has none.
    #[serde(default)]
    sandbox: SandboxSetting,
}

impl SpareSettings {
    fn of(settings: &TaskSettings) -> Self {
        let TaskSettings { setup, teardown, copy, sandbox, .. } = settings.clone();
        Self { setup, teardown, copy, sandbox }
    }
}

impl Spare {
    /// Whether a task with these settings could start in it.
    pub(crate) fn suits(&self, task: &Task, settings: &TaskSettings) -> bool {
        let source = source_for_spare(task, settings);
        self.is_ready
            && source.is_some_and(|source| source.git_dir == self.source.git_dir)
            && (self.expires.is_some() || self.settings == SpareSettings::of(settings))
    }

    /// Makes it a task's worktree, and returns the files that changed. `None` if that fails.
    pub(crate) fn hand_over(&self, worktree: &Worktree) -> Option<Vec<PathBuf>> {
        worktree.take_over(&self.commit).or_log("use a spare workspace")
    }

    /// Whether its setup is still valid for the task, now that these files have changed.
    pub(crate) fn is_set_up_for(&self, task: &Task, changed: &[PathBuf]) -> bool {
        self.settings == SpareSettings::of(&task.settings)
            && !self.settings.setup.is_empty()
            && !changed.iter().any(|path| is_manifest(path))
    }
}

impl Spares {
    pub(crate) fn new(home: Arc<Home>) -> Self {
        Self { home, shared: Arc::default() }
    }

    pub(crate) fn list(&self) -> impl Iterator<Item = Spare> + use<> {
        files::children(&self.home.spares()).filter_map(|dir| read_record(&dir))
    }

    pub(crate) fn errors(&self) -> Vec<UserError> {
        lock(&self.shared.errors).clone()
    }

    /// The first port of each block that a task or a spare has.
    pub(crate) fn taken_ports(&self, world: &World) -> Vec<u16> {
        let of_tasks =
            world.tasks.outside_backlog().filter_map(|task| Some(task.workspace.as_ref()?.port));
        of_tasks.chain(self.list().map(|spare| spare.port)).collect()
    }

    /// If the task's workspace is a spare, removes its record. Returns the spare if it is intact.
    pub(crate) fn claim(
        &self,
        task: &Task,
        worktrees: &[Worktree],
    ) -> Result<Option<Spare>, UserError> {
        let name =
            task.workspace.as_ref().and_then(|workspace| workspace.dir.file_name()?.to_str());
        let token = name.and_then(|name| name.strip_prefix(DIR_PREFIX));
        let (Some(token), [worktree]) = (token, worktrees) else { return Ok(None) };
        let dir = self.home.spares().join(token);
        let Some(_lock) = lock_record(&dir) else { return Ok(None) };
        let Some(spare) = read_record(&dir) else { return Ok(None) };
        let is_intact = worktree.claim()?;
        files::remove(&dir)?;
        Ok(is_intact.then_some(spare))
    }

    pub(crate) fn request_refill(&self) {
        self.shared.refill.notify_one();
    }

    /// Asks for a refill of the task's repository, with the task's base and environment.
    pub(crate) fn refill_after(
        &self,
        config: &Config,
        task: &Task,
        worktrees: &[Worktree],
        mut environment: Environment,
    ) {
        let Some(repo) = source_for_spare(task, &task.settings) else { return };
        let is_large = worktrees.iter().any(|tree| tree.index_bytes() >= LARGE_INDEX_BYTES);
        remove_tokens(config, task, &mut environment);
        let source = SpareSource {
            repo: TaskRepo { base: repo.trunk().to_owned(), trunk: None, ..repo.clone() },
            environment,
            automatic_until: is_large.then(|| Timestamp::now() + AUTOMATIC_LIFETIME),
        };
        if source.wanted(config) > 0 {
            lock(&self.shared.used).insert(repo.path.clone(), source);
            self.request_refill();
        }
    }

    fn record_dir(&self, spare: &Spare) -> PathBuf {
        self.home.spares().join(&spare.token.0)
    }

    fn write_record(&self, spare: &Spare) -> Result<(), UserError> {
        let dir = self.record_dir(spare);
        files::private_dir(&dir)?;
        Ok(files::replace(&dir.join(RECORD), &serde_json::to_vec(spare).at("write in", &dir)?)?)
    }
}

/// The task's only repository, if it is a task that can start in a spare.
fn source_for_spare<'a>(task: &'a Task, settings: &TaskSettings) -> Option<&'a TaskRepo> {
    let origin = &task.spec.origin;
    let has_own_start = origin.has_found_work() || matches!(origin, TaskOrigin::Revert { .. });
    match &task.spec.repos[..] {
        [source] if settings.pool.is_none() && !has_own_start => Some(source),
        _ => None,
    }
}

/// Held while a spare is claimed or discarded. `None` if the spare is gone.
fn lock_record(dir: &Path) -> Option<Lock> {
    let lock = Lock::take(&dir.join("lock")).ok()?;
    dir.join(RECORD).exists().then_some(lock)
}

fn read_record(dir: &Path) -> Option<Spare> {
    serde_json::from_slice(&std::fs::read(dir.join(RECORD)).ok()?).ok()
}
