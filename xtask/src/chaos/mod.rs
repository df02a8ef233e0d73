//! Kills inspan's processes at random while tasks go through it. The seed fixes the kind and the
//! timing of each kill; what is alive at that moment is up to the machine.

mod audit;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use inspan_sys::process::{Process, Signal};
use inspan_testkit::Sandbox;
use serde_json::Value;

const OPEN_TASKS: usize = 8;
const MAX_INTERVAL_MS: u64 = 500;
/// How long the last tasks may take to land once the kills are over.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(300);

const CONFIG: &str = r#"
agent = "chaos"
auto_land = true
sandbox = true
crash_retries = 100000
retry_delay = "0s"
review_rounds = 100
check = 'sh "$ROOT/run.sh" check'
[agents.chaos]
kind = "command"
command = ["sh", "-c", 'exec sh "$ROOT/run.sh" work']
"#;

const ROUTED: &str = r#"
[[steps]]
kind = "choose"
paths = { look = "look", skip = "best-of" }

[[steps]]
name = "look"
kind = "work"
mode = "read-only"

[[steps]]
flow = "best-of"
"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Victim {
    Daemon,
    Host,
    /// The process of an agent or a check.
    Agent,
    /// All at once, git and clients too, with a new boot id.
    Reboot,
}

struct Chaos {
    sandbox: Sandbox,
    /// Tasks whose `add` has succeeded. The next is the one being added.
    accepted: usize,
    /// The one command under way. It is not waited for, so that it can be killed too.
    client: Option<(Request, Child)>,
    has_room: bool,
    is_idle: bool,
    /// The locks that inspan asked about, since nothing in them proved them its own.
    locks_asked_about: usize,
    /// The jobs that stopped at an approval because the base's tests failed.
    held: BTreeSet<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Request {
    Add,
    List,
    /// Retries the task with this id.
    Retry(u64),
    Approve(u64),
}

pub(crate) fn run(inspan: &Path, kills: u32, seed: u64) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the chaos run needs Linux");
    let started = Instant::now();
    let mut rng = Rng::with_seed(seed);
    let sandbox = Sandbox::new(inspan);
    // A copy, so that a build during a long run does not replace it.
    std::fs::remove_file(sandbox.path("bin/inspan"))?;
    std::fs::copy(inspan, sandbox.path("bin/inspan"))?;
    ensure!(sandbox.path("bin/flock").exists(), "the chaos run needs `flock`, from util-linux");
    sandbox.configure(&format!("sandbox_caches = [{:?}]{CONFIG}", sandbox.path("records")));
    sandbox.program("repo/.git/hooks/pre-commit", "git diff --cached --stat");
    sandbox.write("home/flows/routed.toml", ROUTED);
    sandbox.write("repo/.git/info/exclude", "*.tmp\n");
    sandbox.write("run.sh", include_str!("run.sh"));
    sandbox.sh("mkdir ../records; echo staged >a; git add a; echo unstaged >>a; rm b; echo mine >untracked");
    let users_changes = audit::users_changes(&sandbox);
    let mut chaos = Chaos {
        sandbox,
        accepted: 0,
        client: None,
        has_room: true,
        is_idle: false,
        locks_asked_about: 0,
        held: BTreeSet::new(),
    };

    let mut kills_by_victim: BTreeMap<Victim, u32> = BTreeMap::new();
    while kills_by_victim.values().sum::<u32>() < kills {
        let victim = match rng.u32(..10) {
            0..4 => Victim::Daemon,
            4..7 => Victim::Host,
            7..9 => Victim::Agent,
            _ => Victim::Reboot,
        };
        let due = Instant::now() + Duration::from_millis(rng.u64(..MAX_INTERVAL_MS));
        let choice = rng.usize(..);
        while Instant::now() < due || !chaos.kill(victim, choice) {
            ensure!(
                due.elapsed() < DRAIN_TIMEOUT,
                "nothing has run for minutes:\n{}",
                chaos.sandbox.sh("inspan list")
            );
            chaos.drive_queue(true)?;
        }
        *kills_by_victim.entry(victim).or_default() += 1;
    }
    let last_kill = Instant::now();
    chaos.is_idle = false;
    while !chaos.is_idle || chaos.client.is_some() {
        ensure!(
            last_kill.elapsed() < DRAIN_TIMEOUT,
            "tasks are left:\n{}",
            chaos.sandbox.sh("inspan list")
        );
        chaos.drive_queue(false)?;
    }
    chaos
        .sandbox
        .sh("inspan wait $(inspan list --all | tail -n +2 | cut -d' ' -f1) --timeout 60s || test $? = 4; inspan daemon stop");

