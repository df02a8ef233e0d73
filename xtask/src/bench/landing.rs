//! From the end of a turn to its landing, for work that changes no test.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, ensure};
use inspan_testkit::eventually;

use super::fixture::BenchFixture;
use super::queue::medians;
use super::report::{Target, row};
use super::resource_usage::sync_disk;

const FILES: usize = 5_000;
const REPEATS: usize = 9;
/// The setup installs as many files as the repository has.
const CONFIG: &str = "auto_land = true
check = 'sleep 2'
setup = 'test -e node_modules || cp -r src node_modules'";

pub(super) fn run(inspan: &Path, earlier: Option<&Path>) -> Result<()> {
    let work = "A turn's end to its landing: 2 s check, 5,000 files and as many installed";
    let mut fixture = warm_rig(inspan)?;
    let Some(earlier) = earlier else {
        let [time] = medians(REPEATS, || Ok([land(&mut fixture)?]))?;
        row(work, time, None, Target::None);
        return Ok(());
    };
    let mut earlier = warm_rig(&earlier.canonicalize()?)?;
    let [time, before] = medians(REPEATS, || Ok([land(&mut fixture)?, land(&mut earlier)?]))?;
    row(work, time, Some(("the earlier release", before)), Target::Ratio(1.1));
    Ok(())
}

fn warm_rig(inspan: &Path) -> Result<BenchFixture> {
    let mut fixture = BenchFixture::new(inspan, FILES, CONFIG)?;
    fixture.sh("echo node_modules >.gitignore; git add .; git commit -qm ignore");
    land(&mut fixture)?;
    Ok(fixture)
}

fn land(fixture: &mut BenchFixture) -> Result<Duration> {
    let id = fixture.add("a task", "").to_string();
    fixture.await_starts(1).and_then(|()| sync_disk())?;
    let base = fixture.path("repo/.git/refs/heads/main");
    let before = fs::read(&base)?;
    let start = Instant::now();
    fixture.release();
    while fs::read(&base)? == before {
        ensure!(start.elapsed() < Duration::from_secs(60), "task {id} did not land");
        thread::sleep(Duration::from_millis(2));
    }
    let time = start.elapsed();
    // Otherwise its cleanup would run beside the next measurement.
    eventually("its cleanup", || fixture.json(&format!("show {id}"))["settled"] == true);
    fixture.hold()?;
    Ok(time)
}
