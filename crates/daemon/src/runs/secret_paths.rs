//! What the sandbox hides, as patterns for an agent whose file tools work outside it.

use std::path::{Path, PathBuf};

use inspan_core::Environment;
use inspan_core::sandbox::SandboxSpec;

/// The secrets in inspan's home. The home also holds the workspace, so it cannot be hidden whole.
const IN_HOME: [&str; 5] = ["*.bak", "*.db*", "*.json", "*.toml", "tasks/*/environment-*"];
/// The rest of Claude Code's directory stays readable: it has the user's instructions and skills.
const CLAUDE_LOGIN: &str = ".credentials.json";

/// A pattern under the user's home starts with `~`, so that it also applies on a worker.
pub(super) fn patterns(spec: &SandboxSpec, environment: &Environment) -> Vec<PathBuf> {
    let home = environment.path("HOME").map(Path::to_owned).or_else(std::env::home_dir);
    let mut patterns = Vec::new();
    for path in inspan_sandbox::credential_stores(environment).iter().chain(&spec.private) {
        let is_opened = spec
            .settings
            .paths
            .iter()
            .any(|opened| opened.starts_with(path) || path.starts_with(opened));
        if path.ends_with(".claude")
            || Some(path.as_path()) == environment.path("CLAUDE_CONFIG_DIR")
        {
            patterns.push(path.join(CLAUDE_LOGIN));
        } else if spec.workspace.starts_with(path) || spec.state.starts_with(path) {
            patterns.extend(IN_HOME.map(|name| path.join(name)));
        } else if !is_opened {
            patterns.push(path.clone());
        }
    }
    for pattern in &mut patterns {
        if let Some(rest) = home.as_ref().and_then(|home| pattern.strip_prefix(home).ok()) {
            *pattern = Path::new("~").join(rest);
        }
    }
    patterns.sort();
    patterns.dedup();
    patterns
}
