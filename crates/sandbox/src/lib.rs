//! Confines the commands that may run an agent's code.
//!
//! ```text
//!  owner (a host, or `inspan confine`)       agent, outside with its login
//!    │ starts it, and is its proxy             │ runs each command as
//!    ▼                                         ▼
//!  `inspan sandbox` ◄──── a socket ──── `inspan confined DIR COMMAND`
//!    └── the commands
//! ```
//!
//! One sandbox lasts as long as its run, so a server that one command starts is there for the next.
//! Its first process (`inside`) works out what may be read and written (`path_rules`), confines itself
//! (`os_backends`), and then starts each command that a client sends it (`exec_client`). The only way out is
//! the proxy outside (`network`). The agent's own file tools stay outside, under `file_tool_guard`.

mod cache_copies;
mod detect_support;
mod exec_client;
mod explain_blocks;
mod file_tool_guard;
mod git_crypt;
mod hide_personal_files;
mod inside;
mod ipc_protocol;
mod known_credentials;
mod network;
mod one_off_sandbox;
mod os_backends;
mod package_caches;
mod path_rules;
mod preview;
mod redirect_to_worktree;
mod runtime_dir;
mod start_and_stop;

use inspan_core::UserError;

pub use self::detect_support::{ProbeResult, tier, try_decoys, try_out};
pub use self::exec_client::run_inside;
pub use self::explain_blocks::BlockedAccessExplainer;
pub use self::file_tool_guard::GuardedAgentSpawner;
pub use self::git_crypt::run_crypt_filter;
pub use self::inside::serve;
pub use self::known_credentials::{agent_dirs, credential_stores};
pub use self::one_off_sandbox::{command, run_once, take_blocks};
pub use self::preview::PreviewSandbox;
pub use self::runtime_dir::SandboxDir;
pub use self::start_and_stop::{Sandbox, prepare_unconfined};

/// Why a sandbox did not start.
#[derive(Clone, Debug, thiserror::Error, serde::Serialize, serde::Deserialize)]
pub enum Error {
    /// This machine does not allow the tier. A lower one may work.
    #[error("{0}")]
    Unsupported(String),
    #[error("the sandbox could not be started: {0}")]
    Failed(String),
    #[error("the sandbox was killed as it started")]
    Killed,
    /// Commands would test the user's checkout in place of the task's work.
    #[error("{0}")]
    WrongTree(String),
}

impl From<inspan_sys::IoError> for Error {
    fn from(error: inspan_sys::IoError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<inspan_git::GitError> for Error {
    fn from(error: inspan_git::GitError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<Error> for UserError {
    fn from(error: Error) -> Self {
        Self::failure(error.to_string(), "`inspan doctor` tries the sandbox")
    }
}
