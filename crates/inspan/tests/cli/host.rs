//! A host's socket, as another program would use it.

use inspan_testkit::assert_has;
use serde_json::{Value, json};

use crate::fixtures::acp::with_acp;
use crate::fixtures::viewer::Viewer;
use crate::test_home;

#[test]
fn viewers_get_the_journal_and_their_mistakes_do_not_touch_the_agent() {
    let s = test_home();
    let id = s.add_auto("echo hello; gate work; touch c");
    let run = s.live_run(id);
    let mut observer = Viewer::join(&run, "observer");
    let mut controller = Viewer::join(&run, "controller");
    assert_eq!(observer.next("output")["text"], "hello\n");

    observer.send(r#"{"type": "interrupt"}"#);
    assert_eq!(observer.next("error")["code"], "read_only");
    observer.send("{");
    assert_eq!(observer.next("error")["code"], "malformed");
    observer.send(&"x".repeat(26 << 20));
    assert_eq!(observer.next("error")["code"], "frame_overflow");
    for (id, ok) in [("inspan-1", true), ("new", false)] {
        controller.send(&json!({"type": "deliver", "id": id, "text": "again"}).to_string());
        assert_eq!(controller.next("ack")["ok"], ok);
    }

    s.open("work");
    controller.next("ended");
    s.reaches(id, "done");
    assert_eq!(s.messages_to(id).len(), 1);
    assert!(!std::path::Path::new(run["socket"].as_str().unwrap()).exists());
}

#[test]
fn two_controllers_and_an_observer_all_see_both_controllers_turns() {
    let s = with_acp("", "");
    let run = s.live_run(s.add("GATE", ""));
    let mut viewers = ["controller", "controller", "observer"].map(|role| Viewer::join(&run, role));
    let mut seen = viewers.each_mut().map(|viewer| vec![viewer.next("message")["text"].clone()]);
    for (viewer, text) in viewers.iter_mut().zip(["from one", "from two"]) {
        for (id, text) in [(text, text), (text, text), ("empty", " ")] {
            viewer.send(&json!({"type": "deliver", "id": id, "text": text}).to_string());
        }
    }
    let mut witness = Viewer::join(&run, "controller");
    witness.send(&json!({"type": "deliver", "id": "from two", "text": "from two"}).to_string());
    viewers[..2]
        .iter_mut()
        .for_each(|viewer| assert_eq!(viewer.next("ack")["detail"], "it is empty"));
    s.open("turn1");
    for (viewer, seen) in viewers.iter_mut().zip(&mut seen) {
        seen.extend([0, 1].map(|_| viewer.next("message")["text"].clone()));
        seen.sort_by_key(Value::to_string);
        assert!(seen[0].as_str().unwrap().starts_with("GATE\n\nWhen you have changed files"));
        assert_eq!(seen[1..], ["from one", "from two"]);
    }
    assert_eq!(witness.next("ack")["ok"], true);
    s.ask(1, "approval");
    assert_eq!(s.read("prompts").matches("from ").count(), 2);
}

#[test]
fn reconnecting_with_from_has_no_gap_and_no_repeat() {
    let s = test_home();
    let run = s.live_run(s.add("for n in 1 2 3; do echo $n; gate $n; done", ""));
    let mut seq = 0;
    for n in 1..=3 {
        s.at_gate(&n.to_string());
        let frame = Viewer::join_from(&run, "observer", seq).next("output");
        assert_eq!(frame["text"], format!("{n}\n"));
        seq = frame["seq"].as_u64().unwrap();
        s.open(&n.to_string());
    }
}

#[test]
fn in_a_flood_a_viewer_that_never_reads_is_disconnected_and_a_fast_one_gets_everything() {
    const PIECE: usize = 10 << 20;
    let s = test_home();
    // The gates keep the fast viewer from falling behind on a busy machine.
    let flood = format!(
        "for n in 1 2 3 4 5 6; do gate $n; yes 0123456789abcde | head -c {PIECE}; done; gate end"
    );
    let run = s.live_run(s.add(&flood, ""));
    let mut stalled = Viewer::join(&run, "observer");
    let mut fast = Viewer::join(&run, "observer");
    let mut bytes = 0;
    for n in 1..=6 {
        s.open(&n.to_string());
        while bytes < n * PIECE {
            bytes += fast.next("output")["text"].as_str().unwrap().len();
        }
    }
    assert_eq!((bytes, &stalled.next("error")["code"]), (60 << 20, &json!("lagged")));
    assert_has!(s.sh("inspan daemon log"), "32 MiB behind");
}
