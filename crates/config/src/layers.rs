//! Combining flags and files into one task's settings.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use inspan_core::sandbox::Switch;
use inspan_core::{
    CheckFlag, Flags, Flow, Grant, GrantKind, Landing, MergeMethod, Mode, Order, PullTerms,
    Refusal, Script, Settings,
};

use crate::profile::BUILT_IN;
use crate::{Config, DEFAULT_FLOW, Profile, Section};

const CHECK_TIMEOUT: Duration = Settings::usual_check_timeout();
const SETUP_TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// A detected setup may compile the tests.
const DETECTED_SETUP_TIMEOUT: Duration = Duration::from_secs(60 * 60);
const TEARDOWN_TIMEOUT: Duration = Duration::from_secs(2 * 60);
const ROUNDS: u32 = Settings::usual_rounds();

/// The files that speak about one repository.
pub struct Layers<'a> {
    repo: &'a Path,
    /// The user's `[repos."PATH"]` section. It beats `own`, which beats `defaults`.
    users: Option<&'a Section>,
    /// The repository's own file.
    own: Section,
    defaults: &'a Section,
}

impl Layers<'_> {
    /// The strongest word on a setting, leaving out the user's defaults.
    fn specific<T: Clone>(&self, setting: impl Fn(&Section) -> &Option<T>) -> Option<T> {
        self.users.into_iter().chain([&self.own]).find_map(|section| setting(section).clone())
    }

    fn get<T: Clone>(&self, setting: impl Fn(&Section) -> &Option<T>) -> Option<T> {
        self.specific(&setting).or_else(|| setting(self.defaults).clone())
    }

    pub fn land(&self) -> Option<Landing> {
        self.get(|it| &it.land)
    }

    /// The time limit of a detected setup. `None` if a file says what the setup is.
    pub fn detects_setup(&self) -> Option<Duration> {
        let timeout = self.get(|section| &section.setup_timeout).unwrap_or(DETECTED_SETUP_TIMEOUT);
        self.get(|section| &section.setup).is_none().then_some(timeout)
    }

    fn pull_terms(&self, flags: &Flags) -> PullTerms {
        let usual = PullTerms::default();
        PullTerms {
            is_draft: flags.draft.or_else(|| self.get(|it| &it.draft)).unwrap_or(usual.is_draft),
            merge: flags
                .merge
                .or_else(|| self.get(|it| &it.merge))
                .filter(|it| *it != MergeMethod::Never),
            ci_rounds: self.get(|it| &it.ci_rounds).unwrap_or(usual.ci_rounds),
            comment_rounds: self.get(|it| &it.comment_rounds).unwrap_or(usual.comment_rounds),
            ci_wait: self.get(|it| &it.ci_wait).unwrap_or(usual.ci_wait),
        }
    }

    fn timeout(&self, kind: GrantKind) -> Duration {
        match kind {
            GrantKind::Setup => self.get(|it| &it.setup_timeout).unwrap_or(SETUP_TIMEOUT),
            GrantKind::Teardown => self.get(|it| &it.teardown_timeout).unwrap_or(TEARDOWN_TIMEOUT),
            _ => self.get(|it| &it.check_timeout).unwrap_or(CHECK_TIMEOUT),
        }
    }

    /// The grants that the commands in the repository's own file need.
    pub fn own_commands(&self) -> Vec<Grant> {
        let kinds = [GrantKind::Check, GrantKind::Setup, GrantKind::Teardown];
        kinds.into_iter().filter_map(|kind| self.own_command(kind)).collect()
    }

    fn own_command(&self, kind: GrantKind) -> Option<Grant> {
        let text = command(&self.own, kind).clone().filter(|text| !text.is_empty())?;
        Some(Grant { repo: self.repo.to_owned(), kind, text })
    }
}

fn command(section: &Section, kind: GrantKind) -> &Option<String> {
    match kind {
        GrantKind::Setup => &section.setup,
        GrantKind::Teardown => &section.teardown,
        _ => &section.check,
    }
}

/// Each repository's command of one kind. Those from a repository's own file add to `needs`.
fn scripts(repos: &[Layers], kind: GrantKind, needs: &mut Vec<Grant>) -> Vec<Script> {
    let mut scripts = Vec::new();
    for (index, layers) in repos.iter().enumerate() {
        if layers.users.is_none_or(|users| command(users, kind).is_none()) {
            needs.extend(layers.own_command(kind));
        }
        let stated = layers.get(|section| command(section, kind));
        if let Some(command) = stated.filter(|command| !command.is_empty()) {
            let timeout = layers.timeout(kind);
            scripts.push(Script { command, repo: Some(index), timeout, is_detected: false });
        }
    }
    scripts
}

impl Config {
    /// `own` is the repository's own file, as its base has it.
    pub fn layers<'a>(&'a self, repo: &'a Path, own: Section) -> Layers<'a> {
        Layers { repo, users: self.section(repo), own, defaults: &self.defaults }
    }

    /// A task that begins with work of its own takes only a flow that is named for it.
    pub fn flow_name(&self, order: &Order, repos: &[Layers]) -> String {
        let (flags, first) = (&order.flags, repos.first().filter(|_| order.origin.is_by_agent()));
        let configured = first.and_then(|layers| layers.get(|it| &it.flow));
        let configured = configured.filter(|name| name != DEFAULT_FLOW);
        let usual = if flags.reviewer.is_some() { "reviewed" } else { DEFAULT_FLOW };
        flags.flow.clone().or(configured).unwrap_or_else(|| usual.to_owned())
    }

