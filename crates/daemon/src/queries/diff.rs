//! A task's changes, as a diff.

use inspan_core::{Origin, Task, UserError};
use inspan_git::Changes;
use inspan_protocol::api::{Diff, FileChange};

use super::Queries;
use crate::workspace::{path_prefix, worktrees};

const DIFF_BYTES: u64 = 16 << 20;

impl Queries {
    /// What landed, if the task has; otherwise its work as it stands.
    pub(crate) fn diff(&self, task: &Task) -> Result<Diff, UserError> {
        let mut diff = Diff {
            id: task.id,
            heads: task.heads(),
            files: Vec::new(),
            diff: String::new(),
            truncated: false,
            behind: false,
        };
        let git = self.sandboxes.git(task)?;
        let is_dormant = task.is_dormant();
        let Some(workspace) = &task.workspace else {
            if let (Origin::FoundBranch { head, .. }, [source]) =
                (&task.spec.origin, &task.spec.repos[..])
            {
                let repo = git.repo(source);
                let base = repo.base_tip(&source.base)?;
                let base = repo.merge_base(head, &base)?.unwrap_or(base);
                extend(&mut diff, repo.diff(base.as_str(), head.as_str(), "", DIFF_BYTES)?);
            }
            return Ok(diff);
        };
        let has_uncommitted = task.evidence.is_uncommitted();
        let is_on_worker =
            task.pool().is_some() && task.run().is_some_and(|run| run.host.is_some());
        let mut live_checkpoints = None;
        if has_uncommitted && is_on_worker {
            live_checkpoints = self.pools.live_checkpoints(&git, task);
            diff.behind = live_checkpoints.is_none();
        }
        for (index, (tree, worktree)) in
            workspace.trees.iter().zip(worktrees(&git, task)).enumerate()
        {
            let uncommitted = match &tree.saved {
                _ if tree.landed.is_some() => None,
                Some(saved) if !workspace.exists() => Some(saved.clone()),
                _ if let Some(checkpoints) = &live_checkpoints => {
                    Some(checkpoints[index].0.clone())
                }
                _ if task.evidence.is_uncommitted() && !is_dormant
                    || (is_dormant || !task.asks.is_empty())
                        && !worktree.is_at_recorded_head()? =>
                {
                    worktree.files_tree()?.map(|files| files.0)
                }
                _ => None,
            };
            if uncommitted.is_some() {
                diff.heads.clear();
            }
            let (from, to) = tree
                .landed
                .as_ref()
                .map_or((&tree.base_commit, &tree.head), |landed| (&landed.from, &landed.to));
            let repo = git.repo(&task.spec.repos[index]);
            let prefix = path_prefix(workspace, index);
            let changes = repo.diff(
                from.as_str(),
                uncommitted.as_deref().unwrap_or(to.as_str()),
                &prefix,
                DIFF_BYTES,
            )?;
            extend(&mut diff, changes);
        }
        Ok(diff)
    }
}

fn extend(diff: &mut Diff, changes: Changes) {
    diff.diff += &changes.patch;
    diff.truncated |= changes.truncated;
    diff.files.extend(changes.files.into_iter().map(|(path, lines)| {
        let (added, removed) = lines.unzip();
        FileChange { path, added, removed }
    }));
}
