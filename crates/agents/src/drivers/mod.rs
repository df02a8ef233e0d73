//! The adapters that are not tied to one program, and choosing the adapter for a run.

mod acp;
mod plain_command;
mod plain_terminal;
mod terminal_with_hooks;

use std::path::Path;

use inspan_protocol::host::{AgentSessionSettings, ProcessProtocol};

use crate::adapter::acp_dialect::AcpDialect;
use crate::adapter::permission_requests::PermissionPolicy;
use crate::adapter::{Adapter, SymlinkResolver};
use crate::programs::{PROGRAMS, program_named};

/// The adapter for a process that starts in `cwd`. `None` if the driver names an unknown program.
pub fn adapter(
    driver: &ProcessProtocol,
    cwd: &Path,
    resolve: SymlinkResolver,
) -> Option<Box<dyn Adapter>> {
    let permissions = |session: &AgentSessionSettings| {
        // An unknown ACP agent may load any program's instruction files.
        let names = PROGRAMS.iter().flat_map(|program| program.nested_instructions);
        PermissionPolicy::new(session, cwd, names.copied().collect(), resolve)
    };
    Some(match driver {
        ProcessProtocol::Script => Box::new(plain_command::CommandAdapter::script()),
        ProcessProtocol::Command => Box::new(plain_command::CommandAdapter::agent()),
        ProcessProtocol::Native { program, session } => {
            let new_adapter = program_named(program)?.adapter?;
            new_adapter(session.clone(), permissions(session))
        }
        ProcessProtocol::Acp(session) => {
            let program = session.program.as_deref().and_then(program_named);
            let dialect = program.map_or(AcpDialect::USUAL, |program| program.dialect);
            Box::new(acp::AcpAdapter::new(session.clone(), permissions(session), dialect))
        }
        ProcessProtocol::HookedTerminal { session, by_person } => Box::new(
            terminal_with_hooks::HookedTerminalAdapter::new(*by_person, permissions(session)),
        ),
        ProcessProtocol::Terminal { has_prompt } => {
            Box::new(plain_terminal::TerminalAdapter::new(*has_prompt))
        }
    })
}
