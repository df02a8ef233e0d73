//! Starting Claude Code.
//!
//! It reads instructions (`CLAUDE.md` at any depth, and rules) from the worktree by itself. For its
//! settings, skills and subagents it is pointed at a directory made from the base.

use std::collections::BTreeMap;

use inspan_core::allow::SHELL_TOOL;
use inspan_core::{MCP_SERVER, Mode};
use inspan_protocol::host::{AGENT_DIR, Launch, McpServer, RunFile};
use serde_json::{Value, json};

use super::{HOOK, HOOK_SECONDS, HOOKS, Invocation, add};
use crate::json::{fields, strings, word};
use crate::project::claude::{self, Config, Places, path_pattern};
use crate::project::{Project, ProjectFile, Server, Trust, instructions};

/// Among the launch's files, what stands for the repository.
const PROJECT: &str = "project";

impl Invocation<'_> {
    pub(super) fn claude(&mut self, launch: &mut Launch, trust: &mut Trust) {
        let config = self.claude_config(launch, trust);
        self.claude_flags(launch);
        self.claude_instructions(launch);
        self.claude_servers(launch, &config);
        let settings = self.claude_settings(launch, config).to_string();
        let settings = self.add_file(launch, "settings.json", settings);
        launch.argv.push(format!("--settings={settings}"));
        // Its settings allow the commands. A hook is not told whether a rule made it ask anyway.
        self.session.runs_unasked &= !self.in_terminal();
    }

    fn claude_flags(&self, launch: &mut Launch) {
        let (argv, session) = (&mut launch.argv, &self.session);
        if !self.in_terminal() {
            add(argv, "--print --verbose --input-format=stream-json --output-format=stream-json");
            add(
                argv,
                "--include-partial-messages --replay-user-messages --permission-prompt-tool=stdio",
            );
            launch.environment.set("CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS", "1");
        }
        add(argv, "--disallowed-tools=EnterWorktree,ExitWorktree");
        add(
            argv,
            match session.mode {
                Mode::ReadOnly => {
                    "--permission-mode=default --disallowed-tools=Edit,Write,NotebookEdit"
                }
                Mode::Ask => "--permission-mode=default",
                Mode::Edit => "--permission-mode=acceptEdits",
                Mode::Auto => "--permission-mode=auto",
                Mode::Bypass => "--permission-mode=bypassPermissions",
            },
        );
        argv.extend(session.model.iter().map(|model| format!("--model={model}")));
        argv.extend(self.effort.map(|effort| format!("--effort={effort}")));
        argv.extend(session.resumes.iter().map(|conversation| format!("--resume={conversation}")));
        // It would otherwise trust the worktree's own settings: their hooks, and their permissions.
        let project = self.path_of(PROJECT);
        argv.push(format!("--project-config-root={}", project.display()));
        // It would load the skills of any directory named here, so no worktree is.
        argv.extend(self.attachments.map(|dir| format!("--add-dir={}", dir.display())));
    }

    /// The briefing, and the instructions that it would not find where it starts.
    fn claude_instructions(&self, launch: &mut Launch) {
        let mut text = self.briefing();
        for project in &self.projects {
            if project.worktree != launch.cwd {
                text += &instructions::at_top(project, &["CLAUDE.md"]);
            }
            text += &instructions::at_top(project, &["CLAUDE.local.md"]);
        }
        // Being there, it also makes the directory of a repository that has no settings.
        let file = self.add_file(launch, &format!("{PROJECT}/instructions.md"), text);
        launch.argv.push(format!("--append-system-prompt-file={file}"));
    }

    /// Of all the repositories together. Their files are added to the launch.
    fn claude_config(&self, launch: &mut Launch, trust: &mut Trust) -> Config {
        let mut all = Config::default();
        for (index, project) in self.projects.iter().enumerate().rev() {
            let hook_root = format!("hooks-{index}");
            let places = Places {
                cwd: launch.cwd.clone(),
                hook_root: self.path_of(&hook_root),
                is_confined: self.sandbox.is_some(),
                is_read_only: self.session.mode == Mode::ReadOnly,
            };
            let config = claude::read(project, &places, trust);
            for (directory, files) in [(PROJECT, config.prompts), (&hook_root, config.hook_scripts)]
            {
                for (path, ProjectFile { text, is_executable }) in files {
                    let path = format!("{directory}/{path}");
                    launch.files.push(RunFile { path, contents: text, is_executable });
                }
            }
            all.settings.extend(config.settings);
            all.deny.extend(config.deny);
            all.ask.extend(config.ask);
            all.allow.extend(config.allow);
            all.hooks.extend(config.hooks);
            all.env.extend(config.env);
            for (name, server) in config.servers {
                all.servers.insert(name, self.claude_server(project, server));
            }
        }
        all
    }

    fn claude_servers(&self, launch: &mut Launch, config: &Config) {
        let mut servers = config.servers.clone();
        servers.remove(MCP_SERVER);
        if !servers.is_empty() {
            let file =
                self.add_file(launch, "mcp.json", json!({"mcpServers": servers}).to_string());
            launch.argv.push(format!("--mcp-config={file}"));
        }
        if let Some(McpServer { command, args, env }) = &self.session.tools {
            let server = json!({"command": command, "args": args, "env": env, "alwaysLoad": true});
            launch
                .argv
                .push(format!("--mcp-config={}", json!({"mcpServers": {MCP_SERVER: server}})));
            launch.argv.push(format!("--allowed-tools=mcp__{MCP_SERVER}"));
        }
    }

    fn claude_server(&self, project: &Project, mut entry: Value) -> Value {
        let Some(command) = entry["command"].as_str() else {
            // This is a command too, which Claude Code would run by itself.
            if let Some(entry) = entry.as_object_mut().filter(|_| self.sandbox.is_some()) {
                entry.remove("headersHelper");
            }
            return entry;
        };
        let worktree = project.worktree.to_string_lossy();
        let words = [command].into_iter().chain(strings(&entry["args"]));
        let env = fields(&entry["env"]).map(|(name, value)| (name.clone(), word(value).to_owned()));
        let mut server = Server {
            name: String::new(),
            argv: words.map(|word| word.replace("${CLAUDE_PROJECT_DIR}", &worktree)).collect(),
            env: env.collect(),
        };
        self.place_server(project, &mut server);
        entry["command"] = server.argv.remove(0).into();
        entry["args"] = server.argv.into();
        entry["env"] = json!(server.env);
        entry
    }

    fn claude_settings(&self, launch: &mut Launch, config: Config) -> Value {
        let Config { settings, mut deny, ask, mut allow, mut hooks, env, .. } = config;
        let mut settings = Value::Object(settings);
        if self.in_terminal() {
            let group =
                json!({"hooks": [{"type": "command", "command": HOOK, "timeout": HOOK_SECONDS}]});
            let events = HOOKS.iter().chain(&["StopFailure"]);
            hooks.extend(events.map(|event| ((*event).to_owned(), group.clone())));
            settings["skipDangerousModePermissionPrompt"] = true.into();
        }
        let mut by_event: BTreeMap<String, Vec<Value>> = BTreeMap::new();
        for (event, group) in hooks {
            by_event.entry(event).or_default().push(group);
        }
        settings["hooks"] = json!(by_event);
        let own_files = path_pattern(&self.run_dir.join(AGENT_DIR));
        allow.push(format!("Read({own_files}/**)"));
        deny.push(format!("Edit({own_files}/**)"));
        // A subagent's worktree would be made in the user's checkout.
        deny.push("Agent(isolation:worktree)".to_owned());
        settings["env"] = json!(self.claude_shell(launch, env));
        if let Some(sandbox) = self.sandbox {
            // Its own would keep the prefix from reaching inspan's.
            settings["sandbox"] = json!({"enabled": false});
            allow.extend(self.session.runs_unasked.then(|| SHELL_TOOL.to_owned()));
            let tmp = path_pattern(sandbox.tmp);
            allow.push(format!("Read({tmp}/**)"));
            allow.extend((self.session.mode >= Mode::Edit).then(|| format!("Edit({tmp}/**)")));
            // It follows a CLAUDE.md that is a symlink with no ask, and only a denial stops that.
            for secret in sandbox.secrets {
                let anchor = if secret.is_absolute() { "/" } else { "" };
                deny.push(format!("Read({anchor}{})", secret.display()));
            }
        }
        settings["permissions"] = json!({"deny": deny, "ask": ask, "allow": allow});
        settings
    }
}
