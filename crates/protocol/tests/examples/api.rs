//! The bodies and queries of the daemon's API.

use inspan_protocol::api::{
    Action, ErrorBody, LogItem, LogQuery, ScheduleAction, TaskIdsQuery, TaskRequest,
};
use serde_json::json;

use crate::read;

#[test]
fn a_task_request_needs_no_field_and_defaults_the_rest() {
    assert_eq!(read::<TaskRequest>(json!({})), TaskRequest::default());
    assert_eq!(
        read::<TaskRequest>(json!({"prompt": "Fix the build", "repos": ["/src/app"]})),
        TaskRequest {
            prompt: Some("Fix the build".into()),
            repos: vec!["/src/app".into()],
            ..TaskRequest::default()
        }
    );
}

#[test]
fn a_task_in_a_batch_overrides_shared_values_and_adds_to_shared_lists() {
    let shared =
        read(json!({"repos": ["/src/app"], "priority": 1, "labels": ["night"], "after": [1]}));
    let own: TaskRequest = read(json!({"prompt": "A", "priority": 5, "labels": ["ui"]}));
    let combined = json!({"prompt": "A", "repos": ["/src/app"], "priority": 5, "labels": ["night", "ui"], "after": [1]});
    assert_eq!(own.over(&shared), read(combined));
}

#[test]
fn an_action_is_named_by_its_action_field() {
    for action in [
        json!({"action": "answer", "ask": "a3", "choice": "deny", "note": "Use just."}),
        json!({"action": "approve", "tasks": [1, 2], "commit": null}),
        json!({"action": "send", "task": 1, "text": "Use tabs.", "urgent": false}),
        json!({"action": "pause_all"}),
    ] {
        assert_eq!(json!(read::<Action>(action.clone())), action);
    }
    assert!(serde_json::from_value::<Action>(json!({"action": "approve"})).is_err());
}

#[test]
fn a_rejection_may_have_only_comments() {
    let comments = json!([{"file": "src/lib.rs", "line": 7, "text": "Off by one."}]);
    let action: Action = read(json!({"action": "reject", "task": 1, "comments": comments}));
    assert_eq!(
        json!(action),
        json!({"action": "reject", "task": 1, "note": "", "comments": comments, "commit": null})
    );
}

#[test]
fn an_error_has_a_code_a_message_and_a_remedy() {
    let error = TaskIdsQuery::ids(&read(json!({"tasks": "1,two"}))).unwrap_err();
    let message = error.message.clone();
    assert_eq!(
        json!(ErrorBody { error }),
        json!({"error": {"code": "bad_input", "message": message, "remedy": "give tasks=1,2,3"}})
    );
}

#[test]
fn tasks_are_listed_with_commas_and_a_schedules_verb_is_in_its_path() {
    let query: TaskIdsQuery = read(json!({"tasks": "1,2"}));
    assert_eq!(json!(query.ids().unwrap()), json!([1, 2]));
    assert_eq!(ScheduleAction::Pause.route(read(json!(4))), "/v1/schedules/4/pause");
}

#[test]
fn a_log_cursor_follows_events_and_restarts_its_entries_with_each_run() {
    let at = "2026-01-02T03:04:05Z";
    let run_started = |seq, run| json!({"source": "task", "seq": seq, "at": at, "task": 1, "type": "run_started", "run": run, "step": "work", "what": "claude"});
    let mut cursor = LogQuery::default();
    for (item, expected) in [
        (run_started(20, 1), (20, 0)),
        (
            json!({"source": "run", "run": 1, "seq": 3, "at": at, "type": "text", "text": "Hi"}),
            (20, 3),
        ),
        (json!({"source": "delta", "run": 1, "text": "Look"}), (20, 3)),
        (run_started(25, 2), (25, 0)),
    ] {
        cursor.pass(&read::<LogItem>(item));
        assert_eq!((cursor.event, cursor.entry), expected);
    }
}
