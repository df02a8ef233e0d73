//! Recording each turn's commits, going back to them, and continuing a finished task's conversation.

use super::event_recorder::PlanEventRecorder;
use super::{asks, mutate_task, queue_messages, start_and_stop_work, step_transitions};
use crate::ask::AskCause;
use crate::commit_message::{CommitText, MessageAuthor};
use crate::error::UserError;
use crate::id::TaskId;
use crate::job::Job;
use crate::run::{MessagePurpose, OpeningMessageState};
use crate::task::{Activity, ImportedTaskPauseState, Lifecycle, Task};
use crate::turn_revisions::{FinishedTurn, HeadAndBaseCommits, Rewind};
use crate::workspace::WorkspacePhase;
use crate::world::{Policy, World};
use crate::{input_limits, text};

const SUMMARY_BYTES: usize = 2 << 10;

/// The work has been committed, and was at `before`. `own_message` is that of the agent's commits.
pub(crate) fn record_turn(
    task: &mut Task,
    log: &PlanEventRecorder,
    before: HeadAndBaseCommits,
    own_message: Option<&str>,
) {
    let history = &task.history;
    let last_run = task.runs.iter().rfind(|run| run.agent.is_some()).map(|run| run.id);
    let is_recorded = |run| history.turns.iter().any(|turn| turn.run == Some(run));
    let run = last_run.filter(|run| task.last_run_is_agents() && !is_recorded(*run));
    if run.is_none() && before.heads == task.heads() {
        return;
    }
    if before.heads != task.heads() {
        task.history.message.take_if(|message| message.author == MessageAuthor::AgentBeforeReview);
    }
    let is_replaceable = |message: &CommitText| message.author == MessageAuthor::AgentsCommits;
    if let Some(message) =
        own_message.filter(|_| task.history.message.as_ref().is_none_or(is_replaceable))
    {
        task.history.message = CommitText::read(message, MessageAuthor::AgentsCommits);
    }
    let turn = FinishedTurn {
        number: task.history.newest() + 1,
        run,
        ended_at: log.now,
        before,
        after: task.revision(),
        summary: task.summary.as_deref().map(|summary| text::head(summary, SUMMARY_BYTES)),
        message: task.history.message.clone(),
    };
    task.history.push(turn);
}

/// Puts the worktrees back at the end of a turn; with `None`, where they were before the last rewind.
pub(crate) fn rewind(
    task: &mut Task,
    policy: &Policy,
    log: &mut PlanEventRecorder,
    number: Option<u32>,
    note: Option<&str>,
) -> Result<(), UserError> {
    let id = task.id;
    must_be_rewindable(task)?;
    let number = number.or(task.history.rewind.map(|rewind| rewind.from)).ok_or_else(|| {
        UserError::conflict(
            format!("task {id} has not been rewound since its last turn"),
            format!("`inspan show {id}` lists its turns, and any of them can be chosen"),
        )
    })?;
    let turn = task.history.turn(id, number)?.clone();
    if let Some(note) = note {
        input_limits::check_text("note", note)?;
        queue_messages::must_have_room(task, MessagePurpose::Person)?;
    }

    let from = task.history.current();
    task.history.rewind = Some(Rewind { from, to: number, is_announced: false });
    task.history.message = turn.message;
    task.summary = turn.summary;
    let HeadAndBaseCommits { heads, bases } = turn.after;
    for ((tree, head), base) in task.trees_mut().zip(heads).zip(bases) {
        tree.head = head;
        tree.base_commit = base;
    }
    log.note(id, format!("Rewound from turn {from} to the end of turn {number}."));

    // Requests to fix the later work are out of date, and so is what an interrupted turn had read.
    let inbox = &mut *task.inbox;
    let was_read =
        |id| inbox.receipts.iter().any(|receipt| receipt.id == id && receipt.delivery.is_some());
    inbox.messages.retain(|message| {
        !matches!(message.purpose, MessagePurpose::Repair | MessagePurpose::Resumption)
            && !was_read(message.id)
    });
    task.conversation.interruption = None;
    task.lifecycle = Lifecycle::Active;
    task.dormancy = ImportedTaskPauseState::Awake;
    task.delay = None;
    task.reset_retries();
    task.history.last_review.iter_mut().for_each(|review| review.heads.clear());
    task.evidence.approval = None;
    task.evidence.failure = None;
    task.evidence.mark_uncommitted();
    asks::withdraw(task, log, AskCause::is_about_the_work);
    step_transitions::go_back_to_work(task);
    start_and_stop_work::start_job(task, log, Job::Reset);
    if let Some(note) = note {
        queue_messages::post_from_person(task, policy, log, note);
    }
    Ok(())
}

