//! Finding a task's repositories, and the base that it starts from in each.

use std::path::{Path, PathBuf};

use inspan_config::Section;
use inspan_core::{Environment, Landing, Order, Refusal, Source, text};
use inspan_git::{Git, Repo};

use crate::base::Committed;
use crate::state::Daemon;

impl Daemon {
    /// Gives an order the repositories at `dirs`. One that it has already keeps its base, unless
    /// `bases` names another. For a pull request, each base is its remote's.
    pub(crate) fn find_sources(
        &self,
        order: &mut Order,
        dirs: &[PathBuf],
        bases: &[String],
        environment: &Environment,
    ) -> Result<(), Refusal> {
        if bases.len() > 1 && bases.len() != dirs.len() {
            return Err(Refusal::bad_input(
                format!("--base is given {} times, and --repo {}", bases.len(), dirs.len()),
                "give one --base for all repositories, or one for each, in their order",
            ));
        }
        let (git, config) = (Git::new(environment.clone()), self.config.in_force());
        let mut sources: Vec<Source> = Vec::new();
        for (index, dir) in dirs.iter().enumerate() {
            if dir.is_relative() {
                let message =
                    format!("the path {} is relative", text::subject(&dir.to_string_lossy()));
                return Err(Refusal::bad_input(message, "start it with /"));
            }
            let mut repo = git.discover(dir)?.seen_from(dir);
            if sources.iter().any(|source| source.git_dir == repo.git_dir) {
                return Err(Refusal::bad_input(
                    format!("the repository at {} is named twice", repo.path.display()),
                    "give each --repo once",
                ));
            }
            if index == 0 && order.flags.land.is_none() && self.usually_lands_by_pull(&repo) {
                order.flags.land = Some(Landing::Pr);
            }
            let given = bases.get(index).or(bases.first());
            let kept = order.repos.iter().find(|it| it.git_dir == repo.git_dir);
            if let Some(kept) = kept {
                repo = git.repo(&Source { remote: None, ..kept.clone() });
            }
            let stated =
                given.or(kept.map(|it| &it.base)).map(String::as_str).or(config.base(&repo.path));
            let is_remote = match order.flags.land {
                Some(Landing::None) => kept.is_some_and(|it| it.remote.is_some()),
                land => land == Some(Landing::Pr),
            };
            sources.push(match kept.filter(|it| stated == Some(&it.base)) {
                Some(child) if child.trunk.is_some() => child.clone(),
                Some(kept) if kept.remote.is_some() == is_remote => kept.clone(),
                _ if is_remote => self.remote_source(repo, stated, environment)?,
                _ => local_source(&git, &repo, dir, stated)?,
            });
        }
        if order.repos.is_empty() {
            order.subdirectory = subdirectory(dirs);
        }
        order.repos = sources;
        Ok(())
    }

    pub(crate) fn remote_name(&self, repo: &Repo) -> Result<String, Refusal> {
        let named = self.config.in_force().remote(&repo.path).map(str::to_owned);
        named.map_or_else(|| repo.usual_remote(), |name| Ok(Some(name)))?.ok_or_else(|| {
            Refusal::bad_input(
                format!("the repository at {} has no remote `origin`", repo.path.display()),
                "add one with `git remote add origin URL`, or name another with `remote` in the config",
            )
        })
    }

    /// The base is not known yet, so the repository's own file is read from its checkout's commit.
    fn usually_lands_by_pull(&self, repo: &Repo) -> bool {
        let head = repo.head().map(|commit| Committed { repo: repo.clone(), commit });
        let own: Section = head.and_then(|head| head.section().ok()).unwrap_or_default();
        self.config.in_force().layers(&repo.path, own).land() == Some(Landing::Pr)
    }

    fn remote_source(
        &self,
        repo: Repo,
        base: Option<&str>,
        environment: &Environment,
    ) -> Result<Source, Refusal> {
        let name = self.remote_name(&repo)?;
        self.project(&repo, &name, environment)?;
        let remote = self.remote(repo, &name, environment);
        let base =
            base.map(|base| base.strip_prefix(&format!("{name}/")).unwrap_or(base).to_owned());
        let base = match base {
            None => remote.default_branch()?.ok_or("has no default branch".to_owned()),
            Some(base) if remote.repo.is_branch_name(&base)? && remote.tip(&base)?.is_some() => {
                Ok(base)
            }
            Some(base) => Err(format!("has no branch `{}`", text::subject(&base))),
        };
        let base = base.map_err(|lack| {
            Refusal::bad_input(
                format!("the remote {name} {lack}"),
                "push one, or give --base one that it has",
            )
        })?;
        remote.fetch(&base)?;
        remote.repo.source_at(&base, Some(name))
    }
}

/// Where a task with one repository was added, unless that is the top of a checkout.
fn subdirectory(dirs: &[PathBuf]) -> Option<PathBuf> {
    let [dir] = dirs else { return None };
    let dir = dir.canonicalize().ok()?;
    let top = dir.ancestors().find(|parent| parent.join(".git").exists())?;
    dir.strip_prefix(top).ok().filter(|below| *below != "").map(Path::to_owned)
}

/// With no `base`, it starts from the branch that is checked out at `dir`.
fn local_source(git: &Git, repo: &Repo, dir: &Path, base: Option<&str>) -> Result<Source, Refusal> {
    let base = match base {
        Some(base) => base.to_owned(),
        None => git.branch_at(dir)?.ok_or_else(|| {
            Refusal::bad_input(
                format!("HEAD is detached in {}, so the task has no base", dir.display()),
                "name a branch with --base, or check one out",
            )
        })?,
    };
    repo.source(&base)
}
