//! What each ecosystem's conventions say about a change: which files are tests, what decides which
//! tests run, how many passed, and what is shaped like a credential.
//!
//! It runs no test and decides nothing. It builds the commits that the planner has checked.

mod change;
mod check_command;
pub mod conventions;
mod counts;
pub mod credentials;
pub mod inline_tests;
pub mod manifests;
mod notable_changes;
mod test_changes;

pub use self::change::{RepoChange, read_change};
pub use self::check_command::CheckCommands;
pub use self::counts::test_counts;
