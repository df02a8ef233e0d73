//! Turning a request into a task's order and settings, or refusing it before anything is made.

use std::path::PathBuf;
use std::sync::Arc;

use inspan_config::{Config, REPO_FILE, Section};
use inspan_core::{
    CheckFlag, Command, CommitId, Environment, Flow, NewTask, Order, Origin, Refusal, Settings,
    Source, Task, Token, limits, text,
};
use inspan_git::{Git, Repo};
use inspan_protocol::api::TaskRequest;
use inspan_sys::random_token;

use crate::state::Daemon;

/// A repository's own config, as a commit has it.
pub fn own_section(repo: &Repo, commit: &CommitId) -> Result<Section, Refusal> {
    let bytes = repo.file_at(commit, REPO_FILE, 4 * limits::CONFIG_BYTES as u64 + 4)?;
    let name = repo.path.join(REPO_FILE);
    let section = Section::of_repo(&name.display().to_string(), &bytes.unwrap_or_default());
    section.map_err(|fault| {
        let remedy = format!("{}; then commit, as the file is read from the base", fault.remedy);
        Refusal::bad_input(fault.to_string(), remedy)
    })
}

/// An order's settings as its bases now stand, with the tip of each.
pub(crate) fn resolve(
    config: &Config,
    order: &Order,
    environment: &Environment,
) -> Result<(Settings, Vec<CommitId>), Refusal> {
    let git = Git::new(environment.clone());
    let (mut layers, mut tips) = (Vec::new(), Vec::new());
    for source in &order.repos {
        let repo = git.repo(source);
        let tip = repo.base_tip(&source.base)?;
        layers.push(config.layers(&source.path, own_section(&repo, &tip)?));
        tips.push(tip);
    }
    Ok((config.settings(&order.flags, &layers, environment.get("PATH"))?, tips))
}

impl Daemon {
    /// `start` is the order that the request adds to. Also returns warnings. The files that it
    /// writes under `token` are for the caller to remove if no task comes of it.
    pub(crate) fn new_task(
        &self,
        token: &Token,
        start: Order,
        mut request: TaskRequest,
    ) -> Result<(Command, Vec<String>), Refusal> {
        let environment = self.inherit(request.environment.take());
        Git::new(environment.clone()).version()?;
        if start.repos.is_empty() && request.repos.is_empty() {
            return Err(Refusal::bad_input("the task has no repository", "name one with --repo"));
        }
        let paused = request.paused;
        let (order, settings) = self.amend(token, start, request, &environment)?;
        let warnings = order.repos.iter().flat_map(|source| {
            environment.pointing_into(&source.path).into_iter().map(|name| {
                let path = source.path.display();
                format!("{name} points into {path}, so a check may test your checkout instead of the task's work")
            })
        });
        let config = self.config.in_force();
        let agent = &config.profile(&settings.agent)?.agent;
        let is_budgeted = settings.budget.micro_usd.or(config.policy.daily_budget).is_some();
        let unseen = (is_budgeted && !agent.reports_cost()).then(|| {
            format!(
                "the agent {} reports no cost, so no budget counts what it spends",
                settings.agent
            )
        });
        let unheld = order.flags.mode.filter(|_| agent.modes().is_empty());
        let unheld = unheld.map(|mode| {
            format!("the agent {} has no modes, so nothing holds it to {mode}", settings.agent)
        });
        let warnings = warnings.chain(unseen).chain(unheld).collect();
        let name = random_token();
        self.keep_environment(token, &name, &environment)?;
        let new = NewTask { order, settings, token: token.clone(), environment: name, paused };
        Ok((Command::Add(Box::new(new)), warnings))
    }

    pub(crate) fn edit(&self, task: &Task, request: TaskRequest) -> Result<Command, Refusal> {
        let pause = request.paused.then_some(Command::Pause(task.id));
        let mut start = Order::clone(&task.order);
        start.flags.agent.get_or_insert_with(|| task.settings.agent.clone());
        let (order, mut settings) =
            self.amend(&task.token, start, request, &self.environment_of(task)?)?;
        if task.workspace.is_some() {
            // The workspace was made and set up with these.
            settings.copy.clone_from(&task.settings.copy);
        }
        let (was, order, settings) = (Arc::clone(&task.order), Arc::new(order), Arc::new(settings));
        let edit = Command::Edit { task: task.id, was, order, settings };
        Ok(Command::All(pause.into_iter().chain([edit]).collect()))
    }

