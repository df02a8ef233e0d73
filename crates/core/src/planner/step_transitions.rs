//! Moving a task from one step of its flow to another.

use std::sync::Arc;

use crate::flow::StepKind;
use crate::landing::{BatchEligibility, LandMethod};
use crate::run::{Conversation, MessagePurpose, OpeningMessageState};
use crate::task::{DelayCause, Task};
use crate::text;

/// Moves on from a step that has succeeded.
pub(crate) fn advance(task: &mut Task) {
    let here = task.step;
    task.progress.rounds.remove(&here);
    if let Some(step) = task.progress.after_review {
        return go_to(task, step);
    }
    let next = task.flow.after(here);
    let may_go = next > here || count_loop(task);
    enter(task, if may_go { next } else { here + 1 });
}

/// Counts a jump from the current step to an earlier one. Returns false if none is left.
pub(crate) fn count_loop(task: &mut Task) -> bool {
    let limit = task.flow.steps[task.step].rounds.unwrap_or(0);
    let loops = task.progress.loops.entry(task.step).or_default();
    let is_allowed = *loops < limit;
    if is_allowed {
        *loops += 1;
    }
    is_allowed
}

/// Begins a step afresh, so that its agent gets the step's prompt.
pub(crate) fn enter(task: &mut Task, index: usize) {
    go_to(task, index);
    match task.current_step().map(|step| &step.kind) {
        Some(StepKind::Work { is_fresh, .. }) => {
            let conversation = &task.conversation;
            let continues = !is_fresh
                && conversation.opening == OpeningMessageState::Given
                && conversation.agent.as_deref().is_none_or(|agent| agent == task.agent());
            if continues {
                task.conversation.opening = OpeningMessageState::Assignment;
            } else {
                save_conversation(task);
            }
        }
        Some(StepKind::Fork { .. }) => {
            task.progress.picked.remove(&index);
        }
        // A path that ends without landing leaves its work on the branch.
        None if task.flow.lands() && !task.has_landed() && task.has_changes() => {
            Arc::make_mut(&mut task.settings).land = LandMethod::None;
        }
        _ => {}
    }
}

/// Saves the conversation for the steps that worked in it, and begins a new one.
pub(crate) fn save_conversation(task: &mut Task) {
    task.inbox.messages.retain(|message| message.purpose != MessagePurpose::Warning);
    let saved = &mut task.progress.saved_conversations;
    saved.push(std::mem::take(&mut task.conversation));
    saved.retain_mut(|conversation| {
        conversation.steps.remove(&task.step);
        !conversation.steps.is_empty()
    });
}

/// Makes the current step and conversation the ones that work is sent back to.
pub(crate) fn record_author(task: &mut Task) {
    let steps = &task.flow.steps;
    if steps[task.step].writes()
        || task.progress.author.is_none_or(|author| !steps[author].writes())
    {
        task.progress.author = Some(task.step);
    }
    task.conversation.steps.insert(task.step);
}

pub(crate) fn go_to(task: &mut Task, step: usize) {
    if !task.is_landing() {
        task.batch = None;
    }
    task.step = step;
    task.queue.set_batching(BatchEligibility::Any);
    task.progress.review_turn = None;
    task.progress.after_review = None;
    task.evidence.expire_comparison();
    task.evidence.failure = None;
    task.delay.take_if(|delay| delay.cause == DelayCause::BaseBusy);
}

/// Returns to the step whose conversation gets the pending messages. If there are none, no agent
/// starts, and the steps from there on look at the work again.
pub(crate) fn go_back_to_work(task: &mut Task) {
    task.evidence.expire_comparison();
    // Only a step that writes can fix what keeps the work from being committed.
    let follows_flow = !task.evidence.is_uncommitted() && task.has_pending_input();
    let target = match task.current_step().and_then(|step| step.back_to) {
        Some(named) if follows_flow => Some(named),
        _ => task.author(),
    };
    let Some(target) = target.filter(|target| *target != task.step) else { return };
    go_to(task, target);
    let mut saved = task.progress.saved_conversations.iter_mut();
    if let Some(earlier) = saved.find(|conversation| conversation.steps.contains(&target)) {
        std::mem::swap(earlier, &mut task.conversation);
    } else if !task.is_working() || *task.conversation == Conversation::default() {
        return;
    }
    record_author(task);
}

/// Keeps what the current step reported, for the steps after it.
pub(crate) fn record_summary(task: &mut Task, summary: Option<String>) {
    let summaries = &mut task.progress.summaries;
    summaries.retain(|(step, _)| *step != task.step);
    if let Some(summary) = summary.and_then(text::non_empty) {
        summaries.push((task.step, summary));
    }
}
