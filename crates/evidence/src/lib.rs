//! What each ecosystem's conventions say about a change: which files are tests, what decides which
//! tests run, how many passed, and what is shaped like a credential.
//!
//! It runs no test and decides nothing. It builds the commits that the planner has checked.

mod change_report;
mod check_scripts;
pub mod inline_tests;
pub mod manifest_test_config;
mod notable_changes;
pub mod secret_scan;
mod test_changes;
mod test_counts;
pub mod test_file_patterns;

pub use self::change_report::{RepoChange, read_change};
pub use self::check_scripts::ParsedCheckCommands;
pub use self::test_counts::test_counts;
