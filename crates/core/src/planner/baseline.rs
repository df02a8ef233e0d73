//! Telling a task's failure from its base's, so that many tasks do not each pay to mend one fault.
//!
//! A task that is alone with its check always goes back to its agent: mending the base may be the
//! very thing that it is for.

use std::sync::Arc;

use super::decide::{Action, Decision, View};
use super::editor::Editor;
use crate::{
    Activity, Cause, CheckResult, Course, Health, Landing, Script, Task, Trial, TrialStage, World,
    text,
};

impl World {
    /// The other tasks that must pass the same check on the same base.
    fn peers<'a>(&'a self, task: &'a Task, script: &'a Script) -> impl Iterator<Item = &'a Task> {
        let is_concerned = move |it: &Task| {
            it.course == Course::Active
                && it.settings.land != Landing::None
                && it.footing.is_none()
                && it.settings.checks.contains(script)
        };
        let others = self.tasks.values().map(AsRef::as_ref).filter(move |it| it.id != task.id);
        others.filter(move |it| is_concerned(task) && is_concerned(it) && it.shares_lane_with(task))
    }
}

fn has_failed(task: &Task, script: &Script) -> bool {
    task.evidence.failed.as_ref().is_some_and(|failure| failure.script == *script)
}

impl View<'_> {
    /// What to do about a check that has failed.
    pub(super) fn triage(&self, failure: &CheckResult) -> Decision {
        let (task, script) = (self.task, &failure.script);
        let (bases, peers) = (task.base_commits(), || self.world.peers(task, script));
        let has_failed = |peer: &Task| has_failed(peer, script);
        let is_at_work = |peer: &Task| peer.activity != Activity::Idle && peer.asks.is_empty();
        if task.is_sent_back() || !peers().any(|peer| has_failed(peer) || is_at_work(peer)) {
            return Decision::Act(Action::Repair);
        }
        let tries_base = |peer: &&Task| {
            is_at_work(peer) && peer.trial.as_ref().is_some_and(|trial| trial.commits == bases)
        };
        match (self.world.ledger.health(&bases, script), peers().find(tries_base)) {
            (Some(Health::Passes | Health::Tolerated), _) => Decision::Act(Action::Repair),
            (None, Some(peer)) => self.wait_for(
                peer.id,
                &format!("Its check failed, and task {} is trying it on the base alone.", peer.id),
            ),
            // Its worktree does not have the base's dependencies.
            (None, None) if task.changes_dependencies() => Decision::Act(Action::Repair),
            (None, None) => self.with_check_slot(Action::TryBase),
            (Some(Health::Fails { .. }), _) => {
                let problem = format!("Its check fails on {} itself", task.bases());
                let asker =
                    peers().find(|peer| has_failed(peer) && peer.asks_about(&Cause::BaseFails));
                match (asker, peers().find(|peer| is_at_work(peer))) {
                    (Some(peer), _) => self
                        .wait_for(peer.id, &format!("{problem}; task {} asks about it.", peer.id)),
                    (_, Some(peer)) if !peers().any(has_failed) => self.wait_for(
                        peer.id,
                        &format!("{problem}; it waits to see how task {} fares.", peer.id),
                    ),
                    _ => Decision::Act(Action::Ask(Cause::BaseFails)),
                }
            }
        }
    }
}

impl Editor<'_> {
    pub(super) fn try_base(&mut self) {
        let Some(failure) = &self.task.evidence.failed else { return };
        let (commits, script) = (self.task.base_commits(), failure.script.clone());
        self.note("Other tasks have the same check, so it is tried on the base alone.");
        self.task.trial =
            Some(Trial { commits, script, batch: Vec::new(), stage: TrialStage::Due });
        self.start_visit();
    }

    pub(super) fn ask_about_base(&mut self) {
        let Some(script) = self.task.evidence.failed.as_ref().map(|it| &it.script) else { return };
        let commits = self.task.base_commits();
        let question = format!(
            "The check `{}` fails on {} itself, at {}, so the tasks that fail it are held.",
            text::subject(&script.command),
            self.task.bases(),
            text::commits(&commits)
        );
        let output = match self.world.ledger.health(&commits, script) {
            Some(Health::Fails { output }) => output.trim_end(),
            _ => "",
        };
        let advice =
            "Mend the base, and `retry` checks them all again; `repair` sends each to its agent.";
        let detail = format!("{output}\n{advice}").trim_start().to_owned();
        self.ask(Cause::BaseFails, question, Some(detail));
    }

    /// For this task and all that are held with it. With `None`, each is checked again.
    pub(super) fn rule_on_base(&mut self, health: Option<Health>) {
        let Some(script) = self.task.evidence.failed.as_ref().map(|it| it.script.clone()) else {
            return;
        };
        let held = self.world.peers(&self.task, &script).filter(|peer| has_failed(peer, &script));
        for id in held.map(|peer| peer.id).chain([self.task.id]).collect::<Vec<_>>() {
            self.with(id, |editor| {
                let commits = editor.task.base_commits();
                Arc::make_mut(&mut editor.world.ledger).set_health(
                    &commits,
                    &script,
                    health.clone(),
                );
                if health.is_none() {
                    editor.check_again();
                }
            });
        }
    }

    /// The base has moved, perhaps to a commit that mends it.
    pub(super) fn release_held(&mut self) {
        let others = self.world.tasks.values().filter(|other| other.id != self.task.id);
        let held =
            others.filter(|it| it.evidence.failed.is_some() && it.shares_lane_with(&self.task));
        for id in held.map(|task| task.id).collect::<Vec<_>>() {
            self.with(id, |editor| editor.check_again());
        }
    }

    fn check_again(&mut self) {
        (self.task.evidence.failed, self.task.evidence.compared) = (None, false);
        self.withdraw(|cause| *cause == Cause::BaseFails);
    }
}
