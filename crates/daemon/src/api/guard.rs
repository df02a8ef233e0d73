//! What every request passes through: who may change things, and which versions may talk.

use axum::extract::connect_info::Connected;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::serve::IncomingStream;
use inspan_core::{MARK_VARIABLE, Refusal, RefusalKind, Token};
use inspan_protocol::api::{CONFIG_BROKEN, OUTDATED, VERSION};
use inspan_sys::process::{self, Process};
use semver::Version;
use tokio::net::UnixListener;

use super::{Refused, Shared};
use crate::state::Daemon;

/// The process that connected; `None` if the system cannot name it.
#[derive(Clone, Copy)]
pub(super) struct Peer(Option<Process>);

impl Connected<IncomingStream<'_, UnixListener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, UnixListener>) -> Self {
        let pid = stream.io().peer_cred().ok().and_then(|peer| peer.pid());
        Self(pid.and_then(|pid| process::find(pid.unsigned_abs()).ok()?))
    }
}

pub(super) async fn guard(
    State(daemon): Shared,
    ConnectInfo(peer): ConnectInfo<Peer>,
    request: Request,
    next: Next,
) -> Response {
    let version = |text: &str| Version::parse(text).ok();
    let theirs = request.headers().get(VERSION).and_then(|value| version(value.to_str().ok()?));
    let is_outdated =
        theirs > version(&daemon.version) && !request.uri().path().starts_with("/v1/daemon");
    let changes = request.method() != Method::GET;
    let refusal = (changes || is_outdated).then(|| daemon.may_decide(peer).err()).flatten();

    let mut response = match refusal {
        Some(refusal) if changes => Refused(refusal).into_response(),
        None if is_outdated => StatusCode::from_u16(OUTDATED).unwrap_or_default().into_response(),
        _ => explained(next.run(request).await).await,
    };
    let headers = response.headers_mut();
    headers.extend(HeaderValue::from_str(&daemon.version).map(|value| (header(VERSION), value)));
    if daemon.config.read().1.is_some() {
        headers.insert(CONFIG_BROKEN, HeaderValue::from_static("true"));
    }
    response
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
    (status, Refused(Refusal::bad_input(message, "see docs/api.md for the routes"))).into_response()
}

impl Daemon {
    /// A caller inside a run of this home may only read, and so may one that cannot be identified.
    fn may_decide(&self, Peer(peer): Peer) -> Result<(), Refusal> {
        let forbid = |why| {
            Refusal::new(
                RefusalKind::Forbidden,
                why,
                "a person can do it, from a shell of their own",
            )
        };
        let lineage: Vec<Process> =
            peer.into_iter().flat_map(|peer| process::lineage(peer.pid)).collect();
        let caller =
            lineage.first().filter(|now| Some(now.started) == peer.map(|then| then.started));
        let caller =
            caller.ok_or_else(|| forbid("the caller cannot be identified, so it may only read"))?;

        let world = self.world();
        let mut hosts = world.tasks.values().filter_map(|task| task.run()?.host.as_ref());
        let is_marked = caller.variable(MARK_VARIABLE).is_some_and(|mark| {
            let token = Token(mark.split('-').next().unwrap_or_default().to_owned());
            self.read(|store| store.task_by_token(&token)).map_or(true, |task| task.is_some())
        });
        match is_marked || hosts.any(|host| lineage.iter().any(|process| process.is(host))) {
            true => Err(forbid("a caller inside a task's run may only read")),
            false => Ok(()),
        }
    }
}
