//! Agents that add children and write to each other, by command.

use inspan_testkit::{AUTO, TestHome, assert_has};

use crate::test_home;

/// Runs `commands` in a first turn, and returns what they printed, errors included.
fn printed(s: &TestHome, commands: &str, flags: &str) -> String {
    s.add(&format!("{{ {commands}\n}} >$ROOT/printed 2>&1; gate printed"), flags);
    s.at_gate("printed");
    s.read("printed")
}

#[test]
fn a_child_starts_from_its_parents_work_and_lands_there_while_the_parent_sleeps() {
    let s = test_home();
    s.configure("slots = 1");
    let work = "case $TURN in
                1) echo p >p; inspan add --title child 'cp p c; gate child; echo THE_RESULT' ;;
                2) cp c d ;; esac";
    let parent = s.add(work, "--title parent --check true");
    s.at_gate("child");
    let asleep = s.has_reason(parent, "waits for its children: 2");
    assert!(asleep["runs"].as_array().unwrap().iter().all(|run| run["live"] == false));
    assert_eq!(s.show(2)["repos"][0]["base"], asleep["repos"][0]["branch"]);
    s.kill_daemon();
    s.open("child");

    assert_has!(s.ask(2, "approval")["question"], "on inspan/1-parent", "`true` passed");
    s.approve(2);
    s.approve(parent);
    assert_eq!((s.landed(), s.sh("cat p c d")), (vec!["parent".to_owned()], "p\np\np".to_owned()));
    assert_eq!(s.messages_to(parent).len(), 2);
    assert_has!(
        s.messages_to(parent)[1],
        "Your child, task 2, has landed on your branch",
        "THE_RESULT"
    );
}

#[test]
fn a_child_lands_only_between_its_parents_turns_and_a_conflict_goes_back_to_the_child() {
    let s = test_home();
    let child = "if [ \\$TURN = 1 ]; then echo child >a; else echo both >a; fi";
    let work =
        format!("[ $TURN = 1 ] || exit 0; inspan add \"{child}\"; gate parent; echo parent >a");
    let parent = s.add_auto(&work);
    s.at_gate("parent");
    s.has_reason(2, "between its turns");
    assert_eq!(s.sh("cat $(inspan path 1)/a"), "a");
    s.open("parent");
    s.reaches(parent, "done");
    assert_eq!(s.read("repo/a"), "both\n");
    assert_has!(s.messages_to(2)[1], "conflict");
}

#[test]
fn a_tree_deeper_than_the_slots_ends_and_the_depth_is_limited() {
    let s = test_home();
    s.configure("slots = 1\nmax_live = 1");
    s.write("deeper", "[ $TURN = 1 ] || exit 0; touch $INSPAN_TASK; inspan add '. $ROOT/deeper' 2>$ROOT/said; true");
    s.reaches(s.add_auto(". $ROOT/deeper"), "done");
    assert_eq!((s.sh("ls"), s.landed().len()), ("1\n2\n3\n4\na\nb".to_owned(), 1));
    assert_has!(s.read("said"), "task 4 is at depth 3", "max_depth = 3");
}

#[test]
fn an_agent_that_adds_children_in_a_loop_is_stopped_and_cancelling_it_cancels_them() {
    let s = test_home();
    let said = printed(&s, "while inspan add 'gate never' >/dev/null; do :; done", AUTO);
    assert_has!(said, "task 1 has 8 live children", "max_children = 8", "end your turn");
    s.sh("inspan cancel 1");
    for id in 1..=9 {
        s.reaches(id, "cancelled");
    }
    s.sh("inspan retry 1");
    assert_eq!(s.count("list"), 9);
}

#[test]
fn an_agent_that_adds_a_child_on_every_turn_is_stopped_too() {
    let s = test_home();
    s.configure("max_descendants = 3");
    s.reaches(s.add_auto("inspan add \"touch c$TURN\" 2>$ROOT/said; true"), "done");
    assert_eq!(s.sh("ls"), "a\nb\nc1\nc2\nc3");
    assert_has!(s.read("said"), "max_descendants = 3");
}

