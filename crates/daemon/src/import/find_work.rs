//! Finding the branches and worktrees that another tool recorded. This only reads local
//! repositories, and contacts no remote.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use inspan_config::Config;
use inspan_core::spec::TaskRepo;
use inspan_core::workspace::WorktreeRecord;
use inspan_core::{CommitId, Environment, Task, UserError, text};
use inspan_git::{Checkout, Git, GitError, Repo};
use inspan_import::{ImportEntry, RecordedRepo};
use inspan_sys::files;

use crate::forge_clients::{ForgeClients, remote_name};
use crate::state_reader::StateReader;

/// One repository, read once for all its tasks.
struct LoadedRepo {
    repo: Repo,
    /// Without the main one, which is the user's.
    worktrees: Vec<Checkout>,
    branches: BTreeMap<String, CommitId>,
    default_base: Option<String>,
    remote: Option<String>,
    is_on_forge: bool,
}

pub(super) struct RepoCache<'a> {
    config: &'a Config,
    forges: &'a ForgeClients,
    environment: &'a Environment,
    /// `None` for a path that has no repository.
    known: BTreeMap<PathBuf, Option<LoadedRepo>>,
    /// The branches that a task has, by their git directories.
    owned: BTreeSet<(PathBuf, String)>,
    /// Each worktree and branch that an entry names. A tool may have used a path twice.
    recorded: BTreeSet<(Option<PathBuf>, String)>,
}

/// A branch's work in one repository.
pub(super) struct FoundWork {
    pub(super) tree: WorktreeRecord,
    pub(super) has_worktree: bool,
}

impl LoadedRepo {
    fn tracked_tip(&self, branch: &str) -> Result<Option<CommitId>, GitError> {
        self.remote.as_ref().map_or(Ok(None), |remote| self.repo.tracked_tip(remote, branch))
    }
}

impl<'a> RepoCache<'a> {
    pub(super) fn new(
        state: &StateReader,
        config: &'a Config,
        forges: &'a ForgeClients,
        environment: &'a Environment,
    ) -> Result<Self, UserError> {
        let branches = |task: Task| {
            let branch = task
                .workspace
                .filter(|workspace| workspace.exists() || !task.status.state.is_final())?
                .branch;
            Some(Vec::from_iter(
                task.spec.repos.iter().map(|source| (source.git_dir.clone(), branch.clone())),
            ))
        };
        let owned = state.scan(branches)?.into_iter().flatten().collect();
        Ok(Self {
            config,
            forges,
            environment,
            known: BTreeMap::new(),
            owned,
            recorded: BTreeSet::new(),
        })
    }

    pub(super) fn record(&mut self, entry: &ImportEntry) {
        let paths = entry.places.iter().map(|recorded| recorded.worktree.clone());
        self.recorded.extend(paths.filter_map(|path| Some((path, entry.branch.clone()?))));
    }

    /// Reads the repository at `path`, once. Returns whether there is one.
    pub(super) fn load(&mut self, path: &Path) -> Result<bool, UserError> {
        if !self.known.contains_key(path) {
            let git = Git::new(self.environment.clone());
            // A directory that has lost its `.git` may lie in some other repository.
            let is_root = path.join(".git").exists() || path.join("HEAD").exists();
            let repo = if path.is_absolute() && is_root { git.discover(path).ok() } else { None };
            let known = repo.map(|repo| self.read(&git, repo)).transpose()?;
            self.known.insert(path.to_owned(), known);
        }
        Ok(self.get(path).is_some())
    }

    fn read(&self, git: &Git, repo: Repo) -> Result<LoadedRepo, UserError> {
        let branches: BTreeMap<_, _> = repo.branches("")?.into_iter().collect();
        let remote = remote_name(self.config, &repo).ok();
        let bases = [
            self.config.base(&repo.path).map(str::to_owned),
            remote.as_ref().map(|remote| repo.tracked_default(remote)).transpose()?.flatten(),
            Some("main".to_owned()),
            Some("master".to_owned()),
            git.branch_at(&repo.path)?,
        ];
        let urls = remote.as_ref().and_then(|name| repo.remote_urls(name).ok()).unwrap_or_default();
        Ok(LoadedRepo {
            worktrees: repo.checkouts()?.into_iter().skip(1).collect(),
            default_base: bases.into_iter().flatten().find(|base| branches.contains_key(base)),
            is_on_forge: self.forges.services(self.environment).is_on_forge(&urls),
            branches,
            remote,
            repo,
        })
    }

    fn get(&self, path: &Path) -> Option<&LoadedRepo> {
        self.known.get(path)?.as_ref()
    }