    /// Commands and `copy` are each repository's own; on all else the first one decides. `path` is
    /// where to look for an agent if none is named.
    pub fn settings(
        &self,
        flags: &Flags,
        repos: &[Layers],
        flow: &Flow,
        path: Option<&OsStr>,
    ) -> Result<Settings, Refusal> {
        let first = repos.first().ok_or_else(|| {
            Refusal::bad_input("the task has no repository", "name one with --repo")
        })?;
        let named = flags.agent.clone().or_else(|| first.get(|it| &it.agent));
        let pool = self.pool_named(flags.on.clone().or_else(|| first.get(|it| &it.on)))?;
        let agent = match named.map_or_else(|| self.default_agent(path), Ok) {
            // What the workers have cannot be seen from here.
            Err(_) if pool.is_some() => BUILT_IN[0].0.to_string(),
            agent => agent?,
        };
        let profile = self.profile(&agent)?;

        let reviewer = flags.reviewer.clone().or_else(|| first.get(|it| &it.reviewer));
        reviewer.as_ref().map(|name| self.profile(name)).transpose()?;
        let mut needs = Vec::new();
        let mut scripts = |kind| scripts(repos, kind, &mut needs);
        let checks = match flags.check.clone() {
            Some(CheckFlag::Command(command)) => {
                vec![Script {
                    command,
                    repo: None,
                    timeout: first.timeout(GrantKind::Check),
                    is_detected: false,
                }]
            }
            Some(CheckFlag::NoCheck) => Vec::new(),
            Some(CheckFlag::Usual) | None => scripts(GrantKind::Check),
        };
        let (setup, teardown) = (scripts(GrantKind::Setup), scripts(GrantKind::Teardown));

        let usually_unasked = || {
            flow.waives_approval()
                || repos.iter().all(|it| it.get(|it| &it.auto_land) == Some(true))
        };
        let sections = first.users.into_iter().chain([&self.defaults]);
        let allow =
            sections.clone().flat_map(|it| &it.allow).chain(&profile.allow).chain(&flags.allow);
        let model = flags.model.clone().or_else(|| first.specific(|it| &it.model));
        let mode = flags.mode.or_else(|| first.specific(|it| &it.mode));
        let mode = mode.or(profile.agent.mode).or(self.defaults.mode).unwrap_or(Mode::Edit);
        self.check_mode(&agent, profile, mode)?;
        let paths: Vec<&Path> = repos.iter().map(|layers| layers.repo).collect();

        Ok(Settings {
            model: model.or_else(|| profile.agent.model.clone().or(self.defaults.model.clone())),
            mode,
            budget: sections.fold(flags.budget, |budget, section| budget.or(section.budget)),
            sandbox: flags.sandbox.map_or_else(|| self.sandbox_switch(&paths), Switch::from),
            allow: allow.cloned().collect(),
            copy: repos.iter().map(|it| it.get(|it| &it.copy).unwrap_or_default()).collect(),
            auto_land: flags.auto_land.unwrap_or_else(usually_unasked)
                && flags.has_evidence(&checks),
            land: match flow.lands() {
                true => flags.land.or_else(|| first.land()).unwrap_or(Landing::Squash),
                false => Landing::None,
            },
            pull: first.pull_terms(flags),
            branch_template: first.get(|it| &it.branch_template),
            review_rounds: first.get(|it| &it.review_rounds).unwrap_or(ROUNDS),
            check_timeout: first.timeout(GrantKind::Check),
            reviewer,
            check_rounds: first.get(|it| &it.check_rounds).unwrap_or(ROUNDS),
            crash_retries: first.get(|it| &it.crash_retries).unwrap_or(ROUNDS),
            agent,
            checks,
            setup,
            teardown,
            pool,
            needs,
        })
    }

    fn check_mode(&self, agent: &str, profile: &Profile, mode: Mode) -> Result<(), Refusal> {
        let modes = profile.agent.modes();
        if self.policy.mode_for(agent, mode).is_some()
            && (modes.is_empty() || modes.contains(&mode))
        {
            return Ok(());
        }
        let modes: Vec<&str> = modes.iter().map(|mode| mode.as_str()).collect();
        let mode = mode.min(self.policy.max_mode);
        Err(Refusal::bad_input(
            format!("the agent {agent} cannot be held to the mode {mode}"),
            format!("choose another agent, or one of its modes: {}", modes.join(", ")),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(user: &str, own: &str, flags: Flags) -> Settings {
        let config = Config::parse(Path::new("c.toml"), user, None).unwrap();
        let own = Section::of_repo("own", own.as_bytes()).unwrap();
        let flags = Flags { agent: Some("claude".into()), ..flags };
        let (config_file, environment) = (Path::new("/none/c.toml"), &Default::default());
        let flow =
            crate::Library { config: &config, repo: None, config_file, environment }.load("code");
        config
            .settings(&flags, &[config.layers(Path::new("/r"), own)], &flow.unwrap(), None)
            .unwrap()
    }

    #[test]
    fn the_strongest_layer_wins_and_only_the_repository_needs_trust() {
        let flag = Flags { check: Some(CheckFlag::Command("flag".into())), ..Flags::default() };
        let (default, both) = ("check = 'default'", "check = 'default'\nrepos.'/r'.check = 'mine'");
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
        let error = Section::of_repo("own", b"auto_land = true").unwrap_err();
        assert_eq!(error.to_string(), "own:1: a repository cannot set `auto_land`");
    }
}
