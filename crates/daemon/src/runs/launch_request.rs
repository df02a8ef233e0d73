//! Building the launch: what a host is told to run.

use std::path::{Path, PathBuf};

use inspan_agents::{AgentLaunchInputs, ProgramDescription, RepoAgentSettings, SandboxPaths};
use inspan_config::Config;
use inspan_core::agent::{AgentKind, Mode};
use inspan_core::allow_rules::AllowList;
use inspan_core::check::CheckTarget;
use inspan_core::goal::MetricValue;
use inspan_core::planner_input::RunUpdate;
use inspan_core::run::{RunKind, Turn, TurnAccess};
use inspan_core::sandbox::{SandboxSpec, Tier};
use inspan_core::trace::TRACE_VARIABLE;
use inspan_core::workspace::Workspace;
use inspan_core::workspace_script::Script;
use inspan_core::{Environment, MARK_VARIABLE, RUN_HOME_VARIABLE, Task, UserError};
use inspan_git::Git;
use inspan_protocol::host::{
    AGENT_DIR, AgentSessionSettings, LaunchRequest, McpServer, UserMessage,
};
use inspan_sandbox::SandboxDir;
use inspan_setup::CheckDir;
use inspan_sys::{RunDir, faults};
use jiff::Timestamp;

use super::{require_sandbox, secret_paths};
use crate::base_branch_config::agent_projects;
use crate::live_config::LiveConfig;
use crate::sandbox::paths_in;
use crate::state_reader::StateReader;
use crate::task_env_and_attachments::TaskEnvAndAttachments;

/// What a launch needs to know about the machine that it will run on. The paths are that machine's.
pub(super) struct TargetMachine {
    pub(super) workspace: Workspace,
    pub(super) repos: Vec<PathBuf>,
    pub(super) place: RunDir,
    pub(super) attachments: Option<PathBuf>,
    /// On a worker, this is added to the worker's own environment.
    pub(super) environment: Environment,
    /// The `inspan` binary.
    pub(super) program: Option<PathBuf>,
    /// The workspace's sandbox, at the best tier that the machine has and the task allows.
    pub(super) sandbox: SandboxSpec,
    /// The machine-wide agent settings there that would keep commands out of the sandbox.
    pub(super) sandbox_overrides: Vec<String>,
}

impl TargetMachine {
    /// Moves a run from the task's workspace to the directory of its check.
    pub(super) fn use_check_dir(&mut self, dir: &CheckDir) {
        self.workspace.dir.clone_from(&dir.path);
        for tree in &mut self.workspace.trees {
            tree.worktree = dir.worktree_path(&tree.worktree);
        }
        self.sandbox = dir.sandbox(self.sandbox.clone());
    }

    /// Rewrites the paths of attachments in a message to where they are on this machine.
    fn translate_paths(&self, task: &Task, text: &str) -> String {
        let local = attachments_dir(task).and_then(Path::to_str);
        match local.zip(self.attachments.as_deref().and_then(Path::to_str)) {
            Some((local, own)) => text.replace(local, own),
            None => text.to_owned(),
        }
    }
}

/// On the daemon's machine.
pub(super) fn attachments_dir(task: &Task) -> Option<&Path> {
    task.spec.attachments.first()?.parent()
}

/// The messages that a turn has been given and has not delivered yet.
pub(super) fn undelivered<'a>(
    task: &'a Task,
    turn: &'a Turn,
) -> impl Iterator<Item = UserMessage> + 'a {
    turn.offered
        .iter()
        .filter_map(|id| task.inbox.messages.iter().find(|message| message.id == *id))
        .filter(|message| !message.delivered)
        .map(|message| UserMessage { id: message.id.on_wire(), text: message.text.to_string() })
}

#[derive(Clone)]
pub(crate) struct LaunchRequestBuilder {
    files: TaskEnvAndAttachments,
    config: LiveConfig,
    state: StateReader,
}

impl LaunchRequestBuilder {
    pub(crate) fn new(
        files: TaskEnvAndAttachments,
        config: LiveConfig,
        state: StateReader,
    ) -> Self {
        Self { files, config, state }
    }

    /// What to report instead of starting the task's run, on a machine whose best tier is `tier`.
    pub(super) fn missing_sandbox(&self, task: &Task, tier: Tier) -> Option<RunUpdate> {
        require_sandbox::missing_sandbox(&self.state.world(), task, task.run()?, tier)
    }

