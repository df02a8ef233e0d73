//! Reading what work and processes cost: time, memory and wakeups.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use inspan_sys::files;

pub(super) fn timed(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    work().map(|()| start.elapsed())
}

/// Flushes earlier writes, so that they do not slow the next measurement.
pub(super) fn sync_disk() -> Result<()> {
    Ok(Command::new("sync").status().map(drop)?)
}

/// The sum of the numbers on the lines of a file of `/proc` that have `name`.
fn sum(path: &Path, name: &str) -> f64 {
    let text = fs::read_to_string(path).unwrap_or_default();
    let lines = text.lines().filter(|line| line.starts_with(name));
    lines.filter_map(|line| line.split_whitespace().nth(1)?.parse::<f64>().ok()).sum()
}

/// The memory of these processes, with each shared page divided among those that share it.
pub(super) fn pss(pids: &[u32]) -> f64 {
    pids.iter().map(|pid| 1024.0 * sum(format!("/proc/{pid}/smaps_rollup").as_ref(), "Pss:")).sum()
}

/// The part of a process's memory that is not pages of a file, such as its own program.
pub(super) fn anonymous_memory(pid: u32) -> f64 {
    1024.0 * sum(format!("/proc/{pid}/smaps_rollup").as_ref(), "Pss_Anon:")
}

/// How often their threads wake in a second, once those that were idle have ended.
pub(super) fn wakeups(pids: &[u32]) -> f64 {
    const WINDOW: Duration = Duration::from_secs(20);
    let count = || -> f64 {
        let threads =
            pids.iter().flat_map(|pid| files::children(format!("/proc/{pid}/task").as_ref()));
        threads.map(|thread| sum(&thread.join("status"), "voluntary_ctxt_switches")).sum()
    };
    std::thread::sleep(Duration::from_secs(12));
    let before = count();
    std::thread::sleep(WINDOW);
    (count() - before) / WINDOW.as_secs_f64()
}

/// The CPU time of a process itself, and that of its children that have ended.
pub(super) fn cpu_time(pid: u32) -> Result<[Duration; 2]> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let fields = stat.rsplit_once(") ").context("no such process")?.1.split(' ');
    let ticks: Vec<u64> = fields.skip(11).take(4).map(str::parse).collect::<Result<_, _>>()?;
    Ok([ticks[0] + ticks[1], ticks[2] + ticks[3]].map(|ticks| Duration::from_millis(10 * ticks)))
}
