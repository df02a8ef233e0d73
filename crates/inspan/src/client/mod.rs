//! The daemon's client. It starts the daemon when there is none, and retries when it loses one.

mod lifecycle;
mod requests;
pub(crate) mod ssh;
mod stream;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HOST, HeaderValue};
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use inspan_core::sandbox::DAEMON_VARIABLE;
use inspan_core::{Environment, Refusal, TRACE_VARIABLE, TaskId};
use inspan_protocol::api::{self, Acted, Action, Diff, ErrorBody, TasksQuery};
use inspan_protocol::trace;
use inspan_protocol::view::TaskView;
use inspan_relay::Target;
use inspan_sys::{Home, random_token};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::net::UnixStream;

pub(crate) use self::requests::absolute;
use self::ssh::Ssh;
pub(crate) use self::stream::Stream;
use crate::out;

/// How often one request may lose its daemon.
const ATTEMPTS: u32 = 10;
/// How long a caller inside a run waits for somebody else to start the daemon.
const INSIDE_PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Client {
    pub(crate) home: Home,
    pub(crate) environment: Environment,
    /// If the daemon is on another machine.
    pub(crate) ssh: Option<Ssh>,
    has_warned: AtomicBool,
    /// The board's client prints nothing, as the terminal is taken.
    is_board: bool,
    is_assistant: bool,
}

