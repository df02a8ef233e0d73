//! The terminal board, without its I/O.
//!
//! An [`App`] lists the [`Subscription`]s that it needs. The caller fetches those and passes in the
//! [`FetchedData`], passes in keyboard and mouse events, and carries out the [`IoAction`]s that come back.

mod accidental_answer_guard;
mod agents_screen;
mod app;
mod ask_panel;
mod brief_screen;
mod canvas;
mod dialog;
mod form;
mod help;
mod home;
mod io_messages;
mod key_event;
mod schedules;
mod screen;
mod task;
mod task_shortcuts;
mod text_field;
mod unsent_text;

pub use self::app::App;
pub use self::io_messages::{ApiRequest, ExternalProgram, FetchedData, IoAction, Subscription};
pub use self::unsent_text::UnsentText;
