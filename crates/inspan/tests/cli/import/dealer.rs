//! agent-dealer, in each of its three layouts.

use inspan_testkit::{TestHome, assert_has};
use serde_json::json;

use super::{DEALER_0, branch, pick, run_sql, titled, with_dealer};

const DEALER_1: &str = include_str!("dealer-1.sql");

/// Tasks 1 to 5 are the issues.
fn with_issues(config: &str) -> TestHome {
    let s = with_dealer(&format!("{DEALER_0}{DEALER_1}"));
    s.configure(config);
    s.new_repo("dealer/repos/github.com/acme/app");
    branch(&s, "repo", "issue-i1", "dealer/worktrees/s1-developer");
    branch(&s, "repo", "exhausted", "dealer/worktrees/removed");
    s.sh("git worktree remove ../dealer/worktrees/removed; inspan import dealer ../dealer");
    s
}

fn agent_runs(s: &TestHome, id: u32) -> usize {
    let runs = s.show(id)["runs"].take();
    runs.as_array()
        .unwrap()
        .iter()
        .filter(|run| run["imported"] == false && run["agent"].is_string())
        .count()
}

#[test]
fn each_lineage_of_runs_is_a_task_with_its_attempts_and_records() {
    let s = with_dealer(DEALER_0);
    s.sh("inspan import dealer ../dealer");
    let (id, task) = titled(&s, "Retried");
    assert_eq!(
        pick(
            &task,
            "/state /agent /created_at /budget_usd /usage/cost_usd /usage/input_tokens /summary /asks/0/kind"
        ),
        json!([
            "paused",
            "claude",
            "2026-03-01T00:00:00Z",
            2.0,
            0.75,
            300,
            "All done.",
            "approval"
        ])
    );
    let terms = |nth: usize| pick(&task["runs"][nth], "/agent /budget_usd /max_turns /outcome");
    assert_eq!(
        [terms(0), terms(1)],
        [json!(["codex", 1.5, 9, "cancelled"]), json!(["claude", 2.0, null, "review"])]
    );
    assert_has!(s.sh(&format!("inspan log {id}")), "run.created", "\"to\": \"review\"");
    assert_eq!(s.sh(&format!("inspan artifacts {id} 4")), "The report.");
    assert_eq!(s.json("report")["total"]["cost_usd"], 0.75);
    s.sh(&format!("inspan approve {id}"));
    assert_eq!(s.show(id)["state"], "done");

    let (_, planning) = titled(&s, "Planning");
    assert_eq!(
        pick(&planning["asks"][0], "/question /choices"),
        json!(["Which?", ["This", "That"]])
    );
    let (_, failed) = titled(&s, "Failed");
    assert_eq!(
        pick(&failed, "/prompt /criteria /asks/0/kind"),
        json!(["Failed\n\nIn detail.", ["It works"], "exhausted"])
    );
}

#[test]
fn issues_come_with_the_runs_until_the_cutover_and_no_lineage_comes_twice() {
    let s = with_issues("");
    assert_eq!(s.count("list --all"), 9);
    let task = s.show(1);
    assert_eq!(
        pick(
            &task,
            "/repos/0/branch /repos/0/worktree /labels /model /auto_land /summary /usage/input_tokens"
        ),
        json!([
            "issue-i1",
            s.path("dealer/worktrees/s1-developer"),
            ["dealer", "ENG-7"],
            "big",
            false,
            "It is built.",
            1500
        ])
    );
    assert_eq!(
        pick(&task["runs"][1], "/step /agent /model /max_turns"),
        json!(["review", "codex", "keen", 5])
    );
    assert_has!(s.sh("inspan diff 1"), "+work");
    assert_eq!(pick(&s.show(3), "/asks/0/question /asks/1"), json!(["Mobile too?", null]));
    assert_eq!(
        pick(&s.show(4), "/repos/0/path /model"),
        json!([s.path("dealer/repos/github.com/acme/app"), "usual"])
    );
    assert_eq!(s.show(5)["state"], "cancelled");

    run_sql(&s, "dealer/dealer.db", include_str!("dealer-cutover.sql"));
    assert_eq!(pick(&s.json("import dealer ../dealer"), "/counts/tasks /already"), json!([0, 6]));
    s.sh("inspan import --undo");
    assert_eq!(s.json("import dealer ../dealer")["counts"]["tasks"], 6);
    assert_eq!(
        pick(&titled(&s, "Retried").1, "/usage/cost_usd /runs/0/agent /asks/0/kind"),
        json!([0.75, "codex", "approval"])
    );
}

#[test]
fn an_approval_lands_the_branch_after_its_check_and_leaves_the_worktree() {
    let s = with_issues("check = 'test -f issue-i1'");
    s.sh("inspan approve 1; inspan wait 1 --until done --timeout 90s");
    assert_eq!((s.landed(), agent_runs(&s, 1)), (vec!["In review".to_owned()], 0));
    s.sh("inspan clean; test -f ../dealer/worktrees/s1-developer/issue-i1");
    s.sh("inspan clean 1; test ! -e ../dealer/worktrees/s1-developer; git rev-parse issue-i1");
}

