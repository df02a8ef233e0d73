//! Kills inspan's processes at random while tasks go through it. The seed fixes the kind and the
//! timing of each kill; what is alive at that moment is up to the machine.

mod audit;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use inspan_sys::process::{Process, Signal};
use inspan_testkit::Sandbox;
use serde_json::Value;

const OPEN_TASKS: usize = 8;
const LONGEST_LULL_MS: u64 = 500;
/// For the last tasks to land once the killing is over.
const CALM: Duration = Duration::from_secs(300);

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
    client: Option<(Errand, Child)>,
    has_room: bool,
    is_idle: bool,
    /// The locks that inspan asked about, since nothing in them proved them its own.
    locks_asked_about: usize,
    packed_refs_locks: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Errand {
    Add,
    List,
    /// Of that task.
    Retry(u64),
}

pub(crate) fn run(inspan: &Path, kills: u32, seed: u64) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the chaos run needs Linux");
    let (started, mut rng) = (Instant::now(), Rng::with_seed(seed));
    let sandbox = Sandbox::new(inspan);
    // A copy, so that a build during a long run does not replace it.
    std::fs::remove_file(sandbox.path("bin/inspan"))?;
    std::fs::copy(inspan, sandbox.path("bin/inspan"))?;
    ensure!(sandbox.path("bin/flock").exists(), "the chaos run needs `flock`, from util-linux");
    sandbox.configure(&format!("sandbox_caches = [{:?}]{CONFIG}", sandbox.path("records")));
    sandbox.program("repo/.git/hooks/pre-commit", "git diff --cached --stat");
    sandbox.write("home/flows/routed.toml", ROUTED);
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
        packed_refs_locks: 0,
    };

    let mut tally: BTreeMap<Victim, u32> = BTreeMap::new();
    while tally.values().sum::<u32>() < kills {
        let victim = match rng.u32(..10) {
            0..4 => Victim::Daemon,
            4..7 => Victim::Host,
            7..9 => Victim::Agent,
            _ => Victim::Reboot,
        };
        let (due, choice) =
            (Instant::now() + Duration::from_millis(rng.u64(..LONGEST_LULL_MS)), rng.usize(..));
        while Instant::now() < due || !chaos.kill(victim, choice) {
            ensure!(
                due.elapsed() < CALM,
                "nothing has run for minutes:\n{}",
                chaos.sandbox.sh("inspan list")
            );
            chaos.tend(true)?;
        }
        *tally.entry(victim).or_default() += 1;
    }
    let calm = Instant::now();
    chaos.is_idle = false;
    while !chaos.is_idle || chaos.client.is_some() {
        ensure!(calm.elapsed() < CALM, "tasks are left:\n{}", chaos.sandbox.sh("inspan list"));
        chaos.tend(false)?;
    }
    chaos
        .sandbox
        .sh("inspan wait $(inspan list --all | tail -n +2 | cut -d' ' -f1) --timeout 60s || test $? = 4; inspan daemon stop");

    let records = audit::audit(&chaos.sandbox, chaos.accepted, &users_changes)?;
    println!("{kills} kills with seed {seed} in {} s: {tally:?}", started.elapsed().as_secs());
    println!(
        "{} tasks accepted; each landed exactly once, as a tree that had passed the check",
        chaos.accepted
    );
    println!("{records}; no two ever shared a workspace, and no process or mount is left");
    println!("{} asks, each about a git lock that a kill had left empty", chaos.locks_asked_about);
    println!("{} times, git was killed holding packed-refs.lock", chaos.packed_refs_locks);
    Ok(())
}

fn flow_of(job: usize) -> &'static str {
    ["code", "reviewed", "code", "routed", "code", "reviewed", "code"][job % 7]
}

impl Chaos {
    /// Whether there was such a victim. `choice` picks among several.
    fn kill(&mut self, victim: Victim, choice: usize) -> bool {
        if victim == Victim::Reboot {
            self.sandbox.reboot();
            // git takes it at the end of every commit, and it names no owner. A person deletes it.
            let lock = self.sandbox.path("repo/.git/packed-refs.lock");
            self.packed_refs_locks += usize::from(std::fs::remove_file(lock).is_ok());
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
        candidates
            .get(choice % candidates.len().max(1))
            .inspect(|it| it.signal(Signal::KILL))
            .is_some()
    }

    /// Does what a script would: keeps the queue full, and repeats whatever was cut off.
    fn tend(&mut self, adds: bool) -> Result<()> {
        std::thread::sleep(Duration::from_millis(5));
        let Some((errand, mut client)) = self.client.take() else {
            return self.start(if adds && self.has_room { Errand::Add } else { Errand::List });
        };
        match (errand, client.try_wait()?.map(|status| status.success())) {
            (_, None) => self.client = Some((errand, client)),
            (Errand::Add, Some(true)) => {
                (self.accepted, self.has_room) = (self.accepted + 1, false)
            }
            (Errand::Add, Some(false)) => self.start(errand)?,
            (Errand::List, Some(true)) => {
                self.look_at(&serde_json::from_str::<Vec<Value>>(&self.sandbox.read("output"))?)?
            }
            _ => {}
        }
        Ok(())
    }

    fn look_at(&mut self, open: &[Value]) -> Result<()> {
        (self.has_room, self.is_idle) = (open.len() < OPEN_TASKS, open.is_empty());
        let Some(task) = open.iter().find(|task| task["state"] == "needs_you") else {
            return Ok(());
        };
        let reason = task["reason"].as_str().unwrap_or_default();
        let Some(lock) =
            reason.strip_prefix("The lock ").and_then(|rest| rest.split(" is in the way").next())
        else {
            bail!(
                "a task needs a person:\n{}",
                self.sandbox.sh(&format!("inspan show {0}; inspan log {0} | tail -30", task["id"]))
            );
        };
        if std::fs::read(lock).is_ok_and(|content| content.is_empty()) {
            std::fs::remove_file(lock)?;
            self.locks_asked_about += 1;
        }
        self.start(Errand::Retry(task["id"].as_u64().unwrap_or_default()))
    }

    fn start(&mut self, errand: Errand) -> Result<()> {
        let (n, mut command) = (self.accepted + 1, self.sandbox.command("inspan"));
        let landing = ["squash", "merge", "rebase"][n % 3];
        let flow = flow_of(n);
        match errand {
            Errand::Add => command.args([
                "add",
                &format!("job-{n}"),
                "--flow",
                flow,
                "--key",
                &n.to_string(),
                "--land",
                landing,
            ]),
            Errand::List => command.args(["list", "--json"]),
            Errand::Retry(task) => command.args(["retry", &task.to_string()]),
        };
        command.stdout(std::fs::File::create(self.sandbox.path("output"))?).stderr(Stdio::null());
        self.client = Some((errand, command.spawn()?));
        Ok(())
    }
}
