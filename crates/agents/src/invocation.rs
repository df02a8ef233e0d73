//! The command line and variables that each agent is started with. Nothing is written to an
//! agent's own settings, and a resumed conversation keeps no flags, so all are given every time.

use std::path::Path;

use inspan_core::{Agent, AgentKind, MCP_SERVER, Mode, Program};
use inspan_protocol::host::{Driver, Launch, McpServer, Session};
use serde_json::{Value, json};

use crate::codex;
use crate::json::items;
use crate::letters::{as_text, joined};

/// What is added to the system prompt of an agent that works by itself.
pub(crate) fn briefing(mode: Mode) -> &'static str {
    match mode {
        Mode::ReadOnly => {
            "You work on one task, in a git worktree that you may read and must not change. Only \
             your last message is kept, so put your whole answer in it."
        }
        _ => {
            "You work on one task, in a git worktree of its own. When your turn ends, what you have \
             changed is committed, checked and shown to a person. Stay on this branch and do not \
             push. End with a short summary of what you did."
        }
    }
}

/// The host sets the variable. A shell reads this, so no path is spliced into it.
const HOOK: &str = "\"$INSPAN_RUN_PROGRAM\" hook";
const HOOKS: [&str; 7] = [
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "Stop",
    "Interrupt",
];
/// A permission hook waits for a person.
const HOOK_SECONDS: u32 = 7 * 86_400;
/// Linux refuses one argument of 128 KiB.
const ARGUMENT_BYTES: usize = 100 << 10;
/// In the arguments of a terminal agent that inspan does not know.
const PLACEHOLDER: &str = "{prompt}";

pub struct Invocation<'a> {
    pub agent: &'a Agent,
    pub session: Session,
    pub effort: Option<&'a str>,
    /// In the agent's own interface, for a person.
    pub by_person: bool,
    pub repos: Vec<&'a Path>,
    /// Whether a worktree has a `.codex` directory.
    pub has_codex_config: bool,
    /// Whether a worktree has a `.gemini` directory or a `.env`.
    pub has_gemini_config: bool,
    pub worktrees: Vec<&'a Path>,
    pub attachments: Option<&'a Path>,
    /// Where the launch's files will be.
    pub run_dir: &'a Path,
}

