//! Combining flags and files into one task's settings.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use inspan_core::UserError;
use inspan_core::agent::Mode;
use inspan_core::flow::Flow;
use inspan_core::landing::LandMethod;
use inspan_core::permission_grant::{Grant, GrantKind};
use inspan_core::sandbox::SandboxSetting;
use inspan_core::spec::{CheckFlag, Flags, TaskSettings, TaskSpec};
use inspan_core::workspace_script::Script;

use crate::{Config, DEFAULT_FLOW, Profile, TaskSettingsLayer};

/// A detected setup may compile the tests.
const DETECTED_SETUP_TIMEOUT: Duration = Duration::from_secs(60 * 60);

/// The config files that apply to one repository.
pub struct ConfigLayers<'a> {
    repo: &'a Path,
    /// The user's `[repos."PATH"]` section.
    user: TaskSettingsLayer,
    /// The repository's own file.
    own: TaskSettingsLayer,
    /// `user`, then `own`, then the user's defaults.
    merged: TaskSettingsLayer,
}

impl ConfigLayers<'_> {
    /// `None` if no file sets it.
    pub fn land(&self) -> Option<LandMethod> {
        self.merged.land
    }

    /// The time limit of a detected setup. `None` if a file says what the setup is.
    pub fn detects_setup(&self) -> Option<Duration> {
        let timeout = self.merged.setup_timeout.unwrap_or(DETECTED_SETUP_TIMEOUT);
        self.merged.setup.is_none().then_some(timeout)
    }

    /// The grants that the commands in the repository's own file need.
    pub fn own_commands(&self) -> Vec<Grant> {
        let kinds = [GrantKind::Check, GrantKind::Setup, GrantKind::Teardown];
        kinds.into_iter().filter_map(|kind| self.own_command(kind)).collect()
    }

    fn own_command(&self, kind: GrantKind) -> Option<Grant> {
        let text = command(&self.own, kind).filter(|text| !text.is_empty())?;
        Some(Grant { repo: self.repo.to_owned(), kind, text })
    }
}

fn command(section: &TaskSettingsLayer, kind: GrantKind) -> Option<String> {
    match kind {
        GrantKind::Setup => section.setup.clone(),
        GrantKind::Teardown => section.teardown.clone(),
        _ => section.check.clone(),
    }
}

/// Each repository's command of one kind. Those from a repository's own file add to `needs`.
fn scripts(repos: &[ConfigLayers], kind: GrantKind, needs: &mut Vec<Grant>) -> Vec<Script> {
    let mut scripts = Vec::new();
    for (index, layers) in repos.iter().enumerate() {
        if command(&layers.user, kind).is_none() {
            needs.extend(layers.own_command(kind));
        }
        let timeout = match kind {
            GrantKind::Setup => layers.merged.setup_timeout(),
            GrantKind::Teardown => layers.merged.teardown_timeout(),
            _ => layers.merged.check_timeout(),
        };
        if let Some(command) = command(&layers.merged, kind).filter(|text| !text.is_empty()) {
            scripts.push(Script { command, repo: Some(index), timeout, is_detected: false });
        }
    }
    scripts
}

