//! A real Gitea, with three users and a repository.

use std::net::TcpStream;
use std::ops::Deref;
use std::process::{Child, Stdio};

use inspan_testkit::{Sandbox, eventually, ports, until};
use serde_json::{Value, json};

use crate::rig::{http, install};
use crate::sandbox;
use crate::services::next_push;

/// `owner` has the repository `repo`, which `writer` may write to and `stranger` may not.
pub(crate) struct Gitea {
    pub(crate) sandbox: Sandbox,
    url: String,
    /// The name that `get` and `post` use.
    pub(crate) repo: &'static str,
    pub(crate) tokens: Vec<(&'static str, String)>,
    server: Child,
}

impl Gitea {
    pub(crate) fn new(config: &str) -> Self {
        Self::with_users(config, &[])
    }

    /// `more` are further users, who may not write.
    pub(crate) fn with_users(config: &str, more: &[&'static str]) -> Self {
        let mut s = sandbox();
        ["gitea", "unshare"].into_iter().for_each(|program| install(&s, program));
        let [port] = ports();
        let host = format!("127.0.0.1:{port}");
        let url = format!("http://{host}");
        s.write(
            "gitea/custom/conf/app.ini",
            format!(
                "[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = {url}\nDISABLE_SSH = true\n\
                 [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 20000\n\
                 [security]\nINSTALL_LOCK = true\n[log]\nLEVEL = Error\n[queue]\nTYPE = channel\n"
            ),
        );
        // It will not run as root.
        s.program("bin/forge", "cd $ROOT/gitea; HOME=$PWD USER=git exec unshare --map-user=1000 --map-group=1000 gitea -w $PWD \"$@\"");
        s.sh("forge migrate");
        let users = ["owner", "writer", "stranger"].iter().chain(more);
        let tokens = Vec::from_iter(users.map(|&name| {
            let flags = "--password a-password --must-change-password=false --access-token --access-token-scopes all";
            let said = s.sh(&format!("forge admin user create --username {name} --email {name}@example.com {flags}"));
            (name, said.split_whitespace().find(|word| word.len() == 40).unwrap().to_owned())
        }));
        let server = s.command("forge").arg("web").stdout(Stdio::null()).spawn().unwrap();
        until("Gitea", || TcpStream::connect(&host).ok());
        s.set("GITEA_TOKEN", &tokens[0].1);
        let gitea = Self { sandbox: s, url, repo: "repo", tokens, server };
        gitea.configure_with_forge(config);
        gitea.publish("repo");
        gitea
    }

    pub(crate) fn configure_with_forge(&self, lines: &str) {
        let host = self.url.trim_start_matches("http://");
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
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Drop for Gitea {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}
