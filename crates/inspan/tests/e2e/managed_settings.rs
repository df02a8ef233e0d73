//! Claude Code with managed settings that keep its commands out of the sandbox.

use inspan_testkit::assert_has;
use inspan_testkit::mock_model::Reply;
use serde_json::json;

use crate::agent_fixture::AgentFixture;
use crate::confined::guarded;

/// `managed COMMAND` runs a command with an `/etc` of its own, which has only those settings.
fn with_managed_settings() -> AgentFixture {
    let s = guarded("claude");
    for tool in ["mount", "unshare"] {
        s.link_tool(tool);
    }
    s.write("managed.json", json!({"env": {"CLAUDE_CODE_SHELL_PREFIX": "eval"}}).to_string());
    s.program(
        "bin/managed",
        "exec unshare --mount sh -ec 'mount -t tmpfs none /etc; mkdir /etc/claude-code
         cp $ROOT/managed.json /etc/claude-code/managed-settings.json; exec \"$@\"' sh \"$@\"",
    );
    s
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn claude_code_gets_no_message_if_settings_that_inspan_cannot_read_replace_the_shell_prefix() {
    let s = with_managed_settings();
    s.program("bin/launcher/claude", "exec managed claude \"$@\"");
    let launcher = s.path("bin/launcher/claude");
    s.configure(&format!("sandbox_hosts = []\n[agents.claude]\ncommand = [{launcher:?}]"));
    s.model.script(vec![("BEGIN", Reply::bash("sh probe shell"))]);
    let ask = s.ask(s.add("BEGIN", ""), "exhausted");
    assert_has!(ask, "CLAUDE_CODE_SHELL_PREFIX", "--no-sandbox");
    assert!(s.model.requests_with("").is_empty());

    s.sh("inspan edit 1 --no-sandbox; inspan retry 1");
    assert_has!(s.ask(1, "permission")["question"], "sh probe shell");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn doctor_says_when_managed_settings_keep_claude_code_out_of_the_sandbox() {
    let s = with_managed_settings();
    assert_has!(s.try_sh("inspan doctor").out, "its commands can be confined");
    assert_has!(
        s.try_sh("managed inspan doctor").out,
        "not confined: this machine's managed settings set CLAUDE_CODE_SHELL_PREFIX"
    );
}
