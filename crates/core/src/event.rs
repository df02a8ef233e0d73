//! The record of what happened to tasks. Each event is stored together with the change that it
//! reports.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::ask::AskKind;
use crate::id::{AskId, CommitId, MessageId, RunId, TaskId};
use crate::review::ReviewVerdict;
use crate::run::{Delivery, Sender};
use crate::task::State;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Event {
    pub seq: u64,
    pub at: Timestamp,
    pub task: TaskId,
    #[serde(flatten)]
    pub kind: EventKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum EventKind {
    Added {
        title: String,
    },
    Edited,
    State {
        state: State,
        step: Option<String>,
        reason: Option<String>,
    },
    RunStarted {
        run: RunId,
        step: String,
        what: String,
    },
    RunEnded {
        run: RunId,
        outcome: String,
    },
    AskOpened {
        ask: AskId,
        kind: AskKind,
        question: String,
    },
    /// With no choice, the ask was withdrawn.
    AskClosed {
        ask: AskId,
        choice: Option<String>,
        note: Option<String>,
    },
    MessageQueued {
        message: MessageId,
        excerpt: String,
        /// `None` if it is from a person.
        from: Option<Sender>,
    },
    MessageDelivered {
        message: MessageId,
        delivery: Delivery,
    },
    Committed {
        heads: Vec<CommitId>,
    },
    Reviewed {
        verdict: ReviewVerdict,
        heads: Vec<CommitId>,
        findings: usize,
    },
    /// Pushed to this pull request.
    Published {
        url: String,
        head: CommitId,
    },
    Landed {
        #[schema(value_type = String)]
        repo: PathBuf,
        base: String,
        commit: CommitId,
    },
    Cleaned {
        saved: Vec<String>,
    },
    Restored,
    Note {
        text: String,
    },
    /// From the record of the tool that the task came from.
    Imported {
        kind: String,
        detail: String,
    },
    /// Written by a later version.
    #[serde(other)]
    Unknown,
}
