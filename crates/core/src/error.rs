//! The one error type that reaches a person: a kind, a message and a remedy.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::id::TaskId;
use crate::string_enum::word_enum;

word_enum! {
    UserErrorKind {
        Failure = "failure",
        BadInput = "bad_input",
        NotFound = "not_found",
        /// Already answered, stale, or too late.
        Conflict = "conflict",
        /// The caller is inside a run.
        Forbidden = "forbidden",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error, ToSchema)]
#[error("{message}")]
pub struct UserError {
    #[serde(rename = "code")]
    pub kind: UserErrorKind,
    pub message: String,
    pub remedy: String,
}

impl UserError {
    pub fn new(kind: UserErrorKind, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { kind, message: message.into(), remedy: remedy.into() }
    }

    pub fn failure(message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(UserErrorKind::Failure, message, remedy)
    }

    pub fn bad_input(message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(UserErrorKind::BadInput, message, remedy)
    }

    pub fn conflict(message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(UserErrorKind::Conflict, message, remedy)
    }

    pub fn forbidden(message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(UserErrorKind::Forbidden, message, remedy)
    }

    /// Prefixes the message with a location, such as a file and line.
    pub fn at(self, place: &str) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    pub(crate) fn already_landing(id: TaskId) -> Self {
        Self::conflict(
            format!("it is too late: task {id} is already landing"),
            format!("once it is done, `inspan revert {id}` undoes it"),
        )
    }

    pub fn no_task(id: TaskId) -> Self {
        Self::new(
            UserErrorKind::NotFound,
            format!("there is no task {id}"),
            "`inspan list --all` shows every task",
        )
    }
}