#[test]
fn no_choice_starts_an_agent_even_if_the_check_then_fails() {
    let s = with_issues("check = 'test ! -f issue-i1'");
    s.sh("inspan approve 1");
    assert_has!(s.has_reason(1, "It needs its agent")["reason"], "test ! -f issue-i1");
    let (review, _) = titled(&s, "Retried");
    s.sh(&format!("inspan reject {review} 'Not so.'"));
    s.answer(&s.show(2)["asks"][0], "retry");
    s.answer(&s.show(3)["asks"][0], "yes");
    let (failed, task) = titled(&s, "Failed");
    s.answer(&task["asks"][0], "cancel");
    for (id, state) in
        [(1, "paused"), (2, "paused"), (3, "paused"), (review, "paused"), (failed, "cancelled")]
    {
        assert_eq!((&s.show(id)["state"], agent_runs(&s, id)), (&json!(state), 0), "{id}");
    }
    s.sh(&format!("inspan edit {review} --agent scribe --no-check; inspan resume {review}"));
    s.ask(review, "approval");
    assert_has!(s.sh(&format!("inspan diff {review}")), "Retried", "All done.", "Not so.");
}

#[test]
fn a_task_whose_cli_has_no_profile_asks_for_one_and_goes_on_from_its_branch() {
    let s = with_issues("");
    assert_eq!(pick(&s.show(2), "/agent /asks/0/detail"), json!(["muse", "It timed out thrice."]));
    s.sh("inspan retry 2");
    assert_has!(s.ask(2, "stuck"), "It ran on muse", "inspan edit 2 --agent");
    s.sh("inspan edit 2 --agent scribe");
    let task = s.approve(2);
    assert_eq!(pick(&task, "/repos/0/branch /model"), json!(["exhausted", null]));
    assert_has!(s.sh("cat exhausted heard-2"), "work", "already under way");
}

#[test]
fn guidance_and_findings_reach_the_agent_and_a_base_that_is_only_on_the_remote_is_kept() {
    let s = with_dealer(&format!(
        r#"{DEALER_0}{DEALER_1}
        UPDATE issues SET base_branch = 'develop' WHERE id = 'i1';
        CREATE TABLE findings (id, issue_id, severity, title, rationale, status);
        INSERT INTO findings VALUES ('f', 'i1', 'blocking', 'INJECTION', 'Quote it.', 'open');
        INSERT INTO workflow_events VALUES ('g', 'i3', 'guidance.added', '{{"markdown": "LEAVE_AUTH"}}', NULL)"#
    ));
    s.sh("git remote add origin ../elsewhere; git update-ref refs/remotes/origin/develop main");
    branch(&s, "repo", "issue-i1", "dealer/worktrees/s1-developer");
    assert_has!(s.json("import dealer ../dealer")["warnings"], "has no local branch develop");
    assert_has!(s.show(1)["asks"][0], "on develop?", "An open blocking finding: INJECTION");
    s.sh("git branch develop; inspan approve 1; inspan wait 1 --until done --timeout 90s");
    assert_eq!((s.landed().len(), s.sh("git show develop:issue-i1").as_str()), (0, "work"));

    s.sh("inspan edit 3 --agent scribe; inspan resume 3");
    let question = s.ask(3, "question");
    assert_eq!(s.show(3)["workspace"], json!(null));
    s.answer(&question, "ONLY_WEB");
    s.ask(3, "approval");
    assert_has!(s.sh("inspan diff 3"), "LEAVE_AUTH", "ONLY_WEB");
}

#[test]
fn a_repository_that_has_moved_keeps_its_tasks_base_and_worktree() {
    let moved = "UPDATE issues SET repo = '$ROOT/before', base_branch = 'develop' WHERE id = 'i1'";
    let s = with_dealer(&format!("{DEALER_0}{DEALER_1}{moved}"));
    s.new_repo("before");
    branch(&s, "before", "issue-i1", "dealer/worktrees/s1-developer");
    s.write("dealer/worktrees/s1-developer/loose", "loose");
    s.sh("cd ..; git -C before branch develop; mv before after; inspan import dealer dealer");
    assert_has!(s.try_sh("inspan edit 1 --repo ../after").ends(5).err, "git worktree repair");
    s.sh("git -C ../after worktree repair; inspan edit 1 --repo ../after");
    assert_has!(s.sh("inspan diff 1"), "+work");
    s.sh("inspan resume 1");
    s.approve(1);
    assert_eq!(s.sh("git -C ../after diff --name-only main develop"), "issue-i1\nloose");
    s.sh("inspan clean; test -f ../dealer/worktrees/s1-developer/loose");
}
