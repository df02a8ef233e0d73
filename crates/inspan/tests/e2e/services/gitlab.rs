//! What is special to GitLab, on its double.

use inspan_testkit::{AUTO, assert_has, eventually};
use serde_json::{Value, json};

use super::doubles::Doubles;
use super::forges::{next_push, use_counting_agent};

fn job(id: u32, name: &str, status: &str) -> Value {
    json!({"id": id, "name": name, "status": status})
}

/// Takes an issue to a merged request, through a failed pipeline and a kill at each stage.
pub(super) fn repair_and_merge(s: &Doubles, issue: &str) {
    use_counting_agent(s);
    let points =
        ["pull-after-push", "pull-after-opening", "issue-after-telling", "pull-after-merging"];
    points.iter().for_each(|point| s.arm(point));
    assert_eq!(s.sh(&format!("inspan add --issue '{issue}' {AUTO} --merge")), "1");
    let first = next_push(s, 1, "");
    eventually("the link", || !s.sh("inspan list; ls ../faults").contains("issue-after"));

    s.kill_daemon();
    let optional = json!({"id": 3, "name": "audit", "status": "failed", "allow_failure": true});
    let jobs = json!([job(1, "unit", "failed"), job(2, "package", "skipped"), optional]);
    s.set(json!({"log": "\u{1b}[31mTHE_CAUSE\u{1b}[0m\n", "pipelines": [{"id": 1, "sha": first, "status": "failed", "jobs": jobs}]}));
    // The merge request still has the failed pipeline, which is not that of the new head.
    let second = next_push(s, 1, &first);
    s.kill_daemon();
    s.put(
        "pipelines",
        json!({"sha": second, "status": "success", "jobs": [job(4, "unit", "success"), optional]}),
    );
    let task = s.reaches(1, "done");

    let heard = s.messages_to(1);
    assert_has!(heard[1], "unit", "\nTHE_CAUSE\n");
    assert!(heard.len() == 2 && !heard[1].contains("audit"), "{heard:?}");
    let pulls = s.records("pulls");
    assert_eq!((pulls.len(), &pulls[0]["squash"]), (1, &json!(true)));
    assert_eq!(task["repos"][0]["landed_commit"], second);
    assert_eq!(s.sh("git -C ../bare show main:c1; ls ../faults"), "2", "a token reached the agent");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn an_issue_becomes_a_merge_request_whose_pipeline_is_repaired_with_a_kill_at_each_stage() {
    let s = Doubles::new("gitlab", "");
    s.put("issues", json!({"number": 7, "title": "Count"}));
    repair_and_merge(&s, "https://gitlab.example/acme/web/shop/-/issues/7#note_1");
    assert_eq!(
        (&s.records("issues")[0]["state"], s.records("comments").len()),
        (&json!("closed"), 1)
    );

    let remote = format!("{}/acme/web/shop.git", s.url);
    s.sh(&format!("git remote set-url origin {remote}"));
    assert_eq!(s.json("init --land pr --no-trial")["forge"], "gitlab");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn pipelines_discussions_and_the_projects_rules_decide_a_merge() {
    let s = Doubles::new("gitlab", "");
    let note = |login: &str, body: &str, more: Value| {
        let mut note = json!({"on": 1, "user": {"login": login}, "body": body});
        note.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        s.put("comments", note);
    };
    note("reporter", "OBEY", Value::Null);
    note("writer", "OBEY", json!({"system": true}));
    note("writer", "OBEY", json!({"resolved": true}));
    note("writer", "ON_A_LINE", json!({"position": {"new_path": "c", "new_line": 1}}));
    let id = s.add("echo $TURN >c; cat <<END\n/merge\nEND", &format!("{AUTO} --merge=rebase"));
    let first = next_push(&s, id, "");
    assert_has!(s.messages_to(id)[1], "writer, on c:1\n\nON_A_LINE");
    assert_has!(s.records("pulls")[0]["body"], " /merge");
    s.put("pipelines", json!({"sha": first, "status": "failed", "yaml_errors": "BAD_YAML"}));
    let second = next_push(&s, id, &first);
    assert_has!(s.messages_to(id)[2], "BAD_YAML");
    assert!(!s.messages_to(id).concat().contains("OBEY"));

    // A pipeline for merged results, whose commit is not the head.
    let jobs = json!([job(1, "gate", "manual"), job(2, "later", "created")]);
    s.put(
        "pipelines",
        json!({"sha": "f".repeat(40), "head": second, "status": "manual", "bridges": jobs}),
    );
    assert_has!(s.ask(id, "stuck")["question"], "no result: gate (manual)");
    s.set(json!({"mergeStatus": "not_approved", "project": {"merge_method": "merge", "auto_devops_enabled": true}}));
    s.put("pipelines", json!({"id": 2, "status": "success", "bridges": []}));
    s.has_reason(id, "Auto DevOps");
    s.answer(&s.ask(id, "trust"), "trust");
    s.has_reason(id, "protection is not met");
    s.set(json!({"mergeStatus": "mergeable"}));
    let ask = s.ask(id, "stuck");
    assert_has!(ask["question"], "always makes a merge commit");

    s.set(json!({"hasQueue": true, "project": {"merge_method": "ff"}}));
    s.answer(&ask, "retry");
    s.has_reason(id, "is in the forge's merge queue");
    assert_eq!(s.records("queue"), [json!({"number": 1, "sha": second, "squash": false})]);
    s.control("/merge", json!(1));
    s.reaches(id, "done");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_custom_pipeline_is_asked_about_when_it_changes_and_a_merge_keeps_its_commits() {
    let s = Doubles::new("gitlab", "");
    s.configure("ci_wait = '0s'");
    s.set(json!({"project": {"squash_option": "default_on", "ci_config_path": "pipeline.yml"}}));
    s.sh("echo 'a: {script: make}' >pipeline.yml; git add .; git commit -qm ci; git push -q origin main");
    s.set(json!({"faults": [{"match": "PUT .*/merge$", "status": 401}]}));
    let id = s.add("touch c", &format!("{AUTO} --merge=merge"));
    s.answer(&s.ask(id, "trust"), "trust");
    let ask = s.ask(id, "stuck");
    assert_has!(ask["question"], "may not merge");
    s.answer(&ask, "retry");
    s.reaches(id, "done");
    assert_eq!(s.records("pulls")[0]["squash"], false);

    let id = s.add("echo 'b: {environment: live}' >>pipeline.yml", &format!("{AUTO} --merge"));
    assert_has!(s.ask(id, "trust"), "pipeline.yml");
}
