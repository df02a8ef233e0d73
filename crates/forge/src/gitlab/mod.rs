//! GitLab, hosted or self-managed. Its merge requests are inspan's pull requests.

mod issues;
mod merge_requests;
mod pipelines;
mod reviews;

use std::cell::OnceCell;
use std::fmt::Display;

use inspan_core::Environment;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::Result;
use crate::http_client::query;
use crate::providers_and_settings::{ForgeProvider, ForgeRepoConnection, token_from};
use crate::repo_url::RepoAddress;

pub(crate) const GITLAB: ForgeProvider = ForgeProvider {
    name: "gitlab",
    // Its API gives its version only to someone who is logged in.
    probe: ("/-/manifest.json", "start_url"),
    is_default_for: |host, environment| host.eq_ignore_ascii_case(default_host(environment)),
    token_variables: &["GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN"],
    token: |host, variable, environment| {
        token_from(variable, GITLAB.token_variables, host, environment)
    },
    auth_scheme: "Bearer",
    api_root: |_, web_root| format!("{web_root}/api/v4"),
    has_subgroups: true,
    client: |connection| Box::new(GitLab { connection, project: OnceCell::new() }),
};

const PAGE_SIZE: usize = 100;

/// With `GITLAB_HOST` set, as for `glab`, the token is that host's, and gitlab.com does not get it.
fn default_host(environment: &Environment) -> &str {
    let given = environment.text("GITLAB_HOST").unwrap_or("gitlab.com");
    given.rsplit("://").next().and_then(|rest| rest.split('/').next()).unwrap_or(given)
}

struct GitLab {
    connection: ForgeRepoConnection,
    project: OnceCell<Project>,
}

/// Only members are shown its settings.
#[derive(Deserialize)]
struct Project {
    id: u64,
    merge_method: Option<String>,
    squash_option: Option<String>,
    merge_trains_enabled: Option<bool>,
    auto_devops_enabled: Option<bool>,
    ci_config_path: Option<String>,
}

#[derive(Deserialize)]
struct User {
    id: u64,
    username: String,
}

impl GitLab {
    fn project_at(&self, address: &RepoAddress) -> Result<Project> {
        let path = query(&[("", &address.full_name())]);
        self.connection.api.get(&format!("/projects/{}", path.trim_start_matches('=')))
    }

    fn project(&self) -> Result<&Project> {
        if let Some(project) = self.project.get() {
            return Ok(project);
        }
        let project = self.project_at(&self.connection.address)?;
        Ok(self.project.get_or_init(|| project))
    }

    /// The id of the project that has the task's branch.
    fn source_id(&self) -> Result<u64> {
        match &self.connection.fork {
            Some(fork) => Ok(self.project_at(fork)?.id),
            None => Ok(self.project()?.id),
        }
    }

    /// Has the project's id, because its path from before a rename works only for reads.
    fn route(&self, path: impl Display) -> Result<String> {
        Ok(format!("/projects/{}/{path}", self.project()?.id))
    }

    fn get<T: DeserializeOwned>(&self, path: impl Display) -> Result<T> {
        self.connection.api.get(&self.route(path)?)
    }

    fn list<T: DeserializeOwned>(&self, path: impl Display) -> Result<Vec<T>> {
        self.list_at(&self.route(path)?)
    }

    fn list_at<T: DeserializeOwned>(&self, route: &str) -> Result<Vec<T>> {
        let separator = if route.contains('?') { '&' } else { '?' };
        let route = format!("{route}{separator}per_page={PAGE_SIZE}");
        self.connection.api.get_all(&route, PAGE_SIZE, None)
    }
}
