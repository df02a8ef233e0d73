//! Merging exactly one head, by the forge's own rules.

use inspan_core::{Fit, MergeMethod, Merging, PullRequest};
use serde_json::{Value, json};
use ureq::http::Method;

use crate::{Project, Result};

const QUEUE: &str = "query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) { id isMergeQueueEnabled isInMergeQueue }
  }
}";

const ENQUEUE: &str = "mutation($id: ID!, $head: GitObjectID!) {
  enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $head}) { clientMutationId }
}";

impl Project {
    /// It is read once more first, since what the decision rested on may be old.
    pub fn merge(&self, pull: &PullRequest, base: &str, method: MergeMethod) -> Result<Merging> {
        let sight = self.look(pull, base)?;
        let has_lost_checks = !pull.checks.is_empty() && sight.passed.is_empty();
        if !sight.is_green(&pull.pushed) || has_lost_checks {
            return Ok(Merging::Seen(Box::new(sight)));
        }
        let (route, head) = (self.route(format_args!("pulls/{}/merge", pull.number)), &pull.pushed);
        let merged = match (self.queue(pull)?, sight.fit) {
            (Some(queue), _) if queue["isInMergeQueue"] == true => return Ok(Merging::Queued),
            (Some(_), _) if pull.is_queued() => return Ok(Merging::Dropped),
            (Some(queue), _) => {
                match self.http.graphql::<Value>(ENQUEUE, json!({"id": queue["id"], "head": head}))
                {
                    Ok(_) => return Ok(Merging::Queued),
                    refused => refused,
                }
            }
            (None, Fit::Behind) => return Ok(Merging::Behind),
            // An administrator's token would be let through.
            (None, Fit::Blocked) => {
                return Ok(Merging::Refused("the base's protection is not met".to_owned()));
            }
            (None, _) if self.is_github() => {
                self.http.write(Method::PUT, &route, &json!({"sha": head, "merge_method": method}))
            }
            (None, _) => self.http.write(
                Method::POST,
                &route,
                &json!({"head_commit_id": head, "Do": method}),
            ),
        };
        match merged {
            Ok(_) => Ok(Merging::Seen(Box::new(self.look(pull, base)?))),
            Err(error) if error.to_string().contains("is behind the base") => Ok(Merging::Behind),
            Err(error) if error.status() == Some(405) && forbids_method(&error.to_string()) => {
                Ok(Merging::Impossible(error.to_string()))
            }
            Err(error) if matches!(error.status(), Some(405 | 409 | 422)) => {
                Ok(Merging::Refused(error.to_string()))
            }
            Err(error) => Err(error),
        }
    }

    /// Its standing in the base's merge queue, if that has one.
    fn queue(&self, pull: &PullRequest) -> Result<Option<Value>> {
        if !self.is_github() {
            return Ok(None);
        }
        let variables =
            json!({"owner": self.address.owner, "name": self.address.name, "number": pull.number});
        match self.http.graphql::<Value>(QUEUE, variables) {
            Ok(mut data) => Ok(Some(data["repository"]["pullRequest"].take())
                .filter(|it| it["isMergeQueueEnabled"] == true)),
            // An Enterprise Server from before merge queues.
            Err(error) if error.to_string().contains("doesn't exist on type") => Ok(None),
            Err(error) => Err(error),
        }
    }
}

/// In Gitea's words, or GitHub's.
fn forbids_method(said: &str) -> bool {
    ["allowed merge style", "are not allowed"].iter().any(|words| said.contains(words))
}
