//! Fetching a commit into a worktree's clone of a submodule.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use inspan_core::CommitId;

use crate::Result;
use crate::command::Git;
use crate::worktree::unsaved_in_submodules::record_published;

/// A place to get a submodule from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin<'a> {
    Copy(&'a Path),
    Url(&'a str),
}

impl Origin<'_> {
    pub(super) fn url(&self) -> &OsStr {
        match self {
            Self::Copy(path) => path.as_os_str(),
            Self::Url(url) => url.as_ref(),
        }
    }

    /// By default git refuses a path as a submodule's URL, because a repository could name any.
    pub(super) fn settings(&self) -> Vec<OsString> {
        match self {
            Self::Copy(_) => vec!["protocol.file.allow=always".into()],
            Self::Url(_) => Vec::new(),
        }
    }
}

impl Git {
    /// git would fetch from wherever the clone came from, which may be a workspace that is gone.
    pub(super) fn fetch_if_missing(
        &self,
        clone: &Path,
        commit: &CommitId,
        origin: Origin,
    ) -> Result<()> {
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
    pub(super) fn record_what_is_published(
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
