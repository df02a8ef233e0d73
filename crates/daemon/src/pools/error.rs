//! Why a request to Nomad or to a worker failed.

use std::fmt;

use inspan_core::UserError;
use inspan_remote::nomad::NomadError;
use inspan_remote::worker::WorkerRequestError;

#[derive(Debug)]
pub(crate) enum PoolError {
    /// A retry may succeed. The text completes "it is unreachable: …".
    Unreachable(String),
    Refused(UserError),
}

impl PoolError {
    pub(crate) fn disconnected() -> Self {
        Self::Unreachable("the connection to it broke".to_owned())
    }
}

impl fmt::Display for PoolError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unreachable(why) => why.fmt(formatter),
            Self::Refused(error) => error.fmt(formatter),
        }
    }
}

impl From<NomadError> for PoolError {
    fn from(error: NomadError) -> Self {
        match error {
            NomadError::Outage(why) => Self::Unreachable(why),
            NomadError::Refused(user_error) => Self::Refused(user_error),
        }
    }
}

impl From<WorkerRequestError> for PoolError {
    fn from(error: WorkerRequestError) -> Self {
        match error {
            WorkerRequestError::Broken(_) => Self::disconnected(),
            WorkerRequestError::Refused(user_error) => Self::Refused(user_error),
        }
    }
}

impl From<UserError> for PoolError {
    fn from(error: UserError) -> Self {
        Self::Refused(error)
    }
}

impl From<PoolError> for UserError {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Unreachable(why) => NomadError::Outage(why).into(),
            PoolError::Refused(user_error) => user_error,
        }
    }
}
