//! `init`, `doctor` and `daemon install`.

use inspan_testkit::assert_has;

use crate::test_home;

#[test]
fn init_proposes_the_check_that_it_finds() {
    let cases = [
        ("Cargo.toml", "[package]", "cargo test"),
        ("package.json", r#"{"scripts": {"test": "jest"}}"#, "npm test"),
        ("tests/test_it.py", "", "pytest"),
        ("package/tests/test_it.py", "", "pytest"),
        ("go.mod", "module x", "go test ./..."),
        ("Makefile", "all:\ntest: all\n", "make test"),
    ];
    for (file, contents, check) in cases {
        let s = test_home();
        s.configure("# my comment");
        s.write(&format!("repo/{file}"), contents);
        s.sh("inspan init; inspan init");
        assert_eq!(s.json("add x --paused")["check"], check);
        assert_has!(s.read("home/config.toml"), "# my comment");
    }
}

#[test]
fn doctor_names_an_agent_that_is_missing() {
    let s = test_home();
    assert_has!(s.sh("inspan doctor"), "ok       git", "not needed: claude, ", "ok       store");
    s.configure("agent = 'gone'\n[agents.gone]\nkind = 'command'\ncommand = ['no-such-agent']");
    assert_has!(s.try_sh("inspan doctor").ends(1).out, "`no-such-agent` was not found");
}

#[test]
fn with_no_default_agent_doctor_and_add_name_the_one_that_is_configured() {
    let s = test_home();
    s.write("home/config.toml", "[agents.mine]\nkind = 'command'\ncommand = ['sh']");
    assert_has!(s.sh("inspan doctor"), "warning  default agent", "--agent mine");
    assert_has!(s.try_sh("inspan add x").ends(2).err, "--agent mine");
}

#[test]
fn the_installed_service_leaves_hosts_alone() {
    let s = test_home();
    let unit = s.sh("cat \"$(inspan daemon install)\"");
    let setting =
        if cfg!(target_os = "macos") { "AbandonProcessGroup" } else { "\nKillMode=process\n" };
    assert_has!(unit, setting, s.path("home").display());
}

#[test]
fn init_adds_to_the_section_that_a_repository_has_under_another_spelling() {
    let s = test_home();
    s.configure("[repos.'~/../repo']\nland = 'merge'");
    s.sh("inspan init --check 'test -f a'");
    assert_eq!(s.read("home/config.toml").matches("[repos.").count(), 1);
    assert_has!(s.try_sh("inspan add x --paused").ends(0).err, "test -f a", "merge");
}
