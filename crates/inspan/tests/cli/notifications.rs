//! Notifications on the desktop, by command and by webhook.

use std::net::TcpListener;

use inspan_testkit::model::read_request;
use inspan_testkit::{assert_has, eventually};

use crate::sandbox;

#[test]
fn each_notifier_gives_the_reason_and_one_that_hangs_delays_nothing() {
    let s = sandbox();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    s.program("bin/notify-send", "echo \"$@\" >>$ROOT/desktop; exit 1");
    s.configure(&format!("[notify]\ncommand = ['sh', '-c', 'cat >>$ROOT/told; gate never']\nwebhook = '{url}/hook'\nntfy = '{url}/topic'"));
    s.approve(s.add("touch c", "--title '$(id) <b>'"));

    let mut requests: Vec<_> =
        server.incoming().take(4).map(|stream| read_request(&stream.unwrap()).unwrap()).collect();
    requests.sort();
    assert_has!(requests[0].1, "\"state\":\"done\"", "It landed on main");
    assert_has!(requests[1].1, "\"ask\":\"a1\"", "There is no check");
    assert_eq!(
        requests[2],
        ("/topic".into(), "Task 1 ($(id) <b>) is done: It landed on main.".into())
    );
    eventually("two of each", || {
        s.read("told").lines().count() == 2 && s.read("desktop").lines().count() == 2
    });
    assert_has!(s.read("desktop"), "$(id) &lt;b>", "needs you");
}

#[test]
fn a_notification_is_tried_again_through_an_outage_and_a_restart() {
    let s = sandbox();
    let deliver = "echo >>$ROOT/tries; test -e $ROOT/up || exit 75; cat >>$ROOT/told";
    s.configure(&format!("[notify]\ncommand = ['sh', '-c', '{deliver}']"));
    s.ask(s.add("touch c", ""), "approval");
    eventually("a second try", || s.read("tries").lines().count() > 1);
    s.kill_daemon();
    s.write("up", "");
    s.sh("inspan daemon start");
    eventually("the notice", || s.read("told").contains("needs you"));
    eventually("an empty outbox", || s.sh("ls $ROOT/home/outbox").is_empty());
}
