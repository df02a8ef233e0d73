//! A JSON API reached with one token: conditional requests, pagination and rate limits.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::error::Error;
use std::io::Read;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use inspan_core::{Environment, UserError, text};
use inspan_http::NetworkSettings;
use jiff::Timestamp;
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::error::{BAD_CERTIFICATE, ForgeError, Result};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BODY_BYTES: u64 = 32 << 20;
const MAX_LOG_BYTES: u64 = 256 << 20;
const MAX_CACHED_BYTES: usize = 8 << 20;
pub(crate) const MAX_PAGES: usize = 100;
/// What GitHub recommends when a rate limit gives no time.
const DEFAULT_PAUSE: Duration = Duration::from_secs(60);
const MAX_PAUSE: Duration = Duration::from_secs(2 * 3_600);

/// One client for each service and token, so that all tasks share its rate limit and its cache.
pub struct ApiClientCache {
    /// For an environment that names no proxy or CA file.
    default_network: NetworkSettings,
    apis: Mutex<HashMap<ApiClientKey, Arc<ApiClient>>>,
}

#[derive(PartialEq, Eq, Hash)]
struct ApiClientKey {
    root: String,
    authorization: String,
    network: NetworkSettings,
}

impl ApiClientCache {
    pub fn new(own_environment: &Environment) -> Self {
        Self { default_network: NetworkSettings::new(own_environment), apis: Mutex::default() }
    }

    pub(crate) fn get(
        &self,
        root: String,
        authorization: String,
        environment: &Environment,
    ) -> Result<Arc<ApiClient>, UserError> {
        let network = NetworkSettings::new(environment).or(&self.default_network);
        let mut apis = self.apis.lock().unwrap_or_else(PoisonError::into_inner);
        match apis.entry(ApiClientKey { root, authorization, network }) {
            Entry::Occupied(entry) => Ok(Arc::clone(entry.get())),
            Entry::Vacant(entry) => {
                let key = entry.key();
                let api = ApiClient::new(&key.root, Some(&key.authorization), &key.network)?;
                Ok(Arc::clone(entry.insert(Arc::new(api))))
            }
        }
    }
}

pub(crate) struct ApiClient {
    client: Client,
    root: String,
    /// Sent with every request. reqwest drops the token when a redirect leaves the host.
    headers: HeaderMap,
    state: Mutex<CacheAndRateLimit>,
}

#[derive(Default)]
struct CacheAndRateLimit {
    /// The last response to each route that came with an `ETag`, and that tag.
    cache: HashMap<String, (String, Page)>,
    cached_bytes: usize,
    /// The end of a rate limit. Nothing is sent before it.
    paused_until: Option<Timestamp>,
}

#[derive(Clone)]
struct Page {
    body: Vec<u8>,
    has_next: bool,
    /// The length of the whole list. Some of Gitea's lists say only this.
    total: Option<usize>,
    /// If so, `has_next` may be out of date.
    is_from_cache: bool,
}

impl ApiClient {
    pub(crate) fn new(
        root: &str,
        authorization: Option<&str>,
        network: &NetworkSettings,
    ) -> Result<Self, UserError> {
        let mut headers = HeaderMap::new();
        headers.insert("accept", HeaderValue::from_static("application/json"));
        if let Some(authorization) = authorization {
            let value = authorization.parse().map_err(|_| {
                UserError::bad_input(
                    "the token has a character that cannot be sent",
                    "check the token",
                )
            })?;
            headers.insert(AUTHORIZATION, value);
        }
        let client = network.blocking_client(TIMEOUT).map_err(inspan_http::bad_settings)?;
        let root = root.trim_end_matches('/').to_owned();
        Ok(Self { client, root, headers, state: Mutex::default() })
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        self.decode(&self.get_page(route)?.body)
    }

    /// Every item of a list. `field` holds it, unless the response is the list itself. Pages are
    /// requested by number, so that no `Link` header can send the token to another host.
    pub(crate) fn get_all<T: DeserializeOwned>(
        &self,
        route: &str,
        page_size: usize,
        field: Option<&str>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        for number in 1..=MAX_PAGES {
            let page = self.get_page(&format!("{route}&page={number}"))?;
            let body: Value = self.decode(&page.body)?;
            let list = field.and_then(|field| body.get(field)).unwrap_or(&body);
            let list = Option::<Vec<T>>::deserialize(list)
                .map_err(|error| self.unreadable(&error))?
                .unwrap_or_default();
            // A full last page keeps its ETag when a new page starts after it.
            let may_have_next = page.has_next || page.is_from_cache && list.len() >= page_size;
            // The total may count items that the token cannot see.
            let is_past = |total| list.is_empty() && number * page_size >= total;
            let is_short = |total| items.len() + list.len() < total && !is_past(total);
            let may_have_next = may_have_next || page.total.is_some_and(is_short);
            items.extend(list);
            if !may_have_next {
                return Ok(items);
            }
        }
        Err(ForgeError::Transient(format!("a list at {} has over {MAX_PAGES} pages", self.host())))
    }

