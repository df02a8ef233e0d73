//! Runs the end-to-end tests against pinned copies of real agent CLIs, sealed off from the network
//! and from this machine's own agents, keys and settings.

use std::env;
use std::process::Command;

use anyhow::{Result, ensure};
use inspan_sys::files;

use crate::{pinned, succeed};

/// A rule that cuts one worker off must come before the one for loopback. sshd wants its directory.
const SET_UP: &str = "ip link set lo up && ip rule add pref 100 lookup local && ip rule del pref 0 \
    && mount -t tmpfs none /run && mkdir /run/sshd";
/// The programs that are needed, and where each comes from.
const PREREQUISITES: [(&str, &str); 13] = [
    ("python3", "Python, with venv and pip"),
    ("cc", "a C compiler"),
    ("git-lfs", "Git LFS"),
    ("ssh", "OpenSSH's client"),
    ("sshd", "OpenSSH's server"),
    ("micromamba", "conda-forge"),
    ("chromium", "Chromium"),
    ("node", "Node.js"),
    ("npm", "Node.js"),
    ("unshare", "util-linux"),
    ("ip", "iproute2"),
    ("tmux", "tmux"),
    ("bash", "bash"),
];

pub(crate) fn run(filter: Option<String>) -> Result<()> {
    let Some(mut sealed) = sealed_with_programs()? else { return Ok(()) };
    pinned::install_browser_driver()?;
    sealed.arg(crate::build("test", "e2e")?).args(["--ignored", "--test-threads=2"]).args(filter);
    sealed.args(["--skip", "real_projects::"]);
    if !rustix::process::geteuid().is_root() {
        ensure!(env::var_os("CI").is_none(), "the tests of pools and --host need root");
        eprintln!("Skipped: the tests of pools and --host need root, to act as other users.");
        sealed.args(["--skip", "pools::"]);
    }
    succeed(&mut sealed, "the end-to-end tests failed")
}

/// Runs its further arguments with loopback and the pinned programs; `None` if this machine cannot.
pub(crate) fn sealed_with_programs() -> Result<Option<Command>> {
    let path = format!("{}:/usr/sbin:/sbin", env::var("PATH").unwrap_or_default());
    if let Some(missing) = missing_prerequisite(&path) {
        ensure!(env::var_os("CI").is_none(), "the end-to-end tests need {missing}");
        eprintln!("Skipped: the end-to-end tests need {missing}.");
        return Ok(None);
    }
    let programs =
        pinned::install(&files::resolve(&crate::target_dir().join("e2e/agents")), &path)?;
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
    unshare.args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"));
    unshare
}

fn missing_prerequisite(path: &str) -> Option<String> {
    if !cfg!(target_os = "linux") {
        return Some("Linux, for its network namespaces".to_owned());
    }
    let is_missing =
        |(program, _): &&(&str, &str)| files::find_program(program, Some(path.as_ref())).is_none();
    if let Some((program, package)) = PREREQUISITES.iter().find(is_missing) {
        return Some(format!("`{program}`, from {package}"));
    }
    let can_seal = sealed(path).arg("true").output().is_ok_and(|output| output.status.success());
    (!can_seal).then(|| "root, or unprivileged user namespaces".to_owned())
}
