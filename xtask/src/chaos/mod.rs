//! Kills inspan's processes at random while tasks go through it. The seed fixes the kind and the
//! timing of each kill; what is alive at that moment is up to the machine.

mod audit;
mod disruption;
mod fixture;
mod simulated_user;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use fastrand::Rng;

use self::disruption::Disruption;
use self::fixture::ChaosFixture;
use self::simulated_user::SimulatedUser;
use crate::pinned_programs::ProgramSet;

const MAX_INTERVAL_MS: u64 = 500;
/// How long a disk stays full, at most.
const MAX_FULL_MS: u64 = 2_000;
/// How many jobs the earlier release is given. The next would hide a bug, which it cannot notice.
const JOBS_BEFORE_UPGRADE: usize = 6;
/// How long the last tasks may take to land once the kills are over.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub(crate) struct Options {
    #[arg(long, default_value_t = 100)]
    kills: u32,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Test this binary instead of a debug build
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// Begin with this binary of an earlier release, and replace it while its runs are live
    #[arg(long, value_name = "PATH")]
    upgrade_from: Option<PathBuf>,
    /// Leave out pull requests, whose Gitea needs micromamba
    #[arg(long)]
    no_servers: bool,
    /// Given only when this runs itself again, in namespaces of its own.
    #[arg(long, hide = true)]
    sealed: Option<PathBuf>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    if let Some(inspan) = &options.sealed {
        let fixture =
            ChaosFixture::new(inspan, options.upgrade_from.as_deref(), !options.no_servers)?;
        return run_and_audit(&fixture, options).inspect_err(|_| keep(&fixture.root, options.seed));
    }
    let scope = if options.no_servers { ProgramSet::Agents } else { ProgramSet::Servers };
    let Some(mut sealed) = crate::e2e::sealed_with_programs(scope)? else { return Ok(()) };
    let inspan = options.binary.clone().map_or_else(|| crate::build("bin", "inspan"), Ok)?;
    sealed.arg(std::env::current_exe()?).args(std::env::args_os().skip(1));
    crate::succeed(sealed.arg("--sealed").arg(inspan), "the chaos run failed")
}

fn run_and_audit(fixture: &ChaosFixture, options: &Options) -> Result<()> {
    let started = Instant::now();
    let mut run = ChaosRun {
        fixture,
        client: SimulatedUser::new(fixture),
        rng: Rng::with_seed(options.seed),
        counts: BTreeMap::new(),
    };
    let users_changes = audit::users_changes(fixture);
    if options.upgrade_from.is_some() {
        run.upgrade()?;
    }
    let first_minute = minute()?;
    fixture.add_schedules();
    while run.kills() < options.kills {
        let disruption = Disruption::random(&mut run.rng);
        run.disrupt(disruption)?;
    }

    // It also ends a stop that is still under way.
    fixture.reboot();
    fixture.pause_schedules();
    let minutes = minute()? - first_minute;
    run.drain()?;
    let memory = fixture.sh("inspan notes --goal goal");
    fixture.sh(
        "inspan wait $(inspan list --all | tail -n +2 | cut -d' ' -f1) --timeout 60s || test $? = 4
         inspan daemon stop",
    );

    let findings = audit::audit(fixture, &run.client, minutes, &users_changes, &memory)?;
    let seconds = started.elapsed().as_secs();
    println!("{} kills with seed {} in {seconds} s: {:?}", run.kills(), options.seed, run.counts);
    println!("{findings}");
    Ok(())
}

struct ChaosRun<'a> {
    fixture: &'a ChaosFixture,
    client: SimulatedUser<'a>,
    rng: Rng,
    counts: BTreeMap<Disruption, u32>,
}

impl ChaosRun<'_> {
    fn kills(&self) -> u32 {
        self.counts.iter().filter(|(kind, _)| kind.is_kill()).map(|(_, count)| count).sum()
    }

    /// Lets the work go on for a random time, and then disrupts it. Returns false if there was no
    /// process to disrupt.
    fn disrupt(&mut self, disruption: Disruption) -> Result<bool> {
        self.work_for(MAX_INTERVAL_MS)?;
        let choice = self.rng.usize(..);
        if !disruption.start(self.fixture, choice)? {
            return Ok(false);
        }
        if disruption == Disruption::FullDisk {
            self.work_for(MAX_FULL_MS)?;
            self.fixture.disk(choice).free();
        }
        *self.counts.entry(disruption).or_default() += 1;
        Ok(true)
    }

    fn work_for(&mut self, most_ms: u64) -> Result<()> {
        let end = Instant::now() + Duration::from_millis(self.rng.u64(..most_ms));
        while Instant::now() < end {
            self.client.step()?;
        }
        Ok(())
    }

    fn upgrade(&mut self) -> Result<()> {
        let started = Instant::now();
        self.client.most_jobs = JOBS_BEFORE_UPGRADE;
        while self.client.accepted < JOBS_BEFORE_UPGRADE || !self.disrupt(Disruption::Upgrade)? {
            self.must_be_in_time(started, "the earlier release runs no tasks")?;
            self.client.step()?;
        }
        self.client.most_jobs = usize::MAX;
        Ok(())
    }

    /// Waits until every task has ended, and a notice has said so.
    fn drain(&mut self) -> Result<()> {
        let started = Instant::now();
        self.client.most_jobs = 0;
        self.client.step()?;
        while !self.client.is_idle() {
            self.must_be_in_time(started, "tasks are left")?;
            self.client.step()?;
        }
        while let Some(job) = audit::not_notified(self.fixture, self.client.accepted) {
            self.must_be_in_time(started, &format!("nobody was told that job {job} is done"))?;
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    fn must_be_in_time(&self, since: Instant, problem: &str) -> Result<()> {
        ensure!(since.elapsed() < DRAIN_TIMEOUT, "{problem}:\n{}", self.fixture.sh("inspan list"));
        Ok(())
    }
}

/// Copies the home, the repositories and the records of a failed run.
fn keep(root: &Path, seed: u64) {
    let copy = crate::target_dir().join(format!("chaos-failure-{seed}"));
    let _ = inspan_sys::files::remove(&copy);
    if crate::output(Command::new("cp").arg("-a").args([root, &copy])).is_ok() {
        eprintln!("Its files are kept in {}.", copy.display());
    }
}

fn minute() -> Result<u64> {
    Ok(SystemTime::UNIX_EPOCH.elapsed()?.as_secs() / 60)
}
