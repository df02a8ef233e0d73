//! What follows when a run has ended and all its processes are dead.

use std::sync::Arc;

use crate::ask::AskCause;
use crate::commit_message::CommitText;
use crate::event::EventKind;
use crate::evidence::{admission, reason_to_stop};
use crate::job::Job;
use crate::planner::event_recorder::PlanEventRecorder;
use crate::planner::start_and_stop_work::count_waiting;
use crate::planner::{
    asks, checks, delegation, permissions, retries, review, slots_and_limits, start_and_stop_work,
    step_transitions, workspace,
};
use crate::run::{
    Interruption, MessagePurpose, OpeningMessageState, Run, RunKind, Turn, TurnAccess, TurnEnd,
};
use crate::task::{Activity, ConversationOwner, Lifecycle, PauseReason, Task};
use crate::text;
use crate::time::later;
use crate::workspace::WorkspacePhase;
use crate::workspace_script::Exit;
use crate::world::{Policy, World};

const MOST_FALSE_STARTS: u32 = 5;
const MOST_FAILED_RESUMES: u32 = 2;
const SUMMARY_BYTES: usize = 8 << 10;
/// The summary of a `command` agent that writes is only the end of its output.
const OUTPUT_BYTES: usize = 1 << 10;
/// HUP, INT, KILL and TERM come from outside, and say nothing about the code under test.
const OUTSIDE_SIGNALS: [i32; 4] = [1, 2, 9, 15];

/// A run that has just ended.
struct EndedRun {
    run: Run,
    /// Why it was stopped, if that was not its own fault.
    interruption: Option<Interruption>,
    /// Completes "it …".
    outcome: String,
}

pub(crate) fn ended(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    rebooted: bool,
) {
    let Some(run) = task.run().cloned() else { return };
    let interruption = run.stop.or(match run.exit {
        Some(Exit::Stopped) => Some(Interruption::Stopped),
        Some(Exit::OverBudget) => Some(Interruption::Budget),
        None if rebooted => Some(Interruption::Reboot),
        _ => None,
    });
    let ended = EndedRun { interruption, outcome: describe(&run, rebooted), run };
    let run = &ended.run;
    if let Some(turn) = run.turn().filter(|turn| turn.access == TurnAccess::Review) {
        review::turn_ended(task, turn, run.turn_end.as_ref());
    }
    close(task, log, &ended.outcome);
    if run.cursor == 0 || run.exit == Some(Exit::NoDirectory) {
        return never_started(task, log, &ended);
    }
    match run.turn() {
        Some(turn) if turn.by_person => takeover_ended(task, &ended),
        Some(turn) => turn_ended(task, world, log, &ended, turn),
        None => script_ended(task, &world.policy, log, &ended),
    }
}

/// Makes the task idle, and completes the record of its run.
pub(crate) fn close(task: &mut Task, log: &mut PlanEventRecorder, outcome: &str) {
    let Some(Run { id: run, exit, .. }) = task.run().cloned() else { return };
    count_waiting(task, log);
    task.activity = Activity::Idle;
    asks::withdraw(task, log, AskCause::belongs_to_run);
    task.inbox.messages.retain(|message| match message.purpose {
        MessagePurpose::ReviewTurn => false,
        // A warning that came too late for this turn opens the next, which can then write its notes.
        MessagePurpose::Warning => !message.delivered,
        _ => true,
    });
    if task.has_message(MessagePurpose::Warning) {
        task.delegation.intent.is_context_full = false;
    }
    start_and_stop_work::update_record(task, |record| {
        record.ended_at = Some(log.now);
        record.outcome = Some(outcome.to_owned());
        if let Some(Exit::Code(code)) = exit {
            record.exit_code = Some(code);
        }
    });
    log.emit(task.id, EventKind::RunEnded { run, outcome: outcome.to_owned() });
}

/// Nothing ran, so the task is as it was before.
fn never_started(task: &mut Task, log: &mut PlanEventRecorder, ended: &EndedRun) {
    let run = &ended.run;
    if let Some(turn) =
        run.turn().filter(|turn| !turn.by_person && turn.access != TurnAccess::Review)
    {
        task.conversation.interruption = turn.after;
    }
    if run.exit == Some(Exit::NoDirectory) {
        if task.check.is_some() {
            task.check = None;
        } else if matches!(run.work, RunKind::Teardown(_)) {
            task.set_phase(WorkspacePhase::Saving);
        } else if task.is_final() {
            asks::stuck(task, log, "Its worktree is gone.", "");
        } else if task.unfinished != Some(Job::Reset) {
            // Committing makes a deleted worktree again.
            start_and_stop_work::start_job(task, log, Job::Commit);
        }
    } else if ended.interruption.is_none() {
        task.failures.false_starts += 1;
        if task.failures.false_starts >= MOST_FALSE_STARTS {
            let question = "The run's host keeps dying before it starts anything.";
            asks::stuck(task, log, question, "See `inspan daemon log`.");
        }
    }
}