    let records = audit::audit(&chaos.sandbox, chaos.accepted, &chaos.held, &users_changes)?;
    println!(
        "{kills} kills with seed {seed} in {} s: {kills_by_victim:?}",
        started.elapsed().as_secs()
    );
    println!(
        "{} tasks accepted; each landed exactly once, as a tree that had passed the check",
        chaos.accepted
    );
    println!("{records}; no two ever shared a workspace, and no process or mount is left");
    println!("{} tasks hid a bug from the check, and each was held", chaos.held.len());
    println!("{} asks about a git lock that a kill had left empty", chaos.locks_asked_about);
    Ok(())
}

fn flow_of(job: usize) -> &'static str {
    ["code", "reviewed", "code", "routed", "code", "reviewed", "code"][job % 7]
}

impl Chaos {
    /// Returns whether there was such a victim. `choice` picks among several.
    fn kill(&mut self, victim: Victim, choice: usize) -> bool {
        if victim == Victim::Reboot {
            self.sandbox.reboot();
            return true;
        }
        let all = self.sandbox.processes();
        let is = |pid: u32, verb: &str| {
            let words = std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
            words.split('\0').nth(1) == Some(verb)
        };
        let fits = |process: &&Process| match victim {
            Victim::Daemon => process.session == process.pid && is(process.pid, "daemon"),
            Victim::Host => process.session == process.pid && is(process.pid, "host"),
            _ => is(process.parent, "host"),
        };
        let candidates: Vec<&Process> = all.iter().filter(fits).collect();
        if candidates.is_empty() {
            return false;
        }
        candidates[choice % candidates.len()].signal(Signal::KILL);
        true
    }

    /// Does what a script would: keeps the queue full, and repeats whatever was cut off.
    fn drive_queue(&mut self, adds: bool) -> Result<()> {
        std::thread::sleep(Duration::from_millis(5));
        let Some((request, mut client)) = self.client.take() else {
            return self.start(if adds && self.has_room { Request::Add } else { Request::List });
        };
        match (request, client.try_wait()?.map(|status| status.success())) {
            (_, None) => self.client = Some((request, client)),
            (Request::Add, Some(true)) => {
                self.accepted += 1;
                self.has_room = false;
            }
            (Request::Add, Some(false)) => self.start(request)?,
            (Request::List, Some(true)) => self
                .handle_list(&serde_json::from_str::<Vec<Value>>(&self.sandbox.read("output"))?)?,
            _ => {}
        }
        Ok(())
    }

    fn handle_list(&mut self, open: &[Value]) -> Result<()> {
        self.has_room = open.len() < OPEN_TASKS;
        self.is_idle = open.is_empty();
        let Some(task) = open.iter().find(|task| task["state"] == "needs_you") else {
            return Ok(());
        };
        let reason = task["reason"].as_str().unwrap_or_default();
        let id = task["id"].as_u64().unwrap_or_default();
        if reason.contains("fails with the base's versions") {
            let title = task["title"].as_str().unwrap_or_default();
            self.held.insert(title.trim_start_matches("job-").parse()?);
            return self.start(Request::Approve(id));
        }
        let Some(lock) =
            reason.strip_prefix("The lock ").and_then(|rest| rest.split(" is in the way").next())
        else {
            bail!(
                "a task needs a person:\n{}",
                self.sandbox.sh(&format!("inspan show {id}; inspan log {id} | tail -30"))
            );
        };
        if std::fs::read(lock).is_ok_and(|content| content.is_empty()) {
            std::fs::remove_file(lock)?;
            self.locks_asked_about += 1;
        }
        self.start(Request::Retry(id))
    }

    fn start(&mut self, request: Request) -> Result<()> {
        let n = self.accepted + 1;
        let mut command = self.sandbox.command("inspan");
        let landing = ["squash", "merge", "rebase"][n % 3];
        let flow = flow_of(n);
        match request {
            Request::Add => command.args([
                "add",
                &format!("job-{n}"),
                "--flow",
                flow,
                "--key",
                &n.to_string(),
                "--land",
                landing,
            ]),
            Request::List => command.args(["list", "--json"]),
            Request::Retry(task) => command.args(["retry", &task.to_string()]),
            Request::Approve(task) => command.args(["approve", &task.to_string()]),
        };
        command.stdout(std::fs::File::create(self.sandbox.path("output"))?).stderr(Stdio::null());
        self.client = Some((request, command.spawn()?));
        Ok(())
    }
}
