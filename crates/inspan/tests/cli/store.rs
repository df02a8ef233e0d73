//! Migrations, backups and a store that fails.

use std::path::Path;

use inspan_testkit::{TestHome, assert_has, eventually, is_alive, kill, until_dead};
use rusqlite::Connection;

use crate::fixtures::database::database;
use crate::fixtures::homes::{HOMES, install_home};
use crate::test_home;

fn refuse_writes(s: &TestHome) {
    let trigger =
        "CREATE TRIGGER refuse BEFORE INSERT ON counters BEGIN SELECT RAISE(ABORT, 'no room'); END";
    database(s).execute_batch(trigger).unwrap();
}

#[test]
fn a_migration_backs_up_beside_the_real_file_once_and_overwrites_nothing() {
    let s = test_home();
    install_home(&s, &Path::new(HOMES).join("0.1.0"));
    s.sh("mkdir ../real; mv ../home/inspan.db ../real/db; ln -s ../real/db ../home/inspan.db; echo older >../real/db.format-6.1.bak");
    s.sh("inspan daemon start; inspan daemon restart");
    s.approve(2);
    assert_eq!(
        s.sh("cd ../real; cat *.1.bak; ls *.bak *.lock"),
        "older\ndb.format-6.1.bak\ndb.format-6.2.bak\ndb.lock"
    );

    s.sh("inspan daemon stop; inspan db restore ../real/db.format-6.2.bak");
    assert_eq!(s.show(6)["state"], "paused");
}

#[test]
fn a_change_to_a_task_leaves_its_finished_runs_alone() {
    let s = test_home();
    s.ask(s.add("touch c", "--check true"), "approval");
    let trigger = "CREATE TRIGGER frozen BEFORE INSERT ON runs WHEN new.position < 2
        BEGIN SELECT RAISE(ABORT, 'a finished run was written again'); END";
    database(&s).execute_batch(trigger).unwrap();
    s.sh("inspan reject 1 again");
    s.approve(1);
    s.sh("inspan daemon restart");
    assert_eq!(s.show(1)["runs"][2]["step"], "work");
}

#[test]
fn a_newer_unreleased_or_unrelated_database_is_refused_untouched() {
    for (change, words) in [
        ("PRAGMA user_version = 99", "newer inspan"),
        ("PRAGMA user_version = 5", "never released"),
        ("PRAGMA application_id = 7", "not a database of"),
    ] {
        let s = test_home();
        s.sh("inspan daemon start; inspan daemon stop");
        database(&s).execute_batch(change).unwrap();
        let before = std::fs::read(s.path("home/inspan.db")).unwrap();
        assert_has!(s.try_sh("inspan list").ends(1).err, words, "daemon.log");
        assert_has!(s.try_sh("inspan db check").ends(1).err, words);
        assert!(std::fs::read(s.path("home/inspan.db")).unwrap() == before);
    }
}

#[test]
fn restore_refuses_while_a_daemon_or_a_host_lives() {
    let s = test_home();
    s.add("gate work", "");
    s.at_gate("work");
    s.sh("inspan db backup ../backup; inspan db check");
    s.try_sh("inspan db backup ../backup").ends(2);
    assert_has!(s.try_sh("inspan db restore ../backup").ends(5).err, "the daemon");
    assert_has!(
        s.try_sh("inspan daemon stop; inspan db restore ../backup").ends(5).err,
        "an agent"
    );
    s.sh("inspan daemon stop --all; inspan db restore ../backup");
}

#[test]
fn restore_refuses_a_bad_file_and_leaves_nothing_behind() {
    let s = test_home();
    s.add("x", "--paused");
    s.sh("inspan db backup ../good; inspan daemon stop");
    let good = std::fs::read(s.path("good")).unwrap();
    let mut corrupt = good.clone();
    corrupt[4096..8192].fill(7);
    s.write("corrupt", corrupt);
    s.write("truncated", &good[..good.len() - 5000]);
    s.write("empty", "");
    s.write(
        "text",
        "not a database at all, but long enough to look like the start of one".repeat(9),
    );
    Connection::open(s.path("unrelated"))
        .unwrap()
        .execute_batch("CREATE TABLE tasks (id)")
        .unwrap();

    let before = s.sh("ls -A .. ../home; git hash-object ../home/inspan.db");
    for file in ["missing", "corrupt", "truncated", "empty", "text", "unrelated", "tmp"] {
        assert_has!(
            s.try_sh(&format!("inspan db restore ../{file}")).ends(2).err,
            "nothing was changed"
        );
    }
    assert_eq!(s.sh("ls -A .. ../home; git hash-object ../home/inspan.db"), before);
}

