//! Turning a request into a task's order and settings, or refusing it before anything is made.

use std::sync::Arc;

use inspan_core::{
    CheckFlag, Command, Environment, Flow, Landing, MergeMethod, NewTask, Order, Origin, Refusal,
    Settings, Source, Task, Token, limits, text,
};
use inspan_git::{Git, Repo};
use inspan_protocol::api::TaskRequest;
use inspan_sys::{files, random_token};

use crate::base::Resolved;
use crate::state::Daemon;
use crate::{check_start, fitness};

struct Amended {
    order: Order,
    settings: Settings,
    flow: Arc<Flow>,
    warnings: Vec<String>,
}

impl Daemon {
    /// `start` is the order that the request adds to. Also returns warnings. The files that it
    /// writes under `token` are for the caller to remove if no task comes of it.
    pub(crate) fn new_task(
        &self,
        token: &Token,
        mut start: Order,
        mut request: TaskRequest,
    ) -> Result<(NewTask, Vec<String>), Refusal> {
        let environment = self.inherit(request.environment.take());
        expand_home(&mut request, &environment);
        let git = Git::new(environment.clone());
        git.version()?;
        if start.repos.is_empty() {
            self.follow_stack(&mut request, &git)?;
        }
        if start.repos.is_empty() && request.repos.is_empty() {
            return Err(Refusal::bad_input("the task has no repository", "name one with --repo"));
        }
        if let Some(name) = request.issue.take() {
            let dir = request.repos.first().or(start.repos.first().map(|repo| &repo.path));
            let ticket =
                self.named_issue(&name, &dir.cloned().unwrap_or_default(), &environment)?;
            self.take_up(ticket, &mut start, &mut request)?;
        }
        let paused = request.paused;
        let Amended { order, settings, flow, warnings } =
            self.amend(token, start, request, None, &environment)?;
        let name = random_token();
        self.keep_environment(token, &name, &environment)?;
        Ok((
            NewTask { order, settings, flow, token: token.clone(), environment: name, paused },
            warnings,
        ))
    }

    /// An assistant cannot waive an approval by naming a flow that has none.
    pub(crate) fn new_for_assistant(
        &self,
        token: &Token,
        request: TaskRequest,
    ) -> Result<(Command, Vec<String>), Refusal> {
        if request.flags.sandbox == Some(false) {
            return Err(Refusal::forbidden(
                "only a person may turn the sandbox off",
                "leave that out",
            ));
        }
        let names_flow = request.flow.is_some() || request.flags.flow.is_some();
        let (task, warnings) = self.new_task(token, Order::default(), request)?;
        if names_flow && task.flow.lands() && task.flow.waives_approval() {
            return Err(Refusal::forbidden(
                format!(
                    "the flow `{}` lands without an approval, so only a person may name it",
                    task.flow.name
                ),
                "leave the flow out",
            ));
        }
        Ok((Command::Add(Box::new(task)), warnings))
    }

    pub(crate) fn edit(
        &self,
        task: &Task,
        mut request: TaskRequest,
    ) -> Result<(Command, Vec<String>), Refusal> {
        if request.issue.is_some() {
            return Err(Refusal::bad_input(
                "a task cannot be given an issue later",
                "use `inspan add --issue`",
            ));
        }
        expand_home(&mut request, &self.environment);
        let pause = request.paused.then_some(Command::Pause(task.id));
        let mut commands = self.edits_of_children(task, &request.flags)?;
        let mut start = Order::clone(&task.order);
        start.flags.agent.get_or_insert_with(|| task.settings.agent.clone());
        self.before_edit_of_import(task, &mut start, &mut request)?;
        // Naming another flow for a task that has started is for the planner to refuse.
        let keeps_flow = request
            .flow
            .as_ref()
            .or(request.flags.flow.as_ref())
            .is_none_or(|it| *it == task.flow.name);
        let has_started = task.workspace.is_some() && keeps_flow || start.origin == Origin::Attempt;
        let frozen = has_started.then_some(&task.flow);
        let Amended { mut order, mut settings, flow, warnings } =
            self.amend(&task.token, start, request, frozen, &self.environment_of(task)?)?;
        self.after_edit_of_import(task, &mut order)?;
        if task.workspace.is_some() {
            // The workspace was made and set up with these.
            settings.copy.clone_from(&task.settings.copy);
        }
        let (was, order, settings) = (Arc::clone(&task.order), Arc::new(order), Arc::new(settings));
        let edit = Command::Edit { task: task.id, was, order, settings, flow };
        commands.extend(pause.into_iter().chain([edit]));
        Ok((Command::All(commands), warnings))
    }

    /// A task stands where the one below it does, unless it says otherwise.
    fn follow_stack(&self, request: &mut TaskRequest, git: &Git) -> Result<(), Refusal> {
        let Some(below) = request.stack_on else { return Ok(()) };
        if !request.bases.is_empty() || request.repos.len() > 1 {
            return Ok(());
        }
        let below = self.task(below)?;
        let here = request.repos.first().map(|dir| git.discover(dir)).transpose()?;
        if here.is_none_or(|repo| below.works_on(&repo.path)) {
            (request.repos, request.bases) =
                below.order.repos.iter().map(|it| (it.path.clone(), it.base.clone())).unzip();
        }
        Ok(())
    }

