//! Messages on their way to an agent.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{MessageId, words};

/// A message stays with its task until the turn that it belongs to has ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub id: MessageId,
    pub purpose: Purpose,
    pub text: Arc<str>,
    pub delivered: bool,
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

/// What became of something that a person sent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Receipt {
    pub id: MessageId,
    pub at: Timestamp,
    pub excerpt: String,
    pub delivery: Option<Delivery>,
}
