//! Whatever fails, no run starts twice and every task lands once.

use inspan_testkit::mock_model::Reply;
use inspan_testkit::{assert_has, eventually, is_alive, until};
use serde_json::json;

use super::ON_FARM;
use super::cluster::Cluster;

/// Each start of it leaves a line.
const WORK: &str = "echo $INSPAN_RUN >>$ROOT/heard/starts-$INSPAN_TASK; echo $TURN >>turns-$INSPAN_TASK; gate $INSPAN_TASK-$TURN";

fn starts(c: &Cluster, id: u32) -> usize {
    let runs: Vec<String> = c.read(&format!("heard/starts-{id}")).lines().map(Into::into).collect();
    assert_eq!(
        std::collections::BTreeSet::from_iter(&runs).len(),
        runs.len(),
        "a run started twice"
    );
    runs.len()
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_partition_is_waited_out_unless_a_person_replaces_the_task_and_late_work_never_lands() {
    let c = Cluster::start(|| {
        vec![
            ("taking over", Reply::bash("touch second")),
            ("BEGIN", Reply::bash("touch lost; gate claude")),
        ]
    });
    let [waited, replaced, cancelled] =
        [(); 3].map(|()| c.add(WORK, "--on w0 --auto-land --check true"));
    let claude = c.add(
        "BEGIN",
        "--on w0 --agent claude --allow 'gate *' --allow 'touch *' --auto-land --check true",
    );
    c.sh("inspan send 2 again");
    c.open("2-1");
    ["1-1", "2-2", "3-1", "claude"].iter().for_each(|gate| c.at_gate(gate));
    let old = c.live_run(replaced)["pid"].take();

    let partition = c.partition(0);
    assert_eq!(c.has_reason(waited, "Its worker, w0, is unreachable")["state"], "waiting");
    c.sh("inspan cancel 3");
    c.open("1-1");
    assert_has!(c.try_sh("inspan diff 1").ends(0).err, "its worker could not be read");
    c.configure("stall_after = '1s'");
    let asks = [waited, replaced, claude].map(|id| c.ask(id, "stuck"));
    assert_eq!(asks[0]["choices"], json!(["retry", "replace", "cancel"]));
    eventually("the cancelled task to let go", || c.show(cancelled)["generation"] == 1);
    // The pool now means the other worker.
    c.configure_with("", "value = 'w0'", "value = 'w1'");
    assert_eq!([waited, replaced].map(|id| starts(&c, id)), [1, 2]);
    c.open("2-3");
    asks[1..].iter().for_each(|ask| c.answer(ask, "replace"));
    let task = c.reaches(replaced, "done");
    assert_eq!((&task["runs"][3]["worker"], c.sh("cat turns-2")), (&json!("w1"), "1\n3".into()));
    c.reaches(claude, "done");
    assert_eq!(c.sh("ls second; ls lost 2>/dev/null || :"), "second");
    assert!(is_alive(&old));

    c.kill_daemon();
    drop(partition);
    c.sh("inspan wait 1 --until done --timeout 90s");
    let late =
        until("the late work", || c.show(replaced)["set_aside"][0].as_str().map(str::to_owned));
    assert_eq!(c.sh(&format!("git show {late}:turns-2")), "1\n2");
    assert!(!is_alive(&old));
    assert_eq!((starts(&c, waited), c.landed().len()), (1, 3));
    c.sh("inspan clean 3");
    c.becomes_empty();
    eventually("its note", || c.sh("inspan log 3").contains("w0 is back"));
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_paused_task_whose_worker_is_lost_says_so_and_stays_paused_once_it_is_replaced() {
    let c = Cluster::start(Vec::new);
    let id = c.add(WORK, "--on w0 --auto-land --check true");
    c.at_gate("1-1");
    let partition = c.partition(0);
    c.has_reason(id, "Its worker, w0, is unreachable");
    assert_has!(c.try_sh("inspan pause 1").ends(0).err, "is still in use");
    let task = c.has_reason(id, "Its run has yet to stop. Its worker, w0, is unreachable");
    assert_eq!(task["state"], "paused");

    c.configure("stall_after = '1s'");
    let ask = until("the ask", || c.json("inbox").get(0).cloned());
    assert_eq!(ask["choices"], json!(["retry", "replace", "cancel"]));
    // The pool now means the other worker.
    c.configure_with("", "value = 'w0'", "value = 'w1'");
    c.answer(&ask, "replace");
    assert_eq!((&c.show(id)["state"], starts(&c, id)), (&json!("paused"), 1));

    c.open("1-2");
    c.sh("inspan resume 1");
    assert_eq!(c.reaches(id, "done")["runs"][1]["worker"], "w1");
    assert_eq!((c.sh("cat turns-1"), c.landed().len()), ("2".into(), 1));
    drop(partition);
    c.becomes_empty();
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_rebooted_worker_resumes_its_task_and_a_wiped_one_starts_it_from_its_checkpoint() {
    let c = Cluster::start(Vec::new);
    let [rebooted, wiped] = [(); 2].map(|()| c.add(WORK, "--on w0 --auto-land --check true"));
    ["1-1", "2-1"].iter().for_each(|gate| c.at_gate(gate));
    c.workers[0].reboot();
    c.workers[0].sh("for task in ../home/worker/tasks/*; do test -e $task/workspace/repo/turns-1 || rm -r $task; done");
    c.has_reason(rebooted, "unreachable");
    ["1-2", "2-2"].iter().for_each(|gate| c.open(gate));
    c.start_worker(0);
    c.sh("inspan wait 1 2 --until done --timeout 90s");
    assert_eq!(c.show(rebooted)["runs"][0]["outcome"], "was cut off by a reboot");
    assert_eq!([rebooted, wiped].map(|id| starts(&c, id)), [2, 2]);
    assert_has!(c.sh("inspan log 2"), "gone from its worker");
    assert_eq!((c.sh("cat turns-1 turns-2"), c.landed().len()), ("1\n2\n2".into(), 2));
    c.becomes_empty();
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn runs_go_on_through_a_restart_of_the_server_and_a_daemon_killed_at_any_point() {
    let c = Cluster::start(Vec::new);
    let id = c.add(WORK, ON_FARM);
    c.at_gate("1-1");
    c.kill_server();
    c.has_reason(id, "unreachable");
    let queued = c.add(WORK, ON_FARM);
    c.has_reason(queued, "The pool farm is unreachable");
    c.kill_daemon();
    ["1-1", "2-1"].iter().for_each(|gate| c.open(gate));
    c.start_server();
    c.sh("inspan wait 1 2 --until done --timeout 90s");

    let points = [
        "job-after-placing",
        "checkpoint-after-sending",
        "permit-before-record",
        "permit-after-record",
        "permit-after-answer",
        "checkpoint-after-fetching",
        "checkpoint-before-files",
        "checkpoint-after-files",
        "job-before-purge",
    ];
    for (point, id) in points.iter().zip(3..) {
        c.arm(point);
        c.open(&format!("{id}-1"));
        c.add(WORK, ON_FARM);
        c.sh(&format!("inspan wait {id} --until done --timeout 90s"));
        assert!(!c.path(&format!("faults/{point}")).exists(), "{point} was never reached");
    }
    assert!((1..=11).all(|id| starts(&c, id) == 1));
    assert_eq!(
        (c.sh("cat turns-* | sort -u; ls turns-* | wc -l"), c.landed().len()),
        ("1\n11".into(), 11)
    );
    c.becomes_empty();
}
