//! Detected setups, their reruns, and warm workspaces. The package manager is a script.

use inspan_testkit::{TestHome, assert_has};

use crate::test_home;

/// A fake npm. It installs a copy of the manifest, and a program that names the worktree.
const NPM: &str = r#"
if grep -q broken package.json; then echo 'no such package'; exit 1; fi
if grep -q slow package.json; then gate install; fi
mkdir -p node_modules/.bin
cp package.json node_modules/installed
printf '#!/bin/sh\ncat %s/a\n' "$PWD" >node_modules/.bin/show-a
chmod +x node_modules/.bin/show-a
case "$*" in *--no-save*) ;; *) cp package.json package-lock.json ;; esac
"#;
const IS_INSTALLED: &str =
    r#"--auto-land --check 'test "$(cat package.json)" = "$(cat node_modules/installed)"'"#;

fn depend_on(name: &str) -> String {
    format!(r#"echo '{{"dependencies": {{"{name}": "1"}}}}' >package.json"#)
}

/// A sandbox whose repository has no lock file, and does not ignore `node_modules`.
pub(crate) fn project(dependency: &str) -> TestHome {
    let s = test_home();
    s.program("bin/npm", NPM);
    s.sh(&format!("{}; git add .; git commit -qm manifest", depend_on(dependency)));
    s
}

fn lock(s: &TestHome) {
    s.sh("cp package.json package-lock.json; git add .; git commit -qm lock");
}

/// Waits for a task to land, and returns the steps of its runs.
pub(crate) fn steps(s: &TestHome, id: u32) -> String {
    let task = s.reaches(id, "done");
    let runs = task["runs"].as_array().unwrap().iter();
    runs.map(|run| run["step"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_detected_setup_needs_no_trust_and_leaves_nothing_to_commit() {
    let s = project("x");
    let id = s.add("status=$(git status --short); echo \"[$status]\" >seen", IS_INSTALLED);
    assert_eq!(steps(&s, id), "setup work check");
    assert_eq!(s.sh("cat seen; git show --format= --name-only"), "[]\nseen");
    assert_eq!(s.show(id)["setup"], "npm (detected)");
}

#[test]
fn an_empty_setup_means_none() {
    let s = project("x");
    s.configure("setup = ''");
    assert_eq!(steps(&s, s.add_auto("touch c")), "work check");
}

#[test]
fn a_missing_program_is_named_and_costs_no_repair() {
    let s = project("x");
    s.sh("rm ../bin/npm");
    let id = s.add("touch c", "--check 'absent --all'");
    let ask = s.ask(id, "stuck");
    assert_has!(ask["detail"], "uses npm, which is not on PATH");
    s.program("bin/npm", NPM);
    s.answer(&ask, "retry");
    assert_has!(s.ask(id, "stuck")["question"], "The check needs `absent`");
    assert_eq!(s.messages_to(id).len(), 1);
}

#[test]
fn setup_runs_again_for_a_changed_manifest_and_its_lock_file_lands() {
    let s = project("x");
    lock(&s);
    assert_eq!(steps(&s, s.add(&depend_on("y"), IS_INSTALLED)), "setup work setup setup check");
    assert_has!(s.read("repo/package-lock.json"), "\"y\"");
}

#[test]
fn a_rerun_that_fails_goes_to_the_agent() {
    let s = project("x");
    let work =
        format!("if [ $TURN = 1 ]; then {}; else {}; fi", depend_on("broken"), depend_on("y"));
    let id = s.add(&work, IS_INSTALLED);
    assert_eq!(steps(&s, id), "setup work setup work setup setup check");
    assert_has!(s.messages_to(id)[1], "no such package");
}

#[test]
fn setup_runs_again_when_the_base_brings_another_manifest() {
    let s = project("x");
    let id = s.add("gate work; touch c", IS_INSTALLED);
    s.at_gate("work");
    s.sh(&format!("{}; git commit -qam newer", depend_on("y")));
    s.open("work");
    assert_eq!(steps(&s, id), "setup work setup setup check");
}

#[test]
fn the_second_task_gets_a_copy_that_names_its_own_tree_and_has_nothing_of_the_first() {
    let s = project("x");
    let first =
        "echo first >a; touch node_modules/planted; echo planted >>node_modules/.bin/show-a";
    steps(&s, s.add_auto(first));
    let second = "echo second >a; node_modules/.bin/show-a >seen 2>&1; ls node_modules >>seen";
    assert_eq!(steps(&s, s.add(second, IS_INSTALLED)), "work check");
    assert_eq!(s.read("repo/seen"), "second\ninstalled\n");
}

#[test]
fn a_base_with_another_manifest_is_set_up_once_and_replaces_the_snapshot() {
    let s = project("x");
    steps(&s, s.add_auto("touch c"));
    s.sh(&format!("{}; git commit -qam newer", depend_on("y")));
    assert_eq!(steps(&s, s.add("touch d", IS_INSTALLED)), "setup work check");
    assert_eq!(steps(&s, s.add("touch e", IS_INSTALLED)), "work check");
    assert_eq!(s.sh("ls -d ../home/snapshots/*/ | wc -l").trim(), "1");
}

#[test]
fn tasks_that_are_queued_together_wait_for_one_install() {
    let s = project("slow");
    s.configure("sandbox = false");
    let ids: Vec<u32> = (0..3).map(|n| s.add_auto(&format!("touch f{n}"))).collect();
    s.at_gate("install");
    let waits = |id: &&u32| s.show(**id)["reason"].to_string().contains("install the dependencies");
    inspan_testkit::eventually("the others to wait", || ids.iter().filter(waits).count() == 2);
    s.open("install");
    let setups = ids.iter().map(|id| steps(&s, *id).matches("setup").count());
    assert_eq!(setups.sum::<usize>(), 1);
}

#[test]
fn a_written_setup_always_runs_and_starts_from_nothing_if_a_copy_breaks_it() {
    let s = project("x");
    s.sh("echo node_modules >>.gitignore; git commit -qam ignore");
    s.configure("setup = 'mkdir -p node_modules; echo x >>node_modules/runs; mkdir made.ignored'");
    steps(&s, s.add_auto("touch c"));
    assert_eq!(steps(&s, s.add_auto("cp node_modules/runs seen")), "setup work check");
    assert_eq!(s.read("repo/seen"), "x\nx\n");

    s.configure("setup = 'mkdir node_modules && touch node_modules/x'");
    steps(&s, s.add_auto("touch d"));
    assert_eq!(steps(&s, s.add_auto("touch e")), "setup setup work check");
}

#[test]
fn a_kill_while_a_snapshot_is_taken_or_copied_loses_nothing() {
    let s = project("x");
    for (point, wanted) in
        [("snapshot-before-record", "setup work check"), ("snapshot-after-copy", "work check")]
    {
        s.arm(point);
        let id = s.add(&format!("touch {point}"), IS_INSTALLED);
        s.at_point(point);
        assert_eq!(steps(&s, id), wanted);
        assert_eq!(s.sh("ls -d ../home/snapshots/*/ | wc -l").trim(), "1");
    }
}

#[test]
fn a_start_waits_for_disk_space_and_goes_on_by_itself() {
    let s = test_home();
    s.configure("min_free_disk = '1000000000GB'");
    let id = s.add_auto("touch c");
    assert_eq!(s.has_reason(id, "waits for disk space")["state"], "queued");
    s.configure("");
    s.reaches(id, "done");
}
