//! A sandbox whose servers can be reached from this machine, for trying a task's work.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};

use inspan_core::Environment;
use inspan_core::sandbox::{SandboxSpec, Tier};
use inspan_core::workspace::PORTS_PER_TASK;
use inspan_sys::IoContext;

use crate::ipc_protocol::PortRequest;
use crate::{Error, Sandbox, SandboxDir, os_backends, prepare_unconfined};

/// It ends, with all its commands, when this is dropped.
pub struct PreviewSandbox {
    spec: SandboxSpec,
    environment: Environment,
    dir: SandboxDir,
    /// `None` if the tier is off.
    sandbox: Arc<Mutex<Option<Sandbox>>>,
    /// The ports that have been reported, or that were open before it started.
    known_ports: BTreeSet<u16>,
}

impl PreviewSandbox {
    pub fn start(spec: SandboxSpec, environment: Environment) -> Result<Self, Error> {
        let dir = SandboxDir(spec.state.join("run"));
        let sandbox = match spec.tier {
            Tier::Off => None,
            _ => Some(Sandbox::start(&spec, &environment, &dir, |_| false)?),
        };
        let known_ports =
            if spec.tier == Tier::Full { BTreeSet::new() } else { os_backends::listening_ports() };
        Ok(Self { spec, environment, dir, sandbox: Arc::new(Mutex::new(sandbox)), known_ports })
    }

    /// A command that runs `argv` inside.
    pub fn command(&self, argv: &[OsString], cwd: &Path) -> Result<Command, Error> {
        let mut environment = self.environment.clone();
        environment.set("PWD", cwd);
        let mut words = Vec::new();
        if self.spec.tier == Tier::Off {
            prepare_unconfined(&self.spec, &mut environment, cwd)?;
        } else {
            words.extend(Sandbox::prefix(&self.dir)?.into_iter().map(OsString::from));
        }
        words.extend_from_slice(argv);
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(cwd).env_clear().envs(environment.iter());
        Ok(command)
    }

    /// For each server that has started since the last call, the port at which this machine reaches it.
    pub fn new_ports(&mut self) -> Result<Vec<u16>, Error> {
        let mut open = os_backends::listening_ports();
        if self.spec.tier == Tier::Full {
            open = ask(&self.sandbox, &PortRequest::List).at("list the ports of", &self.dir.0)?.0;
        } else {
            // The network is the machine's, where other programs open ports too.
            open.retain(|port| {
                port.checked_sub(self.spec.port).is_some_and(|offset| offset < PORTS_PER_TASK)
            });
        }
        open.retain(|port| self.known_ports.insert(*port));
        let reach = |port| if self.spec.tier == Tier::Full { self.forward(port) } else { Ok(port) };
        Ok(open.into_iter().map(reach).collect::<io::Result<_>>().at("listen on", "localhost")?)
    }

    /// The outer port is never the inner one: a browser keeps storage by port, and the work must not
    /// get that of the web page or of the user's own servers.
    fn forward(&self, port: u16) -> io::Result<u16> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let outer_port = listener.local_addr()?.port();
        let sandbox = Arc::clone(&self.sandbox);
        std::thread::spawn(move || {
            for outer in listener.incoming().flatten() {
                let answer = ask::<()>(&sandbox, &PortRequest::Connect(port));
                if let Some(inner) = answer.ok().and_then(|(_, mut sockets)| sockets.pop()) {
                    connect(outer, inner.into());
                }
            }
        });
        Ok(outer_port)
    }
}

impl Drop for PreviewSandbox {
    fn drop(&mut self) {
        // The threads that forward connections have references too.
        self.sandbox.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}

fn ask<T: serde::de::DeserializeOwned>(
    sandbox: &Mutex<Option<Sandbox>>,
    request: &PortRequest,
) -> io::Result<(T, Vec<std::os::fd::OwnedFd>)> {
    let mut sandbox = sandbox.lock().unwrap_or_else(PoisonError::into_inner);
    sandbox.as_mut().ok_or(io::ErrorKind::NotConnected)?.ask(request)
}

/// Copies each stream to the other, until both have ended.
fn connect(outer: TcpStream, inner: TcpStream) {
    let streams = Arc::new([outer, inner]);
    for from in 0..2 {
        let streams = Arc::clone(&streams);
        std::thread::spawn(move || {
            let mut to = &streams[1 - from];
            // An error means that one side has gone, which ends the copy as its end would.
            let _ = io::copy(&mut &streams[from], &mut to);
            let _ = to.shutdown(Shutdown::Write);
        });
    }
}
