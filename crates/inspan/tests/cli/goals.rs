//! Standing goals. The metric counts the lines of the file `todo`.

use inspan_testkit::{TestHome, assert_has};
use serde_json::json;

use crate::fixtures::acp::with_acp;
use crate::test_home;

const METRIC: &str = "--metric 'grep -c . todo'";
const FIX_ONE: &str = "inspan add --agent script --title fix '[ $TURN != 1 ] || sed -i 1d todo'";

/// Each round's lead runs `first_turn`, and does nothing in its later turns.
fn goal(first_turn: &str, flags: &str) -> TestHome {
    let s = test_home();
    let script = s.read("agent.sh").replace("exec sh", "#");
    s.write("boss", format!("{script}\n[ $TURN = 1 ] || exit 0\n{first_turn}"));
    s.configure("[agents.boss]\nkind = 'command'\ncommand = ['sh', '-c', 'exec sh $ROOT/boss']");
    s.sh("seq 2 >todo; git add todo; git commit -qm todo; echo THE_GOAL >../GOAL.md");
    s.sh(&format!("inspan goal add lint --file ../GOAL.md --cron @yearly --agent boss {flags}"));
    s
}

fn run(s: &TestHome) -> u32 {
    s.sh("inspan goal run lint").parse().unwrap()
}

#[test]
fn a_goal_hands_its_memory_and_history_on_and_stops_at_its_target() {
    let lead = format!("inspan notes --append \"LESSON_$INSPAN_TASK\"; {FIX_ONE}");
    let s = goal(&lead, &format!("{METRIC} --target 0 --check true"));
    assert_has!(s.sh("inspan goal list"), "lint", "2 (target 0 or lower)", "next round");

    let first = run(&s);
    s.has_reason(first, "2 (needs you)");
    assert_has!(s.try_sh("inspan goal run lint").ends(5).err, "is not finished");
    s.sh("inspan reject 2 'echo NOT_LIKE_THAT >note'");
    s.approve(2);
    s.reaches(first, "done");
    s.sh("inspan notes --goal lint --append FROM_THE_PERSON");
    s.kill_daemon();

    let second = run(&s);
    s.has_reason(second, "4 (needs you)");
    assert_has!(
        s.messages_to(second)[0],
        "THE_GOAL",
        "round 2 of a standing goal",
        "- Before round 1: 2, and then 1 task landed\n- Now: 1",
        "LESSON_1\nFROM_THE_PERSON",
        "task 2 (landed): fix",
        "sent it back: echo NOT_LIKE_THAT"
    );
    s.approve(4);
    s.reaches(second, "done");

    let last = run(&s);
    let ask = s.ask(last, "question");
    assert_has!(ask["question"], "has met its target of 0 or lower");
    s.answer(&ask, "stop");
    s.reaches(last, "done");
    assert!(s.messages_to(last).is_empty());
    assert_has!(
        s.sh("inspan goal show lint"),
        "Goal lint: paused",
        "████",
        "LESSON_3",
        "NOT_LIKE_THAT"
    );
    let rounds = s.json("goal show lint")["goal"]["rounds"].take();
    let column = |key| {
        Vec::from_iter(rounds.as_array().unwrap().iter().map(|round| round[key].as_f64().unwrap()))
    };
    assert_eq!((column("metric"), column("landed")), (vec![2.0, 1.0, 0.0], vec![1.0, 1.0, 0.0]));
}

#[test]
fn three_rounds_with_no_progress_stop_a_goal_until_a_person_lets_it_go_on() {
    for flags in [METRIC, ""] {
        let s = goal("true", flags);
        for _ in 0..3 {
            s.reaches(run(&s), "done");
        }
        let ask = s.ask(run(&s), "exhausted");
        assert_has!(ask["question"], "no progress in 3 rounds");
        s.answer(&ask, "continue --note TRY_THE_PARSER");
        s.reaches(4, "done");
        assert_has!(s.messages_to(4).concat(), "TRY_THE_PARSER");
        s.reaches(run(&s), "done");
    }
}

#[test]
fn a_lead_cannot_have_more_open_tasks_than_its_goal_allows() {
    let s = goal(&format!("{FIX_ONE}; {FIX_ONE} 2>$ROOT/said; true"), "--max-open 1");
    s.has_reason(run(&s), "its children: 2");
    assert_has!(s.read("said"), "the goal lint has 1 open task, which is its limit");
}