    pub(super) fn launch(
        &self,
        task: &Task,
        machine: &TargetMachine,
    ) -> Result<LaunchRequest, UserError> {
        let run =
            task.run().ok_or_else(|| UserError::failure("the task has no run", "retry it"))?;
        let config = self.config.in_force();
        let workspace = &machine.workspace;
        let (script, repo) = match &run.work {
            RunKind::Turn(_) => (None, None),
            RunKind::Check(script) | RunKind::Setup(script) | RunKind::Teardown(script) => {
                (Some(script), script.repo)
            }
        };
        let tree = &workspace.trees[repo.unwrap_or(0)];
        let cwd = if repo.is_some() { &tree.worktree } else { workspace.cwd() };

        let mut environment = machine.environment.clone();
        environment.set("PWD", cwd);
        environment.set("INSPAN_RUN", run.id.to_string());
        environment.set(TRACE_VARIABLE, task.run_span(run.id).to_string());
        let batch = task.check.as_ref().and(task.batch.as_ref()).and_then(|batch| batch.landing());
        let base = batch.as_ref().map_or(&tree.base_commit, |landing| &landing.from);
        environment.set("INSPAN_BASE_SHA", base.as_str());
        environment.set("INSPAN_STEP", task.runs.last().map_or("", |record| &record.step));
        environment.set("INSPAN_PORT", workspace.port.to_string());
        environment.set("INSPAN_WORKSPACE", &workspace.dir);
        environment.set("INSPAN_REPO", &machine.repos[repo.unwrap_or(0)]);
        if !task.spec.criteria.is_empty() {
            environment.set("INSPAN_CRITERIA", task.spec.criteria.join("\n"));
        }
        if let Some(dir) = &task.spec.subdirectory {
            environment.set("INSPAN_SUBDIRECTORY", dir);
        }
        if let Some(dir) = &machine.attachments {
            environment.set("INSPAN_ATTACHMENTS", dir);
        }
        let is_metric = matches!(run.work, RunKind::Check(_))
            && task.check.as_ref().is_some_and(|check| check.target == CheckTarget::Metric);
        let mut launch = match script {
            Some(script) if is_metric => {
                let script =
                    Script { command: MetricValue::script_for(&script.command), ..script.clone() };
                LaunchRequest::of_script(&script, cwd.to_owned(), environment)
            }
            Some(script) => LaunchRequest::of_script(script, cwd.to_owned(), environment),
            None => LaunchRequest::new(cwd.to_owned(), environment),
        };
        launch.log_limit = config.log_limit;
        let agent = run.turn().and_then(|turn| config.policy.agents.get(&turn.agent));
        let mut sandbox = require_sandbox::sandbox_of_run(machine, task, run, agent);
        sandbox.readable.extend(machine.attachments.clone());
        launch.sandbox = Some(sandbox);
        if let Some(turn) = run.turn() {
            self.add_agent(&mut launch, &config, task, turn, machine)?;
        }
        Ok(launch)
    }

    /// The task's repositories, with their worktrees where the run will be.
    fn projects(
        &self,
        task: &Task,
        program: &ProgramDescription,
        machine: &TargetMachine,
    ) -> Result<Vec<RepoAgentSettings>, UserError> {
        let git = Git::new(self.files.environment_of(task)?);
        let mut projects = agent_projects(&git, &self.state.world().grants, task, program)?;
        for (project, tree) in projects.iter_mut().zip(&machine.workspace.trees) {
            project.worktree.clone_from(&tree.worktree);
        }
        Ok(projects)
    }

