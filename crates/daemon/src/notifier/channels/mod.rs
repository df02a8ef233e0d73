//! The ways to reach a person. Nothing here knows about tasks.

pub(super) mod desktop_command_webhook;
pub(super) mod ntfy;
pub(super) mod telegram;

use std::sync::Arc;
use std::time::Duration;

use inspan_config::NotifySettings;
use inspan_core::{Environment, RandomId, UserError};
use reqwest::StatusCode;
use serde::{Deserialize, Serialize};

use crate::blocking_calls::RunBlocking;

/// The time limit of one try.
const TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Channel {
    Desktop,
    Command,
    Webhook,
    Ntfy,
    Telegram,
}

/// Plain text, with the buttons that go under it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Message {
    pub(super) text: String,
    /// The page that has more.
    pub(super) url: Option<String>,
    /// Names what the buttons, or a reply, are about.
    pub(super) button_set: Option<RandomId>,
    pub(super) buttons: Vec<String>,
}

/// Why a channel did not do what was asked.
#[derive(Debug)]
pub(super) struct ChannelFailure {
    pub(super) error: UserError,
    pub(super) retry: RetryTiming,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RetryTiming {
    Soon,
    /// The server has asked for this pause.
    After(Duration),
    /// It will fail again until a person changes something.
    OnceFixed,
}

impl Channel {
    pub(super) const ALL: [Self; 5] =
        [Self::Desktop, Self::Command, Self::Webhook, Self::Ntfy, Self::Telegram];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Desktop => "desktop",
            Self::Command => "command",
            Self::Webhook => "webhook",
            Self::Ntfy => "ntfy",
            Self::Telegram => "telegram",
        }
    }

    pub(super) fn is_on(self, notify: &NotifySettings, environment: &Environment) -> bool {
        match self {
            Self::Desktop => {
                notify.desktop
                    && desktop_command_webhook::desktop_command(environment, "").is_some()
            }
            Self::Command => !notify.command.is_empty(),
            Self::Webhook => notify.webhook.is_some(),
            Self::Ntfy => notify.ntfy.is_some(),
            Self::Telegram => notify.telegram_token.is_some(),
        }
    }

    /// A program gets each notice by itself, where a person gets a burst as one message.
    pub(super) fn is_read_by_a_program(self) -> bool {
        matches!(self, Self::Command | Self::Webhook)
    }

    pub(super) fn is_for_a_phone(self) -> bool {
        matches!(self, Self::Ntfy | Self::Telegram)
    }
}

impl Message {
    pub(super) fn plain(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Each button's label, and the data that comes back when it is pressed.
    fn buttons(&self) -> impl Iterator<Item = (&str, String)> {
        self.buttons.iter().enumerate().filter_map(|(index, label)| {
            Some((label.as_str(), format!("{}:{index}", self.button_set.as_ref()?)))
        })
    }
}

/// The offer and the index of the button that sent `data`.
pub(super) fn pressed_button(data: &str) -> Option<(RandomId, usize)> {
    let (button_set, index) = data.trim().split_once(':')?;
    Some((RandomId(button_set.to_owned()), index.parse().ok()?))
}

impl ChannelFailure {
    pub(super) fn refused(message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            error: UserError::failure(message.into(), remedy.into()),
            retry: RetryTiming::OnceFixed,
        }
    }

    fn temporary(message: String, remedy: &str) -> Self {
        Self { error: UserError::failure(message, remedy), retry: RetryTiming::Soon }
    }

    /// `key` is the setting that has the server's address.
    fn unreachable(server: &str, key: &str, error: &reqwest::Error) -> Self {
        let message = format!("{server} cannot be reached: {}", inspan_http::cause(error));
        Self::temporary(message, &format!("check the network, and `{key}` under [notify]"))
    }

    /// `None` unless the status says that the server is busy or broken for now.
    fn of_busy_server(server: &str, status: StatusCode) -> Option<Self> {
        (status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS).then(|| {
            Self::temporary(format!("{server} answered {status}"), "inspan tries again by itself")
        })
    }
}

/// Making a client reads the CA store, and so blocks.
async fn client(
    environment: &Arc<Environment>,
    timeout: Duration,
) -> Result<reqwest::Client, ChannelFailure> {
    let client = environment.offload(move |environment| {
        inspan_http::NetworkSettings::new(environment)
            .client(timeout)
            .map_err(inspan_http::bad_settings)
    });
    client.await.map_err(|error| ChannelFailure { error, retry: RetryTiming::OnceFixed })
}
