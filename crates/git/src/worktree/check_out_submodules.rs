//! Checking out submodules. They are cloned from the user's own copies where those have the commit,
//! which needs no network.
//!
//! `git submodule sync` is never run, because a worktree shares the user's config and it would
//! replace the URLs there.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use inspan_core::CommitId;
use inspan_sys::faults;

use crate::command::{Command, Git};
use crate::worktree::Worktree;
use crate::worktree::submodule::Submodule;
use crate::worktree::submodule_urls;
use crate::worktree::unsaved_in_submodules::record_published;
use crate::{GitError, Result};

/// The repository's config takes one writer at a time.
static REGISTERING: Mutex<()> = Mutex::new(());

/// A checkout that may have submodules: a worktree, or a submodule in one.
pub(super) struct Superproject<'a> {
    worktree: &'a Worktree,
    dir: PathBuf,
    /// Its own git directory, which has its clones.
    git_dir: PathBuf,
    /// The git directories that have the copies to clone from, best first.
    sources: Vec<PathBuf>,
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
        self.superproject(self.repo.users_git_dirs()).check_out_all()
    }

    pub(super) fn superproject(&self, sources: Vec<PathBuf>) -> Superproject<'_> {
        Superproject {
            worktree: self,
            dir: self.path().to_owned(),
            git_dir: self.entry.clone(),
            sources,
            nesting: Nesting::Worktree,
        }
    }
}

impl Superproject<'_> {
    pub(super) fn check_out_all(&self) -> Result<()> {
        let submodules = self.worktree.repo.git.submodules(&self.dir)?;
        submodules.iter().try_for_each(|submodule| self.check_out(submodule))
    }

    /// With the submodules that are nested in it.
    pub(super) fn check_out(&self, submodule: &Submodule) -> Result<()> {
        let copies = submodule.clones_in(&self.sources);
        let clone = submodule.clone_in(&self.git_dir);
        if copies.is_empty() && !clone.is_dir() && self.is_never_updated(submodule)? {
            return Ok(());
        }
        let registered = self.users_setting(&submodule.key("url"))?;
        let declared = self.declared_url(submodule)?;
        let mut origins = Vec::from_iter(copies.iter().map(|copy| Origin::Copy(copy)));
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
            Nesting::Worktree => registered.is_none() && copies.is_empty(),
            Nesting::Submodule { .. } => true,
        };
        if must_register && let Some(url) = &url {
            let _one_at_a_time = REGISTERING.lock();
            self.git("config --replace-all").arg(submodule.key("url")).arg(url).run()?;
        }
        let inner = Superproject {
            worktree: self.worktree,
            dir: self.dir.join(&submodule.path),
            git_dir: clone,
            sources: copies,
            nesting: Nesting::Submodule { url },
        };
        inner.check_out_all()
    }

    fn git(&self, words: &str) -> Command {
        self.worktree.repo.git.at(&self.dir, words)
    }

    /// From the user's config for this checkout, where a URL may name a mirror.
    fn users_setting(&self, key: &str) -> Result<Option<String>> {
        match (&self.nesting, self.sources.first()) {
            (Nesting::Worktree, _) => self.git("config").arg(key).maybe(),
            (_, Some(copy)) => self.git("config --file").arg(copy.join("config")).arg(key).maybe(),
            (_, None) => Ok(None),
        }
    }

    /// `update = none` is usual for a submodule that is large, or that not everyone may read.
    fn is_never_updated(&self, submodule: &Submodule) -> Result<bool> {
        let key = submodule.key("update");
        let declared = self.git("config --file .gitmodules").arg(&key).maybe()?;
        Ok(self.users_setting(&key)?.or(declared).is_some_and(|update| update == "none"))
    }

    /// The URL in `.gitmodules`.
    fn declared_url(&self, submodule: &Submodule) -> Result<Option<String>> {
        let url = self.git("config --file .gitmodules").arg(submodule.key("url")).maybe()?;
        let Some(relative) = url.as_deref().filter(|url| submodule_urls::is_relative(url)) else {
            return Ok(url);
        };
        let base = match &self.nesting {
            Nesting::Worktree => Some(self.worktree.repo.base_of_submodule_urls()?),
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
        let git = &self.worktree.repo.git;
        let mut settings = origin.settings();
        settings.extend([
            "clone.defaultRemoteName=origin".into(),
            format!("{}=true", submodule.key("active")).into(),
            OsString::from_iter([submodule.key("url").as_ref(), "=".as_ref(), origin.url()]),
        ]);
        let update = |options: &[&str]| {
            let words = "--literal-pathspecs submodule update --quiet --checkout";
            git.configured(&self.dir, &settings, words).args(options).arg("--").arg(&submodule.path)
        };
        let link = OsString::from_iter([":0:".as_ref(), submodule.path.as_os_str()]);
        let Some(commit) = self.git("rev-parse --quiet --verify").arg(link).maybe()?.map(CommitId)
        else {
            // The link conflicts, and so its checkout is left alone.
            return Ok(());
        };
        let clone = submodule.clone_in(&self.git_dir);
        if clone.is_dir() {
            git.fetch_if_missing(&clone, &commit, origin)?;
            let checkout = self.dir.join(&submodule.path);
            self.worktree.remove_nested_submodules_gone_from(&checkout, &commit)?;
            return update(&["--no-fetch"]).run();
        }
        let updated = update(&[]).run();
        // The clone is made even if the origin lacks the commit.
        if clone.is_dir() {
            git.record_what_is_published(&clone, &commit, origin)?;
        }
        updated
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
    fn fetch_if_missing(&self, clone: &Path, commit: &CommitId, origin: Origin) -> Result<()> {
        let git = |words| self.in_clone(clone, &origin.settings(), words);
        let is_missing = || git("cat-file -e").arg(commit).maybe().map(|found| found.is_none());
        let fetch = || {
            git("fetch --quiet --no-recurse-submodules --update-shallow origin")
                .env("GIT_PROTOCOL_FROM_USER", "0")
        };
        if !is_missing()? {
            return Ok(());
        }
        git("config --replace-all remote.origin.url").arg(origin.url()).run()?;
        // No branch need have the commit, and a branch's name may clash with one from another origin.
        if fetch().run().is_err() || is_missing()? {
            fetch().arg(commit).run()?;
        }
        self.record_what_is_published(clone, commit, origin)
    }

    /// Call this when `commit` has just been fetched. The user's copy may have unpushed commits.
    fn record_what_is_published(
        &self,
        clone: &Path,
        commit: &CommitId,
        origin: Origin,
    ) -> Result<()> {
        let published = match origin {
            Origin::Copy(copy) => self.in_clone(copy, &[], "rev-parse --remotes --tags").ids()?,
            Origin::Url(_) => self.in_clone(clone, &[], "rev-parse --remotes").arg(commit).ids()?,
        };
        record_published(clone, &published)
    }
}
