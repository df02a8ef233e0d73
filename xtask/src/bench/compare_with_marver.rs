//! The same work in marver. It has no command that adds a task, so tasks are put in its database,
//! as its own interface puts them.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::Result;
use inspan_testkit::until;
use rusqlite::Connection;

use super::fixture::{AGENT, BenchFixture};
use super::report::{Figure, Target, median, row};
use super::resource_usage::{pss, sync_disk, timed, wakeups};

/// Its daemon looks at its queue this often.
const TICK: Duration = Duration::from_secs(2);

pub(super) fn run(inspan: &Path) -> Result<()> {
    let mut fixture = BenchFixture::new(inspan, 100, "")?;
    if !(fixture.link_if_installed("marver") && fixture.link_if_installed("tmux")) {
        eprintln!("marver is left out: it needs `cargo install marver`, and tmux.");
        return Ok(());
    }
    let root = fixture.root.display().to_string();
    let version = fixture.sh("marver --version");
    fixture.home.set("TMUX_TMPDIR", &root);
    fixture.write("program", AGENT);
    let mut daemon = fixture.command("marver");
    daemon.args([
        "daemon",
        "--cap",
        "100",
        "--scan-root",
        &root,
        "--data-dir",
        &format!("{root}/marver"),
    ]);
    daemon
        .args(["--harness", &format!("held:sh {root}/program")])
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let mut daemon = daemon.spawn()?;
    let database = until("marver's scan", || {
        let database = Connection::open(fixture.path("marver/marver.db")).ok()?;
        database.query_row("SELECT id FROM repos", [], |_| Ok(())).ok().map(|()| database)
    });
    let start = |count| {
        sync_disk()?;
        timed(|| {
            let task = format!(
                "INSERT INTO tasks (title, prompt, state, workspace_dir, created_at, updated_at)
                     VALUES ('a task', 'a task', 'queued', '{root}/marver/tasks/' || hex(randomblob(8)), unixepoch(), unixepoch());
                 INSERT INTO task_repos (task_id, repo_id) SELECT last_insert_rowid(), min(id) FROM repos;"
            );
            database.execute_batch(&format!("BEGIN IMMEDIATE; {} COMMIT", task.repeat(count)))?;
            fixture.await_starts(count)
        })
    };
    let floor = |names: std::ops::Range<u32>| {
        sync_disk()?;
        timed(|| names.into_iter().try_for_each(|n| fixture.floor(&format!("floor-{n}")).map(drop)))
    };
    let report =
        |work, figure, beside| row(&format!("{version}: {work}"), figure, beside, Target::None);

    let many = Figure::Time(start(50)?);
    let floors = Figure::Time(floor(0..50)?);
    report("start 50 tasks, once", many, Some(("50 of that floor in turn", floors)));
    let all = [daemon.id(), fixture.sh("tmux display -p '#{pid}'").parse()?];
    report("wakeups, with tmux and 50 idle agents", Figure::PerSecond(wakeups(&all)), None);
    report("memory, with tmux and those 50", Figure::Bytes(pss(&all)), None);
    // Each task is added at a different point between two ticks.
    let ones = (0..7).map(|n| {
        std::thread::sleep(TICK * n / 7);
        start(1)
    });
    let floors = (50..57).map(|n| floor(n..n + 1)).collect::<Result<_>>()?;
    let beside = ("`git worktree add` + spawn", median(floors));
    report(
        "a task to its agent's start, 100 files",
        median(ones.collect::<Result<_>>()?),
        Some(beside),
    );
    Ok(daemon.kill().and_then(|()| daemon.wait()).map(drop)?)
}
