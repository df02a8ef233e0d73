//! What the sandbox adds to a command, and what the guard on file tools adds to a search.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use inspan_sys::Home;
use inspan_testkit::TestHome;

use super::fixture::BenchFixture;
use super::queue::medians;
use super::report::{Figure, Target, median, row};
use super::resource_usage::timed;

const REPEATS: usize = 201;

pub(super) fn run(inspan: &Path) -> Result<()> {
    start_of_a_command(inspan)?;
    guarded_search(inspan)
}

/// A script stands in for an agent whose file tools are guarded. It searches once for each line.
fn guarded_search(inspan: &Path) -> Result<()> {
    const SEARCH: &str = "grep -r absent src; true";
    let fixture = BenchFixture::new(inspan, 5_000, "")?;
    let report = r#"printf . >"$ROOT/pipes/started""#;
    let script = format!(r#"while read -r _; do {SEARCH}; {report}; done <"$ROOT/pipes/hold""#);
    fixture.program("bin/qwen", &format!("{report}; {script}"));
    fixture.add("search", "--agent qwen");
    fixture.await_starts(1)?;
    let [guarded, bare] = medians(9, || {
        let guarded = timed(|| {
            std::fs::write(fixture.path("pipes/hold"), "\n")?;
            fixture.await_starts(1)
        })?;
        Ok([guarded, timed(|| fixture.run_quietly("sh", &["-c", SEARCH]))?])
    })?;
    let work = "`grep -r` in 5000 files, by an agent whose file tools are guarded";
    row(work, guarded, Some(("unguarded", bare)), Target::None);
    Ok(())
}

/// The sandbox is that of a check which waits. An agent's commands get into theirs the same way,
/// through a shell script that runs `inspan confined`.
fn start_of_a_command(inspan: &Path) -> Result<()> {
    let test_home = TestHome::new(inspan);
    let id = test_home.add("touch made", "--check 'gate check'");
    test_home.at_gate("check");
    let tier = test_home.show(id)["sandbox"].as_str().unwrap_or_default().to_owned();
    let home = Home::at(&test_home.path("home"));
    let mut scratch = home.runs().map(|place| place.scratch());
    let dir = scratch.find(|dir| dir.exists()).context("the check has no sandbox")?;
    let time = |words: &str| {
        let mut shell = test_home.command("sh");
        shell.args(["-c", words]).current_dir("/");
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
