//! ntfy. A button publishes to a second topic, which the daemon subscribes to, so that no port is
//! opened.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::*;
use inspan_config::NotifySettings;
use inspan_core::{Environment, text};
use reqwest::{RequestBuilder, Response, StatusCode, Url};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ChannelFailure, Message, TIMEOUT, client};

const SERVER: &str = "the ntfy server";
const ANSWERS_SUFFIX: &str = "-answers";
const LONGEST_TOPIC: usize = 64;
/// On a server that is open to all, a shorter name is too easy to guess.
const SHORTEST_SECRET_TOPIC: usize = 16;
/// The server refuses more.
pub(in crate::notifier) const MOST_BUTTONS: usize = 3;
/// The server sends a line every 45 seconds.
const SILENCE: Duration = Duration::from_secs(120);
const SUBSCRIPTION: Duration = Duration::from_secs(86_400);
const LONGEST_LINE: usize = 64 << 10;

pub(in crate::notifier) struct Ntfy {
    url: Url,
    token: Option<String>,
    environment: Arc<Environment>,
}

/// A message on the topic for answers.
#[derive(Deserialize)]
pub(in crate::notifier) struct Answer {
    pub(in crate::notifier) id: String,
    pub(in crate::notifier) message: String,
}

pub(in crate::notifier) struct Subscription {
    response: Response,
    unread: Vec<u8>,
}

impl Ntfy {
    pub(in crate::notifier) fn new(
        notify: &NotifySettings,
        environment: &Arc<Environment>,
    ) -> Result<Self, ChannelFailure> {
        let url = Url::parse(notify.ntfy.as_deref().unwrap_or_default()).map_err(|error| {
            ChannelFailure::refused(
                format!("`ntfy` is not a URL: {error}"),
                "correct it under [notify]",
            )
        })?;
        Ok(Self { url, token: notify.ntfy_token.clone(), environment: Arc::clone(environment) })
    }

    fn topic(&self) -> &str {
        self.url.path().rsplit('/').next().unwrap_or_default()
    }

    /// Whoever can read the topic can press its buttons, so one that strangers may read has none.
    pub(in crate::notifier) fn is_private(&self) -> bool {
        let host = self.url.host_str().unwrap_or_default();
        let is_local = host == "localhost"
            || host.parse::<Ipv4Addr>().is_ok_and(|ip| ip.is_loopback() || ip.is_private());
        // On the project's public server, a login does not make a topic private.
        let has_login = self.token.is_some() && host != "ntfy.sh";
        is_local || has_login || self.topic().len() >= SHORTEST_SECRET_TOPIC
    }

    fn answers_topic(&self) -> String {
        let topic = self.topic();
        format!(
            "{}{ANSWERS_SUFFIX}",
            &topic[..topic.len().min(LONGEST_TOPIC - ANSWERS_SUFFIX.len())]
        )
    }

