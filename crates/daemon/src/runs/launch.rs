//! Starting a host, and telling it what to run.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use inspan_agents::claude;
use inspan_config::Config;
use inspan_core::allow::Allowed;
use inspan_core::{
    AgentKind, Message, Observation, ProcessId, Refusal, Run, RunId, RunNews, Task, Turn, Work,
};
use inspan_protocol::host::{self, Driver, Launch, Letter};
use inspan_sys::{At, faults, process};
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
    environment.set("PWD", cwd);
    environment.set("INSPAN_RUN", run.id.to_string());
    environment.set("INSPAN_BASE_SHA", tree.base_commit.as_str());
    environment.set("INSPAN_PORT", workspace.port.to_string());
    environment.set("INSPAN_WORKSPACE", &workspace.dir);
    environment.set("INSPAN_REPO", &source.path);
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
    };
    run.turn().map(|turn| add_agent(&mut launch, &config, task, turn)).transpose()?;
    Ok(launch)
}

fn attachments_dir(task: &Task) -> Option<&Path> {
    task.order.attachments.first()?.parent()
}

fn add_agent(
    launch: &mut Launch,
    config: &Config,
    task: &Task,
    turn: &Turn,
) -> Result<(), Refusal> {
    let (profile, settings) = (config.profile(&turn.agent)?, &task.settings);
    // The ceiling may have come down since the run was planned.
    let mode = turn.mode.min(config.policy.max_mode);
    launch.argv.clone_from(&profile.command);
    launch.stall_after = Some(config.policy.stall_after);
    launch.messages = offered(task, turn)
        .map(|it| Letter { id: it.id.on_wire(), text: it.text.to_string() })
        .collect();
    let commands = settings.checks.iter().map(|check| check.command.clone()).collect();
    launch.allowed = Allowed { patterns: settings.allow.clone(), commands };
    if let Some(cut) = turn.after {
        launch.environment.set("INSPAN_CUT", cut.as_str());
    }
    launch.driver = match profile.kind {
        AgentKind::Command => Driver::Command,
        AgentKind::Claude => {
            let trees = task.workspace.iter().flat_map(|workspace| &workspace.trees);
            let directories =
                trees.map(|tree| tree.worktree.as_path()).chain(attachments_dir(task)).collect();
            let (model, resumes) = (settings.model.as_deref(), turn.resumes.as_deref());
            claude::Invocation { mode, model, resumes, directories }
                .apply(&mut launch.argv, &mut launch.environment);
            Driver::Claude { mode, resumes: resumes.is_some() }
        }
    };
    Ok(())
}
