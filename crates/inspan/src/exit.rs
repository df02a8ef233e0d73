//! How a command ends.

use std::process::ExitCode;

use inspan_core::{UserError, UserErrorKind};

pub(crate) type ExitResult = Result<Exit, UserError>;

/// The documented exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Success = 0,
    Failure = 1,
    BadInput = 2,
    NeedsYou = 3,
    Cancelled = 4,
    Conflict = 5,
    TimedOut = 124,
    Detached = 130,
}

impl From<UserErrorKind> for Exit {
    fn from(kind: UserErrorKind) -> Self {
        match kind {
            UserErrorKind::Failure | UserErrorKind::Forbidden => Self::Failure,
            UserErrorKind::BadInput | UserErrorKind::NotFound => Self::BadInput,
            UserErrorKind::Conflict => Self::Conflict,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}
