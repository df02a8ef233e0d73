//! A host's socket, as another program would use it.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use inspan_testkit::until;
use serde_json::{Value, json};

use crate::sandbox;

struct Viewer(BufReader<UnixStream>);

impl Viewer {
    fn join(run: &Value, role: &str) -> Self {
        let mut viewer =
            Self(BufReader::new(UnixStream::connect(run["socket"].as_str().unwrap()).unwrap()));
        viewer.send(&json!({"type": "hello", "role": role, "from": 0}).to_string());
        assert_eq!(viewer.next("welcome")["role"], role);
        viewer
    }

    fn send(&mut self, line: &str) {
        // A host hangs up in the middle of a line that is too long.
        let _ = writeln!(self.0.get_mut(), "{line}");
    }

    fn next(&mut self, kind: &str) -> Value {
        let mut frames = (&mut self.0)
            .lines()
            .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        frames.find(|frame| frame["type"] == kind).unwrap()
    }
}

#[test]
fn viewers_get_the_journal_and_their_mistakes_do_not_touch_the_agent() {
    let s = sandbox();
    let id = s.add_auto("echo hello; gate work; touch c");
    let run = s.live_run(id);
    let (mut observer, mut controller) =
        (Viewer::join(&run, "observer"), Viewer::join(&run, "controller"));
    assert_eq!(observer.next("output")["text"], "hello\n");

    observer.send(r#"{"type": "interrupt"}"#);
    assert_eq!(observer.next("error")["code"], "read_only");
    observer.send("{");
    assert_eq!(observer.next("error")["code"], "malformed");
    observer.send(&"x".repeat((24 << 20) + 9));
    assert_eq!(observer.next("error")["code"], "frame_overflow");
    for (id, ok) in [("inspan-1", true), ("new", false)] {
        controller.send(&json!({"type": "deliver", "id": id, "text": "again"}).to_string());
        assert_eq!(controller.next("ack")["ok"], ok);
    }

    s.open("work");
    controller.next("ended");
    s.reaches(id, "done");
    assert_eq!(s.heard(id).len(), 1);
    assert!(!std::path::Path::new(run["socket"].as_str().unwrap()).exists());
}

#[test]
fn a_viewer_that_does_not_read_is_shed_and_slows_nothing() {
    let s = sandbox();
    let id =
        s.add_auto("gate start; yes 0123456789 | head -c 40000000; touch $ROOT/printed; gate end");
    let mut viewer = Viewer::join(&s.live_run(id), "observer");
    s.open("start");
    until("the agent to finish printing", || s.path("printed").exists().then_some(()));
    assert_eq!(viewer.next("error")["code"], "lagged");
}
