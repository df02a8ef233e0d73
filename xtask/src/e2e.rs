//! Runs the end-to-end tests against pinned copies of real agent CLIs, sealed off from the network
//! and from this machine's own agents, keys and settings.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use inspan_sys::files;

const CLAUDE_VERSION: &str = "2.1.358";

/// The programs that are needed, and where each comes from.
const PREREQUISITES: [(&str, &str); 4] =
    [("npm", "Node.js"), ("unshare", "util-linux"), ("ip", "iproute2"), ("bash", "bash")];

pub(crate) fn run(filter: Option<String>) -> Result<()> {
    let path = format!("{}:/usr/sbin:/sbin", env::var("PATH").unwrap_or_default());
    if let Some(missing) = missing_prerequisite(&path) {
        ensure!(env::var_os("CI").is_none(), "the end-to-end tests need {missing}");
        eprintln!("Skipped: the end-to-end tests need {missing}.");
        return Ok(());
    }
    let tests = crate::build("test", "e2e")?;
    let target = tests.ancestors().nth(3).context("the tests are not under a target directory")?;
    let claude = install_claude(&target.join("e2e"))?;

    let mut sealed = sealed(&path);
    sealed.args(["bash", "-c", "ip link set lo up && \"$@\"; exit", "e2e"]).arg(tests);
    sealed.args(["--ignored", "--test-threads=2"]).args(filter).env("INSPAN_E2E_CLAUDE", claude);
    ensure!(
        sealed.status().context("cannot run unshare")?.success(),
        "the end-to-end tests failed"
    );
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

fn install_claude(dir: &Path) -> Result<PathBuf> {
    let dir = dir.join(format!("claude-{CLAUDE_VERSION}"));
    // The package's install script would only link to the program in its platform's package.
    let find = || {
        let packages = files::children(&dir.join("node_modules/@anthropic-ai"));
        let is_usable = |package: &PathBuf| {
            package.to_string_lossy().ends_with("-musl") == cfg!(target_env = "musl")
        };
        packages
            .filter(is_usable)
            .map(|package| package.join("claude"))
            .find(|program| program.is_file())
    };
    if find().is_none() || !dir.join("package-lock.json").exists() {
        files::private_dir(&dir)?;
        let mut npm = Command::new("npm");
        npm.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"]).arg(&dir);
        npm.arg(format!("@anthropic-ai/claude-code@{CLAUDE_VERSION}"));
        ensure!(
            npm.status().context("cannot run npm")?.success(),
            "npm could not install Claude Code"
        );
    }
    let Some(claude) = find() else { bail!("npm has no Claude Code for this platform") };
    Ok(claude)
}
