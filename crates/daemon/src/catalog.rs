//! What a new task can be given: repositories, agents and flows.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use inspan_config::{Library, RepoFiles};
use inspan_core::Refusal;
use inspan_git::Git;
use inspan_protocol::board::{Catalog, FlowChoice};
use inspan_sys::files;
use notify::event::ModifyKind;
use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::watch;

use crate::base::Committed;
use crate::state::{Daemon, lock};

/// How far below a root a repository may be, and how many directories are looked into in all.
const DEPTH: usize = 3;
const DIRECTORIES: usize = 2_000;

/// Finds the repositories under `scan_roots`, and says when there may be others. It watches nothing
/// until it has been asked, and only until it has something to say.
#[derive(Default)]
pub(crate) struct Scanner {
    watcher: Mutex<Option<RecommendedWatcher>>,
    pub(crate) changed: watch::Sender<()>,
}

impl Scanner {
    fn scan(&self, roots: &[PathBuf], workspaces: &Path) -> BTreeSet<PathBuf> {
        let mut current = lock(&self.watcher);
        let mut changed = Some(self.changed.clone());
        let on_event = move |event: notify::Result<notify::Event>| {
            let is_renamed = |kind| matches!(kind, EventKind::Modify(ModifyKind::Name(_)));
            let matters = |it: &notify::Event| {
                it.kind.is_create() || it.kind.is_remove() || is_renamed(it.kind)
            };
            if event.as_ref().is_ok_and(matters)
                && let Some(changed) = changed.take()
            {
                changed.send_replace(());
            }
        };
        let mut watcher =
            (!roots.is_empty()).then(|| notify::recommended_watcher(on_event).ok()).flatten();
        let mut ahead: VecDeque<(PathBuf, usize)> =
            roots.iter().map(|it| (files::resolve(it), 0)).collect();
        let (mut found, mut room) = (BTreeSet::new(), DIRECTORIES);
        while let Some((dir, depth)) = ahead.pop_front().filter(|_| room > 0) {
            if !dir.join(".git").exists() {
                room -= 1;
                // Watched before it is looked at again, so that nothing comes in between.
                let _ = watcher.as_mut().map(|it| it.watch(&dir, RecursiveMode::NonRecursive));
            }
            if dir.join(".git").exists() {
                found.insert(dir);
            } else if depth < DEPTH {
                let is_plain = |path: &PathBuf| {
                    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or(".");
                    !name.starts_with('.')
                        && name != "node_modules"
                        && path != workspaces
                        && path.is_dir()
                };
                ahead.extend(files::children(&dir).filter(is_plain).map(|it| (it, depth + 1)));
            }
        }
        *current = watcher;
        found
    }
}

impl Daemon {
    /// The flows are those of `repo`, or else of the first that is offered.
    pub(crate) fn catalog(&self, repo: Option<PathBuf>) -> Result<Catalog, Refusal> {
        let config = self.config.in_force();
        let mut repos = self.read(|store| store.recent_repos())?;
        repos.retain(|path| path.exists());
        let scanned = self.scanner.scan(&config.scan_roots, &self.home.workspaces());
        let new: Vec<PathBuf> = scanned.into_iter().filter(|path| !repos.contains(path)).collect();
        repos.extend(new);

        let git = Git::new(self.environment.clone());
        let base = repo.as_ref().or(repos.first()).and_then(|dir| {
            let repo = git.discover(dir).ok()?;
            let branch =
                config.base(&repo.path).map(str::to_owned).or(git.branch_at(dir).ok()?)?;
            Some(Committed { commit: repo.tip(&branch).ok()??, repo })
        });
        let (repo, environment) = (base.as_ref().map(|it| it as &dyn RepoFiles), &self.environment);
        let library =
            Library { config: &config, repo, config_file: self.home.config(), environment };
        let flow = |name: String| {
            let flow = library.expand(&library.source(&name).ok()?).ok()?;
            flow.shortfalls.is_empty().then_some(FlowChoice { name, description: flow.description })
        };
        let agents = self.capacity().agents.into_iter().map(|agent| agent.name).collect();
        let local = (!config.pools.is_empty()).then(|| inspan_core::LOCAL.to_owned());
        let pools = config.pools.keys().cloned().chain(local).collect();
        Ok(Catalog {
            repos,
            agents,
            pools,
            flows: library.names().into_iter().filter_map(flow).collect(),
        })
    }
}
