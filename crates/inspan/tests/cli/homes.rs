//! Homes that released versions wrote. Every later version must open each, whole.
//!
//! Each is a directory of `tests/homes` or `tests/live-homes`, and is never changed once it is committed.

use std::fs;
use std::path::{Path, PathBuf};

use inspan_sys::files;
use inspan_testkit::{TestHome, assert_has, until_dead};
use serde_json::{Map, Value};

use crate::fixtures::acp::with_acp;
use crate::fixtures::database::database;
use crate::fixtures::homes::{HOMES, ROOT, copy_home, install_home};

/// Homes whose daemon stopped while runs were live.
const LIVE_HOMES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/live-homes");

/// The output of the commands that a script would use to read the home.
fn outputs() -> impl Iterator<Item = String> {
    let of_tasks =
        (1..=6).flat_map(|id| ["show", "log", "trace"].map(|verb| format!("{verb} {id}")));
    ["list --all", "inbox", "events", "schedule list"].map(String::from).into_iter().chain(of_tasks)
}

fn output_of(s: &TestHome, command: &str) -> Value {
    let out = s.sh(&format!("inspan {command} --json")).replace(s.root.to_str().unwrap(), ROOT);
    serde_json::Deserializer::from_str(&out).into_iter::<Value>().map(Result::unwrap).collect()
}

