//! Editing a task after it was added.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use super::{add, import};
use crate::ask::AskCause;
use crate::commit_message::MessageAuthor;
use crate::error::UserError;
use crate::event::EventKind;
use crate::flow::Flow;
use crate::id::TaskId;
use crate::job::Job;
use crate::landing::LandMethod;
use crate::planner::event_recorder::PlanEventRecorder;
use crate::planner::mutate_task::DraftPlan;
use crate::planner::{
    asks, queue_messages, runs, slots_and_limits, start_and_stop_work, step_transitions,
};
use crate::run::{Interruption, OpeningMessageState, Run, RunKind};
use crate::spec::{TaskSettings, TaskSpec};
use crate::task::{Lifecycle, Task};
use crate::text;
use crate::world::{Policy, World};

/// `was` is the spec that the edit was made from.
pub(crate) fn task(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    was: &TaskSpec,
    spec: Arc<TaskSpec>,
    settings: Arc<TaskSettings>,
    flow: Arc<Flow>,
) -> Result<(), UserError> {
    task.must_be_changeable()?;
    let id = task.id;
    if *was != *task.spec {
        return Err(UserError::conflict(
            format!("task {id} was edited by someone else meanwhile"),
            format!("look at `inspan show {id}`, and edit it again"),
        ));
    }
    must_keep_what_is_fixed(task, &spec, &settings, &flow)?;
    if world.tasks.loaded().any(|other| other.id != id && add::same_key(&other.spec, &spec)) {
        return Err(UserError::conflict("another task already has that key", "use another --key"));
    }
    add::check_relations(world, id, &spec, &settings)?;
    if task.settings.pool != settings.pool {
        runs::remote_workers::before_pool_change(task, world, log)?;
    }
    if task.settings.agent != settings.agent || task.settings.reviewer != settings.reviewer {
        slots_and_limits::before_agent_change(task, log);
    }
    if !task.has_started() {
        task.flow = flow;
        if was.stack_on != spec.stack_on {
            task.stack_base = None;
        }
    }
    if was.title != spec.title {
        task.history.message.take_if(|message| message.author == MessageAuthor::Person);
    }
    let old_settings = std::mem::replace(&mut task.settings, settings);
    // A new limit replaces the old one together with all that was granted on top of it.
    let old = old_settings.budget;
    let new = task.settings.budget;
    let granted = &mut task.spending.at_renewal;
    if old.micro_usd != new.micro_usd {
        granted.micro_usd = 0;
    }
    if old.tokens != new.tokens {
        granted.tokens = 0;
    }
    if old.time != new.time {
        granted.time = Duration::ZERO;
    }
    task.spec = spec;
    log.emit(id, EventKind::Edited);
    drop_what_is_outdated(task, &world.policy, log, was, &old_settings);
    Ok(())
}

/// Withdraws the asks, runs and verdicts that were about the task as it was before an edit.
fn drop_what_is_outdated(
    task: &mut Task,
    policy: &Policy,
    log: &mut PlanEventRecorder,
    was: &TaskSpec,
    old: &TaskSettings,
) {
    if was.imported.is_some() && task.workspace.is_none() && was.repos != task.spec.repos {
        import::relinked(task, log, was);
    }
    if old.needs != task.settings.needs || task.workspace.is_none() {
        asks::withdraw(task, log, |cause| *cause == AskCause::Trust);
    }
    if let Some(Run { work: RunKind::Check(check), .. }) = task.run()
        && !task.checks().contains(check)
    {
        start_and_stop_work::stop_run(task, log, Interruption::Stopped);
    }
    if was.criteria != task.spec.criteria
        && task.conversation.opening != OpeningMessageState::Prompt
    {
        // No verdict on the old criteria counts, whether it has been given or is on its way.
        task.evidence.reviews.values_mut().for_each(|review| review.heads.clear());
        task.progress.review_turn = None;
        let message =
            format!("The acceptance criteria are now:\n\n{}", text::bullets(&task.spec.criteria));
        queue_messages::post_from_person(task, policy, log, &message);
    }
    if has_other_terms(task, was, old) {
        // The approval was given on other terms. No agent starts for this, as it has no message.
        asks::withdraw(task, log, |cause| matches!(cause, AskCause::Approval { .. }));
        task.evidence.approval = None;
        task.evidence.assessment = None;
        step_transitions::go_back_to_work(task);
    }
}

