//! Git, reduced to what the invariants are about.

use std::sync::Arc;

use inspan_core::job::*;
use inspan_core::landing::*;
use inspan_core::planner_input::*;
use inspan_core::spec::*;
use inspan_core::task::*;
use inspan_core::workspace::*;
use inspan_core::workspace_script::*;
use inspan_core::*;

use crate::Sim;
use crate::machine::{Files, Host, Machine, commit, files_of, repos};

impl Sim {
    /// Takes one small step in a task's activity.
    pub(crate) fn execute(&mut self, task: &Task) {
        let mut machine = self.machines.remove(&task.id).unwrap();
        let is_own = |host: &Host| task.run().is_some_and(|run| run.id == host.run);
        assert!(
            machine.host.as_ref().is_none_or(|host| is_own(host) || !host.is_alive),
            "a workspace has two writers"
        );
        let observation = match &task.activity {
            Activity::Job { id, job, .. } => match machine.outcome.take() {
                Some(result) => Some(ExecutorReport::Job { job: *id, result }),
                None => {
                    machine.outcome = Some(self.perform(task, job, &mut machine));
                    self.move_parent(task, &machine);
                    None
                }
            },
            Activity::Run(run) => self
                .supervise(task, run, &mut machine)
                .map(|update| ExecutorReport::Run { run: run.id, update }),
            Activity::Idle => None,
        };
        self.machines.insert(task.id, machine);
        if let Some(observation) = observation {
            self.observe(task.id, observation);
        }
    }

    /// A landing on a parent's branch is new work in the parent's worktree.
    fn move_parent(&mut self, task: &Task, machine: &Machine) {
        let has_moved = matches!(&machine.outcome, Some(Ok(JobOutcome::Land(landing, _))) if landing.moved.contains(&true));
        if let Some(parent) =
            self.world.parent(task).filter(|_| has_moved && task.lands_on_parent())
        {
            self.works += 1;
            self.machines.get_mut(&parent.id).unwrap().files.as_mut().unwrap().0 = self.works;
        }
    }

    fn perform(&mut self, task: &Task, job: &Job, machine: &mut Machine) -> JobResult<JobOutcome> {
        if self.fault(25) {
            machine.files.take_if(|_| *job == Job::Make);
            return Err(JobError::Failed("git failed".into()));
        }
        job.clone().run(&mut Git { sim: self, task, machine })
    }
}

/// Runs one job of one task.
pub(crate) struct Git<'a> {
    pub(crate) sim: &'a mut Sim,
    pub(crate) task: &'a Task,
    pub(crate) machine: &'a mut Machine,
}

impl Git<'_> {
    pub(crate) fn for_each_repo<T: Clone>(&self, value: T) -> Vec<T> {
        vec![value; repos(self.task).len()]
    }

    pub(crate) fn must_be_unedited(&self) -> JobResult<()> {
        if self.machine.is_edited(self.task) { Err(JobError::Edited) } else { Ok(()) }
    }

    pub(crate) fn maybe_fill_disk(&mut self) -> JobResult<()> {
        if self.sim.fault(8) {
            Err(LandingObstacle::Busy("a full disk".into()).into())
        } else {
            Ok(())
        }
    }

    fn own_files(&self) -> Files {
        files_of(&self.task.heads()[0])
    }

    fn made(&self) -> JobResult<CreatedWorkspace> {
        Ok(CreatedWorkspace { copied: self.for_each_repo(Vec::new()), is_set_up: false })
    }
}

impl WorkspaceJobs for Git<'_> {
    fn resolve(&mut self, taken_ports: Vec<u16>) -> JobResult<Box<WorkspacePlan>> {
        self.maybe_fill_disk()?;
        let task = self.task;
        let stacked = task.stack_base.as_ref().map(|commits| commits[0].clone());
        let head = stacked.unwrap_or(commit((0, self.sim.bases)));
        Ok(Box::new(WorkspacePlan {
            spec: Arc::clone(&task.spec),
            settings: TaskSettings::clone(&task.settings),
            flow: Arc::clone(&task.flow),
            dir: "/w".into(),
            branch: "branch".into(),
            port: (1..).find(|port| !taken_ports.contains(port)).unwrap(),
            trees: self.for_each_repo(WorktreeRecord::new("/w".into(), head.clone(), head)),
        }))
    }

    fn make(&mut self) -> JobResult<CreatedWorkspace> {
        self.machine.files = self.machine.files.or(Some(self.own_files()));
        self.made()
    }

    fn save(&mut self) -> JobResult<Vec<String>> {
        self.machine.saved = self.machine.files;
        Ok(self.for_each_repo("ref".into()))
    }

    fn remove(&mut self) -> JobResult<()> {
        let is_safe = |files: Files| {
            files.0 == files_of(&self.task.base_commits()[0]).0 || Some(files) == self.machine.saved
        };
        assert!(self.machine.files.is_none_or(is_safe), "work was removed unsaved");
        self.machine.files = None;
        Ok(())
    }

    fn restore(&mut self) -> JobResult<CreatedWorkspace> {
        self.machine.files = self.machine.files.or(self.machine.saved).or(Some(self.own_files()));
        self.made()
    }
}

