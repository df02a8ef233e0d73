//! Codex.

mod adapter;
mod command_line;
pub(crate) mod exec_server;
mod policy;
mod project;
mod requests;

use inspan_core::{Mode, ProgramInfo};

use crate::program::{LoginCheck, Program};

/// The id under which inspan's sandbox is registered with Codex.
const ENVIRONMENT: &str = "inspan";

pub(super) const PROGRAM: Program = Program {
    info: ProgramInfo {
        name: "codex",
        modes: &[Mode::ReadOnly, Mode::Ask, Mode::Edit, Mode::Auto, Mode::Bypass],
        has_interface: true,
        reports_cost: false,
    },
    title: "Codex",
    npm_package: "@openai/codex",
    prepare: command_line::prepare,
    adapter: Some(|session, permissions| Box::new(adapter::Codex::new(session, permissions))),
    takes_effort: true,
    login_check: Some(LoginCheck {
        args: &["login", "status"],
        remedy: "run `codex login`, unless its provider needs none",
    }),
    project_files: &[
        ".codex/config.toml",
        ".codex/rules/",
        "**/AGENTS.md",
        "**/AGENTS.override.md",
    ],
    local_files: &["AGENTS.override.md"],
    worktree_config: &[".codex"],
    nested_instructions: &["AGENTS.md"],
    find_untrusted: |project, trust| {
        project::servers(project, trust);
    },
    ..Program::DEFAULT
};
