//! How a command ends.

use std::process::ExitCode;

use inspan_core::{Refusal, RefusalKind};

pub(crate) type Outcome = Result<Exit, Refusal>;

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

impl From<RefusalKind> for Exit {
    fn from(kind: RefusalKind) -> Self {
        match kind {
            RefusalKind::Failure | RefusalKind::Forbidden => Self::Failure,
            RefusalKind::BadInput | RefusalKind::NotFound => Self::BadInput,
            RefusalKind::Conflict => Self::Conflict,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}
