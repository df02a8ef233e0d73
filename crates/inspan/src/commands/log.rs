//! `log` and `events`.

use inspan_core::event::{Event, EventKind};
use inspan_core::{TaskId, UserError};
use inspan_protocol::api::{EventsQuery, LogItem, LogQuery};
use inspan_protocol::view::TaskView;

use crate::args::EventsArgs;
use crate::client::{Stream, url};
use crate::printer::{BOLD, DIM, paint};
use crate::render::log::{LogFormatter, describe_event};
use crate::{Context, Exit, ExitResult};

/// Reads a task's log, and resumes at the same position if the daemon restarts.
pub(super) struct LogFollower<'a> {
    cx: &'a Context,
    id: TaskId,
    stream: Stream<'a>,
    query: LogQuery,
    transcript: LogFormatter,
    last_ask: Option<inspan_core::AskId>,
}

impl<'a> LogFollower<'a> {
    pub(super) fn new(id: TaskId, follow: bool, cx: &'a Context) -> Self {
        let query = LogQuery { follow, ..LogQuery::default() };
        Self {
            cx,
            id,
            stream: cx.client.stream(),
            query,
            transcript: LogFormatter::default(),
            last_ask: None,
        }
    }

    pub(super) async fn next(&mut self) -> Result<Option<LogItem>, UserError> {
        let item =
            self.stream.next(|| url(&format!("/v1/tasks/{}/log", self.id), &self.query)).await?;
        if let Some(item) = &item {
            self.query.pass(item);
        }
        if let Some(LogItem::Task(Event { kind: EventKind::AskOpened { ask, .. }, .. })) = item {
            self.last_ask = Some(ask);
        }
        Ok(item)
    }

    /// Whether the log has been read up to the task's first open ask, if it has one.
    pub(super) fn has_reached(&self, task: &TaskView) -> bool {
        task.asks.first().is_none_or(|ask| Some(ask.id) <= self.last_ask)
    }

    pub(super) fn print(&mut self, item: &LogItem) {
        if self.cx.out.json {
            self.cx.out.json_only(item);
        } else {
            self.cx.out.write(&self.transcript.item(item));
        }
    }

    pub(super) fn end_line(&mut self) {
        self.cx.out.write(&self.transcript.end_line());
    }
}

pub(super) async fn log(id: TaskId, follow: bool, cx: &Context) -> ExitResult {
    let mut log = LogFollower::new(id, follow, cx);
    let mut is_empty = true;
    while let Some(item) = log.next().await? {
        log.print(&item);
        is_empty = false;
    }
    log.end_line();
    if is_empty {
        cx.out.info(format!("Its log is older than `history_retention`. See `inspan show {id}`."));
    }
    Ok(Exit::Success)
}

pub(super) async fn events(
    EventsArgs { follow, task, after }: EventsArgs,
    cx: &Context,
) -> ExitResult {
    let mut stream = cx.client.stream();
    let mut query = EventsQuery { after, task, follow };
    while let Some(event) = stream.next::<Event>(|| url("/v1/events", &query)).await? {
        query.after = event.seq;
        cx.out.data(&event, |event| {
            let task = paint(BOLD, format!("task {:<3}", event.task));
            format!(
                "{}  {task} {}",
                paint(DIM, event.at.strftime("%F %TZ")),
                describe_event(&event.kind, "")
            )
        });
    }
    Ok(Exit::Success)
}
