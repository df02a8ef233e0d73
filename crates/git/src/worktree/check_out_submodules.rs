//! Checking out submodules. They are cloned from the user's own copies where those have the commit,
//! which needs no network.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use inspan_sys::{faults, files};

use crate::Result;
use crate::command::Git;
use crate::find_worktree_entry::linked_git_dir;
use crate::worktree::Worktree;
use crate::worktree::own_submodule_clones::SubmoduleClone;
use crate::worktree::submodule::Submodule;

const UPDATE: &str = "--literal-pathspecs submodule update --quiet --checkout --";

/// `submodule init` writes the repository's config, which takes one writer at a time.
static INITIALISING: Mutex<()> = Mutex::new(());

/// A checkout that may have submodules: a worktree, or a submodule in one.
pub(super) struct Superproject<'a> {
    git: &'a Git,
    dir: PathBuf,
    /// The git directory whose `modules` has the copies to clone from.
    source: PathBuf,
    /// The URL that it is registered with, if it is a submodule. Relative URLs start from this, and not
    /// from its `origin`, which may be the user's copy.
    url: Option<String>,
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
        let dir = self.path().to_owned();
        Superproject { git: &self.repo.git, dir, source: source.to_owned(), url: None }
    }
}

impl Superproject<'_> {
    pub(super) fn check_out_all(&self) -> Result<()> {
        self.git.submodules(&self.dir)?.iter().try_for_each(|submodule| self.check_out(submodule))
    }

    /// With the submodules that are nested in it.
    pub(super) fn check_out(&self, submodule: &Submodule) -> Result<()> {
        let Submodule { name, path } = submodule;
        let source = self.source.join("modules").join(name);
        if !source.is_dir() || self.update_from(&source, submodule).is_err() {
            let _one_at_a_time = INITIALISING.lock();
            self.configure("init", path)?;
            self.configure("sync", path)?;
            self.git.at(&self.dir, UPDATE).arg(path).run()?;
        } else if self.url.is_some() {
            // A worktree shares the user's config, but its clone of a submodule has its own.
            self.configure("init", path)?;
        }
        faults::point("submodule-after-update");
        let url = self.git.at(&self.dir, "config").arg(format!("submodule.{name}.url")).maybe()?;
        let inner = Self { git: self.git, dir: self.dir.join(path), source, url };
        inner.remove_unlinked_checkouts()?;
        inner.check_out_all()
    }

    fn update_from(&self, source: &Path, Submodule { name, path }: &Submodule) -> Result<()> {
        let mut url = OsString::from(format!("submodule.{name}.url="));
        url.push(source);
        let active = format!("submodule.{name}.active=true").into();
        let settings = [url, active, "protocol.file.allow=always".into()];
        self.git.configured(&self.dir, &settings, UPDATE).arg(path).run()
    }

    /// Runs `git submodule init` or `sync`.
    fn configure(&self, verb: &str, path: &Path) -> Result<()> {
        let origin = self.url.as_ref().map(|url| format!("remote.origin.url={url}").into());
        let words = format!("--literal-pathspecs submodule {verb} --quiet --");
        self.git.configured(&self.dir, origin.as_slice(), &words).arg(path).run()
    }

    /// git leaves the files of a nested submodule that its new commit no longer has.
    fn remove_unlinked_checkouts(&self) -> Result<()> {
        let Some(git_dir) = linked_git_dir(&self.dir.join(".git")) else { return Ok(()) };
        let clones = SubmoduleClone::all(self.git, &git_dir, &self.dir)?;
        if clones.is_empty() {
            return Ok(());
        }
        let links = self.git.gitlinks(&self.dir)?;
        for SubmoduleClone { git_dir, worktree } in clones {
            let is_linked = links.iter().any(|link| worktree.starts_with(self.dir.join(link)));
            let dot_git = worktree.join(".git");
            if !is_linked && dot_git.is_file() && linked_git_dir(&dot_git) == Some(git_dir) {
                self.git.remove_checkout_if_clean(&worktree)?;
            }
        }
        Ok(())
    }
}

impl Git {
    /// For a submodule that is gone, whose files git leaves. Its commits stay in the worktree's
    /// entry. A checkout with a changed, untracked or ignored file is kept.
    pub(super) fn remove_checkout_if_clean(&self, dir: &Path) -> Result<()> {
        if dir.join(".git").is_file()
            && files::resolve(dir) == dir
            && self.at(dir, "status --porcelain -unormal --ignored").text()?.is_empty()
        {
            files::remove(dir)?;
        }
        Ok(())
    }
}
