//! Spare workspaces: made and set up ahead, and brought up to the base when a task takes one.
//!
//! The planner knows nothing of them. A task that starts is offered a spare's directory and ports,
//! and has it once those are stored as its own. Each spare has a record until then.

mod scripts;
mod stock;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use inspan_core::{CommitId, Environment, Origin, Refusal, Script, Settings, Source, Task, Token};
use inspan_git::Worktree;
use inspan_sys::{Lock, files};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

pub(crate) use self::stock::run;
use crate::state::Daemon;

/// If a lock file has changed since a spare was set up, or one whose name starts with any of these,
/// it is set up again.
const MANIFESTS: &str = "Cargo.toml Gemfile Package. Pipfile Podfile build.gradle composer.json deno.json \
    environment.y go.mod go.sum mix.exs npm-shrinkwrap package.json pom.xml pubspec pyproject.toml \
    requirements setup.cfg setup.py .gitmodules .nvmrc .python-version .tool-versions rust-toolchain";

#[derive(Default)]
pub(crate) struct Spares {
    /// The repositories that tasks have started in, each as its last task had it.
    used: Mutex<BTreeMap<PathBuf, (Source, Environment)>>,
    pub(crate) due: Notify,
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
    sandbox: Option<Vec<PathBuf>>,
}

impl Recipe {
    fn of(settings: &Settings) -> Self {
        let Settings { setup, teardown, copy, sandbox, .. } = settings.clone();
        Self { setup, teardown, copy, sandbox }
    }
}

impl Spare {
    /// Makes it a task's worktree. Whether that worked, and its setup still stands.
    pub(crate) fn hand_to(&self, task: &Task, worktree: &Worktree) -> bool {
        let changed = worktree.take_over(&self.commit);
        let changed =
            changed.inspect_err(|error| tracing::warn!("cannot use a spare workspace: {error}"));
        let is_manifest = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            MANIFESTS.split(' ').any(|it| name.starts_with(it))
                || name.split(['.', '-']).skip(1).any(|part| part.starts_with("lock"))
        };
        let is_alike = self.recipe == Recipe::of(&task.settings) && !self.recipe.setup.is_empty();
        is_alike && changed.is_ok_and(|changed| !changed.iter().any(is_manifest))
    }
}

impl Daemon {
    pub(crate) fn spares(&self) -> impl Iterator<Item = Spare> + use<> {
        let read = |dir: PathBuf| serde_json::from_slice(&std::fs::read(record(&dir)).ok()?).ok();
        files::children(&self.home.spares()).filter_map(read)
    }

    pub(crate) fn ready_spares(&self) -> impl Iterator<Item = Spare> + use<> {
        self.spares().filter(|spare| spare.is_ready)
    }

    /// One that a task could start in. `taken` are the ports of those that other tasks have.
    pub(crate) fn spare_for(
        &self,
        task: &Task,
        settings: &Settings,
        taken: &[u16],
    ) -> Option<Spare> {
        let (source, recipe) = (may_use_spare(task, settings)?, Recipe::of(settings));
        let fits = |it: &Spare| it.source.git_dir == source.git_dir && it.recipe == recipe;
        self.ready_spares().find(|it| fits(it) && !taken.contains(&it.port))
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
        let Some(spare) = self.spares().find(|spare| spare.token.0 == name) else {
            return Ok(None);
        };
        let is_whole = worktree.claim()?;
        files::remove(&self.home.spares().join(name))?;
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

/// Of a spare's directory, which keeps its name: its setup may have written that into files.
const PREFIX: &str = "ready-";

fn may_use_spare<'a>(task: &'a Task, settings: &Settings) -> Option<&'a Source> {
    let has_own_start = matches!(
        task.order.origin,
        Origin::Revert { .. } | Origin::Adopted { .. } | Origin::Inherited
    );
    task.order
        .repos
        .first()
        .filter(|_| task.order.repos.len() == 1 && settings.pool.is_none() && !has_own_start)
}

fn record(dir: &Path) -> PathBuf {
    dir.join("spare.json")
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
