//! Agent 007.

use inspan_testkit::{TestHome, assert_has};
use serde_json::{Value, json};

use super::{branch, pick, titled};
use crate::test_home;

/// Every card and agent is given the sandbox's repository, and every card a title.
fn import(s: &TestHome, mut config: Value) -> Value {
    for list in ["jobs", "orphans", "activeSessions"] {
        for record in config[list].as_array_mut().into_iter().flatten() {
            record["repoPath"] = json!(s.path("repo"));
            record["title"] = record["id"].clone();
        }
    }
    s.write("007/config.json", format!("\u{feff}{config:#}").replace('\n', "\r\n"));
    s.json("import 007 ../007")
}

#[test]
fn a_card_keeps_its_branch_and_one_without_is_queued_again() {
    let s = test_home();
    branch(&s, "repo", "me/kept", "007/worktrees/repo-1a2b/Falcon");
    s.write("007/worktrees/repo-1a2b/Falcon/loose", "not committed");
    s.write("007/attachments/todo/spec.txt", "spec");
    s.write("007/.env", "SECRET=1");
    let files = json!([{"path": s.path("007/attachments/todo/spec.txt")}, {"path": s.path("007/attachments/../.env")}]);
    let worktree = s.path("007/worktrees/repo-1a2b/Falcon");
    let report = import(
        &s,
        json!({"version": 1, "jobBoard": {"permissionMode": "bypassPermissions"}, "jobs": [
            {"id": "kept", "state": "in-progress", "branchName": "me/kept", "worktreePath": worktree, "agentName": "Falcon", "agentSessionId": "session-9"},
            {"id": "again", "state": "in-progress", "agentName": "Wren", "agent": "codex", "permissionMode": "bypassPermissions"},
            {"id": "todo", "state": "todo", "attachments": files, "runAt": "2099-01-01T00:00:00.000Z"},
            {"id": "lost", "state": "in-progress", "branchName": "me/lost"},
            {"id": "merged", "state": "done", "branchName": "me/kept", "prUrl": "https://example.com/pull/1", "prMergedAt": "2026-01-01T00:00:00.000Z"},
            {"id": "closed", "state": "done", "prClosedAt": "2026-01-01T00:00:00.000Z"},
        ]}),
    );
    assert_has!(
        report["warnings"],
        "is lowered to the ceiling, auto",
        ".env is not a file in",
        "me/lost was not found"
    );
    assert_eq!(
        pick(&s.show(1), "/state /mode /imported/agent_name /repos/0/worktree"),
        json!(["paused", "auto", "Falcon", worktree])
    );
    assert!(!s.show(1).to_string().contains("session-9"));
    assert_eq!(
        pick(&s.show(2), "/state /agent /mode /repos/0/branch"),
        json!(["paused", "codex", "auto", null])
    );
    assert_eq!(s.show(3)["attachments"].as_array().unwrap().len(), 1);
    assert_eq!(
        pick(&s.show(4), "/asks/0/kind /asks/0/question"),
        json!(["stuck", "Its branch me/lost was not found."])
    );
    assert_eq!(
        pick(&s.show(5), "/state /repos/0/pr_url /workspace"),
        json!(["done", "https://example.com/pull/1", null])
    );
    assert_eq!(s.show(6)["state"], "cancelled");

    s.sh("inspan edit 1 --agent scribe; inspan edit 2 --agent scribe; inspan resume 1 2");
    s.approve(1);
    assert_eq!(s.sh("cat kept loose"), "work\nnot committed");
    assert!(worktree.join("loose").is_file());
    assert_eq!(s.approve(2)["repos"][0]["branch"], "inspan/2-again");
    assert_eq!(s.read("repo/heard-2"), "again");
}

