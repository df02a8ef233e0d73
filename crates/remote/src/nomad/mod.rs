//! The parts of Nomad's HTTP API that inspan uses: jobs, their allocations, and `alloc exec`.

mod alloc_exec;
mod allocation_status;
mod client;
mod error;
mod job;
mod tls;

pub use self::alloc_exec::ExecSession;
pub use self::allocation_status::{Allocation, AllocationState, PlacementFailure};
pub use self::client::NomadClient;
pub use self::error::NomadError;
pub use self::job::{Job, JobPlacement};
