//! Installing the pinned programs that the end-to-end tests and the benchmark run.

use std::borrow::Borrow;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use inspan_agents::{PROGRAMS, TestedRelease};
use inspan_sys::files;

use crate::{output, succeed};

/// From conda-forge. pi and Qwen Code need a newer one than many machines have.
const NODE: &str = "nodejs=22";
/// From conda-forge.
const SERVERS: [&str; 3] = ["gitea=1.25.5", "nomad=1.11.3", "ntfy=2.21.0"];

/// Which programs a test run has. Each scope includes the ones before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ProgramSet {
    Agents,
    /// Adds Gitea, Nomad and ntfy.
    Servers,
    /// Adds OpenSSH, for the tests of pools and `--host`.
    Pools,
}

/// Which release of each agent is installed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AgentReleaseChoice {
    Tested,
    Newest,
}

/// An agent's npm packages, and its program among `node_modules`. Where an agent's own package only
/// picks a binary, that binary's is named instead, because npm would fetch several.
fn packages_of(agent: &str, package: &str, version: &str) -> (Vec<String>, String) {
    let platform = if cfg!(target_arch = "x86_64") { "linux-x64" } else { "linux-arm64" };
    let (package, program) = match agent {
        "claude" | "copilot" => (format!("{package}-{platform}"), agent),
        "cline" => (format!("@cline/cli-{platform}"), "bin/cline"),
        "opencode" => (format!("opencode-{platform}"), "bin/opencode"),
        _ => {
            let mut all = vec![format!("{package}@{version}")];
            if agent == "codex" {
                all.push(format!("{package}-{platform}@npm:{package}@{version}-{platform}"));
            }
            return (all, format!(".bin/{agent}"));
        }
    };
    (vec![format!("{package}@{version}")], format!("{package}/{program}"))
}

fn install_agents(
    dir: &Path,
    releases: AgentReleaseChoice,
) -> Result<Vec<(&'static str, PathBuf)>> {
    let mut packages = Vec::new();
    let mut programs = Vec::new();
    for program in PROGRAMS {
        let Some(TestedRelease { npm_package, version }) = program.tested else { continue };
        let version = match releases {
            AgentReleaseChoice::Tested => version.to_owned(),
            AgentReleaseChoice::Newest => {
                output(Command::new("npm").args(["view", npm_package, "version"]))?
            }
        };
        let (own, path) = packages_of(program.info.name, npm_package, version.trim());
        packages.extend(own);
        programs.push((program.info.name, dir.join("node_modules").join(path)));
    }
    install_once(&dir.join("installed-agents"), &packages, || {
        for earlier in ["node_modules", "package.json", "package-lock.json"] {
            files::remove(&dir.join(earlier))?;
        }
        let mut npm = Command::new("npm");
        npm.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--omit=optional"]);
        npm.args(["--loglevel=error", "--prefix"]).arg(dir).args(&packages);
        succeed(&mut npm, "npm could not install the agents")
    })?;
    Ok(programs)
}

/// The machine's own Node.js, if that is new enough for every agent.
fn node(dir: &Path, own: PathBuf) -> Result<PathBuf> {
    let version = output(Command::new(&own).arg("--version"))?;
    let numbers = version.trim_start_matches('v').split('.').map_while(|part| part.parse().ok());
    if Vec::<u32>::from_iter(numbers) >= vec![22, 19] {
        return Ok(own);
    }
    let prefix = dir.join("node");
    install_once(&dir.join("installed-node"), &[NODE], || {
        files::remove(&prefix)?;
        let mut conda = Command::new("micromamba");
        conda.args(["create", "--yes", "--quiet", "--channel=conda-forge", NODE, "--prefix"]);
        succeed(conda.arg(&prefix), "micromamba could not install Node.js")
            .context("the agents need Node.js 22.19 or later: put it, or micromamba, on PATH")
    })?;
    Ok(prefix.join("bin/node"))
}

/// Returns a directory that has each program under its usual name.
pub(crate) fn install(
    dir: &Path,
    path: &str,
    scope: ProgramSet,
    releases: AgentReleaseChoice,
) -> Result<PathBuf> {
    files::private_dir(dir)?;
    let mut programs = install_agents(dir, releases)?;
    let on_path = |name| (name, files::find_program(name, Some(path.as_ref())).unwrap_or_default());
    programs.extend(["git-lfs", "tmux", "unshare"].map(on_path));
    programs.push(("node", node(dir, on_path("node").1)?));

    if scope >= ProgramSet::Servers {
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
    if scope >= ProgramSet::Pools {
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
    packages: &[impl Borrow<str>],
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
