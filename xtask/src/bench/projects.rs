//! Real projects: what the sandbox costs their checks, and what a warm workspace saves.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use inspan_setup::{Directory, LockFiles, detect, propose_check};
use inspan_testkit::Sandbox;
use inspan_testkit::projects::{JAVASCRIPT, PYTHON, Project, RUST};
use jiff::Timestamp;
use serde_json::Value;

use super::cost::{sync_disk, timed};
use super::report::{Target, median, row};

const REPEATS: usize = 5;

pub(super) fn run(inspan: &Path) -> Result<()> {
    let fetched = crate::projects::fetch()?;
    for project in [PYTHON, JAVASCRIPT, RUST] {
        let sandbox = Sandbox::new(inspan);
        sandbox.add_projects(&fetched, &[project]);
        measure(&sandbox, project)?;
    }
    Ok(())
}

/// Alternates a confined task, an unconfined one and a cold script. The first round is not counted:
/// it fills the package caches and the snapshot.
fn measure(sandbox: &Sandbox, Project { name, .. }: Project) -> Result<()> {
    let repo = sandbox.path(name);
    let setup = detect(&Directory(&repo), LockFiles::Keep).context("no setup was detected")?;
    let check = propose_check(&Directory(&repo)).context("no check was proposed")?;
    sandbox.write("setup.sh", setup);
    let task = |config: &str| {
        sandbox.configure(config);
        sync_disk()?;
        let mut task = Value::Null;
        let whole = timed(|| {
            let id = sandbox.add("echo x >made", &format!("--repo $ROOT/{name} --check '{check}'"));
            task = sandbox.reaches(id, "needs_you");
            Ok(())
        })?;
        anyhow::ensure!(task["asks"][0]["kind"] == "approval", "the check failed: {task:#}");
        anyhow::Ok((whole, time_of_last_run(&task)?))
    };
    let mut warm = vec![];
    let mut cold = vec![];
    let mut confined = vec![];
    let mut unconfined = vec![];
    for round in 0..=REPEATS {
        let (whole, in_sandbox) = task("sandbox_caches = []")?;
        let (_, outside) = task("sandbox = false")?;
        sync_disk()?;
        let by_hand = format!(
            "git -C $ROOT/{name} worktree add -q $ROOT/cold-{round}; cd $ROOT/cold-{round}
             sh $ROOT/setup.sh; PATH=$PWD/.venv/bin:$PATH; {check}"
        );
        let floor = timed(|| {
            sandbox.sh(&by_hand);
            Ok(())
        })?;
        if round > 0 {
            warm.push(whole);
            cold.push(floor);
            confined.push(in_sandbox);
            unconfined.push(outside);
        }
    }
    let beside = Some(("unconfined", median(unconfined)));
    row(&format!("`{check}` in {name}, confined"), median(confined), beside, Target::Ratio(1.1));
    let beside = Some(("a new worktree, setup and check", median(cold)));
    let work = format!("A later task in {name}, from `add` to a green check");
    row(&work, median(warm), beside, Target::Ratio(0.25));
    Ok(())
}

fn time_of_last_run(task: &Value) -> Result<Duration> {
    let run = task["runs"].as_array().and_then(|runs| runs.last()).context("it had no run")?;
    let time = |key: &str| run[key].as_str().unwrap_or_default().parse::<Timestamp>();
    Ok(time("ended_at")?.duration_since(time("started_at")?).unsigned_abs())
}
