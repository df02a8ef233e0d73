//! The progress of a workspace's setup, and the files that setup depends on.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::id::CommitId;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SetupState {
    /// Nothing has run in the workspace, and no snapshot has been looked for.
    New,
    /// Setup runs for the first time, in worktrees that hold only their commits.
    Cold,
    /// Setup runs for the first time, on top of a copy of an earlier task's snapshot.
    Warm,
    /// Setup failed on a snapshot's copy, which is removed before it runs again.
    FailedWarm,
    /// Setup has run for these commits. With none, it has run for the bases.
    Done { heads: Vec<CommitId> },
    /// A manifest has changed, and this many of its scripts have run again.
    Rerun { heads: Vec<CommitId>, done: usize },
    /// The rerun changed files, such as a lock file, which are yet to be committed.
    Uncommitted,
    /// The rerun failed, and the agent has been told.
    Failed,
}

impl Default for SetupState {
    fn default() -> Self {
        Self::Done { heads: Vec::new() }
    }
}

/// What a new workspace got from the snapshots of its repositories.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SnapshotCopyOutcome {
    Nothing,
    /// Setup must still run.
    Partial,
    /// All that setup would make.
    Complete,
}

const MANIFESTS: &str = ".gitmodules .npmrc .nvmrc .python-version .tool-versions .yarnrc .yarnrc.yml \
    Cargo.toml Gemfile Package.resolved Package.swift Pipfile Podfile build.gradle build.gradle.kts \
    composer.json deno.json deno.jsonc environment.yaml environment.yml go.mod go.sum go.work mix.exs \
    npm-shrinkwrap.json package.json pnpm-workspace.yaml pom.xml pubspec.yaml pyproject.toml \
    rust-toolchain rust-toolchain.toml setup.cfg setup.py";

const LOCK_FILE_ENDINGS: &str = ".lock .lockb .lockfile -lock.json -lock.yaml .lock.json .gemspec";

/// Whether a file says what a project depends on: a manifest or a lock file, in any directory.
pub fn is_manifest(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_in_requirements = path.parent().is_some_and(|dir| dir.ends_with("requirements"));
    let is_requirements = (name.contains("requirements") || is_in_requirements)
        && (name.ends_with(".txt") || name.ends_with(".in"));
    is_requirements
        || MANIFESTS.split(' ').any(|known| name == known)
        || LOCK_FILE_ENDINGS.split(' ').any(|ending| name.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn source_files_with_similar_names_are_not_manifests() {
        let manifests =
            "web/package.json pnpm-lock.yaml uv.lock requirements/tests.txt dev-requirements.in";
        let others = "src/lock.rs file-locking.md docs/requirements.md package.json.md notes.txt";
        assert!(manifests.split(' ').all(|path| is_manifest(path.as_ref())));
        assert!(!others.split(' ').any(|path| is_manifest(path.as_ref())));
    }
}
