//! What every screen has in common, and what it can ask of the board.

use inspan_core::TaskId;
use inspan_protocol::api::Action;
use ratatui::crossterm::event::Event;
use ratatui::layout::Rect;

use crate::tui::canvas::{Canvas, Target};
use crate::tui::key::{Hint, Key};
use crate::tui::prompt::{Confirm, Prompt};
use crate::tui::steady::Decision;
use crate::tui::{Data, Effect, Request, Want};

/// A screen, or something that lies over one.
pub(crate) trait Screen {
    fn key(&mut self, key: Key) -> Next;
    fn draw(&mut self, canvas: &mut Canvas, area: Rect);
    /// The most useful first.
    fn hints(&self) -> Vec<Hint>;

    fn wants(&self) -> Vec<Want> {
        Vec::new()
    }

    fn take(&mut self, _: Data) {}

    fn click(&mut self, _: Target) -> Next {
        Next::Stay
    }

    /// Whether a field has taken the event as text. It is offered to `key` if not.
    fn typed(&mut self, _: &Event) -> bool {
        false
    }

    /// What was written in a prompt that this screen opened with [`Next::Write`].
    fn written(&mut self, _: String) -> Next {
        Next::Stay
    }

    /// A request that was made while it was up has been granted, and was about this task.
    fn granted(&mut self, _: &Request, _: Option<TaskId>) -> Next {
        Next::Stay
    }

    /// What one key would decide just now.
    fn decision(&self) -> Option<Decision> {
        None
    }

    /// Whether closing it would lose something that was written.
    fn has_unsent_words(&self) -> bool {
        false
    }

    /// Whether it covers only part of the screen under it.
    fn is_overlay(&self) -> bool {
        false
    }
}

/// What a screen makes of a key.
pub(crate) enum Next {
    Stay,
    /// The key means nothing to it.
    Pass,
    Do(Effect),
    Open(Box<dyn Screen>),
    Close,
    /// Closes, and so does the screen under it.
    Leave,
    Replace(Box<dyn Screen>),
    /// Closes, and gives the text to the screen under it.
    Write(String),
    NewTask,
    NewSchedule,
    Say(String),
}

impl Next {
    pub(crate) fn request(request: Request) -> Self {
        Self::Do(Effect::Request(Box::new(request)))
    }

    pub(crate) fn act(action: Action) -> Self {
        Self::request(Request::Act(action))
    }

    pub(crate) fn open(screen: impl Screen + 'static) -> Self {
        Self::Open(Box::new(screen))
    }

    pub(crate) fn confirm(question: String, request: Request) -> Self {
        Self::open(Confirm::new(question, move || Self::request(request.clone())))
    }

    /// Closes the screen, if the answer is yes.
    pub(crate) fn confirm_leaving(question: &str) -> Self {
        Self::open(Confirm::new(question.to_owned(), || Self::Leave))
    }

    /// Asks for words, and makes a request of them.
    pub(crate) fn prompt(
        title: String,
        action: impl Fn(String) -> Option<Action> + 'static,
    ) -> Self {
        Self::open(Prompt::new(title, "", move |text| action(text).map_or(Next::Stay, Next::act)))
    }

    pub(crate) fn or_else(self, other: impl FnOnce() -> Self) -> Self {
        if matches!(self, Self::Pass) { other() } else { self }
    }
}
