//! Git, reduced to what the invariants are about.

use std::sync::Arc;

use inspan_core::*;

use crate::Sim;
use crate::machine::{Host, Machine, commit, files_of, repos};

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
                Some(outcome) => Some(Observation::Job { job: *id, outcome }),
                None => {
                    machine.outcome = Some(self.perform(task, job, &mut machine));
                    self.move_parent(task, &machine);
                    None
                }
            },
            Activity::Run(run) => self
                .supervise(task, run, &mut machine)
                .map(|news| Observation::Run { run: run.id, news }),
            Activity::Idle => None,
        };
        self.machines.insert(task.id, machine);
        if let Some(observation) = observation {
            self.observe(task.id, observation);
        }
    }

    /// A landing on a parent's branch is new work in the parent's worktree.
    fn move_parent(&mut self, task: &Task, machine: &Machine) {
        let has_moved = matches!(&machine.outcome, Some(Outcome::Landed { moved, .. }) if moved.contains(&true));
        if let Some(parent) =
            self.world.parent(task).filter(|_| has_moved && task.lands_on_parent())
        {
            self.works += 1;
            self.machines.get_mut(&parent.id).unwrap().files.as_mut().unwrap().0 = self.works;
        }
    }

    fn perform(&mut self, task: &Task, job: &Job, machine: &mut Machine) -> Outcome {
        let repos = repos(task);
        let is_edited = |machine: &Machine| machine.is_edited(task);
        let nothing_copied = Outcome::Made(vec![Vec::new(); repos.len()]);
        if self.fault(25) {
            machine.files.take_if(|_| *job == Job::Make);
            return Outcome::Failed("git failed".into());
        }
        match job {
            Job::Resolve { .. } | Job::CopySnapshot if self.fault(8) => {
                Outcome::Obstructed(Obstacle::Busy("a full disk".into()))
            }
            Job::Resolve { taken_ports } => {
                let head = task
                    .stack_base
                    .as_ref()
                    .map_or(commit((0, self.bases)), |commits| commits[0].clone());
                let tree = WorktreeRecord::new("/w".into(), head.clone(), head);
                Outcome::Resolved(Box::new(WorkspacePlan {
                    spec: Arc::clone(&task.spec),
                    settings: Settings::clone(&task.settings),
                    flow: Arc::clone(&task.flow),
                    dir: "/w".into(),
                    branch: "branch".into(),
                    port: (1..).find(|port| !taken_ports.contains(port)).unwrap(),
                    trees: vec![tree; repos.len()],
                }))
            }
            Job::Make => {
                machine.files.get_or_insert(files_of(&task.heads()[0]));
                nothing_copied
            }
            Job::CopySnapshot => {
                assert!(!machine.has_had_agent, "a snapshot is copied over an agent's work");
                let copied = [SnapshotCopy::Nothing, SnapshotCopy::Partial, SnapshotCopy::Complete]
                    [self.rng.usize(..3)];
                Outcome::SnapshotCopied(copied)
            }
            Job::RemoveCopy => Outcome::SnapshotCopied(SnapshotCopy::Nothing),
            Job::TakeSnapshot => {
                assert!(
                    !machine.has_had_agent && !task.has_changes(),
                    "a snapshot holds a task's work"
                );
                Outcome::SetUp
            }
            Job::RecordSetup => {
                assert!(!machine.has_had_agent, "an agent's work is taken for the setup's");
                Outcome::SetUp
            }
            Job::CompareManifests => {
                if matches!(task.setup(), Some(Setup::Done { .. })) && self.rng.u32(..3) > 0 {
                    return Outcome::SetUp;
                }
                Outcome::SetupOutdated(task.settings.setup.clone())
            }
            Job::InspectSetup if is_edited(machine) => Outcome::Edited,
            Job::InspectSetup => Outcome::SetUp,
            Job::Commit if self.fault(10) => {
                Outcome::Unfinished(CommitProblem::HookRefused { hook: None, output: "no".into() })
            }
            Job::Commit => {
                assert!(
                    machine.checked_out.is_none(),
                    "it commits to a commit that is not its own"
                );
                let head = commit(machine.files.unwrap());
                let base_commit = task.base_commits().remove(0);
                let files = Vec::from_iter(
                    (files_of(&head).0 != files_of(&base_commit).0).then(String::new),
                );
                let stashed = Vec::from_iter(self.fault(30).then(String::new));
                Outcome::Committed(vec![
                    CommitResult {
                        base_commit,
                        head,
                        files,
                        left_out: Vec::new(),
                        stashed
                    };
                    repos.len()
                ])
            }
            Job::Compare | Job::Verify | Job::Stage | Job::Publish if is_edited(machine) => {
                Outcome::Edited
            }
            Job::CheckOutSpeculative if machine.checked_out.is_none() && is_edited(machine) => {
                Outcome::Edited
            }
            Job::Verify => Outcome::Compared(Vec::new()),
            Job::Compare => {
                let (work, bases) = machine.files.unwrap();
                let was = task.base_commits().remove(0);
                let (base, has_moved) = match &task.stack_base {
                    Some(stack_base) => (stack_base[0].clone(), stack_base[0] != was),
                    None => {
                        let is_behind = repos.iter().any(|repo| bases[*repo] != self.bases[*repo]);
                        let lands = task.settings.land != LandMethod::None
                            && task.pulls().all(|pull| pull.update.is_some());
                        (commit((0, self.bases)), lands && (is_behind || files_of(&was).0 > 0))
                    }
                };
                let merged = (!self.fault(6)).then(|| commit((work, files_of(&base).1)));
                Outcome::Compared(vec![has_moved.then_some(CatchUp { base, merged }); repos.len()])
            }
            Job::CatchUp(plans) | Job::AdoptAttempt { plans, .. } => {
                let CatchUp { base, merged } = plans[0].as_ref().unwrap();
                let in_conflict = (machine.files.unwrap().0, files_of(base).1);
                machine.files = Some(merged.as_ref().map_or(in_conflict, files_of));
                Outcome::CaughtUp { conflicts: Vec::new(), unmarked: Vec::new() }
            }
            Job::Inspect(_) => Outcome::Inspected {
                changed: is_edited(machine).then(|| "file".into()).into_iter().collect(),
                untracked: Vec::new(),
                aside: "/aside".into(),
            },
            Job::Compose { .. } => Outcome::Composed("prompt".into()),
            Job::Fork { .. } => {
                let tokens = [(); 2].map(|()| Token(self.rng.u64(..).to_string())).into();
                Outcome::Forked { prompt: "prompt".into(), tokens }
            }
            Job::CheckOutSpeculative => {
                machine.checked_out =
                    Some(task.speculative_check.as_ref().unwrap().commits[0].clone());
                Outcome::CheckedOut
            }
            Job::Reset => {
                machine.files = Some(files_of(&task.heads()[0]));
                machine.checked_out = None;
                Outcome::Reset(Vec::new())
            }
            Job::Assemble(ids) => self.assemble(ids),
            Job::Confirm => {
                let batch = task
                    .speculative_check
                    .iter()
                    .flat_map(SpeculativeCheck::batch)
                    .map(|entry| entry.task);
                let is_edited = |id: &TaskId| {
                    self.machines.get(id).unwrap_or(machine).is_edited(&self.world.tasks[id])
                };
                Outcome::Confirmed(batch.filter(is_edited).collect())
            }
            Job::Land(_) if task.speculative_check.is_some() => self.land_batch(task, machine),
            Job::Stage => {
                let (work, bases) = machine.files.unwrap();
                let head = task.heads().remove(0);
                if let Some(obstacle) = self.obstacle(&repos, bases) {
                    return Outcome::Obstructed(obstacle);
                }
                let landing = |repo: &usize| {
                    let is_new = machine.landings[*repo].last() != Some(&work);
                    is_new.then(|| BaseMove { from: head.clone(), to: head.clone() })
                };
                Outcome::Staged(repos.iter().map(landing).collect())
            }
            Job::Land(moves) => self.land(&repos, moves, machine),
            Job::Publish => self.publish(task, machine),
            Job::MergeRemote(_) => Self::merge_remote(machine),
            Job::Merge(_) => self.merge(task, machine),
            Job::FindLanding => Outcome::FoundLanding(vec![None; repos.len()]),
            Job::Summarise => Outcome::Summarised { prompt: String::new(), changes: String::new() },
            Job::Save => {
                machine.saved = machine.files;
                Outcome::Saved(vec![Some("ref".into()); repos.len()])
            }
            Job::Remove => {
                let files = machine.files.take();
                assert!(
                    files.is_none_or(|files| files.0 == files_of(&task.base_commits()[0]).0
                        || Some(files) == machine.saved),
                    "work was removed unsaved"
                );
                Outcome::Removed
            }
            Job::Restore => {
                machine.files =
                    machine.files.or(machine.saved).or(Some(files_of(&task.heads()[0])));
                nothing_copied
            }
        }
    }

    /// `bases` are the tips that the landing was built on.
    fn obstacle(&mut self, repos: &[usize], bases: [u32; 2]) -> Option<Obstacle> {
        match self.rng.u32(..12) {
            _ if repos.iter().any(|repo| bases[*repo] != self.bases[*repo]) => {
                Some(Obstacle::BaseMoved)
            }
            0 if self.has_faults => Some(Obstacle::Busy("a rebase".into())),
            1 if self.has_faults => Some(Obstacle::Blocked("an edit".into())),
            _ => None,
        }
    }

    fn assemble(&mut self, ids: &[TaskId]) -> Outcome {
        let (fits, misfits): (Vec<TaskId>, _) = ids.iter().partition(|_| !self.fault(10));
        let entry = |task: TaskId| {
            self.works += 1;
            let landing =
                BaseMove { from: commit((0, self.bases)), to: commit((self.works, self.bases)) };
            BatchMember { task, inputs: self.world.tasks[&task].landing_inputs(), landing }
        };
        Outcome::Assembled { batch: fits.into_iter().map(entry).collect(), misfits }
    }

    fn land_batch(&mut self, task: &Task, machine: &mut Machine) -> Outcome {
        let trial = task.speculative_check.as_ref().unwrap();
        let repo = repos(task)[0];
        let BaseMove { from, to } = trial.landing().unwrap();
        if !machine.moved.contains(&(repo, to.clone())) {
            if let Some(obstacle) = self.obstacle(&[repo], files_of(&from).1) {
                return Outcome::Landed { moved: Vec::new(), obstacle: Some(obstacle) };
            }
            for BatchMember { task, inputs, .. } in trial.batch() {
                let theirs = self.machines.get_mut(task).unwrap_or(machine);
                assert!(theirs.may_land(repo, files_of(&inputs.heads[0]).0), "it landed twice");
                assert_eq!(
                    self.world.tasks[task].lifecycle,
                    Lifecycle::Active,
                    "a held task landed"
                );
                theirs.landings[repo].push(files_of(&inputs.heads[0]).0);
            }
            machine.moved.insert((repo, to));
            self.bases[repo] += 1;
        }
        Outcome::Landed { moved: vec![true], obstacle: None }
    }

    fn land(
        &mut self,
        repos: &[usize],
        moves: &[Option<BaseMove>],
        machine: &mut Machine,
    ) -> Outcome {
        let mut moved = Vec::new();
        for (repo, landing) in repos.iter().zip(moves) {
            if let Some(landing) = landing
                .as_ref()
                .filter(|landing| !machine.moved.contains(&(*repo, landing.to.clone())))
            {
                if let Some(obstacle) = self.obstacle(&[*repo], machine.files.unwrap().1) {
                    return Outcome::Landed { moved, obstacle: Some(obstacle) };
                }
                let files = machine.files.expect("it lands from no workspace");
                assert_eq!(landing.to, commit(files), "what lands is not what was recorded");
                // More of the work can follow only if a landing on several bases was stopped half way.
                assert!(machine.may_land(*repo, files.0) || repos.len() > 1, "it landed twice");
                machine.landings[*repo].push(files.0);
                machine.moved.insert((*repo, landing.to.clone()));
                self.bases[*repo] += 1;
            }
            moved.push(landing.is_some());
        }
        Outcome::Landed { moved, obstacle: None }
    }
}
