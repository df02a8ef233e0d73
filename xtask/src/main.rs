//! Chores: `cargo xtask --help`.

mod bench;
mod chaos;
mod e2e;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde_json::Value;

#[derive(Parser)]
enum Chore {
    /// Install the pinned agent CLIs under target/, and test inspan against them with no network
    E2e {
        /// Only the tests with this in their names
        filter: Option<String>,
    },
    /// Measure the release binary
    Bench,
    /// Kill daemons, hosts and agents at random while tasks run, then audit what landed
    Chaos {
        #[arg(long, default_value_t = 100)]
        kills: u32,
        #[arg(long, default_value_t = 1)]
        seed: u64,
    },
}

fn main() -> Result<()> {
    match Chore::parse() {
        Chore::E2e { filter } => e2e::run(filter),
        Chore::Bench => bench::run(),
        Chore::Chaos { kills, seed } => chaos::run(&build("bin", "inspan")?, kills, seed),
    }
}

fn root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

/// Builds what the tests need, and returns one of its programs.
fn build(kind: &str, name: &str) -> Result<PathBuf> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args([
        "test",
        "--workspace",
        "--no-run",
        "--quiet",
        "--message-format=json-render-diagnostics",
    ]);
    let output =
        cargo.current_dir(root()).stderr(Stdio::inherit()).output().context("cannot run cargo")?;
    ensure!(output.status.success(), "the build failed");
    let messages =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
    let mut wanted = messages.filter(|message| {
        let target = &message["target"];
        target["name"] == name
            && target["kind"][0] == kind
            && message["profile"]["test"] == (kind == "test")
    });
    wanted
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .context("cargo built no such program")
}
