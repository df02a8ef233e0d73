//! Sending spans to an OpenTelemetry collector, as OTLP/HTTP in JSON.

use std::time::Duration;

use inspan_config::OtlpCollector;
use inspan_core::Environment;
use inspan_core::trace::{Span, SpanId, SpanOutcome};
use inspan_http::{NetworkSettings, cause};
use jiff::Timestamp;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1 as otlp;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use serde_json::{Value, json};

const ROUTE: &str = "/v1/traces";
const TIMEOUT: Duration = Duration::from_secs(10);
const SPANS_PER_REQUEST: usize = 500;

/// The only statuses after which OTLP lets a request be sent again.
const RETRYABLE: [u16; 4] = [429, 502, 503, 504];

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    /// `wait` is how long the collector has asked to be left alone.
    #[error("{why}")]
    Transient { why: String, wait: Option<Duration> },
    #[error("{0}")]
    Refused(String),
}

pub struct OtlpClient {
    network: NetworkSettings,
    /// Made on first use, because it loads the CA store and most daemons export nothing.
    client: Option<reqwest::Client>,
}

impl OtlpClient {
    pub fn new(environment: &Environment) -> Self {
        Self { network: NetworkSettings::new(environment), client: None }
    }

    /// Returns how many spans were sent. OTLP cannot represent a span that is still open.
    pub async fn export(
        &mut self,
        collector: &OtlpCollector,
        spans: &[Span],
    ) -> Result<usize, ExportError> {
        let spans: Vec<otlp::Span> = spans.iter().filter_map(encode).collect();
        for batch in spans.chunks(SPANS_PER_REQUEST) {
            let client = self.client().await.map_err(transient)?;
            Self::post(client, collector, batch).await?;
        }
        Ok(spans.len())
    }

    async fn client(&mut self) -> Result<&reqwest::Client, String> {
        let client = match self.client.take() {
            Some(client) => client,
            None => {
                let network = self.network.clone();
                let made = tokio::task::spawn_blocking(move || network.client(TIMEOUT)).await;
                made.map_err(|error| error.to_string())?.map_err(|error| cause(&error))?
            }
        };
        Ok(self.client.insert(client))
    }

    async fn post(
        client: &reqwest::Client,
        collector: &OtlpCollector,
        spans: &[otlp::Span],
    ) -> Result<(), ExportError> {
        let root = collector.url.trim_end_matches('/');
        let mut request =
            client.post(format!("{}{ROUTE}", root.strip_suffix(ROUTE).unwrap_or(root)));
        for (name, value) in &collector.headers {
            request = request.header(name, value);
        }
        let sent = request.json(&envelope(spans)).send().await;
        let response = sent.map_err(|error| transient(cause(&error)))?;
        let why = format!("the collector answered {}", response.status());
        match response.status().as_u16() {
            200..300 => Ok(()),
            status if RETRYABLE.contains(&status) => {
                Err(ExportError::Transient { why, wait: retry_after(&response) })
            }
            _ => Err(ExportError::Refused(why)),
        }
    }
}

fn transient(why: String) -> ExportError {
    ExportError::Transient { why, wait: None }
}

/// The header has either seconds or a date.
fn retry_after(response: &reqwest::Response) -> Option<Duration> {
    let after = response.headers().get("retry-after")?.to_str().ok()?;
    after.parse().map(Duration::from_secs).ok().or_else(|| {
        let time = jiff::fmt::rfc2822::parse(after).ok()?.timestamp();
        time.duration_since(Timestamp::now()).try_into().ok()
    })
}

fn envelope(spans: &[otlp::Span]) -> otlp::TracesData {
    let attributes = attributes([("service.name", json!("inspan"))]);
    let scope = InstrumentationScope {
        name: "inspan".to_owned(),
        version: inspan_sys::version().to_owned(),
        ..Default::default()
    };
    let spans =
        otlp::ScopeSpans { scope: Some(scope), spans: spans.to_vec(), ..Default::default() };
    let resource_spans = otlp::ResourceSpans {
        resource: Some(Resource { attributes, ..Default::default() }),
        scope_spans: vec![spans],
        ..Default::default()
    };
    otlp::TracesData { resource_spans: vec![resource_spans] }
}

fn encode(span: &Span) -> Option<otlp::Span> {
    let (code, message) = match span.outcome? {
        SpanOutcome::Succeeded => (StatusCode::Ok, ""),
        outcome => (StatusCode::Error, span.error.as_deref().unwrap_or(outcome.as_str())),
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
    Some(otlp::Span {
        trace_id: u128::from_str_radix(&span.trace.0, 16).ok()?.to_be_bytes().into(),
        span_id: id_bytes(&span.id)?,
        parent_span_id: span.parent.as_ref().and_then(id_bytes).unwrap_or_default(),
        name: format!("{} {}", span.kind, span.name),
        kind: otlp::span::SpanKind::Internal.into(),
        start_time_unix_nano: span.started_at.as_nanosecond().try_into().ok()?,
        end_time_unix_nano: span.ended_at?.as_nanosecond().try_into().ok()?,
        attributes,
        status: Some(otlp::Status { code: code.into(), message: message.to_owned() }),
        ..Default::default()
    })
}

fn id_bytes(id: &SpanId) -> Option<Vec<u8>> {
    Some(u64::from_str_radix(&id.0, 16).ok()?.to_be_bytes().into())
}

/// Leaves out those that are null.
fn attributes(pairs: impl IntoIterator<Item = (&'static str, Value)>) -> Vec<KeyValue> {
    let attribute = |(key, value): (&str, Value)| {
        let value = match value {
            Value::Null => return None,
            Value::Number(number) => match number.as_i64() {
                Some(integer) => any_value::Value::IntValue(integer),
                None => any_value::Value::DoubleValue(number.as_f64()?),
            },
            Value::String(text) => any_value::Value::StringValue(text),
            other => any_value::Value::StringValue(other.to_string()),
        };
        let value = Some(AnyValue { value: Some(value) });
        Some(KeyValue { key: key.to_owned(), value, ..Default::default() })
    };
    pairs.into_iter().filter_map(attribute).collect()
}
