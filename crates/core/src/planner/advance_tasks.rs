//! Taking tasks as far as they can go, in the order in which they get free slots.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::affected_backlog::LastBacklogPlan;
use super::decision_types::{TaskContext, TaskDecision};
use super::mutate_task::DraftPlan;
use super::resource_claims::ResourceClaims;
use super::{apply_action, decide, finish_and_cancel, panic_isolation};
use crate::id::TaskId;
use crate::task::{State, Status, Task};
use crate::world::World;

/// One visit to each task.
struct PlanningPass<'a> {
    claims: ResourceClaims,
    /// How many actions each task has taken in the whole plan.
    actions: &'a mut BTreeMap<TaskId, usize>,
    new_statuses: Vec<(TaskId, Status)>,
    has_acted: bool,
}

/// Acts until no task can go further, and then records the status of each.
pub(crate) fn settle(draft: &mut DraftPlan, backlog: &LastBacklogPlan) {
    let mut actions = BTreeMap::new();
    let new_statuses = loop {
        let mut pass = PlanningPass {
            claims: ResourceClaims::of(&draft.world),
            actions: &mut actions,
            new_statuses: Vec::new(),
            has_acted: false,
        };
        // Finishing work beats starting more.
        let begun = draft.world.tasks.outside_backlog().filter(|task| has_begun(task));
        for id in by_precedence(&draft.world, begun) {
            pass.visit(draft, id);
        }
        let new = draft.world.tasks.outside_backlog().filter(|task| !has_begun(task));
        let affected = backlog.affected(&draft.world, &pass.claims, draft.log.now);
        for id in by_precedence(&draft.world, new.chain(affected)) {
            pass.visit(draft, id);
        }
        if !pass.has_acted {
            break pass.new_statuses;
        }
    };
    for (id, status) in new_statuses {
        let set_status =
            || draft.edit(id, |task, _, log| finish_and_cancel::set_status(task, log, status));
        if let Err(bug) = panic_isolation::catch(set_status) {
            panic_isolation::pause(draft, id, bug);
        }
    }
}

impl PlanningPass<'_> {
    fn visit(&mut self, draft: &mut DraftPlan, id: TaskId) {
        while draft.log.bugs.iter().all(|(failed, _)| *failed != id) {
            let before = Arc::clone(&draft.world.tasks[&id]);
            match panic_isolation::catch(|| step(draft, &before, &self.claims)) {
                Ok(Some(status)) => {
                    if status != before.status {
                        self.new_statuses.push((id, status));
                    }
                    return;
                }
                Ok(None) => {
                    let count = self.actions.entry(id).or_default();
                    *count += 1;
                    if *count > panic_isolation::MOST_ACTIONS {
                        panic_isolation::pause(draft, id, "its plan never settles".to_owned());
                    }
                }
                Err(bug) => panic_isolation::pause(draft, id, bug),
            }
            self.claims.replace(&before, &draft.world.tasks[&id]);
            self.has_acted = true;
        }
    }
}

/// Takes a task's next action, or returns its status if it has none.
fn step(draft: &mut DraftPlan, task: &Task, claims: &ResourceClaims) -> Option<Status> {
    match decide::decide(TaskContext { task, world: &draft.world, claims, now: draft.log.now }) {
        TaskDecision::Act(action) => {
            draft.edit(task.id, |task, world, log| apply_action::act(task, world, log, action));
            None
        }
        TaskDecision::Wait(wait) => Some(wait.status(task, &draft.world.policy)),
        TaskDecision::Running => Some(Status::without_reason(State::Running)),
        TaskDecision::Done => Some(Status::without_reason(State::Done)),
    }
}

/// A child counts as begun, because its parent has.
fn has_begun(task: &Task) -> bool {
    task.workspace.is_some() || task.spec.parent.is_some()
}

fn by_precedence<'a>(world: &World, tasks: impl Iterator<Item = &'a Arc<Task>>) -> Vec<TaskId> {
    let key = |task: &Arc<Task>| {
        (
            !task.queue.has_lock(),
            // A child lands before its parent can begin another turn.
            !(task.lands_on_parent() && world.is_cleared_to_land(task)),
            !task.queue.is_suspect(),
            task.workspace.is_none(),
            Reverse(task.spec.priority),
            task.id,
        )
    };
    let mut keys: Vec<_> = tasks.map(key).collect();
    keys.sort_unstable();
    keys.into_iter().map(|(.., id)| id).collect()
}
