//! Sending spans to an OpenTelemetry collector, as OTLP/HTTP in JSON. Nothing waits for this.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::otlp_client::OtlpClient;
use crate::state::{Daemon, lock};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(5 * 60);

#[derive(Default)]
pub(crate) struct Exporter {
    failure: Mutex<Option<String>>,
}

impl Exporter {
    pub(crate) fn failure(&self) -> Option<String> {
        lock(&self.failure).clone()
    }

    /// Warns when it begins to fail, and not again until it has worked.
    fn note(&self, failure: Option<String>) {
        let mut known = lock(&self.failure);
        if let (None, Some(why)) = (&*known, &failure) {
            tracing::warn!("cannot export the trace: {why}; spans are kept until it works");
        }
        *known = failure;
    }
}

/// Sends each span once it has ended, from the moment that the config names a collector. Its place
/// is kept in a file, so that the next daemon goes on from there.
pub(crate) async fn run(daemon: Arc<Daemon>, mut newest: u64) {
    let (path, mut worlds) = (daemon.home.last_exported(), daemon.world.clone());
    let kept = std::fs::read_to_string(&path).ok().and_then(|seq| seq.parse::<u64>().ok());
    let (mut sent, mut retry) = (kept.map(|seq| seq.min(newest)), FIRST_RETRY);
    let keep = |seq: u64| drop(std::fs::write(&path, seq.to_string()));
    let mut client = OtlpClient::new(&daemon.environment);
    loop {
        worlds.mark_unchanged();
        let latest = daemon.read(|store| store.newest_span()).unwrap_or(newest);
        match daemon.config.in_force().collector.clone() {
            None => {
                if sent.take().is_some() {
                    let _ = std::fs::remove_file(&path);
                }
                newest = latest;
                daemon.exporter.note(None);
            }
            Some(collector) => {
                let after = *sent.get_or_insert_with(|| {
                    keep(newest);
                    newest
                });
                if let Ok(Some((last, spans))) = daemon.read(|store| store.spans_after(after)) {
                    daemon.exporter.note(client.export(&collector, &spans).await.err());
                    if daemon.exporter.failure().is_some() {
                        tokio::time::sleep(retry).await;
                        retry = LONGEST_RETRY.min(2 * retry);
                    } else {
                        (sent, retry) = (Some(last), FIRST_RETRY);
                        keep(last);
                    }
                    continue;
                }
            }
        }
        if worlds.changed().await.is_err() {
            return;
        }
    }
}
