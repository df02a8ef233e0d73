//! Any other interactive program. inspan types to it, and knows only when it exits.

use std::collections::VecDeque;

use inspan_core::{Delivery, Exit, RunEvent};
use inspan_protocol::host::Letter;

use crate::effect::{finished, taken};
use crate::{Adapter, Effect};

pub(crate) struct Typed {
    /// Whether the first messages are on its command line.
    has_prompt: bool,
    unsent: VecDeque<Letter>,
}

impl Typed {
    pub(crate) fn new(has_prompt: bool) -> Self {
        Self { has_prompt, unsent: VecDeque::new() }
    }
}

impl Adapter for Typed {
    fn deliver(&mut self, letter: Letter, _: &mut Vec<Effect>) -> Result<(), &'static str> {
        self.unsent.push_back(letter);
        Ok(())
    }

    fn begin(&mut self, out: &mut Vec<Effect>) {
        if self.has_prompt {
            out.extend(self.unsent.drain(..).map(|letter| taken(letter, Delivery::Prompt)));
        }
    }

    fn read(&mut self, _: &[u8], _: &mut Vec<Effect>) {}

    fn lull(&mut self, out: &mut Vec<Effect>) {
        if let Some(letter) = self.unsent.pop_front() {
            out.extend([Effect::Paste(letter.text.clone()), taken(letter, Delivery::Prompt)]);
        }
    }

    fn exited(&mut self, exit: &Exit, out: &mut Vec<Effect>) {
        if *exit == Exit::Code(0) {
            out.push(Effect::Event(RunEvent::TurnEnded { end: finished("") }));
        }
    }
}
