//! News of a live run: its permit, and the lifecycle entries of its journal.

use std::sync::Arc;

use super::editor::Editor;
use crate::{
    Cause, Delivery, Duty, Happening, Request, RunEvent, RunId, RunNews, RunRecord, Usage,
};

impl Editor<'_> {
    pub(super) fn run_news(&mut self, id: RunId, news: RunNews) {
        let now = self.now;
        let Some(run) = self.run_mut().filter(|run| run.id == id) else { return };
        match news {
            RunNews::Claimed(host) => {
                if run.host.is_none() && run.stop.is_none() {
                    let pid = host.pid;
                    run.host = Some(host);
                    self.change_record(|record| record.host_pid = Some(pid));
                }
            }
            RunNews::Journal { seq, event } => {
                if seq > run.cursor {
                    run.cursor = seq;
                    self.journal(event);
                }
            }
            RunNews::Reachable(true) => self.reached(),
            RunNews::Reachable(false) => {
                run.unknown_since.get_or_insert(now);
            }
            RunNews::Pool(news) => self.pool_news(news),
            RunNews::Over { rebooted } => self.run_over(rebooted),
            RunNews::NoSandbox => {
                if run.host.is_none() {
                    self.close_run("was not started");
                    let question = "Nothing here can confine a check or a setup, which run code that an agent may \
                                    have written. Run them unconfined in this repository?";
                    let detail = "They can then do all that you can. `inspan doctor` says why there is no sandbox.";
                    self.ask(Cause::NoSandbox, question.to_owned(), Some(detail.to_owned()));
                }
            }
            RunNews::Unhosted(why) => {
                if run.host.is_none() {
                    self.close_run("could not start");
                    let place = self.task.pool().map(|pool| format!(" in the pool {pool}"));
                    let question = format!(
                        "inspan could not start a host for the run{}.",
                        place.unwrap_or_default()
                    );
                    self.stuck(question, Some(why));
                }
            }
        }
    }

    pub(super) fn reached(&mut self) {
        if let Some(run) = self.run_mut() {
            (run.unknown_since, run.hitch) = (None, None);
        }
        self.withdraw(|cause| matches!(cause, Cause::HostUnknown | Cause::WorkerUnknown));
    }

    /// Of the current run.
    pub(super) fn change_record(&mut self, change: impl FnOnce(&mut RunRecord)) {
        if let Some(record) = self.task.runs.last_mut() {
            change(record);
        }
    }

    fn journal(&mut self, event: RunEvent) {
        let Some(run) = self.run_mut() else { return };
        match event {
            RunEvent::Starting { .. } => self.task.counts.false_starts = 0,
            RunEvent::Started { process } => {
                let pid = process.pid;
                run.process = Some(process);
                self.change_record(|record| record.pid = Some(pid));
            }
            RunEvent::Conversation { id } => {
                let consults = run.turn().is_some_and(|turn| turn.duty == Duty::Consult);
                if let Some(turn) = run.turn_mut() {
                    turn.conversing = true;
                }
                self.change_record(|record| record.conversation = Some(id.clone()));
                if consults {
                    return;
                }
                let conversation = &mut self.task.conversation;
                let earlier = conversation.id.replace(id.clone());
                conversation.earlier.extend(earlier.filter(|earlier| *earlier != id));
                self.task.counts.failed_resumes = 0;
            }
            RunEvent::Model { name } => self.change_record(|record| record.model = Some(name)),
            RunEvent::Message { id, delivery, .. } => {
                run.turn_end = None;
                self.delivered(&id, delivery);
            }
            RunEvent::Asked { request, about } if run.stop.is_none() => self.asked(request, about),
            RunEvent::Settled { request } => {
                if let Some(turn) = run.turn_mut() {
                    turn.answers.retain(|(answered, _)| *answered != request);
                }
                self.withdraw(|cause| cause.request() == Some(&request));
            }
            RunEvent::Usage(usage) => {
                self.spend(usage);
                self.change_record(|record| record.usage += usage);
                if let Some(cost) = usage.cost_micro_usd {
                    let day = (
                        self.world.today(self.now),
                        self.world.spent_today(self.now).saturating_add(cost),
                    );
                    Arc::make_mut(&mut self.world.ledger).day = Some(day);
                }
            }
            RunEvent::Crowded { .. } => self.crowded(),
            RunEvent::Blocked { blocks } => run.blocks = blocks,
            RunEvent::TurnEnded { end } => run.turn_end = Some(end),
            RunEvent::Ended { exit, tail } => (run.exit, run.tail) = (Some(exit), tail),
            _ => {}
        }
    }

    /// What a task spends, its parent has spent too.
    fn spend(&mut self, usage: Usage) {
        self.task.usage += usage;
        if let Some(parent) = self.task.order.parent {
            self.with(parent, |parent| parent.spend(usage));
        }
    }

    fn delivered(&mut self, on_wire: &str, delivery: Delivery) {
        let mut mail = self.task.mail.iter().map(|message| message.id);
        let Some(taken) = mail.find(|id| id.on_wire() == on_wire) else { return };
        let mut ids = Vec::new();
        for message in
            self.task.mail.iter_mut().filter(|it| it.id == taken || it.within == Some(taken))
        {
            message.delivered = true;
            ids.push(message.id);
        }
        for id in ids {
            if let Some(receipt) = self.task.receipts.iter_mut().find(|receipt| receipt.id == id)
                && receipt.delivery.replace(delivery).is_none()
            {
                self.emit(Happening::MessageDelivered { message: id, delivery });
            }
        }
    }

    fn asked(&mut self, request: String, about: Request) {
        match about {
            Request::Permission { wish, detail } => self.ask_permission(request, wish, detail),
            Request::Screen { screen } => {
                let question = "The agent's terminal has gone still, and may be at a dialog.";
                self.ask(Cause::Screen { request }, question.to_owned(), Some(screen));
            }
            Request::Question { question, options, detail } => {
                self.ask_among(
                    Cause::Question { request: Some(request) },
                    question,
                    detail,
                    options,
                );
            }
        }
    }
}
