//! Checking out submodules. They are cloned from the user's own copies where those have the commit,
//! which needs no network.
//!
//! `git submodule sync` is never run, because a worktree shares the user's config and it would
//! replace the URLs there.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Mutex;

use inspan_core::CommitId;
use inspan_sys::faults;

use crate::command::Command;
use crate::worktree::Worktree;
use crate::worktree::fetch_submodule::Origin;
use crate::worktree::submodule::Submodule;
use crate::worktree::submodule_urls;
use crate::{GitError, Result};

/// The repository's config takes one writer at a time.
static REGISTERING: Mutex<()> = Mutex::new(());

/// A checkout that may have submodules: a worktree, or a submodule in one.
struct Superproject<'a> {
    worktree: &'a Worktree,
    dir: PathBuf,
    /// Its own git directory, which has its clones.
    git_dir: PathBuf,
    /// The git directories that have the copies to clone from, best first.
    sources: Vec<PathBuf>,
    /// The commits that the task's base has for it, whose `.gitmodules` no agent of the task wrote.
    bases: Vec<CommitId>,
    /// Whether the URLs in its own `.gitmodules` may be used too. With them, a confined agent could
    /// have inspan fetch from anywhere.
    trusts_own_file: bool,
    nesting: Nesting,
}

enum Nesting {
    Worktree,
    /// With the URL that relative ones start from. Its `origin` is not that if it was cloned from a copy.
    Submodule {
        url: Option<String>,
    },
}

impl Worktree {
    pub(crate) fn update_submodules(&self) -> Result<()> {
        let submodules = self.repo.git.submodules(self.path())?;
        // Committing sends such a repository back to the agent.
        if submodules.is_empty() || !self.foreign_repos()?.is_empty() {
            return Ok(());
        }
        self.check_out_submodules(&submodules)
    }

    pub(super) fn check_out_submodules(&self, submodules: &[Submodule]) -> Result<()> {
        self.superproject(self)?.check_out_each(submodules)
    }

    /// For a check's worktree. Only the task's clones may have the commits that the work links to.
    pub(super) fn check_out_submodules_of(&self, task: &Self) -> Result<()> {
        let submodules = self.repo.git.submodules(self.path())?;
        if submodules.is_empty() {
            return Ok(());
        }
        let mut top = Superproject { trusts_own_file: false, ..self.superproject(task)? };
        top.sources.insert(0, task.entry.clone());
        top.check_out_each(&submodules)
    }

    fn superproject(&self, task: &Self) -> Result<Superproject<'_>> {
        let mut bases = Vec::from_iter(task.repo.find_base(&task.base)?);
        bases.push(task.tree.base_commit.clone());
        bases.dedup();
        Ok(Superproject {
            worktree: self,
            dir: self.path().to_owned(),
            git_dir: self.entry.clone(),
            sources: self.repo.users_git_dirs(),
            bases,
            trusts_own_file: self.guard().is_none(),
            nesting: Nesting::Worktree,
        })
    }
}

impl Superproject<'_> {
    fn check_out_each(&self, submodules: &[Submodule]) -> Result<()> {
        submodules.iter().try_for_each(|submodule| self.check_out(submodule))
    }

    /// With the submodules that are nested in it.
    fn check_out(&self, submodule: &Submodule) -> Result<()> {
        let copies = submodule.clones_in(&self.sources);
        let clone = submodule.clone_in(&self.git_dir);
        if copies.is_empty() && !clone.is_dir() && self.is_never_updated(submodule)? {
            return Ok(());
        }
        let registered = self.users_setting(&submodule.key("url"))?;
        let declared = self.declared_urls(submodule)?;
        let mut origins = Vec::from_iter(copies.iter().map(|copy| Origin::Copy(copy)));
        origins.extend(registered.iter().chain(&declared).map(|url| Origin::Url(url)));
        origins.dedup();
        let origin = self.update_from_first(submodule, &origins)?;
        faults::point("submodule-after-update");

        let url = match origin {
            Origin::Copy(_) => registered.as_ref().or(declared.first()).cloned(),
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
        let dir = self.dir.join(&submodule.path);
        let nested = self.worktree.repo.git.submodules(&dir)?;
        if nested.is_empty() {
            return Ok(());
        }
        let links = self.bases.iter().map(|base| self.link_in(base.as_str(), submodule));
        let inner = Superproject {
            worktree: self.worktree,
            dir,
            git_dir: clone,
            sources: copies,
            bases: links.filter_map(Result::transpose).collect::<Result<_>>()?,
            trusts_own_file: self.trusts_own_file,
            nesting: Nesting::Submodule { url },
        };
        inner.check_out_each(&nested)
    }

    /// What a commit, or `:0` for the index, has in the submodule's place.
    fn link_in(&self, tree: &str, submodule: &Submodule) -> Result<Option<CommitId>> {
        let link = OsString::from_iter([tree.as_ref(), ":".as_ref(), submodule.path.as_os_str()]);
        Ok(self.git("rev-parse --quiet --verify").arg(link).maybe()?.map(CommitId))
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

    /// Its URLs in those versions of `.gitmodules` that can be trusted.
    fn declared_urls(&self, submodule: &Submodule) -> Result<Vec<String>> {
        let own = self.trusts_own_file.then(|| "--file=.gitmodules".to_owned());
        let files = self.bases.iter().map(|base| format!("--blob={base}:.gitmodules"));
        let mut urls = Vec::new();
        for file in own.into_iter().chain(files) {
            urls.extend(self.git("config").arg(file).arg(submodule.key("url")).maybe()?);
        }
        urls.dedup();
        urls.into_iter().filter_map(|url| self.resolve(url).transpose()).collect()
    }

    fn resolve(&self, url: String) -> Result<Option<String>> {
        if !submodule_urls::is_relative(&url) {
            return Ok(Some(url));
        }
        let base = match &self.nesting {
            Nesting::Worktree => Some(self.worktree.repo.base_of_submodule_urls()?),
            Nesting::Submodule { url } => url.clone(),
        };
        Ok(base.map(|base| submodule_urls::resolve(&base, &url)))
    }

    /// Returns the first origin that has the commit, or the error of the last.
    fn update_from_first<'o>(
        &self,
        submodule: &Submodule,
        origins: &[Origin<'o>],
    ) -> Result<Origin<'o>> {
        let mut last_error = GitError::Unusable(format!(
            "the submodule {} has no URL on the base\nClone it in your own checkout; then retry.",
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
        let Some(commit) = self.link_in(":0", submodule)? else {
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
