//! What every command needs: the daemon's client, the output, the config and git.

use std::path::{Path, PathBuf};

use inspan_config::{Config, ConfigError};
use inspan_core::{Environment, UserError};
use inspan_git::{Git, Repo};
use inspan_sys::Home;

use crate::client::ssh::Ssh;
use crate::client::{Client, absolute};
use crate::printer::Printer;

pub(crate) struct Context {
    pub(crate) client: Client,
    pub(crate) out: Printer,
}

impl Context {
    pub(crate) fn new(
        environment: Environment,
        ssh: Option<Ssh>,
        out: Printer,
    ) -> Result<Self, UserError> {
        Ok(Self { client: Client::new(Home::find(&environment)?, environment).with_ssh(ssh), out })
    }

    /// The user's config as it is on disk. If that has an error, the daemon is using the last good
    /// one.
    pub(crate) fn config(&self) -> Result<Config, ConfigError> {
        let file = self.client.home.config();
        let user_home = self.client.environment.path("HOME");
        Config::parse(file, &Config::read(file)?, user_home)
    }

    pub(crate) fn git(&self) -> Git {
        Git::new(self.client.environment.clone().inheritable())
    }

    /// The repository that contains `dir` (by default the current directory), and `dir` made
    /// absolute.
    pub(crate) fn repo(&self, dir: Option<&Path>) -> Result<(Repo, PathBuf), UserError> {
        let dir = absolute(dir.unwrap_or(Path::new(".")))?;
        Ok((self.git().discover(&dir)?, dir))
    }
}
