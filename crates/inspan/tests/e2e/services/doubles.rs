//! Doubles of GitHub, GitLab, Linear and Jira, which hold inspan to their published descriptions.

use std::io::{BufRead, BufReader};
use std::ops::Deref;
use std::process::{Child, Stdio};

use inspan_testkit::{TestHome, assert_has};
use serde_json::{Value, json};

use crate::agent_fixture::{http, http_request, install};
use crate::test_home;

const DOUBLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/node/double.js");

/// The repository's `origin` is `../bare`, and its remote `fork` is `../fork`.
pub(super) struct Doubles {
    home: TestHome,
    pub(super) forge: &'static str,
    /// Empty if the issues are the forge's.
    pub(super) tracker: &'static str,
    pub(super) url: String,
    server: Child,
}

impl Doubles {
    pub(super) fn new(forge: &'static str, tracker: &'static str) -> Self {
        let mut s = test_home();
        install(&s, "node");
        s.program(
            "bin/gh",
            "[ \"$*\" = 'auth token --hostname github.example' ] && echo the-token",
        );
        s.set("GITLAB_TOKEN", "the-token");
        match tracker {
            "linear" => s.set("LINEAR_API_KEY", "the-token"),
            "jira" => s.set("JIRA_API_TOKEN", "the-token"),
            _ => {}
        }
        let owner = if forge == "gitlab" { "acme/web" } else { "acme" };
        for (remote, bare, owner) in [("origin", "bare", owner), ("fork", "fork", "me")] {
            let url = format!("git@{forge}.example:{owner}/shop.git");
            s.sh(&format!(
                "git clone -q --bare . ../{bare}; git remote add {remote} {url}
                 git config --global url.$ROOT/{bare}.insteadOf {url}"
            ));
        }
        let services = [forge, tracker].into_iter().filter(|name| !name.is_empty());
        let mut node = s.command("node");
        let mut server =
            node.arg(DOUBLE).arg(s.path("")).args(services).stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let doubles = Self { home: s, forge, tracker, url, server };
        doubles.configure("");
        doubles
    }

    pub(super) fn configure(&self, lines: &str) {
        let Self { forge, url, .. } = self;
        let settle = if lines.contains("ci_settle") { "" } else { "ci_settle = '0s'" };
        let version = if *forge == "gitlab" { "v4" } else { "v3" };
        self.home.configure(&format!(
            "poll_every = '100ms'\nlinear_api = '{url}/linear/graphql'\n{settle}\n{lines}\n\
             [jira]\nurl = '{url}/jira'\nemail = 'me@example.com'\n\
             [forges.'{forge}.example']\nkind = '{forge}'\napi = '{url}/api/{version}'"
        ));
    }

    pub(super) fn control(&self, route: &str, body: Value) -> Value {
        http("POST", &format!("{}/_{route}", self.url), "", body)
    }

    pub(super) fn set(&self, parts: Value) -> Value {
        self.control("", parts)
    }

    /// Adds a record to a list of the state, or changes the one with its number or id.
    pub(super) fn put(&self, list: &str, record: Value) {
        self.control("/add", json!({list: record}));
    }

    pub(super) fn state(&self) -> Value {
        self.set(json!({}))
    }

    pub(super) fn records(&self, list: &str) -> Vec<Value> {
        serde_json::from_value(self.state()[list].take()).unwrap()
    }

    /// Waits for a pull request that has the task's head, and returns that.
    pub(super) fn pushed(&self, id: u32, reason: &str) -> Value {
        self.has_reason(id, reason)["repos"][0]["head"].clone()
    }

    /// The requests so far whose line holds `part`.
    pub(super) fn requests(&self, part: &str) -> Vec<Value> {
        let all = self.records("requests").into_iter();
        all.filter(|request| request["line"].as_str().unwrap().contains(part)).collect()
    }

    /// Asserts that a request, such as `GET path`, or its reply does not fit the description.
    pub(super) fn refuses(&self, login: &str, line: &str, body: Value, complaint: &str) {
        let (method, route) = line.split_once(' ').unwrap();
        let request = http_request(method, &format!("{}/{route}", self.url), body);
        request.header("authorization", login).send().unwrap();
        assert_has!(self.state()["violations"], complaint);
        self.set(json!({"violations": []}));
    }
}

impl Deref for Doubles {
    type Target = TestHome;

    fn deref(&self) -> &TestHome {
        &self.home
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

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn the_doubles_of_github_and_linear_refuse_what_the_descriptions_do_not_have() {
    let s = Doubles::new("github", "linear");
    s.set(json!({"issues": [{"number": 1, "title": 7}]}));
    let wrongs = [
        ("GET api/v3/repos/acme/shop/pulls?state=merged", Value::Null, "allowed values"),
        (
            "POST api/v3/repos/acme/shop/pulls",
            json!({"head": "a", "base": "b", "wip": true}),
            "no field wip",
        ),
        ("GET api/v3/repos/acme/shop/issues/1", Value::Null, "title must be string"),
        ("POST api/graphql", json!({"query": "{ viewer { mood } }"}), "mood"),
        (
            "POST linear/graphql",
            json!({"query": "{ issues(filter: {tag: 1}) { nodes { id } } }"}),
            "IssueFilter",
        ),
    ];
    for (line, body, complaint) in wrongs {
        s.refuses("token the-token", line, body, complaint);
    }
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn the_doubles_of_gitlab_and_jira_refuse_what_the_descriptions_do_not_have() {
    let s = Doubles::new("gitlab", "jira");
    s.set(json!({"issues": [{"number": 1, "title": 7}], "tickets": [{"id": "A-1", "title": 7, "blockers": ["A-1"]}], "project": {"mood": 1}}));
    let gitlab = "Bearer the-token";
    let jira = "Basic bWVAZXhhbXBsZS5jb206dGhlLXRva2Vu";
    let wrongs = [
        (gitlab, "GET api/v4/projects/1/merge_requests?state=open", Value::Null, "state must be"),
        (
            gitlab,
            "PUT api/v4/projects/1/merge_requests/1/merge",
            json!({"head": "a"}),
            "no parameter head",
        ),
        (gitlab, "GET api/v4/projects/1/issues/1", Value::Null, "title must be string"),
        (gitlab, "GET api/v4/projects/acme%2Fweb%2Fshop", Value::Null, "no field reply.mood"),
        (jira, "GET jira/rest/api/3/search/jql?startAt=1", Value::Null, "no parameter startAt"),
        (
            jira,
            "POST jira/rest/api/3/issue/A-1/transitions",
            json!({"status": "Done"}),
            "unrecognized_keys",
        ),
        (jira, "GET jira/rest/api/3/issue/A-1", Value::Null, "expected string"),
    ];
    for (login, line, body, complaint) in wrongs {
        s.refuses(login, line, body, complaint);
    }
}
