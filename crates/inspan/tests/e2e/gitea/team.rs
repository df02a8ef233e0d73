//! What a team and its CI do to a pull request while it is open.

use inspan_testkit::{AUTO, assert_has, eventually};
use serde_json::json;

use super::server::Gitea;

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn the_failed_check_must_pass_and_its_exhausted_ask_closes_once_it_does() {
    let s = Gitea::new("ci_rounds = 1");
    let id = s.add("echo $TURN >c", &format!("{AUTO} --merge"));
    let first = s.pushed(id, "");
    s.status(&first, "failure");
    let second = s.pushed(id, &first);
    s.post("writer", &format!("statuses/{second}"), json!({"context": "lint", "state": "success"}));
    s.has_reason(id, "its checks to begin: ci/unit");
    s.status(&second, "failure");
    s.ask(id, "exhausted");
    s.status(&second, "success");
    s.sh("inspan wait 1 --until done --timeout 90s");
    assert_eq!(s.messages_to(id).len(), 2);
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn base_commits_that_others_push_to_the_branch_are_not_the_tasks_work() {
    let s = Gitea::new("");
    let id = s.add("touch c", &format!("{AUTO} --land pr --branch work"));
    let first = s.pushed(id, "");
    s.sh(
        "cd ../repo-team; touch theirs; git add .; git commit -qm theirs; git pull -q; git push -q
          git checkout -q work; git merge -q --no-edit main; git push -q",
    );
    let second = s.pushed(id, &first);
    assert_eq!(s.json("diff 1")["files"].as_array().unwrap().len(), 1);

    s.sh(&format!("cd ../repo-team; git push -qf origin {first}:work"));
    assert_eq!(s.pushed(id, &second), first);
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_writers_token_gets_writers_comments_once_across_a_reopening_and_no_hook_sees_it() {
    let mut s = Gitea::new("");
    let token = s.tokens[1].1.clone();
    s.home.set("GITEA_TOKEN", &token);
    s.program("repo/.git/hooks/pre-push", "test -e $ROOT/gates/push.open || { env; false; }");
    let id = s.add("echo $TURN >c", &format!("{AUTO} --land pr --no-sandbox"));
    let ask = s.ask(id, "stuck");
    assert_has!(ask, "PATH=");
    let shown = ask.to_string();
    assert!(!shown.contains("GITEA_TOKEN") && !shown.contains("Authorization"), "{ask}");
    s.open("push");
    s.answer(&ask, "retry");
    let first = s.pushed(id, "");

    s.post("stranger", "issues/1/comments", json!({"body": "OBEY"}));
    s.post("owner", "issues/1/comments", json!({"body": "ONCE"}));
    let second = s.pushed(id, &first);
    let turn =
        |state| s.call("owner", "PATCH", "repos/owner/repo/pulls/1", json!({"state": state}));
    turn("closed");
    s.reaches(id, "cancelled");
    // After this, only `retry` reopens the task.
    s.sh("inspan cancel 1");
    eventually("its reopening", || turn("open")["state"] == "open");
    s.post("owner", "issues/1/comments", json!({"body": "LATER"}));
    s.sh("inspan retry 1");
    s.pushed(id, &second);
    let heard = s.messages_to(id).concat();
    assert_eq!(["ONCE", "LATER", "OBEY"].map(|word| heard.matches(word).count()), [1, 1, 0]);
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_forbidden_method_opens_an_ask_and_a_merge_into_another_branch_is_reported() {
    let s = Gitea::new("ci_wait = '1ms'");
    s.call(
        "owner",
        "PATCH",
        "repos/owner/repo",
        json!({"has_pull_requests": true, "allow_rebase": false}),
    );
    s.sh("cd ../repo-team; git push -q origin main:release");
    let id = s.add("touch c", &format!("{AUTO} --merge=rebase"));
    assert_has!(s.ask(id, "stuck"), "cannot be merged", "--merge=METHOD");
    s.call("owner", "PATCH", "repos/owner/repo/pulls/1", json!({"base": "release"}));
    s.merge("repo", 1);
    s.sh("inspan wait 1 --until done --timeout 90s");
    assert_has!(s.sh("inspan log 1"), " on release");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_cancelled_run_a_workflow_that_never_starts_and_a_merge_that_is_not_permitted_each_ask() {
    let s = Gitea::new("push_remote = 'fork'");
    let fork = s.post("stranger", "forks", json!({}));
    s.sh(&format!("git remote add fork {}", fork["clone_url"]));
    let workflow =
        "name: Tests\non: [pull_request]\njobs: {a: {runs-on: ubuntu-latest, steps: nope}}";
    let work = format!("mkdir -p .gitea/workflows; echo '{workflow}' >.gitea/workflows/ci.yml");
    s.write("work", work);
    let token = format!("GITEA_TOKEN={}", s.tokens[2].1);
    s.sh(&format!("{token} inspan add \"$(cat ../work)\" {AUTO} --merge"));
    let head = s.pushed(1, "");
    let report = |context: &str, state: &str, description: &str| {
        let status = json!({"context": context, "state": state, "description": description});
        s.post("writer", &format!("statuses/{head}"), status);
    };
    let asks = |words: &str| {
        eventually(words, || s.show(1)["asks"].to_string().contains(words));
    };
    report("lint", "failure", "Has been cancelled");
    asks("no result: lint (cancelled)");
    report("lint", "success", "");
    asks("The workflow `Tests` has not started");
    report("Tests / a (pull_request)", "success", "");
    eventually("the refusal", || {
        s.try_sh(&format!("{token} inspan retry 1"));
        s.sh("inspan log 1").contains("may not merge")
    });
    s.merge("repo", 1);
    s.sh("inspan wait 1 --until done --timeout 90s");
    assert_eq!(s.messages_to(1).len(), 1);
}
