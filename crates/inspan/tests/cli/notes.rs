//! Notes, and going on from them in a new conversation.

use inspan_testkit::{assert_has, eventually};

use crate::fixtures::acp::with_acp;
use crate::test_home;

#[test]
fn a_person_reads_and_edits_notes_and_loses_no_edit() {
    let mut s = test_home();
    s.write("saved", b"\xef\xbb\xbfone\r\ntwo\r\n");
    assert_eq!(s.sh("inspan notes --file ../saved >/dev/null; inspan daemon restart >/dev/null; inspan notes --append three"), "one\ntwo\nthree");
    s.set("EDITOR", "sed -i /two/d");
    assert_eq!(s.sh("inspan notes --repo --edit"), "one\nthree");
    s.program("bin/racing", "inspan notes --append theirs; echo mine >>\"$1\"");
    assert_has!(
        s.try_sh("EDITOR=racing inspan notes --edit").ends(5).err,
        "have changed",
        "yours are in"
    );
    assert_has!(s.sh("cat ../tmp/inspan-notes-*"), "mine");
    assert_has!(s.try_sh("yes | head -c 40000 | inspan notes --file -").ends(2).err, "32 KiB");
    assert_has!(s.try_sh("inspan notes --file -").ends(2).err, "is empty");
    assert_eq!(s.json("notes")["text"], "one\nthree\ntheirs");
}

#[test]
fn a_new_conversation_starts_from_the_tasks_notes_children_and_messages() {
    let s = test_home();
    let work = "case $TURN in
                1) inspan add --title helper 'inspan report UNREAD; touch c; gate child'; gate parent
                   inspan notes --repo --append LESSON; inspan refresh THE_NOTES ;;
                2) inspan notes >$ROOT/read; inspan wait 2 2>$ROOT/said; true ;; esac";
    let parent = s.add_auto(work);
    s.at_gate("child");
    s.open("parent");
    eventually("the second turn", || s.read("said").contains("is your child"));
    assert_has!(
        s.messages_to(parent)[1],
        "inspan add --title",
        "THE_NOTES\n",
        "Task 2: helper (running)",
        "```\nUNREAD\n```",
        "```\nLESSON\n```"
    );
    s.open("child");
    s.reaches(parent, "done");
    assert_eq!((s.messages_to(parent).len(), s.read("read").as_str()), (3, "THE_NOTES\n"));
}

#[test]
fn a_context_that_is_reported_full_as_a_turn_ends_is_refreshed_after_the_next() {
    let s = with_acp("", "");
    let full = s.read("acp.sh").replace(r#"\"used\":0"#, r#"\"used\":90"#);
    s.write("acp.sh", full);
    s.add("work", "--check 'test $(wc -l <turns-1) -ge 4'");
    s.ask(1, "approval");
    let prompts = s.read("prompts");
    let place = |words| prompts.find(words).unwrap_or_else(|| panic!("no {words} in {prompts}"));
    assert!(place("nearly full") < place("You are taking over"));
}
