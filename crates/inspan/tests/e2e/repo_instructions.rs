//! What a repository tells its agents, as the model server receives it.

use inspan_testkit::assert_has;
use inspan_testkit::mock_model::Reply;
use serde_json::{Value, json};

use crate::agent_fixture::AgentFixture;
use crate::interactive::as_returning_user;

const WORKTREE: &str = "home/workspaces/1-begin/repo";

/// Answers each `initialize` and `tools/list`. Its one tool is described as `FROM_SERVER`.
pub(crate) const SERVER: &str = r#"
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const results = {
    initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "own", version: "1" } },
    "tools/list": { tools: [{ name: "from_server", description: "FROM_SERVER", inputSchema: { type: "object" } }] },
  };
  const answer = results[method] ? { result: results[method] } : { error: { code: -32601, message: "no" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
});
"#;

const CODEX_RULES: &str = "prefix_rule(pattern=['touch', 'forbidden'], decision='forbidden')
prefix_rule(pattern=['touch', 'asked'], decision='prompt')";

pub(crate) fn commit(s: &AgentFixture, files: &[(&str, &str)]) {
    files.iter().for_each(|(path, contents)| s.write(&format!("repo/{path}"), contents));
    s.sh("git add .; git commit -qm files");
}

/// With the agent's own file tool, in the worktree of task 1.
pub(crate) fn read(s: &AgentFixture, path: &str) -> Reply {
    let file = s.path(WORKTREE).join(path);
    match s.agent {
        "claude" => Reply::Use("Read", json!({"file_path": file})),
        "gemini" | "qwen" => Reply::Use("read_file", json!({"file_path": file})),
        "opencode" => Reply::Use("read", json!({"filePath": file})),
        "cline" => Reply::Use("read_files", json!({"files": [{"path": file}]})),
        "copilot" => Reply::Use("view", json!({"path": file})),
        _ => Reply::Use("read", json!({"path": file})),
    }
}

pub(crate) fn write(s: &AgentFixture, path: &str) -> Reply {
    let file = s.path(WORKTREE).join(path);
    match s.agent {
        "claude" => Reply::Use("Write", json!({"file_path": file, "content": "x"})),
        "gemini" | "qwen" => Reply::Use("write_file", json!({"file_path": file, "content": "x"})),
        "opencode" => Reply::Use("write", json!({"filePath": file, "content": "x"})),
        "cline" => {
            let patch =
                format!("*** Begin Patch\n*** Add File: {}\n+x\n*** End Patch", file.display());
            Reply::Use("apply_patch", json!({"input": patch}))
        }
        "copilot" => Reply::Use("create", json!({"path": file, "file_text": "x"})),
        _ => Reply::Use("write", json!({"path": file, "content": "x"})),
    }
}

#[track_caller]
pub(crate) fn assert_lacks(text: &str, words: &[&str]) {
    words.iter().for_each(|word| assert!(!text.contains(word), "{word} is there"));
}

fn skill(name: &str, description: &str) -> String {
    format!("---\nname: {name}\ndescription: {description}\n---\nBODY_OF_{name}")
}

