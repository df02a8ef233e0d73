//! `clean` and `restore`.

use inspan_core::{Refusal, TaskId, text};
use inspan_protocol::api::{Action, Cleaning, TasksQuery};
use inspan_protocol::view::TaskView;

use crate::client::url;
use crate::out::{PLAIN, paint};
use crate::{Context, Exit, Outcome};

pub(super) async fn clean(ids: Vec<TaskId>, dry_run: bool, cx: &Context) -> Outcome {
    let mut cleanings: Vec<Cleaning> =
        cx.client.get(&url("/v1/cleanable", TasksQuery::new(&ids))).await?;
    if cleanings.is_empty() {
        cx.out.remark("Nothing to clean.");
    } else if !dry_run {
        let tasks = cleanings.iter().filter(|it| it.stopped.is_none()).map(|it| it.id).collect();
        cx.client.act(Action::Clean { tasks }).await?;
        for cleaning in cleanings.iter_mut().filter(|it| it.stopped.is_none()) {
            let task = cx.client.task_when(cleaning.id, is_over).await?;
            cleaning.saved =
                task.row.repos.iter().filter_map(|repo| repo.saved_ref.clone()).collect();
            cleaning.stopped =
                task.workspace_error.or(task.workspace.map(|_| "it was reopened".to_owned()));
        }
    }
    cx.out.data(&cleanings, |all| {
        all.iter().map(|it| describe(it, dry_run)).collect::<Vec<_>>().join("\n")
    });
    let is_stopped = cleanings.iter().any(|cleaning| cleaning.stopped.is_some());
    Ok(if is_stopped && !dry_run { Exit::Failure } else { Exit::Success })
}

/// Whether its cleaning or restoring has ended, or it was reopened meanwhile.
fn is_over(task: &TaskView) -> bool {
    task.settled || !task.row.state.is_final()
}

fn describe(cleaning: &Cleaning, dry_run: bool) -> String {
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
            if !cleaning.ignored.is_empty() {
                let files = text::listing(&cleaning.ignored);
                lines.push(format!(
                    "{} these ignored files, which are not saved: {files}",
                    tense("would drop", "dropped")
                ));
            }
            lines.extend(
                cleaning
                    .saved
                    .first()
                    .map(|name| format!("saved as {name}; `inspan restore {id}` brings it back")),
            );
        }
    }
    paint(PLAIN, format!("Task {id}: {}", lines.join("\n").replace('\n', "\n  ")))
}

pub(super) async fn restore(id: TaskId, cx: &Context) -> Outcome {
    cx.client
        .act(Action::Restore { task: id, environment: cx.client.environment_to_give() })
        .await?;
    let task = cx.client.task_when(id, is_over).await?;
    match (&task.workspace, &task.workspace_error) {
        (None, Some(why)) => {
            return Err(Refusal::failure(
                why,
                format!("mend that, and `inspan restore {id}` again"),
            ));
        }
        (Some(_), Some(why)) => crate::out::warn(why),
        _ => {}
    }
    let worktrees = task
        .row
        .repos
        .iter()
        .filter_map(|repo| Some(paint(PLAIN, repo.worktree.as_ref()?.display())));
    cx.out.data(&task, |_| worktrees.collect::<Vec<_>>().join("\n"));
    Ok(Exit::Success)
}