/// Whether the task would land on other conditions with this spec and these settings.
fn has_other_terms(task: &Task, spec: &TaskSpec, settings: &TaskSettings) -> bool {
    let own = &task.settings;
    !spec.has_same_bases(&task.spec)
        || spec.verify != task.spec.verify
        || settings.checks != own.checks
        || settings.auto_land != own.auto_land
        || settings.land != own.land
        || settings.pull.merge != own.pull.merge
        || settings.tests != own.tests
        || settings.protects_tests != own.protects_tests
}

/// Refuses to change what the task's workspace, conversation or landing already depends on.
fn must_keep_what_is_fixed(
    task: &Task,
    spec: &TaskSpec,
    settings: &TaskSettings,
    flow: &Flow,
) -> Result<(), UserError> {
    let id = task.id;
    let was = &*task.spec;
    if task.queue.has_lock() && was.repos != spec.repos {
        return Err(UserError::already_landing(id));
    }
    if task.job() == Some(&Job::Publish) && has_other_terms(task, spec, settings) {
        return Err(UserError::conflict(
            format!("task {id} is being pushed, so the terms of its landing cannot change now"),
            "edit it again once the push has ended",
        ));
    }
    if !task.has_started() {
        return Ok(());
    }
    let pairs = || was.repos.iter().zip(&spec.repos);
    let has_other_repos =
        was.repos.len() != spec.repos.len() || pairs().any(|(old, new)| old.path != new.path);
    let has_fixed_bases = task.pulls().next().is_some()
        || task.has_landed()
        || task.spec.parent.is_some()
        || task.dependants().next().is_some();
    let fixed = [
        ("flow", task.flow.name != flow.name),
        ("start", was.not_before != spec.not_before),
        ("prompt", was.prompt != spec.prompt),
        ("repositories", has_other_repos),
        ("bases", has_fixed_bases && pairs().any(|(old, new)| old.base != new.base)),
        ("landing", task.pulls().next().is_some() && settings.land != LandMethod::Pr),
        ("branch", was.branch != spec.branch),
        ("dependencies", was.awaited().ne(spec.awaited())),
        ("attachments", was.attachments != spec.attachments),
    ];
    if let Some((what, _)) = fixed.iter().find(|(_, is_changed)| *is_changed) {
        return Err(UserError::conflict(
            format!("task {id} has started, so its {what} can no longer change"),
            format!("add a new task; `inspan send {id} TEXT` tells this one's agent more"),
        ));
    }
    Ok(())
}

/// Drafts are listed in the order in which they would start: by priority, then by age. To put one
/// before another, the priorities of the later drafts are lowered, each as little as it takes.
/// Raising one would put it ahead of the tasks that are queued.
pub(crate) fn move_before(
    draft: &mut DraftPlan,
    id: TaskId,
    before: TaskId,
) -> Result<(), UserError> {
    let is_draft = |task: &&Arc<Task>| {
        matches!(task.lifecycle, Lifecycle::Paused { .. }) && task.workspace.is_none()
    };
    let drafts = draft.world.tasks.loaded().filter(is_draft);
    let mut queue: Vec<(Reverse<i32>, TaskId)> =
        drafts.map(|task| (Reverse(task.spec.priority), task.id)).collect();
    queue.sort_unstable();
    let position = |queue: &[(_, TaskId)], id| {
        queue.iter().position(|(_, other)| *other == id).ok_or_else(|| {
            UserError::conflict(
                format!("task {id} is not a draft"),
                "give it a --priority with `inspan edit`",
            )
        })
    };
    let moved = queue.remove(position(&queue, id)?);
    queue.insert(position(&queue, before)?, moved);
    for index in 1..queue.len() {
        if queue[index - 1] > queue[index] {
            let (Reverse(earlier_priority), earlier) = queue[index - 1];
            let (_, later) = queue[index];
            let priority = earlier_priority.saturating_sub(i32::from(earlier > later));
            queue[index].0 = Reverse(priority);
            draft.edit(later, |task, _, _| Arc::make_mut(&mut task.spec).priority = priority);
        }
    }
    draft.reply.tasks.push(id);
    Ok(())
}
