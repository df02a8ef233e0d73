//! A task's worker: waiting for one, losing it, and leaving it.

use std::sync::Arc;

use super::Draft;
use super::decide::{Action, Decision, View};
use super::editor::Editor;
use crate::{
    Cause, Course, Cut, Opening, Phase, Placement, PoolNews, Refusal, Remnant, Salvage, Worker,
    text,
};

const REMARK_BYTES: usize = 1 << 10;

impl View<'_> {
    /// A finished task cannot ask. Whoever cancelled it has decided already.
    pub(super) fn forsakes_worker(&self) -> Option<Decision> {
        let has_waited = self.world.patience_ends(self.task).is_some_and(|at| at <= self.now);
        (self.task.is_final() && self.task.pool().is_some() && has_waited)
            .then_some(Decision::Act(Action::LeaveWorker))
    }

    /// What its run waits for in its pool. An agent's own ask cannot be answered meanwhile.
    pub(super) fn hitch(&self) -> Option<Decision> {
        let (task, hitch) = (self.task, self.task.run()?.hitch.as_ref()?);
        let has_asked = task.asks_about(&Cause::WorkerUnknown);
        if !has_asked && self.world.patience_ends(task).is_some_and(|at| at <= self.now) {
            return Some(Decision::Act(Action::Ask(Cause::WorkerUnknown)));
        }
        if task.course == Course::Active {
            return (!has_asked).then(|| self.wait_with(hitch, "inspan doctor"));
        }
        let mut status = self.by_course_or_ask()?;
        status.reason = status.reason.map(|it| format!("{it} Its run has yet to stop. {hitch}"));
        Some(Decision::Rest(status))
    }
}

