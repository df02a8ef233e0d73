//! How far a workspace's setup has got, and which files it depends on.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{CommitId, Exit, Origin, Phase, Script, Task, Tree, text};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setup {
    /// Nothing has run in the workspace, and no snapshot has been looked for.
    New,
    /// It runs for the first time, in worktrees that hold only their commits.
    Cold,
    /// The same, on top of a copy of what an earlier task's setup made.
    Warm,
    /// It failed on such a copy, which is removed before it runs again.
    FailedWarm,
    /// It has run for these commits. With none, it has run for the bases.
    Done { heads: Vec<CommitId> },
    /// A manifest has changed, and this many of its scripts have run again.
    Rerun { heads: Vec<CommitId>, done: usize },
    /// The rerun changed files, such as a lock file, which are yet to be committed.
    Uncommitted,
    /// The rerun failed, and the agent has been told.
    Failed,
}

impl Default for Setup {
    fn default() -> Self {
        Self::Done { heads: Vec::new() }
    }
}

/// What a new workspace got from the snapshots of its repositories.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Warmth {
    Nothing,
    /// Setup must still run.
    Partial,
    /// All that setup would make.
    Complete,
}

impl Script {
    /// A line for people. A detected setup is long, and names its tools in a comment at its top.
    pub fn summary(&self) -> &str {
        let comment = self.command.lines().next().and_then(|line| line.strip_prefix("# "));
        comment.filter(|_| self.is_detected).unwrap_or(&self.command)
    }

    /// A program that its own command line names and the shell did not find. A path is left out, as
    /// the work may be meant to add that file.
    pub fn missing_program(&self, exit: &Exit, output: &str) -> Option<String> {
        let last_line = output.lines().last().filter(|_| *exit == Exit::NOT_FOUND)?;
        let (rest, complaint) = last_line.rsplit_once(": ")?;
        let program = rest.rsplit(' ').next()?;
        let is_named = self.command.split([' ', ';', '&', '|']).any(|word| word == program);
        (complaint.ends_with("not found") && is_named && !program.contains('/'))
            .then(|| program.to_owned())
    }

    pub(crate) fn subject(&self) -> String {
        text::subject(self.summary())
    }
}

impl Tree {
    /// Whether its own commits may change what setup installs.
    pub fn changes_manifest(&self) -> bool {
        self.files.len() >= Self::FILES_NAMED
            || self.files.iter().any(|file| is_manifest(Path::new(file)))
    }
}

impl Task {
    /// Whether a setup that runs now runs on the user's own base, which no agent has touched.
    pub fn sets_up_untouched_base(&self) -> bool {
        let is_first = self.workspace.as_ref().is_some_and(|workspace| {
            matches!(workspace.phase, Phase::SettingUp(_))
                && matches!(workspace.setup, Setup::Cold | Setup::Warm)
        });
        is_first && self.is_on_untouched_base()
    }

    /// Whether its worktrees hold the user's own base, and no agent's work.
    pub fn is_on_untouched_base(&self) -> bool {
        let order = &self.order;
        matches!(order.origin, Origin::Prompt | Origin::Chat { .. } | Origin::Lead { .. })
            && order.parent.is_none()
            && order.stack_on.is_none()
            && order.imported.is_none()
            && order.repos.iter().all(|source| source.trunk.is_none())
            && !self.has_changes()
    }

    pub fn setup(&self) -> Option<&Setup> {
        self.workspace.as_ref().map(|workspace| &workspace.setup)
    }

    /// Whether its workspace can start from a snapshot. Those are on this machine, and for
    /// directories that inspan made.
    pub(crate) fn uses_snapshots(&self) -> bool {
        !self.settings.setup.is_empty()
            && self.pool().is_none()
            && !self.order.origin.has_found_work()
    }

    /// Whether its work needs other dependencies than its base does.
    pub(crate) fn changes_dependencies(&self) -> bool {
        !self.settings.setup.is_empty() && self.trees().any(Tree::changes_manifest)
    }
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
    fn manifests_are_told_from_source_files_with_like_names() {
        let manifests =
            "web/package.json pnpm-lock.yaml uv.lock requirements/tests.txt dev-requirements.in";
        let others = "src/lock.rs file-locking.md docs/requirements.md package.json.md notes.txt";
        assert!(manifests.split(' ').all(|path| is_manifest(path.as_ref())));
        assert!(!others.split(' ').any(|path| is_manifest(path.as_ref())));
    }
}
