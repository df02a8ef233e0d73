//! The quotas of the real Claude Code and Codex, and what they say when credit runs out.

use inspan_testkit::mock_model::Reply;
use inspan_testkit::{assert_has, eventually};
use jiff::{Timestamp, ToSpan};
use serde_json::json;

use crate::agent_fixture::{AgentFixture, each_agent};
use crate::boards::browse;

/// Claude Code reads its quota only with a subscription's login.
fn subscribed(agent: &'static str) -> AgentFixture {
    let mut s = AgentFixture::new(agent, vec![("BEGIN", Reply::bash("touch c"))]);
    s.home.set("ANTHROPIC_API_KEY", "");
    s.home.set("CLAUDE_CODE_OAUTH_TOKEN", "dummy");
    s
}

/// Makes the model report a five-hour window that is 85% used, and a weekly one at 29%.
fn send_quota(s: &AgentFixture) -> [Timestamp; 2] {
    let resets = [2, 50].map(|hours| (Timestamp::now() + hours.hours()).as_second());
    let claude = "anthropic-ratelimit-unified";
    let mut headers = vec![(format!("{claude}-status"), "allowed".to_owned())];
    let windows = [("5h", "primary", 300, 85), ("7d", "secondary", 10_080, 29)];
    for ((short, rank, minutes, percent), reset) in windows.into_iter().zip(resets) {
        headers.extend([
            (format!("{claude}-{short}-utilization"), format!("0.{percent}")),
            (format!("{claude}-{short}-reset"), reset.to_string()),
            (format!("x-codex-{rank}-used-percent"), percent.to_string()),
            (format!("x-codex-{rank}-window-minutes"), minutes.to_string()),
            (format!("x-codex-{rank}-reset-at"), reset.to_string()),
        ]);
    }
    s.model.send_headers(&headers);
    resets.map(|second| Timestamp::from_second(second).unwrap())
}

fn its_windows_are_shown_and_the_reserve_holds_new_tasks(agent: &'static str) {
    let s = subscribed(agent);
    let [soon, later] = send_quota(&s);
    s.configure("quota_reserve = '20%'");
    s.ask(s.add("BEGIN", ""), "approval");
    s.kill_daemon();
    let window = |minutes, used, reset| json!({"agent": agent, "minutes": minutes, "used_percent": used, "resets_at": reset, "reserve_percent": 20});
    assert_eq!(
        s.json("report")["quotas"],
        json!([window(300, 85, soon), window(10_080, 29, later)])
    );
    let line = format!("{agent}, 5-hour quota: 85% used, resets ");
    for command in ["inspan report", "inspan brief"] {
        assert_has!(s.sh(command), line, "no new task starts", "weekly quota: 29% used");
    }
    for prompt in ["BEGIN anyway", "BEGIN elsewhere"] {
        assert_eq!(s.show(s.add(prompt, ""))["code"], "quota_reserve");
    }
    if agent == "claude" {
        browse(&s, "quota.js");
    }

    s.sh("inspan retry 2");
    s.ask(2, "approval");
    assert_eq!(s.show(3)["code"], "quota_reserve");

    // A brief is due, because the daemon was down at its time.
    s.sh("inspan daemon stop");
    let notify = "[notify]\ncommand = ['sh', '-c', 'cat >>$ROOT/told']\nbrief_at = ['08:30']";
    s.configure(&format!("{notify}\n[agents.{agent}]\nquota_reserve = 15\nfallback = 'scribe'"));
    s.write(
        "home/outbox.json",
        json!({"waiting": {}, "button_sets": [], "briefs_checked": Timestamp::now() - 48.hours()})
            .to_string(),
    );
    s.ask(3, "approval");
    assert_eq!(s.show(3)["agent"], "scribe");
    eventually("the brief", || s.read("told").contains(&line));
}

fn out_of_credit_it_asks_or_falls_back(agent: &'static str) {
    let s = subscribed(agent);
    let error = match agent {
        "claude" => {
            json!({"type": "rate_limit_error", "message": "Pay.", "details": {"error_code": "credits_required"}})
        }
        _ => json!({"type": "insufficient_quota", "code": "insufficient_quota", "message": "Pay."}),
    };
    s.model.script(vec![("", Reply::Error(429, error))]);
    let ask = s.ask(s.add("BEGIN", ""), "stuck");
    assert_has!(ask.to_string(), "cannot work", "Add credit");

    s.configure(&format!("crash_retries = 0\n[agents.{agent}]\nfallback = 'scribe'"));
    s.answer(&ask, "retry");
    assert_eq!(s.approve(1)["agent"], "scribe");
}

each_agent!(claude codex; [
    its_windows_are_shown_and_the_reserve_holds_new_tasks
    out_of_credit_it_asks_or_falls_back
]);

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn codex_at_a_usage_limit_waits_and_does_not_ask() {
    let s =
        AgentFixture::new("codex", vec![("", Reply::Fail(429, "usage_limit_reached", "Later."))]);
    s.has_reason(s.add("BEGIN", ""), "met a usage limit");
}
