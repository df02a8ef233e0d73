//! A task's changes, as a diff.

use inspan_core::review::Finding;
use inspan_core::spec::TaskOrigin;
use inspan_core::turn_revisions::HeadAndBaseCommits;
use inspan_core::{CommitId, Task, UserError};
use inspan_git::DiffText;
use inspan_git::Repo;
use inspan_protocol::api::DiffQuery;
use inspan_protocol::api::{Diff, FileChange};

use super::Queries;
use crate::workspace_paths::{path_prefix, worktrees};

const DIFF_BYTES: u64 = 16 << 20;

impl Queries {
    /// What landed, if the task has; otherwise its work as it stands.
    pub(crate) fn diff(&self, task: &Task, part: DiffQuery) -> Result<Diff, UserError> {
        let (start, end) = bounds(task, part)?;
        let mut diff = Diff {
            part,
            findings: Vec::new(),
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
            if let (TaskOrigin::FoundBranch { head, .. }, [source]) =
                (&task.spec.origin, &task.spec.repos[..])
            {
                let repo = git.repo(source);
                let base = repo.base_tip(&source.base)?;
                let base = repo.merge_base(head, &base)?.unwrap_or(base);
                extend(&mut diff, repo.diff(base.as_str(), head.as_str(), "", DIFF_BYTES)?);
            }
            return Ok(diff);
        };
        if end.is_some_and(|end| end.heads != diff.heads) {
            diff.heads.clear();
        }
        let has_uncommitted = task.evidence.is_uncommitted() && end.is_none();
        let is_on_worker = !task.runs_locally() && task.run().is_some_and(|run| run.host.is_some());
        let mut live_checkpoints = None;
        if has_uncommitted && is_on_worker {
            live_checkpoints = self.pools.live_checkpoints(&git, task);
            diff.behind = live_checkpoints.is_none();
        }
        for (index, (tree, worktree)) in
            workspace.trees.iter().zip(worktrees(&git, task)).enumerate()
        {
            let uncommitted = match &tree.saved {
                _ if tree.landed.is_some() || end.is_some() => None,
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
            let (base, head) = match (end, &tree.landed) {
                (Some(end), _) => (&end.bases[index], &end.heads[index]),
                (None, Some(landed)) => (&landed.from, &landed.to),
                (None, None) => (&tree.base_commit, &tree.head),
            };
            let repo = git.repo(&task.spec.repos[index]);
            let from = match start {
                Some(start) => repo.tree_on(&start.heads[index], &start.bases[index], base)?,
                None => base.to_string(),
            };
            let to = uncommitted.unwrap_or_else(|| head.to_string());
            let prefix = path_prefix(workspace, index);
            extend(&mut diff, repo.diff(&from, &to, &prefix, DIFF_BYTES)?);
            let findings = task.findings.iter();
            diff.findings
                .extend(findings.filter_map(|finding| moved(finding, &repo, index, &prefix, &to)));
        }
        Ok(diff)
    }
}

/// The revisions that a part of the work starts and ends at. `None` is the base, or the work as it is.
fn bounds(
    task: &Task,
    part: DiffQuery,
) -> Result<(Option<&HeadAndBaseCommits>, Option<&HeadAndBaseCommits>), UserError> {
    let id = task.id;
    match (part.since_review, part.turn) {
        (false, None) => Ok((None, None)),
        (false, Some(number)) => {
            let turn = task.history.turn(id, number)?;
            Ok((Some(&turn.before), Some(&turn.after)))
        }
        (true, None) => match &task.history.last_review {
            Some(review) => Ok((Some(&review.revision), None)),
            None => Err(UserError::conflict(
                format!("task {id} has not been sent back, so there is no earlier review"),
                format!("`inspan diff {id}` shows all its work"),
            )),
        },
        (true, Some(_)) => Err(UserError::bad_input(
            "a diff is either since the review or of one turn",
            "leave one of them out",
        )),
    }
}

/// A finding on a file of this repository, with its lines as they are in the tree `to`.
fn moved(finding: &Finding, repo: &Repo, index: usize, prefix: &str, to: &str) -> Option<Finding> {
    let path = finding.comment.file.as_deref()?.strip_prefix(prefix)?;
    let mut finding = finding.clone();
    let comment = &mut finding.comment;
    let from = finding.heads.get(index).map(CommitId::as_str).filter(|from| *from != to);
    if let Some(from) = from.filter(|_| comment.line.is_some() && !comment.removed) {
        // If its commit is gone, the finding is shown on the file.
        let map = repo.line_map(from, to, path).ok();
        comment.line = comment.line.zip(map.as_ref()).map(|(line, map)| map.moved(line));
        comment.end_line = comment.end_line.zip(map).map(|(line, map)| map.moved(line));
    }
    Some(finding)
}

fn extend(diff: &mut Diff, changes: DiffText) {
    diff.diff += &changes.patch;
    diff.truncated |= changes.truncated;
    diff.files.extend(changes.files.into_iter().map(|(path, lines)| {
        let (added, removed) = lines.unzip();
        FileChange { path, added, removed }
    }));
}
