//! Reading one of the daemon's event streams, across its restarts.

use std::time::Duration;

use futures_util::StreamExt;
use hyper::body::Incoming;
use inspan_core::UserError;
use inspan_protocol::api::ErrorBody;
use serde::de::DeserializeOwned;
use sse_stream::SseStream;

use super::{Client, IdempotentRequest, decode, read_json};

pub(crate) struct Stream<'a> {
    client: &'a Client,
    events: Option<SseStream<Incoming>>,
    /// The user has stopped the daemon, so a client that only watches must not start it again.
    is_halted: bool,
}

impl<'a> Stream<'a> {
    pub(super) fn new(client: &'a Client) -> Self {
        Self { client, events: None, is_halted: false }
    }

    /// `None` at the end of the stream. `url` is called on each reconnection, and says where to
    /// resume. Cancelling this loses no event.
    pub(crate) async fn next<T: DeserializeOwned>(
        &mut self,
        url: impl Fn() -> String,
    ) -> Result<Option<T>, UserError> {
        loop {
            let Some(events) = &mut self.events else {
                self.connect(&url()).await?;
                continue;
            };
            let Some(Ok(event)) = events.next().await else {
                self.events = None;
                continue;
            };
            let data = event.data.unwrap_or_default();
            match event.event.as_deref() {
                None => return decode(data.as_bytes()).map(Some),
                Some("end") => return Ok(None),
                Some("error") => return Err(decode::<ErrorBody>(data.as_bytes())?.error),
                Some("halted") => {
                    self.client
                        .warn("everything was stopped; this continues after `inspan daemon start`");
                    self.is_halted = true;
                }
                // A command that waits needs a daemon, but a board can stay open without one.
                Some("stopped") if self.client.is_board => self.is_halted = true,
                Some(_) => {}
            }
        }
    }

    async fn connect(&mut self, url: &str) -> Result<(), UserError> {
        while self.is_halted {
            tokio::time::sleep(Duration::from_secs(1)).await;
            self.is_halted = self.client.status().await?.is_none();
        }
        let response = self.client.send_to_current_daemon(&IdempotentRequest::get(url)).await?;
        if response.status().is_success() {
            self.events = Some(SseStream::new(response.into_body()));
        } else {
            read_json::<()>(response).await?;
        }
        Ok(())
    }
}
