//! Several attempts at one step. Each attempt is a task of its own, which works and is checked but
//! does not land. The task that forked takes over the commits of the attempt that is picked.

use std::sync::Arc;

use crate::ask::{AskCause, Choice};
use crate::budget::Budget;
use crate::flow::{Flow, Step, StepAgentAndPrompt, StepKind};
use crate::id::TaskId;
use crate::job::{ForkPromptAndTokens, Job, MergeWithBase};
use crate::landing::LandMethod;
use crate::planner::decision_types::{PlannerAction, TaskContext, TaskDecision};
use crate::planner::event_recorder::PlanEventRecorder;
use crate::planner::wait_reasons::WaitReason;
use crate::planner::{asks, mutate_task, step_transitions};
use crate::run::OpeningMessageState;
use crate::spec::{Flags, NewTask, TaskOrigin, TaskSettings, TaskSpec};
use crate::task::{Lifecycle, Task, WorktreeCommitState};
use crate::text;
use crate::workspace::{WorkspacePhase, WorktreeRecord};
use crate::world::{Policy, World};

pub(crate) fn decide(context: TaskContext, has_judge: bool) -> TaskDecision {
    let TaskContext { task, world, now, .. } = context;
    if task.progress.attempts.is_empty() {
        return TaskDecision::job(match task.evidence.worktrees {
            WorktreeCommitState::Uncommitted => Job::Commit,
            WorktreeCommitState::Committed => Job::Verify,
            WorktreeCommitState::Compared => Job::Fork { step: task.step },
        });
    }
    let open =
        world.attempts(task).filter(|attempt| !attempt.is_final() || attempt.run().is_some());
    let open: Vec<TaskId> = open.map(|attempt| attempt.id).collect();
    if !open.is_empty() {
        return if task.is_over_budget(now) {
            TaskDecision::ask(AskCause::OverBudget)
        } else {
            TaskDecision::Wait(WaitReason::Attempts(open))
        };
    }
    match world.passed_attempts(task).collect::<Vec<_>>()[..] {
        [] => TaskDecision::ask(AskCause::NoAttemptPassed),
        [only] => TaskDecision::Act(PlannerAction::PickAttempt(only.id)),
        _ if task.evidence.is_uncommitted() => TaskDecision::job(Job::Commit),
        _ if has_judge => super::decide(context),
        _ => TaskDecision::ask(AskCause::Pick),
    }
}

pub(crate) fn add_attempts(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    attempts: ForkPromptAndTokens,
) {
    let ForkPromptAndTokens { prompt, tokens } = attempts;
    let flow = Arc::clone(&task.flow);
    let Some(Step { kind: StepKind::Fork { assignment, agents, .. }, .. }) =
        flow.steps.get(task.step)
    else {
        return;
    };
    let steps = vec![
        Step::new(
            "work",
            StepKind::Work { assignment: StepAgentAndPrompt::default(), is_fresh: false },
        ),
        Step::new("check", StepKind::Check { command: None }),
    ];
    let flow = Arc::new(Flow { name: "attempt".to_owned(), steps, needs: flow.needs.clone() });
    for (token, agent) in tokens.into_iter().zip(agents) {
        let settings = attempt_settings(&task.settings, &world.policy, assignment, agent.as_ref());
        let spec = TaskSpec {
            prompt: prompt.clone(),
            title: task.spec.title.clone(),
            repos: task.spec.repos.clone(),
            flags: Flags {
                agent: Some(settings.agent.clone()),
                land: Some(LandMethod::None),
                ..task.spec.flags.clone()
            },
            labels: task.spec.labels.clone(),
            priority: task.spec.priority,
            attachments: task.spec.attachments.clone(),
            origin: TaskOrigin::Attempt,
            parent: Some(task.id),
            ..TaskSpec::default()
        };
        let new = NewTask {
            spec,
            settings,
            flow: Arc::clone(&flow),
            token,
            environment: task.environment.clone(),
            paused: false,
        };
        let id = mutate_task::create(world, log, new, Some((task.step_span(), task.spans.who)));
        mutate_task::task(world, log, id, |attempt, _, _| attempt.stack_base = Some(task.heads()));
        task.progress.attempts.push(id);
    }
    if task.lifecycle == Lifecycle::Cancelled {
        mutate_task::cancel_dependants(task, world, log);
    }
}

