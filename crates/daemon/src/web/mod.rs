//! The web page's server. It is off until a person turns it on, and then stays on across restarts.

mod auth;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use axum::http::Uri;
use axum::{Router, middleware};
use inspan_core::{UserError, text};
use inspan_protocol::board::{WebLinks, WebRequest};
use inspan_sys::{IoContext, files, random_token};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinHandle;

pub(crate) use self::auth::AccessLevel;
use crate::blocking_calls::{RunBlocking, lock};
use crate::log_errors::LogErrorExt;
use crate::shutdown::ShutdownSignal;

/// Another port is chosen if this one is taken.
const DEFAULT_PORT: u16 = 7477;

#[derive(Clone)]
pub(crate) struct WebServer {
    settings_file: Arc<Path>,
    /// What is served to a request that has passed authentication.
    app: Router,
    shutdown: ShutdownSignal,
    sessions: Arc<AuthTokens>,
    task: Arc<tokio::sync::Mutex<Option<JoinHandle<()>>>>,
}

/// What requests are authenticated against.
#[derive(Default)]
struct AuthTokens {
    /// `None` while the page is off.
    settings: watch::Sender<Option<WebSettings>>,
    /// A token that signs in once, and the lasting one that it is exchanged for.
    one_time: Mutex<Option<(String, String)>>,
}

/// Saved in an owner-only file, so that an open page survives a restart of the daemon.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct WebSettings {
    address: SocketAddr,
    /// `https://host[:port]`, as a browser gives it in `Origin`.
    public_url: Option<String>,
    token: String,
    observer_token: String,
}

impl WebSettings {
    fn local_address(&self) -> SocketAddr {
        let mut local = self.address;
        if local.ip().is_unspecified() {
            local.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        local
    }

    fn base_url(&self) -> String {
        self.public_url.clone().unwrap_or_else(|| format!("http://{}", self.local_address()))
    }
}

fn new_token() -> String {
    [(); 3].map(|()| random_token().0).concat()
}

impl WebServer {
    pub(crate) fn new(settings_file: PathBuf, app: Router, shutdown: ShutdownSignal) -> Self {
        let settings_file = settings_file.into();
        Self { settings_file, app, shutdown, sessions: Arc::default(), task: Arc::default() }
    }

    /// Turns the page on if the last daemon left it on.
    pub(crate) async fn resume(&self) {
        if let Some(saved) = self.saved_settings().await {
            let request = WebRequest { listen: Some(saved.address), ..WebRequest::default() };
            if let Err(error) = self.configure(request).await {
                tracing::warn!("the web page is off: {error}");
            }
        }
    }

    pub(crate) async fn configure(&self, request: WebRequest) -> Result<WebLinks, UserError> {
        let mut task = self.task.lock().await;
        let public_url = request.public_url.as_deref().map(origin).transpose()?;
        let current = self.sessions.settings.borrow().clone();
        let address = current.as_ref().map(|settings| settings.address);
        let moves = request.listen.is_some() && request.listen != address;
        if (request.off || moves)
            && let Some(old) = task.take()
        {
            self.sessions.settings.send_replace(None);
            old.abort();
            // Waits for its port to be free. The result is only that it was aborted.
            let _ = old.await;
        }
        if request.off {
            self.settings_file.offload(|path| Ok(files::remove(path)?)).await?;
            return Ok(WebLinks::default());
        }
        let mut settings = current.or(self.saved_settings().await).unwrap_or_else(|| WebSettings {
            address: (Ipv4Addr::LOCALHOST, DEFAULT_PORT).into(),
            public_url: None,
            token: new_token(),
            observer_token: new_token(),
        });
        if request.reset {
            settings.token = new_token();
            settings.observer_token = new_token();
        }
        settings.public_url = public_url.unwrap_or(settings.public_url);
        let mut failed_move = None;
        let mut new_listener = None;
        if task.is_none() {
            let fallbacks = [settings.address, SocketAddr::new(settings.address.ip(), 0)];
            let listener = match request.listen {
                None => TcpListener::bind(&fallbacks[..]).await,
                Some(wanted) => match TcpListener::bind(wanted).await {
                    // The page stays at its old address.
                    Err(error) if address.is_some() => {
                        failed_move = Some(cannot_listen(wanted, &error));
                        TcpListener::bind(settings.address).await
                    }
                    bound => bound,
                },
            };
            let listener = listener.map_err(|error| {
                cannot_listen(request.listen.unwrap_or(settings.address), &error)
            })?;
            settings.address = listener.local_addr().at("listen for", &self.settings_file)?;
            new_listener = Some(listener);
        }
        let json = serde_json::to_vec(&settings).at("write", &self.settings_file)?;
        self.settings_file.offload(move |path| Ok(files::replace(path, &json)?)).await?;
        if self.sessions.settings.borrow().as_ref() != Some(&settings) {
            self.sessions.settings.send_replace(Some(settings.clone()));
        }
        // Only now, or an open page would be told that the page is off, and give up its request.
        if let Some(listener) = new_listener {
            *task = Some(tokio::spawn(self.clone().serve(listener)));
        }
        match failed_move {
            Some(user_error) => Err(user_error),
            None => Ok(self.links(&settings, request.observe)),
        }
    }

