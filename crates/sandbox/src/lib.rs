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
//! (`system`), and then starts each command that a client sends it (`client`). The only way out is
//! the proxy outside (`network`).

mod caches;
mod checkout_redirect;
mod client;
mod dir;
mod explain_blocks;
mod inside;
mod network;
mod outside;
mod path_rules;
mod personal_files;
mod preview;
mod probe;
mod secrets;
mod single_command;
mod system;
mod wire;

use inspan_core::UserError;

pub use self::client::run_inside;
pub use self::dir::SandboxDir;
pub use self::explain_blocks::BlockExplainer;
pub use self::inside::serve;
pub use self::outside::{Sandbox, prepare_unconfined};
pub use self::preview::PreviewSandbox;
pub use self::probe::{ProbeResult, tier, try_decoys, try_out};
pub use self::secrets::{agent_dirs, credential_stores};
pub use self::single_command::{command, run_once, take_blocks};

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
