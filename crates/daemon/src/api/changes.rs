//! Requests that change something. Each becomes one command to the planner.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use inspan_core::{
    Activity, Command, Environment, Order, Origin, Refusal, Reply, Task, TaskId, Token, World,
};
use inspan_protocol::api::{Acted, Action, Adoption, REQUEST_ID, Shutdown, TaskRequest};
use inspan_protocol::board::{WebLinks, WebRequest};
use inspan_sys::process::{self, Signal};
use inspan_sys::{faults, files, random_token};

use super::{Answer, Shared};
use crate::intake;
use crate::state::{Daemon, Stop};

/// For runs to stop, and jobs to finish.
const DRAIN_PATIENCE: Duration = Duration::from_secs(20);

/// Stops the daemon.
#[utoipa::path(post, path = "/v1/daemon/stop", responses((status = OK)))]
pub(super) async fn stop(State(daemon): Shared, Json(shutdown): Json<Shutdown>) -> Answer<()> {
    if !shutdown.all {
        daemon.stop(Stop::Daemon);
        return Ok(Json(()));
    }
    to_its_end(async move {
        if daemon.engine.command(Command::Drain, None).await.is_err() {
            // The disk may be full, perhaps of an agent's doing. A host records its own stop.
            let world = daemon.world();
            let hosts = world.tasks.values().filter_map(|task| task.run()?.host.as_ref());
            hosts.for_each(|host| process::signal(host, Signal::TERM));
            daemon.stop(Stop::Everything);
            return Ok(());
        }
        let is_still =
            |world: &Arc<World>| world.tasks.values().all(|task| task.activity == Activity::Idle);
        let mut world = daemon.world.clone();
        let drained = tokio::time::timeout(DRAIN_PATIENCE, world.wait_for(is_still)).await.is_ok();
        daemon.stop(Stop::Everything);
        drained.then_some(()).ok_or_else(|| {
            Refusal::failure(
                "the daemon has stopped, but some work would not",
                "`inspan list` shows which",
            )
        })
    })
    .await
}

/// Turns the web page on or off.
#[utoipa::path(post, path = "/v1/web", responses((status = OK, body = WebLinks)))]
pub(super) async fn web(
    State(daemon): Shared,
    Json(request): Json<WebRequest>,
) -> Answer<WebLinks> {
    to_its_end(async move { daemon.set_web(request).await }).await
}

/// Adds a task.
#[utoipa::path(post, path = "/v1/tasks", responses((status = OK, body = Acted)))]
pub(super) async fn add(
    State(daemon): Shared,
    headers: HeaderMap,
    Json(request): Json<TaskRequest>,
) -> Answer<Acted> {
    to_its_end(create(daemon, headers, move |_| Ok((Order::default(), request)))).await
}

/// Adds a task that begins in the agent's own interface.
#[utoipa::path(post, path = "/v1/chats", responses((status = OK, body = Acted)))]
pub(super) async fn chat(
    State(daemon): Shared,
    headers: HeaderMap,
    Json(mut request): Json<TaskRequest>,
) -> Answer<Acted> {
    let origin = Origin::Chat { has_prompt: request.prompt.is_some() };
    request.prompt.get_or_insert_with(|| "Chat".to_owned());
    request.flags.auto_land.get_or_insert(false);
    to_its_end(create(daemon, headers, move |_| {
        Ok((Order { origin, ..Order::default() }, request))
    }))
    .await
}

/// Adds a task that undoes a landing.
#[utoipa::path(post, path = "/v1/tasks/{id}/revert", responses((status = OK, body = Acted)))]
pub(super) async fn revert(
    State(daemon): Shared,
    Path(id): Path<TaskId>,
    headers: HeaderMap,
    Json(request): Json<TaskRequest>,
) -> Answer<Acted> {
    let request = TaskRequest { repos: Vec::new(), ..request };
    to_its_end(create(daemon, headers, move |daemon| {
        Ok((intake::reversal(&*daemon.task(id)?)?, request))
    }))
    .await
}

/// Adds a paused task for a stray.
#[utoipa::path(post, path = "/v1/strays", responses((status = OK, body = Acted)))]
pub(super) async fn adopt(
    State(daemon): Shared,
    headers: HeaderMap,
    Json(adoption): Json<Adoption>,
) -> Answer<Acted> {
    let Adoption { stray, environment } = adoption;
    let describe = move |daemon: &Daemon| {
        daemon
            .adoption(stray)
            .map(|(order, request)| (order, TaskRequest { environment, ..request }))
    };
    to_its_end(create(daemon, headers, describe)).await
}

/// Changes a task.
#[utoipa::path(patch, path = "/v1/tasks/{id}", responses((status = OK, body = Acted)))]
pub(super) async fn edit(
    State(daemon): Shared,
    Path(id): Path<TaskId>,
    headers: HeaderMap,
    Json(request): Json<TaskRequest>,
) -> Answer<Acted> {
    let (command, warnings) =
        daemon.offload(move |daemon| daemon.edit(&*daemon.task(id)?, request)).await?;
    let reply = daemon.engine.command(command, request_id(&headers)).await?;
    Ok(Json(daemon.acted(reply, warnings)?))
}

