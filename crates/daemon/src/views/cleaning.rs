//! What cleaning a task would remove.

use inspan_core::{Phase, Task};
use inspan_protocol::api::Cleaning;

use crate::jobs;
use crate::state::Daemon;

impl Daemon {
    /// Whether cleaning a finished task would remove anything.
    pub(crate) fn can_clean(&self, task: &Task) -> bool {
        match &task.workspace {
            Some(workspace) => workspace.phase != Phase::Removed,
            None => self.home.environment(&task.token, &task.environment).exists(),
        }
    }

    pub(crate) fn cleaning(&self, task: &Task) -> Cleaning {
        let workspace = task.workspace.as_ref();
        let mut cleaning = Cleaning {
            id: task.id,
            workspace: workspace.map(|workspace| workspace.dir.clone()),
            branch: workspace.filter(|_| !task.keeps_branch()).map(|it| it.branch.clone()),
            ignored: Vec::new(),
            dropped: Vec::new(),
            saved: Vec::new(),
            stopped: None,
        };
        let Some((workspace, git)) = workspace.zip(self.git_of(task).ok()) else { return cleaning };
        for (index, worktree) in jobs::worktrees(&git, task).iter().enumerate() {
            let (mut ignored, stopped) =
                worktree.survey().unwrap_or_else(|it| (Vec::new(), Some(it.to_string())));
            let mut dropped = Vec::from_iter(self.ignored_on_worker(task, index));
            ignored.extend(dropped.clone());
            match jobs::ignored::select(worktree, &task.order.repos[index].path) {
                Ok(selection) => {
                    dropped.extend(selection.dropped.iter().map(|path| path.display().to_string()));
                }
                Err(error) => _ = cleaning.stopped.get_or_insert(error.to_string()),
            }
            let prefix = jobs::prefix(workspace, index);
            cleaning.dropped.extend(dropped.iter().map(|path| format!("{prefix}{path}")));
            cleaning.ignored.extend(ignored.iter().map(|path| format!("{prefix}{path}")));
            cleaning.stopped = cleaning.stopped.or(stopped);
            cleaning.branch.take_if(|_| worktree.is_branch_in_use().unwrap_or(false));
        }
        cleaning
    }
}
