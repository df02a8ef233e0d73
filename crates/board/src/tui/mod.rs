//! The terminal board, without its I/O.
//!
//! An [`App`] says what it [`Want`]s to be shown. Its driver keeps those current and hands them in as
//! [`Data`], passes on the keyboard and the mouse, and carries out the [`Effect`]s that come back.

mod agents;
mod app;
mod ask;
mod canvas;
mod field;
mod form;
mod help;
mod home;
mod key;
mod panes;
mod prompt;
mod review;
mod schedules;
mod screen;
mod steady;
mod task;
mod transcript;
mod verbs;

use std::path::PathBuf;

use inspan_core::{Event, RunId, TaskId};
use inspan_protocol::api::{
    Action, Diff, LogItem, Report, ScheduleRequest, ScheduleVerb, TaskRequest,
};
use inspan_protocol::board::{Board, BoardQuery, Capacity, Catalog};
use inspan_protocol::host::Cells;
use inspan_protocol::view::{ScheduleView, TaskView};

pub use self::app::App;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Want {
    Board(BoardQuery),
    Task(TaskId),
    Timeline(TaskId),
    /// Read once, so that it does not change under its reader. Another number reads it again.
    Diff(TaskId, u32),
    /// Of one run, or of all. Another number starts it again.
    Log(TaskId, Option<RunId>, u32),
    Terminal(TaskId),
    Schedules,
    Capacity,
    Report,
    /// With the flows of this repository.
    Catalog(Option<PathBuf>),
}

#[derive(Clone, Debug)]
pub enum Data {
    Board(Board),
    Task(Box<TaskView>),
    Timeline(Vec<Event>),
    Diff(Diff),
    Log(LogItem),
    Terminal(Cells),
    Schedules(Vec<ScheduleView>),
    Capacity(Capacity),
    Report(Box<Report>),
    Catalog(Catalog),
}

#[derive(Clone, Debug)]
pub enum Effect {
    /// Its outcome must be given to [`App::answered`].
    Request(Box<Request>),
    /// Give the terminal to another program, until that ends.
    Launch(Program, TaskId),
    Suspend,
    Quit,
}

/// Paths in it are as they were typed.
#[derive(Clone, Debug)]
pub enum Request {
    Act(Action),
    Add(TaskRequest),
    Edit(TaskId, TaskRequest),
    AddSchedule(ScheduleRequest),
    Schedule(inspan_core::ScheduleId, ScheduleVerb),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Attach,
    Takeover,
    Shell,
    Editor,
}
