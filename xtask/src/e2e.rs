//! Runs the end-to-end tests against pinned copies of real agent CLIs, sealed off from the network
//! and from this machine's own agents, keys and settings.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use inspan_sys::files;

const PACKAGES: [&str; 5] = [
    "@anthropic-ai/claude-code@2.1.358",
    "@google/gemini-cli@0.72.0",
    "@mariozechner/pi-coding-agent@0.73.1",
    "@openai/codex@0.177.3",
    "opencode-ai@1.19.5",
];

/// From conda-forge.
const SERVERS: [&str; 2] = ["gitea=1.25.5", "nomad=1.11.3"];
/// A rule that cuts one worker off must come before the one for loopback. sshd wants its directory.
const SET_UP: &str = "ip link set lo up && ip rule add pref 100 lookup local && ip rule del pref 0 \
    && mount -t tmpfs none /run && mkdir /run/sshd";
/// The programs that are needed, and where each comes from.
const PREREQUISITES: [(&str, &str); 10] = [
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
    install_browser_driver()?;
    sealed.arg(crate::build("test", "e2e")?).args(["--ignored", "--test-threads=2"]).args(filter);
    if !rustix::process::geteuid().is_root() {
        ensure!(env::var_os("CI").is_none(), "the tests of pools and --host need root");
        eprintln!("Skipped: the tests of pools and --host need root, to act as other users.");
        sealed.args(["--skip", "pools::"]);
    }
    ensure!(
        sealed.status().context("cannot run unshare")?.success(),
        "the end-to-end tests failed"
    );
    Ok(())
}

/// Runs its further arguments with loopback and the pinned programs; `None` if this machine cannot.
pub(crate) fn sealed_with_programs() -> Result<Option<Command>> {
    let path = format!("{}:/usr/sbin:/sbin", env::var("PATH").unwrap_or_default());
    if let Some(missing) = missing_prerequisite(&path) {
        ensure!(env::var_os("CI").is_none(), "the end-to-end tests need {missing}");
        eprintln!("Skipped: the end-to-end tests need {missing}.");
        return Ok(None);
    }
    let programs = install(&files::resolve(&crate::target_dir().join("e2e/agents")), &path)?;
    let chromium = files::find_program("chromium", Some(path.as_ref())).unwrap_or_default();
    let mut sealed = sealed(&path);
    sealed.env("INSPAN_E2E_PROGRAMS", programs).env("INSPAN_E2E_CHROMIUM", chromium);
    sealed.args(["bash", "-c", &format!("{SET_UP} && \"$@\"; exit"), "e2e"]);
    Ok(Some(sealed))
}

/// What `package-lock.json` pins for the tests. Nothing there brings a browser.
pub(crate) fn install_browser_driver() -> Result<()> {
    let mut npm = Command::new("npm");
    npm.args([
        "install",
        "--ignore-scripts",
        "--no-audit",
        "--no-fund",
        "--no-save",
        "--loglevel=error",
    ]);
    let installed = npm
        .current_dir(crate::root())
        .stdout(std::io::stderr())
        .status()
        .context("cannot run npm")?;
    ensure!(installed.success(), "npm could not install the browser's driver");
    Ok(())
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

/// Returns a directory that has each program under its usual name.
fn install(dir: &Path, path: &str) -> Result<PathBuf> {
    let (stamp, wanted) =
        (dir.join("installed"), [&PACKAGES[..], &SERVERS[..]].concat().join("\n"));
    if fs::read_to_string(&stamp).ok().as_ref() != Some(&wanted) {
        files::private_dir(dir)?;
        let mut npm = Command::new("npm");
        npm.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"])
            .arg(dir)
            .args(PACKAGES);
        ensure!(
            npm.status().context("cannot run npm")?.success(),
            "npm could not install the agents"
        );
        files::remove(&dir.join("servers"))?;
        let mut conda = Command::new("micromamba");
        conda.args([
            "create",
            "--yes",
            "--quiet",
            "--no-deps",
            "--channel=conda-forge",
            "--prefix",
        ]);
        let installed = conda
            .arg(dir.join("servers"))
            .args(SERVERS)
            .status()
            .context("cannot run micromamba")?;
        ensure!(installed.success(), "micromamba could not install Gitea and Nomad");
        fs::write(stamp, wanted)?;
    }
    // The install scripts would only link to the programs in these platforms' packages.
    let arch = if cfg!(target_arch = "x86_64") { "x64" } else { "arm64" };
    let (packages, bin) = (dir.join("node_modules"), dir.join("bin"));
    let packaged = [
        ("claude", format!("@anthropic-ai/claude-code-linux-{arch}/claude")),
        ("opencode", format!("opencode-linux-{arch}/bin/opencode")),
        ("codex", ".bin/codex".to_owned()),
        ("gemini", ".bin/gemini".to_owned()),
        ("pi", ".bin/pi".to_owned()),
        ("gitea", "../servers/bin/gitea".to_owned()),
        ("nomad", "../servers/bin/nomad".to_owned()),
    ];
    let tools = ["node", "ssh", "ssh-keygen", "sshd", "tmux", "unshare"]
        .map(|name| (name, files::find_program(name, Some(path.as_ref())).unwrap_or_default()));
    files::remove(&bin)?;
    files::private_dir(&bin)?;
    for (name, program) in
        packaged.map(|(name, it)| (name, packages.join(it))).into_iter().chain(tools)
    {
        ensure!(program.is_file(), "there is no {name} for this platform");
        std::os::unix::fs::symlink(program, bin.join(name))?;
    }
    Ok(bin)
}
