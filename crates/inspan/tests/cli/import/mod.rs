//! Moving in from other tools: what all imports have in common.

mod agent007;
mod dealer;
mod marver;

use inspan_testkit::{TestHome, assert_has};
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::test_home;

const DEALER_0: &str = include_str!("dealer-0.sql");

fn run_sql(s: &TestHome, file: &str, sql: &str) -> Connection {
    std::fs::create_dir_all(s.path(file).parent().unwrap()).unwrap();
    let connection = Connection::open(s.path(file)).unwrap();
    connection.pragma_update(None, "journal_mode", "WAL").unwrap();
    connection.execute_batch(&sql.replace("$ROOT", &s.root.display().to_string())).unwrap();
    connection
}

fn with_dealer(sql: &str) -> TestHome {
    let s = test_home();
    run_sql(&s, "dealer/dealer.db", sql);
    s.write("dealer/.env", "LINEAR_API_KEY=lin_api_secret");
    s.write("dealer/.temporal/output/report.md", "The report.");
    s
}

/// A worktree on a new branch, with one commit.
fn branch(s: &TestHome, repo: &str, name: &str, worktree: &str) {
    s.sh(&format!(
        "git -C $ROOT/{repo} worktree add -qb {name} $ROOT/{worktree}; cd $ROOT/{worktree}
         echo work >$(basename {name}); git add .; git commit -qm work"
    ));
}

fn titled(s: &TestHome, title: &str) -> (u32, Value) {
    let all = s.json("list --all");
    let found = all.as_array().unwrap().iter().find(|task| task["title"] == title);
    let id = found.unwrap_or_else(|| panic!("no {title} in {all}"))["id"].as_u64().unwrap() as u32;
    (id, s.show(id))
}

fn pick(value: &Value, pointers: &str) -> Value {
    pointers.split(' ').map(|pointer| value.pointer(pointer).cloned().unwrap_or_default()).collect()
}

fn backups(s: &TestHome) -> String {
    s.sh("cd ../home; find . -name '*.import.*'")
}

/// Every file's name, size and time.
fn listing(s: &TestHome, dir: &str) -> String {
    s.sh(&format!("find $ROOT/{dir} -printf '%p %s %T@\\n' | sort"))
}

#[test]
fn the_source_is_only_read_with_its_log_and_a_second_import_adds_nothing() {
    let s = with_dealer(DEALER_0);
    let unflushed =
        "PRAGMA wal_autocheckpoint = 0; UPDATE runs SET title = 'Newest' WHERE id = 'r4'";
    let _open = run_sql(&s, "dealer/dealer.db", unflushed);
    let before = listing(&s, "dealer");

    let dry = s.json("import dealer ../dealer --dry-run");
    let counts = json!({"tasks": 4, "unfinished": 3, "attempts": 5, "events": 2, "artifacts": 6, "asks": 3, "schedules": 0});
    assert_eq!(
        (&dry["counts"], s.json("list --all"), backups(&s)),
        (&counts, json!([]), String::new())
    );

    let report = s.json("import dealer ../dealer/dealer.db");
    assert_eq!(pick(&report, "/counts /tasks"), json!([counts, [1, 2, 3, 4]]));
    assert!(std::path::Path::new(report["backup"].as_str().unwrap()).is_file());
    assert_eq!(titled(&s, "Newest").1["state"], "done");
    assert_eq!(listing(&s, "dealer"), before);
    assert_eq!(s.try_sh("grep -r lin_api_secret ../home").code, 1);

    s.sh("cp -r ../dealer ../user/.agent-dealer; inspan daemon restart");
    assert_eq!(
        pick(&s.json("import dealer"), "/counts/tasks /already /backup"),
        json!([0, 4, null])
    );
    assert_has!(s.sh("inspan db check"), "4 tasks");
}

#[test]
fn a_faulty_source_is_refused_by_name_before_any_backup() {
    let faults = [
        ("DROP TABLE events", "has no table `events`"),
        (
            "UPDATE runs SET status = 'zombie' WHERE id = 'r1'",
            "run r1 has the unknown status `zombie`",
        ),
        ("DELETE FROM runs WHERE id = 'r1'", "run r2 has a broken lineage: there is no run r1"),
        ("UPDATE runs SET lineage_id = 'r2' WHERE id = 'r1'", "it goes round in a circle"),
    ];
    let s = test_home();
    for (index, (sql, said)) in faults.iter().enumerate() {
        run_sql(&s, &format!("{index}/dealer.db"), &format!("{DEALER_0}{sql}"));
        assert_has!(s.try_sh(&format!("inspan import dealer ../{index}")).ends(2).err, said);
    }
    s.write("text/marver.db", "not a database, but long enough to have a header");
    assert_has!(s.try_sh("inspan import marver ../text").ends(2).err, "not a database");
    s.write("torn/config.json", "{\"version\": 1,\n\"jobs\": [{");
    assert_has!(s.try_sh("inspan import 007 ../torn").ends(2).err, "config.json", "line 2");
    assert_has!(s.try_sh("inspan import 007").ends(2).err, ".agent-007/config.json");
    assert_eq!((s.json("list --all"), backups(&s)), (json!([]), String::new()));
}

