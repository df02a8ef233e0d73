//! Moving the bases to a task's work, and what can stand in the way of that.

use std::sync::Arc;
use std::time::Duration;

use super::editor::Editor;
use crate::world::later;
use crate::{Cause, Course, Delay, DelayCause, Happening, Job, Move, Obstacle};

impl Editor<'_> {
    /// The last gate. Anything may have been asked of the task while its commits were built.
    pub(super) fn staged(&mut self, moves: Vec<Option<Move>>) {
        let may_land =
            self.world.is_cleared_to_land(&self.task) && self.task.next_check().is_none();
        self.task.delay = None;
        if !may_land {
            if self.task.course == Course::Active {
                self.go_back_to_work();
            }
        } else if moves.iter().any(Option::is_some) || self.task.has_landed() {
            self.start_job(Job::Land(moves));
        } else {
            self.nothing_left_to_land();
        }
    }

    pub(super) fn nothing_left_to_land(&mut self) {
        let bases = self.task.bases();
        self.nothing_changed(&format!("{bases} already has all that the work changed."));
    }

    pub(super) fn landed(
        &mut self,
        moves: Vec<Option<Move>>,
        moved: &[bool],
        obstacle: Option<Obstacle>,
    ) {
        let order = Arc::clone(&self.task.order);
        for (index, (repo, landing)) in order.repos.iter().zip(moves).enumerate() {
            let Some(landing) = landing.filter(|_| moved.get(index) == Some(&true)) else {
                continue;
            };
            let (base, commit) = (repo.base.clone(), landing.to.clone());
            self.emit(Happening::Landed { repo: repo.path.clone(), base, commit });
            if let Some(tree) = self.task.trees_mut().nth(index) {
                tree.landed = Some(landing);
            }
        }
        self.tell_parent_of_landing();
        match obstacle {
            Some(obstacle) => self.obstructed(obstacle),
            None => {
                self.release_held();
                self.go_to(self.task.flow.steps.len());
            }
        }
    }

    pub(super) fn recalled(&mut self, landings: Vec<Option<Move>>) {
        if landings.iter().all(Option::is_some) {
            self.note("It had landed since the backup was made.");
            self.task.unfinished = None;
            let moved = vec![true; landings.len()];
            self.landed(landings, &moved, None);
            self.finish();
        } else if landings.iter().any(Option::is_some) {
            self.obstructed(Obstacle::MaybeLanded);
        }
    }

    pub(super) fn obstructed(&mut self, obstacle: Obstacle) {
        self.task.evidence.compared = false;
        self.task.delay = None;
        match obstacle {
            Obstacle::BaseMoved => {}
            Obstacle::Busy(reason) => {
                // The longer it has been so, the less often it is looked at.
                let waited = self.now.duration_since(self.task.status_since).unsigned_abs();
                let wait = (waited / 8).clamp(Duration::from_millis(500), Duration::from_secs(30));
                self.delay(Delay {
                    until: later(self.now, wait),
                    cause: DelayCause::BaseBusy,
                    reason,
                });
            }
            Obstacle::Blocked(why) => {
                let why = self.with_task_id(&why);
                let (question, detail) = why.split_once('\n').unwrap_or((&why, ""));
                self.ask(Cause::Obstacle, question.to_owned(), Some(detail.to_owned()));
            }
            Obstacle::MaybeLanded => {
                let bases = self.task.bases();
                let question =
                    format!("It may have landed on {bases}, in a way that inspan cannot confirm.");
                let detail = "Look at the branch: `done` if the work is there, `retry` to land it.";
                self.ask(Cause::MaybeLanded, question, Some(detail.to_owned()));
            }
        }
    }
}
