//! Measures the release binary, each time beside a baseline or a comparable tool. It asserts
//! nothing about time, and is not part of CI.

mod backlog;
mod board_latency;
mod compare_with_marver;
mod fixture;
mod landing;
mod live_run_overhead;
mod public_project_timings;
mod queue;
mod report;
mod resource_usage;
mod sandbox;
mod task_start_latency;
mod terminal_agents;
mod worker_run_overhead;

use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum BenchSuite {
    /// From `add` to the agent's start
    Start,
    /// Many tasks that start, end and land at once; `list`
    Queue,
    /// A change and the memory, with 10,000 open tasks
    Backlog,
    /// From the end of a turn to its landing, beside `--earlier`
    Landing,
    /// Wakeups, memory, and adopting runs after a restart
    Footprint,
    /// Terminal agents, beside tmux
    Terminal,
    /// Starting a confined command, and a search under the guard on file tools
    Sandbox,
    /// Checks and warm workspaces in three real projects, which it fetches; beside worktrunk, if
    /// that is installed
    Projects,
    /// marver, if it is installed
    Marver,
    /// Both boards, with 10,000 tasks
    Boards,
    /// What a run on a worker costs the daemon. It needs what `e2e` needs
    Pool,
}

/// `sealed` is given only when this runs itself again, in a network of its own.
pub(crate) fn run(
    parts: &[BenchSuite],
    binary: Option<&Path>,
    earlier: Option<&Path>,
    sealed: Option<&Path>,
) -> Result<()> {
    if let Some(inspan) = sealed {
        return worker_run_overhead::measure(inspan);
    }
    let inspan = &binary.map_or_else(crate::release, |path| Ok(path.canonicalize()?))?;
    report::heading();
    for part in
        BenchSuite::value_variants().iter().filter(|part| parts.is_empty() || parts.contains(part))
    {
        match part {
            BenchSuite::Start => task_start_latency::run(inspan),
            BenchSuite::Queue => queue::run(inspan),
            BenchSuite::Backlog => backlog::run(inspan),
            BenchSuite::Landing => landing::run(inspan, earlier),
            BenchSuite::Footprint => live_run_overhead::run(inspan),
            BenchSuite::Terminal => terminal_agents::run(inspan),
            BenchSuite::Sandbox => sandbox::run(inspan),
            BenchSuite::Projects => public_project_timings::run(inspan),
            BenchSuite::Marver => compare_with_marver::run(inspan),
            BenchSuite::Boards => board_latency::run(inspan),
            BenchSuite::Pool => worker_run_overhead::run(inspan),
        }?;
    }
    Ok(())
}
