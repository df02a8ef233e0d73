//! From format 6 (inspan 0.1.0) to format 7.
//!
//! No release writes format 7 yet, so a change to a stored type adds its rewrite here.

use rusqlite::Transaction;
use serde_json::{Value, json};

use super::rewrite;
use crate::Result;

pub(super) fn migrate(transaction: &Transaction) -> Result<()> {
    transaction.execute_batch(
        "ALTER TABLE requests RENAME COLUMN reply TO data;

         ALTER TABLE orders RENAME TO specs;
         DROP INDEX orders_by_key;
         CREATE INDEX specs_by_key ON specs (key) WHERE key IS NOT NULL;

         CREATE TABLE runs (
             task     INTEGER NOT NULL REFERENCES tasks,
             position INTEGER NOT NULL,
             data     TEXT NOT NULL,
             UNIQUE (task, position)
         ) STRICT;
         INSERT INTO runs SELECT tasks.id, run.key, run.value
             FROM tasks, json_each(tasks.data, '$.runs') AS run;
         UPDATE tasks SET data = json_remove(
             json_set(data, '$.last_agent', data ->> '$.runs[#-1].agent'), '$.runs');",
    )?;
    rewrite(transaction, "tasks", task)?;
    rewrite(transaction, "specs", |spec| spec["verify"] = json!([]))?;
    rewrite(transaction, "schedules", schedule)?;
    rewrite(transaction, "ledger", shared_state)
}

/// The renamed keys of a task: the object that has the key, its old name and its new name.
/// Rows apply in order, and `*` stands for each element of an array.
const RENAMED_KEYS: &[(&str, &str, &str)] = &[
    ("", "counts", "failures"),
    ("", "mail", "messages"),
    ("", "trail", "spans"),
    ("activity/run", "hitch", "pool_problem"),
    ("activity/run", "turn", "turn_end"),
    ("activity/run/work/turn", "conversing", "has_conversation"),
    ("evidence", "outdated", "may_have_landed"),
    ("progress", "consultation", "review_turn"),
    ("progress", "laps", "loops"),
    ("progress", "shelved", "saved_conversations"),
    ("spans", "run_under", "run_parent"),
    ("team/intent", "is_crowded", "is_context_full"),
    ("", "course", "lifecycle"),
    ("", "footing", "stack_base"),
    ("", "outside", "forge"),
    ("", "team", "delegation"),
    ("activity/job/job", "take", "adopt_attempt"),
    ("activity/job/job", "take_in", "merge_remote"),
    ("activity/run/work/turn", "duty", "access"),
    ("asks/*/cause/permission", "wish", "tool_use"),
    ("conversation", "cut", "interruption"),
    ("forge", "heard", "handled"),
    ("forge", "told", "posted"),
    ("forge", "trouble", "problem"),
    ("progress/saved_conversations/*", "cut", "interruption"),
    ("batch/members/*", "ticket", "inputs"),
    ("unfinished", "take", "adopt_attempt"),
    ("unfinished", "take_in", "merge_remote"),
    ("workspace/trees/*/pull", "heard", "handled"),
    ("workspace/trees/*/pull", "sight", "observed"),
    ("workspace/trees/*/pull/attempt", "refusal", "error"),
    ("workspace/trees/*/pull/observed", "fate", "state"),
    ("workspace/trees/*/pull/observed", "fit", "mergeability"),
];

/// The renamed variants that have no data, in the same form. These apply after the keys.
const RENAMED_VARIANTS: &[(&str, &str, &str)] = &[
    ("activity/job/job", "put_back", "reset"),
    ("activity/job/job", "recall", "find_landing"),
    ("activity/job/job", "visit", "reset"),
    ("activity/run/work/turn/access", "consult", "review"),
    ("asks/*/cause", "adrift", "lead_idle"),
    ("asks/*/cause", "enquiry", "open_question"),
    ("asks/*/cause", "out_of_laps", "out_of_loops"),
    ("asks/*/cause", "still_red", "pull_still_fails"),
    ("messages/*/purpose", "consultation", "review_turn"),
    ("messages/*/purpose", "prod", "reminder"),
    ("unfinished", "put_back", "reset"),
    ("workspace/trees/*/pull/observed/mergeability", "doubtful", "conflicts_or_pending"),
    ("workspace/trees/*/pull/observed/mergeability", "fits", "clean"),
    ("workspace/trees/*/pull/update", "doubtful", "conflicts_or_pending"),
    ("workspace/trees/*/pull/update", "fits", "clean"),
];

