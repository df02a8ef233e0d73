//! What is special to Linear and to Jira, on their doubles.

use inspan_testkit::{AUTO, assert_has, eventually};
use serde_json::{Value, json};

use super::doubles::Doubles;
use super::gitlab::repair_and_merge;

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn linear_issues_are_added_once_after_their_blockers_and_are_updated_once() {
    let s = Doubles::new("github", "linear");
    let ticket = |id: u32, label: &str, blockers: &[&str]| json!({"id": format!("ENG-{id}"), "title": format!("t{id}"), "label": label, "blockers": blockers});
    let tickets = [
        ticket(1, "agent", &["ENG-3"]),
        ticket(2, "other", &[]),
        ticket(3, "agent", &[]),
        ticket(4, "agent", &[]),
    ];
    s.set(json!({"tickets": tickets}));
    s.sh(&format!("inspan watch --linear agent team:ENG assignee:me author:me state:Todo --agent scribe {AUTO} --paused"));
    s.sh("inspan schedule run 1; inspan schedule run 1");
    for id in 1..=3 {
        s.reaches(id, "done");
    }
    let titles = (1..=3).map(|id| s.show(id)["title"].take()).collect::<Value>();
    assert_eq!((titles, s.show(2)["after"].take()), (json!(["t3", "t1", "t4"]), json!([1])));
    assert_eq!(s.sh("inspan add --issue https://linear.app/acme/issue/ENG-2/x --agent scribe --auto-land --check 'gate check' --land pr"), "4");
    assert_eq!(s.sh("inspan add --issue eng-2"), "4");

    s.at_gate("check");
    eventually("the start", || s.state()["changes"].to_string().contains("ENG-2"));
    let reset = (jiff::Timestamp::now().as_millisecond() + 1_000).to_string();
    let limited =
        json!({"errors": [{"message": "Slow down", "extensions": {"code": "RATELIMITED"}}]});
    let headers =
        json!({"x-ratelimit-requests-remaining": "0", "x-ratelimit-requests-reset": reset});
    s.set(json!({"faults": [{"match": "linear", "status": 400, "headers": headers, "body": limited}, {"match": "linear", "status": 503}]}));
    s.open("check");
    eventually("the link", || s.state()["changes"].to_string().contains("pull/1"));
    let mut changes: Vec<String> = serde_json::from_value(s.state()["changes"].take()).unwrap();
    changes.retain(|change| ["ENG-1", "ENG-2"].iter().any(|issue| change.starts_with(issue)));
    let link = "ENG-2 https://github.example/acme/shop/pull/1";
    assert_eq!(changes, ["ENG-1 started-2", "ENG-1 completed-3", "ENG-2 started-2", link]);
    assert_has!(
        s.try_sh("LINEAR_API_KEY= inspan add --issue https://linear.app/acme/issue/ENG-1")
            .ends(2)
            .err,
        "set LINEAR_API_KEY"
    );
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_jira_issue_becomes_a_merged_request_and_goes_through_its_statuses() {
    let s = Doubles::new("gitlab", "jira");
    s.put("tickets", json!({"id": "ENG-1", "title": "Count", "body": "Please count."}));
    let refusals = [
        ("inspan add --issue ENG-9", "Issue does not exist"),
        ("JIRA_API_TOKEN= inspan add --issue ENG-1", "set JIRA_API_TOKEN"),
        ("inspan add --issue https://other.example/browse/ENG-1", "the `url` of [jira]"),
        ("inspan watch --jira 'labels ='", "Error in the JQL Query"),
    ];
    for (command, error) in refusals {
        assert_has!(s.try_sh(command).ends(2).err, error);
    }
    let wrong_token = s.try_sh("JIRA_API_TOKEN=old inspan watch --jira 'labels = \"a\"'");
    assert_has!(wrong_token.ends(1).err, "the token is wrong or has expired");
    repair_and_merge(&s, "eng-1");
    assert_has!(s.messages_to(1)[0], "Count\n\nPlease count.");
    let link = "ENG-1 https://gitlab.example/acme/web/shop/-/merge_requests/1";
    assert_eq!(s.records("changes"), ["ENG-1 started", link, "ENG-1 completed"]);
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_jira_issue_is_not_moved_to_another_status_than_the_one_named() {
    let s = Doubles::new("gitlab", "jira");
    super::forges::use_counting_agent(&s);
    s.put("tickets", json!({"id": "ENG-1", "title": "Count"}));
    // That leaves "Won't Do" as the only way to be done.
    s.set(json!({"unreachable": "completed"}));
    s.sh(&format!("inspan add --issue ENG-1 {AUTO}"));
    eventually("the note", || s.sh("inspan log 1").contains("set `done` under [jira]"));
    assert_eq!(s.records("changes"), ["ENG-1 started"]);
}
