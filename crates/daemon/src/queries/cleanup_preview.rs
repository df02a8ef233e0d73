//! What cleaning a task would remove.

use inspan_core::workspace::WorkspacePhase;
use inspan_core::{Task, TaskId, UserError};
use inspan_protocol::api::CleanupPlan;

use super::Queries;
use crate::pools::ignored_on_worker;
use crate::save_ignored_files;
use crate::workspace_paths::{path_prefix, worktrees};

impl Queries {
    /// For the named tasks, or else for every finished one.
    pub(crate) fn cleanable(&self, ids: &[TaskId]) -> Result<Vec<CleanupPlan>, UserError> {
        let cleaning = |task: &Task| self.has_files_to_clean(task).then(|| self.cleaning(task));
        if ids.is_empty() {
            // Another tool's worktree is removed only if its task is named.
            let is_due = |task: &Task| task.is_final() && !task.has_imported_work();
            return self.state.scan(|task| if is_due(&task) { cleaning(&task) } else { None });
        }
        let mut cleanings = Vec::new();
        for id in ids {
            let task = self.task(*id)?;
            task.must_be_final()?;
            cleanings.extend(cleaning(&task));
        }
        Ok(cleanings)
    }

    fn has_files_to_clean(&self, task: &Task) -> bool {
        match &task.workspace {
            Some(workspace) => workspace.phase != WorkspacePhase::Removed,
            None => self.files.home().environment(&task.token, &task.environment).exists(),
        }
    }

    fn cleaning(&self, task: &Task) -> CleanupPlan {
        let mut cleaning = CleanupPlan {
            id: task.id,
            workspace: None,
            branch: None,
            ignored: Vec::new(),
            large: Vec::new(),
            dropped: Vec::new(),
            saved: Vec::new(),
            stopped: None,
        };
        let Some(workspace) = &task.workspace else { return cleaning };
        cleaning.workspace = Some(workspace.dir.clone());
        cleaning.branch = (!task.keeps_branch()).then(|| workspace.branch.clone());
        let Ok(git) = self.sandboxes.git(task) else { return cleaning };
        for (index, worktree) in worktrees(&git, task).iter().enumerate() {
            let (mut ignored, stopped) = worktree
                .inspect_for_saving()
                .unwrap_or_else(|error| (Vec::new(), Some(error.to_string())));
            let mut dropped = ignored_on_worker(self.files.home(), task, index);
            ignored.extend(dropped.clone());
            let prefix = path_prefix(workspace, index);
            match save_ignored_files::select(worktree, &task.spec.repos[index].path) {
                Ok(selection) => {
                    dropped.extend(selection.dropped.iter().map(|path| path.display().to_string()));
                    let large = selection.large.iter();
                    cleaning.large.extend(large.map(|path| format!("{prefix}{}", path.display())));
                }
                Err(error) => cleaning.stopped = cleaning.stopped.or(Some(error.to_string())),
            }
            cleaning.dropped.extend(dropped.iter().map(|path| format!("{prefix}{path}")));
            cleaning.ignored.extend(ignored.iter().map(|path| format!("{prefix}{path}")));
            cleaning.stopped = cleaning.stopped.or(stopped);
            if worktree.is_branch_in_use().unwrap_or(false) {
                cleaning.branch = None;
            }
        }
        cleaning
    }
}
