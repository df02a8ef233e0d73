//! The command line and variables that each agent is started with. Nothing is written to an
//! agent's own settings, and a resumed conversation keeps no flags, so all are given every time.

mod claude;
mod claude_shell;
mod codex;
mod gemini;
mod opencode;
mod pi;
mod scripts;

use std::path::{Path, PathBuf};

use inspan_core::{Agent, AgentKind, MCP_SERVER, Mode, Program};
use inspan_protocol::host::{AGENT_DIR, Driver, Launch, RunFile, Session};

use crate::briefing::briefing;
use crate::letters::{as_text, joined};
use crate::project::{Project, Server, Trust};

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
/// How the names start of the variables that a shell, the loader or inspan goes by.
const EARLY_VARIABLES: [&str; 8] =
    ["BASH", "CLAUDE", "DYLD_", "ENV", "INSPAN_", "LD_", "PATH", "SHELL"];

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
    pub projects: Vec<Project>,
    pub attachments: Option<&'a Path>,
    /// The launch's files will be in a directory of it.
    pub run_dir: &'a Path,
    /// Only for an agent that can be confined.
    pub sandbox: Option<Confinement<'a>>,
}

/// The sandbox that the host keeps for a run's commands.
#[derive(Clone, Copy)]
pub struct Confinement<'a> {
    /// Holds `confined`, which runs a program inside.
    pub bin: &'a Path,
    /// Writable inside, and the same directory outside.
    pub tmp: &'a Path,
    /// What the sandbox hides, as glob patterns. One may start with `~`.
    pub secrets: &'a [PathBuf],
}

impl Invocation<'_> {
    /// `launch` has the profile's command and the task's environment and messages.
    pub fn apply(mut self, launch: &mut Launch) {
        let in_terminal = self.in_terminal();
        let mut trust = Trust::default();
        if let Some(sandbox) = self.sandbox {
            self.session.runs_unasked = self.session.mode >= Mode::Edit;
            self.session.sandbox_tmp = Some(sandbox.tmp.to_owned());
            self.add_common_scripts(launch, &sandbox);
        }
        match self.agent.program {
            Some(Program::Claude) => self.claude(launch, &mut trust),
            Some(Program::Codex) => self.codex(launch, &mut trust),
            Some(Program::Gemini) => self.gemini(launch),
            Some(Program::OpenCode) => self.opencode(launch, &mut trust),
            Some(Program::Pi) => self.pi(launch),
            None => {}
        }
        launch.notices.extend(trust.notices());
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

    fn in_terminal(&self) -> bool {
        self.by_person || self.agent.kind == AgentKind::Terminal
    }

    fn briefing(&self) -> String {
        briefing(self.session.mode, self.by_person, self.sandbox.is_some())
    }

    /// The messages as one argument: typing them in could answer a dialog.
    fn prompt(&self, launch: &mut Launch) -> String {
        let prompt = joined(&launch.messages);
        if prompt.len() <= ARGUMENT_BYTES && !prompt.contains('\0') {
            return prompt;
        }
        let file = self.add_file(launch, "message.md", prompt);
        format!("Your message is in {file}. Read it, and do as it says.")
    }

    /// Where one of the launch's files will be.
    fn path_of(&self, name: &str) -> PathBuf {
        self.run_dir.join(AGENT_DIR).join(name)
    }

    /// Returns where it will be.
    fn add_file(&self, launch: &mut Launch, name: &str, contents: String) -> String {
        launch.files.push(RunFile { path: name.to_owned(), contents, is_executable: false });
        self.path_of(name).display().to_string()
    }

    /// The repositories' MCP servers.
    fn servers(
        &self,
        read: fn(&Project, &mut Trust) -> Vec<Server>,
        trust: &mut Trust,
    ) -> Vec<Server> {
        let mut all = Vec::new();
        for project in &self.projects {
            for mut server in
                read(project, trust).into_iter().filter(|server| server.name != MCP_SERVER)
            {
                self.place_server(project, &mut server);
                all.push(server);
            }
        }
        all
    }

    /// Makes a repository's server start in its worktree, and inside the sandbox if there is one.
    fn place_server(&self, project: &Project, server: &mut Server) {
        // These could change what runs before the sandbox is entered, so they are set inside.
        let acts_early = |name: &String, _: &mut String| {
            EARLY_VARIABLES.iter().any(|start| name.starts_with(start))
        };
        let variables =
            server.env.extract_if(.., acts_early).map(|(name, value)| format!("{name}={value}"));
        let mut argv: Vec<String> = self.wrapper().into_iter().collect();
        argv.extend(["/bin/sh", "-c", "cd \"$0\" && exec /usr/bin/env \"$@\""].map(str::to_owned));
        argv.push(project.worktree.display().to_string());
        argv.extend(variables);
        server.argv.splice(0..0, argv);
    }
}

fn add(argv: &mut Vec<String>, words: &str) {
    argv.extend(words.split(' ').map(str::to_owned));
}
