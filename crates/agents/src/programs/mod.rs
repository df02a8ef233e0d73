//! The agent programs with built-in support. To add one, write its module and list it here.

pub(crate) mod claude;
mod cline;
pub(crate) mod codex;
mod copilot;
mod cursor;
mod gemini;
mod opencode;
mod pi;
mod qwen;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use inspan_core::agent::{Agent, AgentKind};

use crate::program_description::ProgramDescription;
use crate::repo_config::{LeftOutSettings, ProjectFiles, RepoAgentSettings};

/// A task that names no agent gets the first of these that is installed.
pub static PROGRAMS: &[ProgramDescription] = &[
    claude::PROGRAM,
    codex::PROGRAM,
    gemini::PROGRAM,
    opencode::PROGRAM,
    pi::PROGRAM,
    qwen::PROGRAM,
    cline::PROGRAM,
    copilot::PROGRAM,
    cursor::PROGRAM,
];

pub fn program_named(name: &str) -> Option<&'static ProgramDescription> {
    PROGRAMS.iter().find(|program| program.info.name == name)
}

pub fn program_of(agent: &Agent) -> Option<&'static ProgramDescription> {
    program_named(agent.program?.name)
}

/// The one among a machine's `overrides` that keeps the agent's commands out of the sandbox.
pub fn sandbox_override_of(agent: &Agent, overrides: &[String]) -> Option<&'static str> {
    let setting = program_of(agent)?.sandbox_override.as_ref()?.setting;
    overrides.iter().any(|set| set == setting).then_some(setting)
}

/// The values that a profile's `kind` may have.
pub fn kind_names() -> Vec<&'static str> {
    let native = PROGRAMS.iter().filter(|program| program.kind() == AgentKind::Native);
    native
        .map(|program| program.info.name)
        .chain(AgentKind::WORDS.iter().copied().filter(|word| *word != AgentKind::Native.as_str()))
        .collect()
}

/// The agent that a profile describes, from its name, `kind` and `command`. `None` if the kind is
/// missing and the name is not a program's.
pub fn identify(name: &str, kind: Option<&str>, command: &[String]) -> Option<Agent> {
    let named = program_named(name);
    let (kind, native) = match kind {
        Some(kind) => match program_named(kind) {
            Some(program) => (program.kind(), Some(program)),
            None => (kind.parse().ok()?, None),
        },
        None => (named?.kind(), named),
    };
    let mut stems = command.iter().filter_map(|word| Path::new(word).file_stem()?.to_str());
    let mentioned = stems
        .find_map(|stem| PROGRAMS.iter().find(|program| program.executable() == stem))
        .or(named);
    let program = match kind {
        AgentKind::Native => native,
        AgentKind::Acp => mentioned.filter(|program| program.kind() == AgentKind::Acp),
        AgentKind::Terminal => mentioned.filter(|program| program.info.has_interface),
        AgentKind::Command => None,
    };
    Some(Agent::new(kind, program.map(|program| program.info)))
}

/// The project files that are read from the user's checkout if the base lacks them.
pub fn local_files() -> impl Iterator<Item = &'static str> {
    PROGRAMS.iter().flat_map(|program| program.local_files).copied()
}

/// Whether any program needs the file at `path`. The directories above such a file count too,
/// because each may be a symlink.
pub fn is_project_file(path: &str) -> bool {
    let path = Path::new(path);
    let matches = |pattern: &&str| match pattern.strip_prefix("**/") {
        Some(name) => path.ends_with(name),
        None => {
            Path::new(pattern).starts_with(path)
                || pattern.ends_with('/') && path.starts_with(pattern)
        }
    };
    PROGRAMS.iter().any(|program| {
        let mut patterns = program.project_files.iter().chain(program.local_files);
        patterns.any(matches) || program.startup.reads(path)
    })
}

/// The text of a grant for each part of a project's settings that needs trust.
pub fn needed_grants(files: ProjectFiles) -> Vec<String> {
    let project = RepoAgentSettings { worktree: PathBuf::new(), files, trusted: BTreeSet::new() };
    let mut left_out = LeftOutSettings::default();
    for program in PROGRAMS {
        (program.find_untrusted)(&project, &mut left_out);
        program.startup.find_untrusted(&project, &mut left_out);
    }
    left_out.into_missing()
}

#[cfg(test)]
mod tests {
    use inspan_core::agent::Mode;

    use super::*;

    #[test]
    fn project_files_are_matched_by_path_directory_or_name() {
        for path in [
            ".mcp.json",
            ".claude",
            ".claude/skills/a/SKILL.md",
            "a/b/AGENTS.md",
            "CLAUDE.local.md",
            ".pi/settings.json",
            ".opencode",
            ".opencode/plugin/a.js",
        ] {
            assert!(is_project_file(path), "{path}");
        }
        for path in ["a/.mcp.json", ".claude/other", ".claude/skills-old/a", "NOT_AGENTS.md"] {
            assert!(!is_project_file(path), "{path}");
        }
    }

    #[test]
    fn every_spelling_of_a_permission_flag_is_read_and_removed() {
        let cases: [(&str, &[&str]); 8] = [
            (
                "claude",
                &[
                    "--dangerously-skip-permissions",
                    "--permission-mode bypassPermissions",
                    "--permission-mode=bypassPermissions",
                ],
            ),
            (
                "codex",
                &[
                    "--yolo",
                    "--dangerously-bypass-approvals-and-sandbox",
                    "-s danger-full-access -a never",
                    "-sdanger-full-access",
                    "--sandbox=danger-full-access",
                    "-c sandbox_mode=\"danger-full-access\" --config approval_policy=never",
                    "--config=profiles.x.sandbox_mode='danger-full-access'",
                ],
            ),
            ("gemini", &["-y", "--yolo=true", "--approval-mode yolo", "--approvalMode=yolo"]),
            ("opencode", &["--auto"]),
            ("qwen", &["-y", "--approval-mode=yolo"]),
            ("cline", &["-y", "--auto-approve true", "--auto-approve=true"]),
            ("copilot", &["--allow-all", "--allow-all-tools", "--allow-all-paths", "--yolo"]),
            ("cursor", &["-f", "--force"]),
        ];
        for (program, spellings) in cases {
            for spelling in spellings {
                let mut words =
                    format!("agent {spelling} -c model=x").split(' ').map(str::to_owned).collect();
                assert_eq!(
                    program_named(program).unwrap().flags.take_mode(&mut words),
                    Some(Mode::Bypass),
                    "{spelling}"
                );
                assert_eq!(words, ["agent", "-c", "model=x"], "{spelling}");
            }
        }
    }
}
