//! marver, from a database that it made itself.

use inspan_testkit::{TestHome, assert_has};
use serde_json::json;

use super::{pick, run_sql, titled};
use crate::test_home;

/// With the worktrees that marver had made, and what its agent had left in them.
fn with_marver(changes: &str) -> TestHome {
    let s = test_home();
    let database =
        run_sql(&s, "marver/marver.db", &format!("{}{changes}", include_str!("marver.sql")));
    ["src/api", "src/web"].into_iter().for_each(|repo| s.new_repo(repo));
    let sql = "SELECT format('git -C %s worktree add -qb %s %s; echo work >%s/new', path, branch, worktree_path, worktree_path)
               FROM task_repos JOIN repos ON repo_id = id WHERE branch IS NOT NULL";
    let mut scripts = database.prepare(sql).unwrap();
    for script in scripts.query_map([], |row| row.get::<_, String>(0)).unwrap() {
        s.sh(&script.unwrap());
    }
    (1..=4).for_each(|task| s.write(&format!("marver/tasks/{task}/claude-settings.json"), "{}"));
    s
}

#[test]
fn tasks_keep_their_repositories_worktrees_and_conversations_and_todos_are_drafts() {
    let s = with_marver("UPDATE repos SET trusted_scripts = 'setup'");
    let counts = s.json("import marver ../marver")["counts"].take();
    assert_eq!(pick(&counts, "/tasks /unfinished /events /asks"), json!([8, 6, 17, 2]));
    let (both, task) = titled(&s, "Rename the session cookie in both");
    assert_eq!(
        pick(&task, "/agent /workspace /repos/1/path /repos/1/worktree /runs/0/conversation"),
        json!([
            "claude",
            s.path("marver/tasks/2"),
            s.path("src/web"),
            s.path("marver/tasks/2/web"),
            "0b9c1f6e-0000-4000-8000-000000000002"
        ])
    );
    assert_eq!(titled(&s, "Upgrade the router").1["asks"][0]["kind"], "exhausted");
    assert_eq!(
        pick(&titled(&s, "Document the new route").1, "/state /repos/0/path"),
        json!(["paused", s.path("src/api")])
    );
    assert_eq!(titled(&s, "Read the changelog").1["state"], "done");
    assert_eq!(s.json("trust --list"), json!([]));

    // Its work was uncommitted, so inspan commits it and asks for approval again.
    s.sh("inspan approve 1");
    s.approve(1);
    assert_eq!(s.read("src/api/new"), "work\n");

    s.sh(&format!("inspan edit {both} --agent scribe; inspan resume {both}"));
    s.approve(both);
    assert_eq!([s.read("src/web/new"), s.read("marver/tasks/2/web/new")], ["work\n", "work\n"]);

    let (draft, task) = titled(&s, "Try the new linter");
    assert_has!(task["reason"], "It needs a repository");
    s.sh(&format!("inspan resume {draft}"));
    assert_has!(s.ask(draft, "stuck"), "no repository");
    s.sh(&format!("inspan edit {draft} --repo . --agent scribe"));
    s.approve(draft);
}

#[test]
fn the_first_format_is_read_too_and_a_worktree_that_is_gone_is_made_again() {
    let columns = "model context_tokens output_tokens transcript_offset transcript_path archived_at harness agent_session";
    let drops: String =
        columns.split(' ').map(|column| format!("ALTER TABLE tasks DROP {column};")).collect();
    let s = with_marver(&format!(
        "DROP INDEX tasks_archived_idx; DROP TABLE todos; {drops} PRAGMA user_version = 1"
    ));
    s.sh("cd ../marver/tasks/2/web; git add .; git commit -qm new; cd ..; git -C $ROOT/src/web worktree remove $PWD/web");
    assert_eq!(s.json("import marver ../marver")["counts"]["tasks"], 5);
    s.sh("inspan edit 2 --agent scribe; inspan resume 2");
    s.approve(2);
    assert_eq!([s.read("src/api/new"), s.read("src/web/new")], ["work\n", "work\n"]);
}
