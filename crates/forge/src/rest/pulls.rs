//! Finding, opening and reading pull requests.

use inspan_core::{CommitId, Mergeability, PullObservation, PullRequest, PullState, text};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::{Repo, checks, comments};
use crate::error::{ForgeError, Result};
use crate::forge::NewPull;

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

#[derive(Deserialize, PartialEq)]
struct RepoId {
    id: u64,
}

impl Pull {
    pub(super) fn is_open(&self) -> bool {
        self.state == "open"
    }

    fn matches(&self, wanted: &NewPull) -> bool {
        let has_same_head = if self.is_open() {
            self.head.name == wanted.branch
        } else {
            self.head.sha == *wanted.head && !wanted.abandoned.contains(&self.html_url)
        };
        has_same_head && self.head.repo == self.base.repo && self.base.name == wanted.base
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

    fn outcome(&self) -> PullState {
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
    let pulls = repo.dialect.pulls_from(repo, wanted.branch)?;
    let matching = pulls.into_iter().filter(|pull| pull.matches(wanted));
    let found = matching.max_by_key(|pull| (pull.is_open(), pull.number));
    Ok(found.map(|pull| (pull.number, pull.html_url)))
}

pub(super) fn open(repo: &Repo, new: &NewPull) -> Result<(u64, String)> {
    let mut request =
        json!({"head": new.branch, "base": new.base, "title": new.title, "body": new.body});
    repo.dialect.set_draft(&mut request, new);
    match repo.api.write::<Pull>(Method::POST, &repo.route("pulls"), &request) {
        Ok(pull) => Ok((pull.number, pull.html_url)),
        // The forge's list was out of date. The next attempt will find the pull request in it.
        Err(error) if error.mentions("already exists") => {
            Err(ForgeError::Transient(error.to_string()))
        }
        Err(error) => Err(error),
    }
}

pub(super) fn read(repo: &Repo, known: &PullRequest, base: &str) -> Result<PullObservation> {
    let pull = get(repo, known.number)?;
    let moved_to = (pull.base.name != base).then(|| text::subject(&pull.base.name));
    let hold = match &moved_to {
        Some(branch) => Some(format!("now goes to {branch}")),
        None => pull.draft.then(|| "is a draft".to_owned()),
    };
    let mut observed = PullObservation {
        state: pull.outcome(),
        mergeability: pull.mergeability(),
        head: pull.head.sha,
        base: pull.base.sha,
        moved_to,
        hold,
        approvals: 0,
        passed: Vec::new(),
        pending: Vec::new(),
        failed: Vec::new(),
        comments: Vec::new(),
    };
    if observed.state == PullState::Open {
        checks::read(repo, known, &mut observed)?;
        comments::read(repo, known, &mut observed)?;
    }
    Ok(observed)
}
