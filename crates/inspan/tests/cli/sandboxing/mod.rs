//! The sandbox, against decoys that each test makes. They need a machine that allows namespaces.

#![cfg(target_os = "linux")]

mod asks;
mod checkout;
mod confinement;
mod git;
mod network;

use inspan_testkit::TestHome;

/// Runs each message as a script, and keeps no records outside its worktree. Once the work is sent
/// back, it writes why to the file `heard`.
const AGENT: &str = r#"
[agents.inside]
kind = "command"
command = ["bash", "-c", 'message=$(cat); case $message in "The "*|"A "*|"There "*) echo "$message" >heard; test ! -e repair.sh || . ./repair.sh ;; *) eval "$message" ;; esac']
"#;

/// With no directory opened for the test's records, and an agent that is confined too.
fn confined(lines: &str) -> TestHome {
    let s = crate::test_home();
    configure(&s, lines);
    s
}

fn configure(s: &TestHome, lines: &str) {
    let switch = if lines.contains("sandbox =") { "" } else { "sandbox = true" };
    s.configure(&format!("agent = 'inside'\n{switch}\n{lines}\n{AGENT}"));
}

/// As on a machine that forbids namespaces.
fn forbid_namespaces(s: &TestHome) {
    s.write("faults/no-namespaces", "");
}

fn log(s: &TestHome, id: u32) -> String {
    s.sh(&format!("inspan log {id}"))
}
