//! Finding a repository's forge or an issue's tracker, and logging in to it.

use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use inspan_core::forge::{Issue, IssueFilter};
use inspan_core::{Environment, UserError, text};
use inspan_http::NetworkSettings;
use serde_json::Value;

use crate::forge::Forge;
use crate::http_client::{ApiClient, ApiClientCache};
use crate::providers_and_settings::{
    ForgeAndTrackerSettings, ForgeProvider, ForgeRepoConnection, ForgeSettings, TrackerOrError,
    TrackerProvider,
};
use crate::repo_url::RepoAddress;
use crate::tracker::Tracker;
use crate::{FORGES, TRACKERS, watch_filter};

const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

/// The forges and trackers that can be reached with one environment's tokens.
pub struct ForgesAndTrackers<'a> {
    pub apis: &'a ApiClientCache,
    pub settings: ForgeAndTrackerSettings,
    /// Named in errors, as the place to declare a forge.
    pub config_file: &'a Path,
    pub environment: &'a Environment,
}

impl ForgesAndTrackers<'_> {
    /// The forge of the first of a remote's `urls` that is on one. `what` names it in errors. `fork`
    /// has the URLs of the remote that branches are pushed to, if that is another.
    pub fn forge(
        &self,
        urls: &[String],
        fork: Option<&[String]>,
        what: &str,
    ) -> Result<Box<dyn Forge>, UserError> {
        let Some((address, forge)) = self.settings.find_forge(urls, self.environment) else {
            return Err(self.unknown_forge(urls, what));
        };
        let web_root_of = |address: &RepoAddress, forge: &ForgeSettings| {
            forge.url.clone().unwrap_or_else(|| address.web_root())
        };
        let web_root = web_root_of(&address, &forge);
        let find_fork = |urls| match self.settings.find_forge(urls, self.environment) {
            Some((fork, its_forge)) if web_root_of(&fork, &its_forge) == web_root => Ok(fork),
            _ => Err(UserError::bad_input(
                format!("`push_remote` names no remote on {}", address.host),
                "name the remote of your fork, or add it with `git remote add NAME URL`",
            )),
        };
        let fork = fork.map(find_fork).transpose()?;
        let root =
            forge.api.clone().unwrap_or_else(|| (forge.kind.api_root)(&address.host, &web_root));
        let authorization = format!("{} {}", forge.kind.auth_scheme, self.token(&address, &forge)?);
        let api = self.apis.get(root, authorization, self.environment)?;
        Ok((forge.kind.client)(ForgeRepoConnection { api, address, fork, web_root }))
    }

    pub fn is_on_forge(&self, urls: &[String]) -> bool {
        self.settings.find_forge(urls, self.environment).is_some()
    }

    /// An `Authorization` header for git to use over HTTP, if the remote's forge has a token.
    pub fn git_authorization(&self, urls: &[String]) -> Option<String> {
        let (address, forge) = self.settings.find_forge(urls, self.environment)?;
        let token = self.token(&address, &forge).ok()?;
        Some(format!("Basic {}", BASE64_STANDARD.encode(format!("x-access-token:{token}"))))
    }

    pub fn tracker_of(&self, issue: &Issue) -> TrackerOrError {
        match TRACKERS.iter().find(|kind| (kind.owns)(issue)) {
            Some(kind) => self.tracker(kind),
            None => self.forge_at(issue.project.as_deref().unwrap_or_default()),
        }
    }

    /// The tracker and the name of the issue that a user gave. A bare number is on `own_forge`.
    pub fn resolve_issue(
        &self,
        given: &str,
        own_forge: impl FnOnce() -> Result<Box<dyn Forge>, UserError>,
    ) -> Result<(Box<dyn Tracker>, String), UserError> {
        // Trackers may share a form such as ENG-123, so one that is set up is preferred.
        let is_unused =
            |kind: &TrackerProvider| !(kind.is_set_up)(&self.settings, self.environment);
        let parse = |kind: &TrackerProvider| (kind.parse_name)(given.trim(), &self.settings);
        let matching = TRACKERS.iter().filter_map(|kind| Some((kind, parse(kind)?)));
        if let Some((kind, name)) = matching.min_by_key(|(kind, _)| is_unused(kind)) {
            return Ok((self.tracker(kind)?, name));
        }
        match parse_forge_issue(given.trim()) {
            Some((Some(repo_url), number)) => Ok((self.forge_at(repo_url)?, format!("#{number}"))),
            Some((None, number)) => Ok((own_forge()?, format!("#{number}"))),
            None => Err(UserError::bad_input(
                format!("`{}` names no issue", text::subject(given)),
                "give an issue's URL, '#12' or ENG-123; a Jira site must be the `url` of [jira] in the config",
            )),
        }
    }

    /// The tracker that a watch asks for, which by default is `own_forge`.
    pub fn watched_tracker(
        &self,
        filter: &IssueFilter,
        own_forge: impl FnOnce() -> Result<Box<dyn Forge>, UserError>,
    ) -> TrackerOrError {
        match watch_filter::validate(filter)? {
            Some(kind) => self.tracker(kind),
            None => Ok(own_forge()?),
        }
    }

    fn tracker(&self, kind: &TrackerProvider) -> TrackerOrError {
        (kind.client)(self.apis, &self.settings, self.environment)
    }

    /// `url` is the repository's web page.
    fn forge_at(&self, url: &str) -> TrackerOrError {
        Ok(self.forge(&[url.to_owned()], None, url)?)
    }

    fn token(&self, address: &RepoAddress, forge: &ForgeSettings) -> Result<String, UserError> {
        (forge.kind.token)(&address.host, forge.token_env.as_deref(), self.environment)
    }

    fn unknown_forge(&self, urls: &[String], what: &str) -> UserError {
        let Some(RepoAddress { host, .. }) = addresses(urls).next() else {
            return UserError::bad_input(
                format!("{} is on no forge", text::head(what, 300)),
                "a forge's address looks like https://HOST/OWNER/NAME",
            );
        };
        let kinds: Vec<_> = FORGES.iter().map(|kind| format!("\"{}\"", kind.name)).collect();
        UserError::bad_input(
            format!("inspan does not know which forge {host} is, and so sends it no token"),
            format!(
                "run `inspan init --land pr`, or add [forges.\"{host}\"] with kind = {} to {}",
                kinds.join(" or "),
                self.config_file.display()
            ),
        )
    }
}

