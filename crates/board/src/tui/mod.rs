//! The terminal board, without its I/O.
//!
//! An [`App`] lists the [`Subscription`]s that it needs. The caller fetches those and passes in the
//! [`FetchedData`], passes in keyboard and mouse events, and carries out the [`Effect`]s that come back.

mod agents;
mod app;
mod ask;
mod brief;
mod canvas;
mod decision_guard;
mod dialog;
mod drafts;
mod form;
mod help;
mod home;
mod key;
mod messages;
mod schedules;
mod screen;
mod task;
mod task_keys;
mod text_field;

pub use self::app::App;
pub use self::drafts::Drafts;
pub use self::messages::{Effect, ExternalProgram, FetchedData, Request, Subscription};
