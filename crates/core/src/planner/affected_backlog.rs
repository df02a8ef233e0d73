//! Which tasks of the backlog an input can affect. The backlog may be huge, so a plan visits no others.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::resource_claims::ResourceClaims;
use crate::id::TaskId;
use crate::task::{Lifecycle, Task};
use crate::world::World;

pub(crate) enum LastBacklogPlan<'a> {
    /// The clock or the config may have changed any task's next step.
    Unplanned,
    /// In this world, every task had gone as far as it could.
    Planned { before: &'a World, claims: Box<ResourceClaims> },
}

impl<'a> LastBacklogPlan<'a> {
    pub(crate) fn planned_in(before: &'a World) -> Self {
        Self::Planned { before, claims: Box::new(ResourceClaims::of(before)) }
    }

    /// The tasks of the backlog whose next step may differ in `world`.
    pub(crate) fn affected<'w>(
        &self,
        world: &'w World,
        claims: &ResourceClaims,
        now: Timestamp,
    ) -> Vec<&'w Arc<Task>> {
        let whole = || world.tasks.loaded().filter(|task| task.is_in_backlog());
        let Self::Planned { before, claims: claims_before } = self else {
            return whole().collect();
        };
        let mut ids: BTreeSet<TaskId> = BTreeSet::new();
        for id in world.tasks.changed_since(&before.tasks) {
            ids.insert(id);
            let is_final =
                |world: &World| world.tasks.if_loaded(id).is_some_and(|task| task.is_final());
            if is_final(before) || is_final(world) {
                ids.extend(world.tasks.followers_of(id));
            }
        }
        if !allows_same_starts(before, world, now) || !claims.allow_same_starts(claims_before) {
            let active = whole().filter(|task| task.lifecycle == Lifecycle::Active);
            ids.extend(active.map(|task| task.id));
        }
        let tasks = ids.iter().filter_map(|id| world.tasks.if_loaded(*id));
        tasks.filter(|task| task.is_in_backlog()).collect()
    }
}

/// Compares all that a start depends on, other than tasks, claims, the config and the clock.
fn allows_same_starts(before: &World, after: &World, now: Timestamp) -> bool {
    before.draining == after.draining
        && before.grants == after.grants
        && before.shared.limits == after.shared.limits
        && before.shared.quotas == after.shared.quotas
        && before.is_over_daily_budget(now) == after.is_over_daily_budget(now)
}
