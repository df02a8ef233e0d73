//! What an agent asks of inspan from inside its run, and the limits on that.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{add, answer_ask};
use crate::ask::{AskCause, Choice};
use crate::delegation::{AgentQuestion, DelegationLimits, NoteEdit, NotesOwner};
use crate::error::UserError;
use crate::event::EventKind;
use crate::id::{AskId, RunId, ScheduleId, TaskId};
use crate::planner::event_recorder::PlanEventRecorder;
use crate::planner::mutate_task::DraftPlan;
use crate::planner::{asks, delegation, goal, queue_messages};
use crate::planner_input::AgentCall;
use crate::run::{MessagePurpose, Sender};
use crate::spec::{NewTask, TaskOrigin};
use crate::task::Task;
use crate::time::later;
use crate::world::{Policy, World};
use crate::{input_limits, text};

const RATE_WINDOW: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 86_400);

fn at_limit(what: String, key: &str, limit: usize, remedy: &str) -> UserError {
    UserError::bad_input(format!("{what}, which is the limit ({key} = {limit})"), remedy)
}

pub(crate) fn apply(
    draft: &mut DraftPlan,
    id: TaskId,
    run: RunId,
    verb: AgentCall,
) -> Result<(), UserError> {
    let caller = draft.world.tasks.if_loaded(id).cloned().ok_or_else(|| UserError::no_task(id))?;
    caller.must_be_in_turn(run)?;
    if matches!(verb, AgentCall::Send { .. } | AgentCall::Ask(_) | AgentCall::Refresh) {
        draft
            .edit(id, |task, world, log| count_message(task, &world.policy, log.now))
            .transpose()?;
    }
    match verb {
        AgentCall::Add { child, awaits_commit } => add_child(draft, &caller, *child, awaits_commit),
        AgentCall::Send { to, text, is_urgent } => {
            let to = recipient(&caller, &draft.world, to)?;
            relay(draft, Sender::Task(id), to, &text, is_urgent)
        }
        AgentCall::Ask(question) => {
            draft.command(id, |task, _, log| ask_person(task, log, question))
        }
        AgentCall::Answer { ask, choice, note } => answer_child(draft, &caller, ask, &choice, note),
        AgentCall::Wait(time) => draft.command(id, |task, _, log| wait(task, log.now, time)),
        AgentCall::Write(edit) => {
            must_own_notes(&caller, &edit)?;
            write_notes(draft, &edit, true)
        }
        AgentCall::Refresh => draft.command(id, |task, _, _| {
            task.delegation.intent.refreshes = true;
            Ok(())
        }),
        AgentCall::Finish { summary } => {
            draft.command(id, |task, world, _| finish(task, world, summary))
        }
    }
}

fn count_message(task: &mut Task, policy: &Policy, now: Timestamp) -> Result<(), UserError> {
    let sent = &mut task.delegation.sent;
    sent.retain(|time| later(*time, RATE_WINDOW) > now);
    if sent.len() >= policy.delegation.max_messages {
        let what =
            format!("task {} has sent {} in a minute", task.id, text::count(sent.len(), "message"));
        let remedy = "try again in a minute, and put what you have to say in one message";
        return Err(at_limit(what, "max_messages", policy.delegation.max_messages, remedy));
    }
    sent.push(now);
    Ok(())
}

fn add_child(
    draft: &mut DraftPlan,
    parent: &Task,
    child: NewTask,
    awaits_commit: bool,
) -> Result<(), UserError> {
    let awaited = child.spec.awaited().filter_map(|id| draft.world.tasks.if_loaded(id));
    let unrelated = awaited.filter(|other| other.spec.parent != Some(parent.id));
    if let Some(other) = unrelated.map(|other| other.id).min() {
        return Err(UserError::bad_input(
            format!("task {other} is not a child of task {}", parent.id),
            "a child can come after your other children only",
        ));
    }
    let room = must_have_room_for_child(parent, &draft.world);
    let id = TaskId(draft.log.counters.task + 1);
    add::task(draft, child)?;
    // The same key gives the same task, which takes no more room.
    if draft.log.counters.task < id.0 {
        return Ok(());
    }
    room?;
    draft.edit(draft.world.root(parent), |root, _, _| root.delegation.descendants += 1);
    draft.edit(id, |child, _, _| child.delegation.awaits_commit = awaits_commit);
    draft.edit(parent.id, |parent, _, log| {
        parent.delegation.children.push(id);
        parent.delegation.keep_going();
        log.note(parent.id, format!("It added task {id}."));
    });
    Ok(())
}

