//! A task's bases, and its landing on them.

use super::Task;
use crate::flow::StepKind;
use crate::job::Job;
use crate::landing::{LandingInputs, MergeQueueStatus};

impl Task {
    /// The names of the bases, for a sentence.
    pub fn bases(&self) -> String {
        let mut bases: Vec<&str> = Vec::new();
        for repo in &self.spec.repos {
            if !bases.contains(&repo.base.as_str()) {
                bases.push(&repo.base);
            }
        }
        bases.join(", ")
    }

    pub fn has_landed(&self) -> bool {
        self.trees().any(|tree| tree.landed.is_some())
    }

    /// Whether a landing is recorded and not yet complete.
    pub fn is_landing(&self) -> bool {
        let mut jobs = self.job().into_iter().chain(&self.unfinished);
        matches!(self.queue, MergeQueueStatus::CarriedBy(_))
            || jobs.any(|job| matches!(job, Job::Land { .. } | Job::Merge { .. }))
    }

    pub(crate) fn is_at_land_step(&self) -> bool {
        self.current_step().is_some_and(|step| step.kind == StepKind::Land)
    }

    pub(crate) fn shares_queue_with(&self, other: &Task) -> bool {
        self.spec.repos == other.spec.repos
    }

    pub fn landing_inputs(&self) -> LandingInputs {
        LandingInputs {
            heads: self.heads(),
            title: self.commit_text().whole(),
            land: self.settings.land,
        }
    }
}