    fn add_agent(
        &self,
        launch: &mut LaunchRequest,
        config: &Config,
        task: &Task,
        turn: &Turn,
        machine: &TargetMachine,
    ) -> Result<(), UserError> {
        let profile = config.profile(&turn.agent)?;
        let settings = &task.settings;
        config.must_be_held_to_its_mode(&turn.agent)?;
        // The ceiling may have been lowered since the run was planned.
        let mode = config.policy.mode_for(&turn.agent, turn.mode).ok_or_else(|| {
            let message = format!(
                "the agent {} cannot be held to the mode {}",
                turn.agent,
                turn.mode.min(config.policy.max_mode)
            );
            UserError::bad_input(
                message,
                format!("give the task another with `inspan edit {} --agent NAME`", task.id),
            )
        })?;
        launch.argv = [&profile.command[..], &profile.args].concat();
        for (name, value) in &profile.env {
            launch.environment.set(name, value);
        }
        launch.messages = undelivered(task, turn)
            .map(|message| UserMessage {
                text: machine.translate_paths(task, &message.text),
                ..message
            })
            .collect();
        let commands = settings.checks.iter().map(|check| check.command.clone()).collect();
        if turn.access == TurnAccess::Write {
            launch.allowed = AllowList { patterns: settings.allow.clone(), commands };
        }
        launch.prices = profile.agent.prices.filter(|_| profile.agent.reports_tokens());
        launch.context_tokens = profile.context_tokens;
        if let Some(cut) = turn.after {
            launch.environment.set("INSPAN_CUT", cut.as_str());
        }
        if !turn.by_person {
            launch.stall_after = Some(config.policy.stall_after);
            launch.quiet_after =
                (profile.agent.kind == AgentKind::Terminal).then_some(profile.quiet_after);
            launch.budget = self.state.world().budget_left(task, Timestamp::now());
        }

        let earlier = task
            .runs
            .iter()
            .filter(|run| run.conversation.is_some() && run.conversation == turn.resumes);
        let session = AgentSessionSettings {
            model: task.runs.last().and_then(|record| record.model.clone()),
            resumes: turn.resumes.clone(),
            reported_cost: earlier.filter_map(|run| run.usage.cost_micro_usd).sum(),
            tools: match turn.access {
                TurnAccess::Review => None,
                _ => mcp_server(task, machine, &launch.environment),
            },
            ..AgentSessionSettings::new(mode)
        };
        let program = inspan_agents::program_of(&profile.agent);
        let projects = match program {
            Some(program) => self.projects(task, program, machine)?,
            None => Vec::new(),
        };
        // This also holds for a worker, whose worktrees are copies of these.
        let has = |name| {
            let root = task.workspace.iter().map(|workspace| &workspace.dir);
            let mut dirs = root.chain(task.trees().map(|tree| &tree.worktree));
            dirs.any(|dir| dir.join(name).exists())
        };
        let dir = SandboxDir(machine.place.scratch());
        let bin = dir.bin();
        let tmp = dir.tmp();
        let secrets;
        let mut sandbox = None;
        if let Some(spec) = launch.sandbox.as_mut().filter(|spec| spec.tier != Tier::Off) {
            spec.named.extend(launch.argv.iter().flat_map(|word| paths_in(word)));
            if profile.agent.can_be_confined() {
                secrets = secret_paths::patterns(spec, &launch.environment);
                spec.is_read_only = mode == Mode::ReadOnly;
                spec.readable.push(machine.place.dir.join(AGENT_DIR));
                sandbox = Some(SandboxPaths { bin: &bin, tmp: &tmp, secrets: &secrets });
            }
        }
        let invocation = AgentLaunchInputs {
            sandbox,
            agent: &profile.agent,
            session,
            effort: profile.effort.as_deref(),
            by_person: turn.by_person,
            repos: machine.repos.iter().map(AsRef::as_ref).collect(),
            has_worktree_config: program
                .is_some_and(|program| program.worktree_config.iter().any(has)),
            projects,
            attachments: machine.attachments.as_deref(),
            run_dir: &machine.place.dir,
        };
        inspan_agents::prepare_launch(invocation, launch);
        Ok(())
    }
}

/// inspan's own MCP server, which gives the agent its tools.
fn mcp_server(
    task: &Task,
    machine: &TargetMachine,
    environment: &Environment,
) -> Option<McpServer> {
    let finding_the_home =
        ["HOME", "INSPAN_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", faults::VARIABLE];
    let naming_the_run = ["INSPAN_TASK", MARK_VARIABLE, RUN_HOME_VARIABLE, TRACE_VARIABLE];
    let pair = |name: &str| Some((name.to_owned(), environment.get(name)?.to_str()?.to_owned()));
    let args = ["mcp"].into_iter().chain(task.answers_permissions().then_some("--answers"));
    Some(McpServer {
        command: machine.program.clone().filter(|path| path.to_str().is_some())?,
        args: args.map(str::to_owned).collect(),
        env: finding_the_home.into_iter().chain(naming_the_run).filter_map(pair).collect(),
    })
}
