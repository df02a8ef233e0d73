//! The rounds of a standing goal.
//!
//! Each firing adds a lead. Before its agent starts, the lead measures the metric in a check's clean
//! directory, and asks a person if the goal should stop.

pub(crate) mod prompt;

use std::sync::Arc;

use jiff::Timestamp;

use crate::ask::{AskCause, Choice};
use crate::budget::Usage;
use crate::check::{CheckResult, CheckTarget};
use crate::delegation::NoteEdit;
use crate::error::{UserError, UserErrorKind};
use crate::goal::{Goal, MetricValue, ROUNDS_WITHOUT_PROGRESS};
use crate::id::ScheduleId;
use crate::planner::decision_types::{PlannerAction, TaskContext, TaskDecision};
use crate::planner::event_recorder::PlanEventRecorder;
use crate::planner::mutate_task::DraftPlan;
use crate::planner::{asks, checks, finish_and_cancel, permissions};
use crate::run::OpeningMessageState;
use crate::task::Task;
use crate::text;
use crate::workspace_script::Script;
use crate::world::World;

/// `None` once a lead's agent may start.
pub(crate) fn before_first_turn(context: TaskContext) -> Option<TaskDecision> {
    let TaskContext { task, world, .. } = context;
    let goal =
        world.goal_of(task).filter(|_| task.conversation.opening == OpeningMessageState::Prompt)?;
    if goal.round_of(task.id).is_none() {
        let Some(command) = goal.settings.metric.clone() else {
            return Some(TaskDecision::Act(PlannerAction::BeginRound));
        };
        let timeout = task.settings.check_timeout;
        let script = Script { command, repo: None, timeout, is_detected: false };
        return Some(checks::run_one_check::start(
            context,
            CheckTarget::Metric,
            script,
            task.base_commits(),
        ));
    }
    if goal.is_met(task.id) {
        return Some(TaskDecision::ask(AskCause::GoalMet));
    }
    goal.is_stalled().then(|| TaskDecision::ask(AskCause::GoalStalled))
}

pub(crate) fn begin_round(
    lead: &Task,
    world: &mut World,
    log: &PlanEventRecorder,
    metric: Option<MetricValue>,
) {
    if let Some(goal) = world.goal_mut(lead.spec.schedule) {
        goal.begin_round(lead.id, log.now, metric);
    }
}

pub(crate) fn measured(
    lead: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    result: &CheckResult,
) {
    let CheckResult { script, failed_setup, exit, output, blocks } = result;
    // If the metric has been changed meanwhile, the new one is measured next.
    let is_current = |goal: &&Goal| goal.settings.metric.as_ref() == Some(&script.command);
    let Some(name) = world.goal_of(lead).filter(is_current).map(|goal| goal.name.clone()) else {
        return;
    };
    let value = match failed_setup {
        Some(setup) => {
            Err(format!("did not run, because `{}` {}", setup.subject(), exit.describe()))
        }
        None => MetricValue::read(exit, output),
    };
    let what = format!("The metric `{}`", script.subject());
    match value {
        Ok(value) => {
            log.note(lead.id, format!("{what} is {value} on {}.", lead.bases()));
            begin_round(lead, world, log, Some(value));
        }
        Err(_) if permissions::ask_about_blocks(lead, log, &what, blocks, output) => {}
        Err(why) => {
            let remedy =
                format!("`inspan goal edit {name} --metric CMD` gives it another. Then retry.");
            let detail = text::join([MetricValue::without_mark(output), remedy], "\n\n");
            asks::open(lead, log, AskCause::NoMetric, format!("{what} {why}."), &detail);
        }
    }
}

pub(crate) fn ask_to_stop(
    lead: &mut Task,
    world: &World,
    log: &mut PlanEventRecorder,
    cause: AskCause,
) {
    let Some(goal) = world.goal_of(lead) else { return };
    let name = &goal.name;
    let value = goal.round_of(lead.id).and_then(|round| round.metric);
    let standing = match (value, goal.best) {
        (Some(value), _) if cause == AskCause::GoalMet => format!("its metric is {value}"),
        (Some(value), Some(best)) => format!("its metric is {value}, and its best is {best}"),
        _ => "they have landed nothing".to_owned(),
    };
    let (question, going_on) = match goal.settings.describe_target() {
        Some(target) if cause == AskCause::GoalMet => (
            format!("The goal {name} has met its target of {target}: {standing}. Stop it?"),
            format!("goes on with no target. `inspan goal edit {name} --target N` sets another"),
        ),
        _ => (
            format!(
                "The goal {name} has made no progress in {ROUNDS_WITHOUT_PROGRESS} rounds: {standing}. Stop it?"
            ),
            format!("gives it {ROUNDS_WITHOUT_PROGRESS} more rounds, and its lead gets your note"),
        ),
    };
    asks::open(lead, log, cause, question, &format!("`stop` pauses it. `continue` {going_on}."));
}