/// The jobs whose one input had no name, with the name that it has now.
const JOB_INPUTS: &[(&str, &str)] = &[
    ("assemble", "tasks"),
    ("catch_up", "plans"),
    ("inspect", "run"),
    ("land", "moves"),
    ("merge", "repo"),
    ("merge_remote", "repo"),
];

fn task(task: &mut Value) {
    // A task that began without the sandbox finishes without it.
    settings(&mut task["settings"], "off");
    scripts(task);
    merge_queue(task);
    evidence(task);
    checks(task);
    status(task);
    task["control"] = if take(task, "in_hand") == true { "person" } else { "agent" }.into();
    let imported = take(task, "newcomer");
    task["dormancy"] = match (imported["is_untouched"] == true, imported["is_dormant"] == true) {
        (true, _) => "untouched",
        (false, true) => "dormant",
        (false, false) => "awake",
    }
    .into();
    task["progress"]["answers"] = json!({});
    task["history"] = json!({"turns": []});
    for run in find(task, "activity/run") {
        run["blocks"] = json!([]);
    }
    for workspace in find(task, "workspace") {
        workspace["setup"] = json!({"done": {"heads": []}});
    }
    for message in find(task, "mail/*").into_iter().filter(|message| message["purpose"] == "repair")
    {
        let text = message["text"].as_str().unwrap_or_default();
        message["problem"] = text.split(". ").next().into();
    }
    for (path, old, new) in RENAMED_KEYS {
        for object in find(task, path) {
            rename(object, old, new);
        }
    }
    for (path, old, new) in RENAMED_VARIANTS {
        for variant in find(task, path).into_iter().filter(|variant| *variant == old) {
            *variant = (*new).into();
        }
    }
    forge(task);
    group_fields(task);
    for (job, input) in JOB_INPUTS {
        for path in [format!("activity/job/job/{job}"), format!("unfinished/{job}")] {
            for value in find(task, &path) {
                *value = json!({*input: value});
            }
        }
    }
}

/// These were fields of the task itself.
fn group_fields(task: &mut Value) {
    task["inbox"] = json!({
        "messages": take(task, "messages"),
        "last_id": take(task, "last_message"),
        "receipts": take(task, "receipts"),
    });
    task["spending"] = json!({
        "usage": take(task, "usage"),
        "worked": take(task, "worked"),
        "at_renewal": take(task, "forgiven"),
        "may_use_reserve": false,
    });
}

/// The waits on a forge had no deadlines. They count from the task's last change.
fn forge(task: &mut Value) {
    let changed_at = task["updated_at"].clone();
    for pull in find(task, "workspace/trees/*/pull") {
        pull["progress_at"] = changed_at.clone();
        pull["observed_at"] = changed_at.clone();
        for observed in find(pull, "observed") {
            observed["inconclusive"] = json!([]);
        }
    }
    let forge = &mut task["forge"];
    if !forge["problem"].is_null() {
        forge["problem_since"] = changed_at;
    }
    forge["starts_anyway"] = false.into();
    forge["closed"] = json!([]);
}

fn merge_queue(task: &mut Value) {
    let lock = if take(task, "has_lane") == true { "locked" } else { "unlocked" };
    task["queue"] = match take(task, "seat") {
        carried @ Value::Object(_) => carried,
        seat if seat == "ordinary" => json!({lock: "any"}),
        seat => json!({lock: seat}),
    };
}

/// Checks ran in the task's own worktrees. One that is under way is stopped, the worktrees are reset,
/// and it runs again in a clean directory.
fn checks(task: &mut Value) {
    let trial = take(task, "trial");
    if trial["batch"].as_array().is_some_and(|members| !members.is_empty()) {
        task["batch"] = json!({
            "members": trial["batch"],
            "script": trial["script"],
            "check": if trial["stage"] == "passed" { json!({"passed": {}}) } else { json!("pending") },
        });
    }
    let mut must_reset = false;
    for run in find(task, "activity/run") {
        if run["work"].get("check").is_some() {
            run["stop"] = "stopped".into();
            must_reset = true;
        }
    }
    // Only a turn that may not write is followed by an inspection now.
    let follows_check = take(task, "last_agent").is_null();
    for path in ["activity/job/job", "unfinished"] {
        for job in find(task, path).into_iter().filter(|job| job.get("inspect").is_some()) {
            if follows_check {
                *job = "put_back".into();
            }
        }
    }
    if must_reset {
        task["unfinished"] = "put_back".into();
    }
}

