//! What live runs cost: wakeups, memory, and the time to adopt them after a restart.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use inspan_testkit::TIMEOUT;

use super::cost::{pss, sync_disk, wakeups};
use super::report::{Figure, Target, growth, median, row};
use super::rig::Rig;

/// The kernel's own limits, which are the lowest in common use.
const START: &str = "ulimit -Sn 1024 && ulimit -Hn 4096 && exec inspan daemon start";

pub(super) fn run(inspan: &Path) -> Result<()> {
    let rig = Rig::new(inspan, 3, "")?;
    rig.sh(START);
    let daemon = rig.daemon()?;
    let mut live = 0;
    let mut grow_to = |count: usize| {
        rig.start_many(count - std::mem::replace(&mut live, count), "")?;
        rig.hosts(count)
    };
    let few = pss(&[&grow_to(10)?[..], &[daemon]].concat());
    let idle = wakeups(&[&grow_to(50)?[..], &[daemon]].concat());
    let most = Target::AtMost(Figure::PerSecond(1.0));
    row("Wakeups: the daemon and the hosts of 50 idle agents", Figure::PerSecond(idle), None, most);

    let hosts = grow_to(100)?;
    // Let the threads that started them end.
    std::thread::sleep(Duration::from_secs(1));
    let own = pss(&[daemon]);
    let theirs = pss(&hosts);
    let at_most = |mebibytes| Target::AtMost(Figure::mebibytes(mebibytes));
    row("Memory: the daemon, with 100 live runs", Figure::Bytes(own), None, at_most(13.4));
    row("Memory: each headless host, of 100", Figure::Bytes(theirs / 100.0), None, at_most(0.63));
    growth("memory of the daemon and 100 hosts", Figure::Bytes(own + theirs), Figure::Bytes(few));

    let hundred = restart(&rig, 100)?;
    grow_to(1_000)?;
    let thousand = restart(&rig, 1_000)?;
    row(
        "Restart and adopt 1000 live runs, on default file limits",
        thousand,
        Some(("100 of them", hundred)),
        Target::Ratio(12.0),
    );
    let own = Figure::Bytes(pss(&[rig.daemon()?]));
    row("Memory: the daemon, with those 1000", own, None, Target::None);
    Ok(())
}

/// From the daemon's death until the next one is connected to every host.
fn restart(rig: &Rig, runs: usize) -> Result<Figure> {
    let once = |_| {
        rig.kill_daemon();
        sync_disk()?;
        let start = Instant::now();
        rig.sh(START);
        while rig.json("daemon status")["followed_runs"] != runs {
            ensure!(start.elapsed() < TIMEOUT, "not every run was adopted");
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(start.elapsed())
    };
    Ok(median((0..5).map(once).collect::<Result<_>>()?))
}
