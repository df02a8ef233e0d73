//! The signals that end an attachment. They are caught, so that the terminal is put back first.

use futures_util::future::select_all;
use inspan_sys::{At, IoError};
use tokio::signal::unix::{Signal, SignalKind, signal};

pub(super) struct Ending(Vec<Signal>);

impl Ending {
    pub(super) fn watch() -> Result<Self, IoError> {
        let kinds = [
            SignalKind::hangup(),
            SignalKind::interrupt(),
            SignalKind::quit(),
            SignalKind::terminate(),
        ];
        let signals: Result<_, _> = kinds.into_iter().map(signal).collect();
        signals.map(Self).at("handle signals in", "inspan")
    }

    pub(super) async fn comes(&mut self) {
        select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}
