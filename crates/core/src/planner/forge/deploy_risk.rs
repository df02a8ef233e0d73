//! Asking before a merge that may deploy or publish.

use std::sync::Arc;

use crate::ask::{AskCause, Choice};
use crate::forge::{DeployWorkflow, MergeMethod};
use crate::permission_grant::Grant;
use crate::planner::asks;
use crate::planner::event_recorder::PlanEventRecorder;
use crate::task::Task;
use crate::text;
use crate::world::World;

pub(super) fn ask(task: &mut Task, log: &mut PlanEventRecorder, deployments: Vec<DeployWorkflow>) {
    let names: Vec<String> = deployments.iter().map(|found| format!("`{}`", found.name)).collect();
    let question = format!(
        "A merge into {} may deploy or publish, through {}. Merge anyway?",
        task.bases(),
        text::listing(&names)
    );
    let reasons = deployments.iter().map(|DeployWorkflow { grant, name, why }| {
        format!("{name}, in {}: it {why}.", grant.repo.display())
    });
    let detail = format!(
        "{}\n`trust` lets every task merge there, until that workflow changes. `deny` leaves this \
         merge to the team.",
        text::join(reasons, "\n")
    );
    let grants = deployments.into_iter().map(|deployment| deployment.grant).collect();
    asks::open_uncut(task, log, AskCause::MayDeploy(grants), question, Some(detail));
}

/// An answer for one task holds for the others.
pub(crate) fn is_obsolete(task: &Task, world: &World, grants: &[Grant]) -> bool {
    task.settings.pull.merge.is_none() || grants.iter().all(|grant| world.grants.contains(grant))
}

pub(crate) fn answer(task: &mut Task, world: &mut World, grants: &[Grant], choice: Choice) {
    if choice == Choice::Trust {
        Arc::make_mut(&mut world.grants).extend(grants.iter().cloned());
    } else {
        // As a flag, it also outlasts an edit.
        Arc::make_mut(&mut task.spec).flags.merge = Some(MergeMethod::Never);
        Arc::make_mut(&mut task.settings).pull.merge = None;
    }
}
