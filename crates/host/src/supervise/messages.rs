//! Messages for the agent: each is delivered once, and acknowledged only when it has been taken.

use inspan_core::{Delivery, limits};
use inspan_protocol::host::{FromHost, Letter};

use super::Host;
use crate::terminal::Terminal;
use crate::viewers::ViewerId;

pub(super) enum Progress {
    /// These wait for its acknowledgement.
    Offered(Vec<ViewerId>),
    Taken(Delivery),
}

impl Host {
    pub(super) fn deliver(&mut self, letter: Letter, from: Option<ViewerId>) {
        let (id, from) = (letter.id.clone(), Vec::from_iter(from));
        let is_ending = self.is_ending();
        let outcome = match self.messages.get_mut(&id) {
            Some(Progress::Offered(waiting)) => return waiting.extend(from),
            Some(Progress::Taken(delivery)) => Ok(*delivery),
            None if is_ending => Err("the run is ending"),
            None if letter.text.len() > limits::TEXT_BYTES => Err("it is over the limit of 1 MiB"),
            None if letter.text.trim().is_empty() => Err("it is empty"),
            None => {
                self.terminal.iter_mut().for_each(Terminal::look_soon);
                self.messages.insert(id.clone(), Progress::Offered(from.clone()));
                let Err(why) = self.adapt(|adapter, out| adapter.deliver(letter, out)) else {
                    return;
                };
                self.messages.remove(&id);
                Err(why)
            }
        };
        self.log.viewers.send(&from, &ack(id, outcome));
    }

    pub(super) fn taken(&mut self, id: String, delivery: Delivery) {
        let before = self.messages.insert(id.clone(), Progress::Taken(delivery));
        if let Some(Progress::Offered(waiting)) = before {
            self.log.viewers.send(&waiting, &ack(id, Ok(delivery)));
        }
    }

    pub(super) fn has_taken_any(&self) -> bool {
        self.messages.values().any(|it| matches!(it, Progress::Taken(_)))
    }

    pub(super) fn refuse_offered(&mut self) {
        for (id, progress) in std::mem::take(&mut self.messages) {
            if let Progress::Offered(waiting) = progress {
                self.log.viewers.send(&waiting, &ack(id, Err("the run ended first")));
            }
        }
    }
}

fn ack(id: String, outcome: Result<Delivery, &str>) -> FromHost {
    let detail = outcome.map_or_else(str::to_owned, |delivery| delivery.to_string());
    FromHost::Ack { id, ok: outcome.is_ok(), detail }
}
