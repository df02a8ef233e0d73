//! Notifying a person that a task needs them or is done, and hearing their answer. No task waits
//! for any of this.
//!
//! Events and briefs go into the `outbox`, and `delivery` takes them to the `channels`. The
//! `receive_replies` reads what comes back, and `handle_replies` acts on it.

mod channel_errors;
mod channels;
mod delivery;
mod handle_replies;
mod message_text;
mod outbox;
mod receive_replies;
mod timing;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use inspan_config::NotifySettings;
use inspan_core::ask::AskKind;
use inspan_core::event::{Event, EventKind};
use inspan_core::task::{ImportedTaskPauseState, State};
use inspan_core::{Environment, TaskId, UserError, text};
use inspan_protocol::api::{BriefQuery, ChannelTest, Pairing};
use inspan_sys::{Home, random_token};
use jiff::Timestamp;
use tokio::sync::watch;

use self::channel_errors::ChannelDirection;
pub(crate) use self::channel_errors::ChannelErrors;
use self::channels::ntfy::Ntfy;
use self::channels::telegram::Telegram;
use self::channels::{Channel, ChannelFailure, Message, RetryTiming};
pub(crate) use self::handle_replies::ReplyHandler;
use self::outbox::{Outbox, OutboxItem, TaskNotification};
use crate::blocking_calls::RunBlocking;
use crate::cursor_file::CursorFile;
use crate::live_config::LiveConfig;
use crate::log_errors::LogErrorExt;
use crate::queries::Queries;
use crate::state_reader::StateReader;
use crate::web::WebServer;

const PAIRING_TIME: Duration = Duration::from_secs(15 * 60);
/// A test waits out a rate limit that is no longer than this.
const LONGEST_TEST_PAUSE: Duration = Duration::from_secs(10);
const TEST_TEXT: &str = "This is a test. Notifications from inspan arrive here.";

#[derive(Clone)]
pub(crate) struct Notifier {
    state: StateReader,
    config: LiveConfig,
    environment: Arc<Environment>,
    queries: Queries,
    web: WebServer,
    problems: ChannelErrors,
    outbox: Outbox,
    /// Changes when a channel that has failed may work again.
    repairs: watch::Sender<()>,
}

impl Notifier {
    pub(crate) fn new(
        home: &Home,
        state: StateReader,
        config: LiveConfig,
        environment: Arc<Environment>,
        queries: Queries,
        web: WebServer,
        problems: ChannelErrors,
    ) -> Self {
        let outbox = Outbox::open(home.outbox());
        let repairs = watch::Sender::default();
        Self { state, config, environment, queries, web, problems, outbox, repairs }
    }

    /// `newest` is the last event that was stored before this daemon started.
    pub(crate) async fn run(self, cursor: CursorFile, newest: u64) {
        let deliveries = join_all(Channel::ALL.map(|channel| self.clone().deliver(channel)));
        tokio::join!(deliveries, self.follow_events(cursor, newest), self.send_briefs());
    }

    async fn follow_events(&self, cursor: CursorFile, newest: u64) {
        let mut worlds = self.state.subscribe();
        let mut seq = cursor.load().await.unwrap_or(newest).min(newest);
        cursor.save(seq).await;
        loop {
            let mut events = Vec::new();
            if worlds.borrow_and_update().counters.event > seq {
                let read = self.state.read_async(move |store| store.events(seq, None)).await;
                events = read.or_log("read the events to notify of").unwrap_or_default();
            }
            if events.is_empty() && worlds.changed().await.is_err() {
                return;
            }
            let mut items = Vec::new();
            for event in events {
                seq = event.seq;
                items.extend(self.notice(event).await.map(OutboxItem::Notice));
            }
            if !items.is_empty() {
                self.add_to_all(&items).await;
                cursor.save(seq).await;
            }
        }
    }

    async fn notice(&self, event: Event) -> Option<TaskNotification> {
        let question = match event.kind {
            EventKind::AskOpened { ask, kind, question } => Some((ask, kind, question)),
            EventKind::State { state: State::Done, .. } => None,
            _ => return None,
        };
        let task = self.state.task_async(event.task).await.or_log("read a task to notify of")?;
        let is_review = task.has_changes() && matches!(question, Some((_, AskKind::Approval, _)));
        let (state, reason, ask) = match question {
            // The import's report has already listed these.
            Some(_) if task.dormancy == ImportedTaskPauseState::Untouched => return None,
            Some((ask, _, question)) => (State::NeedsYou, question, Some(ask)),
            None if task.has_landed() => {
                (State::Done, format!("It landed on {}.", task.bases()), None)
            }
            None if task.is_lead() => {
                let world = self.state.world();
                let round = world.goal_of(&task).and_then(|goal| goal.round_of(task.id));
                let landed = round
                    .map(|round| format!("{} landed.", text::count(round.landed as usize, "task")));
                (State::Done, landed.unwrap_or("Its tasks have ended.".to_owned()), None)
            }
            None => (State::Done, "Nothing was landed.".to_owned(), None),
        };
        let title = text::subject(&task.spec.title);
        let reason = text::head(&text::one_line(&reason), 1_000);
        let what = if ask.is_some() { "needs you" } else { "is done" };
        let text = format!("Task {} ({title}) {what}: {reason}", task.id);
        let url = self.url_of_task(task.id, is_review);
        Some(TaskNotification { task: task.id, title, state, reason, ask, url, text })
    }

