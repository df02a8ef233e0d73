//! Ten finished tasks, from the brief until all have landed. One is sent back and reviewed again, one
//! is tried, and one is rewound. `cargo xtask projects morning` does this on a real project.

use inspan_testkit::mock_model::Reply;
use inspan_testkit::{assert_has, eventually};
use serde_json::Value;

use crate::agent_fixture::{AgentFixture, http_request};
use crate::boards::browse;
use crate::tmux::Window;

const REPORT: &str = "## What changed\n\n- Added **one value**, in a module of its own\n- Left `__init__` alone\n\n\
    <img src=x onerror=alert(1)> ![pixel](https://example.com/pixel.png) &#27;[2J\n\n\
    ```commit\nAdd a value\n\nCallers had no way to get it.\n```";

pub(crate) fn rules() -> Vec<(&'static str, Reply)> {
    let write = |line: &str| {
        Reply::Shell(format!("echo '{line}' >>value_$INSPAN_TASK.py; echo WROTE_$((6 * 7))"))
    };
    vec![
        ("WROTE_42", Reply::Say(REPORT)),
        ("another way", write("OTHER = 3")),
        ("Name the unit", write("UNIT = 2")),
        ("Add value", write("VALUE = 1")),
    ]
}

/// Task 3 has had two turns. The person has been away since.
pub(crate) fn work_through_the_night(s: &AgentFixture, flags: &str) {
    for number in 1..=10 {
        s.add(&format!("Add value {number}"), flags);
    }
    (1..=10).for_each(|id| _ = s.ask(id, "approval"));
    s.sh("inspan reject 3 'Name the unit'");
    s.ask(3, "approval");
    s.write("home/presence.json", r#"{"last_command": "2026-01-01T22:00:00Z"}"#);
}

fn assert_all_landed(s: &AgentFixture, repo: &str) {
    s.sh("inspan wait $(seq 10) --until done");
    let values = s.sh(&format!("cd $ROOT/{repo}; echo $(cat value_1.py value_2.py value_3.py)"));
    assert_eq!(values, "VALUE = 1 UNIT = 2 VALUE = 1 VALUE = 1 OTHER = 3");
    assert_has!(s.sh(&format!("git -C $ROOT/{repo} log -1")), "Add a value", "Callers had no way");
}

pub(crate) fn in_a_browser(s: &mut AgentFixture, repo: &str, width: u32) {
    s.home.set("WIDTH", &width.to_string());
    s.home.set("SCREENSHOTS", &std::env::var("SCREENSHOTS").unwrap_or_default());
    browse(s, "morning.js");
    assert_all_landed(s, repo);
}

pub(crate) fn in_the_terminal(s: &AgentFixture, repo: &str) {
    let window = Window::open(s, "board", "inspan");
    let mut presses = 0;
    let mut step = |shown: &str, keys: &[&str]| {
        window.shows_now(shown);
        println!("{}", window.tmux("capture-pane", "-p"));
        keys.iter().for_each(|key| _ = window.tmux("send-keys", key));
        presses += keys.iter().filter(|key| !key.starts_with('\'')).count();
    };
    let waits_for_review = |count: usize| format!("{count} to review");

    step("▌ 1 Add value 1", &["Enter"]);
    step("[y] Approve", &["G", "c", "'Name the unit'", "Enter", "n", "Enter"]);
    step("▌ 2 Add value 2", &["Enter"]);
    step("[y] Approve", &["P"]);
    step("Preview of", &[]);
    let url = s.show(2)["preview"]["urls"][0].take();
    let request = http_request("GET", &format!("{}value_2.py", url.as_str().unwrap()), Value::Null);
    assert_has!(request.send().unwrap().text().unwrap(), "VALUE = 1");
    step("[y] Approve", &["y"]);
    s.sh("inspan wait 2 --until done");
    eventually("the preview to end", || s.sh("ls $INSPAN_HOME/previews").is_empty());
    s.ask(1, "approval");
    window.shows_now("1 done, 9 to review");

    for left in (3..=9).rev() {
        step(&waits_for_review(left), &["Enter"]);
        step("[y] Approve", &["y"]);
    }
    step(&waits_for_review(2), &["Enter"]);
    window.shows_now("Only what changed since your review");
    window.shows_now("you: Name the unit");
    step("[y] Approve", &["y"]);
    step(&waits_for_review(1), &["Enter"]);
    step("[y] Approve", &["l", "l"]);
    step("Turn 1", &["j", "w", "'Try another way'", "Enter"]);
    eventually("the third turn", || s.show(3)["turns"].as_array().unwrap().len() == 3);
    s.ask(3, "approval");
    step("Turn 3", &["d"]);
    step("[y] Approve", &["y"]);
    window.shows_now("10 done");
    println!("{presses} keys, and two notes");
    assert_all_landed(s, repo);
}

fn fixture() -> AgentFixture {
    let s = AgentFixture::new("claude", rules());
    let server = "require('http').createServer((request, response) => \
        require('fs').readFile('.' + request.url, (_, text) => response.end(text))).listen(3000)";
    s.write("repo/server.js", server);
    s.sh("git add .; git commit -qm server");
    s.configure("check = 'true'\ndev = 'node server.js'");
    work_through_the_night(&s, "");
    s
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn on_a_phone() {
    in_a_browser(&mut fixture(), "repo", 360);
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn in_tmux() {
    in_the_terminal(&fixture(), "repo");
}