fn attempt_settings(
    parent: &TaskSettings,
    policy: &Policy,
    assignment: &StepAgentAndPrompt,
    agent: Option<&String>,
) -> TaskSettings {
    let other_agent = agent.filter(|agent| **agent != parent.agent);
    let profile = other_agent.and_then(|agent| policy.agents.get(agent));
    let mode_limits = [assignment.mode, profile.and_then(|profile| profile.mode)];
    let usual_model = profile.map_or(&parent.model, |profile| &profile.model);
    TaskSettings {
        agent: other_agent.unwrap_or(&parent.agent).clone(),
        model: assignment.model.clone().or_else(|| usual_model.clone()),
        mode: mode_limits.into_iter().flatten().fold(parent.mode, Ord::min),
        land: LandMethod::None,
        // Money and tokens count against the parent, but its clock stops while it waits.
        budget: Budget { time: parent.budget.time, ..Budget::default() },
        ..parent.clone()
    }
}

pub(crate) fn ask_to_pick(task: &mut Task, world: &World, log: &mut PlanEventRecorder) {
    let describe = |attempt: &Task| {
        let id = attempt.id;
        let files = text::count(attempt.trees().map(|tree| tree.files.len()).sum(), "file");
        let summary =
            text::head(&text::one_line(attempt.summary.as_deref().unwrap_or_default()), 300);
        format!(
            "{}, by {}, changed {files} (inspan diff {id}). {summary}",
            id.as_attempt(),
            attempt.settings.agent
        )
    };
    let detail = text::join(world.passed_attempts(task).map(describe), "\n");
    let names = world.passed_attempts(task).map(|attempt| attempt.id.as_attempt());
    let choices = names.chain([Choice::Cancel.to_string()]).collect();
    let question = "Which attempt should go on?".to_owned();
    asks::open_with_choices(task, log, AskCause::Pick, question, Some(detail), choices);
}

pub(crate) fn ask_about_failures(task: &mut Task, world: &World, log: &mut PlanEventRecorder) {
    let endings = world.attempts(task).map(|attempt| {
        format!("Task {}: {}", attempt.id, attempt.summary.as_deref().unwrap_or("cancelled"))
    });
    let detail = format!("{}\n`retry` lets each go on.", text::join(endings, "\n"));
    asks::open(task, log, AskCause::NoAttemptPassed, "No attempt passed.", &detail);
}

pub(crate) fn pick(task: &mut Task, world: &World, name: &str) {
    let winner = world.passed_attempts(task).find(|attempt| attempt.id.as_attempt() == name);
    let Some(winner) = winner else { return };
    let plan = |(own, theirs): (&WorktreeRecord, &WorktreeRecord)| {
        Some(MergeWithBase { base: own.base_commit.clone(), merged: Some(theirs.head.clone()) })
    };
    let plans = task.trees().zip(winner.trees()).map(plan).collect();
    // An unfinished job runs as soon as nothing holds the task, and before anything else.
    task.unfinished = Some(Job::AdoptAttempt { attempt: winner.id, plans });
}

/// The worktrees now hold the winner's commits. If they need fixing, its agent starts from a brief.
pub(crate) fn adopt(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    attempt: TaskId,
) {
    let Some(winner) = world.tasks.if_loaded(attempt).cloned() else { return };
    let agent = &winner.settings.agent;
    log.note(task.id, format!("Picked the work of task {attempt}, by {agent}."));
    for (tree, head) in task.trees_mut().zip(winner.heads()) {
        tree.head = head;
    }
    let other_agent = (*agent != task.settings.agent).then(|| agent.clone());
    if let StepKind::Fork { assignment, .. } = task.step_kind_mut() {
        assignment.agent = other_agent;
    }
    task.progress.picked.insert(task.step);
    task.progress.review_turn = None;
    step_transitions::save_conversation(task);
    task.conversation.opening = OpeningMessageState::BriefIfNeeded;
    step_transitions::record_author(task);
    task.summary.clone_from(&winner.summary);
    task.evidence.incomplete.clone_from(&winner.evidence.incomplete);
    step_transitions::record_summary(task, winner.summary.clone());
    task.evidence.mark_uncommitted();
    mutate_task::cancel_dependants(task, world, log);
    for id in std::mem::take(&mut task.progress.attempts) {
        mutate_task::task(world, log, id, |attempt, world, _| {
            if world.policy.auto_clean && attempt.phase() == Some(WorkspacePhase::Ready) {
                attempt.set_phase(WorkspacePhase::TearingDown(0));
            }
        });
    }
}
