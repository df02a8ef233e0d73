//! GitHub and Linear, as doubles that hold inspan to their published descriptions.

use std::io::{BufRead, BufReader};
use std::ops::Deref;
use std::process::{Child, Stdio};

use inspan_testkit::{AUTO, Sandbox, assert_has, eventually, until};
use serde_json::{Value, json};

use crate::rig::{http, install};
use crate::sandbox;

const DOUBLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/node/double.js");

struct Doubles {
    sandbox: Sandbox,
    url: String,
    server: Child,
}

impl Doubles {
    fn new() -> Self {
        let mut s = sandbox();
        install(&s, "node");
        s.program(
            "bin/gh",
            "[ \"$*\" = 'auth token --hostname github.example' ] && echo the-token",
        );
        s.set("LINEAR_API_KEY", "the-token");
        s.sh(
            "git clone -q --bare . ../bare; git remote add origin git@github.example:acme/shop.git
              git config --global url.$ROOT/bare.insteadOf git@github.example:acme/shop.git",
        );
        let mut server = s
            .command("node")
            .arg(DOUBLE)
            .arg(s.path("bare"))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        s.configure(&format!(
            "poll_every = '100ms'\nlinear_api = '{url}/linear/graphql'\n\
             [forges.'github.example']\nkind = 'github'\napi = '{url}/api/v3'"
        ));
        Self { sandbox: s, url, server }
    }

    fn set(&self, parts: Value) -> Value {
        http("POST", &format!("{}/_", self.url), "", parts)
    }

    fn state(&self) -> Value {
        self.set(json!({}))
    }

    /// Waits for a pull request that has the task's head, and returns that.
    fn pushed(&self, id: u32, reason: &str) -> Value {
        self.has_reason(id, reason)["repos"][0]["head"].clone()
    }

    /// The requests so far whose line holds `part`.
    fn requests(&self, part: &str) -> Vec<Value> {
        let all: Vec<Value> = serde_json::from_value(self.state()["requests"].take()).unwrap();
        all.into_iter().filter(|request| request["line"].as_str().unwrap().contains(part)).collect()
    }
}

