//! The outside of a sandbox: starting it, serving its proxy, and ending it.

use std::io;
use std::net::{Ipv4Addr, Shutdown, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use inspan_core::sandbox::{NetworkHost, SandboxBlock, SandboxPurpose, SandboxSpec};
use inspan_core::{Environment, MARK_VARIABLE, RUN_HOME_VARIABLE};
use inspan_git::{DotGitSymlink, Git, PrivateRepo};
use inspan_sys::{IoContext, IoError, faults, files, long_socket_paths, process};
use serde::de::DeserializeOwned;

use crate::ipc_protocol::PortRequest;
use crate::ipc_protocol::{self, StartReply, StartRequest};
use crate::network::{self, Proxy};
use crate::redirect_to_worktree::CheckoutRedirect;
use crate::runtime_dir::{BlockedAccessLog, write_script};
use crate::{Error, SandboxDir, cache_copies, git_crypt};

/// It ends when this is dropped, or its owner dies.
pub struct Sandbox {
    control: UnixStream,
    process: Child,
    failures: BlockedAccessLog,
    /// To restore when it has ended.
    dot_gits: Vec<DotGitSymlink>,
    /// The directory of the shared caches, if it adds to them.
    fills: Option<PathBuf>,
}

impl Sandbox {
    /// `ask` decides on a host that no rule allows. It may block, and is called on other threads.
    pub fn start(
        spec: &SandboxSpec,
        environment: &Environment,
        dir: &SandboxDir,
        ask: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        [dir.tmp(), dir.public(), spec.state.clone()]
            .iter()
            .try_for_each(|dir| files::private_dir(dir))?;
        let proxy = Proxy::new(spec, environment, Some(dir.refused()), Box::new(ask));
        let start = StartRequest {
            spec: spec.clone(),
            environment: environment.clone(),
            dir: dir.clone(),
            forwarded: proxy.forwarded(),
            overrides_tools: proxy.overrides_tools(),
        };
        let (control, process) = spawn(environment).at("start a sandbox in", &dir.0)?;
        let fills = (spec.purpose == SandboxPurpose::BaseSetup).then(|| spec.shared.clone());
        let mut sandbox =
            Self { control, process, failures: dir.failures(), dot_gits: Vec::new(), fills };
        ipc_protocol::send(&sandbox.control, &start, &[]).map_err(|_| Error::Killed)?;
        // Meanwhile the sandbox confines itself.
        let git = Git::new(environment.clone());
        let mut repos = Vec::new();
        for repo in &spec.repos {
            let all = match spec.purpose {
                SandboxPurpose::Filter => PrivateRepo::all(&git, spec, repo)?,
                _ => PrivateRepo::all_forgetting_removed(&git, spec, repo)?,
            };
            sandbox.dot_gits.extend(all.iter().map(|own| own.dot_git(spec, &repo.worktree)));
            repos.extend(all);
        }
        // The git that runs a filter may have locked the index.
        if spec.purpose != SandboxPurpose::Filter {
            repos.iter().try_for_each(|repo| repo.ignore_foreign_gitlinks(&git, &repos))?;
            git_crypt::serve(&repos, environment, dir)?;
        }
        let daemon = match &spec.daemon_socket {
            Some(path) => {
                let listener = long_socket_paths::bind(&dir.daemon_socket())
                    .at("listen on", dir.daemon_socket())?;
                Some((listener, path.clone()))
            }
            None => None,
        };
        let (started, sockets): (StartReply, _) =
            ipc_protocol::receive(&sandbox.control).map_err(|_| Error::Killed)?;
        proxy.serve(
            started?.into_iter().zip(sockets.into_iter().map(TcpListener::from)).collect(),
            daemon,
        );
        Ok(sandbox)
    }

    /// Writes the script through which an agent's commands get inside.
    pub fn write_wrapper(dir: &SandboxDir) -> Result<(), IoError> {
        files::private_dir(&dir.bin())?;
        write_script(&dir.bin().join("confined"), &Self::prefix(dir)?)
    }

    /// The words that run the command after them inside.
    pub fn prefix(dir: &SandboxDir) -> Result<Vec<String>, IoError> {
        let program = process::this_program_for_others().at("find", "inspan itself")?;
        Ok(vec![
            program.display().to_string(),
            "confined".into(),
            dir.0.display().to_string(),
            "--".into(),
        ])
    }

    /// The blocks that commands have failed on since the last call.
    pub fn take_blocks(&mut self) -> Vec<SandboxBlock> {
        self.failures.take_new()
    }

    /// A descriptor that becomes readable when the sandbox has ended.
    pub fn watch(&self) -> io::Result<OwnedFd> {
        self.control.try_clone().map(OwnedFd::from)
    }

    /// Asks about the sandbox's own network. Its owner must not be using [`Self::watch`].
    pub(crate) fn ask<T: DeserializeOwned>(
        &mut self,
        request: &PortRequest,
    ) -> io::Result<(T, Vec<OwnedFd>)> {
        ipc_protocol::send(&self.control, request, &[])?;
        ipc_protocol::receive(&self.control)
    }

    /// Has it end its commands, and then itself.
    pub fn begin_to_stop(&self) {
        let _ = self.control.shutdown(Shutdown::Write);
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.begin_to_stop();
        // A host may have collected it already.
        let _ = self.process.wait();
        // If this fails or is never reached, the next job on the worktree does it.
        for link in &self.dot_gits {
            let _ = link.restore();
        }
        // If this fails, agents download what their copy lacks.
        let _ = self.fills.as_deref().map(cache_copies::for_agents::mark_stale);
    }
}

/// It gets no secret as a variable, and the marks by which a run's processes are found.
fn spawn(environment: &Environment) -> io::Result<(UnixStream, Child)> {
    let (control, theirs) = UnixStream::pair()?;
    let mut command = process::this_program()?;
    command.arg("sandbox").current_dir("/").env_clear();
    command.envs(
        environment.iter().filter(|(name, _)| [MARK_VARIABLE, RUN_HOME_VARIABLE].contains(name)),
    );
    command.envs(faults::directory().map(|dir| (faults::VARIABLE, dir)));
    let child =
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    Ok((control, child))
}

/// For a command that runs outside any sandbox: points its environment at the task's own tree. Setup
/// on the base also gets a proxy that refuses nothing, to learn which registries the project uses.
pub fn prepare_unconfined(
    spec: &SandboxSpec,
    environment: &mut Environment,
    cwd: &Path,
) -> Result<(), Error> {
    CheckoutRedirect::new(spec, environment)?.apply(environment, cwd);
    if spec.purpose != SandboxPurpose::BaseSetup {
        return Ok(());
    }
    let proxy = Proxy::new(spec, environment, None, Box::new(|_| true));
    if proxy.can_stand_in() {
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).at("listen on", NetworkHost::LOCAL)?;
        let port = listener.local_addr().at("listen on", NetworkHost::LOCAL)?.port();
        network::variables(port, proxy.overrides_tools())
            .for_each(|(name, value)| environment.set(name, value));
        proxy.serve(vec![(None, listener)], None);
    }
    Ok(())
}
