//! Adding tasks.

use std::collections::BTreeSet;

use crate::error::UserError;
use crate::id::TaskId;
use crate::landing::LandMethod;
use crate::planner::mutate_task::DraftPlan;
use crate::planner::rewind_and_follow_up;
use crate::planner::{landing, mutate_task};
use crate::planner_input::BatchAddItem;
use crate::spec::{NewTask, TaskOrigin, TaskSettings, TaskSpec};
use crate::task::Task;
use crate::world::World;

/// Names the task in the reply. If a task has the same key already, that one is named instead.
pub(crate) fn task(draft: &mut DraftPlan, mut new: NewTask) -> Result<(), UserError> {
    let DraftPlan { world, log, reply } = draft;
    stack_on_unlanded_work(world, &mut new);
    let spec = &new.spec;
    if spec.key.is_some()
        && let Some(existing) = world.tasks.loaded().find(|task| same_key(&task.spec, spec))
    {
        // An issue may have been edited since its task was added.
        let is_same_issue = spec.issue.is_some() && existing.spec.issue.is_some();
        if existing.spec.prompt != spec.prompt && !is_same_issue {
            return Err(UserError::conflict(
                format!("task {} already has that key, with a different prompt", existing.id),
                "use another --key, or the same prompt",
            ));
        }
        reply.tasks.push(existing.id);
        return Ok(());
    }
    check_relations(world, TaskId(log.counters.task + 1), spec, &new.settings)?;
    let follows = spec.follows.as_ref().map(|earlier| earlier.task);
    let id = mutate_task::create(world, log, new, log.cause.clone());
    if let Some(earlier) = follows {
        rewind_and_follow_up::hand_over_conversation(world, log, earlier, id);
    }
    reply.tasks.push(id);
    Ok(())
}

pub(crate) fn batch(draft: &mut DraftPlan, items: Vec<BatchAddItem>) -> Result<(), UserError> {
    for BatchAddItem { task: mut new, after, place } in items {
        new.spec.after.extend(after.iter().filter_map(|index| draft.reply.tasks.get(*index)));
        task(draft, new).map_err(|error| error.at(&place))?;
    }
    Ok(())
}

/// A task that does not land, and comes after another that does not, starts from that one's work.
fn stack_on_unlanded_work(world: &World, new: &mut NewTask) {
    let spec = &new.spec;
    if new.settings.land != LandMethod::None || matches!(spec.origin, TaskOrigin::Lead { .. }) {
        return;
    }
    let mut earlier = spec.after.iter().filter_map(|id| world.tasks.if_loaded(*id));
    let below = earlier.find(|task| {
        landing::stacked_tasks::withholds_work(task, spec) && task.spec.has_same_bases(spec)
    });
    new.spec.stack_on = spec.stack_on.or(below.map(|task| task.id));
}

pub(crate) fn same_key(a: &TaskSpec, b: &TaskSpec) -> bool {
    a.key.is_some() && a.key == b.key && a.shares_a_repo_with(b)
}

/// Checks what the spec of task `id` says about other tasks.
pub(crate) fn check_relations(
    world: &World,
    id: TaskId,
    spec: &TaskSpec,
    settings: &TaskSettings,
) -> Result<(), UserError> {
    if let Some(missing) = spec.awaited().find(|other| !world.tasks.is_loaded(*other)) {
        return Err(UserError::no_task(missing));
    }
    if let Some(below) = spec.stack_on.and_then(|below| world.tasks.if_loaded(below)) {
        check_stack(below, spec, settings)?;
    }
    let has_started = world.tasks.if_loaded(id).is_some_and(|task| task.has_started());
    let mut earlier = spec.after.iter().filter_map(|id| world.tasks.if_loaded(*id));
    if !has_started
        && let Some(other) = earlier.find(|task| landing::stacked_tasks::withholds_work(task, spec))
    {
        let other = other.id;
        return Err(UserError::bad_input(
            format!("task {other} does not land, so this one would start without its work"),
            format!(
                "build on it with `--stack-on {other} --land none`, or with its branch as --base"
            ),
        ));
    }
    let mut seen = BTreeSet::new();
    let mut pending: Vec<TaskId> = spec.awaited().collect();
    while let Some(other) = pending.pop() {
        if other == id {
            return Err(UserError::bad_input(
                format!("task {id} would come after itself"),
                "give an --after or --stack-on that does not wait for this task",
            ));
        }
        if seen.insert(other)
            && let Some(task) = world.tasks.if_loaded(other)
        {
            pending.extend(task.spec.awaited().chain(task.dependants()));
        }
    }
    let Some(branch) = &spec.branch else { return Ok(()) };
    let mut others = world.tasks.loaded().filter(|task| task.id != id && !task.is_final());
    match others.find(|task| task.spec.branch == spec.branch && task.spec.shares_a_repo_with(spec))
    {
        Some(other) => Err(UserError::conflict(
            format!("task {} already uses the branch {branch}", other.id),
            "choose another --branch",
        )),
        None => Ok(()),
    }
}

fn check_stack(below: &Task, spec: &TaskSpec, settings: &TaskSettings) -> Result<(), UserError> {
    let id = below.id;
    if !below.spec.has_same_bases(spec) {
        return Err(UserError::bad_input(
            format!("task {id} has other repositories or bases, so nothing can stack on it here"),
            "give the same --repo and --base, or use --after",
        ));
    }
    if below.settings.land == LandMethod::None && settings.land != LandMethod::None {
        return Err(UserError::bad_input(
            format!("task {id} does not land, so nothing that is stacked on it can"),
            "give this one --land none too, or let that one land",
        ));
    }
    Ok(())
}
