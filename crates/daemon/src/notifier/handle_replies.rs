//! Acting on a button, a reply or a command from a person's phone.

use std::path::PathBuf;

use inspan_board::RepoNames;
use inspan_core::trace::Actor;
use inspan_core::{UserError, text};
use inspan_protocol::api::{Action, TaskRequest};
use inspan_protocol::view::AskView;
use inspan_sys::random_token;

use super::channels::{Channel, Message};
use super::outbox::{AskKey, ButtonSet, ButtonTarget};
use super::{Notifier, message_text};
use crate::blocking_calls::RunBlocking;
use crate::cleanup::Cleaner;
use crate::engine::EngineHandle;
use crate::intake::Intake;
use crate::queries::inbox;
use crate::request_context::RequestContext;

/// How many asks are sent for one request, and how many repositories are offered.
const ASKS_SHOWN: usize = 10;
const REPOS_OFFERED: usize = 8;

/// Replies that only agree, and so are not sent on as a note. The empty one stands for a reply with no
/// letters, such as a thumbs-up.
const AGREEMENTS: [&str; 9] =
    ["", "allowed", "approved", "lgtm", "looks good", "ok", "okay", "y", "yes"];

const HELP: &str = "/brief says what has happened, and what waits.
/inbox sends each open ask, with its buttons.
/add, followed by a prompt, adds a task.

To answer an ask in words, reply to its message.";

/// Each method returns the messages to send back.
#[derive(Clone)]
pub(crate) struct ReplyHandler {
    pub(crate) notifier: Notifier,
    pub(crate) intake: Intake,
    pub(crate) engine: EngineHandle,
    pub(crate) cleaner: Cleaner,
}

type ReplyResult = Result<Vec<Message>, UserError>;

pub(super) fn say(text: impl Into<String>) -> ReplyResult {
    Ok(vec![Message::plain(text)])
}

impl ReplyHandler {
    pub(super) async fn press(
        &self,
        channel: Channel,
        button_set: ButtonSet,
        button: usize,
    ) -> ReplyResult {
        let unknown = || UserError::bad_input("there is no such button", "use a newer message");
        match button_set.target {
            ButtonTarget::Inbox => self.open_asks(channel).await,
            ButtonTarget::Ask { ask, choices } => {
                let choice = choices.get(button).ok_or_else(unknown)?;
                self.answer(&self.open_ask(&ask)?, choice, None).await
            }
            ButtonTarget::NewTask { prompt, repos } => {
                let repo = repos.get(button).ok_or_else(unknown)?;
                self.add(prompt, repo.clone(), button_set.code.0).await
            }
        }
    }

    /// `button_set` is that of the message which was replied to.
    pub(super) async fn reply(&self, button_set: Option<ButtonSet>, words: &str) -> ReplyResult {
        let Some(ButtonSet { target: ButtonTarget::Ask { ask, .. }, .. }) = button_set else {
            return say("That message is not one ask, so nothing was done. /inbox sends each.");
        };
        let ask = self.open_ask(&ask)?;
        if ask.takes_text {
            return self.answer(&ask, words, None).await;
        }
        // Someone who replies "approve" does not mean to send the work back with that note.
        let bare = words.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
        let is_choice = ask.choices.contains(&bare) || AGREEMENTS.contains(&bare.as_str());
        match message_text::choice_for_reply(&ask).filter(|_| !is_choice) {
            Some(choice) => self.answer(&ask, choice.as_str(), Some(words.to_owned())).await,
            None => say("Nothing was done. Press one of that message's buttons."),
        }
    }

    /// `key` is the same if the command is heard again after a crash.
    pub(super) async fn command(&self, line: &str, key: String) -> ReplyResult {
        let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        // A client may add the bot's name: `/brief@my_bot`.
        match name.split('@').next().unwrap_or_default().to_lowercase().as_str() {
            "/brief" => Ok(vec![self.notifier.brief(None).await?]),
            "/inbox" => self.open_asks(Channel::Telegram).await,
            "/add" if !rest.trim().is_empty() => self.new_task(rest.trim().to_owned(), key).await,
            _ => say(HELP),
        }
    }

