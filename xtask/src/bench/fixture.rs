//! A test home whose agent says when it has started and then waits.

use std::fs::File;
use std::io::Read;
use std::ops::Deref;
use std::path::Path;
use std::process::{Child, Stdio};

use anyhow::{Context, Result, ensure};
use inspan_sys::{files, process};
use inspan_testkit::{TestHome, eventually};
use rustix::fs::{CWD, FileType, Mode, mknodat};

/// It changes one file, writes a byte to one pipe, and ends when another pipe is closed.
pub(super) const AGENT: &str = r#"exec 3<"$ROOT/pipes/hold"; : >"made-$INSPAN_TASK"; printf . >"$ROOT/pipes/started"; read -r _ <&3; exit 0"#;

pub(super) struct BenchFixture {
    pub(super) home: TestHome,
    started: File,
    hold: Option<File>,
}

impl BenchFixture {
    /// Its repository has `file_count` files of 1 KiB, a hundred to a directory.
    pub(super) fn new(inspan: &Path, file_count: usize, config: &str) -> Result<Self> {
        let home = TestHome::new(inspan);
        // A new test home has three.
        for n in 3..file_count {
            home.write(
                &format!("repo/src/{}/{n}.txt", n / 100),
                format!("line {n:010}\n").repeat(64),
            );
        }
        home.sh(
            "git add . && git -c gc.auto=0 commit -q --allow-empty -m files && git repack -adq",
        );
        std::fs::create_dir(home.path("pipes"))?;
        let pipe = |name| {
            mknodat(CWD, home.path(name), FileType::Fifo, Mode::from(0o666), 0)?;
            open_pipe(&home.path(name))
        };
        let fixture =
            Self { started: pipe("pipes/started")?, hold: Some(pipe("pipes/hold")?), home };
        fixture.configure(config);
        Ok(fixture)
    }

    /// Its agents run in the sandbox, as the commands of a known agent do by default.
    pub(super) fn confined(inspan: &Path, file_count: usize) -> Result<Self> {
        let fixture = Self::new(inspan, file_count, "")?;
        fixture
            .configure(&format!("sandbox = true\nsandbox_caches = [{:?}]", fixture.path("pipes")));
        Ok(fixture)
    }

    pub(super) fn configure(&self, lines: &str) {
        let agent = format!("[agents.held]\nkind = 'command'\ncommand = ['sh', '-c', '{AGENT}']");
        self.home.configure(&format!("agent = 'held'\nslots = 1000\n{lines}\n{agent}"));
    }

    pub(super) fn await_starts(&self, count: usize) -> Result<()> {
        Ok((&self.started).read_exact(&mut vec![0; count])?)
    }

    /// Ends every agent's turn.
    pub(super) fn release(&mut self) {
        self.hold = None;
    }

    /// Makes later agents wait again.
    pub(super) fn hold(&mut self) -> Result<()> {
        self.hold = Some(open_pipe(&self.path("pipes/hold"))?);
        Ok(())
    }

    pub(super) fn run_quietly(&self, program: &str, args: &[&str]) -> Result<()> {
        let status = self
            .command(program)
            .args(args)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()?;
        ensure!(status.success(), "{program} {args:?} failed");
        Ok(())
    }

    /// Adds tasks in one command, and waits until all their agents have started.
    pub(super) fn start_many(&self, count: usize, flags: &str) -> Result<()> {
        self.write("batch.md", "- [ ] a task\n".repeat(count));
        self.sh(&format!("inspan add --batch ../batch.md {flags}"));
        self.await_starts(count)
    }

    /// The baseline for a start: `git worktree add`, then a spawn of the agent.
    pub(super) fn floor(&self, name: &str) -> Result<Child> {
        let dir = self.path(&format!("floor/{name}"));
        self.run_quietly(
            "git",
            &["worktree", "add", "-q", "-b", name, &dir.display().to_string()],
        )?;
        let agent = self.command("sh").args(["-c", AGENT]).current_dir(dir).spawn()?;
        self.await_starts(1).map(|()| agent)
    }

    pub(super) fn daemon(&self) -> Result<u32> {
        Ok(self.json("daemon start")["pid"].as_u64().context("there is no daemon")?.try_into()?)
    }

    /// Waits until the daemon follows `count` runs, and returns the pids of their hosts.
    pub(super) fn hosts(&self, count: usize) -> Result<Vec<u32>> {
        eventually("its runs", || self.json("daemon status")["followed_runs"] == count);
        let daemon = self.daemon()?;
        Ok(process::all()?
            .iter()
            .filter(|child| child.parent == daemon)
            .map(|child| child.pid)
            .collect())
    }

    /// Copies tasks in the store until there are `total`: copies of `even` and of `odd`, in turn.
    pub(super) fn copy_tasks(&self, [even, odd]: [u32; 2], total: u32) -> Result<()> {
        self.sh("inspan daemon stop");
        rusqlite::Connection::open(self.path("home/inspan.db"))?.execute_batch(&format!(
            "BEGIN;
             CREATE TEMP TABLE copies AS
                 WITH RECURSIVE ids (new) AS (SELECT max(id) + 1 FROM tasks UNION ALL SELECT new + 1 FROM ids WHERE new < {total})
                 SELECT new, iif(new % 2, {odd}, {even}) AS old FROM ids;
             INSERT INTO tasks SELECT new, 'copy' || new, settled, json_set(data, '$.id', new, '$.token', 'copy' || new)
                 FROM copies JOIN tasks ON id = old;
             INSERT INTO specs SELECT new, NULL, data FROM copies JOIN specs ON task = old;
             INSERT INTO runs SELECT new, position, data FROM copies JOIN runs ON task = old;
             UPDATE counters SET data = json_set(data, '$.task', {total});
             COMMIT"
        ))?;
        self.daemon().map(drop)
    }

    /// Puts one of this machine's programs on the test home's `PATH`. Returns whether it was found.
    pub(super) fn link_if_installed(&self, program: &str) -> bool {
        let found = files::find_program(program, std::env::var_os("PATH").as_deref());
        found.inspect(|path| self.link(program, path)).is_some()
    }
}

impl Deref for BenchFixture {
    type Target = TestHome;

    fn deref(&self) -> &TestHome {
        &self.home
    }
}

fn open_pipe(path: &Path) -> Result<File> {
    Ok(File::options().read(true).write(true).open(path)?)
}
