//! Where a run's events go: to its journal, and then to its viewers.

use std::io;
use std::time::Duration;

use inspan_core::run::RunEvent;
use inspan_core::text;
use inspan_core::workspace_script::Exit;
use tokio::time::sleep;

use crate::journal::Journal;
use crate::viewers::Viewers;

pub(crate) const WRITE_RETRY: Duration = Duration::from_millis(500);
const TAIL_BYTES: usize = 16 << 10;

pub(crate) struct EventPublisher {
    pub(crate) journal: Journal,
    pub(crate) viewers: Viewers,
    tail: String,
}

impl EventPublisher {
    pub(crate) fn new(journal: Journal, viewers: Viewers) -> Self {
        Self { journal, viewers, tail: String::new() }
    }

    pub(crate) fn record(&mut self, event: RunEvent) {
        if let RunEvent::Output { text } = &event {
            self.tail = text::tail(&format!("{}{text}", self.tail), TAIL_BYTES);
        }
        for line in self.journal.append(event) {
            self.viewers.publish(&line);
        }
    }

    /// Records the end, and waits until the journal has written it.
    pub(crate) async fn close(mut self, exit: Exit) -> io::Result<()> {
        let tail = std::mem::take(&mut self.tail);
        self.record(RunEvent::Ended { exit, tail });
        while self.journal.is_behind() {
            sleep(WRITE_RETRY).await;
            self.journal.flush();
        }
        self.viewers.close().await;
        Ok(())
    }
}