/// An edit of the goal, or its removal, may settle its ask.
pub(crate) fn is_obsolete(lead: &Task, world: &World, cause: &AskCause) -> bool {
    world.goal_of(lead).is_none_or(|goal| match cause {
        AskCause::GoalMet => !goal.is_met(lead.id),
        _ => !goal.is_stalled(),
    })
}

pub(crate) fn answer(
    lead: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    cause: &AskCause,
    choice: Choice,
) {
    if let Some(goal) = world.goal_mut(lead.spec.schedule) {
        goal.rounds_without_progress = 0;
        goal.best = goal.round_of(lead.id).and_then(|round| round.metric);
        if choice == Choice::Continue && *cause == AskCause::GoalMet {
            goal.settings.target = None;
        }
    }
    if choice == Choice::Stop {
        pause(lead, world);
        finish_and_cancel::finish(lead, &world.policy, log);
    }
}

fn pause(lead: &Task, world: &mut World) {
    if let Some(schedule) = lead.spec.schedule.and_then(|id| world.schedules.get_mut(&id)) {
        Arc::make_mut(schedule).next = None;
    }
}

/// Applies the settings of `edited`, and keeps all that the goal has recorded. A round whose agent
/// has not started is measured again with a new metric.
pub(crate) fn edit(mut goal: Goal, edited: Goal, world: &World) -> Goal {
    let old = &goal.settings;
    let new = &edited.settings;
    if old.metric != new.metric || old.better != new.better {
        goal.best = None;
        goal.rounds_without_progress = 0;
    }
    if old.metric != new.metric {
        let is_unstarted = |lead: &Arc<Task>| {
            !lead.is_final() && lead.conversation.opening == OpeningMessageState::Prompt
        };
        goal.rounds.pop_if(|round| world.tasks.if_loaded(round.lead).is_some_and(is_unstarted));
        goal.metric_since = goal.next_round_number();
        goal.value = edited.value;
    }
    Goal { settings: edited.settings, ..goal }
}

/// `usage` is the lead's own, or that of a task below it.
pub(crate) fn record_usage(lead: &Task, world: &mut World, now: Timestamp, usage: Usage) {
    let monday = world.monday(now);
    let Some(cost) = usage.cost_micro_usd else { return };
    let Some(goal) = world.goal_mut(lead.spec.schedule) else { return };
    goal.week = Some((monday, goal.spent_in(monday).saturating_add(cost)));
    if let Some(round) = goal.round_mut(lead.id) {
        round.cost_micro_usd = lead.spending.usage.cost_micro_usd;
    }
}

pub(crate) fn record_landing(lead: &Task, world: &mut World) {
    if let Some(round) = world.goal_mut(lead.spec.schedule).and_then(|goal| goal.round_mut(lead.id))
    {
        round.landed += 1;
    }
}

pub(crate) fn must_have_room(parent: &Task, world: &World) -> Result<(), UserError> {
    let Some(goal) = world.goal_above(parent) else { return Ok(()) };
    let open = open_below(&world.tasks[&world.root(parent)], world);
    if open < goal.settings.max_open {
        return Ok(());
    }
    Err(UserError::bad_input(
        format!(
            "the goal {} has {}, which is its limit",
            goal.name,
            text::count(open, "open task")
        ),
        "end your turn; you are woken when one of your children ends",
    ))
}

fn open_below(task: &Task, world: &World) -> usize {
    let open = world.children(task).filter(|child| !child.is_final());
    open.map(|child| 1 + open_below(child, world)).sum()
}

/// The memory and the notes of the goal's unfinished lead are kept the same. What a person adds during
/// a round outlasts the lead's rewriting, because the lead may not have read it.
pub(crate) fn write_memory(
    draft: &mut DraftPlan,
    id: ScheduleId,
    edit: &NoteEdit,
    is_by_lead: bool,
) -> Result<(), UserError> {
    let lead = draft.world.schedule(id)?.task;
    let goal = draft.world.goal_mut(Some(id)).ok_or_else(|| {
        let message = format!("schedule {id} is not a goal");
        UserError::new(UserErrorKind::NotFound, message, "`inspan goal list` shows them all")
    })?;
    let mut memory = edit.apply(&goal.memory)?;
    let is_in = |notes: &str, line: &str| notes.lines().any(|other| other == line);
    if is_by_lead {
        let lost = goal.unread_lines.iter().filter(|line| !is_in(&memory, line));
        let kept =
            NoteEdit { text: text::join(lost, "\n"), append: true, was: None, ..edit.clone() };
        memory = kept.apply(&memory)?;
    } else {
        let added = memory.lines().filter(|line| !is_in(&goal.memory, line));
        goal.unread_lines.retain(|line| is_in(&memory, line));
        goal.unread_lines.extend(added.map(str::to_owned));
    }
    goal.memory = memory;
    let memory = Arc::clone(&goal.memory);
    if let Some(lead) =
        lead.filter(|id| draft.world.tasks.if_loaded(*id).is_some_and(|task| !task.is_final()))
    {
        draft.edit(lead, |lead, _, _| lead.delegation.notes = memory);
    }
    Ok(())
}
