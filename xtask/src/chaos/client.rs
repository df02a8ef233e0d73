//! What a person or a script does during the run: keeps the queue full, answers the asks that are
//! expected, and repeats whatever was cut off.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::{Result, bail};
use inspan_testkit::Sandbox;
use serde_json::Value;

use super::flow_of;

const OPEN_TASKS: usize = 8;

pub(super) struct Client<'a> {
    sandbox: &'a Sandbox,
    /// The one command under way. It is not waited for, so that it can be killed too.
    command: Option<(Request, Child)>,
    /// How many tasks the last `list` showed, if nothing has been added since.
    open: Option<usize>,
    /// The jobs whose `add` has succeeded. The next is the one being added.
    pub(super) accepted: usize,
    /// The jobs that stopped at an approval because the base's tests failed.
    pub(super) held: BTreeSet<usize>,
    /// Those of them whose agent has added junk, which a rewind then has to remove.
    with_junk: BTreeSet<usize>,
    /// The locks that inspan asked about, since nothing in them proved them its own.
    pub(super) locks_asked_about: usize,
}

/// Each id is a task's.
#[derive(Clone, Copy)]
enum Request {
    Add,
    List,
    Retry(u64),
    AskForJunk(u64),
    Rewind(u64),
    Approve(u64),
}

impl<'a> Client<'a> {
    pub(super) fn new(sandbox: &'a Sandbox) -> Self {
        Self {
            sandbox,
            command: None,
            open: None,
            accepted: 0,
            held: BTreeSet::new(),
            with_junk: BTreeSet::new(),
            locks_asked_about: 0,
        }
    }

    /// Whether the last command found no open task.
    pub(super) fn is_idle(&self) -> bool {
        self.command.is_none() && self.open == Some(0)
    }

    /// Starts the next command, or reads the result of the last if it has ended.
    pub(super) fn step(&mut self, adds: bool) -> Result<()> {
        std::thread::sleep(Duration::from_millis(5));
        let Some((request, mut command)) = self.command.take() else {
            let has_room = self.open.take().is_some_and(|open| open < OPEN_TASKS);
            return self.start(if adds && has_room { Request::Add } else { Request::List });
        };
        match (request, command.try_wait()?.map(|status| status.success())) {
            (_, None) => self.command = Some((request, command)),
            (Request::Add, Some(true)) => self.accepted += 1,
            (Request::Add, Some(false)) => self.start(request)?,
            (Request::List, Some(true)) => {
                let open: Vec<Value> = serde_json::from_str(&self.sandbox.read("output"))?;
                self.open = Some(open.len());
                if let Some(task) = open.iter().find(|task| task["state"] == "needs_you") {
                    let answer = self.answer_to(task)?;
                    self.start(answer)?;
                }
            }
            _ => {}
        }
        Ok(())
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
        let lock =
            reason.strip_prefix("The lock ").and_then(|rest| rest.split_once(" is in the way"));
        let Some((lock, _)) = lock else {
            let shown = self.sandbox.sh(&format!("inspan show {id}; inspan log {id} | tail -30"));
            bail!("a task needs a person:\n{shown}");
        };
        if std::fs::read(lock).is_ok_and(|content| content.is_empty()) {
            std::fs::remove_file(lock)?;
            self.locks_asked_about += 1;
        }
        Ok(Request::Retry(id))
    }

    fn start(&mut self, request: Request) -> Result<()> {
        let job = self.accepted + 1;
        let landing = ["squash", "merge", "rebase"][job % 3];
        let mut command = self.sandbox.command("inspan");
        match request {
            Request::Add => command
                .args(["add", &format!("job-{job}"), "--key", &job.to_string()])
                .args(["--flow", flow_of(job), "--land", landing]),
            Request::List => command.args(["list", "--json"]),
            Request::Retry(id) => command.args(["retry", &id.to_string()]),
            Request::AskForJunk(id) => command.args(["reject", &id.to_string(), "Add junk"]),
            Request::Rewind(id) => command.args(["rewind", &id.to_string(), "--turn", "1"]),
            Request::Approve(id) => command.args(["approve", &id.to_string()]),
        };
        command.stdout(std::fs::File::create(self.sandbox.path("output"))?).stderr(Stdio::null());
        self.command = Some((request, command.spawn()?));
        Ok(())
    }
}
