//! `clean` and `restore`.

use std::path::Path;

use inspan_core::{TaskId, UserError, text};
use inspan_protocol::api::{Action, CleanupPlan, TaskIdsQuery};
use inspan_protocol::view::TaskView;
use inspan_sys::files;
use itertools::Itertools;

use super::disk_usage;
use crate::client::url;
use crate::printer::{PLAIN, paint};
use crate::{Context, Exit, ExitResult};

pub(super) async fn clean(ids: Vec<TaskId>, dry_run: bool, cx: &Context) -> ExitResult {
    let mut cleanings: Vec<CleanupPlan> =
        cx.client.get(&url("/v1/cleanable", TaskIdsQuery::new(&ids))).await?;
    if files::children(&cx.client.home.checks()).next().is_some() {
        let verb = if dry_run { "would be" } else { "are" };
        cx.out.info(format!("The directories of checks that are not running {verb} removed."));
    }
    if cleanings.is_empty() {
        cx.out.info("No task has anything to clean.");
    }
    if !dry_run {
        let tasks = cleanings
            .iter()
            .filter(|cleaning| cleaning.stopped.is_none())
            .map(|cleaning| cleaning.id)
            .collect();
        cx.client.act(Action::Clean { tasks }).await?;
        for cleaning in cleanings.iter_mut().filter(|cleaning| cleaning.stopped.is_none()) {
            let task = wait_until_settled(cleaning.id, cx).await?;
            cleaning.saved =
                task.row.repos.iter().filter_map(|repo| repo.saved_ref.clone()).collect();
            cleaning.stopped =
                task.workspace_error.or(task.workspace.map(|_| "it was reopened".to_owned()));
        }
    }
    cx.out
        .data(&cleanings, |all| all.iter().map(|cleaning| describe(cleaning, dry_run)).join("\n"));
    // Reading the whole home takes a while, so cleaning named tasks goes without.
    if ids.is_empty() && !cx.out.json {
        let parts = disk_usage::parts(&cx.client.home);
        cx.out.info(format!("{}:", disk_usage::summary(&cx.client.home, &parts)));
        disk_usage::lines(&parts).for_each(|line| cx.out.info(line));
    }
    let is_stopped = cleanings.iter().any(|cleaning| cleaning.stopped.is_some());
    Ok(if is_stopped && !dry_run { Exit::Failure } else { Exit::Success })
}

/// Waits until a task's cleaning or restoring has ended, or the task has been reopened.
async fn wait_until_settled(id: TaskId, cx: &Context) -> Result<TaskView, UserError> {
    let is_settled = |task: &TaskView| task.settled || !task.row.state.is_final();
    let task =
        cx.client.wait_for_task(id, |task| is_settled(task) || task.store_error.is_some()).await?;
    match &task.store_error {
        Some(error) if !is_settled(&task) => Err(UserError::failure(
            &error.message,
            format!("{}; task {id} then goes on by itself", error.remedy),
        )),
        _ => Ok(task),
    }
}

fn describe(cleaning: &CleanupPlan, dry_run: bool) -> String {
    let tense = |would: &'static str, did: &'static str| if dry_run { would } else { did };
    let id = cleaning.id;
    let mut lines = Vec::new();
    match (&cleaning.stopped, &cleaning.workspace) {
        (Some(why), _) => lines.push(format!("{}: {why}", tense("would stay", "not removed"))),
        (None, None) => {
            lines.push(format!("{} its stored environment", tense("would remove", "removed")))
        }
        (None, Some(workspace)) => {
            let remove = tense("would remove", "removed");
            lines.push(format!("{remove} {}", workspace.display()));
            lines.extend(
                cleaning.branch.iter().map(|branch| format!("{remove} the branch {branch}")),
            );
            let is_listed_below = |path: &&String| {
                let mut others = cleaning.dropped.iter().chain(&cleaning.large);
                others.any(|other| Path::new(path).starts_with(other))
            };
            let kept: Vec<&String> =
                cleaning.ignored.iter().filter(|path| !is_listed_below(path)).collect();
            if !kept.is_empty() {
                let keep = tense("would keep", "kept");
                lines.push(format!(
                    "{keep} these ignored files for 30 days: {}",
                    text::listing(&kept)
                ));
            }
            if !cleaning.large.is_empty() {
                lines.push(format!(
                    "{} these for 3 days only, as they are over the limit of 256 MiB: {}",
                    tense("would keep", "kept"),
                    text::listing(&cleaning.large)
                ));
            }
            if !cleaning.dropped.is_empty() {
                lines.push(format!(
                    "{} these, which can be made again: {}",
                    tense("would drop", "dropped"),
                    text::listing(&cleaning.dropped)
                ));
            }
            if let Some(name) = cleaning.saved.first() {
                lines.push(format!("saved as {name}; `inspan restore {id}` brings it back"));
            }
        }
    }
    paint(PLAIN, format!("Task {id}: {}", lines.join("\n").replace('\n', "\n  ")))
}

pub(super) async fn restore(id: TaskId, cx: &Context) -> ExitResult {
    let environment = cx.client.task_environment();
    cx.client.act(Action::Restore { task: id, environment }).await?;
    let task = wait_until_settled(id, cx).await?;
    match (&task.workspace, &task.workspace_error) {
        (None, Some(why)) => {
            return Err(UserError::failure(
                why,
                format!("fix that, and run `inspan restore {id}` again"),
            ));
        }
        (Some(_), Some(why)) => crate::printer::warn(why),
        _ => {}
    }
    let worktrees = task.row.repos.iter().filter_map(|repo| repo.worktree.as_ref());
    cx.out.data(&task, |_| worktrees.map(|path| paint(PLAIN, path.display())).join("\n"));
    Ok(Exit::Success)
}
