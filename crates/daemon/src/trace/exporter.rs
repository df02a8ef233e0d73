//! The background loop that sends ended spans to an OpenTelemetry collector. Nothing waits for it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::otlp_client::{ExportError, OtlpClient};
use crate::blocking_calls::lock;
use crate::cursor_file::CursorFile;
use crate::live_config::LiveConfig;
use crate::log_errors::LogErrorExt;
use crate::state_reader::StateReader;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(5 * 60);
/// The most of a `Retry-After` that is obeyed.
const LONGEST_PAUSE: Duration = Duration::from_secs(60 * 60);

/// Why the last export failed, if it did.
#[derive(Clone, Default)]
pub(crate) struct LastExportError(Arc<Mutex<Option<String>>>);

impl LastExportError {
    pub(crate) fn error(&self) -> Option<String> {
        lock(&self.0).clone()
    }

    /// Logs only the first of a series of failures.
    fn set(&self, error: Option<String>) {
        let mut last = lock(&self.0);
        if let (None, Some(why)) = (&*last, &error) {
            tracing::warn!("cannot export the trace: {why}");
        }
        *last = error;
    }
}

pub(crate) struct Exporter {
    pub(crate) state: StateReader,
    pub(crate) config: LiveConfig,
    pub(crate) client: OtlpClient,
    pub(crate) cursor: CursorFile,
    pub(crate) status: LastExportError,
}

impl Exporter {
    /// Exports the spans that end from the moment that the config names a collector. `newest` is the
    /// last span that ended before this daemon started.
    pub(crate) async fn run(mut self, mut newest: u64) {
        let mut worlds = self.state.subscribe();
        let mut sent = self.cursor.load().await.map(|seq| seq.min(newest));
        loop {
            worlds.mark_unchanged();
            // Read before the config, so that no span is skipped if a collector is added in between.
            let latest = self.state.read_async(|store| store.newest_span()).await;
            if self.config.cached().collector.is_some() {
                if sent.is_none() {
                    self.cursor.save(newest).await;
                }
                sent = Some(self.catch_up(sent.unwrap_or(newest)).await);
            } else {
                if sent.take().is_some() {
                    self.cursor.remove().await;
                }
                newest = latest.or_log("read the newest span").unwrap_or(newest);
                self.status.set(None);
            }
            if worlds.changed().await.is_err() {
                return;
            }
        }
    }

    /// Exports until no span is left or the collector is removed. Returns the last span sent.
    async fn catch_up(&mut self, mut sent: u64) -> u64 {
        let mut retry = FIRST_RETRY;
        while let Some(collector) = self.config.cached().collector.clone() {
            let read = self.state.read_async(move |store| store.spans_after(sent)).await;
            let Some((last, spans)) = read.or_log("read the spans to export").flatten() else {
                break;
            };
            match self.client.export(&collector, &spans).await {
                Ok(_) => self.status.set(None),
                Err(ExportError::Refused(why)) => self.status.set(Some(format!(
                    "{why}, so those spans were dropped; check `[trace]` in the config, and send them with `inspan trace ID --otlp URL`"
                ))),
                Err(ExportError::Transient { why, wait }) => {
                    self.status.set(Some(format!("{why}; spans are kept until it works")));
                    tokio::time::sleep(wait.unwrap_or_default().clamp(retry, LONGEST_PAUSE)).await;
                    retry = LONGEST_RETRY.min(2 * retry);
                    continue;
                }
            }
            sent = last;
            retry = FIRST_RETRY;
            self.cursor.save(last).await;
        }
        sent
    }
}
