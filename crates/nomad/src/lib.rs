//! Nomad's HTTP API, as far as inspan uses it: strict jobs, their allocations, and `alloc exec`.

mod exec;
mod http;
mod job;
mod placement;
mod tls;

use inspan_core::Refusal;

pub use self::exec::Exec;
pub use self::http::Nomad;
pub use self::job::{Job, Reach};
pub use self::placement::{Allocation, Shortage, Stage};

#[derive(Debug, thiserror::Error)]
pub enum NomadError {
    /// It may well work later.
    #[error("{0}")]
    Outage(String),
    /// It will not until a person mends something.
    #[error(transparent)]
    Refused(#[from] Refusal),
}

impl From<NomadError> for Refusal {
    fn from(error: NomadError) -> Self {
        match error {
            NomadError::Outage(why) => {
                Self::failure(why, "check the pool's `address`, and that Nomad runs")
            }
            NomadError::Refused(refusal) => refusal,
        }
    }
}

type Result<T> = std::result::Result<T, NomadError>;
