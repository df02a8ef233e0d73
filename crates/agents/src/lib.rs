//! How each agent is started and spoken to. This crate does no I/O.
//!
//! The daemon calls [`prepare_launch`] to build an agent's command line. The host then gets an
//! [`Adapter`] from [`adapter()`], feeds it the agent's output, and carries out its [`HostEffect`]s.
//! All that is particular to one agent program is in its folder under `programs`.

mod adapter;
mod drivers;
mod launch_inputs;
mod permission_flags;
mod prepare_launch;
mod program_description;
mod programs;
mod repo_config;
mod shell_quoting;
mod untyped_json;

pub use self::adapter::stream_decoding::Utf8Decoder;
pub use self::adapter::{Adapter, HostEffect, SymlinkResolver};
pub use self::drivers::adapter;
pub use self::launch_inputs::{AgentLaunchInputs, SandboxPaths};
pub use self::permission_flags::KnownFlags;
pub use self::prepare_launch::prepare_launch;
pub use self::program_description::{
    LoginCheck, ProgramDescription, SandboxBypassSetting, TestedRelease,
};
pub use self::programs::codex::explain_sandbox_denials::{ExecServerFrameRewriter, FailedProcess};
pub use self::programs::{
    PROGRAMS, identify, is_project_file, kind_names, local_files, needed_grants, program_named,
    program_of, sandbox_override_of,
};
pub use self::repo_config::{
    ProjectFile, ProjectFiles, RepoAgentSettings, WorktreeFiles, grant_name,
};
