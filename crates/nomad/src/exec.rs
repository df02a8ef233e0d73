//! `alloc exec`: inspan, run beside a job's task, with its standard streams over a WebSocket.

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{SinkExt, StreamExt};
use inspan_core::{Refusal, text};
use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Error, Message};

use crate::http::{PATIENCE, Socket, unsendable};
use crate::job::TASK;
use crate::{Nomad, NomadError, Result};

const PIECE_BYTES: usize = 32 << 10;
const SAID_BYTES: usize = 1 << 10;

pub struct Exec {
    /// The program's standard input and output. Dropping it ends the program.
    pub pipe: DuplexStream,
    /// Once it is over: why, in its own words or Nomad's.
    pub ending: JoinHandle<NomadError>,
}

#[derive(Deserialize)]
struct Frame {
    stdout: Option<Piece>,
    stderr: Option<Piece>,
    #[serde(default)]
    exited: bool,
}

#[derive(Deserialize)]
struct Piece {
    data: Option<String>,
}

impl Nomad {
    pub async fn exec(&self, allocation: &str, args: &[&str]) -> Result<Exec> {
        let command = json!([&[self.pool.command.as_str()], args].concat()).to_string();
        let query = [("task", TASK), ("tty", "false"), ("command", &command)];
        let route = format!("client/allocation/{allocation}/exec");
        let request = self
            .request(&format!("ws://{}", self.name()), &route, &query)
            .header("connection", "Upgrade")
            .header("upgrade", "websocket")
            .header("sec-websocket-version", "13")
            .header("sec-websocket-key", generate_key());
        let request = request.body(()).map_err(|_| unsendable())?;
        let config = WebSocketConfig::default().read_buffer_size(PIECE_BYTES).write_buffer_size(0);
        let open = async {
            let socket = self.connect().await?;
            match tokio_tungstenite::client_async_with_config(request, socket, Some(config)).await {
                Ok((socket, _)) => Ok(socket),
                Err(Error::Http(answer)) if answer.status() != 404 => {
                    Err(self.failure(answer.status(), answer.body().as_deref().unwrap_or_default()))
                }
                Err(error) => Err(self.broken(&error)),
            }
        };
        let socket = timeout(PATIENCE, open).await.map_err(|error| self.outage(&error))??;
        let (pipe, inner) = tokio::io::duplex(PIECE_BYTES);
        Ok(Exec { pipe, ending: tokio::spawn(carry(socket, inner)) })
    }
}

async fn carry(socket: WebSocketStream<Socket>, pipe: DuplexStream) -> NomadError {
    let (mut sink, mut frames) = socket.split();
    let (mut input, mut output) = tokio::io::split(pipe);
    let mut said = String::new();
    let send = async {
        let mut piece = vec![0; PIECE_BYTES];
        while let length @ 1.. = input.read(&mut piece).await.ok()? {
            let frame = json!({"stdin": {"data": BASE64_STANDARD.encode(&piece[..length])}});
            sink.send(Message::text(frame.to_string())).await.ok()?;
        }
        sink.send(Message::text(json!({"stdin": {"close": true}}).to_string())).await.ok()
    };
    let receive = async {
        let bytes = |piece: Option<Piece>| BASE64_STANDARD.decode(piece?.data?).ok();
        loop {
            let frame: Frame = match frames.next().await?.ok()? {
                Message::Close(why) => break said += &why?.reason,
                Message::Ping(_) | Message::Pong(_) => continue,
                message => serde_json::from_slice(&message.into_data()).ok()?,
            };
            output.write_all(&bytes(frame.stdout).unwrap_or_default()).await.ok()?;
            said += &String::from_utf8_lossy(&bytes(frame.stderr).unwrap_or_default());
            said = text::tail(&said, SAID_BYTES);
            if frame.exited {
                break;
            }
        }
        Some(())
    };
    tokio::select! { _ = send => {}, _ = receive => {} }
    ending(&said)
}

fn ending(said: &str) -> NomadError {
    match text::one_line(said) {
        // With "os error", they are the words of the program and not of Nomad.
        said if said.contains("Permission denied") && !said.contains("os error") => {
            NomadError::Refused(Refusal::forbidden(
                "Nomad refused `alloc exec`: Permission denied",
                "give NOMAD_TOKEN the capabilities alloc-exec and alloc-node-exec",
            ))
        }
        said if said.is_empty() => NomadError::Outage("the connection to it broke".to_owned()),
        said => NomadError::Outage(said),
    }
}