    fn amend(
        &self,
        token: &Token,
        mut order: Order,
        request: TaskRequest,
        environment: &Environment,
    ) -> Result<(Order, Settings), Refusal> {
        let config = self.config.faultless()?;
        check_words(&request)?;
        let TaskRequest { prompt, title, repos, bases, branch, flags, .. } = request;
        let git = Git::new(environment.clone());
        if let Some(prompt) = prompt {
            if order.title.is_empty() || order.title == text::title_of(&order.prompt) {
                order.title = text::title_of(&prompt);
            }
            order.prompt = prompt;
        }
        if order.title.is_empty() {
            return Err(Refusal::bad_input(
                "there is no prompt",
                "say what the agent should do, or give --file",
            ));
        }
        limits::check_text("prompt", &order.prompt)?;
        order.title = title.unwrap_or(order.title);
        if !repos.is_empty() || !bases.is_empty() {
            let known = order.repos.iter().map(|source| source.path.clone());
            order.repos = sources(
                &git,
                &config,
                if repos.is_empty() { known.collect() } else { repos },
                &bases,
            )?;
        }
        if let Some(branch) = branch.filter(|branch| order.branch.as_ref() != Some(branch)) {
            let taken =
                request.key.as_deref().map(|key| self.read(|store| store.tasks_with_key(key)));
            // A repeat under the same key finds the branch that the first one made.
            if taken.transpose()?.is_none_or(|twins| twins.is_empty()) {
                order
                    .repos
                    .iter()
                    .try_for_each(|source| check_branch(&git.repo(source), &branch))?;
            }
            order.branch = Some(branch);
        }
        replace_if_given(&mut order.after, request.after);
        replace_if_given(&mut order.labels, request.labels);
        order.priority = request.priority.unwrap_or(order.priority);
        order.key = request.key.or(order.key);

        if let Some(mode) = flags.mode.filter(|mode| *mode > config.policy.max_mode) {
            return Err(Refusal::bad_input(
                format!("the mode {mode} is above the ceiling, {}", config.policy.max_mode),
                format!(
                    "choose a lower one, or raise `max_mode` in {}",
                    self.home.config().display()
                ),
            ));
        }
        order.flags.overlay(flags);
        let (settings, _) = resolve(&config, &order, environment)?;
        if order.flags.auto_land == Some(true) && !settings.auto_land {
            return Err(Refusal::bad_input(
                "--auto-land would land work that nothing has checked",
                "give --check CMD, or say that you mean it with --no-check",
            ));
        }
        check_agent(&config, &order, &settings)?;
        replace_if_given(&mut order.attachments, self.attach(token, &request.attachments)?);
        Ok((order, settings))
    }
}

/// The start of an order that undoes what `task` landed, under the same check.
pub(crate) fn reversal(task: &Task) -> Result<Order, Refusal> {
    let id = task.id;
    if !task.has_landed() {
        return Err(Refusal::conflict(
            format!("task {id} has landed nothing: its state is {}", task.status.state),
            "only a landing can be reverted",
        ));
    }
    let trees = task.workspace.iter().flat_map(|workspace| &workspace.trees);
    let landings: Vec<_> = trees.map(|tree| tree.landed.clone()).collect();
    let commits: Vec<&str> = landings.iter().flatten().map(|landing| landing.to.as_str()).collect();
    let title = format!("Revert \"{}\"", text::subject(&task.order.title));
    let mut flags = task.order.flags.clone();
    (flags.auto_land, flags.land) = (None, None);
    flags.agent = Some(task.settings.agent.clone());
    Ok(Order {
        prompt: format!("{title}\n\nUndo what task {id} landed as {}.", commits.join(", ")),
        title,
        repos: task.order.repos.clone(),
        flags,
        origin: Origin::Revert { task: id, landings },
        ..Order::default()
    })
}

