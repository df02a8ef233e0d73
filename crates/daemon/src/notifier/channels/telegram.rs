//! Telegram's Bot API. Updates come by long polling, so that no port is opened.

use std::sync::Arc;
use std::time::Duration;

use inspan_config::NotifySettings;
use inspan_core::{Environment, text};
use reqwest::{Client, StatusCode};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ChannelFailure, Message, RetryTiming, TIMEOUT, client};

const SERVER: &str = "Telegram";
/// How long the server may hold a request for updates.
const POLL: Duration = Duration::from_secs(50);
/// Telegram allows about one message a second in a chat.
pub(in crate::notifier) const PAUSE_BETWEEN_MESSAGES: Duration = Duration::from_secs(1);
const TOAST_BYTES: usize = 190;

pub(in crate::notifier) struct Telegram {
    client: Client,
    bot: u64,
    /// This holds the token, so it must not reach a message or the log.
    url: String,
}

#[derive(Deserialize)]
pub(in crate::notifier) struct Update {
    pub(in crate::notifier) update_id: i64,
    pub(in crate::notifier) message: Option<ChatMessage>,
    pub(in crate::notifier) callback_query: Option<ButtonPress>,
}

#[derive(Deserialize)]
pub(in crate::notifier) struct ChatMessage {
    pub(in crate::notifier) message_id: i64,
    pub(in crate::notifier) chat: Peer,
    pub(in crate::notifier) text: Option<String>,
    pub(in crate::notifier) reply_to_message: Option<Box<ChatMessage>>,
}

#[derive(Deserialize)]
pub(in crate::notifier) struct ButtonPress {
    pub(in crate::notifier) id: String,
    pub(in crate::notifier) from: Peer,
    pub(in crate::notifier) message: Option<ChatMessage>,
    pub(in crate::notifier) data: Option<String>,
}

/// Each chat of each bot numbers its messages by itself.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::notifier) struct MessageKey {
    bot: u64,
    chat: i64,
    id: i64,
}

/// A user or a chat. A private chat has the id of its user, and any other chat a negative one.
#[derive(Deserialize)]
pub(in crate::notifier) struct Peer {
    pub(in crate::notifier) id: i64,
    username: Option<String>,
}

impl Telegram {
    pub(in crate::notifier) async fn new(
        notify: &NotifySettings,
        environment: &Arc<Environment>,
    ) -> Result<Self, ChannelFailure> {
        let Some(token) = &notify.telegram_token else {
            return Err(ChannelFailure::refused(
                "there is no Telegram bot",
                "make one with @BotFather, and set `telegram_token` under [notify]",
            ));
        };
        let url = format!("{}/bot{token}", notify.telegram_api.trim_end_matches('/'));
        let bot = token.split(':').next().and_then(|id| id.parse().ok()).unwrap_or_default();
        Ok(Self { bot, client: client(environment, POLL + TIMEOUT).await?, url })
    }

    pub(in crate::notifier) async fn bot_name(&self) -> Result<String, ChannelFailure> {
        let bot: Peer = self.call("getMe", json!({}), TIMEOUT).await?;
        Ok(bot.username.unwrap_or_default())
    }

    pub(in crate::notifier) fn key_of(&self, message: &ChatMessage) -> MessageKey {
        MessageKey { bot: self.bot, chat: message.chat.id, id: message.message_id }
    }

    /// Fails if the bot cannot write to the chat.
    pub(in crate::notifier) async fn find_chat(&self, chat: i64) -> Result<(), ChannelFailure> {
        self.call::<IgnoredAny>("getChat", json!({"chat_id": chat}), TIMEOUT).await.map(drop)
    }

    /// With no `parse_mode` its text stays text, and with no preview
    /// Telegram fetches no address that an agent wrote.
    pub(in crate::notifier) async fn send(
        &self,
        chat: i64,
        message: &Message,
    ) -> Result<MessageKey, ChannelFailure> {
        let text = text::join([&message.text].into_iter().chain(&message.url), "\n\n");
        let mut request =
            json!({"chat_id": chat, "text": text, "link_preview_options": {"is_disabled": true}});
        let row = |(label, data)| json!([{"text": label, "callback_data": data}]);
        let rows: Vec<Value> = message.buttons().map(row).collect();
        if !rows.is_empty() {
            request["reply_markup"] = json!({"inline_keyboard": rows});
        }
        let sent: ChatMessage = self.call("sendMessage", request, TIMEOUT).await?;
        Ok(self.key_of(&sent))
    }

    /// Waits for updates. Asking from `offset` tells the server to forget the ones before it.
    pub(in crate::notifier) async fn updates(
        &self,
        offset: i64,
    ) -> Result<Vec<Update>, ChannelFailure> {
        let request = json!({
            "offset": offset,
            "timeout": POLL.as_secs(),
            "allowed_updates": ["message", "callback_query"],
        });
        self.call("getUpdates", request, POLL + TIMEOUT).await
    }

    /// Stops the button's spinner, and shows a few words.
    pub(in crate::notifier) async fn acknowledge(
        &self,
        press: &ButtonPress,
        words: &str,
    ) -> Result<(), ChannelFailure> {
        let request =
            json!({"callback_query_id": press.id, "text": text::head(words, TOAST_BYTES)});
        self.call::<IgnoredAny>("answerCallbackQuery", request, TIMEOUT).await.map(drop)
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        request: Value,
        timeout: Duration,
    ) -> Result<T, ChannelFailure> {
        let request = self.client.post(format!("{}/{method}", self.url)).json(&request);
        let unreachable = |error| ChannelFailure::unreachable(SERVER, "telegram_api", &error);
        let response = request.timeout(timeout).send().await.map_err(unreachable)?;
        let status = response.status();
        let body = response.bytes().await.map_err(unreachable)?;
        let mut body: Value = serde_json::from_slice(&body).unwrap_or_default();
        if body["ok"] != true {
            return Err(failure(status, &body));
        }
        serde_json::from_value(body["result"].take()).map_err(|error| {
            let message = format!("{SERVER}'s answer to {method} cannot be read: {error}");
            ChannelFailure::temporary(message, "check `telegram_api` under [notify]")
        })
    }
}

fn failure(status: StatusCode, body: &Value) -> ChannelFailure {
    if let Some(mut busy) = ChannelFailure::of_busy_server(SERVER, status) {
        if let Some(seconds) = body["parameters"]["retry_after"].as_u64() {
            busy.retry = RetryTiming::After(Duration::from_secs(seconds));
        }
        return busy;
    }
    let Some(why) = body["description"].as_str().map(text::one_line) else {
        let message =
            format!("the server at `telegram_api` is not a Bot API: it answered {status}");
        return ChannelFailure::refused(message, "correct or remove that setting");
    };
    let remedy = match status {
        StatusCode::UNAUTHORIZED | StatusCode::NOT_FOUND => {
            return ChannelFailure::refused(
                format!("{SERVER} does not know the bot's token"),
                "copy it again from @BotFather to `telegram_token` under [notify]",
            );
        }
        StatusCode::CONFLICT => "another program uses this bot; make one for inspan alone",
        _ => {
            "open the chat with the bot and press Start; or remove any `telegram_chat`, and run `inspan notify pair`"
        }
    };
    ChannelFailure::refused(format!("{SERVER} answers \"{}\"", text::head(&why, 200)), remedy)
}
