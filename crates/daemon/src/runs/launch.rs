//! Starting a host, and telling it what to run.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use inspan_agents::Invocation;
use inspan_config::Config;
use inspan_core::allow::Allowed;
use inspan_core::{
    AgentKind, Budget, Duty, Environment, MARK_VARIABLE, Message, Observation, ProcessId,
    RUN_HOME_VARIABLE, Refusal, Run, RunId, RunNews, TRACE_VARIABLE, Task, TrialStage, Turn, Work,
};
use inspan_protocol::host::{self, Driver, Launch, Letter, McpServer, Sandbox, Session};
use inspan_sys::{At, faults, files, process};
use jiff::Timestamp;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

use crate::state::Daemon;

const CLAIM_PATIENCE: Duration = Duration::from_secs(30);

pub(super) fn mark(task: &Task, run: RunId) -> String {
    format!("{}-run-{run}", task.token)
}

/// The messages that a run is to deliver and has not.
pub(super) fn offered<'a>(task: &'a Task, turn: &'a Turn) -> impl Iterator<Item = &'a Message> {
    let messages = turn.offered.iter().filter_map(|id| task.mail.iter().find(|it| it.id == *id));
    messages.filter(|message| !message.delivered)
}

/// Returns the permit's holder; `None` if the host died before claiming it, or it was revoked.
pub(super) async fn start_host(
    daemon: &Arc<Daemon>,
    task: &Task,
    run: &Run,
) -> Result<Option<ProcessId>, Refusal> {
    let launch = launch(daemon, task, run)?;
    let place = daemon.home.run(&task.token, run.id);
    faults::point("permit-before-spawn");
    let mut command = Command::from(process::this_program().at("find", "inspan itself")?);
    command.arg("host").arg(&place.dir).arg(daemon.home.host_socket(&task.token, run.id)?);
    command
        .env_clear()
        .envs(faults::directory().map(|dir| (faults::VARIABLE, dir)))
        .current_dir("/");
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let mut child = child.at("start a host for", &place.dir)?;
    let (Some(mut permit), Some(claim)) = (child.stdin.take(), child.stdout.take()) else {
        return Ok(None);
    };
    tokio::spawn(async move { child.wait().await });

    let claim =
        tokio::time::timeout(CLAIM_PATIENCE, BufReader::new(claim).lines().next_line()).await;
    let claim = claim.ok().and_then(Result::ok).flatten();
    let Some(claimant) = claim.and_then(|line| serde_json::from_str::<ProcessId>(&line).ok())
    else {
        return Ok(None);
    };
    faults::point("permit-before-record");
    let news = RunNews::Claimed(claimant.clone());
    daemon.engine.observe(task.id, Observation::Run { run: run.id, news }).await;
    faults::point("permit-after-record");

    let holder = daemon.world().tasks.get(&task.id).and_then(|task| task.run()?.host.clone());
    if holder == Some(claimant) {
        // A host that has died since is found out like any other.
        let _ = permit.write_all(host::line(&launch).as_bytes()).await;
        faults::point("permit-after-answer");
    }
    Ok(holder)
}