fn replace_if_given<T: PartialEq>(current: &mut Vec<T>, given: Vec<T>) {
    if !given.is_empty() {
        current.clear();
    }
    for item in given {
        if !current.contains(&item) {
            current.push(item);
        }
    }
}

/// Refuses what a task asks of an agent that cannot do it.
fn check_agent(config: &Config, order: &Order, settings: &Settings) -> Result<(), Refusal> {
    let (name, profile, budget) =
        (&settings.agent, config.profile(&settings.agent)?, order.flags.budget);
    let (lack, remedy) = if budget.micro_usd.is_some() && !profile.agent.reports_cost() {
        let prices = "give its profile `input_price` and `output_price`, or use --token-budget";
        (
            "reports no cost for --budget to count",
            if profile.agent.reports_tokens() { prices } else { "use --time-limit" },
        )
    } else if budget.tokens.is_some() && !profile.agent.reports_tokens() {
        ("reports no tokens for --token-budget to count", "use --time-limit")
    } else if matches!(order.origin, Origin::Chat { .. }) && !profile.agent.has_interface() {
        ("has no interface that inspan can hand you", "chat works with Claude Code and Codex")
    } else {
        return Ok(());
    };
    Err(Refusal::bad_input(format!("the agent {name} {lack}"), remedy))
}

fn check_words(request: &TaskRequest) -> Result<(), Refusal> {
    request.title.iter().try_for_each(|title| limits::check_title(title))?;
    let flags = &request.flags;
    let check = match &flags.check {
        Some(CheckFlag::Command(command)) => std::slice::from_ref(command),
        _ => &[],
    };
    let words = [
        ("--agent", flags.agent.as_slice()),
        ("--allow", &flags.allow),
        ("--base", &request.bases),
        ("--branch", request.branch.as_slice()),
        ("--check", check),
        ("--key", request.key.as_slice()),
        ("--label", &request.labels),
        ("--model", flags.model.as_slice()),
    ];
    for (flag, values) in words {
        values.iter().try_for_each(|value| limits::check_word(flag, value))?;
    }
    match request.flow.as_ref().filter(|flow| **flow != Flow::code().name) {
        Some(flow) => Err(Refusal::bad_input(
            format!("there is no flow `{}`", text::subject(flow)),
            "the only flow is `code`",
        )),
        None => Ok(()),
    }
}

fn sources(
    git: &Git,
    config: &Config,
    dirs: Vec<PathBuf>,
    bases: &[String],
) -> Result<Vec<Source>, Refusal> {
    if bases.len() > 1 && bases.len() != dirs.len() {
        return Err(Refusal::bad_input(
            format!("--base is given {} times, and --repo {}", bases.len(), dirs.len()),
            "give one --base for all repositories, or one for each, in their order",
        ));
    }
    let mut sources: Vec<Source> = Vec::new();
    for (index, dir) in dirs.iter().enumerate() {
        let repo = git.discover(dir)?;
        let stated =
            bases.get(index).or(bases.first()).map(String::as_str).or(config.base(&repo.path));
        let base = stated.map_or_else(|| git.branch_at(dir), |base| Ok(Some(base.to_owned())))?;
        let base = base.ok_or_else(|| {
            Refusal::bad_input(
                format!("HEAD is detached in {}, so the task has no base", dir.display()),
                "name a branch with --base, or check one out",
            )
        })?;
        if sources.iter().any(|source| source.git_dir == repo.git_dir) {
            return Err(Refusal::bad_input(
                format!("the repository at {} is named twice", repo.path.display()),
                "give each --repo once",
            ));
        }
        sources.push(repo.source(&base)?);
    }
    Ok(sources)
}

pub(crate) fn check_branch(repo: &Repo, branch: &str) -> Result<(), Refusal> {
    let remedy = "choose another --branch";
    if !repo.is_branch_name(branch)? {
        let message = format!("`{}` cannot be the name of a branch", text::subject(branch));
        return Err(Refusal::bad_input(message, remedy));
    }
    match repo.branch_in_the_way(branch)? {
        Some(other) => Err(Refusal::bad_input(
            format!("{} already has a branch {other}", repo.path.display()),
            remedy,
        )),
        None => Ok(()),
    }
}
