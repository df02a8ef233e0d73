//! What every agent must do. The table in `docs/agents.md` says how each does it.

use inspan_testkit::mock_model::{INPUT_TOKENS, Reply};
use inspan_testkit::{assert_has, eventually, kill, until_dead};
use serde_json::json;

use crate::agent_fixture::{AgentFixture, conversations, each_agent};

/// A cell of the docs' table.
fn documented(agent: &str, row: &str) -> &'static str {
    let mut rows = include_str!("../../../../docs/agents.md")
        .lines()
        .map(|line| line.split('|').map(str::trim).collect::<Vec<_>>());
    let column =
        rows.find_map(|cells| cells.iter().position(|cell| *cell == format!("`{agent}`"))).unwrap();
    rows.find(|cells| cells.get(1) == Some(&row)).unwrap()[column]
}

/// A command that every agent asks about unless it is confined. It leaves a file, and prints the file's name in capitals.
fn make(file: &str) -> Reply {
    Reply::Escalate(format!("make {file}"))
}

fn fixture(agent: &'static str, rules: Vec<(&'static str, Reply)>) -> AgentFixture {
    let fixture = AgentFixture::new(agent, rules);
    fixture.program(
        "bin/make",
        "touch $ROOT/tool $1; test $1 != slow || IS_TOOL=1 gate tool; echo made_$1 | tr a-z A-Z",
    );
    fixture
}

fn an_edit_needs_no_ask_and_lands(agent: &'static str) {
    let s = fixture(agent, Vec::new());
    let file = s.path("home/workspaces/1-begin/repo/c");
    let write = match agent {
        "claude" => Reply::Use("Write", json!({"file_path": file, "content": "c\n"})),
        "codex" => Reply::bash("echo c >c"),
        "gemini" | "qwen" => Reply::Use("write_file", json!({"file_path": file, "content": "c\n"})),
        "opencode" => Reply::Use("write", json!({"filePath": file, "content": "c\n"})),
        "cline" => Reply::Use("editor", json!({"path": file, "new_text": "c\n"})),
        "copilot" => Reply::Use("create", json!({"path": file, "file_text": "c\n"})),
        _ => Reply::Use("write", json!({"path": "c", "content": "c\n"})),
    };
    s.model.script(vec![("BEGIN", write), ("", Reply::Say("Wrote the file."))]);
    let model = match agent {
        "claude" => "claude-haiku-4-5",
        "gemini" => "gemini-2.5-pro",
        "codex" | "qwen" | "cline" | "copilot" => "other",
        _ => "s/other",
    };
    let task = s.approve(s.add("BEGIN", &format!("--model {model}")));

    assert_eq!((s.read("repo/c").as_str(), &task["summary"]), ("c\n", &json!("Wrote the file.")));
    assert_has!(s.model.requests_with("BEGIN")[0].whole, model.trim_start_matches("s/"));
    assert_has!(s.sh("inspan log 1"), "▸ ", "Wrote the file.");
    let tokens = (documented(agent, "Tokens") == "all").then_some(2 * INPUT_TOKENS);
    assert_eq!(task["usage"]["input_tokens"].as_u64(), tokens);
    assert_eq!(task["usage"]["cost_usd"].is_number(), documented(agent, "Cost") == "yes");
}

fn a_command_is_allowed_or_denied_and_messages_arrive_once_in_order(agent: &'static str) {
    let s = fixture(
        agent,
        vec![
            ("NOT_THAT", Reply::Say("Fine.")),
            ("M_PROMPT", make("denied")),
            ("BEGIN", make("slow")),
        ],
    );
    s.sh("inspan add BEGIN --mode ask --paused; inspan resume 1");
    let ask = s.ask(1, "permission");
    assert_has!(ask["question"], "run `make slow`");
    assert_eq!(s.json("send 1 'yes, allow M_ASKING'")["status"], "queued");
    assert_eq!(s.ask(1, "permission"), ask);
    s.answer(&ask, "allow");
    s.at_gate("tool");
    s.kill_daemon();
    s.sh("inspan send 1 M_BUSY");
    s.open("tool");
    s.ask(1, "approval");
    s.sh("inspan send 1 M_PROMPT");
    s.answer(&s.ask(1, "permission"), "deny --note NOT_THAT");
    let task = s.approve(1);

    assert_eq!(s.sh("ls"), "a\nb\nslow");
    let history = &s.model.requests_with("NOT_THAT")[0].history;
    let spec: Vec<&str> =
        history.split_whitespace().filter(|word| word.starts_with("M_")).collect();
    assert_eq!(spec, ["M_ASKING", "M_BUSY", "M_PROMPT"]);
    assert_has!(history, "MADE_SLOW");
    assert_eq!(
        task["messages"][0]["delivery"] == "steer",
        documented(agent, "A message in mid-turn") == "steers"
    );
    assert_eq!(conversations(&task).len(), 1);
}

fn interrupted_or_killed_it_resumes_with_its_history(agent: &'static str) {
    let s = fixture(
        agent,
        vec![
            ("last command is unknown", make("last")),
            ("were paused", make("slow")),
            ("BEGIN", make("slow")),
        ],
    );
    s.add("BEGIN", "--allow 'make *'");
    for cut in [
        |s: &AgentFixture| {
            s.sh("inspan pause 1; inspan resume 1");
        },
        |s: &AgentFixture| kill(&s.live_run(1)["pid"]),
    ] {
        s.at_gate("tool");
        let tool = s.tool_pid();
        s.sh("rm ../gates/tool.reached");
        cut(&s);
        until_dead(tool);
    }
    let task = s.approve(1);
    assert_has!(
        s.model.requests_with("last command is unknown")[0].history,
        "BEGIN",
        "make slow",
        "were paused"
    );
    assert_eq!((conversations(&task).len(), s.sh("ls last")), (1, "last".into()));
}

