//! Finding, opening, reading and merging merge requests.

use inspan_core::CommitId;
use inspan_core::forge::{
    MergeMethod, MergeResult, Mergeability, PullRequest, PullRequestSnapshot, PullState,
};
use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::pipelines::{self, Pipeline};
use super::{GitLab, reviews};
use crate::error::{ForgeError, Result, optional};
use crate::forge::{Forge, NewPull, TrackedPull};
use crate::http_client::query;

#[derive(Deserialize)]
struct MergeRequest {
    iid: u64,
    web_url: String,
    state: String,
    draft: bool,
    source_project_id: Option<u64>,
    source_branch: String,
    target_branch: String,
    /// This and `diff_refs` are null until GitLab has prepared a new merge request.
    sha: Option<CommitId>,
    diff_refs: Option<DiffRefs>,
    merge_commit_sha: Option<CommitId>,
    squash_commit_sha: Option<CommitId>,
    detailed_merge_status: String,
    has_conflicts: bool,
    head_pipeline: Option<Pipeline>,
}

#[derive(Deserialize)]
struct DiffRefs {
    start_sha: Option<CommitId>,
}

#[derive(Deserialize)]
struct MergeTrainEntry {
    status: String,
}

impl MergeRequest {
    fn outcome(&self) -> PullState {
        match self.state.as_str() {
            // A fast-forward has no merge commit.
            "merged" => {
                let commits = [&self.merge_commit_sha, &self.squash_commit_sha, &self.sha];
                PullState::Merged(commits.into_iter().flatten().next().cloned())
            }
            "closed" => PullState::Closed,
            // It is `locked` while it is being merged.
            _ => PullState::Open,
        }
    }

    fn mergeability(&self) -> Mergeability {
        match self.detailed_merge_status.as_str() {
            "mergeable" => Mergeability::Clean,
            "approvals_syncing" | "checking" | "not_open" | "preparing" | "unchecked" => {
                Mergeability::Unknown
            }
            // The status names only the first obstacle.
            status if status == "conflict" || self.has_conflicts => Mergeability::Conflicts,
            "need_rebase" => Mergeability::Behind,
            _ => Mergeability::Blocked,
        }
    }
}

impl GitLab {
    fn merge_request(&self, number: u64) -> Result<MergeRequest> {
        self.get(format_args!("merge_requests/{number}"))
    }

    /// A request chooses only whether to squash. The project's settings decide the rest.
    fn refuse_method(&self, method: MergeMethod) -> Result<Option<MergeResult>> {
        let project = self.project()?;
        let fast_forwards = project.merge_method.as_deref().map(|method| method == "ff");
        let why = match (method, project.squash_option.as_deref(), fast_forwards) {
            (MergeMethod::Squash, Some("never"), _) => "never squashes",
            (MergeMethod::Squash, ..) => return Ok(None),
            (_, Some("always"), _) => "always squashes",
            (MergeMethod::Merge, _, Some(true)) => "makes no merge commits",
            (MergeMethod::Rebase, _, Some(false)) => "always makes a merge commit",
            _ => return Ok(None),
        };
        Ok(Some(MergeResult::WrongMethod(format!("the project {why}"))))
    }

    /// Sends a request to merge the pushed head, and returns its refusal, if any.
    fn send_merge(
        &self,
        (verb, path): (Method, String),
        pull: &PullRequest,
        method: MergeMethod,
    ) -> Result<Option<MergeResult>> {
        if let Some(refusal) = self.refuse_method(method)? {
            return Ok(Some(refusal));
        }
        let api = &self.connection.api;
        let squash = method == MergeMethod::Squash;
        // A request to merge can turn squashing on, but not off.
        if !squash {
            let route = self.route(format_args!("merge_requests/{}", pull.number))?;
            api.write::<IgnoredAny>(Method::PUT, &route, &json!({"squash": false}))?;
        }
        let request = json!({"sha": pull.pushed, "squash": squash});
        match api.write::<IgnoredAny>(verb, &self.route(path)?, &request) {
            // The merge request has just been read with the same token.
            Err(error) if matches!(error.status(), Some(401 | 403)) => {
                Ok(Some(MergeResult::NotPermitted))
            }
            Err(error) if matches!(error.status(), Some(400 | 405 | 406 | 409 | 422)) => {
                Ok(Some(MergeResult::Refused(error.to_string())))
            }
            answer => answer.map(|_| None),
        }
    }
}

