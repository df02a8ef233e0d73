//! Kills inspan's processes at random while tasks go through it. The seed fixes the kind and the
//! timing of each kill; what is alive at that moment is up to the machine.

mod audit;
mod client;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use fastrand::Rng;
use inspan_sys::process::{Process, Signal};
use inspan_testkit::Sandbox;

use self::client::Client;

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
[notify]
command = ["sh", "-c", 'echo "$INSPAN_STATE $INSPAN_TEXT" >>"$ROOT/records/notified"']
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
enum Disruption {
    KillDaemon,
    KillHost,
    /// The process of an agent or a check.
    KillAgent,
    /// All at once, git and clients too, with a new boot id.
    KillAll,
    Stop,
    /// `daemon stop --all`.
    StopAll,
}

pub(crate) fn run(inspan: &Path, kills: u32, seed: u64) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the chaos run needs Linux");
    let started = Instant::now();
    let mut rng = Rng::with_seed(seed);
    let sandbox = set_up(inspan)?;
    let users_changes = audit::users_changes(&sandbox);
    let first_minute = minute()?;
    sandbox.sh("inspan schedule add '* * * * *' scheduled");
    let mut client = Client::new(&sandbox);
    let has_time = |since: Instant, problem: &str| {
        ensure!(since.elapsed() < DRAIN_TIMEOUT, "{problem}:\n{}", sandbox.sh("inspan list"));
        Ok(())
    };

    let mut counts: BTreeMap<Disruption, u32> = BTreeMap::new();
    while counts.range(..Disruption::Stop).map(|(_, count)| count).sum::<u32>() < kills {
        let disruption = match rng.u32(..23) {
            0..8 => Disruption::KillDaemon,
            8..14 => Disruption::KillHost,
            14..18 => Disruption::KillAgent,
            18..20 => Disruption::KillAll,
            20..22 => Disruption::Stop,
            _ => Disruption::StopAll,
        };
        let due = Instant::now() + Duration::from_millis(rng.u64(..MAX_INTERVAL_MS));
        let choice = rng.usize(..);
        while Instant::now() < due || !disrupt(&sandbox, disruption, choice)? {
            has_time(due, "nothing has run for minutes")?;
            client.step(true)?;
        }
        *counts.entry(disruption).or_default() += 1;
    }

    // It also ends a stop that is still under way.
    sandbox.reboot();
    sandbox.sh("inspan schedule remove 1");
    let minutes = minute()? - first_minute;
    let last_kill = Instant::now();
    client.step(false)?;
    while !client.is_idle() {
        has_time(last_kill, "tasks are left")?;
        client.step(false)?;
    }
    while let Some(job) = audit::not_notified(&sandbox, client.accepted) {
        has_time(last_kill, &format!("nobody was told that job {job} is done"))?;
        std::thread::sleep(Duration::from_millis(100));
    }
    sandbox.sh(
        "inspan wait $(inspan list --all | tail -n +2 | cut -d' ' -f1) --timeout 60s || test $? = 4
         inspan daemon stop",
    );

    let records = audit::audit(&sandbox, &client, minutes, &users_changes)?;
    println!("{kills} kills with seed {seed} in {} s: {counts:?}", started.elapsed().as_secs());
    println!(
        "{} tasks accepted; each landed exactly once, as a tree that had passed the check",
        client.accepted
    );
    println!("{records}; no two ever shared a workspace, and no process or mount is left");
    println!("{} tasks hid a bug from the check, and each was held and rewound", client.held.len());
    println!("{} asks about a git lock that a kill had left empty", client.locks_asked_about);
    Ok(())
}

fn set_up(inspan: &Path) -> Result<Sandbox> {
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
    Ok(sandbox)
}

fn minute() -> Result<u64> {
    Ok(SystemTime::UNIX_EPOCH.elapsed()?.as_secs() / 60)
}

fn flow_of(job: usize) -> &'static str {
    ["code", "reviewed", "code", "routed", "code", "reviewed", "code"][job % 7]
}

/// Returns whether there was such a process. `choice` picks among several.
fn disrupt(sandbox: &Sandbox, disruption: Disruption, choice: usize) -> Result<bool> {
    let is = |pid: u32, verb: &str| {
        let words = std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        words.split('\0').nth(1) == Some(verb)
    };
    let is_leader =
        |process: &Process, verb| process.session == process.pid && is(process.pid, verb);
    let mut candidates = sandbox.processes();
    candidates.retain(|process| match disruption {
        Disruption::KillDaemon | Disruption::Stop | Disruption::StopAll => {
            is_leader(process, "daemon")
        }
        Disruption::KillHost => is_leader(process, "host"),
        Disruption::KillAgent => is(process.parent, "host"),
        Disruption::KillAll => true,
    });
    if candidates.is_empty() {
        return Ok(false);
    }
    let victim = &candidates[choice % candidates.len()];
    match disruption {
        Disruption::KillAll => sandbox.reboot(),
        Disruption::Stop => victim.signal(Signal::TERM),
        Disruption::StopAll => {
            let mut stop = sandbox.command("inspan");
            stop.args(["daemon", "stop", "--all"]).stdout(Stdio::null()).stderr(Stdio::null());
            let mut stop = stop.spawn()?;
            std::thread::spawn(move || stop.wait());
        }
        _ => victim.signal(Signal::KILL),
    }
    Ok(true)
}
