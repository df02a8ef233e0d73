//! The streams of events and of a task's log, and their cursors.

use inspan_core::event::{Event, EventKind};
use inspan_core::{RunId, TaskId};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::host::JournalEntry;

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct EventsQuery {
    pub after: u64,
    pub task: Option<TaskId>,
    pub follow: bool,
}

/// A cursor in a task's log: after this event, and after this entry of the run then in progress.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct LogQuery {
    pub event: u64,
    pub entry: u64,
    /// When reading from the start, skip to about this many bytes before the end.
    pub tail: Option<u64>,
    /// Only this run's entries.
    pub run: Option<RunId>,
    pub follow: bool,
}

impl LogQuery {
    /// Advances the cursor past an item that has been read.
    pub fn pass(&mut self, item: &LogItem) {
        match item {
            LogItem::Task(event) => {
                self.event = event.seq;
                if matches!(event.kind, EventKind::RunStarted { .. }) {
                    self.entry = 0;
                }
            }
            LogItem::Run { entry, .. } => self.entry = entry.seq,
            LogItem::Delta { .. } | LogItem::Skipped => {}
        }
    }
}

/// A task's log: its events, with the journal of each run between that run's start and end.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "source", rename_all = "snake_case")]
pub enum LogItem {
    Task(Event),
    Run {
        run: RunId,
        #[serde(flatten)]
        entry: JournalEntry,
    },
    Delta {
        run: RunId,
        text: String,
    },
    /// Comes first, if `tail` has left anything out.
    Skipped,
}
