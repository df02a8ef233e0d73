//! Finding a task's repositories, and the base that it starts from in each.

use std::path::{Path, PathBuf};

use inspan_config::TaskSettingsLayer;
use inspan_core::landing::LandMethod;
use inspan_core::spec::{TaskRepo, TaskSpec};
use inspan_core::{Environment, UserError, text};
use inspan_git::{Git, Repo};

use super::Intake;
use crate::base_branch_config::CommittedFiles;
use crate::forge_clients::remote_name;

impl Intake {
    /// Sets a spec's repositories to those at `dirs`. One that the spec already has keeps its base,
    /// unless `bases` names another. For a pull request, each base is a branch of the remote.
    pub(super) fn find_sources(
        &self,
        spec: &mut TaskSpec,
        dirs: &[PathBuf],
        bases: &[String],
        git: &Git,
    ) -> Result<(), UserError> {
        if bases.len() > 1 && bases.len() != dirs.len() {
            return Err(UserError::bad_input(
                format!("--base is given {} times, and --repo {}", bases.len(), dirs.len()),
                "give one --base for all repositories, or one for each, in their order",
            ));
        }
        let config = self.config.in_force();
        let mut sources: Vec<TaskRepo> = Vec::new();
        for (index, dir) in dirs.iter().enumerate() {
            if dir.is_relative() {
                let message =
                    format!("the path {} is relative", text::subject(&dir.to_string_lossy()));
                return Err(UserError::bad_input(message, "start it with /"));
            }
            let mut repo = git.discover(dir)?.seen_from(dir);
            if sources.iter().any(|source| source.git_dir == repo.git_dir) {
                return Err(UserError::bad_input(
                    format!("the repository at {} is named twice", repo.path.display()),
                    "give each --repo once",
                ));
            }
            if index == 0 && spec.flags.land.is_none() && self.lands_by_pull_by_default(&repo) {
                spec.flags.land = Some(LandMethod::Pr);
            }
            let given = bases.get(index).or(bases.first());
            let kept = spec.repos.iter().find(|source| source.git_dir == repo.git_dir);
            if let Some(kept) = kept {
                repo = git.repo(&TaskRepo { remote: None, ..kept.clone() });
            }
            let stated = given
                .or(kept.map(|kept| &kept.base))
                .map(String::as_str)
                .or(config.base(&repo.path));
            let is_remote = match spec.flags.land {
                Some(LandMethod::None) => kept.is_some_and(|kept| kept.remote.is_some()),
                land => land == Some(LandMethod::Pr),
            };
            sources.push(match kept.filter(|kept| stated == Some(&kept.base)) {
                Some(child) if child.trunk.is_some() => child.clone(),
                Some(kept) if kept.remote.is_some() == is_remote => kept.clone(),
                _ if is_remote => self.remote_source(repo, stated, git.environment())?,
                _ => local_source(git, &repo, dir, stated)?,
            });
        }
        if spec.repos.is_empty() {
            spec.subdirectory = subdirectory(dirs);
        }
        spec.repos = sources;
        Ok(())
    }

    /// The base is not known yet, so the repository's own file is read from its checkout's commit.
    fn lands_by_pull_by_default(&self, repo: &Repo) -> bool {
        let head = repo.head().map(|commit| CommittedFiles { repo: repo.clone(), commit });
        let own: TaskSettingsLayer = head.and_then(|head| head.section().ok()).unwrap_or_default();
        self.config.in_force().layers(&repo.path, own).land() == Some(LandMethod::Pr)
    }

    fn remote_source(
        &self,
        repo: Repo,
        base: Option<&str>,
        environment: &Environment,
    ) -> Result<TaskRepo, UserError> {
        let config = self.config.in_force();
        let name = remote_name(&config, &repo)?;
        let fork = config.push_remote(&repo.path).filter(|fork| *fork != name);
        // Fails now, and not at landing, if the forge or its token is unknown.
        self.forges.forge_of(&repo, &name, fork, environment)?;
        let remote = self.forges.remote(repo, &name, environment);
        let base =
            base.map(|base| base.strip_prefix(&format!("{name}/")).unwrap_or(base).to_owned());
        let base = match base {
            None => remote.default_branch()?.ok_or("has no default branch".to_owned()),
            Some(base) if remote.repo.is_branch_name(&base)? && remote.tip(&base)?.is_some() => {
                Ok(base)
            }
            Some(base) => Err(format!("has no branch `{}`", text::subject(&base))),
        };
        let base = base.map_err(|problem| {
            UserError::bad_input(
                format!("the remote {name} {problem}"),
                "push one, or give --base one that it has",
            )
        })?;
        remote.fetch(&base)?;
        let source = remote.repo.source_at(&base, Some(name))?;
        Ok(TaskRepo { push_remote: fork.map(str::to_owned), ..source })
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
fn local_source(
    git: &Git,
    repo: &Repo,
    dir: &Path,
    base: Option<&str>,
) -> Result<TaskRepo, UserError> {
    let base = match base {
        Some(base) => base.to_owned(),
        None => git.branch_at(dir)?.ok_or_else(|| {
            UserError::bad_input(
                format!("HEAD is detached in {}, so the task has no base", dir.display()),
                "name a branch with --base, or check one out",
            )
        })?,
    };
    repo.source(&base)
}