fn evidence(task: &mut Value) {
    let evidence = &mut task["evidence"];
    let is_uncommitted = take(evidence, "uncommitted") == true;
    evidence["worktrees"] = match (is_uncommitted, take(evidence, "compared") == true) {
        (true, _) => "uncommitted",
        (false, true) => "compared",
        (false, false) => "committed",
    }
    .into();
    evidence["ignores_stash"] = false.into();

    // The one flag was about the latest pass, and only that is ever shown.
    let is_overruled = take(evidence, "is_overruled");
    evidence["reviews"] = take(evidence, "reviewed");
    for (_, review) in evidence["reviews"].as_object_mut().into_iter().flatten() {
        *review = json!({"heads": review, "is_overruled": is_overruled});
    }

    let mut failed = take(evidence, "failed");
    if !failed.is_null() {
        failed["blocks"] = json!([]);
        evidence["failure"] = json!({"result": failed, "ignored_changes": []});
    }
    take(evidence, "unverified");
    let checked = take(evidence, "checked");
    if let Some(scripts) = checked["passed"].as_array() {
        let pass = |script| json!({"script": script, "commits": checked["heads"], "output": checked["output"]});
        let checks: Vec<Value> = scripts.iter().map(pass).collect();
        evidence["passes"] = json!({"heads": checked["heads"], "checks": checks});
    }
    let approved = take(evidence, "approved");
    if !approved.is_null() {
        evidence["approval"] = json!({"heads": approved, "verified": []});
    }
    for list in ["flakes", "denied"] {
        evidence[list] = json!([]);
    }
}

/// The planner fills in the codes of the other states the first time that it runs.
fn status(task: &mut Value) {
    task["status"]["code"] = match task["status"]["state"].as_str() {
        Some(state @ ("cancelled" | "paused")) => state.into(),
        Some("needs_you") => "ask".into(),
        _ => Value::Null,
    };
    // A status that differs from the planner's would count as a change of state.
    for remedy in find(task, "status/remedy") {
        *remedy = remedy.as_str().map(|text| text.replace("mend the work", "fix the work")).into();
    }
    for reason in find(task, "course/paused/reason") {
        *reason = pause_reason(reason.as_str().unwrap_or_default());
    }
}

/// The reason for a pause was stored as its sentence.
fn pause_reason(sentence: &str) -> Value {
    const NEEDS_AGENT: &str = "It needs its agent, which starts only once the task is resumed.";
    if let Some(problem) = sentence.strip_suffix(NEEDS_AGENT) {
        return json!({"needs_agent": {"problem": problem.strip_suffix(". ")}});
    }
    if let Some(rest) = sentence.strip_prefix("Your conversation ")
        && let Some((outcome, _)) = rest.rsplit_once("; `inspan takeover")
    {
        return json!({"takeover_ended": {"outcome": outcome}});
    }
    match sentence {
        "It was added paused." => json!("added_paused"),
        "The database was restored from a backup." => json!("restored_from_backup"),
        "It was imported from agent-dealer." => json!({"imported": "dealer"}),
        "It was imported from Agent 007." => json!({"imported": "007"}),
        "It was imported from marver." => json!({"imported": "marver"}),
        _ if sentence.starts_with("Its branch was found") => json!("branch_found"),
        _ => json!("requested"),
    }
}

fn schedule(schedule: &mut Value) {
    settings(&mut schedule["settings"], "auto");
    scripts(schedule);
    rename(schedule, "order", "spec");
    schedule["spec"]["verify"] = json!([]);
}

fn shared_state(state: &mut Value) {
    scripts(state);
    rename(state, "remnants", "leftovers");
    state["quotas"] = json!({});
}

/// Marks every script in a record as written by the user.
fn scripts(record: &mut Value) {
    match record {
        Value::Object(script)
            if script.contains_key("command") && script.contains_key("timeout") =>
        {
            script.insert("is_detected".to_owned(), false.into());
        }
        Value::Object(fields) => fields.values_mut().for_each(scripts),
        Value::Array(items) => items.iter_mut().for_each(scripts),
        _ => {}
    }
}