    /// For a repository that is gone, this keeps what the tool recorded, in case it comes back.
    /// With `for_pull`, the base is the remote's branch where possible.
    pub(super) fn source(
        &self,
        recorded: &RecordedRepo,
        for_pull: bool,
    ) -> Result<TaskRepo, UserError> {
        let Some(known) = self.get(&recorded.repo) else {
            let path = recorded.repo.clone();
            let git_dir = path.join(".git");
            let base = recorded.base.as_deref().unwrap_or("main").to_owned();
            return Ok(TaskRepo {
                path,
                git_dir,
                base,
                trunk: None,
                remote: None,
                push_remote: None,
                added_from: None,
            });
        };
        let remote = if for_pull && known.is_on_forge { known.remote.as_ref() } else { None };
        let source = |base: &str, remote: Option<&String>| TaskRepo {
            path: known.repo.path.clone(),
            git_dir: known.repo.git_dir.clone(),
            base: base.to_owned(),
            trunk: None,
            remote: remote.cloned(),
            push_remote: None,
            added_from: None,
        };
        let prefix = format!("{}/", known.remote.as_deref().unwrap_or("origin"));
        let stated =
            recorded.base.as_deref().map(|base| base.strip_prefix(&prefix).unwrap_or(base));
        for base in stated.into_iter().chain(known.default_base.as_deref()) {
            let is_tracked = known.tracked_tip(base)?.is_some();
            if is_tracked || known.branches.contains_key(base) {
                return Ok(source(base, if is_tracked { remote } else { None }));
            }
        }
        Ok(source(stated.unwrap_or("main"), None))
    }

    /// A warning about the base that `recorded` has been given, if it needs one.
    pub(super) fn base_warning(
        &self,
        recorded: &RecordedRepo,
        source: &TaskRepo,
    ) -> Option<String> {
        let known = self.get(&recorded.repo)?;
        let base = &source.base;
        let path = source.path.display();
        match &recorded.base {
            Some(stated) if stated != base && !stated.ends_with(&format!("/{base}")) => {
                Some(format!(
                    "its base, {}, is gone from {path}, so it lands on {base}",
                    text::subject(stated)
                ))
            }
            _ if source.remote.is_none() && !known.branches.contains_key(base) => {
                Some(format!("{path} has no local branch {base}; make it before the task goes on"))
            }
            _ => None,
        }
    }

    /// The same source, with the remote's branch standing in for a base that is only there.
    pub(super) fn readable(&self, source: &TaskRepo) -> TaskRepo {
        let mut known = self.known.values().flatten();
        let known = known.find(|known| known.repo.git_dir == source.git_dir);
        let lacking = known.filter(|known| !known.branches.contains_key(&source.base));
        let remote = source.remote.clone().or(lacking.and_then(|known| known.remote.clone()));
        TaskRepo { remote, ..source.clone() }
    }

    /// The new name of `branch`, if an agent seems to have renamed it: it is gone, and its worktree
    /// is on a branch that no entry names.
    pub(super) fn new_name(&self, recorded: &RecordedRepo, branch: &str) -> Option<String> {
        let is_gone = !self.get(&recorded.repo)?.branches.contains_key(branch);
        let name = self.worktree(recorded)?.branch.clone()?;
        let is_free = self.recorded.iter().all(|(_, other)| *other != name);
        (is_gone && is_free && self.is_only_user(recorded, branch)).then_some(name)
    }

    fn is_only_user(&self, recorded: &RecordedRepo, branch: &str) -> bool {
        self.recorded.iter().all(|(path, other)| *path != recorded.worktree || other == branch)
    }

    /// As git lists it, even if its directory has been deleted.
    fn worktree(&self, recorded: &RecordedRepo) -> Option<&Checkout> {
        let path = files::resolve(recorded.worktree.as_ref()?);
        let is_usable = path.join(".git").is_file() || !path.exists();
        let mut worktrees = self.get(&recorded.repo)?.worktrees.iter();
        worktrees.find(|checkout| files::resolve(&checkout.path) == path && is_usable)
    }

    /// `None` if the branch is gone. `vacant` is where it can have a worktree if it has none.
    pub(super) fn find(
        &self,
        recorded: &RecordedRepo,
        source: &TaskRepo,
        branch: &str,
        vacant: PathBuf,
    ) -> Result<Option<FoundWork>, UserError> {
        let Some(known) = self.get(&recorded.repo) else { return Ok(None) };
        if branch == source.base {
            return Ok(None);
        }
        let head = match known.branches.get(branch) {
            None => known.tracked_tip(branch)?,
            local => local.cloned(),
        };
        let Some(head) = head else { return Ok(None) };
        let repo = Git::new(self.environment.clone()).repo(&self.readable(source));
        let Ok(base) = repo.base_tip(&source.base) else { return Ok(None) };
        let base_commit = repo.merge_base(&head, &base)?.unwrap_or(base);
        let is_on_branch = |checkout: &&Checkout| match &checkout.branch {
            Some(name) => name == branch,
            // It may be in the middle of a rebase.
            None => self.is_only_user(recorded, branch),
        };
        let worktree = self
            .worktree(recorded)
            .filter(is_on_branch)
            .map(|checkout| files::resolve(&checkout.path));
        let has_worktree = worktree.as_ref().is_some_and(|path| path.exists());
        let tree = WorktreeRecord::new(worktree.unwrap_or(vacant), base_commit, head);
        Ok(Some(FoundWork { tree, has_worktree }))
    }

    /// Reserves the branch for a task. Returns false if another task has it.
    pub(super) fn claim(&mut self, sources: &[TaskRepo], branch: &str) -> bool {
        let claims = || sources.iter().map(|source| (source.git_dir.clone(), branch.to_owned()));
        let is_free = claims().all(|claim| !self.owned.contains(&claim));
        if is_free {
            self.owned.extend(claims());
        }
        is_free
    }
}
