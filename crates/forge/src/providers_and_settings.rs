//! What each kind of forge or tracker declares about itself, and the settings that it is given.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use inspan_core::forge::Issue;
use inspan_core::{Environment, UserError};

use crate::forge::Forge;
use crate::http_client::{ApiClient, ApiClientCache};
use crate::repo_url::RepoAddress;
use crate::tracker::Tracker;

/// How to recognise one kind of forge, log in to it and make its client.
#[derive(Clone, Copy)]
pub struct ForgeProvider {
    /// The value of `kind` in the config.
    pub name: &'static str,
    /// A route that this kind answers without a token, and a field of that JSON.
    pub(crate) probe: (&'static str, &'static str),
    /// Whether a host is of this kind without an entry in the config.
    pub(crate) is_default_for: fn(host: &str, &Environment) -> bool,
    /// Every variable that may hold its token. These are withheld from agents.
    pub(crate) token_variables: &'static [&'static str],
    /// `variable` is the config's `token_env`, which replaces the usual variables.
    pub(crate) token:
        fn(host: &str, variable: Option<&str>, &Environment) -> Result<String, UserError>,
    /// What precedes the token in the `Authorization` header.
    pub(crate) auth_scheme: &'static str,
    /// The API's root, unless the config gives one.
    pub(crate) api_root: fn(host: &str, web_root: &str) -> String,
    /// Whether a repository's owner may be a group within others.
    pub(crate) has_subgroups: bool,
    pub(crate) client: fn(ForgeRepoConnection) -> Box<dyn Forge>,
}

/// One repository on a forge, and the way to it.
pub(crate) struct ForgeRepoConnection {
    pub(crate) api: Arc<ApiClient>,
    pub(crate) address: RepoAddress,
    /// Where branches are pushed, if that is not the repository itself.
    pub(crate) fork: Option<RepoAddress>,
    /// The root of the forge's web pages.
    pub(crate) web_root: String,
}

/// How to recognise the issues of a tracker that is not part of a forge, and make its client.
pub struct TrackerProvider {
    /// Its flag of `inspan watch`, and its key in a watch's filter.
    pub name: &'static str,
    /// What people call it.
    pub(crate) title: &'static str,
    /// The help for its flag.
    pub watch_help: &'static str,
    /// If the flag takes a query in place of a filter's terms, the name of that query's language.
    pub query_language: Option<&'static str>,
    /// The name of the issue that a user's text refers to, if it is in this tracker's form.
    pub(crate) parse_name: fn(&str, &ForgeAndTrackerSettings) -> Option<String>,
    /// Whether the user has given a sign of using this tracker.
    pub(crate) is_set_up: fn(&ForgeAndTrackerSettings, &Environment) -> bool,
    /// Whether a task's stored issue came from this tracker.
    pub(crate) owns: fn(&Issue) -> bool,
    /// Every variable that may hold its token. These are withheld from agents.
    pub(crate) token_variables: &'static [&'static str],
    pub(crate) client:
        fn(&ApiClientCache, &ForgeAndTrackerSettings, &Environment) -> TrackerOrError,
}

pub(crate) type TrackerOrError = Result<Box<dyn Tracker>, UserError>;

/// What the user's config says about forges and trackers.
#[derive(Clone, Debug)]
pub struct ForgeAndTrackerSettings {
    /// By host.
    pub forges: BTreeMap<String, ForgeSettings>,
    pub linear_api: String,
    pub jira: Option<JiraSettings>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JiraSettings {
    /// The site's address.
    pub url: String,
    pub email: String,
    /// The root of its API, if that is not the site.
    pub api: Option<String>,
    /// The names of the statuses to prefer.
    pub started: String,
    pub done: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ForgeSettings {
    pub kind: ForgeProvider,
    /// The root of its web pages, if that cannot be derived from a remote's URL.
    pub url: Option<String>,
    /// The root of its API, if that is not in the usual place.
    pub api: Option<String>,
    /// The variable that holds its token, instead of the usual ones.
    pub token_env: Option<String>,
}

impl PartialEq for ForgeProvider {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for ForgeProvider {}

impl fmt::Debug for ForgeProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// The value of the `configured` variable if there is one, or else of the first `usual` one that is set.
pub(crate) fn token_from(
    configured: Option<&str>,
    usual: &[&str],
    host: &str,
    environment: &Environment,
) -> Result<String, UserError> {
    let names = if configured.is_some() { configured.as_slice() } else { usual };
    let token = names.iter().find_map(|name| environment.text(name));
    token.map(str::to_owned).ok_or_else(|| {
        UserError::bad_input(format!("there is no token for {host}"), format!("set {}", names[0]))
    })
}
