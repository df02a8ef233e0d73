//! Many tasks at once: starting, ending their turns, landing, and being listed.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::fixture::BenchFixture;
use super::report::{Figure, Target, growth, median, row};
use super::resource_usage::{sync_disk, timed};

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
        medians(REPEATS, || start_and_end(BenchFixture::confined(inspan, 100)?, 50))?;
    let [few_start, _, few_ended, ..] =
        medians(REPEATS, || start_and_end(BenchFixture::confined(inspan, 100)?, 5))?;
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

fn start_and_end(mut fixture: BenchFixture, count: usize) -> Result<[Duration; 5]> {
    fixture.daemon().and_then(|_| sync_disk())?;
    let start = timed(|| fixture.start_many(count, ""))?;
    let floor = floor_in_turn(&fixture, count)?;
    // Until its files are older than its index, git reads them all to tell their status.
    std::thread::sleep(Duration::from_secs(1));
    let status_of =
        |n| fixture.run_quietly("git", &["-C", &format!("../floor/floor-{n}"), "status"]);
    (0..count).try_for_each(status_of).and_then(|()| sync_disk())?;
    let status = timed(|| (0..count).try_for_each(status_of))?;

    let mut follower = fixture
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
    fixture.release();
    let ended = await_all("run_ended")? - released;
    let asked = await_all("ask_opened")? - released;
    follower.kill().and_then(|()| follower.wait())?;
    Ok([start, floor, ended, asked, status])
}

fn add_one_by_one(inspan: &Path, count: usize) -> Result<[Duration; 2]> {
    let fixture = BenchFixture::confined(inspan, 100)?;
    fixture.daemon().and_then(|_| sync_disk())?;
    let add = || (0..count).try_for_each(|_| fixture.run_quietly("inspan", &["add", "a task"]));
    let ours = timed(|| add().and_then(|()| fixture.await_starts(count)))?;
    Ok([ours, floor_in_turn(&fixture, count)?])
}

/// The baseline for `count` tasks that have just started.
fn floor_in_turn(fixture: &BenchFixture, count: usize) -> Result<Duration> {
    fixture.hosts(count).and_then(|_| sync_disk())?;
    let mut agents = Vec::new();
    let time = timed(|| {
        (0..count)
            .try_for_each(|n| fixture.floor(&format!("floor-{n}")).map(|agent| agents.push(agent)))
    })?;
    for mut agent in agents {
        agent.kill().and_then(|()| agent.wait())?;
    }
    Ok(time)
}

/// Each has passed its check on the old base, and all are approved at once.
fn land(inspan: &Path, count: usize) -> Result<[Duration; 2]> {
    let mut fixture = BenchFixture::new(inspan, 100, "check_slots = 20")?;
    fixture.start_many(count, "--check 'sleep 2'")?;
    fixture.release();
    let ids = (1..=count).map(|id| id.to_string()).collect::<Vec<_>>().join(" ");
    fixture.try_sh(&format!("inspan wait {ids}")).ends(3);
    fixture.configure("");
    fixture.daemon().and_then(|_| sync_disk())?;
    let landed = timed(|| {
        fixture.run_quietly("sh", &["-c", &format!("inspan approve {ids} && inspan wait {ids}")])
    })?;
    anyhow::ensure!(fixture.landed().len() == count + 1, "not every task has landed");
    Ok([landed, timed(|| fixture.run_quietly("sh", &["-c", "sleep 2"]))? * count.try_into()?])
}

fn list(inspan: &Path, open: usize, total: u32) -> Result<[Figure; 2]> {
    let fixture = BenchFixture::new(inspan, 100, "")?;
    fixture.reaches(fixture.add("touch landed", "--agent script --auto-land --check true"), "done");
    fixture.start_many(open, "")?;
    fixture.copy_tasks([1, 1], total).and_then(|()| sync_disk())?;
    medians(201, || {
        Ok([
            timed(|| fixture.run_quietly("inspan", &["list"]))?,
            timed(|| fixture.run_quietly("git", &["--version"]))?,
        ])
    })
}