/// Later versions may add fields and items.
fn assert_contains(now: &Value, then: &Value, place: &str) {
    match then {
        Value::Object(fields) => {
            for (name, then) in fields.iter().filter(|(name, _)| *name != "next_at") {
                assert_contains(&now[name], then, &format!("{place}/{name}"));
            }
        }
        Value::Array(items) => {
            for (index, then) in items.iter().enumerate() {
                assert_contains(&now[index], then, &format!("{place}/{index}"));
            }
        }
        // It has changed from a boolean to the name of a tier.
        Value::Bool(false) if place.ends_with("/sandbox") => assert_eq!(now, "off", "{place}"),
        // One remedy was reworded.
        Value::String(remedy) if place.ends_with("/remedy") => {
            assert_eq!(*now, remedy.replace("mend the work", "fix the work"), "{place}");
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

#[test]
fn each_released_home_opens_whole_and_its_tasks_go_on() {
    let released = Vec::from_iter(files::children(Path::new(HOMES)));
    assert!(!released.is_empty());
    for dir in released {
        let s = with_acp("", "");
        install_home(&s, &dir);
        s.sh("inspan db check");
        let then: Map<String, Value> =
            serde_json::from_slice(&fs::read(dir.join("readings.json")).unwrap()).unwrap();
        then.iter()
            .for_each(|(command, then)| assert_contains(&output_of(&s, command), then, command));

        s.approve(2);
        s.sh("inspan resume 3; inspan restore 4");
        s.reaches(3, "done");
        assert_eq!(s.sh("cat landed asked note.txt \"$(inspan path 4)/saved\""), "1\n2\n3\n4");
        assert_has!(s.sh("inspan flow list; inspan report"), "own", "$1.00");
        assert_eq!(s.add("x", "--paused"), 7);
    }
}

#[test]
#[ignore = "run once for a release, to add its home"]
fn write_the_home_of_this_version() {
    let pool =
        "[pools.farm]\naddress = 'http://127.0.0.1:4646'\n[repos.'~/shop']\nspare_workspaces = 0";
    let s = with_acp("log_retention = '36500d'", pool);
    s.write(
        "home/flows/own.toml",
        "[[steps]]\nkind = 'work'\nskill = 'plain'\n[[steps]]\nkind = 'land'\n",
    );
    s.write("home/skills/plain.md", "---\ndescription: The task alone\n---\n{{ task }}\n");
    s.write("note.txt", "3\n");
    let add = |prompt: &str, flags: &str| s.add(prompt, &format!("--agent script {flags}"));
    s.reaches(add("echo SAID; echo 1 >landed", "--auto-land --check true --label old"), "done");
    s.ask(add("echo $TURN >asked", "--check true"), "approval");
    s.sh("inspan reject 2 again; inspan notes 2 --set noted");
    s.ask(2, "approval");
    add("cp $INSPAN_ATTACHMENTS/* .", "--paused --attach ../note.txt --flow own --check true");
    add("echo 4 >saved; gate four", "");
    s.at_gate("four");
    s.sh("inspan cancel 4; inspan clean 4");
    s.reaches(add("touch red", "--check 'test ! -e red'"), "needs_you");
    s.ask(s.add("work", "--check true --budget 5"), "approval");
    s.sh("inspan schedule add '0 3 * * *' nightly --paused");

    let outputs = outputs().map(|command| (command.clone(), output_of(&s, &command)));
    let outputs = Value::Object(outputs.collect());
    let dir = PathBuf::from(HOMES).join(env!("CARGO_PKG_VERSION"));
    fs::create_dir(&dir).expect("this version has no home yet");
    fs::write(dir.join("readings.json"), format!("{outputs}\n")).unwrap();
    s.sh("inspan daemon stop");
    save_home(&s, &dir);
}

/// Leaves four runs live and the daemon stopped. The turn of task 4 has ended unseen.
fn start_runs(s: &TestHome) {
    let add = |prompt: &str, flags: &str| s.add(prompt, &format!("--agent script {flags}"));
    add("gate turn; echo 1 >one", "--auto-land --check true");
    s.at_gate("turn");
    s.sh("inspan send 1 QUEUED");
    add("echo 2 >two", "--auto-land --check 'gate check'");
    s.at_gate("check");
    s.add("GATE", "--check true");
    s.at_gate("turn3");
    let last = add("gate end; echo 4 >four; git add .; git commit -qm 4", "--auto-land --no-check");
    s.at_gate("end");
    let host = s.live_run(last)["host_pid"].clone();
    s.sh("inspan daemon stop");
    s.open("end");
    until_dead(&host);
}

fn finish_runs(s: &TestHome) {
    for gate in ["turn", "check", "turn3"] {
        s.open(gate);
    }
    s.sh("inspan wait 1 2 4 --until done");
    s.approve(3);
    assert_eq!(s.sh("cat one two four"), "1\n2\n4");
    assert_has!(s.messages_to(1).concat(), "QUEUED");
    assert_eq!(s.messages_to(4).len(), 1);
}

/// With the program that `INSPAN_RELEASED` names in place of this one.
fn with_released_program() -> TestHome {
    // Mentioning the sandbox keeps its keys, which 0.1.0 lacks, out of the config.
    let s = with_acp("# no sandbox keys", "");
    s.sh("rm ../bin/inspan");
    s.link("inspan", std::env::var_os("INSPAN_RELEASED").expect("INSPAN_RELEASED").as_ref());
    s
}

/// The hosts are gone, as after a reboot.
#[test]
fn the_runs_that_a_released_version_left_live_are_taken_up() {
    let released = Vec::from_iter(files::children(Path::new(LIVE_HOMES)));
    assert!(!released.is_empty());
    for dir in released {
        let s = with_acp("", "");
        install_home(&s, &dir);
        s.sh(&format!("cp {dir:?}/heard/* ../heard; inspan db check"));
        finish_runs(&s);
    }
}

#[test]
#[ignore = "needs a released inspan in INSPAN_RELEASED"]
fn the_live_hosts_of_a_released_version_are_followed() {
    let s = with_released_program();
    start_runs(&s);
    s.sh("rm ../bin/inspan");
    s.link("inspan", Path::new(env!("CARGO_BIN_EXE_inspan")));
    finish_runs(&s);
    // No turn or check was started again.
    for id in [2, 3] {
        assert_eq!(s.show(id)["runs"][0]["outcome"], "finished");
    }
    assert_eq!(s.show(2)["runs"][1]["outcome"], "passed");
    assert_eq!(s.sh("cat turns-3"), "turn");
}

#[test]
#[ignore = "run once for a release, with its debug build in INSPAN_RELEASED"]
fn write_the_live_home_of_a_released_version() {
    let s = with_released_program();
    // No process of any real machine can then be mistaken for one of these runs.
    s.write("faults/boot", "released");
    start_runs(&s);
    s.reboot();
    let dir = Path::new(LIVE_HOMES).join(s.sh("inspan --version | cut -d' ' -f2"));
    fs::create_dir_all(LIVE_HOMES).unwrap();
    fs::create_dir(&dir).expect("this version has no live home yet");
    copy_home(&s.path("heard"), &dir.join("heard"), [s.root.to_str().unwrap(), ROOT]);
    save_home(&s, &dir);
}

fn save_home(s: &TestHome, dir: &Path) {
    s.sh(&format!("git bundle create -q {:?} --all", dir.join("repo.bundle")));
    let entry = "echo $(basename $it) $(cut -d/ -f3- $it/HEAD) $(dirname $(cat $it/gitdir))";
    let worktrees = s.sh(&format!("for it in .git/worktrees/*; do {entry}; done"));
    fs::write(dir.join("worktrees"), worktrees.replace(s.root.to_str().unwrap(), "..") + "\n")
        .unwrap();
    let fold_log = "PRAGMA wal_checkpoint(TRUNCATE)";
    database(s).execute_batch(fold_log).unwrap();
    s.sh("cd ../home; rm -r workspaces sockets daemon.log *.lock tasks/*/*/lock");
    copy_home(&s.path("home"), &dir.join("home"), [s.root.to_str().unwrap(), ROOT]);
}
