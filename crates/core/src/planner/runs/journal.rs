//! Following a live run: its permit, and the lifecycle entries of its journal.

use std::sync::Arc;

use super::{end, remote_workers};
use crate::ask::AskCause;
use crate::event::EventKind;
use crate::id::RunId;
use crate::planner::event_recorder::PlanEventRecorder;
use crate::planner::{asks, delegation, permissions, start_and_stop_work};
use crate::planner_input::RunUpdate;
use crate::run::{AgentRequest, Delivery, RunEvent, TurnAccess};
use crate::task::Task;
use crate::world::World;

pub(crate) fn apply(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    id: RunId,
    update: RunUpdate,
) {
    let Some(run) = task.run_mut().filter(|run| run.id == id) else { return };
    match update {
        RunUpdate::Claimed(host) if run.host.is_none() && run.stop.is_none() => {
            let pid = host.pid;
            run.host = Some(host);
            start_and_stop_work::update_record(task, |record| record.host_pid = Some(pid));
        }
        RunUpdate::Journal { seq, event } if seq > run.cursor => {
            run.cursor = seq;
            apply_entry(task, world, log, event);
        }
        RunUpdate::Reachable(true) => remote_workers::reached(task, log),
        RunUpdate::Reachable(false) => {
            run.unknown_since.get_or_insert(log.now);
        }
        RunUpdate::Pool(update) => remote_workers::apply(task, world, log, update),
        RunUpdate::Ended { rebooted } => end::ended(task, world, log, rebooted),
        RunUpdate::NoSandbox if run.host.is_none() => {
            end::close(task, log, "was not started");
            let question = "Nothing here can confine a check or a setup, which run code that an agent may \
                            have written. Run them unconfined in this repository?";
            let detail =
                "They can then do all that you can. `inspan doctor` says why there is no sandbox.";
            asks::open(task, log, AskCause::NoSandbox, question, detail);
        }
        RunUpdate::HostFailed(why) if run.host.is_none() => {
            end::close(task, log, "could not start");
            let place = task.pool().map(|pool| format!(" in the pool {pool}")).unwrap_or_default();
            asks::stuck(
                task,
                log,
                format!("inspan could not start a host for the run{place}."),
                &why,
            );
        }
        // These are repeats, or have come too late.
        RunUpdate::Claimed(_)
        | RunUpdate::Journal { .. }
        | RunUpdate::NoSandbox
        | RunUpdate::HostFailed(_) => {}
    }
}

fn apply_entry(task: &mut Task, world: &mut World, log: &mut PlanEventRecorder, event: RunEvent) {
    let Some(run) = task.run_mut() else { return };
    match event {
        RunEvent::Starting { .. } => task.failures.false_starts = 0,
        RunEvent::Started { process } => {
            let pid = process.pid;
            run.process = Some(process);
            start_and_stop_work::update_record(task, |record| record.pid = Some(pid));
        }
        RunEvent::Conversation { id } => conversation_named(task, id),
        RunEvent::Model { name } => {
            start_and_stop_work::update_record(task, |record| record.model = Some(name))
        }
        RunEvent::Message { id, delivery, .. } => {
            run.turn_end = None;
            delivered(task, log, &id, delivery);
        }
        RunEvent::Asked { request, about } if run.stop.is_none() => {
            asked(task, world, log, request, about)
        }
        RunEvent::Settled { request } => {
            if let Some(turn) = run.turn_mut() {
                turn.answers.retain(|(answered, _)| *answered != request);
            }
            asks::withdraw(task, log, |cause| cause.request() == Some(&request));
        }
        RunEvent::Usage(usage) => {
            delegation::add_usage(task, world, log, usage);
            start_and_stop_work::update_record(task, |record| record.usage += usage);
            if let Some(cost) = usage.cost_micro_usd {
                let day = (world.today(log.now), world.spent_today(log.now).saturating_add(cost));
                Arc::make_mut(&mut world.shared).day = Some(day);
            }
        }
        RunEvent::Quota { windows } => {
            Arc::make_mut(&mut world.shared).record_quota(task.agent().to_owned(), windows)
        }
        RunEvent::ContextFull { .. } => delegation::warn_of_full_context(task, &world.policy, log),
        RunEvent::Blocked { blocks } => run.blocks = blocks,
        RunEvent::TurnEnded { end } => run.turn_end = Some(end),
        RunEvent::Ended { exit, tail } => {
            run.exit = Some(exit);
            run.tail = tail;
        }
        _ => {}
    }
}

fn conversation_named(task: &mut Task, id: String) {
    start_and_stop_work::update_record(task, |record| record.conversation = Some(id.clone()));
    if let Some(turn) = task.turn_mut() {
        turn.has_conversation = true;
        if turn.access == TurnAccess::Review {
            return;
        }
    }
    let earlier = task.conversation.id.replace(id.clone());
    task.conversation.earlier.extend(earlier.filter(|earlier| *earlier != id));
    task.failures.failed_resumes = 0;
}

/// The agent has taken a message, and with it any that are wrapped in it.
fn delivered(task: &mut Task, log: &mut PlanEventRecorder, wire_id: &str, delivery: Delivery) {
    let mut ids = task.inbox.messages.iter().map(|message| message.id);
    let Some(taken) = ids.find(|id| id.on_wire() == wire_id) else { return };
    let inbox = &mut *task.inbox;
    for message in &mut inbox.messages {
        if message.id != taken && message.within != Some(taken) {
            continue;
        }
        message.delivered = true;
        if let Some(receipt) = inbox.receipts.iter_mut().find(|receipt| receipt.id == message.id)
            && receipt.delivery.replace(delivery).is_none()
        {
            log.emit(task.id, EventKind::MessageDelivered { message: message.id, delivery });
        }
    }
}

fn asked(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    request: String,
    about: AgentRequest,
) {
    match about {
        AgentRequest::Permission { tool_use, detail } => {
            if let Some(ask) = permissions::request(task, world, log, request, &tool_use, detail) {
                delegation::offer_to_lead(task, world, log, ask, &tool_use);
            }
        }
        AgentRequest::Screen { screen } => {
            let question = "The agent's terminal has gone still, and may be at a dialog.";
            asks::open(task, log, AskCause::Screen { request }, question, &screen);
        }
        AgentRequest::Question { question, options, detail } => {
            let cause = AskCause::Question { request: Some(request) };
            asks::open_with_choices(task, log, cause, question, detail, options);
        }
    }
}

pub(crate) fn ask_about_host(task: &mut Task, log: &mut PlanEventRecorder) {
    let host = task.run().and_then(|run| run.host.as_ref());
    let pid = host.map(|host| format!(" (pid {})", host.pid)).unwrap_or_default();
    let question = format!("The run's host{pid} neither answers nor is known to be dead.");
    let detail = "`retry` ends it if it can, and resumes the task once it is proven dead.";
    asks::open(task, log, AskCause::HostUnknown, question, detail);
}
