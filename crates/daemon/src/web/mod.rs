//! The web page's server: off until it is asked for, and then on until it is told otherwise.

mod gate;
mod pages;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use axum::http::Uri;
use axum::middleware;
use inspan_core::{Refusal, text};
use inspan_protocol::board::{WebLinks, WebRequest};
use inspan_sys::{At, files, random_token};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::api;
use crate::state::{Daemon, lock};

/// If it is free.
const USUAL_PORT: u16 = 7477;

#[derive(Default)]
pub(crate) struct Web {
    /// `None` while it is off.
    door: watch::Sender<Option<Arc<Door>>>,
    server: tokio::sync::Mutex<Option<JoinHandle<()>>>,
    /// A token that signs in once, and the lasting one that it stands for.
    one_time: Mutex<Option<(String, String)>>,
}

/// Kept in an owner-only file, so that an open page outlives the daemon.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Door {
    address: SocketAddr,
    /// `https://host[:port]`, as a browser gives it in `Origin`.
    public_url: Option<String>,
    token: String,
    observer_token: String,
}

fn new_token() -> String {
    [(); 3].map(|()| random_token().0).concat()
}

impl Daemon {
    pub(crate) async fn reopen_web(self: &Arc<Self>) {
        if let Some(door) = self.kept_door() {
            let request = WebRequest { listen: Some(door.address), ..WebRequest::default() };
            if let Err(error) = self.set_web(request).await {
                tracing::warn!("the web page is off: {error}");
            }
        }
    }

    pub(crate) async fn set_web(
        self: &Arc<Self>,
        request: WebRequest,
    ) -> Result<WebLinks, Refusal> {
        let mut server = self.web.server.lock().await;
        let public_url = request.public_url.as_deref().map(origin).transpose()?;
        let (open, kept) = (self.web.door.borrow().clone(), self.kept_door());
        let moves = request
            .listen
            .is_some_and(|wanted| open.as_ref().is_none_or(|it| it.address != wanted));
        if let Some(old) = server.take_if(|_| request.off || moves) {
            self.web.door.send_replace(None);
            old.abort();
            let _ = old.await;
        }
        if request.off {
            files::remove(&self.home.web())?;
            return Ok(WebLinks::default());
        }
        let mut door =
            kept.filter(|_| open.is_none()).or(open.as_deref().cloned()).unwrap_or_else(|| Door {
                address: (Ipv4Addr::LOCALHOST, USUAL_PORT).into(),
                public_url: None,
                token: new_token(),
                observer_token: new_token(),
            });
        if request.reset {
            (door.token, door.observer_token) = (new_token(), new_token());
        }
        door.public_url = public_url.unwrap_or(door.public_url);
        let mut failure = None;
        if server.is_none() {
            let fallbacks = [door.address, SocketAddr::new(door.address.ip(), 0)];
            let listener = match request.listen {
                None => TcpListener::bind(&fallbacks[..]).await,
                Some(wanted) => match TcpListener::bind(wanted).await {
                    // It stays where it was.
                    Err(error) if open.is_some() => {
                        failure = Some(error);
                        TcpListener::bind(door.address).await
                    }
                    bound => bound,
                },
            };
            let listener = listener
                .map_err(|error| cannot_listen(request.listen.unwrap_or(door.address), &error))?;
            door.address = listener.local_addr().at("listen for", self.home.web())?;
            *server = Some(tokio::spawn(serve(Arc::clone(self), listener)));
        }
        let path = self.home.web();
        files::replace(&path, &serde_json::to_vec(&door).at("write", &path)?)?;
        let door = Arc::new(door);
        self.web
            .door
            .send_if_modified(|open| open.replace(Arc::clone(&door)).as_ref() != Some(&door));
        match failure.zip(request.listen) {
            Some((error, wanted)) => Err(cannot_listen(wanted, &error)),
            None => Ok(self.links(&door, request.observe)),
        }
    }

    fn kept_door(&self) -> Option<Door> {
        serde_json::from_slice(&std::fs::read(self.home.web()).ok()?).ok()
    }

    fn links(&self, door: &Door, observe: bool) -> WebLinks {
        let (token, once) = (if observe { &door.observer_token } else { &door.token }, new_token());
        let mut here = door.address;
        if here.ip().is_unspecified() {
            here.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let links = WebLinks {
            url: Some(format!(
                "{}/?token={token}",
                door.public_url.clone().unwrap_or(format!("http://{here}"))
            )),
            one_time_url: Some(format!("http://{here}/?token={once}")),
            is_exposed: !door.address.ip().is_loopback(),
        };
        *lock(&self.web.one_time) = Some((once, token.clone()));
        links
    }
}

async fn serve(daemon: Arc<Daemon>, listener: TcpListener) {
    let router = api::for_the_web(Arc::clone(&daemon))
        .layer(middleware::map_response(api::explained))
        .merge(pages::routes())
        .layer(middleware::from_fn_with_state(Arc::clone(&daemon), gate::gate))
        .with_state(Arc::clone(&daemon));
    let server = axum::serve(listener, router);
    if let Err(error) =
        server.with_graceful_shutdown(async move { _ = daemon.stopping().await }).await
    {
        tracing::error!("the web page has stopped: {error}");
    }
}

fn cannot_listen(address: SocketAddr, error: &std::io::Error) -> Refusal {
    Refusal::failure(
        format!("cannot listen on {address}: {error}"),
        "give --listen another address",
    )
}

/// `None` for an empty text.
fn origin(url: &str) -> Result<Option<String>, Refusal> {
    let read = || {
        let uri: Uri = url.to_ascii_lowercase().parse().ok()?;
        let usual_port =
            [("http", 80), ("https", 443)].into_iter().find(|it| Some(it.0) == uri.scheme_str())?;
        let port =
            uri.port_u16().filter(|port| *port != usual_port.1).map(|port| format!(":{port}"));
        let is_bare = uri.path() == "/" && uri.query().is_none() && !url.contains('@');
        is_bare.then_some(format!("{}://{}{}", usual_port.0, uri.host()?, port.unwrap_or_default()))
    };
    let refusal = || {
        let message = format!("`{}` is not the address of a site", text::subject(url));
        Refusal::bad_input(
            message,
            "give --public-url one with no path, such as https://inspan.example.com",
        )
    };
    (!url.is_empty()).then(|| read().ok_or_else(refusal)).transpose()
}