impl ForgeAndTrackerSettings {
    /// Every variable that may hold the token of a forge or a tracker.
    pub fn token_variables(&self) -> impl Iterator<Item = &str> {
        let forges = FORGES.iter().flat_map(|kind| kind.token_variables);
        let trackers = TRACKERS.iter().flat_map(|kind| kind.token_variables);
        let configured = self.forges.values().filter_map(|forge| forge.token_env.as_deref());
        forges.chain(trackers).copied().chain(configured)
    }

    /// The first of `urls` whose host is a known forge. No other host is ever sent a token.
    fn find_forge(
        &self,
        urls: &[String],
        environment: &Environment,
    ) -> Option<(RepoAddress, ForgeSettings)> {
        addresses(urls).find_map(|address| {
            let forge = self.forge_on(&address.host, environment)?;
            let has_groups = forge.kind.has_subgroups;
            Some((
                if has_groups { address.with_groups(forge.url.as_deref()) } else { address },
                forge,
            ))
        })
    }

    fn forge_on(&self, host: &str, environment: &Environment) -> Option<ForgeSettings> {
        let has_pages_there = |forge: &&ForgeSettings| {
            forge.url.as_ref().is_some_and(|url| url.split('/').nth(2) == Some(host))
        };
        let configured =
            self.forges.get(host).or_else(|| self.forges.values().find(has_pages_there));
        configured.cloned().or_else(|| {
            let kind = *FORGES.iter().find(|kind| (kind.is_default_for)(host, environment))?;
            Some(ForgeSettings { kind, url: None, api: None, token_env: None })
        })
    }
}

/// The forge that a remote is on.
pub struct DetectedForge {
    pub host: String,
    pub kind: ForgeProvider,
    /// Whether inspan would use it with no change to the config.
    pub is_known: bool,
}

/// Looks a remote's `urls` up in the settings, or else asks the first host, without a token.
pub fn detect(
    urls: &[String],
    settings: &ForgeAndTrackerSettings,
    environment: &Environment,
) -> Option<DetectedForge> {
    if let Some((address, forge)) = settings.find_forge(urls, environment) {
        return Some(DetectedForge { host: address.host, kind: forge.kind, is_known: true });
    }
    let address = addresses(urls).next()?;
    let asked = address.clone();
    let network = NetworkSettings::new(environment);
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(probe(&asked, &network)));
    let kind = receiver.recv_timeout(PROBE_TIMEOUT).ok()??;
    Some(DetectedForge { host: address.host, kind, is_known: false })
}

fn probe(address: &RepoAddress, network: &NetworkSettings) -> Option<ForgeProvider> {
    FORGES.iter().copied().rfind(|kind| {
        let (route, field) = kind.probe;
        let address = address.clone();
        let root = if kind.has_subgroups { address.with_groups(None) } else { address }.web_root();
        let body =
            ApiClient::new(&root, None, network).ok().and_then(|api| api.get::<Value>(route).ok());
        body.is_some_and(|body| !body[field].is_null())
    })
}

