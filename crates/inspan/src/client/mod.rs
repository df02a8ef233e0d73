//! The daemon's client. It starts the daemon when there is none, and retries when it loses one.
//!
//! It uses hyper, which reqwest is built on, directly: its socket may be a stream of the relay, and
//! reqwest only opens its own connections.

mod caller_environment;
mod event_stream;
pub(crate) mod ssh;
mod start_stop_daemon;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HOST, HeaderValue};
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use inspan_core::sandbox::DAEMON_VARIABLE;
use inspan_core::trace::TRACE_VARIABLE;
use inspan_core::{Environment, TaskId, UserError};
use inspan_protocol::api::DiffQuery;
use inspan_protocol::api::{self, Action, ActionResult, Diff, ErrorBody, TaskIdsQuery};
use inspan_protocol::trace;
use inspan_protocol::view::TaskView;
use inspan_remote::relay::StreamTarget;
use inspan_sys::{Home, random_token};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::net::UnixStream;

pub(crate) use self::caller_environment::absolute;
pub(crate) use self::event_stream::Stream;
use self::ssh::Ssh;
pub(crate) use self::start_stop_daemon::DETACHED_DAEMON;
use crate::printer;

/// How many times a request is sent if the daemon keeps going away.
const ATTEMPTS: u32 = 10;
/// How long a caller inside a run waits for somebody else to start the daemon.
const IN_RUN_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct Client {
    pub(crate) home: Home,
    pub(crate) environment: Environment,
    /// Set if the daemon is on another machine.
    pub(crate) ssh: Option<Ssh>,
    has_warned: AtomicBool,
    /// The board's client prints nothing, because the board is using the terminal.
    is_board: bool,
    is_assistant: bool,
}

/// A request. Its id stays the same when it is sent again, so that the daemon applies it once.
struct IdempotentRequest {
    method: Method,
    path: String,
    body: Bytes,
    id: String,
}

/// `path` with a query.
pub(crate) fn url(path: &str, query: impl Serialize) -> String {
    format!("{path}?{}", serde_urlencoded::to_string(query).unwrap_or_default())
}

impl Client {
    pub(crate) fn new(home: Home, environment: Environment) -> Self {
        Self {
            home,
            environment,
            ssh: None,
            has_warned: AtomicBool::new(false),
            is_board: false,
            is_assistant: false,
        }
    }

    pub(crate) fn for_board(&self) -> Self {
        let fresh = Self::new(self.home.clone(), self.environment.clone());
        Self { is_board: true, ..fresh.with_ssh(self.ssh.clone()) }
    }

    pub(crate) fn with_ssh(self, ssh: Option<Ssh>) -> Self {
        Self { ssh, ..self }
    }

    pub(crate) fn for_assistant(self) -> Self {
        Self { is_assistant: true, ..self }
    }

    /// The task whose run this process is in, according to its environment.
    pub(crate) fn own_task(&self) -> Option<TaskId> {
        if !self.is_inside_run() {
            return None;
        }
        self.environment.text("INSPAN_TASK")?.parse().ok()
    }

    fn is_inside_run(&self) -> bool {
        self.ssh.is_none() && self.home.is_inside_run(&self.environment)
    }

    /// The socket of a run's host, by the path that the daemon gives for it.
    pub(crate) async fn connect_to_host(&self, socket: &Path) -> Option<UnixStream> {
        match &self.ssh {
            Some(ssh) => {
                ssh.dial(&StreamTarget::Host { socket: socket.to_owned() }, true).await.ok()??.ok()
            }
            None => UnixStream::connect(socket).await.ok(),
        }
    }

    fn warn(&self, text: &str) {
        if !self.is_board {
            printer::warn(text);
        }
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, UserError> {
        self.fetch(&IdempotentRequest::get(path)).await
    }

    pub(crate) async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: impl Serialize,
    ) -> Result<T, UserError> {
        self.fetch(&IdempotentRequest::new(method, path, body)?).await
    }