#[test]
fn a_metric_with_no_number_is_refused_at_once_and_asked_about_later() {
    let s = goal("true", METRIC);
    let add = |flags: &str| s.try_sh(&format!("inspan goal add other GOAL {flags}")).ends(2).err;
    assert_has!(
        add("--metric 'echo Found 3 errors'"),
        "no line that is only a number: Found 3 errors",
        "wc -l"
    );
    assert_has!(add("--metric 'absent | wc -l'"), "may have failed", "absent");
    assert_has!(add("--metric 'echo 60' --target 90"), "--better higher");
    assert_has!(add("--target 1"), "needs a metric");
    assert_has!(add("--weekly-budget 5"), "reports no cost");
    assert_has!(s.try_sh("inspan goal add lint GOAL").ends(5).err, "goal edit lint");
    assert_eq!((s.count("goal list"), s.count("list --all")), (1, 0));

    s.sh("git mv todo list; git commit -qm rename");
    let ask = s.ask(run(&s), "stuck");
    assert_has!(ask, "exited with status 2", "No such file", "inspan goal edit lint --metric");
    s.sh("inspan goal edit lint --metric 'grep -c . list'");
    s.answer(&ask, "retry");
    s.reaches(1, "done");
    assert_has!(s.messages_to(1)[0], "Now: 2");
}

#[test]
fn a_metric_runs_confined_on_the_base() {
    let s = goal("true", "");
    s.configure("sandbox_caches = []");
    s.sh("seq 9 >todo");
    let metric = "touch $ROOT/escaped 2>/dev/null; grep -c . todo";
    s.sh(&format!(
        "inspan goal add other true --agent scribe --metric '{metric}'; inspan goal run other"
    ));
    s.try_sh("inspan wait 1");
    let goal = s.json("goal show other")["goal"].take();
    assert_eq!((&goal["value"], &goal["rounds"][0]["metric"]), (&json!(2.0), &json!(2.0)));
    assert!(!s.path("escaped").exists());
}

#[test]
fn a_goal_waits_at_its_weekly_budget_until_that_is_raised() {
    let s = with_acp("", "");
    s.sh("inspan goal add lint GATE --cron @yearly --weekly-budget 0.5");
    let task = s.has_reason(run(&s), "has used up this week's budget");
    assert_eq!(
        (&task["code"], &task["remedy"]),
        (&json!("goal_budget"), &json!("inspan goal edit lint --weekly-budget USD"))
    );
    assert_has!(s.sh("inspan brief"), "Delayed", "this week's budget");
    s.open("turn1");
    s.sh("inspan goal edit lint --weekly-budget 9");
    s.reaches(1, "done");

    s.sh("inspan goal edit lint --weekly-budget 1");
    assert_has!(s.try_sh("inspan goal run lint").ends(5).err, "this week's budget is used up");
    let goal = s.json("goal show lint")["goal"].take();
    assert_eq!(goal["rounds"][0]["cost_micro_usd"], goal["spent_this_week_micro_usd"]);
}

#[test]
fn a_new_metric_is_measured_in_place_of_the_one_that_stopped_the_goal() {
    let s = goal("true", &format!("{METRIC} --target 0"));
    s.sh(": >todo; git commit -qam empty");
    s.ask(run(&s), "question");
    s.sh("inspan goal edit lint --metric 'echo 7; echo 99 >&2'");
    s.reaches(1, "done");
    assert_has!(s.messages_to(1)[0], "Now: 7");
    assert_eq!(s.json("goal edit lint --no-target")["goal"]["target"], json!(null));
}

#[test]
fn what_a_person_adds_to_the_memory_outlasts_the_leads_rewrite() {
    let s = goal("gate lead; inspan notes --set FROM_THE_LEAD", "");
    run(&s);
    s.at_gate("lead");
    s.sh("inspan notes --goal lint --append FROM_THE_PERSON");
    s.open("lead");
    s.reaches(1, "done");
    assert_eq!(s.sh("inspan notes --goal lint"), "FROM_THE_LEAD\nFROM_THE_PERSON");
}

#[test]
fn removing_a_goal_pauses_its_round() {
    let s = goal("gate lead", "");
    run(&s);
    assert_has!(s.try_sh("inspan goal remove lint").ends(0).err, "task 1, is paused");
    assert_eq!(s.show(1)["state"], "paused");
}
