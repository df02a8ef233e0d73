//! The brief: what has happened since a time, and the order in which to review what waits.

use std::cmp::Reverse;

use inspan_core::ask::AskKind;
use inspan_core::task::{Lifecycle, State};
use inspan_core::{Task, TaskId, UserError, World};
use inspan_protocol::api::{Brief, BriefQuery, ReviewItem};
use inspan_protocol::view::{AskView, TaskRow};
use jiff::Timestamp;

use super::overlapping_changes::OverlappingChanges;
use super::{Queries, tasks};
use crate::last_visit;

/// The codes of waits that may last for hours, though nobody is asked.
const DELAYS: &[&str] = &[
    "agent_unavailable",
    "backoff",
    "base_fails",
    "blocking_issue",
    "busy",
    "daily_budget",
    "forge_unreachable",
    "goal_budget",
    "host_unreachable",
    "pool",
    "quota_reserve",
    "usage_limit",
];

impl Queries {
    pub(crate) fn brief(&self, query: BriefQuery) -> Result<Brief, UserError> {
        let now = Timestamp::now();
        let since =
            query.since.unwrap_or_else(|| last_visit::start_of_brief(self.files.home(), now));
        let world = self.world();
        let overlaps = OverlappingChanges::of(&world);

        let (review, others): (Vec<_>, Vec<_>) =
            tasks::inbox(&world).partition(|ask| !ask.heads.is_empty());
        let (stuck, decisions) = others.into_iter().partition(|ask: &AskView| {
            matches!(ask.kind, AskKind::Stuck | AskKind::Exhausted | AskKind::Budget)
        });
        let item = |ask: AskView| ReviewItem {
            overlaps: world
                .tasks
                .if_loaded(ask.task)
                .map(|task| overlaps.with(task))
                .unwrap_or_default(),
            blocks: waiting_for(&world, ask.task),
            ask,
        };
        let mut review: Vec<ReviewItem> = review.into_iter().map(item).collect();
        review.sort_by_key(review_order);

        let is_active = |task: &Task| task.lifecycle == Lifecycle::Active && task.asks.is_empty();
        let is_delayed =
            |task: &Task| DELAYS.contains(&task.status.code.as_deref().unwrap_or_default());
        let active = world.tasks.loaded().filter(|task| is_active(task));
        let (delayed, in_progress): (Vec<_>, Vec<_>) = active.partition(|task| is_delayed(task));

        let mut finished = self.state.scan(|task| {
            (task.is_final() && task.status_since >= since).then(|| tasks::row(&task, &overlaps))
        })?;
        finished.sort_by_key(|row: &TaskRow| row.since);
        let (done, cancelled) = finished.into_iter().partition(|row| row.state == State::Done);
        Ok(Brief {
            since,
            review,
            decisions,
            stuck,
            delayed: delayed.into_iter().map(|task| tasks::row(task, &overlaps)).collect(),
            done,
            cancelled,
            in_progress: in_progress.len(),
            spent: self.report(Some(since))?.total,
            quotas: self.quotas(),
        })
    }
}

fn waiting_for(world: &World, id: TaskId) -> Vec<TaskId> {
    let open = world.tasks.loaded().filter(|task| !task.is_final());
    open.filter(|task| task.spec.awaited().any(|other| other == id)).map(|task| task.id).collect()
}

/// First the work that others wait for, then the work that nothing holds, and then the smallest.
fn review_order(item: &ReviewItem) -> (Reverse<usize>, bool, u64, TaskId) {
    let evidence = item.ask.evidence.as_ref();
    let is_held = evidence.is_some_and(|evidence| !evidence.holds.is_empty());
    let size = evidence.and_then(|evidence| evidence.size);
    let lines = size.map_or(u64::MAX, |size| size.lines_added + size.lines_removed);
    (Reverse(item.blocks.len()), is_held, lines, item.ask.task)
}
