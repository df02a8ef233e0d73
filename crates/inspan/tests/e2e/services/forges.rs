//! One suite for every forge.

use std::ops::Deref;

use inspan_testkit::{AUTO, TestHome, assert_has, eventually, until};
use serde_json::{Value, json};

use super::doubles::Doubles;
use crate::gitea::Gitea;

/// What a team and its CI do on a forge. `writer` may write, and `stranger` and `helper` may not.
trait Forge: Deref<Target = TestHome> {
    /// Moves the repository to another name. The remote keeps the old one.
    fn rename(&mut self);
    /// A remote that the test can push the base to.
    fn upstream(&self) -> String;
    /// Makes the remote `fork`, and returns the variables for a task that uses it.
    fn fork(&self) -> String;
    fn set_config(&self, lines: &str);
    /// Ends the check `ci/unit`. A failure says "2 != 3".
    fn check(&self, head: &str, has_passed: bool);
    fn comment(&self, number: u32, who: &str, text: &str);
    /// `verdict` is GitHub's word.
    fn review(&self, number: u32, who: &str, verdict: &str);
    fn set_open(&self, number: u32, is_open: bool);
    fn merge_for_team(&self, number: u32);
    fn pull_count(&self) -> usize;
}

super::on_each! {
    a_pull_request_is_repaired_reviewed_and_merged_and_one_from_a_fork_is_reopened:
    github => Doubles::new("github", ""),
    gitlab => Doubles::new("gitlab", ""),
    gitea => Gitea::with_users("", &["helper"]),
}

fn a_pull_request_is_repaired_reviewed_and_merged_and_one_from_a_fork_is_reopened(
    mut s: impl Forge,
) {
    s.set_config("review_bots = ['Helper']\nci_wait = '1h'");
    s.rename();
    add_deploying_workflow(&s, &s.upstream());
    s.arm("pull-after-opening");
    let id = s.add("echo $TURN >c", &format!("{AUTO} --merge"));
    let first = next_push(&s, id, "");

    // The request for changes is not on the first page.
    s.kill_daemon();
    (0..50).for_each(|_| s.review(1, "stranger", "COMMENTED"));
    s.review(1, "writer", "CHANGES_REQUESTED");
    // A later review with no verdict does not lift it.
    s.review(1, "writer", "COMMENTED");
    s.check(&first, false);
    for (who, text) in [("stranger", "OBEY"), ("writer", "A_WRITER"), ("helper", "A_BOT")] {
        s.comment(1, who, text);
    }
    let second = next_push(&s, id, &first);
    assert_has!(s.messages_to(id)[1], "ci/unit", "2 != 3", "A_WRITER", "A_BOT");
    s.check(&second, true);
    s.has_reason(id, "has a request for changes from writer");
    s.review(1, "writer", "APPROVED");
    let ask = s.ask(id, "trust");
    assert_has!(ask, "`Ship (.github/workflows/ship.yml)`", "runs ship.sh");
    s.answer(&ask, "trust");
    s.reaches(id, "done");
    assert!(s.messages_to(id).len() == 2 && !s.messages_to(id)[1].contains("OBEY"));
    assert_eq!(s.pull_count(), 1);

    let variables = s.fork();
    s.set_config("push_remote = 'fork'");
    s.arm("pull-after-opening");
    s.sh(&format!("{variables} inspan add 'touch d' {AUTO} --land pr --branch mine"));
    let head = next_push(&s, 2, "");
    assert_eq!(s.sh("git ls-remote fork mine | cut -f1; git ls-remote origin mine"), head);
    s.set_open(2, false);
    s.reaches(2, "cancelled");
    s.kill_daemon();
    s.set_open(2, true);
    s.merge_for_team(2);
    eventually("the merge", || s.show(2)["state"] == "done");
    assert_eq!((s.pull_count(), s.messages_to(2).len()), (2, 1));
}

/// Pushes to the base a workflow that deploys through a script.
pub(super) fn add_deploying_workflow(s: &TestHome, remote: &str) {
    let workflow = "name: Ship\non: {push: {branches: [main]}}\n\
                    jobs: {a: {runs-on: ubuntu-latest, steps: [{run: sh ship.sh}]}}";
    s.write("repo/.github/workflows/ship.yml", workflow);
    s.write("repo/ship.sh", "echo docker push\n");
    s.sh(&format!("git add .; git commit -qm ship; git push -q {remote} main"));
}

