//! The REST API that GitHub defined and Gitea copied. A [`RestDialect`] supplies what differs.

mod checks;
mod comments;
mod issues;
mod pulls;

use std::fmt::Display;
use std::sync::Arc;

use inspan_core::forge::{MergeMethod, MergeResult, PullRequest, PullRequestSnapshot, PullState};
use reqwest::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use self::comments::{Comment, Review};
pub(crate) use self::pulls::{Pull, classify_merge_error};
use crate::ci_checks::Check;
use crate::error::Result;
use crate::forge::{Forge, NewPull, TrackedPull};
use crate::http_client::ApiClient;
use crate::providers_and_settings::ForgeRepoConnection;
use crate::repo_url::RepoAddress;

/// One repository.
pub(crate) struct Repo {
    dialect: &'static dyn RestDialect,
    pub(crate) api: Arc<ApiClient>,
    /// As the remote has it, which may be from before a rename. Reads follow the redirect.
    address: RepoAddress,
    fork: Option<RepoAddress>,
}

/// A repository as it is now.
#[derive(Deserialize)]
pub(crate) struct RepoMetadata {
    id: u64,
    pub(crate) full_name: String,
    /// Only Gitea says this.
    #[serde(default)]
    has_actions: bool,
}

impl RepoMetadata {
    pub(crate) fn owner(&self) -> &str {
        self.full_name.split('/').next().unwrap_or_default()
    }

    pub(crate) fn name(&self) -> &str {
        self.full_name.rsplit('/').next().unwrap_or_default()
    }
}

pub(crate) trait RestDialect {
    fn names(&self) -> RouteNames;

    /// Includes at least the open and recently closed pull requests from `owner`'s `branch`.
    fn pulls_from(&self, repo: &Repo, owner: &str, branch: &str) -> Result<Vec<Pull>>;

    /// Adds to the request that opens a pull request.
    fn complete_new_pull(&self, request: &mut Value, pull: &NewPull, fork: Option<&RepoMetadata>);

    /// Adds the other checks of a pull request's head to its statuses.
    fn add_checks(&self, _repo: &Repo, _pull: &Pull, _checks: &mut Vec<Check>) -> Result<()> {
        Ok(())
    }

    /// The Actions job that has the log of a failed check.
    fn job_of(&self, _repo: &Repo, check: &Check) -> Result<Option<u64>> {
        Ok(check.job)
    }

    /// The comments on lines of the diff, except those of reviews that are not submitted yet.
    fn line_comments(&self, repo: &Repo, number: u64, reviews: &[Review]) -> Result<Vec<Comment>>;

    /// Whether someone has write access, if the forge will not give their permission. `None` if
    /// they may have. `reviews` are theirs, of the pull request `number`.
    fn infer_write_access(
        &self,
        repo: &Repo,
        number: u64,
        login: &str,
        reviews: &[&Review],
    ) -> Result<Option<bool>>;

    /// Puts a pull request in its base's merge queue. `None` if that has no queue.
    fn enqueue(&self, _repo: &Repo, _pull: &PullRequest) -> Result<Option<MergeResult>> {
        Ok(None)
    }

    /// Asks the forge to merge the pushed head, and no other.
    fn merge(&self, repo: &Repo, pull: &PullRequest, method: MergeMethod) -> Result<()>;
}

/// The query parameters and routes that differ only in name.
pub(crate) struct RouteNames {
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
    pub(crate) fn connect(
        dialect: &'static dyn RestDialect,
        connection: ForgeRepoConnection,
    ) -> Box<dyn Forge> {
        let ForgeRepoConnection { api, address, fork, .. } = connection;
        Box::new(Self { dialect, api, address, fork })
    }

    pub(crate) fn identity(&self) -> Result<RepoMetadata> {
        self.api.get(&format!("/repos/{}", self.address.full_name()))
    }

    /// The repository that has the task's branch.
    fn source(&self) -> Result<RepoMetadata> {
        let address = self.fork.as_ref().unwrap_or(&self.address);
        self.api.get(&format!("/repos/{}", address.full_name()))
    }

    /// Goes to the repository's present name, because a redirect may turn a write into a read.
    pub(crate) fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        path: impl Display,
        body: &Value,
    ) -> Result<T> {
        self.api.write(method, &format!("/repos/{}/{path}", self.identity()?.full_name), body)
    }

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
        let RouteNames { page_size, max_page_size, .. } = self.dialect.names();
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

    fn pull_state(&self, number: u64) -> Result<PullState> {
        Ok(pulls::get(self, number)?.outcome())
    }

    fn read_pull(&self, known: TrackedPull) -> Result<PullRequestSnapshot> {
        pulls::read(self, known)
    }

    fn enqueue(&self, pull: &PullRequest, _method: MergeMethod) -> Result<Option<MergeResult>> {
        self.dialect.enqueue(self, pull)
    }

    fn request_merge(
        &self,
        pull: &PullRequest,
        method: MergeMethod,
    ) -> Result<Option<MergeResult>> {
        self.dialect.merge(self, pull, method).err().map(classify_merge_error).transpose()
    }

    fn hides_broken_workflows(&self) -> Result<bool> {
        Ok(self.identity()?.has_actions)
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
