//! Worktrees, commits and landings, through the `git` program, so that the user's hooks, filters
//! and signing apply.
//!
//! Everything that changes a repository can be repeated after a kill at any point.

mod command;
mod find_worktree_entry;
mod landing;
mod remote;
mod repo;
mod worktree;

use inspan_core::UserError;
use inspan_core::job::JobError;
use inspan_core::landing::LandingObstacle;
use inspan_sys::IoError;

pub use self::command::{Git, KILLED};
pub use self::landing::CommitMessage;
pub use self::remote::{PushStatus, Remote};
pub use self::repo::build_partial_commits::{ChangedFile, FileVersion};
pub use self::repo::diff::DiffText;
pub use self::repo::read_committed_files::{CommittedFile, PathTarget};
pub use self::repo::repo_copy_settings::RepoCopySettings;
pub use self::repo::{Checkout, Repo};
pub use self::worktree::for_checks::TrackedPaths;
pub use self::worktree::read_only_violations::ChangesByCheck;
pub use self::worktree::{CryptFilter, DotGitSymlink, PrivateRepo, Worktree};

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    /// The first line of the error says what failed, and the rest is git's output.
    #[error("`git {verb}` failed: {output}")]
    Command { verb: String, output: String },
    #[error("{0}")]
    Unusable(String),
    /// A network or a server is down, so a later try may work.
    #[error("{0}")]
    Outage(String),
    #[error(transparent)]
    Io(#[from] IoError),
}

impl From<GitError> for UserError {
    fn from(error: GitError) -> Self {
        match error {
            GitError::Io(error) => error.into(),
            GitError::Outage(why) => Self::failure(why, "try again later"),
            _ => Self::failure(error.to_string(), "fix that in the repository, and try again"),
        }
    }
}

impl From<GitError> for JobError {
    fn from(error: GitError) -> Self {
        match error {
            GitError::Outage(why) => LandingObstacle::Outage(why).into(),
            error => UserError::from(error).into(),
        }
    }
}

type Result<T> = std::result::Result<T, GitError>;
