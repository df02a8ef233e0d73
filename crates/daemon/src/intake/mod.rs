//! Turning a request into a command for the planner, or refusing it before anything is created.
//!
//! A method that takes a `token` may write files under it. If no task comes to own the token, the
//! caller removes them.

mod add;
mod api_action_to_command;
mod child_tasks;
mod edit_imported;
mod follow_up;
mod goals;
mod repos_and_bases;
mod review_comments;
mod schedules;
mod tasks_from_issues;
mod validate_check;
mod validation;

use std::path::PathBuf;
use std::sync::Arc;

use inspan_core::flow::Flow;
use inspan_core::forge::MergeMethod;
use inspan_core::landing::LandMethod;
use inspan_core::planner_input::Command;
use inspan_core::spec::{CheckFlag, NewTask, TaskOrigin, TaskSettings, TaskSpec};
use inspan_core::trace::Actor;
use inspan_core::{Environment, RandomId, Task, UserError, input_limits, text};
use inspan_git::Git;
use inspan_protocol::api::TaskRequest;
use inspan_sys::{files, random_token};
use jiff::Timestamp;

pub(crate) use self::schedules::paused_schedule;
use crate::base_branch_config::{self, ResolvedSettings};
use crate::forge_clients::ForgeClients;
use crate::last_visit;
use crate::live_config::LiveConfig;
use crate::sandbox::TaskSandboxFactory;
use crate::state_reader::StateReader;
use crate::task_env_and_attachments::TaskEnvAndAttachments;
use crate::workspace_paths::check_new_branch;

#[derive(Clone)]
pub(crate) struct Intake {
    state: StateReader,
    config: LiveConfig,
    files: TaskEnvAndAttachments,
    sandboxes: TaskSandboxFactory,
    forges: ForgeClients,
}

pub(crate) struct PreparedCommand {
    pub(crate) command: Command,
    pub(crate) warnings: Vec<String>,
}

struct AmendedTask {
    spec: TaskSpec,
    settings: TaskSettings,
    flow: Arc<Flow>,
    warnings: Vec<String>,
}

impl Intake {
    pub(crate) fn new(
        state: StateReader,
        config: LiveConfig,
        files: TaskEnvAndAttachments,
        sandboxes: TaskSandboxFactory,
        forges: ForgeClients,
    ) -> Self {
        Self { state, config, files, sandboxes, forges }
    }

    pub(crate) fn record_presence(&self, who: Actor) {
        if who == Actor::Person {
            last_visit::record(self.files.home(), Timestamp::now());
        }
    }

    pub(crate) fn upload(&self, name: &str, contents: &[u8]) -> Result<PathBuf, UserError> {
        self.files.upload(name, contents)
    }

    /// `start` is the spec that the request adds to. Also returns warnings.
    fn new_task(
        &self,
        token: &RandomId,
        start: TaskSpec,
        mut request: TaskRequest,
    ) -> Result<(NewTask, Vec<String>), UserError> {
        self.new_task_with(&self.git_for(request.environment.take()), token, start, request)
    }

    fn git_for(&self, environment: Option<Environment>) -> Git {
        Git::new(self.files.environment_for_request(environment))
    }

    /// The task gets the environment of `git`.
    fn new_task_with(
        &self,
        git: &Git,
        token: &RandomId,
        mut start: TaskSpec,
        mut request: TaskRequest,
    ) -> Result<(NewTask, Vec<String>), UserError> {
        let environment = git.environment();
        expand_home(&mut request, environment);
        git.version()?;
        if let Some(earlier) = request.follow_up.take() {
            follow_up::apply(&*self.state.task(earlier)?, &mut start)?;
        }
        if start.repos.is_empty() {
            self.follow_stack(&mut request, git)?;
        }
        if start.repos.is_empty() && request.repos.is_empty() {
            return Err(UserError::bad_input("the task has no repository", "name one with --repo"));
        }
        if let Some(name) = request.issue.take() {
            let dir = request.repos.first().or(start.repos.first().map(|repo| &repo.path));
            let issue = self.named_issue(&name, &dir.cloned().unwrap_or_default(), environment)?;
            self.apply_issue(issue, &mut start, &mut request)?;
        }
        let paused = request.paused;
        let AmendedTask { spec, settings, flow, warnings } =
            self.amend(token, start, request, None, git)?;
        let name = random_token();
        self.files.save_environment(token, &name, environment)?;
        Ok((
            NewTask { spec, settings, flow, token: token.clone(), environment: name, paused },
            warnings,
        ))
    }

