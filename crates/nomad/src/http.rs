//! One cluster, with one token.

use std::time::Duration;

use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper::http::request::Builder;
use hyper::{Method, Request, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use inspan_config::Pool;
use inspan_core::{Environment, Refusal, text};
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

use crate::tls::Tls;
use crate::{NomadError, Result};

const USUAL_ADDRESS: &str = "http://127.0.0.1:4646";
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);
/// For how long Nomad holds a read that waits for a change.
const WAIT_SECONDS: u64 = 5;
const ANSWER_BYTES: usize = 32 << 20;

pub(crate) type Socket = Either<TcpStream, Box<TlsStream<TcpStream>>>;

pub struct Nomad {
    pub(crate) pool: Pool,
    address: Uri,
    pub(crate) namespace: String,
    region: Option<String>,
    token: Option<String>,
    tls: Option<Tls>,
}

pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    /// Of the last change to what was read.
    pub(crate) index: u64,
    pub(crate) body: Bytes,
}

impl Nomad {
    /// `environment` gives what the pool does not, by the variables that Nomad's own CLI reads.
    pub fn new(pool: &Pool, environment: &Environment) -> std::result::Result<Self, Refusal> {
        let variable = |name: &str| {
            let value = environment.get(name)?.to_str()?.trim();
            (!value.is_empty()).then(|| value.to_owned())
        };
        let given = pool.address.clone().or_else(|| variable("NOMAD_ADDR"));
        let given = given.as_deref().unwrap_or(USUAL_ADDRESS);
        let is_web =
            |it: &Uri| matches!(it.scheme_str(), Some("http" | "https")) && it.host().is_some();
        let address = given.parse().ok().filter(is_web).ok_or_else(|| {
            let message = format!("`{}` is not an address of Nomad", text::subject(given));
            Refusal::bad_input(
                message,
                "give the pool an `address` such as https://nomad.example:4646",
            )
        })?;
        let is_secure = address.scheme_str() == Some("https");
        let namespace = pool.namespace.clone().or_else(|| variable("NOMAD_NAMESPACE"));
        Ok(Self {
            tls: is_secure.then(|| Tls::new(host_of(&address), variable)).transpose()?,
            namespace: namespace.unwrap_or_else(|| "default".to_owned()),
            region: variable("NOMAD_REGION"),
            token: variable("NOMAD_TOKEN"),
            pool: pool.clone(),
            address,
        })
    }

    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    /// Without any password that its address has.
    pub(crate) fn name(&self) -> &str {
        let authority = self.address.authority().map_or("", |it| it.as_str());
        authority.rsplit('@').next().unwrap_or_default()
    }

    pub(crate) async fn connect(&self) -> Result<Socket> {
        let port = self.address.port_u16().unwrap_or(if self.tls.is_some() { 443 } else { 80 });
        let socket = TcpStream::connect((host_of(&self.address), port)).await;
        let socket = socket.map_err(|error| self.outage(&error))?;
        socket.set_nodelay(true).map_err(|error| self.outage(&error))?;
        let Some(tls) = &self.tls else { return Ok(Either::Left(socket)) };
        match tls.connect(socket).await {
            Ok(socket) => Ok(Either::Right(Box::new(socket))),
            Err(error) => Err(self.broken(&error)),
        }
    }

    /// With the namespace, the region and the token.
    pub(crate) fn request(&self, root: &str, route: &str, query: &[(&str, &str)]) -> Builder {
        let region = self.region.iter().map(|region| ("region", region.as_str()));
        let query: Vec<_> = query
            .iter()
            .copied()
            .chain([("namespace", self.namespace.as_str())])
            .chain(region)
            .collect();
        let query = serde_urlencoded::to_string(query).unwrap_or_default();
        let prefix = self.address.path().trim_end_matches('/');
        let request = Request::builder().uri(format!("{root}{prefix}/v1/{route}?{query}"));
        let request = request.header("host", self.name());
        self.token.iter().fold(request, |request, token| request.header("x-nomad-token", token))
    }

