//! `inspan` with no command: the I/O of the terminal board. Its screens are in `inspan_board::tui`.

mod external_programs;
mod fetch_data;
mod terminal_setup;
mod unsent_text_file;

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use crossterm::event::EventStream;
use futures_util::StreamExt;
use hyper::Method;
use inspan_board::tui::{ApiRequest, App, IoAction};
use inspan_core::{TaskId, UserError};
use inspan_protocol::api::LeadRequest;
use inspan_protocol::api::{Action, ActionResult, DaemonStatus, ScheduleResult, TaskRequest};
use inspan_protocol::preview::Preview;
use inspan_sys::files;
use jiff::tz::TimeZone;
use tokio::signal::unix::SignalKind;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Instant, sleep_until};

use self::fetch_data::{BoardUpdate, Subscriptions};
use self::terminal_setup::TerminalGuard;
use self::unsent_text_file::UnsentTextFile;
use crate::client::Client;
use crate::signals::Signals;
use crate::{Context, Exit, ExitResult, printer};

/// The minimum time between two draws.
const MIN_FRAME_TIME: Duration = Duration::from_millis(25);
/// With no updates, the board is redrawn this often to refresh the ages.
const TICK: Duration = Duration::from_secs(1);
/// The interval while the answer keys of a new ask are about to be enabled.
const FAST_TICK: Duration = Duration::from_millis(100);

pub(crate) fn has_terminal() -> bool {
    printer::is_interactive() && std::env::var_os("TERM").is_none_or(|value| value != "dumb")
}

pub(crate) async fn board(cx: &Context) -> ExitResult {
    let current_repo = match cx.repo(None) {
        Ok((repo, _)) if cx.client.ssh.is_none() => Some(repo.path),
        _ => None,
    };
    open(&cx.client, current_repo).await
}

/// `current_repo` is the default repository of a new task.
pub(crate) async fn open(client: &Client, current_repo: Option<PathBuf>) -> ExitResult {
    // Connect first, so that a failure to start the daemon is printed on the normal screen.
    client.get::<DaemonStatus>("/v1/daemon").await?;
    let has_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let app = App::new(TimeZone::system(), has_colour, current_repo);
    LocalSet::new().run_until(run(app, Rc::new(client.for_board()))).await
}

async fn run(mut app: App, client: Rc<Client>) -> ExitResult {
    // The board reads Ctrl-C as a key. As a signal it was meant for a program that had the terminal,
    // and may arrive after that program has ended.
    let _discarded = Signals::watch([SignalKind::interrupt(), SignalKind::quit()])?;
    let mut stop_signals = Signals::watch([SignalKind::terminate(), SignalKind::hangup()])?;
    let mut feeds = Subscriptions::start(Rc::clone(&client));
    let (mut unsent_file, unsent) = UnsentTextFile::open(&client);
    app.unsent = unsent;
    let mut screen = TerminalGuard::enter()?;
    let mut events = EventStream::new();
    let mut drawn = Instant::now() - MIN_FRAME_TIME;
    let mut is_stale = true;
    loop {
        feeds.set_subscriptions(app.subscriptions());
        let pause = if app.is_waiting() { FAST_TICK } else { TICK };
        let effect = tokio::select! {
            biased;
            () = sleep_until(drawn + if is_stale { MIN_FRAME_TIME } else { pause }) => {
                screen.draw(&mut app)?;
                drawn = Instant::now();
                is_stale = false;
                continue;
            }
            () = stop_signals.recv() => Some(IoAction::Quit),
            event = events.next() => match event {
                Some(Ok(event)) => app.event(&event),
                _ => Some(IoAction::Quit),
            },
            update = feeds.next() => {
                match update {
                    BoardUpdate::Data(subscription, data) => app.on_data(&subscription, *data),
                    BoardUpdate::OpenAsks(count) => app.set_open_asks(count),
                    BoardUpdate::Answer(answer) => {
                        app.show_warnings(answer.as_ref().map_or(&[], |(_, warnings)| warnings));
                        app.on_response(answer.map(|(task, _)| task));
                        feeds.fetch_again();
                    }
                }
                None
            }
        };
        unsent_file.save(&app.unsent);
        is_stale = true;
        match effect {
            None => {}
            Some(IoAction::Quit) => return Ok(Exit::Success),
            Some(IoAction::Request(request)) => {
                let client = Rc::clone(&client);
                let update = feeds.sender();
                spawn_local(async move {
                    update.send(BoardUpdate::Answer(send(*request, &client).await)).await
                });
            }
            Some(effect) => {
                // The event stream would read the keys that are meant for the other program.
                drop(events);
                drop(screen);
                if let IoAction::Launch(program, task) = effect {
                    if let Err(error) = external_programs::launch(program, task, &client).await {
                        app.show_error(&error);
                    }
                } else {
                    external_programs::suspend();
                }
                screen = TerminalGuard::enter()?;
                events = EventStream::new();
            }
        }
    }
}

/// Sends a request, and returns the task that it affected and any warnings.
async fn send(
    request: ApiRequest,
    client: &Client,
) -> Result<(Option<TaskId>, Vec<String>), UserError> {
    let acted: ActionResult = match request {
        ApiRequest::Act(Action::Retry { tasks, fresh, .. }) => {
            let environment = client.task_environment();
            client.act(Action::Retry { tasks, fresh, environment }).await?
        }
        ApiRequest::Act(action) => client.act(action).await?,
        ApiRequest::Add(task) => {
            client.post("/v1/tasks", resolve_paths(task, client).await?).await?
        }
        ApiRequest::Edit(id, task) => {
            let task = resolve_paths(task, client).await?;
            client.send(Method::PATCH, &format!("/v1/tasks/{id}"), task).await?
        }
        ApiRequest::AddSchedule(mut schedule) => {
            schedule.task = resolve_paths(schedule.task, client).await?;
            let added: ScheduleResult = client.post("/v1/schedules", schedule).await?;
            return Ok((None, added.warnings));
        }
        ApiRequest::EditSchedule(id, mut edit) => {
            edit.task = resolve_paths(edit.task, client).await?;
            let edited: ScheduleResult =
                client.send(Method::PATCH, &format!("/v1/schedules/{id}"), edit).await?;
            return Ok((None, edited.warnings));
        }
        ApiRequest::Schedule(id, verb) => {
            let _: ScheduleResult = client.post(&verb.route(id), ()).await?;
            return Ok((None, Vec::new()));
        }
        ApiRequest::AddLead(task) => {
            let task = resolve_paths(task, client).await?;
            client.post("/v1/leads", LeadRequest { task, answers_permissions: false }).await?
        }
        ApiRequest::Preview(id, starts) => {
            let route = format!("/v1/tasks/{id}/preview{}", if starts { "" } else { "/stop" });
            let _: Option<Preview> = client.post(&route, ()).await?;
            return Ok((None, Vec::new()));
        }
    };
    Ok((acted.tasks.first().map(|task| task.row.id), acted.warnings))
}

/// Adds this shell's environment to a request, and resolves its paths as the shell would.
async fn resolve_paths(mut task: TaskRequest, client: &Client) -> Result<TaskRequest, UserError> {
    // With --host, the repositories are on the other machine.
    let local_repos = if client.ssh.is_none() { &mut task.repos[..] } else { &mut [] };
    for path in local_repos.iter_mut().chain(&mut task.attachments) {
        *path = files::under_home(path, client.environment.path("HOME"));
    }
    Ok(TaskRequest { environment: client.task_environment(), ..client.resolve_paths(task).await? })
}
