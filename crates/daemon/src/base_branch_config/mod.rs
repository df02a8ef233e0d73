//! Reading a task's settings from its base commits: their config files, flows and skills.

mod agent_instructions;

use std::collections::VecDeque;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use inspan_config::{
    Config, DEFAULT_FLOW, FlowLoader, READ_BYTES, REPO_FILE, RepoFiles, TaskSettingsLayer,
};
use inspan_core::flow::Flow;
use inspan_core::landing::LandMethod;
use inspan_core::permission_grant::{Grant, GrantKind};
use inspan_core::spec::{TaskOrigin, TaskSettings, TaskSpec};
use inspan_core::workspace_script::Script;
use inspan_core::{CommitId, Environment, UserError};
use inspan_git::{Git, PathTarget, Repo};
use inspan_setup::{LockFilePolicy, ProjectFileSource};
use inspan_sys::Home;

pub(crate) use self::agent_instructions::agent_projects;
use crate::blocking_calls::lock;
use crate::state_reader::StateReader;

/// The files of a repository at one commit.
pub struct CommittedFiles {
    pub repo: Repo,
    pub commit: CommitId,
}

pub(crate) struct ResolvedSettings {
    pub(crate) settings: TaskSettings,
    pub(crate) flow: Arc<Flow>,
    pub(crate) tips: Vec<CommitId>,
}

impl RepoFiles for CommittedFiles {
    fn path(&self) -> &Path {
        &self.repo.path
    }

    fn read(&self, path: &str) -> Result<Option<Vec<u8>>, String> {
        if !self.may_have(path.split('/').next().unwrap_or(path)) {
            return Ok(None);
        }
        match self.repo.follow(&self.commit, path, READ_BYTES).map_err(|error| error.to_string())? {
            PathTarget::File(bytes) => Ok(Some(bytes)),
            PathTarget::Outside(target) => {
                // For an absolute link, git does not say how much of the path is left to follow.
                let target = self.repo.path.join(target);
                let tails = path.match_indices('/').map(|(at, _)| target.join(&path[at + 1..]));
                Ok(tails.chain([target.clone()]).find_map(|file| read_linked_skill(&file)))
            }
            PathTarget::Nothing => Ok(None),
        }
    }

    fn list(&self, dir: &str) -> Vec<String> {
        self.repo.names_at(&self.commit, dir).unwrap_or_default()
    }
}

