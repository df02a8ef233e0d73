//! Requests about schedules.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::{Extension, Json};
use inspan_core::{Command, Refusal, Reply, ScheduleCommand, ScheduleId};
use inspan_protocol::api::{ScheduleRequest, ScheduleVerb, Scheduled};
use inspan_protocol::view::ScheduleView;
use inspan_sys::random_token;

use super::{Answer, Call, Shared, to_its_end};
use crate::schedules::{first_firing, view};
use crate::state::Daemon;

/// Lists the schedules.
#[utoipa::path(
    get, path = "/v1/schedules", operation_id = "list_schedules",
    responses((status = OK, body = Vec<ScheduleView>))
)]
pub(super) async fn list(State(daemon): Shared) -> Json<Vec<ScheduleView>> {
    Json(daemon.world().schedules.values().map(|schedule| view(schedule)).collect())
}

/// Adds a schedule.
#[utoipa::path(
    post, path = "/v1/schedules", operation_id = "add_schedule",
    responses((status = OK, body = Scheduled))
)]
pub(super) async fn add(
    State(daemon): Shared,
    Extension(call): Extension<Call>,
    Json(request): Json<ScheduleRequest>,
) -> Answer<Scheduled> {
    to_its_end(async move {
        let token = random_token();
        let added = async {
            let token = token.clone();
            let (command, warnings) =
                daemon.offload(move |it| it.new_schedule(&token, request)).await?;
            daemon.scheduled(call.make(&daemon, command).await?, warnings)
        };
        let added = added.await;
        daemon.forget_unless_owned(&token).and(added)
    })
    .await
}

/// Pauses, resumes, fires or removes a schedule.
#[utoipa::path(
    post, path = "/v1/schedules/{id}/{verb}", operation_id = "act_on_schedule",
    params(("id" = u32, Path), ("verb" = inline(ScheduleVerb), Path)),
    responses((status = OK, body = Scheduled))
)]
pub(super) async fn act(
    State(daemon): Shared,
    Path((id, verb)): Path<(ScheduleId, ScheduleVerb)>,
    Extension(call): Extension<Call>,
) -> Answer<Scheduled> {
    to_its_end(async move { daemon.act_on_schedule(id, verb, &call).await }).await
}

impl Daemon {
    async fn act_on_schedule(
        self: &Arc<Self>,
        id: ScheduleId,
        verb: ScheduleVerb,
        call: &Call,
    ) -> Result<Scheduled, Refusal> {
        let schedule = self.world().schedule(id).cloned();
        let command = match verb {
            ScheduleVerb::Run => {
                return self.scheduled(self.fire(id, None, call).await?, Vec::new());
            }
            ScheduleVerb::Pause => ScheduleCommand::SetNext(id, None),
            ScheduleVerb::Resume => {
                ScheduleCommand::SetNext(id, Some(first_firing(&schedule.clone()?.rule)?))
            }
            ScheduleVerb::Remove => ScheduleCommand::Remove(id),
        };
        let reply = call.make(self, Command::Schedule(command)).await?;
        schedule.iter().try_for_each(|schedule| self.forget_unless_owned(&schedule.token))?;
        self.scheduled(reply, Vec::new())
    }

    fn scheduled(&self, reply: Reply, warnings: Vec<String>) -> Result<Scheduled, Refusal> {
        let schedule =
            reply.schedule.and_then(|id| self.world().schedules.get(&id).map(|it| view(it)));
        let task = reply.tasks.first().map(|id| self.task(*id)).transpose()?;
        Ok(Scheduled { schedule, task: task.map(|task| self.view(&task)), warnings })
    }
}
