//! The paths, worktrees and branches of a task's workspace, and the disk space for it.

use std::path::{Path, PathBuf};

use inspan_config::Config;
use inspan_core::workspace::Workspace;
use inspan_core::{Environment, Task, UserError, text};
use inspan_git::{Git, Repo, Worktree};
use inspan_setup::{CheckDir, SnapshotStore, SnapshotWorktree};
use inspan_sys::{Home, digest, files};

use crate::log_errors::LogErrorExt;

pub(crate) fn workspace_of(task: &Task) -> Result<&Workspace, UserError> {
    task.workspace
        .as_deref()
        .ok_or_else(|| UserError::failure("the task has no workspace", "retry it"))
}

pub(crate) fn worktrees(git: &Git, task: &Task) -> Vec<Worktree> {
    let Some(workspace) = &task.workspace else { return Vec::new() };
    let pairs = task.spec.repos.iter().zip(&workspace.trees);
    pairs
        .map(|(source, tree)| {
            git.repo(source).worktree(&source.base, &workspace.branch, tree, &task.token)
        })
        .collect()
}

/// The directory of the check that a task has under way. Tasks with the same worktrees share these.
pub(crate) fn check_dir(home: &Home, task: &Task) -> Option<CheckDir> {
    let names: Vec<_> = task.trees().map(|tree| tree.worktree.file_name()).collect();
    let git_dirs: Vec<_> = task.spec.repos.iter().map(|source| &source.git_dir).collect();
    let key = digest(format!("{git_dirs:?} {names:?}").as_bytes());
    let name = format!("{}-{}", &key[..12], task.check.as_ref()?.directory);
    Some(CheckDir { path: home.checks().join(name) })
}

/// Where the files are kept that setup made in a worktree and that no snapshot has.
pub(crate) fn setup_files_dir(home: &Home, worktree: &Path) -> PathBuf {
    home.setup_files().join(&digest(worktree.as_os_str().as_encoded_bytes())[..16])
}

/// Keeps what setup has just made. Whatever is not kept is made again where it is needed, so a
/// failure is only logged.
pub(crate) fn keep_setup_output(
    home: &Home,
    snapshots: &SnapshotStore,
    target: &SnapshotWorktree,
    takes_snapshot: bool,
) {
    if takes_snapshot {
        let installed = target.worktree.installed().map_err(UserError::from);
        installed.and_then(|paths| snapshots.take(target, paths)).or_log("keep what setup made");
    }
    let dir = setup_files_dir(home, target.worktree.root());
    if snapshots.keep_rest(target, &dir).or_log("keep what setup made").is_none() {
        files::remove(&dir).or_log("remove a part of what setup made");
    }
}

/// The prefix that makes a path in repository `index` relative to the agent's working directory.
pub(crate) fn path_prefix(workspace: &Workspace, index: usize) -> String {
    match workspace.trees[index].worktree.strip_prefix(workspace.cwd()) {
        Ok(name) if workspace.trees.len() > 1 => format!("{}/", name.display()),
        _ => String::new(),
    }
}

/// The directory name of a repository's worktree within a workspace.
pub(crate) fn worktree_name(repo: &Path) -> String {
    let name = repo.file_name().map_or("repo".into(), |name| name.to_string_lossy());
    name.strip_suffix(".git").filter(|name| !name.is_empty()).unwrap_or(&name).to_owned()
}

/// Fails unless `branch` can be created in `repo`.
pub(crate) fn check_new_branch(repo: &Repo, branch: &str) -> Result<(), UserError> {
    let remedy = "choose another --branch";
    if !repo.is_branch_name(branch)? {
        let message = format!("`{}` cannot be the name of a branch", text::subject(branch));
        return Err(UserError::bad_input(message, remedy));
    }
    if let Some(other) = repo.branch_in_the_way(branch)? {
        let message = format!("{} already has a branch {other}", repo.path.display());
        return Err(UserError::bad_input(message, remedy));
    }
    Ok(())
}

/// For the cause of a failure to write.
pub(crate) fn check_disk_not_full(dir: &Path) -> Result<(), UserError> {
    const FULL_BELOW_BYTES: u64 = 256 << 10;
    if files::free_space(dir).is_some_and(|free| free < FULL_BELOW_BYTES) {
        let cause = format!("the disk of {} is full", dir.display());
        return Err(UserError::failure(cause, "free some space"));
    }
    Ok(())
}

/// The reason to wait, if the disk is too full for a workspace to grow by `bytes`.
pub(crate) fn disk_shortage(home: &Home, config: &Config, bytes: u64) -> Option<String> {
    let dir = home.workspaces();
    let needed = config.min_free_disk.saturating_add(bytes);
    (files::free_space(&dir)? < needed).then(|| {
        format!(
            "It waits for disk space: {} needs {} MiB free (see min_free_disk). `inspan clean` \
             removes the workspaces of finished tasks.",
            dir.display(),
            needed >> 20
        )
    })
}

/// The indexes of a cleaned task's repositories whose saved ref is known to have been deleted.
pub(crate) fn lost_saves(task: &Task, environment: &Environment) -> Vec<usize> {
    if task.workspace.as_ref().is_none_or(|workspace| workspace.exists()) {
        return Vec::new();
    }
    let trees = worktrees(&Git::new(environment.clone()), task).into_iter().enumerate();
    trees
        .filter(|(_, tree)| tree.has_lost_save().unwrap_or(false))
        .map(|(index, _)| index)
        .collect()
}
