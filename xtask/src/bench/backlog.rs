//! What many open tasks cost each change, and the daemon's memory.

use std::path::Path;

use anyhow::Result;

use super::cost::{pss, timed};
use super::report::{Figure, Target, median, row};
use super::rig::Rig;

pub(super) fn run(inspan: &Path) -> Result<()> {
    let [time, bytes] = with_open(inspan, 10_000)?;
    let [few, few_bytes] = with_open(inspan, 1_000)?;
    row("A change, with 10000 open tasks", time, Some(("with 1000", few)), Target::Ratio(1.3));
    let most = Target::AtMost(Figure::mebibytes(50.0));
    row("Memory: the daemon, with those 10000", bytes, Some(("with 1000", few_bytes)), most);
    Ok(())
}

/// Half of them are drafts, and half wait for a slot.
fn with_open(inspan: &Path, count: u32) -> Result<[Figure; 2]> {
    let rig = Rig::new(inspan, 3, "")?;
    rig.write(
        "home/config.toml",
        rig.read("home/config.toml").replace("slots = 1000", "slots = 1"),
    );
    rig.start_many(1, "")?;
    let (draft, queued) = (rig.add("a draft", "--paused"), rig.add("a task", ""));
    rig.has_reason(queued, "slot");
    rig.copy_tasks([draft, queued], count)?;
    let change =
        |n: usize| timed(|| rig.run_quietly("inspan", &["notes", "1", "--set", &n.to_string()]));
    Ok([median((0..21).map(change).collect::<Result<_>>()?), Figure::Bytes(pss(&[rig.daemon()?]))])
}
