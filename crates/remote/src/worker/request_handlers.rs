//! What a worker service does when it is asked.

use std::io::{BufRead, BufReader};
use std::sync::PoisonError;
use std::time::{Duration, Instant};

use inspan_core::{ProcessId, UserError};
use inspan_host::HostAwaitingPermit;
use inspan_host::{STOP_TIMEOUT, journal};
use inspan_protocol::host::{JournalEntry, LaunchRequest};
use inspan_sys::process::{self, Liveness, Signal};
use inspan_sys::{IoContext, files};

use crate::worker::connection::Result;
use crate::worker::main_process::WorkerService;
use crate::worker::paths::plain;
use crate::worker::{WorkerInfo, WorkerRequest, WorkerSocket};

impl WorkerService {
    pub(crate) fn serve(&self, worker_socket: &mut WorkerSocket) -> Result<()> {
        let paths = &self.paths;
        match worker_socket.receive()? {
            WorkerRequest::Describe { programs } => worker_socket.send(&self.greeting(programs)?),
            WorkerRequest::ApplyCheckpoint { copy, origin } => {
                self.apply_checkpoint(worker_socket, &copy, &origin)
            }
            WorkerRequest::SendAttachment(name) => self.attach(worker_socket, plain(&name)?),
            WorkerRequest::StartHost => self.start_host(worker_socket),
            WorkerRequest::Stop(host) => {
                Self::stop(&host);
                worker_socket.send(&())
            }
            WorkerRequest::ConfirmDead { host, process, mark } => {
                let is_over = inspan_host::is_dead(&paths.place(), &host)
                    && inspan_host::end_leftovers(
                        &mark,
                        &host,
                        process.as_ref(),
                        paths.workspace(),
                    );
                worker_socket.send(&is_over.then(|| process::is_of_earlier_boot(&host)))
            }
            WorkerRequest::Journal(after) => {
                let path = paths.place().journal();
                journal::read(&path, after)
                    .try_for_each(|entry| worker_socket.send(&Some(entry.at("read", &path)?)))?;
                worker_socket.send(&None::<JournalEntry>)
            }
            WorkerRequest::Checkpoint { copy, known, is_last } => {
                self.checkpoint(worker_socket, &copy, &known, is_last)
            }
            WorkerRequest::PrepareCheck { copy, check } => {
                self.prepare_check(worker_socket, &copy, &check)
            }
            WorkerRequest::InspectCheck { copy, commit } => {
                worker_socket.send(&self.inspect_check(&copy, &commit)?)
            }
            WorkerRequest::RemoveTask => {
                self.clear()?;
                worker_socket.send(&())
            }
        }
    }

    fn greeting(&self, mut programs: Vec<String>) -> Result<WorkerInfo> {
        programs.retain(|name| files::find_program(name, self.environment.get("PATH")).is_some());
        Ok(WorkerInfo {
            version: inspan_sys::version(),
            git: self.git.version(),
            program: process::installed_program().at("find", "inspan itself")?,
            paths: self.paths.clone(),
            host_socket: self.paths.host_socket()?,
            has_workspace: self.paths.repos().exists(),
            programs,
            sandbox: inspan_sandbox::tier(&self.paths.run),
            sandbox_overrides: inspan_host::sandbox_overrides(),
        })
    }

    fn attach(&self, worker_socket: &mut WorkerSocket, name: &str) -> Result<()> {
        let dir = self.paths.attachments();
        let staged = self.paths.run.join("attachment");
        let _alone = self.alone();
        let is_wanted = !dir.join(name).exists();
        worker_socket.send(&is_wanted)?;
        if is_wanted && worker_socket.receive_file(&staged)? {
            files::private_dir(&dir)?;
            std::fs::rename(&staged, dir.join(name)).at("write in", &dir)?;
        }
        worker_socket.send(&())
    }

    /// Starts a host, and relays its claim to the daemon and the daemon's permit back.
    fn start_host(&self, worker_socket: &mut WorkerSocket) -> Result<()> {
        let HostAwaitingPermit { mut child, claim, permit } =
            HostAwaitingPermit::start(&self.paths.place(), &self.paths.host_socket()?)?;
        std::thread::spawn(move || child.wait());
        let claim = BufReader::new(claim).lines().next().and_then(|line| line.ok());
        let claimant: ProcessId =
            claim.and_then(|line| serde_json::from_str(&line).ok()).ok_or_else(|| {
                UserError::failure(
                    "the host died before it had started",
                    "see the job's log in Nomad",
                )
            })?;

        let mut launch: LaunchRequest = worker_socket.ask(&claimant)?;
        let given = std::mem::replace(&mut launch.environment, self.environment.clone());
        given.iter().for_each(|(name, value)| launch.environment.set(name, value));
        if let Some(sandbox) = &mut launch.sandbox {
            sandbox.daemon_socket = Some(self.paths.run_home().daemon_socket()?);
        }
        *self.host.lock().unwrap_or_else(PoisonError::into_inner) = Some(claimant);
        inspan_host::grant(permit, &launch);
        worker_socket.send(&())
    }

    /// Returns once the host has exited, or has been killed.
    pub(crate) fn stop(host: &ProcessId) {
        let deadline = Instant::now() + STOP_TIMEOUT;
        process::signal(host, Signal::TERM);
        while process::liveness(host) != Liveness::Dead && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
        process::signal(host, Signal::KILL);
    }
}