impl Config {
    /// `own` is the repository's own file, as its base has it.
    pub fn layers<'a>(&self, repo: &'a Path, own: TaskSettingsLayer) -> ConfigLayers<'a> {
        let user = self.section(repo).cloned().unwrap_or_default();
        let merged = user.clone().or(&own).or(&self.defaults);
        ConfigLayers { repo, user, own, merged }
    }

    /// The configured flow is for tasks that start with an agent. One that starts with existing
    /// work, such as a revert, has another only by its own flag.
    pub fn flow_name(&self, spec: &TaskSpec, repos: &[ConfigLayers]) -> String {
        let configured = match repos.first() {
            Some(first) if spec.origin.is_by_agent() => first.merged.flow(),
            _ => DEFAULT_FLOW.to_owned(),
        };
        match &spec.flags.flow {
            Some(name) => name.clone(),
            None if configured == DEFAULT_FLOW && spec.flags.reviewer.is_some() => {
                "reviewed".to_owned()
            }
            None => configured,
        }
    }

    /// Each repository has its own commands and `copy`; the first decides everything else. `path`
    /// is where to look for an agent if none is named.
    pub fn settings(
        &self,
        flags: &Flags,
        repos: &[ConfigLayers],
        flow: &Flow,
        path: Option<&OsStr>,
    ) -> Result<TaskSettings, UserError> {
        let first = repos.first().ok_or_else(|| {
            UserError::bad_input("the task has no repository", "name one with --repo")
        })?;
        let files = &first.merged;
        let pool = self.pool_named(flags.on.clone().unwrap_or_else(|| files.on()))?;
        let named = flags.agent.clone().or(files.agent.clone());
        let agent = match named.map_or_else(|| self.default_agent(path), Ok) {
            // This machine cannot see which agents the workers have.
            Err(_) if pool.is_some() => inspan_agents::PROGRAMS[0].info.name.to_owned(),
            agent => agent?,
        };
        let profile = self.profile(&agent)?;
        let reviewer = flags.reviewer.clone().or(files.reviewer.clone());
        if let Some(reviewer) = &reviewer {
            self.profile(reviewer)?;
        }

        // An agent's profile beats the user's defaults, but not what is set for this repository.
        let specific = first.user.clone().or(&first.own);
        let model = flags.model.clone().or(specific.model).or(profile.agent.model.clone());
        let mode = flags.mode.or(specific.mode).or(profile.agent.mode).unwrap_or(files.mode());
        self.check_mode(&agent, profile, mode)?;

        let mut needs = Vec::new();
        let checks = match flags.check.clone() {
            Some(CheckFlag::Command(command)) => {
                let timeout = files.check_timeout();
                vec![Script { command, repo: None, timeout, is_detected: false }]
            }
            Some(CheckFlag::NoCheck) => Vec::new(),
            Some(CheckFlag::FromConfig) | None => scripts(repos, GrantKind::Check, &mut needs),
        };
        let auto_land =
            flow.waives_approval() || repos.iter().all(|layers| layers.merged.auto_land());
        let allow = [&first.user.allow(), &self.defaults.allow(), &profile.allow, &flags.allow];
        let paths: Vec<&Path> = repos.iter().map(|layers| layers.repo).collect();

        let mut settings = TaskSettings {
            agent,
            reviewer,
            mode,
            pool,
            allow: allow.into_iter().flatten().cloned().collect(),
            auto_land: flags.auto_land.unwrap_or(auto_land) && flags.has_evidence(&checks),
            sandbox: flags
                .sandbox
                .map_or_else(|| self.sandbox_switch(&paths), SandboxSetting::from),
            copy: repos.iter().map(|layers| layers.merged.copy()).collect(),
            tests: repos.iter().map(|layers| layers.merged.tests()).collect(),
            protects_tests: repos.iter().any(|layers| layers.merged.protect_tests()),
            checks,
            setup: scripts(repos, GrantKind::Setup, &mut needs),
            teardown: scripts(repos, GrantKind::Teardown, &mut needs),
            dev: repos.iter().enumerate().find_map(|(index, layers)| {
                let command = layers.merged.dev.clone()?;
                Some(Script {
                    command,
                    repo: Some(index),
                    timeout: Duration::MAX,
                    is_detected: false,
                })
            }),
            needs,
            ..files.task_settings(flags)
        };
        settings.model = model.or(settings.model);
        if !flow.lands() {
            settings.land = LandMethod::None;
        }
        Ok(settings)
    }

    fn check_mode(&self, agent: &str, profile: &Profile, mode: Mode) -> Result<(), UserError> {
        let modes = profile.agent.modes();
        if self.policy.mode_for(agent, mode).is_some()
            && (modes.is_empty() || modes.contains(&mode))
        {
            return Ok(());
        }
        let modes: Vec<&str> = modes.iter().map(|mode| mode.as_str()).collect();
        let mode = mode.min(self.policy.max_mode);
        Err(UserError::bad_input(
            format!("the agent {agent} cannot be held to the mode {mode}"),
            format!("choose another agent, or one of its modes: {}", modes.join(", ")),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(user: &str, own: &str, flags: Flags) -> TaskSettings {
        let config = Config::parse(Path::new("c.toml"), user, None).unwrap();
        let own = TaskSettingsLayer::of_repo("own", own.as_bytes()).unwrap();
        let flags = Flags { agent: Some("claude".into()), ..flags };
        let config_file = Path::new("/none/c.toml");
        let environment = &Default::default();
        let flow = crate::FlowLoader { config: &config, repo: None, config_file, environment }
            .load("code");
        config
            .settings(&flags, &[config.layers(Path::new("/r"), own)], &flow.unwrap(), None)
            .unwrap()
    }

    #[test]
    fn the_strongest_layer_wins_and_only_the_repository_needs_trust() {
        let flag = Flags { check: Some(CheckFlag::Command("flag".into())), ..Flags::default() };
        let default = "check = 'default'";
        let both = "check = 'default'\nrepos.'/r'.check = 'mine'";
        let cases = [
            (default, "", Flags::default(), "default", 0),
            (default, "check = 'own'", Flags::default(), "own", 1),
            (both, "check = 'own'", Flags::default(), "mine", 0),
            (default, "check = 'own'", flag, "flag", 0),
        ];
        for (user, own, flags, check, needs) in cases {
            let settings = settings(user, own, flags);
            assert_eq!(
                (settings.check_line().unwrap().as_str(), settings.needs.len()),
                (check, needs)
            );
        }
    }

    #[test]
    fn nothing_lands_unasked_without_a_check_unless_that_was_said() {
        let waived = Flags { check: Some(CheckFlag::NoCheck), ..Flags::default() };
        assert!(!settings("auto_land = true", "", Flags::default()).auto_land);
        assert!(settings("auto_land = true", "", waived).auto_land);
        let error = TaskSettingsLayer::of_repo("own", b"auto_land = true").unwrap_err();
        assert_eq!(error.to_string(), "own:1: a repository cannot set `auto_land`");
    }
}
