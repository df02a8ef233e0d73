//! Permission and trust asks, and the rules that answer them.
//!
//! An ask with no request is one that no process waits for. Either its agent was stopped to make
//! room for other tasks, or it is about a host that the sandbox blocked for a script.

use std::sync::Arc;

use super::event_recorder::PlanEventRecorder;
use super::{asks, queue_messages, start_and_stop_work};
use crate::allow_rules::{NETWORK_TOOL, SHELL_TOOL, ToolUse};
use crate::ask::{Ask, AskCause, Choice};
use crate::id::AskId;
use crate::permission_grant::{Grant, GrantKind};
use crate::run::{Interruption, MessagePurpose, RequestAnswer};
use crate::sandbox::SandboxBlock;
use crate::task::Task;
use crate::text;
use crate::world::World;

/// How much of a command fits in a question. A longer one is given whole as the detail.
const SUBJECT_BYTES: usize = 300;
const DENIALS_KEPT: usize = 100;

/// An open ask that a rule now covers.
pub(crate) fn covered_ask(task: &Task, world: &World) -> Option<AskId> {
    let is_covered = |ask: &&Ask| matches!(&ask.cause, AskCause::Permission { tool_use, .. } if world.rules_allow(task, tool_use));
    task.asks.iter().find(is_covered).map(|ask| ask.id)
}

/// Answers an agent's request from the rules and earlier answers, or else opens an ask and returns
/// its id.
pub(crate) fn request(
    task: &mut Task,
    world: &World,
    log: &mut PlanEventRecorder,
    request: String,
    tool_use: &ToolUse,
    detail: Option<String>,
) -> Option<AskId> {
    // An answer about a host holds for the whole task, and any other answer for one use.
    let answer = match tool_use.tool.as_str() {
        NETWORK_TOOL => task.progress.answers.get(&tool_use.to_pattern()).copied(),
        _ => task.progress.answers.remove(&tool_use.to_pattern()),
    };
    if answer == Some(true) || world.rules_allow(task, tool_use) {
        start_and_stop_work::answer_request(task, &request, RequestAnswer::Allow);
        return None;
    }
    if answer == Some(false) {
        start_and_stop_work::answer_request(task, &request, RequestAnswer::Deny { note: None });
        return None;
    }
    let shown = text::command_line(&tool_use.subject);
    let shown = text::head(&shown, SUBJECT_BYTES);
    let question = match tool_use.tool.as_str() {
        SHELL_TOOL => format!("May the agent run `{shown}`?"),
        NETWORK_TOOL => format!(
            "May the agent's commands connect to {shown}? `sandbox_hosts` does not have it."
        ),
        tool => format!("May the agent use {tool} on `{shown}`?"),
    };
    let whole = (shown != tool_use.subject).then(|| tool_use.subject.clone());
    let detail =
        text::join(whole.into_iter().chain(detail).chain(describe_always(tool_use)), "\n\n");
    let cause = AskCause::Permission { request: Some(request), tool_use: tool_use.clone() };
    asks::open_uncut(task, log, cause, question, text::non_empty(detail));
    task.asks.last().map(|ask| ask.id)
}

/// Asks about what the sandbox blocked for a script or a hook that then failed. `what` names the
/// script. Returns whether there was anything to ask.
pub(crate) fn ask_about_blocks(
    task: &mut Task,
    log: &mut PlanEventRecorder,
    what: &str,
    blocks: &[SandboxBlock],
    output: &str,
) -> bool {
    let open: Vec<SandboxBlock> = task.open_blocks(blocks).cloned().collect();
    let Some(first) = open.first() else { return false };
    if task.is_final() {
        return false;
    }
    let problem = format!("{what} failed after the sandbox blocked {}.", first.what());
    if let Some(host) = first.host() {
        let tool_use = ToolUse::network(host);
        let question = format!("{problem} Allow it? `sandbox_hosts` does not have it.");
        let detail = text::join(
            [output.trim_end(), &describe_always(&tool_use).unwrap_or_default()],
            "\n\n",
        );
        asks::open(task, log, AskCause::Permission { request: None, tool_use }, question, &detail);
    } else {
        let question = format!("{problem} `{}` in your config opens that.", first.key());
        let advice = "Once the config has it, `retry` runs it again. If the block is not the cause, or \
                      the work should do without, `repair` treats this as any other failure.";
        let detail = text::join([output.trim_end(), advice], "\n\n");
        asks::open(task, log, AskCause::Blocked(open), question, &detail);
    }
    true
}

pub(crate) fn answer_blocked(task: &mut Task, blocks: &[SandboxBlock], choice: Choice) {
    if choice == Choice::Repair {
        task.progress.answers.extend(blocks.iter().map(|block| (block.answer_key(), false)));
    } else {
        task.evidence.failure = None;
    }
}

