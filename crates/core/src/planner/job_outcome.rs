//! What follows from the outcome of a job.

use std::sync::Arc;
use std::time::Duration;

use super::editor::Editor;
use super::letters;
use crate::world::later;
use crate::{
    Activity, CatchUp, Cause, Checked, Course, Delay, DelayCause, Exit, Happening, Job, JobId,
    Landing, Move, Obstacle, Opening, Outcome, Phase, Position, Purpose, Resolution, StepKind,
    Tree, Unfinished, Workspace, text,
};

impl Editor<'_> {
    pub(super) fn job_outcome(&mut self, id: JobId, outcome: Outcome) {
        let (job, aborted) = match &self.task.activity {
            Activity::Job { id: current, job, abort } if *current == id => (job.clone(), *abort),
            _ => return,
        };
        self.task.activity = Activity::Idle;
        self.task.evidence.outdated &= job != Job::Recall;
        match (job, outcome) {
            // Its processes were ended under it, so its failure says nothing.
            (job, Outcome::Failed(_) | Outcome::Unfinished(_) | Outcome::Obstructed(_))
                if aborted =>
            {
                self.task.workspace.take_if(|_| job == Job::Make);
            }
            (job, Outcome::Failed(why)) => self.job_failed(job, why),
            (_, Outcome::Resolved(resolution)) => self.resolved(*resolution),
            (job, Outcome::Made(copied)) => self.made(&job, copied),
            (_, Outcome::Committed(positions)) => self.committed(&positions),
            (_, Outcome::Unfinished(unfinished)) => self.not_committed(unfinished),
            (_, Outcome::Compared(plans)) if plans.iter().any(Option::is_some) => {
                self.start_job(Job::CatchUp(plans));
            }
            (_, Outcome::Compared(_)) => self.task.evidence.compared = true,
            (_, Outcome::Edited) => {
                self.note("The worktree was changed from outside, so it is checked again.");
                self.task.evidence.uncommitted = true;
            }
            (Job::CatchUp(plans), Outcome::CaughtUp { conflicts, unmarked }) => {
                self.caught_up(plans, &conflicts, &unmarked);
            }
            (_, Outcome::Inspected { changed, set_aside }) => {
                set_aside.into_iter().for_each(|note| self.note(note));
                self.inspected(&changed);
            }
            (_, Outcome::Staged(moves)) => self.staged(moves),
            (Job::Land(moves), Outcome::Landed { moved, obstacle }) => {
                self.landed(moves, &moved, obstacle);
            }
            (_, Outcome::Obstructed(obstacle)) => self.obstructed(obstacle),
            (_, Outcome::Recalled(landings)) => self.recalled(landings),
            (_, Outcome::Summarised(changes)) => self.open_new_conversation(&changes),
            (_, Outcome::Saved(refs)) => self.saved(refs),
            (_, Outcome::Removed) => self.removed(),
            (job, outcome) => self.job_failed(job, format!("unexpected outcome: {outcome:?}")),
        }
    }

    fn trees_mut(&mut self) -> impl Iterator<Item = &mut Tree> {
        self.task.workspace.iter_mut().flat_map(|workspace| &mut workspace.trees)
    }

    fn phase(&self) -> Option<Phase> {
        self.task.workspace.as_ref().map(|workspace| workspace.phase)
    }

    fn job_failed(&mut self, job: Job, why: String) {
        let what = match job {
            Job::Resolve { .. } | Job::Make => "make the workspace",
            Job::Commit => "commit the work",
            Job::Compare | Job::CatchUp(_) => "bring the work up to its base",
            Job::Recall => "tell whether the work has landed since the backup",
            Job::Inspect(_) | Job::Summarise => "read the worktree",
            Job::Stage | Job::Land(_) => "land the work",
            Job::Save => "save the workspace, so it removed nothing",
            Job::Remove => "remove the workspace",
            Job::Restore => "restore the workspace",
        };
        let (first, rest) = why.split_once('\n').unwrap_or((&why, ""));
        let question = format!("inspan could not {what}: {}.", first.trim_end_matches(['.', ':']));
        // Making is all or nothing, and the next try starts from the base as it then is.
        self.task.workspace.take_if(|_| job == Job::Make);
        self.task.unfinished = self.task.unfinished.take().or(job.must_finish().then_some(job));
        self.task.delay = None;
        self.stuck(question, Some(rest.to_owned()).filter(|rest| !rest.is_empty()));
    }

    fn resolved(&mut self, resolution: Resolution) {
        let Resolution { order, settings, dir, branch, port, trees } = resolution;
        if order != self.task.order {
            return;
        }
        self.task.settings = Arc::new(settings);
        let mut others = self.world.tasks.values().filter_map(|task| task.workspace.as_ref());
        let usable = self.task.course == Course::Active
            && self.world.untrusted(&self.task).next().is_none()
            && others.all(|other| other.port != port);
        if usable {
            let phase = Phase::Making;
            self.task.workspace = Some(Workspace { dir, branch, port, trees, phase, halted: None });
        }
    }

    fn made(&mut self, job: &Job, copied: Vec<Vec<String>>) {
        self.trees_mut().zip(copied).for_each(|(tree, copied)| tree.copied = copied);
        if !matches!(self.phase(), Some(Phase::Making | Phase::Restoring)) {
            return;
        }
        self.set_phase(Phase::SettingUp(0));
        match job {
            Job::Restore => self.emit(Happening::Restored),
            _ if self.task.is_final() => self.give_up(),
            _ => {}
        }
    }

    fn committed(&mut self, positions: &[Position]) {
        let before = self.task.heads();
        for (tree, position) in self.trees_mut().zip(positions) {
            tree.head = position.head.clone();
            tree.base_commit = position.base_commit.clone();
        }
        let heads = self.task.heads();
        if heads != before {
            self.emit(Happening::Committed { heads });
            let left_out: Vec<&String> = positions.iter().flat_map(|it| &it.left_out).collect();
            if !left_out.is_empty() {
                self.note(format!(
                    "Ignored or in no repository, and so not landing: {}.",
                    text::listing(&left_out)
                ));
            }
        }
        self.go_back_to_work();
        let should_land = self.task.settings.land != Landing::None && !self.task.has_landed();
        if should_land && !self.task.wants_turn() && !positions.iter().any(|it| it.changed) {
            self.nothing_changed("The work changed nothing, so there is nothing to land.");
        } else {
            self.task.evidence.uncommitted = false;
        }
    }

    fn nothing_changed(&mut self, question: &str) {
        self.task.evidence.uncommitted = true;
        self.ask(Cause::NothingChanged, question.to_owned(), self.task.summary.clone());
    }

    fn not_committed(&mut self, unfinished: Unfinished) {
        let (problem, letter) = letters::unfinished(&unfinished);
        let mut evidence = None;
        match unfinished {
            Unfinished::HookRefused { output } => evidence = Some(output),
            Unfinished::WorktreeRemade => self.set_phase(Phase::SettingUp(0)),
            _ => evidence = Some(letter.clone()),
        }
        self.send_back(&problem, &letter, evidence);
    }

    fn caught_up(
        &mut self,
        plans: Vec<Option<CatchUp>>,
        conflicts: &[String],
        unmarked: &[String],
    ) {
        let approved = self.task.evidence.approved == Some(self.task.heads());
        let mut clean = true;
        for (tree, plan) in self.trees_mut().zip(plans) {
            match plan {
                Some(CatchUp { base, merged: Some(merged) }) => {
                    (tree.base_commit, tree.head) = (base, merged);
                }
                Some(CatchUp { merged: None, .. }) => clean = false,
                None => {}
            }
        }
        let bases = self.task.bases();
        if clean {
            self.task.evidence.approved = approved.then(|| self.task.heads());
            self.task.evidence.compared = true;
            self.note(format!("{bases} has moved, and was merged in."));
        } else {
            // No round is counted: each conflict needs the base to have moved again.
            self.task.evidence.uncommitted = true;
            self.post(Purpose::Repair, &letters::conflict(&bases, conflicts, unmarked));
            let files = text::listing(conflicts);
            self.note(format!("It conflicts with {bases} in {files}; sent back to the agent."));
        }
    }

    fn inspected(&mut self, changed: &[String]) {
        let result = self.task.evidence.unverified.take();
        let result = result.filter(|result| self.task.settings.checks.contains(&result.script));
        self.task.evidence.uncommitted |= !changed.is_empty();
        let Some(result) = result else { return };
        let check = text::subject(&result.script.command);
        if result.exit != Exit::Code(0) {
            let mut letter = letters::check_failed(&result);
            if !changed.is_empty() {
                letter = format!("{letter}\n\n{}", letters::check_changed_files(changed));
            }
            let problem = format!("The check `{check}` {}", result.exit.describe());
            self.send_back(&problem, &letter, Some(result.output));
        } else if !changed.is_empty() {
            let problem = format!("The check `{check}` changed {}", text::listing(changed));
            self.send_back(&problem, &letters::check_changed_files(changed), None);
        } else {
            let heads = self.task.heads();
            let checked = &mut self.task.evidence.checked;
            checked.take_if(|checked| checked.heads != heads);
            checked.get_or_insert(Checked { heads, passed: vec![] }).passed.push(result.script);
        }
    }

    /// The last gate. Anything may have been asked of the task while its commits were built.
    fn staged(&mut self, moves: Vec<Option<Move>>) {
        let task = &self.task;
        let may_land = task.course == Course::Active
            && task.current_step().is_some_and(|step| step.kind == StepKind::Land)
            && !task.wants_turn()
            && !task.in_hand
            && task.next_check().is_none()
            && task.is_approved();
        self.task.delay = None;
        if !may_land {
            if self.task.course == Course::Active {
                self.go_back_to_work();
            }
        } else if moves.iter().any(Option::is_some) || self.task.has_landed() {
            self.start_job(Job::Land(moves));
        } else {
            let bases = self.task.bases();
            self.nothing_changed(&format!("{bases} already has all that the work changed."));
        }
    }

    fn landed(&mut self, moves: Vec<Option<Move>>, moved: &[bool], obstacle: Option<Obstacle>) {
        let order = Arc::clone(&self.task.order);
        for (index, (repo, landing)) in order.repos.iter().zip(moves).enumerate() {
            let Some(landing) = landing.filter(|_| moved.get(index) == Some(&true)) else {
                continue;
            };
            let (base, commit) = (repo.base.clone(), landing.to.clone());
            self.emit(Happening::Landed { repo: repo.path.clone(), base, commit });
            self.trees_mut()
                .nth(index)
                .into_iter()
                .for_each(|it| it.landed = Some(landing.clone()));
        }
        match obstacle {
            Some(obstacle) => self.obstructed(obstacle),
            None => self.go_to(self.task.step + 1),
        }
    }

    fn recalled(&mut self, landings: Vec<Option<Move>>) {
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

    fn obstructed(&mut self, obstacle: Obstacle) {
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

    fn open_new_conversation(&mut self, changes: &str) {
        let conversation = &mut self.task.conversation;
        (conversation.opening, conversation.cut) = (Opening::Given, None);
        if let Some(old) = conversation.id.take() {
            conversation.earlier.push(old.clone());
            self.note(format!("A new conversation starts from a brief; the old one was {old}."));
        }
        self.task.counts.failed_resumes = 0;
        self.task.mail.retain(|it| matches!(it.purpose, Purpose::Person | Purpose::Repair));
        self.post(Purpose::Opening, &letters::brief(&self.task, changes));
    }

    fn saved(&mut self, refs: Vec<Option<String>>) {
        for (tree, saved) in self.trees_mut().zip(refs) {
            tree.saved = saved.or(tree.saved.take());
        }
        // A task that was reopened meanwhile keeps its workspace.
        if self.phase() == Some(Phase::Saving) {
            self.set_phase(Phase::Removing);
        }
    }

    fn removed(&mut self) {
        self.set_phase(Phase::Removed);
        let saved: Vec<String> = self.trees_mut().filter_map(|tree| tree.saved.clone()).collect();
        // It was never whole, so there is nothing to restore: a retry makes it anew.
        self.task.workspace.take_if(|_| saved.is_empty() && self.task.runs.is_empty());
        self.emit(Happening::Cleaned { saved });
    }
}
