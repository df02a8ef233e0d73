//! What the notifier keeps through a restart, in one file.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use inspan_core::task::State;
use inspan_core::{AskId, CommitId, RandomId, TaskId};
use inspan_protocol::view::AskView;
use inspan_sys::{IoContext, files, random_token};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, watch};

use super::channels::telegram::MessageKey;
use super::channels::{Channel, Message};
use crate::blocking_calls::RunBlocking;
use crate::log_errors::LogErrorExt;

/// The most that waits for one channel, and the most offers that are remembered.
const KEPT: usize = 1_000;

#[derive(Clone)]
pub(super) struct Outbox {
    contents: watch::Sender<OutboxState>,
    /// Locked while it is written, so that an older state never replaces a newer one.
    file: Arc<Mutex<PathBuf>>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct OutboxState {
    /// Oldest first.
    pub(super) waiting: BTreeMap<Channel, Vec<TimestampedOutboxItem>>,
    button_sets: Vec<ButtonSet>,
    /// The last message that was read on ntfy's topic for answers.
    pub(super) last_ntfy_answer: Option<String>,
    pub(super) paired_chat: Option<i64>,
    /// The code that pairs a chat, and when it expires.
    pub(super) pairing: Option<(RandomId, Timestamp)>,
    /// The times of `brief_at` up to this one have been dealt with.
    pub(super) briefs_checked: Option<Timestamp>,
    pub(super) last_brief: Option<Timestamp>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct TimestampedOutboxItem {
    pub(super) since: Timestamp,
    pub(super) item: OutboxItem,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum OutboxItem {
    /// Quiet hours hold it, and it may be sent together with others.
    Notice(TaskNotification),
    /// A person has asked for it, so it is sent at once and as it is.
    Message(Message),
}

/// A task needs a person, or is done. This is the JSON that commands and webhooks get.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct TaskNotification {
    pub(super) task: TaskId,
    pub(super) title: String,
    pub(super) state: State,
    pub(super) reason: String,
    pub(super) ask: Option<AskId>,
    pub(super) url: Option<String>,
    /// The whole notice, in one line.
    pub(super) text: String,
}

/// What the buttons of a message stand for. Only a message's readers know the code.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ButtonSet {
    pub(super) code: RandomId,
    pub(super) target: ButtonTarget,
    /// The Telegram messages that have it, which a person can reply to.
    messages: Vec<MessageKey>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ButtonTarget {
    /// There is a button for each of the choices.
    Ask { ask: AskKey, choices: Vec<String> },
    /// The one button sends each open ask.
    Inbox,
    /// There is a button for each repository.
    NewTask { prompt: String, repos: Vec<PathBuf> },
}

/// One ask at one commit. The id alone is not enough, because a restored store gives it out again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct AskKey {
    pub(super) task: TaskId,
    id: AskId,
    opened_at: Timestamp,
    heads: Vec<CommitId>,
}

impl AskKey {
    pub(super) fn of(ask: &AskView) -> Self {
        Self { task: ask.task, id: ask.id, opened_at: ask.opened_at, heads: ask.heads.clone() }
    }
}

impl Outbox {
    /// A file that is damaged counts as empty. The asks that it was about are still in the inbox.
    pub(super) fn open(file: PathBuf) -> Self {
        let text = std::fs::read(&file).ok();
        let contents =
            text.and_then(|text| serde_json::from_slice(&text).or_log("read the outbox"));
        Self {
            contents: watch::Sender::new(contents.unwrap_or_default()),
            file: Arc::new(Mutex::new(file)),
        }
    }

    pub(super) fn read<T>(&self, read: impl FnOnce(&OutboxState) -> T) -> T {
        read(&self.contents.borrow())
    }

    pub(super) fn changes(&self) -> watch::Receiver<OutboxState> {
        self.contents.subscribe()
    }

    /// If the file cannot be written, the change still holds until the daemon stops.
    pub(super) async fn update(&self, change: impl FnOnce(&mut OutboxState)) {
        self.contents.send_modify(change);
        let outbox = self.clone();
        // A caller that is cancelled must not release the lock during the write.
        let saving = tokio::spawn(async move {
            let file = outbox.file.lock().await;
            let text = outbox.read(serde_json::to_vec);
            file.offload(|file| Ok(files::replace(file, &text.at("write", file)?)?))
                .await
                .or_log("save the outbox");
        });
        saving.await.or_log("save the outbox");
    }

    pub(super) async fn send(&self, channel: Channel, messages: Vec<Message>) {
        let items = messages.into_iter().map(OutboxItem::Message);
        self.update(|contents| items.for_each(|item| contents.add(channel, item))).await;
    }

    pub(super) async fn remove(&self, channel: Channel, done: &[TimestampedOutboxItem]) {
        self.update(|contents| {
            contents.waiting.entry(channel).or_default().retain(|waiting| !done.contains(waiting));
        })
        .await;
    }

    /// Gives a message the code that its buttons need. That is stored before the message is sent.
    pub(super) async fn add_buttons(&self, message: Message, target: ButtonTarget) -> Message {
        // A message that is tried again keeps its code. A task can be added twice on purpose.
        let is_same = |button_set: &&ButtonSet| {
            button_set.target == target && !matches!(target, ButtonTarget::NewTask { .. })
        };
        let known = self.read(|contents| contents.button_sets.iter().find(is_same).cloned());
        if let Some(ButtonSet { code, .. }) = known {
            return Message { button_set: Some(code), ..message };
        }
        let code = RandomId(random_token().0 + &random_token().0);
        let button_set = ButtonSet { code: code.clone(), target, messages: Vec::new() };
        self.update(|contents| push_bounded(&mut contents.button_sets, button_set)).await;
        Message { button_set: Some(code), ..message }
    }
}

impl OutboxState {
    pub(super) fn add(&mut self, channel: Channel, item: OutboxItem) {
        let waiting = self.waiting.entry(channel).or_default();
        // After a crash, the last events are read again.
        let is_repeat =
            matches!(item, OutboxItem::Notice(_)) && waiting.iter().any(|other| other.item == item);
        if !is_repeat {
            push_bounded(waiting, TimestampedOutboxItem { since: Timestamp::now(), item });
        }
    }

    pub(super) fn button_set(&self, code: &RandomId) -> Option<ButtonSet> {
        self.button_sets.iter().find(|button_set| button_set.code == *code).cloned()
    }

    pub(super) fn offer_in(&self, message: MessageKey) -> Option<ButtonSet> {
        self.button_sets.iter().rfind(|button_set| button_set.messages.contains(&message)).cloned()
    }

    pub(super) fn record_message(&mut self, code: &RandomId, message: MessageKey) {
        if let Some(button_set) =
            self.button_sets.iter_mut().find(|button_set| button_set.code == *code)
        {
            push_bounded(&mut button_set.messages, message);
        }
    }
}

fn push_bounded<T>(items: &mut Vec<T>, item: T) {
    items.push(item);
    items.drain(..items.len().saturating_sub(KEPT));
}