/// Passes a person's answer on to the agent or the script. The grants for `always` exist by now.
pub(crate) fn answer(
    task: &mut Task,
    world: &World,
    log: &mut PlanEventRecorder,
    request: Option<&str>,
    tool_use: &ToolUse,
    choice: Choice,
    note: Option<String>,
) {
    let is_allowed = choice != Choice::Deny;
    let is_host = tool_use.tool == NETWORK_TOOL;
    let pattern = text::head(&text::one_line(&tool_use.to_pattern()), SUBJECT_BYTES);
    let denied = &mut task.evidence.denied;
    if !is_allowed && !denied.contains(&pattern) && denied.len() < DENIALS_KEPT {
        denied.push(pattern);
    }
    let is_needed_later = is_host || request.is_none() && choice == Choice::Allow;
    // What a rule allows is not remembered, so that revoking the rule takes it back.
    if is_needed_later && !(is_allowed && world.rules_allow(task, tool_use)) {
        task.progress.answers.insert(tool_use.to_pattern(), is_allowed);
    }
    let was_stopped = [task.conversation.interruption, task.run().and_then(|run| run.stop)]
        .contains(&Some(Interruption::Asking));
    match request {
        Some(request) if is_allowed => {
            start_and_stop_work::answer_request(task, request, RequestAnswer::Allow)
        }
        // The proxy cannot pass a note to the agent, so the note follows as a message.
        Some(request) if is_host => {
            start_and_stop_work::answer_request(task, request, RequestAnswer::Deny { note: None })
        }
        Some(request) => {
            return start_and_stop_work::answer_request(
                task,
                request,
                RequestAnswer::Deny { note },
            );
        }
        None if was_stopped => {
            let verdict =
                if is_allowed { "has allowed this, so try it again" } else { "has denied this" };
            let quoted = text::fenced(&text::head(&tool_use.to_pattern(), text::QUOTE_BYTES));
            queue_messages::post(
                task,
                MessagePurpose::Reminder,
                &format!("The person {verdict}:\n\n{quoted}"),
            );
        }
        None if is_allowed => {
            task.evidence.failure = None;
        }
        None => {}
    }
    if let Some(note) = note {
        queue_messages::post_from_person(task, &world.policy, log, &note);
    }
}

pub(crate) fn allow_by_rule(
    task: &mut Task,
    world: &World,
    log: &mut PlanEventRecorder,
    id: AskId,
) {
    let Some(ask) = task.asks.iter().find(|ask| ask.id == id).cloned() else { return };
    asks::withdraw(task, log, |cause| *cause == ask.cause);
    if let AskCause::Permission { request, tool_use } = &ask.cause {
        log.note(task.id, format!("A rule now allows {}.", text::subject(&tool_use.to_pattern())));
        answer(task, world, log, request.as_deref(), tool_use, Choice::Allow, None);
    }
}

pub(crate) fn allow_always(task: &Task, world: &mut World, tool_use: &ToolUse) {
    match tool_use.patterns() {
        Some(patterns) => {
            patterns.iter().for_each(|pattern| grant(task, world, GrantKind::Allow, pattern))
        }
        None => grant(task, world, GrantKind::Always, &tool_use.to_pattern()),
    }
}

/// Adds a grant in each of the task's repositories.
pub(crate) fn grant(task: &Task, world: &mut World, kind: GrantKind, text: &str) {
    let repos = task.spec.repos.iter();
    let grants = repos.map(|repo| Grant { repo: repo.path.clone(), kind, text: text.to_owned() });
    Arc::make_mut(&mut world.grants).extend(grants);
}

/// Says what `always` would allow, if that is more than exactly the same again.
fn describe_always(tool_use: &ToolUse) -> Option<String> {
    let patterns = tool_use.patterns()?.into_iter().map(|pattern| format!("`{pattern}`"));
    Some(format!("`always` allows {} in this repository.", text::join(patterns, " and ")))
}

pub(crate) fn ask_for_trust(task: &mut Task, world: &World, log: &mut PlanEventRecorder) {
    let needs: Vec<&Grant> = world.untrusted(task).collect();
    let question = if needs.iter().any(|need| need.kind == GrantKind::Flow) {
        "Trust this, from the repository's .inspan folder?".to_owned()
    } else {
        let commands = text::count(needs.len(), "command");
        format!("Trust {commands} from the repository's .inspan/config.toml?")
    };
    let lines =
        needs.iter().map(|need| format!("{} in {}: {}", need.kind, need.repo.display(), need.text));
    let detail = text::join(lines, "\n");
    asks::open_uncut(task, log, AskCause::Trust, question, Some(detail));
}
