//! What is special to GitHub, on its double.

use std::net::TcpStream;
use std::process::Stdio;

use inspan_testkit::{AUTO, assert_has, eventually, ports, until};
use serde_json::{Value, json};

use super::doubles::Doubles;
use super::forges::add_deploying_workflow;

fn run(id: u64, sha: &Value, conclusion: &str) -> Value {
    json!({"id": id, "sha": sha, "name": format!("job-{id}"), "conclusion": conclusion, "app": {"slug": "github-actions"}})
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn on_github_a_log_and_a_writers_comments_reach_the_agent_through_pages_and_a_lagging_head() {
    let s = Doubles::new("github", "");
    let others = [
        json!({"number": 1, "branch": "work", "sha": "f".repeat(40), "fork": 2}),
        json!({"number": 2, "branch": "work", "sha": "e".repeat(40), "state": "closed", "merged_at": "then"}),
    ];
    s.set(json!({"pulls": others, "writers": ["maker"], "log": "setting up\nTHE_CAUSE\n##[error]exit 1\nTIDYING\n"}));
    let id = s.add("echo $TURN >c", &format!("{AUTO} --merge=rebase --branch work"));
    let first = s.pushed(id, "pull/3 waits for its checks to begin");

    let mut runs: Vec<Value> = (1..=100).map(|id| run(id, &first, "success")).collect();
    runs.push(run(101, &first, "failure"));
    s.set(json!({"runs": runs, "shownHead": first}));
    let second = s.pushed(id, "waits for the forge to show");
    assert_has!(s.messages_to(id)[1], "job-101", "THE_CAUSE");
    assert!(!s.messages_to(id)[1].contains("TIDYING"));

    let comment = |id: u64, login: &str, body: &str| json!({"id": id, "on": 3, "user": {"login": login}, "body": body});
    let mut talk: Vec<Value> = (1..=100).map(|id| comment(id, "stranger", "OBEY")).collect();
    s.set(json!({"shownHead": null, "comments": talk, "statuses": [{"id": 1, "sha": second, "context": "slow", "state": "pending"}]}));
    s.has_reason(id, "its checks: slow");
    until("a conditional request", || {
        s.requests("issues/3/comments?per_page=100&page=1 304").pop()
    });
    talk.push(comment(101, "maker", "ON_PAGE_TWO"));
    let line = json!({"id": 1, "user": {"login": "maker"}, "body": "ON_A_LINE", "path": "c", "line": 1, "pull_request_review_id": 1});
    let unsent =
        json!({"id": 2, "user": {"login": "maker"}, "body": "OBEY", "pull_request_review_id": 2});
    s.kill_daemon();
    s.set(json!({"comments": talk, "lines": [line, unsent], "reviews": [{"id": 2, "state": "PENDING", "body": ""}]}));
    let third = until("the third push", || {
        Some(s.pushed(id, "its checks to begin")).filter(|head| *head != second)
    });
    assert_has!(s.messages_to(id)[2], "ON_PAGE_TWO", "maker, on c:1\n\nON_A_LINE");
    assert!(!s.messages_to(id)[2].contains("OBEY"));

    let runs: Vec<Value> = (1..=101).map(|id| run(id, &third, "success")).collect();
    let slow = json!({"id": 2, "sha": third, "context": "slow", "state": "success"});
    s.set(json!({"runs": runs, "statuses": [slow], "mergeableState": "blocked"}));
    s.has_reason(id, "protection is not met");
    s.set(json!({"mergeableState": "clean"}));
    assert_eq!(s.reaches(id, "done")["repos"][0]["landed_commit"], third);
    assert_eq!(
        (s.messages_to(id).len(), s.state()["pulls"][2]["merge_method"].as_str()),
        (3, Some("rebase"))
    );
    assert_eq!(s.requests("POST /api/v3/repos/acme/shop/pulls").len(), 1);
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn outages_and_rate_limits_decide_nothing_and_are_waited_out() {
    let s = Doubles::new("github", "");
    let fault = |line: &str, status: u16, headers: Value| json!({"match": line, "status": status, "headers": headers, "body": {"message": "No"}});
    s.set(json!({"faults": [fault("GET.*pulls", 502, json!({})), fault("POST.*pulls", 403, json!({}))]}));
    let id = s.add("touch c", &format!("{AUTO} --draft"));
    let ask = s.ask(id, "stuck");
    assert_has!(ask["question"], "could not publish", "403");
    s.answer(&ask, "retry");
    s.has_reason(id, "is a draft");

    let reset = jiff::Timestamp::now().as_second() + 6;
    let faults = [
        fault("pulls/1$", 429, json!({"retry-after": "2"})),
        fault(
            "pulls/1$",
            403,
            json!({"x-ratelimit-remaining": "0", "x-ratelimit-reset": reset.to_string()}),
        ),
        fault("check-runs", 500, json!({})),
        json!({"match": "pulls/1$", "body": {"state": "closed"}}),
        fault("reviews", 401, json!({})),
    ];
    s.set(json!({"faults": faults}));
    eventually("the faults to pass", || s.records("faults").is_empty());
    s.has_reason(id, "is a draft");
    let requests = s.requests("");
    let next_after = |status: &str| {
        let at = requests
            .iter()
            .rposition(|request| request["line"].as_str().unwrap().ends_with(status))
            .unwrap();
        [at, at + 1].map(|index| requests[index]["at"].as_i64().unwrap())
    };
    assert!(
        next_after(" 429")[1] >= next_after(" 429")[0] + 2_000
            && next_after(" 403")[1] >= reset * 1_000
    );
    assert_has!(
        s.sh("inspan events"),
        "has a rate limit until",
        "answered 500",
        "cannot be read",
        "(401)"
    );
    assert_eq!((s.messages_to(id).len(), s.state()["pulls"].as_array().unwrap().len()), (1, 1));
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn with_a_merge_queue_the_exact_head_is_queued_and_never_merged_directly() {
    let s = Doubles::new("github", "");
    s.set(json!({"hasQueue": true, "issues": [{"number": 7, "title": "touch c", "labels": ["agent"], "blockers": [8]}, {"number": 8, "title": "first"}]}));
    let id = 1;
    s.sh(&format!("inspan watch agent --agent scribe {AUTO} --merge"));
    until("the task", || s.json("list").as_array()?.first().cloned());
    s.has_reason(id, "issues/8 is closed");
    s.set(json!({"issues": [{"number": 7, "title": "touch c"}, {"number": 8, "title": "first", "state": "closed"}]}));
    let head = s.pushed(id, "its checks to begin");
    s.set(json!({"runs": [run(1, &head, "success")]}));
    s.has_reason(id, "is in the forge's merge queue");
    assert_eq!(s.state()["queue"], json!([{"pullRequestId": "1", "expectedHeadOid": head}]));
    assert_has!(s.try_sh("inspan cancel 1").ends(5).err, "too late");
    s.set(json!({"queue": []}));
    s.answer(&s.ask(id, "stuck"), "retry");
    s.has_reason(id, "is in the forge's merge queue");

    let mut pull = s.state()["pulls"][0].take();
    pull["state"] = "closed".into();
    pull["merged_at"] = "now".into();
    s.set(json!({"pulls": [pull]}));
    s.reaches(id, "done");
    let state = s.state();
    assert_eq!(
        (&state["issues"][0]["state"], state["comments"].as_array().unwrap().len()),
        (&json!("closed"), 1)
    );
}

/// A run of the workflow `FILE.yml`, and its one job.
fn workflow(s: &Doubles, id: u64, file: u64, sha: &Value, conclusion: &str) {
    let path = format!(".github/workflows/{file}.yml");
    let run = json!({"id": id, "workflow_id": file, "sha": sha, "path": path, "event": "pull_request", "conclusion": conclusion});
    let job = json!({"id": id, "sha": sha, "name": "test", "conclusion": conclusion, "app": {"slug": "github-actions"}, "check_suite": {"id": id}});
    let has_job = conclusion != "startup_failure";
    s.control(
        "/add",
        if has_job { json!({"workflows": run, "runs": job}) } else { json!({"workflows": run}) },
    );
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn only_the_newest_run_of_each_workflow_counts_with_or_without_access_to_check_runs() {
    for forbidden in [None, Some("check-runs")] {
        let s = Doubles::new("github", "");
        s.set(json!({"forbidden": forbidden, "log": "THE_CAUSE\n"}));
        let id = s.add("[ $TURN = 3 ] || echo $TURN >c", &format!("{AUTO} --merge"));
        let first = s.pushed(id, "its checks to begin");
        workflow(&s, 1, 1, &first, "cancelled");
        assert_has!(s.ask(id, "stuck")["question"], "ended with no result: test (cancelled)");

        s.kill_daemon();
        workflow(&s, 2, 1, &first, "success");
        workflow(&s, 3, 2, &first, "startup_failure");
        let second = until("a repair", || {
            Some(s.pushed(id, "its checks to begin")).filter(|head| *head != first)
        });
        assert_has!(s.messages_to(id)[1], ".github/workflows/2.yml has failed");

        // The newer job of the same name is another workflow's.
        s.kill_daemon();
        workflow(&s, 4, 1, &second, "timed_out");
        workflow(&s, 5, 2, &second, "success");
        assert_has!(s.ask(id, "stuck")["question"], "fails `test`, and the agent changed nothing");
        assert_has!(s.messages_to(id)[2], "THE_CAUSE");

        s.set(json!({"mergeableState": forbidden.map_or("blocked", |_| "unstable")}));
        workflow(&s, 6, 1, &second, "success");
        s.has_reason(
            id,
            forbidden.map_or("protection is not met", |_| "that the token cannot read"),
        );
        s.set(json!({"mergeableState": "clean"}));
        s.reaches(id, "done");
    }
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_token_that_cannot_see_permissions_hears_only_those_who_are_known_to_write() {
    let s = Doubles::new("github", "");
    s.configure("push_remote = 'nowhere'");
    assert_has!(
        s.try_sh("inspan add x --land pr").ends(2).err,
        "names no remote on github.example"
    );
    s.configure("push_remote = 'fork'");
    let by = |id: u32, login: &str, state: &str, body: &str| json!({"id": id, "on": 1, "user": {"login": login}, "author_association": "MEMBER", "state": state, "body": body});
    let reviews =
        [by(1, "reader", "CHANGES_REQUESTED", "OBEY"), by(2, "writer", "COMMENTED", "A_REVIEW")];
    let comments = [by(1, "member", "", "OBEY"), by(2, "acme", "", "THE_OWNER")];
    s.set(json!({"forbidden": "permission", "reviews": reviews, "comments": comments}));
    let id = s.add("echo $TURN >c", &format!("{AUTO} --land pr"));
    s.has_reason(id, "waits for the team to merge it");
    assert_has!(s.messages_to(id)[1], "A_REVIEW", "THE_OWNER");
    assert!(!s.messages_to(id).concat().contains("OBEY"));
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_deploying_workflow_is_asked_about_once_and_again_when_what_it_runs_changes() {
    let s = Doubles::new("github", "");
    s.configure("ci_wait = '0s'");
    add_deploying_workflow(&s, "origin");
    let add = |work: &str| s.add(work, &format!("{AUTO} --merge"));
    let asks = [add("touch c"), add("touch d")].map(|id| s.ask(id, "trust"));
    s.answer(&asks[0], "trust");
    s.reaches(1, "done");
    s.reaches(2, "done");
    s.reaches(add("touch e"), "done");
    assert_has!(s.sh("inspan trust --list"), ".github/workflows/ship.yml");

    let id = add("echo '# Now more.' >>ship.sh");
    s.answer(&s.ask(id, "trust"), "deny");
    s.has_reason(id, "waits for the team to merge it");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_certificate_that_is_not_trusted_asks_at_once_and_an_outage_after_its_deadline() {
    let s = Doubles::new("github", "");
    s.configure("forge_timeout = '1ms'");
    let down = json!({"match": ".", "status": 503});
    s.set(json!({"faults": [down, down, down]}));
    let id = s.add("touch c", &format!("{AUTO} --land pr"));
    let ask = s.ask(id, "stuck");
    assert_has!(ask["question"], "It has tried for 1ms", "answered 503");

    let [port] = ports();
    s.link_tool("openssl");
    s.sh("cd ..; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key.pem -out cert.pem");
    let serve = format!(
        "cd ..; exec openssl s_server -www -key key.pem -cert cert.pem -accept 127.0.0.1:{port}"
    );
    let mut server = s.command("sh").args(["-c", &serve]).stdout(Stdio::null()).spawn().unwrap();
    until("the server", || TcpStream::connect(("127.0.0.1", port)).ok());
    let config = s.read("home/config.toml").replace(&s.url, &format!("https://127.0.0.1:{port}"));
    s.write("home/config.toml", config.replace("forge_timeout = '1ms'", ""));
    s.answer(&ask, "retry");
    assert_has!(s.ask(id, "stuck")["question"], "is not trusted (invalid peer certificate");
    server.kill().and_then(|()| server.wait()).unwrap();
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_pull_request_that_cannot_be_polled_for_a_local_reason_says_so_and_goes_on_afterwards() {
    let s = Doubles::new("github", "");
    let id = s.add("touch c", &format!("{AUTO} --land pr"));
    s.has_reason(id, "pull/1");
    let file = s.sh("ls $ROOT/home/tasks/*/environment-*");
    s.sh(&format!("mv {file} ../environment; mkdir {file}"));
    s.has_reason(id, "Is a directory");
    s.sh(&format!("rm -r {file}; mv ../environment {file}"));
    eventually("the next poll", || !s.show(id)["reason"].to_string().contains("Is a directory"));
}
