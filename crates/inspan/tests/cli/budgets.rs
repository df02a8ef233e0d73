//! Usage limits, budgets and the report.

use inspan_testkit::{assert_has, until, until_dead};
use serde_json::json;

use crate::fixtures::acp::with_acp;
use crate::test_home;

#[test]
fn a_budget_stops_the_agent_and_outlasts_a_restart() {
    let s = with_acp("", "");
    let id = s.add("GATE", "--budget 0.5");
    let ask = s.ask(id, "budget");
    assert_has!(ask["question"], "$1.00", "$0.50");
    s.kill_daemon();
    assert_eq!(s.ask(id, "budget"), ask);

    s.sh("inspan edit 1 --budget 9");
    assert_eq!(s.approve(id)["usage"]["cost_usd"], 2.0);
}

#[test]
fn the_daily_budget_is_one_ask_for_all_tasks() {
    let s = with_acp("daily_budget = 2", "slots = 1");
    s.add("one", "--paused");
    s.add("GATE", "--paused");
    s.add("three", "--paused");
    s.sh("inspan resume --all");
    let ask = s.ask(2, "budget");
    s.kill_daemon();
    assert_has!(s.show(3)["reason"], "daily budget");
    assert_eq!(s.read("prompts").lines().count(), 2);
    s.sh("inspan pause 3");
    s.answer(&ask, "retry");
    s.approve(2);
}

#[test]
fn tokens_count_against_a_token_budget_or_at_the_profiles_prices() {
    let s = with_acp("", "input_price = 1000\noutput_price = 5000");
    for flag in ["--token-budget 1000", "--budget 1.25"] {
        let id = s.add("work", &format!("{flag} --check false"));
        s.ask(id, "budget");
        assert_eq!(
            s.show(id)["usage"],
            json!({"input_tokens": 1000, "output_tokens": 100, "cost_usd": 1.5})
        );
    }
    assert_has!(s.try_sh("inspan add x --agent codex --budget 1").ends(2).err, "input_price");
}

#[test]
fn a_time_limit_stops_any_agent_even_while_the_daemon_is_dead() {
    let s = test_home();
    let id = s.add("gate work; touch c", "--time-limit 2s");
    // Not `live_run`: on a busy machine its time may be up before it is seen.
    let host = until("a host", || s.show(id)["runs"][0]["host_pid"].as_u64());
    s.kill_daemon();
    until_dead(host);
    s.ask(id, "budget");
    s.open("work");
    s.sh("inspan edit 1 --time-limit 1h");
    s.approve(id);
}

#[test]
fn a_usage_limit_makes_the_agents_tasks_wait_or_moves_them_with_a_brief() {
    let s = with_acp("", "env = { LIMITED = 'yes' }");
    assert_eq!(s.has_reason(s.add("first", ""), "usage limit")["state"], "waiting");
    s.kill_daemon();
    assert_has!(s.show(s.add("second", ""))["reason"], "usage limit");
    assert_eq!(s.read("prompts").lines().count(), 1);

    s.write(
        "home/config.toml",
        s.read("home/config.toml").replace("env =", "fallback = 'spare'\nenv ="),
    );
    // An agent that merely prints something about a rate limit is not treated as limited.
    assert_eq!([1, 2].map(|id| s.approve(id)["agent"].clone()), ["spare", "spare"]);
    assert_eq!(s.read("prompts").matches("taking over").count(), 1);
}

#[test]
fn the_report_shows_what_is_unknown_as_unknown() {
    let s = with_acp("", "");
    s.approve(s.add("work", "--check true"));
    s.ask(s.add("touch c", "--agent script"), "approval");
    let report = s.json("report");
    let cells = |row: &serde_json::Value| {
        ["key", "done", "open", "cost_usd", "input_tokens"].map(|name| row[name].clone()).to_vec()
    };
    assert_eq!(json!(cells(&report["by_agent"][0])), json!(["acp", 1, 0, 1.0, 1000]));
    assert_eq!(json!(cells(&report["by_agent"][1])), json!(["script", 0, 1, null, null]));
    assert!(report["by_day"][0]["seconds"]["check"].is_number());
    assert_has!(s.sh("inspan report"), "$1.00 + unknown", s.path("repo").display(), "MODEL");
}

#[test]
fn a_fallback_that_a_budget_cannot_see_is_passed_over() {
    let s = with_acp("", "env = { LIMITED = 'yes' }\nfallback = 'script'");
    assert_eq!(s.has_reason(s.add("touch c", "--budget 1"), "usage limit")["agent"], "acp");
}

#[test]
fn a_new_budget_replaces_what_was_granted_on_top_of_the_old() {
    let s = with_acp("", "");
    let ask = s.ask(s.add("GATE", "--budget 0.5"), "budget");
    s.sh("inspan pause 1");
    s.answer(&ask, "retry");
    assert_eq!(s.show(1)["cost_limit_usd"], 1.5);
    assert_eq!(s.json("edit 1 --budget 0.75")["cost_limit_usd"], 0.75);
}
