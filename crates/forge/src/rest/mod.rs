//! The REST API that GitHub defined and Gitea copied. A [`Dialect`] supplies what differs.

mod checks;
mod comments;
mod issues;
mod merge;
mod pulls;

use std::fmt::Display;
use std::sync::Arc;

use inspan_core::{CommitId, MergeMethod, MergeResult, PullObservation, PullRequest};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use self::checks::Check;
pub(crate) use self::comments::{Comment, Review};
pub(crate) use self::merge::classify_merge_error;
pub(crate) use self::pulls::Pull;
use crate::address::Address;
use crate::api::Api;
use crate::error::Result;
use crate::forge::{Forge, NewPull};

/// One repository.
pub(crate) struct Repo {
    pub(crate) dialect: &'static dyn Dialect,
    pub(crate) api: Arc<Api>,
    pub(crate) address: Address,
}

pub(crate) trait Dialect {
    fn names(&self) -> Names;

    /// Includes at least the open and recently closed pull requests from `branch`.
    fn pulls_from(&self, repo: &Repo, branch: &str) -> Result<Vec<Pull>>;

    /// Adds to the request that opens a pull request.
    fn set_draft(&self, request: &mut Value, pull: &NewPull);

    /// A commit's checks other than its statuses.
    fn check_runs(&self, _repo: &Repo, _commit: &CommitId) -> Result<Vec<Check>> {
        Ok(Vec::new())
    }

    /// The Actions job that has the log of a failed check.
    fn job_of(&self, _repo: &Repo, check: &Check) -> Result<Option<u64>> {
        Ok(check.job)
    }

    /// The comments on lines of the diff, except those of reviews that are not submitted yet.
    fn line_comments(&self, repo: &Repo, number: u64, reviews: &[Review]) -> Result<Vec<Comment>>;

    /// Whether someone has write access, if the forge will not give their permission. `None` if
    /// they may have.
    fn infer_write_access(&self, _repo: &Repo, _login: &str) -> Result<Option<bool>> {
        Ok(Some(false))
    }

    /// Puts a pull request in its base's merge queue. `None` if that has no queue.
    fn enqueue(&self, _repo: &Repo, _pull: &PullRequest) -> Result<Option<MergeResult>> {
        Ok(None)
    }

    /// Asks the forge to merge the pushed head, and no other.
    fn merge(&self, repo: &Repo, pull: &PullRequest, method: MergeMethod) -> Result<()>;
}

/// The query parameters and routes that differ only in name.
pub(crate) struct Names {
    pub(crate) page_size: &'static str,
    pub(crate) max_page_size: usize,
    pub(crate) assignee: &'static str,
    pub(crate) author: &'static str,
    pub(crate) blockers_route: &'static str,
}

#[derive(Deserialize)]
pub(crate) struct User {
    pub(crate) login: String,
}

impl User {
    pub(crate) fn is(&self, login: &str) -> bool {
        self.login.eq_ignore_ascii_case(login)
    }
}

impl Repo {
    /// The API route of `path`, which is relative to the repository.
    pub(crate) fn route(&self, path: impl Display) -> String {
        format!("/repos/{}/{path}", self.address.full_name())
    }

    /// Every item of a list. `field` holds it, unless the response is the list itself.
    pub(crate) fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        field: Option<&str>,
    ) -> Result<Vec<T>> {
        let Names { page_size, max_page_size, .. } = self.dialect.names();
        let separator = if path.contains('?') { '&' } else { '?' };
        let route = self.route(format_args!("{path}{separator}{page_size}={max_page_size}"));
        self.api.get_all(&route, max_page_size, field)
    }
}

impl Forge for Repo {
    fn find_pull(&self, pull: &NewPull) -> Result<Option<(u64, String)>> {
        pulls::find(self, pull)
    }

    fn open_pull(&self, pull: &NewPull) -> Result<(u64, String)> {
        pulls::open(self, pull)
    }

    fn is_pull_closed(&self, number: u64) -> Result<bool> {
        Ok(!pulls::get(self, number)?.is_open())
    }

    fn read_pull(&self, pull: &PullRequest, base: &str) -> Result<PullObservation> {
        pulls::read(self, pull, base)
    }

    fn merge(&self, pull: &PullRequest, base: &str, method: MergeMethod) -> Result<MergeResult> {
        merge::merge(self, pull, base, method)
    }

    fn template_paths(&self) -> &'static [&'static str] {
        &[
            ".forgejo/pull_request_template.md",
            ".gitea/pull_request_template.md",
            ".github/pull_request_template.md",
            "pull_request_template.md",
            "docs/pull_request_template.md",
        ]
    }
}

pub(crate) fn query(pairs: &[(&str, &str)]) -> String {
    serde_urlencoded::to_string(pairs).unwrap_or_default()
}
