//! How a request to Nomad fails.

use inspan_core::UserError;

#[derive(Debug, thiserror::Error)]
pub enum NomadError {
    /// A retry may work.
    #[error("{0}")]
    Outage(String),
    /// The user must fix something first.
    #[error(transparent)]
    Refused(#[from] UserError),
}

impl From<NomadError> for UserError {
    fn from(error: NomadError) -> Self {
        match error {
            NomadError::Outage(why) => {
                Self::failure(why, "check the pool's `address`, and that Nomad is running")
            }
            NomadError::Refused(user_error) => user_error,
        }
    }
}

pub(crate) type Result<T, E = NomadError> = std::result::Result<T, E>;
