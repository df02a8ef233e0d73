//! `demo`.

use inspan_sys::process::Signal;
use inspan_testkit::assert_has;

use crate::test_home;

#[test]
fn the_demo_lands_its_tasks_and_leaves_nothing() {
    let s = test_home();
    let shown = s.sh("inspan demo");
    assert_has!(
        shown,
        "scripted",
        "sent back to the agent (round 1",
        "conflicts with main",
        "SIGKILL"
    );
    assert_eq!(shown.matches(" on main in greetings\n").count(), 4, "{shown}");
    assert_eq!(s.sh("ls $ROOT/tmp $ROOT/home | grep -c -e demo -e db || true"), "0");
}

#[test]
fn the_demo_opens_either_board_and_leaves_nothing() {
    let s = test_home();
    for (flag, shown) in [("--board", "farewell"), ("--web", "/?token=")] {
        let mut terminal = s.terminal(&["demo", flag], 80);
        terminal.expect(shown);
        // The board reads Ctrl-C as a key.
        if flag == "--board" {
            terminal.press("\x03")
        } else {
            terminal.signal(Signal::INT)
        }
        assert_eq!(
            (terminal.exit_code(), s.sh("ls ../tmp | grep -c demo || true").as_str()),
            (Some(0), "0")
        );
    }
}
