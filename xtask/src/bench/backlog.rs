//! What many open tasks cost each change, and the daemon's memory.

use std::path::Path;

use anyhow::Result;

use super::fixture::BenchFixture;
use super::queue::medians;
use super::report::{Figure, Target, row};
use super::resource_usage::{pss, timed};

pub(super) fn run(inspan: &Path) -> Result<()> {
    let [many, few] = [with_open(inspan, 10_000)?, with_open(inspan, 1_000)?];
    let change = |fixture: &BenchFixture| {
        let text = fastrand::u64(..).to_string();
        timed(|| fixture.run_quietly("inspan", &["notes", "1", "--set", &text]))
    };
    let [time, few_time] = medians(41, || Ok([change(&many)?, change(&few)?]))?;
    row("A change, with 10000 open tasks", time, Some(("with 1000", few_time)), Target::Ratio(1.3));

    // Each is measured while the other is stopped, as they would share the binary's pages.
    let memory = |fixture: &BenchFixture, other: &BenchFixture| -> Result<Figure> {
        other.sh("inspan daemon stop --all");
        change(fixture)?;
        Ok(Figure::Bytes(pss(&[fixture.daemon()?])))
    };
    let bytes = memory(&many, &few)?;
    let beside = Some(("with 1000", memory(&few, &many)?));
    let most = Target::AtMost(Figure::mebibytes(50.0));
    row("Memory: the daemon, with those 10000", bytes, beside, most);

    let pause = |fixture: &BenchFixture| {
        fixture.run_quietly("inspan", &["resume", "--all"])?;
        timed(|| fixture.run_quietly("inspan", &["pause", "--all"]))
    };
    let [time, few_time] = medians(5, || Ok([pause(&many)?, pause(&few)?]))?;
    row(
        "Growth: `pause --all`, 10000 tasks",
        time,
        Some(("a tenth", few_time)),
        Target::Ratio(10.0),
    );
    Ok(())
}

/// Half of them are drafts, and half wait for a slot.
fn with_open(inspan: &Path, count: u32) -> Result<BenchFixture> {
    let fixture = BenchFixture::confined(inspan, 3)?;
    fixture.write(
        "home/config.toml",
        fixture.read("home/config.toml").replace("slots = 1000", "slots = 1"),
    );
    fixture.start_many(1, "")?;
    let draft = fixture.add("a draft", "--paused");
    let queued = fixture.add("a task", "");
    fixture.has_reason(queued, "slot");
    fixture.copy_tasks([draft, queued], count)?;
    Ok(fixture)
}
