//! Notifications on the desktop, by command and by webhook. The end-to-end tests have ntfy and
//! Telegram.

use std::io::Write;
use std::net::TcpListener;

use inspan_testkit::mock_model::read_request;
use inspan_testkit::{TestHome, assert_has, eventually, until};
use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use crate::test_home;

fn with_desktop() -> TestHome {
    let mut s = test_home();
    s.set("TZ", "UTC");
    s.program("bin/notify-send", "echo \"$@\" END >>$ROOT/desktop");
    s
}

fn in_hours(hours: i64) -> String {
    (Timestamp::now() + hours.hours()).strftime("%H:%M").to_string()
}

fn outbox(s: &TestHome) -> Value {
    serde_json::from_str(&s.read("home/outbox.json")).unwrap_or_default()
}

#[test]
fn each_channel_gives_the_reason_and_a_link_and_one_that_hangs_delays_nothing() {
    let s = with_desktop();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/hook", server.local_addr().unwrap());
    s.configure(&format!(
        "[notify]\ncommand = ['sh', '-c', 'cat >>$ROOT/told; gate never']\nwebhook = '{url}'"
    ));
    s.sh("inspan web --no-open --listen 127.0.0.1:0");
    let hooked = || {
        let mut stream = server.accept().unwrap().0;
        let (_, body) = read_request(&stream).unwrap();
        write!(stream, "HTTP/1.1 204 OK\r\n\r\n").unwrap();
        serde_json::from_str::<Value>(&body).unwrap()
    };

    s.add("touch c", "--title '$(id) <b>'");
    let ask = hooked();
    assert_eq!((&ask["ask"], &ask["state"]), (&json!("a1"), &json!("needs_you")));
    assert_has!(ask["reason"], "There is no check");
    assert!(ask["url"].as_str().unwrap().ends_with("/tasks/1/review"), "{ask}");
    eventually("the desktop", || s.read("desktop").contains("Task 1 ($(id) &lt;b>) needs you"));
    s.at_gate("never");
    assert_eq!(serde_json::from_str::<Value>(&s.read("told")).unwrap(), ask);

    s.approve(1);
    assert_eq!(hooked()["text"], "Task 1 ($(id) <b>) is done: It landed on main.");
}

#[test]
fn a_notification_is_tried_again_through_an_outage_and_a_restart() {
    let s = test_home();
    let deliver = "echo >>$ROOT/tries; test -e $ROOT/up || exit 75; cat >>$ROOT/told";
    s.configure(&format!("[notify]\ncommand = ['sh', '-c', '{deliver}']"));
    s.ask(s.add("touch c", ""), "approval");
    eventually("a second try", || s.read("tries").lines().count() > 1);
    assert_has!(
        s.sh("inspan daemon status"),
        "notifications fail, because `sh` asks to be run again"
    );
    s.kill_daemon();
    s.write("up", "");
    s.sh("inspan daemon start");
    eventually("the notice", || s.read("told").contains("needs you"));
    eventually("an empty outbox", || outbox(&s)["waiting"]["command"] == json!([]));
}

#[test]
fn quiet_hours_hold_a_burst_which_then_comes_as_one_message_without_what_was_answered() {
    let s = with_desktop();
    let command = "command = ['sh', '-c', 'cat >>$ROOT/told']";
    s.configure(&format!("[notify]\n{command}\nquiet_hours = '{}-{}'", in_hours(-2), in_hours(2)));
    for name in ["c", "d", "e"] {
        s.ask(s.add(&format!("touch {name}"), ""), "approval");
    }
    s.approve(2);
    eventually("the last notice", || {
        outbox(&s)["waiting"]["desktop"].to_string().contains("is done")
    });
    s.kill_daemon();
    assert_has!(s.sh("inspan notify test"), "desktop   sent", "command   sent");
    assert_eq!((s.read("desktop").matches("END").count(), s.read("told").lines().count()), (1, 1));

    s.configure(&format!("[notify]\n{command}"));
    let burst = until("the burst", || {
        Some(s.read("desktop").split_once("END")?.1.to_owned()).filter(|rest| rest.contains("END"))
    });
    assert_has!(
        burst,
        "2 to decide, 1 done.",
        "Task 1 (touch c) needs you",
        "Task 2 (touch d) is done"
    );
    assert!(!burst.contains("Task 2 (touch d) needs you"), "{burst}");
    eventually("each by itself", || s.read("told").matches("\"text\":\"Task ").count() >= 3);
}

#[test]
fn the_briefs_that_were_missed_are_sent_as_one() {
    let s = test_home();
    let times = format!("brief_at = ['{}', '{}']", in_hours(-3), in_hours(-2));
    s.configure(&format!("[notify]\ncommand = ['sh', '-c', 'cat >>$ROOT/told']\n{times}"));
    s.ask(s.add("touch c", ""), "approval");
    eventually("the notice", || outbox(&s)["waiting"]["command"] == json!([]));
    s.sh("inspan daemon stop");
    assert!(!s.read("told").contains("to review"));

    let mut stored = outbox(&s);
    stored["briefs_checked"] = json!(Timestamp::now() - 48.hours());
    s.write("home/outbox.json", stored.to_string());
    s.sh("inspan daemon start");
    eventually("the brief", || {
        let stored = outbox(&s);
        stored["last_brief"].is_string() && stored["waiting"]["command"] == json!([])
    });
    assert_eq!(s.read("told").matches("1 to review").count(), 1);
    assert_has!(s.read("told"), "Review, in this order:\\nTask 1, touch c");
}

#[test]
fn a_wrong_setting_gets_its_cause_and_remedy() {
    let s = test_home();
    assert_has!(s.try_sh("inspan notify test").ends(1).err, "no channel is on");
    let cases = [
        ("ntfy = 'https://ntfy.example'", "a server and a topic"),
        ("ntfy = 'https://ntfy.example/my topic'", "a server and a topic"),
        ("telegram_token = 'bot123'", "the token from @BotFather"),
        ("telegram_chat = -100", "private chat"),
        ("quiet_hours = '10pm-7am'", "24-hour clock"),
        ("brief_at = ['25:00']", "24-hour clock"),
    ];
    for (line, remedy) in cases {
        s.configure(&format!("[notify]\n{line}"));
        assert_has!(s.try_sh("inspan notify test").ends(2).err, remedy);
    }
    s.configure("[notify]\ncommand = ['absent']\nquiet_hours = '22:00 – 7:30'");
    assert_has!(s.try_sh("inspan notify test").ends(1).out, "command   failed: `absent` failed");
    assert_has!(
        s.try_sh("inspan add 'touch c'").ends(0).err,
        "notifications fail, because `absent`"
    );
}

#[test]
fn no_agent_gets_the_bots_token() {
    let mut s = test_home();
    s.set("BOT", "123:SECRET");
    s.configure("[notify]\ntelegram_token = '123:SECRET'\ntelegram_api = 'http://127.0.0.1:1'");
    let look = "{ env; cat $INSPAN_HOME/*.toml; inspan daemon status; true; } >seen 2>&1";
    s.approve(s.add(look, "--sandbox"));
    assert_has!(s.read("repo/seen"), "INSPAN_TASK=1");
    assert!(
        !s.read("repo/seen").contains("SECRET") && !s.read("home/daemon.log").contains("SECRET")
    );
}
