//! Running `setup`: from a snapshot where there is one, and again when a manifest has changed.

use std::sync::Arc;

use super::decide::{Action, Decision, View};
use super::editor::Editor;
use super::letters;
use crate::{Course, Exit, Job, Phase, Run, Script, Setup, Task, Warmth, Work};

impl Task {
    /// Whether it is installing from nothing, and will leave a snapshot.
    pub(super) fn is_first_to_install(&self) -> bool {
        let is_at_it = self.job() == Some(&Job::TakeSnapshot)
            || self.run().is_some_and(|run| matches!(run.work, Work::Setup(_)));
        is_at_it
            && self.setup() == Some(&Setup::Cold)
            && self.uses_snapshots()
            && self.sets_up_untouched_base()
            && self.settings.setup.iter().all(|script| script.is_detected)
    }

    fn shares_snapshots_with(&self, other: &Task) -> bool {
        let (own, others) = (self.order.repos.iter(), other.order.repos.iter());
        self.settings.setup == other.settings.setup
            && own.map(|source| &source.git_dir).eq(others.map(|source| &source.git_dir))
    }
}

impl View<'_> {
    /// The next step of setting up, once `done` scripts have run.
    pub(super) fn set_up(&self, done: usize, is_trusted: bool) -> Action {
        let task = self.task;
        match (task.setup(), task.settings.setup.get(done)) {
            _ if !is_trusted => Action::EndSetup,
            (Some(Setup::New), _) if task.uses_snapshots() => Action::Job(Job::CopySnapshot),
            (Some(Setup::New), Some(_)) => Action::Setup(Setup::Cold),
            (Some(Setup::FailedWarm), _) => Action::Job(Job::RemoveCopy),
            (_, Some(script)) => Action::Script(Work::Setup(script.clone())),
            (_, None) if task.uses_snapshots() && task.sets_up_untouched_base() => {
                Action::Job(Job::TakeSnapshot)
            }
            // Only in a new workspace is it known that nothing else has written there.
            (Some(Setup::Cold | Setup::Warm), None)
                if done > 0 && !task.order.origin.has_found_work() =>
            {
                Action::Job(Job::RecordSetup)
            }
            (_, None) => Action::EndSetup,
        }
    }

    /// `None` unless another task is installing what this one would.
    pub(super) fn awaits_install(&self) -> Option<Decision> {
        let task = self.task;
        let mut installers = self.claims.installers.iter();
        let other = installers.find(|id| task.shares_snapshots_with(&self.world.tasks[id]))?;
        match (task.phase(), task.setup()) {
            _ if task.in_hand || !task.uses_snapshots() => None,
            (Some(Phase::SettingUp(0)), Some(Setup::Cold)) => {
                Some(Decision::Act(Action::Setup(Setup::New)))
            }
            (None, _) | (Some(Phase::SettingUp(_)), Some(Setup::New)) => {
                let reason =
                    format!("It waits for task {other} to install the dependencies, to copy them.");
                Some(self.wait_with(&reason, format!("inspan log {other}")))
            }
            _ => None,
        }
    }

    /// Comes before a check. `None` if setup has run for the manifests as they are.
    pub(super) fn rerun_setup(&self) -> Option<Decision> {
        let scripts = &self.task.settings.setup;
        let now = self.task.heads();
        match self.task.setup()? {
            _ if scripts.is_empty() => None,
            Setup::Done { heads } if *heads == now => None,
            Setup::Rerun { heads, done } if *heads == now => Some(match scripts.get(*done) {
                Some(script) => self.with_check_slot(Action::Script(Work::Setup(script.clone()))),
                None => Decision::Act(Action::Job(Job::InspectSetup)),
            }),
            _ => Some(Decision::Act(Action::Job(Job::CompareManifests))),
        }
    }
}

