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
            saved: Vec::new(),
            stopped: None,
        };
        let Some((workspace, git)) = workspace.zip(self.git_of(task).ok()) else { return cleaning };
        for (index, worktree) in jobs::worktrees(&git, task).iter().enumerate() {
            let (mut ignored, stopped) =
                worktree.survey().unwrap_or_else(|it| (Vec::new(), Some(it.to_string())));
            ignored.extend(self.ignored_on_worker(task, index));
            let prefix = jobs::prefix(workspace, index);
            cleaning.ignored.extend(ignored.iter().map(|path| format!("{prefix}{path}")));
            cleaning.stopped = cleaning.stopped.or(stopped);
            cleaning.branch.take_if(|_| worktree.is_branch_in_use().unwrap_or(false));
        }
        cleaning
    }
}
