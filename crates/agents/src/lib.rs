//! Adapters: state machines that turn an agent's output into inspan's events, and back.
//!
//! They do no I/O. A host feeds one what it reads, and carries out the [`Effect`]s.

pub mod claude;
mod decode;
mod plain;

use std::path::Path;

use inspan_core::{Exit, RunEvent, Verdict};
use inspan_protocol::host::{Driver, Letter};

pub use self::decode::Decoder;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    Write(String),
    CloseInput,
    Event(RunEvent),
    Delta(String),
}

pub trait Adapter {
    /// A process without one has its first message as its whole input, and its standard error is
    /// given to [`Adapter::read`] with the rest.
    fn has_protocol(&self) -> bool;

    /// Offers a message; an [`RunEvent::Message`] tells when it has been taken. `Err` says why not.
    fn deliver(&mut self, letter: Letter, out: &mut Vec<Effect>) -> Result<(), &'static str>;

    /// The process has started, and its first messages have been offered.
    fn begin(&mut self, out: &mut Vec<Effect>);

    fn read(&mut self, bytes: &[u8], out: &mut Vec<Effect>);

    /// A request that is not open is ignored.
    fn answer(&mut self, _request: &str, _verdict: Verdict, _out: &mut Vec<Effect>) {}

    /// Asks the agent to end its turn. Whether it has a way to be asked.
    fn interrupt(&mut self, _out: &mut Vec<Effect>) -> bool {
        false
    }

    fn exited(&mut self, exit: &Exit, out: &mut Vec<Effect>);
}

/// `cwd` is where the process starts.
pub fn adapter(driver: &Driver, cwd: &Path) -> Box<dyn Adapter> {
    match *driver {
        Driver::Script => Box::new(plain::Plain::script()),
        Driver::Command => Box::new(plain::Plain::agent()),
        Driver::Claude { mode, resumes } => Box::new(claude::Claude::new(mode, resumes, cwd)),
    }
}
