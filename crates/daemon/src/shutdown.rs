//! Asking the daemon to stop, and waiting for that request.

use tokio::sync::watch;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StopScope {
    /// Only the daemon stops. Runs go on.
    Daemon,
    Everything,
}

#[derive(Clone, Default)]
pub(crate) struct ShutdownSignal(watch::Sender<Option<StopScope>>);

impl ShutdownSignal {
    /// Only the first request counts.
    pub(crate) fn request(&self, stop: StopScope) {
        self.0.send_modify(|current| *current = current.or(Some(stop)));
    }

    pub(crate) async fn requested(&self) -> StopScope {
        let mut stop = self.0.subscribe();
        stop.wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|stop| *stop)
            .unwrap_or(StopScope::Daemon)
    }
}
