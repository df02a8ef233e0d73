//! Requests that add or change a task. Each becomes one command to the planner.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::{Extension, Json};
use inspan_core::{Actor, Command, Order, Origin, Refusal, Reply, Task, TaskId, Token};
use inspan_protocol::api::{Acted, Action, Adoption, LeadRequest, TaskRequest};
use inspan_sys::{faults, files, random_token};

use super::{Answer, Call, Shared, to_its_end};
use crate::intake;
use crate::state::Daemon;

/// Adds a task; from inside a run, a child.
#[utoipa::path(post, path = "/v1/tasks", responses((status = OK, body = Acted)))]
pub(super) async fn add(
    State(daemon): Shared,
    Extension(call): Extension<Call>,
    Json(request): Json<TaskRequest>,
) -> Answer<Acted> {
    let who = call.who();
    let prepare = move |daemon: &Daemon, token: &Token| match who {
        Actor::Assistant => daemon.new_for_assistant(token, request),
        Actor::Run { task, run: Some(run) } => {
            Ok((daemon.new_child(token, &*daemon.task(task)?, run, request)?, Vec::new()))
        }
        _ => {
            let (new, warnings) = daemon.new_task(token, Order::default(), request)?;
            Ok((Command::Add(Box::new(new)), warnings))
        }
    };
    to_its_end(create_with(daemon, call, prepare)).await
}

/// Adds a lead.
#[utoipa::path(post, path = "/v1/leads", responses((status = OK, body = Acted)))]
pub(super) async fn lead(
    State(daemon): Shared,
    Extension(call): Extension<Call>,
    Json(LeadRequest { task, answers_permissions }): Json<LeadRequest>,
) -> Answer<Acted> {
    let start = Order { origin: Origin::Lead { answers_permissions }, ..Order::default() };
    to_its_end(create(daemon, call, move |_| Ok((start, task)))).await
}

/// Adds a task that begins in the agent's own interface.
#[utoipa::path(post, path = "/v1/chats", responses((status = OK, body = Acted)))]
pub(super) async fn chat(
    State(daemon): Shared,
    Extension(call): Extension<Call>,
    Json(mut request): Json<TaskRequest>,
) -> Answer<Acted> {
    let origin = Origin::Chat { has_prompt: request.prompt.is_some() };
    request.prompt.get_or_insert_with(|| "Chat".to_owned());
    request.flags.auto_land.get_or_insert(false);
    to_its_end(create(daemon, call, move |_| Ok((Order { origin, ..Order::default() }, request))))
        .await
}

/// Adds a task that undoes a landing.
#[utoipa::path(post, path = "/v1/tasks/{id}/revert", responses((status = OK, body = Acted)))]
pub(super) async fn revert(
    State(daemon): Shared,
    Path(id): Path<TaskId>,
    Extension(call): Extension<Call>,
    Json(request): Json<TaskRequest>,
) -> Answer<Acted> {
    let request = TaskRequest { repos: Vec::new(), ..request };
    to_its_end(create(daemon, call, move |daemon| {
        Ok((intake::reversal(&*daemon.task(id)?)?, request))
    }))
    .await
}

/// Adds a paused task for a stray.
#[utoipa::path(post, path = "/v1/strays", responses((status = OK, body = Acted)))]
pub(super) async fn adopt(
    State(daemon): Shared,
    Extension(call): Extension<Call>,
    Json(adoption): Json<Adoption>,
) -> Answer<Acted> {
    let Adoption { stray, environment } = adoption;
    let describe = move |daemon: &Daemon| {
        daemon
            .adoption(stray)
            .map(|(order, request)| (order, TaskRequest { environment, ..request }))
    };
    to_its_end(create(daemon, call, describe)).await
}

