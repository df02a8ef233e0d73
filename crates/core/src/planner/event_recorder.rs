//! What a plan records besides the next world: events, spans and the ids that it hands out.

use jiff::Timestamp;

use crate::event::{Event, EventKind};
use crate::id::{RunId, TaskId};
use crate::import::Artifact;
use crate::trace::{Actor, Span, TraceParent};
use crate::world::IdCounters;

pub(crate) struct PlanEventRecorder {
    pub(crate) now: Timestamp,
    /// These replace the world's when the plan is complete.
    pub(crate) counters: IdCounters,
    pub(crate) events: Vec<Event>,
    pub(crate) spans: Vec<Span>,
    pub(crate) artifacts: Vec<(TaskId, Artifact)>,
    pub(crate) bugs: Vec<(TaskId, String)>,
    /// The span of the command that is being carried out, and who sent it.
    pub(crate) cause: Option<(TraceParent, Actor)>,
}

impl PlanEventRecorder {
    pub(crate) fn new(counters: IdCounters, now: Timestamp) -> Self {
        Self {
            now,
            counters,
            events: Vec::new(),
            spans: Vec::new(),
            artifacts: Vec::new(),
            bugs: Vec::new(),
            cause: None,
        }
    }

    pub(crate) fn emit(&mut self, task: TaskId, what: EventKind) {
        self.emit_at(self.now, task, what);
    }

    pub(crate) fn emit_at(&mut self, at: Timestamp, task: TaskId, what: EventKind) {
        self.counters.event += 1;
        self.events.push(Event { seq: self.counters.event, at, task, kind: what });
    }

    pub(crate) fn note(&mut self, task: TaskId, text: impl Into<String>) {
        self.emit(task, EventKind::Note { text: text.into() });
    }

    pub(crate) fn next_task_id(&mut self) -> TaskId {
        self.counters.task += 1;
        TaskId(self.counters.task)
    }

    pub(crate) fn next_run_id(&mut self) -> RunId {
        self.counters.run += 1;
        RunId(self.counters.run)
    }
}
