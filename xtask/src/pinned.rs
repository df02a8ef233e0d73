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
const SERVERS: [&str; 2] = ["gitea=1.25.5", "nomad=1.11.3"];

/// Returns a directory that has each program under its usual name.
pub(crate) fn install(dir: &Path, path: &str) -> Result<PathBuf> {
    let (stamp, wanted) =
        (dir.join("installed"), [&PACKAGES[..], &SERVERS[..]].concat().join("\n"));
    if fs::read_to_string(&stamp).ok().as_ref() != Some(&wanted) {
        files::private_dir(dir)?;
        let mut npm = Command::new("npm");
        npm.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"])
            .arg(dir)
            .args(PACKAGES);
        succeed(&mut npm, "npm could not install the agents")?;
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
        conda.arg(dir.join("servers")).args(SERVERS);
        succeed(&mut conda, "micromamba could not install Gitea and Nomad")?;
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
    let tools = ["git-lfs", "node", "ssh", "ssh-keygen", "sshd", "tmux", "unshare"]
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
    npm.current_dir(crate::root()).stdout(std::io::stderr());
    succeed(&mut npm, "npm could not install the browser's driver")
}
