//! Whether an agent or a check may start: budgets, usage limits, quotas and slots.

use std::sync::Arc;

use jiff::Timestamp;

use super::decision_types::{PlannerAction, TaskContext, TaskDecision};
use super::event_recorder::PlanEventRecorder;
use super::wait_reasons::{SlotLimit, WaitReason};
use super::{asks, start_and_stop_work};
use crate::ask::{Ask, AskCause};
use crate::budget::{Budget, Spent};
use crate::flow::StepKind;
use crate::import::UNKNOWN_AGENT;
use crate::quota::QuotaWindow;
use crate::run::{Interruption, OpeningMessageState};
use crate::task::Task;
use crate::world::{Policy, World};

/// Starts an agent's turn with `action`, or says why it cannot start yet.
pub(crate) fn with_agent_slot(context: TaskContext, action: PlannerAction) -> TaskDecision {
    for_agent(context).unwrap_or(TaskDecision::Act(action))
}

pub(crate) fn with_check_slot(context: TaskContext, action: PlannerAction) -> TaskDecision {
    // In a pool, Nomad makes a check wait for room.
    if !context.task.runs_locally()
        || context.claims.load(context.task).checks < context.world.policy.check_slots
    {
        TaskDecision::Act(action)
    } else {
        TaskDecision::Wait(WaitReason::CheckSlot)
    }
}

/// `None` if an agent may start for this task.
pub(crate) fn for_agent(context: TaskContext) -> Option<TaskDecision> {
    if context.task.is_taken_over() {
        return None;
    }
    imported(context.task, &context.world.policy)
        .or_else(|| budget(context))
        .or_else(|| usage_limit(context))
        .or_else(|| capacity(context).map(TaskDecision::Wait))
}

/// What an imported task needs before an agent can start for it.
fn imported(task: &Task, policy: &Policy) -> Option<TaskDecision> {
    if task.is_dormant() {
        Some(TaskDecision::Act(PlannerAction::PauseDormant))
    } else if task.spec.repos.is_empty() {
        Some(TaskDecision::ask(AskCause::NoRepo))
    } else if lacks_profile(task, policy) {
        Some(TaskDecision::ask(AskCause::NoProfile))
    } else if task.is_newly_imported() && !task.asks.is_empty() {
        Some(TaskDecision::Wait(WaitReason::ImportedAsks))
    } else {
        None
    }
}

pub(crate) fn lacks_profile(task: &Task, policy: &Policy) -> bool {
    task.spec.imported.is_some() && !policy.agents.contains_key(&task.settings.agent)
}

/// `None` if there is budget for another turn.
fn budget(context: TaskContext) -> Option<TaskDecision> {
    let TaskContext { task, world, claims, now } = context;
    if task.is_over_budget(now) {
        return Some(TaskDecision::ask(AskCause::OverBudget));
    }
    if world.is_over_daily_budget(now) {
        // The ask opens only once the agents that are being stopped have ended.
        if claims.daily_ask.is_none() && !claims.has_live_agent() {
            return Some(TaskDecision::ask(AskCause::OverDailyBudget));
        }
        return Some(TaskDecision::Wait(WaitReason::DailyBudget { asker: claims.daily_ask }));
    }
    if !world.budget_left(task, now).is_used_up() {
        return None;
    }
    if let Some(goal) = world.goal_above(task).filter(|goal| world.left_this_week(goal, now) == 0) {
        return Some(TaskDecision::Wait(WaitReason::GoalBudget(goal.name.clone())));
    }
    let ancestor = world.ancestors(task).find(|ancestor| ancestor.is_over_budget(now))?;
    Some(TaskDecision::Wait(WaitReason::ParentBudget(ancestor.id)))
}

