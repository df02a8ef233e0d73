//! Reaching a repository's forge, or an issue's tracker, with a task's tokens.

use std::sync::Arc;

use inspan_config::Config;
use inspan_core::forge::ForgeProblem;
use inspan_core::job::JobError;
use inspan_core::landing::LandingObstacle;
use inspan_core::spec::TaskRepo;
use inspan_core::{Environment, Task, UserError};
use inspan_forge::{ApiClientCache, Forge, ForgeError, ForgesAndTrackers};
use inspan_git::{Git, Remote, Repo};
use inspan_sys::Home;

use crate::live_config::LiveConfig;

#[derive(Clone)]
pub(crate) struct ForgeClients {
    home: Arc<Home>,
    config: LiveConfig,
    apis: Arc<ApiClientCache>,
}

impl ForgeClients {
    pub(crate) fn new(home: Arc<Home>, config: LiveConfig, environment: &Environment) -> Self {
        Self { home, config, apis: Arc::new(ApiClientCache::new(environment)) }
    }

    pub(crate) fn services<'a>(&'a self, environment: &'a Environment) -> ForgesAndTrackers<'a> {
        let settings = self.config.in_force().forge_settings();
        ForgesAndTrackers {
            apis: &self.apis,
            settings,
            config_file: self.home.config(),
            environment,
        }
    }

    /// A git remote that falls back on the forge's token, if there is one.
    pub(crate) fn remote(&self, repo: Repo, name: &str, environment: &Environment) -> Remote {
        let urls = repo.remote_urls(name).unwrap_or_default();
        let authorization = self.services(environment).git_authorization(&urls);
        Remote { repo, name: name.to_owned(), authorization }
    }

    /// `fork` is the remote that branches are pushed to, if that is another.
    pub(crate) fn forge_of(
        &self,
        repo: &Repo,
        remote: &str,
        fork: Option<&str>,
        environment: &Environment,
    ) -> Result<Box<dyn Forge>, UserError> {
        let what = format!("the remote {remote} of {}", repo.path.display());
        let fork = fork.map(|name| repo.remote_urls(name)).transpose()?;
        self.services(environment).forge(&repo.remote_urls(remote)?, fork.as_deref(), &what)
    }

    /// The forge that has the pull request for one of a task's repositories.
    pub(crate) fn forge_for(
        &self,
        source: &TaskRepo,
        environment: &Environment,
    ) -> Result<Box<dyn Forge>, UserError> {
        let repo = Git::new(environment.clone()).repo(source);
        let remote = source.remote.as_deref().unwrap_or_default();
        self.forge_of(&repo, remote, source.push_remote.as_deref(), environment)
    }
}

/// The remote that a repository's pull requests go to.
pub(crate) fn remote_name(config: &Config, repo: &Repo) -> Result<String, UserError> {
    if let Some(name) = config.remote(&repo.path) {
        return Ok(name.to_owned());
    }
    repo.usual_remote()?.ok_or_else(|| {
        UserError::bad_input(
            format!("the repository at {} has no remote `origin`", repo.path.display()),
            "add one with `git remote add origin URL`, or name another with `remote` in the config",
        )
    })
}

/// Removes the tokens that inspan uses on a task's behalf, so that its agent and hooks cannot.
pub(crate) fn remove_tokens(config: &Config, task: &Task, environment: &mut Environment) {
    if !task.runs_locally() || !config.pools.is_empty() {
        environment.remove("NOMAD_TOKEN");
    }
    if let Some(token) = &config.notify.telegram_token {
        environment.retain(|_, value| !value.to_string_lossy().contains(token));
    }
    if task.has_tokens() {
        for name in config.forge_settings().token_variables() {
            environment.remove(name);
        }
    }
}

/// Why a forge or a tracker did not do what was asked.
pub(crate) struct ForgeFailure(pub(crate) ForgeProblem);

/// The service's address or token is not known.
impl From<UserError> for ForgeFailure {
    fn from(error: UserError) -> Self {
        Self(ForgeProblem { message: format!("{error}: {}", error.remedy), needs_person: true })
    }
}

impl From<ForgeFailure> for JobError {
    fn from(ForgeFailure(ForgeProblem { message, needs_person }): ForgeFailure) -> Self {
        if needs_person {
            let remedy = "`inspan retry ID` takes the token from your shell again.";
            Self::Failed(format!("{message}\n{remedy}"))
        } else {
            LandingObstacle::Outage(message).into()
        }
    }
}

impl From<ForgeError> for ForgeFailure {
    fn from(error: ForgeError) -> Self {
        Self(ForgeProblem { message: error.to_string(), needs_person: error.status().is_some() })
    }
}
