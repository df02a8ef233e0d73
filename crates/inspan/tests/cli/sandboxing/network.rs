//! The hosts that a confined command can reach. The test's own server stands for the user's proxy,
//! and so for every host beyond it.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use inspan_testkit::{TestHome, assert_has, eventually};

use super::{configure, confined, forbid_namespaces, log};

/// `get URL` asks the proxy, and `get PORT` connects to that port of loopback.
const GET: &str = r#"#!/bin/bash
set -e
case $1 in
http:*) exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:}; printf 'GET %s HTTP/1.1\r\n\r\n' "$1" >&3 ;;
*:443) exec 3<>/dev/tcp/127.0.0.1/${https_proxy##*:}; printf 'CONNECT %s HTTP/1.1\r\n\r\n' "$1" >&3 ;;
*) exec 3<>/dev/tcp/127.0.0.1/$1; printf 'GET /direct HTTP/1.1\r\n\r\n' >&3 ;;
esac
grep -a REACHED <&3
"#;

/// Answers each request with its first line and its login. Returns the port.
fn server() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let _ = write!(client, "HTTP/1.1 200 OK\r\n\r\nREACHED {}\n", head.join(" "));
        }
    });
    port
}

fn behind_proxy(lines: &str) -> TestHome {
    let mut s = confined(lines);
    let proxy = format!("http://me:p%40ss@127.0.0.1:{}", server());
    s.set("HTTP_PROXY", &proxy);
    s.set("HTTPS_PROXY", &proxy);
    s.program("bin/get", GET);
    s
}

#[test]
fn registries_come_from_lock_files_settings_and_setup_and_go_through_the_users_proxy() {
    let s = behind_proxy(
        "sandbox = true\nsetup = 'get http://setup.invalid/'\nsandbox_hosts = ['*.own.invalid']",
    );
    s.write("repo/web/package-lock.json", "{\n  \"resolved\": \"https://locked.invalid/a.tgz\"\n}");
    s.write(
        "user/.config/pip/pip.conf",
        "[global]\nindex-url = https://configured.invalid/simple\n",
    );
    s.sh("git add .; git commit -qm lock");
    let check = "get locked.invalid:443 && get configured.invalid:443 && get http://setup.invalid/x?y && \
                 get a.own.invalid:443 && ! env | grep p%40ss";
    let id = s.add("touch c", &format!("--auto-land --check '{check}'"));
    s.reaches(id, "done");
    assert_has!(
        log(&s, id),
        "REACHED CONNECT locked.invalid:443 HTTP/1.1 Host: locked.invalid:443 Proxy-Authorization: Basic bWU6cEBzcw==",
        "REACHED GET http://setup.invalid:80/x?y"
    );

    let edited =
        s.add("sed -i s/locked/edited/ web/package-lock.json", "--check 'get edited.invalid:443'");
    assert_has!(s.ask(edited, "permission")["question"], "edited.invalid");
}

#[test]
fn what_an_unconfined_setup_reached_is_open_to_the_check() {
    let s = behind_proxy("");
    s.configure("# The sandbox is unset.\nagent = 'scribe'\nsetup = 'get seen.invalid:443'");
    s.reaches(s.add("x", "--auto-land --check 'get seen.invalid:443'"), "done");
}

#[test]
fn another_host_opens_an_ask_while_the_agents_command_waits() {
    let s = behind_proxy("");
    let work = |file: &str| format!("get other.invalid:443 >{file}; true");
    let denied = s.add(&work("denied"), inspan_testkit::AUTO);
    let ask = s.ask(denied, "permission");
    assert_has!(ask, "connect to other.invalid?", "sandbox_hosts", r#"["allow","always","deny"]"#);
    s.answer(&ask, "deny");
    s.reaches(denied, "done");
    assert_has!(log(&s, denied), "The sandbox blocked a connection to other.invalid");

    let once = s.add_auto(&work("once"));
    s.answer(&s.ask(once, "permission"), "allow");
    s.reaches(once, "done");

    let [first, second] = ["first", "second"].map(|file| s.add_auto(&work(file)));
    s.ask(second, "permission");
    s.answer(&s.ask(first, "permission"), "always");
    for id in [first, second, s.add_auto(&work("later"))] {
        s.reaches(id, "done");
    }
    assert_eq!(s.sh("grep -l REACHED *"), "first\nlater\nonce\nsecond");
    s.sh("inspan trust --revoke 'Network(other.invalid)'");
    s.ask(s.add_auto(&work("revoked")), "permission");
}

#[test]
fn a_check_that_failed_on_a_host_asks_and_is_repaired_only_if_that_is_denied() {
    let s = behind_proxy("");
    let [allowed, denied] = ["c", "d"].map(|file| {
        s.add(
            &format!("touch {file}"),
            "--auto-land --check 'test -e heard || get other.invalid:443'",
        )
    });
    let ask = s.ask(allowed, "permission");
    assert_has!(ask["question"], "failed after the sandbox blocked a connection to other.invalid");
    s.answer(&ask, "allow");
    s.reaches(allowed, "done");
    assert!(!s.path("repo/heard").exists());

    s.answer(&s.ask(denied, "permission"), "deny");
    s.reaches(denied, "done");
    assert_has!(s.read("repo/heard"), "blocked a connection to other.invalid", "`sandbox_hosts`");
}

#[test]
fn a_local_server_is_named_in_the_ask_and_a_config_edit_releases_that() {
    for has_namespaces in [true, false] {
        let s = behind_proxy("");
        let port = server();
        if !has_namespaces {
            forbid_namespaces(&s);
        }
        let id = s.add("touch c", &format!("--auto-land --check 'get {port}'"));
        assert_has!(s.ask(id, "permission")["question"], format!("localhost:{port}"));
        configure(&s, &format!("sandbox_hosts = ['localhost:{port}']"));
        eventually("the landing", || s.show(id)["state"] == "done");
    }
}

#[test]
fn a_local_server_is_named_even_if_the_error_has_no_port() {
    let s = behind_proxy("");
    let port = server();
    let check = format!("get {port} 2>/dev/null || {{ echo Connection refused; false; }}");
    let id = s.add("touch c", &format!("--check '{check}'"));
    assert_has!(s.ask(id, "permission")["question"], format!("localhost:{port}"));
}

#[test]
fn a_repository_cannot_name_this_machine_as_its_registry_but_the_user_can() {
    let mut s = confined("");
    let port = server();
    s.program("bin/get", GET);
    s.write(
        "repo/web/package-lock.json",
        format!("\"resolved\": \"http://127.0.0.1:{port}/a.tgz\""),
    );
    s.sh("git add .; git commit -qm lock");
    let flags = format!("--auto-land --check 'get http://127.0.0.1:{port}/a && get {port}'");
    s.ask(s.add("touch c", &flags), "permission");
    s.set("npm_config_registry", &format!("http://127.0.0.1:{port}/"));
    let id = s.add("touch d", &flags);
    s.reaches(id, "done");
    assert_has!(log(&s, id), "REACHED GET /a HTTP/1.1");
}
