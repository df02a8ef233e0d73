//! Homes that released versions wrote. Every later version must open each, whole.
//!
//! Each is a directory of `tests/homes`, which is never changed once it is committed.

use std::fs;
use std::path::{Path, PathBuf};

use inspan_sys::files;
use inspan_testkit::{Sandbox, assert_has};
use serde_json::{Map, Value};

use crate::fixtures::acp::with_acp;
use crate::fixtures::database::database;
use crate::fixtures::homes::{HOMES, ROOT, copy_home, install_home};

/// The output of the commands that a script would use to read the home.
fn outputs() -> impl Iterator<Item = String> {
    let of_tasks =
        (1..=6).flat_map(|id| ["show", "log", "trace"].map(|verb| format!("{verb} {id}")));
    ["list --all", "inbox", "events", "schedule list"].map(String::from).into_iter().chain(of_tasks)
}

fn output_of(s: &Sandbox, command: &str) -> Value {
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
        _ => assert_eq!(now, then, "{place}"),
    }
}

#[test]
fn each_released_home_opens_whole_and_its_tasks_go_on() {
    let released = Vec::from_iter(files::children(Path::new(HOMES)));
    assert!(!released.is_empty());
    for dir in released {
        let s = with_acp("", "");
        install_home(&s, dir.file_name().unwrap().to_str().unwrap());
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
    s.sh(&format!("inspan daemon stop; git bundle create -q {:?} --all", dir.join("repo.bundle")));
    let entry = "echo $(basename $it) $(cut -d/ -f3- $it/HEAD) $(dirname $(cat $it/gitdir))";
    let worktrees = s.sh(&format!("for it in .git/worktrees/*; do {entry}; done"));
    fs::write(dir.join("worktrees"), worktrees.replace(s.root.to_str().unwrap(), "..") + "\n")
        .unwrap();
    let fold_log = "PRAGMA wal_checkpoint(TRUNCATE)";
    database(&s).execute_batch(fold_log).unwrap();
    s.sh("cd ../home; rm -r workspaces sockets daemon.log *.lock tasks/*/*/lock");
    copy_home(&s.path("home"), &dir.join("home"), [s.root.to_str().unwrap(), ROOT]);
}
