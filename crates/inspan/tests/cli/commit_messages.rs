//! The message of the commit that lands.

use inspan_testkit::{AUTO, TestHome, assert_has};

use crate::test_home;

const EXPLAINS: &str = r"touch file-$INSPAN_TASK; printf 'Done.\n```commit\nfix: dates\n\nThey were a day off.\n```\n'";

fn message(s: &TestHome) -> String {
    s.sh("git log -1 --format=%B").trim_end().to_owned()
}

#[test]
fn the_agents_account_is_shown_at_approval_and_lands_with_the_trailer() {
    let s = test_home();
    let ask = s.ask(s.add(EXPLAINS, "--check true"), "approval");
    assert_eq!(
        [&ask["commit_message"], &ask["detail"]],
        ["fix: dates\n\nThey were a day off.", "Done."]
    );
    s.approve(1);
    assert_eq!(message(&s), "fix: dates\n\nThey were a day off.\n\nInspan-Task: 1");
}

#[test]
fn the_messages_of_the_agents_own_commits_are_kept() {
    let s = test_home();
    let work = "touch c; git add c; git commit -qm 'Add c' -m 'It was missing.'; touch d";
    s.reaches(s.add(work, AUTO), "done");
    assert_eq!(message(&s), "Add c\n\nIt was missing.\n\nInspan-Task: 1");
}

#[test]
fn an_explicit_title_stays_the_subject() {
    let s = test_home();
    s.reaches(s.add(EXPLAINS, &format!("{AUTO} --title 'Fix the dates'")), "done");
    assert_eq!(
        message(&s),
        "Fix the dates\n\nfix: dates\n\nThey were a day off.\n\nInspan-Task: 1"
    );
}

#[test]
fn a_person_replaces_it_when_they_approve() {
    let s = test_home();
    s.ask(s.add(EXPLAINS, "--check true --title Title"), "approval");
    assert_has!(s.inspan(&["approve", "1", "--message", " \n"]).ends(2).err, "empty");
    s.inspan(&["approve", "1", "--message", "Mine\r\n\r\nBecause."]).ends(0);
    s.reaches(1, "done");
    assert_eq!(message(&s), "Mine\n\nBecause.\n\nInspan-Task: 1");
}

#[test]
fn a_message_from_before_the_work_was_sent_back_is_not_offered_for_the_new_work() {
    let s = test_home();
    let work = format!("[ $TURN = 1 ] || exec touch other\n{EXPLAINS}");
    s.ask(s.add(&work, "--check true --title Title"), "approval");
    s.sh("inspan reject 1 again");
    let message = s.ask(1, "approval")["commit_message"].to_string();
    assert!(message.starts_with("\"Title\\n\\n[ $TURN"), "{message}");
}
