//! Finding, opening, reading and merging pull requests.

use inspan_core::CommitId;
use inspan_core::forge::{MergeResult, Mergeability, PullRequestSnapshot, PullState};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::{Repo, checks, comments};
use crate::error::{ForgeError, Result};
use crate::forge::{NewPull, TrackedPull};

#[derive(Deserialize)]
pub(crate) struct Pull {
    number: u64,
    html_url: String,
    state: String,
    merged_at: Option<String>,
    merge_commit_sha: Option<CommitId>,
    #[serde(default)]
    draft: bool,
    mergeable: Option<bool>,
    mergeable_state: Option<String>,
    head: Branch,
    base: Branch,
}

#[derive(Deserialize)]
struct Branch {
    #[serde(rename = "ref")]
    name: String,
    sha: CommitId,
    repo: Option<RepoId>,
}

#[derive(Deserialize)]
struct RepoId {
    id: u64,
}

impl Pull {
    pub(crate) fn head(&self) -> &CommitId {
        &self.head.sha
    }

    /// Whether GitHub says that some check has not passed.
    pub(crate) fn is_unstable(&self) -> bool {
        self.mergeable_state.as_deref() == Some("unstable")
    }

    /// `source` is the id of the repository that has the branch.
    fn matches(&self, wanted: &NewPull, source: u64) -> bool {
        wanted.is(&self.outcome(), &self.head.name, &self.head.sha, &self.html_url)
            && self.head.repo.as_ref().is_some_and(|repo| repo.id == source)
            && self.base.name == wanted.base
    }

    fn mergeability(&self) -> Mergeability {
        match (self.mergeable_state.as_deref(), self.mergeable) {
            (Some("dirty"), _) => Mergeability::Conflicts,
            (Some("behind"), _) => Mergeability::Behind,
            (Some("blocked"), _) => Mergeability::Blocked,
            (Some("unknown"), _) | (_, None) => Mergeability::Unknown,
            (_, Some(true)) => Mergeability::Clean,
            (_, Some(false)) => Mergeability::ConflictsOrPending,
        }
    }

    pub(super) fn outcome(&self) -> PullState {
        if self.merged_at.is_some() {
            PullState::Merged(self.merge_commit_sha.clone())
        } else if self.state == "closed" {
            PullState::Closed
        } else {
            PullState::Open
        }
    }
}

pub(super) fn get(repo: &Repo, number: u64) -> Result<Pull> {
    repo.api.get(&repo.route(format_args!("pulls/{number}")))
}

pub(super) fn find(repo: &Repo, wanted: &NewPull) -> Result<Option<(u64, String)>> {
    let source = repo.source()?;
    let pulls = repo.dialect.pulls_from(repo, source.owner(), wanted.branch)?;
    let matching = pulls.into_iter().filter(|pull| pull.matches(wanted, source.id));
    let found = matching.max_by_key(|pull| (pull.outcome() == PullState::Open, pull.number));
    Ok(found.map(|pull| (pull.number, pull.html_url)))
}

pub(super) fn open(repo: &Repo, new: &NewPull) -> Result<(u64, String)> {
    let fork = repo.fork.as_ref().map(|_| repo.source()).transpose()?;
    let owner = fork.as_ref().map(|fork| format!("{}:", fork.owner())).unwrap_or_default();
    let head = format!("{owner}{}", new.branch);
    let mut request = json!({"head": head, "base": new.base, "title": new.title, "body": new.body});
    repo.dialect.complete_new_pull(&mut request, new, fork.as_ref());
    match repo.write::<Pull>(Method::POST, "pulls", &request) {
        Ok(pull) => Ok((pull.number, pull.html_url)),
        // The forge's list was out of date. The next attempt will find the pull request in it.
        Err(error) if error.mentions("already exists") => {
            Err(ForgeError::Transient(error.to_string()))
        }
        Err(error) => Err(error),
    }
}

pub(super) fn read(repo: &Repo, known: TrackedPull) -> Result<PullRequestSnapshot> {
    let pull = get(repo, known.pull.number)?;
    let mut observed =
        PullRequestSnapshot::new(pull.head.sha.clone(), pull.base.sha.clone(), pull.mergeability());
    observed.state = pull.outcome();
    known.check_target(&pull.base.name, pull.draft, &mut observed);
    if observed.state == PullState::Open {
        checks::read(repo, &pull, known.pull, &mut observed)?;
        comments::read(repo, known, &mut observed)?;
    }
    Ok(observed)
}

/// Turns a refusal to merge into its outcome, and passes any other error on.
pub(crate) fn classify_merge_error(error: ForgeError) -> Result<MergeResult> {
    if error.mentions("is behind the base") {
        return Ok(MergeResult::Behind);
    }
    // Gitea's wording, and GitHub's.
    let forbids_method = error.mentions("allowed merge style") || error.mentions("are not allowed");
    match error.status() {
        Some(405) if forbids_method => Ok(MergeResult::WrongMethod(error.to_string())),
        Some(405) if error.mentions("not allowed to merge") => Ok(MergeResult::NotPermitted),
        // The pull request has just been read with the same token.
        Some(403 | 404) => Ok(MergeResult::NotPermitted),
        Some(405 | 409 | 422) => Ok(MergeResult::Refused(error.to_string())),
        _ => Err(error),
    }
}
