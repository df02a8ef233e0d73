//! Emptying the outbox, with one loop for each channel.

use std::time::Duration;

use futures_util::future::join_all;
use inspan_config::NotifySettings;
use inspan_core::World;
use inspan_protocol::view::AskView;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::channel_errors::ChannelDirection;
use super::channels::ntfy::{self, Ntfy};
use super::channels::telegram::{self, Telegram};
use super::channels::{Channel, ChannelFailure, Message, RetryTiming, desktop_command_webhook};
use super::message_text::{self, ChannelFeatures};
use super::outbox::{AskKey, ButtonTarget, OutboxItem, TaskNotification, TimestampedOutboxItem};
use super::{Notifier, timing};
use crate::queries::inbox;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(5 * 60);
const RETRIED_FOR: Duration = Duration::from_secs(7 * 86_400);
/// How many notices a command or a webhook gets at once.
const CONCURRENT_NOTICES: usize = 32;
/// For this long, a program is told of an ask even if that has been answered.
const FRESH_FOR: Duration = Duration::from_secs(60);

/// The pauses between tries that fail.
#[derive(Default)]
pub(super) struct Backoff {
    last: Option<Duration>,
}

impl Backoff {
    pub(super) fn next(&mut self, retry: RetryTiming) -> Duration {
        let doubled = self.last.map_or(FIRST_RETRY, |last| (last * 2).min(LONGEST_RETRY));
        self.last = Some(doubled);
        match retry {
            RetryTiming::Soon => doubled,
            RetryTiming::After(pause) => pause.clamp(FIRST_RETRY, RETRIED_FOR),
            RetryTiming::OnceFixed => LONGEST_RETRY,
        }
    }
}

impl Notifier {
    pub(super) async fn deliver(self, channel: Channel) {
        let mut outbox = self.outbox.changes();
        let mut edits = self.config.edits();
        let mut repairs = self.repairs.subscribe();
        let mut backoff = Backoff::default();
        loop {
            let config = self.config.cached();
            let waiting = outbox.borrow_and_update().waiting.get(&channel).cloned();
            let waiting = waiting.unwrap_or_default();
            let obsolete = self.obsolete(channel, &config.notify, &waiting, &backoff);
            if !obsolete.is_empty() {
                self.outbox.remove(channel, &obsolete).await;
                continue;
            }
            let due = match self.due(channel, &config.notify, waiting) {
                Ok(due) => due,
                Err(time) => {
                    tokio::select! {
                        () = timing::sleep_towards(time) => {}
                        _ = outbox.changed() => {}
                        _ = edits.changed() => self.problems.clear(channel, ChannelDirection::Sending),
                    }
                    continue;
                }
            };
            repairs.mark_unchanged();
            let Some(retry) = self.try_once(channel, &config.notify, due).await else {
                backoff = Backoff::default();
                if channel == Channel::Telegram {
                    tokio::time::sleep(telegram::PAUSE_BETWEEN_MESSAGES).await;
                }
                continue;
            };
            let may_cut_short = !matches!(retry, RetryTiming::After(_));
            tokio::select! {
                () = tokio::time::sleep(backoff.next(retry)) => {}
                _ = edits.changed(), if may_cut_short => self.problems.clear(channel, ChannelDirection::Sending),
                _ = repairs.changed(), if may_cut_short => {}
            }
        }
    }

    /// What is too old, is for a channel that is now off, or is about an ask that has closed.
    fn obsolete(
        &self,
        channel: Channel,
        notify: &NotifySettings,
        waiting: &[TimestampedOutboxItem],
        backoff: &Backoff,
    ) -> Vec<TimestampedOutboxItem> {
        if waiting.is_empty() || !channel.is_on(notify, &self.environment) {
            return waiting.to_vec();
        }
        let world = self.state.world();
        let now = Timestamp::now();
        let is_obsolete = |TimestampedOutboxItem { since, item }: &&TimestampedOutboxItem| {
            let is_fresh = backoff.last.is_none() && *since + FRESH_FOR > now;
            let is_outdated =
                matches!(item, OutboxItem::Notice(notice) if is_answered(&world, notice));
            *since + RETRIED_FOR < now
                || is_outdated && !(is_fresh && channel.is_read_by_a_program())
        };
        waiting.iter().filter(is_obsolete).cloned().collect()
    }

    /// What to send now, or else when to look again.
    fn due(
        &self,
        channel: Channel,
        notify: &NotifySettings,
        mut waiting: Vec<TimestampedOutboxItem>,
    ) -> Result<Vec<TimestampedOutboxItem>, Option<Timestamp>> {
        if let Some(message) =
            waiting.iter().find(|next| matches!(next.item, OutboxItem::Message(_)))
        {
            return Ok(vec![message.clone()]);
        }
        let (oldest, newest) = waiting.first().zip(waiting.last()).ok_or(None)?;
        let now = Timestamp::now();
        let zone = &self.state.world().policy.time_zone;
        if let Some(end) =
            notify.quiet_hours.and_then(|hours| timing::end_of_quiet(hours, now, zone))
        {
            return Err(Some(end));
        }
        if channel.is_read_by_a_program() {
            waiting.truncate(CONCURRENT_NOTICES);
            return Ok(waiting);
        }
        let end = timing::end_of_burst(oldest.since, newest.since);
        if end > now { Err(Some(end)) } else { Ok(waiting) }
    }

