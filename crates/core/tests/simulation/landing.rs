//! Landings, reduced to what the invariants are about.

use inspan_core::job::*;
use inspan_core::landing::*;
use inspan_core::task::*;
use inspan_core::*;

use crate::executor::Git;
use crate::machine::{commit, files_of, repos};

impl LandingJobs for Git<'_> {
    fn stage(&mut self) -> JobResult<Vec<Option<BaseBranchUpdate>>> {
        self.must_be_unedited()?;
        let repos = repos(self.task);
        let (work, bases) = self.machine.files.unwrap();
        let head = self.task.heads().remove(0);
        if let Some(obstacle) = self.obstacle(&repos, bases) {
            return Err(obstacle.into());
        }
        let landing = |repo: &usize| {
            let is_new = self.machine.landings[*repo].last() != Some(&work);
            is_new.then(|| BaseBranchUpdate { from: head.clone(), to: head.clone() })
        };
        Ok(repos.iter().map(landing).collect())
    }

    fn assemble(&mut self, tasks: Vec<TaskId>) -> JobResult<BuiltBatch> {
        let sim = &mut *self.sim;
        let (fits, left_out): (Vec<TaskId>, _) = tasks.iter().partition(|_| !sim.fault(10));
        let member = |task: TaskId| {
            sim.works += 1;
            let landing = BaseBranchUpdate {
                from: commit((0, sim.bases)),
                to: commit((sim.works, sim.bases)),
            };
            BatchMember { task, inputs: sim.world.tasks[&task].landing_inputs(), landing }
        };
        Ok(BuiltBatch { members: fits.into_iter().map(member).collect(), left_out })
    }

    fn confirm(&mut self) -> JobResult<Vec<TaskId>> {
        let is_edited = |id: &TaskId| {
            self.sim.machines.get(id).unwrap_or(self.machine).is_edited(&self.sim.world.tasks[id])
        };
        Ok(self.task.batch.iter().flat_map(|batch| batch.tasks()).filter(is_edited).collect())
    }

    fn land(&mut self, moves: Vec<Option<BaseBranchUpdate>>) -> JobResult<LandingResult> {
        Ok(match &self.task.batch {
            Some(batch) => self.land_batch(batch),
            None => self.land_alone(&moves),
        })
    }

    fn find_landing(&mut self) -> JobResult<Vec<Option<BaseBranchUpdate>>> {
        Ok(self.for_each_repo(None))
    }
}

impl Git<'_> {
    /// `bases` are the tips that the landing was built on.
    fn obstacle(&mut self, repos: &[usize], bases: [u32; 2]) -> Option<LandingObstacle> {
        let sim = &mut *self.sim;
        match sim.rng.u32(..12) {
            _ if repos.iter().any(|repo| bases[*repo] != sim.bases[*repo]) => {
                Some(LandingObstacle::BaseMoved)
            }
            0 if sim.has_faults => Some(LandingObstacle::Busy("a rebase".into())),
            1 if sim.has_faults => Some(LandingObstacle::Blocked("an edit".into())),
            _ => None,
        }
    }

    fn land_batch(&mut self, batch: &LandingBatch) -> LandingResult {
        let repo = repos(self.task)[0];
        let BaseBranchUpdate { from, to } = batch.landing().unwrap();
        if !self.machine.moved.contains(&(repo, to.clone())) {
            if let Some(obstacle) = self.obstacle(&[repo], files_of(&from).1) {
                return LandingResult { moved: Vec::new(), obstacle: Some(obstacle) };
            }
            for BatchMember { task, inputs, .. } in &batch.members {
                let theirs = self.sim.machines.get_mut(task).unwrap_or(self.machine);
                let (work, _) = files_of(&inputs.heads[0]);
                assert!(theirs.may_land(repo, work), "it landed twice");
                let lifecycle = &self.sim.world.tasks[task].lifecycle;
                assert_eq!(*lifecycle, Lifecycle::Active, "a held task landed");
                theirs.landings[repo].push(work);
            }
            self.machine.moved.insert((repo, to));
            self.sim.bases[repo] += 1;
        }
        LandingResult { moved: vec![true], obstacle: None }
    }

    fn land_alone(&mut self, moves: &[Option<BaseBranchUpdate>]) -> LandingResult {
        let repos = repos(self.task);
        let mut moved = Vec::new();
        for (repo, landing) in repos.iter().copied().zip(moves) {
            if let Some(landing) = landing
                && !self.machine.moved.contains(&(repo, landing.to.clone()))
            {
                let files = self.machine.files.expect("it lands from no workspace");
                if let Some(obstacle) = self.obstacle(&[repo], files.1) {
                    return LandingResult { moved, obstacle: Some(obstacle) };
                }
                assert_eq!(landing.to, commit(files), "what lands is not what was recorded");
                // More of the work can follow only if a landing on several bases was stopped half way.
                assert!(self.machine.may_land(repo, files.0) || repos.len() > 1, "it landed twice");
                self.machine.landings[repo].push(files.0);
                self.machine.moved.insert((repo, landing.to.clone()));
                self.sim.bases[repo] += 1;
            }
            moved.push(landing.is_some());
        }
        LandingResult { moved, obstacle: None }
    }
}
