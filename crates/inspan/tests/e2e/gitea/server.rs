//! A real Gitea, with three users and a repository.

use std::net::TcpStream;
use std::ops::Deref;
use std::process::{Child, Stdio};

use inspan_testkit::{Sandbox, eventually, ports, until};
use serde_json::{Value, json};

use crate::rig::{http, install};
use crate::sandbox;

/// `owner` has the repository `repo`, which `writer` may write to and `stranger` may not.
pub(super) struct Gitea {
    pub(super) sandbox: Sandbox,
    url: String,
    pub(super) tokens: Vec<(&'static str, String)>,
    server: Child,
}

impl Gitea {
    pub(super) fn new(config: &str) -> Self {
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
        let tokens = ["owner", "writer", "stranger"].map(|name| {
            let flags = "--password a-password --must-change-password=false --access-token --access-token-scopes all";
            let said = s.sh(&format!("forge admin user create --username {name} --email {name}@example.com {flags}"));
            (name, said.split_whitespace().find(|word| word.len() == 40).unwrap().to_owned())
        });
        let server = s.command("forge").arg("web").stdout(Stdio::null()).spawn().unwrap();
        until("Gitea", || TcpStream::connect(&host).ok());
        s.set("GITEA_TOKEN", &tokens[0].1);
        s.configure(&format!("poll_every = '200ms'\n{config}\n[forges.'{host}']\nkind = 'gitea'"));
        let gitea = Self { sandbox: s, url, tokens: tokens.into(), server };
        gitea.publish("repo");
        gitea
    }

    /// Also leaves the team's clone of it, as `NAME-team`.
    pub(super) fn publish(&self, name: &str) {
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

    pub(super) fn call(&self, who: &str, method: &str, route: &str, body: Value) -> Value {
        let token = &self.tokens.iter().find(|(name, _)| *name == who).unwrap().1;
        http(method, &format!("{}/api/v1/{route}", self.url), token, body)
    }

    pub(super) fn get(&self, route: &str) -> Value {
        self.call("owner", "GET", &format!("repos/owner/repo/{route}"), Value::Null)
    }

    pub(super) fn post(&self, who: &str, route: &str, body: Value) -> Value {
        self.call(who, "POST", &format!("repos/owner/repo/{route}"), body)
    }

    /// Waits for the task to push another head than `before`, and to see it there.
    pub(super) fn pushed(&self, id: u32, before: &str) -> String {
        until("a push", || {
            let task = self.show(id);
            let is_seen = ["its checks", "the team"]
                .iter()
                .any(|words| task["reason"].to_string().contains(words));
            task["repos"][0]["head"]
                .as_str()
                .filter(|head| is_seen && *head != before)
                .map(str::to_owned)
        })
    }

    pub(super) fn status(&self, head: &str, state: &str) {
        self.post(
            "writer",
            &format!("statuses/{head}"),
            json!({"context": "ci/unit", "state": state, "description": "2 != 3"}),
        );
    }

    pub(super) fn merge(&self, repo: &str, number: u32) {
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
