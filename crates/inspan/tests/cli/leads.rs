//! Leads. The usual test agent runs its first message as a script, so leads use a separate one.

use inspan_testkit::{TestHome, assert_has, until};

use crate::test_home;

/// The lead runs `turns` as the arms of a `case` on its turn.
fn lead(turns: &str, flags: &str) -> TestHome {
    let s = test_home();
    s.write(
        "boss",
        format!("{}\ncase $TURN in\n{turns}\nesac", s.read("agent.sh").replace("exec sh", "#")),
    );
    s.configure(
        "slots = 1\n[agents.boss]\nkind = 'command'\ncommand = ['sh', '-c', 'exec sh $ROOT/boss']",
    );
    assert_eq!(s.sh(&format!("inspan lead THE_GOAL --agent boss {flags}")), "1");
    s
}

#[test]
fn a_leads_children_land_on_the_base_through_their_flow_and_it_sees_their_work() {
    let s = lead(
        "1) inspan add --agent script 'touch c'; inspan finish 2>$ROOT/said; true ;;
         2) ls >$ROOT/seen; touch mine; inspan finish ALL_DONE; echo last words ;;",
        "--check 'test -e c'",
    );
    s.has_reason(1, "2 (needs you)");
    assert_has!(s.messages_to(1)[0], "You lead the work", "THE_GOAL", "boss, scribe, script");
    assert_has!(s.read("said"), "still has live children: 2");
    assert_has!(s.ask(2, "approval")["question"], "on main", "`test -e c` passed");
    s.approve(2);
    let task = s.reaches(1, "done");
    assert_eq!(
        (task["summary"].as_str(), task["children"][0].as_u64()),
        (Some("ALL_DONE"), Some(2))
    );
    assert_eq!((s.read("seen").as_str(), s.sh("ls").as_str()), ("a\nb\nc\n", "a\nb\nc"));
    assert_eq!((s.landed().len(), s.sh("git branch").as_str()), (1, "* main"));
}

#[test]
fn a_lead_that_just_stops_is_reminded_once_and_then_the_person_is_asked() {
    let s = lead("*) echo hmm ;;", "");
    let ask = s.ask(1, "stuck");
    assert_has!(ask["question"], "stopped without finishing");
    assert_eq!(s.messages_to(1).len(), 2);
    assert_has!(s.messages_to(1)[1], "call `finish`");
    s.answer(&ask, "done");
    s.reaches(1, "done");
}

#[test]
fn a_lead_wakes_on_its_timer_and_on_a_message_and_works_on_while_its_question_is_open() {
    let s = lead(
        "1) inspan wait --timeout 1s ;;
         2) inspan wait --timeout 1h ;;
         3) inspan ask 'Which?' --choice red --choice blue --recommend blue; inspan add --agent script 'touch c' ;;
         4) gate fourth ;;
         5) inspan finish ;;",
        "--auto-land --check true",
    );
    until("the second turn", || s.messages_to(1).get(1).cloned());
    s.has_reason(1, "waits for a message; it wakes by");
    assert_has!(s.messages_to(1)[1], "is up");
    s.kill_daemon();
    s.sh("inspan send 1 HELLO");
    s.at_gate("fourth");
    s.open("fourth");
    let ask = s.ask(1, "question");
    assert_eq!(
        (ask["choices"][1].as_str(), ask["detail"].as_str()),
        (Some("blue"), Some("It recommends: blue"))
    );
    assert_eq!((s.messages_to(1)[2].as_str(), s.landed().len()), ("HELLO", 1));
    s.answer(&ask, "green");
    s.reaches(1, "done");
    assert_has!(s.messages_to(1)[4], "The person answers: green", "Which?");
}

#[test]
fn a_lead_cannot_choose_a_laxer_flow_or_approve() {
    let s = lead(
        "1) inspan add x --flow code 2>$ROOT/said; inspan add x --agent scribe --flow research ;;
         2) inspan add 'gate child' --agent script; inspan approve 3 2>>$ROOT/said; true ;;",
        "--flow reviewed",
    );
    s.has_reason(1, "its children: 3");
    assert_has!(s.read("said"), "through the flow `reviewed`", "may only read, and delegate");
    assert_eq!(s.show(3)["flow"], "reviewed");
    assert_has!(s.try_sh("inspan lead x --auto-land").ends(2).err, "nothing has checked");
}
