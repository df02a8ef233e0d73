//! Scripts and `command` agents: output is the log, and the exit status is the result.

use inspan_core::limits::ANSWER_BYTES;
use inspan_core::{Delivery, Exit, RunEvent, text};
use inspan_protocol::host::Letter;

use crate::effect::{finished, taken};
use crate::{Adapter, Decoder, Effect};

#[derive(Default)]
pub(crate) struct Plain {
    is_agent: bool,
    takes_message: bool,
    decoder: Decoder,
    last_words: String,
}

impl Plain {
    pub(crate) fn script() -> Self {
        Self::default()
    }

    pub(crate) fn agent() -> Self {
        Self { is_agent: true, takes_message: true, ..Self::default() }
    }
}

impl Adapter for Plain {
    fn deliver(&mut self, letter: Letter, out: &mut Vec<Effect>) -> Result<(), &'static str> {
        if !std::mem::take(&mut self.takes_message) {
            return Err("this run takes no message once it has started");
        }
        out.push(taken(letter, Delivery::Prompt));
        Ok(())
    }

    fn begin(&mut self, _: &mut Vec<Effect>) {
        self.takes_message = false;
    }

    fn read(&mut self, bytes: &[u8], out: &mut Vec<Effect>) {
        let text = self.decoder.text(bytes);
        if self.is_agent {
            self.last_words += &text;
            if self.last_words.len() > 2 * ANSWER_BYTES {
                self.last_words = text::tail(&self.last_words, ANSWER_BYTES);
            }
        }
        out.push(Effect::Event(RunEvent::Output { text }));
    }

    fn exited(&mut self, exit: &Exit, out: &mut Vec<Effect>) {
        if self.is_agent && *exit == Exit::Code(0) {
            let end = finished(&text::printable(&self.last_words));
            out.push(Effect::Event(RunEvent::TurnEnded { end }));
        }
    }
}
