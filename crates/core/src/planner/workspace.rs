//! A workspace's phases: making it, setting it up, cleaning it, and restoring it.

use std::sync::Arc;

use super::decide::{Action, Decision, View};
use super::editor::Editor;
use crate::{
    Course, Cut, Exit, Happening, Job, Origin, Phase, Refusal, Resolution, Run, Script, Token,
    Work, Workspace, text,
};

impl View<'_> {
    /// The next step in cleaning, restoring or setting up a workspace.
    pub(super) fn upkeep(&self) -> Option<Action> {
        let workspace = self.task.workspace.as_ref().filter(|w| w.in_transit())?;
        let settings = &self.task.settings;
        // An active task has asked by now; a finished one cannot, and goes without.
        let trusted = self.world.untrusted(self.task).next().is_none();
        let script =
            |scripts: &[Script], done: usize| scripts.get(done).filter(|_| trusted).cloned();
        Some(match workspace.phase {
            Phase::Making if self.task.is_final() => Action::Phase(Phase::Removing),
            Phase::Making => Action::Job(Job::Make),
            Phase::SettingUp(done) => match script(&settings.setup, done) {
                Some(script) => Action::Script(Work::Setup(script)),
                None => Action::Phase(Phase::Ready),
            },
            Phase::TearingDown(done) => match script(&settings.teardown, done) {
                Some(script) => Action::Script(Work::Teardown(script)),
                None => Action::Phase(Phase::Saving),
            },
            Phase::Saving => Action::Job(Job::Save),
            Phase::Removing => Action::Job(Job::Remove),
            Phase::Restoring => Action::Job(Job::Restore),
            Phase::Ready | Phase::Removed => return None,
        })
    }

    pub(super) fn prepare(&self, workspace: &Workspace) -> Option<Decision> {
        if workspace.phase == Phase::Removed {
            return Some(Decision::Act(Action::Phase(Phase::Restoring)));
        }
        let action = self.upkeep()?;
        let takes_slot = matches!(action, Action::Job(Job::Make) | Action::Script(Work::Setup(_)))
            && self.task.order.origin != Origin::ImportedWorkspace;
        Some(takes_slot.then(|| self.slot()).flatten().unwrap_or(Decision::Act(action)))
    }
}

impl Editor<'_> {
    /// Whatever had halted the workspace is tried again, even if the phase is the same.
    pub(super) fn set_phase(&mut self, phase: Phase) {
        if let Some(Workspace { phase: current, halted, .. }) = &mut self.task.workspace {
            (*current, *halted) = (phase, None);
        }
    }

    pub(super) fn resolved(&mut self, resolution: Resolution) {
        let Resolution { order, settings, flow, dir, branch, port, trees } = resolution;
        self.task.delay = None;
        if order != self.task.order {
            return;
        }
        (self.task.settings, self.task.flow) = (Arc::new(settings), flow);
        let mut others = self.world.tasks.values().filter_map(|task| task.workspace.as_ref());
        let usable = self.task.course == Course::Active
            && self.world.untrusted(&self.task).next().is_none()
            && others.all(|other| other.port != port);
        if usable {
            let phase = Phase::Making;
            self.task.workspace = Some(Workspace { dir, branch, port, trees, phase, halted: None });
        }
    }

    pub(super) fn made(&mut self, job: &Job, copied: Vec<Vec<String>>, scripts_run: usize) {
        self.task.trees_mut().zip(copied).for_each(|(tree, copied)| tree.copied = copied);
        if !matches!(self.task.phase(), Some(Phase::Making | Phase::Restoring)) {
            return;
        }
        self.set_phase(Phase::SettingUp(scripts_run));
        match job {
            Job::Restore => self.emit(Happening::Restored),
            _ if self.task.is_final() => self.give_up(),
            _ => {}
        }
    }

    pub(super) fn script_over(&mut self, run: &Run, script: &Script, exit: &Exit) {
        let phase = self.task.phase();
        let failure = (*exit != Exit::Code(0))
            .then(|| format!("`{}` {}.", text::subject(&script.command), exit.describe()));
        match (&run.work, phase, failure) {
            (Work::Setup(_), Some(Phase::SettingUp(done)), None) => {
                self.set_phase(Phase::SettingUp(done + 1));
            }
            (Work::Setup(_), Some(Phase::SettingUp(_)), Some(failure)) => {
                let hint = format!(
                    "If you change `setup`, `inspan edit {}` makes the task read it again.",
                    self.task.id
                );
                self.stuck(
                    format!("The setup script {failure}"),
                    Some(format!("{}\n{hint}", run.tail.trim_end())),
                );
            }
            // A broken teardown must not make a workspace impossible to remove.
            (Work::Teardown(_), Some(Phase::TearingDown(done)), failure) => {
                if let Some(failure) = failure {
                    self.note(format!("The teardown script {failure}"));
                }
                self.set_phase(Phase::TearingDown(done + 1));
            }
            _ => {}
        }
    }

    pub(super) fn clean(&mut self) -> Result<(), Refusal> {
        self.task.must_be_final()?;
        let setting_up = self.task.run().is_some_and(|run| matches!(run.work, Work::Setup(_)));
        if setting_up {
            self.stop_run(Cut::Stopped);
        }
        match self.task.phase() {
            Some(Phase::SettingUp(_) | Phase::Ready) => self.set_phase(Phase::TearingDown(0)),
            // It is not whole, and what was saved before still stands.
            Some(Phase::Restoring) => self.set_phase(Phase::Removing),
            Some(phase) => self.set_phase(phase),
            None => {}
        }
        Ok(())
    }

    pub(super) fn saved(&mut self, refs: Vec<Option<String>>) {
        for (tree, saved) in self.task.trees_mut().zip(refs) {
            tree.saved = saved.or(tree.saved.take());
        }
        // A task that was reopened meanwhile keeps its workspace.
        if self.task.phase() == Some(Phase::Saving) {
            self.set_phase(Phase::Removing);
        }
    }

    pub(super) fn removed(&mut self) {
        self.set_phase(Phase::Removed);
        self.release_worker();
        let saved: Vec<String> =
            self.task.trees_mut().filter_map(|tree| tree.saved.clone()).collect();
        // It was never whole, so there is nothing to restore: a retry makes it anew.
        let is_own = self.task.order.origin != Origin::ImportedWorkspace;
        self.task.workspace.take_if(|_| is_own && saved.is_empty() && self.task.runs.is_empty());
        self.emit(Happening::Cleaned { saved });
    }

    pub(super) fn restore(&mut self, environment: Token) -> Result<(), Refusal> {
        let id = self.task.id;
        let refuse =
            |why: &str, remedy: String| Err(Refusal::conflict(format!("task {id} {why}"), remedy));
        match &self.task.workspace {
            None => refuse("never had a workspace", format!("`inspan show {id}` says why")),
            Some(workspace) if workspace.in_transit() => {
                refuse("has a workspace that is being made or cleaned", "try again shortly".into())
            }
            Some(workspace) if workspace.exists() => {
                refuse("still has its workspace", format!("`inspan path {id}` prints where"))
            }
            Some(_) => {
                self.task.environment = environment;
                self.set_phase(Phase::Restoring);
                Ok(())
            }
        }
    }
}
