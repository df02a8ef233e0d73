//! `wait`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use inspan_core::task::State;
use inspan_core::{TaskId, UserError};
use inspan_protocol::api::{Action, TaskIdsQuery};
use inspan_protocol::view::TaskView;
use tokio::time::{Instant, timeout_at};

use super::in_run_actions;
use crate::args::WaitArgs;
use crate::client::url;
use crate::{Context, Exit, ExitResult, render};

/// Each task is read once, even if `--timeout` is shorter than this.
const FIRST_READ_TIMEOUT: Duration = Duration::from_secs(5);
const FOREVER: Duration = Duration::from_secs(u32::MAX as u64);

pub(super) async fn wait(args: WaitArgs, cx: &Context) -> ExitResult {
    let own = cx.client.own_task();
    if args.ids.is_empty() {
        if own.is_none() {
            return Err(UserError::bad_input(
                "no task is named",
                "give one or more ids: inspan wait 7",
            ));
        }
        let seconds = args.timeout.map(|time| time.as_secs_f64().ceil() as u64);
        return in_run_actions::act(Action::Wait { seconds }, cx).await;
    }
    let ids = Vec::from_iter(BTreeSet::from_iter(args.ids));
    let needs_user = |task: &&TaskView| task.needs_you() && args.until.is_none();
    let is_enough = |count: usize| count == ids.len() || args.any && count > 0;
    let start = Instant::now();
    let limit = args.timeout.unwrap_or(FOREVER);

    let mut tasks: BTreeMap<TaskId, TaskView> = BTreeMap::new();
    let mut stream = cx.client.stream();
    // A finished task is waited for until its processes are dead and its workspace is cleaned.
    while tasks.len() < ids.len()
        || !is_enough(tasks.values().filter(|task| task.settled || needs_user(task)).count())
    {
        let deadline =
            start + if tasks.len() < ids.len() { limit.max(FIRST_READ_TIMEOUT) } else { limit };
        let next = stream.next::<TaskView>(|| url("/v1/watch", TaskIdsQuery::new(&ids)));
        let Ok(task) = timeout_at(deadline, next).await else { break };
        let Some(task) = task? else { continue };
        if own.is_some() && task.row.parent == own && !task.row.state.is_final() {
            return Err(UserError::conflict(
                format!(
                    "task {} is your child, and may need your slot or your branch",
                    task.row.id
                ),
                "end your turn; you are woken when it ends",
            ));
        }
        let has_warned = tasks.values().any(|earlier| earlier.store_error.is_some());
        if !has_warned
            && !task.settled
            && let Some(error) = &task.store_error
        {
            crate::printer::warn(format!("{}; {}", error.message, error.remedy));
        }
        tasks.insert(task.row.id, task);
    }

    let tasks: Vec<TaskView> = tasks.into_values().collect();
    cx.out.data(&tasks, |tasks| render::task_list::status_lines(tasks));
    let ended: Vec<_> =
        tasks.iter().filter(|task| task.row.state.is_final() || needs_user(task)).collect();
    if !is_enough(ended.len()) {
        cx.out.info("Timed out.");
        return Ok(Exit::TimedOut);
    }
    Ok(exit_of(&ended))
}

pub(super) fn exit_of(tasks: &[&TaskView]) -> Exit {
    if tasks.iter().any(|task| task.needs_you()) {
        Exit::NeedsYou
    } else if tasks.iter().any(|task| task.row.state == State::Cancelled) {
        Exit::Cancelled
    } else {
        Exit::Success
    }
}