    pub(crate) fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        route: &str,
        body: &Value,
    ) -> Result<T> {
        let response = self.send(self.client.request(method, self.url(route)).json(body))?;
        let body = self.read_body(response)?;
        self.decode(if body.is_empty() { b"null" } else { &body })
    }

    /// GitHub Enterprise serves GraphQL beside its REST root, and the others at or below theirs.
    pub(crate) fn graphql<T: DeserializeOwned>(&self, query: &str, variables: Value) -> Result<T> {
        let root = self.root.strip_suffix("/v3").or(self.root.strip_suffix("/graphql"));
        let url = format!("{}/graphql", root.unwrap_or(&self.root));
        let request = self.client.post(url).json(&json!({"query": query, "variables": variables}));
        let body: Value = self.decode(&self.read_body(self.send(request)?)?)?;
        let error = &body["errors"][0];
        let Some(message) = error["message"].as_str() else {
            return T::deserialize(&body["data"]).map_err(|error| self.unreadable(&error));
        };
        if error["type"] == "RATE_LIMITED" {
            Err(self.rate_limited(None))
        } else if message.starts_with("Something went wrong")
            || error["extensions"]["code"] == "INTERNAL_SERVER_ERROR"
        {
            Err(ForgeError::Transient(format!("{} failed to answer", self.host())))
        } else {
            Err(self.refused(422, message))
        }
    }

    /// The last `bytes` of a text that may be very long.
    pub(crate) fn get_tail(&self, route: &str, bytes: usize) -> Result<String> {
        let mut body = self.send(self.client.get(self.url(route)))?.take(MAX_LOG_BYTES);
        let mut tail = Vec::new();
        loop {
            let read = (&mut body).take(1 << 20).read_to_end(&mut tail);
            if read.map_err(|error| self.unreachable(&error))? == 0 {
                return Ok(String::from_utf8_lossy(&tail).into_owned());
            }
            tail.drain(..tail.len().saturating_sub(bytes));
        }
    }

    fn get_page(&self, route: &str) -> Result<Page> {
        let cached = self.state().cache.get(route).cloned();
        let mut request = self.client.get(self.url(route));
        if let Some((etag, _)) = &cached {
            request = request.header("if-none-match", etag);
        }
        let response = self.send(request)?;
        if response.status() == StatusCode::NOT_MODIFIED
            && let Some((_, page)) = cached
        {
            return Ok(Page { is_from_cache: true, ..page });
        }
        let has_next =
            header(response.headers(), "link").is_some_and(|link| link.contains("rel=\"next\""));
        let etag = header(response.headers(), "etag").map(str::to_owned);
        let total = header(response.headers(), "x-total-count").and_then(|text| text.parse().ok());
        let page = Page { has_next, total, is_from_cache: false, body: self.read_body(response)? };
        if let Some(etag) = etag {
            let mut state = self.state();
            if state.cached_bytes + page.body.len() > MAX_CACHED_BYTES {
                state.cache.clear();
                state.cached_bytes = 0;
            }
            state.cached_bytes += page.body.len();
            state.cache.insert(route.to_owned(), (etag, page.clone()));
        }
        Ok(page)
    }

    fn send(&self, request: RequestBuilder) -> Result<Response> {
        let paused_until = self.state().paused_until;
        if paused_until.is_some_and(|until| until > Timestamp::now()) {
            return Err(self.rate_limited(paused_until));
        }
        let response = request.headers(self.headers.clone()).send().map_err(|error| {
            if error.is_builder() {
                self.refused(400, "its address is not a valid URL")
            } else if error.is_redirect() {
                self.refused(400, "its redirects do not end")
            } else {
                self.unreachable(&error)
            }
        })?;
        let pause = requested_pause(response.headers());
        self.state().paused_until = pause;
        // Jira answers a wrong token as it would a stranger: a search succeeds, and finds nothing.
        let login = header(response.headers(), "x-seraph-loginreason");
        if matches!(login, Some("AUTHENTICATED_FAILED" | "AUTHENTICATION_DENIED")) {
            return Err(self.refused(401, "the token is wrong or has expired"));
        }
        if response.status().as_u16() >= 400 {
            return Err(self.classify_failure(response, pause));
        }
        Ok(response)
    }

    /// Separates rate limits and outages, which are retried, from refusals.
    fn classify_failure(&self, response: Response, pause: Option<Timestamp>) -> ForgeError {
        let status = response.status().as_u16();
        let body = self.read_body(response).unwrap_or_default();
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let message = complaint(&body);
        if status == 429
            || status == 403 && (pause.is_some() || message.contains("rate limit"))
            || body["errors"][0]["extensions"]["code"] == "RATELIMITED"
        {
            return self.rate_limited(pause);
        }
        match status {
            408 | 500.. => ForgeError::Transient(format!("{} answered {status}", self.host())),
            _ => self.refused(status, &message),
        }
    }

    fn read_body(&self, response: Response) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        let mut limited = response.take(MAX_BODY_BYTES);
        limited.read_to_end(&mut body).map_err(|error| self.unreachable(&error))?;
        if limited.limit() == 0 {
            return Err(self.unreadable(&"it is too large"));
        }
        Ok(body)
    }

    fn decode<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T> {
        serde_json::from_slice(body).map_err(|error| self.unreadable(&error))
    }

    fn state(&self) -> MutexGuard<'_, CacheAndRateLimit> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn url(&self, route: &str) -> String {
        format!("{}{route}", self.root)
    }

    /// For messages, so without any password.
    fn host(&self) -> &str {
        let authority = self.root.split('/').nth(2).unwrap_or(&self.root);
        authority.rsplit('@').next().unwrap_or(authority)
    }

    /// Also holds back all requests until then.
    fn rate_limited(&self, until: Option<Timestamp>) -> ForgeError {
        let until = until.unwrap_or_else(|| Timestamp::now() + DEFAULT_PAUSE);
        self.state().paused_until = Some(until);
        let until = until.strftime("%T UTC");
        ForgeError::Transient(format!("{} has a rate limit until {until}", self.host()))
    }

    fn refused(&self, status: u16, message: &str) -> ForgeError {
        let message = text::head(text::one_line(message).trim_end_matches('.'), 300);
        let message = format!("{} refused: {message} ({status})", self.host());
        ForgeError::Refused { status, message }
    }

    fn unreachable(&self, error: &(dyn Error + 'static)) -> ForgeError {
        let cause = inspan_http::cause(error);
        if cause.contains("certificate") {
            let message = format!("{} is not trusted ({cause})", self.host());
            return ForgeError::Refused { status: BAD_CERTIFICATE, message };
        }
        ForgeError::Transient(format!("{} cannot be reached ({cause})", self.host()))
    }

    pub(crate) fn unreadable(&self, why: &dyn std::fmt::Display) -> ForgeError {
        let why = text::head(&text::one_line(&why.to_string()), 200);
        ForgeError::Transient(format!("the response from {} cannot be read ({why})", self.host()))
    }
}

