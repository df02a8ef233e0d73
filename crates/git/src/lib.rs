//! Worktrees, commits and landings, through the `git` program, so that the user's hooks, filters
//! and signing apply.
//!
//! Everything that changes a repository can be repeated after a kill at any point.

mod added_from;
mod bare;
mod branch;
mod bundle;
mod candidate;
mod catch_up;
mod checkout;
mod checkpoint;
mod command;
mod commit;
mod committed_files;
mod copy;
mod customs;
mod diff;
mod entry;
mod index;
mod installed;
mod land;
mod lock_file;
mod message;
mod not_work;
mod objects;
mod plain;
mod pull;
mod reclone;
mod refs;
mod remote;
mod repo;
mod sandbox;
mod save;
mod spare;
mod stash;
mod status;
mod submodule;
mod traces;
mod visit;
mod worktree;

use inspan_core::Refusal;
use inspan_sys::IoError;

pub use self::command::{Git, KILLED};
pub use self::committed_files::{CommittedFile, Followed};
pub use self::customs::Customs;
pub use self::diff::Changes;
pub use self::message::Wording;
pub use self::remote::{Push, Remote};
pub use self::repo::{Checkout, Repo};
pub use self::sandbox::PrivateRepo;
pub use self::traces::Traces;
pub use self::worktree::Worktree;

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    /// The first line says what failed, and the rest is what git said.
    #[error("`git {verb}` failed: {said}")]
    Command { verb: String, said: String },
    #[error("{0}")]
    Unfit(String),
    /// It may well work later.
    #[error("{0}")]
    Outage(String),
    #[error(transparent)]
    Io(#[from] IoError),
}

impl From<GitError> for Refusal {
    fn from(error: GitError) -> Self {
        match error {
            GitError::Io(error) => error.into(),
            GitError::Outage(why) => Self::failure(why, "try again once it can be"),
            _ => Self::failure(error.to_string(), "mend that in the repository, and try again"),
        }
    }
}

type Result<T> = std::result::Result<T, GitError>;