/// Answers, approves, steers, holds or cleans.
#[utoipa::path(post, path = "/v1/actions", responses((status = OK, body = Acted)))]
pub(super) async fn act(
    State(daemon): Shared,
    headers: HeaderMap,
    Json(action): Json<Action>,
) -> Answer<Acted> {
    to_its_end(async move {
        let name = random_token();
        let cleans = matches!(action, Action::Clean { .. });
        let (command, renewed) = daemon
            .offload({
                let name = name.clone();
                move |daemon| daemon.command_for(action, &name)
            })
            .await?;
        let reply = daemon.engine.command(command, request_id(&headers)).await;
        for before in renewed {
            let is_in_use = daemon.task(before.id)?.environment == name;
            let unused = if is_in_use { &before.environment } else { &name };
            files::remove(&daemon.home.environment(&before.token, unused))?;
        }
        let reply = reply?;
        for id in reply.tasks.iter().filter(|_| cleans) {
            let task = daemon.task(*id)?;
            if task.workspace.is_none() {
                files::remove(&daemon.home.environment(&task.token, &task.environment))?;
            }
        }
        daemon.acted(reply, Vec::new())
    })
    .await
}

/// A handler is dropped when its client goes away. This goes on, and so leaves nothing half made.
pub(super) async fn to_its_end<T: Send + 'static>(
    work: impl Future<Output = Result<T, Refusal>> + Send + 'static,
) -> Answer<T> {
    let failed =
        |error| Refusal::failure(format!("inspan has a bug: {error}"), "see `inspan daemon log`");
    Ok(Json(tokio::spawn(work).await.map_err(failed)??))
}

pub(super) fn request_id(headers: &HeaderMap) -> Option<String> {
    headers.get(REQUEST_ID)?.to_str().ok().map(str::to_owned)
}

async fn create(
    daemon: Arc<Daemon>,
    headers: HeaderMap,
    describe: impl FnOnce(&Daemon) -> Result<(Order, TaskRequest), Refusal> + Send + 'static,
) -> Result<Acted, Refusal> {
    let request = request_id(&headers);
    // A repeat might now be refused, for the very branch that its first try made.
    if let Some(reply) =
        request.as_ref().map(|id| daemon.read(|store| store.reply(id))).transpose()?.flatten()
    {
        return daemon.acted(reply, Vec::new());
    }
    let token = random_token();
    let created = async {
        let (own, token) = (token.clone(), token.clone());
        let (new, mut warnings) = daemon
            .offload(move |daemon| {
                let (start, request) = describe(daemon)?;
                daemon.new_task(&token, start, request)
            })
            .await?;
        let reply = daemon.engine.command(Command::Add(Box::new(new)), request).await?;
        daemon.keep_last_task_id();
        for id in &reply.tasks {
            if let Some(twin) = daemon.task(*id).ok().filter(|task| task.token != own) {
                warnings.push(format!(
                    "task {id} has this key already, and is left as it is: {}",
                    twin.status.state
                ));
            }
        }
        faults::point("add-before-reply");
        daemon.acted(reply, warnings)
    };
    let created = created.await;
    daemon.forget_unless_owned(&token).and(created)
}

impl Daemon {
    fn acted(&self, reply: Reply, warnings: Vec<String>) -> Result<Acted, Refusal> {
        let tasks = reply.tasks.iter().map(|id| Ok(self.view(&*self.task(*id)?)));
        Ok(Acted {
            tasks: tasks.collect::<Result<_, Refusal>>()?,
            message: reply.message,
            warnings,
        })
    }

    /// Also returns the tasks for which it has kept the caller's environment, under `name`.
    fn command_for(
        &self,
        action: Action,
        name: &Token,
    ) -> Result<(Command, Vec<Arc<Task>>), Refusal> {
        let each = |tasks: Vec<TaskId>, command: &dyn Fn(TaskId) -> Command| {
            Command::All(BTreeSet::from_iter(tasks).into_iter().map(command).collect())
        };
        let renew = |ids: &[TaskId], given: Option<Environment>| {
            let tasks: Vec<_> = ids.iter().map(|id| self.task(*id)).collect::<Result<_, _>>()?;
            let given = given.map(|given| self.inherit(Some(given)));
            for task in &tasks {
                // A caller with no shell, such as a browser, leaves a task the environment that it has.
                let environment = given.clone().map_or_else(|| self.environment_of(task), Ok)?;
                self.keep_environment(&task.token, name, &environment)?;
            }
            Ok::<_, Refusal>(tasks)
        };
        let mut renewed = Vec::new();
        let command = match action {
            Action::Answer { ask, choice, note } => Command::Answer { ask, choice, note },
            Action::Approve { tasks, commit } => {
                each(tasks, &|task| Command::Approve { task, commit: commit.clone() })
            }
            Action::Reject { task, note, comments, commit } => {
                let comments = self.remarks(&*self.task(task)?, comments)?;
                let note = Some(note).filter(|note| !note.trim().is_empty() || comments.is_empty());
                Command::Reject { task, note, comments, commit }
            }
            Action::Send { task, text } => Command::Send { task, text },
            Action::Pause { tasks } => each(tasks, &Command::Pause),
            Action::Resume { tasks } => each(tasks, &Command::Resume),
            Action::PauseAll => Command::PauseAll,
            Action::ResumeAll => Command::ResumeAll,
            Action::Cancel { tasks } => each(tasks, &Command::Cancel),
            Action::Retry { tasks, fresh, environment } => {
                renewed = renew(&tasks, environment)?;
                each(tasks, &|task| Command::Retry { task, fresh, environment: name.clone() })
            }
            Action::Recheck { tasks } => each(tasks, &Command::Recheck),
            Action::Takeover { task } => Command::Takeover(task),
            Action::Move { task, before } => Command::Move { task, before },
            Action::Clean { tasks } => each(tasks, &Command::Clean),
            Action::Restore { task, environment } => {
                renewed = renew(&[task], environment)?;
                Command::Restore { task, environment: name.clone() }
            }
            Action::Grant { grants } => Command::Grant(grants),
            Action::Revoke { grants } => Command::Revoke(grants),
        };
        Ok((command, renewed))
    }
}
