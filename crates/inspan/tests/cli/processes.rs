//! The daemon, hosts and what they start.

use std::io::Write;
use std::os::unix::net::{UnixListener, UnixStream};

use inspan_sys::process::{self, Signal};
use inspan_testkit::{assert_has, eventually, is_alive, kill, until_dead};
use serde_json::Value;

use crate::fixtures::database::database;
use crate::test_home;

/// Leaves a child, and a grandchild in a session of its own; all three ignore TERM.
const IGNORES_TERM: &str = "trap '' TERM
    sleep 999 & echo $! >>$ROOT/pids
    (setsid sh -c 'echo $$ >>$ROOT/pids; gate escaped' &)
    echo $$ >>$ROOT/pids; gate agent";

fn signal(pid: &Value, signal: Signal) {
    process::find(pid.as_u64().unwrap() as u32).unwrap().unwrap().signal(signal);
}

#[test]
fn a_turn_that_ends_while_the_daemon_is_dead_is_not_repeated() {
    let s = test_home();
    let id = s.add("gate work; touch c", "--auto-land --check 'echo >>$ROOT/checks; gate check'");
    for gate in ["work", "check"] {
        s.at_gate(gate);
        let host = s.live_run(id)["host_pid"].clone();
        s.kill_daemon();
        s.open(gate);
        until_dead(&host);
        s.sh("inspan daemon start");
    }
    s.reaches(id, "done");
    assert_eq!((s.messages_to(id).len(), s.read("checks").len(), s.landed().len()), (1, 1, 1));
}

#[test]
fn a_restarted_or_upgraded_daemon_adopts_the_running_agent() {
    let s = test_home();
    s.write("faults/version", "0.0.1");
    let id = s.add_auto("gate work; touch c");
    let run = s.live_run(id);
    s.sh("inspan daemon restart");
    let old = s.json("daemon status");
    s.sh("rm ../faults/version");

    assert_eq!(s.live_run(id), run);
    assert_eq!(s.json("daemon status")["version"], env!("CARGO_PKG_VERSION"));
    assert!(old["version"] == "0.0.1" && !is_alive(&old["pid"]));
    s.open("work");
    s.reaches(id, "done");
    assert_eq!(s.messages_to(id).len(), 1);
}

#[test]
fn ten_clients_over_a_stale_socket_start_one_daemon() {
    let s = test_home();
    s.sh("mkdir ../home/sockets");
    drop(
        UnixListener::bind(inspan_sys::Home::at(&s.path("home")).daemon_socket().unwrap()).unwrap(),
    );
    s.try_sh("inspan daemon status").ends(1);
    let pids = s.sh("for n in $(seq 10); do inspan daemon start --json & done; wait");
    assert_eq!((pids.lines().count(), pids.lines().min()), (10, pids.lines().max()));
    eventually("the losers to exit", || s.processes().len() == 1);
}

#[test]
fn a_recorded_pid_that_now_belongs_to_another_program_is_left_alone() {
    let s = test_home();
    let id = s.add("gate work", "");
    let run = s.live_run(id);
    s.kill_daemon();
    kill(&run["host_pid"]);
    let stranger = s.sh("setsid sleep 999 >/dev/null 2>&1 & echo $!");
    let sql = "UPDATE tasks SET data = json_set(data, '$.activity.run.host.pid', ?1, '$.activity.run.host.started', 1,
                                                      '$.activity.run.process.pid', ?1, '$.activity.run.process.started', 1)";
    database(&s).execute(sql, [stranger.parse::<u32>().unwrap()]).unwrap();

    s.sh("inspan cancel 1");
    s.reaches(id, "cancelled");
    assert!(is_alive(stranger) && !is_alive(&run["pid"]));
}

#[test]
fn a_task_sees_the_shell_that_added_it_without_an_enclosing_agents_markers() {
    let s = test_home();
    s.program("tools/tool", "env >c");
    s.sh("PATH=/nowhere CLAUDECODE=1 DAEMON_ONLY=1 $ROOT/bin/inspan daemon start");
    s.sh("PATH=$ROOT/tools:$PATH CLAUDECODE=1 CLAUDE_CODE_SESSION_ID=x GIT_DIR=$PWD/.git MINE=1 inspan add tool");
    s.approve(1);
    let seen = s.read("repo/c");
    assert_has!(seen, "MINE=1");
    assert!(!["CLAUDE", "DAEMON_ONLY", "GIT_DIR"].iter().any(|name| seen.contains(name)), "{seen}");
}

