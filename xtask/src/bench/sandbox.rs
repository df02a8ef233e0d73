//! How much later a command starts in a run's sandbox than outside it.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use inspan_sys::Home;
use inspan_testkit::TestHome;

use super::cost::timed;
use super::report::{Figure, Target, median, row};

const REPEATS: usize = 201;

/// The sandbox is that of a check which waits. An agent's commands get into theirs the same way,
/// through a shell script that runs `inspan confined`.
pub(super) fn run(inspan: &Path) -> Result<()> {
    let test_home = TestHome::new(inspan);
    let id = test_home.add("touch made", "--check 'gate check'");
    test_home.at_gate("check");
    let tier = test_home.show(id)["sandbox"].as_str().unwrap_or_default().to_owned();
    let home = Home::at(&test_home.path("home"));
    let mut scratch = home.runs().map(|place| place.scratch());
    let dir = scratch.find(|dir| dir.exists()).context("the check has no sandbox")?;
    let worktree = test_home.sh(&format!("inspan path {id}"));
    let time = |words: &str| {
        let mut shell = test_home.command("sh");
        shell.args(["-c", words]).current_dir(&worktree);
        timed(|| {
            ensure!(shell.status()?.success(), "`{words}` failed");
            Ok(())
        })
    };
    let mut confined = Vec::new();
    let mut bare = Vec::new();
    for _ in 0..REPEATS {
        confined.push(time(&format!("exec inspan confined '{}' -- sh -c :", dir.display()))?);
        bare.push(time(":")?);
    }
    let confined = median(confined);
    let bare = median(bare);
    let most = Figure::Time(Duration::from_secs_f64(bare.value() + 0.010));
    let work = format!("A command that does nothing, in a sandbox ({tier})");
    row(&work, confined, Some(("a bare one", bare)), Target::AtMost(most));
    Ok(())
}
