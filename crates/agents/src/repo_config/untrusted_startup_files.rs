//! Files that an agent loads from its worktree at startup, whatever flags it is given. That happens
//! outside the sandbox, so the agent is not started if an earlier turn could have planted them.

use std::path::Path;

use inspan_core::UserError;
use serde_json::Value;

use super::{LeftOutSettings, RepoAgentSettings};
use crate::untyped_json::parse_with_comments;

/// How far down directories are searched. Symlinks may form a cycle.
const DEPTH: u32 = 4;

/// The directory that an agent starts in, or one above it, as it is on disk. Paths are relative.
pub trait WorktreeFiles {
    /// `None` if there is no such file. Empty if it is not text.
    fn text(&self, path: &str) -> Option<String>;
    fn names_in(&self, directory: &str) -> Vec<String>;
    /// Whether symlinks take the path out of the workspace.
    fn leads_out(&self, path: &str) -> bool;
}

/// What one program loads at startup.
pub(crate) struct StartupFiles {
    /// Files, or directories of files, that it sends to its model. These must not link outside the
    /// workspace.
    pub(crate) instructions: &'static [&'static str],
    /// JSON files, which need trust if `config_runs_code` says so.
    pub(crate) configs: &'static [&'static str],
    pub(crate) config_runs_code: fn(&Value) -> bool,
    /// Directories whose scripts it runs. These always need trust.
    pub(crate) plugin_directories: &'static [&'static str],
    /// How the names of those scripts end.
    pub(crate) plugin_endings: &'static [&'static str],
}

impl StartupFiles {
    pub(crate) const NOTHING: Self = Self {
        instructions: &[],
        configs: &[],
        config_runs_code: |_| true,
        plugin_directories: &[],
        plugin_endings: &[""],
    };

    /// Whether `path` is a config or a plugin, or a directory above one.
    pub(crate) fn reads(&self, path: &Path) -> bool {
        self.configs
            .iter()
            .chain(self.plugin_directories)
            .any(|known| Path::new(known).starts_with(path))
            || self.plugin_directories.iter().any(|directory| path.starts_with(directory))
    }

    pub(crate) fn find_untrusted(
        &self,
        project: &RepoAgentSettings,
        left_out: &mut LeftOutSettings,
    ) {
        let plugins =
            self.plugin_directories.iter().flat_map(|directory| project.files.under(directory));
        for path in plugins.map(|(path, _)| path).chain(self.configs.iter().copied()) {
            if let Some(text) = project.files.text(path) {
                self.may_load(project, path, text, left_out);
            }
        }
    }

    pub(crate) fn check(
        &self,
        program: &str,
        project: &RepoAgentSettings,
        directory: &dyn WorktreeFiles,
    ) -> Result<(), UserError> {
        let mut instructions =
            self.instructions.iter().flat_map(|path| files_at(directory, path, DEPTH));
        if let Some(path) = instructions.find(|path| directory.leads_out(path)) {
            return Err(UserError::forbidden(
                format!(
                    "{path} links to a file outside the workspace, which {program} would send to its model"
                ),
                "remove the link from the task's worktree, and retry",
            ));
        }
        let mut paths: Vec<String> = self.configs.iter().map(|path| (*path).to_owned()).collect();
        for plugins in self.plugin_directories {
            let names = directory.names_in(plugins).into_iter();
            let scripts = names
                .filter(|name| self.plugin_endings.iter().any(|ending| name.ends_with(ending)));
            paths.extend(
                scripts.flat_map(|name| files_at(directory, &format!("{plugins}/{name}"), DEPTH)),
            );
        }
        for path in paths {
            if let Some(text) = directory.text(&path)
                && !self.may_load(project, &path, &text, &mut LeftOutSettings::default())
            {
                return Err(UserError::forbidden(
                    format!(
                        "{path} is not trusted, and {program} would run what it names outside the sandbox"
                    ),
                    "if the base has the same file, read it and run `inspan trust`; otherwise remove it \
                     from the task's worktree, or use another agent",
                ));
            }
        }
        Ok(())
    }

    fn may_load(
        &self,
        project: &RepoAgentSettings,
        path: &str,
        text: &str,
        left_out: &mut LeftOutSettings,
    ) -> bool {
        // A config that does not parse here may still parse for the agent, so it needs trust too.
        let is_harmless = self.configs.contains(&path)
            && parse_with_comments(text).is_some_and(|config| !(self.config_runs_code)(&config));
        is_harmless || left_out.allows(project, &format!("{path} (runs outside the sandbox)"), text)
    }
}

/// The files below `path`, or else `path` itself. No link out of the workspace is followed.
fn files_at(directory: &dyn WorktreeFiles, path: &str, depth: u32) -> Vec<String> {
    let is_last = depth == 0 || directory.leads_out(path);
    let names = if is_last { Vec::new() } else { directory.names_in(path) };
    if names.is_empty() {
        return vec![path.to_owned()];
    }
    names
        .iter()
        .flat_map(|name| files_at(directory, &format!("{path}/{name}"), depth - 1))
        .collect()
}
