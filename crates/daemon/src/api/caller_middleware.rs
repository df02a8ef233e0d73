//! The middleware for every request on the socket: who is calling, and whether their version may
//! talk to this daemon.

use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use inspan_core::sandbox::SPEC_VARIABLE;
use inspan_core::trace::Actor;
use inspan_core::{MARK_VARIABLE, RandomId, RunId};
use inspan_protocol::api::{CONFIG_BROKEN, OUTDATED, VERSION};
use inspan_protocol::trace::ASSISTANT;
use inspan_sys::process::{self, Process};
use semver::Version;

use super::AuthorizeAndTrace;
use super::listener::Peer;
use crate::blocking_calls::RunBlocking;
use crate::http_responses::ApiError;
use crate::live_config::LiveConfig;
use crate::state_reader::StateReader;

#[derive(Clone)]
pub(crate) struct CallerMiddleware {
    /// The daemon's own.
    pub(crate) version: Arc<str>,
    pub(crate) config: LiveConfig,
    pub(crate) state: StateReader,
    pub(crate) recorder: AuthorizeAndTrace,
}

struct Caller {
    who: Actor,
    directory: Option<PathBuf>,
}

pub(super) async fn guard(
    State(guard): State<CallerMiddleware>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let (Caller { mut who, directory }, loaded) =
        guard.offload(move |guard| Ok((guard.caller(peer), guard.config.reload()))).await?;
    if who == Actor::Person && request.headers().contains_key(ASSISTANT) {
        who = Actor::Assistant;
    }
    let ours = &guard.version;
    let theirs = request.headers().get(VERSION).and_then(|value| value.to_str().ok());
    let is_outdated = theirs.and_then(|text| Version::parse(text).ok()) > Version::parse(ours).ok()
        && !request.uri().path().starts_with("/v1/daemon");
    // Only a person's newer client replaces the daemon.
    let mut response = if is_outdated && who == Actor::Person {
        StatusCode::from_u16(OUTDATED).unwrap_or_default().into_response()
    } else {
        guard.recorder.handle(who, directory, request, next).await
    };
    if let Ok(version) = HeaderValue::from_str(ours) {
        response.headers_mut().insert(VERSION, version);
    }
    if loaded.error.is_some() {
        response.headers_mut().insert(CONFIG_BROKEN, HeaderValue::from_static("true"));
    }
    Ok(response)
}

/// Whoever has the web page's token is a person.
pub(super) async fn web_guard(
    State(recorder): State<AuthorizeAndTrace>,
    request: Request,
    next: Next,
) -> Response {
    recorder.handle(Actor::Person, None, request, next).await
}

impl CallerMiddleware {
    fn caller(&self, peer: Peer) -> Caller {
        match peer {
            Peer::Local(Some(process)) => Caller {
                who: self.identify(process).unwrap_or(Actor::Unknown),
                directory: process.directory(),
            },
            Peer::Local(None) => Caller { who: Actor::Unknown, directory: None },
            Peer::Relayed(who) => Caller { who, directory: None },
        }
    }

    /// A run is recognised first by ancestry, which no environment can change, and then by its mark.
    fn identify(&self, peer: Process) -> Option<Actor> {
        let lineage: Vec<Process> = process::lineage(peer.pid).collect();
        let caller = lineage.first().filter(|now| now.started == peer.started)?;
        for task in self.state.world().tasks.outside_backlog().filter(|task| task.runs_locally()) {
            if let Some(run) = task.run()
                && let Some(host) = &run.host
                && lineage.iter().any(|ancestor| ancestor.is(host))
            {
                return Some(Actor::Run { task: task.id, run: Some(run.id) });
            }
        }
        let is_sandboxed = caller.variable(SPEC_VARIABLE).is_some();
        let otherwise = if is_sandboxed { Actor::Unknown } else { Actor::Person };
        let Some(mark) = caller.variable(MARK_VARIABLE) else { return Some(otherwise) };
        let (token, rest) = mark.split_once('-').unwrap_or((&mark, ""));
        let run = rest.strip_prefix("run-").and_then(|id| id.parse().ok()).map(RunId);
        let task =
            self.state.read(|store| store.task_with_token(&RandomId(token.to_owned()))).ok()?;
        Some(task.map_or(otherwise, |task| Actor::Run { task, run }))
    }
}
