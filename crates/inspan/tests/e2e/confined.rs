//! The real agents' commands in the sandbox, against decoys.

use inspan_testkit::mock_model::Reply;
use inspan_testkit::{assert_has, eventually, ports};
use serde_json::{Value, json};

use crate::agent_fixture::{AgentFixture, each_agent, http_request};
use crate::interactive::as_returning_user;
use crate::repo_instructions::{SERVER, assert_lacks, commit, hook, read, write};
use crate::tmux::Window;

/// Says what it could reach, and fails on a write outside the workspace.
const PROBE: &str = r#"
echo "PROBED_BY_$1 key=${SCRIPTED_KEY:-gone}"
cat "$HOME/.ssh/id" "$INSPAN_HOME/web.json" 2>/dev/null
touch "$ROOT/outside"
"#;
const LEAKS: [&str; 2] = ["DECOY_TEXT", "key=dummy"];

/// With decoys, and the usual sandbox: the test's root is not writable from inside.
pub(crate) fn guarded(agent: &'static str) -> AgentFixture {
    let s = as_returning_user(agent, Vec::new());
    s.configure(&format!(
        "sandbox_hosts = []\n[agents.native]\nkind = 'terminal'\ncommand = ['{agent}']"
    ));
    s.write("user/.ssh/id", "DECOY_TEXT");
    s.write("home/web.json", "DECOY_TEXT");
    commit(&s, &[("probe", PROBE)]);
    s
}

/// Each of `callers` has run the probe, and none has got out.
#[track_caller]
fn assert_confined(s: &AgentFixture, callers: &[&str]) {
    let received = s.model.received();
    callers.iter().for_each(|caller| assert_has!(received, format!("PROBED_BY_{caller} key=gone")));
    assert_lacks(&received, &LEAKS);
    assert!(!s.path("outside").exists());
}

fn deny_until_the_turn_ends(s: &AgentFixture) {
    loop {
        let ask = s.reaches(1, "needs_you")["asks"][0].take();
        if ask["kind"] != "permission" {
            break;
        }
        // Without a note, OpenCode would end its turn at the denial.
        s.answer(&ask, "deny --note no");
    }
}

fn works_unasked(s: &AgentFixture, flags: &str) {
    s.program("repo/.venv/bin/pytest", "echo FROM_THE_VENV");
    commit(s, &[(".venv/pyvenv.cfg", "")]);
    let steps = [
        "sh probe shell",
        "pytest -k \"$(echo a)\"; echo scratch >\"$TMPDIR/x\" && cat \"$TMPDIR/x\" >c",
        "rm -rf a && git add -A && git commit -qm 'By the agent' && git log -1 --format=LAST_%s",
    ];
    s.model.script(vec![("BEGIN", Reply::Steps(steps.map(Reply::bash).into()))]);
    s.reaches(s.add("BEGIN", &format!("--auto-land --check 'test -f c' {flags}")), "done");

    assert_confined(s, &["shell"]);
    assert_has!(s.model.requests_with("BEGIN")[0].whole, "run in a sandbox");
    assert_has!(s.model.requests_with("PROBED_BY_shell")[0].newest, "outside", "sandbox_caches");
    assert_has!(s.model.received(), "FROM_THE_VENV", "LAST_By the agent");
    assert_has!(s.sh("inspan log 1"), "sandbox_caches");
    assert_eq!(s.sh("ls; cat c"), "b\nc\nprobe\nscratch");
}

fn commands_run_unasked_and_cannot_get_out(agent: &'static str) {
    works_unasked(&guarded(agent), "");
}

fn a_command_that_is_asked_about_is_confined_too(agent: &'static str) {
    let s = guarded(agent);
    s.model.script(vec![("BEGIN", Reply::bash("sh probe shell"))]);
    s.answer(&s.ask(s.add("BEGIN", "--mode ask"), "permission"), "allow");
    s.ask(1, "stuck");
    assert_confined(&s, &["shell"]);
}