    pub(crate) async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: impl Serialize,
    ) -> Result<T, UserError> {
        self.send(Method::POST, path, body).await
    }

    pub(crate) async fn act(&self, action: Action) -> Result<ActionResult, UserError> {
        self.send(Method::POST, "/v1/actions", action).await
    }

    pub(crate) async fn task(&self, id: TaskId) -> Result<TaskView, UserError> {
        self.get(&format!("/v1/tasks/{id}")).await
    }

    pub(crate) async fn diff(&self, id: TaskId, part: DiffQuery) -> Result<Diff, UserError> {
        self.get(&url(&format!("/v1/tasks/{id}/diff"), part)).await
    }

    /// Waits until a task satisfies `is_wanted`, which it may already do.
    pub(crate) async fn wait_for_task(
        &self,
        id: TaskId,
        is_wanted: impl Fn(&TaskView) -> bool,
    ) -> Result<TaskView, UserError> {
        let mut views = self.stream();
        loop {
            let view = views.next(|| url("/v1/watch", TaskIdsQuery::new(&[id]))).await?;
            if let Some(view) = view.filter(&is_wanted) {
                return Ok(view);
            }
        }
    }

    pub(crate) fn stream(&self) -> Stream<'_> {
        Stream::new(self)
    }

    async fn fetch<T: DeserializeOwned>(&self, call: &IdempotentRequest) -> Result<T, UserError> {
        for _ in 0..ATTEMPTS {
            if let Some(answer) = read_json(self.send_to_current_daemon(call).await?).await? {
                return Ok(answer);
            }
        }
        Err(self.keeps_dying())
    }

    /// Starts the daemon if there is none, and replaces one that is older than this program.
    async fn send_to_current_daemon(
        &self,
        call: &IdempotentRequest,
    ) -> Result<Response<Incoming>, UserError> {
        let waiting_since = Instant::now();
        let mut attempts = 0;
        while attempts < ATTEMPTS {
            match self.send_once(call).await? {
                Some(response) if response.status() == api::OUTDATED => {
                    self.replace_daemon(attempts).await?;
                }
                Some(response) => {
                    self.warn_if_config_is_broken(&response).await;
                    return Ok(response);
                }
                // A daemon that a run started would be killed when that run ends.
                None if self.is_inside_run() => {
                    if waiting_since.elapsed() > IN_RUN_TIMEOUT {
                        let message =
                            "the daemon is not running, and a caller inside a run cannot start it";
                        return Err(UserError::failure(
                            message,
                            "try again once the user has started it",
                        ));
                    }
                    tokio::time::sleep(Duration::from_millis(200)).await;
                    continue;
                }
                None => self.start().await?,
            }
            attempts += 1;
        }
        Err(self.keeps_dying())
    }

    /// `None` if there is no daemon, or it went away.
    async fn send_once(
        &self,
        call: &IdempotentRequest,
    ) -> Result<Option<Response<Incoming>>, UserError> {
        let mut request = Request::builder()
            .method(&call.method)
            .uri(&call.path)
            .header(HOST, "inspan")
            .header(CONTENT_TYPE, "application/json")
            .header(api::REQUEST_ID, &call.id)
            .header(api::VERSION, inspan_sys::version())
            .body(Full::new(call.body.clone()))
            .map_err(|error| {
                UserError::bad_input(format!("cannot make the request: {error}"), "shorten it")
            })?;
        if let Some(parent) = self.trace_parent() {
            request.headers_mut().insert(trace::TRACE_PARENT, parent);
        }
        if self.is_assistant {
            request.headers_mut().insert(trace::ASSISTANT, HeaderValue::from_static("true"));
        }
        let Some(socket) = self.connect().await? else { return Ok(None) };
        let Ok((mut sender, connection)) =
            hyper::client::conn::http1::handshake(TokioIo::new(socket)).await
        else {
            return Ok(None);
        };
        tokio::spawn(connection);
        Ok(sender.send_request(request).await.ok())
    }

    /// A value that cannot be sent is replaced, so that the daemon still sees that it is invalid.
    fn trace_parent(&self) -> Option<HeaderValue> {
        let parent = self.environment.get(TRACE_VARIABLE).filter(|parent| !parent.is_empty())?;
        let text = parent.to_str().filter(|text| text.len() < 512);
        Some(text.and_then(|text| text.parse().ok()).unwrap_or(HeaderValue::from_static("invalid")))
    }

    /// `None` if there is no daemon.
    async fn connect(&self) -> Result<Option<UnixStream>, UserError> {
        if let Some(ssh) = &self.ssh {
            let dialled =
                ssh.dial(&StreamTarget::Daemon { may_start: false }, self.is_board).await?;
            return Ok(dialled.and_then(Result::ok));
        }
        // A sandbox hides the home, and has a socket of its own that leads to the daemon.
        let connected = match self.environment.path(DAEMON_VARIABLE) {
            Some(path) if self.is_inside_run() => inspan_sys::long_socket_paths::connect(path)
                .and_then(|socket| {
                    socket.set_nonblocking(true).and_then(|()| UnixStream::from_std(socket))
                }),
            _ => UnixStream::connect(self.home.daemon_socket()?).await,
        };
        match connected {
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                let remedy = "run this as the home's owner, and outside any sandbox";
                Err(UserError::failure("the daemon's socket may not be used from here", remedy))
            }
            connected => Ok(connected.ok()),
        }
    }

    /// Only after a success: a command that fails because of the config reports that itself.
    async fn warn_if_config_is_broken(&self, response: &Response<Incoming>) {
        if response.status().is_success()
            && response.headers().contains_key(api::CONFIG_BROKEN)
            && !self.has_warned.swap(true, Ordering::Relaxed)
            && let Some(error) =
                self.status().await.ok().flatten().and_then(|status| status.config_error)
        {
            self.warn(&format!("{error}: {}. The last good config stays in force.", error.remedy));
        }
    }

    fn keeps_dying(&self) -> UserError {
        let log = match &self.ssh {
            Some(ssh) => format!("with `inspan --host {} daemon log`", ssh.destination),
            None => self.home.daemon_log().display().to_string(),
        };
        UserError::failure("the daemon keeps going away", format!("see its log, {log}"))
    }
}

impl IdempotentRequest {
    fn get(path: &str) -> Self {
        Self {
            method: Method::GET,
            path: path.to_owned(),
            body: Bytes::new(),
            id: random_token().0,
        }
    }

    fn new(method: Method, path: &str, body: impl Serialize) -> Result<Self, UserError> {
        let body = serde_json::to_vec(&body)
            .map_err(|error| UserError::bad_input(error.to_string(), "rename it"))?;
        Ok(Self { method, body: body.into(), ..Self::get(path) })
    }
}

/// `None` if the daemon went away before the end of its answer.
async fn read_json<T: DeserializeOwned>(
    response: Response<Incoming>,
) -> Result<Option<T>, UserError> {
    let is_success = response.status().is_success();
    let Ok(body) = response.into_body().collect().await else { return Ok(None) };
    if is_success {
        decode(&body.to_bytes()).map(Some)
    } else {
        Err(decode::<ErrorBody>(&body.to_bytes())?.error)
    }
}

fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T, UserError> {
    serde_json::from_slice(json).map_err(|error| {
        UserError::failure(
            format!("cannot read the daemon's answer: {error}"),
            "run `inspan daemon restart`",
        )
    })
}
