//! Spare workspaces: made and set up ahead, and brought up to the base when a task takes one.
//!
//! The planner knows nothing of them. A task that starts is offered a spare's directory and ports,
//! and has it once those are stored as its own. Each spare has a record until then.

mod scripts;
mod stock;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use inspan_core::sandbox::Switch;
use inspan_core::{
    CommitId, Environment, Origin, Refusal, Script, Settings, Source, Task, Token, is_manifest,
};
use inspan_git::Worktree;
use inspan_sys::{Lock, files};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

pub(crate) use self::stock::run;
use crate::state::{Daemon, lock};

/// Of a spare's directory, which keeps its name: its setup may have written that into files.
const PREFIX: &str = "ready-";

#[derive(Default)]
pub(crate) struct Spares {
    /// The repositories that tasks have started in, each as its last task had it.
    used: Mutex<BTreeMap<PathBuf, (Source, Environment)>>,
    pub(crate) due: Notify,
    /// Of the latest attempt to make them up to their number.
    errors: Mutex<Vec<Refusal>>,
}

impl Spares {
    pub(crate) fn errors(&self) -> Vec<Refusal> {
        lock(&self.errors).clone()
    }

    fn fail(&self, repo: &Path, error: Refusal) {
        let message = format!("cannot keep spare workspaces of {}: {error}", repo.display());
        tracing::warn!("{message}");
        lock(&self.errors).push(Refusal { message, ..error });
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Spare {
    token: Token,
    pub(crate) source: Source,
    recipe: Recipe,
    pub(crate) dir: PathBuf,
    pub(crate) worktree: PathBuf,
    pub(crate) port: u16,
    commit: CommitId,
    pub(crate) copied: Vec<String>,
    is_ready: bool,
}

/// What a task must agree with a spare in.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Recipe {
    setup: Vec<Script>,
    teardown: Vec<Script>,
    copy: Vec<Vec<String>>,
    #[serde(default)]
    switch: Switch,
}

impl Recipe {
    fn of(settings: &Settings) -> Self {
        let Settings { setup, teardown, copy, sandbox, .. } = settings.clone();
        Self { setup, teardown, copy, switch: sandbox }
    }
}

impl Spare {
    /// Whether a task with these settings could start in it.
    pub(crate) fn suits(&self, task: &Task, settings: &Settings) -> bool {
        let source = may_use_spare(task, settings).filter(|it| it.git_dir == self.source.git_dir);
        self.is_ready && source.is_some() && self.recipe == Recipe::of(settings)
    }

    /// Makes it a task's worktree, and returns the files that changed. `None` if it is unfit.
    pub(crate) fn hand_over(&self, worktree: &Worktree) -> Option<Vec<PathBuf>> {
        let changed = worktree.take_over(&self.commit);
        changed.inspect_err(|error| tracing::warn!("cannot use a spare workspace: {error}")).ok()
    }

    /// Whether it has had a setup that still stands, now that these files have changed.
    pub(crate) fn is_set_up_for(&self, task: &Task, changed: &[PathBuf]) -> bool {
        let is_alike = self.recipe == Recipe::of(&task.settings) && !self.recipe.setup.is_empty();
        is_alike && !changed.iter().any(|path| is_manifest(path))
    }
}

impl Daemon {
    pub(crate) fn spares(&self) -> impl Iterator<Item = Spare> + use<> {
        files::children(&self.home.spares()).filter_map(|dir| read_record(&dir))
    }

    pub(crate) fn ready_spares(&self) -> impl Iterator<Item = Spare> + use<> {
        self.spares().filter(|spare| spare.is_ready)
    }

    /// Takes a task's workspace out of the stock, if it is a spare. Returns it if it is whole.
    pub(crate) fn claim_spare(
        &self,
        task: &Task,
        worktrees: &[Worktree],
    ) -> Result<Option<Spare>, Refusal> {
        let name = task
            .workspace
            .as_ref()
            .and_then(|it| it.dir.file_name()?.to_str()?.strip_prefix(PREFIX));
        let (Some(name), [worktree]) = (name, worktrees) else { return Ok(None) };
        let Some(_hands) = self.hold_spare(name) else { return Ok(None) };
        let dir = self.home.spares().join(name);
        let Some(spare) = read_record(&dir) else { return Ok(None) };
        let is_whole = worktree.claim()?;
        files::remove(&dir)?;
        Ok(is_whole.then_some(spare))
    }

    /// While it is claimed or thrown away. `None` if it is gone.
    fn hold_spare(&self, token: &str) -> Option<Lock> {
        let dir = self.home.spares().join(token);
        Lock::take(&dir.join("lock")).ok().filter(|_| record(&dir).exists())
    }

    /// Has the spares of a task's repository made up to their number.
    pub(crate) fn restock_after(&self, task: &Task) -> Result<(), Refusal> {
        let source = may_use_spare(task, &task.settings);
        if let Some(source) =
            source.filter(|it| self.config.in_force().spare_workspaces(&it.path) > 0)
        {
            let trunk = Source { base: source.trunk().to_owned(), trunk: None, ..source.clone() };
            let mut environment = self.environment_of(task)?;
            self.withhold_tokens(task, &mut environment);
            lock(&self.spares.used).insert(source.path.clone(), (trunk, environment));
            self.spares.due.notify_one();
        }
        Ok(())
    }
}

fn may_use_spare<'a>(task: &'a Task, settings: &Settings) -> Option<&'a Source> {
    let origin = &task.order.origin;
    let has_own_start = origin.has_found_work() || matches!(origin, Origin::Revert { .. });
    task.order
        .repos
        .first()
        .filter(|_| task.order.repos.len() == 1 && settings.pool.is_none() && !has_own_start)
}

fn record(dir: &Path) -> PathBuf {
    dir.join("spare.json")
}

fn read_record(dir: &Path) -> Option<Spare> {
    serde_json::from_slice(&std::fs::read(record(dir)).ok()?).ok()
}
