//! What every request on the socket passes through: who is calling, what they may do, and which
//! versions may talk.

use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use inspan_core::sandbox::SPEC_VARIABLE;
use inspan_core::{Actor, MARK_VARIABLE, Refusal, RunId, Token};
use inspan_protocol::api::{CONFIG_BROKEN, OUTDATED, VERSION};
use inspan_protocol::trace::ASSISTANT;
use inspan_sys::process::{self, Process};
use semver::Version;

use super::callers::Peer;
use super::{Refused, Shared, call};
use crate::state::Daemon;

pub(super) async fn guard(
    State(daemon): Shared,
    ConnectInfo(peer): ConnectInfo<Peer>,
    request: Request,
    next: Next,
) -> Response {
    let (who, peer) = match peer {
        Peer::Local(peer) => (peer.and_then(|peer| daemon.identify(peer)), peer),
        Peer::Relayed(who) => (Some(who), None),
    };
    let who = match who.unwrap_or(Actor::Unknown) {
        Actor::Person if request.headers().contains_key(ASSISTANT) => Actor::Assistant,
        who => who,
    };
    let version = |text: &str| Version::parse(text).ok();
    let theirs = request.headers().get(VERSION).and_then(|value| version(value.to_str().ok()?));
    let is_outdated =
        theirs > version(&daemon.version) && !request.uri().path().starts_with("/v1/daemon");
    // Only a person replaces a daemon.
    let mut response = if is_outdated && who == Actor::Person {
        StatusCode::from_u16(OUTDATED).unwrap_or_default().into_response()
    } else {
        call::answer(&daemon, who, peer.and_then(|it| it.directory()), request, next).await
    };
    let headers = response.headers_mut();
    headers.extend(HeaderValue::from_str(&daemon.version).map(|value| (header(VERSION), value)));
    if daemon.config.read().1.is_some() {
        headers.insert(CONFIG_BROKEN, HeaderValue::from_static("true"));
    }
    response
}

/// Whoever has the web page's token is a person.
pub(super) async fn web_guard(State(daemon): Shared, request: Request, next: Next) -> Response {
    call::answer(&daemon, Actor::Person, None, request, next).await
}

/// The two routes that an agent may use look at who it is themselves.
pub(super) fn permits(who: Actor, head: &Parts) -> Result<(), Refusal> {
    let is_for_agents = ["/v1/tasks", "/v1/actions"].contains(&head.uri.path());
    match who {
        _ if head.method == Method::GET => Ok(()),
        Actor::Person => Ok(()),
        Actor::Assistant | Actor::Run { run: Some(_), .. } if is_for_agents => Ok(()),
        _ => Err(not_theirs(who)),
    }
}

pub(super) fn not_theirs(who: Actor) -> Refusal {
    let why = match who {
        Actor::Unknown => "the caller cannot be identified, so it may only read",
        Actor::Assistant => "an assistant may only read, add tasks and send them messages",
        _ => "a caller inside a task's run may only read, and delegate",
    };
    Refusal::forbidden(why, "a person can do it, from a shell of their own")
}

fn header(name: &'static str) -> axum::http::HeaderName {
    axum::http::HeaderName::from_static(name)
}

/// Gives the framework's own refusals the shape of all others.
pub(crate) async fn explained(response: Response) -> Response {
    let status = response.status();
    let is_ours = response.headers().get(CONTENT_TYPE).is_some_and(|it| it == "application/json");
    if !status.is_client_error() || is_ours {
        return response;
    }
    let said = axum::body::to_bytes(response.into_body(), 4 << 10).await.unwrap_or_default();
    let message = format!("{status} {}", String::from_utf8_lossy(&said)).trim_end().to_owned();
    (status, Refused(Refusal::bad_input(message, "/v1/openapi.json has the routes")))
        .into_response()
}

impl Daemon {
    /// A run is known first by ancestry, which no environment can change, and then by its mark.
    fn identify(&self, peer: Process) -> Option<Actor> {
        let lineage: Vec<Process> = process::lineage(peer.pid).collect();
        let caller = lineage.first().filter(|now| now.started == peer.started)?;
        let world = self.world();
        let hosted = world.tasks.values().find_map(|task| {
            let (run, host) = task
                .run()
                .filter(|_| task.pool().is_none())
                .and_then(|run| Some((run.id, run.host.as_ref()?)))?;
            lineage
                .iter()
                .any(|it| it.is(host))
                .then_some(Actor::Run { task: task.id, run: Some(run) })
        });
        let otherwise =
            if caller.variable(SPEC_VARIABLE).is_some() { Actor::Unknown } else { Actor::Person };
        let (None, Some(mark)) = (hosted, caller.variable(MARK_VARIABLE)) else {
            return hosted.or(Some(otherwise));
        };
        let (token, rest) = mark.split_once('-').unwrap_or((&mark, ""));
        let run = rest.strip_prefix("run-").and_then(|id| id.parse().ok()).map(RunId);
        let task = self.read(|store| store.task_by_token(&Token(token.to_owned()))).ok()?;
        Some(task.map_or(otherwise, |task| Actor::Run { task: task.id, run }))
    }
}
