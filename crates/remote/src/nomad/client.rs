//! Requests to one cluster, with one token.

use std::error::Error;
use std::time::Duration;

use inspan_config::Pool;
use inspan_core::{Environment, UserError, text};
use inspan_http::{NetworkSettings, cause};
use reqwest::redirect::Policy;
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;

use crate::nomad::error::{NomadError, Result};
use crate::nomad::tls;

const DEFAULT_ADDRESS: &str = "http://127.0.0.1:4646";
pub(crate) const TIMEOUT: Duration = Duration::from_secs(10);
/// How long Nomad holds a blocking query before it answers that nothing changed.
const WAIT_SECONDS: u64 = 5;
const MAX_BODY_BYTES: usize = 32 << 20;

pub struct NomadClient {
    pub(crate) pool: Pool,
    client: Client,
    root: Url,
    /// The host and port of the address, without any password.
    authority: String,
    pub(crate) namespace: String,
    region: Option<String>,
    token: Option<String>,
}

pub(crate) struct Reply {
    pub(crate) status: StatusCode,
    /// Nomad's index of the last change to what was read.
    index: u64,
    pub(crate) body: Vec<u8>,
}

impl NomadClient {
    /// What the pool leaves out comes from the variables that Nomad's own CLI reads.
    pub fn new(pool: &Pool, environment: &Environment) -> Result<Self, UserError> {
        let address = pool.address.as_deref().or(environment.text("NOMAD_ADDR"));
        let mut root = parse_address(address.unwrap_or(DEFAULT_ADDRESS))?;
        let authority = root.authority().rsplit('@').next().unwrap_or_default().to_owned();
        let network = NetworkSettings::new(environment);
        let builder = network.builder().map_err(inspan_http::bad_settings)?;
        // A redirect would take the token along, and an idle connection may lead to a dead server.
        let builder = builder.redirect(Policy::none()).pool_max_idle_per_host(0);
        let builder = if root.scheme() == "https" {
            tls::configure(builder, &mut root, network.custom_roots(), environment)?
        } else {
            builder.tls_certs_only([])
        };
        let client = builder.build().map_err(|error| tls_failure(&authority, &cause(&error)))?;
        let namespace = pool.namespace.as_deref().or(environment.text("NOMAD_NAMESPACE"));
        Ok(Self {
            pool: pool.clone(),
            client,
            root,
            authority,
            namespace: namespace.unwrap_or("default").to_owned(),
            region: environment.text("NOMAD_REGION").map(str::to_owned),
            token: environment.text("NOMAD_TOKEN").map(str::to_owned),
        })
    }

    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    /// Has the namespace, the region and the token.
    pub(crate) fn request(&self, method: Method, route: &str) -> RequestBuilder {
        let mut url = self.root.clone();
        url.set_path(&format!("{}/v1/{route}", self.root.path().trim_end_matches('/')));
        let request = self.client.request(method, url).header("host", &self.authority);
        let request = request
            .query(&[("namespace", Some(&self.namespace)), ("region", self.region.as_ref())]);
        match &self.token {
            Some(token) => request.header("x-nomad-token", token),
            None => request,
        }
    }

    /// Returns a 404 or a 500 for the caller to judge, because Nomad uses those for many things.
    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Reply> {
        let response = request.timeout(TIMEOUT + Duration::from_secs(WAIT_SECONDS)).send().await;
        let reply = self.read(response.map_err(|error| self.classify_error(&error))?).await?;
        match reply.status.as_u16() {
            200 | 404 | 500 => Ok(reply),
            _ => Err(self.classify_reply(&reply)),
        }
    }

    pub(crate) async fn read(&self, mut response: Response) -> Result<Reply> {
        let index = response.headers().get("x-nomad-index");
        let index = index.and_then(|index| index.to_str().ok()?.parse().ok()).unwrap_or(0);
        let mut body = Vec::new();
        while let Some(chunk) =
            response.chunk().await.map_err(|error| self.outage(&cause(&error)))?
        {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_BODY_BYTES {
                return Err(self.outage("the response is too large"));
            }
        }
        Ok(Reply { status: response.status(), index, body })
    }

    /// Returns the items and their index. If `after` is not 0, waits a while for a later index.
    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        route: &str,
        after: u64,
    ) -> Result<(Vec<T>, u64)> {
        let query = [("index", after.to_string()), ("wait", format!("{WAIT_SECONDS}s"))];
        let reply = self.send(self.request(Method::GET, route).query(&query)).await?;
        if !reply.status.is_success() {
            return Err(self.classify_reply(&reply));
        }
        let items: Option<Vec<T>> =
            serde_json::from_slice(&reply.body).map_err(|error| self.outage(&error.to_string()))?;
        Ok((items.unwrap_or_default(), reply.index))
    }

    /// Whether an error from Nomad is an outage or needs the user.
    pub(crate) fn classify_reply(&self, reply: &Reply) -> NomadError {
        let body = text::head(&text::one_line(&String::from_utf8_lossy(&reply.body)), 400);
        let body = body.trim_end_matches('.');
        let refused = format!("Nomad at {} refused: {body}", self.authority);
        if body.contains("Permission denied") || body.contains("ACL token") {
            let remedy = format!(
                "where you add or retry the task, set NOMAD_TOKEN to a token that has the \
                capabilities submit-job, read-job, alloc-exec and alloc-node-exec in \
                the namespace `{}`",
                self.namespace
            );
            return UserError::forbidden(refused, remedy).into();
        }
        // Nomad answers an invalid job with a 500 that says "1 error occurred".
        let is_invalid_job =
            reply.status == 500 && (body.contains(" occurred") || body.contains("nonexistent"));
        if matches!(reply.status.as_u16(), 429 | 500..) && !is_invalid_job {
            return NomadError::Outage(format!("Nomad at {} answered: {body}", self.authority));
        }
        UserError::failure(refused, "fix the pool in your config").into()
    }

    /// A request that got no response is an outage, unless the token or a certificate is at fault.
    pub(crate) fn classify_error(&self, error: &reqwest::Error) -> NomadError {
        if error.is_builder() {
            let message = "the token has a character that cannot be sent";
            return UserError::bad_input(message, "check NOMAD_TOKEN").into();
        }
        let causes = std::iter::successors(error.source(), |&cause| cause.source());
        let mut messages = causes.map(ToString::to_string);
        match messages.find(|message| message.to_ascii_lowercase().contains("certificate")) {
            Some(message) => tls_failure(&self.authority, &message).into(),
            None => self.outage(&cause(error)),
        }
    }

    pub(crate) fn outage(&self, why: &str) -> NomadError {
        NomadError::Outage(format!("Nomad at {} cannot be reached ({why})", self.authority))
    }
}

fn parse_address(address: &str) -> Result<Url, UserError> {
    match Url::parse(address) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err(UserError::bad_input(
            format!("`{}` is not an address of Nomad", text::subject(address)),
            "give the pool an `address` such as https://nomad.example:4646",
        )),
    }
}

fn tls_failure(authority: &str, why: &str) -> UserError {
    UserError::failure(
        format!("TLS with Nomad at {authority} failed: {why}"),
        "check NOMAD_CACERT, NOMAD_CLIENT_CERT, NOMAD_CLIENT_KEY and NOMAD_TLS_SERVER_NAME",
    )
}
