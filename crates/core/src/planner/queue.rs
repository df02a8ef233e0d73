//! The merge queue. One task at a time has a base's lane. If others are ready behind it, it builds
//! their landings on top of its own, checks the last, and moves the base once for all of them.
//!
//! The tasks of a batch that fails are suspects, and go next, half of them at a time. A last suspect
//! is checked in its own worktree like any lone task, so only its own failure sends it back.

use std::sync::Arc;

use super::decide::{Action, Decision, View};
use super::editor::Editor;
use crate::{
    Activity, Course, Health, Job, Landing, Move, Obstacle, Passenger, Seat, StepKind, Task,
    TaskId, Trial, TrialStage, World, text,
};

const LARGEST_BATCH: usize = 64;

impl Task {
    pub(super) fn shares_lane_with(&self, other: &Task) -> bool {
        self.order.repos == other.order.repos
    }
}

impl World {
    /// Whether nothing but the check on the newest base stands between a task and its landing.
    pub(super) fn is_cleared_to_land(&self, task: &Task) -> bool {
        task.course == Course::Active
            && task.current_step().is_some_and(|step| step.kind == StepKind::Land)
            && !task.is_sent_back()
            && task.is_approved()
            && !matches!(task.settings.land, Landing::None | Landing::Pr)
            && task.footing.is_none()
            && self.paused_ancestor(task).is_none()
    }

    fn can_ride_with(&self, task: &Task, driver: &Task) -> bool {
        let mut below = task.order.stack_on.iter().filter_map(|id| self.tasks.get(id));
        let is_free = task.activity == Activity::Idle
            && !task.has_lane
            && task.asks.is_empty()
            && task.unfinished.is_none()
            // The batch is checked with the dependencies of the worktree that it is in.
            && !task.changes_dependencies()
            && task.evidence.failed.is_none()
            && !task.evidence.outdated
            && task.workspace.as_ref().is_some_and(|it| it.exists() && !it.in_transit());
        (task.id == driver.id || is_free)
            && self.is_cleared_to_land(task)
            && below.all(|below| below.has_landed() && below.course == Course::Done)
            && self.untrusted(task).next().is_none()
            && task.shares_lane_with(driver)
            && task.settings.checks == driver.settings.checks
            && task.settings.sandbox == driver.settings.sandbox
            && task.pool() == driver.pool()
    }

    /// Whether every task of a batch is still as it was when the batch was built.
    fn is_intact(&self, trial: &Trial, driver: &Task) -> bool {
        let is_unchanged = |passenger: &Passenger| {
            let others = self.tasks.get(&passenger.task).map(AsRef::as_ref);
            let task = if passenger.task == driver.id { Some(driver) } else { others };
            task.is_some_and(|it| self.can_ride_with(it, driver) && it.ticket() == passenger.ticket)
        };
        driver.settings.checks == [trial.script.clone()] && trial.batch.iter().all(is_unchanged)
    }
}

impl View<'_> {
    pub(super) fn land(&self) -> Decision {
        let task = self.task;
        if task.settings.land == Landing::None {
            return Decision::Act(Action::NextStep);
        }
        if let Some(decision) = task.footing.as_ref().and_then(|_| self.check()) {
            return decision;
        }
        let by_pull = || task.lands_by_pull().then(|| self.land_by_pull());
        if let Some(decision) = self.awaits_landing_below().or_else(by_pull).or_else(|| self.lane())
        {
            return decision;
        }
        if let Some(trial) = &task.trial {
            return match trial.stage {
                _ if !self.world.is_intact(trial, task) || trial.batch.is_empty() => {
                    Decision::Act(Action::DropTrial)
                }
                TrialStage::Passed => Decision::Act(Action::Job(Job::Confirm)),
                _ => self.with_check_slot(Action::Visit),
            };
        }
        let is_due = task.evidence.compared && task.next_check().is_some();
        match Some(self.batch()).filter(|batch| is_due && batch.len() > 1) {
            Some(batch) => {
                self.rerun_setup().unwrap_or(Decision::Act(Action::Job(Job::Assemble(batch))))
            }
            None => self.check().unwrap_or(Decision::Act(Action::Job(Job::Stage))),
        }
    }

    /// The task itself, and those that should be checked together with it.
    fn batch(&self) -> Vec<TaskId> {
        let task = self.task;
        if task.order.repos.len() > 1 || task.seat == Seat::Alone {
            return Vec::new();
        }
        let others = self.world.tasks.values().filter(|other| {
            other.id != task.id && other.seat == task.seat && self.world.can_ride_with(other, task)
        });
        let mut others: Vec<_> =
            others.map(|it| (std::cmp::Reverse(it.order.priority), it.id)).collect();
        others.sort_unstable();
        let all = others.len() + 1;
        let size = if task.seat == Seat::Suspect { all / 2 } else { LARGEST_BATCH };
        [task.id].into_iter().chain(others.into_iter().map(|(_, id)| id)).take(size).collect()
    }

    /// `None` if it is this task's turn to land.
    pub(super) fn lane(&self) -> Option<Decision> {
        if self.task.has_lane {
            return None;
        }
        if let Some(decision) = self.awaits_parents_rest() {
            return Some(decision);
        }
        let Some(holder) = self.claims.lane_holder(self.task) else {
            return Some(Decision::Act(Action::Lane(true)));
        };
        let trial = self.world.tasks.get(&holder).and_then(|holder| holder.trial.as_ref());
        let mut batch = trial.into_iter().flat_map(|trial| &trial.batch);
        Some(match batch.any(|passenger| passenger.task == self.task.id) {
            true => {
                let reason =
                    format!("It is being checked in a batch, in the worktree of task {holder}.");
                self.wait_with(&reason, format!("inspan log {holder}"))
            }
            false => self.wait(&format!("It waits for its turn to land on {}.", self.task.bases())),
        })
    }
}