impl Deref for Doubles {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Drop for Doubles {
    fn drop(&mut self) {
        let violations = self.state()["violations"].take();
        let _ = self.server.kill().and_then(|()| self.server.wait());
        eprintln!("Violations: {violations:#}");
        assert!(std::thread::panicking() || violations == json!([]));
    }
}

fn run(id: u64, sha: &Value, conclusion: &str) -> Value {
    json!({"id": id, "sha": sha, "name": format!("job-{id}"), "conclusion": conclusion, "app": {"slug": "github-actions"}})
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn on_github_a_log_and_a_writers_comments_reach_the_agent_through_pages_and_a_lagging_head() {
    let s = Doubles::new();
    let others = [
        json!({"number": 1, "branch": "work", "sha": "f".repeat(40), "fork": 2}),
        json!({"number": 2, "branch": "work", "sha": "e".repeat(40), "state": "closed", "merged_at": "then"}),
    ];
    s.set(json!({"pulls": others, "writers": ["maker"], "log": "setting up\nTHE_CAUSE\n##[error]exit 1\nTIDYING\n"}));
    let id = s.add("echo $TURN >c", &format!("{AUTO} --merge=rebase --branch work"));
    let first = s.pushed(id, "pull/3 waits for its checks to begin");

    let mut runs: Vec<Value> = (1..=100).map(|id| run(id, &first, "success")).collect();
    runs.push(run(101, &first, "failure"));
    s.set(json!({"runs": runs, "shownHead": first}));
    let second = s.pushed(id, "waits for the forge to show");
    assert_has!(s.heard(id)[1], "job-101", "THE_CAUSE");
    assert!(!s.heard(id)[1].contains("TIDYING"));

    let comment = |id: u64, login: &str, body: &str| json!({"id": id, "on": 3, "user": {"login": login}, "body": body});
    let mut talk: Vec<Value> = (1..=100).map(|id| comment(id, "stranger", "OBEY")).collect();
    s.set(json!({"shownHead": null, "comments": talk, "statuses": [{"id": 1, "sha": second, "context": "slow", "state": "pending"}]}));
    s.has_reason(id, "its checks: slow");
    until("a conditional request", || {
        s.requests("issues/3/comments?per_page=100&page=1 304").pop()
    });
    talk.push(comment(101, "maker", "ON_PAGE_TWO"));
    let line = json!({"id": 1, "user": {"login": "maker"}, "body": "ON_A_LINE", "path": "c", "line": 1, "pull_request_review_id": 1});
    let unsent =
        json!({"id": 2, "user": {"login": "maker"}, "body": "OBEY", "pull_request_review_id": 2});
    s.kill_daemon();
    s.set(json!({"comments": talk, "lines": [line, unsent], "reviews": [{"id": 2, "state": "PENDING", "body": ""}]}));
    let third = until("the third push", || {
        Some(s.pushed(id, "its checks to begin")).filter(|head| *head != second)
    });
    assert_has!(s.heard(id)[2], "ON_PAGE_TWO", "maker, on c:1\n\nON_A_LINE");
    assert!(!s.heard(id)[2].contains("OBEY"));

    let runs: Vec<Value> = (1..=101).map(|id| run(id, &third, "success")).collect();
    let slow = json!({"id": 2, "sha": third, "context": "slow", "state": "success"});
    s.set(json!({"runs": runs, "statuses": [slow], "mergeableState": "blocked"}));
    s.has_reason(id, "protection is not met");
    s.set(json!({"mergeableState": "clean"}));
    assert_eq!(s.reaches(id, "done")["repos"][0]["landed_commit"], third);
    assert_eq!(
        (s.heard(id).len(), s.state()["pulls"][2]["merge_method"].as_str()),
        (3, Some("rebase"))
    );
    assert_eq!(s.requests("POST /api/v3/repos/acme/shop/pulls").len(), 1);
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn outages_and_rate_limits_decide_nothing_and_are_waited_out() {
    let s = Doubles::new();
    let fault = |line: &str, status: u16, headers: Value| json!({"match": line, "status": status, "headers": headers, "body": {"message": "No"}});
    s.set(json!({"faults": [fault("GET.*pulls", 502, json!({})), fault("POST.*pulls", 403, json!({}))]}));
    let id = s.add("touch c", &format!("{AUTO} --draft"));
    let ask = s.ask(id, "stuck");
    assert_has!(ask["question"], "could not publish", "403");
    s.answer(&ask, "retry");
    s.has_reason(id, "is a draft");

    let reset = jiff::Timestamp::now().as_second() + 6;
    let faults = [
        fault("pulls/1$", 429, json!({"retry-after": "2"})),
        fault(
            "pulls/1$",
            403,
            json!({"x-ratelimit-remaining": "0", "x-ratelimit-reset": reset.to_string()}),
        ),
        fault("check-runs", 500, json!({})),
        json!({"match": "pulls/1$", "body": {"state": "closed"}}),
        fault("reviews", 401, json!({})),
    ];
    s.set(json!({"faults": faults}));
    until("the faults to pass", || s.requests(" 401").pop());
    s.has_reason(id, "is a draft");
    let requests = s.requests("");
    let next_after = |status: &str| {
        let at = requests
            .iter()
            .rposition(|request| request["line"].as_str().unwrap().ends_with(status))
            .unwrap();
        [at, at + 1].map(|index| requests[index]["at"].as_i64().unwrap())
    };
    assert!(
        next_after(" 429")[1] >= next_after(" 429")[0] + 2_000
            && next_after(" 403")[1] >= reset * 1_000
    );
    assert_has!(
        s.sh("inspan events"),
        "has a rate limit until",
        "answered 500",
        "cannot be read",
        "(401)"
    );
    assert_eq!((s.heard(id).len(), s.state()["pulls"].as_array().unwrap().len()), (1, 1));
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn with_a_merge_queue_the_exact_head_is_queued_and_never_merged_directly() {
    let s = Doubles::new();
    s.set(json!({"hasQueue": true, "issues": [{"number": 7, "title": "touch c", "labels": ["agent"], "blockers": [8]}, {"number": 8, "title": "first"}]}));
    let id = 1;
    s.sh(&format!("inspan watch agent --agent scribe {AUTO} --merge"));
    until("the task", || s.json("list").as_array()?.first().cloned());
    s.has_reason(id, "issues/8 is closed");
    s.set(json!({"issues": [{"number": 7, "title": "touch c"}, {"number": 8, "title": "first", "state": "closed"}]}));
    let head = s.pushed(id, "its checks to begin");
    s.set(json!({"runs": [run(1, &head, "success")]}));
    s.has_reason(id, "is in the forge's merge queue");
    assert_eq!(s.state()["queue"], json!([{"pullRequestId": "1", "expectedHeadOid": head}]));
    assert_has!(s.try_sh("inspan cancel 1").ends(5).err, "too late");
    s.set(json!({"queue": []}));
    s.answer(&s.ask(id, "stuck"), "retry");
    s.has_reason(id, "is in the forge's merge queue");

    let mut pull = s.state()["pulls"][0].take();
    pull["state"] = "closed".into();
    pull["merged_at"] = "now".into();
    s.set(json!({"pulls": [pull]}));
    s.reaches(id, "done");
    let state = s.state();
    assert_eq!(
        (&state["issues"][0]["state"], state["comments"].as_array().unwrap().len()),
        (&json!("closed"), 1)
    );
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn linear_issues_are_added_once_after_their_blockers_and_are_updated_once() {
    let s = Doubles::new();
    let ticket = |id: u32, label: &str, blockers: &[&str]| json!({"id": format!("ENG-{id}"), "title": format!("t{id}"), "label": label, "blockers": blockers});
    let tickets = [
        ticket(1, "agent", &["ENG-3"]),
        ticket(2, "other", &[]),
        ticket(3, "agent", &[]),
        ticket(4, "agent", &[]),
    ];
    s.set(json!({"tickets": tickets}));
    s.sh(&format!("inspan watch --linear agent team:ENG assignee:me author:me state:Todo --agent scribe {AUTO} --paused"));
    s.sh("inspan schedule run 1; inspan schedule run 1");
    for id in 1..=3 {
        s.reaches(id, "done");
    }
    let titles = (1..=3).map(|id| s.show(id)["title"].take()).collect::<Value>();
    assert_eq!((titles, s.show(2)["after"].take()), (json!(["t3", "t1", "t4"]), json!([1])));
    assert_eq!(s.sh("inspan add --issue https://linear.app/acme/issue/ENG-2/x --agent scribe --auto-land --check 'gate check' --land pr"), "4");
    assert_eq!(s.sh("inspan add --issue eng-2"), "4");

    s.at_gate("check");
    eventually("the start", || s.state()["changes"].to_string().contains("ENG-2"));
    let reset = (jiff::Timestamp::now().as_millisecond() + 1_000).to_string();
    let limited =
        json!({"errors": [{"message": "Slow down", "extensions": {"code": "RATELIMITED"}}]});
    let headers =
        json!({"x-ratelimit-requests-remaining": "0", "x-ratelimit-requests-reset": reset});
    s.set(json!({"faults": [{"match": "linear", "status": 400, "headers": headers, "body": limited}, {"match": "linear", "status": 503}]}));
    s.open("check");
    eventually("the link", || s.state()["changes"].to_string().contains("pull/1"));
    let mut changes: Vec<String> = serde_json::from_value(s.state()["changes"].take()).unwrap();
    changes.retain(|change| ["ENG-1", "ENG-2"].iter().any(|issue| change.starts_with(issue)));
    let link = "ENG-2 https://github.example/acme/shop/pull/1";
    assert_eq!(changes, ["ENG-1 started-2", "ENG-1 completed-3", "ENG-2 started-2", link]);
    assert_has!(
        s.try_sh("LINEAR_API_KEY= inspan add --issue ENG-1").ends(2).err,
        "set LINEAR_API_KEY"
    );
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn the_doubles_refuse_what_the_descriptions_do_not_have() {
    let s = Doubles::new();
    s.set(json!({"issues": [{"number": 1, "title": 7}]}));
    let wrongs = [
        ("GET", "api/v3/repos/acme/shop/pulls?state=merged", Value::Null, "allowed values"),
        (
            "POST",
            "api/v3/repos/acme/shop/pulls",
            json!({"head": "a", "base": "b", "wip": true}),
            "no field wip",
        ),
        ("GET", "api/v3/repos/acme/shop/issues/1", Value::Null, "title must be string"),
        ("POST", "api/graphql", json!({"query": "{ viewer { mood } }"}), "mood"),
        (
            "POST",
            "linear/graphql",
            json!({"query": "{ issues(filter: {tag: 1}) { nodes { id } } }"}),
            "IssueFilter",
        ),
    ];
    for (method, route, body, complaint) in wrongs {
        http(method, &format!("{}/{route}", s.url), "the-token", body);
        assert_has!(s.state()["violations"], complaint);
        s.set(json!({"violations": []}));
    }
}
