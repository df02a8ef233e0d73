//! Checking out submodules. They are cloned from the user's own copies where those have the commit,
//! which needs no network.
//!
//! `git submodule sync` is never run, because a worktree shares the user's config and it would
//! replace the URLs there.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use inspan_sys::{faults, files};

use crate::command::{Command, Git};
use crate::repo::Repo;
use crate::repo::diff::ChangedPath;
use crate::worktree::Worktree;
use crate::worktree::own_submodule_clones::SubmoduleClone;
use crate::worktree::submodule::Submodule;
use crate::worktree::submodule_urls;
use crate::{GitError, Result};

/// The repository's config takes one writer at a time.
static REGISTERING: Mutex<()> = Mutex::new(());

/// A checkout that may have submodules: a worktree, or a submodule in one.
pub(super) struct Superproject<'a> {
    repo: &'a Repo,
    dir: PathBuf,
    /// Its own git directory, whose `modules` has its clones.
    git_dir: PathBuf,
    /// The git directory whose `modules` has the copies to clone from.
    source: PathBuf,
    nesting: Nesting,
}

enum Nesting {
    Worktree,
    /// With the URL that relative ones start from. Its `origin` is not that if it was cloned from a copy.
    Submodule {
        url: Option<String>,
    },
}

/// A place to get a submodule from.
#[derive(Clone, Copy, PartialEq)]
enum Origin<'a> {
    Copy(&'a Path),
    Url(&'a str),
}

impl Worktree {
    pub(crate) fn update_submodules(&self) -> Result<()> {
        // Committing sends such a repository back to the agent.
        if self.path().join(".gitmodules").is_file() && !self.foreign_repos()?.is_empty() {
            return Ok(());
        }
        self.superproject(&self.repo.git_dir).check_out_all()
    }

    pub(super) fn superproject(&self, source: &Path) -> Superproject<'_> {
        Superproject {
            repo: &self.repo,
            dir: self.path().to_owned(),
            git_dir: self.entry.clone(),
            source: source.to_owned(),
            nesting: Nesting::Worktree,
        }
    }
}

impl Superproject<'_> {
    pub(super) fn check_out_all(&self) -> Result<()> {
        let submodules = self.repo.git.submodules(&self.dir)?;
        submodules.iter().try_for_each(|submodule| self.check_out(submodule))
    }

    /// With the submodules that are nested in it.
    pub(super) fn check_out(&self, submodule: &Submodule) -> Result<()> {
        let copy = self.source.join("modules").join(&submodule.name);
        let registered = self.registered_url(submodule)?;
        let declared = self.declared_url(submodule)?;
        let mut origins = Vec::from_iter(copy.is_dir().then_some(Origin::Copy(&copy)));
        origins.extend(registered.iter().chain(&declared).map(|url| Origin::Url(url)));
        origins.dedup();
        let origin = self.update_from_first(submodule, &origins)?;
        faults::point("submodule-after-update");

        let url = match origin {
            Origin::Copy(_) => registered.clone().or(declared.clone()),
            Origin::Url(url) => Some(url.to_owned()),
        };
        // The user's config only gains a submodule that they have neither registered nor cloned.
        let must_register = match self.nesting {
            Nesting::Worktree => registered.is_none() && !copy.is_dir(),
            Nesting::Submodule { .. } => true,
        };
        if must_register && let Some(url) = &url {
            let _one_at_a_time = REGISTERING.lock();
            self.git("config --replace-all").arg(submodule.url_key()).arg(url).run()?;
        }
        let inner = Superproject {
            repo: self.repo,
            dir: self.dir.join(&submodule.path),
            git_dir: self.clone_of(submodule),
            source: copy,
            nesting: Nesting::Submodule { url },
        };
        inner.check_out_all()
    }

    fn git(&self, words: &str) -> Command {
        self.repo.git.at(&self.dir, words)
    }

    fn clone_of(&self, submodule: &Submodule) -> PathBuf {
        self.git_dir.join("modules").join(&submodule.name)
    }

    /// The URL in the user's config, which may name a mirror.
    fn registered_url(&self, submodule: &Submodule) -> Result<Option<String>> {
        let config = match self.nesting {
            Nesting::Worktree => self.git("config"),
            Nesting::Submodule { .. } => self.git("config --file").arg(self.source.join("config")),
        };
        config.arg(submodule.url_key()).maybe()
    }

    /// The URL in `.gitmodules`.
    fn declared_url(&self, submodule: &Submodule) -> Result<Option<String>> {
        let url = self.git("config --file .gitmodules").arg(submodule.url_key()).maybe()?;
        let Some(relative) = url.as_deref().filter(|url| submodule_urls::is_relative(url)) else {
            return Ok(url);
        };
        let base = match &self.nesting {
            Nesting::Worktree => Some(self.repo.base_of_submodule_urls()?),
            Nesting::Submodule { url } => url.clone(),
        };
        Ok(base.map(|base| submodule_urls::resolve(&base, relative)))
    }

    /// Returns the first origin that has the commit, or the error of the last.
    fn update_from_first<'o>(
        &self,
        submodule: &Submodule,
        origins: &[Origin<'o>],
    ) -> Result<Origin<'o>> {
        let mut last_error = GitError::Unusable(format!(
            "the submodule {} has no URL\nGive it a `url` in .gitmodules; then retry.",
            submodule.path.display()
        ));
        for &origin in origins {
            match self.update_from(submodule, origin) {
                Ok(()) => return Ok(origin),
                Err(error) => last_error = error,
            }
        }
        Err(last_error)
    }

    fn update_from(&self, submodule: &Submodule, origin: Origin) -> Result<()> {
        let Submodule { name, path } = submodule;
        let mut settings = origin.settings();
        settings.push(format!("submodule.{name}.active=true").into());
        settings.push(OsString::from_iter([
            submodule.url_key().as_ref(),
            "=".as_ref(),
            origin.url(),
        ]));
        let words = "--literal-pathspecs submodule update --quiet --checkout";
        let mut update = self.repo.git.configured(&self.dir, &settings, words);
        let clone = self.clone_of(submodule);
        // A link that conflicts has no commit, and git leaves its checkout alone.
        let link = OsString::from_iter([":0:".as_ref(), path.as_os_str()]);
        if clone.is_dir()
            && let Some(commit) = self.git("rev-parse --quiet --verify").arg(link).maybe()?
        {
            self.repo.git.fetch_if_missing(&clone, &commit, origin)?;
            self.repo.git.remove_submodules_missing_in(&self.dir.join(path), &clone, &commit)?;
            update = update.arg("--no-fetch");
        }
        update.arg("--").arg(path).run()
    }
}

