//! What every command has to hand.

use std::path::{Path, PathBuf};

use inspan_config::{Config, ConfigError};
use inspan_core::{Environment, Refusal};
use inspan_git::{Git, Repo};
use inspan_sys::Home;

use crate::client::Client;
use crate::client::absolute;
use crate::client::ssh::Ssh;
use crate::out::Out;

pub(crate) struct Context {
    pub(crate) client: Client,
    pub(crate) out: Out,
}

impl Context {
    pub(crate) fn new(
        environment: Environment,
        ssh: Option<Ssh>,
        out: Out,
    ) -> Result<Self, Refusal> {
        Ok(Self { client: Client::new(Home::find(&environment)?, environment).through(ssh), out })
    }

    /// The user's config as its file now has it. The daemon may be on the last good one instead.
    pub(crate) fn config(&self) -> Result<Config, ConfigError> {
        let file = self.client.home.config();
        let user_home = self.client.environment.path("HOME");
        Config::parse(file, &Config::read(file)?, user_home)
    }

    pub(crate) fn git(&self) -> Git {
        Git::new(self.client.environment.clone().inheritable())
    }

    /// The repository at `dir`, or the current one; and the directory that named it.
    pub(crate) fn repo(&self, dir: Option<&Path>) -> Result<(Repo, PathBuf), Refusal> {
        let dir = absolute(dir.unwrap_or(Path::new(".")))?;
        Ok((self.git().discover(&dir)?, dir))
    }
}
