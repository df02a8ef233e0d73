//! What a new task can be given: repositories, agents and flows.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use inspan_config::{FlowLoader, RepoFiles};
use inspan_core::UserError;
use inspan_git::Git;
use inspan_protocol::board::{FlowChoice, NewTaskChoices};
use inspan_sys::files;
use notify::event::ModifyKind;
use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::watch;

use super::Queries;
use crate::base_branch_config::CommittedFiles;
use crate::blocking_calls::lock;
use crate::log_errors::LogErrorExt;

/// How far below a root a repository may be.
const MAX_DEPTH: usize = 3;
/// How many directories one scan looks into.
const MAX_DIRECTORIES: usize = 2_000;

/// Finds the repositories under `scan_roots`. After a scan it watches the directories that it
/// looked into, and signals their first change.
#[derive(Default)]
pub(super) struct RepoScanner {
    watcher: Mutex<Option<RecommendedWatcher>>,
    changed: watch::Sender<()>,
}

impl RepoScanner {
    fn scan(&self, roots: &[PathBuf], workspaces: &Path) -> BTreeSet<PathBuf> {
        let mut watcher = lock(&self.watcher);
        let mut new_watcher = if roots.is_empty() { None } else { self.new_watcher() };
        let is_searched = |path: &PathBuf| {
            let name = path.file_name().and_then(|name| name.to_str()).unwrap_or(".");
            !name.starts_with('.') && name != "node_modules" && path != workspaces && path.is_dir()
        };
        let mut queue: VecDeque<(PathBuf, usize)> =
            roots.iter().map(|root| (files::resolve(root), 0)).collect();
        let mut found = BTreeSet::new();
        let mut visited = 0;
        while visited < MAX_DIRECTORIES
            && let Some((dir, depth)) = queue.pop_front()
        {
            if !dir.join(".git").exists() {
                visited += 1;
                // It is checked again once it is watched, so that no change is missed in between.
                // If it cannot be watched, a new repository shows up at the next scan.
                if let Some(watcher) = &mut new_watcher {
                    let _ = watcher.watch(&dir, RecursiveMode::NonRecursive);
                }
            }
            if dir.join(".git").exists() {
                found.insert(dir);
            } else if depth < MAX_DEPTH {
                queue.extend(files::children(&dir).filter(is_searched).map(|dir| (dir, depth + 1)));
            }
        }
        *watcher = new_watcher;
        found
    }

    fn new_watcher(&self) -> Option<RecommendedWatcher> {
        let mut changed = Some(self.changed.clone());
        let on_event = move |event: notify::Result<notify::Event>| {
            let Ok(notify::Event { kind, .. }) = event else { return };
            let is_rename = matches!(kind, EventKind::Modify(ModifyKind::Name(_)));
            if (kind.is_create() || kind.is_remove() || is_rename)
                && let Some(changed) = changed.take()
            {
                changed.send_replace(());
            }
        };
        notify::recommended_watcher(on_event).or_log("watch for new repositories")
    }
}

impl Queries {
    /// Signals when the list of repositories may have other repositories.
    pub(crate) fn catalog_changes(&self) -> watch::Receiver<()> {
        self.scanner.changed.subscribe()
    }

    /// The flows are those of `repo`, or else of the first repository listed.
    pub(crate) fn catalog(&self, repo: Option<PathBuf>) -> Result<NewTaskChoices, UserError> {
        let config = self.config.in_force();
        let mut repos = self.state.read(|store| store.recent_repos())?;
        repos.retain(|path| path.exists());
        let scanned = self.scanner.scan(&config.scan_roots, &self.files.home().workspaces());
        let new: Vec<PathBuf> = scanned.into_iter().filter(|path| !repos.contains(path)).collect();
        repos.extend(new);

        let environment = self.files.daemon_environment();
        let git = Git::new(environment.clone());
        let base = repo.as_ref().or(repos.first()).and_then(|dir| {
            let repo = git.discover(dir).ok()?;
            let branch =
                config.base(&repo.path).map(str::to_owned).or(git.branch_at(dir).ok()?)?;
            Some(CommittedFiles { commit: repo.tip(&branch).ok()??, repo })
        });
        let repo = base.as_ref().map(|base| base as &dyn RepoFiles);
        let loader = FlowLoader {
            config: &config,
            repo,
            config_file: self.files.home().config(),
            environment,
        };
        let flow = |name: String| {
            let flow = loader.expand(&loader.source(&name).ok()?).ok()?;
            flow.shortfalls.is_empty().then_some(FlowChoice { name, description: flow.description })
        };
        let agents = self.capacity().agents.into_iter().map(|agent| agent.name).collect();
        let local = (!config.pools.is_empty()).then(|| inspan_core::run::LOCAL.to_owned());
        let pools = config.pools.keys().cloned().chain(local).collect();
        Ok(NewTaskChoices {
            repos,
            agents,
            pools,
            flows: loader.names().into_iter().filter_map(flow).collect(),
        })
    }
}
