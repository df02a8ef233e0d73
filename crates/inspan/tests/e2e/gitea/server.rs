//! A real Gitea, with three users and a repository.

use std::ops::Deref;

use inspan_testkit::{GiteaServer, TestHome, eventually};
use serde_json::{Value, json};

use crate::agent_fixture::{http, install};
use crate::services::next_push;
use crate::test_home;

/// `owner` has the repository `repo`, which `writer` may write to and `stranger` may not.
pub(crate) struct Gitea {
    server: GiteaServer,
    pub(crate) home: TestHome,
    url: String,
    /// The name that `get` and `post` use.
    pub(crate) repo: &'static str,
    pub(crate) tokens: Vec<(&'static str, String)>,
}

impl Gitea {
    pub(crate) fn new(config: &str) -> Self {
        Self::with_users(config, &[])
    }

    /// `more` are further users, who may not write.
    pub(crate) fn with_users(config: &str, more: &[&'static str]) -> Self {
        let mut s = test_home();
        ["gitea", "unshare"].into_iter().for_each(|program| install(&s, program));
        let server = GiteaServer::start(&s, &[&["owner", "writer", "stranger"], more].concat());
        let url = format!("http://{}", server.host);
        let tokens = server.tokens.clone();
        s.set("GITEA_TOKEN", &tokens[0].1);
        let gitea = Self { server, home: s, url, repo: "repo", tokens };
        gitea.configure_with_forge(config);
        gitea.publish("repo");
        gitea
    }

    pub(crate) fn configure_with_forge(&self, lines: &str) {
        let host = &self.server.host;
        self.configure(&format!(
            "poll_every = '200ms'\nci_settle = '0s'\n{lines}\n[forges.'{host}']\nkind = 'gitea'"
        ));
    }

    /// Also leaves the team's clone of it, as `NAME-team`.
    pub(crate) fn publish(&self, name: &str) {
        self.call("owner", "POST", "user/repos", json!({"name": name}));
        self.call(
            "owner",
            "PUT",
            &format!("repos/owner/{name}/collaborators/writer"),
            json!({"permission": "write"}),
        );
        let url = format!("{}/owner/{name}.git", self.url);
        let signed = url.replace("//", &format!("//writer:{}@", self.tokens[1].1));
        self.sh(&format!("cd ../{name}; git remote add origin {url}; git push -q {signed} main; git clone -q {signed} ../{name}-team"));
        eventually("the push", || {
            self.call("owner", "GET", &format!("repos/owner/{name}"), Value::Null)["empty"] == false
        });
    }

    pub(crate) fn call(&self, who: &str, method: &str, route: &str, body: Value) -> Value {
        let token = &self.tokens.iter().find(|(name, _)| *name == who).unwrap().1;
        http(method, &format!("{}/api/v1/{route}", self.url), token, body)
    }

    pub(crate) fn get(&self, route: &str) -> Value {
        self.call("owner", "GET", &format!("repos/owner/{}/{route}", self.repo), Value::Null)
    }

    pub(crate) fn post(&self, who: &str, route: &str, body: Value) -> Value {
        self.call(who, "POST", &format!("repos/owner/{}/{route}", self.repo), body)
    }

    /// Waits for the task to push another head than `before`, and to see it there.
    pub(crate) fn pushed(&self, id: u32, before: &str) -> String {
        next_push(self, id, before)
    }

    pub(crate) fn status(&self, head: &str, state: &str) {
        self.post(
            "writer",
            &format!("statuses/{head}"),
            json!({"context": "ci/unit", "state": state, "description": "2 != 3"}),
        );
    }

    pub(crate) fn merge(&self, repo: &str, number: u32) {
        let route = format!("repos/owner/{repo}/pulls/{number}");
        eventually("the merge", || {
            self.call("writer", "POST", &format!("{route}/merge"), json!({"Do": "squash"}));
            self.call("writer", "GET", &route, Value::Null)["merged"] == true
        });
    }
}

impl Deref for Gitea {
    type Target = TestHome;

    fn deref(&self) -> &TestHome {
        &self.home
    }
}
