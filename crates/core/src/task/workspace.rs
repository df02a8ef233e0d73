//! A task's workspace and its setup.

use super::{Lifecycle, Task};
use crate::id::CommitId;
use crate::job::Job;
use crate::landing::LandMethod;
use crate::run::{RunKind, TurnAccess};
use crate::spec::TaskOrigin;
use crate::text;
use crate::workspace::{SetupState, Workspace, WorkspacePhase, WorktreeRecord};
use crate::workspace_script::Script;

impl Task {
    pub(crate) fn phase(&self) -> Option<WorkspacePhase> {
        self.workspace.as_ref().map(|workspace| workspace.phase)
    }

    /// Also retries whatever had halted the workspace, even if the phase stays the same.
    pub(crate) fn set_phase(&mut self, phase: WorkspacePhase) {
        if let Some(workspace) = &mut self.workspace {
            workspace.phase = phase;
            workspace.halted = None;
        }
    }

    /// Whether cleaning the workspace has failed, and stopped there.
    pub fn has_halted_cleaning(&self) -> bool {
        use WorkspacePhase::{Removing, Saving, TearingDown};
        self.workspace.as_ref().is_some_and(|workspace| {
            workspace.halted.is_some()
                && matches!(workspace.phase, TearingDown(_) | Saving | Removing)
        })
    }

    pub fn trees(&self) -> impl Iterator<Item = &WorktreeRecord> {
        self.workspace.iter().flat_map(|workspace| &workspace.trees)
    }

    pub(crate) fn trees_mut(&mut self) -> impl Iterator<Item = &mut WorktreeRecord> {
        self.workspace.iter_mut().flat_map(|workspace| &mut workspace.trees)
    }

    /// ` in api`, for a script of one of several repositories. Otherwise it is empty.
    pub(crate) fn place_of(&self, script: &Script) -> String {
        let tree = script
            .repo
            .filter(|_| self.spec.repos.len() > 1)
            .and_then(|index| self.trees().nth(index));
        let name = tree.and_then(|tree| tree.worktree.file_name());
        name.map(|name| format!(" in {}", name.display())).unwrap_or_default()
    }

    /// The repository that a script is for, as a person knows it. `None` unless there are several.
    pub(crate) fn repo_of(&self, script: &Script) -> Option<String> {
        let repos = &self.spec.repos;
        let own = repos.get(script.repo?).filter(|_| repos.len() > 1)?;
        Some(text::short_path(&own.path, repos.iter().map(|repo| repo.path.as_path())))
    }

    pub fn heads(&self) -> Vec<CommitId> {
        self.workspace.as_deref().map(Workspace::heads).unwrap_or_default()
    }

    pub fn base_commits(&self) -> Vec<CommitId> {
        self.trees().map(|tree| tree.base_commit.clone()).collect()
    }

    pub fn has_changes(&self) -> bool {
        self.trees().any(|tree| tree.head != tree.base_commit)
    }

    /// Whether the task's branch, and perhaps its worktree, were made by another tool.
    pub fn has_imported_work(&self) -> bool {
        self.spec.imported.is_some() && !self.spec.origin.is_by_agent()
    }

    /// Whether cleaning keeps the branch: it is another tool's, or it is the result of a task that
    /// does not land.
    pub fn keeps_branch(&self) -> bool {
        self.has_imported_work()
            || self.lifecycle == Lifecycle::Done
                && self.settings.land == LandMethod::None
                && self.spec.origin != TaskOrigin::Attempt
                && (self.flow.writes() || self.has_changes())
    }

    /// Whether an edit made in the worktrees right now would be reset.
    pub fn edits_would_be_reset(&self) -> bool {
        let is_reading = self.turn().is_some_and(|turn| turn.access != TurnAccess::Write);
        let has_just_read = matches!(self.job(), Some(Job::Inspect { .. }));
        let is_on_worker = !self.runs_locally() && self.run().is_some_and(|run| run.host.is_some());
        let is_resetting =
            self.job().into_iter().chain(&self.unfinished).any(|job| *job == Job::Reset);
        is_reading || has_just_read || is_on_worker || is_resetting
    }

    pub fn setup(&self) -> Option<&SetupState> {
        self.workspace.as_ref().map(|workspace| &workspace.setup)
    }

    pub(crate) fn set_setup(&mut self, setup: SetupState) {
        if let Some(workspace) = &mut self.workspace {
            workspace.setup = setup;
        }
    }

    /// Whether a setup that runs now runs on the user's own base, which no agent has touched.
    pub fn sets_up_untouched_base(&self) -> bool {
        let is_first = self.workspace.as_ref().is_some_and(|workspace| {
            matches!(workspace.phase, WorkspacePhase::SettingUp(_))
                && matches!(workspace.setup, SetupState::Cold | SetupState::Warm)
        });
        is_first && self.is_on_untouched_base()
    }

    /// Whether the worktrees hold the user's own base, and no agent's work.
    pub fn is_on_untouched_base(&self) -> bool {
        let spec = &self.spec;
        matches!(
            spec.origin,
            TaskOrigin::Prompt | TaskOrigin::Chat { .. } | TaskOrigin::Lead { .. }
        ) && spec.parent.is_none()
            && spec.stack_on.is_none()
            && spec.imported.is_none()
            && spec.repos.iter().all(|source| source.trunk.is_none())
            && !self.has_changes()
    }

    /// Whether the workspace can start from a snapshot. Snapshots are only on this machine, and
    /// only for directories that inspan made.
    pub(crate) fn uses_snapshots(&self) -> bool {
        !self.settings.setup.is_empty() && self.runs_locally() && !self.spec.origin.has_found_work()
    }

    /// Whether the task is installing from scratch, and will leave a snapshot.
    pub(crate) fn is_first_to_install(&self) -> bool {
        let is_installing = self.job() == Some(&Job::TakeSnapshot)
            || self.run().is_some_and(|run| matches!(run.work, RunKind::Setup(_)));
        is_installing
            && self.setup() == Some(&SetupState::Cold)
            && self.uses_snapshots()
            && self.sets_up_untouched_base()
            && self.settings.setup.iter().all(|script| script.is_detected)
    }
}
