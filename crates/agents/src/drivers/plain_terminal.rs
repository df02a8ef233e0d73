//! Any other interactive program. inspan types messages into it, and knows only when it exits.

use std::collections::VecDeque;

use inspan_core::run::{Delivery, RunEvent};
use inspan_core::workspace_script::Exit;
use inspan_protocol::host::UserMessage;

use crate::adapter::host_effect::{delivered, finished};
use crate::adapter::{Adapter, HostEffect};

pub(crate) struct TerminalAdapter {
    /// Whether the first messages are on its command line.
    has_prompt: bool,
    unsent: VecDeque<UserMessage>,
}

impl TerminalAdapter {
    pub(crate) fn new(has_prompt: bool) -> Self {
        Self { has_prompt, unsent: VecDeque::new() }
    }
}

impl Adapter for TerminalAdapter {
    fn deliver(
        &mut self,
        message: UserMessage,
        _: &mut Vec<HostEffect>,
    ) -> Result<(), &'static str> {
        self.unsent.push_back(message);
        Ok(())
    }

    fn begin(&mut self, out: &mut Vec<HostEffect>) {
        if self.has_prompt {
            out.extend(self.unsent.drain(..).map(|message| delivered(message, Delivery::Prompt)));
        }
    }

    fn read(&mut self, _: &[u8], _: &mut Vec<HostEffect>) {}

    fn screen_idle(&mut self, out: &mut Vec<HostEffect>) {
        if let Some(message) = self.unsent.pop_front() {
            out.extend([
                HostEffect::Paste(message.text.clone()),
                delivered(message, Delivery::Prompt),
            ]);
        }
    }

    fn exited(&mut self, exit: &Exit, out: &mut Vec<HostEffect>) {
        if *exit == Exit::Code(0) {
            out.push(HostEffect::Event(RunEvent::TurnEnded { end: finished("") }));
        }
    }
}