    fn open_ask(&self, key: &AskKey) -> Result<AskView, UserError> {
        inbox(&self.notifier.state.world()).find(|ask| AskKey::of(ask) == *key).ok_or_else(|| {
            UserError::conflict(
                format!("that message about task {} is out of date", key.task),
                "its ask has been answered, or the work has changed",
            )
        })
    }

    async fn open_asks(&self, channel: Channel) -> ReplyResult {
        let asks: Vec<AskView> = inbox(&self.notifier.state.world()).collect();
        if asks.is_empty() {
            return say("Nothing waits for you.");
        }
        let mut messages = Vec::new();
        for ask in asks.iter().take(ASKS_SHOWN) {
            messages.push(self.notifier.ask_message(channel, ask, &[]).await);
        }
        if asks.len() > ASKS_SHOWN {
            let text = format!("{} more wait. Answer these first.", asks.len() - ASKS_SHOWN);
            let rest =
                Message { buttons: vec!["Show the next".to_owned()], ..Message::plain(text) };
            messages.push(self.notifier.outbox.add_buttons(rest, ButtonTarget::Inbox).await);
        }
        Ok(messages)
    }

    async fn answer(&self, ask: &AskView, choice: &str, note: Option<String>) -> ReplyResult {
        let with_note = if note.is_some() { ", with your note" } else { "" };
        let action = Action::Answer { ask: ask.id, choice: choice.to_owned(), note };
        let (command, _) =
            self.intake.offload(|intake| intake.command_for(Actor::Person, action)).await?;
        RequestContext::internal("answer", Actor::Person).submit(&self.engine, command).await?;
        let title = text::subject(&ask.title);
        say(format!(
            "Task {} ({title}): you answered `{}`{with_note}.",
            ask.task,
            text::subject(choice)
        ))
    }

    async fn new_task(&self, prompt: String, key: String) -> ReplyResult {
        let mut repos = self.notifier.state.read_async(|store| store.recent_repos()).await?;
        repos.retain(|path| path.exists());
        repos.truncate(REPOS_OFFERED);
        match &repos[..] {
            [] => say("No repository is known yet. Add its first task with `inspan add`."),
            [only] => self.add(prompt, only.clone(), key).await,
            _ => {
                let names: RepoNames = repos.iter().collect();
                let message = Message {
                    buttons: message_text::labels(&Vec::from_iter(
                        repos.iter().map(|repo| names.name(repo)),
                    )),
                    ..Message::plain(format!(
                        "Which repository is it for? {}",
                        text::subject(&prompt)
                    ))
                };
                let target = ButtonTarget::NewTask { prompt, repos };
                Ok(vec![self.notifier.outbox.add_buttons(message, target).await])
            }
        }
    }

    /// Adds one task for `key`, however often it is called.
    async fn add(&self, prompt: String, repo: PathBuf, key: String) -> ReplyResult {
        let call = RequestContext::internal("add", Actor::Person).once(format!("telegram-{key}"));
        if let Some(earlier) = call.earlier_reply(&self.notifier.state).await? {
            return say(format!("It was added already, as task {}.", text::ids(earlier.tasks)));
        }
        let place = repo.display().to_string();
        let request =
            TaskRequest { prompt: Some(prompt), repos: vec![repo], ..TaskRequest::default() };
        let token = random_token();
        let adding = async {
            let token = token.clone();
            let prepared = self.intake.offload(move |intake| {
                intake.record_presence(Actor::Person);
                intake.add(Actor::Person, &token, request)
            });
            let prepared = prepared.await?;
            let reply = call.submit(&self.engine, prepared.command).await?;
            let added = format!("Added task {} in {place}.", text::ids(reply.tasks));
            say(text::join([added].into_iter().chain(prepared.warnings), "\n"))
        };
        let added = adding.await;
        self.cleaner.remove_unowned(vec![token]).await.and(added)
    }
}
