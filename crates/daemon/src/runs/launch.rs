//! What a host is told to run.

use std::sync::Arc;

use inspan_agents::{Confinement, Invocation, Program, Project};
use inspan_config::Config;
use inspan_core::allow::Allowed;
use inspan_core::sandbox::Tier;
use inspan_core::{
    AgentKind, Duty, Environment, MARK_VARIABLE, Message, Mode, RUN_HOME_VARIABLE, Refusal, Run,
    TRACE_VARIABLE, Task, Turn, Work,
};
use inspan_protocol::host::{AGENT_DIR, Launch, McpServer, Session, UserMessage};
use inspan_sandbox::SandboxDir;
use inspan_sys::faults;
use jiff::Timestamp;

use super::ground::Ground;
use super::{confine, secret_paths};
use crate::agent_files;
use crate::state::Daemon;

/// The messages that a run is to deliver and has not.
pub(super) fn offered<'a>(task: &'a Task, turn: &'a Turn) -> impl Iterator<Item = &'a Message> {
    let messages = turn.offered.iter().filter_map(|id| task.mail.iter().find(|it| it.id == *id));
    messages.filter(|message| !message.delivered)
}

pub(super) async fn launch(
    daemon: &Arc<Daemon>,
    task: &Task,
    run: &Run,
    ground: Ground,
) -> Result<Launch, Refusal> {
    let (config, workspace) = (daemon.config.in_force(), &ground.workspace);
    let (script, repo) = match &run.work {
        Work::Turn(_) => (None, None),
        Work::Check(script) | Work::Setup(script) | Work::Teardown(script) => {
            (Some(script), script.repo)
        }
    };
    let tree = &workspace.trees[repo.unwrap_or(0)];
    let cwd = if repo.is_some() { &tree.worktree } else { workspace.cwd() };

    let mut environment = ground.environment.clone();
    environment.set("PWD", cwd);
    environment.set("INSPAN_RUN", run.id.to_string());
    environment.set(TRACE_VARIABLE, task.run_span(run.id).to_string());
    let trial = task.trial_under_way();
    let visited_base = trial.and_then(|trial| trial.landing()).map(|landing| landing.from);
    environment.set("INSPAN_BASE_SHA", visited_base.as_ref().unwrap_or(&tree.base_commit).as_str());
    environment.set("INSPAN_STEP", task.runs.last().map_or("", |record| &record.step));
    environment.set("INSPAN_PORT", workspace.port.to_string());
    environment.set("INSPAN_WORKSPACE", &workspace.dir);
    environment.set("INSPAN_REPO", &ground.repos[repo.unwrap_or(0)]);
    if !task.order.criteria.is_empty() {
        environment.set("INSPAN_CRITERIA", task.order.criteria.join("\n"));
    }
    if let Some(dir) = &task.order.subdirectory {
        environment.set("INSPAN_SUBDIRECTORY", dir);
    }
    if let Some(dir) = &ground.attachments {
        environment.set("INSPAN_ATTACHMENTS", dir);
    }
    let mut launch = match script {
        Some(script) => Launch::of_script(script, cwd.to_owned(), environment),
        None => Launch::new(cwd.to_owned(), environment),
    };
    launch.log_limit = config.log_limit;
    let agent = run.turn().and_then(|turn| config.policy.agents.get(&turn.agent));
    let mut sandbox = confine::of_run(ground.sandbox.clone(), task, run, agent);
    sandbox.readable.extend(ground.attachments.clone());
    launch.sandbox = Some(sandbox);
    if let Some(turn) = run.turn() {
        add_agent(&mut launch, daemon, &config, task, turn, &ground).await?;
    }
    Ok(launch)
}

pub(super) fn letter(message: &Message) -> UserMessage {
    UserMessage { id: message.id.on_wire(), text: message.text.to_string() }
}

fn tools(task: &Task, ground: &Ground, environment: &Environment) -> Option<McpServer> {
    let finding_the_home =
        ["HOME", "INSPAN_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", faults::VARIABLE];
    let naming_the_run = ["INSPAN_TASK", MARK_VARIABLE, RUN_HOME_VARIABLE, TRACE_VARIABLE];
    let pair = |name: &str| Some((name.to_owned(), environment.get(name)?.to_str()?.to_owned()));
    let args = ["mcp"].into_iter().chain(task.answers_permissions().then_some("--answers"));
    Some(McpServer {
        command: ground.program.clone().filter(|it| it.to_str().is_some())?,
        args: args.map(str::to_owned).collect(),
        env: finding_the_home.into_iter().chain(naming_the_run).filter_map(pair).collect(),
    })
}

