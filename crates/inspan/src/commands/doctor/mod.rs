//! `doctor`.

mod agent;
mod sandbox;

use std::collections::BTreeSet;

use hyper::Method;
use inspan_config::{Config, Pool};
use inspan_core::{Program, Refusal, text};
use inspan_daemon::{Committed, Probed};
use inspan_protocol::api::{Acted, Adoption, DaemonStatus, RepoQuery, Stray};
use inspan_protocol::view::TaskRow;
use serde::Serialize;

use crate::client::url;
use crate::out::{ATTENTION, BAD, DIM, GOOD, PLAIN, paint};
use crate::{Context, Exit, Outcome};

#[derive(Serialize)]
struct Report {
    ok: bool,
    checks: Vec<Finding>,
    strays: Vec<Stray>,
}

#[derive(Serialize)]
struct Finding {
    name: String,
    status: Status,
    detail: String,
    remedy: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    Warning,
    Error,
}

type Checked = Result<String, Refusal>;

pub(super) async fn doctor(adopt: bool, cx: &Context) -> Outcome {
    let home = &cx.client.home;
    let mut checks = vec![finding("git", cx.git().version(), Status::Error)];

    let config = cx.config();
    let absent = if home.config().exists() { "" } else { " (none yet; the defaults apply)" };
    let read = config.clone().map(|_| format!("{}{absent}", home.config().display()));
    checks.push(finding("config", read.map_err(Refusal::from), Status::Error));
    let here = cx.repo(None).ok();
    if let Some((repo, dir)) = &here
        && let Some(base) = cx.git().branch_at(dir)?
    {
        let own = repo.source(&base).and_then(|_| {
            Committed { repo: repo.clone(), commit: repo.base_tip(&base)? }.section()
        });
        checks.push(finding(
            "repository",
            own.map(|_| format!("{base} in {}", repo.path.display())),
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
    let store_is_sound = store.is_ok();
    checks.push(finding("store", store, Status::Error));
    let mut strays = Vec::new();
    if store_is_sound {
        let daemon = daemon(cx).await;
        if daemon.is_ok() {
            let query = RepoQuery { repo: here.map(|(repo, _)| repo.path) };
            strays = cx.client.get(&url("/v1/strays", query)).await?;
        }
        checks.push(finding("daemon", daemon, Status::Error));
    }
    for stray in &strays {
        checks.push(finding("stray", deal_with(stray, adopt, cx).await, Status::Warning));
    }

    let ok = checks.iter().all(|finding| finding.status != Status::Error);
    cx.out.data(&Report { ok, checks, strays }, |report| {
        report.checks.iter().map(line).collect::<Vec<_>>().join("\n")
    });
    Ok(if ok { Exit::Success } else { Exit::Failure })
}

fn finding(name: &str, checked: Checked, gravity: Status) -> Finding {
    let name = name.to_owned();
    match checked {
        Ok(detail) => Finding { name, status: Status::Ok, detail, remedy: None },
        Err(refusal) => {
            Finding { name, status: gravity, detail: refusal.message, remedy: Some(refusal.remedy) }
        }
    }
}

fn line(finding: &Finding) -> String {
    let status = match finding.status {
        Status::Ok => paint(GOOD, "ok     "),
        Status::Warning => paint(ATTENTION, "warning"),
        Status::Error => paint(BAD, "error  "),
    };
    let remedy = finding.remedy.iter().map(|remedy| format!("\n{:24}{}", "", paint(DIM, remedy)));
    let said = format!("{:<14} {}", finding.name, text::one_line(&finding.detail));
    format!("{status}  {}{}", paint(PLAIN, said), remedy.collect::<String>())
}

/// A fault is an error only in the agent that a task would get, and only if no pool could run it.
async fn agents(config: &Config, cx: &Context) -> Vec<Finding> {
    let only_built_in = config.agents.len() == Program::WORDS.len();
    let needed = match config.usual_agent(cx.client.environment.get("PATH")) {
        Ok(usual) => Some(usual),
        // With none installed and none of the user's own, one must stand for them all.
        Err(_) => only_built_in.then(|| Program::Claude.as_str().to_owned()),
    };
    let mut findings = Vec::new();
    for (name, profile) in &config.agents {
        let is_needed = needed.as_ref() == Some(name) && config.pools.is_empty();
        let gravity = if is_needed { Status::Error } else { Status::Warning };
        findings.push(finding(&format!("agent {name}"), agent::check(profile, cx).await, gravity));
    }
    findings
}

async fn workers(name: &str, pool: &Pool, config: &Config, cx: &Context) -> Vec<Finding> {
    let known = config.agents.values().filter(|profile| profile.agent.program.is_some());
    let programs = BTreeSet::from_iter(known.map(|profile| profile.command[0].clone()));
    let probed =
        inspan_daemon::probe(pool, &cx.client.environment, &Vec::from_iter(programs)).await;
    let summary =
        probed.as_ref().map(|all| text::count(all.len(), "worker")).map_err(Refusal::clone);
    let mut probed = probed.unwrap_or_default();
    let open: Vec<TaskRow> = cx.client.get("/v1/tasks").await.unwrap_or_default();
    for task in open.into_iter().filter(|task| task.pool.as_deref() == Some(name)) {
        if let Some(worker) = task.worker.filter(|it| probed.iter().all(|up| up.worker != *it)) {
            let cause = format!("it is down, drained or ruled out, and task {} is there", task.id);
            let found = Err(Refusal::failure(cause, "see `nomad node status`"));
            probed.push(Probed { worker, found });
        }
    }
    let each = probed
        .into_iter()
        .map(|it| finding(&format!("worker {}", it.worker), it.found, Status::Error));
    [finding(&format!("pool {name}"), summary, Status::Error)].into_iter().chain(each).collect()
}

async fn daemon(cx: &Context) -> Checked {
    let status: DaemonStatus = cx.client.get("/v1/daemon").await?;
    status.store_error.map_or(Ok(format!("pid {}, version {}", status.pid, status.version)), Err)
}

async fn deal_with(stray: &Stray, adopt: bool, cx: &Context) -> Checked {
    let branch = stray.branch.iter().map(|branch| format!("the branch {branch}"));
    let worktree = stray.worktree.iter().map(|path| format!("the worktree {}", path.display()));
    let what = format!(
        "{} of {}",
        branch.chain(worktree).collect::<Vec<_>>().join(" and "),
        stray.repo.display()
    );
    if !adopt {
        let remedy =
            "`inspan doctor --adopt` makes it a paused task, to resume or to cancel and clean";
        return Err(Refusal::failure(format!("no task owns {what}"), remedy));
    }
    let adoption =
        Adoption { stray: stray.clone(), environment: Some(cx.client.environment.clone()) };
    let acted: Acted = cx.client.send(Method::POST, "/v1/strays", adoption).await?;
    Ok(acted
        .tasks
        .iter()
        .map(|task| format!("task {}, paused, now owns {what}", task.row.id))
        .collect())
}
