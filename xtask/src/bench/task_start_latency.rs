//! From `add` to the agent's start, beside `git worktree add` and a spawn.

use std::path::Path;

use anyhow::Result;
use inspan_testkit::eventually;

use super::fixture::BenchFixture;
use super::report::{Figure, Target, growth, median, row};
use super::resource_usage::{sync_disk, timed};

const FLOOR: &str = "`git worktree add` + spawn";

pub(super) fn run(inspan: &Path) -> Result<()> {
    let report = |work: &str, (ours, floor): (Figure, Figure), target: Target| {
        row(work, ours, Some((FLOOR, floor)), target);
        ours
    };
    let small = measure(&BenchFixture::confined(inspan, 100)?, 31, false)?;
    report("`add` to the agent's start, 100 files", small, Target::Ratio(1.5));
    let unconfined = measure(&BenchFixture::new(inspan, 100, "")?, 31, false)?;
    report("The same, with no sandbox", unconfined, Target::None);
    let medium = measure(&BenchFixture::confined(inspan, 5_000)?, 7, false)?;
    let medium = report("`add` to the agent's start, 5000 files", medium, Target::Ratio(1.05));

    let fixture = BenchFixture::confined(inspan, 50_000)?;
    let config = fixture.read("home/config.toml");
    fixture.write("home/config.toml", format!("spare_workspaces = 0\n{config}"));
    let first = measure(&fixture, 3, false)?;
    let first = report("`add` to the agent's start, 50000 files", first, Target::Ratio(1.05));
    fixture.write("home/config.toml", config);
    fixture.start_many(1, "")?;
    let later = measure(&fixture, 3, true)?;
    report("The same for a later task, a commit on, with no config", later, Target::Ratio(0.15));
    growth("`add`, 50000 files", first, medium);
    Ok(())
}

/// Alternates inspan and the baseline. Nothing is removed meanwhile, as that slows a file system down for a while.
fn measure(fixture: &BenchFixture, repeats: usize, has_spare: bool) -> Result<(Figure, Figure)> {
    let mut ours = Vec::new();
    let mut floor = Vec::new();
    let rest = || {
        eventually("a spare", || {
            fixture.json("daemon start")["spare_workspaces"] == u8::from(has_spare)
        });
        sync_disk()
    };
    for n in 0..repeats {
        rest()?;
        if has_spare {
            fixture.sh("echo more >>a; git commit -qam more");
        }
        ours.push(timed(|| {
            fixture.run_quietly("inspan", &["add", "a task"]).and_then(|()| fixture.await_starts(1))
        })?);
        rest()?;
        floor.push(timed(|| fixture.floor(&format!("floor-{has_spare}-{n}")).map(drop))?);
    }
    Ok((median(ours), median(floor)))
}
