//! Installing the pinned programs that the end-to-end tests and the benchmark run.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use inspan_sys::files;

use crate::succeed;

const PACKAGES: [&str; 5] = [
    "@anthropic-ai/claude-code@2.1.358",
    "@google/gemini-cli@0.72.0",
    "@mariozechner/pi-coding-agent@0.73.1",
    "@openai/codex@0.177.3",
    "opencode-ai@1.19.5",
];

/// From conda-forge.
const SERVERS: [&str; 3] = ["gitea=1.25.5", "nomad=1.11.3", "ntfy=2.21.0"];

/// Which programs a test run has. Each scope includes the ones before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    Agents,
    /// Adds Gitea, Nomad and ntfy.
    Servers,
    /// Adds OpenSSH, for the tests of pools and `--host`.
    Pools,
}

/// Returns a directory that has each program under its usual name.
pub(crate) fn install(dir: &Path, path: &str, scope: Scope) -> Result<PathBuf> {
    files::private_dir(dir)?;
    install_once(&dir.join("installed-agents"), &PACKAGES, || {
        let mut npm = Command::new("npm");
        npm.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"]);
        succeed(npm.arg(dir).args(PACKAGES), "npm could not install the agents")
    })?;
    // The install scripts would only link to the programs in these platforms' packages.
    let arch = if cfg!(target_arch = "x86_64") { "x64" } else { "arm64" };
    let packages = dir.join("node_modules");
    let mut programs = vec![
        ("claude", packages.join(format!("@anthropic-ai/claude-code-linux-{arch}/claude"))),
        ("opencode", packages.join(format!("opencode-linux-{arch}/bin/opencode"))),
        ("codex", packages.join(".bin/codex")),
        ("gemini", packages.join(".bin/gemini")),
        ("pi", packages.join(".bin/pi")),
    ];
    let on_path = |name| (name, files::find_program(name, Some(path.as_ref())).unwrap_or_default());
    programs.extend(["git-lfs", "node", "tmux", "unshare"].map(on_path));

    if scope >= Scope::Servers {
        let servers = dir.join("servers");
        install_once(&dir.join("installed-servers"), &SERVERS, || {
            files::remove(&servers)?;
            let mut conda = Command::new("micromamba");
            conda.args(["create", "--yes", "--quiet", "--no-deps", "--channel=conda-forge"]);
            conda.arg("--prefix").arg(&servers).args(SERVERS);
            succeed(&mut conda, "micromamba could not install Gitea, Nomad and ntfy")
        })?;
        programs
            .extend(["gitea", "nomad", "ntfy"].map(|name| (name, servers.join("bin").join(name))));
    }
    if scope >= Scope::Pools {
        programs.extend(["ssh", "ssh-keygen", "sshd"].map(on_path));
    }

    let bin = dir.join("bin");
    files::remove(&bin)?;
    files::private_dir(&bin)?;
    for (name, program) in programs {
        ensure!(program.is_file(), "there is no {name} for this platform");
        std::os::unix::fs::symlink(program, bin.join(name))?;
    }
    Ok(bin)
}

/// Calls `install`, unless `stamp` says that exactly these packages are already installed.
fn install_once(
    stamp: &Path,
    packages: &[&str],
    install: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let wanted = packages.join("\n");
    if fs::read_to_string(stamp).is_ok_and(|installed| installed == wanted) {
        return Ok(());
    }
    eprintln!("Installing {}", packages.join(", "));
    install()?;
    Ok(fs::write(stamp, wanted)?)
}

/// Installs what `package-lock.json` pins for the tests. None of it downloads a browser.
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
    npm.current_dir(crate::root()).stdout(std::io::stderr());
    succeed(&mut npm, "npm could not install the browser's driver")
}
