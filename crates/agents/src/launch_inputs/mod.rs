//! The inputs for starting an agent, and helpers that programs share. inspan never writes to an
//! agent's own settings, and a resumed conversation keeps no flags, so everything is passed on
//! every start.

mod sandbox_wrappers;
mod system_prompt;

use std::path::{Path, PathBuf};

use inspan_core::agent::{Agent, AgentKind};
use inspan_core::allow_rules::MCP_SERVER;
use inspan_protocol::host::{AGENT_DIR, AgentSessionSettings, LaunchFile, LaunchRequest};

use self::system_prompt::system_prompt;
use crate::repo_config::{LeftOutSettings, ProjectMcpServer, RepoAgentSettings};

/// The hook command. The host sets the variable, so no path has to be quoted for the shell.
pub(crate) const HOOK: &str = "\"$INSPAN_RUN_PROGRAM\" hook";
pub(crate) const HOOKS: [&str; 7] = [
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "Stop",
    "Interrupt",
];
/// A permission hook waits for a person.
pub(crate) const HOOK_SECONDS: u32 = 7 * 86_400;
/// Prefixes of the variables that affect a shell, the dynamic loader or inspan itself.
const EARLY_VARIABLES: [&str; 8] =
    ["BASH", "CLAUDE", "DYLD_", "ENV", "INSPAN_", "LD_", "PATH", "SHELL"];

pub struct AgentLaunchInputs<'a> {
    pub agent: &'a Agent,
    pub session: AgentSessionSettings,
    pub effort: Option<&'a str>,
    /// Whether a person has the conversation, in the agent's own interface.
    pub by_person: bool,
    pub repos: Vec<&'a Path>,
    /// Whether a worktree has one of the program's `worktree_config` paths.
    pub has_worktree_config: bool,
    pub projects: Vec<RepoAgentSettings>,
    pub attachments: Option<&'a Path>,
    /// The run's directory. The launch's files go in its `agent` subdirectory.
    pub run_dir: &'a Path,
    /// `None` if the agent's commands are not confined.
    pub sandbox: Option<SandboxPaths<'a>>,
}

/// The sandbox that the host keeps for a run's commands.
#[derive(Clone, Copy)]
pub struct SandboxPaths<'a> {
    /// Holds `confined`, which runs a program inside.
    pub bin: &'a Path,
    /// Writable inside, and the same directory outside.
    pub tmp: &'a Path,
    /// What the sandbox hides, as glob patterns. One may start with `~`.
    pub secrets: &'a [PathBuf],
}

impl AgentLaunchInputs<'_> {
    pub(crate) fn in_terminal(&self) -> bool {
        self.by_person || self.agent.kind == AgentKind::Terminal
    }

    pub(crate) fn system_prompt(&self) -> String {
        system_prompt(self.session.mode, self.by_person, self.sandbox.is_some())
    }

    /// Where one of the launch's files will be.
    pub(crate) fn path_of(&self, name: &str) -> PathBuf {
        self.run_dir.join(AGENT_DIR).join(name)
    }

    /// Adds a file to the launch, and returns the path that it will have.
    pub(crate) fn add_file(
        &self,
        launch: &mut LaunchRequest,
        name: &str,
        contents: String,
    ) -> String {
        launch.files.push(LaunchFile { path: name.to_owned(), contents, is_executable: false });
        self.path_of(name).display().to_string()
    }

    /// The repositories' MCP servers.
    pub(crate) fn servers(
        &self,
        read: fn(&RepoAgentSettings, &mut LeftOutSettings) -> Vec<ProjectMcpServer>,
        left_out: &mut LeftOutSettings,
    ) -> Vec<ProjectMcpServer> {
        let mut all = Vec::new();
        for project in &self.projects {
            for mut server in
                read(project, left_out).into_iter().filter(|server| server.name != MCP_SERVER)
            {
                self.wrap_server(project, &mut server);
                all.push(server);
            }
        }
        all
    }

    /// Makes a repository's server start in its worktree, and inside the sandbox if there is one.
    pub(crate) fn wrap_server(&self, project: &RepoAgentSettings, server: &mut ProjectMcpServer) {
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

pub(crate) fn push_words(argv: &mut Vec<String>, words: &str) {
    argv.extend(words.split(' ').map(str::to_owned));
}
