//! Messages on their way to an agent.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{MessageId, TaskId, words};

/// A message stays with its task until the turn that it belongs to has ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub id: MessageId,
    pub purpose: Purpose,
    pub text: Arc<str>,
    pub delivered: bool,
    /// The message that holds this one's text, and is delivered in its place.
    pub within: Option<MessageId>,
}

/// Who sent a message, if no person did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Sender {
    Task(TaskId),
    /// A person's own.
    Assistant,
}

impl std::fmt::Display for Sender {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Task(id) => write!(f, "task {id}"),
            Self::Assistant => f.write_str("your assistant"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// The prompt, or the brief that stands for it in a later conversation.
    Opening,
    /// A person's own words.
    Person,
    /// Evidence of something to mend: a failed check, a hook's refusal, a conflict.
    Repair,
    /// Why the last turn was cut short.
    Resumption,
    /// For the consulted agent, and never for the task's own conversation.
    Consultation,
    /// From a [`Sender`]. It is only ever delivered within another.
    Relayed,
    Digest,
    /// Its time is up, or it has left something unsaid.
    Prod,
    /// Its context is nearly full. This goes with the run that it was for.
    Warning,
}

words! {
    /// How an agent took a message.
    Delivery {
        /// It began a turn.
        Prompt = "prompt",
        /// It joined the turn under way.
        Steer = "steer",
    }
}

/// What became of something that was sent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Receipt {
    pub id: MessageId,
    pub at: Timestamp,
    /// `None` if a person sent it.
    pub from: Option<Sender>,
    pub excerpt: String,
    pub delivery: Option<Delivery>,
}