fn addresses(urls: &[String]) -> impl Iterator<Item = RepoAddress> {
    urls.iter().filter_map(|url| RepoAddress::parse(url))
}

/// Reads `12`, `#12` or an issue's URL as the URL of its repository, if given, and its number.
fn parse_forge_issue(text: &str) -> Option<(Option<&str>, u64)> {
    if !text.starts_with("http") {
        return Some((None, text.strip_prefix('#').unwrap_or(text).parse().ok()?));
    }
    let url = text.split(['?', '#']).next()?;
    // The first two are GitLab's.
    let mut separators = ["/-/issues/", "/-/work_items/", "/issues/"].into_iter();
    let (repo_url, number) =
        separators.find_map(|part| url.trim_end_matches('/').rsplit_once(part))?;
    Some((Some(repo_url), number.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jira::JIRA;
    use crate::linear::LINEAR;
    use crate::providers_and_settings::JiraSettings;

    fn settings() -> ForgeAndTrackerSettings {
        let url = "https://acme.atlassian.net".to_owned();
        let (email, started, done) = Default::default();
        let jira = Some(JiraSettings { url, email, api: None, started, done });
        ForgeAndTrackerSettings { forges: Default::default(), linear_api: String::new(), jira }
    }

    #[test]
    fn issue_names_are_parsed_as_people_copy_them() {
        assert_eq!(parse_forge_issue("#12"), Some((None, 12)));
        assert_eq!(
            parse_forge_issue("https://example.com/git/a/b/issues/7#issuecomment-1"),
            Some((Some("https://example.com/git/a/b"), 7))
        );
        assert_eq!(
            parse_forge_issue("https://example.com/a/b/c/-/work_items/7"),
            Some((Some("https://example.com/a/b/c"), 7))
        );
        let on_jira = |text| (JIRA.parse_name)(text, &settings());
        assert_eq!(on_jira("https://acme.atlassian.net/browse/A_B-1?focus=2").unwrap(), "A_B-1");
        assert_eq!(on_jira("https://other.atlassian.net/browse/ENG-1"), None);
        assert_eq!(on_jira("https://acme.atlassian.net/browse/../ENG-1"), None);
        for text in ["eng-123", "https://linear.app/acme/issue/ENG-123/a-title"] {
            assert_eq!((LINEAR.parse_name)(text, &settings()).unwrap(), "ENG-123");
        }
        for text in ["", "#", "a-b", "https://example.com/a/b/pull/7", "-1"] {
            assert_eq!(parse_forge_issue(text), None, "{text}");
            assert_eq!((LINEAR.parse_name)(text, &settings()), None, "{text}");
        }
    }

    fn services<'a>(
        apis: &'a ApiClientCache,
        environment: &'a Environment,
    ) -> ForgesAndTrackers<'a> {
        ForgesAndTrackers {
            apis,
            settings: settings(),
            config_file: Path::new("config.toml"),
            environment,
        }
    }

    #[test]
    fn space_around_an_issue_name_is_ignored() {
        let mut environment = Environment::default();
        environment.set("GH_TOKEN", "dummy");
        let apis = ApiClientCache::new(&environment);
        let services = services(&apis, &environment);
        let own_forge = || services.forge(&["git@github.com:a/b".to_owned()], None, "origin");
        assert_eq!(services.resolve_issue(" #12", own_forge).unwrap().1, "#12");
    }

    #[test]
    fn only_a_known_host_gets_a_token() {
        let mut environment = Environment::default();
        environment.set("GH_TOKEN", "dummy");
        environment.set("GH_ENTERPRISE_TOKEN", "dummy");
        environment.set("GITLAB_TOKEN", "dummy");
        environment.set("GITLAB_HOST", "https://lab.example.com/");
        environment.set("GH_HOST", "GHE.example.com");
        let apis = ApiClientCache::new(&environment);
        let services = services(&apis, &environment);
        let gets_token = |url: &str| services.git_authorization(&[url.to_owned()]).is_some();
        assert!(gets_token("https://github.com/a/b"));
        assert!(gets_token("git@ghe.example.com:a/b"));
        assert!(gets_token("git@lab.example.com:a/b/c") && !gets_token("https://gitlab.com/a/b"));
        assert!(!gets_token("https://example.com/a/b"));
        assert!(!gets_token("https://github.com@example.com/a/b"));
        assert!(!gets_token("https://github.com.example.com/a/b"));
    }
}
