//! What a person or a script does during the run: keeps the queue full, answers the asks that are
//! expected, and repeats whatever was cut off.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde_json::Value;

use super::fixture::ChaosFixture;

const OPEN_TASKS: usize = 8;
/// Without a pause, `list` would take more of the machine than the tasks do.
const LIST_INTERVAL: Duration = Duration::from_millis(100);
const JOBS_FOR_EACH_PULL: usize = 10;
/// What inspan, the system and git say of a full disk. It may have room again by the time inspan looks.
const FULL_DISK: [&str; 5] =
    ["is full", "No space left", "Out of diskspace", "couldn't write", "unable to write"];

pub(super) fn flow_of(job: usize) -> &'static str {
    ["code", "reviewed", "code", "routed", "code", "reviewed", "code"][job % 7]
}

pub(super) struct SimulatedUser<'a> {
    fixture: &'a ChaosFixture,
    /// The one command under way. It is not waited for, so that it can be killed too.
    command: Option<(Request, Child)>,
    /// How many tasks the last `list` showed, if nothing has been added since.
    open: Option<usize>,
    listed_at: Instant,
    /// The jobs whose `add` has succeeded. The next is the one being added.
    pub(super) accepted: usize,
    /// It adds no task once this many jobs are accepted.
    pub(super) most_jobs: usize,
    /// How many tasks that land by pull request were accepted.
    pub(super) pulls: usize,
    /// The jobs that stopped at an approval because the base's tests failed.
    pub(super) held: BTreeSet<usize>,
    /// Those of them whose agent has added junk, which a rewind then has to remove.
    with_junk: BTreeSet<usize>,
    /// The locks that inspan asked about, since nothing in them proved them its own.
    pub(super) locks_asked_about: usize,
    pub(super) full_disk_asks: BTreeSet<String>,
}

/// Each id is a task's.
#[derive(Clone, Copy)]
enum Request {
    Add,
    AddPull,
    List,
    Retry { id: u64, is_from_earlier_release: bool },
    AskForJunk(u64),
    Rewind(u64),
    Approve(u64),
}

impl<'a> SimulatedUser<'a> {
    pub(super) fn new(fixture: &'a ChaosFixture) -> Self {
        Self {
            fixture,
            command: None,
            open: None,
            listed_at: Instant::now(),
            accepted: 0,
            most_jobs: usize::MAX,
            pulls: 0,
            held: BTreeSet::new(),
            with_junk: BTreeSet::new(),
            locks_asked_about: 0,
            full_disk_asks: BTreeSet::new(),
        }
    }

    /// Whether the last command found no open task.
    pub(super) fn is_idle(&self) -> bool {
        self.command.is_none() && self.open == Some(0)
    }

    /// Starts the next command, or reads the result of the last if it has ended.
    pub(super) fn step(&mut self) -> Result<()> {
        std::thread::sleep(Duration::from_millis(5));
        let Some((request, mut command)) = self.command.take() else {
            if self.listed_at.elapsed() < LIST_INTERVAL {
                return Ok(());
            }
            let request = self.next_request();
            return self.start(request);
        };
        match (request, command.try_wait()?.map(|status| status.success())) {
            (_, None) => self.command = Some((request, command)),
            (Request::Add, Some(true)) => self.accepted += 1,
            (Request::AddPull, Some(true)) => self.pulls += 1,
            (Request::Add | Request::AddPull, Some(false)) => self.start(request)?,
            (Request::List, Some(true)) => {
                let open: Vec<Value> = serde_json::from_str(&self.fixture.read("output"))?;
                self.open = Some(open.len());
                self.listed_at = Instant::now();
                if let Some(task) = open.iter().find(|task| task["state"] == "needs_you") {
                    let answer = self.answer_to(task)?;
                    self.start(answer)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn next_request(&mut self) -> Request {
        let has_room = self.open.take().is_some_and(|open| open < OPEN_TASKS);
        let is_pull_due = self.fixture.has_forge()
            && !self.fixture.has_earlier_release()
            && self.pulls <= self.accepted / JOBS_FOR_EACH_PULL;
        if !has_room || self.accepted >= self.most_jobs {
            Request::List
        } else if is_pull_due {
            Request::AddPull
        } else {
            Request::Add
        }
    }

    fn answer_to(&mut self, task: &Value) -> Result<Request> {
        let text = |pointer| task.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let id = task["id"].as_u64().unwrap_or_default();
        let reason = text("/reason");
        if reason.contains("fails with the base's versions") {
            let job = text("/title").trim_start_matches("job-").parse()?;
            self.held.insert(job);
            return Ok(if Path::new(text("/repos/0/worktree")).join("junk").exists() {
                self.with_junk.insert(job);
                Request::Rewind(id)
            } else if self.with_junk.contains(&job) {
                Request::Approve(id)
            } else {
                Request::AskForJunk(id)
            });
        }
        let shown = self.fixture.try_sh(&format!("inspan show {id}")).out;
        if !shown.contains(reason.lines().next().unwrap_or_default()) {
            return Ok(Request::List);
        }
        let is_from_earlier_release = shown.contains("Sandbox    off");
        let retry = Request::Retry { id, is_from_earlier_release };
        if FULL_DISK.iter().any(|words| shown.contains(words)) {
            self.full_disk_asks.insert(format!("{id} {}", text("/since")));
            return Ok(retry);
        }
        // The daemon of 0.1.0 may kill its git as it stops for the upgrade.
        let was_killed_in_upgrade = is_from_earlier_release && reason.contains("` failed:");
        if was_killed_in_upgrade || reason.contains("keeps dying before it starts") {
            return Ok(retry);
        }
        let lock =
            reason.strip_prefix("The lock ").and_then(|rest| rest.split_once(" is in the way"));
        let Some((lock, _)) = lock else {
            let log = self.fixture.try_sh(&format!("inspan log {id} | tail -30")).out;
            bail!("a task needs a person:\n{shown}{log}");
        };
        if std::fs::read(lock).is_ok_and(|content| content.is_empty()) {
            std::fs::remove_file(lock)?;
            self.locks_asked_about += 1;
        }
        Ok(retry)
    }

    fn start(&mut self, request: Request) -> Result<()> {
        let job = self.accepted + 1;
        let landing = ["squash", "merge", "rebase"][job % 3];
        let mut command = self.fixture.command("inspan");
        match request {
            Request::Add => command
                .args(["add", &format!("job-{job}"), "--key", &job.to_string()])
                .args(["--flow", flow_of(job), "--land", landing]),
            Request::AddPull => {
                let name = format!("pull-{}", self.pulls + 1);
                command.args(["add", &name, "--key", &name, "--repo", "../pulls", "--merge"])
            }
            Request::List => command.args(["list", "--json"]),
            Request::Retry { id, .. } => command.args(["retry", &id.to_string()]),
            Request::AskForJunk(id) => command.args(["reject", &id.to_string(), "Add junk"]),
            Request::Rewind(id) => command.args(["rewind", &id.to_string(), "--turn", "1"]),
            Request::Approve(id) => command.args(["approve", &id.to_string()]),
        };
        // A retry replaces the task's environment.
        if self.fixture.has_earlier_release()
            || matches!(request, Request::Retry { is_from_earlier_release: true, .. })
        {
            command.env("ADDED_BEFORE_UPGRADE", "1");
        }
        command.stdout(std::fs::File::create(self.fixture.path("output"))?).stderr(Stdio::null());
        self.command = Some((request, command.spawn()?));
        Ok(())
    }
}
