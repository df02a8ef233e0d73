//! What inspan needs of the operating system: its home, files, locks and processes.

pub mod allocator_tuning;
mod error;
pub mod faults;
pub mod files;
mod home;
mod inherited_fds;
mod lock;
pub mod long_socket_paths;
#[cfg(target_os = "linux")]
pub mod namespace_syscalls;
pub mod process;
pub mod run_processes;
#[cfg(target_os = "macos")]
pub mod seatbelt;
#[cfg(target_os = "linux")]
pub mod seccomp;

pub use error::{IoContext, IoError};
pub use home::{Home, RunDir};
pub use inherited_fds::inherit_nothing;
use inspan_core::RandomId;
pub use lock::Lock;

pub fn random_token() -> RandomId {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    RandomId(format!("{:016x}", high ^ low))
}

/// A name for some bytes that is the same each time, and safe in a path.
pub fn digest(bytes: &[u8]) -> String {
    uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_URL, bytes).simple().to_string()
}

/// This program's version.
pub fn version() -> String {
    faults::setting("version").unwrap_or_else(|| env!("CARGO_PKG_VERSION").to_owned())
}
