//! What an agent takes from its worktree as it starts, whatever it is told. That happens outside
//! the sandbox, so the agent is not started on anything there that an agent may have put.

use inspan_core::{Program, Refusal};

use super::opencode::CONFIGS;
use super::{Project, ProjectFiles, trust};
use crate::json::{items, parse_with_comments};

const PI_SETTINGS: &str = ".pi/settings.json";
/// These name programs to run, or packages to install.
const PI_KEYS: [&str; 4] = ["npmCommand", "packages", "shellCommandPrefix", "shellPath"];
const PLUGIN_DIRECTORIES: [&str; 2] = [".opencode/plugin", ".opencode/plugins"];
const PI_INSTRUCTIONS: [&str; 6] =
    ["AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD", ".pi/SYSTEM.md", ".pi/APPEND_SYSTEM.md"];

/// A directory that an agent starts in or above, as it is now. Paths are relative to it.
pub trait WorktreeFiles {
    /// `None` if there is no such file. Empty if it is not text.
    fn text(&self, path: &str) -> Option<String>;
    fn names_in(&self, directory: &str) -> Vec<String>;
    /// Whether symlinks take the path out of the workspace.
    fn leads_out(&self, path: &str) -> bool;
}

/// Whether the agent would run code because of this file.
fn runs_code(path: &str, text: &str) -> bool {
    match parse_with_comments(text) {
        _ if path != PI_SETTINGS && !CONFIGS.contains(&path) => true,
        Some(settings) if path == PI_SETTINGS => PI_KEYS.iter().any(|key| !settings[key].is_null()),
        Some(config) => {
            ["plugin", "plugins"].iter().any(|key| items(&config[key]).next().is_some())
        }
        // The agent may make more of it than this does.
        None => true,
    }
}

fn grant(path: &str, text: &str) -> String {
    trust::grant(&format!("{path} (runs outside the sandbox)"), text)
}

pub(super) fn grants(files: &ProjectFiles) -> Vec<String> {
    let plugins = PLUGIN_DIRECTORIES.iter().flat_map(|directory| files.under(directory));
    let paths = plugins.map(|(path, _)| path).chain(CONFIGS).chain([PI_SETTINGS]);
    let texts = paths.filter_map(|path| Some((path, files.text(path)?)));
    texts
        .filter(|(path, text)| runs_code(path, text))
        .map(|(path, text)| grant(path, text))
        .collect()
}

impl Project {
    /// Refuses if `program`, started in `directory`, would run untrusted code from it or read its
    /// instructions from outside the workspace.
    pub fn check_startup(
        &self,
        program: Program,
        directory: &dyn WorktreeFiles,
    ) -> Result<(), Refusal> {
        let mut paths: Vec<String> = Vec::new();
        let mut instructions: &[&str] = &[];
        match program {
            Program::Claude | Program::Codex => {}
            Program::Gemini => instructions = &["GEMINI.md"],
            Program::Pi => {
                paths.push(PI_SETTINGS.to_owned());
                instructions = &PI_INSTRUCTIONS;
            }
            Program::OpenCode => {
                paths.extend(CONFIGS.map(str::to_owned));
                for plugins in PLUGIN_DIRECTORIES {
                    let names = directory.names_in(plugins).into_iter();
                    let loaded =
                        names.filter(|name| name.ends_with(".js") || name.ends_with(".ts"));
                    paths.extend(loaded.map(|name| format!("{plugins}/{name}")));
                }
            }
        }
        if let Some(path) = instructions.iter().find(|path| directory.leads_out(path)) {
            return Err(Refusal::forbidden(
                format!(
                    "{path} links to a file outside the workspace, which {program} would send to its model"
                ),
                "remove the link from the task's worktree, and retry",
            ));
        }
        let is_untrusted = |path: &&String| {
            directory.text(path).is_some_and(|text| {
                runs_code(path, &text) && !self.trusted.contains(&grant(path, &text))
            })
        };
        match paths.iter().find(is_untrusted) {
            Some(path) => Err(Refusal::forbidden(
                format!(
                    "{path} is not trusted, and {program} would run what it names outside the sandbox"
                ),
                "if the base has the same file, read it and run `inspan trust`; otherwise remove it \
                 from the task's worktree, or use another agent",
            )),
            None => Ok(()),
        }
    }
}
