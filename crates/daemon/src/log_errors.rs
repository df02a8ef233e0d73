//! Logging the errors that have no caller to return to.

use std::fmt::Display;

pub(crate) trait LogErrorExt<T> {
    /// Logs an error as "cannot ACTION: ERROR".
    fn or_log(self, action: &str) -> Option<T>;
}

impl<T, E: Display> LogErrorExt<T> for Result<T, E> {
    fn or_log(self, action: &str) -> Option<T> {
        self.inspect_err(|error| tracing::warn!("cannot {action}: {error}")).ok()
    }
}
