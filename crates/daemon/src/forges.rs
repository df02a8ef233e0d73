//! Reaching a repository's forge, or an issue's tracker, with a task's tokens.

use inspan_core::{Environment, Refusal, Task};
use inspan_forge::{Forge, Services};
use inspan_git::{Remote, Repo};

use crate::state::Daemon;

impl Daemon {
    pub(crate) fn services<'a>(&'a self, environment: &'a Environment) -> Services<'a> {
        let settings = self.config.in_force().forge_settings();
        Services { apis: &self.apis, settings, config_file: self.home.config(), environment }
    }

    /// With the forge's token to fall back on, if there is one.
    pub(crate) fn remote(&self, repo: Repo, name: &str, environment: &Environment) -> Remote {
        let urls = repo.remote_urls(name).unwrap_or_default();
        let authorization = self.services(environment).git_authorization(&urls);
        Remote { repo, name: name.to_owned(), authorization }
    }

    pub(crate) fn project(
        &self,
        repo: &Repo,
        remote: &str,
        environment: &Environment,
    ) -> Result<Box<dyn Forge>, Refusal> {
        let what = format!("the remote {remote} of {}", repo.path.display());
        self.services(environment).forge(&repo.remote_urls(remote)?, &what)
    }

    pub(crate) fn withhold_tokens(&self, task: &Task, environment: &mut Environment) {
        let config = self.config.in_force();
        if task.pool().is_some() || !config.pools.is_empty() {
            environment.remove("NOMAD_TOKEN");
        }
        if task.has_tokens() {
            config.forge_settings().token_variables().for_each(|name| environment.remove(name));
        }
    }
}
