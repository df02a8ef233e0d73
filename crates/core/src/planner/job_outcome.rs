//! What follows from the outcome of a job. Most are handed to the file of their subject.

use std::path::Path;

use super::editor::Editor;
use super::letters;
use crate::{
    Activity, CatchUp, Cause, Happening, Job, JobId, Landing, Origin, Outcome, Phase, Position,
    Purpose, TrialStage, Unfinished, text,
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
            (
                job,
                Outcome::Failed(_)
                | Outcome::Blocked { .. }
                | Outcome::Unfinished(_)
                | Outcome::Obstructed(_),
            ) if aborted => {
                self.task.workspace.take_if(|_| job == Job::Make);
            }
            (job, Outcome::Failed(why)) => self.job_failed(job, why),
            (job, Outcome::Blocked { blocks, output }) => {
                if self.ask_about_blocks("A git hook", &blocks, &output) {
                    self.task.workspace.take_if(|_| job == Job::Make);
                    self.leave_unfinished(job);
                } else if job == Job::Commit {
                    self.not_committed(Unfinished::HookRefused { hook: None, output });
                } else {
                    self.job_failed(job, format!("a git hook failed\n{output}"));
                }
            }
            (_, Outcome::Resolved(resolution)) => self.resolved(*resolution),
            (job, Outcome::Made(copied)) => self.made(&job, copied, false),
            (job, Outcome::MadeAndSetUp(copied)) => self.made(&job, copied, true),
            (_, Outcome::Warmed(warmth)) => self.warmed(warmth),
            (_, Outcome::SetUp) => self.end_setup(),
            (_, Outcome::SetupOutdated(scripts)) => self.setup_outdated(scripts),
            (Job::InspectSetup, Outcome::Edited) => self.setup_changed_files(),
            (_, Outcome::Committed(positions)) => self.committed(&positions),
            (_, Outcome::Unfinished(unfinished)) => self.not_committed(unfinished),
            (_, Outcome::Compared(plans)) if plans.iter().any(Option::is_some) => {
                self.start_job(Job::CatchUp(plans));
            }
            (_, Outcome::Compared(_)) => self.task.evidence.compared = true,
            (_, Outcome::Edited) => {
                self.note("The worktree was changed from outside, so it is checked again.");
                self.task.evidence.uncommitted = true;
                // A visit that finds this has moved nothing.
                self.task.unfinished.take_if(|job| *job == Job::PutBack);
                self.task.trial = None;
                self.task.evidence.failed = None;
                self.task.evidence.unverified = None;
            }
            (Job::CatchUp(plans), Outcome::CaughtUp { conflicts, unmarked }) => {
                self.caught_up(plans, &conflicts, &unmarked);
            }
            (Job::Take { attempt, .. }, Outcome::CaughtUp { .. }) => self.took(attempt),
            (_, Outcome::Inspected { changed, untracked, aside }) => {
                self.inspected(changed, untracked, &aside);
            }
            (Job::Compose { step } | Job::Fork { step }, _) if step != self.task.step => {}
            (_, Outcome::Composed(prompt)) => self.composed(prompt),
            (_, Outcome::Forked { prompt, tokens }) => self.forked(&prompt, tokens),
            (_, Outcome::Assembled { batch, misfits }) => self.assembled(batch, &misfits),
            (_, Outcome::Visited) => self.visited(),
            (_, Outcome::PutBack(refs)) => {
                self.task.trial.take_if(|trial| trial.stage == TrialStage::UnderWay);
                self.task.progress.set_aside.extend(refs.clone());
                if !refs.is_empty() {
                    let refs = refs.join(", ");
                    self.note(format!("The worktree was put back; what had changed is in {refs}."));
                }
            }
            (_, Outcome::Confirmed(misfits)) => self.confirmed(&misfits),
            (_, Outcome::Staged(moves)) => self.staged(moves),
            (Job::Land(moves), Outcome::Landed { moved, obstacle }) => {
                match self.task.trial.take() {
                    Some(trial) => self.batch_landed(trial, obstacle),
                    None => self.landed(moves, &moved, obstacle),
                }
            }
            (_, Outcome::Published(found)) => self.published(found),
            (_, Outcome::Overtaken(repo)) => self.start_job(Job::TakeIn(repo)),
            (Job::TakeIn(repo), Outcome::TookIn { theirs, conflicts }) => {
                self.took_in(repo, theirs, &conflicts)
            }
            (Job::Merge(repo), Outcome::Merging(merging)) => self.merging(repo, merging),
            (_, Outcome::Obstructed(obstacle)) => self.obstructed(obstacle),
            (_, Outcome::Recalled(landings)) => self.recalled(landings),
            (_, Outcome::Summarised { prompt, changes }) => {
                self.open_new_conversation(&prompt, &changes)
            }
            (_, Outcome::Saved(refs)) => self.saved(refs),
            (_, Outcome::Removed) => self.removed(),
            (job, outcome) => self.job_failed(job, format!("unexpected outcome: {outcome:?}")),
        }
    }

    fn job_failed(&mut self, job: Job, why: String) {
        let what = match job {
            Job::Resolve { .. } | Job::Make => "make the workspace",
            Job::CopySnapshot | Job::RemoveCopy | Job::TakeSnapshot | Job::RecordSetup => {
                "set the workspace up"
            }
            Job::CompareManifests | Job::InspectSetup => "tell whether setup must run again",
            Job::Commit => "commit the work",
            Job::Compare | Job::CatchUp(_) => "bring the work up to its base",
            Job::Recall => "tell whether the work has landed since the backup",
            Job::Inspect(_) | Job::Summarise | Job::Verify => "read the worktree",
            Job::Compose { .. } | Job::Fork { .. } => "write the step's prompt",
            Job::Take { .. } => "take over the attempt's work",
            Job::Visit => "move the worktree for a check",
            Job::PutBack => "put the worktree back",
            Job::Stage | Job::Land(_) | Job::Assemble(_) | Job::Confirm => "land the work",
            Job::Publish => "publish the work",
            Job::TakeIn(_) => "take in what others have pushed",
            Job::Merge(_) => "merge the pull request",
            Job::Save => "save the workspace, so it removed nothing",
            Job::Remove => "remove the workspace",
            Job::Restore => "restore the workspace",
        };
        let why = self.with_task_id(&why);
        // The check may have failed for the same reason, so it runs again.
        if matches!(job, Job::Inspect(_)) {
            self.task.evidence.unverified = None;
        }
        let (first, rest) = why.split_once('\n').unwrap_or((&why, ""));
        let question = format!("inspan could not {what}: {}.", first.trim_end_matches(['.', ':']));
        // Making is all or nothing, and the next try starts from the base as it then is.
        self.task.workspace.take_if(|_| job == Job::Make);
        self.leave_unfinished(job);
        self.task.delay = None;
        self.stuck(question, Some(rest.to_owned()).filter(|rest| !rest.is_empty()));
    }

    /// A job does not know its task's id, and writes `ID` in the commands that it offers.
    pub(super) fn with_task_id(&self, message: &str) -> String {
        message.replace("`inspan edit ID ", &format!("`inspan edit {} ", self.task.id))
    }

    fn committed(&mut self, positions: &[Position]) {
        let before = self.task.heads();
        for (tree, position) in self.task.trees_mut().zip(positions) {
            tree.head = position.head.clone();
            tree.base_commit = position.base_commit.clone();
            tree.files.clone_from(&position.files);
        }
        let heads = self.task.heads();
        if heads != before {
            self.emit(Happening::Committed { heads });
            let left_out: Vec<&String> = positions.iter().flat_map(|it| &it.left_out).collect();
            if !left_out.is_empty() {
                self.note(format!(
                    "Ignored, made by setup or in no repository, and so not landing: {}.",
                    text::listing(&left_out)
                ));
            }
        }
        self.note_commit_for_setup();
        self.go_back_to_work();
        self.release_children();
        let entries: Vec<String> =
            positions.iter().flat_map(|position| position.stashed.clone()).collect();
        let is_turn_due = self.task.wants_turn() || self.task.is_expecting();
        if !entries.is_empty() && !is_turn_due && !self.task.evidence.ignores_stash {
            return self.not_committed(Unfinished::Stashed { entries });
        }
        let task = &self.task;
        let is_owed = task.settings.land != Landing::None || task.order.origin == Origin::Attempt;
        let is_due = is_owed
            && !task.has_landed()
            && !task.is_expecting()
            && task.may_write()
            && task.flow.is_complete_at(task.step);
        if is_due && !task.wants_turn() && positions.iter().all(|it| it.files.is_empty()) {
            self.nothing_changed("The work changed nothing, so there is nothing to land.");
        } else {
            self.task.evidence.uncommitted = false;
        }
    }

    pub(super) fn nothing_changed(&mut self, question: &str) {
        self.task.evidence.uncommitted = true;
        self.ask(Cause::NothingChanged, question.to_owned(), self.task.summary.clone());
    }

    fn not_committed(&mut self, unfinished: Unfinished) {
        let (problem, letter) = letters::unfinished(&unfinished);
        let mut evidence = None;
        match unfinished {
            Unfinished::HookRefused { output, .. } => evidence = Some(output),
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
        let before = self.task.heads();
        let mut clean = true;
        let is_flattened = plans
            .iter()
            .zip(self.task.trees())
            .all(|(plan, tree)| plan.as_ref().is_none_or(|it| it.base == tree.base_commit));
        for (tree, plan) in self.task.trees_mut().zip(plans) {
            match plan {
                Some(CatchUp { base, merged: Some(merged) }) => {
                    (tree.base_commit, tree.head) = (base, merged);
                }
                Some(CatchUp { merged: None, .. }) => clean = false,
                None => {}
            }
        }
        let below = self.task.order.stack_on.filter(|_| self.task.footing.is_some());
        let bases = below.map_or_else(|| self.task.bases(), |below| format!("Task {below}"));
        if clean {
            let (heads, evidence) = (self.task.heads(), &mut self.task.evidence);
            let verdicts = evidence.approved.iter_mut().chain(evidence.reviewed.values_mut());
            verdicts.filter(|it| **it == before).for_each(|it| it.clone_from(&heads));
            self.task.evidence.compared = true;
            self.note(match is_flattened {
                true => "Its commits hold what must not be pushed, and are made one.".to_owned(),
                false => format!("{bases} has moved, and was merged in."),
            });
        } else {
            // No round is counted: each conflict needs the base to have moved again.
            self.task.evidence.uncommitted = true;
            self.post(Purpose::Repair, &letters::conflict(&bases, conflicts, unmarked));
            let files = text::listing(conflicts);
            self.note(format!("It conflicts with {bases} in {files}; sent back to the agent."));
        }
    }

    fn inspected(&mut self, mut changed: Vec<String>, untracked: Vec<String>, aside: &Path) {
        let was_agent = self.task.runs.last().is_some_and(|run| run.agent.is_some());
        if !untracked.is_empty() {
            let who = if was_agent { "The agent, which may only read," } else { "The check" };
            let (files, aside) = (text::head(&text::listing(&untracked), 200), aside.display());
            if was_agent {
                self.task.progress.set_aside.insert(aside.to_string());
            }
            self.note(format!("{who} left untracked files ({files}); they are now in {aside}."));
        }
        if !was_agent {
            return self.checked(&changed);
        }
        let is_displaced = !changed.is_empty();
        changed.extend(untracked);
        self.hear_answer(&changed);
        if is_displaced {
            self.put_back();
        }
    }
}
