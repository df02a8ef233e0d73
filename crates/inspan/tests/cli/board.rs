//! What the boards read and do through the API.

use inspan_testkit::assert_has;
use serde_json::{Value, json};

use crate::fixtures::web_client::WebClient;
use crate::test_home;

/// `section: id id …`, with a dot before an id for each level of nesting.
fn outline(board: &Value) -> Vec<String> {
    let id = |row: &Value| {
        format!(" {}{}", ".".repeat(row["depth"].as_u64().unwrap() as usize), row["id"])
    };
    let group = |group: &Value| {
        let ids: String = group["tasks"].as_array().unwrap().iter().map(id).collect();
        format!(
            "{}:{ids}{}",
            group["section"].as_str().unwrap(),
            if group["has_more"] == true { " …" } else { "" }
        )
    };
    board["groups"].as_array().unwrap().iter().map(group).collect()
}

#[test]
fn tasks_are_grouped_nested_searched_and_limited() {
    let s = test_home();
    s.write("home/flows/two.toml", "steps = [{ kind = 'fork', attempts = 2, pick = 'person' }]");
    s.ask(s.add("touch c # Forked", "--flow two"), "question");
    s.reaches(s.add_auto("touch d # ÉTÉ"), "done");
    (0..3).for_each(|_| _ = s.add("later", "--paused --label soon"));
    let client = WebClient::open(&s);
    let board = |query: &str| outline(&client.get(&format!("/v1/board?{query}")).json());
    assert_eq!(board(""), ["needs_you: 1 .2 .3", "drafts: 5 6 7", "done: 4"]);
    assert_eq!(board("search=%C3%A9t%C3%A9+touch"), ["done: 4"]);
    assert_eq!(board("search=%236"), ["drafts: 6"]);
    assert_eq!(board("search=script+later"), ["drafts: 5 6 7"], "the agent is shown");
    assert!(board("search=inspan-test").is_empty(), "the repository's path is not");
    assert_eq!(board("search=SOON&section=drafts&limit=2"), ["drafts: 5 6 …"]);

    for (task, before, spec) in [(7, 6, "5 7 6"), (6, 5, "6 5 7"), (5, 6, "5 6 7")] {
        client
            .post("/v1/actions", json!({"action": "move", "task": task, "before": before}))
            .text();
        assert_eq!(board("section=drafts"), [format!("drafts: {spec}")]);
    }
    assert_eq!(
        client.post("/v1/actions", json!({"action": "move", "task": 1, "before": 5})).json()["error"]
            ["code"],
        "conflict"
    );
}

#[test]
fn repositories_are_offered_from_use_and_from_scan_roots_as_those_change() {
    let s = test_home();
    s.add("x", "--paused");
    s.new_repo("user/src/deep/one");
    s.new_repo("user/src/.hidden");
    s.configure("scan_roots = ['~/src']");
    let client = WebClient::open(&s);
    let mut changes = client.get("/v1/changes");
    changes.until("null");
    assert_eq!(
        client.get("/v1/catalog").json()["repos"],
        json!([s.path("repo"), s.path("user/src/deep/one")])
    );
    s.new_repo("user/src/two");
    changes.until("[]");
    assert_eq!(client.get("/v1/catalog").json()["repos"][2], json!(s.path("user/src/two")));
}

#[test]
fn a_log_can_be_read_from_near_its_end_or_for_one_run() {
    let s = test_home();
    s.ask(s.add("seq 300000; touch c", "--check 'echo checked'"), "approval");
    let client = WebClient::open(&s);
    let tail = client.get("/v1/tasks/1/log?tail=100000").text();
    assert_has!(tail, "\"skipped\"", "300000\\n", "checked\\n");
    assert!(tail.len() < 400_000, "{}", tail.len());
    let check = client.get("/v1/tasks/1/log?run=2&tail=100000&follow=true").text();
    assert!(
        check.contains("checked\\n") && !check.contains("300000") && !check.contains("skipped"),
        "{check}"
    );
}

#[test]
fn a_terminal_is_painted_from_its_host_and_takes_keys() {
    let s = test_home();
    s.configure(r#"[agents.tty]
        kind = "terminal"
        command = ["sh", "-c", 'printf "\033[31mName?\033[m "; read -r name; echo "Hello, $name"; gate end', "{prompt}"]"#);
    s.add("x", "--agent tty --paused");
    let client = WebClient::open(&s);
    assert_eq!(
        client.post("/v1/tasks/1/terminal", json!({"data": "early"})).json()["error"]["code"],
        "conflict"
    );
    let mut screen = client.get("/v1/tasks/1/terminal");
    s.sh("inspan resume 1");
    screen.until(r#"{"text":"Name?","foreground":1,"#);
    client.post("/v1/tasks/1/terminal", json!({"data": "you\r"})).text();
    screen.until("Hello, you");
}

#[test]
fn an_upload_stays_in_its_own_folder() {
    let s = test_home();
    let client = WebClient::open(&s);
    let path =
        client.post("/v1/uploads?name=../../config.toml", json!("text")).json()["path"].take();
    assert!(path.as_str().unwrap().starts_with(s.path("home/uploads").to_str().unwrap()));
    assert_eq!(client.post("/v1/uploads?name=..", json!("")).json()["error"]["code"], "bad_input");
    assert_has!(
        client.post("/v1/uploads?name=big", json!("x".repeat(10 << 20))).text(),
        "limit of 10 MiB"
    );
}
