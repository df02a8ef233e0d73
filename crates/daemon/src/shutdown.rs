//! Asking the daemon to stop, and waiting for that request.

use tokio::sync::watch;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// Only the daemon stops. Runs go on.
    Daemon,
    Everything,
}

#[derive(Clone, Default)]
pub(crate) struct ShutdownSignal(watch::Sender<Option<Stop>>);

impl ShutdownSignal {
    /// Only the first request counts.
    pub(crate) fn request(&self, stop: Stop) {
        self.0.send_modify(|current| *current = current.or(Some(stop)));
    }

    pub(crate) async fn requested(&self) -> Stop {
        let mut stop = self.0.subscribe();
        stop.wait_for(Option::is_some).await.ok().and_then(|stop| *stop).unwrap_or(Stop::Daemon)
    }
}
