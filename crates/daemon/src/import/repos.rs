//! What is left, in the repositories, of the work that another tool recorded. This only reads
//! them, and reaches no remote.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use inspan_core::{CommitId, Environment, Refusal, Source, Task, Tree, text};
use inspan_git::{Checkout, Git, GitError, Repo};
use inspan_import::{Entry, Place};
use inspan_sys::files;

use crate::state::Daemon;

/// One repository, read once for all its tasks.
struct Known {
    repo: Repo,
    /// Without the main one, which is the user's.
    worktrees: Vec<Checkout>,
    branches: BTreeMap<String, CommitId>,
    usual_base: Option<String>,
    remote: Option<String>,
    is_on_forge: bool,
}

pub(super) struct Repos<'a> {
    daemon: &'a Daemon,
    environment: Environment,
    /// `None` for a path that has no repository.
    known: BTreeMap<PathBuf, Option<Known>>,
    /// The branches that a task has, by their git directories.
    owned: BTreeSet<(PathBuf, String)>,
    /// Each worktree and branch that an entry names. A tool may have used a path twice.
    recorded: BTreeSet<(Option<PathBuf>, String)>,
}

/// A branch's work in one repository.
pub(super) struct Found {
    pub(super) tree: Tree,
    pub(super) has_worktree: bool,
}

impl Known {
    fn tracked_tip(&self, branch: &str) -> Result<Option<CommitId>, GitError> {
        self.remote.as_ref().map_or(Ok(None), |remote| self.repo.tracked_tip(remote, branch))
    }
}

impl<'a> Repos<'a> {
    pub(super) fn new(daemon: &'a Daemon, environment: Environment) -> Result<Self, Refusal> {
        let branches = |task: Task| {
            let branch =
                task.workspace.filter(|it| it.exists() || !task.status.state.is_final())?.branch;
            Some(Vec::from_iter(
                task.order.repos.iter().map(|it| (it.git_dir.clone(), branch.clone())),
            ))
        };
        let owned = daemon.scan(branches)?.into_iter().flatten().collect();
        Ok(Self { daemon, environment, known: BTreeMap::new(), owned, recorded: BTreeSet::new() })
    }

    pub(super) fn expect(&mut self, entry: &Entry) {
        let paths = entry.places.iter().map(|place| place.worktree.clone());
        self.recorded.extend(paths.filter_map(|path| Some((path, entry.branch.clone()?))));
    }

    /// Reads the repository at `path`, once. Whether there is one.
    pub(super) fn learn(&mut self, path: &Path) -> Result<bool, Refusal> {
        if !self.known.contains_key(path) {
            let git = Git::new(self.environment.clone());
            // A directory that has lost its `.git` may lie in some other repository.
            let is_its_top = |_: &Repo| path.join(".git").exists() || path.join("HEAD").exists();
            let repo = path.is_absolute().then(|| git.discover(path).ok()).flatten();
            let repo = repo.filter(is_its_top);
            let known = repo.map(|repo| self.read(&git, repo)).transpose()?;
            self.known.insert(path.to_owned(), known);
        }
        Ok(self.get(path).is_some())
    }

    fn read(&self, git: &Git, repo: Repo) -> Result<Known, Refusal> {
        let branches: BTreeMap<_, _> = repo.branches("")?.into_iter().collect();
        let remote = self.daemon.remote_name(&repo).ok();
        let bases = [
            self.daemon.config.in_force().base(&repo.path).map(str::to_owned),
            remote.as_ref().map(|remote| repo.tracked_default(remote)).transpose()?.flatten(),
            Some("main".to_owned()),
            Some("master".to_owned()),
            git.branch_at(&repo.path)?,
        ];
        let urls = remote.as_ref().and_then(|name| repo.remote_urls(name).ok()).unwrap_or_default();
        Ok(Known {
            worktrees: repo.checkouts()?.into_iter().skip(1).collect(),
            usual_base: bases.into_iter().flatten().find(|base| branches.contains_key(base)),
            is_on_forge: self.daemon.services(&self.environment).is_on_forge(&urls),
            branches,
            remote,
            repo,
        })
    }

    fn get(&self, path: &Path) -> Option<&Known> {
        self.known.get(path)?.as_ref()
    }

