//! What passes between the terminal board and the code that does its I/O.

use std::path::PathBuf;

use inspan_core::event::Event;
use inspan_core::{RunId, ScheduleId, TaskId};
use inspan_protocol::api::{
    Action, Diff, LogItem, Report, ScheduleAction, ScheduleRequest, TaskRequest,
};
use inspan_protocol::api::{Brief, DiffQuery, ScheduleEdit};
use inspan_protocol::board::{AgentsAndLimits, Board, BoardQuery, NewTaskChoices};
use inspan_protocol::host::Cells;
use inspan_protocol::view::{ScheduleView, TaskView};

/// Data that the board needs, and that must be kept up to date.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subscription {
    Board(BoardQuery),
    Task(TaskId),
    /// A form fetches its task again, even if the screen under it has that.
    TaskToEdit(TaskId),
    Timeline(TaskId),
    /// Fetched once, so that it does not change while it is being read. A new number fetches it
    /// again.
    Diff(TaskId, DiffQuery, u32),
    Brief,
    /// The log of one run, or of all. A new number starts it again.
    Log(TaskId, Option<RunId>, u32),
    Terminal(TaskId),
    Schedules,
    Capacity,
    Report,
    /// The options for the form, including the flows of this repository.
    Catalog(Option<PathBuf>),
}

#[derive(Clone, Debug)]
pub enum FetchedData {
    Board(Board),
    Task(Box<TaskView>),
    Timeline(Vec<Event>),
    Diff(Box<Diff>),
    Brief(Box<Brief>),
    Log(LogItem),
    Terminal(Cells),
    Schedules(Vec<ScheduleView>),
    Capacity(AgentsAndLimits),
    Report(Box<Report>),
    Catalog(NewTaskChoices),
}

#[derive(Clone, Debug)]
pub enum IoAction {
    /// The response must be passed to [`super::App::on_response`].
    Request(Box<ApiRequest>),
    /// Hand the terminal to another program until that exits.
    Launch(ExternalProgram, TaskId),
    Suspend,
    Quit,
}

/// An API request. Paths in it are still as the user typed them.
#[derive(Clone, Debug)]
pub enum ApiRequest {
    Act(Action),
    Add(TaskRequest),
    Edit(TaskId, TaskRequest),
    AddLead(TaskRequest),
    AddSchedule(ScheduleRequest),
    EditSchedule(ScheduleId, ScheduleEdit),
    /// Starts the preview of a task, or stops it.
    Preview(TaskId, bool),
    Schedule(ScheduleId, ScheduleAction),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExternalProgram {
    Attach,
    Takeover,
    Shell,
    Editor,
}
