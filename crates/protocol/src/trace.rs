//! Traces, as front ends see them.

use inspan_core::trace::{Span, TraceId};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// On a request: the span that caused it, as W3C Trace Context spells it.
pub const TRACE_PARENT: &str = "traceparent";
/// On a request: it comes from a person's assistant, and not from the person.
pub const ASSISTANT: &str = "inspan-assistant";

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TraceView {
    pub trace: TraceId,
    /// Each is followed by those that it caused.
    pub spans: Vec<SpanView>,
    /// Why spans are not reaching the endpoint in the config.
    pub export_error: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SpanView {
    #[serde(flatten)]
    pub span: Span,
    pub depth: usize,
    /// `None` once it has ended.
    pub liveness: Option<Liveness>,
    /// The cost of the span and all its descendants.
    pub cost_usd: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Liveness {
    Live,
    Dead,
    Unknown,
}
