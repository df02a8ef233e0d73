//! Messages for the agent. Each is delivered once, and acknowledged only when the agent has
//! accepted it.

use inspan_core::input_limits;
use inspan_core::run::Delivery;
use inspan_protocol::host::{FromHost, UserMessage};

use super::Host;
use crate::viewers::ViewerId;

pub(super) enum MessageState {
    /// The viewers that wait for the acknowledgement.
    Pending(Vec<ViewerId>),
    Delivered(Delivery),
}

impl Host {
    pub(super) fn deliver(&mut self, message: UserMessage, from: Option<ViewerId>) {
        let id = message.id.clone();
        let from = Vec::from_iter(from);
        let is_ending = self.is_ending();
        let outcome = match self.messages.get_mut(&id) {
            Some(MessageState::Pending(waiting)) => return waiting.extend(from),
            Some(MessageState::Delivered(delivery)) => Ok(*delivery),
            None if is_ending => Err("the run is ending"),
            None if message.text.len() > input_limits::TEXT_BYTES => {
                Err("it is over the limit of 1 MiB")
            }
            None if message.text.trim().is_empty() => Err("it is empty"),
            None => {
                if let Some(terminal) = &mut self.terminal {
                    terminal.schedule_check();
                }
                self.messages.insert(id.clone(), MessageState::Pending(from.clone()));
                let Err(why) = self.adapt(|adapter, out| adapter.deliver(message, out)) else {
                    return;
                };
                self.messages.remove(&id);
                Err(why)
            }
        };
        self.log.viewers.send(&from, &ack(id, outcome));
    }

    pub(super) fn mark_delivered(&mut self, id: String, delivery: Delivery) {
        let before = self.messages.insert(id.clone(), MessageState::Delivered(delivery));
        if let Some(MessageState::Pending(waiting)) = before {
            self.log.viewers.send(&waiting, &ack(id, Ok(delivery)));
        }
    }

    pub(super) fn has_delivered_any(&self) -> bool {
        self.messages.values().any(|state| matches!(state, MessageState::Delivered(_)))
    }

    pub(super) fn reject_pending(&mut self) {
        for (id, state) in std::mem::take(&mut self.messages) {
            if let MessageState::Pending(waiting) = state {
                self.log.viewers.send(&waiting, &ack(id, Err("the run ended first")));
            }
        }
    }
}

fn ack(id: String, outcome: Result<Delivery, &str>) -> FromHost {
    let detail = outcome.map_or_else(str::to_owned, |delivery| delivery.to_string());
    FromHost::Ack { id, ok: outcome.is_ok(), detail }
}
