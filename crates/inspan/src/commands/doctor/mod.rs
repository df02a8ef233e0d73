//! `doctor`.

mod agent;
mod sandbox;

use std::collections::BTreeSet;

use inspan_agents::PROGRAMS;
use inspan_config::{Config, Pool};
use inspan_core::{UserError, text};
use inspan_daemon::{CommittedFiles, WorkerProbeResult};
use inspan_protocol::api::{ActionResult, AdoptOrphanRequest, DaemonStatus, Orphan, RepoQuery};
use inspan_protocol::view::TaskRow;
use itertools::Itertools;
use serde::Serialize;

use super::disk_usage;
use crate::client::url;
use crate::printer::{ATTENTION, BAD, DIM, GOOD, PLAIN, paint};
use crate::{Context, Exit, ExitResult};

#[derive(Serialize)]
struct Report {
    ok: bool,
    checks: Vec<CheckResult>,
    #[serde(rename = "strays")]
    orphans: Vec<Orphan>,
    space: Vec<disk_usage::SpaceUsage>,
}

#[derive(Serialize)]
struct CheckResult {
    name: String,
    status: Status,
    detail: String,
    remedy: Option<String>,
    /// A built-in agent that is neither installed nor needed. These share one line.
    #[serde(skip)]
    unused_agent: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    Warning,
    Error,
}

type DetailOrError = Result<String, UserError>;

pub(super) async fn doctor(adopt: bool, cx: &Context) -> ExitResult {
    let home = &cx.client.home;
    let mut checks = vec![check_result("git", cx.git().version(), Status::Error)];

    let config = cx.config();
    let note = if home.config().exists() { "" } else { " (none yet; the defaults apply)" };
    let read = config.clone().map(|_| format!("{}{note}", home.config().display()));
    checks.push(check_result("config", read.map_err(UserError::from), Status::Error));
    let here = cx.repo(None).ok();
    if let Some((repo, dir)) = &here
        && let Some(base) = cx.git().branch_at(dir)?
    {
        let section = repo.source(&base).and_then(|_| {
            CommittedFiles { repo: repo.clone(), commit: repo.base_tip(&base)? }.section()
        });
        checks.push(check_result(
            "repository",
            section.map(|_| format!("{base} in {}", repo.path.display())),
            Status::Error,
        ));
    }

    let config = config.unwrap_or_default();
    checks.push(sandbox::check(&config, here.as_ref().map(|(repo, _)| repo.path.as_path()), cx));
    checks.extend(agents(&config, cx).await);
    for (name, pool) in &config.pools {
        checks.extend(workers(name, pool, &config, cx).await);
    }

    let store = match home.database() {
        database if database.exists() => super::db::check(&database),
        _ => Ok("none yet".to_owned()),
    };
    let is_store_ok = store.is_ok();
    checks.push(check_result("store", store, Status::Error));
    let mut orphans = Vec::new();
    if is_store_ok {
        let status = cx.client.get::<DaemonStatus>("/v1/daemon").await;
        let notify_errors = status.iter().flat_map(|status| status.notify_errors.clone());
        checks
            .extend(notify_errors.map(|error| check_result("notify", Err(error), Status::Warning)));
        let daemon = status.and_then(daemon);
        if daemon.is_ok() {
            let query = RepoQuery { repo: here.map(|(repo, _)| repo.path) };
            orphans = cx.client.get(&url("/v1/strays", query)).await?;
        }
        checks.push(check_result("daemon", daemon, Status::Error));
    }
    for orphan in &orphans {
        checks.push(check_result("stray", check_orphan(orphan, adopt, cx).await, Status::Warning));
    }

    let ok = checks.iter().all(|result| result.status != Status::Error);
    let space = disk_usage::parts(home);
    checks.push(check_result("space", Ok(disk_usage::summary(home, &space)), Status::Warning));
    cx.out.data(&Report { ok, checks, orphans, space }, describe);
    Ok(if ok { Exit::Success } else { Exit::Failure })
}

fn describe(report: &Report) -> String {
    let checks = report.checks.iter().filter(|check| check.unused_agent.is_none()).map(line);
    let parts =
        disk_usage::lines(&report.space).map(|part| format!("{:22}{}", "", paint(DIM, part)));
    let unused = report.checks.iter().filter_map(|check| check.unused_agent.as_ref()).join(", ");
    let unused = (!unused.is_empty())
        .then(|| paint(DIM, format!("These agents are not installed, and not needed: {unused}.")));
    checks.chain(parts).chain(unused).join("\n")
}