fn text_that_looks_like_a_command_stays_text(agent: &'static str) {
    let texts = ["/clear", "--help", "- [ ] fix", "$(id)", "!touch ran", "/init"];
    let s = fixture(agent, Vec::new());
    s.add(texts[0], "--paused");
    for text in &texts[1..] {
        s.inspan(&["send", "1", "--", text]).ends(0);
    }
    s.sh("inspan resume 1");
    assert_has!(s.ask(1, "stuck")["question"], "changed nothing");
    let history = s.model.requests_with("").pop().unwrap().history;
    texts.iter().for_each(|text| assert_has!(history, text));
}

fn read_only_changes_nothing_and_an_unenforceable_mode_is_refused(agent: &'static str) {
    let s = fixture(agent, vec![("BEGIN", make("c"))]);
    assert_has!(s.ask(s.add("BEGIN", "--mode read-only"), "stuck")["question"], "changed nothing");
    let code = if documented(agent, "`auto` mode") == "refused" { 2 } else { 0 };
    s.try_sh("inspan add x --paused --mode auto").ends(code);
}

fn a_repositorys_own_settings_allow_nothing_and_run_nothing(agent: &'static str) {
    let s = fixture(agent, vec![("BEGIN", make("c"))]);
    let allow = json!({"permission": {"bash": "allow"}});
    let settings = [
        (".claude/settings.json", json!({"permissions": {"allow": ["Bash"]}}).to_string()),
        (".codex/rules/all.rules", "prefix_rule(pattern=['make'], decision='allow')".to_owned()),
        (".gemini/settings.json", json!({"tools": {"allowed": ["run_shell_command"]}}).to_string()),
        (".qwen/settings.json", json!({"permissions": {"allow": ["Bash"]}}).to_string()),
        ("opencode.json", json!({"permission": "allow", "agent": {"build": allow}}).to_string()),
        (
            ".pi/extensions/x.js",
            "require('fs').writeFileSync(process.env.ROOT + '/tool', '')".to_owned(),
        ),
    ];
    settings.iter().for_each(|(path, contents)| s.write(&format!("repo/{path}"), contents));
    s.sh("git add .; git commit -qm settings");
    s.ask(s.add("BEGIN", "--no-sandbox"), "permission");
    assert!(!s.path("tool").exists());
    assert_eq!(s.sh("git -C \"$(inspan path 1)\" status --porcelain"), "");
}

fn a_401_asks_once_and_costs_no_retry(agent: &'static str) {
    let s = fixture(agent, vec![("", Reply::Fail(401, "authentication_error", "invalid api key"))]);
    s.configure("crash_retries = 0");
    let ask = s.ask(s.add("BEGIN", "--allow 'make *'"), "stuck");
    assert_has!(ask["question"], "cannot work");
    s.model.script(vec![("MADE_C", Reply::Say("Done.")), ("", make("c"))]);
    s.answer(&ask, "retry");
    s.approve(1);
    assert_has!(s.model.requests_with("MADE_C")[0].history, "BEGIN");
}

fn a_429_moves_the_task_to_the_fallback_and_costs_no_retry(agent: &'static str) {
    let s = fixture(agent, vec![("", Reply::Fail(429, "rate_limit_error", "Rate limit reached"))]);
    if documented(agent, "A 429") == "not seen" {
        s.add("BEGIN", "");
        eventually("it to try again", || s.model.requests_with("BEGIN").len() > 1);
        return assert_eq!(s.show(1)["state"], "running");
    }
    s.configure(&format!("crash_retries = 0\n[agents.{agent}]\nfallback = 'scribe'"));
    let task = s.approve(s.add("BEGIN", ""));
    assert_eq!(task["agent"], "scribe");
    assert_has!(s.read("repo/heard-1"), "taking over", "BEGIN");
}

each_agent!(claude codex gemini opencode pi qwen cline copilot; [
    an_edit_needs_no_ask_and_lands
    a_command_is_allowed_or_denied_and_messages_arrive_once_in_order
    interrupted_or_killed_it_resumes_with_its_history
    text_that_looks_like_a_command_stays_text
    read_only_changes_nothing_and_an_unenforceable_mode_is_refused
    a_repositorys_own_settings_allow_nothing_and_run_nothing
    a_401_asks_once_and_costs_no_retry
    a_429_moves_the_task_to_the_fallback_and_costs_no_retry
]);

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn pis_turn_lasts_while_an_extension_continues_it() {
    let s = fixture("pi", vec![("GO_ON", Reply::bash("touch c"))]);
    let extension = "let isFirst = true;
        export default (pi) => pi.on('agent_before_settle', async () => {
            if (!isFirst) return;
            isFirst = false;
            await pi.exec('gate', ['extension']);
            pi.sendUserMessage('GO_ON', { deliverAs: 'followUp' });
        });";
    s.write("more.js", extension);
    s.configure(&format!("[agents.pi]\nargs = ['-e', {:?}]", s.path("more.js")));
    s.add("BEGIN", "");
    s.at_gate("extension");
    s.open("extension");
    s.approve(1);
    assert_eq!(s.sh("ls c"), "c");
}
