//! The ids of a task's spans.

use super::Task;
use crate::id::RunId;
use crate::trace::{SpanId, TraceId, TraceParent};

impl Task {
    pub fn trace(&self) -> TraceId {
        let cause = self.spans.cause.as_ref();
        cause.map_or_else(|| TraceId::of(&self.token.0), |cause| cause.trace.clone())
    }

    pub(crate) fn flow_span(&self) -> TraceParent {
        self.own_span("flow", self.spans.flows)
    }

    /// The flow's, between steps.
    pub fn step_span(&self) -> TraceParent {
        match self.spans.step_since {
            Some(_) => self.own_span("step", self.spans.steps),
            None => self.flow_span(),
        }
    }

    pub fn run_span(&self, run: RunId) -> TraceParent {
        self.own_span("run", run.0)
    }

    fn own_span(&self, kind: &str, number: u32) -> TraceParent {
        let span = SpanId::of(&format!("{} {kind} {number}", self.token));
        TraceParent { trace: self.trace(), span }
    }
}