    /// Keeps any login that the topic's address has.
    fn answers_url(&self, rest: &[&str]) -> Url {
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop().push(&self.answers_topic()).extend(rest);
        }
        url.set_query(None);
        if let Some((name, value)) = self.url.query_pairs().find(|(name, _)| name == "auth") {
            url.query_pairs_mut().append_pair(&name, &value);
        }
        url
    }

    pub(in crate::notifier) async fn publish(
        &self,
        message: &Message,
    ) -> Result<(), ChannelFailure> {
        let client = client(&self.environment, TIMEOUT).await?;
        let mut request = client
            .post(self.url.clone())
            .header("content-type", "text/plain; charset=utf-8")
            .body(message.text.clone());
        if let Some(url) = &message.url {
            request = request.header("x-click", url);
        }
        let actions: Vec<Value> =
            message.buttons().map(|(label, data)| self.action(label, &data)).collect();
        if !actions.is_empty() {
            // The server decodes RFC 2047 in every header, so a label must not reach it unencoded.
            let encoded = BASE64_STANDARD.encode(Value::from(actions).to_string());
            request = request.header("x-actions", format!("=?UTF-8?B?{encoded}?="));
        }
        self.send(request, self.topic()).await.map(drop)
    }

    fn action(&self, label: &str, data: &str) -> Value {
        let url = self.answers_url(&[]);
        let mut action = json!({
            "action": "http", "label": label, "url": url.as_str(), "body": data, "clear": true,
        });
        if let Some(token) = &self.token {
            action["headers"] = json!({"Authorization": format!("Bearer {token}")});
        }
        action
    }

    /// Does what a button and the daemon each do on the topic for answers.
    pub(in crate::notifier) async fn try_button(&self) -> Result<(), ChannelFailure> {
        let request = client(&self.environment, TIMEOUT).await?.post(self.answers_url(&[]));
        self.send(request.body("test"), &self.answers_topic()).await?;
        self.subscribe(None).await.map(drop)
    }

    /// The server first sends what it still has from after the answer `since`.
    pub(in crate::notifier) async fn subscribe(
        &self,
        since: Option<&str>,
    ) -> Result<Subscription, ChannelFailure> {
        let client = client(&self.environment, SUBSCRIPTION).await?;
        let request =
            client.get(self.answers_url(&["json"])).query(&[("since", since.unwrap_or("all"))]);
        let topic = self.answers_topic();
        let sent = tokio::time::timeout(TIMEOUT, self.send(request, &topic)).await;
        let response = sent.map_err(|_| {
            ChannelFailure::temporary(format!("{SERVER} does not answer"), "check the network")
        })??;
        Ok(Subscription { response, unread: Vec::new() })
    }

    async fn send(
        &self,
        mut request: RequestBuilder,
        topic: &str,
    ) -> Result<Response, ChannelFailure> {
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let response = request
            .send()
            .await
            .map_err(|error| ChannelFailure::unreachable(SERVER, "ntfy", &error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        if let Some(failure) = ChannelFailure::of_busy_server(SERVER, status) {
            return Err(failure);
        }
        // The topic's name is a password, and agents can read this message.
        let which = if topic == self.topic() {
            "the topic".to_owned()
        } else {
            format!("the topic that buttons answer on (yours, followed by `{ANSWERS_SUFFIX}`)")
        };
        let body: Value = response.json().await.unwrap_or_default();
        Err(match status {
            StatusCode::UNAUTHORIZED => ChannelFailure::refused(
                format!("{SERVER} does not accept the login"),
                "set `ntfy_token` under [notify] to a token from `ntfy token add`",
            ),
            StatusCode::FORBIDDEN => ChannelFailure::refused(
                format!("{SERVER} forbids access to {which}"),
                "set `ntfy_token` under [notify], and give its user read-write access with `ntfy access`",
            ),
            _ => {
                let why = body["error"].as_str().map_or(status.to_string(), text::subject);
                let message = format!("{SERVER} refuses {which}: {why}");
                ChannelFailure::refused(message, "check `ntfy` under [notify]")
            }
        })
    }
}

impl Subscription {
    /// `None` once the connection has ended.
    pub(in crate::notifier) async fn next(&mut self) -> Option<Answer> {
        loop {
            while let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                let line: Vec<u8> = self.unread.drain(..=end).collect();
                // The lines that only keep the connection open have no message.
                if let Ok(answer) = serde_json::from_slice(&line) {
                    return Some(answer);
                }
            }
            if self.unread.len() > LONGEST_LINE {
                return None;
            }
            let chunk = tokio::time::timeout(SILENCE, self.response.chunk()).await;
            self.unread.extend(chunk.ok()?.ok()??);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ntfy(url: &str, token: Option<&str>) -> Ntfy {
        Ntfy {
            url: url.parse().unwrap(),
            token: token.map(Into::into),
            environment: Arc::default(),
        }
    }

    #[test]
    fn a_topic_that_strangers_can_guess_is_not_private() {
        assert!(!ntfy("https://ntfy.sh/inspan", None).is_private());
        assert!(!ntfy("https://ntfy.sh/inspan", Some("tk_1")).is_private());
        assert!(!ntfy("https://example.com/inspan", None).is_private());
        assert!(ntfy("https://example.com/inspan", Some("tk_1")).is_private());
        assert!(ntfy("https://ntfy.sh/inspan-8f3kq2xw9z", None).is_private());
        assert!(ntfy("http://192.168.1.5/inspan", None).is_private());
    }

    #[test]
    fn the_topic_for_answers_keeps_the_login_and_fits_the_limit() {
        let url = ntfy("https://example.com/ntfy/t?priority=5&auth=x", None).answers_url(&["json"]);
        assert_eq!(url.as_str(), "https://example.com/ntfy/t-answers/json?auth=x");
        let longest = ntfy(&format!("https://example.com/{}", "t".repeat(64)), None);
        assert_eq!(longest.answers_topic().len(), 64);
    }
}
