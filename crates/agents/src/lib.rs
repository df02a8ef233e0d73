//! Adapters: state machines that turn an agent's output into inspan's events, and back.
//!
//! They do no I/O. A host feeds one what it reads, and carries out the [`Effect`]s.

mod acp;
mod briefing;
mod claude;
mod codex;
mod decode;
mod effect;
mod hooks;
mod invocation;
mod json;
mod letters;
mod permissions;
mod pi;
mod plain;
mod project;
mod provider;
mod rpc;
mod rules;
mod shell;
mod typed;

use std::path::{Path, PathBuf};

use inspan_core::{Exit, Verdict};
use inspan_protocol::host::{Driver, Letter, Session};
use serde_json::Value;

pub use self::codex::exec_server::{ExecServerFrames, Failure, ServerFrame};
pub use self::decode::Decoder;
pub use self::effect::Effect;
pub use self::invocation::{Confinement, Invocation};
use self::permissions::Permissions;
pub use self::project::{
    LOCAL_FILES, Project, ProjectFile, ProjectFiles, WorktreeFiles, grant_name,
};

/// Gives the one spelling of a path, free of symlinks. It is the host's, as it looks at the disk.
pub type Resolver = fn(&Path) -> PathBuf;

pub trait Adapter {
    /// Offers a message; a `RunEvent::Message` tells when it has been taken. `Err` says why not.
    fn deliver(&mut self, letter: Letter, out: &mut Vec<Effect>) -> Result<(), &'static str>;

    /// The process has started, and its first messages have been offered.
    fn begin(&mut self, out: &mut Vec<Effect>);

    fn read(&mut self, bytes: &[u8], out: &mut Vec<Effect>);

    /// A terminal has shown nothing new for a moment.
    fn lull(&mut self, _out: &mut Vec<Effect>) {}

    /// One of the agent's hooks has been called, and waits for its [`Effect::HookReply`].
    fn hook(&mut self, hook: u64, _payload: &Value, out: &mut Vec<Effect>) {
        out.push(effect::release(hook));
    }

    /// A request that is not open is ignored.
    fn answer(&mut self, _request: &str, _verdict: Verdict, _out: &mut Vec<Effect>) {}

    /// Asks the agent to end its turn. Whether it has a way to be asked.
    fn interrupt(&mut self, _out: &mut Vec<Effect>) -> bool {
        false
    }

    /// Whether the agent is silent because it waits for commands in the background.
    fn is_waiting(&self) -> bool {
        false
    }

    /// It has waited for as long as any run may be silent.
    fn stop_waiting(&mut self, _out: &mut Vec<Effect>) {}

    fn exited(&mut self, _exit: &Exit, _out: &mut Vec<Effect>) {}
}

/// `cwd` is where the process starts.
pub fn adapter(driver: &Driver, cwd: &Path, resolve: Resolver) -> Box<dyn Adapter> {
    let permissions = |session: &Session| Permissions::new(session, cwd, resolve);
    match driver {
        Driver::Script => Box::new(plain::Plain::script()),
        Driver::Command => Box::new(plain::Plain::agent()),
        Driver::Claude(session) => Box::new(claude::Claude::new(session, permissions(session))),
        Driver::Codex(session) => {
            Box::new(codex::Codex::new(session.clone(), permissions(session)))
        }
        Driver::Acp(session) => Box::new(acp::Acp::new(session.clone(), permissions(session))),
        Driver::Pi(session) => Box::new(pi::Pi::new(session, permissions(session))),
        Driver::Hooked { session, by_person } => {
            Box::new(hooks::Hooked::new(*by_person, permissions(session)))
        }
        Driver::Typed { has_prompt } => Box::new(typed::Typed::new(*has_prompt)),
    }
}
