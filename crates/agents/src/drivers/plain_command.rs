//! Scripts and `command` agents: output is the log, and the exit status is the result.

use inspan_core::input_limits::ANSWER_BYTES;
use inspan_core::run::{Delivery, RunEvent};
use inspan_core::text;
use inspan_core::workspace_script::Exit;
use inspan_protocol::host::UserMessage;

use crate::adapter::host_effect::{delivered, finished};
use crate::adapter::stream_decoding::Utf8Decoder;
use crate::adapter::{Adapter, HostEffect};

#[derive(Default)]
pub(crate) struct CommandAdapter {
    is_agent: bool,
    takes_message: bool,
    decoder: Utf8Decoder,
    last_reply: String,
}

impl CommandAdapter {
    pub(crate) fn script() -> Self {
        Self::default()
    }

    pub(crate) fn agent() -> Self {
        Self { is_agent: true, takes_message: true, ..Self::default() }
    }
}

impl Adapter for CommandAdapter {
    fn deliver(
        &mut self,
        message: UserMessage,
        out: &mut Vec<HostEffect>,
    ) -> Result<(), &'static str> {
        if !std::mem::take(&mut self.takes_message) {
            return Err("this run takes no message once it has started");
        }
        out.push(delivered(message, Delivery::Prompt));
        Ok(())
    }

    fn begin(&mut self, _: &mut Vec<HostEffect>) {
        self.takes_message = false;
    }

    fn read(&mut self, bytes: &[u8], out: &mut Vec<HostEffect>) {
        let text = self.decoder.text(bytes);
        if self.is_agent {
            self.last_reply += &text;
            if self.last_reply.len() > 2 * ANSWER_BYTES {
                self.last_reply = text::tail(&self.last_reply, ANSWER_BYTES);
            }
        }
        out.push(HostEffect::Event(RunEvent::Output { text }));
    }

    fn exited(&mut self, exit: &Exit, out: &mut Vec<HostEffect>) {
        if self.is_agent && *exit == Exit::Code(0) {
            let end = finished(&text::printable(&self.last_reply));
            out.push(HostEffect::Event(RunEvent::TurnEnded { end }));
        }
    }
}
