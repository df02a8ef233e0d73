//! Messages to a `command` agent. Those to Claude Code are among the end-to-end tests.

use inspan_testkit::assert_has;

use crate::test_home;

const ODD: [&str; 5] = ["--help", "- [ ] fix", "$(id)", "!ls", "/clear"];

#[test]
fn prompts_and_messages_that_look_like_syntax_arrive_as_text() {
    let s = test_home();
    for text in ODD {
        let id = s.add(text, "--agent scribe");
        s.ask(id, "approval");
        s.inspan(&["send", &id.to_string(), "--", text]).ends(0);
        s.approve(id);
        assert_eq!(s.read(&format!("repo/heard-{id}")), text.repeat(2));
    }
    s.inspan(&["add", "- [ ] needs no dashes", "--paused"]).ends(0);
}

#[test]
fn messages_to_an_agent_that_is_not_started_busy_or_gone_arrive_once_and_in_order() {
    let s = test_home();
    let prompt = "gate busy; echo $TURN >c";
    let id = s.add(prompt, "--paused");
    assert_eq!(s.json("send 1 early")["status"], "queued");
    s.sh("inspan resume 1");
    s.at_gate("busy");
    assert_eq!(s.json("send 1 busy")["status"], "queued");
    s.kill_daemon();
    s.open("busy");
    let ask = s.ask(id, "approval");
    s.sh("inspan send 1 approve");
    assert_ne!(s.ask(id, "approval")["id"], ask["id"], "a message voids the approval");

    assert_eq!(s.messages_to(id), [prompt, "early", "busy", "approve"]);
    assert!(
        s.show(id)["messages"]
            .as_array()
            .unwrap()
            .iter()
            .all(|message| message["delivery"] == "prompt")
    );
}

#[test]
fn a_message_that_never_arrived_is_shown_as_failed() {
    let s = test_home();
    s.add("true", "--paused");
    assert_has!(s.sh("inspan send 1 hello; inspan cancel 1; inspan show 1"), "hello (failed");
}
