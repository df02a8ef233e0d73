//! A block by the sandbox opens an ask instead of a repair, and asks do not stop the queue.

use inspan_testkit::{TestHome, assert_has, eventually};

use super::{configure, confined, forbid_namespaces};
use crate::test_home;

#[test]
fn a_check_that_failed_on_a_block_names_the_key_and_passes_once_that_is_set() {
    let cases = [
        ("touch ~/data/x", "a write to", "sandbox_caches = ['~/data']"),
        ("cat ~/.aws/config", "access to", "sandbox_paths = ['~/.aws']"),
        ("cat $INSPAN_REPO/.env", "access to", "sandbox_paths = ['ROOT/repo/.env']"),
        ("test -n \"$API_KEY\"", "the variable API_KEY", "sandbox_env = ['API_KEY']"),
    ];
    for has_namespaces in [true, false] {
        let mut s = confined("");
        if !has_namespaces {
            forbid_namespaces(&s);
        }
        s.set("API_KEY", "decoy");
        ["user/data/old", "user/.aws/config", "repo/.env"]
            .into_iter()
            .for_each(|path| s.write(path, ""));
        for (check, what, line) in cases {
            configure(&s, "");
            let id = s.add("echo $INSPAN_TASK >c", &format!("--auto-land --check '{check}'"));
            let ask = s.ask(id, "stuck");
            assert_has!(
                ask["question"],
                format!("the sandbox blocked {what}"),
                line.split(' ').next().unwrap()
            );
            configure(&s, &line.replace("ROOT", s.root.to_str().unwrap()));
            s.answer(&ask, "retry");
            s.reaches(id, "done");
        }
        assert!(!s.path("repo/heard").exists());
    }
}

#[test]
fn repair_sends_a_blocked_check_to_the_agent_and_an_ordinary_failure_goes_there_unasked() {
    let s = confined("");
    let id = s.add("touch c", "--auto-land --check 'test -e heard || touch ~/x'");
    s.answer(&s.ask(id, "stuck"), "repair");
    s.reaches(id, "done");
    assert_has!(s.sh("cat heard; git rm -q heard; git commit -qm tidy"), "`sandbox_caches`");
    s.reaches(
        s.add("touch d", "--auto-land --check 'test -e heard || cat ~/never-there missing'"),
        "done",
    );
}

#[test]
fn a_setup_or_a_hook_that_failed_on_a_block_asks_too() {
    let s = confined("setup = 'touch ~/data/setup'");
    s.write("user/data/old", "");
    s.write("user/hooks/old", "");
    s.program("repo/.git/hooks/pre-commit", "touch ~/hooks/x");
    let id = s.add_auto("touch c");
    for (who, opened) in [("The setup script", "'~/data'"), ("A git hook", "'~/data', '~/hooks'")] {
        let ask = s.ask(id, "stuck");
        assert_has!(ask["question"], format!("{who} failed after the sandbox blocked a write"));
        configure(&s, &format!("setup = 'touch ~/data/setup'\nsandbox_caches = [{opened}]"));
        s.answer(&ask, "retry");
    }
    s.reaches(id, "done");
    assert!(!s.path("repo/heard").exists());
}

/// An ACP agent that asks to run its task's first message, and keeps each answer in a file.
const ASKER: &str = r#"#!/bin/bash
answer() { echo "{\"jsonrpc\":\"2.0\",\"id\":$1,\"result\":$2}"; }
while read -r line; do
    id=$(echo "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
    case $line in
    *'"initialize"'*) answer $id '{"protocolVersion":1,"agentCapabilities":{"loadSession":true}}' ;;
    *session/new* | *session/load*) answer $id '{"sessionId":"s"}' ;;
    *session/cancel*) answer $prompt '{"stopReason":"cancelled"}' ;;
    *'has denied'*) echo denied >$INSPAN_TASK; answer $id '{"stopReason":"end_turn"}' ;;
    *session/prompt*)
        prompt=$id
        test -e command.ignored || echo "$line" | sed 's/.*"text":"\([^"\\]*\).*/\1/' >command.ignored
        echo '{"jsonrpc":"2.0","id":"ask","method":"session/request_permission","params":{"options":[{"optionId":"yes","name":"Yes","kind":"allow_once"},{"optionId":"no","name":"No","kind":"reject_once"}],"toolCall":{"toolCallId":"c","kind":"execute","title":"'"$(cat command.ignored)"'"}}}' ;;
    *'"optionId":"yes"'*) echo allowed >$INSPAN_TASK; answer $prompt '{"stopReason":"end_turn"}' ;;
    *'"optionId":"no"'*) echo denied >$INSPAN_TASK; answer $prompt '{"stopReason":"end_turn"}' ;;
    esac
done
"#;

fn ask_with(s: &TestHome, lines: &str) {
    s.configure(&format!(
        "agent = 'asker'\n{lines}\n[agents.asker]\nkind = 'acp'\ncommand = ['asker']"
    ));
}

fn with_asker(lines: &str) -> TestHome {
    let s = test_home();
    s.program("bin/asker", ASKER);
    ask_with(&s, lines);
    s
}

#[test]
fn always_offers_a_pattern_and_a_new_rule_releases_the_asks_that_it_covers() {
    let s = with_asker("");
    let commands = ["pytest -k one", "pytest -x tests", "ruff check .", "rm -r build"];
    let asks = commands.map(|command| s.ask(s.add_auto(command), "permission"));
    assert_has!(asks[0]["detail"], "`always` allows `pytest *`");
    s.answer(&asks[0], "always");
    s.reaches(2, "done");
    assert_has!(s.sh("inspan trust --list"), "allowed pattern  pytest *");

    assert_eq!(s.ask(3, "permission"), asks[2]);
    ask_with(&s, "allow = ['ruff *']");
    eventually("the landing", || s.show(3)["state"] == "done");

    s.answer(&asks[3], "always");
    s.reaches(s.add_auto("rm -r build"), "done");
    s.ask(s.add_auto("rm -r build src"), "permission");
}

#[test]
fn agents_that_wait_for_a_person_keep_no_task_from_starting() {
    let s = with_asker("slots = 1\nmax_live = 2");
    let asks = ["one", "two", "three"].map(|command| s.ask(s.add_auto(command), "permission"));
    s.reaches(s.add("touch c", "--agent script --auto-land --check true"), "done");
    let is_live = |id| s.show(id)["runs"][0]["live"] == true;
    assert_eq!(
        [1, 2, 3].map(is_live),
        [false, false, true],
        "those that waited longest are stopped"
    );

    s.kill_daemon();
    for (ask, choice) in asks.iter().zip(["allow", "allow", "deny"]) {
        s.answer(ask, choice);
    }
    for id in [1, 2, 3] {
        s.reaches(id, "done");
    }
    assert_eq!(s.sh("cat 1 2 3"), "allowed\nallowed\ndenied");
}