#[test]
fn cancel_ends_every_descendant_and_nothing_else_even_if_the_host_was_killed() {
    for host_is_killed in [false, true] {
        let s = test_home();
        // No replacement may start before the cancel, and add its own pids.
        s.configure("retry_delay = '1h'");
        let stranger = s.sh("sleep 999 >/dev/null 2>&1 & echo $!");
        let id = s.add(IGNORES_TERM, "");
        s.at_gate("escaped");
        s.at_gate("agent");
        if host_is_killed {
            kill(&s.live_run(id)["host_pid"]);
        }
        s.sh("inspan cancel 1");
        s.reaches(id, "cancelled");
        assert_eq!(s.read("pids").lines().map(is_alive).collect::<Vec<_>>(), [false; 3]);
        assert!(is_alive(stranger));
    }
}

#[test]
fn a_killed_hosts_leftovers_are_dead_before_the_replacement_starts() {
    let s = test_home();
    let work = format!(
        "if [ $TURN = 1 ]; then (env -i $ROOT/bin/sleep 99 & echo $! >>$ROOT/pids); {IGNORES_TERM}; fi
         for pid in $(cat $ROOT/pids); do grep -s '^State:.[RSD]' /proc/$pid/status; done >alive; true"
    );
    let id = s.add_auto(&work);
    s.at_gate("escaped");
    s.at_gate("agent");
    kill(&s.live_run(id)["host_pid"]);
    s.reaches(id, "done");
    assert_eq!(
        (s.sh("cat alive").as_str(), s.read("pids").lines().filter(|pid| !is_alive(pid)).count()),
        ("", 4)
    );
}

#[test]
fn what_an_agent_leaves_running_is_dead_before_the_check() {
    let s = test_home();
    let id = s.add("setsid sleep 999 & echo $! >pid", "--auto-land --check '! kill -0 $(cat pid)'");
    s.reaches(id, "done");
    assert_eq!(s.messages_to(id).len(), 1);
}

#[test]
fn a_host_that_neither_answers_nor_dies_is_waited_for_and_then_asked_about() {
    let s = test_home();
    let id = s.add_auto("test $TURN = 2 || gate work; touch c");
    s.at_gate("work");
    let run = s.live_run(id);
    s.kill_daemon();
    signal(&run["host_pid"], Signal::STOP);
    assert_eq!(s.has_reason(id, "cannot be reached")["state"], "waiting");
    s.configure("stall_after = '1s'");
    let ask = s.ask(id, "stuck");
    assert_eq!(s.messages_to(id).len(), 1);

    s.configure("");
    s.answer(&ask, "retry");
    s.reaches(id, "done");
    assert!(!is_alive(&run["pid"]));
}

#[test]
fn a_clean_stop_counts_against_nothing() {
    let s = test_home();
    s.configure("crash_retries = 0");
    let id = s.add_auto("trap 'exit 0' TERM; echo $INSPAN_CUT >>c; gate turn$TURN");
    s.at_gate("turn1");
    s.sh("inspan pause 1; inspan resume 1");
    s.at_gate("turn2");
    signal(&s.live_run(id)["host_pid"], Signal::TERM);
    s.at_gate("turn3");
    s.sh("inspan daemon stop --all");
    assert_eq!(s.processes(), []);
    s.open("turn4");
    s.reaches(id, "done");
    assert_eq!(s.read("repo/c"), "\npaused\nstopped\nstopped\n");
}

#[test]
fn stopping_everything_spares_what_the_next_daemon_starts() {
    let s = test_home();
    s.configure("crash_retries = 0");
    s.program("repo/.git/hooks/pre-commit", "gate hook");
    s.write(
        "unowned",
        "trap 'touch ../signalled' TERM; touch ../ready; while :; do sleep 0.1; done",
    );
    s.sh("INSPAN_RUN_HOME=$INSPAN_HOME sh ../unowned >/dev/null 2>&1 &");
    eventually("the unowned process", || s.path("ready").exists());

    let mut stop = s.command("inspan").args(["daemon", "stop", "--all"]).spawn().unwrap();
    eventually("the stop to reach it", || s.path("signalled").exists());
    let id = s.add_auto("touch c");
    assert!(stop.wait().unwrap().success());
    s.open("hook");
    s.reaches(id, "done");
    assert!(!s.sh("inspan log 1").contains("killed"));
}

#[test]
#[cfg(target_os = "linux")]
fn the_locks_of_a_git_that_died_with_its_agent_do_not_stop_the_next_turn() {
    let work = r#"if [ -z "$INSPAN_CUT" ]; then
            for name in index HEAD "$(git symbolic-ref HEAD)"; do
                lock=$(git rev-parse --git-path "$name").lock
                mkdir -p "${lock%/*}" && touch "$lock"
            done
            exit 1
        fi
        touch c; git add c && git commit -qm c || exit 1"#;
    for flag in ["--sandbox", "--no-sandbox"] {
        let s = test_home();
        s.configure("crash_retries = 1");
        s.ask(s.add(work, &format!("{flag} --title locks")), "approval");
    }
}

