//! Many tasks at once: starting, ending their turns, landing, and being listed.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::cost::{sync_disk, timed};
use super::report::{Figure, Target, growth, median, row};
use super::rig::Rig;

const REPEATS: usize = 3;

/// The medians of what each repeat returns.
pub(super) fn medians<const N: usize>(
    repeats: usize,
    mut once: impl FnMut() -> Result<[Duration; N]>,
) -> Result<[Figure; N]> {
    let all = (0..repeats).map(|_| once()).collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|index| median(all.iter().map(|times| times[index]).collect())))
}

pub(super) fn run(inspan: &Path) -> Result<()> {
    let [start, floor, ended, asked, status] =
        medians(REPEATS, || start_and_end(Rig::confined(inspan, 100)?, 50))?;
    let [few_start, _, few_ended, ..] =
        medians(REPEATS, || start_and_end(Rig::confined(inspan, 100)?, 5))?;
    let [one_by_one, its_floor] = medians(REPEATS, || add_one_by_one(inspan, 50))?;
    let [floor, its_floor] =
        [floor, its_floor].map(|time| Some(("50 of that floor in turn", time)));
    let status = Some(("50 of `git status` in turn", status));
    row("Start 50 tasks, with `add --batch`", start, floor, Target::Ratio(1.0));
    row("The same, with 50 of `add`", one_by_one, its_floor, Target::Ratio(0.8));
    row("50 turns end at once, until all show it", ended, status, Target::Ratio(3.0));
    row(
        "The same, until all are committed and ask for approval",
        asked,
        status,
        Target::Ratio(4.0),
    );
    growth("start 50 tasks", start, few_start);
    growth("50 turns end", ended, few_ended);

    let [landed, checks] = medians(3, || land(inspan, 20))?;
    let [few, _] = medians(3, || land(inspan, 2))?;
    row(
        "Land 20 ready tasks, 2 s check",
        landed,
        Some(("20 checks in turn", checks)),
        Target::Ratio(0.2),
    );
    growth("land 20 tasks", landed, few);

    let [listed, version] = list(inspan, 50, 100_000)?;
    let [few, _] = list(inspan, 5, 10_000)?;
    row(
        "`list` with 50 open of 100000 tasks",
        listed,
        Some(("`git --version`", version)),
        Target::Ratio(3.0),
    );
    growth("`list`", listed, few);
    Ok(())
}

fn start_and_end(mut rig: Rig, count: usize) -> Result<[Duration; 5]> {
    rig.daemon().and_then(|_| sync_disk())?;
    let start = timed(|| rig.start_many(count, ""))?;
    let floor = floor_in_turn(&rig, count)?;
    // Until its files are older than its index, git reads them all to tell their status.
    std::thread::sleep(Duration::from_secs(1));
    let status_of = |n| rig.run_quietly("git", &["-C", &format!("../floor/floor-{n}"), "status"]);
    (0..count).try_for_each(status_of).and_then(|()| sync_disk())?;
    let status = timed(|| (0..count).try_for_each(status_of))?;

    let mut follower = rig
        .command("inspan")
        .args(["events", "--follow", "--json"])
        .stdout(Stdio::piped())
        .spawn()?;
    let mut events = BufReader::new(follower.stdout.take().context("no pipe")?).lines();
    let mut seen: BTreeMap<String, usize> = BTreeMap::new();
    let mut await_all = |kind: &str| -> Result<Instant> {
        while seen.get(kind) < Some(&count) {
            let event: serde_json::Value =
                serde_json::from_str(&events.next().context("no more events")??)?;
            *seen.entry(event["type"].as_str().unwrap_or_default().to_owned()).or_default() += 1;
        }
        Ok(Instant::now())
    };
    await_all("run_started")?;
    let released = Instant::now();
    rig.release();
    let ended = await_all("run_ended")? - released;
    let asked = await_all("ask_opened")? - released;
    follower.kill().and_then(|()| follower.wait())?;
    Ok([start, floor, ended, asked, status])
}

fn add_one_by_one(inspan: &Path, count: usize) -> Result<[Duration; 2]> {
    let rig = Rig::confined(inspan, 100)?;
    rig.daemon().and_then(|_| sync_disk())?;
    let add = || (0..count).try_for_each(|_| rig.run_quietly("inspan", &["add", "a task"]));
    let ours = timed(|| add().and_then(|()| rig.await_starts(count)))?;
    Ok([ours, floor_in_turn(&rig, count)?])
}

/// The baseline for `count` tasks that have just started.
fn floor_in_turn(rig: &Rig, count: usize) -> Result<Duration> {
    rig.hosts(count).and_then(|_| sync_disk())?;
    let mut agents = Vec::new();
    let time = timed(|| {
        (0..count)
            .try_for_each(|n| rig.floor(&format!("floor-{n}")).map(|agent| agents.push(agent)))
    })?;
    for mut agent in agents {
        agent.kill().and_then(|()| agent.wait())?;
    }
    Ok(time)
}

/// Each has passed its check on the old base, and all are approved at once.
fn land(inspan: &Path, count: usize) -> Result<[Duration; 2]> {
    let mut rig = Rig::new(inspan, 100, "check_slots = 20")?;
    rig.start_many(count, "--check 'sleep 2'")?;
    rig.release();
    let ids = (1..=count).map(|id| id.to_string()).collect::<Vec<_>>().join(" ");
    rig.try_sh(&format!("inspan wait {ids}")).ends(3);
    rig.configure("");
    rig.daemon().and_then(|_| sync_disk())?;
    let landed = timed(|| {
        rig.run_quietly("sh", &["-c", &format!("inspan approve {ids} && inspan wait {ids}")])
    })?;
    anyhow::ensure!(rig.landed().len() == count + 1, "not every task has landed");
    Ok([landed, timed(|| rig.run_quietly("sh", &["-c", "sleep 2"]))? * count.try_into()?])
}

fn list(inspan: &Path, open: usize, total: u32) -> Result<[Figure; 2]> {
    let rig = Rig::new(inspan, 100, "")?;
    rig.reaches(rig.add("touch landed", "--agent script --auto-land --check true"), "done");
    rig.start_many(open, "")?;
    rig.copy_tasks([1, 1], total).and_then(|()| sync_disk())?;
    medians(201, || {
        Ok([
            timed(|| rig.run_quietly("inspan", &["list"]))?,
            timed(|| rig.run_quietly("git", &["--version"]))?,
        ])
    })
}
