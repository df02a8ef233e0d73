//! One service, with one token: conditional requests, pages and rate limits.

use std::collections::HashMap;
use std::io::Read;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use inspan_core::text;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use ureq::http::{HeaderMap, Method, Request, Response};
use ureq::tls::{PemItem, RootCerts, TlsConfig};

use crate::{ForgeError, Result};

const PATIENCE: Duration = Duration::from_secs(30);
const ANSWER_BYTES: u64 = 32 << 20;
const LOG_BYTES: u64 = 256 << 20;
const KEPT_BYTES: usize = 8 << 20;
const PAGES: usize = 100;
/// What GitHub asks for when a limit names no time.
const USUAL_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(2 * 3_600);

pub struct Http {
    agent: ureq::Agent,
    root: String,
    authorization: Option<String>,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// The last answer to each read that came with an `ETag`.
    answers: HashMap<String, (String, Answer)>,
    bytes: usize,
    /// Nothing is sent before this.
    paused_until: Option<Timestamp>,
}

#[derive(Clone)]
struct Answer {
    body: Vec<u8>,
    has_next: bool,
    /// It is from memory, and so is what it says of a next page.
    is_unchanged: bool,
}

impl Http {
    /// `certificates`, in PEM, replace the usual roots.
    pub fn new(root: &str, authorization: Option<String>, certificates: Option<&[u8]>) -> Self {
        let own = certificates.into_iter().flat_map(ureq::tls::parse_pem);
        let own: Vec<_> = own
            .filter_map(|it| if let Ok(PemItem::Certificate(it)) = it { Some(it) } else { None })
            .collect();
        let roots =
            if own.is_empty() { RootCerts::WebPki } else { RootCerts::new_with_certs(&own) };
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .timeout_global(Some(PATIENCE))
            .user_agent(concat!("inspan/", env!("CARGO_PKG_VERSION")))
            // A repository that was renamed answers from another route of the same host.
            .redirect_auth_headers(ureq::config::RedirectAuthHeaders::SameHost)
            .tls_config(TlsConfig::builder().root_certs(roots).build());
        let root = root.trim_end_matches('/').to_owned();
        Self { agent: config.build().into(), root, authorization, memory: Mutex::default() }
    }