impl Invocation<'_> {
    /// `launch` has the profile's command and the task's environment and messages.
    pub fn apply(self, launch: &mut Launch) {
        let in_terminal = self.by_person || self.agent.kind == AgentKind::Terminal;
        match self.agent.program {
            Some(Program::Claude) => self.claude(launch, in_terminal),
            Some(Program::Codex) => self.codex(launch, in_terminal),
            Some(Program::Gemini) => self.gemini(launch),
            Some(Program::OpenCode) => self.opencode(launch),
            Some(Program::Pi) => self.pi(launch),
            None => {}
        }
        let has_prompt = launch.argv.iter().any(|word| word == PLACEHOLDER);
        if in_terminal
            && (has_prompt || self.agent.program.is_some())
            && !launch.messages.is_empty()
        {
            let prompt = self.prompt(launch);
            match launch.argv.iter_mut().find(|word| *word == PLACEHOLDER) {
                Some(placeholder) => *placeholder = prompt,
                None => launch.argv.extend(["--".to_owned(), as_text(&prompt)]),
            }
        }
        let Self { mut session, by_person, .. } = self;
        launch.driver = match (self.agent.kind, self.agent.program) {
            (_, Some(_)) if in_terminal => Driver::Hooked { session, by_person },
            (AgentKind::Terminal, _) => Driver::Typed { has_prompt },
            (AgentKind::Command, _) => Driver::Command,
            (AgentKind::Claude, _) => Driver::Claude(session),
            (AgentKind::Codex, _) => Driver::Codex(session),
            (AgentKind::Pi, _) => Driver::Pi(session),
            (AgentKind::Acp, program) => {
                // A known one has been told by other means.
                session.model.take_if(|_| program.is_some());
                Driver::Acp(session)
            }
        };
    }

    /// The messages as one argument: typing them in could answer a dialog.
    fn prompt(&self, launch: &mut Launch) -> String {
        let prompt = joined(&launch.messages);
        if prompt.len() <= ARGUMENT_BYTES && !prompt.contains('\0') {
            return prompt;
        }
        launch.files.push(("message.md".to_owned(), prompt));
        format!(
            "Your message is in {}. Read it, and do as it says.",
            self.run_dir.join("message.md").display()
        )
    }

    fn claude(&self, launch: &mut Launch, in_terminal: bool) {
        let (argv, Session { mode, model, resumes, .. }) = (&mut launch.argv, &self.session);
        if in_terminal {
            let hook =
                json!([{"hooks": [{"type": "command", "command": HOOK, "timeout": HOOK_SECONDS}]}]);
            let hooks: Value =
                HOOKS.iter().chain(&["StopFailure"]).map(|name| (*name, hook.clone())).collect();
            argv.push(format!(
                "--settings={}",
                json!({"hooks": hooks, "skipDangerousModePermissionPrompt": true})
            ));
        } else {
            add(argv, "--print --verbose --input-format=stream-json --output-format=stream-json");
            add(
                argv,
                "--include-partial-messages --replay-user-messages --permission-prompt-tool=stdio",
            );
            launch.environment.set("CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS", "1");
        }
        // It would otherwise trust the worktree's own settings: their hooks, and their permissions.
        add(argv, "--setting-sources=user --disallowed-tools=EnterWorktree,ExitWorktree");
        add(
            argv,
            match mode {
                Mode::ReadOnly => {
                    "--permission-mode=default --disallowed-tools=Edit,Write,NotebookEdit"
                }
                Mode::Ask => "--permission-mode=default",
                Mode::Edit => "--permission-mode=acceptEdits",
                Mode::Auto => "--permission-mode=auto",
                Mode::Bypass => "--permission-mode=bypassPermissions",
            },
        );
        argv.extend(
            (!self.by_person).then(|| format!("--append-system-prompt={}", briefing(*mode))),
        );
        if let Some(McpServer { command, args, env }) = &self.session.tools {
            let server = json!({"command": command, "args": args, "env": env, "alwaysLoad": true});
            argv.push(format!("--mcp-config={}", json!({"mcpServers": {MCP_SERVER: server}})));
            argv.push(format!("--allowed-tools=mcp__{MCP_SERVER}"));
        }
        argv.extend(model.iter().map(|model| format!("--model={model}")));
        argv.extend(self.effort.map(|effort| format!("--effort={effort}")));
        argv.extend(resumes.iter().map(|conversation| format!("--resume={conversation}")));
        // These are where it may read unasked, and where it finds `CLAUDE.md`.
        let directories = self.worktrees.iter().chain(&self.attachments);
        argv.extend(directories.map(|dir| format!("--add-dir={}", dir.display())));
        launch.environment.set("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD", "1");
    }

    fn codex(&self, launch: &mut Launch, in_terminal: bool) {
        let (argv, Session { mode, model, resumes, .. }) = (&mut launch.argv, &self.session);
        argv.retain(|word| word != "app-server");
        // A JSON string is a TOML string.
        let quoted = |text: &str| Value::from(text).to_string();
        // With no word on a project it would save one in the user's config. An untrusted project's
        // own config, hooks and rules are not loaded, but its interface asks before it opens one.
        let trust = if in_terminal && !self.has_codex_config { "trusted" } else { "untrusted" };
        let places = self.repos.iter().copied().chain([launch.cwd.as_path()]);
        let projects: Vec<_> = places
            .map(|it| format!("{}={{trust_level=\"{trust}\"}}", quoted(&it.to_string_lossy())))
            .collect();
        let mut settings = vec![format!("projects={{{}}}", projects.join(","))];
        settings.extend(model.iter().map(|model| format!("model={}", quoted(model))));
        settings
            .extend(self.effort.map(|effort| format!("model_reasoning_effort={}", quoted(effort))));
        if let Some(McpServer { command, args, env }) = &self.session.tools {
            let env: Vec<_> =
                env.iter().map(|(name, value)| format!("{name}={}", quoted(value))).collect();
            let server = [
                format!("command={}", json!(command)),
                format!("args={}", json!(args)),
                format!("env={{{}}}", env.join(",")),
                "default_tools_approval_mode=\"approve\"".to_owned(),
                // A call waits for a daemon that is being restarted.
                "tool_timeout_sec=120".to_owned(),
            ];
            settings.push(format!("mcp_servers.{MCP_SERVER}={{{}}}", server.join(",")));
        }
        if in_terminal {
            let hook = format!(
                "[{{hooks=[{{type=\"command\",command={},timeout={HOOK_SECONDS}}}]}}]",
                quoted(HOOK)
            );
            settings.extend(HOOKS.map(|name| format!("hooks.{name}={hook}")));
            // It would otherwise count its tips in the user's config.
            settings.push("tui.show_tooltips=false".to_owned());
            // Its interface has no policy that asks before every command, but a read-only sandbox
            // makes it ask before any that writes.
            let (policy, sandbox, reviewer) = codex::permissions(*mode);
            let (policy, sandbox) =
                if *mode == Mode::Ask { ("on-request", "read-only") } else { (policy, sandbox) };
            settings.push(format!("approvals_reviewer={}", quoted(reviewer)));
            argv.extend(
                resumes.iter().flat_map(|conversation| ["resume".to_owned(), conversation.clone()]),
            );
            add(
                argv,
                &format!("--no-daemon --dangerously-bypass-hook-trust -a {policy} -s {sandbox}"),
            );
        } else {
            add(argv, "app-server");
        }
        argv.extend(settings.into_iter().flat_map(|setting| ["-c".to_owned(), setting]));
    }

    /// It is left to ask about everything, and inspan answers by the mode.
    fn gemini(&self, launch: &mut Launch) {
        launch.argv.retain(|word| word != "--acp");
        add(&mut launch.argv, "--acp --approval-mode=default");
        launch.argv.extend(self.session.model.iter().map(|model| format!("--model={model}")));
        // In a folder that it does not trust it starts no MCP server. In one that it does, it loads
        // the folder's own settings and hooks.
        if self.session.tools.is_some() && !self.has_gemini_config {
            add(&mut launch.argv, "--skip-trust");
        }
        // Its launcher would start a second copy of itself.
        launch.environment.set("GEMINI_CLI_NO_RELAUNCH", "true");
    }

    /// It asks about nothing unless it is told to, and a repository's own config could undo that.
    fn opencode(&self, launch: &mut Launch) {
        if !launch.argv.iter().any(|word| word == "acp") {
            add(&mut launch.argv, "acp");
        }
        let environment = &mut launch.environment;
        let given = environment
            .get("OPENCODE_CONFIG_CONTENT")
            .and_then(|it| serde_json::from_str(it.to_str()?).ok());
        let mut config = given.filter(Value::is_object).unwrap_or_else(|| json!({}));
        if let Some(model) = &self.session.model {
            config["model"] = model.as_str().into();
        }
        let rules = self.worktrees.iter().map(|worktree| json!(worktree.join("AGENTS.md")));
        config["instructions"] = items(&config["instructions"]).cloned().chain(rules).collect();
        environment.set("OPENCODE_CONFIG_CONTENT", config.to_string());
        let permissions =
            json!({"bash": "ask", "edit": "ask", "webfetch": "ask", "external_directory": "ask"});
        environment.set("OPENCODE_PERMISSION", permissions.to_string());
        environment.set("OPENCODE_DISABLE_PROJECT_CONFIG", "1");
    }

    /// It has no permission prompts, so an extension puts each tool call to inspan. Other
    /// extensions are not looked for, since a repository's would run unasked.
    fn pi(&self, launch: &mut Launch) {
        const GATE: &str = "inspan-gate.js";
        launch.files.push((GATE.to_owned(), include_str!("pi/gate.js").to_owned()));
        add(&mut launch.argv, "--mode rpc --no-extensions");
        let gate = self.run_dir.join(GATE);
        let options = [
            ("--extension", gate.to_str()),
            ("--append-system-prompt", Some(briefing(self.session.mode))),
            ("--model", self.session.model.as_deref()),
            ("--thinking", self.effort),
            ("--session", self.session.resumes.as_deref()),
        ];
        launch.argv.extend(
            options
                .into_iter()
                .filter_map(|(flag, value)| Some([flag, value?]))
                .flatten()
                .map(str::to_owned),
        );
    }
}

fn add(argv: &mut Vec<String>, words: &str) {
    argv.extend(words.split(' ').map(str::to_owned));
}
