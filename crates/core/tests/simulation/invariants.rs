//! What must hold after every plan.

use std::collections::BTreeSet;

use inspan_core::check::*;
use inspan_core::landing::*;
use inspan_core::run::*;
use inspan_core::task::*;
use inspan_core::workspace::*;
use inspan_core::*;

use crate::Sim;

impl Sim {
    pub(crate) fn check_invariants(&self, before: &World) {
        let tasks = || self.world.tasks.loaded();
        let policy = &self.world.policy;
        let running = |kind: fn(&RunKind) -> bool| {
            tasks().filter_map(|task| task.run()).filter(|run| kind(&run.work)).count()
        };
        assert!(
            running(|work| matches!(work, RunKind::Turn(turn) if !turn.by_person))
                <= policy.max_live
        );
        assert!(running(|work| matches!(work, RunKind::Check(_))) <= policy.check_slots);
        let locks = tasks().filter(|task| task.queue.has_lock()).flat_map(|task| &task.spec.repos);
        let mut taken = BTreeSet::new();
        assert!(locks.into_iter().all(|repo| taken.insert((&repo.path, &repo.base))));
        for task in tasks() {
            let Status { state, code, reason, .. } = &task.status;
            assert_eq!(code.is_some(), reason.is_some(), "every reason has a code");
            assert_eq!(
                reason.is_none(),
                matches!(state, State::Running | State::Done),
                "every wait has a reason"
            );
            assert_eq!(
                *state == State::NeedsYou,
                task.lifecycle == Lifecycle::Active && !task.asks.is_empty()
            );
            assert!(*state != State::Running || task.activity != Activity::Idle, "it runs nothing");
            assert!(
                task.asks.iter().all(|ask| !ask.cause.belongs_to_run() || task.run().is_some())
            );

            self.check_family(task);
            let Some(earlier) = before.tasks.if_loaded(task.id) else { continue };
            assert!(earlier.lifecycle != Lifecycle::Done || task.lifecycle == Lifecycle::Done);
            let starts_run =
                task.run().filter(|run| earlier.run().is_none_or(|old| old.id != run.id));
            if let Some(turn) = starts_run.and_then(Run::turn).filter(|turn| !turn.by_person) {
                assert!(
                    !self.world.budget_left(task, self.now).is_used_up(),
                    "it spends past a budget"
                );
                assert_eq!(task.lifecycle, Lifecycle::Active, "an agent was revived");
                assert!(turn.mode <= policy.max_mode && !turn.offered.is_empty());
                let at_work = tasks().filter(|other| {
                    other.run().is_some_and(|run| run.turn().is_some_and(|turn| !turn.by_person))
                        && other.asks.is_empty()
                        // An agent that is being stopped to make room holds no slot, even once answered.
                        && other.run().is_some_and(|run| run.stop != Some(Interruption::Asking))
                });
                assert!(at_work.count() <= policy.slots);
            }
            let new_check = task.check.as_ref().filter(|_| earlier.check.is_none());
            if new_check.is_some_and(|check| check.target == CheckTarget::Work) {
                let is_set_up = task.setup() == Some(&SetupState::Done { heads: task.heads() });
                assert!(
                    is_set_up || task.settings.setup.is_empty(),
                    "it is checked before its setup"
                );
            }
            if task.is_landing() && !earlier.is_landing() {
                assert_eq!(task.lifecycle, Lifecycle::Active, "a task that was held began to land");
                let holder = match task.queue {
                    MergeQueueStatus::CarriedBy(holder) => &self.world.tasks[&holder],
                    _ => task,
                };
                assert!(holder.queue.has_lock() || task.lands_by_pull());
                let batch =
                    holder.batch.as_deref().map(|batch| (&self.machines[&holder.id], batch));
                self.machines[&task.id].assert_has_evidence(task, batch);
                let below = task.spec.stack_on.map(|id| &self.world.tasks[&id]);
                assert!(
                    below.is_none_or(|below| below.lifecycle == Lifecycle::Done),
                    "it lands before what it stands on"
                );
            }
        }
    }

    fn check_family(&self, task: &Task) {
        for child in self.world.children(task) {
            if child.queue.has_lock() && child.lands_on_parent() {
                assert_eq!(task.activity, Activity::Idle, "a child lands while its parent works");
            }
            assert!(!task.is_landing(), "it lands before its children have ended");
        }
    }
}