fn launch(daemon: &Daemon, task: &Task, run: &Run) -> Result<Launch, Refusal> {
    let config = daemon.config.in_force();
    let workspace = task
        .workspace
        .as_ref()
        .ok_or_else(|| Refusal::failure("the task has no workspace", "retry it"))?;
    let (script, repo) = match &run.work {
        Work::Turn(_) => (None, None),
        Work::Check(script) | Work::Setup(script) | Work::Teardown(script) => {
            (Some(script), script.repo)
        }
    };
    let (tree, source) =
        (&workspace.trees[repo.unwrap_or(0)], &task.order.repos[repo.unwrap_or(0)]);
    let cwd = if repo.is_some() { &tree.worktree } else { workspace.cwd() };

    let mut environment = daemon.marked_environment(task, &mark(task, run.id))?;
    daemon.withhold_tokens(task, &mut environment);
    environment.set("PWD", cwd);
    environment.set("INSPAN_RUN", run.id.to_string());
    environment.set(TRACE_VARIABLE, task.run_span(run.id).to_string());
    let trial = task.trial.as_ref().filter(|trial| trial.stage == TrialStage::UnderWay);
    let visited_base = trial.and_then(|trial| trial.landing()).map(|landing| landing.from);
    environment.set("INSPAN_BASE_SHA", visited_base.as_ref().unwrap_or(&tree.base_commit).as_str());
    environment.set("INSPAN_STEP", task.runs.last().map_or("", |record| &record.step));
    environment.set("INSPAN_PORT", workspace.port.to_string());
    environment.set("INSPAN_WORKSPACE", &workspace.dir);
    environment.set("INSPAN_REPO", &source.path);
    if !task.order.criteria.is_empty() {
        environment.set("INSPAN_CRITERIA", task.order.criteria.join("\n"));
    }
    if let Some(dir) = attachments_dir(task) {
        environment.set("INSPAN_ATTACHMENTS", dir);
    }
    let argv =
        script.map(|script| ["/bin/sh", "-c", "--", &script.command].map(str::to_owned).to_vec());
    let mut launch = Launch {
        argv: argv.unwrap_or_default(),
        cwd: cwd.to_owned(),
        environment,
        driver: Driver::Script,
        messages: Vec::new(),
        allowed: Allowed::default(),
        timeout: script.map(|script| script.timeout),
        stall_after: None,
        log_limit: config.log_limit,
        quiet_after: None,
        budget: Budget::default(),
        prices: None,
        context_tokens: None,
        sandbox: None,
        files: Vec::new(),
    };
    let place = daemon.home.run(&task.token, run.id);
    run.turn()
        .map(|turn| add_agent(&mut launch, daemon, &config, task, turn, &place.dir))
        .transpose()?;
    if let Some(caches) = &task.settings.sandbox
        && matches!(launch.driver, Driver::Script | Driver::Command)
    {
        launch.environment.set("TMPDIR", place.scratch());
        let home = &daemon.home;
        launch.sandbox = Some(Sandbox {
            writable: [workspace.dir.clone(), place.scratch()]
                .into_iter()
                .chain(caches.clone())
                .collect(),
            private: vec![home.dir().to_owned(), home.database(), files::resolve(home.config())],
            readable: attachments_dir(task).map(Path::to_owned).into_iter().collect(),
        });
    }
    Ok(launch)
}

fn attachments_dir(task: &Task) -> Option<&Path> {
    task.order.attachments.first()?.parent()
}

pub(super) fn letter(message: &Message) -> Letter {
    Letter { id: message.id.on_wire(), text: message.text.to_string() }
}

fn tools(task: &Task, environment: &Environment) -> Option<McpServer> {
    let finding_the_home =
        ["HOME", "INSPAN_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", faults::VARIABLE];
    let naming_the_run = ["INSPAN_TASK", MARK_VARIABLE, RUN_HOME_VARIABLE, TRACE_VARIABLE];
    let pair = |name: &str| Some((name.to_owned(), environment.get(name)?.to_str()?.to_owned()));
    let args = ["mcp"].into_iter().chain(task.answers_permissions().then_some("--answers"));
    Some(McpServer {
        command: process::installed_program().ok().filter(|it| it.to_str().is_some())?,
        args: args.map(str::to_owned).collect(),
        env: finding_the_home.into_iter().chain(naming_the_run).filter_map(pair).collect(),
    })
}

fn add_agent(
    launch: &mut Launch,
    daemon: &Daemon,
    config: &Config,
    task: &Task,
    turn: &Turn,
    run_dir: &Path,
) -> Result<(), Refusal> {
    let (profile, settings, now) = (config.profile(&turn.agent)?, &task.settings, Timestamp::now());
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
    launch.messages = offered(task, turn).map(letter).collect();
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
        mode,
        model: task.runs.last().and_then(|record| record.model.clone()),
        resumes: turn.resumes.clone(),
        reported_cost: earlier.filter_map(|run| run.usage.cost_micro_usd).sum(),
        is_metered: launch.budget.micro_usd.is_some(),
        tools: tools(task, &launch.environment).filter(|_| turn.duty != Duty::Consult),
    };
    let trees = task.workspace.iter().flat_map(|workspace| &workspace.trees);
    let has = |name| {
        launch.cwd.join(name).exists() || trees.clone().any(|it| it.worktree.join(name).exists())
    };
    let invocation = Invocation {
        agent: &profile.agent,
        session,
        effort: profile.effort.as_deref(),
        by_person: turn.by_person,
        repos: task.order.repos.iter().map(|repo| repo.path.as_path()).collect(),
        has_codex_config: has(".codex"),
        has_gemini_config: has(".gemini") || has(".env"),
        worktrees: trees.map(|tree| tree.worktree.as_path()).collect(),
        attachments: attachments_dir(task),
        run_dir,
    };
    invocation.apply(launch);
    Ok(())
}
