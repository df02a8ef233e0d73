//! What the main loop does for the run's sandbox.

use std::io;

use inspan_core::{Exit, RunEvent, Verdict};
use rustix::process::Signal;

use super::Host;
use crate::confinement::News;

impl Host {
    pub(super) fn sandbox_news(&mut self, news: News) {
        match news {
            News::Asked(event) => self.event(event),
            // It counts as killed, so the run is tried again with a new one.
            News::Died => self.stop(Exit::Signal(Signal::KILL.as_raw())),
        }
    }

    /// Gives an answer to whoever asked: the sandbox, or else the agent.
    pub(super) fn answer(&mut self, request: &str, verdict: Verdict) {
        let is_allowed = verdict == Verdict::Allow;
        if self.confinement.as_mut().is_some_and(|sandbox| sandbox.answer(request, is_allowed)) {
            return self.event(RunEvent::Settled { request: request.to_owned() });
        }
        self.adapt(|adapter, out| adapter.answer(request, verdict, out));
    }

    /// A script's are for the planner, and its output has told of them. An agent's are for the log.
    pub(super) fn record_blocks(&mut self) {
        let Some(sandbox) = &mut self.confinement else { return };
        let blocks = sandbox.take_blocks();
        if !self.is_script {
            blocks
                .iter()
                .for_each(|block| self.log.record(RunEvent::Notice { text: block.to_string() }));
        } else if !blocks.is_empty() {
            self.log.record(RunEvent::Blocked { blocks });
        }
    }

    /// Returns once it has ended, with whatever its commands left running.
    pub(super) async fn end_sandbox(&mut self) -> io::Result<()> {
        self.record_blocks();
        let Some(sandbox) = self.confinement.take() else { return Ok(()) };
        let mut ending = tokio::task::spawn_blocking(move || drop(sandbox));
        loop {
            tokio::select! {
                ended = &mut ending => return Ok(ended?),
                call = self.log.viewers.next_call() => self.call(call),
            }
        }
    }
}