fn check_result(name: &str, checked: DetailOrError, severity: Status) -> CheckResult {
    let name = name.to_owned();
    match checked {
        Ok(detail) => {
            CheckResult { name, status: Status::Ok, detail, remedy: None, unused_agent: None }
        }
        Err(error) => CheckResult {
            name,
            status: severity,
            detail: error.message,
            remedy: Some(error.remedy),
            unused_agent: None,
        },
    }
}

fn line(result: &CheckResult) -> String {
    let status = match result.status {
        Status::Ok => paint(GOOD, "ok     "),
        Status::Warning => paint(ATTENTION, "warning"),
        Status::Error => paint(BAD, "error  "),
    };
    let remedy = result.remedy.iter().map(|remedy| format!("\n{:24}{}", "", paint(DIM, remedy)));
    let text = format!("{:<14} {}", result.name, text::one_line(&result.detail));
    format!("{status}  {}{}", paint(PLAIN, text), remedy.collect::<String>())
}

/// A broken agent is an error only if it is the default agent and there is no pool to run it.
/// Otherwise it is a warning.
async fn agents(config: &Config, cx: &Context) -> Vec<CheckResult> {
    let only_built_in = config.agents.len() == PROGRAMS.len();
    let path = cx.client.environment.get("PATH");
    let usual = config.usual_agent(path);
    let needed = match &usual {
        Ok(usual) => Some(usual.clone()),
        // If no agent is installed or configured, report one of them as the error.
        Err(_) => only_built_in.then(|| PROGRAMS[0].info.name.to_owned()),
    };
    let installed = config.installed_agents(path);
    let mut results = Vec::new();
    for (name, profile) in &config.agents {
        let is_needed = needed.as_ref() == Some(name) && config.pools.is_empty();
        let (checked, severity) = match agent::check(profile, cx).await {
            Ok(checked) => (checked, Status::Warning),
            Err(error) => (Err(error), if is_needed { Status::Error } else { Status::Warning }),
        };
        let is_unused = !is_needed
            && !installed.contains(&name.as_str())
            && PROGRAMS.iter().any(|program| program.info.name == name);
        results.push(CheckResult {
            unused_agent: is_unused.then(|| name.clone()),
            ..check_result(&format!("agent {name}"), checked, severity)
        });
    }
    if !only_built_in && usual.is_err() {
        results.push(check_result("default agent", usual, Status::Warning));
    }
    results
}

async fn workers(name: &str, pool: &Pool, config: &Config, cx: &Context) -> Vec<CheckResult> {
    let known = config.agents.values().filter(|profile| profile.agent.program.is_some());
    let programs = BTreeSet::from_iter(known.map(|profile| profile.command[0].clone()));
    let probed =
        inspan_daemon::probe(pool, &cx.client.environment, &Vec::from_iter(programs)).await;
    let summary =
        probed.as_ref().map(|all| text::count(all.len(), "worker")).map_err(UserError::clone);
    let mut probed = probed.unwrap_or_default();
    let open: Vec<TaskRow> = cx.client.get("/v1/tasks").await.unwrap_or_default();
    for task in open.into_iter().filter(|task| task.pool.as_deref() == Some(name)) {
        if let Some(worker) =
            task.worker.filter(|worker| probed.iter().all(|up| up.worker != *worker))
        {
            let cause = format!("it is down, drained or ruled out, and task {} is there", task.id);
            let found = Err(UserError::failure(cause, "see `nomad node status`"));
            probed.push(WorkerProbeResult { worker, found });
        }
    }
    let each = probed
        .into_iter()
        .map(|probe| check_result(&format!("worker {}", probe.worker), probe.found, Status::Error));
    [check_result(&format!("pool {name}"), summary, Status::Error)]
        .into_iter()
        .chain(each)
        .collect()
}

fn daemon(status: DaemonStatus) -> DetailOrError {
    status.store_error.map_or(Ok(format!("pid {}, version {}", status.pid, status.version)), Err)
}

async fn check_orphan(orphan: &Orphan, adopt: bool, cx: &Context) -> DetailOrError {
    let branch = orphan.branch.iter().map(|branch| format!("the branch {branch}"));
    let worktree = orphan.worktree.iter().map(|path| format!("the worktree {}", path.display()));
    let what = format!("{} of {}", branch.chain(worktree).join(" and "), orphan.repo.display());
    if !adopt {
        let remedy =
            "`inspan doctor --adopt` makes it a paused task, to resume or to cancel and clean";
        return Err(UserError::failure(format!("no task owns {what}"), remedy));
    }
    let adoption = AdoptOrphanRequest {
        stray: orphan.clone(),
        environment: Some(cx.client.environment.clone()),
    };
    let acted: ActionResult = cx.client.post("/v1/strays", adoption).await?;
    Ok(acted
        .tasks
        .iter()
        .map(|task| format!("task {}, paused, now owns {what}", task.row.id))
        .collect())
}