fn must_have_room_for_child(parent: &Task, world: &World) -> Result<(), UserError> {
    let DelegationLimits { max_depth, max_children, max_descendants, .. } = world.policy.delegation;
    let id = parent.id;
    let lineage = world.ancestors(parent).chain([parent]);
    let depth = lineage.filter(|task| task.spec.origin == TaskOrigin::Child).count();
    let live = world.children(parent).filter(|child| !child.is_final()).count();
    let root = &world.tasks[&world.root(parent)];
    let yourself = "do this part yourself, or ask the person to raise the limit";
    if depth >= max_depth {
        Err(at_limit(format!("task {id} is at depth {depth}"), "max_depth", max_depth, yourself))
    } else if root.delegation.descendants >= max_descendants {
        let tasks = text::count(root.delegation.descendants, "task");
        let what = format!("task {} has had {tasks} below it", root.id);
        Err(at_limit(what, "max_descendants", max_descendants, yourself))
    } else if live >= max_children {
        let what = format!("task {id} has {live} live children");
        let remedy = "end your turn; you are woken when one of them ends";
        Err(at_limit(what, "max_children", max_children, remedy))
    } else {
        goal::must_have_room(parent, world)
    }
}

/// With no task named, a message goes to the caller's parent.
fn recipient(caller: &Task, world: &World, to: Option<TaskId>) -> Result<TaskId, UserError> {
    let Some(to) = to else {
        return match world.parent(caller) {
            Some(parent) if caller.spec.origin == TaskOrigin::Child => Ok(parent.id),
            _ => Err(UserError::bad_input(
                format!("task {} has no parent to report to", caller.id),
                "the person reads your last words; use `ask` for a question",
            )),
        };
    };
    let other = world.tasks.if_loaded(to).ok_or_else(|| UserError::no_task(to))?;
    let is_related =
        world.root(other) == world.root(caller) || other.spec.parent == Some(caller.id);
    if !is_related || to == caller.id || other.is_forking() {
        return Err(UserError::forbidden(
            format!("task {to} is not another task of your own tree"),
            "send to your parent, your children, or another task below the same root",
        ));
    }
    Ok(to)
}

/// Queues a message from an agent or from a person's assistant. An urgent one joins a running turn.
pub(crate) fn relay(
    draft: &mut DraftPlan,
    from: Sender,
    to: TaskId,
    message: &str,
    is_urgent: bool,
) -> Result<(), UserError> {
    input_limits::check_relayed(message)?;
    let id = draft.command(to, |task, world, log| {
        queue_messages::must_have_room(task, MessagePurpose::Relayed)?;
        let sender = match from {
            Sender::Task(id) => world.tasks.if_loaded(id).map(AsRef::as_ref),
            Sender::Assistant => None,
        };
        let prompt = delegation::prompts::relayed(sender, task, message);
        let id = queue_messages::post_relayed(task, log, from, &prompt, message);
        if is_urgent {
            queue_messages::steer_relayed(task, &world.policy);
        }
        Ok(id)
    })?;
    draft.reply.message = Some(id);
    Ok(())
}

fn ask_person(
    task: &mut Task,
    log: &mut PlanEventRecorder,
    asked: AgentQuestion,
) -> Result<(), UserError> {
    let AgentQuestion { question, choices, recommendation, detail } = asked;
    let question = text::one_line(&question);
    let mut choices: Vec<String> = choices.iter().map(|choice| text::one_line(choice)).collect();
    let mut seen = BTreeSet::new();
    choices.retain(|choice| seen.insert(choice.to_lowercase()));
    input_limits::check_question(&question, &choices)?;
    if let Some(detail) = &detail {
        input_limits::check_relayed(detail)?;
    }
    let open = task.asks.iter().filter(|ask| ask.cause == AskCause::OpenQuestion).count();
    if open >= input_limits::OPEN_QUESTIONS {
        return Err(UserError::bad_input(
            format!("{} questions are open, which is the limit", input_limits::OPEN_QUESTIONS),
            "end your turn; each answer comes as a message",
        ));
    }
    let advice = recommendation.map(|choice| format!("It recommends: {}", text::one_line(&choice)));
    let detail = text::non_empty(text::join(advice.into_iter().chain(detail), "\n\n"));
    task.delegation.keep_going();
    asks::open_with_choices(task, log, AskCause::OpenQuestion, question, detail, choices);
    Ok(())
}