/// `None` unless the task's agent is at a usage limit, or has too little quota for a new task.
fn usage_limit(context: TaskContext) -> Option<TaskDecision> {
    let TaskContext { task, world, now, .. } = context;
    let agent = task.agent();
    let wait = match world.limit_of(agent, now) {
        Some(until) => WaitReason::UsageLimit { agent: agent.to_owned(), until },
        None => WaitReason::QuotaReserve(held_by_reserve(task, world, now)?),
    };
    Some(match fallback_with_room(task, world, now) {
        Some(agent) => TaskDecision::Act(PlannerAction::FallBackTo(agent.clone())),
        None => TaskDecision::Wait(wait),
    })
}

/// The window that keeps a task from starting. One that has started is left to finish.
pub(crate) fn held_by_reserve(task: &Task, world: &World, now: Timestamp) -> Option<QuotaWindow> {
    let is_exempt = task.has_started() || task.spending.may_use_reserve;
    world.window_in_reserve(task.agent(), now).filter(|_| !is_exempt)
}

/// The first in the chain of fallbacks that can take the task over now.
pub(crate) fn fallback_with_room<'a>(
    task: &Task,
    world: &'a World,
    now: Timestamp,
) -> Option<&'a String> {
    let policy = &world.policy;
    let own = policy.step_agent(task);
    let fallback_of = |agent: &str| policy.agents.get(agent)?.fallback.as_ref();
    let fallbacks = std::iter::successors(fallback_of(&own.name), |agent| fallback_of(agent));
    // Fallbacks may form a cycle.
    fallbacks.take(policy.agents.len()).find(|agent| {
        **agent != own.name
            && world.limit_of(agent, now).is_none()
            && (task.spending.may_use_reserve || world.window_in_reserve(agent, now).is_none())
            && policy.mode_for(agent, own.mode).is_some()
            && policy.agents[*agent].can_enforce(task.settings.budget)
            && (task.is_working() || policy.agents[*agent].can_review())
    })
}

/// `None` if there is room for another agent.
fn capacity(context: TaskContext) -> Option<WaitReason> {
    let TaskContext { task, world, claims, .. } = context;
    if let Some(slots) = world.policy.agents.get(task.agent()).and_then(|agent| agent.slots)
        && claims.agents.get(task.agent()) >= Some(&slots)
    {
        return Some(WaitReason::Slot(SlotLimit::Agent(slots)));
    }
    if let Some(other) = claims.agent_reported_by(task) {
        return Some(WaitReason::AgentUnavailable(other));
    }
    let load = claims.load(task);
    let (slots, max_live) = world.policy.limits_in(task.pool());
    if load.slots < slots && load.live < max_live {
        None
    } else if !task.runs_locally() {
        Some(WaitReason::Slot(SlotLimit::Pool(slots)))
    } else if load.slots >= slots {
        Some(WaitReason::Slot(SlotLimit::Machine(slots)))
    } else {
        Some(WaitReason::MaxLive)
    }
}

/// An agent that waits for a person is stopped once too many do, so that other tasks can start.
pub(crate) fn must_make_room(context: TaskContext) -> bool {
    let load = context.claims.load(context.task);
    let (slots, max_live) = context.world.policy.limits_in(context.task.pool());
    let waiting = load.live - load.slots - load.stopping;
    let can_outlive_run = |ask: &Ask| {
        matches!(
            ask.cause,
            AskCause::Permission { request: Some(_), .. } | AskCause::Question { request: Some(_) }
        )
    };
    waiting > max_live.saturating_sub(slots) && context.task.asks.iter().any(can_outlive_run)
}

pub(crate) fn stop_and_keep_asks(task: &mut Task, log: &mut PlanEventRecorder) {
    for ask in &mut task.asks {
        if let AskCause::Permission { request, .. } | AskCause::Question { request } =
            &mut ask.cause
        {
            *request = None;
        }
    }
    log.note(
        task.id,
        "Its agent is stopped to make room for other tasks. It goes on once you answer.",
    );
    start_and_stop_work::stop_run(task, log, Interruption::Asking);
}