/// `sandbox` was a list of writable directories, or null if the user had not asked for one.
fn settings(settings: &mut Value, default_sandbox: &str) {
    let sandbox = if settings["sandbox"].is_null() { default_sandbox } else { "required" };
    settings["sandbox"] = sandbox.into();
    settings["tests"] = json!([]);
    settings["protects_tests"] = true.into();
    let minutes = [("ci_settle", 1), ("forge_timeout", 6 * 60), ("team_timeout", 7 * 24 * 60)];
    for (key, minutes) in minutes {
        settings["pull"][key] = json!({"secs": minutes * 60, "nanos": 0});
    }
}

fn rename(object: &mut Value, old: &str, new: &str) {
    if let Some(value) = object.as_object_mut().and_then(|fields| fields.remove(old)) {
        object[new] = value;
    }
}

/// Removes a key, and returns its value or null.
fn take(object: &mut Value, key: &str) -> Value {
    object.as_object_mut().and_then(|fields| fields.remove(key)).unwrap_or_default()
}

/// The values at a path such as `asks/*/cause`, without those that are missing or null.
fn find<'a>(record: &'a mut Value, path: &str) -> Vec<&'a mut Value> {
    let mut found = vec![record];
    for key in path.split_terminator('/') {
        let children = found.into_iter().flat_map(|value| match key {
            "*" => Vec::from_iter(value.as_array_mut().into_iter().flatten()),
            _ => Vec::from_iter(value.get_mut(key)),
        });
        found = children.filter(|child| !child.is_null()).collect();
    }
    found
}

#[cfg(test)]
mod tests {
    use inspan_core::ask::AskCause;
    use inspan_core::forge::Mergeability;
    use inspan_core::job::Job;
    use inspan_core::landing::{BatchCheckState, BatchEligibility, MergeQueueStatus};
    use inspan_core::run::MessagePurpose;
    use inspan_core::spec::ImportTool;
    use inspan_core::task::{Lifecycle, PauseReason};
    use inspan_core::{Task, TaskId};
    use rusqlite::{Connection, OpenFlags};

    use super::*;

    /// Migrates a task of the released home, with these values replaced first.
    fn migrated<const N: usize>(changes: [(&str, Value); N]) -> Task {
        let home = "file:../inspan/tests/homes/0.1.0/home/inspan.db?immutable=1";
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let database = Connection::open_with_flags(home, flags).unwrap();
        let sql = "SELECT data FROM tasks WHERE id = 5";
        let text: String = database.query_one(sql, [], |row| row.get(0)).unwrap();
        let mut record: Value = serde_json::from_str(&text).unwrap();
        for (pointer, value) in changes {
            *record.pointer_mut(pointer).unwrap() = value;
        }
        task(&mut record);
        serde_json::from_value(record).unwrap()
    }

    fn script() -> Value {
        json!({"command": "true", "repo": null, "timeout": {"secs": 1, "nanos": 0}})
    }

    #[test]
    fn a_live_turn_keeps_its_state() {
        let turn = json!({"agent": "a", "mode": "edit", "by_person": true, "duty": "write",
            "conversing": true, "offered": [5], "answers": []});
        let run = json!({"id": 1, "work": {"turn": turn}, "started_at": "2026-01-01T00:00:00Z",
            "cursor": 3, "hitch": "No room.", "turn": {"kind": "interrupted"}, "tail": ""});
        let task = migrated([
            ("/activity", json!({"run": run})),
            ("/in_hand", json!(true)),
            ("/asks/0/cause", json!("enquiry")),
            ("/mail/0/purpose", json!("prod")),
        ]);
        let run = task.run().unwrap();
        assert!(task.is_taken_over() && run.turn().unwrap().has_conversation);
        assert!(run.turn_end.is_some() && run.pool_problem.is_some());
        assert_eq!(task.asks[0].cause, AskCause::OpenQuestion);
        assert_eq!(task.inbox.messages[0].purpose, MessagePurpose::Reminder);
    }

