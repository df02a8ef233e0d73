//! Codex.

mod adapter;
mod command_line;
pub(crate) mod explain_sandbox_denials;
mod permission_modes;
mod permission_requests;
mod repo_config;

use inspan_core::agent::{Mode, ProgramCapabilities};

use crate::permission_flags::{Flag, KnownFlags, PermissionFlag, mode_of, normalize};
use crate::program_description::{LoginCheck, ProgramDescription, TestedRelease};

/// The id under which inspan's sandbox is registered with Codex.
const ENVIRONMENT: &str = "inspan";

pub(super) const PROGRAM: ProgramDescription = ProgramDescription {
    info: ProgramCapabilities {
        name: "codex",
        modes: &[Mode::ReadOnly, Mode::Ask, Mode::Edit, Mode::Auto, Mode::Bypass],
        has_interface: true,

        ..ProgramDescription::DEFAULT.info
    },
    title: "Codex",
    tested: Some(TestedRelease { npm_package: "@openai/codex", version: "0.177.3" }),
    flags: KnownFlags {
        harmless: "adddir localprovider m model noaltscreen oss search",
        permission: permission_flag,
        setting: &["c", "config"],
        harmless_keys: &[
            "analytics",
            "history",
            "mcp_servers",
            "model",
            "service_tier",
            "web_search",
        ],
    },
    prepare: command_line::prepare,
    adapter: Some(|session, permissions| {
        Box::new(adapter::CodexAdapter::new(session, permissions))
    }),
    // They run in the sandbox.
    has_safe_file_tools: true,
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
    find_untrusted: |project, left_out| {
        repo_config::servers(project, left_out);
    },
    ..ProgramDescription::DEFAULT
};

fn permission_flag(flag: &Flag) -> Option<PermissionFlag> {
    let mode = match flag.name.as_str() {
        "s" | "sandbox" => mode_of(flag.value),
        "a" | "askforapproval" => None,
        "c" | "config" => {
            let (key, value) = flag.value.split_once('=')?;
            let key = normalize(key);
            if key.ends_with("sandboxmode") {
                mode_of(value)
            } else if key.ends_with("approvalpolicy") || key.ends_with("approvalsreviewer") {
                None
            } else {
                return None;
            }
        }
        _ => return None,
    };
    Some(PermissionFlag::with_value(mode))
}
