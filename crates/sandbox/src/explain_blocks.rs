//! Finding what a process was refused, when one of the sandbox's commands started it.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use inspan_core::Environment;
use inspan_sys::long_socket_paths;

use crate::SandboxDir;
use crate::exec_client::{confirmed, note};
use crate::ipc_protocol::{self, CommandResult, ExecRequest};
use crate::runtime_dir::BlockedAccessLog;

pub struct BlockedAccessExplainer {
    dir: SandboxDir,
    environment: Environment,
    refused: BlockedAccessLog,
}

impl BlockedAccessExplainer {
    /// `environment` is the one that the command was sent with.
    pub fn new(dir: &SandboxDir, environment: Environment) -> Self {
        Self { dir: dir.clone(), environment, refused: dir.refused() }
    }

    /// What to add to a failed process's output; empty if nothing was blocked. Only the inside can
    /// tell what it may not reach, so a command there repeats the output and fails.
    pub fn explain(&mut self, output: &str) -> io::Result<String> {
        let output = output.replace('\0', "");
        let argv = ["/bin/sh", "-c", "printf %s \"$0\"; exit 1", &output].map(Into::into).into();
        let request = ExecRequest { argv, cwd: "/".into(), environment: self.environment.clone() };
        let nowhere = File::options().read(true).write(true).open("/dev/null")?;
        let sandbox = long_socket_paths::connect(&self.dir.socket())?;
        ipc_protocol::send(&sandbox, &request, &[nowhere.as_fd(); 3])?;
        let (CommandResult { suspects, .. }, _) = ipc_protocol::receive(&sandbox)?;
        let mut blocks = self.refused.take_new();
        blocks.extend(confirmed(suspects));
        self.dir.failures().append(&blocks);
        Ok(blocks.iter().map(note).collect())
    }
}