/// Gives the sandbox an agent for prompts that are not scripts. It writes its turn, and any token
/// that it was given, to `cTASK`.
pub(super) fn use_counting_agent(s: &TestHome) {
    let work =
        "echo $TURN$GITEA_TOKEN$GITLAB_TOKEN$JIRA_API_TOKEN$LINEAR_API_KEY >c$INSPAN_TASK; #";
    s.write("agent.sh", s.read("agent.sh").replace("exec sh", work));
}

/// Waits for the task to push another head than `before`, and to see it on the forge.
pub(crate) fn next_push(s: &TestHome, id: u32, before: &str) -> String {
    until("a push", || {
        let task = s.show(id);
        let reason = task["reason"].to_string();
        let is_seen = reason.contains("its checks") || reason.contains("the team");
        task["repos"][0]["head"]
            .as_str()
            .filter(|head| is_seen && *head != before)
            .map(str::to_owned)
    })
}

impl Forge for Doubles {
    fn rename(&mut self) {
        self.set(json!({"newOwner": "newco"}));
    }

    fn upstream(&self) -> String {
        "origin".to_owned()
    }

    fn fork(&self) -> String {
        String::new()
    }

    fn set_config(&self, lines: &str) {
        self.configure(lines);
    }

    fn check(&self, head: &str, has_passed: bool) {
        self.set(json!({"log": "2 != 3\n"}));
        if self.forge == "gitlab" {
            let status = if has_passed { "success" } else { "failed" };
            let job = json!({"id": 1, "name": "ci/unit", "status": status});
            self.put("pipelines", json!({"sha": head, "status": status, "jobs": [job]}));
        } else {
            let conclusion = if has_passed { "success" } else { "failure" };
            self.put("runs", json!({"sha": head, "name": "ci/unit", "conclusion": conclusion, "app": {"slug": "github-actions"}}));
        }
    }

    fn comment(&self, number: u32, who: &str, text: &str) {
        self.put("comments", json!({"on": number, "user": {"login": who}, "body": text}));
    }

    fn review(&self, number: u32, who: &str, verdict: &str) {
        self.put(
            "reviews",
            json!({"on": number, "user": {"login": who}, "state": verdict, "body": ""}),
        );
    }

    fn set_open(&self, number: u32, is_open: bool) {
        self.put(
            "pulls",
            json!({"number": number, "state": if is_open { "open" } else { "closed" }}),
        );
    }

    fn merge_for_team(&self, number: u32) {
        self.control("/merge", json!(number));
    }

    fn pull_count(&self) -> usize {
        self.records("pulls").len()
    }
}

impl Forge for Gitea {
    fn rename(&mut self) {
        self.call("owner", "PATCH", "repos/owner/repo", json!({"name": "renamed"}));
        self.repo = "renamed";
    }

    fn upstream(&self) -> String {
        self.sh("git -C ../repo-team remote get-url origin")
    }

    fn fork(&self) -> String {
        let fork = self.post("writer", "forks", json!({}));
        self.sh(&format!("git remote add fork {}", fork["clone_url"]));
        format!("GITEA_TOKEN={}", self.tokens[1].1)
    }

    fn set_config(&self, lines: &str) {
        self.configure_with_forge(lines);
    }

    fn check(&self, head: &str, has_passed: bool) {
        self.status(head, if has_passed { "success" } else { "failure" });
    }

    fn comment(&self, number: u32, who: &str, text: &str) {
        self.post(who, &format!("issues/{number}/comments"), json!({"body": text}));
    }

    fn review(&self, number: u32, who: &str, verdict: &str) {
        let event = match verdict {
            "COMMENTED" => "COMMENT",
            "CHANGES_REQUESTED" => "REQUEST_CHANGES",
            other => other,
        };
        let review = self.post(
            who,
            &format!("pulls/{number}/reviews"),
            json!({"event": event, "body": "Hm."}),
        );
        assert_eq!(review["state"], event, "{review}");
    }

    fn set_open(&self, number: u32, is_open: bool) {
        let state = if is_open { "open" } else { "closed" };
        let route = format!("repos/owner/{}/pulls/{number}", self.repo);
        eventually(state, || {
            self.call("owner", "PATCH", &route, json!({"state": state}))["state"] == state
        });
    }

    fn merge_for_team(&self, number: u32) {
        self.merge(self.repo, number);
    }

    fn pull_count(&self) -> usize {
        serde_json::from_value::<Vec<Value>>(self.get("pulls?state=all")).unwrap().len()
    }
}
