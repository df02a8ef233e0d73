//! From `add` to the agent's start, beside `git worktree add` and a spawn.

use std::path::Path;

use anyhow::Result;
use inspan_testkit::eventually;

use super::cost::{sync_disk, timed};
use super::report::{Figure, Target, growth, median, row};
use super::rig::Rig;

const FLOOR: &str = "`git worktree add` + spawn";

pub(super) fn run(inspan: &Path) -> Result<()> {
    let report = |work: &str, (ours, floor): (Figure, Figure), target: Target| {
        row(work, ours, Some((FLOOR, floor)), target);
        ours
    };
    let small = measure(&Rig::confined(inspan, 100)?, 31, false)?;
    report("`add` to the agent's start, 100 files", small, Target::Ratio(1.5));
    let unconfined = measure(&Rig::new(inspan, 100, "")?, 31, false)?;
    report("The same, with no sandbox", unconfined, Target::None);
    let medium = measure(&Rig::confined(inspan, 5_000)?, 7, false)?;
    let medium = report("`add` to the agent's start, 5000 files", medium, Target::Ratio(1.05));

    let rig = Rig::confined(inspan, 50_000)?;
    let config = rig.read("home/config.toml");
    rig.write("home/config.toml", format!("spare_workspaces = 0\n{config}"));
    let first = measure(&rig, 3, false)?;
    let first = report("`add` to the agent's start, 50000 files", first, Target::Ratio(1.05));
    rig.write("home/config.toml", config);
    rig.start_many(1, "")?;
    let later = measure(&rig, 3, true)?;
    report("The same for a later task, a commit on, with no config", later, Target::Ratio(0.15));
    growth("`add`, 50000 files", first, medium);
    Ok(())
}

/// Alternates inspan and the baseline. Nothing is removed meanwhile, as that slows a file system down for a while.
fn measure(rig: &Rig, repeats: usize, has_spare: bool) -> Result<(Figure, Figure)> {
    let mut ours = Vec::new();
    let mut floor = Vec::new();
    let rest = || {
        eventually("a spare", || {
            rig.json("daemon start")["spare_workspaces"] == u8::from(has_spare)
        });
        sync_disk()
    };
    for n in 0..repeats {
        rest()?;
        if has_spare {
            rig.sh("echo more >>a; git commit -qam more");
        }
        ours.push(timed(|| {
            rig.run_quietly("inspan", &["add", "a task"]).and_then(|()| rig.await_starts(1))
        })?);
        rest()?;
        floor.push(timed(|| rig.floor(&format!("floor-{has_spare}-{n}")).map(drop))?);
    }
    Ok((median(ours), median(floor)))
}
