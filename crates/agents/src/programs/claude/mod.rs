//! Claude Code.

mod adapter;
mod background_commands;
mod command_line;
mod filter_front_matter;
mod permission_requests;
mod repo_config;
mod shell_prefix;
#[cfg(test)]
mod tests;
mod turn_end;
mod usage;

use inspan_core::agent::{Mode, ProgramCapabilities, UsageReporting};

pub(crate) use self::background_commands::BackgroundCommands;
pub(crate) use self::permission_requests::{detail, edit_of, tool_use};
pub(crate) use self::turn_end::failure;
use crate::permission_flags::KnownFlags;
use crate::program_description::{
    LoginCheck, ProgramDescription, SandboxBypassSetting, TestedRelease,
};

const MANAGED_SETTINGS: &[&str] = if cfg!(target_os = "macos") {
    &[
        "/Library/Application Support/ClaudeCode/managed-settings.json",
        "/Library/Application Support/ClaudeCode/managed-settings.d",
    ]
} else {
    &["/etc/claude-code/managed-settings.json", "/etc/claude-code/managed-settings.d"]
};

pub(super) const PROGRAM: ProgramDescription = ProgramDescription {
    info: ProgramCapabilities {
        name: "claude",
        modes: &[Mode::ReadOnly, Mode::Ask, Mode::Edit, Mode::Auto, Mode::Bypass],
        has_interface: true,
        reports: UsageReporting::TokensAndCost,
        ..ProgramDescription::DEFAULT.info
    },
    title: "Claude Code",
    tested: Some(TestedRelease { npm_package: "@anthropic-ai/claude-code", version: "2.1.358" }),
    flags: KnownFlags {
        harmless: "adddir agent appendsystemprompt appendsystempromptfile betas debug debugfile \
            disableslashcommands disallowedtools effort fallbackmodel maxbudgetusd maxturns mcpconfig \
            model nochrome strictmcpconfig systemprompt systempromptfile tools verbose",
        ..KnownFlags::DEFAULT
    },
    prepare: command_line::prepare,
    adapter: Some(|session, permissions| {
        Box::new(adapter::ClaudeAdapter::new(&session, permissions))
    }),
    // It refuses a path whose symlinks have changed since it was checked.
    has_safe_file_tools: true,
    takes_effort: true,
    login_check: Some(LoginCheck {
        args: &["auth", "status"],
        remedy: "run `claude auth login`, or set ANTHROPIC_API_KEY",
    }),
    project_files: &[
        ".claude/agents/",
        ".claude/commands/",
        ".claude/hooks/",
        ".claude/output-styles/",
        ".claude/settings.json",
        ".claude/skills/",
        ".mcp.json",
        "CLAUDE.md",
    ],
    local_files: &["CLAUDE.local.md", ".claude/settings.local.json"],
    nested_instructions: &["CLAUDE.md"],
    find_untrusted: |project, left_out| {
        repo_config::read(project, &repo_config::SettingsContext::default(), left_out);
    },
    sandbox_override: Some(SandboxBypassSetting {
        paths: MANAGED_SETTINGS,
        setting: shell_prefix::VARIABLE,
    }),
    ..ProgramDescription::DEFAULT
};
