//! A workspace's phases: making it, cleaning it, and restoring it.

use std::sync::Arc;

use super::decide::{Action, Decision, View};
use super::editor::Editor;
use crate::{
    Course, Cut, Exit, Happening, Job, Origin, Phase, Refusal, Resolution, Script, Setup, Token,
    Work, Workspace,
};

impl View<'_> {
    /// The next step in cleaning, restoring or setting up a workspace.
    pub(super) fn upkeep(&self) -> Option<Action> {
        let workspace = self.task.workspace.as_ref().filter(|w| w.in_transit())?;
        let settings = &self.task.settings;
        // An active task has asked by now; a finished one cannot, and goes without.
        let trusted = self.world.untrusted(self.task).next().is_none();
        Some(match workspace.phase {
            Phase::Making if self.task.is_final() => Action::Phase(Phase::Removing),
            Phase::Making => Action::Job(Job::Make),
            Phase::SettingUp(done) => self.set_up(done, trusted),
            Phase::TearingDown(done) => match settings.teardown.get(done).filter(|_| trusted) {
                Some(script) => Action::Script(Work::Teardown(script.clone())),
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
        if let Some(decision) = self.awaits_install() {
            return Some(decision);
        }
        let takes_slot = matches!(
            action,
            Action::Job(Job::Make | Job::CopySnapshot) | Action::Script(Work::Setup(_))
        ) && self.task.order.origin != Origin::ImportedWorkspace;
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
            let (phase, setup) = (Phase::Making, Setup::New);
            self.task.workspace =
                Some(Workspace { dir, branch, port, trees, phase, setup, halted: None });
        }
    }

    pub(super) fn made(&mut self, job: &Job, copied: Vec<Vec<String>>, is_set_up: bool) {
        self.task.trees_mut().zip(copied).for_each(|(tree, copied)| tree.copied = copied);
        if !matches!(self.task.phase(), Some(Phase::Making | Phase::Restoring)) {
            return;
        }
        self.set_phase(Phase::SettingUp(0));
        if is_set_up {
            self.end_setup();
        }
        match job {
            Job::Restore => {
                self.set_setup(Setup::default());
                self.emit(Happening::Restored);
            }
            _ if self.task.is_final() => self.give_up(),
            _ => {}
        }
    }

    /// A broken teardown must not make a workspace impossible to remove.
    pub(super) fn teardown_over(&mut self, script: &Script, exit: &Exit) {
        let Some(Phase::TearingDown(done)) = self.task.phase() else { return };
        if *exit != Exit::Code(0) {
            self.note(format!("The teardown script `{}` {}.", script.subject(), exit.describe()));
        }
        self.set_phase(Phase::TearingDown(done + 1));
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