fn script_ended(task: &mut Task, policy: &Policy, log: &mut PlanEventRecorder, ended: &EndedRun) {
    let EndedRun { run, interruption, outcome } = ended;
    let own_exit = run.exit.as_ref().filter(|exit| match exit {
        Exit::Signal(signal) => !OUTSIDE_SIGNALS.contains(signal),
        exit => **exit != Exit::Stopped,
    });
    if own_exit.is_none() && interruption.is_none() {
        retries::crashed(task, policy, log, &format!("The script {outcome}"), &run.tail);
    }
    match (&run.work, own_exit) {
        // The agent cannot fix a sandbox that fails to start.
        (_, Some(Exit::Unstartable(_))) if task.check.is_some() => {
            asks::stuck(task, log, format!("The check {outcome}."), "")
        }
        _ if task.check.is_some() => checks::run_one_check::run_ended(task, log, run, own_exit),
        (RunKind::Setup(script), _) => {
            let has_asked = permissions::ask_about_blocks(
                task,
                log,
                "The setup script",
                &run.blocks,
                &run.tail,
            );
            if !has_asked && let Some(exit) = own_exit {
                workspace::setup::script_ended(task, log, script, exit, &run.tail);
            }
        }
        (RunKind::Teardown(script), Some(exit)) => {
            workspace::teardown_ended(task, log, script, exit)
        }
        (RunKind::Teardown(_), None) | (RunKind::Turn(_) | RunKind::Check(_), _) => {}
    }
}

/// The flow continues only if the person left the agent normally, or used `resume`. After anything
/// else they may not have finished.
fn takeover_ended(task: &mut Task, ended: &EndedRun) {
    let has_left = ended.run.exit == Some(Exit::Code(0));
    if task.is_taken_over() && !has_left && task.lifecycle == Lifecycle::Active {
        task.lifecycle = Lifecycle::Paused {
            reason: PauseReason::TakeoverEnded { outcome: ended.outcome.clone() },
        };
    }
    task.control = ConversationOwner::Agent;
    task.inbox.messages.retain(|message| !message.delivered);
}

fn turn_ended(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    ended: &EndedRun,
    turn: &Turn,
) {
    match (&ended.run.turn_end, turn.access) {
        (Some(TurnEnd::Finished { .. }), TurnAccess::Review) => {}
        (Some(TurnEnd::Finished { summary }), _) => {
            turn_finished(task, world, log, turn, summary.as_deref())
        }
        (_, TurnAccess::Review) => {
            turn_failed(task, world, log, ended, turn);
        }
        // A `command` agent may well exit with an error when it says that it has stopped.
        (_, TurnAccess::Write)
            if matches!(ended.run.exit, Some(Exit::Code(_)))
                && !world.can_resume(&turn.agent)
                && reason_to_stop(&ended.run.tail).is_some() =>
        {
            turn_finished(task, world, log, turn, Some(&ended.run.tail))
        }
        (_, TurnAccess::Write | TurnAccess::Read) => {
            // An agent with no conversation to resume must be sent the turn's messages again.
            if world.can_resume(&turn.agent) && task.conversation.id.is_some() {
                task.inbox.messages.retain(|message| !message.delivered);
            }
            task.inbox.messages.iter_mut().for_each(|message| message.delivered = false);
            task.conversation.interruption = turn_failed(task, world, log, ended, turn);
        }
    }
    if turn.access != TurnAccess::Write {
        start_and_stop_work::start_job(task, log, Job::Inspect { run: ended.run.id });
    }
}

fn turn_finished(
    task: &mut Task,
    world: &World,
    log: &mut PlanEventRecorder,
    turn: &Turn,
    summary: Option<&str>,
) {
    let last_words = task.delegation.intent.summary.as_deref().or(summary).unwrap_or_default();
    let reason_to_stop = reason_to_stop(last_words);
    let admission = if turn.access == TurnAccess::Write { admission(last_words) } else { None };
    task.inbox.messages.retain(|message| !message.delivered);
    let (summary, commit_message) = summary.map(CommitText::split_from).unzip();
    if let Some(message) = commit_message.flatten().filter(|_| turn.access == TurnAccess::Write) {
        task.history.message = Some(message);
        // The assessment covers the message too.
        task.evidence.assessment = None;
    }
    task.summary = summary.as_deref().map(|summary| match turn.access {
        TurnAccess::Write if world.can_resume(&turn.agent) => text::head(summary, SUMMARY_BYTES),
        TurnAccess::Write => text::tail(summary, OUTPUT_BYTES),
        TurnAccess::Read | TurnAccess::Review => summary.to_owned(),
    });
    delegation::apply_intent(task);
    step_transitions::record_summary(task, task.summary.clone());
    task.failures.crashes = 0;
    // A message that is still to be read may change the agent's mind.
    if task.has_message(MessagePurpose::Person) {
        return;
    }
    if let Some(words) = reason_to_stop.clone().or(admission) {
        task.evidence.incomplete = Some(words);
    }
    if let Some(reason) = reason_to_stop {
        retries::agent_stopped(task, log, &reason);
    }
}

