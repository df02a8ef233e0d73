//! Connecting Codex, outside the sandbox, to its exec server inside.
//!
//! Without a change to its settings Codex accepts only a WebSocket address, and the sandbox has its
//! own network. So the host listens on loopback and talks to the server through pipes.

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Instant;

use futures_util::{Sink, SinkExt, Stream, StreamExt};
use inspan_agents::ExecServerFrameRewriter;
use inspan_core::Environment;
use inspan_protocol::host::{LaunchRequest, ProcessProtocol};
use inspan_sandbox::{BlockedAccessExplainer, SandboxDir};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout_at;
use tokio_tungstenite::tungstenite::handshake::server::{
    Callback, ErrorResponse, Request, Response,
};
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_util::codec::{FramedRead, LinesCodec};

use crate::nonblocking_io;

/// Codex's own limit. A frame may hold a whole file.
const FRAME_BYTES: usize = 64 << 20;

struct ExecServer {
    argv: Vec<String>,
    cwd: PathBuf,
    environment: Environment,
    sandbox: SandboxDir,
    /// Any user of the machine can connect, so the address has a secret in it.
    path: String,
}

/// Starts listening, and adds the address to `launch`. Does nothing if it has no exec server.
pub(crate) fn listen(launch: &mut LaunchRequest, sandbox: &SandboxDir) -> io::Result<()> {
    let Some(argv) = launch.exec_server.take() else { return Ok(()) };
    let listener = std::net::TcpListener::bind(("127.0.0.1", 0))?;
    listener.set_nonblocking(true)?;
    let path = format!("/{}{}", inspan_sys::random_token(), inspan_sys::random_token());
    let url = format!("ws://{}{path}", listener.local_addr()?);

    let server = Arc::new(ExecServer {
        argv,
        cwd: launch.cwd.clone(),
        environment: launch.environment.clone(),
        sandbox: sandbox.clone(),
        path,
    });
    if let ProcessProtocol::Native { session, .. } = &mut launch.driver {
        session.exec_server_url = Some(url);
    } else {
        refuse_other_environments(&launch.environment)?;
        launch.environment.set("CODEX_EXEC_SERVER_URL", url);
    }
    let listener = TcpListener::from_std(listener)?;
    tokio::spawn(async move {
        while let Ok((connection, _)) = listener.accept().await {
            tokio::spawn(Arc::clone(&server).serve(connection));
        }
    });
    Ok(())
}

/// Codex's interface prefers `environments.toml` to the variable, and would then run commands
/// outside the sandbox.
fn refuse_other_environments(environment: &Environment) -> io::Result<()> {
    let default_home = || {
        Some(
            environment.path("HOME").map(PathBuf::from).or_else(std::env::home_dir)?.join(".codex"),
        )
    };
    let home = environment.path("CODEX_HOME").map(PathBuf::from).or_else(default_home);
    match home.map(|home| home.join("environments.toml")).filter(|file| file.exists()) {
        Some(file) => Err(io::Error::other(format!(
            "Codex's interface cannot be confined while {} exists: move it away, or use --no-sandbox",
            file.display()
        ))),
        None => Ok(()),
    }
}

impl Callback for &ExecServer {
    fn on_request(self, request: &Request, response: Response) -> Result<Response, ErrorResponse> {
        if request.uri().path() == self.path {
            return Ok(response);
        }
        let mut error = ErrorResponse::new(None);
        *error.status_mut() = tungstenite::http::StatusCode::NOT_FOUND;
        Err(error)
    }
}

impl ExecServer {
    /// Each connection has a server of its own, which ends when its input does.
    async fn serve(self: Arc<Self>, connection: TcpStream) -> io::Result<()> {
        connection.set_nodelay(true)?;
        let socket = tokio_tungstenite::accept_hdr_async(connection, &*self).await;
        let (to_codex, from_codex) = socket.map_err(io::Error::other)?.split();
        let (program, args) = self.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let (reader, input) = io::pipe()?;
        let (output, writer) = io::pipe()?;
        let mut command = Command::new(program);
        command.args(args).current_dir(&self.cwd).env_clear().envs(self.environment.iter());
        // The host's main loop reaps every child.
        command.stdin(reader).stdout(writer).stderr(Stdio::null()).spawn()?;
        // This closes the host's copies of the server's ends of the pipes.
        drop(command);
        tokio::select! {
            ended = pass_requests(from_codex, input.into()) => ended,
            ended = self.pass_replies(nonblocking_io::reader(output)?, to_codex) => ended,
        }
    }

    async fn pass_replies(
        &self,
        server: nonblocking_io::Reader,
        mut codex: impl Sink<Message, Error = tungstenite::Error> + Unpin,
    ) -> io::Result<()> {
        let mut lines = FramedRead::new(server, LinesCodec::new_with_max_length(FRAME_BYTES));
        let mut frames = ExecServerFrameRewriter::default();
        let mut explainer = BlockedAccessExplainer::new(&self.sandbox, self.environment.clone());
        loop {
            let line = match frames.deadline() {
                Some(deadline) => timeout_at(deadline.into(), lines.next()).await,
                None => Ok(lines.next().await),
            };
            let mut now = Instant::now();
            let mut replies = match line {
                Ok(Some(line)) => frames.read(line.map_err(io::Error::other)?, now),
                // The server has ended, so no process will write any more.
                Ok(None) => {
                    let Some(deadline) = frames.deadline() else { return Ok(()) };
                    now = deadline;
                    Vec::new()
                }
                Err(_timeout) => Vec::new(),
            };
            while let Some(failure) = frames.take_failure(now) {
                let output = failure.output.clone();
                let explain = move || (explainer.explain(&output), explainer);
                let (note, returned) = tokio::task::spawn_blocking(explain).await?;
                explainer = returned;
                replies.extend(frames.finish(failure, &note.unwrap_or_default()));
            }
            for reply in replies {
                codex.send(Message::text(reply)).await.map_err(io::Error::other)?;
            }
        }
    }
}

async fn pass_requests(
    mut codex: impl Stream<Item = tungstenite::Result<Message>> + Unpin,
    server: OwnedFd,
) -> io::Result<()> {
    rustix::io::ioctl_fionbio(&server, true)?;
    while let Some(message) = codex.next().await {
        if let message @ (Message::Text(_) | Message::Binary(_)) =
            message.map_err(io::Error::other)?
        {
            nonblocking_io::write(&server, &[&message.into_data(), &b"\n"[..]].concat()).await?;
        }
    }
    Ok(())
}