impl Editor<'_> {
    pub(super) fn set_setup(&mut self, setup: Setup) {
        if let Some(workspace) = &mut self.task.workspace {
            workspace.setup = setup;
        }
    }

    pub(super) fn end_setup(&mut self) {
        self.set_setup(Setup::Done { heads: self.task.heads() });
        if matches!(self.task.phase(), Some(Phase::SettingUp(_))) {
            self.set_phase(Phase::Ready);
        }
    }

    pub(super) fn warmed(&mut self, warmth: Warmth) {
        self.task.delay = None;
        match warmth {
            Warmth::Nothing => self.set_setup(Setup::Cold),
            Warmth::Partial => self.set_setup(Setup::Warm),
            Warmth::Complete => {
                self.note("It has a copy of what an earlier setup made, so setup does not run.");
                self.end_setup();
            }
        }
    }

    pub(super) fn setup_outdated(&mut self, scripts: Vec<Script>) {
        if !scripts.is_empty() {
            self.note("A manifest or lock file has changed, so setup runs again.");
        }
        Arc::make_mut(&mut self.task.settings).setup = scripts;
        self.set_setup(Setup::Rerun { heads: self.task.heads(), done: 0 });
    }

    pub(super) fn setup_changed_files(&mut self) {
        self.note("Setup changed files, which become part of the work.");
        self.set_setup(Setup::Uncommitted);
        self.task.evidence.uncommitted = true;
    }

    /// What setup itself wrote is no reason to run it once more.
    pub(super) fn note_commit_for_setup(&mut self) {
        let after_agent = self.task.runs.last().is_some_and(|run| run.agent.is_some());
        if self.task.setup() == Some(&Setup::Uncommitted) && !after_agent {
            self.end_setup();
        }
    }

    pub(super) fn setup_over(&mut self, run: &Run, script: &Script, exit: &Exit) {
        let has_passed = *exit == Exit::Code(0);
        match (self.task.phase(), self.task.setup().cloned()) {
            (Some(Phase::SettingUp(done)), _) if has_passed => {
                self.set_phase(Phase::SettingUp(done + 1));
            }
            (Some(Phase::SettingUp(_)), Some(Setup::Warm))
                if self.task.course == Course::Active =>
            {
                self.note("Setup failed on a copy of an earlier one's files, so it runs without.");
                self.set_setup(Setup::FailedWarm);
                self.set_phase(Phase::SettingUp(0));
            }
            (Some(Phase::SettingUp(_)), _) => self.ask_about_setup(run, script, exit),
            (Some(Phase::Ready), Some(Setup::Rerun { heads, done })) => match exit {
                _ if has_passed => self.set_setup(Setup::Rerun { heads, done: done + 1 }),
                // The agent cannot install a program on this machine.
                Exit::Unstartable(_) => self.ask_about_setup(run, script, exit),
                _ if script.is_detected && *exit == Exit::NOT_FOUND => {
                    self.ask_about_setup(run, script, exit);
                }
                _ => {
                    self.set_setup(Setup::Failed);
                    let problem = format!("The setup `{}` {}", script.subject(), exit.describe());
                    let letter = letters::setup_failed(script, exit, &run.tail);
                    self.send_back(&problem, &letter, Some(run.tail.clone()));
                }
            },
            _ => {}
        }
    }

    fn ask_about_setup(&mut self, run: &Run, script: &Script, exit: &Exit) {
        let (id, subject, ending) = (self.task.id, script.subject(), exit.describe());
        let edit = format!("`inspan edit {id}` makes the task read it again.");
        let (question, hint) = if script.is_detected {
            let hint =
                "To run another command, set `setup` in the config; `setup = \"\"` runs none.";
            (format!("The detected setup ({subject}) {ending}."), format!("{hint} Then {edit}"))
        } else {
            (
                format!("The setup script `{subject}` {ending}."),
                format!("If you change `setup`, {edit}"),
            )
        };
        self.stuck(question, Some(format!("{}\n{hint}", run.tail.trim_end())));
    }
}