    fn amend(
        &self,
        token: &Token,
        mut order: Order,
        request: TaskRequest,
        frozen: Option<&Arc<Flow>>,
        environment: &Environment,
    ) -> Result<Amended, Refusal> {
        let config = self.config.faultless()?;
        check_words(&request)?;
        let TaskRequest { prompt, title, repos, bases, branch, mut flags, .. } = request;
        flags.flow = request.flow.or(flags.flow);
        let git = Git::new(environment.clone());
        reword(&mut order, prompt, title)?;
        if let Some(mode) = flags.mode.filter(|mode| *mode > config.policy.max_mode) {
            return Err(Refusal::bad_input(
                format!("the mode {mode} is above the ceiling, {}", config.policy.max_mode),
                format!(
                    "choose a lower one, or raise `max_mode` in {}",
                    self.home.config().display()
                ),
            ));
        }
        if (flags.draft == Some(true) || flags.merge.is_some_and(|it| it != MergeMethod::Never))
            && *flags.land.get_or_insert(Landing::Pr) != Landing::Pr
        {
            return Err(Refusal::bad_input(
                "--draft and --merge are for a pull request",
                "leave them out, or give --land pr",
            ));
        }
        let is_check_new =
            order.repos.is_empty() || matches!(flags.check, Some(CheckFlag::Command(_)));
        order.flags.overlay(flags);
        let known = order.repos.iter().map(|source| source.path.clone());
        let dirs = if repos.is_empty() { known.collect() } else { repos };
        self.find_sources(&mut order, &dirs, &bases, environment)?;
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
        replace_if_given(&mut order.criteria, request.criteria);
        order.stack_on = request.stack_on.or(order.stack_on);
        order.not_before = request.not_before.or(order.not_before);
        order.key = request.key.or(order.key);

        let Resolved { settings, flow, tips } =
            self.resolve(&config, &order, frozen, environment)?;
        if settings.pool.is_some() {
            fitness::must_travel(&git, &order, &tips)?;
        }
        fitness::must_be_able_to_land(&order, &settings, &flow)?;
        fitness::check(&config, &order, &settings, &flow)?;
        let mut warnings = fitness::warnings(&config, &order, &settings, &flow, environment);
        for earlier in order.after.iter().filter_map(|id| self.task(*id).ok()) {
            warnings.extend(fitness::lands_elsewhere(&earlier, &order, frozen.is_some())?);
        }
        if is_check_new && flow.writes() {
            warnings.extend(check_start::verify(
                &git,
                &order,
                &settings,
                &tips,
                environment,
                request.paused,
            )?);
        }
        replace_if_given(&mut order.attachments, self.attach(token, &request.attachments)?);
        Ok(Amended { order, settings, flow, warnings })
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
    let commits: Vec<&str> =
        task.trees().filter_map(|it| Some(it.landed_commit()?.as_str())).collect();
    let title = format!("Revert \"{}\"", text::subject(&task.order.title));
    let mut flags = task.order.flags.clone();
    (flags.auto_land, flags.flow, flags.reviewer) = (None, None, None);
    (flags.land, flags.merge) =
        (task.order.repos.iter().any(|it| it.remote.is_some()).then_some(Landing::Pr), None);
    flags.agent = Some(task.settings.agent.clone());
    Ok(Order {
        prompt: format!("{title}\n\nUndo what task {id} landed as {}.", commits.join(", ")),
        title,
        repos: task
            .order
            .repos
            .iter()
            .map(|it| Source { base: it.trunk().to_owned(), trunk: None, ..it.clone() })
            .collect(),
        flags,
        origin: Origin::Revert { task: id, landings },
        ..Order::default()
    })
}

/// A title that was taken from the prompt follows it.
fn reword(order: &mut Order, prompt: Option<String>, title: Option<String>) -> Result<(), Refusal> {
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
    if let Some(title) = title {
        order.title = title;
    }
    Ok(())
}

/// A client on another machine does not know where the home is here.
fn expand_home(request: &mut TaskRequest, environment: &Environment) {
    let home = environment.get("HOME").map(std::path::Path::new);
    request.repos.iter_mut().for_each(|path| *path = files::under_home(path, home));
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

fn check_words(request: &TaskRequest) -> Result<(), Refusal> {
    request.title.iter().try_for_each(|title| limits::check_title(title))?;
    let flags = &request.flags;
    let check = match &flags.check {
        Some(CheckFlag::Command(command)) => std::slice::from_ref(command),
        _ => &[],
    };
    let words = [
        ("--accept", &request.criteria[..]),
        ("--agent", flags.agent.as_slice()),
        ("--allow", &flags.allow),
        ("--base", &request.bases),
        ("--branch", request.branch.as_slice()),
        ("--check", check),
        ("--flow", request.flow.as_slice()),
        ("--key", request.key.as_slice()),
        ("--label", &request.labels),
        ("--on", flags.on.as_slice()),
        ("--model", flags.model.as_slice()),
        ("--reviewer", flags.reviewer.as_slice()),
    ];
    for (flag, values) in words {
        values.iter().try_for_each(|value| limits::check_word(flag, value))?;
    }
    flags.allow.iter().try_for_each(|pattern| inspan_core::allow::check_pattern(pattern))?;
    let criteria = request.criteria.join("\n");
    if criteria.is_empty() { Ok(()) } else { limits::check_word("--accept", &criteria) }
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
