//! Chores: `cargo xtask --help`.

mod bench;
mod chaos;
mod e2e;
mod fuzz;
mod pinned_programs;
mod public_projects;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde_json::Value;

use crate::pinned_programs::ProgramSet;

#[derive(Parser)]
enum XtaskCommand {
    /// Install the pinned agent CLIs under target/, and test inspan against them with no network
    E2e {
        /// Only the tests with one of these in their names
        filters: Vec<String>,
        /// Leave out the tests of pools and --host, which need root
        #[arg(long)]
        no_pools: bool,
        /// Leave out those and the tests of Gitea, which all need micromamba
        #[arg(long)]
        no_servers: bool,
    },
    /// Run the conformance and confinement tests against the agents' newest releases
    Newest {
        /// [default: all]
        agent: Option<String>,
    },
    /// Fetch three real projects, and have the pinned agents work on them with no network
    Projects {
        /// Only the tests whose names start with this
        filter: Option<String>,
    },
    /// Measure the release binary
    Bench {
        /// [default: all]
        parts: Vec<bench::BenchSuite>,
        /// Measure this binary instead of building one
        #[arg(long, value_name = "PATH")]
        binary: Option<PathBuf>,
        /// An earlier release to compare landings with
        #[arg(long, value_name = "PATH")]
        earlier: Option<PathBuf>,
        #[arg(long, hide = true)]
        sealed: Option<PathBuf>,
    },
    /// Fuzz the parsers, one after another
    Fuzz {
        /// [default: all]
        targets: Vec<fuzz::Target>,
        /// How long to fuzz each target
        #[arg(long, default_value_t = 600)]
        seconds: u32,
    },
    /// Kill daemons, hosts and agents at random while tasks run, then audit what landed
    Chaos(chaos::Options),
}

fn main() -> Result<()> {
    match XtaskCommand::parse() {
        XtaskCommand::E2e { filters, no_servers: true, .. } => {
            e2e::run(&filters, ProgramSet::Agents)
        }
        XtaskCommand::E2e { filters, no_pools: true, .. } => {
            e2e::run(&filters, ProgramSet::Servers)
        }
        XtaskCommand::E2e { filters, .. } => e2e::run(&filters, ProgramSet::Pools),
        XtaskCommand::Newest { agent } => e2e::run_newest(agent.as_deref()),
        XtaskCommand::Projects { filter } => public_projects::run(filter),
        XtaskCommand::Bench { parts, binary, earlier, sealed } => {
            bench::run(&parts, binary.as_deref(), earlier.as_deref(), sealed.as_deref())
        }
        XtaskCommand::Fuzz { targets, seconds } => fuzz::run(&targets, seconds),
        XtaskCommand::Chaos(options) => chaos::run(&options),
    }
}

fn root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

fn target_dir() -> PathBuf {
    std::env::var_os("CARGO_TARGET_DIR").map_or(root().join("target"), PathBuf::from)
}

fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(root());
    cargo
}

/// Builds the release binary.
fn release() -> Result<PathBuf> {
    succeed(cargo().args(["build", "--release", "--locked"]), "the build failed")?;
    Ok(target_dir().join("release/inspan").canonicalize()?)
}

/// Builds what the tests need, and returns one of its programs.
fn build(kind: &str, name: &str) -> Result<PathBuf> {
    let mut cargo = cargo();
    cargo.args([
        "test",
        "--workspace",
        "--no-run",
        "--quiet",
        "--message-format=json-render-diagnostics",
    ]);
    let output = cargo.stderr(Stdio::inherit()).output().context("cannot run cargo")?;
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

/// The triple of this machine.
fn host() -> Result<String> {
    Ok(output(Command::new("rustc").args(["--print", "host-tuple"]))?.trim().to_owned())
}

fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

/// Runs a command with its output on the terminal, and fails with `failure` if it does.
fn succeed(command: &mut Command, failure: &str) -> Result<()> {
    let status = command.status();
    let status =
        status.with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(status.success(), "{failure}");
    Ok(())
}