/// A skill's folder may be a link to one outside the repository. A link to any other file is not
/// followed, or a repository could put the user's secrets into a prompt.
fn read_linked_skill(path: &Path) -> Option<Vec<u8>> {
    let path =
        path.canonicalize().ok().filter(|path| path.ends_with("SKILL.md") && path.is_file())?;
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(READ_BYTES).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

impl ProjectFileSource for CommittedFiles {
    fn names(&self, dir: &str) -> Vec<String> {
        match dir {
            "." => self.root().map(|names| names.to_vec()).unwrap_or_default(),
            _ => self.list(dir),
        }
    }

    fn bytes(&self, path: &str) -> Option<Vec<u8>> {
        self.repo.file_at(&self.commit, path, inspan_setup::MANIFEST_BYTES).ok()?
    }
}

impl CommittedFiles {
    /// The names at the commit's root, if git can list them. Recent commits are cached.
    fn root(&self) -> Option<Arc<[String]>> {
        static CACHE: Mutex<VecDeque<(CommitId, Arc<[String]>)>> = Mutex::new(VecDeque::new());
        let mut cache = lock(&CACHE);
        if let Some((_, names)) = cache.iter().find(|(commit, _)| *commit == self.commit) {
            return Some(Arc::clone(names));
        }
        let names: Arc<[String]> = self.repo.names_at(&self.commit, ".").ok()?.into();
        cache.push_front((self.commit.clone(), Arc::clone(&names)));
        cache.truncate(16);
        Some(names)
    }

    /// Whether the commit may have `name` at its root. Most have no `.inspan`, and git is not asked.
    fn may_have(&self, name: &str) -> bool {
        self.root().is_none_or(|names| names.iter().any(|found| found == name))
    }

    /// The setup that the commit's manifests call for, in a task's repository number `index`.
    pub fn detect_setup(
        &self,
        index: usize,
        timeout: Duration,
        locks: LockFilePolicy,
    ) -> Option<Script> {
        let command = inspan_setup::detect(self, locks)?;
        Some(Script { command, repo: Some(index), timeout, is_detected: true })
    }

    /// The repository's own config.
    pub fn section(&self) -> Result<TaskSettingsLayer, UserError> {
        let name = self.repo.path.join(REPO_FILE).display().to_string();
        let bytes =
            self.read(REPO_FILE).map_err(|why| UserError::failure(why, format!("fix {name}")))?;
        TaskSettingsLayer::of_repo(&name, &bytes.unwrap_or_default()).map_err(|error| {
            let remedy =
                format!("{}; then commit, as the file is read from the base", error.remedy);
            UserError::bad_input(error.to_string(), remedy)
        })
    }
}

/// A spec's settings, from its flags and the config files as its bases now have them. A task that
/// has started keeps its `frozen` flow.
pub(crate) fn resolve(
    home: &Home,
    config: &Config,
    spec: &TaskSpec,
    frozen: Option<&Arc<Flow>>,
    environment: &Environment,
) -> Result<ResolvedSettings, UserError> {
    let git = Git::new(environment.clone());
    let mut layers = Vec::new();
    let mut bases = Vec::new();
    let mut tips = Vec::new();
    for source in &spec.repos {
        let repo = git.repo(source);
        let base = CommittedFiles { commit: repo.base_tip(source.trunk())?, repo };
        tips.push(match source.trunk {
            Some(_) => base.repo.base_tip(&source.base)?,
            None => base.commit.clone(),
        });
        layers.push(config.layers(&source.path, base.section()?));
        bases.push(base);
    }
    let repo = bases.first().map(|base| base as &dyn RepoFiles);
    let loader = FlowLoader { config, repo, config_file: home.config(), environment };
    // A lead's settings are those of the flow that its children go through.
    let is_lead = matches!(spec.origin, TaskOrigin::Lead { .. });
    let mut flow = match frozen {
        Some(flow) if !is_lead => Arc::clone(flow),
        _ => Arc::new(loader.load(&config.flow_name(spec, &layers))?),
    };
    let mut settings = config.settings(&spec.flags, &layers, &flow, environment.get("PATH"))?;
    for (index, (layers, base)) in layers.iter().zip(&bases).enumerate() {
        let start = CommittedFiles { repo: base.repo.clone(), commit: tips[index].clone() };
        let detect = |timeout| start.detect_setup(index, timeout, LockFilePolicy::Keep);
        settings.setup.extend(layers.detects_setup().and_then(detect));
    }
    settings.setup.sort_by_key(|script| script.repo);
    if is_lead {
        let own = || Arc::new(Flow::for_lead(&config.installed_agents(environment.get("PATH"))));
        settings.land = LandMethod::None;
        flow = frozen.cloned().unwrap_or_else(own);
    }
    Ok(ResolvedSettings { settings, flow, tips })
}

/// The same from the user's config alone, for a spec whose repositories cannot be read.
pub(crate) fn resolve_without_repos(
    home: &Home,
    config: &Config,
    spec: &TaskSpec,
    environment: &Environment,
) -> Result<(TaskSettings, Arc<Flow>), UserError> {
    let path = spec.repos.first().map_or(Path::new(""), |source| &source.path);
    let layers = [config.layers(path, TaskSettingsLayer::default())];
    let loader = FlowLoader { config, repo: None, config_file: home.config(), environment };
    let flow = loader.load(DEFAULT_FLOW)?;
    let settings = config.settings(&spec.flags, &layers, &flow, environment.get("PATH"))?;
    Ok((settings, Arc::new(flow)))
}

/// Gives a child its parent's checks, unless a person has given it a check of its own. The config
/// may have changed since the parent started, and the parent's agent may have changed it.
pub(crate) fn inherit_checks(
    settings: &mut TaskSettings,
    spec: &TaskSpec,
    state: &StateReader,
) -> Result<(), UserError> {
    let (Some(parent), TaskOrigin::Child) = (spec.parent, &spec.origin) else { return Ok(()) };
    let parent = state.task(parent)?;
    let flags = &spec.flags;
    if flags.check == parent.spec.flags.check {
        let is_for_check = |need: &Grant| need.kind == GrantKind::Check;
        settings.checks.clone_from(&parent.settings.checks);
        settings.needs.retain(|need| !is_for_check(need));
        settings
            .needs
            .extend(parent.settings.needs.iter().filter(|need| is_for_check(need)).cloned());
        settings.auto_land = flags.auto_land == Some(true) && flags.has_evidence(&settings.checks);
    }
    Ok(())
}