/// Changes a task.
#[utoipa::path(patch, path = "/v1/tasks/{id}", responses((status = OK, body = Acted)))]
pub(super) async fn edit(
    State(daemon): Shared,
    Path(id): Path<TaskId>,
    Extension(call): Extension<Call>,
    Json(request): Json<TaskRequest>,
) -> Answer<Acted> {
    let (command, warnings) =
        daemon.offload(move |daemon| daemon.edit(&*daemon.task(id)?, request)).await?;
    let reply = call.make(&daemon, command).await?;
    Ok(Json(daemon.acted(reply, warnings)?))
}

/// Answers, approves, steers, holds or cleans.
#[utoipa::path(post, path = "/v1/actions", responses((status = OK, body = Acted)))]
pub(super) async fn act(
    State(daemon): Shared,
    Extension(call): Extension<Call>,
    Json(action): Json<Action>,
) -> Answer<Acted> {
    to_its_end(async move {
        let name = random_token();
        let cleans = matches!(action, Action::Clean { .. });
        let (command, renewed) = daemon
            .offload({
                let (name, who) = (name.clone(), call.who());
                move |daemon| daemon.command_for(who, action, &name)
            })
            .await?;
        let reply = call.make(&daemon, command).await;
        // Each now has two environments, and uses the new one only if the command went through.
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

/// Adds the task that `describe` gives the start of an order for.
async fn create(
    daemon: Arc<Daemon>,
    call: Call,
    describe: impl FnOnce(&Daemon) -> Result<(Order, TaskRequest), Refusal> + Send + 'static,
) -> Result<Acted, Refusal> {
    let prepare = move |daemon: &Daemon, token: &Token| {
        let (start, request) = describe(daemon)?;
        let (new, warnings) = daemon.new_task(token, start, request)?;
        Ok((Command::Add(Box::new(new)), warnings))
    };
    create_with(daemon, call, prepare).await
}

/// `prepare` returns the command, and warnings.
async fn create_with(
    daemon: Arc<Daemon>,
    call: Call,
    prepare: impl FnOnce(&Daemon, &Token) -> Result<(Command, Vec<String>), Refusal> + Send + 'static,
) -> Result<Acted, Refusal> {
    // A repeat might now be refused, for the very branch that its first try made.
    if let Some(reply) = call.earlier_reply(&daemon)? {
        return daemon.acted(reply, Vec::new());
    }
    let token = random_token();
    let created = async {
        let own = token.clone();
        let (command, warnings) = daemon.offload(move |daemon| prepare(daemon, &own)).await?;
        daemon.add_tasks(&call, command, std::slice::from_ref(&token), warnings).await
    };
    let created = created.await;
    daemon.forget_unless_owned(&token).and(created)
}

impl Daemon {
    /// `tokens` are those of the tasks that the command adds.
    pub(super) async fn add_tasks(
        &self,
        call: &Call,
        command: Command,
        tokens: &[Token],
        mut warnings: Vec<String>,
    ) -> Result<Acted, Refusal> {
        let reply = call.make(self, command).await?;
        self.keep_last_task_id();
        warnings.extend(self.twins(&reply, tokens));
        faults::point("add-before-reply");
        self.acted(reply, warnings)
    }

    /// A warning for each task that was not added, as its key had been given before.
    fn twins(&self, reply: &Reply, tokens: &[Token]) -> Vec<String> {
        let tasks = reply.tasks.iter().zip(tokens);
        let twins = tasks.filter_map(|(id, own)| self.task(*id).ok().filter(|it| it.token != *own));
        let warning = |twin: Arc<Task>| {
            format!(
                "task {} has this key already, and is left as it is: {}",
                twin.id, twin.status.state
            )
        };
        twins.map(warning).collect()
    }

    pub(super) fn acted(&self, reply: Reply, warnings: Vec<String>) -> Result<Acted, Refusal> {
        let tasks = reply.tasks.iter().map(|id| Ok(self.view(&*self.task(*id)?)));
        Ok(Acted {
            tasks: tasks.collect::<Result<_, Refusal>>()?,
            message: reply.message,
            warnings,
        })
    }
}
