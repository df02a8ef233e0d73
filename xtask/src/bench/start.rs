//! From `add` to the agent's start, beside `git worktree add` and a spawn.

use std::path::Path;

use anyhow::Result;
use inspan_testkit::eventually;

use super::cost::{sync_disk, timed};
use super::report::{Figure, Target, growth, median, row};
use super::rig::Rig;

const FLOOR: &str = "`git worktree add` + spawn";

pub(super) fn run(inspan: &Path) -> Result<()> {
    let mut figures = Vec::new();
    for (files, repeats, most) in [(100, 31, 1.5), (5_000, 11, 1.05), (50_000, 5, 1.05)] {
        let rig = Rig::new(inspan, files, "")?;
        let (ours, floor) = measure(&rig, repeats, false)?;
        row(
            &format!("`add` to the agent's start, {files} files"),
            ours,
            Some((FLOOR, floor)),
            Target::Ratio(most),
        );
        if files > 100 {
            rig.configure(&format!("[repos.{:?}]\nspare_workspaces = 1", rig.path("repo")));
            let (spare, floor) = measure(&rig, 3, true)?;
            let target = if files == 50_000 { Target::Ratio(0.15) } else { Target::None };
            row(
                "The same, from a spare that is a commit behind",
                spare,
                Some((FLOOR, floor)),
                target,
            );
            figures.push((ours, spare));
        }
    }
    growth("`add`, 50000 files", figures[1].0, figures[0].0);
    growth("`add` from a spare, 50000 files", figures[1].1, figures[0].1);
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
