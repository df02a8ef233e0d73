//! The truth about one task's workspace and processes, which outlives any daemon.

use std::collections::BTreeSet;

use inspan_core::job::*;
use inspan_core::landing::*;
use inspan_core::run::*;
use inspan_core::task::*;
use inspan_core::workspace_script::*;
use inspan_core::*;

use crate::REPOS;
use crate::checks::{has_credential, has_weakened_tests};
use crate::forge::ForgePull;

/// The files of a workspace: which work is in them, and which tip of each base.
pub(crate) type Files = (u32, [u32; 2]);

#[derive(Default)]
pub(crate) struct Machine {
    /// `None` while there is no workspace.
    pub(crate) files: Option<Files>,
    /// Whether an agent has ever run in it.
    pub(crate) has_had_agent: bool,
    pub(crate) saved: Option<Files>,
    pub(crate) passed: BTreeSet<(CommitId, String)>,
    pub(crate) reviewed: BTreeSet<u32>,
    pub(crate) approved: BTreeSet<u32>,
    /// For each repository, the work of each landing.
    pub(crate) landings: [Vec<u32>; 2],
    /// A person has said that it is done as it is.
    pub(crate) is_waived: bool,
    /// Of a job whose effects have happened, until the daemon has stored it.
    pub(crate) outcome: Option<JobResult<JobOutcome>>,
    pub(crate) host: Option<Host>,
    pub(crate) pull: Option<ForgePull>,
    pub(crate) forge_changes: u32,
    /// The messages that belonged to a turn which finished.
    pub(crate) finished_with: BTreeSet<MessageId>,
    /// The bases that each recorded landing has moved.
    pub(crate) moved: BTreeSet<(usize, CommitId)>,
}

pub(crate) struct Host {
    pub(crate) run: RunId,
    pub(crate) journal: Vec<RunEvent>,
    pub(crate) taken: Vec<MessageId>,
    pub(crate) asking: Option<String>,
    pub(crate) is_alive: bool,
    pub(crate) rebooted: bool,
}

pub(crate) fn commit((work, [a, b]): Files) -> CommitId {
    CommitId(format!("{work} {a} {b}"))
}

pub(crate) fn files_of(commit: &CommitId) -> Files {
    let numbers: Vec<u32> = commit.0.split(' ').map(|number| number.parse().unwrap()).collect();
    (numbers[0], [numbers[1], numbers[2]])
}

pub(crate) fn repos(task: &Task) -> Vec<usize> {
    (0..REPOS.len()).filter(|repo| task.works_on(REPOS[*repo].as_ref())).collect()
}

impl Machine {
    pub(crate) fn forget_outcome(&mut self) {
        self.outcome = None;
    }

    pub(crate) fn reboot(&mut self) {
        if let Some(host) = &mut self.host {
            host.is_alive = false;
            host.rebooted = true;
        }
    }

    /// A task lands once, except that newer work may follow a pull request that was merged early.
    pub(crate) fn may_land(&self, repo: usize, work: u32) -> bool {
        let landed = &self.landings[repo];
        landed.is_empty() || self.pull.is_some() && !landed.contains(&work)
    }

    pub(crate) fn is_edited(&self, task: &Task) -> bool {
        task.heads()[0] != commit(self.files.unwrap())
    }

    /// `holder` is the machine in which the check of its batch ran, if it is in one.
    pub(crate) fn assert_has_evidence(
        &self,
        task: &Task,
        holder: Option<(&Machine, &LandingBatch)>,
    ) {
        assert!(!self.is_edited(task), "what lands is not what is there");
        let (machine, head) = holder.map_or((self, task.heads().remove(0)), |(machine, batch)| {
            (machine, batch.commits().remove(0))
        });
        let has_passed =
            |check: &Script| machine.passed.contains(&(head.clone(), check.command.clone()));
        assert!(task.settings.checks.iter().all(has_passed), "it lands unchecked");
        let work = self.files.unwrap().0;
        assert!(task.settings.auto_land || self.approved.contains(&work), "it lands unapproved");
        let needs_person = (has_weakened_tests(work) && !task.settings.checks.is_empty()
            || has_credential(work))
            && !task.lands_on_parent()
            || !task.spec.verify.is_empty();
        assert!(!needs_person || self.approved.contains(&work), "it lands unseen");
        let has_review = task.flow.steps.iter().any(|step| step.name == "review");
        assert!(!has_review || self.reviewed.contains(&work), "it lands unreviewed");
    }

    pub(crate) fn assert_ended_well(&self, task: &Task) {
        assert!(self.host.as_ref().is_none_or(|host| !host.is_alive), "a process is left");
        if task.lifecycle == Lifecycle::Done && !self.is_waived {
            let has_landed = repos(task).iter().all(|repo| !self.landings[*repo].is_empty());
            assert!(has_landed || task.settings.land == LandMethod::None, "done without landing");
            let is_delivered = task.inbox.receipts.iter().all(|receipt| receipt.delivery.is_some());
            assert!(is_delivered || task.lands_by_pull(), "task {} dropped a message", task.id);
        }
    }
}
