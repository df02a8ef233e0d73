//! Any other interactive program. inspan types to it, and knows only when it exits.

use std::collections::VecDeque;

use inspan_core::{Delivery, Exit, RunEvent};
use inspan_protocol::host::Letter;

use crate::{Adapter, Effect, finished};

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

fn taken(Letter { id, text }: Letter) -> Effect {
    Effect::Event(RunEvent::Message { id, text, delivery: Delivery::Prompt })
}

impl Adapter for Typed {
    fn deliver(&mut self, letter: Letter, _: &mut Vec<Effect>) -> Result<(), &'static str> {
        self.unsent.push_back(letter);
        Ok(())
    }

    fn begin(&mut self, out: &mut Vec<Effect>) {
        if self.has_prompt {
            out.extend(self.unsent.drain(..).map(taken));
        }
    }

    fn read(&mut self, _: &[u8], _: &mut Vec<Effect>) {}

    fn lull(&mut self, out: &mut Vec<Effect>) {
        out.extend(
            self.unsent
                .pop_front()
                .into_iter()
                .flat_map(|it| [Effect::Paste(it.text.clone()), taken(it)]),
        );
    }

    fn exited(&mut self, exit: &Exit, out: &mut Vec<Effect>) {
        out.extend(
            (*exit == Exit::Code(0))
                .then(|| Effect::Event(RunEvent::TurnEnded { end: finished("") })),
        );
    }
}