fn must_be_rewindable(task: &Task) -> Result<(), UserError> {
    task.must_be_changeable()?;
    let id = task.id;
    let say_so = format!("`inspan send {id} TEXT` asks its agent to undo something");
    let (why, remedy) = if task.pulls().next().is_some() || task.has_landed() {
        ("has been pushed or has partly landed", say_so)
    } else if task.dependants().next().is_some() || task.is_forking() {
        ("has children or attempts that build on its work", say_so)
    } else if task.activity != Activity::Idle
        || task.is_taken_over()
        || task.unfinished.is_some()
        || task.check.is_some()
        || task.queue.has_lock()
    {
        ("is at work", format!("pause it first, with `inspan pause {id}`"))
    } else if task.phase() != Some(WorkspacePhase::Ready) {
        ("has no workspace that is ready", format!("`inspan show {id}` says what it waits for"))
    } else {
        return Ok(());
    };
    Err(UserError::conflict(format!("task {id} {why}, so it cannot be rewound"), remedy))
}

/// Tells an agent that remembers the later turns what has happened to their files.
pub(crate) fn announce_rewind(task: &mut Task, resumes: bool) {
    let Some(rewind) = task.history.rewind.as_mut().filter(|rewind| !rewind.is_announced) else {
        return;
    };
    rewind.is_announced = true;
    let number = rewind.to;
    if resumes {
        let turn = task.history.turns.iter().find(|turn| turn.number == number);
        let summary = turn.and_then(|turn| turn.summary.as_deref()).map(text::fenced);
        let update = format!(
            "A person has put the files back as they were at the end of turn {number}. Any later \
             changes are gone, so read a file again before you edit it. Your report then was:\n\n{}",
            summary.unwrap_or_else(|| "(none)".to_owned())
        );
        queue_messages::post(task, MessagePurpose::Resumption, &update);
    }
}

/// Moves a finished task's conversation to its follow-up, so that it still has only one writer. If it
/// cannot be resumed in another directory, the follow-up begins a new one.
pub(crate) fn hand_over_conversation(
    world: &mut World,
    log: &mut PlanEventRecorder,
    from: TaskId,
    to: TaskId,
) {
    let Some(follow_up) = world.tasks.if_loaded(to).filter(|task| task.runs_locally()) else {
        return;
    };
    let agent = follow_up.agent().to_owned();
    if !world.policy.agents.get(&agent).is_some_and(|agent| agent.has_interface()) {
        return;
    }
    let taken = mutate_task::task(world, log, from, |earlier, _, log| {
        let is_free = earlier.is_final() && earlier.run().is_none() && earlier.runs_locally();
        let conversation = &mut *earlier.conversation;
        let id =
            conversation.id.take_if(|_| is_free && conversation.agent.as_ref() == Some(&agent))?;
        conversation.earlier.push(id.clone());
        conversation.opening = OpeningMessageState::BriefIfNeeded;
        log.note(from, format!("Task {to} continues its conversation."));
        Some((id, earlier.inbox.last_id))
    });
    if let Some((id, last_message)) = taken.flatten() {
        mutate_task::task(world, log, to, |task, _, _| {
            // An agent ignores a message whose id it has seen.
            task.inbox.last_id = last_message;
            task.conversation.id = Some(id);
            task.conversation.agent = Some(agent);
        });
    }
}
