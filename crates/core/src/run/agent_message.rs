//! Messages on their way to an agent.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::id::{MessageId, TaskId};
use crate::string_enum::word_enum;

/// A task's messages.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentMessageQueue {
    pub messages: Vec<Message>,
    pub last_id: u32,
    /// For the newest messages that were sent to the task.
    pub receipts: Vec<MessageDeliveryStatus>,
}

/// A message stays with its task until the turn that it belongs to has ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub id: MessageId,
    pub purpose: MessagePurpose,
    pub text: Arc<str>,
    /// For a request to fix something: the problem in one sentence, without its full stop.
    pub problem: Option<String>,
    pub delivered: bool,
    /// The message that holds this one's text, and is delivered in its place.
    pub within: Option<MessageId>,
}

/// Who sent a message, if no person did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Sender {
    Task(TaskId),
    /// A person's own assistant.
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
pub enum MessagePurpose {
    /// The prompt, or the brief that stands for it in a later conversation.
    Opening,
    /// A message from a person.
    Person,
    /// A request to fix something, such as a failed check, a hook's refusal or a conflict.
    Repair,
    /// Why the last turn was cut short.
    Resumption,
    /// For a review turn, and never for the task's own conversation.
    ReviewTurn,
    /// From a [`Sender`]. It is only ever delivered within another.
    Relayed,
    Digest,
    /// A reminder from inspan, such as that the agent's wait is over.
    Reminder,
    /// The context is nearly full. This is dropped with the conversation that it was for.
    Warning,
}

word_enum! {
    /// How an agent took a message.
    Delivery {
        /// It began a turn.
        Prompt = "prompt",
        /// It joined the turn under way.
        Steer = "steer",
    }
}

/// What became of a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Receipt)]
pub struct MessageDeliveryStatus {
    pub id: MessageId,
    pub at: Timestamp,
    /// `None` if a person sent it.
    pub from: Option<Sender>,
    pub excerpt: String,
    pub delivery: Option<Delivery>,
}

impl MessageId {
    /// The message's id in host frames, where it shares a namespace with other controllers' ids.
    pub fn on_wire(self) -> String {
        format!("inspan-{self}")
    }
}