#[test]
fn a_flood_of_output_is_cut_and_the_cut_is_marked() {
    let s = test_home();
    s.configure("log_limit = '1MiB'");
    let flood = "printf 'a\\0b\\377c\\n'; yes | tr -d '\\n' | head -c 20000000; yes | head -c 30000000; echo last words; touch c";
    let task = s.reaches(s.add_auto(flood), "done");
    assert_has!(task["summary"], "last words");
    let stored: u64 = s
        .sh("cat ../home/tasks/*/*/journal.jsonl ../home/inspan.db* | wc -c")
        .trim()
        .parse()
        .unwrap();
    assert!(stored < 4 << 20, "{stored}");
    for _ in 0..10 {
        let log = s.sh("inspan log 1");
        assert!(log.len() < 2 << 20 && log.contains("ab\u{fffd}c") && log.contains("truncated"));
    }
}

#[test]
fn the_daemon_exits_when_its_home_is_deleted() {
    let s = test_home();
    let pid = s.json("daemon start")["pid"].clone();
    s.sh("rm -r ../home/sockets");
    until_dead(&pid);
}

#[test]
fn a_daemon_that_stops_lets_git_finish() {
    let s = test_home();
    s.program(
        "repo/.git/hooks/pre-commit",
        "echo $$ >$ROOT/hook; gate commit; echo >$ROOT/finished",
    );
    let id = s.add("touch c", "--no-check --auto-land --no-sandbox");
    s.at_gate("commit");
    s.sh("inspan daemon stop");
    s.open("commit");
    until_dead(s.read("hook"));
    assert!(s.path("finished").exists());
    s.reaches(id, "done");
}

#[test]
fn a_slow_stop_lets_git_finish_a_commit_a_merge_of_the_base_or_a_cleaning() {
    let git = r#"case "$*" in *PATTERN*)
            if mkdir "$ROOT/slow" 2>/dev/null; then
                echo $$ >"$ROOT/slow/pid"; gate git
                REAL "$@"; echo $? >"$ROOT/slow/finished"
                exit "$(cat "$ROOT/slow/finished")"
            fi
        esac
        exec REAL "$@""#;
    for pattern in ["'commit --quiet'", "merge-tree", "update-ref*refs/inspan/saved"] {
        let s = test_home();
        s.configure("sandbox = false");
        let real = s.path("bin/git").canonicalize().unwrap().display().to_string();
        s.sh("rm ../bin/git");
        s.program("bin/git", &git.replace("PATTERN", pattern).replace("REAL", &real));
        s.add_auto("touch c; gate work");
        s.at_gate("work");
        s.sh("git commit -q --allow-empty -m moved");
        s.open("work");
        s.at_gate("git");
        // A request that is half sent keeps the daemon from exiting before it could kill anything.
        let mut request = UnixStream::connect(s.path("home/sockets/daemon")).unwrap();
        request.write_all(b"GET /v1/daemon HTTP/1.1\r\n").unwrap();
        s.sh("inspan daemon stop");
        s.open("git");
        until_dead(s.read("slow/pid"));
        assert!(s.path("slow/finished").exists(), "{pattern}");
        s.reaches(1, "done");
        eventually("the workspace to go", || s.sh("ls ../home/workspaces").is_empty());
    }
}

#[test]
fn a_landing_runs_the_users_reference_transaction_hook_and_outlasts_a_restart() {
    let s = test_home();
    s.program(
        "repo/.git/hooks/reference-transaction",
        "if grep -q refs/heads/main && [ $1 = prepared ]; then gate landing; fi",
    );
    let id = s.add_auto("touch c");
    s.at_gate("landing");
    let daemon = s.json("daemon status")["pid"].clone();
    signal(&daemon, Signal::TERM);
    eventually("the daemon to stop serving", || {
        UnixStream::connect(s.path("home/sockets/daemon")).is_err()
    });
    s.open("landing");
    until_dead(daemon);
    s.reaches(id, "done");
    assert_eq!(s.sh("git log --format= --name-only -1"), "c");
}

#[test]
fn an_agent_does_not_inherit_ignored_signals() {
    let s = test_home();
    s.sh("trap '' HUP INT QUIT; inspan daemon start");
    let script = "for it in HUP INT QUIT; do sh -c \"kill -$it \\$\\$; echo $it\" || true; done >c";
    s.reaches(s.add_auto(&format!("ulimit -c 0; {script}")), "done");
    assert_eq!(s.read("repo/c").trim(), "");
}
