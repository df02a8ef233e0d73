//! Notifications and their buttons, through a real ntfy server.

use std::net::TcpStream;
use std::process::{Child, Stdio};

use inspan_testkit::{TestHome, assert_has, eventually, ports, until};
use serde_json::Value;

use crate::agent_fixture::{http_request, install};
use crate::test_home;

struct Server {
    port: u16,
    process: Option<Child>,
    /// Of the user who may use every topic.
    token: String,
}

impl Server {
    /// It refuses everyone but one user.
    fn new() -> (TestHome, Self) {
        let mut s = test_home();
        install(&s, "ntfy");
        let [port] = ports();
        let settings = [
            ("NTFY_LISTEN_HTTP", format!("127.0.0.1:{port}")),
            ("NTFY_CACHE_FILE", s.path("cache.db").display().to_string()),
            ("NTFY_AUTH_FILE", s.path("auth.db").display().to_string()),
            ("NTFY_AUTH_DEFAULT_ACCESS", "deny-all".to_owned()),
            ("NTFY_VISITOR_REQUEST_LIMIT_EXEMPT_HOSTS", "127.0.0.1".to_owned()),
        ];
        settings.iter().for_each(|(name, value)| s.set(name, value));
        let mut server = Self { port, process: None, token: String::new() };
        server.start(&s);
        let said = s.sh(
            "NTFY_PASSWORD=pw ntfy user add me; ntfy access me 'night*' rw; ntfy token add me 2>&1",
        );
        server.token = said.split_whitespace().find(|word| word.starts_with("tk_")).unwrap().into();
        server.configure(&s, "night", &server.token);
        (s, server)
    }

    fn configure(&self, s: &TestHome, topic: &str, token: &str) {
        s.configure(&format!(
            "[notify]\nntfy = 'http://127.0.0.1:{}/{topic}'\nntfy_token = '{token}'",
            self.port
        ));
    }

    fn start(&mut self, s: &TestHome) {
        self.process = Some(s.command("ntfy").arg("serve").stderr(Stdio::null()).spawn().unwrap());
        until("ntfy", || TcpStream::connect(("127.0.0.1", self.port)).ok());
    }

    fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill().and_then(|()| process.wait());
        }
    }

    fn messages(&self, words: &str) -> Vec<Value> {
        let url = format!("http://127.0.0.1:{}/night/json?poll=1", self.port);
        let response = http_request("GET", &url, Value::Null).bearer_auth(&self.token).send();
        let lines = response.unwrap().text().unwrap();
        let all = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        all.filter(|message| message["message"].as_str().unwrap().contains(words)).collect()
    }

    fn message(&self, words: &str) -> Value {
        until(words, || self.messages(words).pop())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Does what the app does with an `http` action.
fn press(message: &Value, label: &str) {
    let mut actions = message["actions"].as_array().unwrap().iter();
    let action = actions.find(|action| action["label"] == label).unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let request = http_request("POST", &text(&action["url"]), Value::Null)
        .header("authorization", text(&action["headers"]["Authorization"]));
    request.body(text(&action["body"])).send().unwrap().error_for_status().unwrap();
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_button_answers_one_ask_at_one_commit_once() {
    let (s, ntfy) = Server::new();
    s.sh("inspan web --no-open --listen 127.0.0.1:0 --public-url https://inspan.example");
    s.add("touch c$TURN", "--check true --title 'Füge *c* hinzu'");
    let first = ntfy.message("needs you");
    assert_has!(first["message"], "Task 1 (Füge *c* hinzu)", "Check: `true` passed", "1 file");
    assert_eq!(first["click"], "https://inspan.example/tasks/1/review");

    s.sh("inspan reject 1 more");
    let second = ntfy.message("2 files");
    press(&first, "approve");
    ntfy.message("is out of date");
    assert!(s.landed().is_empty());

    // The press waits on the server while the daemon is down.
    s.kill_daemon();
    press(&second, "approve");
    s.sh("inspan daemon start");
    ntfy.message("you answered `approve`");
    ntfy.message("It landed on main");
    press(&second, "cancel");
    eventually("a second refusal", || ntfy.messages("is out of date").len() >= 2);
    assert_eq!((s.show(1)["state"].as_str(), s.landed().len()), (Some("done"), 1));
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_burst_outlasts_an_outage_and_a_kill_and_comes_as_one_message() {
    let (s, mut ntfy) = Server::new();
    ntfy.stop();
    let choice = r#"=?UTF-8?Q?=22?=, "ö"; x"#;
    s.ask(s.add("touch c", ""), "approval");
    s.ask(s.add(&format!("[ $TURN = 1 ] && inspan ask Which --choice '{choice}'"), ""), "question");
    eventually("both notices", || s.read("home/outbox.json").contains("Task 2"));
    eventually("the failure", || s.sh("inspan daemon status").contains("cannot be reached"));
    s.kill_daemon();
    s.sh("inspan daemon start");
    ntfy.start(&s);

    let burst = ntfy.message("2 to decide");
    assert_eq!(ntfy.messages("").len(), 1);
    press(&burst, "Show each");
    let question = ntfy.message("inspan answer");
    press(&question, choice);
    assert_has!(until("the answer", || s.messages_to(2).get(1).cloned()), choice);
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_wrong_token_or_topic_gets_its_remedy_and_loses_no_ask() {
    let (s, ntfy) = Server::new();
    ntfy.configure(&s, "night", "tk_00000000000000000000000000000");
    s.ask(s.add("touch c", ""), "approval");
    assert_has!(
        s.try_sh("inspan notify test").ends(1).out,
        "does not accept the login",
        "`ntfy_token`"
    );
    ntfy.configure(&s, "day", &ntfy.token);
    assert_has!(
        s.try_sh("inspan notify test").ends(1).out,
        "forbids access to the topic",
        "ntfy access"
    );
    assert_has!(s.try_sh("inspan doctor").out, "notifications fail");

    ntfy.configure(&s, "night", &ntfy.token);
    ntfy.message("Task 1 (touch c) needs you");
    assert_has!(s.sh("inspan notify test"), "ntfy      sent");
    s.sh("ntfy access me night-answers read");
    assert_has!(s.try_sh("inspan notify test").ends(1).out, "the topic that buttons answer on");
}
