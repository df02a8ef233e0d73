//! Finding a repository's forge, or an issue's tracker, and the token for it.

use std::collections::HashMap;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use inspan_config::Forge;
use inspan_core::{Environment, ForgeKind, Issue, Refusal, TOKEN_VARIABLES, Task, text};
use inspan_forge::{Address, Http, Linear, Project, Tracker};
use inspan_git::{Remote, Repo};

use crate::state::{Daemon, lock};

/// One for each service and token, so that all tasks share what is known of its rate limit.
#[derive(Default)]
pub(crate) struct Services(Mutex<HashMap<(String, String), Arc<Http>>>);

fn variable<'a>(environment: &'a Environment, name: &str) -> Option<&'a str> {
    environment.get(name)?.to_str().map(str::trim).filter(|value| !value.is_empty())
}

impl Daemon {
    /// With the forge's token to fall back on, if there is one.
    pub(crate) fn remote(&self, repo: Repo, name: &str, environment: &Environment) -> Remote {
        let found = self.forge_of(&repo, name, environment).ok();
        let token =
            found.and_then(|(address, forge)| token(&forge, &address.host, environment).ok());
        let login = token.map(|token| BASE64_STANDARD.encode(format!("x-access-token:{token}")));
        Remote { repo, name: name.to_owned(), authorization: login.map(|it| format!("Basic {it}")) }
    }

    pub(crate) fn project(
        &self,
        repo: &Repo,
        remote: &str,
        environment: &Environment,
    ) -> Result<Project, Refusal> {
        let (address, forge) = self.forge_of(repo, remote, environment)?;
        self.connect(address, &forge, environment)
    }

    /// `url` is that of the repository's page.
    pub(crate) fn project_at(
        &self,
        url: &str,
        environment: &Environment,
    ) -> Result<Project, Refusal> {
        let (address, forge) =
            self.known_forge(Address::parse(url).into_iter().collect(), url, environment)?;
        self.connect(address, &forge, environment)
    }

    pub(crate) fn linear(&self, environment: &Environment) -> Result<Linear, Refusal> {
        let key = variable(environment, "LINEAR_API_KEY").ok_or_else(|| {
            Refusal::bad_input("there is no key for Linear", "set LINEAR_API_KEY")
        })?;
        let scheme = if key.starts_with("lin_oauth_") { "Bearer " } else { "" };
        let root = self.config.in_force().linear_api.clone();
        Ok(Linear { http: self.service(root, format!("{scheme}{key}"), environment) })
    }

    pub(crate) fn tracker(
        &self,
        issue: &Issue,
        environment: &Environment,
    ) -> Result<Box<dyn Tracker>, Refusal> {
        Ok(match &issue.project {
            Some(url) => Box::new(self.project_at(url, environment)?),
            None => Box::new(self.linear(environment)?),
        })
    }

    pub(crate) fn withhold_tokens(&self, task: &Task, environment: &mut Environment) {
        let config = self.config.in_force();
        if task.pool().is_some() || !config.pools.is_empty() {
            environment.remove("NOMAD_TOKEN");
        }
        if !task.has_tokens() {
            return;
        }
        let own = config.forges.values().filter_map(|forge| forge.token_env.as_deref());
        own.chain(TOKEN_VARIABLES).for_each(|name| environment.remove(name));
    }

    pub(crate) fn forge_of(
        &self,
        repo: &Repo,
        remote: &str,
        environment: &Environment,
    ) -> Result<(Address, Forge), Refusal> {
        let addresses =
            repo.remote_urls(remote)?.iter().filter_map(|url| Address::parse(url)).collect();
        self.known_forge(
            addresses,
            &format!("the remote {remote} of {}", repo.path.display()),
            environment,
        )
    }

    fn known_forge(
        &self,
        addresses: Vec<Address>,
        what: &str,
        environment: &Environment,
    ) -> Result<(Address, Forge), Refusal> {
        let (config, gh_host) = (self.config.in_force(), variable(environment, "GH_HOST"));
        let known =
            addresses.iter().find_map(|it| Some((it.clone(), config.forge(&it.host, gh_host)?)));
        known.ok_or_else(|| match addresses.first() {
            Some(Address { host, .. }) => Refusal::bad_input(
                format!("inspan does not know which forge {host} is, and so sends it no token"),
                format!(
                    "run `inspan init --land pr`, or add [forges.\"{host}\"] with kind = \"github\" or \"gitea\" to {}",
                    self.home.config().display()
                ),
            ),
            None => Refusal::bad_input(
                format!("{} is on no forge", text::head(what, 300)),
                "a forge's address looks like https://HOST/OWNER/NAME",
            ),
        })
    }

    fn connect(
        &self,
        address: Address,
        forge: &Forge,
        environment: &Environment,
    ) -> Result<Project, Refusal> {
        let (host, pages) = (&address.host, forge.url.as_ref().unwrap_or(&address.root));
        let root = forge.api.clone().unwrap_or_else(|| match forge.kind {
            ForgeKind::GitHub if is_githubs_own(host) => format!("https://api.{host}"),
            ForgeKind::GitHub => format!("{pages}/api/v3"),
            ForgeKind::Gitea | ForgeKind::Forgejo => format!("{pages}/api/v1"),
        });
        let authorization = format!("token {}", token(forge, host, environment)?);
        Ok(Project {
            kind: forge.kind,
            http: self.service(root, authorization, environment),
            address,
        })
    }

    fn service(&self, root: String, authorization: String, environment: &Environment) -> Arc<Http> {
        let mut services = lock(&self.services.0);
        Arc::clone(services.entry((root, authorization)).or_insert_with_key(
            |(root, authorization)| {
                let certificates =
                    environment.get("SSL_CERT_FILE").and_then(|it| std::fs::read(it).ok());
                Arc::new(Http::new(root, Some(authorization.clone()), certificates.as_deref()))
            },
        ))
    }
}

fn is_githubs_own(host: &str) -> bool {
    host == "github.com" || host.ends_with(".ghe.com")
}

/// From the variables that each forge's own tools read.
fn token(forge: &Forge, host: &str, environment: &Environment) -> Result<String, Refusal> {
    let names: &[&str] = match (&forge.token_env, forge.kind) {
        (Some(name), _) => &[name],
        (_, ForgeKind::GitHub) if is_githubs_own(host) => &["GH_TOKEN", "GITHUB_TOKEN"],
        (_, ForgeKind::GitHub) => &["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"],
        (_, ForgeKind::Gitea) => &["GITEA_TOKEN", "FORGEJO_TOKEN"],
        (_, ForgeKind::Forgejo) => &["FORGEJO_TOKEN", "GITEA_TOKEN"],
    };
    let is_github = forge.kind == ForgeKind::GitHub;
    let from_gh = || {
        let mut gh = Command::new("gh");
        gh.args(["auth", "token", "--hostname", host]).env_clear().envs(environment.iter());
        let output = gh.stdin(Stdio::null()).output().ok().filter(|it| it.status.success())?;
        String::from_utf8(output.stdout)
            .ok()
            .map(|it| it.trim().to_owned())
            .filter(|it| !it.is_empty())
    };
    let given = names.iter().find_map(|name| variable(environment, name)).map(str::to_owned);
    given.or_else(|| is_github.then(from_gh).flatten()).ok_or_else(|| {
        let login = if is_github { ", or run `gh auth login`" } else { "" };
        Refusal::bad_input(
            format!("there is no token for {host}"),
            format!("set {}{login}", names[0]),
        )
    })
}
