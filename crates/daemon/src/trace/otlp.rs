//! Sending spans to an OpenTelemetry collector, as OTLP/HTTP in JSON. Nothing waits for this.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use inspan_config::Collector;
use inspan_core::{Span, SpanOutcome};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::state::{Daemon, lock};

const ROUTE: &str = "/v1/traces";
const PATIENCE: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(5 * 60);
const SPANS_AT_ONCE: usize = 500;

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
                    let sending = tokio::task::spawn_blocking(move || export(&collector, &spans));
                    daemon.exporter.note(sending.await.ok().and_then(Result::err));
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

/// Returns how many were sent. OTLP has no place for a span that is still open.
pub fn export(collector: &Collector, spans: &[Span]) -> Result<usize, String> {
    let base = collector.url.trim_end_matches('/');
    let url = format!("{}{ROUTE}", base.strip_suffix(ROUTE).unwrap_or(base));
    let spans: Vec<Value> = spans.iter().filter_map(encode).collect();
    for some in spans.chunks(SPANS_AT_ONCE) {
        let resource = json!({"attributes": attributes([("service.name", "inspan".into())])});
        let scope = json!({"name": "inspan", "version": inspan_sys::version()});
        let body = json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": scope, "spans": some}]}]});
        let request = ureq::post(&url).content_type("application/json");
        let request = collector
            .headers
            .iter()
            .fold(request, |request, (name, value)| request.header(name, value));
        let request = request.config().timeout_global(Some(PATIENCE)).build();
        request.send(body.to_string()).map_err(|error| error.to_string())?;
    }
    Ok(spans.len())
}

fn encode(span: &Span) -> Option<Value> {
    const INTERNAL: u8 = 1;
    const OK: u8 = 1;
    const ERROR: u8 = 2;
    let nanos = |time: Timestamp| time.as_nanosecond().to_string();
    let status = match span.outcome? {
        SpanOutcome::Succeeded => json!({"code": OK}),
        outcome => {
            json!({"code": ERROR, "message": span.error.as_deref().unwrap_or(outcome.as_str())})
        }
    };
    let attributes = attributes([
        ("inspan.kind", json!(span.kind)),
        ("inspan.who", json!(span.who)),
        ("inspan.task", json!(span.task)),
        ("inspan.run", json!(span.run)),
        ("inspan.arguments", span.arguments.clone()),
        ("inspan.flow", json!(span.flow)),
        ("inspan.step", json!(span.step)),
        ("inspan.skill", json!(span.skill)),
        ("inspan.outcome", json!(span.outcome)),
        ("inspan.signal", json!(span.signal)),
        ("inspan.cost_usd", json!(span.usage.cost_usd())),
        ("gen_ai.usage.input_tokens", json!(span.usage.input_tokens)),
        ("gen_ai.usage.output_tokens", json!(span.usage.output_tokens)),
        ("process.exit.code", json!(span.exit_code)),
        ("process.working_directory", json!(span.directory)),
    ]);
    Some(json!({
        "traceId": span.trace,
        "spanId": span.id,
        "parentSpanId": span.parent.as_ref().map_or("", |parent| &parent.0),
        "name": format!("{} {}", span.kind, span.name),
        "kind": INTERNAL,
        "startTimeUnixNano": nanos(span.started_at),
        "endTimeUnixNano": nanos(span.ended_at?),
        "attributes": attributes,
        "status": status,
    }))
}

fn attributes(pairs: impl IntoIterator<Item = (&'static str, Value)>) -> Vec<Value> {
    let attribute = |(key, value): (&str, Value)| {
        let value = match value {
            Value::Null => return None,
            Value::Number(number) if number.is_f64() => json!({"doubleValue": number}),
            Value::Number(number) => json!({"intValue": number.to_string()}),
            Value::String(text) => json!({"stringValue": text}),
            other => json!({"stringValue": other.to_string()}),
        };
        Some(json!({"key": key, "value": value}))
    };
    pairs.into_iter().filter_map(attribute).collect()
}