/// A request, which is the same each time that it is sent.
struct Call {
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
        Self { is_board: true, ..fresh.through(self.ssh.clone()) }
    }

    pub(crate) fn through(self, ssh: Option<Ssh>) -> Self {
        Self { ssh, ..self }
    }

    pub(crate) fn for_assistant(self) -> Self {
        Self { is_assistant: true, ..self }
    }

    /// The task whose run this process is in, as far as its environment tells.
    pub(crate) fn own_task(&self) -> Option<TaskId> {
        let id = self.environment.get("INSPAN_TASK")?.to_str()?.parse().ok();
        id.filter(|_| self.is_inside())
    }

    fn is_inside(&self) -> bool {
        self.ssh.is_none() && self.home.encloses(&self.environment)
    }

    /// The socket of a run's host, by the path that the daemon gives for it.
    pub(crate) async fn connect_to_host(&self, socket: &Path) -> Option<UnixStream> {
        match &self.ssh {
            Some(ssh) => {
                ssh.dial(&Target::Host { socket: socket.to_owned() }, true).await.ok()??.ok()
            }
            None => UnixStream::connect(socket).await.ok(),
        }
    }

    fn warn(&self, text: &str) {
        if !self.is_board {
            out::warn(text);
        }
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Refusal> {
        self.exchange(&Call::get(path)).await
    }

    pub(crate) async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: impl Serialize,
    ) -> Result<T, Refusal> {
        self.exchange(&Call::new(method, path, body)?).await
    }

    pub(crate) async fn act(&self, action: Action) -> Result<Acted, Refusal> {
        self.send(Method::POST, "/v1/actions", action).await
    }

    pub(crate) async fn task(&self, id: TaskId) -> Result<TaskView, Refusal> {
        self.get(&format!("/v1/tasks/{id}")).await
    }

    pub(crate) async fn diff(&self, id: TaskId) -> Result<Diff, Refusal> {
        self.get(&format!("/v1/tasks/{id}/diff")).await
    }

    /// The first view of a task, as it is or will be, that `is_wanted`.
    pub(crate) async fn task_when(
        &self,
        id: TaskId,
        is_wanted: impl Fn(&TaskView) -> bool,
    ) -> Result<TaskView, Refusal> {
        let mut views = self.stream();
        loop {
            let view = views.next(|| url("/v1/watch", TasksQuery::new(&[id]))).await?;
            if let Some(view) = view.filter(&is_wanted) {
                return Ok(view);
            }
        }
    }

    pub(crate) fn stream(&self) -> Stream<'_> {
        Stream::new(self)
    }

    async fn exchange<T: DeserializeOwned>(&self, call: &Call) -> Result<T, Refusal> {
        for _ in 0..ATTEMPTS {
            if let Some(answer) = read(self.respond(call).await?).await? {
                return Ok(answer);
            }
        }
        Err(self.keeps_dying())
    }

    /// The start of a response, from a daemon that is no older than this program.
    async fn respond(&self, call: &Call) -> Result<Response<Incoming>, Refusal> {
        let waiting_since = Instant::now();
        let mut attempts = 0;
        while attempts < ATTEMPTS {
            match self.try_once(call).await? {
                Some(response) if response.status() == api::OUTDATED => {
                    self.replace_daemon(attempts).await?;
                }
                Some(response) => {
                    self.warn_of_config(&response).await;
                    return Ok(response);
                }
                // A daemon that a run started would be ended with that run.
                None if self.is_inside() => {
                    if waiting_since.elapsed() > INSIDE_PATIENCE {
                        let message =
                            "the daemon is not running, and a caller inside a run cannot start it";
                        return Err(Refusal::failure(
                            message,
                            "try again once a person has started it",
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
    async fn try_once(&self, call: &Call) -> Result<Option<Response<Incoming>>, Refusal> {
        let mut request = Request::builder()
            .method(&call.method)
            .uri(&call.path)
            .header(HOST, "inspan")
            .header(CONTENT_TYPE, "application/json")
            .header(api::REQUEST_ID, &call.id)
            .header(api::VERSION, inspan_sys::version())
            .body(Full::new(call.body.clone()))
            .map_err(|error| {
                Refusal::bad_input(format!("cannot make the request: {error}"), "shorten it")
            })?;
        if let Some(parent) = self.environment.get(TRACE_VARIABLE).filter(|it| !it.is_empty()) {
            let parent = parent.to_str().filter(|it| it.len() < 512).and_then(|it| it.parse().ok());
            request
                .headers_mut()
                .insert(trace::TRACE_PARENT, parent.unwrap_or(HeaderValue::from_static("invalid")));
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

    /// `None` if there is no daemon.
    async fn connect(&self) -> Result<Option<UnixStream>, Refusal> {
        if let Some(ssh) = &self.ssh {
            let dialled = ssh.dial(&Target::Daemon { may_start: false }, self.is_board).await?;
            return Ok(dialled.and_then(Result::ok));
        }
        // A sandbox hides the home, and has a socket of its own that leads there.
        let connected = match self
            .environment
            .path(DAEMON_VARIABLE)
            .filter(|_| self.home.encloses(&self.environment))
        {
            Some(path) => inspan_sys::socket::connect(path).and_then(|socket| {
                socket.set_nonblocking(true).and_then(|()| UnixStream::from_std(socket))
            }),
            None => UnixStream::connect(self.home.daemon_socket()?).await,
        };
        match connected {
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                let remedy = "run this as the home's owner, and outside any sandbox";
                Err(Refusal::failure("the daemon's socket may not be used from here", remedy))
            }
            connected => Ok(connected.ok()),
        }
    }

    /// A command that the fault stops says so itself.
    async fn warn_of_config(&self, response: &Response<Incoming>) {
        if response.status().is_success()
            && response.headers().contains_key(api::CONFIG_BROKEN)
            && !self.has_warned.swap(true, Ordering::Relaxed)
            && let Some(fault) =
                self.status().await.ok().flatten().and_then(|status| status.config_error)
        {
            self.warn(&format!("{fault}: {}. The last good config stays in force.", fault.remedy));
        }
    }

    fn keeps_dying(&self) -> Refusal {
        let log = match &self.ssh {
            Some(ssh) => format!("with `inspan --host {} daemon log`", ssh.destination),
            None => self.home.daemon_log().display().to_string(),
        };
        Refusal::failure("the daemon keeps going away", format!("see its log, {log}"))
    }
}

impl Call {
    fn get(path: &str) -> Self {
        Self {
            method: Method::GET,
            path: path.to_owned(),
            body: Bytes::new(),
            id: random_token().0,
        }
    }

    fn new(method: Method, path: &str, body: impl Serialize) -> Result<Self, Refusal> {
        let body = serde_json::to_vec(&body)
            .map_err(|error| Refusal::bad_input(error.to_string(), "rename it"))?;
        Ok(Self { method, body: body.into(), ..Self::get(path) })
    }
}

/// `None` if the daemon went away before the end of its answer.
async fn read<T: DeserializeOwned>(response: Response<Incoming>) -> Result<Option<T>, Refusal> {
    let is_success = response.status().is_success();
    let Ok(body) = response.into_body().collect().await else { return Ok(None) };
    match is_success {
        true => decode(&body.to_bytes()).map(Some),
        false => Err(decode::<ErrorBody>(&body.to_bytes())?.error),
    }
}

fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T, Refusal> {
    serde_json::from_slice(json).map_err(|error| {
        Refusal::failure(
            format!("cannot read the daemon's answer: {error}"),
            "run `inspan daemon restart`",
        )
    })
}