impl Origin<'_> {
    fn url(&self) -> &OsStr {
        match self {
            Self::Copy(path) => path.as_os_str(),
            Self::Url(url) => url.as_ref(),
        }
    }

    /// By default git refuses a path as a submodule's URL, because a repository could name any.
    fn settings(&self) -> Vec<OsString> {
        match self {
            Self::Copy(_) => vec!["protocol.file.allow=always".into()],
            Self::Url(_) => Vec::new(),
        }
    }
}

impl Git {
    /// git would fetch from wherever the clone came from, which may be a workspace that is gone.
    fn fetch_if_missing(&self, clone: &Path, commit: &str, origin: Origin) -> Result<()> {
        let git = |words: &str| {
            let words = format!("--git-dir=. --work-tree=. {words}");
            self.configured(clone, &origin.settings(), &words).env("GIT_PROTOCOL_FROM_USER", "0")
        };
        let is_missing = || git("cat-file -e").arg(commit).maybe().map(|found| found.is_none());
        let fetch = || git("fetch --quiet --no-recurse-submodules origin");
        if is_missing()? {
            git("config --replace-all remote.origin.url").arg(origin.url()).run()?;
            fetch().run()?;
            // No branch need have it.
            if is_missing()? {
                fetch().arg(commit).run()?;
            }
        }
        Ok(())
    }

    /// Call this before `commit` is checked out in `dir`, as git would leave their files.
    fn remove_submodules_missing_in(&self, dir: &Path, git_dir: &Path, commit: &str) -> Result<()> {
        if !dir.join(".git").exists() || !dir.join(".gitmodules").is_file() {
            return Ok(());
        }
        let diff = self.at(dir, "diff-index --cached -z --no-renames --ignore-submodules=none");
        let changes = ChangedPath::read(diff.args([commit, "--"]))?;
        let mut missing =
            changes.iter().filter(|change| change.link.is_some() && change.old_link.is_none());
        missing
            .try_for_each(|change| self.remove_checkout_if_clean(&dir.join(&change.path), git_dir))
    }

    /// For a submodule that is gone. It is kept if it, or a submodule in it, has a changed, untracked or
    /// ignored file. Its commits stay in `git_dir`, which is that of its superproject.
    pub(super) fn remove_checkout_if_clean(&self, dir: &Path, git_dir: &Path) -> Result<()> {
        if !dir.join(".git").is_file() || files::resolve(dir) != dir {
            return Ok(());
        }
        let nested = self.checked_out_submodules(dir)?.into_iter().map(|path| dir.join(path));
        for checkout in nested.chain([dir.to_owned()]) {
            let status = self.at(&checkout, "status --porcelain -unormal --ignored");
            if !checkout.join(".git").is_file() || !status.text()?.is_empty() {
                return Ok(());
            }
        }
        files::remove(dir)?;
        // git refuses to work in a clone whose checkout is missing, even to be fetched from.
        let clones = SubmoduleClone::all(self, git_dir, dir)?;
        clones.iter().try_for_each(|clone| clone.forget_worktree(self))
    }
}
