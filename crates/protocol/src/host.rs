//! A host's permit, journal and socket: one JSON object a line.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use inspan_core::Environment;
use inspan_core::agent::{Mode, TokenPrices};
use inspan_core::allow_rules::AllowList;
use inspan_core::budget::Budget;
use inspan_core::run::{RequestAnswer, RunEvent};
use inspan_core::sandbox::SandboxSpec;
use inspan_core::workspace_script::Script;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The version of the journal and the frames.
pub const VERSION: u32 = 1;
pub const FRAME_BYTES: usize = 24 << 20;
/// How far behind a viewer may fall.
pub const LAG_BYTES: usize = 32 << 20;
/// The subdirectory of a run's directory that holds its launch's files while it runs.
pub const AGENT_DIR: &str = "agent";
/// The subdirectory of [`AGENT_DIR`] that goes first on a confined agent's `PATH`.
pub const PATH_DIR: &str = "path";

/// What to run. The daemon sends it to the host that holds the run's permit. That host is always of
/// the same version, so unlike the frames this type is free to change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LaunchRequest {
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    pub environment: Environment,
    pub driver: ProcessProtocol,
    pub messages: Vec<UserMessage>,
    pub allowed: AllowList,
    pub timeout: Option<Duration>,
    pub stall_after: Option<Duration>,
    pub log_limit: u64,
    /// For a terminal: how long it may show nothing new before a person is asked to look.
    pub quiet_after: Option<Duration>,
    /// What is left to spend. The host enforces it even while the daemon is down.
    pub budget: Budget,
    pub prices: Option<TokenPrices>,
    /// The size of the context window, overriding what the agent reports.
    pub context_tokens: Option<u64>,
    /// A script or a `command` agent runs inside it. For any other agent, only its commands do.
    pub sandbox: Option<SandboxSpec>,
    pub file_guard: Option<SymlinkGuardRequest>,
    pub files: Vec<LaunchFile>,
    /// Notices for the top of the run's log.
    pub notices: Vec<String>,
    /// The command that starts Codex's server for commands and files, inside the sandbox.
    pub exec_server: Option<Vec<String>>,
}

/// The agent's own process must be kept from following a symlink out of the workspace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SymlinkGuardRequest {
    /// What has one of these names in the workspace must also seem to it not to exist.
    pub hidden_names: Vec<String>,
    /// The arguments to replace, and with what, on a machine that does not allow the guard.
    pub fallback_arguments: BTreeMap<String, String>,
}

/// A file that the agent is started with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LaunchFile {
    /// Within [`AGENT_DIR`].
    pub path: String,
    pub contents: String,
    pub is_executable: bool,
}

/// How a host speaks to its process.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum ProcessProtocol {
    Script,
    Command,
    /// In the program's own protocol.
    Native {
        program: String,
        session: AgentSessionSettings,
    },
    Acp(AgentSessionSettings),
    /// In a terminal, with hooks.
    HookedTerminal {
        session: AgentSessionSettings,
        by_person: bool,
    },
    /// In a terminal, without hooks. `has_prompt` says that the first messages are among the
    /// arguments.
    Terminal {
        has_prompt: bool,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AgentSessionSettings {
    pub mode: Mode,
    pub model: Option<String>,
    pub resumes: Option<String>,
    /// What the conversation is known to have cost, in millionths of a dollar.
    pub reported_cost: u64,
    pub tools: Option<McpServer>,
    /// For an agent that gets its system prompt through its protocol.
    pub system_prompt: String,
    /// Whether its commands need no ask, because they are confined.
    pub runs_unasked: bool,
    /// The repository's command rules, for an agent that does not load them itself.
    pub rules: Vec<CommandRule>,
    /// Set if its commands are confined: the directory that they and its file tools both see.
    pub sandbox_tmp: Option<PathBuf>,
    /// The name of the known program that an ACP session is with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub program: Option<String>,
    /// Where Codex reaches the launch's `exec_server`. The host fills it in.
    #[serde(skip)]
    pub exec_server_url: Option<String>,
}

/// Commands that are forbidden, or else asked about in every mode.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommandRule {
    /// The alternatives for each of the command's first words.
    pub words: Vec<Vec<String>>,
    pub is_forbidden: bool,
}

/// How an agent starts `inspan mcp`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct McpServer {
    pub command: PathBuf,
    pub args: Vec<String>,
    /// Some agents give a server none of their own environment.
    pub env: BTreeMap<String, String>,
}

impl LaunchRequest {
    /// A launch with no command, no limits, and no room for output in its journal.
    pub fn new(cwd: PathBuf, environment: Environment) -> Self {
        Self {
            argv: Vec::new(),
            cwd,
            environment,
            driver: ProcessProtocol::Script,
            messages: Vec::new(),
            allowed: AllowList::default(),
            timeout: None,
            stall_after: None,
            log_limit: 0,
            quiet_after: None,
            budget: Budget::default(),
            prices: None,
            context_tokens: None,
            sandbox: None,
            file_guard: None,
            files: Vec::new(),
            notices: Vec::new(),
            exec_server: None,
        }
    }

