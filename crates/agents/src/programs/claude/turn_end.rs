//! Classifying how a turn ended. A failed turn still has the subtype `success`, and its text proves
//! nothing, so this uses `is_error`, `terminal_reason` and the provider's error code.

use inspan_core::run::TurnEnd;
use inspan_core::text;
use jiff::Timestamp;
use serde_json::Value;

use crate::adapter::host_effect::finished;
use crate::adapter::provider_error::MESSAGE_BYTES;
use crate::untyped_json::{content_text, items, str_of};

/// The provider's last error in the turn.
#[derive(Default)]
pub(super) struct ProviderError {
    code: String,
    message: String,
    resets_at: Option<Timestamp>,
    /// The provider says so with the same status and code as a rate limit.
    needs_credit: bool,
}

impl ProviderError {
    pub(super) fn note_error(&mut self, frame: &Value) {
        self.code = str_of(&frame["error"]).to_owned();
        self.needs_credit = frame["api_error_code"] == "credits_required";
        self.message = content_text(&frame["message"]["content"]);
    }

    pub(super) fn note_limit(&mut self, info: &Value) {
        let seconds = if info["status"] == "rejected" { info["resetsAt"].as_i64() } else { None };
        self.resets_at = seconds.and_then(|seconds| Timestamp::from_second(seconds).ok());
    }

    /// `full_until` is when a quota that is used up resets, after which no credit is needed.
    pub(super) fn classify(self, result: &Value, full_until: Option<Timestamp>) -> TurnEnd {
        let reply = str_of(&result["result"]).trim();
        if str_of(&result["terminal_reason"]).starts_with("aborted") {
            return TurnEnd::Interrupted;
        }
        if result["is_error"] != true {
            return finished(reply);
        }
        let errors = items(&result["errors"]).map(str_of);
        let mut candidates = [reply, &self.message].into_iter().chain(errors);
        let message =
            candidates.find(|text| !text.is_empty()).unwrap_or(str_of(&result["subtype"]));
        let is_out_of_credit = self.needs_credit && full_until.is_none();
        let code = if is_out_of_credit { "billing_error" } else { &self.code };
        failure(code, message, self.resets_at.or(full_until))
    }
}

pub(crate) fn failure(code: &str, message: &str, resets_at: Option<Timestamp>) -> TurnEnd {
    let message = text::head(message, MESSAGE_BYTES);
    let remedy = match code {
        "rate_limit" => return TurnEnd::Limited { resets_at },
        "authentication_failed" | "oauth_org_not_allowed" | "cloud_credential_error" => {
            "Log in with `claude auth login`, or set ANTHROPIC_API_KEY."
        }
        "billing_error" => return TurnEnd::OutOfCredit { message },
        "account_on_hold" | "verification_required" => "Settle what holds the account.",
        _ => return TurnEnd::Failed { message },
    };
    TurnEnd::Unavailable { message, remedy: remedy.to_owned() }
}