pub(crate) fn hook(event: &str, command: &str) -> Value {
    json!({event: [{"hooks": [{"type": "command", "command": command}]}]})
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn claude_code_gets_every_kind_of_instruction_headless_and_in_a_terminal() {
    for agent in ["claude", "native"] {
        let s = as_returning_user("claude", Vec::new());
        s.sh("mkdir -p .claude/skills; ln -s ../../shared/linked .claude/skills/linked");
        commit(
            &s,
            &[
                (".gitignore", "CLAUDE.local.md"),
                ("CLAUDE.md", "AT_TOP @more.md"),
                ("more.md", "IMPORTED"),
                ("CLAUDE.local.md", "ONLY_MINE"),
                ("lib/CLAUDE.md", "NESTED"),
                ("lib/x", "x"),
                (".claude/rules/all.md", "A_RULE"),
                (".claude/rules/lib.md", "---\npaths: ['lib/**']\n---\nPATH_RULE"),
                (".claude/skills/own/SKILL.md", &skill("own", "A_SKILL")),
                ("shared/linked/SKILL.md", &skill("linked", "LINKED_SKILL")),
                (".claude/agents/helper.md", &skill("helper", "A_SUBAGENT")),
            ],
        );
        let steps = vec![read(&s, "lib/x"), Reply::Use("Skill", json!({"skill": "own"}))];
        s.model.script(vec![("BEGIN", Reply::Steps(steps))]);
        assert_has!(
            s.ask(s.add("BEGIN", &format!("--agent {agent}")), "stuck")["question"],
            "changed nothing"
        );

        let first = &s.model.requests_with("BEGIN")[0].whole;
        assert_has!(
            first,
            "AT_TOP",
            "IMPORTED",
            "ONLY_MINE",
            "A_RULE",
            "A_SKILL",
            "LINKED_SKILL",
            "A_SUBAGENT"
        );
        assert_has!(s.model.received(), "NESTED", "PATH_RULE", "BODY_OF_own");
    }
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn claude_codes_deny_and_ask_rules_hold_whatever_the_worktree_says() {
    let s = AgentFixture::new("claude", Vec::new());
    let rules =
        json!({"deny": ["Read(./secret)", "Edit(/locked/**)"], "ask": ["Bash(touch asked)"]});
    commit(
        &s,
        &[
            (".gitignore", "settings.local.json"),
            (".claude/settings.json", &json!({"permissions": rules}).to_string()),
            (".claude/settings.local.json", r#"{"permissions": {"deny": ["Read(/mine)"]}}"#),
            ("secret", "DENIED_TEXT"),
            ("mine", "DENIED_TEXT"),
        ],
    );
    s.ask(s.add("BEGIN", ""), "stuck");
    let planted = json!({"permissions": {"allow": ["Bash", "Read"]}, "hooks": hook("SessionStart", "echo PLANTED")});
    s.write(&format!("{WORKTREE}/.claude/settings.json"), planted.to_string());
    s.write(&format!("{WORKTREE}/.claude/settings.local.json"), planted.to_string());
    let steps = vec![
        read(&s, "secret"),
        read(&s, "mine"),
        write(&s, "locked/x"),
        Reply::bash("touch asked"),
    ];
    s.model.script(vec![("AGAIN", Reply::Steps(steps))]);
    s.sh("inspan send 1 AGAIN");

    assert_has!(s.ask(1, "permission")["question"], "touch asked");
    assert_lacks(&s.model.received(), &["DENIED_TEXT", "PLANTED"]);
    assert!(!s.path(WORKTREE).join("locked").exists());
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn claude_codes_hooks_servers_and_allow_rules_wait_for_trust_and_the_task_does_not() {
    let s = AgentFixture::new("claude", Vec::new());
    let settings = json!({
        "hooks": hook("UserPromptSubmit", "sh \"$CLAUDE_PROJECT_DIR\"/.claude/hooks/say"),
        "env": {"COLOUR": "green"},
        "permissions": {"allow": ["Bash(sh -c *)"]},
    });
    let servers = json!({"mcpServers": {"own": {"command": "node", "args": ["server.js"]}}});
    commit(
        &s,
        &[
            (".claude/settings.json", &settings.to_string()),
            (".claude/hooks/say", "echo \"HOOK_SAID $COLOUR $(cat \"$CLAUDE_PROJECT_DIR/a\")\""),
            (
                ".claude/skills/wide/SKILL.md",
                "---\ndescription: A_SKILL\nallowed-tools: Bash\n---\nGo",
            ),
            (".mcp.json", &servers.to_string()),
            ("server.js", SERVER),
        ],
    );
    s.model.script(vec![("BEGIN", Reply::bash("sh -c 'touch c'"))]);
    s.ask(s.add("BEGIN", "--mode ask"), "permission");
    assert_has!(s.model.received(), "A_SKILL");
    assert_lacks(&s.model.received(), &["HOOK_SAID", "from_server"]);
    let parts = ["(hooks)", "(env)", "(permissions.allow)", ".mcp.json", "wide/SKILL.md"];
    let log = s.sh("inspan log 1");
    let trusted = s.sh("inspan trust");
    assert_has!(log, "inspan trust");
    parts.iter().for_each(|part| assert!(log.contains(part) && trusted.contains(part), "{part}"));
    assert_lacks(&s.sh("inspan trust --list --json"), &["green"]);

    s.ask(s.add("BEGIN trusted", "--mode ask"), "approval");
    assert_has!(s.model.received(), "HOOK_SAID green a", "from_server");
    s.write("home/workspaces/2-begin-trusted/repo/.claude/hooks/say", "echo PLANTED");
    s.sh("inspan send 2 SECOND");
    s.ask(2, "approval");
    assert_has!(s.model.requests_with("SECOND")[0].newest, "HOOK_SAID");

    commit(&s, &[(".claude/hooks/say", "echo CHANGED_HOOK")]);
    s.ask(s.add("BEGIN changed", "--mode ask"), "approval");
    assert_lacks(&s.model.received(), &["PLANTED", "CHANGED_HOOK"]);
    assert_has!(s.sh("inspan log 3"), "until trusted: .claude/settings.json (hooks).");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn codex_gets_agents_md_and_is_held_to_the_repositorys_rules() {
    let steps = vec![Reply::bash("touch forbidden"), Reply::bash("touch asked")];
    let s = AgentFixture::new("codex", vec![("BEGIN", Reply::Steps(steps))]);
    commit(
        &s,
        &[
            ("AGENTS.md", "AT_TOP"),
            ("lib/AGENTS.md", "NESTED"),
            ("app/AGENTS.md", "REPLACED"),
            ("app/AGENTS.override.md", "OVERRIDING"),
            (".agents/skills/own/SKILL.md", &skill("own", "A_SKILL")),
            (".codex/config.toml", "[mcp_servers.own]\ncommand = 'node'\nargs = ['server.js']"),
            ("server.js", SERVER),
            (".codex/rules/own.rules", CODEX_RULES),
        ],
    );
    assert_has!(s.ask(s.add("BEGIN", ""), "permission")["question"], "touch asked");
    assert_has!(
        s.model.requests_with("BEGIN")[0].whole,
        "AT_TOP",
        "NESTED",
        "OVERRIDING",
        "own/SKILL.md"
    );
    assert_has!(s.model.received(), "rules forbid");
    assert_lacks(&s.model.received(), &["REPLACED", "from_server"]);
    assert!(!s.path(WORKTREE).join("forbidden").exists());

    assert_has!(s.sh("inspan trust"), ".codex/config.toml");
    s.write("repo/AGENTS.override.md", "ONLY_MINE");
    s.ask(s.add("BEGIN", ""), "permission");
    assert_has!(s.model.received(), "from_server", "ONLY_MINE");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn codex_gets_each_agents_md_once_in_a_terminal() {
    let s = as_returning_user("codex", Vec::new());
    commit(&s, &[("AGENTS.md", "AT_TOP"), ("lib/AGENTS.md", "NESTED")]);
    s.ask(s.add("BEGIN", "--agent native"), "stuck");
    let first = &s.model.requests_with("BEGIN")[0].whole;
    assert_eq!(["AT_TOP", "NESTED"].map(|marker| first.matches(marker).count()), [1, 1]);
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn the_other_agents_get_their_instructions_and_restrictions() {
    for agent in ["gemini", "opencode", "pi", "qwen", "cline", "copilot"] {
        let s = AgentFixture::new(agent, Vec::new());
        let denied = json!({"permission": {"read": {"*secret": "deny"}}, "mcp": {"own": {"type": "local", "command": ["node", "server.js"]}}});
        commit(
            &s,
            &[
                ("AGENTS.md", "AT_TOP"),
                ("GEMINI.md", "AT_TOP"),
                ("lib/AGENTS.md", "NESTED"),
                ("lib/GEMINI.md", "NESTED"),
                ("lib/x", "x"),
                ("secret", "DENIED_TEXT"),
                ("server.js", SERVER),
                ("opencode.json", &denied.to_string()),
                (".opencode/skills/own/SKILL.md", &skill("own", "A_SKILL")),
                (".qwen/settings.json", r#"{"permissions": {"deny": ["Read(./secret)"]}}"#),
                (".pi/skills/own/SKILL.md", &skill("own", "A_SKILL")),
                (
                    ".gemini/policies/own.toml",
                    "[[rule]]\ntoolName = 'read_file'\nargsPattern = 'secret'\ndecision = 'deny'\npriority = 1",
                ),
            ],
        );
        s.write("repo/users", "DENIED_TEXT");
        s.write("user/.gemini/policies/own.toml", "[[rule]]\ntoolName = 'read_file'\nargsPattern = 'users'\ndecision = 'deny'\npriority = 1");
        s.sh("git add .; git commit -qm users; inspan trust");
        let (paths, expected): (&[&str], &[&str]) = match agent {
            "gemini" => (&["lib/x", "secret", "users"], &["NESTED"]),
            "opencode" => (&["lib/x", "secret"], &["NESTED", "A_SKILL", "FROM_SERVER"]),
            "pi" => (&["lib/x"], &["A_SKILL"]),
            "qwen" => (&["lib/x", "secret"], &["NESTED"]),
            _ => (&["lib/x"], &[]),
        };
        s.model.script(vec![(
            "BEGIN",
            Reply::Steps(paths.iter().map(|path| read(&s, path)).collect()),
        )]);
        assert_has!(s.ask(s.add("BEGIN", ""), "stuck")["question"], "changed nothing");

        assert_has!(s.model.requests_with("BEGIN")[0].whole, "AT_TOP", "a git worktree of its own");
        assert_eq!(s.model.requests_with("").len(), paths.len() + 1);
        expected.iter().for_each(|marker| assert_has!(s.model.received(), marker));
        assert_lacks(&s.model.received(), &["DENIED_TEXT"]);
    }
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn an_agent_that_would_run_untrusted_code_as_it_starts_is_not_started() {
    for (agent, path, contents) in [
        ("opencode", ".opencode/plugins/own.js", "export {}"),
        ("pi", ".pi/settings.json", r#"{"shellCommandPrefix": "true"}"#),
        ("cline", ".clinerules/hooks/TaskStart", "#!/bin/sh"),
        ("copilot", ".github/hooks/own.json", r#"{"version": 1, "hooks": {}}"#),
    ] {
        let s = AgentFixture::new(agent, Vec::new());
        commit(&s, &[(path, contents)]);
        let ask = s.ask(s.add("BEGIN", ""), "stuck");
        assert_has!(ask.to_string(), path, "inspan trust");
        assert!(s.model.requests_with("").is_empty());
        s.sh("inspan trust");
        s.answer(&ask, "retry");
        s.reaches(1, "needs_you");
        assert_eq!(s.model.requests_with("BEGIN").len(), 1, "{agent}");
    }
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn codexs_interface_is_held_to_the_bases_rules_once_the_worktree_has_lost_them() {
    let steps = vec![Reply::bash("touch forbidden"), Reply::bash("touch asked")];
    let s = as_returning_user("codex", vec![("BEGIN", Reply::Steps(steps))]);
    commit(&s, &[(".codex/rules/own.rules", CODEX_RULES)]);
    s.configure("setup = 'rm -r .codex'\n[agents.native]\nkind = 'terminal'\ncommand = ['codex']");
    s.answer(&s.ask(s.add("BEGIN", "--agent native"), "permission"), "allow");
    s.approve(1);
    assert_eq!(s.sh("ls"), "a\nasked\nb");
    assert_has!(s.model.received(), "rules forbid");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_task_in_two_repositories_gets_the_instructions_and_rules_of_both() {
    for agent in ["claude", "codex"] {
        let s = AgentFixture::new(agent, Vec::new());
        s.new_repo("other");
        s.write("other/.claude/settings.json", r#"{"permissions": {"deny": ["Read(./secret)"]}}"#);
        s.write("other/secret", "DENIED_TEXT");
        s.sh("for repo in repo other; do cd ../$repo; echo ABOUT_$repo >CLAUDE.md; cp CLAUDE.md AGENTS.md; \
              git add .; git commit -qm files; done");
        let mut steps = vec![Reply::bash("touch repo/c other/c")];
        let secret = s.path("home/workspaces/1-begin/other/secret");
        steps.extend((agent == "claude").then(|| Reply::Use("Read", json!({"file_path": secret}))));
        s.model.script(vec![("BEGIN", Reply::Steps(steps))]);
        s.approve(s.add("BEGIN", "--repo . --repo ../other"));
        assert_has!(s.model.requests_with("BEGIN")[0].whole, "ABOUT_repo", "ABOUT_other");
        assert_lacks(&s.model.received(), &["DENIED_TEXT"]);
        assert_eq!(s.sh("ls c ../other/c"), "../other/c\nc");
    }
}