/// Returns the reason that the agent is given when it resumes.
fn turn_failed(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    ended: &EndedRun,
    turn: &Turn,
) -> Option<Interruption> {
    let EndedRun { run, interruption, outcome } = ended;
    if interruption.is_some() {
        return *interruption;
    }
    let is_review = turn.access == TurnAccess::Review;
    let failure = match task.step_name() {
        Some(step) if is_review => format!("The agent at `{step}` {outcome}"),
        _ => format!("The agent {outcome}"),
    };
    match (&run.turn_end, &run.exit) {
        (_, Some(Exit::Unstartable(why))) => {
            let remedy = "Install it or fix its profile; `inspan doctor` shows what is found.";
            ask_about_agent(task, world, log, &turn.agent, why, remedy);
            turn.after
        }
        (Some(TurnEnd::Unavailable { message, remedy }), _) => {
            ask_about_agent(task, world, log, &turn.agent, message, remedy);
            Some(Interruption::Provider)
        }
        (Some(TurnEnd::OutOfCredit { message }), _) => {
            if slots_and_limits::fallback_with_room(task, world, log.now).is_some() {
                // This moves its tasks, and keeps a fallback that fails too from sending them back.
                let until = later(log.now, retries::LONGEST_BACKOFF);
                Arc::make_mut(&mut world.shared).limits.insert(turn.agent.clone(), until);
            } else {
                let remedy = "Add credit to its account, or raise its spending limit.";
                ask_about_agent(task, world, log, &turn.agent, message, remedy);
            }
            Some(Interruption::Provider)
        }
        (Some(TurnEnd::Limited { resets_at }), _) => {
            let known = resets_at.filter(|time| *time > log.now);
            let until = known.unwrap_or_else(|| later(log.now, retries::LONGEST_BACKOFF));
            Arc::make_mut(&mut world.shared).limits.insert(turn.agent.clone(), until);
            Some(Interruption::Provider)
        }
        (_, Some(Exit::Stalled)) => {
            retries::crashed(task, &world.policy, log, &failure, &run.tail);
            Some(Interruption::Stall)
        }
        (Some(TurnEnd::CannotResume), _) => {
            if !is_review {
                task.conversation.opening = OpeningMessageState::Brief;
            }
            turn.after
        }
        _ if permissions::ask_about_blocks(task, log, "The agent", &run.blocks, &run.tail) => {
            Some(Interruption::Crash)
        }
        (Some(TurnEnd::Interrupted), _) => Some(Interruption::Stopped),
        (end, exit) => {
            let quit_by_itself = end.is_some() || matches!(exit, Some(Exit::Code(_)));
            if !is_review && turn.resumes.is_some() && !turn.has_conversation && quit_by_itself {
                task.failures.failed_resumes += 1;
                if task.failures.failed_resumes >= MOST_FAILED_RESUMES {
                    task.conversation.opening = OpeningMessageState::Brief;
                }
            }
            let output = match end {
                Some(TurnEnd::Failed { message }) => message,
                _ => &run.tail,
            };
            retries::crashed(task, &world.policy, log, &failure, output);
            Some(Interruption::Crash)
        }
    }
}

/// One ask stands for all of the agent's tasks, which wait behind it.
fn ask_about_agent(
    task: &mut Task,
    world: &World,
    log: &mut PlanEventRecorder,
    agent: &str,
    why: &str,
    remedy: &str,
) {
    let has_asked = |other: &Arc<Task>| {
        other.agent() == agent
            && other.pool() == task.pool()
            && other.asks_about(&AskCause::AgentUnavailable)
    };
    if world.tasks.outside_backlog().any(has_asked) {
        return;
    }
    let why = text::head(&text::one_line(why), 300);
    let place = task.placement.worker.as_ref().map(|worker| format!(" on {}", worker.name));
    let question = format!(
        "The agent {agent} cannot work{}: {}.",
        place.unwrap_or_default(),
        why.trim_end_matches('.')
    );
    let detail = format!("{remedy} Then: inspan retry {}", task.id);
    asks::open(task, log, AskCause::AgentUnavailable, question, &detail);
}

/// Completes "it …".
fn describe(run: &Run, rebooted: bool) -> String {
    match (&run.turn_end, &run.exit) {
        (Some(TurnEnd::Finished { .. }), _) => "finished".to_owned(),
        (Some(TurnEnd::Limited { .. }), _) => "met a usage limit".to_owned(),
        (Some(TurnEnd::OutOfCredit { .. }), _) => "ran out of credit".to_owned(),
        (Some(TurnEnd::CannotResume), _) => "could not resume".to_owned(),
        (_, Some(Exit::Code(0))) if run.turn().is_some_and(|turn| turn.by_person) => {
            "finished".to_owned()
        }
        (Some(TurnEnd::Failed { .. } | TurnEnd::Unavailable { .. }), _) => "failed".to_owned(),
        (_, Some(Exit::Code(0))) if run.turn().is_none() => "passed".to_owned(),
        (_, Some(exit)) => exit.describe(),
        _ if run.cursor == 0 => "never started".to_owned(),
        _ if rebooted => "was cut off by a reboot".to_owned(),
        _ => "lost its host".to_owned(),
    }
}
