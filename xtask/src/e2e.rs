//! Runs the end-to-end tests against pinned copies of real agent CLIs, sealed off from the network
//! and from this machine's own agents, keys and settings.

use std::env;
use std::process::Command;

use anyhow::{Result, ensure};
use inspan_agents::PROGRAMS;
use inspan_sys::files;

use crate::pinned_programs::{self, AgentReleaseChoice, ProgramSet};
use crate::{output, succeed};

/// Moves the loopback routing rule down, so that a test can put a rule before it to cut a worker
/// off. sshd needs `/run/sshd`.
const SET_UP: &str = "ip link set lo up && ip rule add pref 100 lookup local && ip rule del pref 0 \
    && mount -t tmpfs none /run && mkdir /run/sshd";
/// The tests often wait for a server or an agent, so this many keep two cores busy.
const THREADS: &str = "--test-threads=4";
/// The programs that are needed, and where each comes from.
const PREREQUISITES: [(&str, &str); 12] = [
    ("git-crypt", "git-crypt"),
    ("python3", "Python, with venv and pip"),
    ("cc", "a C compiler"),
    ("git-lfs", "Git LFS"),
    ("chromium", "Chromium"),
    ("node", "Node.js"),
    ("npm", "Node.js"),
    ("unshare", "util-linux"),
    ("ip", "iproute2"),
    ("openssl", "OpenSSL"),
    ("tmux", "tmux"),
    ("bash", "bash"),
];
const FOR_SERVERS: [(&str, &str); 1] = [("micromamba", "conda-forge")];
const FOR_POOLS: [(&str, &str); 2] = [("ssh", "OpenSSH's client"), ("sshd", "OpenSSH's server")];

pub(crate) fn run(filters: &[String], mut scope: ProgramSet) -> Result<()> {
    if scope == ProgramSet::Pools && !is_root() {
        ensure!(env::var_os("CI").is_none(), "the tests of pools and --host need root");
        eprintln!("Skipped: the tests of pools and --host need root, to act as other users.");
        scope = ProgramSet::Servers;
    }
    let Some(mut sealed) = sealed_with_programs(scope)? else { return Ok(()) };
    pinned_programs::install_browser_driver()?;
    sealed.arg(crate::build("test", "e2e")?).args(["--ignored", THREADS]).args(filters);
    sealed.args(["--skip", "real_projects::"]);
    if scope < ProgramSet::Servers {
        sealed.args(["--skip", "gitea::", "--skip", "ntfy::"]);
    }
    if scope < ProgramSet::Pools {
        sealed.args(["--skip", "pools::"]);
    }
    succeed(&mut sealed, "the end-to-end tests failed")
}

/// Runs the tests that every agent must pass, against the newest release of one or of all.
pub(crate) fn run_newest(agent: Option<&str>) -> Result<()> {
    let tested = PROGRAMS.iter().filter(|program| program.tested.is_some());
    let names = Vec::from_iter(tested.map(|program| program.info.name));
    ensure!(agent.is_none_or(|agent| names.contains(&agent)), "name one of: {}", names.join(", "));
    let Some(mut sealed) = sealed_with(ProgramSet::Agents, AgentReleaseChoice::Newest)? else {
        return Ok(());
    };
    let module = agent.map(|agent| format!("{agent}::")).unwrap_or_default();
    sealed.arg(crate::build("test", "e2e")?).args(["--ignored", THREADS]);
    sealed.args(["conformance", "confined"].map(|suite| format!("{suite}::{module}")));
    succeed(&mut sealed, "the tests failed with the newest releases")
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// A command that runs its further arguments with only loopback and the pinned programs. `None` if
/// this machine lacks a prerequisite.
pub(crate) fn sealed_with_programs(scope: ProgramSet) -> Result<Option<Command>> {
    sealed_with(scope, AgentReleaseChoice::Tested)
}

fn sealed_with(scope: ProgramSet, releases: AgentReleaseChoice) -> Result<Option<Command>> {
    // rustup finds no toolchain without `HOME`, and in a user namespace it would look in root's.
    let rust = output(Command::new("rustc").args(["--print", "sysroot"]))?;
    let own = env::var("PATH").unwrap_or_default();
    let path = format!("{}/bin:{own}:/usr/sbin:/sbin", rust.trim_end());
    if let Some(missing) = missing_prerequisite(&path, scope) {
        ensure!(env::var_os("CI").is_none(), "the end-to-end tests need {missing}");
        eprintln!("Skipped: the end-to-end tests need {missing}.");
        return Ok(None);
    }
    let dir = if releases == AgentReleaseChoice::Newest { "e2e/newest" } else { "e2e/agents" };
    let programs = pinned_programs::install(
        &files::resolve(&crate::target_dir().join(dir)),
        &path,
        scope,
        releases,
    )?;
    let chromium = files::find_program("chromium", Some(path.as_ref())).unwrap_or_default();
    let mut sealed = sealed(&path);
    sealed.env("INSPAN_E2E_PROGRAMS", programs).env("INSPAN_E2E_CHROMIUM", chromium);
    sealed.args(["bash", "-c", &format!("{SET_UP} && \"$@\"; exit"), "e2e"]);
    Ok(Some(sealed))
}

/// A command in namespaces of its own, where every process ends when it does.
fn sealed(path: &str) -> Command {
    let mut unshare = Command::new("unshare");
    unshare.env_clear().env("PATH", path).args([
        "--net",
        "--pid",
        "--fork",
        "--kill-child",
        "--mount-proc",
    ]);
    if !is_root() {
        unshare.arg("--map-root-user");
    }
    unshare
}

fn missing_prerequisite(path: &str, scope: ProgramSet) -> Option<String> {
    if !cfg!(target_os = "linux") {
        return Some("Linux, for its network namespaces".to_owned());
    }
    let mut needed = PREREQUISITES.to_vec();
    if scope >= ProgramSet::Servers {
        needed.extend(FOR_SERVERS);
    }
    if scope >= ProgramSet::Pools {
        needed.extend(FOR_POOLS);
    }
    let is_missing =
        |(program, _): &&(&str, &str)| files::find_program(program, Some(path.as_ref())).is_none();
    if let Some((program, package)) = needed.iter().find(is_missing) {
        return Some(format!("`{program}`, from {package}"));
    }
    let can_seal = sealed(path).arg("true").output().is_ok_and(|output| output.status.success());
    (!can_seal).then(|| "root, or unprivileged user namespaces".to_owned())
}
