//! The parts of Nomad's HTTP API that inspan uses: jobs, their allocations, and `alloc exec`.

mod client;
mod error;
mod exec;
mod job;
mod placement;
mod tls;

pub use self::client::Nomad;
pub use self::error::NomadError;
pub use self::exec::Exec;
pub use self::job::{Job, JobPlacement};
pub use self::placement::{Allocation, AllocationState, PlacementFailure};
