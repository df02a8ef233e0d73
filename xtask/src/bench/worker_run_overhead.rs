//! What a run on a worker costs the daemon.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use inspan_sys::{files, process};
use inspan_testkit::{TestHome, eventually, ports, real_nomad};

use super::fixture::BenchFixture;
use super::report::{Figure, Target, median, row};
use super::resource_usage::{cpu_time, pss, timed};
use crate::pinned_programs::ProgramSet;

const RUNS: usize = 50;
const IDLE: Duration = Duration::from_secs(30);

pub(super) fn run(inspan: &Path) -> Result<()> {
    let Some(mut sealed) = crate::e2e::sealed_with_programs(ProgramSet::Servers)? else {
        return Ok(());
    };
    sealed.arg(std::env::current_exe()?).args(["bench", "--sealed"]).arg(inspan);
    crate::succeed(&mut sealed, "the pool could not be measured")
}

/// Nomad's server, its one worker, and the daemon's machine, whose pool is `farm`.
fn cluster(inspan: &Path) -> Result<(TestHome, TestHome, BenchFixture)> {
    let nomad = Path::new(&std::env::var("INSPAN_E2E_PROGRAMS")?).join("nomad");
    let [http, rpc, serf, own] = ports();
    let [server, mut worker] = [(); 2].map(|()| TestHome::new(inspan));
    let pool = format!(
        "[pools.farm]\naddress = 'http://127.0.0.1:{http}'\ncpu = 10\nmemory = '32MiB'\nslots = 100"
    );
    let fixture = BenchFixture::new(inspan, 100, &pool)?;
    fixture.sh("chmod 755 $ROOT; chmod 666 $ROOT/pipes/hold $ROOT/pipes/started");
    worker.set("ROOT", &fixture.root.display().to_string());
    server.link("nomad", &nomad);
    worker.link("nomad", &nomad);
    real_nomad::start(
        &server,
        2,
        "server",
        &(real_nomad::server([http, rpc, serf]) + "limits { http_max_conns_per_client = 0 }"),
    );
    real_nomad::start(
        &worker,
        1,
        "worker",
        &format!("ports {{ http = {own} }}\n{}", real_nomad::worker(rpc, 2_000)),
    );
    Ok((server, worker, fixture))
}

/// Must run as root, in a network namespace that has only loopback.
pub(super) fn measure(inspan: &Path) -> Result<()> {
    let (server, worker, mut fixture) = cluster(inspan)?;
    fixture.start_many(1, "--on farm")?;
    let daemon = fixture.daemon()?;
    let report =
        |work: &str, figure| row(&format!("In a pool: {work}"), figure, None, Target::None);
    let start = |_| {
        timed(|| {
            fixture
                .run_quietly("inspan", &["add", "a task", "--on", "farm"])
                .and_then(|()| fixture.await_starts(1))
        })
    };
    report(
        "`add` to the agent's start, 100 files",
        median((0..9).map(start).collect::<Result<_>>()?),
    );
    let pids = |machine: &TestHome| {
        machine.processes().iter().map(|process| process.pid).collect::<Vec<_>>()
    };
    let open_files = || files::children(format!("/proc/{daemon}/fd").as_ref()).count() as f64;
    let resources = |runs| {
        fixture.hosts(runs)?;
        let started_by_nomad = pids(&worker);
        let hosts = process::all()?.into_iter().filter(|process| {
            started_by_nomad.contains(&process.parent) && !started_by_nomad.contains(&process.pid)
        });
        let on_worker: Vec<u32> =
            hosts.map(|host| host.pid).chain(started_by_nomad.iter().copied()).collect();
        anyhow::Ok([pss(&[daemon]), open_files(), pss(&pids(&server)), pss(&on_worker)])
    };
    let before = resources(10)?;
    let spent = cpu_time(daemon)?;
    fixture.start_many(RUNS, "--on farm")?;
    let after = resources(10 + RUNS)?;
    let each = |index: usize| (after[index] - before[index]) / RUNS as f64;
    report("the daemon's memory, for each live run", Figure::Bytes(each(0)));
    report("its open files, for each", Figure::Count(each(1)));
    report("the memory of Nomad's server, for each", Figure::Bytes(each(2)));
    report("a worker's memory, for each, with Nomad's helpers", Figure::Bytes(each(3)));

    let awake = cpu_time(daemon)?[0];
    std::thread::sleep(IDLE);
    let idle = cpu_time(daemon)?[0] - awake;
    let live = u32::try_from(10 + RUNS)?;
    report(
        "the daemon's CPU, for each idle run and second",
        Figure::Time(idle / live / IDLE.as_secs().try_into()?),
    );
    fixture.release();
    eventually("every ask", || fixture.count("inbox") == 10 + RUNS);
    let [own, git] = cpu_time(daemon)?;
    let runs = u32::try_from(RUNS)?;
    report(
        "its CPU, from a task's `add` to its first commit",
        Figure::Time((own - spent[0] - idle) / runs),
    );
    report("the CPU of its git, for the same", Figure::Time((git - spent[1]) / runs));
    fixture.sh("inspan db backup ../backup");
    let stored = fixture.path("backup").metadata().context("there is no backup")?.len();
    report("the store, for each such task", Figure::Bytes(stored as f64 / f64::from(live)));
    Ok(())
}