    pub fn of_script(script: &Script, cwd: PathBuf, environment: Environment) -> Self {
        let argv = ["/bin/sh", "-c", "--", &script.command].map(str::to_owned).into();
        Self { argv, timeout: Some(script.timeout), ..Self::new(cwd, environment) }
    }
}

impl ProcessProtocol {
    pub fn resumes(&self) -> bool {
        match self {
            Self::Native { session, .. }
            | Self::Acp(session)
            | Self::HookedTerminal { session, .. } => session.resumes.is_some(),
            Self::Script | Self::Command | Self::Terminal { .. } => false,
        }
    }

    /// Whether the whole process is one command: a script, or a `command` agent.
    pub fn is_command(&self) -> bool {
        matches!(self, Self::Script | Self::Command)
    }

    pub fn in_terminal(&self) -> bool {
        matches!(self, Self::HookedTerminal { .. } | Self::Terminal { .. })
    }
}

impl AgentSessionSettings {
    pub fn new(mode: Mode) -> Self {
        Self {
            mode,
            model: None,
            resumes: None,
            reported_cost: 0,
            tools: None,
            system_prompt: String::new(),
            runs_unasked: false,
            rules: Vec::new(),
            sandbox_tmp: None,
            program: None,
            exec_server_url: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserMessage {
    pub id: String,
    pub text: String,
}

/// A line of the journal, which is also a frame.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Entry)]
pub struct JournalEntry {
    pub seq: u64,
    pub at: Timestamp,
    #[serde(flatten)]
    pub event: RunEvent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ViewerRole {
    Controller,
    Observer,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ToHost {
    Hello {
        role: ViewerRole,
        from: Option<u64>,
        /// Leaves out what is only for people to read.
        #[serde(default)]
        lifecycle_only: bool,
    },
    Deliver(UserMessage),
    Answer {
        request: String,
        verdict: RequestAnswer,
    },
    /// Ends the turn and so the run, as TERM to the host does.
    Interrupt,
    /// Keys for a terminal.
    Input {
        data: String,
    },
    /// A terminal has the smallest size that any of its controllers has asked for.
    Resize {
        cols: u16,
        rows: u16,
    },
    /// Asks for a `paint`. An observer may send it too. If a controller's comes with the descriptor
    /// of a terminal, the host paints that instead, shows all output there, and reads its keys.
    Repaint,
    /// Asks for `cells`. An observer may send it too.
    Look,
    /// From one of the agent's hooks, in place of `hello`.
    Hook {
        payload: serde_json::Value,
    },
    Bye,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FromHost {
    Welcome {
        role: ViewerRole,
        seq: u64,
        snapshot: HostSnapshot,
    },
    Ack {
        id: String,
        ok: bool,
        detail: String,
    },
    /// Text as it streams. The whole of it follows as an entry.
    Delta {
        text: String,
    },
    /// A terminal's raw output. It is not in the journal; a new viewer gets a snapshot instead.
    Screen {
        data: String,
    },
    Paint(TerminalState),
    Cells(Cells),
    /// The detach key was typed at an attached terminal, or that terminal was closed or taken back
    /// by its shell. The connection ends next.
    Detached,
    /// What a hook is to print.
    HookReply {
        output: String,
    },
    Error {
        code: ErrorCode,
        message: String,
    },
    #[serde(untagged)]
    Entry(JournalEntry),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostSnapshot {
    pub version: u32,
    pub pid: Option<u32>,
    /// The part of the current reply that has streamed so far.
    pub partial: String,
    pub terminal: Option<TerminalState>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TerminalState {
    pub cols: u16,
    pub rows: u16,
    /// Written to a fresh terminal of that size, it brings back the scrollback, screen and modes.
    pub paint: String,
    /// The screen, as plain text.
    pub text: String,
}

/// A terminal's screen, for a viewer that is not itself a terminal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Cells {
    pub cols: u16,
    pub lines: Vec<Vec<StyledText>>,
    /// The newest lines that have scrolled off the screen, as plain text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scrollback: Vec<String>,
    /// Whether the program wants arrow keys in application mode.
    pub application_keys: bool,
    pub bracketed_paste: bool,
}

/// A run of characters with the same style. The cursor is a run in inverse.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Stretch)]
pub struct StyledText {
    pub text: String,
    pub foreground: Option<Colour>,
    pub background: Option<Colour>,
    pub bold: bool,
    pub faint: bool,
    pub italic: bool,
    pub underline: bool,
    pub inverse: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum Colour {
    /// One of xterm's 256.
    Indexed(u8),
    Rgb {
        r: u8,
        g: u8,
        b: u8,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorCode {
    ReadOnly,
    FrameOverflow,
    Lagged,
    Malformed,
}

/// A frame as it is sent, with its newline.
pub fn line(frame: &impl Serialize) -> String {
    // Frames hold no map with odd keys, and paths are checked to be UTF-8 where they come in.
    serde_json::to_string(frame).unwrap_or_default() + "\n"
}
