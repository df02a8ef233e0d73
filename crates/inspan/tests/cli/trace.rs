//! Spans, their tree, and their export.

use std::io::Write;
use std::net::TcpListener;
use std::time::{Duration, Instant};

use inspan_testkit::mock_model::read_request;
use inspan_testkit::{TestHome, assert_has, eventually};
use serde_json::{Value, json};

use crate::fixtures::database::let_years_pass;
use crate::test_home;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";

fn spans(s: &TestHome, id: impl ToString) -> Vec<Value> {
    let lines = s.sh(&format!("inspan trace {} --jsonl", id.to_string()));
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn outline(spans: &[Value]) -> Vec<String> {
    let line = |span: &Value| {
        let words = ["kind", "name", "outcome", "liveness"]
            .into_iter()
            .filter_map(|name| span[name].as_str());
        " ".repeat(span["depth"].as_u64().unwrap() as usize) + &words.collect::<Vec<_>>().join(" ")
    };
    spans.iter().map(line).collect()
}

#[test]
fn a_task_is_one_tree_of_commands_flows_steps_runs_and_calls() {
    let s = test_home();
    let id = s.add(
        "echo $TRACEPARENT >$ROOT/parent$TURN; touch c$TURN; inspan list",
        "--check 'test -e c2 || exit 7'",
    );
    s.ask(id, "approval");
    assert_eq!(outline(&spans(&s, id))[1], " flow code live");
    s.sh("inspan approve 1");
    s.reaches(id, "done");
    let spans = spans(&s, id);
    let expected = [
        "command add succeeded",
        " flow code succeeded",
        "  step work succeeded",
        "   run script succeeded",
        "    call list succeeded",
        "  step check failed",
        "   run check failed",
        "  step work succeeded",
        "   run script succeeded",
        "    call list succeeded",
        "  step check succeeded",
        "   run check succeeded",
        "  step approve succeeded",
        "  command approve succeeded",
        "  step land succeeded",
    ];
    assert_eq!(outline(&spans), expected);
    let add = &spans[0];
    let run = &spans[3];
    let call = &spans[4];
    let check = &spans[6];
    assert_eq!(
        (&add["who"]["kind"], &add["directory"]),
        (&json!("person"), &json!(s.path("repo")))
    );
    assert_eq!(
        (&call["who"], &call["step"]),
        (&json!({"kind": "run", "task": 1, "run": 1}), &json!("work"))
    );
    assert_eq!((&check["exit_code"], &check["flow"]), (&json!(7), &json!("code")));
    assert_eq!(
        s.read("parent1"),
        format!("00-{}-{}-01\n", run["trace"], run["id"]).replace('"', "")
    );
    assert_has!(
        s.sh("inspan trace 1"),
        "add, by you",
        "└ task 1, flow code",
        "  │ └ run 2: check",
        "exited with status 7"
    );
    assert_eq!(s.sh("git status --porcelain --ignored"), "");
}

#[test]
fn a_traceparent_is_joined_dropped_or_ignored() {
    let s = test_home();
    let add = |parent: &str| {
        let id = s.sh(&format!("TRACEPARENT='{parent}' inspan add x --paused"));
        spans(&s, &id).into_iter().find(|span| span["task"].as_u64() == id.parse().ok()).unwrap()
    };
    let unrecorded = add(&format!("00-{TRACE}-b7ad6b7169203331-01"));
    assert_eq!((&unrecorded["trace"], &unrecorded["parent"]), (&json!(TRACE), &Value::Null));
    assert_eq!(
        add(&format!("00-{TRACE}-{}-01", unrecorded["id"].as_str().unwrap()))["parent"],
        unrecorded["id"]
    );
    for invalid in [format!("00-{TRACE}-0000000000000000-01"), "é\n".to_owned()] {
        let span = add(&invalid);
        assert!(span["trace"] != TRACE && span["parent"].is_null());
    }
    assert_eq!(spans(&s, &TRACE[..8]).len(), 4);
    s.try_sh("inspan trace ffffffff").ends(2);
}

#[test]
fn schedules_skills_refusals_and_commands_without_a_daemon_have_spans() {
    let s = test_home();
    s.write("home/skills/tidy.md", "touch c");
    s.write("home/flows/own.toml", "[[steps]]\nkind = 'work'\nskill = 'tidy'");
    s.sh("inspan init --check true; inspan approve 9 || true; inspan add '#' --flow own");
    s.sh("inspan wait 1 || true");
    assert_eq!(spans(&s, 1)[2]["skill"], "tidy");
    assert_has!(s.sh("inspan trace"), "init, by you", "approve, by you", "there is no task 9");
    s.sh("inspan schedule add '* * * * *' true");
    let_years_pass(&s);
    eventually("the firing", || s.try_sh("inspan show 2").code == 0);
    assert_eq!(spans(&s, 2)[1]["who"], json!({"kind": "schedule", "schedule": 1}));
}

#[test]
fn no_secret_is_in_a_span() {
    let s = test_home();
    let add = "inspan add \"touch c # $MY_TOKEN\" --check \"PASSWORD=swordfish true $MY_TOKEN\"";
    s.sh(&format!("export MY_TOKEN=hunter22; {add}"));
    s.ask(1, "approval");
    s.sh("inspan send 1 'it is hunter22'");
    let trace = s.sh("inspan trace 1 --jsonl");
    assert_has!(trace, "PASSWORD=[hidden] true [hidden]", "it is [hidden]");
    assert!(
        !trace.contains("hunter22") && !trace.contains("swordfish") && !trace.contains("MY_TOKEN")
    );
}

#[test]
fn a_run_is_live_then_unknown_then_interrupted() {
    let s = test_home();
    let id = s.add("gate work", "");
    let run = s.live_run(id);
    assert_eq!(outline(&spans(&s, id))[3], "   run script live");
    s.kill_daemon();
    std::fs::remove_file(run["socket"].as_str().unwrap()).unwrap();
    s.has_reason(id, "cannot be reached");
    assert_eq!(outline(&spans(&s, id))[3], "   run script unknown");
    s.reboot();
    eventually("the run's end", || outline(&spans(&s, id))[3] == "   run script interrupted");
}

#[test]
fn eight_processes_that_write_spans_at_once_lose_none_to_a_kill() {
    let s = test_home();
    s.arm("add-before-reply");
    s.sh(&format!(
        "export TRACEPARENT=00-{TRACE}-b7ad6b7169203331-01
         for writer in $(seq 8); do
             (for n in $(seq 10); do inspan notes --append $writer.$n; done; inspan add x --paused) &
         done >/dev/null; wait"
    ));
    let spans = spans(&s, TRACE);
    let count = |name: &str| spans.iter().filter(|span| span["name"] == name).count();
    assert_eq!((count("notes"), count("add"), s.sh("inspan notes").lines().count()), (80, 8, 80));
}

#[test]
fn spans_are_exported_and_a_failed_export_warns_once_and_fails_nothing() {
    let s = test_home();
    let collector = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", collector.local_addr().unwrap());
    let take = |status: u16| answer(&collector, &format!("{status} So"));
    s.configure(&format!("[trace]\notlp = '{url}'"));
    let id = s.add_auto("touch c");
    take(503);
    s.reaches(id, "done");
    take(503);
    let sent = take(200);
    let ids = |spans: &[Value], name| {
        std::collections::BTreeSet::from_iter(spans.iter().map(|span| span[name].to_string()))
    };
    assert_eq!(ids(&sent, "spanId"), ids(&spans(&s, id), "id"));
    assert_eq!((&sent[0]["name"], &sent[0]["status"]["code"]), (&json!("command add"), &json!(1)));
    assert_eq!(s.read("home/daemon.log").matches("cannot export").count(), 1);

    std::thread::scope(|scope| {
        let asked = scope.spawn(|| take(200));
        assert_eq!(s.json(&format!("trace 1 --otlp {url}"))["sent"], sent.len());
        assert_eq!(asked.join().unwrap().len(), sent.len());
    });
    drop(collector);
    assert_has!(s.try_sh(&format!("inspan trace 1 --otlp {url}")).ends(1).err, "cannot export");
}

/// Answers one export with a status and any headers, and returns its spans.
fn answer(collector: &TcpListener, head: &str) -> Vec<Value> {
    let (mut stream, _) = collector.accept().unwrap();
    let (target, body) = read_request(&stream).unwrap();
    write!(stream, "HTTP/1.1 {head}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n").unwrap();
    assert_eq!(target, "/v1/traces");
    let mut body: Value = serde_json::from_str(&body).unwrap();
    serde_json::from_value(body["resourceSpans"][0]["scopeSpans"][0]["spans"].take()).unwrap()
}

#[test]
fn refused_spans_are_not_sent_again_and_a_request_to_wait_is_obeyed() {
    let s = test_home();
    let collector = TcpListener::bind("127.0.0.1:0").unwrap();
    s.configure(&format!("[trace]\notlp = 'http://{}'", collector.local_addr().unwrap()));
    let mut refused = Vec::new();
    for status in ["400 Bad", "413 Large", "500 Broken"] {
        s.sh("inspan notes --append x");
        let spans = answer(&collector, status);
        assert!(spans.iter().all(|span| !refused.contains(span)), "sent again before {status}");
        refused.extend(spans);
    }
    assert_has!(s.read("home/daemon.log"), "400 Bad Request, so those spans were dropped");

    s.sh("inspan notes --append x");
    let start = Instant::now();
    let kept = answer(&collector, "429 Later\r\nretry-after: 3");
    assert!(kept.iter().all(|span| !refused.contains(span)));
    assert_eq!(answer(&collector, "200 OK"), kept);
    assert!(start.elapsed() >= Duration::from_secs(3));
}
