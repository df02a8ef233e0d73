//! A real Nomad: one server with ACLs, and workers that are each another user on another "machine".

use std::ops::Deref;
use std::process::Command;

use inspan_testkit::mock_model::Reply;
use inspan_testkit::{TestHome, eventually, ports, real_nomad, until};
use serde_json::{Value, json};

use crate::agent_fixture::{AgentFixture, install};
use crate::test_home;

/// `daemon`, `bin` and `sys`, which every password file has.
const USERS: [u32; 3] = [1, 2, 3];
const ACL: &str = "acl { enabled = true }\n";
const POLICY: &str = r#"namespace "agents" {
  capabilities = ["submit-job", "read-job", "alloc-exec", "alloc-node-exec"]
}"#;

/// The daemon's machine, whose pool `farm` has the workers `w0` and `w1`. Only they have an agent.
pub(crate) struct Cluster {
    local: TestHome,
    server: TestHome,
    pub(crate) workers: [AgentFixture; 2],
    /// Nomad's management token, with which the test inspects the cluster.
    root_token: String,
    /// The server's HTTP and RPC, each worker's HTTP, and the server's gossip.
    ports: [u16; 5],
}

impl Cluster {
    pub(crate) fn start(rules: fn() -> Vec<(&'static str, Reply)>) -> Self {
        let local = test_home();
        let server = test_home();
        local.sh("chmod 755 $ROOT; chmod 777 $ROOT/gates $ROOT/heard");
        install(&server, "nomad");
        let mut workers =
            [AgentFixture::new("claude", rules()), AgentFixture::new("claude", rules())];
        for worker in &mut workers {
            install(worker, "nomad");
            worker.home.set("ROOT", &local.root.display().to_string());
        }
        let mut cluster =
            Self { local, server, workers, root_token: String::new(), ports: ports() };
        cluster.start_server();
        let root = until("Nomad's first token", || cluster.call("PUT", "acl/bootstrap", json!({})));
        cluster.root_token = root["SecretID"].as_str().unwrap().to_owned();
        cluster.api("PUT", "namespace/agents", json!({"Name": "agents"}));
        cluster.api("PUT", "acl/policy/inspan", json!({"Name": "inspan", "Rules": POLICY}));
        let token =
            cluster.api("PUT", "acl/token", json!({"Type": "client", "Policies": ["inspan"]}));
        cluster.local.set("NOMAD_TOKEN", token["SecretID"].as_str().unwrap());
        (0..2).for_each(|worker| cluster.start_worker(worker));
        eventually("both workers", || {
            let nodes = cluster.api("GET", "nodes", Value::Null);
            let is_ready = |node: &&Value| {
                node["Status"] == "ready" && node["Drivers"]["raw_exec"]["Healthy"] == true
            };
            nodes.as_array().into_iter().flatten().filter(is_ready).count() == 2
        });
        cluster.configure("");
        cluster
    }

    pub(crate) fn configure(&self, lines: &str) {
        self.configure_with(lines, "", "");
    }

    /// Besides `farm`, each worker is a pool of its own. A worker has room for five runs.
    fn pools(&self) -> String {
        let pool = |name: &str, more: &str| {
            let port = self.ports[0];
            format!(
                "[pools.{name}]\naddress = 'http://127.0.0.1:{port}'\nnamespace = 'agents'\ncpu = 400\nmemory = '64MiB'\n{more}\n"
            )
        };
        let only = |name| {
            pool(
                name,
                &format!(
                    "constraints = [{{ attribute = '${{node.unique.name}}', value = '{name}' }}]"
                ),
            )
        };
        [pool("farm", ""), only("w0"), only("w1")].concat()
    }

    /// The usual config, with `old` replaced.
    pub(crate) fn configure_with(&self, lines: &str, old: &str, new: &str) {
        self.local.configure(&format!("{lines}\n{}", self.pools().replace(old, new)));
    }

    pub(crate) fn start_server(&self) {
        real_nomad::start(
            &self.server,
            USERS[2],
            "server",
            &(real_nomad::server([self.ports[0], self.ports[1], self.ports[4]]) + ACL),
        );
    }

    pub(crate) fn start_worker(&self, worker: usize) {
        let own = format!(
            "ports {{ http = {} }}\n{ACL}{}",
            self.ports[2 + worker],
            real_nomad::worker(self.ports[1], 2_000)
        );
        real_nomad::start(&self.workers[worker], USERS[worker], &format!("w{worker}"), &own);
    }

    pub(crate) fn kill_server(&self) {
        self.server.reboot();
    }

    /// Drops every packet from a worker to the server, until what this returns is dropped.
    pub(crate) fn partition(&self, worker: usize) -> Partition {
        let user = USERS[worker];
        let rpc = self.ports[1];
        let partition =
            Partition(format!("pref 10 uidrange {user}-{user} ipproto tcp dport {rpc} blackhole"));
        partition.rule("add");
        partition
    }

    pub(crate) fn jobs(&self) -> Vec<Value> {
        self.api("GET", "jobs?namespace=agents", Value::Null).as_array().unwrap().clone()
    }

    /// Waits until no job is left, and no task has anything on a worker.
    pub(crate) fn becomes_empty(&self) {
        let has_tasks = |worker: &AgentFixture| {
            inspan_sys::files::children(&worker.path("home/worker/tasks")).next().is_some()
        };
        eventually("an empty pool", || {
            !self.workers.iter().any(has_tasks) && self.jobs().is_empty()
        });
    }

    #[track_caller]
    pub(crate) fn api(&self, method: &str, route: &str, body: Value) -> Value {
        self.call(method, route, body).expect(route)
    }

    fn call(&self, method: &str, route: &str, body: Value) -> Option<Value> {
        let url = format!("http://127.0.0.1:{}/v1/{route}", self.ports[0]);
        let request = crate::agent_fixture::http_request(method, &url, body);
        let answer = request.header("x-nomad-token", &self.root_token).send().ok()?;
        let body = answer.error_for_status().ok()?.bytes().ok()?;
        Some(serde_json::from_slice(&body).unwrap_or_default())
    }
}

impl Deref for Cluster {
    type Target = TestHome;

    fn deref(&self) -> &TestHome {
        &self.local
    }
}

pub(crate) struct Partition(String);

impl Partition {
    fn rule(&self, verb: &str) {
        assert!(
            Command::new("ip")
                .args(["rule", verb])
                .args(self.0.split(' '))
                .status()
                .unwrap()
                .success()
        );
    }
}

impl Drop for Partition {
    fn drop(&mut self) {
        self.rule("del");
    }
}