    /// A repository that is gone is taken at the tool's word, in case it comes back. The source is a
    /// remote's if it is `for_pull` and can be.
    pub(super) fn source(&self, place: &Place, for_pull: bool) -> Result<Source, Refusal> {
        let Some(known) = self.get(&place.repo) else {
            let (path, base) = (place.repo.clone(), place.base.as_deref().unwrap_or("main"));
            let (git_dir, base) = (path.join(".git"), base.to_owned());
            return Ok(Source { path, git_dir, base, trunk: None, remote: None, added_from: None });
        };
        let remote = known.remote.as_ref().filter(|_| for_pull && known.is_on_forge);
        let source = |base: &str, remote: Option<&String>| Source {
            path: known.repo.path.clone(),
            git_dir: known.repo.git_dir.clone(),
            base: base.to_owned(),
            trunk: None,
            remote: remote.cloned(),
            added_from: None,
        };
        let prefix = format!("{}/", known.remote.as_deref().unwrap_or("origin"));
        let stated = place.base.as_deref().map(|base| base.strip_prefix(&prefix).unwrap_or(base));
        for base in stated.into_iter().chain(known.usual_base.as_deref()) {
            let is_tracked = known.tracked_tip(base)?.is_some();
            if is_tracked || known.branches.contains_key(base) {
                return Ok(source(base, remote.filter(|_| is_tracked)));
            }
        }
        Ok(source(stated.unwrap_or("main"), None))
    }

    /// What its user should know about the base that `place` has been given.
    pub(super) fn doubt(&self, place: &Place, source: &Source) -> Option<String> {
        let (known, base, path) = (self.get(&place.repo)?, &source.base, source.path.display());
        match &place.base {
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
    pub(super) fn readable(&self, source: &Source) -> Source {
        let mut known = self.known.values().flatten();
        let known = known.find(|it| it.repo.git_dir == source.git_dir);
        let lacking = known.filter(|known| !known.branches.contains_key(&source.base));
        let remote = source.remote.clone().or(lacking.and_then(|known| known.remote.clone()));
        Source { remote, ..source.clone() }
    }

    /// The name that an agent has given its `branch`, if that is gone and its worktree is on one that
    /// no entry has.
    pub(super) fn new_name(&self, place: &Place, branch: &str) -> Option<String> {
        let is_gone = !self.get(&place.repo)?.branches.contains_key(branch);
        let name = self.worktree(place)?.branch.clone()?;
        let is_free = self.recorded.iter().all(|(_, other)| *other != name);
        (is_gone && is_free && self.is_only_user(place, branch)).then_some(name)
    }

    fn is_only_user(&self, place: &Place, branch: &str) -> bool {
        self.recorded.iter().all(|(path, other)| *path != place.worktree || other == branch)
    }

    /// As git lists it, even if its directory has been deleted.
    fn worktree(&self, place: &Place) -> Option<&Checkout> {
        let path = files::resolve(place.worktree.as_ref()?);
        let is_usable = path.join(".git").is_file() || !path.exists();
        let mut worktrees = self.get(&place.repo)?.worktrees.iter();
        worktrees.find(|it| files::resolve(&it.path) == path && is_usable)
    }

    /// `None` if the branch is gone. `vacant` is where it can have a worktree if it has none.
    pub(super) fn find(
        &self,
        place: &Place,
        source: &Source,
        branch: &str,
        vacant: PathBuf,
    ) -> Result<Option<Found>, Refusal> {
        let Some(known) = self.get(&place.repo).filter(|_| branch != source.base) else {
            return Ok(None);
        };
        let head = match known.branches.get(branch) {
            None => known.tracked_tip(branch)?,
            local => local.cloned(),
        };
        let Some(head) = head else { return Ok(None) };
        let repo = Git::new(self.environment.clone()).repo(&self.readable(source));
        let Ok(base) = repo.base_tip(&source.base) else { return Ok(None) };
        let base_commit = repo.merge_base(&head, &base)?.unwrap_or(base);
        let is_its = |it: &&Checkout| match &it.branch {
            Some(name) => name == branch,
            // It may be in the middle of a rebase.
            None => self.is_only_user(place, branch),
        };
        let worktree = self.worktree(place).filter(is_its).map(|it| files::resolve(&it.path));
        let has_worktree = worktree.as_ref().is_some_and(|path| path.exists());
        let tree = Tree::new(worktree.unwrap_or(vacant), base_commit, head);
        Ok(Some(Found { tree, has_worktree }))
    }

    /// Whether no other task had the branch.
    pub(super) fn claim(&mut self, sources: &[Source], branch: &str) -> bool {
        let claims = || sources.iter().map(|it| (it.git_dir.clone(), branch.to_owned()));
        let is_free = claims().all(|claim| !self.owned.contains(&claim));
        self.owned.extend(claims().filter(|_| is_free));
        is_free
    }
}
