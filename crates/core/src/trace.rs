//! The record of who caused what, in the terms of W3C Trace Context.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::budget::Usage;
use crate::environment::Environment;
use crate::id::{RunId, ScheduleId, TaskId};
use crate::string_enum::word_enum;
use crate::{secret_detection, text};

pub const TRACE_VARIABLE: &str = "TRACEPARENT";

/// The most that a span keeps of each text.
const KEPT_BYTES: usize = 300;

/// 32 hexadecimal digits.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(transparent)]
pub struct TraceId(pub String);

impl TraceId {
    pub fn of(seed: &str) -> Self {
        Self(digest(&format!("trace {seed}")))
    }
}

/// 16 hexadecimal digits.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(transparent)]
pub struct SpanId(pub String);

impl SpanId {
    pub fn of(seed: &str) -> Self {
        Self(digest(seed)[..16].to_owned())
    }
}

/// The parent span that one process passes to the next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TraceParent {
    pub trace: TraceId,
    pub span: SpanId,
}

impl FromStr for TraceParent {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let is_hex = |field: &str, digits: usize| {
            field.len() == digits
                && field.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        };
        let is_id =
            |field: &str, digits| is_hex(field, digits) && field.contains(|digit| digit != '0');
        match text.trim().split('-').collect::<Vec<_>>()[..] {
            // A later version may add fields.
            [version, trace, span, flags, ref more @ ..]
                if is_hex(version, 2)
                    && version != "ff"
                    && (version != "00" || more.is_empty())
                    && is_id(trace, 32)
                    && is_id(span, 16)
                    && is_hex(flags, 2) =>
            {
                Ok(Self { trace: TraceId(trace.to_owned()), span: SpanId(span.to_owned()) })
            }
            _ => Err(()),
        }
    }
}

impl fmt::Display for TraceParent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "00-{}-{}-01", self.trace.0, self.span.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Span {
    pub trace: TraceId,
    pub id: SpanId,
    pub parent: Option<SpanId>,
    pub kind: SpanKind,
    pub name: String,
    pub who: Actor,
    pub task: Option<TaskId>,
    pub run: Option<RunId>,
    pub arguments: serde_json::Value,
    #[schema(value_type = Option<String>)]
    pub directory: Option<PathBuf>,
    pub flow: Option<String>,
    pub step: Option<String>,
    pub skill: Option<String>,
    pub started_at: Timestamp,
    /// `None` while it is open, as is its outcome.
    pub ended_at: Option<Timestamp>,
    pub outcome: Option<SpanOutcome>,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub error: Option<String>,
    /// Set only on the span of a run.
    pub usage: Usage,
}

word_enum! {
    SpanKind {
        Command = "command",
        /// From inside a run.
        Call = "call",
        Flow = "flow",
        Step = "step",
        Run = "run",
    }
}

word_enum! {
    SpanOutcome {
        Succeeded = "succeeded",
        Failed = "failed",
        Interrupted = "interrupted",
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Actor {
    #[default]
    Person,
    /// A person's own assistant, over MCP.
    Assistant,
    Schedule {
        schedule: ScheduleId,
    },
    /// Without a run, it is one of the task's git hooks.
    Run {
        task: TaskId,
        run: Option<RunId>,
    },
    Unknown,
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Person => f.write_str("you"),
            Self::Assistant => f.write_str("your assistant"),
            Self::Schedule { schedule } => write!(f, "schedule {schedule}"),
            Self::Run { task, run: Some(run) } => write!(f, "run {run} of task {task}"),
            Self::Run { task, run: None } => write!(f, "task {task}"),
            Self::Unknown => f.write_str("an unknown caller"),
        }
    }
}

/// A task's open spans. Their ids are derived from the task's token, because the planner has no
/// randomness.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskSpans {
    /// The span of the command that added the task.
    pub cause: Option<TraceParent>,
    pub who: Actor,
    /// How many flow spans the task has had. Reopening it begins another.
    pub flows: u32,
    pub flow_since: Option<Timestamp>,
    pub steps: u32,
    /// The step whose span is open, and since when.
    pub step_since: Option<(usize, Timestamp)>,
    /// The parent of the newest run's span.
    pub run_parent: Option<SpanId>,
}

fn digest(seed: &str) -> String {
    Uuid::new_v5(&Uuid::NAMESPACE_OID, seed.as_bytes()).simple().to_string()
}

impl Span {
    /// An open span, the first of a trace of its own. The same seed gives the same ids.
    pub fn new(seed: &str, kind: SpanKind, name: &str, who: Actor, now: Timestamp) -> Self {
        Self {
            trace: TraceId::of(seed),
            id: SpanId::of(seed),
            parent: None,
            kind,
            name: name.to_owned(),
            who,
            task: None,
            run: None,
            arguments: serde_json::Map::new().into(),
            directory: None,
            flow: None,
            step: None,
            skill: None,
            started_at: now,
            ended_at: None,
            outcome: None,
            exit_code: None,
            signal: None,
            error: None,
            usage: Usage::default(),
        }
    }

    pub fn under(self, TraceParent { trace, span }: TraceParent) -> Self {
        Self { trace, parent: Some(span), ..self }
    }

    pub fn ended(self, outcome: SpanOutcome, now: Timestamp) -> Self {
        Self { ended_at: Some(now.max(self.started_at)), outcome: Some(outcome), ..self }
    }

    pub fn failed(self, error: impl ToString, now: Timestamp) -> Self {
        Self { error: Some(error.to_string()), ..self.ended(SpanOutcome::Failed, now) }
    }

    pub(crate) fn as_parent(&self) -> TraceParent {
        TraceParent { trace: self.trace.clone(), span: self.id.clone() }
    }

    /// Hides what looks like a secret, and the values of `environment` that are named like one.
    pub fn hide_secrets(&mut self, environment: &Environment) {
        let values = secret_detection::values_in(environment);
        self.edit_texts(|text| secret_detection::hidden(text, &values));
        if let Some(directory) = &self.directory {
            self.directory =
                directory.to_str().map(|path| secret_detection::hide_slugs(path, &values).into());
        }
    }

    /// Call this after `hide_secrets`, which cannot recognise a secret that is cut short.
    pub fn shorten(&mut self) {
        self.edit_texts(|text| text::head(text, KEPT_BYTES));
    }

    fn edit_texts(&mut self, edit: impl Fn(&str) -> String) {
        self.error = self.error.as_deref().map(&edit);
        let mut values = vec![&mut self.arguments];
        while let Some(value) = values.pop() {
            match value {
                serde_json::Value::String(text) => *text = edit(text),
                serde_json::Value::Array(items) => values.extend(items),
                serde_json::Value::Object(fields) => values.extend(fields.values_mut()),
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_valid_traceparent_is_read() {
        let valid = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01";
        assert_eq!(valid.parse::<TraceParent>().unwrap().to_string(), valid);
        assert!(format!("01{}-more", &valid[2..]).parse::<TraceParent>().is_ok());
        let invalid = [
            valid.to_uppercase(),
            format!("{valid}-more"),
            format!("ff{}", &valid[2..]),
            valid.replace("-0123456789abcdef-", "-0000000000000000-"),
            valid[..valid.len() - 3].to_owned(),
            String::new(),
        ];
        for text in invalid {
            assert!(text.parse::<TraceParent>().is_err(), "{text}");
        }
    }
}
