//! Finding, opening and reading pull requests.

use inspan_core::{CommitId, Fate, Fit, PullRequest, Sight, text};
use serde::Deserialize;
use serde_json::json;
use ureq::http::Method;

use crate::{ForgeError, Project, Result, query};

/// A pull request that is to exist.
pub struct Proposal<'a> {
    pub branch: &'a str,
    pub head: &'a CommitId,
    pub base: &'a str,
    pub title: &'a str,
    pub body: &'a str,
    pub is_draft: bool,
    /// The addresses of those that must not be taken for it.
    pub former: &'a [String],
}

#[derive(Deserialize)]
struct Pull {
    number: u64,
    html_url: String,
    state: String,
    merged_at: Option<String>,
    merge_commit_sha: Option<CommitId>,
    #[serde(default)]
    draft: bool,
    mergeable: Option<bool>,
    mergeable_state: Option<String>,
    head: End,
    base: End,
}

#[derive(Deserialize)]
struct End {
    #[serde(rename = "ref")]
    branch: String,
    sha: CommitId,
    repo: Option<RepoId>,
}

#[derive(Deserialize, PartialEq)]
struct RepoId {
    id: u64,
}

impl Project {
    /// The one that an earlier try opened, even if someone has merged or closed it since.
    pub fn find_pull(&self, proposal: &Proposal) -> Result<Option<(u64, String)>> {
        let pulls: Vec<Pull> = match self.is_github() {
            true => {
                let head = format!("{}:{}", self.address.owner, proposal.branch);
                self.list(&format!("pulls?{}", query(&[("state", "all"), ("head", &head)])), None)?
            }
            false => {
                let open = self.list("pulls?state=open&sort=oldest", None)?;
                let closed = self.route("pulls?state=closed&sort=recentupdate&limit=50");
                open.into_iter().chain(self.http.get::<Vec<Pull>>(&closed)?).collect()
            }
        };
        let is_ours = |pull: &Pull| {
            let is_same = match pull.state.as_str() {
                "open" => pull.head.branch == proposal.branch,
                _ => pull.head.sha == *proposal.head && !proposal.former.contains(&pull.html_url),
            };
            is_same && pull.head.repo == pull.base.repo && pull.base.branch == proposal.base
        };
        let found =
            pulls.into_iter().filter(is_ours).max_by_key(|it| (it.state == "open", it.number));
        Ok(found.map(|pull| (pull.number, pull.html_url)))
    }

    pub fn is_over(&self, number: u64) -> Result<bool> {
        Ok(self.pull(number)?.state != "open")
    }

    fn pull(&self, number: u64) -> Result<Pull> {
        self.http.get(&self.route(format_args!("pulls/{number}")))
    }

    pub fn open_pull(&self, proposal: &Proposal) -> Result<(u64, String)> {
        let Proposal { branch, base, title, body, is_draft, .. } = proposal;
        let mut request = json!({"head": branch, "base": base, "title": title, "body": body});
        match self.is_github() {
            true => request["draft"] = (*is_draft).into(),
            false if *is_draft => request["title"] = format!("WIP: {title}").into(),
            false => {}
        }
        match self.http.write::<Pull>(Method::POST, &self.route("pulls"), &request) {
            Ok(pull) => Ok((pull.number, pull.html_url)),
            // Its list lags, and will have it the next time.
            Err(error) if error.to_string().contains("already exists") => {
                Err(ForgeError::Passing(error.to_string()))
            }
            Err(error) => Err(error),
        }
    }

    /// Reads all of it, or fails. `base` is where it is meant to go.
    pub fn look(&self, known: &PullRequest, base: &str) -> Result<Sight> {
        let pull = self.pull(known.number)?;
        let fit = match (pull.mergeable_state.as_deref(), pull.mergeable) {
            (Some("dirty"), _) => Fit::Conflicts,
            (Some("behind"), _) => Fit::Behind,
            (Some("blocked"), _) => Fit::Blocked,
            (Some("unknown"), _) | (_, None) => Fit::Unknown,
            (_, Some(true)) => Fit::Fits,
            (_, Some(false)) => Fit::Doubtful,
        };
        let fate = match pull.state.as_str() {
            _ if pull.merged_at.is_some() => Fate::Merged(pull.merge_commit_sha),
            "closed" => Fate::Closed,
            _ => Fate::Open,
        };
        let moved_to = (pull.base.branch != base).then(|| text::subject(&pull.base.branch));
        let moved = moved_to.as_ref().map(|branch| format!("now goes to {branch}"));
        let mut sight = Sight {
            fate,
            head: pull.head.sha,
            base: pull.base.sha,
            moved_to,
            fit,
            hold: moved.or(pull.draft.then(|| "is a draft".to_owned())),
            approvals: 0,
            passed: Vec::new(),
            pending: Vec::new(),
            failed: Vec::new(),
            comments: Vec::new(),
        };
        if sight.fate == Fate::Open {
            self.read_checks(known, &mut sight)?;
            self.read_comments(known, &mut sight)?;
        }
        Ok(sight)
    }
}