impl Editor<'_> {
    pub(super) fn pool_news(&mut self, news: PoolNews) {
        let (now, pool) = (self.now, self.task.pool().unwrap_or_default().to_owned());
        let place = match &self.task.placement.worker {
            Some(worker) => format!("Its worker, {},", worker.name),
            None => format!("The pool {pool}"),
        };
        let has_worker = self.task.placement.worker.is_some();
        let (hitch, is_doubted) = match news {
            PoolNews::Unplaced(why) => (format!("{place} has no place for it: {why}."), false),
            // With no worker there is nothing to decide, and it goes on when the pool is back.
            PoolNews::Unreachable(why) => {
                (format!("{place} is unreachable: {}.", why.trim_end_matches('.')), has_worker)
            }
            PoolNews::Obstructed(why) => {
                (format!("Its run is held up: {}.", text::one_line(&why)), true)
            }
            PoolNews::Placed(worker, sandbox) => {
                self.task.placement.sandbox = Some(sandbox);
                return self.placed(worker, &pool);
            }
            PoolNews::Wiped => {
                self.note("Its workspace is gone from its worker.");
                return self.leave_worker();
            }
            PoolNews::Returned { displaced, remarks } => return self.returned(displaced, remarks),
            PoolNews::JobLeft => {
                return self.add_remnant(Placement { worker: None, ..self.task.placement });
            }
        };
        let Some(run) = self.run_mut() else { return };
        run.hitch = Some(hitch);
        run.unknown_since = is_doubted.then(|| run.unknown_since.unwrap_or(now));
        self.withdraw(|cause| !is_doubted && *cause == Cause::WorkerUnknown);
    }

    fn placed(&mut self, worker: Worker, pool: &str) {
        if self.task.placement.worker.is_none() {
            self.note(format!("It works on {}, in the pool {pool}.", worker.name));
        }
        self.change_record(|record| record.worker = Some(worker.name.clone()));
        self.task.placement.worker = Some(worker);
        self.reached();
    }

    fn returned(&mut self, displaced: Vec<String>, remarks: Vec<String>) {
        if !displaced.is_empty() {
            let refs = text::listing(&displaced);
            self.note(format!(
                "Its worktree here changed during the run; that is saved in {refs}."
            ));
            self.task.progress.set_aside.extend(displaced);
        }
        remarks.iter().for_each(|remark| self.note(text::head(remark, REMARK_BYTES)));
    }

    pub(super) fn ask_about_worker(&mut self) {
        let question = self.task.run().and_then(|run| run.hitch.clone()).unwrap_or_default();
        let detail = "It goes on by itself if the worker comes back, and `retry` waits for that. \
            `replace` starts again on any worker, from the end of its last run; whatever the old \
            one returns later is saved under a ref, and never landed.";
        self.ask(Cause::WorkerUnknown, question, Some(detail.to_owned()));
    }

    /// Comes before a change of pool. A run that has started is not given up for that.
    pub(super) fn change_pool(&mut self) -> Result<(), Refusal> {
        if self.task.run().is_some_and(|run| run.host.is_some() || self.task.pool().is_none()) {
            let id = self.task.id;
            return Err(Refusal::conflict(
                format!("task {id} has a run under way, so it cannot move"),
                format!("`inspan pause {id}` first, or answer `replace` if its worker is lost"),
            ));
        }
        self.leave_worker();
        Ok(())
    }

    /// The next run starts from the worktrees as they are here, wherever it is placed.
    pub(super) fn leave_worker(&mut self) {
        self.leave_remnant();
        if let Some(run) = self.run_mut() {
            // Whatever it has reported is about files that never came back.
            (run.turn_end, run.exit, run.stop) = (None, None, run.stop.or(Some(Cut::Stopped)));
            self.task.mail.iter_mut().for_each(|message| message.delivered = false);
            self.run_over(false);
        }
        self.leave_conversations();
        match self.task.phase() {
            Some(Phase::TearingDown(_)) => self.set_phase(Phase::Saving),
            Some(Phase::SettingUp(_) | Phase::Ready) if !self.task.settings.setup.is_empty() => {
                self.set_phase(Phase::SettingUp(0));
                if self.task.is_final() {
                    self.stuck("It has left its worker; `retry` sets it up anew.".to_owned(), None);
                }
            }
            _ => {}
        }
    }

    /// Once its workspace is gone, so is the worker's copy.
    pub(super) fn release_worker(&mut self) {
        if self.task.placement.worker.is_some() {
            self.leave_remnant();
            self.leave_conversations();
        }
    }

    fn leave_remnant(&mut self) {
        let (placement, has_run) = (self.task.placement.clone(), self.task.run().is_some());
        let is_given_up = has_run || self.task.course == Course::Active;
        if let Some(worker) = placement.worker.as_ref().filter(|_| is_given_up) {
            self.note(format!("It has left the worker {}.", worker.name));
        }
        if has_run || placement.worker.is_some() {
            self.task.placement =
                Placement { worker: None, generation: placement.generation + 1, sandbox: None };
            self.add_remnant(placement);
        }
    }

    fn add_remnant(&mut self, placement: Placement) {
        let Some(pool) = self.task.settings.pool.clone() else { return };
        let (run, host) = self.task.run().map(|run| (run.id, run.host.clone())).unzip();
        let host = host.flatten().filter(|_| placement.worker.is_some());
        let remnant = Remnant { task: self.task.id, pool, placement, run, host, since: self.now };
        Arc::make_mut(&mut self.world.ledger).remnants.push(remnant);
    }

    /// An agent keeps its conversations on the machine that it ran on.
    fn leave_conversations(&mut self) {
        let (task, progress) = (&mut self.task.conversation, &mut self.task.progress);
        progress.consultation.iter_mut().for_each(|it| it.conversation = None);
        for conversation in progress.shelved.iter_mut().chain([task]) {
            let Some(id) = conversation.id.take() else { continue };
            conversation.earlier.push(id);
            conversation.opening = match conversation.opening {
                Opening::Given => Opening::BriefIfNeeded,
                Opening::Assignment => Opening::Brief,
                other => other,
            };
        }
    }
}

impl Draft {
    pub(super) fn salvaged(&mut self, remnant: Remnant, salvage: Salvage) {
        Arc::make_mut(&mut self.world.ledger).remnants.retain(|it| *it != remnant);
        let Some(Worker { name, .. }) = remnant.placement.worker else { return };
        self.edit(remnant.task, |editor| match salvage {
            Salvage::Saved(refs) if refs.is_empty() => {}
            Salvage::Saved(refs) => {
                let held = text::listing(&refs);
                editor.note(format!(
                    "The worker {name} is back. Its work is in {held}, and will not land."
                ));
                editor.task.progress.set_aside.extend(refs);
            }
            Salvage::GivenUp(why) => {
                editor.note(format!("Its files on the worker {name} are left there: {why}."));
            }
        });
    }
}
