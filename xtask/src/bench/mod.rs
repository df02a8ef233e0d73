//! Measures the release binary. It asserts nothing about time, and is no part of CI.

mod boards;

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

/// Of each measurement, of which the median is given.
const REPEATS: usize = 5;

pub(crate) fn run() -> Result<()> {
    boards::run(&release()?)
}

fn release() -> Result<PathBuf> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    ensure!(
        cargo.args(["build", "--release"]).current_dir(crate::root()).status()?.success(),
        "the build failed"
    );
    let target =
        std::env::var_os("CARGO_TARGET_DIR").map_or(crate::root().join("target"), PathBuf::from);
    Ok(target.join("release/inspan").canonicalize()?)
}

fn report(what: &str, mut times: Vec<Duration>) {
    times.sort_unstable();
    let millis = |time: &Duration| time.as_secs_f64() * 1e3;
    println!(
        "{what:<58}{:>7.0} ms  (at most {:.0})",
        millis(&times[times.len() / 2]),
        millis(&times[times.len() - 1])
    );
}
