//! Sample API responses. `words` is inserted wherever text comes from outside inspan.

use inspan_board::tui::{FetchedData, Subscription};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub(crate) const NOW: &str = "2027-01-15T12:00:00Z";
const THEN: &str = "2027-01-15T11:53:00Z";
pub(crate) const HEAD: &str = "8d2bb5be00000000000000000000000000000000";

fn read<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

fn row(id: u32, state: &str, step: Option<&str>, title: &str, reason: Option<&str>) -> Value {
    json!({
        "id": id, "title": title, "state": state, "step": step, "reason": reason, "since": THEN, "depth": 0,
        "agent": "claude", "flow": "code", "labels": [], "priority": 0, "created_at": THEN, "updated_at": THEN,
        "repos": [{"path": "/src/shop", "base": "main", "head": HEAD, "worktree": step.map(|_| "/w/shop")}],
        "usage": {"cost_usd": step.map(|_| 0.64)},
    })
}

fn asks(words: &str) -> [Value; 2] {
    let ask = |id: &str, task: u32, more| {
        with(
            json!({"id": id, "task": task, "remedy": "", "opened_at": THEN, "repos": ["/src/shop"]}),
            more,
        )
    };
    [
        ask(
            "a1",
            1,
            json!({
                "title": format!("Expire cached prices{words}"), "kind": "approval", "heads": [HEAD],
                "question": "Land 8d2bb5be on main? `cargo test` passed.", "detail": format!("Prices now expire.{words}"),
                "choices": ["approve", "reject", "cancel"],
            }),
        ),
        ask(
            "a2",
            2,
            json!({
                "title": "Upgrade the client", "kind": "permission", "question": "May the agent use Edit on `package.json`?",
                "detail": format!("-\"stripe\": \"18\"\n+\"stripe\": \"19\"{words}"), "choices": ["allow", "always", "deny"],
            }),
        ),
    ]
}

/// Without the asks that come before `first_ask`.
pub(crate) fn board(words: &str, first_ask: usize) -> FetchedData {
    let group = |section: &str, tasks: Vec<Value>| json!({"section": section, "tasks": tasks, "has_more": section == "done"});
    let child =
        with(row(4, "running", Some("work"), "Speed up the search", None), json!({"depth": 1}));
    FetchedData::Board(read(json!({
        "asks": asks(words)[first_ask..], "open_asks": 2 - first_ask, "counts": {"needs_you": 2, "waiting": 1, "drafts": 2},
        "groups": [
            group("needs_you", vec![
                row(1, "needs_you", Some("approve"), &format!("Expire cached prices{words}"), Some("Land 8d2bb5be on main?")),
                row(2, "needs_you", Some("work"), "Upgrade the client", Some(words)),
            ]),
            group("waiting", vec![row(3, "waiting", Some("fork"), "Speed up the search", Some("It waits for its attempts: 4.")), child]),
            group("drafts", vec![row(5, "paused", None, "Split the checkout", None), row(6, "paused", None, "Try the new pipeline", None)]),
            group("done", vec![row(7, "done", None, "Fix the date parser", None)]),
        ],
    })))
}

fn task(words: &str) -> Value {
    let step = |name: &str| json!({"name": name, "kind": name, "about": "", "paths": {}});
    let run = |id: u32, step: &str, agent: Option<&str>| json!({"id": id, "step": step, "live": id == 1, "agent": agent, "terminal": id == 1, "started_at": THEN, "outcome": "passed"});
    let finding = json!({
        "id": 1, "title": format!("Nothing evicts a stale entry.{words}"), "file": "src/cache.rs", "line": 3, "blocking": false,
        "step": "review", "heads": [HEAD], "raised_at": THEN, "rounds": 1, "resolved": false,
    });
    with(
        row(1, "needs_you", Some("approve"), &format!("Expire cached prices{words}"), None),
        json!({
            "prompt": format!("Expire cached prices after five minutes.{words}"), "asks": asks(words)[..1], "check": "cargo test",
            "runs": [run(1, "work", Some("claude")), run(2, "check", None)], "findings": [finding],
            "steps": (["work", "check", "review", "approve", "land"].map(step)), "land": "squash", "auto_land": false,
            "sandbox": "full", "is_agent_confined": true, "in_hand": false, "after": [], "attachments": [], "messages": [], "settled": false,
        }),
    )
}

