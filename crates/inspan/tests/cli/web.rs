//! The web server, as an HTTP client sees it.

use std::net::TcpStream;
use std::process::Stdio;

use inspan_testkit::{assert_has, until};
use serde_json::json;

use crate::fixtures::web_client::WebClient;
use crate::test_home;

/// Pages, the API and its streams.
const PATHS: [&str; 8] = [
    "/",
    "/tasks/1",
    "/assets/../v1/tasks",
    "/nowhere",
    "/v1/tasks",
    "/v1/changes",
    "/v1/events?follow=true",
    "/parts/1/log?follow=true",
];

#[test]
fn no_token_a_foreign_origin_or_a_foreign_host_is_refused_streams_included() {
    let s = test_home();
    s.add("x", "--paused");
    let client = WebClient::open(&s);
    let bearer = client.bearer();
    let port = client.address.split(':').nth(1).unwrap();
    let cases = [
        (String::new(), 401),
        (format!("Authorization: Bearer {}\r\n", &client.token[1..]), 401),
        (format!("Cookie: inspan-{port}={}\r\n", client.token), 401),
        (format!("{bearer}Origin: https://example.com\r\n"), 403),
        (format!("{bearer}Origin: http://127.0.0.1:1\r\n"), 403),
        (format!("{bearer}Origin: null\r\n"), 403),
        (format!("{bearer}Sec-Fetch-Site: same-site\r\nSec-Fetch-Dest: script\r\n"), 403),
        (format!("{bearer}Host: example.com:{port}\r\n"), 403),
        (format!("{bearer}Host: 127.0.0.1.example.com:{port}\r\n"), 403),
    ];
    for (headers, status) in &cases {
        for path in PATHS {
            assert_eq!(
                client.raw(&format!("GET {path}"), headers, "").status,
                *status,
                "{path} with {headers}"
            );
        }
        assert_eq!(
            client.raw("POST /v1/actions", headers, r#"{"action": "resume_all"}"#).status,
            *status
        );
    }
    assert_eq!(s.show(1)["state"], "paused");
    assert_eq!(PATHS.map(|path| client.get(path).status), [200, 200, 404, 404, 200, 200, 200, 200]);
    for path in ["/v1/web", "/v1/daemon/stop"] {
        assert_eq!(client.post(path, json!({})).status, 404);
    }
}

#[test]
fn a_navigation_gets_no_content_and_no_cookie() {
    let s = test_home();
    s.add("Private words", "--paused");
    let client = WebClient::open(&s);
    let signed_in = client.raw(&format!("GET /?token={}", client.token), "", "");
    assert_has!(
        signed_in.head,
        " 200 ",
        "default-src 'none'; script-src 'self'",
        "frame-ancestors 'none'",
        "no-store"
    );
    assert!(!signed_in.head.contains("set-cookie") && !signed_in.head.contains("unsafe"));
    assert_has!(signed_in.text(), client.token);

    for path in PATHS {
        let page = client.raw(&format!("GET {path}"), "Accept: text/html\r\n", "").text();
        assert!(!page.contains("Private") && !page.contains(&client.token), "{path}: {page}");
    }
    assert_eq!(client.raw("GET /assets/main.js", "", "").status, 200);
    assert!(!client.get("/").text().contains(&client.token));
}

#[test]
fn the_cookie_of_an_earlier_version_is_deleted() {
    let s = test_home();
    let client = WebClient::open(&s);
    let name = format!("inspan-{}", client.address.split(':').nth(1).unwrap());
    let page = client.raw("GET /", &format!("Cookie: other=1; {name}={}\r\n", client.token), "");
    assert_has!(page.head, format!("set-cookie: {name}=; Path=/; Max-Age=0"));
}

#[test]
fn the_link_that_a_browser_is_started_with_works_once() {
    let s = test_home();
    let client = WebClient::open(&s);
    s.program("bin/browser", "echo \"$1\" >$ROOT/opening; mv $ROOT/opening $ROOT/opened");
    assert_has!(s.sh("BROWSER=browser inspan web"), client.token);
    let url = until("the browser", || Some(s.read("opened")).filter(|url| !url.is_empty()));
    let request = format!("GET /?{}", url.trim().split_once('?').unwrap().1);
    assert!(!url.contains(&client.token));
    assert_eq!([(); 2].map(|()| client.raw(&request, "", "").status), [200, 401]);
}

#[test]
fn an_observer_reads_and_changes_nothing_and_a_run_gets_no_link() {
    let s = test_home();
    WebClient::open(&s);
    s.ask(s.add("inspan web --observe 2>&1 | head -1 >c", ""), "approval");
    let client = WebClient::with(&s, "--observe");
    assert_has!(client.get("/tasks/1/review").text(), "may only read", "Read-only");
    let board = client.get("/").text();
    assert!(!board.contains("data-post") && !board.contains("data-approve"));
    for path in ["/v1/actions", "/v1/tasks", "/v1/tasks/1/terminal", "/v1/uploads?name=x"] {
        assert_eq!(client.post(path, json!({"action": "approve", "tasks": [1]})).status, 403);
    }
}

#[test]
fn a_request_is_not_refused_while_the_daemon_starts() {
    let s = test_home();
    let client = WebClient::open(&s);
    s.kill_daemon();
    let mut start =
        s.command("inspan").args(["daemon", "start"]).stdout(Stdio::null()).spawn().unwrap();
    // With no pause, to be the first to connect.
    while TcpStream::connect(&client.address).is_err() && start.try_wait().unwrap().is_none() {}
    assert_eq!(client.get("/v1/tasks").status, 200);
    assert!(start.wait().unwrap().success());
}

#[test]
fn the_page_is_off_by_default_survives_a_restart_and_can_be_reset_and_turned_off() {
    let s = test_home();
    s.sh("inspan daemon start; test ! -e ../home/web.json");
    let client = WebClient::open(&s);
    s.kill_daemon();
    s.sh("inspan daemon start");
    let mut stream = client.get("/v1/changes");
    stream.until("open_asks");
    let reset = WebClient::with(&s, "--reset");
    stream.text();
    assert_eq!(
        (client.get("/").status, reset.get("/").status, &reset.address),
        (401, 200, &client.address)
    );
    assert_eq!(s.sh("ls -l ../home/web.json | cut -c1-10"), "-rw-------");

    assert_eq!(s.json("web --off"), json!({"url": null}));
    s.sh("inspan daemon restart; test ! -e ../home/web.json");
}

#[test]
fn a_public_url_is_served_until_it_is_unset() {
    let s = test_home();
    let client = WebClient::open(&s);
    assert_has!(
        s.try_sh("inspan web --public-url https://example.com/inspan").ends(2).err,
        "no path"
    );
    assert_has!(
        s.sh("inspan web --public-url https://Board.example.com/"),
        "https://board.example.com/?token="
    );
    let headers = "Host: board.example.com\r\nOrigin: https://board.example.com\r\n";
    assert_has!(
        client.raw(&format!("GET /?token={}", client.token), headers, "").text(),
        client.token
    );
    s.sh("inspan web --public-url ''");
    assert_eq!(client.raw("GET /", &(client.bearer() + headers), "").status, 403);
}

#[test]
fn markup_and_escapes_stay_text_on_every_page() {
    let s = test_home();
    s.sh(r#"printf '<script>"x"</script>\033[2J\033]0;t\007' >../evil"#);
    s.sh(r#"inspan add 'cat $ROOT/evil; cp $ROOT/evil "<i>.html"' --title "$(cat ../evil)" --label "$(cat ../evil)" --accept "$(cat ../evil)" --check "true '$(cat ../evil)'"
            inspan add "$(cat ../evil)" --paused; inspan schedule add @daily "$(cat ../evil)""#);
    s.ask(1, "approval");
    s.sh(r#"inspan reject 1 "$(cat ../evil)" --at '<i>.html:1'"#);
    s.ask(1, "approval");
    let client = WebClient::open(&s);
    for path in [
        "/",
        "/?search=%3Cscript%3E",
        "/schedules",
        "/tasks/1",
        "/tasks/1/review",
        "/tasks/1/findings",
        "/tasks/1/timeline",
        "/tasks/2",
        "/tasks/2/edit",
    ] {
        let page = client.get(path).text();
        assert!(page.contains("&lt;script&gt;") && !page.contains("<script"), "{path}: {page}");
        assert!(!page.contains("<i>") && !page.contains(['\x1b', '\x07']), "{path}: {page:?}");
    }
    let pieces = client.get("/parts/1/log").text();
    assert!(pieces.contains("<script>") && !pieces.contains("\\u001b"), "{pieces}");
}

#[test]
fn the_committed_description_of_the_api_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/openapi.json");
    let served =
        serde_json::to_string_pretty(&WebClient::open(&test_home()).get("/v1/openapi.json").json())
            .unwrap()
            + "\n";
    for name in
        served.split("#/components/schemas/").skip(1).filter_map(|rest| rest.split('"').next())
    {
        assert!(served.contains(&format!("\n      \"{name}\": {{")), "{name} is not defined");
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &served).unwrap();
    }
    let is_current = std::fs::read_to_string(path).is_ok_and(|committed| committed == served);
    assert!(is_current, "run: UPDATE_DOCS=1 cargo test --workspace current");
}

#[test]
fn a_draft_whose_check_is_emptied_follows_the_config_again() {
    let s = test_home();
    s.configure("check = 'configured'");
    s.add("x", "--paused --check own");
    let client = WebClient::with(&s, "");
    let body = r#"{"flags": {"check": "usual"}}"#;
    assert_eq!(client.raw("PATCH /v1/tasks/1", &client.bearer(), body).status, 200);
    assert_eq!(s.show(1)["check"], "configured");
}