    /// The briefs that were missed while the daemon was down become one.
    async fn send_briefs(&self) {
        let mut edits = self.config.edits();
        loop {
            let times = &self.config.cached().notify.brief_at;
            let now = Timestamp::now();
            let checked = self.outbox.read(|contents| contents.briefs_checked);
            let start = (!times.is_empty()).then(|| checked.unwrap_or(now));
            if start != checked {
                self.outbox.update(|contents| contents.briefs_checked = start).await;
            }
            let zone = &self.state.world().policy.time_zone.clone();
            let next = start.and_then(|start| timing::next_of(times, start, zone));
            if next.is_some_and(|next| next <= now) {
                let since = self.outbox.read(|contents| contents.last_brief);
                let brief = self.brief(since).await.or_log("make the brief");
                self.add_to_all(&Vec::from_iter(brief.map(OutboxItem::Message))).await;
                self.outbox
                    .update(|contents| {
                        contents.briefs_checked = Some(now);
                        contents.last_brief = Some(now);
                    })
                    .await;
                continue;
            }
            tokio::select! {
                () = timing::sleep_towards(next) => {}
                // A time that has just been added does not count for the hours that have passed.
                _ = edits.changed() => if checked.is_some() {
                    self.outbox.update(|contents| contents.briefs_checked = None).await;
                }
            }
        }
    }

    async fn brief(&self, since: Option<Timestamp>) -> Result<Message, UserError> {
        let brief =
            self.queries.offload(move |queries| queries.brief(BriefQuery { since })).await?;
        let text = message_text::brief(&brief, &self.state.world().policy.time_zone);
        Ok(Message { url: self.web.url_of("/brief"), ..Message::plain(text) })
    }

    async fn add_to_all(&self, items: &[OutboxItem]) {
        let channels = self.channels(&self.config.cached().notify);
        if channels.is_empty() {
            return;
        }
        self.outbox
            .update(|contents| {
                for channel in channels {
                    items.iter().for_each(|item| contents.add(channel, item.clone()));
                }
            })
            .await;
    }

    fn channels(&self, notify: &NotifySettings) -> Vec<Channel> {
        Channel::ALL
            .into_iter()
            .filter(|channel| channel.is_on(notify, &self.environment))
            .collect()
    }

    /// The one Telegram chat that is written to and heard.
    fn chat(&self, notify: &NotifySettings) -> Option<i64> {
        notify.telegram_chat.or(self.outbox.read(|contents| contents.paired_chat))
    }

    fn url_of_task(&self, task: TaskId, is_review: bool) -> Option<String> {
        self.web.url_of(&format!("/tasks/{task}{}", if is_review { "/review" } else { "" }))
    }

    /// Sends a message through each channel now, whatever the hour.
    pub(crate) async fn test(&self) -> Result<Vec<ChannelTest>, UserError> {
        let config = self.config.offload(LiveConfig::require_valid).await?;
        let notify = &config.notify;
        let tests = self.channels(notify).into_iter().map(async |channel| {
            let result = self.test_channel(channel, notify).await;
            match &result {
                Ok(_) => self.problems.clear(channel, ChannelDirection::Sending),
                Err(failure) => {
                    self.problems.set(channel, ChannelDirection::Sending, &failure.error)
                }
            }
            ChannelTest {
                channel: channel.name().to_owned(),
                warning: result.as_ref().ok().copied().flatten().map(str::to_owned),
                error: result.err().map(|failure| failure.error),
            }
        });
        let tests = join_all(tests).await;
        self.repairs.send_replace(());
        Ok(tests)
    }

    /// Returns a warning, if there is one.
    async fn test_channel(
        &self,
        channel: Channel,
        notify: &NotifySettings,
    ) -> Result<Option<&'static str>, ChannelFailure> {
        let message = Message { url: self.web.url_of("/"), ..Message::plain(TEST_TEXT) };
        match self.send(channel, notify, &message).await {
            Err(ChannelFailure { retry: RetryTiming::After(pause), .. })
                if pause <= LONGEST_TEST_PAUSE =>
            {
                tokio::time::sleep(pause).await;
                self.send(channel, notify, &message).await?;
            }
            sent => sent?,
        }
        if channel != Channel::Ntfy {
            return Ok(None);
        }
        let topic = Ntfy::new(notify, &self.environment)?;
        if !topic.is_private() {
            return Ok(Some(
                "its messages have no buttons, because strangers could guess the topic and press them; choose a random name of 16 characters or more",
            ));
        }
        topic.try_button().await.map(|()| None)
    }

    /// The first private chat that sends the code is paired, in place of any other.
    pub(crate) async fn pair(&self) -> Result<Pairing, UserError> {
        let config = self.config.offload(LiveConfig::require_valid).await?;
        if config.notify.telegram_chat.is_some() {
            let remedy = "remove that setting to pair another";
            return Err(UserError::conflict("`telegram_chat` names the chat already", remedy));
        }
        let name =
            async { Telegram::new(&config.notify, &self.environment).await?.bot_name().await };
        let bot = name.await.map_err(|failure| failure.error)?;
        let code = random_token();
        let expires_at = Timestamp::now() + PAIRING_TIME;
        self.outbox.update(|contents| contents.pairing = Some((code.clone(), expires_at))).await;
        self.repairs.send_replace(());
        Ok(Pairing {
            url: format!("https://t.me/{bot}?start={code}"),
            bot,
            code: code.0,
            expires_at,
        })
    }
}
