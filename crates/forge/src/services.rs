//! Finding a repository's forge or an issue's tracker, and logging in to it.

use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use inspan_core::{Environment, Issue, IssueFilter, UserError, text};
use inspan_http::Network;
use serde_json::Value;

use crate::address::Address;
use crate::api::{Api, ApiCache};
use crate::forge::Forge;
use crate::kind::{ForgeKind, ForgeSettings, Settings, TrackerKind, TrackerResult};
use crate::tracker::Tracker;
use crate::{FORGES, TRACKERS};

const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

/// The forges and trackers that can be reached with one environment's tokens.
pub struct Services<'a> {
    pub apis: &'a ApiCache,
    pub settings: Settings,
    /// Named in errors, as the place to declare a forge.
    pub config_file: &'a Path,
    pub environment: &'a Environment,
}

impl Services<'_> {
    /// The forge of the first of a remote's `urls` that is on one. `what` names it in errors.
    pub fn forge(&self, urls: &[String], what: &str) -> Result<Box<dyn Forge>, UserError> {
        let Some((address, forge)) = self.settings.find_forge(urls, self.environment) else {
            return Err(self.unknown_forge(urls, what));
        };
        let web_root = forge.url.clone().unwrap_or_else(|| address.web_root());
        let root =
            forge.api.clone().unwrap_or_else(|| (forge.kind.api_root)(&address.host, &web_root));
        let authorization = format!("{} {}", forge.kind.auth_scheme, self.token(&address, &forge)?);
        let api = self.apis.get(root, authorization, self.environment)?;
        Ok((forge.kind.client)(api, address))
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

    pub fn tracker_of(&self, issue: &Issue) -> TrackerResult {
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
        // Trackers may share a form such as ENG-123, so one that has a token is preferred.
        let lacks_token = |kind: &TrackerKind| {
            kind.token_variables.iter().all(|name| self.environment.text(name).is_none())
        };
        let matching =
            TRACKERS.iter().filter_map(|kind| Some((kind, (kind.parse_name)(given.trim())?)));
        if let Some((kind, name)) = matching.min_by_key(|(kind, _)| lacks_token(kind)) {
            return Ok((self.tracker(kind)?, name));
        }
        match parse_forge_issue(given.trim()) {
            Some((Some(repo_url), number)) => Ok((self.forge_at(repo_url)?, format!("#{number}"))),
            Some((None, number)) => Ok((own_forge()?, format!("#{number}"))),
            None => Err(UserError::bad_input(
                format!("`{}` names no issue", text::subject(given)),
                "give an issue's URL, '#12' or ENG-123",
            )),
        }
    }

    /// The tracker that a watch asks for, which by default is `own_forge`.
    pub fn watched_tracker(
        &self,
        filter: &IssueFilter,
        own_forge: impl FnOnce() -> Result<Box<dyn Forge>, UserError>,
    ) -> TrackerResult {
        if filter.terms().next().is_none()
            || filter.terms().any(|(_, value)| value.trim().is_empty())
        {
            return Err(UserError::bad_input(
                "the filter, or a term of it, is empty",
                "give a label, or a term such as assignee:NAME",
            ));
        }
        if let Some(kind) = TRACKERS.iter().find(|kind| (kind.is_watched_by)(filter)) {
            return self.tracker(kind);
        }
        if filter.team.is_some() || filter.state.is_some() {
            return Err(UserError::bad_input(
                "only Linear's issues have a team and a state",
                "add --linear",
            ));
        }
        Ok(own_forge()?)
    }

    fn tracker(&self, kind: &TrackerKind) -> TrackerResult {
        (kind.client)(self.apis, &self.settings, self.environment)
    }

    /// `url` is the repository's web page.
    fn forge_at(&self, url: &str) -> TrackerResult {
        Ok(self.forge(&[url.to_owned()], url)?)
    }

    fn token(&self, address: &Address, forge: &ForgeSettings) -> Result<String, UserError> {
        (forge.kind.token)(&address.host, forge.token_env.as_deref(), self.environment)
    }

    fn unknown_forge(&self, urls: &[String], what: &str) -> UserError {
        let Some(Address { host, .. }) = addresses(urls).next() else {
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

impl Settings {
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
    ) -> Option<(Address, ForgeSettings)> {
        addresses(urls).find_map(|address| {
            let forge = self.forge_on(&address.host, environment)?;
            Some((address, forge))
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
pub struct Detected {
    pub host: String,
    pub kind: ForgeKind,
    /// Whether inspan would use it with no change to the config.
    pub is_known: bool,
}

/// Looks a remote's `urls` up in the settings, or else asks the first host, without a token.
pub fn detect(urls: &[String], settings: &Settings, environment: &Environment) -> Option<Detected> {
    if let Some((address, forge)) = settings.find_forge(urls, environment) {
        return Some(Detected { host: address.host, kind: forge.kind, is_known: true });
    }
    let address = addresses(urls).next()?;
    let root = address.web_root();
    let network = Network::new(environment);
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(probe(&root, &network)));
    let kind = receiver.recv_timeout(PROBE_TIMEOUT).ok()??;
    Some(Detected { host: address.host, kind, is_known: false })
}

fn probe(web_root: &str, network: &Network) -> Option<ForgeKind> {
    let api = Api::new(web_root, None, network).ok()?;
    FORGES.iter().copied().rfind(|kind| {
        let (route, field) = kind.probe;
        api.get::<Value>(route).is_ok_and(|body| !body[field].is_null())
    })
}

fn addresses(urls: &[String]) -> impl Iterator<Item = Address> {
    urls.iter().filter_map(|url| Address::parse(url))
}

/// Reads `12`, `#12` or an issue's URL as the URL of its repository, if given, and its number.
fn parse_forge_issue(text: &str) -> Option<(Option<&str>, u64)> {
    if !text.starts_with("http") {
        return Some((None, text.strip_prefix('#').unwrap_or(text).parse().ok()?));
    }
    let url = text.split(['?', '#']).next()?;
    let (repo_url, number) = url.trim_end_matches('/').rsplit_once("/issues/")?;
    Some((Some(repo_url), number.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linear::LINEAR;

    #[test]
    fn issue_names_are_parsed_as_people_copy_them() {
        assert_eq!(parse_forge_issue("#12"), Some((None, 12)));
        assert_eq!(
            parse_forge_issue("https://example.com/git/a/b/issues/7#issuecomment-1"),
            Some((Some("https://example.com/git/a/b"), 7))
        );
        for text in ["eng-123", "https://linear.app/acme/issue/ENG-123/a-title"] {
            assert_eq!((LINEAR.parse_name)(text).unwrap(), "ENG-123");
        }
        for text in ["", "#", "a-b", "https://example.com/a/b/pull/7", "-1"] {
            assert_eq!(parse_forge_issue(text), None, "{text}");
            assert_eq!((LINEAR.parse_name)(text), None, "{text}");
        }
    }

    fn services<'a>(apis: &'a ApiCache, environment: &'a Environment) -> Services<'a> {
        let settings = Settings { forges: Default::default(), linear_api: String::new() };
        Services { apis, settings, config_file: Path::new("config.toml"), environment }
    }

    #[test]
    fn space_around_an_issue_name_is_ignored() {
        let mut environment = Environment::default();
        environment.set("GH_TOKEN", "dummy");
        let apis = ApiCache::new(&environment);
        let services = services(&apis, &environment);
        let own_forge = || services.forge(&["git@github.com:a/b".to_owned()], "origin");
        assert_eq!(services.resolve_issue(" #12", own_forge).unwrap().1, "#12");
    }

    #[test]
    fn only_a_known_host_gets_a_token() {
        let mut environment = Environment::default();
        environment.set("GH_TOKEN", "dummy");
        environment.set("GH_ENTERPRISE_TOKEN", "dummy");
        environment.set("GH_HOST", "GHE.example.com");
        let apis = ApiCache::new(&environment);
        let services = services(&apis, &environment);
        let gets_token = |url: &str| services.git_authorization(&[url.to_owned()]).is_some();
        assert!(gets_token("https://github.com/a/b"));
        assert!(gets_token("git@ghe.example.com:a/b"));
        assert!(!gets_token("https://example.com/a/b"));
        assert!(!gets_token("https://github.com@example.com/a/b"));
        assert!(!gets_token("https://github.com.example.com/a/b"));
    }
}
