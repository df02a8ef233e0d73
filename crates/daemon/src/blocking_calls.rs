//! Keeping blocking work off the async thread.
//!
//! One thread runs all async code, so a call that waits there (git, fsync, a store read, a spawn)
//! stalls every request and every run. In this crate a plain `fn` may block and an `async fn` must
//! not: async code calls blocking code through [`blocking`] or [`RunBlocking::offload`].

use std::sync::{Mutex, MutexGuard, PoisonError};

use inspan_core::UserError;
use tokio::sync::oneshot;
use tokio::task::JoinError;

/// Runs `work` on the blocking thread pool. A panic in it becomes an error.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, UserError> + Send + 'static,
) -> Result<T, UserError> {
    let (sender, result) = oneshot::channel();
    // Boxed, because tokio's code for a task would otherwise be compiled again for every caller.
    let work: Box<dyn FnOnce() + Send> = Box::new(move || _ = sender.send(work()));
    tokio::task::spawn_blocking(work).await.map_err(panicked)?;
    result.await.expect("the work has returned")
}

pub(crate) trait RunBlocking: Clone + Send + Sync + 'static {
    /// Like [`blocking`], and gives `work` a clone of this handle.
    async fn offload<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, UserError> + Send + 'static,
    ) -> Result<T, UserError> {
        let handle = self.clone();
        blocking(move || work(&handle)).await
    }
}

impl<T: Clone + Send + Sync + 'static> RunBlocking for T {}

pub(crate) fn panicked(error: JoinError) -> UserError {
    UserError::failure(format!("inspan has a bug: {error}"), "see `inspan daemon log`")
}

/// Ignores poisoning, so that a panic in one request does not fail all later ones.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