impl Forge for GitLab {
    fn find_pull(&self, wanted: &NewPull) -> Result<Option<(u64, String)>> {
        let branches = query(&[("source_branch", wanted.branch), ("target_branch", wanted.base)]);
        let mut found: Vec<MergeRequest> = self.list(format_args!("merge_requests?{branches}"))?;
        let source = Some(self.source_id()?);
        found.retain(|request| {
            let head = request.sha.as_ref().unwrap_or(wanted.head);
            request.source_project_id == source
                && wanted.is(&request.outcome(), &request.source_branch, head, &request.web_url)
        });
        let best = found
            .into_iter()
            .max_by_key(|request| (request.outcome() == PullState::Open, request.iid));
        Ok(best.map(|request| (request.iid, request.web_url)))
    }

    fn open_pull(&self, new: &NewPull) -> Result<(u64, String)> {
        let request = json!({
            "source_branch": new.branch,
            "target_branch": new.base,
            "target_project_id": self.project()?.id,
            "title": format!("{}{}", if new.is_draft { "Draft: " } else { "" }, new.title),
            "description": without_quick_actions(new.body),
        });
        let route = format!("/projects/{}/merge_requests", self.source_id()?);
        match self.connection.api.write::<MergeRequest>(Method::POST, &route, &request) {
            Ok(opened) => Ok((opened.iid, opened.web_url)),
            // The list was out of date. The next attempt will find the merge request in it.
            Err(error) if error.status() == Some(409) => {
                Err(ForgeError::Transient(error.to_string()))
            }
            Err(error) => Err(error),
        }
    }

    fn pull_state(&self, number: u64) -> Result<PullState> {
        Ok(self.merge_request(number)?.outcome())
    }

    fn read_pull(&self, known: TrackedPull) -> Result<PullRequestSnapshot> {
        let request = self.merge_request(known.pull.number)?;
        let unprepared = || self.connection.api.unreadable(&"the merge request has no commits yet");
        let head = request.sha.clone().ok_or_else(unprepared)?;
        let base = request.diff_refs.as_ref().and_then(|refs| refs.start_sha.clone());
        let base = base.unwrap_or_else(|| head.clone());
        let mut observed = PullRequestSnapshot::new(head, base, request.mergeability());
        observed.state = request.outcome();
        known.check_target(&request.target_branch, request.draft, &mut observed);
        if observed.state == PullState::Open {
            if let Some(pipeline) = &request.head_pipeline {
                pipelines::read(self, pipeline, known.pull, &mut observed)?;
            }
            reviews::read(self, known, &mut observed)?;
            if request.detailed_merge_status == "requested_changes" {
                observed.hold.get_or_insert("has a request for changes".to_owned());
            }
        }
        Ok(observed)
    }

    /// The usual request to merge would skip a merge train.
    fn enqueue(&self, pull: &PullRequest, method: MergeMethod) -> Result<Option<MergeResult>> {
        if self.project()?.merge_trains_enabled != Some(true) {
            return Ok(None);
        }
        let path = format!("merge_trains/merge_requests/{}", pull.number);
        let car: Option<MergeTrainEntry> = optional(self.get(&path))?;
        Ok(Some(match car {
            Some(car) if !car.status.ends_with("merged") || pull.is_queued() => MergeResult::Queued,
            _ if pull.is_queued() => MergeResult::Dropped,
            _ => {
                self.send_merge((Method::POST, path), pull, method)?.unwrap_or(MergeResult::Queued)
            }
        }))
    }

    fn request_merge(
        &self,
        pull: &PullRequest,
        method: MergeMethod,
    ) -> Result<Option<MergeResult>> {
        self.send_merge(
            (Method::PUT, format!("merge_requests/{}/merge", pull.number)),
            pull,
            method,
        )
    }

    fn template_paths(&self) -> &'static [&'static str] {
        &[".gitlab/merge_request_templates/default.md"]
    }

    fn custom_pipeline(&self) -> Result<Option<String>> {
        let project = self.project()?;
        let name = match project.ci_config_path.as_deref() {
            Some("" | ".gitlab-ci.yml") | None if project.auto_devops_enabled == Some(true) => {
                "Auto DevOps"
            }
            Some("" | ".gitlab-ci.yml") | None => return Ok(None),
            Some(path) => path,
        };
        Ok(Some(name.to_owned()))
    }
}

/// GitLab runs a line of a description that starts with a slash, such as `/merge`, as a command.
fn without_quick_actions(text: &str) -> String {
    let text = text.replace('\r', "");
    let indent = |line: &str| format!("{}{line}", if line.starts_with('/') { " " } else { "" });
    text.lines().map(indent).collect::<Vec<_>>().join("\n")
}
