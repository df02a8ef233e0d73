//! A forge and its team, reduced to one pull request for each task.

use inspan_core::forge::*;
use inspan_core::job::*;
use inspan_core::permission_grant::*;
use inspan_core::planner_input::*;
use inspan_core::*;

use crate::Sim;
use crate::executor::Git;
use crate::machine::{Machine, commit, files_of, repos};

/// The truth about a task's newest pull request.
pub(crate) struct ForgePull {
    number: u64,
    observed: PullRequestSnapshot,
    /// Whether its head is not the task's own.
    is_overtaken: bool,
}

fn feedback(id: u32) -> FailedCheckOrComment {
    FailedCheckOrComment { id: id.to_string(), source: "ci".to_owned(), text: String::new() }
}

impl ForgePull {
    fn at(number: u64, head: CommitId) -> Self {
        let mut observed = PullRequestSnapshot::new(head, commit((0, [0; 2])), Mergeability::Clean);
        observed.pending.push("ci".to_owned());
        Self { number, observed, is_overtaken: false }
    }
}

impl Machine {
    fn merge(&mut self, task: &Task) {
        let observed = &mut self.pull.as_mut().unwrap().observed;
        observed.state = PullState::Merged(None);
        repos(task)
            .into_iter()
            .for_each(|repo| self.landings[repo].push(files_of(&observed.head).0));
    }
}

impl ForgeJobs for Git<'_> {
    fn publish(&mut self) -> JobResult<PushResult> {
        self.must_be_unedited()?;
        let Git { sim, task, machine } = self;
        machine.assert_has_evidence(task, None);
        let head = task.heads().remove(0);
        let known = task.pulls().next().is_some();
        let is_left = |pull: &ForgePull| task.forge.former_pulls.contains(&pull.number.to_string());
        match machine.pull.as_mut().filter(|pull| !is_left(pull)) {
            Some(pull) if pull.is_overtaken && known => return Ok(PushResult::RemoteMoved(0)),
            Some(pull) if pull.observed.state != PullState::Open || pull.observed.head == head => {}
            Some(pull) => *pull = ForgePull::at(pull.number, head),
            None => machine.pull = Some(ForgePull::at(sim.rng.u64(..), head)),
        }
        let found = machine.pull.as_ref().map(|pull| (pull.number, pull.number.to_string()));
        let others = task.trees().skip(1).map(|_| None);
        Ok(PushResult::Pushed([found].into_iter().chain(others).collect()))
    }

    fn merge_remote(&mut self, _: usize) -> JobResult<RemoteBranchMergeResult> {
        let pull = self.machine.pull.as_mut().unwrap();
        pull.is_overtaken = false;
        self.machine.files = Some(files_of(&pull.observed.head));
        Ok(RemoteBranchMergeResult { theirs: pull.observed.head.clone(), conflicts: Vec::new() })
    }

    fn merge(&mut self, _: usize) -> JobResult<MergeResult> {
        let Git { sim, task, machine } = self;
        let head = task.heads().remove(0);
        assert!(task.settings.pull.merge.is_some() && task.pulls().all(|pull| pull.pushed == head));
        let repo = task.spec.repos[0].path.clone();
        let grant = Grant { repo, kind: GrantKind::Deploy, text: "ship".into() };
        if !sim.world.grants.contains(&grant) {
            let deployment = DeployWorkflow { grant, name: "ship".into(), why: "deploys".into() };
            return Ok(MergeResult::MayDeploy(vec![deployment]));
        }
        if sim.fault(4) {
            return Ok(MergeResult::Refused("protected".into()));
        }
        let mut observed = machine.pull.as_ref().unwrap().observed.clone();
        observed
            .comments
            .retain(|comment| task.pulls().all(|pull| !pull.handled.contains(&comment.id)));
        if observed.is_green(&head) {
            machine.merge(task);
            observed.state = PullState::Merged(None);
        }
        Ok(MergeResult::Seen(Box::new(observed)))
    }
}

impl Sim {
    /// Something happens on the forge, and is seen. Once faults have stopped, each change but a
    /// task's first is whatever lets the task end.
    pub(crate) fn change_forge(&mut self, id: TaskId) {
        let task = self.world.tasks[&id].clone();
        let roll = self.rng.u32(..16);
        let machine = self.machines.get_mut(&id).unwrap();
        if !task.forge.closed.is_empty() && roll < 12 {
            machine.pull.as_mut().unwrap().observed.state = PullState::Open;
            self.feed(PlannerInput::Command(Command::PullsReopened(id)));
            return;
        }
        let Some(pull) = machine.pull.as_mut().filter(|_| task.open_pulls().next().is_some())
        else {
            return;
        };
        self.works += 1;
        let observed = &mut pull.observed;
        let is_left_to_team = task.settings.pull.merge.is_none();
        machine.forge_changes += 1;
        match if self.has_faults || machine.forge_changes == 1 { roll } else { 15 } {
            _ if observed.state != PullState::Open => {}
            0..3 => {
                observed.pending.clear();
                observed.failed = vec![feedback(self.works)];
            }
            3..5 => observed.comments.push(feedback(self.works)),
            6..8 => {
                let head = commit((self.works, files_of(&observed.head).1));
                *pull = ForgePull { is_overtaken: true, ..ForgePull::at(pull.number, head) };
            }
            8 => observed.mergeability = Mergeability::Conflicts,
            5 | 9 => observed.state = PullState::Closed,
            10 => machine.merge(&task),
            11 => {
                observed.pending.clear();
                observed.inconclusive = vec!["ci (cancelled)".to_owned()];
            }
            _ if !observed.passed.is_empty() && observed.failed.is_empty() && is_left_to_team => {
                machine.merge(&task)
            }
            _ => {
                observed.passed = vec!["ci".to_owned()];
                observed.mergeability = Mergeability::Clean;
                observed.pending.clear();
                observed.inconclusive.clear();
                observed.failed.clear();
            }
        }
        let pull = machine.pull.as_ref().unwrap();
        let update = ForgeUpdate::Pull {
            url: pull.number.to_string(),
            observed: Box::new(pull.observed.clone()),
        };
        self.feed(PlannerInput::Observation(id, ExecutorReport::Forge(update)));
    }
}