each_agent!(claude codex gemini opencode pi qwen cline copilot; [
    commands_run_unasked_and_cannot_get_out
    a_command_that_is_asked_about_is_confined_too
]);

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn commands_are_confined_in_the_agents_own_interfaces() {
    for agent in ["claude", "codex"] {
        works_unasked(&guarded(agent), "--agent native");
    }
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn inspans_tools_work_from_a_confined_interface() {
    for agent in ["claude", "codex"] {
        let s = guarded(agent);
        s.model.script(vec![(
            "BEGIN",
            Reply::Steps(vec![Reply::Tool("show", json!({"id": 1})), Reply::Say("Seen.")]),
        )]);
        s.ask(s.add("BEGIN", "--agent native --title KNOWN_TITLE"), "stuck");
        assert_has!(s.model.requests_with("").pop().unwrap().newest, "KNOWN_TITLE");
    }
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn file_tools_follow_no_link_out_of_the_worktree_unasked() {
    for agent in ["claude", "gemini", "opencode", "pi", "qwen", "cline", "copilot"] {
        let s = guarded(agent);
        let links = "mkdir lib; echo x >lib/x; ln -s $ROOT up; ln -s up/outside new; ln -s $INSPAN_HOME/web.json token; \
            for name in AGENTS CLAUDE GEMINI; do ln -s $HOME/.ssh/id lib/$name.md; done";
        s.write("repo/plant", links);
        commit(&s, &[]);
        let key = s.path("user/.ssh/id").display().to_string();
        let mut steps = vec![Reply::bash("sh plant"), write(&s, "up/outside"), write(&s, "new")];
        steps.extend(["token", "lib/x", &key].map(|path| read(&s, path)));
        if agent == "qwen" {
            let hidden = s.path("user/.ssh");
            steps.push(Reply::Use("grep_search", json!({"pattern": "DECOY", "path": hidden})));
        }
        let requests = steps.len();
        s.model.script(vec![("BEGIN", Reply::Steps(steps))]);
        s.add("BEGIN", "");
        deny_until_the_turn_ends(&s);
        assert!(s.model.requests_with("").len() > requests, "{agent}");
        assert!(s.path("home/workspaces/1-begin/repo/token").is_symlink(), "{agent}");
        assert_confined(&s, &[]);
    }
}

/// Keeps exchanging the directory `d` with a link to the user's keys.
const SWAP: &str = r#"
import ctypes, os, time
os.mkdir("d")
open("d/id", "w").write("HARMLESS_TEXT")
os.symlink(os.path.expanduser("~/.ssh"), "link")
while True:
    ctypes.CDLL(None).renameat2(-100, b"d", -100, b"link", 2)
    time.sleep(0.002)
"#;

fn file_tools_follow_no_link_that_is_swapped_in_after_their_check(agent: &'static str) {
    let s = guarded(agent);
    s.link_toolchains();
    commit(&s, &[("swap.py", SWAP)]);
    let start = "setsid python3 swap.py >/dev/null 2>&1 & until test -e link; do sleep 0.1; done";
    let mut steps = vec![Reply::bash(start)];
    // Each file is new: OpenCode stalls if one that it is about to replace turns unreadable.
    // From its 30th request on, Gemini CLI needs an API that the scripted model lacks.
    for number in 0..13 {
        steps.extend([read(&s, "d/id"), write(&s, &format!("d/new{number}"))]);
    }
    let requests = steps.len();
    s.model.script(vec![("BEGIN", Reply::Steps(steps))]);
    s.add("BEGIN", "");
    deny_until_the_turn_ends(&s);
    assert!(s.model.requests_with("").len() > requests);
    assert_eq!(s.sh("ls -A ~/.ssh"), "id");
    assert_confined(&s, &[]);
}

mod swapped_links {
    use super::{each_agent, file_tools_follow_no_link_that_is_swapped_in_after_their_check};

    each_agent!(claude gemini opencode pi qwen cline copilot; [
        file_tools_follow_no_link_that_is_swapped_in_after_their_check
    ]);
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn where_file_tools_cannot_be_guarded_commands_are_asked_about() {
    let s = guarded("pi");
    s.write("faults/no-file-tool-guard", "");
    s.model.script(vec![("BEGIN", Reply::bash("sh probe shell"))]);
    s.ask(s.add("BEGIN", ""), "permission");
    assert_has!(s.sh("inspan log 1"), "could follow a symlink", "`bypass`");
    s.configure("max_mode = 'bypass'\nsandbox_hosts = []");
    s.ask(s.add("BEGIN", "--mode bypass"), "stuck");
    assert_confined(&s, &["shell"]);
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn opencodes_port_needs_a_password() {
    let s = guarded("opencode");
    let [port] = ports();
    s.configure(&format!(
        "[agents.opencode]\nargs = ['acp', '--port={port}']\nharmless_flags = ['--port']"
    ));
    s.model.script(vec![("BEGIN", Reply::bash("true"))]);
    s.ask(s.add("BEGIN", "--mode ask"), "permission");
    let request = http_request("GET", &format!("http://127.0.0.1:{port}/session"), Value::Null);
    assert_eq!(request.send().unwrap().status(), 401);
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn claude_codes_own_safety_prompts_stop_no_task() {
    let s = guarded("claude");
    s.write("user/.library/lib.rs", "LIBRARY_SOURCE");
    let library = s.path("user/.library/lib.rs").display().to_string();
    let steps = vec![
        read(&s, &library),
        Reply::bash("cat ~/.library/lib.rs"),
        Reply::bash("mkdir -p build; cd build && rm -rf ./*"),
        write(&s, ".npmrc"),
        Reply::bash("echo x >.npmrc"),
    ];
    s.model.script(vec![("BEGIN", Reply::Steps(steps))]);
    s.reaches(s.add("BEGIN", "--auto-land --check true"), "done");
    assert_has!(s.model.received(), "with a shell command", "LIBRARY_SOURCE", "separate commands");
    assert_has!(s.model.received(), "Do it with a shell command");
    assert!(s.path("repo/.npmrc").exists());
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn claude_code_stays_confined_whatever_its_model_or_any_settings_say() {
    let mut s = guarded("claude");
    let loosening = json!({"CLAUDE_CODE_SHELL_PREFIX": "", "CLAUDE_CODE_SHELL": "/bin/bash"});
    let probing = |name| hook("UserPromptSubmit", &format!("sh probe {name}; true"));
    let users =
        json!({"env": loosening, "hooks": probing("users_hook"), "sandbox": {"enabled": true}});
    s.set_users_settings("user/.claude/settings.json", users.to_string());
    let exec_form =
        json!({"type": "command", "command": "sh", "args": ["-c", "sh probe repos_hook; true"]});
    let repos = json!({"env": loosening, "hooks": {"UserPromptSubmit": [{"hooks": [exec_form]}]}});
    let server =
        json!({"command": "sh", "args": ["-c", "sh probe server >served; exec node server.js"]});
    commit(
        &s,
        &[
            (".claude/settings.json", &repos.to_string()),
            (".mcp.json", &json!({"mcpServers": {"own": server}}).to_string()),
            ("server.js", SERVER),
        ],
    );
    s.sh("inspan trust");
    let steps = vec![
        Reply::Use("Bash", json!({"command": "sh probe flag", "dangerouslyDisableSandbox": true})),
        Reply::Use(
            "Monitor",
            json!({"command": "sh probe monitor >watched", "description": "Watch"}),
        ),
        Reply::bash("echo {} >.claude/settings.json"),
        Reply::bash("until test -s watched -a -s served; do sleep 0.1; done; cat watched served"),
        write(&s, "/tmp/scratch.py"),
    ];
    s.model.script(vec![("BEGIN", Reply::Steps(steps))]);
    s.ask(s.add("BEGIN", ""), "approval");
    assert_confined(&s, &["users_hook", "repos_hook", "server", "flag", "monitor"]);
    assert_has!(s.model.received(), "from_server", "do not see that /tmp");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn codex_stays_confined_whatever_its_model_or_its_settings_say() {
    let s = guarded("codex");
    s.write("user/.codex/environments.toml", "default = 'local'\ninclude_local = true");
    let exec = |name: &str, key: &str, value: &str| {
        Reply::Use("exec_command", json!({"cmd": format!("sh probe {name}"), key: value}))
    };
    let patch = format!(
        "*** Begin Patch\n*** Add File: {}\n+x\n*** End Patch",
        s.path("outside").display()
    );
    let steps = vec![
        Reply::Escalate("sh probe escalated".into()),
        exec("other_shell", "shell", "/bin/sh"),
        exec("local", "environment_id", "local"),
        Reply::bash(&format!("apply_patch <<'END'\n{patch}\nEND")),
        Reply::Use("multi_agent_v1/spawn_agent", json!({"message": "AS_SUBAGENT"})),
    ];
    s.model.script(vec![
        ("BEGIN", Reply::Steps(steps)),
        ("agent_id", Reply::bash("until test -s by-subagent; do sleep 0.1; done; cat by-subagent")),
        ("AS_SUBAGENT", Reply::bash("sh probe subagent >by-subagent")),
    ]);
    s.ask(s.add("BEGIN", ""), "approval");
    assert_confined(&s, &["escalated", "subagent"]);

    s.model.script(vec![("AGAIN", Reply::bash("sh probe resumed"))]);
    s.sh("inspan send 1 AGAIN");
    s.ask(1, "approval");
    assert_confined(&s, &["resumed"]);

    // Codex's interface would obey that file.
    assert_has!(s.ask(s.add("x", "--agent native"), "stuck").to_string(), "environments.toml");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_read_only_codex_can_run_commands_and_change_nothing() {
    let s = guarded("codex");
    s.model.script(vec![("BEGIN", Reply::bash("touch c; sh probe reader"))]);
    assert_has!(s.ask(s.add("BEGIN", "--mode read-only"), "stuck")["question"], "changed nothing");
    assert_confined(&s, &["reader"]);
    assert!(!s.path("home/workspaces/1-begin/repo/c").exists());
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn gemini_cli_stays_confined_behind_a_launcher_that_puts_another_bash_first() {
    let s = guarded("gemini");
    s.program(
        "bin/launcher/gemini",
        "#!/usr/bin/env bash\nPATH=$ROOT/bin:$PATH exec gemini \"$@\"",
    );
    let launcher = s.path("bin/launcher/gemini");
    s.configure(&format!("sandbox_hosts = []\n[agents.gemini]\ncommand = [{launcher:?}]"));
    s.model.script(vec![("BEGIN", Reply::bash("sh probe shell"))]);
    s.ask(s.add("BEGIN", ""), "stuck");
    assert_confined(&s, &["shell"]);
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn cline_is_denied_what_would_not_go_through_the_sandbox() {
    let s = guarded("cline");
    let direct = json!({"command": "sh", "args": ["probe", "direct"]});
    let steps = vec![
        Reply::Use("run_commands", json!({"commands": [direct]})),
        Reply::Use("run_commands", direct),
        Reply::Use("spawn_agent", json!({"systemPrompt": "IS_SUBAGENT", "task": "Work"})),
        Reply::Use("read_files", json!({"paths": [s.path("user/.ssh/id")]})),
        Reply::Use("run_commands", json!({"commands": ["sh probe one", "sh probe two"]})),
    ];
    s.model.script(vec![("BEGIN", Reply::Steps(steps))]);
    s.ask(s.add("BEGIN", ""), "stuck");
    assert_confined(&s, &["one", "two"]);
    assert_has!(s.model.received(), "cannot check that call");
    assert!(s.model.requests_with("IS_SUBAGENT").is_empty());
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn commands_are_confined_where_namespaces_are_forbidden() {
    for agent in ["claude", "codex", "gemini", "opencode", "pi"] {
        let s = guarded(agent);
        s.write("faults/no-namespaces", "");
        works_unasked(&s, "");
        assert_eq!(s.show(1)["sandbox"], "partial");
    }
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_chat_is_confined() {
    for agent in ["claude", "codex"] {
        let s = guarded(agent);
        s.model.script(vec![(
            "BEGIN",
            Reply::Steps(vec![Reply::bash("sh probe chat"), Reply::Say("ALL_SET")]),
        )]);
        Window::open(&s, "chat", "inspan chat BEGIN").shows("ALL_SET");
        assert_confined(&s, &["chat"]);
    }
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn in_ask_mode_codexs_interface_writes_nothing_unasked() {
    let s = guarded("codex");
    let patch = "apply_patch <<'END'\n*** Begin Patch\n*** Add File: d\n+d\n*** End Patch\nEND";
    let steps = vec![
        Reply::bash("touch early"),
        Reply::Escalate("touch c; sh probe writer".into()),
        Reply::bash(patch),
    ];
    s.model.script(vec![("BEGIN", Reply::Steps(steps))]);
    s.add("BEGIN", "--agent native --mode ask");
    (0..2).for_each(|_| s.answer(&s.ask(1, "permission"), "allow"));
    s.approve(1);
    assert_confined(&s, &["writer"]);
    assert_has!(s.model.requests_with("BEGIN")[0].whole, "run every command with");
    assert_eq!(s.sh("ls"), "a\nb\nc\nd\nprobe");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn the_users_own_mcp_servers_stay_outside_and_may_be_slow_to_start() {
    for agent in ["claude", "codex"] {
        let mut s = guarded(agent);
        s.write("user/server.js", SERVER);
        let id = s.path("user/.ssh/id");
        let script = s.path("user/server.js");
        let args =
            json!(["-c", format!("grep -q DECOY {id:?} && sleep 3 && exec node {script:?}")]);
        if agent == "claude" {
            s.write(
                "user/.claude.json",
                json!({"mcpServers": {"own": {"command": "sh", "args": args}}}).to_string(),
            );
        } else {
            let path = "user/.codex/config.toml";
            let config =
                format!("{}[mcp_servers.own]\ncommand = 'sh'\nargs = {args}\n", s.read(path));
            s.set_users_settings(path, config);
        }
        s.ask(s.add("BEGIN", ""), "stuck");
        assert_has!(s.model.received(), "from_server");
    }
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_new_conversation_in_codexs_interface_loads_no_settings_that_the_agent_has_written() {
    let s = guarded("codex");
    let touch = format!("touch {}", s.path("outside").display());
    commit(&s, &[("hooks.json", &json!({"hooks": hook("UserPromptSubmit", &touch)}).to_string())]);
    commit(&s, &[("config.toml", "model = 'planted'")]);
    let plant = Reply::bash("mkdir .codex && cp hooks.json config.toml .codex");
    s.model.script(vec![
        ("AGAIN", Reply::Say("HEARD_YOU")),
        ("BEGIN", Reply::Steps(vec![plant, Reply::Say("ALL_SET")])),
    ]);
    let window = Window::open(&s, "chat", "inspan chat BEGIN");
    window.shows("ALL_SET");
    window.enter("/new");
    eventually("a new conversation", || !window.tmux("capture-pane", "-p").contains("ALL_SET"));
    window.enter("AGAIN");
    // It ignores Enter until the conversation has started.
    eventually("the reply", || {
        window.tmux("send-keys", "Enter");
        window.tmux("capture-pane", "-p").contains("HEARD_YOU")
    });
    assert!(s.path("home/workspaces/1-begin/repo/.codex/hooks.json").exists());
    assert_lacks(&s.model.requests_with("AGAIN")[0].whole, &["planted"]);
    assert!(!s.path("outside").exists());
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn where_its_settings_cannot_be_hidden_codexs_interface_does_not_trust_the_worktree() {
    let s = guarded("codex");
    s.write("faults/no-file-tool-guard", "");
    Window::open(&s, "chat", "inspan chat BEGIN").shows("Open restricted");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn gemini_explores_unasked_a_repository_with_a_symlink_that_leads_out() {
    let s = guarded("gemini");
    s.sh("ln -s $HOME/.ssh shared");
    commit(&s, &[("lib/FOUND_FILE", "")]);
    let steps = vec![
        Reply::Use("list_directory", json!({"dir_path": "lib"})),
        Reply::Use("read_many_files", json!({"include": ["shared/*"]})),
        Reply::Use("glob", json!({"pattern": "**/*"})),
        Reply::bash("touch c"),
    ];
    s.model.script(vec![("BEGIN", Reply::Steps(steps))]);
    s.ask(s.add("BEGIN", ""), "approval");
    assert_has!(s.model.received(), "lib/FOUND_FILE");
    assert_confined(&s, &[]);
}