/// Gives the work to another agent. The task keeps its mode, unless that agent's profile has a
/// narrower one.
pub(crate) fn fall_back(
    task: &mut Task,
    world: &World,
    log: &mut PlanEventRecorder,
    agent: String,
) {
    let Some(profile) = world.policy.agents.get(&agent) else { return };
    let limited = task.agent();
    let why = match world.limit_of(limited, log.now) {
        Some(_) => "is at a usage limit",
        None => "has only its quota_reserve left",
    };
    log.note(task.id, format!("The agent {limited} {why}, so {agent} takes over."));
    if task.step_agent_override().is_some() {
        return replace_step_agent(task, agent);
    }
    before_agent_change(task, log);
    let settings = Arc::make_mut(&mut task.settings);
    let mode = profile.mode.map_or(settings.mode, |mode| mode.min(settings.mode));
    settings.mode = profile.mode_within(mode).unwrap_or(mode);
    settings.agent.clone_from(&agent);
    settings.model.clone_from(&profile.model);
    let flags = &mut Arc::make_mut(&mut task.spec).flags;
    flags.agent = Some(agent);
    flags.model = None;
    flags.mode = Some(settings.mode);
}

fn replace_step_agent(task: &mut Task, agent: String) {
    let is_forking = task.is_forking();
    let assignment = match task.step_kind_mut() {
        StepKind::Fork { judge, .. } if is_forking => judge.get_or_insert_default(),
        StepKind::Work { assignment, .. }
        | StepKind::Review { assignment }
        | StepKind::Choose { assignment, .. }
        | StepKind::Fork { assignment, .. } => assignment,
        StepKind::Check { .. } | StepKind::Approve | StepKind::Land => return,
    };
    assignment.agent = Some(agent);
    assignment.model = None;
}

/// Records whose the conversation is. Another agent cannot resume it, and will start from a brief.
pub(crate) fn before_agent_change(task: &mut Task, log: &mut PlanEventRecorder) {
    asks::withdraw(task, log, |cause| *cause == AskCause::AgentUnavailable);
    task.delay = None;
    if task.conversation.opening == OpeningMessageState::Given {
        task.conversation.agent.get_or_insert(task.settings.agent.clone());
    }
}

pub(crate) fn ask_for_agent(task: &mut Task, log: &mut PlanEventRecorder) {
    let (question, detail) = match task.settings.agent.as_str() {
        UNKNOWN_AGENT => (
            "Which CLI it ran on was not recorded. Which agent is to go on?".to_owned(),
            String::new(),
        ),
        agent => (
            format!("It ran on {agent}, which has no profile. Which agent is to go on?"),
            format!("It also goes on once the config has [agents.{agent}]."),
        ),
    };
    asks::open(task, log, AskCause::NoProfile, question, &detail);
}

pub(crate) fn ask_about_budget(task: &mut Task, log: &mut PlanEventRecorder) {
    let budget = task.settings.budget;
    let spent = task.spent(log.now);
    let used = Budget {
        micro_usd: budget.micro_usd.and(Some(spent.micro_usd)),
        tokens: budget.tokens.and(Some(spent.tokens)),
        time: budget.time.and(Some(spent.time)),
    };
    let again =
        if task.spending.at_renewal == Spent::default() { "" } else { ", granted more than once," };
    let question = format!(
        "Its budget of {}{again} is used up: it has spent {}.",
        budget.describe(),
        used.describe()
    );
    let left = task.budget_left(log.now);
    let flag = match (left.micro_usd, left.tokens) {
        (Some(0), _) => "--budget USD",
        (_, Some(0)) => "--token-budget N",
        _ => "--time-limit TIME",
    };
    let detail = format!(
        "A retry grants as much again. To set another limit, edit the task: inspan edit {} {flag}",
        task.id
    );
    asks::open(task, log, AskCause::OverBudget, question, &detail);
}

pub(crate) fn ask_about_daily_budget(
    task: &mut Task,
    policy: &Policy,
    log: &mut PlanEventRecorder,
) {
    let budget = Budget { micro_usd: policy.daily_budget, ..Budget::default() };
    let question = format!("The daily budget of {} is used up.", budget.describe());
    let detail = "`retry` grants as much again today. Otherwise every task goes on at midnight.";
    asks::open(task, log, AskCause::OverDailyBudget, question, detail);
}
