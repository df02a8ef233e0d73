//! Reading what comes back from ntfy and from Telegram.

use std::convert::Infallible;

use inspan_config::NotifySettings;
use inspan_core::{UserError, text};
use inspan_sys::faults;
use jiff::Timestamp;

use super::channel_errors::ChannelDirection;
use super::channels::ntfy::Ntfy;
use super::channels::telegram::{ButtonPress, ChatMessage, Telegram};
use super::channels::{Channel, ChannelFailure, Message, RetryTiming, pressed_button};
use super::delivery::Backoff;
use super::handle_replies::{ReplyHandler, say};

const RESPONSE_BYTES: usize = 3_000;

impl ReplyHandler {
    pub(crate) async fn listen(self) {
        tokio::join!(self.keep_listening(Channel::Ntfy), self.keep_listening(Channel::Telegram));
    }

    async fn keep_listening(&self, channel: Channel) {
        let notifier = &self.notifier;
        let mut edits = notifier.config.edits();
        let mut backoff = Backoff::default();
        let mut offset = 0;
        loop {
            let config = notifier.config.cached();
            let notify = &config.notify;
            let is_edited = async {
                while edits.changed().await.is_ok() && notifier.config.cached().notify == *notify {}
            };
            let listening = async {
                loop {
                    let Err(ChannelFailure { error, retry }) = match channel {
                        _ if !channel.is_on(notify, &notifier.environment) => {
                            std::future::pending().await
                        }
                        Channel::Ntfy => self.read_ntfy(notify, &mut backoff).await,
                        _ => self.read_telegram(notify, &mut backoff, &mut offset).await,
                    };
                    notifier.problems.set(channel, ChannelDirection::Listening, &error);
                    let mut repairs = notifier.repairs.subscribe();
                    let _ = tokio::time::timeout(backoff.next(retry), repairs.changed()).await;
                }
            };
            tokio::select! {
                () = is_edited => {}
                () = listening => {}
            }
            // Another bot numbers its updates by itself.
            if notifier.config.cached().notify.telegram_token != notify.telegram_token {
                offset = 0;
            }
            notifier.problems.clear(channel, ChannelDirection::Listening);
        }
    }

    async fn read_ntfy(
        &self,
        notify: &NotifySettings,
        backoff: &mut Backoff,
    ) -> Result<Infallible, ChannelFailure> {
        let notifier = &self.notifier;
        let topic = Ntfy::new(notify, &notifier.environment)?;
        if !topic.is_private() {
            return std::future::pending().await;
        }
        loop {
            let since = notifier.outbox.read(|contents| contents.last_ntfy_answer.clone());
            let mut answers = topic.subscribe(since.as_deref()).await?;
            self.is_connected(Channel::Ntfy);
            let opened = Timestamp::now();
            while let Some(answer) = answers.next().await {
                // Anyone who guesses this topic can write to it, and gets no response.
                let Some((code, button)) = pressed_button(&answer.message) else { continue };
                let Some(button_set) = notifier.outbox.read(|contents| contents.button_set(&code))
                else {
                    continue;
                };
                let response = self.press(Channel::Ntfy, button_set, button).await;
                notifier.outbox.send(Channel::Ntfy, messages_of(response)).await;
                notifier
                    .outbox
                    .update(|contents| contents.last_ntfy_answer = Some(answer.id))
                    .await;
            }
            // A server that closes each connection at once must not be asked again and again.
            if Timestamp::now().duration_since(opened).as_secs() >= 10 {
                *backoff = Backoff::default();
            }
            tokio::time::sleep(backoff.next(RetryTiming::Soon)).await;
        }
    }

