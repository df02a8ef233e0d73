//! `alloc exec`: runs inspan beside a job's task, with its standard streams over a WebSocket.

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{SinkExt, StreamExt};
use inspan_core::{UserError, text};
use reqwest::{Method, StatusCode, Upgraded};
use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use crate::nomad::client::{NomadClient, TIMEOUT};
use crate::nomad::error::{NomadError, Result};
use crate::nomad::job::TASK;

const BUFFER_BYTES: usize = 32 << 10;
const KEPT_STDERR_BYTES: usize = 1 << 10;

pub struct ExecSession {
    /// The program's standard input and output. Dropping it ends the program.
    pub pipe: DuplexStream,
    /// Finishes when the session does, with the reason that the program or Nomad gave.
    pub exit: JoinHandle<NomadError>,
}

#[derive(Deserialize)]
struct Frame {
    stdout: Option<Output>,
    stderr: Option<Output>,
    #[serde(default)]
    exited: bool,
}

#[derive(Deserialize)]
struct Output {
    /// In base64.
    data: Option<String>,
}

impl NomadClient {
    pub async fn exec(&self, allocation: &str, args: &[&str]) -> Result<ExecSession> {
        let upgraded = timeout(TIMEOUT, self.upgrade(allocation, args)).await;
        let upgraded = upgraded.map_err(|_| self.outage("timed out"))??;
        let config = WebSocketConfig::default().read_buffer_size(BUFFER_BYTES).write_buffer_size(0);
        let socket = WebSocketStream::from_raw_socket(upgraded, Role::Client, Some(config)).await;
        let (pipe, inner) = tokio::io::duplex(BUFFER_BYTES);
        Ok(ExecSession { pipe, exit: tokio::spawn(forward(socket, inner)) })
    }

    async fn upgrade(&self, allocation: &str, args: &[&str]) -> Result<Upgraded> {
        let command = json!([&[self.pool.command.as_str()], args].concat()).to_string();
        let request = self
            .request(Method::GET, &format!("client/allocation/{allocation}/exec"))
            .query(&[("task", TASK), ("tty", "false"), ("command", &command)])
            .header("connection", "Upgrade")
            .header("upgrade", "websocket")
            .header("sec-websocket-version", "13")
            .header("sec-websocket-key", generate_key());
        let response = request.send().await.map_err(|error| self.classify_error(&error))?;
        match response.status() {
            StatusCode::SWITCHING_PROTOCOLS => {
                response.upgrade().await.map_err(|error| self.classify_error(&error))
            }
            StatusCode::NOT_FOUND => Err(self.outage("it does not know the allocation")),
            _ => Err(self.classify_reply(&self.read(response).await?)),
        }
    }
}

/// Copies between the WebSocket and the pipe until either ends.
async fn forward(socket: WebSocketStream<Upgraded>, pipe: DuplexStream) -> NomadError {
    let (mut sink, mut frames) = socket.split();
    let (mut input, mut output) = tokio::io::split(pipe);
    let mut stderr = String::new();
    let send = async {
        let mut buffer = vec![0; BUFFER_BYTES];
        while let length @ 1.. = input.read(&mut buffer).await.ok()? {
            let frame = json!({"stdin": {"data": BASE64_STANDARD.encode(&buffer[..length])}});
            sink.send(Message::text(frame.to_string())).await.ok()?;
        }
        sink.send(Message::text(json!({"stdin": {"close": true}}).to_string())).await.ok()
    };
    let receive = async {
        loop {
            let frame: Frame = match frames.next().await?.ok()? {
                Message::Close(close) => {
                    stderr += &close?.reason;
                    return Some(());
                }
                Message::Ping(_) | Message::Pong(_) => continue,
                message => serde_json::from_slice(&message.into_data()).ok()?,
            };
            output.write_all(&decode(frame.stdout)).await.ok()?;
            stderr += &String::from_utf8_lossy(&decode(frame.stderr));
            stderr = text::tail(&stderr, KEPT_STDERR_BYTES);
            if frame.exited {
                return Some(());
            }
        }
    };
    tokio::select! { _ = send => {}, _ = receive => {} }
    exit_reason(&stderr)
}

fn decode(output: Option<Output>) -> Vec<u8> {
    output.and_then(|output| BASE64_STANDARD.decode(output.data?).ok()).unwrap_or_default()
}

fn exit_reason(stderr: &str) -> NomadError {
    let message = text::one_line(stderr);
    // With "os error", the message is the program's and not Nomad's.
    if message.contains("Permission denied") && !message.contains("os error") {
        NomadError::Refused(UserError::forbidden(
            "Nomad refused `alloc exec`: Permission denied",
            "give NOMAD_TOKEN the capabilities alloc-exec and alloc-node-exec",
        ))
    } else if message.is_empty() {
        NomadError::Outage("the connection to it broke".to_owned())
    } else {
        NomadError::Outage(message)
    }
}
