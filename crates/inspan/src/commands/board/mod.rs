//! `inspan` alone: the terminal board's I/O. What it shows and does is in `inspan_board::tui`.

mod feeds;
mod launch;
mod screen;

use std::io::{IsTerminal, stdin, stdout};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use crossterm::event::EventStream;
use futures_util::StreamExt;
use hyper::Method;
use inspan_board::tui::{App, Effect, Request};
use inspan_core::{Refusal, TaskId};
use inspan_protocol::api::{Acted, Action, DaemonStatus, Scheduled, TaskRequest};
use inspan_sys::{At, files};
use jiff::tz::TimeZone;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Instant, sleep_until};

use self::feeds::{Feeds, News};
use self::screen::Screen;
use crate::client::Client;
use crate::{Context, Exit, Outcome};

/// However fast news comes, the screen is drawn no more often than this.
const FRAME: Duration = Duration::from_millis(25);
/// With no news, it is drawn only for the ages to move on.
const TICK: Duration = Duration::from_secs(1);
/// While the keys that answer a new ask are about to come into use.
const WAITING_TICK: Duration = Duration::from_millis(100);

pub(crate) fn has_terminal() -> bool {
    stdin().is_terminal()
        && stdout().is_terminal()
        && std::env::var_os("TERM").is_none_or(|it| it != "dumb")
}

pub(crate) async fn board(cx: &Context) -> Outcome {
    let here = cx.repo(None).ok().filter(|_| cx.client.ssh.is_none()).map(|(repo, _)| repo.path);
    open(&cx.client, here).await
}

/// `here` is the repository that a new task starts with.
pub(crate) async fn open(client: &Client, here: Option<PathBuf>) -> Outcome {
    // A daemon that cannot start is told of on the ordinary screen.
    client.get::<DaemonStatus>("/v1/daemon").await?;
    let has_colour = std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty());
    let app = App::new(TimeZone::system(), has_colour, here);
    LocalSet::new().run_until(run(app, Rc::new(client.for_board()))).await
}

async fn run(mut app: App, client: Rc<Client>) -> Outcome {
    let watch = |kind| signal(kind).at("handle signals in", "the board");
    let (mut terminated, mut hung_up) =
        (watch(SignalKind::terminate())?, watch(SignalKind::hangup())?);
    let (mut interrupted, mut quit) = (watch(SignalKind::interrupt())?, watch(SignalKind::quit())?);
    let mut feeds = Feeds::start(Rc::clone(&client));
    let (mut screen, mut events) = (Screen::enter()?, EventStream::new());
    let (mut drawn, mut is_stale) = (Instant::now() - FRAME, true);
    loop {
        feeds.keep(app.subscriptions());
        let pause = if app.is_waiting() { WAITING_TICK } else { TICK };
        let effect = tokio::select! {
            biased;
            () = sleep_until(drawn + if is_stale { FRAME } else { pause }) => {
                screen.draw(&mut app)?;
                (drawn, is_stale) = (Instant::now(), false);
                continue;
            }
            _ = terminated.recv() => Some(Effect::Quit),
            _ = hung_up.recv() => Some(Effect::Quit),
            _ = interrupted.recv() => Some(Effect::Quit),
            _ = quit.recv() => Some(Effect::Quit),
            event = events.next() => match event {
                Some(Ok(event)) => app.event(&event),
                _ => Some(Effect::Quit),
            },
            news = feeds.next() => {
                match news {
                    News::Data(want, data) => app.on_data(&want, *data),
                    News::OpenAsks(count) => app.set_open_asks(count),
                    News::Answer(answer) => app.on_response(answer),
                }
                None
            }
        };
        is_stale = true;
        match effect {
            None => {}
            Some(Effect::Quit) => return Ok(Exit::Success),
            Some(Effect::Request(request)) => {
                let (client, news) = (Rc::clone(&client), feeds.sender());
                spawn_local(
                    async move { news.send(News::Answer(send(*request, &client).await)).await },
                );
            }
            Some(away) => {
                // Its reader would take the other program's keys.
                drop((events, screen));
                match away {
                    Effect::Launch(program, task) => launch::launch(program, task, &client)
                        .await
                        .unwrap_or_else(|it| app.show_error(&it)),
                    _ => launch::suspend(),
                }
                // These were typed at the other program.
                (interrupted, quit) = (watch(SignalKind::interrupt())?, watch(SignalKind::quit())?);
                (screen, events) = (Screen::enter()?, EventStream::new());
            }
        }
    }
}

/// Returns the task that it was about.
async fn send(request: Request, client: &Client) -> Result<Option<TaskId>, Refusal> {
    let acted: Acted = match request {
        Request::Act(Action::Retry { tasks, fresh, .. }) => {
            let environment = client.environment_to_give();
            client.act(Action::Retry { tasks, fresh, environment }).await?
        }
        Request::Act(action) => client.act(action).await?,
        Request::Add(task) => {
            client.send(Method::POST, "/v1/tasks", from_here(task, client).await?).await?
        }
        Request::Edit(id, task) => {
            client
                .send(Method::PATCH, &format!("/v1/tasks/{id}"), from_here(task, client).await?)
                .await?
        }
        Request::AddSchedule(mut schedule) => {
            schedule.task = from_here(schedule.task, client).await?;
            return client
                .send(Method::POST, "/v1/schedules", schedule)
                .await
                .map(|_: Scheduled| None);
        }
        Request::Schedule(id, verb) => {
            return client.send(Method::POST, &verb.route(id), ()).await.map(|_: Scheduled| None);
        }
    };
    Ok(acted.tasks.first().map(|task| task.row.id))
}

/// With this shell's environment, and its paths as this shell would take them.
async fn from_here(mut task: TaskRequest, client: &Client) -> Result<TaskRequest, Refusal> {
    let repos = task.repos.iter_mut().filter(|_| client.ssh.is_none());
    for path in repos.chain(&mut task.attachments) {
        *path = files::under_home(path, client.environment.path("HOME"));
    }
    Ok(TaskRequest { environment: client.environment_to_give(), ..client.locate(task).await? })
}
