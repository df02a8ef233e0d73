//! Tasks on the workers of a real Nomad.

mod cluster;
mod failures;
mod ssh;

use std::collections::BTreeSet;

use inspan_testkit::mock_model::Reply;
use inspan_testkit::{assert_has, eventually, is_alive, ports, real_nomad};
use serde_json::json;

use self::cluster::Cluster;
use crate::test_home;

const ON_FARM: &str = "--on farm --auto-land --check true";

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn ten_tasks_spread_over_two_workers_and_land_and_one_is_claude_with_a_permission_prompt() {
    let c = Cluster::start(|| {
        vec![
            ("FILED_42", Reply::Use("mcp__inspan__notes", json!({"text": "FROM_A_WORKER"}))),
            ("BEGIN", Reply::bash("sh -c 'id -u >claude; echo FILED_$((6 * 7))'")),
        ]
    });
    let check =
        "--on farm --auto-land --check 'test $(id -u) != 0 && test -z \"$SECRET$NOMAD_TOKEN\"'";
    for _ in 1..=9 {
        let prompt = "gate $INSPAN_TASK; echo \"$(id -u)$SECRET\" >task-$INSPAN_TASK";
        c.sh(&format!("SECRET=ours inspan add {check} -- '{prompt}'"));
    }
    (1..=9).for_each(|id| c.at_gate(&id.to_string()));
    let claude = c.add("BEGIN", &format!("--agent claude --mode ask {check}"));
    let ask = c.ask(claude, "permission");
    assert_has!(ask["question"], "id -u >claude");
    for job in c.jobs() {
        let job = c.api(
            "GET",
            &format!("job/{}?namespace=agents", job["ID"].as_str().unwrap()),
            json!(null),
        );
        let group = &job["TaskGroups"][0];
        assert_eq!(
            (&job["Type"], &group["Tasks"][0]["Driver"]),
            (&json!("batch"), &json!("raw_exec"))
        );
        assert_eq!(
            (&group["RestartPolicy"]["Attempts"], &group["Disconnect"]["Replace"]),
            (&json!(0), &json!(false))
        );
    }
    c.answer(&ask, "allow");
    (1..=9).for_each(|id| c.open(&id.to_string()));

    let mut workers = BTreeSet::new();
    for id in 1..=10 {
        let runs = c.reaches(id, "done")["runs"].take();
        let own = BTreeSet::from_iter(
            runs.as_array().unwrap().iter().map(|run| run["worker"].to_string()),
        );
        assert_eq!(own.len(), 1, "{runs}");
        workers.extend(own);
    }
    assert_eq!(Vec::from_iter(workers), ["\"w0\"", "\"w1\""]);
    assert_eq!(c.landed().len(), 10);
    assert_eq!(c.sh("cat task-* claude | sort -u"), "1\n2");
    assert_eq!(c.show(claude)["notes"], "FROM_A_WORKER");
    c.becomes_empty();
    assert_eq!(c.sh("git for-each-ref refs/inspan/checkpoint refs/inspan/bundled"), "");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_task_on_a_worker_is_watched_steered_repaired_and_cancelled_like_a_local_one() {
    let c = Cluster::start(Vec::new);
    c.configure("setup = 'echo built >>cache.ignored'\n[agents.shell]\nkind = 'terminal'\ncommand = ['sh']\n");
    c.write("note.txt", "attached");
    let prompt = "case $TURN in
        1) cp $INSPAN_ATTACHMENTS/note.txt a; git rm -q b; git commit -qm own; git clone -q . inner; echo SAID; gate one;;
        2) touch steered;;
        3) git status --short >$ROOT/heard/status; echo both >a;;
        esac";
    let id = c.add(
        prompt,
        "--on farm --attach ../note.txt --check 'test $(cat cache.ignored) = built -a ! -e inner'",
    );
    c.at_gate("one");
    eventually("its output", || c.sh("inspan log 1").contains("SAID"));
    assert_has!(c.sh("inspan diff 1"), "+attached", "deleted file");
    assert_has!(c.sh("inspan show 1"), "in the pool farm");
    c.sh("inspan send 1 more; echo mine >\"$(inspan path 1)/edit\"; echo theirs >a; git commit -qam conflicting");
    c.open("one");
    let task = c.approve(id);
    assert_eq!(c.sh("ls; cat a $ROOT/heard/status | grep -v '^[AD] '"), "a\nsteered\nboth\nUU a");
    assert_eq!(c.sh(&format!("git show {}:edit", task["set_aside"][0])), "mine");
    assert_has!(c.sh("inspan log 1"), "SAID", "inner/ is a repository of its own");

    // An agent there delegates, and may decide nothing.
    let prompt = "test $TURN = 1 || exit 0; ! inspan cancel 2 && ! inspan add x --on local && inspan add 'touch child' && touch parent";
    c.reaches(c.add(prompt, ON_FARM), "done");
    assert_eq!(
        (c.sh("ls child parent"), &c.show(3)["pool"]),
        ("child\nparent".into(), &json!("farm"))
    );

    let id = c.add("echo kept >kept; echo TYPE_$((1 + 1))", "--on farm --agent shell");
    c.live_run(id);
    let mut terminal = c.terminal(&["attach", &id.to_string()], 120);
    terminal.shows("TYPE_2");
    terminal.press("echo uid=$(id -u | tr 12 xx)\r");
    terminal.shows("uid=x");
    let pid = c.live_run(id)["pid"].take();
    c.sh(&format!("inspan cancel {id}; inspan clean {id}; inspan restore {id}"));
    assert!(!is_alive(&pid));
    assert_eq!(
        c.sh(&format!("cat \"$(inspan path {id})/kept\"; inspan clean {id} >/dev/null")),
        "kept"
    );
    c.becomes_empty();
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_workers_git_behaves_as_the_users_does_and_what_no_checkpoint_holds_is_named_or_kept() {
    let c = Cluster::start(Vec::new);
    c.sh("git tag -am one v1; git commit -q --allow-empty -m more; git tag light
        echo '*.mine' >>.git/info/exclude; mkdir -p ~/.config/git; echo '*.all' >~/.config/git/ignore");
    for worker in &c.workers {
        worker.sh("mkdir -p ~/.config/git; echo '*.log' >~/.config/git/ignore");
    }
    let prompt = "test $TURN = 1 || { test $TURN = 2 || git stash pop; exit 0; }
        echo stashed >a; git stash -q; echo beside >../beside
        touch x.mine x.all x.log; git describe --abbrev=0 >tags; git describe --tags >>tags; gate one";
    let id = c.add(prompt, "--on farm --check true");
    c.at_gate("one");
    assert_eq!(c.sh("inspan pause 1 >/dev/null; cat \"$(inspan path 1)/tags\""), "v1\nlight");
    c.sh("inspan resume 1");
    c.reaches(id, "needs_you");
    assert_has!(c.sh("inspan log 1"), "so not landing: x.all, x.mine", "left in the stash");
    c.approve(id);
    assert_eq!(c.sh("ls x.*; cat a"), "x.log\nstashed");
    c.becomes_empty();
    let kept: String = c
        .workers
        .iter()
        .map(|worker| worker.sh("find $INSPAN_HOME -path '*/set-aside/*'"))
        .collect();
    assert_has!(kept, "workspace/beside");

    c.sh("mkdir deep; echo '*.key filter=crypt' >deep/.gitattributes; git add deep; git commit -qm keys
        git config filter.crypt.clean cat");
    assert_has!(c.try_sh("inspan add x --on farm").ends(2).err, "git's filter `crypt`");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn what_keeps_a_task_from_a_worker_is_named_by_show_and_by_doctor() {
    let c = Cluster::start(Vec::new);
    let doctor = c.sh("inspan doctor");
    assert_has!(doctor, "pool farm", "2 workers", "worker w1", "inspan 0.", "has claude");
    assert_has!(
        c.try_sh("NOMAD_TOKEN= inspan doctor").ends(1).out,
        "Permission denied",
        "NOMAD_TOKEN"
    );

    let with = |old, new| c.configure_with("", old, new);
    with("cpu = 400", "cpu = 9000");
    let id = c.add("touch one", ON_FARM);
    assert_eq!(c.has_reason(id, "cpu is exhausted on 2 workers")["state"], "waiting");
    c.sh("inspan edit 1 --on local");
    assert_eq!(c.reaches(id, "done")["runs"][1]["worker"], json!(null));

    with("value = 'w0'", "value = 'w9'");
    let id = c.add("touch two", "--on w0 --auto-land --check true");
    c.has_reason(id, "`${node.unique.name} = w9` rules out 2 workers");
    assert_has!(c.try_sh("inspan doctor").ends(1).out, "it has no worker");
    with("", "");
    c.sh("inspan list");
    c.reaches(id, "done");

    with("cpu = 400", "command = 'lacking'");
    let ask = c.ask(c.add("touch three", ON_FARM), "stuck");
    assert_has!(ask["detail"], "inspan does not start on w", "lacking", "install inspan");
    with("", "");
    c.workers.iter().for_each(|worker| worker.write("faults/version", "0.0.1"));
    assert_has!(
        c.try_sh("inspan retry 3; inspan doctor").ends(1).out,
        "has inspan 0.0.1, which is older"
    );
    assert_has!(c.ask(3, "stuck")["detail"], "has inspan 0.0.1");
    c.workers
        .iter()
        .for_each(|worker| std::fs::remove_file(worker.path("faults/version")).unwrap());
    c.sh("NOMAD_TOKEN= inspan retry 3");
    assert_has!(c.ask(3, "stuck")["detail"], "Permission denied");
    c.sh("inspan retry 3");
    c.reaches(3, "done");
    c.becomes_empty();
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn doctor_names_a_missing_worker_if_a_task_is_there() {
    let c = Cluster::start(Vec::new);
    c.ask(c.add("touch c", "--on w0 --check true"), "approval");
    c.configure_with("", "value = 'w0'", "value = 'w1'");
    assert_has!(
        c.try_sh("inspan doctor").ends(1).out,
        "error    worker w0",
        "it is down, drained or ruled out, and task 1 is there"
    );
    c.configure("");
    c.sh("inspan doctor");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_pool_is_reached_over_mutual_tls_by_the_usual_variables() {
    let mut local = test_home();
    let machine = test_home();
    let ports = ports();
    crate::agent_fixture::install(&machine, "nomad");
    machine.sh("export CHECKPOINT_DISABLE=1; nomad tls ca create; nomad tls cert create -server; nomad tls cert create -cli");
    let pem = |name: &str| machine.path(&format!("repo/{name}.pem")).display().to_string();
    let [ca, cert, key] =
        ["nomad-agent-ca", "global-server-nomad", "global-server-nomad-key"].map(pem);
    let tls = format!(
        "tls {{\nhttp = true\nverify_https_client = true\nca_file = {ca:?}\ncert_file = {cert:?}\nkey_file = {key:?}\n}}"
    );
    real_nomad::start(
        &machine,
        1,
        "both",
        &(real_nomad::server(ports) + &real_nomad::worker(ports[1], 2_000) + &tls),
    );
    local.configure("[pools.farm]\nmemory = '64MiB'");
    local.set("NOMAD_ADDR", &format!("https://127.0.0.1:{}", ports[0]));
    local.set("NOMAD_CACERT", &ca);
    local.set("NOMAD_CLIENT_CERT", &pem("global-cli-nomad"));
    local.set("NOMAD_CLIENT_KEY", &pem("global-cli-nomad-key"));
    local.set("NOMAD_TLS_SERVER_NAME", "server.global.nomad");
    local.reaches(local.add("touch made", ON_FARM), "done");
    for fault in ["NOMAD_CACERT=", "NOMAD_CLIENT_KEY=", "NOMAD_TLS_SERVER_NAME=other"] {
        let ran = local.try_sh(&format!("{fault} inspan doctor")).ends(1);
        assert_has!(ran.out, "Nomad at 127.0.0.1");
    }
    assert_has!(local.sh("NOMAD_CACERT= NOMAD_SKIP_VERIFY=true inspan doctor"), "worker both");
}
