//! How and when a person is notified.

use jiff::civil::Time;

use crate::setting_macros::settings;
use crate::value_types::{BotToken, ChatId, QuietHours, TopicUrl, Url};

settings! {
    /// How a person is told that a task needs them, or is done.
    pub struct NotifySettings {
        /// Show a desktop notification, with `notify-send` or `osascript`.
        pub desktop: bool = true;
        /// A program to run, and its arguments.
        pub command: Vec<String> = [];
        /// Is POSTed the notification as JSON.
        pub webhook: String as Url;
        /// The address of an [ntfy](notifications.md#ntfy) topic.
        pub ntfy: String as TopicUrl;
        /// An access token, if the ntfy server needs one.
        pub ntfy_token: String;
        /// The token of your [Telegram](notifications.md#telegram) bot.
        pub telegram_token: String as BotToken;
        /// The id of your private chat with the bot. If unset, the one from `inspan notify pair`.
        pub telegram_chat: i64 as ChatId;
        /// The address of Telegram's Bot API.
        pub telegram_api: String as Url = "https://api.telegram.org";
        /// When notifications are held back, such as `"22:00-07:30"`.
        pub quiet_hours: QuietHours;
        /// When the [brief](review.md) is sent, such as `["08:30", "15:30"]`.
        pub brief_at: Vec<Time> = [];
    }
}