    pub(crate) fn edit(
        &self,
        task: &Task,
        mut request: TaskRequest,
    ) -> Result<PreparedCommand, UserError> {
        if request.follow_up.is_some() {
            let message = "a task cannot become a follow-up later";
            return Err(UserError::bad_input(message, "use `inspan add --follow-up`"));
        }
        if request.issue.is_some() {
            return Err(UserError::bad_input(
                "a task cannot be given an issue later",
                "use `inspan add --issue`",
            ));
        }
        expand_home(&mut request, self.files.daemon_environment());
        let pause = request.paused.then_some(Command::Pause(task.id));
        let mut commands = self.edits_of_children(task, &request.flags)?;
        let mut start = TaskSpec::clone(&task.spec);
        start.flags.agent.get_or_insert_with(|| task.settings.agent.clone());
        self.before_edit_of_import(task, &mut start, &mut request)?;
        // Naming another flow for a task that has started is for the planner to refuse.
        let keeps_flow = request
            .flow
            .as_ref()
            .or(request.flags.flow.as_ref())
            .is_none_or(|name| *name == task.flow.name);
        let has_started =
            task.workspace.is_some() && keeps_flow || start.origin == TaskOrigin::Attempt;
        let frozen = has_started.then_some(&task.flow);
        let git = Git::new(self.files.environment_of(task)?);
        let AmendedTask { mut spec, mut settings, flow, warnings } =
            self.amend(&task.token, start, request, frozen, &git)?;
        self.after_edit_of_import(task, &mut spec)?;
        if task.workspace.is_some() {
            // The workspace was made and set up with these.
            settings.copy.clone_from(&task.settings.copy);
        }
        commands.extend(pause);
        commands.push(Command::Edit {
            task: task.id,
            was: Arc::clone(&task.spec),
            spec: Arc::new(spec),
            settings: Arc::new(settings),
            flow,
        });
        Ok(PreparedCommand { command: Command::All(commands), warnings })
    }

    /// A stacked task gets the repositories and bases of the task below it, unless it names its own.
    fn follow_stack(&self, request: &mut TaskRequest, git: &Git) -> Result<(), UserError> {
        let Some(below) = request.stack_on else { return Ok(()) };
        if !request.bases.is_empty() || request.repos.len() > 1 {
            return Ok(());
        }
        let below = self.state.task(below)?;
        let here = request.repos.first().map(|dir| git.discover(dir)).transpose()?;
        if here.is_none_or(|repo| below.works_on(&repo.path)) {
            (request.repos, request.bases) = below
                .spec
                .repos
                .iter()
                .map(|source| (source.path.clone(), source.base.clone()))
                .unzip();
        }
        Ok(())
    }

