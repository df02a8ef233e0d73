//! What a task's bases say of it: their config files, flows and skills.

use std::path::Path;
use std::sync::Arc;

use inspan_config::{Config, Library, REPO_FILE, RepoFiles, Section};
use inspan_core::{CommitId, Environment, Flow, Order, Refusal, Settings, limits};
use inspan_git::{Git, Repo};

use crate::state::Daemon;

/// A repository as one commit has it.
pub struct Committed {
    pub repo: Repo,
    pub commit: CommitId,
}

pub(crate) struct Resolved {
    pub(crate) settings: Settings,
    pub(crate) flow: Arc<Flow>,
    pub(crate) tips: Vec<CommitId>,
}

impl RepoFiles for Committed {
    fn path(&self) -> &Path {
        &self.repo.path
    }

    fn read(&self, path: &str) -> Result<Option<Vec<u8>>, String> {
        // Enough for the reader to see that any encoding of it is past the limit.
        let read = self.repo.file_at(&self.commit, path, 4 * limits::CONFIG_BYTES as u64 + 4);
        read.map_err(|error| error.to_string())
    }

    fn list(&self, dir: &str) -> Vec<String> {
        self.repo.names_at(&self.commit, dir).unwrap_or_default()
    }
}

impl Committed {
    /// The repository's own config.
    pub fn section(&self) -> Result<Section, Refusal> {
        let name = self.repo.path.join(REPO_FILE).display().to_string();
        let bytes =
            self.read(REPO_FILE).map_err(|why| Refusal::failure(why, format!("mend {name}")))?;
        Section::of_repo(&name, &bytes.unwrap_or_default()).map_err(|fault| {
            let remedy =
                format!("{}; then commit, as the file is read from the base", fault.remedy);
            Refusal::bad_input(fault.to_string(), remedy)
        })
    }
}

impl Daemon {
    /// An order's settings as its bases now stand. A task that has started has a `frozen` flow.
    pub(crate) fn resolve(
        &self,
        config: &Config,
        order: &Order,
        frozen: Option<&Arc<Flow>>,
        environment: &Environment,
    ) -> Result<Resolved, Refusal> {
        let git = Git::new(environment.clone());
        let (mut layers, mut bases) = (Vec::new(), Vec::new());
        for source in &order.repos {
            let repo = git.repo(source);
            let base = Committed { commit: repo.base_tip(&source.base)?, repo };
            layers.push(config.layers(&source.path, base.section()?));
            bases.push(base);
        }
        let repo = bases.first().map(|base| base as &dyn RepoFiles);
        let library = Library { config, repo, config_file: self.home.config(), environment };
        let flow = match frozen {
            Some(flow) => Arc::clone(flow),
            None => Arc::new(library.load(&config.flow_name(order, &layers))?),
        };
        let settings = config.settings(&order.flags, &layers, &flow, environment.get("PATH"))?;
        Ok(Resolved { settings, flow, tips: bases.into_iter().map(|base| base.commit).collect() })
    }
}
