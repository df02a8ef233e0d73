//! A sandbox for a single command, such as a git hook.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};

use inspan_core::Environment;
use inspan_core::sandbox::{
    BLOCKS_FILE, NOT_STARTED, SPEC_VARIABLE, SandboxBlock, SandboxSpec, Tier,
};
use inspan_sys::{IoContext, IoError, files, process};

use crate::{Error, Sandbox, SandboxDir, exec_client, prepare_unconfined};

/// A command that runs its further arguments in a sandbox of their own, or unconfined if the tier is
/// off. If they fail on a block, [`take_blocks`] tells which.
pub fn command(spec: &SandboxSpec, environment: &Environment) -> Result<Command, IoError> {
    let mut command = process::this_program().at("find", "inspan itself")?;
    let spec = serde_json::to_string(spec).at("describe the sandbox of", &spec.workspace)?;
    command.args(["confine", "--"]).env_clear().envs(environment.iter()).env(SPEC_VARIABLE, spec);
    Ok(command)
}

/// Returns and forgets the blocks that the last such command failed on. `state` is that of its
/// spec.
pub fn take_blocks(state: &Path) -> Vec<SandboxBlock> {
    let file = state.join(BLOCKS_FILE);
    let Ok(text) = std::fs::read(&file) else { return Vec::new() };
    let _ = std::fs::remove_file(file);
    serde_json::from_slice(&text).unwrap_or_default()
}

/// `inspan confine`.
pub fn run_once(argv: Vec<OsString>, environment: Environment) -> ExitCode {
    match try_run(argv, environment) {
        Ok(status) => exec_client::exit_as(status),
        Err(error) => {
            eprintln!("inspan: {error}");
            ExitCode::from(NOT_STARTED as u8)
        }
    }
}

fn try_run(
    argv: Vec<OsString>,
    mut environment: Environment,
) -> Result<io::Result<ExitStatus>, Error> {
    let spec = environment.get(SPEC_VARIABLE).unwrap_or_default().as_encoded_bytes();
    let spec: SandboxSpec = serde_json::from_slice(spec).at("read", SPEC_VARIABLE)?;
    if spec.tier == Tier::Off {
        prepare_unconfined(&spec, &mut environment, &std::env::current_dir().at("find", ".")?)?;
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).env_clear().envs(environment.iter()).env_remove(SPEC_VARIABLE);
        return Ok(Ok(command.status().at("run", &argv[0])?));
    }
    let dir = SandboxDir(spec.state.join(inspan_sys::random_token().0));
    let ran = Sandbox::start(&spec, &environment, &dir, |_| false)
        .map(|_sandbox| exec_client::run(&dir, argv, environment));
    files::remove(&dir.0)?;
    let (status, blocks) = match ran? {
        Ok(ended) => ended,
        Err(error) => return Ok(Err(error)),
    };
    if !blocks.is_empty() {
        let file = spec.state.join(BLOCKS_FILE);
        std::fs::write(&file, crate::ipc_protocol::line(&blocks)).at("write", &file)?;
    }
    Ok(Ok(status))
}