    /// Removes what has been dealt with. Returns when to try the rest again.
    async fn try_once(
        &self,
        channel: Channel,
        notify: &NotifySettings,
        due: Vec<TimestampedOutboxItem>,
    ) -> Option<RetryTiming> {
        let size = if channel.is_read_by_a_program() { 1 } else { due.len() };
        let tries = due.chunks(size).map(async |together| {
            let sent = self.send_items(channel, notify, together).await;
            let Err(ChannelFailure { error, retry }) = sent else {
                self.problems.clear(channel, ChannelDirection::Sending);
                self.outbox.remove(channel, together).await;
                return None;
            };
            self.problems.set(channel, ChannelDirection::Sending, &error);
            // A program that has failed may have acted all the same, so it is not run twice.
            if retry == RetryTiming::OnceFixed && !channel.is_for_a_phone() {
                self.outbox.remove(channel, together).await;
                return None;
            }
            Some(retry)
        });
        join_all(tries).await.into_iter().flatten().next()
    }

    async fn send_items(
        &self,
        channel: Channel,
        notify: &NotifySettings,
        together: &[TimestampedOutboxItem],
    ) -> Result<(), ChannelFailure> {
        let mut notices = Vec::new();
        for TimestampedOutboxItem { item, .. } in together {
            match item {
                OutboxItem::Message(message) => return self.send(channel, notify, message).await,
                OutboxItem::Notice(notice) if channel.is_read_by_a_program() => {
                    return self.send_to_program(channel, notify, &json!(notice)).await;
                }
                OutboxItem::Notice(notice) => notices.push(notice),
            }
        }
        self.send(channel, notify, &self.compose(channel, &notices).await).await
    }

    pub(super) async fn send(
        &self,
        channel: Channel,
        notify: &NotifySettings,
        message: &Message,
    ) -> Result<(), ChannelFailure> {
        match channel {
            Channel::Ntfy => Ntfy::new(notify, &self.environment)?.publish(message).await,
            Channel::Telegram => {
                let bot = Telegram::new(notify, &self.environment).await?;
                let id = bot.send(self.paired_chat(&bot, notify).await?, message).await?;
                if let Some(code) = &message.button_set {
                    self.outbox.update(|contents| contents.record_message(code, id)).await;
                }
                Ok(())
            }
            Channel::Desktop | Channel::Command | Channel::Webhook => {
                let about_no_task = json!({
                    "task": null, "title": null, "state": null, "reason": null, "ask": null,
                    "url": message.url, "text": message.text,
                });
                self.send_to_program(channel, notify, &about_no_task).await
            }
        }
    }

    pub(super) async fn paired_chat(
        &self,
        bot: &Telegram,
        notify: &NotifySettings,
    ) -> Result<i64, ChannelFailure> {
        if let Some(chat) = self.chat(notify) {
            return Ok(chat);
        }
        // A wrong token is the first thing to put right.
        bot.bot_name().await?;
        Err(ChannelFailure::refused("no Telegram chat is paired", "run `inspan notify pair`"))
    }

    async fn send_to_program(
        &self,
        channel: Channel,
        notify: &NotifySettings,
        notice: &Value,
    ) -> Result<(), ChannelFailure> {
        let environment = &self.environment;
        match (channel, &notify.webhook) {
            (Channel::Webhook, Some(url)) => {
                desktop_command_webhook::post(url, environment, notice).await
            }
            (Channel::Desktop, _) => {
                let text = notice["text"].as_str().unwrap_or_default();
                let argv =
                    desktop_command_webhook::desktop_command(environment, text).unwrap_or_default();
                desktop_command_webhook::run(&argv, environment, notice).await
            }
            _ => desktop_command_webhook::run(&notify.command, environment, notice).await,
        }
    }

    /// One message for all of `notices`. If only one of them is an ask, it has that ask's buttons.
    async fn compose(&self, channel: Channel, notices: &[&TaskNotification]) -> Message {
        let (asks, others): (Vec<&TaskNotification>, Vec<&TaskNotification>) =
            notices.iter().partition(|notice| notice.ask.is_some());
        if channel.is_for_a_phone()
            && let [only] = asks[..]
            && let Some(ask) = inbox(&self.state.world()).find(|ask| Some(ask.id) == only.ask)
        {
            return self.ask_message(channel, &ask, &others).await;
        }
        let url = match notices {
            [only] => only.url.clone(),
            _ => self.web.url_of("/"),
        };
        let message = Message { url, ..Message::plain(message_text::notices(notices)) };
        if asks.is_empty() || self.abilities(channel).buttons == 0 {
            return message;
        }
        let message = Message { buttons: vec!["Show each".to_owned()], ..message };
        self.outbox.add_buttons(message, ButtonTarget::Inbox).await
    }

    pub(super) async fn ask_message(
        &self,
        channel: Channel,
        ask: &AskView,
        others: &[&TaskNotification],
    ) -> Message {
        let (text, choices) = message_text::ask(ask, others, self.abilities(channel));
        let message = Message {
            url: self.url_of_task(ask.task, !ask.heads.is_empty()),
            buttons: message_text::labels(&choices),
            ..Message::plain(text)
        };
        self.outbox.add_buttons(message, ButtonTarget::Ask { ask: AskKey::of(ask), choices }).await
    }

    fn abilities(&self, channel: Channel) -> ChannelFeatures {
        let topic = Ntfy::new(&self.config.cached().notify, &self.environment);
        let buttons = match channel {
            Channel::Telegram => usize::MAX,
            Channel::Ntfy if topic.is_ok_and(|topic| topic.is_private()) => ntfy::MOST_BUTTONS,
            _ => 0,
        };
        ChannelFeatures { buttons, takes_replies: channel == Channel::Telegram }
    }
}

fn is_answered(world: &World, notice: &TaskNotification) -> bool {
    let mut open = world.tasks.if_loaded(notice.task).into_iter().flat_map(|task| &task.asks);
    notice.ask.is_some_and(|id| open.all(|ask| ask.id != id))
}