#[test]
fn a_source_whose_service_runs_is_refused() {
    let s = with_dealer(DEALER_0);
    let pid = std::process::id();
    s.write("dealer/config.json", "{\"version\": 1}");
    s.write("dealer/marver.db", "");
    let signs = [
        ("dealer", "server.pid", json!({"pid": pid})),
        ("dealer", "run.json", json!({"serverPid": pid})),
        ("007", "server.json", json!({"pid": pid})),
        ("marver", "daemon.pid", json!(pid)),
    ];
    for (tool, file, sign) in signs {
        s.write(&format!("dealer/{file}"), sign.to_string());
        assert_has!(
            s.try_sh(&format!("inspan import {tool} ../dealer")).ends(5).err,
            "is running",
            file
        );
        s.sh(&format!("rm ../dealer/{file}"));
    }
    s.sh(
        "sh -c 'echo \"{\\\"pid\\\": $$}\"' >../dealer/server.pid; inspan import dealer ../dealer",
    );
}

#[test]
fn a_kill_at_any_phase_leaves_all_or_nothing_and_the_retry_imports_once() {
    let s = with_dealer(DEALER_0);
    let phases =
        ["before-backup", "after-backup", "before-verifying", "before-commit", "before-reply"];
    for (round, phase) in phases.iter().enumerate() {
        s.arm(&format!("import-{phase}"));
        let report = s.json("import dealer ../dealer");
        assert_eq!(report["tasks"][0], 4 * round + 1, "{phase}: {report}");
        assert_eq!(s.count("list --all"), 4, "{phase}");
        s.arm("import-before-undoing");
        s.arm("import-after-undoing");
        s.sh("inspan import --undo; inspan db check");
        assert_eq!((s.json("list --all"), s.sh("ls ../faults")), (json!([]), String::new()));
    }
}

#[test]
fn a_failed_backup_or_a_count_that_differs_imports_nothing() {
    let s = with_dealer(DEALER_0);
    s.sh("inspan list; mkdir ../home/inspan.db.import.1.bak.staging");
    assert_has!(s.try_sh("inspan import dealer ../dealer").ends(1).err, "inspan.db.import.1.bak");
    s.sh("rm -r ../home/inspan.db.import.1.bak.staging");
    let swallow = "CREATE TRIGGER lossy BEFORE INSERT ON artifacts WHEN new.data LIKE '%plan_triage%' BEGIN SELECT RAISE(IGNORE); END";
    run_sql(&s, "home/inspan.db", swallow);
    let error = s.try_sh("inspan import dealer ../dealer").ends(1).err;
    assert_has!(error, "the counts differ", "6 artifacts", "5 artifacts");
    assert_eq!((s.json("list --all"), s.json("inbox")), (json!([]), json!([])));
    assert_eq!(s.sh("find ../home/tasks -mindepth 1"), "");
}

#[test]
fn undo_removes_just_that_import_until_any_of_it_is_worked_on() {
    let s = with_dealer(DEALER_0);
    s.write("007/config.json", json!({"jobs": [{"id": "j", "title": "Card", "repoPath": s.path("repo"), "state": "todo"}]}).to_string());
    s.add("before", "--paused");
    s.sh("inspan import dealer ../dealer; inspan import 007 ../007; inspan daemon restart");
    let ids = || {
        s.json("list --all")
            .as_array()
            .unwrap()
            .iter()
            .map(|task| task["id"].clone())
            .collect::<Value>()
    };
    assert_eq!(s.add("after", "--paused"), 7);
    assert_has!(s.sh("inspan import dealer --undo"), "Removed", "4 tasks");
    assert_eq!((ids(), s.json("inbox")), (json!([1, 6, 7]), json!([])));

    s.sh("inspan import dealer ../dealer; inspan answer $(inspan inbox | grep -o '^a[0-9]*' | head -1) cancel");
    assert_has!(s.try_sh("inspan import --undo").ends(5).err, "worked on", "task 8");
    s.add("later", "--after 6");
    assert_has!(s.try_sh("inspan import 007 --undo").ends(5).err, "task 6 (by 12)");
    assert_eq!(ids(), json!([1, 6, 7, 8, 9, 10, 11, 12]));
    s.try_sh("inspan import marver --undo").ends(5);
}