/// The text of an error's body, wherever this service puts it.
fn complaint(body: &Value) -> String {
    fn strings(value: &Value) -> Vec<&str> {
        match value {
            Value::Array(items) => items.iter().flat_map(strings).collect(),
            Value::Object(fields) => fields.values().flat_map(strings).collect(),
            _ => Vec::from_iter(value.as_str()),
        }
    }
    let errors = &body["errors"];
    let details = if errors.is_array() { &errors[0]["message"] } else { errors };
    let parts = [&body["message"], &body["error"], &body["errorMessages"], details];
    text::join(parts.into_iter().flat_map(strings), ": ")
}

pub(crate) fn query(pairs: &[(&str, &str)]) -> String {
    serde_urlencoded::to_string(pairs).unwrap_or_default()
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// The time before which a response says to send nothing more.
fn requested_pause(headers: &HeaderMap) -> Option<Timestamp> {
    let now = Timestamp::now();
    let retry_after = header(headers, "retry-after").and_then(|after| match after.parse() {
        Ok(seconds) => now.checked_add(Duration::from_secs(seconds)).ok(),
        Err(_) => jiff::fmt::rfc2822::parse(after).ok().map(|time| time.timestamp()),
    });
    let number = |name: String| header(headers, &name)?.parse::<i64>().ok();
    // GitHub gives the reset in seconds, and Linear gives its two in milliseconds.
    let budgets = [("", 1_000), ("requests-", 1), ("complexity-", 1)];
    let resets = budgets.into_iter().filter_map(|(budget, millis_per_unit)| {
        if number(format!("x-ratelimit-{budget}remaining"))? > 0 {
            return None;
        }
        let reset = number(format!("x-ratelimit-{budget}reset"))?;
        Timestamp::from_millisecond(reset.checked_mul(millis_per_unit)?).ok()
    });
    retry_after.or(resets.max()).map(|until| until.min(now + MAX_PAUSE))
}
