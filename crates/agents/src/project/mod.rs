//! What a repository tells its agents, read from its base so that no agent can change it.
//!
//! Instructions and restrictions always apply. A part that runs code or widens permissions applies
//! only once it is trusted.

pub(crate) mod claude;
pub(crate) mod codex;
mod front_matter;
pub(crate) mod gemini;
pub(crate) mod instructions;
pub(crate) mod opencode;
mod startup;
mod trust;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

pub use self::startup::WorktreeFiles;
pub(crate) use self::trust::Trust;
pub use self::trust::grant_name;

/// These are usually ignored, and so are read from the user's checkout.
pub const LOCAL_FILES: [&str; 3] =
    ["CLAUDE.local.md", ".claude/settings.local.json", "AGENTS.override.md"];

const FILES: [&str; 10] = [
    ".claude/settings.json",
    ".codex/config.toml",
    ".gemini/settings.json",
    ".mcp.json",
    ".opencode/opencode.json",
    ".opencode/opencode.jsonc",
    ".pi/settings.json",
    "CLAUDE.md",
    "opencode.json",
    "opencode.jsonc",
];
const DIRECTORIES: [&str; 9] = [
    ".claude/agents",
    ".claude/commands",
    ".claude/hooks",
    ".claude/output-styles",
    ".claude/skills",
    ".codex/rules",
    ".gemini/policies",
    ".opencode/plugin",
    ".opencode/plugins",
];
/// These count in any directory.
const NAMES: [&str; 3] = ["AGENTS.md", "AGENTS.override.md", "GEMINI.md"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProjectFile {
    pub text: String,
    pub is_executable: bool,
}

/// By their paths in the repository.
#[derive(Clone, Debug, Default)]
pub struct ProjectFiles(pub BTreeMap<String, ProjectFile>);

/// One of a task's repositories.
pub struct Project {
    pub worktree: PathBuf,
    pub files: ProjectFiles,
    /// The texts of its grants.
    pub trusted: BTreeSet<String>,
}

impl ProjectFiles {
    /// Whether a path is of a file that matters here, or may be a link to a directory of them.
    pub fn wants(path: &str) -> bool {
        let name = path.rsplit('/').next().unwrap_or(path);
        let path = Path::new(path);
        let mut known = FILES.iter().chain(&LOCAL_FILES).chain(&DIRECTORIES);
        NAMES.contains(&name)
            || known.any(|known| Path::new(known).starts_with(path))
            || DIRECTORIES.iter().any(|directory| path.starts_with(directory))
    }

    /// The text of a grant for each part that needs trust.
    pub fn grants(self) -> Vec<String> {
        let project = Project { worktree: PathBuf::new(), files: self, trusted: BTreeSet::new() };
        let mut trust = Trust::default();
        claude::read(&project, &claude::Places::default(), &mut trust);
        codex::servers(&project, &mut trust);
        opencode::servers(&project, &mut trust);
        let startup = startup::grants(&project.files);
        trust.into_missing().into_iter().chain(startup).collect()
    }

    pub(crate) fn text(&self, path: &str) -> Option<&str> {
        self.0.get(path).map(|file| file.text.as_str())
    }

    pub(crate) fn under(&self, directory: &str) -> impl Iterator<Item = (&str, &ProjectFile)> {
        let files = self.0.iter().map(|(path, file)| (path.as_str(), file));
        files.filter(move |(path, _)| Path::new(path).starts_with(directory) && *path != directory)
    }

    /// `null` if there is no such file, or it is not JSON.
    pub(crate) fn json(&self, path: &str) -> Value {
        self.text(path).and_then(crate::json::parse_with_comments).unwrap_or_default()
    }
}

/// A server that an agent starts, and speaks to on its standard input and output.
pub(crate) struct Server {
    pub(crate) name: String,
    pub(crate) argv: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
}

/// All of a file's servers if they are trusted, and none if not.
fn trusted_servers(
    project: &Project,
    path: &str,
    servers: Vec<Server>,
    trust: &mut Trust,
) -> Vec<Server> {
    let contents: Vec<_> =
        servers.iter().map(|server| (&server.name, &server.argv, &server.env)).collect();
    let name = format!("{path} (MCP servers)");
    if !servers.is_empty() && trust.admits(project, &name, &serde_json::json!(contents).to_string())
    {
        servers
    } else {
        Vec::new()
    }
}

#[cfg(test)]
impl Project {
    /// With its worktree at `/work`, and nothing trusted.
    pub(crate) fn with(files: &[(&str, &str)]) -> Self {
        let file = |text: &str| ProjectFile { text: text.to_owned(), is_executable: false };
        let files = files.iter().map(|(path, text)| ((*path).to_owned(), file(text))).collect();
        Self { worktree: "/work".into(), files: ProjectFiles(files), trusted: BTreeSet::new() }
    }
}