    /// The address of one of its pages, with no token. `None` while it is off.
    pub(crate) fn url_of(&self, path: &str) -> Option<String> {
        Some(self.sessions.settings.borrow().as_ref()?.base_url() + path)
    }

    async fn saved_settings(&self) -> Option<WebSettings> {
        let bytes = self.settings_file.offload(|path| Ok(std::fs::read(path).at("read", path)?));
        serde_json::from_slice(&bytes.await.ok()?).or_log("read the web page's settings")
    }

    fn links(&self, settings: &WebSettings, observe: bool) -> WebLinks {
        let token = if observe { &settings.observer_token } else { &settings.token };
        let once = new_token();
        let local = settings.local_address();
        let base = settings.base_url();
        let links = WebLinks {
            url: Some(format!("{base}/?token={token}")),
            one_time_url: Some(format!("http://{local}/?token={once}")),
            is_exposed: !settings.address.ip().is_loopback(),
        };
        *lock(&self.sessions.one_time) = Some((once, token.clone()));
        links
    }

    async fn serve(self, listener: TcpListener) {
        let Self { app, sessions, shutdown, .. } = self;
        axum::serve(
            listener,
            app.layer(middleware::from_fn_with_state(sessions, auth::authenticate)),
        )
        .with_graceful_shutdown(async move { _ = shutdown.requested().await })
        .await
        .or_log("serve the web page");
    }
}

fn cannot_listen(address: SocketAddr, error: &std::io::Error) -> UserError {
    UserError::failure(
        format!("cannot listen on {address}: {error}"),
        "give --listen another address",
    )
}

/// The URL as a browser gives it in `Origin`. An empty one means that there is none.
fn origin(url: &str) -> Result<Option<String>, UserError> {
    if url.is_empty() {
        return Ok(None);
    }
    let origin = parse_origin(url).ok_or_else(|| {
        UserError::bad_input(
            format!("`{}` is not the address of a site", text::subject(url)),
            "give --public-url one with no path, such as https://inspan.example.com",
        )
    })?;
    Ok(Some(origin))
}

fn parse_origin(url: &str) -> Option<String> {
    let uri: Uri = url.to_ascii_lowercase().parse().ok()?;
    let scheme = uri.scheme_str()?;
    let default_port = match scheme {
        "http" => 80,
        "https" => 443,
        _ => return None,
    };
    if uri.path() != "/" || uri.query().is_some() || url.contains('@') {
        return None;
    }
    let port = uri.port_u16().filter(|port| *port != default_port).map(|port| format!(":{port}"));
    Some(format!("{scheme}://{}{}", uri.host()?, port.unwrap_or_default()))
}
