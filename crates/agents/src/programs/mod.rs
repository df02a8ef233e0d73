//! The agent programs with built-in support. To add one, write its module and list it here.

pub(crate) mod claude;
pub(crate) mod codex;
mod gemini;
mod opencode;
mod pi;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use inspan_core::Agent;

use crate::program::Program;
use crate::project::{Project, ProjectFiles, Trust};

/// A task that names no agent gets the first of these that is installed.
pub static PROGRAMS: &[Program] =
    &[claude::PROGRAM, codex::PROGRAM, gemini::PROGRAM, opencode::PROGRAM, pi::PROGRAM];

pub fn program_named(name: &str) -> Option<&'static Program> {
    PROGRAMS.iter().find(|program| program.info.name == name)
}

pub fn program_of(agent: &Agent) -> Option<&'static Program> {
    program_named(agent.program?.as_str())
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
    let project = Project { worktree: PathBuf::new(), files, trusted: BTreeSet::new() };
    let mut trust = Trust::default();
    for program in PROGRAMS {
        (program.find_untrusted)(&project, &mut trust);
        program.startup.find_untrusted(&project, &mut trust);
    }
    trust.into_missing()
}

#[cfg(test)]
mod tests {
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
}