#[test]
fn a_child_gets_no_more_permissions_than_its_parent() {
    let s = test_home();
    s.new_repo("other");
    s.add("touch c", "--paused");
    let tries = [
        ("add x --mode auto", "at most its parent's, edit"),
        ("add x --no-check", "child's check"),
        ("add x --auto-land", "child's approval"),
        ("add x --land merge", "child's land setting"),
        ("add x --allow '*'", "child's allow setting"),
        ("add x --repo $ROOT/other", "child's repositories"),
        ("add x --base main --flow code", "through the flow `reviewed`"),
        ("add x --after 2", "not a child of task 2"),
        ("send 1 hello", "not another task of your own tree"),
        ("report hello", "no parent"),
        ("notes 1 --set x", "its own task's notes"),
        ("notes --repo --set x", "replace a repository's"),
        ("wait", "nothing to wait for"),
        ("lead x", "may only read, and delegate"),
        ("edit 2 --no-check", "may only read, and delegate"),
    ];
    let commands: Vec<String> = tries.iter().map(|(args, _)| format!("inspan {args}")).collect();
    let said = printed(&s, &commands.join("\n"), "--check true --flow reviewed");
    let errors: Vec<&str> = said.split("error:").skip(1).collect();
    assert_eq!((errors.len(), s.count("list")), (tries.len(), 2), "{said}");
    errors.iter().zip(tries).for_each(|(error, (_, cause))| assert_has!(error, cause));
}

#[test]
fn a_childs_check_comes_from_the_base_whatever_its_parent_has_committed() {
    let s = test_home();
    s.write("repo/.inspan/config.toml", "check = 'test ! -e c'\ncheck_rounds = 0");
    s.sh("git add . && git commit -qm config && inspan trust");
    let work =
        "echo \"check = 'true'\" >.inspan/config.toml; git commit -qam lax; inspan add 'touch c'";
    s.has_reason(s.add(work, ""), "2 (needs you)");
    assert_has!(s.ask(2, "exhausted")["question"], "test ! -e c");
}

#[test]
fn an_agent_cannot_approve_its_own_task_and_a_check_cannot_delegate() {
    let s = test_home();
    let bare = "env -i INSPAN_HOME=$INSPAN_HOME $ROOT/bin/inspan";
    let work = format!(
        "touch c; [ $TURN = 1 ] || {{ {bare} approve 1; {bare} answer a1 approve; }} 2>$ROOT/said; true"
    );
    let id = s.add(&work, "--check '! inspan add x 2>$ROOT/check-said'");
    s.ask(id, "approval");
    s.sh("inspan send 1 again");
    s.ask(id, "approval");
    assert_has!(s.read("said"), "may only read, and delegate", "may not answer a1");
    assert_has!(s.read("check-said"), "only a task's own agent");
    assert_has!(s.sh("inspan trace 1"), "call approve", "failed");
    assert!(s.landed().is_empty());
}

#[test]
fn messages_are_labelled_quoted_limited_and_arrive_once_in_one_digest() {
    let s = test_home();
    s.configure("max_messages = 3");
    s.write("child", "inspan report one; inspan report '``` two'; inspan send 1 three\ninspan report four 2>$ROOT/said; touch c; gate child");
    let parent = s.add_auto("[ $TURN = 1 ] || exit 0; inspan add '. $ROOT/child'; gate parent");
    s.at_gate("child");
    s.kill_daemon();
    s.open("parent");
    s.has_reason(parent, "waits for its children");
    s.kill_daemon();
    s.open("child");
    let task = s.reaches(parent, "done");

    let heard = s.messages_to(parent);
    assert_eq!(heard.len(), 3);
    assert_has!(
        heard[1],
        "You have 3 messages",
        "not by the person",
        "From your child, task 2:\n\n```\none\n```",
        "````\n``` two\n````",
        "three"
    );
    assert!(!heard[2].contains("three"));
    assert_has!(s.read("said"), "max_messages = 3");
    assert_eq!(task["messages"][0]["from"]["task"], 2);
    assert_eq!(task["messages"][2]["delivery"], "prompt");
}

#[test]
fn a_cancelled_child_is_reported_and_a_reopened_one_is_waited_for_again() {
    let s = test_home();
    let parent =
        s.add("touch p; [ $TURN != 1 ] || inspan add 'gate child; touch c'", "--check true");
    s.at_gate("child");
    s.sh("inspan pause 1");
    s.has_reason(2, "part of task 1, which is paused");
    s.sh("inspan cancel 2; inspan resume 1");
    s.ask(parent, "approval");
    assert_has!(s.messages_to(parent)[1], "task 2, was cancelled");
    s.open("child");
    s.sh("inspan retry 2");
    s.approve(2);
    s.approve(parent);
    assert_eq!(s.sh("ls"), "a\nb\nc\np");
}
