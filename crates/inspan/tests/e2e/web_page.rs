//! The web page in Chromium: it decides only what was seen, sends all that was written and nothing
//! else, and keeps its token to itself.

use inspan_testkit::{TestHome, assert_has};

use crate::agent_fixture::install;
use crate::boards::browse;

fn test_home() -> TestHome {
    let s = crate::test_home();
    install(&s, "node");
    s
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_double_click_answers_one_ask() {
    let s = test_home();
    for file in ["c", "d", "e", "f"] {
        s.ask(s.add(&format!("touch {file}"), "--check true"), "approval");
    }
    browse(&s, "double-click.js");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_form_sends_what_was_edited_once() {
    let s = test_home();
    s.new_repo("other");
    s.add("A draft", "--paused --check 'echo lint\nfalse'");
    s.write("note.txt", "attached");
    browse(&s, "forms.js");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_review_shows_every_change_and_its_comments_reach_the_agent() {
    let s = test_home();
    s.sh("seq 50 >gone; seq 50 >kept; git add . && git commit -qm numbers");
    let work = "rm -f gone; seq 50 | sed 40,42d >kept; seq 600 >long; echo $TURN >turn";
    s.ask(s.add(work, "--check true"), "approval");
    browse(&s, "review.js");
    let removed = "(a removed line, numbered as in the base)";
    assert_has!(
        s.messages_to(1)[1],
        format!("gone:7 {removed}: SEVEN"),
        format!("kept:42 {removed}: KEEP")
    );
    assert_has!(s.messages_to(1)[3], "kept:39: LATE");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_note_goes_with_the_option_that_is_clicked() {
    let s = test_home();
    s.ask(
        s.add("inspan ask 'Which colour?' --choice red --choice blue", "--check true"),
        "question",
    );
    browse(&s, "question.js");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn lines_reach_a_terminal_as_one_block_and_a_key_is_pressed_once() {
    let s = test_home();
    s.program(
        "bin/recorder",
        r#"stty raw -echo; [ "$1" = plain ] || printf '\033[?2004h'; printf Ready; exec cat >"$ROOT/keys-$1""#,
    );
    s.configure("[agents.tty]\nkind = 'terminal'\ncommand = ['recorder', '{prompt}']");
    s.add("bracketed", "--agent tty");
    s.add("plain", "--agent tty");
    browse(&s, "typing.js");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn no_credential_reaches_another_port() {
    let s = test_home();
    s.add("A draft", "--paused");
    browse(&s, "other-port.js");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn nothing_typed_is_lost_and_no_ask_is_a_dead_end() {
    let s = test_home();
    s.configure("check_rounds = 0\n[agents.priced]\nkind = 'acp'\ncommand = ['sh']");
    s.ask(s.add("seq 5 >lines; echo $TURN >>lines", "--check true"), "approval");
    let question =
        "test $TURN = 2 || inspan ask 'Which colours?' --choice red --choice green --choice blue";
    s.ask(s.add(question, "--check true"), "question");
    s.ask(s.add("touch x", "--check 'seq 200; echo FAILED: x; seq 200; test ! -e x'"), "exhausted");
    browse(&s, "typed.js");
    assert_has!(s.messages_to(1)[1], "My note", "lines:2-4: These", "- lines: Rename it");
    assert_has!(s.messages_to(2)[1], "red, blue");
    assert_eq!(s.landed(), ["My message"]);
}
