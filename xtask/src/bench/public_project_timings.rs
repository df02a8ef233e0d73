//! Real projects: what the sandbox costs their checks, and what a warm workspace saves.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use inspan_setup::{Directory, LockFilePolicy, detect, propose_check};
use inspan_sys::files;
use inspan_testkit::TestHome;
use inspan_testkit::public_projects::{JAVASCRIPT, PYTHON, Project, RUST};
use jiff::Timestamp;
use serde_json::Value;

use super::report::{Target, median, row};
use super::resource_usage::{sync_disk, timed};

const REPEATS: usize = 3;

pub(super) fn run(inspan: &Path) -> Result<()> {
    let fetched = crate::public_projects::fetch()?;
    for project in [PYTHON, JAVASCRIPT, RUST] {
        let home = TestHome::new(inspan);
        home.add_projects(&fetched, &[project]);
        measure(&home, project)?;
    }
    Ok(())
}

/// Alternates a confined task, an unconfined one, a cold script and worktrunk. The first round is not
/// counted: it fills the package caches and the snapshot.
fn measure(home: &TestHome, Project { name, .. }: Project) -> Result<()> {
    let repo = home.path(name);
    let setup = detect(&Directory(&repo), LockFilePolicy::Keep).context("no setup was detected")?;
    let check = propose_check(&Directory(&repo)).context("no check was proposed")?;
    home.write("setup.sh", setup);
    let has_worktrunk = set_up_worktrunk(home, name);
    let task = |config: &str| {
        home.configure(config);
        sync_disk()?;
        let mut task = Value::Null;
        let whole = timed(|| {
            let id = home.add("echo x >made", &format!("--repo $ROOT/{name} --check '{check}'"));
            task = home.reaches(id, "needs_you");
            Ok(())
        })?;
        anyhow::ensure!(task["asks"][0]["kind"] == "approval", "the check failed: {task:#}");
        anyhow::Ok((whole, time_of_last_run(&task)?))
    };
    let mut warm = vec![];
    let mut cold = vec![];
    let mut peer = vec![];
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
            home.sh(&by_hand);
            Ok(())
        })?;
        let peer_time = has_worktrunk.then(|| with_worktrunk(home, name, check, round));
        if round > 0 {
            peer.extend(peer_time.transpose()?);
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
    let warm = median(warm);
    row(&work, warm, beside, Target::Ratio(0.25));
    if has_worktrunk {
        row(&format!("The same in {name}"), warm, Some(("worktrunk", median(peer))), Target::None);
    }
    Ok(())
}

/// Returns whether worktrunk is installed. It copies from a checkout that has been set up, so it
/// gets a clone of its own.
fn set_up_worktrunk(home: &TestHome, name: &str) -> bool {
    let Some(program) = files::find_program("wt", std::env::var_os("PATH").as_deref()) else {
        return false;
    };
    home.link("wt", &program);
    home.sh(&format!("git clone -q $ROOT/{name} $ROOT/peer; cd $ROOT/peer; sh $ROOT/setup.sh"));
    true
}

/// As its manual advises: ignored files are copied, but a virtual environment is made again, because
/// a copy would test the checkout that it came from.
fn with_worktrunk(home: &TestHome, name: &str, check: &str, round: usize) -> Result<Duration> {
    let prepare = if name == PYTHON.name { "sh $ROOT/setup.sh" } else { "wt step copy-ignored" };
    let script = format!(
        "cd $ROOT/peer; wt switch --create --no-cd task-{round}; cd $ROOT/peer.task-{round}
         {prepare}; PATH=$PWD/.venv/bin:$PATH; {check}"
    );
    sync_disk()?;
    timed(|| {
        home.sh(&script);
        Ok(())
    })
}

fn time_of_last_run(task: &Value) -> Result<Duration> {
    let run = task["runs"].as_array().and_then(|runs| runs.last()).context("it had no run")?;
    let time = |key: &str| run[key].as_str().unwrap_or_default().parse::<Timestamp>();
    Ok(time("ended_at")?.duration_since(time("started_at")?).unsigned_abs())
}
