//! Reading one of the daemon's event streams, across its restarts.

use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use inspan_core::Refusal;
use inspan_protocol::api::ErrorBody;
use serde::de::DeserializeOwned;

use super::{Call, Client, decode, read};

pub(crate) struct Stream<'a> {
    client: &'a Client,
    body: Option<Incoming>,
    buffer: Vec<u8>,
    /// How much of the buffer is known to hold no whole event.
    searched: usize,
    /// A person has stopped the daemon, and a client that merely watches must not undo that.
    is_halted: bool,
}

impl<'a> Stream<'a> {
    pub(super) fn new(client: &'a Client) -> Self {
        Self { client, body: None, buffer: Vec::new(), searched: 0, is_halted: false }
    }

    /// `None` at the stream's end. `url` says where to go on from, whenever it must connect. It
    /// loses nothing if it is cancelled.
    pub(crate) async fn next<T: DeserializeOwned>(
        &mut self,
        url: impl Fn() -> String,
    ) -> Result<Option<T>, Refusal> {
        loop {
            let Some(event) = self.take_event() else {
                self.receive(&url).await?;
                continue;
            };
            let field =
                |name| event.lines().find_map(|line: &str| line.strip_prefix(name)).map(str::trim);
            let data = field("data:").unwrap_or_default().as_bytes();
            match field("event:") {
                None => return decode(data).map(Some),
                Some("end") => return Ok(None),
                Some("error") => return Err(decode::<ErrorBody>(data)?.error),
                Some("halted") => {
                    self.client
                        .warn("everything was stopped; this goes on after `inspan daemon start`");
                    self.is_halted = true;
                }
                // A command that waits needs a daemon; a board can stand open without one.
                Some("stopped") if self.client.is_board => self.is_halted = true,
                Some(_) => {}
            }
        }
    }

    fn take_event(&mut self) -> Option<String> {
        let from = self.searched.saturating_sub(1);
        self.searched = self.buffer.len();
        let end = from + self.buffer[from..].windows(2).position(|pair| pair == b"\n\n")? + 2;
        self.searched = 0;
        Some(String::from_utf8_lossy(self.buffer.drain(..end).as_slice()).into_owned())
    }

    async fn receive(&mut self, url: &impl Fn() -> String) -> Result<(), Refusal> {
        if let Some(body) = &mut self.body {
            match body.frame().await {
                Some(Ok(frame)) => {
                    self.buffer.extend_from_slice(&frame.into_data().unwrap_or_default())
                }
                _ => (self.body, self.buffer, self.searched) = (None, Vec::new(), 0),
            }
            return Ok(());
        }
        let url = url();
        while self.is_halted {
            tokio::time::sleep(Duration::from_secs(1)).await;
            self.is_halted = self.client.status().await?.is_none();
        }
        let response = self.client.respond(&Call::get(&url)).await?;
        match response.status().is_success() {
            true => self.body = Some(response.into_body()),
            false => drop(read::<()>(response).await?),
        }
        Ok(())
    }
}
