//! A diff shows every change that would land.

use inspan_testkit::{TestHome, assert_has};

use crate::fixtures::web_client::WebClient;
use crate::test_home;

/// A sandbox in which task 1 has changed the file `c` from `before` to `after`, and awaits approval.
fn changed(before: &[u8], after: &[u8]) -> TestHome {
    let s = test_home();
    s.write("repo/c", before);
    s.write("after", after);
    s.sh("git add . && git commit -qm c");
    s.ask(s.add("cp $ROOT/after c", "--check true"), "approval");
    s
}

/// Looks in `inspan diff` on a terminal, on the terminal board and on the page.
fn assert_shown_everywhere(s: &TestHome, text: &str) {
    s.terminal(&["diff", "1"], 80).expect(text);
    let mut board = s.terminal(&[], 80);
    board.shows("Inbox");
    board.press("d");
    board.shows("file 1 of 1");
    board.press("G");
    board.shows(text);
    let page = WebClient::open(s).get("/tasks/1/review").text();
    let without_tags: String =
        page.split('<').filter_map(|part| Some(part.split_once('>')?.1)).collect();
    assert_has!(without_tags.replace("&lt;", "<").replace("&gt;", ">"), text);
}

#[test]
fn bytes_that_are_not_utf_8_are_told_apart() {
    let s = changed(b"caf\xe9\n", b"caf\xe8\n");
    assert_has!(s.sh("inspan diff 1"), "-caf<0xE9>\n+caf<0xE8>");
    assert_shown_everywhere(&s, "caf<0xE8>");
}

#[test]
fn a_new_line_ending_is_shown_and_a_piped_patch_still_applies() {
    let s = changed(b"one\n", b"one\r\n");
    assert_shown_everywhere(&s, "one^M");
    assert_has!(s.try_sh("inspan diff 1 | git apply").ends(0).err, "between LF and CRLF");
    assert_eq!(s.read("repo/c"), "one\r\n");
}

#[test]
fn the_end_of_a_long_line_is_shown() {
    let line = |end| format!("{}{end}\n", "x".repeat(6_000));
    assert_shown_everywhere(&changed(line("OLD").as_bytes(), line("NEW").as_bytes()), "NEW");
}

#[test]
fn a_diff_over_the_limit_says_so_and_the_page_asks_before_approving() {
    let s = test_home();
    s.write("large", format!("{}\n", "x".repeat(99)).repeat(170_000));
    s.ask(s.add("cp $ROOT/large c; echo unseen >d", "--check true"), "approval");
    assert_has!(s.try_sh("inspan diff 1 >/dev/null").ends(0).err, "cut at 16 MiB");
    assert_has!(
        WebClient::open(&s).get("/tasks/1/review").text(),
        "Not shown at all: d.",
        "data-approve data-confirm=\"Approve it? The diff is cut at 16 MiB"
    );
}

#[test]
fn a_nul_does_not_hide_the_changes_of_a_script() {
    let s = changed(b"echo safe\n", b"#\0\nhidden_command\n");
    assert_shown_everywhere(&s, "hidden_command");
}

#[test]
fn text_that_is_marked_as_binary_is_shown_and_a_real_binary_is_named() {
    let s = test_home();
    s.write("repo/.gitattributes", "a -diff\n");
    s.write("image", (0..=255).collect::<Vec<u8>>());
    s.sh("git add . && git commit -qm attributes");
    s.ask(s.add("echo marked >a; cp $ROOT/image a.png; echo plain >b", "--check true"), "approval");
    assert_has!(s.sh("inspan diff 1"), "-a\n+marked", "and b/a.png differ", "-b\n+plain");
}
