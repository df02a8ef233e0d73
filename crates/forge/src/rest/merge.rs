//! Merging exactly one head, within the forge's own rules.

use inspan_core::{MergeMethod, MergeResult, Mergeability, PullRequest};

use super::{Repo, pulls};
use crate::error::{ForgeError, Result};

pub(super) fn merge(
    repo: &Repo,
    pull: &PullRequest,
    base: &str,
    method: MergeMethod,
) -> Result<MergeResult> {
    // The decision to merge may rest on an old reading.
    let observed = pulls::read(repo, pull, base)?;
    let has_lost_checks = !pull.checks.is_empty() && observed.passed.is_empty();
    if !observed.is_green(&pull.pushed) || has_lost_checks {
        return Ok(MergeResult::Seen(Box::new(observed)));
    }
    if let Some(queued) = repo.dialect.enqueue(repo, pull)? {
        return Ok(queued);
    }
    match observed.mergeability {
        Mergeability::Behind => Ok(MergeResult::Behind),
        // Not even tried, because an administrator's token would bypass the protection.
        Mergeability::Blocked => {
            Ok(MergeResult::Refused("the base's protection is not met".to_owned()))
        }
        _ => match repo.dialect.merge(repo, pull, method) {
            Ok(()) => Ok(MergeResult::Seen(Box::new(pulls::read(repo, pull, base)?))),
            Err(error) => classify_merge_error(error),
        },
    }
}

/// Turns a refusal to merge into its outcome, and passes any other error on.
pub(crate) fn classify_merge_error(error: ForgeError) -> Result<MergeResult> {
    if error.mentions("is behind the base") {
        return Ok(MergeResult::Behind);
    }
    // Gitea's wording, and GitHub's.
    let forbids_method = error.mentions("allowed merge style") || error.mentions("are not allowed");
    match error.status() {
        Some(405) if forbids_method => Ok(MergeResult::Impossible(error.to_string())),
        Some(405 | 409 | 422) => Ok(MergeResult::Refused(error.to_string())),
        _ => Err(error),
    }
}