pub(crate) fn answers(subscription: &Subscription, words: &str) -> Vec<FetchedData> {
    let event =
        |seq: u32, more| with(json!({"seq": seq, "at": THEN, "task": 1, "source": "task"}), more);
    let entry = |more| {
        FetchedData::Log(read(with(json!({"source": "run", "run": 1, "seq": 1, "at": THEN}), more)))
    };
    let started =
        event(1, json!({"type": "run_started", "run": 1, "step": "work", "what": "claude"}));
    let usage = |key: &str, cost: f64| json!({"key": key, "done": 3, "cancelled": 1, "open": 2, "cost_usd": cost, "flakes": 0, "runs_of_unknown_cost": 0, "seconds": {}});
    let quotas = json!([
        {"agent": "claude", "minutes": 300, "used_percent": 85, "resets_at": "2027-01-15T15:00:00Z", "reserve_percent": 20},
        {"agent": format!("claude{words}"), "minutes": 10_080, "used_percent": 31, "resets_at": "2027-01-18T09:00:00Z", "reserve_percent": 20},
    ]);
    vec![match subscription {
        Subscription::Board(_) => board(words, 0),
        Subscription::Brief => FetchedData::Brief(read(json!({
            "since": THEN, "review": [{"ask": asks(words)[0], "overlaps": [{"task": 2, "files": ["src/cache.rs"]}], "blocks": [5]}],
            "decisions": asks(words)[1..], "stuck": [], "delayed": [], "cancelled": [], "in_progress": 2,
            "done": [row(7, "done", None, "Fix the date parser", None)], "spent": usage("", 6.0), "quotas": quotas,
        }))),
        Subscription::Task(_) | Subscription::TaskToEdit(_) => FetchedData::Task(read(task(words))),
        Subscription::Timeline(_) => FetchedData::Timeline(read(json!([
            started,
            event(2, json!({"type": "committed", "heads": [HEAD]}))
        ]))),
        Subscription::Log(_, Some(_), _) => entry(
            json!({"type": "output", "text": format!("running 4 tests\ntest result: ok{words}")}),
        ),
        Subscription::Log(..) => {
            return vec![
                FetchedData::Log(read(started)),
                entry(
                    json!({"type": "message", "id": "m", "text": "Expire cached prices.", "delivery": "prompt"}),
                ),
                entry(json!({"type": "tool_call", "tool": "Bash", "subject": "cargo test"})),
                entry(
                    json!({"type": "tool_result", "ok": true, "text": format!("4 passed{words}")}),
                ),
                FetchedData::Log(read(json!({"source": "delta", "run": 1, "text": "Prices now"}))),
                entry(json!({"type": "text", "text": format!("Prices now expire.{words}")})),
            ];
        }
        Subscription::Diff(..) => FetchedData::Diff(read(json!({
            "id": 1, "heads": [HEAD], "files": [], "truncated": false, "findings": task(words)["findings"],
            "diff": format!(
                "diff --git a/src/cache.rs b/src/cache.rs\n@@ -1,3 +1,4 @@\n pub struct Cache {{\n-    prices: Map<Price>,\n\
                 +    prices: Map<(Price, Instant)>,\n+    ttl: Duration,{words}\n }}\n\
                 diff --git a/README.md b/README.md\n@@ -0,0 +1 @@\n+Prices expire.\n"
            ),
        }))),
        Subscription::Terminal(_) => {
            let stretch = json!({"text": format!("Trust this folder?{words}"), "foreground": 3, "bold": true, "faint": false, "italic": false, "underline": false, "inverse": false});
            FetchedData::Terminal(read(
                json!({"cols": 80, "lines": [[stretch]], "application_keys": false, "bracketed_paste": false}),
            ))
        }
        Subscription::Schedules => FetchedData::Schedules(read(json!([{
            "id": 1, "cron": "30 2 * * *", "zone": "UTC", "rule_in_words": "At 02:30", "paused": false, "next_in_words": "tomorrow at 02:30, in 14h",
            "title": format!("Update the dependencies{words}"), "prompt": "", "repos": [], "agent": "claude", "flow": "code",
            "created_at": THEN, "last_task": 2, "skipped": "task 2, from the firing before, is not finished",
        }]))),
        Subscription::Capacity => FetchedData::Capacity(read(
            json!({"slots": 4, "daily_budget_usd": 20.0, "spent_today_usd": 4.5, "agents": [
                {"name": "claude", "kind": "claude", "installed": true, "at_work": 1},
                {"name": "codex", "kind": "codex", "installed": true, "at_work": 0, "limited_until": "2027-01-15T15:00:00Z"},
            ]}),
        )),
        Subscription::Report => FetchedData::Report(read(json!({
            "total": usage("", 6.0), "by_day": [usage("2027-01-10", 1.5), usage("2027-01-15", 4.5)],
            "by_agent": [usage("claude", 6.0)], "by_repo": [], "by_model": [], "quotas": quotas,
        }))),
        Subscription::Catalog(_) => FetchedData::Catalog(read(json!({
            "repos": ["/src/shop", format!("/src/docs{words}")], "agents": ["claude", "codex"], "flows": [{"name": "code"}, {"name": "reviewed"}],
        }))),
    }]
}
