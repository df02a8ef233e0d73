//! The command line. Its doc comments are the help.

mod admin;
mod delegation;
mod flow;
mod schedule;
mod task;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Parser, Subcommand, ValueEnum};
use inspan_config::parse_duration;
use inspan_core::{AskId, State, TaskId, text};

pub(crate) use self::admin::*;
pub(crate) use self::delegation::*;
pub(crate) use self::flow::*;
pub(crate) use self::schedule::*;
pub(crate) use self::task::*;

/// Runs a queue of tasks on coding agents in parallel git worktrees, checks their work, and lands it
#[derive(Debug, Parser)]
#[command(name = "inspan", version, max_term_width = 100, after_help = AFTER_HELP)]
pub(crate) struct Args {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
    /// Drive the daemon on another machine, through ssh. It goes before the command
    #[arg(long, value_name = "USER@MACHINE")]
    pub(crate) host: Option<String>,
    /// Print JSON, errors included
    #[arg(long, global = true, display_order = 100)]
    pub(crate) json: bool,
}

const AFTER_HELP: &str = "\
With no command, it opens the board.

Start with:  inspan run \"make the failing test pass\" --check \"cargo test\"

Exit codes: 0 success, 1 failure, 2 bad input, 3 needs you, 4 cancelled, 5 conflict, 124 timed out";

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    #[command(flatten)]
    Client(ClientCommand),
    /// Start, stop, inspect or install the daemon
    #[command(subcommand)]
    Daemon(DaemonCommand),
    /// Take a few tasks through the real pipeline with a scripted agent, in a scratch repository
    Demo {
        /// Open the terminal board on them, and leave the decisions to you
        #[arg(long)]
        board: bool,
        /// The same, with the web page
        #[arg(long, conflicts_with = "board")]
        web: bool,
    },
    /// Serve inspan's tools over MCP on standard input and output, to an agent or your own assistant
    Mcp {
        #[arg(long, hide = true)]
        answers: bool,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a directory
    Man { dir: PathBuf },
    // The rest are run by inspan itself, or by what it has set up.
    #[command(hide = true)]
    Hook,
    #[command(hide = true)]
    Host { dir: PathBuf, socket: PathBuf },
    #[command(hide = true)]
    RemoveTrial { token: String },
    #[command(hide = true)]
    Sandbox,
    #[command(hide = true)]
    Confined {
        dir: PathBuf,
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
    #[command(hide = true)]
    Confine {
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
    #[command(hide = true)]
    OwnStash {
        workspace: PathBuf,
        #[arg(last = true)]
        args: Vec<OsString>,
    },
    #[command(hide = true)]
    TryDecoys { dir: PathBuf, pid: i32, port: u16 },
    #[command(hide = true)]
    Relay { task: Option<String>, run: Option<String> },
    #[command(hide = true)]
    Keep {
        task: String,
        run: String,
        #[arg(long)]
        briefly: bool,
    },
}

// The flags of a command are built only if it is the one that is run.
#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub(crate) enum ClientCommand {
    /// Queue a task, and print its id
    Add {
        #[command(flatten)]
        task: Box<TaskArgs>,
        /// Queue a task for each `- [ ]` item of a Markdown file, or each line of JSON Lines: all, or none
        #[arg(long, value_name = "FILE", conflicts_with_all = ["prompt", "file", "issue", "title", "branch", "key"])]
        batch: Option<PathBuf>,
    },
    /// Add a task, follow it, and put its asks to you. Ctrl-C only detaches
    Run(Box<TaskArgs>),
    /// Start a manager that splits a goal into tasks and follows them. The flags are for its tasks too
    Lead(LeadArgs),
    /// List the tasks that are not finished
    List(ListArgs),
    /// Show where a task stands, what it waits for, and what to type
    Show { id: TaskId },
    /// Print what a task's agents and checks have said and done
    Log {
        id: TaskId,
        /// Go on until the task is finished
        #[arg(short, long)]
        follow: bool,
    },
    /// Print a task's changes
    Diff {
        id: TaskId,
        /// Only the files, and how many lines changed in each
        #[arg(long)]
        stat: bool,
    },
    /// Print the directory that a task works in
    Path { id: TaskId },
    /// Print what has happened to tasks
    Events(EventsArgs),
    /// Draw who caused what, with times and cost; or export it
    Trace(TraceArgs),
    /// Read or edit the notes of a task, or of a repository
    Notes(NotesArgs),
    /// Return when each task is done, is cancelled or needs you. Inside a run: sleep after this turn
    Wait(WaitArgs),
    /// List the decisions that wait for you
    Inbox,
    /// Answer an ask
    Answer {
        ask: AskId,
        /// One of its choices; for a question, any text
        #[arg(allow_hyphen_values = true)]
        choice: String,
        /// Words for the agent
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        note: Option<String>,
    },
    /// Let checked work land
    Approve {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<TaskId>,
        /// Only if the work is still at this commit
        #[arg(long, value_name = "SHA")]
        commit: Option<String>,
    },
    /// Send work back to its agent with a note
    Reject {
        id: TaskId,
        #[arg(allow_hyphen_values = true)]
        note: String,
        /// Make the note a finding on this line
        #[arg(long, value_name = "FILE:LINE")]
        at: Option<String>,
        /// Only if the work is still at this commit
        #[arg(long, value_name = "SHA")]
        commit: Option<String>,
    },
    /// Give a task's agent a message
    Send {
        id: TaskId,
        #[arg(allow_hyphen_values = true, required_unless_present = "file")]
        text: Option<String>,
        /// Read the message from a file, or from standard input with -
        #[arg(long, value_name = "PATH", conflicts_with = "text")]
        file: Option<PathBuf>,
        /// Inside a run: break into the turn that is under way, as a person's message always does
        #[arg(long)]
        urgent: bool,
    },
    /// Watch a task live and type to its agent; for a terminal agent, be its terminal (Ctrl-] detaches)
    Attach {
        id: TaskId,
        /// Only watch
        #[arg(long)]
        observe: bool,
    },
    /// Have a task's conversation in the agent's own interface. Leaving it lets the task go on
    Takeover { id: TaskId },
    /// Talk to an agent in its own interface, in a fresh workspace. Leaving it starts the check
    Chat(Box<TaskArgs>),
    /// Turn the board's web page on, and print and open its sign-in link
    Web(WebArgs),
    /// List, draw and check flows: the steps that a task goes through
    Flow {
        #[command(subcommand)]
        command: FlowCommand,
        /// [default: the current one]
        #[arg(long, value_name = "PATH", global = true)]
        repo: Option<PathBuf>,
    },
    /// Add tasks on a cron rule
    #[command(subcommand)]
    Schedule(ScheduleCommand),
    /// Add a task for each issue that has a label, or fits a filter. `inspan schedule` manages it
    Watch(Box<WatchArgs>),
    /// Show cost, tokens, time and outcomes by day, repository, agent and model. Inside a run: tell the parent
    Report(ReportArgs),
    /// Hold tasks, stopping their agents
    Pause(Selection),
    /// Let paused tasks go on
    Resume(Selection),
    /// Give tasks up. Their workspaces stay until you clean them
    Cancel(Ids),
    /// Reopen tasks that are cancelled, stuck or paused, with this shell's environment
    Retry {
        #[command(flatten)]
        tasks: Ids,
        /// Start a new conversation from a brief
        #[arg(long)]
        fresh: bool,
    },
    /// Run the check again, after a flake or a fix by hand
    Recheck(Ids),
    /// Change a task's settings, or its prompt before it starts. It also reads the config again
    Edit {
        id: TaskId,
        #[command(flatten)]
        task: Box<TaskArgs>,
    },
    /// Add a task that undoes a landing, through the same check and an approval
    Revert {
        id: TaskId,
        #[command(flatten)]
        options: Box<TaskOptions>,
    },
    /// Save the workspaces of finished tasks under a ref, and remove them
    Clean {
        /// [default: every finished task, but for those with another tool's worktrees]
        #[arg(value_name = "ID")]
        ids: Vec<TaskId>,
        /// Only say what would be removed
        #[arg(long)]
        dry_run: bool,
    },
    /// Bring a cleaned workspace back
    Restore { id: TaskId },
    /// Bring over the tasks and history of agent-dealer, Agent 007 or marver
    Import(ImportArgs),
    /// List the plans, results and other records that an imported task came with, or print one
    Artifacts { id: TaskId, number: Option<usize> },
    /// Propose a check for this repository, and pull requests if it is on a forge; write the config; and try the setup and the check
    Init(InitArgs),
    /// Let this repository's commands and flows run, and its agents' hooks, MCP servers and allow rules apply
    Trust(TrustArgs),
    /// Check git, the agents, the config, the store and the pools
    Doctor {
        /// Add a paused task for each branch or worktree of inspan's that no task owns
        #[arg(long)]
        adopt: bool,
    },
    /// Back up, check or restore the database
    #[command(subcommand)]
    Db(DbCommand),
    #[command(flatten)]
    Agent(AgentCommand),
}

#[derive(Debug, clap::Args)]
pub(crate) struct ListArgs {
    /// Finished tasks too
    #[arg(short, long)]
    pub(crate) all: bool,
    /// Only the tasks of this repository
    #[arg(long, value_name = "PATH")]
    pub(crate) repo: Option<PathBuf>,
    /// Only the tasks in this state
    #[arg(long, value_parser = words::<State>(State::WORDS))]
    pub(crate) state: Option<State>,
    /// Only the tasks with this label
    #[arg(long)]
    pub(crate) label: Option<String>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct EventsArgs {
    /// Go on as more happens
    #[arg(short, long)]
    pub(crate) follow: bool,
    /// Only this task's
    #[arg(long, value_name = "ID")]
    pub(crate) task: Option<TaskId>,
    /// Only those after this one
    #[arg(long, value_name = "SEQ", default_value_t = 0)]
    pub(crate) after: u64,
}

#[derive(Debug, clap::Args)]
pub(crate) struct WaitArgs {
    /// Inside a run, give none: once its turn ends, the task sleeps until mail or the timeout
    #[arg(value_name = "ID")]
    pub(crate) ids: Vec<TaskId>,
    /// Give up after this long, such as 30s or 5m
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub(crate) timeout: Option<Duration>,
    /// Return as soon as one of them would
    #[arg(long)]
    pub(crate) any: bool,
    /// Go on waiting while a task needs you
    #[arg(long, value_name = "STATE")]
    pub(crate) until: Option<Until>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Until {
    Done,
}

#[derive(Debug, clap::Args)]
pub(crate) struct ReportArgs {
    /// Inside a run: send this to the task's parent instead
    #[arg(conflicts_with_all = ["by", "since"], allow_hyphen_values = true)]
    pub(crate) text: Option<String>,
    /// Break into the parent's turn with it
    #[arg(long, requires = "text")]
    pub(crate) urgent: bool,
    /// Only this table
    #[arg(long, value_name = "GROUP")]
    pub(crate) by: Option<Grouping>,
    /// Only what started within this long, such as 7d
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub(crate) since: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Grouping {
    Day,
    Repo,
    Agent,
    Model,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Ids {
    #[arg(required = true, value_name = "ID")]
    pub(crate) ids: Vec<TaskId>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Selection {
    #[arg(value_name = "ID", required_unless_present = "all")]
    pub(crate) ids: Vec<TaskId>,
    /// Every task that it applies to
    #[arg(long, conflicts_with = "ids")]
    pub(crate) all: bool,
}

/// What clap finds wrong, in a line, without its usage and its hints.
pub(crate) fn complaint(error: &clap::Error) -> String {
    let said = error.render().to_string();
    text::one_line(said.split("\n\n").next().unwrap_or_default().trim_start_matches("error: "))
}

/// Takes one of an enum's `words`, and lists them in the help.
fn words<T>(words: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: std::str::FromStr<Err = String> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(words).try_map(|word| word.parse())
}