    #[test]
    fn a_check_in_a_tasks_own_worktree_is_stopped_and_its_earlier_results_stay() {
        let result =
            json!({"script": script(), "exit": {"kind": "code", "with": 1}, "output": "own"});
        let run = json!({"id": 1, "work": {"check": script()}, "started_at": "2026-01-01T00:00:00Z",
            "cursor": 3, "tail": ""});
        let task = migrated([
            ("/activity", json!({"run": run})),
            (
                "/trial",
                json!({"commits": ["c"], "script": script(), "batch": [], "stage": "under_way"}),
            ),
            ("/evidence/failed", result),
            ("/evidence/checked", json!({"heads": ["c"], "passed": [script()], "output": "ok"})),
        ]);
        assert!(task.run().unwrap().stop.is_some() && task.batch.is_none());
        assert_eq!(task.unfinished, Some(Job::Reset));
        assert_eq!(task.evidence.failure.as_ref().unwrap().result.output, "own");
        assert_eq!(task.evidence.passes.as_ref().unwrap().checks[0].commits[0].as_str(), "c");
    }

    #[test]
    fn a_batch_that_is_landing_keeps_its_members() {
        let landing = json!({"from": "a", "to": "b"});
        let ticket = json!({"heads": ["c"], "title": "t", "land": "squash"});
        let members = json!([{"task": 5, "ticket": ticket, "landing": landing}]);
        let task = migrated([
            ("/activity", json!({"job": {"id": 1, "job": {"land": [landing]}, "abort": false}})),
            (
                "/trial",
                json!({"commits": ["b"], "script": script(), "batch": members, "stage": "passed"}),
            ),
        ]);
        let batch = task.batch.as_ref().unwrap();
        assert_eq!(batch.check, BatchCheckState::Passed { counts: None });
        assert_eq!(task.job(), Some(&Job::Land { moves: vec![batch.landing()] }));
    }

    #[test]
    fn a_pull_request_keeps_what_was_seen_of_it() {
        let time = "2026-01-01T00:00:00Z";
        let seen = json!({"fate": "open", "head": "c", "base": "b", "fit": "fits", "approvals": 1,
            "passed": [], "pending": [], "failed": [], "comments": []});
        let pull = json!({"number": 1, "url": "u", "pushed": "c", "pushed_at": time, "earlier": [],
            "sight": seen, "heard": ["comment"], "checks": {}, "has_shown_push": true,
            "update": "doubtful", "attempt": {"since": time, "next": time, "refusal": "No."}});
        let task = migrated([
            ("/workspace/trees/0/pull", pull),
            ("/activity", json!({"job": {"id": 1, "job": {"take_in": 0}, "abort": false}})),
            ("/unfinished", json!("put_back")),
        ]);
        let pull = task.trees().next().unwrap().pull.as_ref().unwrap();
        assert_eq!(pull.observed.as_ref().unwrap().mergeability, Mergeability::Clean);
        assert_eq!(pull.update, Some(Mergeability::ConflictsOrPending));
        assert_eq!(pull.attempt.as_ref().unwrap().error.as_deref(), Some("No."));
        assert!(pull.handled.contains("comment"));
        assert_eq!(task.job(), Some(&Job::MergeRemote { repo: 0 }));
        assert_eq!(task.unfinished, Some(Job::Reset));
    }

    #[test]
    fn flags_and_sentences_become_variants() {
        let task = migrated([
            ("/has_lane", json!(true)),
            ("/seat", json!("suspect")),
            ("/course", json!({"paused": {"reason": "It was imported from marver."}})),
            ("/newcomer/is_dormant", json!(true)),
            ("/evidence/reviewed", json!({"2": ["c"]})),
            ("/evidence/approved", json!(["d"])),
        ]);
        assert_eq!(task.queue, MergeQueueStatus::Locked(BatchEligibility::Suspect));
        assert_eq!(
            task.lifecycle,
            Lifecycle::Paused { reason: PauseReason::Imported(ImportTool::Marver) }
        );
        assert!(task.is_dormant());
        assert_eq!(task.evidence.reviews[&2].heads[0].as_str(), "c");
        assert_eq!(task.evidence.approval.as_ref().unwrap().heads[0].as_str(), "d");
        let problem = task.inbox.messages[0].problem.as_deref();
        assert_eq!(problem, Some("The check `test ! -e red` exited with status 1"));

        let carried = migrated([("/seat", json!({"carried_by": 2}))]);
        assert_eq!(carried.queue, MergeQueueStatus::CarriedBy(TaskId(2)));
    }
}