    pub fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        self.decode(&self.read(route)?.body)
    }

    /// Pages are asked for by number, so that no link can lead the token elsewhere.
    pub(crate) fn pages<T: DeserializeOwned>(
        &self,
        route: &str,
        size: usize,
        within: Option<&str>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        for page in 1..=PAGES {
            let answer = self.read(&format!("{route}&page={page}"))?;
            let body: Value = self.decode(&answer.body)?;
            let list = within.map_or(Some(&body), |name| body.get(name)).unwrap_or(&body);
            let list = Option::<Vec<T>>::deserialize(list)
                .map_err(|it| self.garbled(&it))?
                .unwrap_or_default();
            // A full last page stays the same when another is begun.
            let may_go_on = answer.has_next || answer.is_unchanged && list.len() >= size;
            items.extend(list);
            if !may_go_on {
                return Ok(items);
            }
        }
        Err(ForgeError::Passing(format!("a list at {} has over {PAGES} pages", self.host())))
    }

    pub(crate) fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        route: &str,
        body: &Value,
    ) -> Result<T> {
        let response = self.send(method, &self.url(route), None, Some(body))?;
        let body = self.body(response)?;
        self.decode(if body.is_empty() { b"null" } else { &body })
    }

    /// GitHub Enterprise serves GraphQL beside its REST root, and the others at or below theirs.
    pub(crate) fn graphql<T: DeserializeOwned>(&self, query: &str, variables: Value) -> Result<T> {
        let root = self.root.strip_suffix("/v3").or(self.root.strip_suffix("/graphql"));
        let url = format!("{}/graphql", root.unwrap_or(&self.root));
        let body = json!({"query": query, "variables": variables});
        let response = self.send(Method::POST, &url, None, Some(&body))?;
        let mut answer: Value = self.decode(&self.body(response)?)?;
        let error = &answer["errors"][0];
        match error["message"].as_str() {
            None => serde_json::from_value(answer["data"].take()).map_err(|it| self.garbled(&it)),
            Some(_) if error["type"] == "RATE_LIMITED" => Err(self.limited(None)),
            Some(said)
                if said.starts_with("Something went wrong")
                    || error["extensions"]["code"] == "INTERNAL_SERVER_ERROR" =>
            {
                Err(ForgeError::Passing(format!("{} failed to answer", self.host())))
            }
            Some(said) => Err(self.refused(422, said)),
        }
    }

    /// The end of a text that may be very long.
    pub(crate) fn tail(&self, route: &str, bytes: usize) -> Result<String> {
        let response = self.send(Method::GET, &self.url(route), None, None)?;
        let (mut log, mut kept) = (response.into_body().into_reader().take(LOG_BYTES), Vec::new());
        while (&mut log).take(1 << 20).read_to_end(&mut kept).map_err(|it| self.broken(&it))? > 0 {
            kept.drain(..kept.len().saturating_sub(bytes));
        }
        Ok(String::from_utf8_lossy(&kept).into_owned())
    }

    fn read(&self, route: &str) -> Result<Answer> {
        let known = self.memory().answers.get(route).cloned();
        let tag = known.as_ref().map(|(tag, _)| tag.as_str());
        let response = self.send(Method::GET, &self.url(route), tag, None)?;
        let has_next =
            header(response.headers(), "link").is_some_and(|link| link.contains("rel=\"next\""));
        if let Some((_, answer)) = known.filter(|_| response.status() == 304) {
            return Ok(Answer { is_unchanged: true, ..answer });
        }
        let tag = header(response.headers(), "etag").map(str::to_owned);
        let answer = Answer { has_next, is_unchanged: false, body: self.body(response)? };
        if let Some(tag) = tag {
            let mut memory = self.memory();
            memory.bytes += answer.body.len();
            if memory.bytes > KEPT_BYTES {
                (memory.answers, memory.bytes) = (HashMap::new(), answer.body.len());
            }
            memory.answers.insert(route.to_owned(), (tag, answer.clone()));
        }
        Ok(answer)
    }

    fn send(
        &self,
        method: Method,
        url: &str,
        tag: Option<&str>,
        body: Option<&Value>,
    ) -> Result<Response<ureq::Body>> {
        let paused_until = self.memory().paused_until.filter(|until| *until > Timestamp::now());
        if paused_until.is_some() {
            return Err(self.limited(paused_until));
        }
        let headers = [
            ("accept", Some("application/json")),
            ("authorization", self.authorization.as_deref()),
            ("content-type", body.map(|_| "application/json")),
            ("if-none-match", tag),
        ];
        let mut request = Request::builder().method(method).uri(url);
        for (name, value) in headers {
            if let Some(value) = value {
                request = request.header(name, value);
            }
        }
        let unsendable = |_| self.refused(401, "the token or the address cannot be sent as it is");
        let response = match body {
            Some(body) => self.agent.run(request.body(body.to_string()).map_err(unsendable)?),
            None => self.agent.run(request.body(()).map_err(unsendable)?),
        };
        let response = response.map_err(|error| self.broken(&error))?;
        let pause = pause(response.headers());
        self.memory().paused_until = pause;
        if response.status().as_u16() < 400 {
            Ok(response)
        } else {
            Err(self.failure(response, pause))
        }
    }

    /// Tells a rate limit and an outage from a refusal.
    fn failure(&self, response: Response<ureq::Body>, pause: Option<Timestamp>) -> ForgeError {
        let status = response.status().as_u16();
        let body = self.body(response).unwrap_or_default();
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let said = [&body["message"], &body["errors"][0]["message"]].map(Value::as_str);
        let said = said.into_iter().flatten().collect::<Vec<_>>().join(": ");
        let is_limit = status == 429
            || status == 403 && (pause.is_some() || said.contains("rate limit"))
            || body["errors"][0]["extensions"]["code"] == "RATELIMITED";
        match status {
            _ if is_limit => self.limited(pause),
            408 | 500.. => ForgeError::Passing(format!("{} answered {status}", self.host())),
            _ => self.refused(status, &said),
        }
    }

    fn body(&self, response: Response<ureq::Body>) -> Result<Vec<u8>> {
        let read = response.into_body().into_with_config().limit(ANSWER_BYTES).read_to_vec();
        read.map_err(|error| self.broken(&error))
    }

    fn decode<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T> {
        serde_json::from_slice(body).map_err(|error| self.garbled(&error))
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn url(&self, route: &str) -> String {
        format!("{}{route}", self.root)
    }

    fn host(&self) -> &str {
        let authority = self.root.split('/').nth(2).unwrap_or(&self.root);
        authority.rsplit('@').next().unwrap_or(authority)
    }

    /// Also keeps anything more from being sent until then.
    fn limited(&self, until: Option<Timestamp>) -> ForgeError {
        let until = until.unwrap_or_else(|| Timestamp::now() + USUAL_PAUSE);
        self.memory().paused_until = Some(until);
        ForgeError::Passing(format!(
            "{} has a rate limit until {}",
            self.host(),
            until.strftime("%T UTC")
        ))
    }

    fn refused(&self, status: u16, said: &str) -> ForgeError {
        let said = text::head(text::one_line(said).trim_end_matches('.'), 300);
        ForgeError::Refused {
            status,
            message: format!("{} refused: {said} ({status})", self.host()),
        }
    }

    fn broken(&self, error: &dyn std::error::Error) -> ForgeError {
        ForgeError::Passing(format!("{} cannot be reached ({error})", self.host()))
    }

    fn garbled(&self, error: &serde_json::Error) -> ForgeError {
        let why = text::head(&text::one_line(&error.to_string()), 200);
        ForgeError::Passing(format!("the answer of {} cannot be read ({why})", self.host()))
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// Until when a response says to send nothing more.
fn pause(headers: &HeaderMap) -> Option<Timestamp> {
    let (now, number) = (Timestamp::now(), |name: &str| header(headers, name)?.parse::<i64>().ok());
    let asked = header(headers, "retry-after").and_then(|after| match after.parse() {
        Ok(seconds) => now.checked_add(Duration::from_secs(seconds)).ok(),
        Err(_) => jiff::fmt::rfc2822::parse(after).ok().map(|time| time.timestamp()),
    });
    // GitHub counts in seconds, and Linear in milliseconds.
    let budgets = [("", 1_000), ("requests-", 1), ("complexity-", 1)];
    let resets = budgets.into_iter().filter_map(|(kind, millis)| {
        number(&format!("x-ratelimit-{kind}remaining")).filter(|left| *left <= 0)?;
        Timestamp::from_millisecond(
            number(&format!("x-ratelimit-{kind}reset"))?.checked_mul(millis)?,
        )
        .ok()
    });
    asked.or(resets.max()).map(|until| until.min(now + LONGEST_PAUSE))
}