/// The task's repositories, with their worktrees where the run will be.
async fn projects(
    daemon: &Arc<Daemon>,
    task: &Task,
    program: &'static Program,
    ground: &Ground,
) -> Result<Vec<Project>, Refusal> {
    let (daemon, task) = (Arc::clone(daemon), task.clone());
    let reading =
        tokio::task::spawn_blocking(move || agent_files::projects(&daemon, &task, program));
    let mut projects =
        reading.await.map_err(|error| Refusal::failure(error.to_string(), "retry the task"))??;
    for (project, tree) in projects.iter_mut().zip(&ground.workspace.trees) {
        project.worktree.clone_from(&tree.worktree);
    }
    Ok(projects)
}

async fn add_agent(
    launch: &mut Launch,
    daemon: &Arc<Daemon>,
    config: &Config,
    task: &Task,
    turn: &Turn,
    ground: &Ground,
) -> Result<(), Refusal> {
    let (profile, settings, now) = (config.profile(&turn.agent)?, &task.settings, Timestamp::now());
    config.must_be_held_to_its_mode(&turn.agent)?;
    // The ceiling may have come down since the run was planned.
    let mode = config.policy.mode_for(&turn.agent, turn.mode).ok_or_else(|| {
        let message = format!(
            "the agent {} cannot be held to the mode {}",
            turn.agent,
            turn.mode.min(config.policy.max_mode)
        );
        Refusal::bad_input(
            message,
            format!("give the task another with `inspan edit {} --agent NAME`", task.id),
        )
    })?;
    launch.argv = [&profile.command[..], &profile.args].concat();
    profile.env.iter().for_each(|(name, value)| launch.environment.set(name, value));
    let localised = |it: UserMessage| UserMessage { text: ground.localise(task, &it.text), ..it };
    launch.messages = offered(task, turn).map(letter).map(localised).collect();
    let commands = settings.checks.iter().map(|check| check.command.clone()).collect();
    if turn.duty == Duty::Write {
        launch.allowed = Allowed { patterns: settings.allow.clone(), commands };
    }
    (launch.prices, launch.context_tokens) = (profile.agent.prices, profile.context_tokens);
    if let Some(cut) = turn.after {
        launch.environment.set("INSPAN_CUT", cut.as_str());
    }
    if !turn.by_person {
        launch.stall_after = Some(config.policy.stall_after);
        launch.quiet_after =
            (profile.agent.kind == AgentKind::Terminal).then_some(profile.quiet_after);
        launch.budget = daemon.world().budget_left(task, now);
    }

    let earlier = task
        .runs
        .iter()
        .filter(|run| run.conversation.is_some() && run.conversation == turn.resumes);
    let session = Session {
        model: task.runs.last().and_then(|record| record.model.clone()),
        resumes: turn.resumes.clone(),
        reported_cost: earlier.filter_map(|run| run.usage.cost_micro_usd).sum(),
        tools: tools(task, ground, &launch.environment).filter(|_| turn.duty != Duty::Consult),
        ..Session::new(mode)
    };
    let program = inspan_agents::program_of(&profile.agent);
    let projects = match program {
        Some(program) => projects(daemon, task, program, ground).await?,
        None => Vec::new(),
    };
    // A worker's copy has what the worktrees here have.
    let has = |name| {
        let mut dirs =
            task.workspace.iter().map(|it| &it.dir).chain(task.trees().map(|it| &it.worktree));
        dirs.any(|dir| dir.join(name).exists())
    };
    let dir = SandboxDir(ground.place.scratch());
    let (bin, tmp) = (dir.bin(), dir.tmp());
    let mut sandbox = launch.sandbox.as_mut().filter(|spec| spec.tier != Tier::Off);
    if let Some(spec) = &mut sandbox {
        spec.named.extend(launch.argv.iter().flat_map(|word| crate::sandbox::paths_in(word)));
    }
    let secrets = sandbox.as_ref().map(|spec| secret_paths::patterns(spec, &launch.environment));
    let sandbox = sandbox.zip(secrets.as_deref()).filter(|_| profile.agent.can_be_confined());
    let sandbox = sandbox.map(|(spec, secrets)| {
        spec.is_read_only = mode == Mode::ReadOnly;
        spec.readable.push(ground.place.dir.join(AGENT_DIR));
        Confinement { bin: &bin, tmp: &tmp, secrets }
    });
    let invocation = Invocation {
        sandbox,
        agent: &profile.agent,
        session,
        effort: profile.effort.as_deref(),
        by_person: turn.by_person,
        repos: ground.repos.iter().map(AsRef::as_ref).collect(),
        has_worktree_config: program.is_some_and(|program| program.worktree_config.iter().any(has)),
        projects,
        attachments: ground.attachments.as_deref(),
        run_dir: &ground.place.dir,
    };
    inspan_agents::prepare_launch(invocation, launch);
    Ok(())
}