    /// Applies a request to a spec, and validates the result.
    fn amend(
        &self,
        token: &RandomId,
        mut spec: TaskSpec,
        request: TaskRequest,
        frozen: Option<&Arc<Flow>>,
        git: &Git,
    ) -> Result<AmendedTask, UserError> {
        let config = self.config.require_valid()?;
        validation::check_limits(&request)?;
        let TaskRequest { prompt, title, repos, bases, branch, mut flags, .. } = request;
        flags.flow = request.flow.or(flags.flow);
        let environment = git.environment();
        set_prompt_and_title(&mut spec, prompt, title)?;
        if let Some(mode) = flags.mode.filter(|mode| *mode > config.policy.max_mode) {
            return Err(UserError::bad_input(
                format!("the mode {mode} is above the ceiling, {}", config.policy.max_mode),
                format!(
                    "choose a lower one, or raise `max_mode` in {}",
                    self.files.home().config().display()
                ),
            ));
        }
        if (flags.draft == Some(true)
            || flags.merge.is_some_and(|method| method != MergeMethod::Never))
            && *flags.land.get_or_insert(LandMethod::Pr) != LandMethod::Pr
        {
            return Err(UserError::bad_input(
                "--draft and --merge are for a pull request",
                "leave them out, or give --land pr",
            ));
        }
        let is_check_new =
            spec.repos.is_empty() || matches!(flags.check, Some(CheckFlag::Command(_)));
        spec.flags.overlay(flags);
        let known = spec.repos.iter().map(|source| source.path.clone());
        let dirs = if repos.is_empty() { known.collect() } else { repos };
        self.find_sources(&mut spec, &dirs, &bases, git)?;
        if let Some(branch) = branch.filter(|branch| spec.branch.as_ref() != Some(branch)) {
            // A repeat with the same key would find the branch that the first task created.
            let is_repeat = match &request.key {
                Some(key) => !self.state.read(|store| store.tasks_with_key(key))?.is_empty(),
                None => false,
            };
            if !is_repeat {
                for source in &spec.repos {
                    check_new_branch(&git.repo(source), &branch)?;
                }
            }
            spec.branch = Some(branch);
        }
        replace_if_given(&mut spec.after, request.after);
        replace_if_given(&mut spec.labels, request.labels);
        spec.priority = request.priority.unwrap_or(spec.priority);
        replace_if_given(&mut spec.criteria, request.criteria);
        replace_if_given(&mut spec.verify, request.verify);
        spec.stack_on = request.stack_on.or(spec.stack_on);
        spec.not_before = request.not_before.or(spec.not_before);
        spec.key = request.key.or(spec.key);

        let ResolvedSettings { mut settings, flow, tips } =
            base_branch_config::resolve(self.files.home(), &config, &spec, frozen, environment)?;
        base_branch_config::inherit_checks(&mut settings, &spec, &self.state)?;
        if settings.pool.is_some() {
            validation::check_transferable(git, &spec, &tips)?;
        }
        validation::check_landing(&spec, &settings, &flow)?;
        validation::check_flow_and_agents(&config, &spec, &settings, &flow)?;
        let mut warnings = validation::warnings(&config, &spec, &settings, &flow, environment);
        for earlier in spec.after.iter().filter_map(|id| self.state.task(*id).ok()) {
            warnings.extend(validation::lands_elsewhere(&earlier, &spec, frozen.is_some())?);
        }
        if is_check_new && flow.writes() {
            let warning = validate_check::verify(git, &spec, &settings, &tips, request.paused)?;
            warnings.extend(warning);
        }
        for name in &request.detach {
            let index = spec.attachments.iter().position(|path| path.ends_with(name));
            spec.attachments.remove(index.ok_or_else(|| {
                let message = format!("the task has no attachment `{}`", text::subject(name));
                UserError::bad_input(message, "give its file name, as `inspan show` does")
            })?);
        }
        replace_if_given(&mut spec.attachments, self.files.attach(token, &request.attachments)?);
        Ok(AmendedTask { spec, settings, flow, warnings })
    }
}

/// A title that was derived from the old prompt is derived again from the new one.
fn set_prompt_and_title(
    spec: &mut TaskSpec,
    prompt: Option<String>,
    title: Option<String>,
) -> Result<(), UserError> {
    if let Some(prompt) = prompt {
        if spec.title.is_empty() || spec.title == text::title_of(&spec.prompt) {
            spec.title = text::title_of(&prompt);
        }
        spec.prompt = prompt;
    }
    if spec.title.is_empty() {
        return Err(UserError::bad_input(
            "there is no prompt",
            "say what the agent should do, or give --file",
        ));
    }
    input_limits::check_text("prompt", &spec.prompt)?;
    if let Some(title) = title {
        spec.title = title;
    }
    Ok(())
}

/// Expands `~`, because a client on another machine does not know the home directory here.
fn expand_home(request: &mut TaskRequest, environment: &Environment) {
    let home = environment.get("HOME").map(std::path::Path::new);
    for path in &mut request.repos {
        *path = files::under_home(path, home);
    }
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