fn answer_child(
    draft: &mut DraftPlan,
    lead: &Task,
    id: AskId,
    choice: &str,
    note: Option<String>,
) -> Result<(), UserError> {
    let world = &draft.world;
    let refuse = |why: String| Err(UserError::forbidden(why, "leave it to the person"));
    let may_answer = |child: &Task| {
        lead.answers_permissions() && world.ancestors(child).any(|above| above.id == lead.id)
    };
    let Some((child, ask)) = world.find_ask(id).filter(|(child, _)| may_answer(child)) else {
        return refuse(format!(
            "a caller inside a run may not answer {id}; a lead that has been allowed to can answer its children's open permission asks"
        ));
    };
    let AskCause::Permission { tool_use, .. } = &ask.cause else {
        return refuse(format!("{id} is no permission ask, and only a person decides it"));
    };
    let choice = match choice.trim().to_lowercase().parse() {
        Ok(Choice::Allow) if !world.may_allow(lead, tool_use) => {
            return refuse(format!("{id} asks for more than your own mode allows"));
        }
        Ok(choice @ (Choice::Allow | Choice::Deny)) => choice,
        _ => return refuse("a lead can answer only `allow` or `deny`".to_owned()),
    };
    let child = child.id;
    answer_ask::ask(draft, id, choice.as_str(), None, Vec::new())?;
    draft.log.note(child, format!("The lead, task {}, answered {id}.", lead.id));
    note.map_or(Ok(()), |note| relay(draft, Sender::Task(lead.id), child, &note, true))
}

fn wait(task: &mut Task, now: Timestamp, time: Option<Duration>) -> Result<(), UserError> {
    task.delegation.intent.wake_at = time.map(|time| later(now, time.min(LONGEST_WAIT)));
    task.delegation.keep_going();
    if !task.is_expecting() {
        return Err(UserError::bad_input(
            "there is nothing to wait for: no live child, and no open question",
            "say how long to wait, or finish",
        ));
    }
    Ok(())
}

fn finish(task: &mut Task, world: &World, summary: Option<String>) -> Result<(), UserError> {
    if let Some(summary) = &summary {
        input_limits::check_relayed(summary)?;
    }
    let live =
        text::ids(world.children(task).filter(|child| !child.is_final()).map(|child| child.id));
    if !live.is_empty() {
        return Err(UserError::conflict(
            format!("task {} still has live children: {live}", task.id),
            "end your turn; you are woken as each of them ends",
        ));
    }
    let intent = &mut task.delegation.intent;
    intent.finishes = true;
    intent.summary = summary;
    intent.wake_at = None;
    Ok(())
}

fn must_own_notes(caller: &Task, edit: &NoteEdit) -> Result<(), UserError> {
    match &edit.notebook {
        NotesOwner::Task(id) if *id == caller.id => Ok(()),
        NotesOwner::Repo(path) if caller.works_on(path) && edit.append => Ok(()),
        _ => Err(UserError::forbidden(
            "an agent may write its own task's notes, and add to its repository's",
            "only a person can change the others, or replace a repository's",
        )),
    }
}

pub(crate) fn write_notes(
    draft: &mut DraftPlan,
    edit: &NoteEdit,
    is_by_agent: bool,
) -> Result<(), UserError> {
    match &edit.notebook {
        NotesOwner::Task(id) if let Some(schedule) = goal_led_by(*id, &draft.world) => {
            draft.reply.tasks.push(*id);
            goal::write_memory(draft, schedule, edit, is_by_agent)
        }
        NotesOwner::Goal(schedule) => goal::write_memory(draft, *schedule, edit, is_by_agent),
        NotesOwner::Task(id) => draft.command(*id, |task, _, log| {
            task.delegation.notes = edit.apply(&task.delegation.notes)?;
            log.emit(task.id, EventKind::Edited);
            Ok(())
        }),
        NotesOwner::Repo(path) => {
            let notes = Arc::make_mut(&mut draft.world.notes);
            notes.insert(path.clone(), edit.apply(notes.get(path).map_or("", |text| text))?);
            notes.retain(|_, text| !text.is_empty());
            Ok(())
        }
    }
}

/// The goal whose memory is this task's notes.
fn goal_led_by(id: TaskId, world: &World) -> Option<ScheduleId> {
    let lead = world.tasks.if_loaded(id).filter(|lead| !lead.is_final())?;
    let schedule = world.schedules.get(&lead.spec.schedule?)?;
    (schedule.goal.is_some() && schedule.task == Some(id)).then_some(schedule.id)
}
