//! What live runs cost: wakeups, memory, and the time to adopt them after a restart.

use std::fs::read_link;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use inspan_sys::process;
use inspan_sys::run_processes::RunProcesses;
use inspan_testkit::TIMEOUT;

use super::fixture::BenchFixture;
use super::report::{Figure, Target, median, row};
use super::resource_usage::{anonymous_memory, pss, sync_disk, wakeups};

/// The kernel's own limits, which are the lowest in common use.
const START: &str = "ulimit -Sn 1024 && ulimit -Hn 4096 && exec inspan daemon start";

pub(super) fn run(inspan: &Path) -> Result<()> {
    memory_and_wakeups(inspan)?;
    restarts(inspan)
}

fn memory_and_wakeups(inspan: &Path) -> Result<()> {
    let fixture = BenchFixture::confined(inspan, 3)?;
    let daemon = fixture.daemon()?;
    fixture.start_many(100, "")?;
    let hosts = fixture.hosts(100)?;
    let all = with_descendants(daemon)?;
    let idle = Figure::PerSecond(wakeups(&all));
    let most = Target::AtMost(Figure::PerSecond(1.0));
    row("Wakeups: the daemon, and 100 idle runs with their sandboxes", idle, None, most);

    let program = fixture.path("bin/inspan").canonicalize()?;
    let is_inspan =
        |pid: &u32| read_link(format!("/proc/{pid}/exe")).is_ok_and(|exe| exe == program);
    let mut sandboxes = all;
    sandboxes.retain(|pid| is_inspan(pid) && *pid != daemon && !hosts.contains(pid));
    let each = |pids: &[u32]| Figure::Bytes(pss(pids) / 100.0);
    let at_most = |mebibytes| Target::AtMost(Figure::mebibytes(mebibytes));
    let own = Figure::Bytes(pss(&[daemon]));
    row("Memory: the daemon, with 100 live runs", own, None, at_most(13.4));
    let data = Figure::Bytes(anonymous_memory(daemon));
    row("Memory: of that, all but the pages of its program", data, None, Target::None);
    row("Memory: each headless host, of 100", each(&hosts), None, at_most(0.63));
    row("Memory: each run's sandbox, with one command", each(&sandboxes), None, Target::None);
    Ok(())
}

fn with_descendants(pid: u32) -> Result<Vec<u32>> {
    let id = process::identify(pid)?.context("the daemon has exited")?;
    let found = RunProcesses::default().with_process(&id).find()?;
    Ok(found.iter().map(|process| process.pid).collect())
}

fn restarts(inspan: &Path) -> Result<()> {
    let fixture = BenchFixture::new(inspan, 3, "")?;
    fixture.sh(START);
    fixture.start_many(100, "").and_then(|()| fixture.hosts(100))?;
    let hundred = restart(&fixture, 100)?;
    fixture.start_many(900, "").and_then(|()| fixture.hosts(1_000))?;
    let thousand = restart(&fixture, 1_000)?;
    row(
        "Restart and adopt 1000 live runs, on default file limits",
        thousand,
        Some(("100 of them", hundred)),
        Target::Ratio(12.0),
    );
    let own = Figure::Bytes(pss(&[fixture.daemon()?]));
    row("Memory: the daemon, with those 1000", own, None, Target::None);
    Ok(())
}

/// From the daemon's death until the next one is connected to every host.
fn restart(fixture: &BenchFixture, runs: usize) -> Result<Figure> {
    let once = |_| {
        fixture.kill_daemon();
        sync_disk()?;
        let start = Instant::now();
        fixture.sh(START);
        while fixture.json("daemon status")["followed_runs"] != runs {
            ensure!(start.elapsed() < TIMEOUT, "not every run was adopted");
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(start.elapsed())
    };
    Ok(median((0..5).map(once).collect::<Result<_>>()?))
}
