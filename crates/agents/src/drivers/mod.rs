//! The adapters that are not tied to one program, and choosing the adapter for a run.

mod acp;
mod command;
mod hooks;
mod terminal;

use std::path::Path;

use inspan_protocol::host::{AgentSession, Driver};

use crate::adapter::acp_dialect::AcpDialect;
use crate::adapter::permissions::Permissions;
use crate::adapter::{Adapter, PathResolver};
use crate::programs::{PROGRAMS, program_named};

/// The adapter for a process that starts in `cwd`. `None` if the driver names an unknown program.
pub fn adapter(driver: &Driver, cwd: &Path, resolve: PathResolver) -> Option<Box<dyn Adapter>> {
    let permissions = |session: &AgentSession| {
        // An unknown ACP agent may load any program's instruction files.
        let names = PROGRAMS.iter().flat_map(|program| program.nested_instructions);
        Permissions::new(session, cwd, names.copied().collect(), resolve)
    };
    Some(match driver {
        Driver::Script => Box::new(command::CommandAdapter::script()),
        Driver::Command => Box::new(command::CommandAdapter::agent()),
        Driver::Native { program, session } => {
            let new_adapter = program_named(program)?.adapter?;
            new_adapter(session.clone(), permissions(session))
        }
        Driver::Acp(session) => {
            let program = session.program.as_deref().and_then(program_named);
            let dialect = program.map_or(AcpDialect::USUAL, |program| program.dialect);
            Box::new(acp::Acp::new(session.clone(), permissions(session), dialect))
        }
        Driver::HookedTerminal { session, by_person } => {
            Box::new(hooks::HookAdapter::new(*by_person, permissions(session)))
        }
        Driver::Terminal { has_prompt } => Box::new(terminal::TerminalAdapter::new(*has_prompt)),
    })
}