    /// Only an answer of 404 or 500 is left to the caller: Nomad gives those for many things.
    pub(crate) async fn send(
        &self,
        method: Method,
        route: &str,
        query: &[(&str, &str)],
        body: String,
    ) -> Result<Answer> {
        let request =
            self.request("", route, query).method(method).body(Full::new(Bytes::from(body)));
        let request = request.map_err(|_| unsendable())?;
        let exchange = async {
            let opened = hyper::client::conn::http1::handshake(TokioIo::new(self.connect().await?));
            let (mut sender, connection) = opened.await.map_err(|error| self.broken(&error))?;
            tokio::spawn(connection);
            let response =
                sender.send_request(request).await.map_err(|error| self.broken(&error))?;
            let (head, body) = response.into_parts();
            let body = Limited::new(body, ANSWER_BYTES).collect().await;
            let body = body.map_err(|error| self.outage(&*error))?.to_bytes();
            let index =
                head.headers.get("x-nomad-index").and_then(|it| it.to_str().ok()?.parse().ok());
            Ok::<_, NomadError>(Answer { status: head.status, index: index.unwrap_or(0), body })
        };
        let answer = timeout(PATIENCE + Duration::from_secs(WAIT_SECONDS), exchange).await;
        let answer = answer.map_err(|error| self.outage(&error))??;
        match answer.status.as_u16() {
            200 | 404 | 500 => Ok(answer),
            _ => Err(self.failure(answer.status, &answer.body)),
        }
    }

    /// With `after`, it waits a while for a change past that index. Returns the newest index too.
    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        route: &str,
        after: u64,
    ) -> Result<(Vec<T>, u64)> {
        let query = [("index", &*after.to_string()), ("wait", &format!("{WAIT_SECONDS}s"))];
        let answer = self.send(Method::GET, route, &query, String::new()).await?;
        if !answer.status.is_success() {
            return Err(self.failure(answer.status, &answer.body));
        }
        let items: Option<_> =
            serde_json::from_slice(&answer.body).map_err(|error| self.outage(&error))?;
        Ok((items.unwrap_or_default(), answer.index))
    }

    pub(crate) fn failure(&self, status: StatusCode, said: &[u8]) -> NomadError {
        let said = text::head(&text::one_line(&String::from_utf8_lossy(said)), 400);
        let (name, said) = (self.name(), said.trim_end_matches('.'));
        let message = format!("Nomad at {name} refused: {said}");
        if said.contains("Permission denied") || said.contains("ACL token") {
            let remedy = format!(
                "where you add or retry the task, set NOMAD_TOKEN to a token that has the \
                capabilities submit-job, read-job, alloc-exec and alloc-node-exec in \
                the namespace `{}`",
                self.namespace
            );
            return Refusal::forbidden(message, remedy).into();
        }
        // It says "1 error occurred" of a job that is not valid.
        let is_invalid =
            status == 500 && (said.contains(" occurred") || said.contains("nonexistent"));
        if matches!(status.as_u16(), 429 | 500..) && !is_invalid {
            return NomadError::Outage(format!("Nomad at {name} answered: {said}"));
        }
        Refusal::failure(message, "mend the pool in your config").into()
    }

    pub(crate) fn outage(&self, error: &dyn std::error::Error) -> NomadError {
        NomadError::Outage(format!("Nomad at {} cannot be reached ({error})", self.name()))
    }

    /// An outage, unless a certificate is at fault.
    pub(crate) fn broken(&self, error: &(dyn std::error::Error + 'static)) -> NomadError {
        let mut causes =
            std::iter::successors(Some(error), |it| it.source()).map(ToString::to_string);
        match causes.find(|said| said.to_ascii_lowercase().contains("certificate")) {
            Some(said) => Refusal::failure(
                format!("TLS with Nomad at {} failed: {said}", self.name()),
                "check NOMAD_CACERT, NOMAD_CLIENT_CERT, NOMAD_CLIENT_KEY and NOMAD_TLS_SERVER_NAME",
            )
            .into(),
            None => self.outage(error),
        }
    }
}

pub(crate) fn unsendable() -> Refusal {
    Refusal::bad_input("the token or the address cannot be sent as it is", "check NOMAD_TOKEN")
}

fn host_of(address: &Uri) -> &str {
    address.host().unwrap_or_default().trim_matches(['[', ']'])
}
