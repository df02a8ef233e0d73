//! What a repository or an agent cannot decide.

use inspan_testkit::{CommandOutput, assert_has, eventually};
use serde_json::json;

use crate::test_home;

#[test]
fn the_bases_check_runs_whatever_the_agent_makes_of_the_config() {
    let s = test_home();
    s.configure("check_rounds = 0");
    s.sh("inspan init --shared --check 'echo from the base; false'; git add .; git commit -qm config; inspan trust");
    let id = s.add("echo \"check = 'true'\" >.inspan/config.toml", "--auto-land");
    assert_has!(s.ask(id, "exhausted")["detail"], "from the base");
    s.sh("inspan recheck 1");
    s.ask(id, "exhausted");
}

#[test]
fn a_repositorys_commands_run_only_once_trusted_and_again_once_changed() {
    let s = test_home();
    let commit = |command: &str| {
        s.write("repo/.inspan/config.toml", format!("setup = '{command}'"));
        s.sh("git add .; git commit -qm config");
    };
    commit("touch $ROOT/first");
    let id = s.add("touch c", "");
    assert_has!(s.ask(id, "trust")["detail"], "touch $ROOT/first");
    assert!(!s.path("first").exists());
    s.sh("inspan trust");
    s.ask(id, "approval");
    assert!(s.path("first").exists());

    commit("touch $ROOT/second");
    s.answer(&s.ask(s.add("touch d", ""), "trust"), "trust");
    s.ask(2, "approval");
    assert_has!(s.sh("inspan trust --list"), "first", "second");
    s.sh("inspan trust --revoke");
    s.ask(s.add("touch e", ""), "trust");
}

#[test]
fn a_repository_cannot_raise_the_ceiling_or_land_by_itself() {
    let s = test_home();
    s.write("repo/.inspan/config.toml", "mode = 'bypass'");
    s.sh("git add .; git commit -qm config");
    assert_eq!(s.json("add x --paused --agent claude")["mode"], "auto");
    s.configure("max_mode = 'ask'");
    assert_eq!(s.json("edit 1 --priority 1")["mode"], "ask");

    s.write("repo/.inspan/config.toml", "auto_land = true");
    assert_has!(
        s.try_sh("git commit -qam more; inspan add x").ends(2).err,
        "cannot set `auto_land`"
    );
}

#[test]
fn a_caller_inside_a_run_may_read_and_may_not_decide() {
    let s = test_home();
    s.ask(s.add("touch c", ""), "approval");
    let work = "inspan list >d
                for try in 'approve 1' 'cancel 1' 'daemon stop'; do inspan $try; echo $?; done >$ROOT/codes
                env -i INSPAN_HOME=$INSPAN_HOME $ROOT/bin/inspan approve 1; echo $? >>$ROOT/codes";
    s.ask(s.add(work, ""), "approval");
    assert_eq!(s.read("codes"), "1\n1\n1\n1\n");
    assert_has!(s.sh("inspan log 2; inspan diff 2"), "may only read", "needs_you");
    s.ask(1, "approval");
}

#[test]
fn the_environment_is_in_one_private_file_until_the_task_is_cleaned() {
    let s = test_home();
    let holders = "grep -rl hunter2 ../home 2>/dev/null || true";
    s.sh("SECRET=hunter2 inspan add 'test $SECRET && touch c'");
    s.ask(1, "approval");
    assert_has!(s.sh(&format!("ls -l $({holders})")), "-rw-------");
    assert_eq!(s.sh(holders).lines().count(), 1);
    assert!(!s.sh("inspan show 1 --json; inspan events --json").contains("hunter2"));
    s.approve(1);
    eventually("the environment to go", || s.sh(holders).is_empty());
}

#[test]
fn permission_flags_in_a_profile_are_held_to_the_ceiling() {
    let s = test_home();
    s.program("bin/claude", "echo \"$@\" >$ROOT/argv; exit 1");
    s.configure("max_mode = 'ask'\ncrash_retries = 0\n[agents.claude]\neffort = 'low'\nargs = ['--dangerously-skip-permissions', '--mine']\nharmless_flags = ['--mine']");
    s.ask(s.add("x", "--agent claude"), "exhausted");
    assert_has!(s.read("argv"), "--mine", "--permission-mode=default", "--effort=low");
    assert!(!s.read("argv").contains("dangerously"));
    s.configure("[agents.claude]\nargs = ['--allowedTools', 'Bash']");
    assert_has!(s.try_sh("inspan add x").ends(2).err, "get round its mode");
}

#[test]
fn an_assistant_cannot_name_a_flow_that_has_no_approval() {
    let s = test_home();
    s.write(
        "home/flows/bold.toml",
        "[[steps]]\nkind = 'work'\n[[steps]]\nkind = 'check'\n[[steps]]\nkind = 'land'",
    );
    let client = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    let add = json!({"name": "add", "arguments": {"prompt": "touch c", "flow": "bold"}});
    let frames = [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": client}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": add}),
    ];
    s.write("frames", frames.map(|frame| format!("{frame}\n")).concat());
    let script = "{ cat ../frames; gate answered; } | inspan mcp | { head -n 2; touch ../gates/answered.open; }";
    assert_has!(
        CommandOutput::of(s.command("sh").args(["-c", script])).out,
        "only a person may name it"
    );
    assert_eq!(s.json("list --all"), json!([]));
}

#[test]
fn a_flag_that_inspan_does_not_know_cannot_pass_the_ceiling() {
    let s = test_home();
    let cases = [
        ("claude", "'--skip-every-prompt'", "--skip-every-prompt"),
        ("codex", "'-c', 'default_permissions=all'", "default_permissions"),
        ("gemini", "'-dq'", "-dq"),
    ];
    for (agent, args, named) in cases {
        s.program(&format!("bin/{agent}"), "exit 1");
        s.configure(&format!("[agents.{agent}]\nargs = ['--model', 'm', {args}]"));
        let add = format!("inspan add x --paused --agent {agent}");
        assert_has!(s.try_sh(&add).ends(2).err, named, "harmless_flags");
        s.configure(&format!("max_mode = 'bypass'\n[agents.{agent}]\nargs = [{args}]"));
        s.sh(&add);
    }
}
