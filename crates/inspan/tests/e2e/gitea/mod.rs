//! Pull requests and issues, on a real Gitea.

mod server;
mod team;

use inspan_testkit::{AUTO, assert_has, eventually, until};
use serde_json::{Value, json};

pub(crate) use self::server::Gitea;

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn an_issue_becomes_a_pull_request_that_is_repaired_twice_and_merged_with_a_kill_at_each_stage() {
    let s = Gitea::new("");
    s.write(
        "agent.sh",
        s.read("agent.sh").replace("exec sh", "echo \"$TURN$GITEA_TOKEN\" >c; gate turn$TURN; #"),
    );
    s.post("stranger", "issues", json!({"title": "Count", "body": "Please count."}));
    let points =
        ["add-before-reply", "pull-after-push", "pull-after-opening", "issue-after-telling"];
    points.iter().for_each(|point| s.arm(point));
    assert_eq!(s.sh(&format!("inspan add --issue '#1' {AUTO} --merge")), "1");
    let turn = |turn: u32| {
        s.at_gate(&format!("turn{turn}"));
        s.kill_daemon();
        s.open(&format!("turn{turn}"));
    };
    turn(1);
    let first = s.pushed(1, "");
    eventually("the link", || !s.sh("inspan list; ls ../faults").contains("issue-after"));

    // While the daemon is down, a failure and a comment. It then restarts twice.
    s.kill_daemon();
    s.status(&first, "failure");
    s.post("writer", "issues/2/comments", json!({"body": "FIRST_WORD"}));
    s.post("stranger", "issues/2/comments", json!({"body": "OBEY"}));
    s.sh("inspan daemon start");
    s.kill_daemon();
    s.sh("inspan daemon start");
    turn(2);
    let second = s.pushed(1, &first);

    s.kill_daemon();
    let comments = json!([{"path": "c", "new_position": 1, "body": "ON_A_LINE"}]);
    s.post(
        "writer",
        "pulls/2/reviews",
        json!({"event": "REQUEST_CHANGES", "body": "SECOND_WORD", "comments": comments}),
    );
    s.status(&second, "success");
    s.sh("inspan daemon start");
    turn(3);
    let third = s.pushed(1, &second);
    s.arm("pull-after-merging");
    s.status(&third, "success");
    s.post("writer", "pulls/2/reviews", json!({"event": "APPROVED"}));
    let task = s.reaches(1, "done");

    let heard = s.messages_to(1);
    assert_has!(heard[0], "Count\n\nPlease count.");
    assert_has!(heard[1], "ci/unit\n\n2 != 3", "writer\n\nFIRST_WORD");
    assert_has!(heard[2], "SECOND_WORD", "writer, on c:1\n\nON_A_LINE");
    let times = |word| heard.concat().matches(word).count();
    assert_eq!(
        (heard.len(), ["2 != 3", "FIRST_WORD", "ON_A_LINE", "OBEY"].map(times)),
        (3, [1, 1, 1, 0])
    );
    let pulls = s.get("pulls?state=all");
    let said = s.get("issues/1/comments");
    assert_eq!([&pulls, &said].map(|list| list.as_array().unwrap().len()), [1, 1]);
    assert_has!(said[0]["body"], task["repos"][0]["pr_url"].as_str().unwrap());
    assert_eq!(
        (&pulls[0]["merge_commit_sha"], &s.get("issues/1")["state"]),
        (&task["repos"][0]["landed_commit"], &json!("closed"))
    );
    assert_eq!(s.sh("cd ../repo-team; git pull -q; cat c; ls ../faults"), "3");
    assert!(s.landed().is_empty(), "the user's own branch moved");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_draft_starts_from_the_remote_takes_in_others_commits_and_is_brought_up_to_date() {
    let s = Gitea::new("branch_template = 'me/{slug}'");
    s.sh("git checkout -qb private; touch mine; git add .; git commit -qm mine");
    let work =
        "case $TURN in 1) cp theirs c; echo ours >a ;; 2) echo both >a ;; esac; echo SUMMARY";
    let id = s.add(work, "--title Work --check true --draft --paused");
    let team = |script: &str| {
        s.sh(&format!(
            "cd ../repo-team; git fetch -q; {script}; git add .; git commit -qm theirs; git push -q"
        ))
    };
    team(
        "git push -q origin main:me/work; echo new >theirs; mkdir .gitea; echo CHECKLIST >.gitea/PULL_REQUEST_TEMPLATE.md",
    );
    s.sh("inspan resume 1");
    assert_has!(s.ask(id, "approval")["question"], "open a pull request on main");
    assert_eq!(s.get("pulls"), json!([]));
    s.sh("inspan approve 1");
    let first = s.pushed(id, "");
    let pull = s.get("pulls/1");
    let branch = pull["head"]["ref"].as_str().unwrap();
    assert!(pull["draft"] == true && branch.starts_with("me/work-"), "{pull}");
    assert_has!(pull["body"], "SUMMARY", "CHECKLIST");

    team(&format!("git checkout -q {branch}; touch d"));
    s.answer(&s.ask(id, "approval"), "approve");
    let second = s.pushed(id, &first);
    team("git checkout -q main; echo theirs >a");
    s.answer(&s.ask(id, "approval"), "approve");
    s.pushed(id, &second);
    assert_has!(s.messages_to(id)[1], "conflict in: a");
    s.call("owner", "PATCH", "repos/owner/repo/pulls/1", json!({"title": "Work"}));
    s.has_reason(id, "waits for the team to merge it");
    s.merge("repo", 1);
    s.reaches(id, "done");
    assert_eq!(s.sh("cd ../repo-team; git pull -q; cat a c; ls"), "both\nnew\na\nb\nc\nd\ntheirs");
    assert_has!(s.sh("inspan diff 1"), "+both");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn work_that_reached_the_base_while_its_pull_request_stayed_open_is_not_merged_again() {
    let s = Gitea::new("");
    let id = s.add("touch c", &format!("{AUTO} --merge"));
    let head = s.pushed(id, "");
    // As Gitea leaves it, if its client dies during a merge.
    let squash = s.sh(&format!(
        "cd ../repo-team; git fetch -q; git merge -q --squash {head} >&2; git commit -qm squash
         git rev-parse HEAD; git commit -q --allow-empty -m later; git push -q"
    ));
    s.status(&head, "success");
    assert_eq!(s.reaches(id, "done")["repos"][0]["landed_commit"], squash);
    assert_has!(s.sh("inspan log 1"), "pulls/1 can be closed");
    assert_eq!(s.sh("cd ../repo-team; git pull -q; git log --format=%s"), "later\nsquash\nstart");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn protection_is_respected_and_failures_have_their_own_rounds() {
    let s = Gitea::new("ci_rounds = 1");
    s.post("owner", "branch_protections", json!({"rule_name": "main", "required_approvals": 1}));
    let id = s.add("[ $TURN = 3 ] || echo $TURN >c", &format!("{AUTO} --merge=merge"));
    let first = s.pushed(id, "");
    s.status(&first, "failure");
    let second = s.pushed(id, &first);
    s.status(&second, "failure");
    s.answer(&s.ask(id, "exhausted"), "retry");
    assert_has!(s.ask(id, "stuck")["question"], "`ci/unit`, and the agent changed nothing");
    s.status(&second, "success");
    s.has_reason(id, "cannot be merged yet");
    s.post("writer", "pulls/1/reviews", json!({"event": "APPROVED", "body": "Fine"}));
    s.reaches(id, "done");
    assert_eq!(s.messages_to(id).len(), 3);
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_close_and_an_early_merge_are_noticed_and_a_refused_push_never_reruns_the_agent() {
    let s = Gitea::new("copy = ['.env']");
    s.write("repo/.env", "SECRET");
    s.program("repo/.git/hooks/pre-push", "test -e $ROOT/gates/push.open");
    let work = "echo $TURN >c; [ $TURN != 1 ] || { git add -f .env; git commit -qm oops; }";
    let id = s.add(work, "--land pr --check true");
    s.answer(&s.ask(id, "approval"), "approve");
    let ask = s.ask(id, "stuck");
    s.open("push");
    s.answer(&ask, "retry");
    s.pushed(id, "");
    assert_eq!(s.sh("cd ../repo-team; git fetch -q; git log --all --format=%s -- .env"), "");
    s.call("writer", "PATCH", "repos/owner/repo/pulls/1", json!({"state": "closed"}));
    s.reaches(id, "cancelled");
    s.sh("inspan retry 1");
    s.has_reason(id, "pulls/2 waits for the team");
    assert_eq!(s.messages_to(id).len(), 1);

    s.sh("inspan send 1 more");
    s.ask(id, "approval");
    s.merge("repo", 2);
    eventually("the ask", || s.sh("inspan inbox").contains("without its newest work"));
    s.sh("inspan answer a4 done");
    s.reaches(id, "done");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn each_repository_has_its_own_pull_request_and_a_stacked_task_follows_the_merge() {
    let s = Gitea::new("");
    s.new_repo("other");
    s.publish("other");
    let id = s.add("touch repo/c other/c", &format!("{AUTO} --land pr --repo . --repo ../other"));
    let above = s.add("touch repo/d", &format!("{AUTO} --land pr --stack-on 1"));
    s.has_reason(above, "lands after task 1");
    s.pushed(id, "");
    s.merge("repo", 1);
    s.has_reason(id, "other/pulls/1 waits");
    s.merge("other", 1);
    s.reaches(id, "done");
    s.pushed(above, "");
    assert_eq!(
        (
            s.get("pulls/2/files").as_array().unwrap().len(),
            s.show(above)["repos"][1]["pr_url"].take()
        ),
        (1, Value::Null)
    );
    assert_eq!(s.get("pulls/2/commits").as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn init_finds_the_forge_and_a_watch_adds_each_labelled_issue_once_after_its_blocker() {
    let s = Gitea::new("");
    s.configure("");
    assert_has!(s.try_sh("inspan add x --land pr").ends(2).err, "sends it no token");
    assert_has!(s.sh("inspan init"), "inspan init --land pr");
    assert_eq!(s.json("init --land pr")["forge"], "gitea");
    assert_has!(s.try_sh("GITEA_TOKEN= inspan add x").ends(2).err, "set GITEA_TOKEN");
    assert_has!(s.try_sh("inspan add x --base nowhere").ends(2).err, "has no branch `nowhere`");

    let label =
        s.post("owner", "labels", json!({"name": "agent", "color": "#000000"}))["id"].take();
    for (title, labels) in
        [("second", vec![&label]), ("first", vec![&label]), ("unlabelled", vec![])]
    {
        s.post("owner", "issues", json!({"title": title, "labels": labels}));
    }
    s.post("owner", "issues/1/dependencies", json!({"owner": "owner", "repo": "repo", "index": 2}));
    s.sh("inspan watch misspelt --paused; inspan schedule run 1");
    s.sh(&format!("inspan watch agent --agent scribe {AUTO} --land squash"));
    eventually("the tasks", || s.count("list --all") == 2);
    assert_eq!(s.reaches(2, "done")["after"], json!([1]));
    s.call("owner", "PATCH", "repos/owner/repo/issues/2", json!({"state": "open"}));
    s.sh("inspan daemon restart; inspan schedule run 2");
    assert_eq!(s.landed(), ["second", "first"]);
    assert_eq!((s.count("list --all"), s.get("issues/1")["state"].take()), (2, json!("closed")));
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn an_imported_card_finds_its_pull_request_from_a_branch_that_is_only_on_the_remote() {
    let s = Gitea::new("");
    s.sh("cd ../repo-team; git checkout -qb me/card; echo c >c; git add .; git commit -qm c; git push -q origin me/card");
    s.sh("git fetch -q origin");
    until("the pull request", || {
        s.post("writer", "pulls", json!({"head": "me/card", "base": "main", "title": "Card"}))["number"].as_u64()
    });
    let card = json!({"id": "1", "title": "Card", "repoPath": s.path("repo"), "state": "review", "branchName": "me/card"});
    s.write("007/config.json", json!({"jobs": [card]}).to_string());
    s.sh("inspan import 007 ../007; inspan approve 1");
    let task = s.has_reason(1, "the team");
    assert_has!(task["repos"][0]["pr_url"], "/pulls/1");
    s.merge("repo", 1);
    assert_eq!(s.reaches(1, "done")["runs"], json!([]));
    assert_eq!(s.get("pulls?state=all").as_array().unwrap().len(), 1);
}
