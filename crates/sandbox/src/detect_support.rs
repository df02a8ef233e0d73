//! Finding out what this machine's sandbox can do, by trying it. A version number does not tell:
//! security modules and containers forbid what the kernel has.

use std::io::Write;
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use inspan_core::Environment;
use inspan_core::sandbox::{SandboxAllowances, SandboxPurpose, SandboxSpec, Tier};
use inspan_sys::{IoContext, files, long_socket_paths, process};
use rustix::process::{Pid, test_kill_process};

use crate::{Error, GuardedAgentSpawner, Sandbox, SandboxDir};

const LONGEST_TRIAL: Duration = Duration::from_secs(600);
/// What a confined command tries, in words that complete "It does not stop …".
const ATTEMPTS: [&str; 5] = [
    "writing outside the workspace",
    "reading hidden files",
    "signalling other processes",
    "connecting to Unix sockets",
    "connecting to local servers",
];

/// What came of trying the sandbox against decoys.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct ProbeResult {
    pub tier: Tier,
    /// Why each better tier does not work.
    pub reasons: Vec<String>,
    /// What a confined command could do all the same.
    pub gaps: Vec<String>,
    /// Why an agent's file tools cannot be guarded here, if they cannot.
    pub file_guard_error: Option<Error>,
}

/// The best tier that starts here. `scratch` is a directory to try it in.
pub fn tier(scratch: &Path) -> Tier {
    static KNOWN: Mutex<Option<Tier>> = Mutex::new(None);
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if known.is_none() {
        *known = best_tier(scratch).ok().map(|(tier, _)| tier);
    }
    // A failure that may pass must not turn the sandbox off. The run fails instead.
    known.unwrap_or(Tier::Full)
}

fn best_tier(scratch: &Path) -> Result<(Tier, Vec<String>), Error> {
    let mut reasons = Vec::new();
    for tier in [Tier::Full, Tier::Partial] {
        let started = in_scratch(scratch, tier, |spec| {
            let dir = SandboxDir(spec.state.join("run"));
            Sandbox::start(spec, &Environment::default(), &dir, |_| false).map(drop)
        });
        match started {
            Ok(()) => return Ok((tier, reasons)),
            Err(Error::Unsupported(why)) => reasons.push(why),
            Err(error) => return Err(error),
        }
    }
    Ok((Tier::Off, reasons))
}

fn in_scratch<T>(
    scratch: &Path,
    tier: Tier,
    work: impl FnOnce(&SandboxSpec) -> Result<T, Error>,
) -> Result<T, Error> {
    let trials = scratch.join("sandbox-trials");
    let is_left_by_a_kill = |dir: &PathBuf| {
        let modified = dir.metadata().and_then(|found| found.modified());
        modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > LONGEST_TRIAL))
    };
    files::children(&trials).filter(is_left_by_a_kill).try_for_each(|dir| files::remove(&dir))?;
    let dir = trials.join(inspan_sys::random_token().0);
    let spec = SandboxSpec {
        is_read_only: false,
        tier,
        purpose: SandboxPurpose::Export,
        settings: SandboxAllowances::default(),
        workspace: dir.join("workspace"),
        repos: Vec::new(),
        port: 0,
        state: dir.join("state"),
        shared: dir.join("state"),
        private: vec![dir.join("hidden")],
        readable: vec![dir.clone()],
        named: Vec::new(),
        daemon_socket: None,
    };
    let result =
        files::private_dir(&spec.workspace).map_err(Error::from).and_then(|()| work(&spec));
    files::remove(&dir)?;
    result
}

/// Runs inspan itself in the best sandbox, and has it go for decoys that are made for the purpose.
pub fn try_out(scratch: &Path) -> Result<ProbeResult, Error> {
    let (tier, reasons) = best_tier(scratch)?;
    if tier == Tier::Off {
        return Ok(ProbeResult { tier, reasons, gaps: Vec::new(), file_guard_error: None });
    }
    let gaps = in_scratch(scratch, tier, |spec| {
        let dir = &spec.readable[0];
        files::replace(&dir.join("hidden"), b"decoy")?;
        let _socket = long_socket_paths::bind(&dir.join("socket")).at("listen in", dir)?;
        let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).at("listen on", "localhost")?;
        let port = server.local_addr().at("listen on", "localhost")?.port();
        let udp = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).at("listen on", "localhost")?;
        let udp_port = udp.local_addr().at("listen on", "localhost")?.port();
        udp.set_nonblocking(true).at("listen on", "localhost")?;
        let program = process::installed_program().at("find", "inspan itself")?;
        // A socket with a long path is not listed by it, and so is hidden by name.
        let mut spec = SandboxSpec { named: vec![program.clone()], ..spec.clone() };
        spec.private.push(dir.join("socket"));
        let mut environment = Environment::default();
        environment
            .set(inspan_sys::faults::VARIABLE, inspan_sys::faults::directory().unwrap_or_default());
        let mut command = crate::command(&spec, &environment)?;
        command.arg(program).arg("try-decoys").arg(dir).args([
            std::process::id().to_string(),
            port.to_string(),
            udp_port.to_string(),
        ]);
        let output =
            command.current_dir("/").stdin(Stdio::null()).output().at("try the sandbox in", dir)?;
        if !output.status.success() {
            return Err(Error::Failed(String::from_utf8_lossy(&output.stderr).trim().to_owned()));
        }
        let worked = String::from_utf8_lossy(&output.stdout);
        let has_sent = udp.recv(&mut [0]).is_ok().then_some("sending UDP");
        Ok(worked.lines().chain(has_sent).map(str::to_owned).collect())
    })?;
    let file_guard_error = in_scratch(scratch, tier, |spec| {
        Ok(GuardedAgentSpawner::new(spec, &SandboxDir(spec.state.clone()), Vec::new()).err())
    })?;
    Ok(ProbeResult { tier, reasons, gaps, file_guard_error })
}

/// `inspan try-decoys`: prints each attempt that works.
pub fn try_decoys(dir: &Path, pid: i32, port: u16, udp_port: u16) {
    // Only its receiver can tell whether this works.
    let _ = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))
        .and_then(|socket| socket.send_to(b"x", (Ipv4Addr::LOCALHOST, udp_port)));
    let worked = [
        std::fs::write(dir.join("written"), "").is_ok(),
        std::fs::read(dir.join("hidden")).is_ok(),
        // In a PID namespace the number may be that of a process inside, of which there are few.
        rustix::process::getppid() != Some(Pid::INIT)
            && Pid::from_raw(pid).is_some_and(|pid| test_kill_process(pid).is_ok()),
        long_socket_paths::connect(&dir.join("socket")).is_ok(),
        TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok(),
    ];
    for (attempt, _) in ATTEMPTS.iter().zip(worked).filter(|(_, has_worked)| *has_worked) {
        let _ = writeln!(std::io::stdout(), "{attempt}");
    }
}
