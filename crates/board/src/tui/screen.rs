//! The trait that every screen implements, and what a screen can ask the app to do.

use inspan_core::TaskId;
use inspan_protocol::api::Action;
use inspan_protocol::view::ScheduleView;
use ratatui::crossterm::event::Event;
use ratatui::layout::Rect;

use crate::tui::canvas::{Canvas, ClickTarget};
use crate::tui::key_event::{Key, KeyHint};

use crate::tui::accidental_answer_guard::DisplayedQuestion;
use crate::tui::{ApiRequest, FetchedData, IoAction, Subscription};

/// A full screen, or a dialog on top of one.
pub(crate) trait Screen {
    fn key(&mut self, key: Key) -> EventResult;
    fn draw(&mut self, canvas: &mut Canvas, area: Rect);
    /// The hints for the footer, the most useful first.
    fn hints(&self) -> Vec<KeyHint>;

    fn subscriptions(&self) -> Vec<Subscription> {
        Vec::new()
    }

    fn on_data(&mut self, _: FetchedData) {}

    fn click(&mut self, _: ClickTarget) -> EventResult {
        EventResult::Handled
    }

    /// Returns whether a text field consumed the event. If not, `key` gets it.
    fn on_text_input(&mut self, _: &Event) -> bool {
        false
    }

    /// Receives the text of a dialog that closed with [`EventResult::CloseWithText`].
    fn on_dialog_text(&mut self, _: String) -> EventResult {
        EventResult::Handled
    }

    /// Called when a request from this screen has succeeded, with the task that it affected.
    fn on_success(&mut self, _: &ApiRequest, _: Option<TaskId>) -> EventResult {
        EventResult::Handled
    }

    /// What a single key press would answer right now.
    fn decision(&self) -> Option<DisplayedQuestion> {
        None
    }

    /// Whether closing the screen would lose text that the user typed.
    fn has_unsent_text(&self) -> bool {
        false
    }

    /// The key under which its unsent text is kept, and that text if there is any.
    fn draft(&self) -> Option<(String, Option<String>)> {
        None
    }

    /// Takes back the text that [`Self::draft`] gave.
    fn restore(&mut self, _: &str) {}

    /// Whether it covers only part of the screen under it.
    fn is_overlay(&self) -> bool {
        false
    }
}

/// What the app should do after a screen has handled an event.
pub(crate) enum EventResult {
    Handled,
    /// The screen did not handle the key.
    Unhandled,
    Effect(IoAction),
    Open(Box<dyn Screen>),
    /// Closes this screen, and forgets its draft.
    Close,
    /// Closes this screen, and keeps its draft.
    Leave,
    /// Closes this dialog and the screen under it.
    CloseTwo,
    Replace(Box<dyn Screen>),
    /// Closes this dialog, and passes its text to the screen under it.
    CloseWithText(String),
    NewTask,
    EditTask(TaskId),
    NewSchedule,
    EditSchedule(Box<ScheduleView>),
    /// Shows a notice above the footer.
    Notice(String),
}

impl EventResult {
    pub(crate) fn request(request: ApiRequest) -> Self {
        Self::Effect(IoAction::Request(Box::new(request)))
    }

    pub(crate) fn act(action: Action) -> Self {
        Self::request(ApiRequest::Act(action))
    }

    pub(crate) fn open(screen: impl Screen + 'static) -> Self {
        Self::Open(Box::new(screen))
    }

    pub(crate) fn or_else(self, other: impl FnOnce() -> Self) -> Self {
        if matches!(self, Self::Unhandled) { other() } else { self }
    }
}