impl SetupJobs for Git<'_> {
    fn copy_snapshot(&mut self) -> JobResult<SnapshotCopyOutcome> {
        self.maybe_fill_disk()?;
        assert!(!self.machine.has_had_agent, "a snapshot is copied over an agent's work");
        let copies = [
            SnapshotCopyOutcome::Nothing,
            SnapshotCopyOutcome::Partial,
            SnapshotCopyOutcome::Complete,
        ];
        Ok(copies[self.sim.rng.usize(..3)])
    }

    fn remove_copy(&mut self) -> JobResult<()> {
        Ok(())
    }

    fn record_setup(&mut self) -> JobResult<()> {
        assert!(!self.machine.has_had_agent, "an agent's work is taken for the setup's");
        Ok(())
    }

    fn take_snapshot(&mut self) -> JobResult<()> {
        assert!(!self.task.has_changes(), "a snapshot holds a task's work");
        self.record_setup()
    }

    fn compare_manifests(&mut self) -> JobResult<Option<Vec<Script>>> {
        let is_current =
            matches!(self.task.setup(), Some(SetupState::Done { .. })) && self.sim.rng.u32(..3) > 0;
        Ok((!is_current).then(|| self.task.settings.setup.clone()))
    }

    fn inspect_setup(&mut self) -> JobResult<bool> {
        Ok(self.machine.is_edited(self.task))
    }
}

impl WorktreeJobs for Git<'_> {
    fn commit(&mut self) -> JobResult<Result<Vec<CommitResult>, CommitProblem>> {
        if self.sim.fault(10) {
            return Ok(Err(CommitProblem::HookRefused { hook: None, output: "no".into() }));
        }
        let head = commit(self.machine.files.unwrap());
        let base_commit = self.task.base_commits().remove(0);
        let files =
            Vec::from_iter((files_of(&head).0 != files_of(&base_commit).0).then(String::new));
        let stashed = Vec::from_iter(self.sim.fault(30).then(String::new));
        let result = CommitResult {
            base_commit,
            head,
            files,
            left_out: Vec::new(),
            stashed,
            own_message: None,
        };
        Ok(Ok(self.for_each_repo(result)))
    }

    fn verify(&mut self) -> JobResult<()> {
        self.must_be_unedited()
    }

    fn compare(&mut self) -> JobResult<Vec<Option<MergeWithBase>>> {
        self.must_be_unedited()?;
        let Git { sim, task, machine } = self;
        let (work, bases) = machine.files.unwrap();
        let was = task.base_commits().remove(0);
        let (base, has_moved) = match &task.stack_base {
            Some(stack_base) => (stack_base[0].clone(), stack_base[0] != was),
            None => {
                let is_behind = repos(task).iter().any(|repo| bases[*repo] != sim.bases[*repo]);
                let lands = task.settings.land != LandMethod::None
                    && task.pulls().all(|pull| pull.update.is_some());
                (commit((0, sim.bases)), lands && (is_behind || files_of(&was).0 > 0))
            }
        };
        let merged = (!sim.fault(6)).then(|| commit((work, files_of(&base).1)));
        Ok(self.for_each_repo(has_moved.then_some(MergeWithBase { base, merged })))
    }

    fn catch_up(&mut self, plans: Vec<Option<MergeWithBase>>) -> JobResult<Conflicts> {
        let MergeWithBase { base, merged } = plans[0].as_ref().unwrap();
        let in_conflict = (self.machine.files.unwrap().0, files_of(base).1);
        self.machine.files = Some(merged.as_ref().map_or(in_conflict, files_of));
        Ok(Conflicts::default())
    }

    fn adopt_attempt(&mut self, _: TaskId, plans: Vec<Option<MergeWithBase>>) -> JobResult<()> {
        self.catch_up(plans).map(|_| ())
    }

    fn inspect(&mut self, _: RunId) -> JobResult<ReadOnlyViolations> {
        let changed = Vec::from_iter(self.machine.is_edited(self.task).then(|| "file".into()));
        Ok(ReadOnlyViolations { changed, ..ReadOnlyViolations::default() })
    }

    fn reset(&mut self) -> JobResult<Vec<String>> {
        self.machine.files = Some(self.own_files());
        Ok(Vec::new())
    }
}

impl PromptJobs for Git<'_> {
    fn compose(&mut self, _: usize) -> JobResult<String> {
        Ok("prompt".into())
    }

    fn fork(&mut self, _: usize) -> JobResult<ForkPromptAndTokens> {
        let tokens = [(); 2].map(|()| RandomId(self.sim.rng.u64(..).to_string())).into();
        Ok(ForkPromptAndTokens { prompt: "prompt".into(), tokens })
    }

    fn summarise(&mut self) -> JobResult<PromptWithChanges> {
        Ok(PromptWithChanges::default())
    }
}