#[test]
fn an_orphan_resumes_with_the_cli_that_it_ran_and_flags_within_the_ceiling() {
    let s = test_home();
    s.configure("max_mode = 'edit'");
    let agent = |name: &str, cli: Value, flags: Value| {
        branch(&s, "repo", name, name);
        json!({"name": name, "branchName": name, "worktreePath": s.path(name), "agent": cli, "permissionFlags": flags})
    };
    let active =
        agent("sour", json!("claude"), json!(["--permission-mode=plan", "--allowedTools", "Bash"]));
    let orphans = [
        agent("gimlet", json!("codex"), json!(["--yolo"])),
        agent("mule", Value::Null, json!(["--permission-mode", "plan"])),
        agent("worker", json!("codex"), json!([])),
    ];
    let card = json!({"id": "card", "state": "review", "branchName": "worker", "model": "opus"});
    let report = import(
        &s,
        json!({"orphans": orphans, "activeSessions": [active, orphans[0]], "jobs": [card]}),
    );
    assert_eq!(report["counts"]["tasks"], 4);
    let terms = |title: &str| pick(&titled(&s, title).1, "/agent /mode /model");
    assert_eq!(terms("Finish the work of gimlet on gimlet"), json!(["codex", "edit", null]));
    assert_eq!(terms("Finish the work of sour on sour"), json!(["claude", "read-only", null]));
    assert_eq!(terms("card"), json!(["codex", "edit", null]));
    assert_eq!(s.show(1)["repos"][0]["worktree"], json!(s.path("worker")));

    let (id, _) = titled(&s, "Finish the work of mule on mule");
    s.sh(&format!("inspan resume {id}"));
    assert_has!(s.ask(id, "stuck")["question"], "was not recorded");
    assert_eq!(
        pick(&import(&s, json!({"orphans": [active]})), "/counts/tasks /already"),
        json!([0, 1])
    );
}

#[test]
fn schedules_arrive_paused_and_those_for_one_time_are_tasks() {
    let s = test_home();
    let schedule = |id: &str, cron: &str, more: Value| {
        let mut card = json!({"id": id, "type": "scheduled", "state": "todo", "schedule": cron});
        card.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        card
    };
    let report = import(
        &s,
        json!({"jobs": [
            schedule("nightly", "@daily", json!({"state": "review", "branchName": "old"})),
            schedule("once", "0 9 1 1 *", json!({"once": true, "nextRunAt": "2099-01-01T09:00:00.000Z"})),
            schedule("spent", "0 9 1 1 *", json!({"runCount": 1})),
            schedule("archived", "@hourly", json!({"state": "done", "archivedAt": "2026-01-01T00:00:00.000Z"})),
            schedule("broken", "every day", json!({})),
        ]}),
    );
    assert_has!(report["warnings"], "`broken`", "so it is a draft");
    assert_eq!(
        pick(&s.json("schedule list"), "/0/title /0/paused /0/cron /1"),
        json!(["nightly", true, "@daily", null])
    );
    assert_eq!(pick(&s.show(1), "/state /not_before"), json!(["paused", "2099-01-01T09:00:00Z"]));
    assert_eq!(
        [2, 3, 4].map(|id| s.show(id)["state"].take()),
        ["cancelled", "cancelled", "paused"]
    );
    s.sh("inspan schedule resume 1");
    assert_has!(s.try_sh("inspan import --undo").ends(5).err, "schedule 1");
    s.sh("inspan schedule pause 1; inspan import --undo");
    assert_eq!(s.json("schedule list"), json!([]));
}

#[test]
fn a_path_that_was_used_twice_or_deleted_gives_no_card_anothers_work() {
    let s = test_home();
    branch(&s, "repo", "old", "Viper");
    s.sh("git worktree remove ../Viper");
    branch(&s, "repo", "new", "Viper");
    branch(&s, "repo", "deleted", "Cobra");
    s.sh("rm -r ../Cobra");
    let card = |name: &str, path| json!({"id": name, "state": "review", "branchName": name, "worktreePath": s.path(path)});
    import(
        &s,
        json!({"jobs": [card("old", "Viper"), card("new", "Viper"), card("deleted", "Cobra")]}),
    );
    assert_eq!(s.show(2)["repos"][0]["worktree"], json!(s.path("Viper")));
    s.sh("inspan approve 1 3; inspan wait 1 3 --until done --timeout 90s");
    assert_eq!(s.sh("ls"), "a\nb\ndeleted\nold");
}

#[test]
fn the_branch_of_a_repository_that_has_moved_is_found_once_the_task_is_told_where() {
    let s = test_home();
    s.sh("git checkout -qb work; touch c; git add .; git commit -qm c; git checkout -q main");
    let card = json!({"id": "1", "title": "Card", "state": "review", "branchName": "work", "repoPath": s.path("before")});
    s.write("007/config.json", json!({"jobs": [card]}).to_string());
    s.sh("inspan import 007 ../007");
    assert_has!(s.json("inbox")[0]["question"], "work was not found, so nothing would land");
    s.sh("inspan edit 1 --repo .; inspan resume 1");
    assert_eq!(s.approve(1)["runs"], json!([]));
    assert_eq!(s.sh("ls"), "a\nb\nc");
}
