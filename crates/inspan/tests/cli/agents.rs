//! Built-in profiles, with scripts in place of their programs.

use inspan_testkit::assert_has;

use crate::test_home;

#[test]
fn doctor_warns_of_an_agent_outside_the_tested_range_and_does_not_fail() {
    let s = test_home();
    s.configure("agent = 'gemini'");
    let tested = inspan_agents::program_named("gemini").unwrap().tested.unwrap().version;
    let minor = tested.rsplit_once('.').unwrap().0;
    let cases = [
        (tested.to_owned(), "ok"),
        (format!("Some CLI {minor}.999."), "ok"),
        ("0.0.1".to_owned(), "warning"),
        ("999.0.0".to_owned(), "warning"),
        ("nightly".to_owned(), "warning"),
    ];
    for (version, status) in cases {
        s.program("bin/gemini", &format!("echo {version}"));
        let report = s.json("doctor");
        let mut checks = report["checks"].as_array().unwrap().iter();
        let check = checks.find(|check| check["name"] == "agent gemini").unwrap();
        assert_eq!(check["status"], status, "{check}");
        assert_eq!(check["remedy"].to_string().contains(tested), status == "warning");
    }
}

#[test]
fn cursor_is_started_as_its_documentation_says_and_is_marked_as_untested() {
    let s = test_home();
    s.write("acp.sh", include_str!("fixtures/acp.sh"));
    s.program("bin/cursor-agent", "[ $1 != --version ] || { echo 2026.10.01; exit; }; echo \"$@\" >$ROOT/args; exec sh $ROOT/acp.sh");
    s.approve(s.add("work", "--agent cursor --model big"));
    assert_eq!(s.read("args"), "--model=big acp\n");
    assert_has!(s.sh("inspan doctor"), "never been tested with Cursor", "are not confined");
    s.try_sh("inspan add x --agent cursor --mode read-only").ends(2);
}