#[test]
fn after_a_restore_unfinished_tasks_are_paused_and_no_id_is_given_again() {
    for is_wrecked in [false, true] {
        let s = test_home();
        s.add("gate work; touch c", "");
        s.at_gate("work");
        s.sh("inspan db backup ../backup; inspan add newer --paused; inspan daemon stop --all");
        if is_wrecked {
            s.sh("rm -f ../home/inspan.db-*; echo wrecked >../home/inspan.db");
        }
        let kept = s.json("db restore ../backup")["kept"].clone();
        s.sh(&format!("cat {kept}* | grep -aq -e newer -e wrecked; test -z \"$(find ../home -name '*staging*')\""));

        assert_eq!(s.show(1)["state"], "paused");
        assert_eq!(s.add("x", "--paused"), 3);
        s.open("work");
        s.sh("inspan resume 1");
        s.approve(1);
    }
}

#[test]
fn while_another_program_holds_the_write_lock_reads_go_on_and_no_completion_is_lost() {
    let s = test_home();
    let id = s.add_auto("gate work; touch c");
    let host = s.live_run(id)["host_pid"].clone();
    let other = database(&s);
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    s.open("work");
    until_dead(&host);
    let mut write = s
        .command("inspan")
        .args(["add", "x", "--paused", "--json"])
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap();

    assert_eq!(s.count("list --all"), 1);
    assert_has!(s.sh("inspan show 1; inspan log 1; inspan events"), "running");
    other.execute_batch("COMMIT").unwrap();
    assert!(write.wait().unwrap().success());
    s.reaches(id, "done");
    assert_eq!(s.messages_to(id).len(), 1);
}

#[test]
fn while_writes_fail_they_say_so_and_no_completion_is_lost() {
    let s = test_home();
    let id = s.add_auto("gate work; touch c");
    s.live_run(id);
    refuse_writes(&s);
    s.open("work");
    eventually("the fault to show", || s.sh("inspan daemon status").contains("no room"));
    assert_has!(s.try_sh("inspan add x").ends(1).err, "no room");
    assert_has!(s.show(id)["reason"], "cannot store its progress", "no room");
    assert_has!(s.sh("inspan daemon log"), "no room");

    database(&s).execute_batch("DROP TRIGGER refuse").unwrap();
    s.reaches(id, "done");
    assert_eq!((s.messages_to(id).len(), s.count("list --all")), (1, 1));
}

#[test]
fn a_task_that_has_landed_since_the_backup_does_not_land_again() {
    let s = test_home();
    s.add("echo 1 >>c", "--paused --auto-land --no-check");
    s.ask(s.add("echo 2 >>d", ""), "approval");
    s.sh("inspan db backup ../backup; inspan resume 1; inspan approve 2; inspan wait 1 2");
    s.sh("inspan daemon stop --all; inspan db restore ../backup; inspan wait 1 2 --until done --timeout 90s");
    assert_eq!((s.sh("cat c d").as_str(), s.landed().len()), ("1\n2", 2));
}

#[test]
fn a_run_that_has_lost_its_host_or_its_task_is_still_stopped_and_never_adopted_alive() {
    for loses_host in [true, false] {
        let s = test_home();
        s.sh("inspan daemon start; inspan db backup ../backup");
        let run = s.live_run(s.add("gate work", ""));
        s.sh("inspan daemon stop");
        if loses_host {
            kill(&run["host_pid"]);
            s.try_sh("inspan db restore ../backup").ends(5);
        } else {
            assert_has!(
                s.sh("rm ../home/inspan.db*; inspan doctor --adopt"),
                "still working in that worktree"
            );
        }
        s.sh("inspan daemon stop --all");
        assert!(!is_alive(&run["pid"]));
    }
}

#[test]
fn everything_can_be_stopped_even_while_writes_fail() {
    let s = test_home();
    let run = s.live_run(s.add("gate work", ""));
    refuse_writes(&s);
    s.sh("inspan daemon stop --all");
    assert!(!is_alive(&run["pid"]));
}
