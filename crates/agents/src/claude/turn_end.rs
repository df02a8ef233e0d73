//! Telling how a turn ended. A failed turn says `success`, and prose proves nothing, so this goes
//! by `is_error`, `terminal_reason` and the provider's error code.

use inspan_core::{TurnEnd, text};
use jiff::Timestamp;
use serde_json::Value;

use crate::effect::finished;
use crate::json::{items, texts, word};
use crate::provider::{CREDIT, MESSAGE_BYTES};

/// What the provider said during the turn.
#[derive(Default)]
pub(super) struct Trouble {
    code: String,
    message: String,
    resets_at: Option<Timestamp>,
}

impl Trouble {
    pub(super) fn note_error(&mut self, frame: &Value) {
        self.code = word(&frame["error"]).to_owned();
        self.message = texts(&frame["message"]["content"]);
    }

    pub(super) fn note_limit(&mut self, info: &Value) {
        let seconds = info["resetsAt"].as_i64().filter(|_| info["status"] == "rejected");
        self.resets_at = seconds.and_then(|seconds| Timestamp::from_second(seconds).ok());
    }

    pub(super) fn classify(self, result: &Value) -> TurnEnd {
        let said = word(&result["result"]).trim();
        if word(&result["terminal_reason"]).starts_with("aborted") {
            return TurnEnd::Interrupted;
        }
        if result["is_error"] != true {
            return finished(said);
        }
        let errors = items(&result["errors"]).map(word);
        let mut accounts = [said, &self.message].into_iter().chain(errors);
        let message = accounts.find(|it| !it.is_empty()).unwrap_or(word(&result["subtype"]));
        failure(&self.code, message, self.resets_at)
    }
}

pub(crate) fn failure(code: &str, message: &str, resets_at: Option<Timestamp>) -> TurnEnd {
    let message = text::head(message, MESSAGE_BYTES);
    let remedy = match code {
        "rate_limit" => return TurnEnd::Limited { resets_at },
        "authentication_failed" | "oauth_org_not_allowed" | "cloud_credential_error" => {
            "Log in with `claude auth login`, or set ANTHROPIC_API_KEY."
        }
        "billing_error" | "account_on_hold" | "verification_required" => CREDIT,
        _ => return TurnEnd::Failed { message },
    };
    TurnEnd::Unavailable { message, remedy: remedy.to_owned() }
}