    async fn read_telegram(
        &self,
        notify: &NotifySettings,
        backoff: &mut Backoff,
        offset: &mut i64,
    ) -> Result<Infallible, ChannelFailure> {
        let bot = Telegram::new(notify, &self.notifier.environment).await?;
        bot.bot_name().await?;
        self.is_connected(Channel::Telegram);
        // This does not stop the listening, because a message from the chat may put it right.
        let chat = async { bot.find_chat(self.notifier.paired_chat(&bot, notify).await?).await };
        if let Err(failure) = chat.await {
            self.notifier.problems.set(
                Channel::Telegram,
                ChannelDirection::Sending,
                &failure.error,
            );
        }
        loop {
            for update in bot.updates(*offset).await? {
                if let Some(press) = update.callback_query {
                    self.hear_press(&bot, notify, &press).await;
                } else if let Some(message) = update.message {
                    self.hear_message(&bot, notify, &message, update.update_id).await;
                }
                faults::point("telegram-before-confirming");
                *offset = update.update_id + 1;
            }
            *backoff = Backoff::default();
        }
    }

    /// What waits to be sent is tried at once, because the outage is over.
    fn is_connected(&self, channel: Channel) {
        self.notifier.problems.clear(channel, ChannelDirection::Listening);
        self.notifier.repairs.send_replace(());
    }

    async fn hear_press(&self, bot: &Telegram, notify: &NotifySettings, press: &ButtonPress) {
        let notifier = &self.notifier;
        let is_in_own_chat =
            press.message.as_ref().is_none_or(|message| message.chat.id == press.from.id);
        if notifier.chat(notify) != Some(press.from.id) || !is_in_own_chat {
            return;
        }
        let pressed = press.data.as_deref().and_then(pressed_button).and_then(|(code, button)| {
            Some((notifier.outbox.read(|contents| contents.button_set(&code))?, button))
        });
        let messages = messages_of(match pressed {
            Some((button_set, button)) => self.press(Channel::Telegram, button_set, button).await,
            None => say("That message is out of date. /inbox sends the open asks."),
        });
        let toast = messages.first().filter(|first| first.button_set.is_none());
        let toast = toast.map(|first| first.text.clone()).unwrap_or_default();
        notifier.outbox.send(Channel::Telegram, messages).await;
        // This fails if the press is old, and the message above says the same.
        let _ = bot.acknowledge(press, &toast).await;
    }

    async fn hear_message(
        &self,
        bot: &Telegram,
        notify: &NotifySettings,
        message: &ChatMessage,
        update: i64,
    ) {
        let notifier = &self.notifier;
        let chat = message.chat.id;
        let words = message.text.as_deref().unwrap_or_default().trim();
        let pairing = notifier.outbox.read(|contents| contents.pairing.clone());
        let has_code = pairing.is_some_and(|(code, expires_at)| {
            Timestamp::now() < expires_at && words.trim_start_matches("/start").trim() == code.0
        });
        let response = if has_code && chat > 0 {
            notifier
                .outbox
                .update(|contents| {
                    contents.paired_chat = Some(chat);
                    contents.pairing = None;
                })
                .await;
            notifier.repairs.send_replace(());
            say("This chat is now paired with inspan. /help lists the commands.")
        } else if notifier.chat(notify) != Some(chat) {
            return;
        } else if words.is_empty() {
            say("Nothing was done, because inspan reads only text.")
        } else if let Some(earlier) = &message.reply_to_message
            && !is_command(words)
        {
            let button_set =
                notifier.outbox.read(|contents| contents.offer_in(bot.key_of(earlier)));
            self.reply(button_set, words).await
        } else {
            self.command(words, format!("{update}-{}", message.message_id)).await
        };
        notifier.outbox.send(Channel::Telegram, messages_of(response)).await;
    }
}

/// A reply may start with a path, as in `/tmp/x is the wrong place`.
fn is_command(words: &str) -> bool {
    let name = words.split([' ', '\n', '@']).next().unwrap_or_default();
    ["/add", "/brief", "/help", "/inbox"].contains(&name)
}

fn messages_of(response: Result<Vec<Message>, UserError>) -> Vec<Message> {
    response.unwrap_or_else(|error| {
        let text = format!("Nothing was done: {}; {}.", error.message, error.remedy);
        vec![Message::plain(text::head(&text::printable(&text), RESPONSE_BYTES))]
    })
}
