//! A repository's instructions and settings for agents, read from its base so that no agent can
//! change them.
//!
//! Instructions and restrictions always apply. A part that runs code or widens permissions applies
//! only once it is trusted.

pub(crate) mod instruction_files;
mod trust;
mod untrusted_startup_files;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

pub(crate) use self::trust::LeftOutSettings;
pub use self::trust::grant_name;
pub(crate) use self::untrusted_startup_files::StartupFiles;
pub use self::untrusted_startup_files::WorktreeFiles;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProjectFile {
    pub text: String,
    pub is_executable: bool,
}

/// Files by their paths in the repository.
#[derive(Clone, Debug, Default)]
pub struct ProjectFiles(pub BTreeMap<String, ProjectFile>);

/// One of a task's repositories.
pub struct RepoAgentSettings {
    pub worktree: PathBuf,
    pub files: ProjectFiles,
    /// The texts of its grants.
    pub trusted: BTreeSet<String>,
}

impl ProjectFiles {
    pub(crate) fn text(&self, path: &str) -> Option<&str> {
        self.0.get(path).map(|file| file.text.as_str())
    }

    pub(crate) fn under(&self, directory: &str) -> impl Iterator<Item = (&str, &ProjectFile)> {
        let files = self.0.iter().map(|(path, file)| (path.as_str(), file));
        files.filter(move |(path, _)| Path::new(path).starts_with(directory) && *path != directory)
    }

    /// `null` if there is no such file, or it is not JSON.
    pub(crate) fn json(&self, path: &str) -> Value {
        self.text(path).and_then(crate::untyped_json::parse_with_comments).unwrap_or_default()
    }
}

/// An MCP server that an agent starts and talks to over stdio.
pub(crate) struct ProjectMcpServer {
    pub(crate) name: String,
    pub(crate) argv: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
}

/// All of a file's servers if they are trusted, and none if not.
pub(crate) fn trusted_servers(
    project: &RepoAgentSettings,
    path: &str,
    servers: Vec<ProjectMcpServer>,
    left_out: &mut LeftOutSettings,
) -> Vec<ProjectMcpServer> {
    let contents: Vec<_> =
        servers.iter().map(|server| (&server.name, &server.argv, &server.env)).collect();
    let name = format!("{path} (MCP servers)");
    if !servers.is_empty()
        && left_out.allows(project, &name, &serde_json::json!(contents).to_string())
    {
        servers
    } else {
        Vec::new()
    }
}

#[cfg(test)]
impl RepoAgentSettings {
    /// With its worktree at `/work`, and nothing trusted.
    pub(crate) fn with(files: &[(&str, &str)]) -> Self {
        let file = |text: &str| ProjectFile { text: text.to_owned(), is_executable: false };
        let files = files.iter().map(|(path, text)| ((*path).to_owned(), file(text))).collect();
        Self { worktree: "/work".into(), files: ProjectFiles(files), trusted: BTreeSet::new() }
    }
}
