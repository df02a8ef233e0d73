//! How each agent is started and spoken to. This crate does no I/O.
//!
//! The daemon calls [`prepare_launch`] to build an agent's command line. The host then gets an
//! [`Adapter`] from [`adapter()`], feeds it the agent's output, and carries out its [`Effect`]s.
//! All that is particular to one agent program is in its folder under `programs`.

mod adapter;
mod drivers;
mod launch_inputs;
mod lenient_json;
mod permission_flags;
mod prepare_launch;
mod program;
mod programs;
mod project;
mod shell_quoting;

pub use self::adapter::stream_decoding::Utf8Decoder;
pub use self::adapter::{Adapter, Effect, PathResolver};
pub use self::drivers::adapter;
pub use self::launch_inputs::{AgentInvocation, Confinement};
pub use self::permission_flags::KnownFlags;
pub use self::prepare_launch::prepare_launch;
pub use self::program::{LoginCheck, Program, SandboxOverride, TestedRelease};
pub use self::programs::codex::explain_sandbox_denials::{ExecServerFrames, FailedProcess};
pub use self::programs::{
    PROGRAMS, identify, is_project_file, kind_names, local_files, needed_grants, program_named,
    program_of,
};
pub use self::project::{ProjectFile, ProjectFiles, RepoAgentSettings, WorktreeFiles, grant_name};
