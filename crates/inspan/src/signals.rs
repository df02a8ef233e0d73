//! Catches signals, so that a command can restore the terminal or clean up before it exits.

use futures_util::future::select_all;
use inspan_sys::{IoContext, IoError};
use tokio::signal::unix::{Signal, SignalKind, signal};

pub(crate) struct Signals(Vec<Signal>);

impl Signals {
    pub(crate) fn watch(kinds: impl IntoIterator<Item = SignalKind>) -> Result<Self, IoError> {
        let signals: Result<_, _> = kinds.into_iter().map(signal).collect();
        signals.map(Self).at("handle signals in", "inspan")
    }

    /// The signals that would otherwise end the process.
    pub(crate) fn fatal() -> Result<Self, IoError> {
        Self::watch([
            SignalKind::hangup(),
            SignalKind::interrupt(),
            SignalKind::quit(),
            SignalKind::terminate(),
        ])
    }

    /// Returns when any of the signals arrives.
    pub(crate) async fn recv(&mut self) {
        select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}
