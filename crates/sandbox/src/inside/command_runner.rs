//! Starting the commands that clients send, and collecting every process that ends.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use inspan_core::sandbox::Tier;
use inspan_sys::process;
use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, kill_process_group, wait, waitid,
};

use super::detect_refused_connections::RefusedPorts;
use super::env_vars::CommandEnvironment;
use super::forward_output::{CommandEnd, OutputForwarder};
use super::suspected_blocks::{FailedCommand, suspects};
use crate::ipc_protocol::{self, CommandResult, ExecRequest};
use crate::path_rules::PathRules;

/// Between TERM and KILL.
const GRACE: Duration = Duration::from_secs(2);
const KILL_INTERVAL: Duration = Duration::from_millis(10);
/// As `wait` gives the status 127, with which a shell says that it could not run a command.
const NOT_RUN: i32 = 127 << 8;

pub(super) struct CommandRunner {
    tier: Tier,
    path_rules: PathRules,
    variables: CommandEnvironment,
    refusals: RefusedPorts,
    children: Mutex<ChildProcesses>,
    changed: Condvar,
}

#[derive(Default)]
struct ChildProcesses {
    /// Each command's status is written to its pipe.
    waiting: HashMap<Pid, PipeWriter>,
    /// Commands have their own process groups, which outlive them if they start a server.
    groups: Vec<Pid>,
    has_any: bool,
}

impl CommandRunner {
    pub(super) fn new(
        tier: Tier,
        path_rules: PathRules,
        variables: CommandEnvironment,
        refusals: RefusedPorts,
    ) -> Arc<Self> {
        let commands = Arc::new(Self {
            tier,
            path_rules,
            variables,
            refusals,
            children: Mutex::default(),
            changed: Condvar::new(),
        });
        let reaper = Arc::clone(&commands);
        std::thread::spawn(move || reaper.reap());
        commands
    }

    /// Runs one client's command. It ends with its client, and what it left behind does not.
    pub(super) fn run(&self, client: &UnixStream) -> io::Result<()> {
        let (ExecRequest { argv, cwd, mut environment }, streams) = ipc_protocol::receive(client)?;
        let [input, output, errors]: [OwnedFd; 3] =
            streams.try_into().map_err(|_| io::ErrorKind::InvalidInput)?;
        let (program, arguments) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let secrets = self.variables.apply(&mut environment, Path::new(&cwd));
        let mut complaints = File::from(errors.try_clone()?);
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&cwd).env_clear().envs(environment.iter());
        command.stdin(input).process_group(0);
        let mut relay = OutputForwarder::new(&mut command, output, errors)?;
        let (pid, exit) = match self.spawn(command) {
            Ok(spawned) => spawned,
            Err(error) => {
                writeln!(
                    complaints,
                    "inspan: cannot run {} in the sandbox: {error}",
                    program.display()
                )?;
                return ipc_protocol::send(
                    client,
                    &CommandResult { status: NOT_RUN, suspects: Vec::new() },
                    &[],
                );
            }
        };
        drop(complaints);
        match relay.until_end(&exit, Some(client), None)? {
            CommandEnd::Exited(status) => {
                let refused = self.refusals.take();
                let output =
                    if status == 0 && refused.is_empty() { String::new() } else { relay.tail() };
                let command = argv.join(" ".as_ref());
                let command = &command.to_string_lossy();
                let evidence = FailedCommand {
                    command,
                    output: &output,
                    secrets: &secrets,
                    refused: &refused,
                };
                let mut suspects = suspects(&evidence, &self.path_rules, self.tier);
                // A pipe can hide a failure, and only a refused connection is known for certain.
                suspects.retain(|suspect| status != 0 || suspect.host().is_some());
                ipc_protocol::send(client, &CommandResult { status, suspects }, &[])?;
            }
            CommandEnd::Abandoned => {
                let _ = kill_process_group(pid, Signal::TERM);
                if let CommandEnd::Abandoned = relay.until_end(&exit, None, Some(GRACE))? {
                    let _ = kill_process_group(pid, Signal::KILL);
                }
            }
        }
        relay.until_closed()
    }

    fn spawn(&self, mut command: Command) -> io::Result<(Pid, PipeReader)> {
        let (exit, status) = io::pipe()?;
        // Held from before the spawn, so that the reaper cannot collect it unseen.
        let mut children = self.children();
        let pid = Pid::from_child(&command.spawn()?);
        children.waiting.insert(pid, status);
        children.groups.push(pid);
        children.has_any = true;
        self.changed.notify_all();
        Ok((pid, exit))
    }

    /// As the first process of its namespace, this one inherits every orphan.
    fn reap(&self) {
        loop {
            drop(self.changed.wait_while(self.children(), |children| !children.has_any));
            let _ = waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
            let mut children = self.children();
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => {
                    if let Some(mut pipe) = children.waiting.remove(&pid) {
                        let _ = pipe.write_all(&status.as_raw().to_ne_bytes());
                    }
                    // A group's number is not given out again while it has a member.
                    children
                        .groups
                        .retain(|group| rustix::process::test_kill_process_group(*group).is_ok());
                }
                Err(Errno::CHILD) => {
                    children.has_any = false;
                    self.changed.notify_all();
                }
                Ok(None) | Err(_) => {}
            }
        }
    }

    /// In a PID namespace, whatever is left dies when this process exits.
    pub(super) fn end_all(&self) {
        let children = self.children();
        // The group 1 stands for every process that this one can see.
        let all = if self.tier == Tier::Full { vec![Pid::INIT] } else { children.groups.clone() };
        let signal = |groups: &[Pid], signal| {
            groups.iter().for_each(|group| _ = kill_process_group(*group, signal))
        };
        signal(&all, Signal::TERM);
        let mut children = self.wait_for_all(children, GRACE);
        signal(&children.groups, Signal::KILL);
        // Without one, the host that would find those outside the groups may have been killed. Each
        // generation is adopted when the one before it dies.
        let deadline = Instant::now() + GRACE;
        while self.tier != Tier::Full && children.has_any && Instant::now() < deadline {
            let all = process::all().into_iter().flatten();
            all.filter(|child| child.parent == std::process::id())
                .for_each(|child| child.signal(Signal::KILL));
            children = self.wait_for_all(children, KILL_INTERVAL);
        }
    }

    fn wait_for_all<'a>(
        &self,
        children: MutexGuard<'a, ChildProcesses>,
        limit: Duration,
    ) -> MutexGuard<'a, ChildProcesses> {
        let waited = self.changed.wait_timeout_while(children, limit, |children| children.has_any);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    fn children(&self) -> MutexGuard<'_, ChildProcesses> {
        self.children.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