impl Editor<'_> {
    fn set_seat(&mut self, id: TaskId, seat: Seat) {
        self.with(id, |editor| {
            let is_in_line = editor.task.current_step().is_some_and(|it| it.kind == StepKind::Land);
            editor.task.seat = if is_in_line { seat } else { Seat::Ordinary };
        });
    }

    pub(super) fn assembled(&mut self, batch: Vec<Passenger>, misfits: &[TaskId]) {
        misfits.iter().for_each(|id| self.set_seat(*id, Seat::Alone));
        let is_led = batch.first().is_some_and(|first| first.task == self.task.id);
        if let ([_, .., last], [script], true) =
            (&batch[..], &self.task.settings.checks[..], is_led)
        {
            let (commits, script) = (vec![last.landing.to.clone()], script.clone());
            self.note(format!("Tasks {} are checked as a batch.", names(&batch)));
            self.task.trial = Some(Trial { commits, script, batch, stage: TrialStage::Due });
        } else {
            self.set_seat(self.task.id, Seat::Alone);
        }
    }

    pub(super) fn batch_failed(&mut self, batch: &[Passenger]) {
        self.note(format!("The batch of tasks {} failed, and is split.", names(batch)));
        self.clear_suspects();
        batch.iter().for_each(|passenger| self.set_seat(passenger.task, Seat::Suspect));
    }

    /// The fault has been found elsewhere.
    pub(super) fn clear_suspects(&mut self) {
        let tasks = self.world.tasks.values();
        let suspects =
            tasks.filter(|it| it.seat == Seat::Suspect && it.shares_lane_with(&self.task));
        for id in suspects.map(|suspect| suspect.id).collect::<Vec<_>>() {
            self.set_seat(id, Seat::Ordinary);
        }
    }

    /// The last gate. Anything may have been asked of the batch's tasks while it was checked.
    pub(super) fn confirmed(&mut self, misfits: &[TaskId]) {
        misfits.iter().for_each(|id| self.set_seat(*id, Seat::Alone));
        let trial = self.task.trial.take();
        let Some(trial) =
            trial.filter(|it| misfits.is_empty() && self.world.is_intact(it, &self.task))
        else {
            return;
        };
        let driver = self.task.id;
        for passenger in trial.batch.iter().filter(|passenger| passenger.task != driver) {
            self.set_seat(passenger.task, Seat::CarriedBy(driver));
        }
        self.start_job(Job::Land(vec![trial.landing()]));
        self.task.trial = Some(trial);
    }

    /// What became of a batch's one move of the base.
    pub(super) fn batch_landed(&mut self, trial: Trial, obstacle: Option<Obstacle>) {
        self.release(&trial);
        match obstacle {
            None => {
                let ledger = Arc::make_mut(&mut self.world.ledger);
                ledger.set_health(&trial.commits, &trial.script, Some(Health::Passes));
                for Passenger { task, landing, .. } in trial.batch {
                    let landing: Vec<Option<Move>> = vec![Some(landing)];
                    self.with(task, |editor| editor.landed(landing, &[true], None));
                }
            }
            Some(Obstacle::MaybeLanded) => {
                for passenger in trial.batch {
                    self.with(passenger.task, |editor| editor.obstructed(Obstacle::MaybeLanded));
                }
            }
            Some(obstacle) => {
                // The check still stands once the way is free.
                self.task.trial = matches!(obstacle, Obstacle::Busy(_)).then_some(trial);
                self.obstructed(obstacle);
            }
        }
    }

    /// Gives up a batch's landing that is stuck. Each of its tasks finds out for itself where the
    /// base is.
    pub(super) fn abandon_batch(&mut self) {
        if self.task.unfinished.as_ref().is_some_and(|job| matches!(job, Job::Land(_)))
            && let Some(trial) = self.task.trial.take()
        {
            self.task.unfinished = None;
            self.release(&trial);
        }
    }

    fn release(&mut self, trial: &Trial) {
        trial.batch.iter().for_each(|passenger| self.set_seat(passenger.task, Seat::Ordinary));
    }
}

fn names(batch: &[Passenger]) -> String {
    text::listing(&batch.iter().map(|passenger| passenger.task.to_string()).collect::<Vec<_>>())
}
