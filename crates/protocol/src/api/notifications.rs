//! Trying and setting up the channels that notify a person.

use inspan_core::UserError;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ChannelTest {
    pub channel: String,
    /// `null` if the channel took the message.
    pub error: Option<UserError>,
    pub warning: Option<String>,
}

/// How to pair a Telegram chat: open `url`, or send the bot `/start CODE`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Pairing {
    pub url: String,
    pub bot: String,
    pub code: String,
    pub expires_at: Timestamp,
}
