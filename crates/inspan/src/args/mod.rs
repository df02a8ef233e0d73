//! The command line. The doc comments on these types are the help text.

mod flow;
mod goal;
mod lead_and_agent;
mod schedule;
mod setup_and_maintenance;
mod task;
mod tracker_flags;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Parser, Subcommand, ValueEnum};
use inspan_config::parse_duration;
use inspan_core::task::State;
use inspan_core::{AskId, TaskId, text};

pub(crate) use self::flow::*;
pub(crate) use self::goal::*;
pub(crate) use self::lead_and_agent::*;
pub(crate) use self::schedule::*;
pub(crate) use self::setup_and_maintenance::*;
pub(crate) use self::task::*;

/// Runs a queue of tasks on coding agents in parallel git worktrees, checks their work, and lands it
#[derive(Debug, Parser)]
#[command(name = "inspan", version, max_term_width = 100, after_help = AFTER_HELP)]
pub(crate) struct Args {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
    /// Use the daemon on another machine, over ssh. Put this before the command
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
    /// Run a few tasks through the real pipeline with a scripted agent, in a scratch repository
    Demo {
        /// Open the terminal board, and leave the decisions to you
        #[arg(long)]
        board: bool,
        /// Open the web page, and leave the decisions to you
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
}

// `defer` builds a command's flags only when that command is run, which speeds up the start.
#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub(crate) enum ClientCommand {
    /// Queue a task, and print its id
    Add {
        #[command(flatten)]
        task: Box<TaskArgs>,
        /// Queue a task for each `- [ ]` item of a Markdown file, or each line of JSON Lines. If
        /// one is invalid, none is added
        #[arg(long, value_name = "FILE", conflicts_with_all = ["prompt", "file", "issue", "title", "branch", "key"])]
        batch: Option<PathBuf>,
        /// Continue a finished task's conversation, on today's base. Its repositories and flags apply,
        /// unless you give others
        #[arg(long, value_name = "ID", conflicts_with = "batch")]
        follow_up: Option<TaskId>,
    },
    /// Add a task, follow its log, and prompt you for its asks. Ctrl-C only detaches
    Run(Box<TaskArgs>),
    /// Start a lead agent that splits a goal into tasks and follows them. The flags apply to those
    /// tasks too
    Lead(LeadArgs),
    /// Say what happened while you were away, and in which order to review what waits
    Brief {
        /// Such as 8h, 22:00, yesterday or 2027-01-31 [default: the start of your last absence]
        #[arg(long, value_name = "TIME", value_parser = crate::parse_time::past)]
        since: Option<jiff::Timestamp>,
    },
    /// List the tasks that are not finished
    List(ListArgs),
    /// Show a task's state, what it is waiting for, and what to do next
    Show { id: TaskId },
    /// Print the output of a task's agents and checks
    Log {
        id: TaskId,
        /// Keep printing until the task is finished
        #[arg(short, long)]
        follow: bool,
    },
    /// Print a task's changes
    Diff {
        id: TaskId,
        /// Only the files, and how many lines changed in each
        #[arg(long)]
        stat: bool,
        /// Only what has changed since you sent it back, without what came in from the base
        #[arg(long)]
        since_review: bool,
        /// Only what this turn changed; `inspan show` lists the turns
        #[arg(long, value_name = "N", conflicts_with = "since_review")]
        turn: Option<u32>,
    },
    /// Run the repository's `dev` command, or a shell, in a sandbox on a copy of a task's work, and
    /// print an address for each port that it opens
    Try {
        id: TaskId,
        /// Run this instead
        #[arg(last = true, value_name = "CMD")]
        command: Vec<OsString>,
        #[arg(long, hide = true)]
        until_input_ends: bool,
    },
    /// Print the directory that a task works in
    Path { id: TaskId },
    /// Print the events of tasks
    Events(EventsArgs),
    /// Show or export a trace: who caused what, with times and cost
    Trace(TraceArgs),
    /// Read or edit the notes of a task or a repository, or the memory of a goal
    Notes(NotesArgs),
    /// Wait until each task is done, is cancelled or needs you. Inside a run: sleep after this turn
    Wait(WaitArgs),
    /// List the decisions that wait for you
    Inbox,
    /// Answer an ask
    Answer {
        ask: AskId,
        /// One of the ask's choices; for a question, any text
        #[arg(allow_hyphen_values = true)]
        choice: String,
        /// A note for the agent
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        note: Option<String>,
    },
    /// Approve checked work, so that it lands
    Approve {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<TaskId>,
        /// Only if the work is still at this commit
        #[arg(long, value_name = "SHA")]
        commit: Option<String>,
        /// Confirm each thing that the task's --verify names, but for those waived
        #[arg(long)]
        confirm: bool,
        /// Let the work land without verifying the item with this number; repeatable
        #[arg(long, value_name = "N")]
        waive: Vec<usize>,
        /// The message of the commit, in place of the one that the approval shows
        #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
        message: Option<String>,
    },
    /// Put a task's files back as they were at the end of a turn. With a note, its agent goes on from there
    Rewind {
        id: TaskId,
        /// What the agent should do from there
        #[arg(allow_hyphen_values = true)]
        note: Option<String>,
        /// The turn to go back to; `inspan show` lists them
        #[arg(long, value_name = "N", required_unless_present = "undo")]
        turn: Option<u32>,
        /// Go to the turn from which it was last rewound
        #[arg(long, conflicts_with = "turn")]
        undo: bool,
    },
    /// Mark a finding as resolved
    Resolve {
        id: TaskId,
        /// Its number, as `inspan show` gives it
        finding: u32,
        /// Why it is resolved
        reason: Option<String>,
    },
    /// Send work back to its agent with a note
    Reject {
        id: TaskId,
        #[arg(allow_hyphen_values = true)]
        note: String,
        /// Make the note a finding on this file, line or range
        #[arg(long, value_name = "FILE[:LINE[-LINE]]")]
        at: Option<String>,
        /// The work removes those lines, so they are numbered as in the base
        #[arg(long, requires = "at")]
        removed: bool,
        /// Only if the work is still at this commit
        #[arg(long, value_name = "SHA")]
        commit: Option<String>,
    },
    /// Send a message to a task's agent
    Send {
        id: TaskId,
        #[arg(allow_hyphen_values = true, required_unless_present = "file")]
        text: Option<String>,
        /// Read the message from a file, or from standard input with -
        #[arg(long, value_name = "PATH", conflicts_with = "text")]
        file: Option<PathBuf>,
        /// Inside a run: interrupt the current turn, as a person's message always does
        #[arg(long)]
        urgent: bool,
    },
    /// Watch a task live and type to its agent. For a terminal agent, connect to its terminal
    /// (Ctrl-] detaches)
    Attach {
        id: TaskId,
        /// Only watch
        #[arg(long)]
        observe: bool,
    },
    /// Continue a task's conversation yourself, in the agent's own interface. The task resumes when
    /// you exit
    Takeover { id: TaskId },
    /// Talk to an agent in its own interface, in a fresh workspace. The check starts when you exit
    Chat(Box<TaskArgs>),
    /// Turn the board's web page on, and print and open its sign-in link
    Web(WebArgs),
    /// Try your notifications, or pair a Telegram chat
    #[command(subcommand)]
    Notify(NotifyCommand),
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
    /// Keep a goal going for weeks: on a cron rule, measure it and let a lead add the next tasks
    #[command(subcommand)]
    Goal(GoalCommand),
    /// Add a task for each issue that has a label or matches a filter. Manage the watch with
    /// `inspan schedule`
    Watch(Box<WatchIssuesArgs>),
    /// Show cost, tokens, time and outcomes by day, repository, agent and model. Inside a run:
    /// message the parent task
    Report(ReportArgs),
    /// Pause tasks, and stop their agents
    Pause(TaskSelection),
    /// Resume paused tasks
    Resume(TaskSelection),
    /// Cancel tasks. Their workspaces stay until you clean them
    Cancel(TaskIds),
    /// Reopen tasks that are cancelled, stuck or paused, with this shell's environment
    Retry {
        #[command(flatten)]
        tasks: TaskIds,
        /// Start a new conversation from a brief
        #[arg(long)]
        fresh: bool,
    },
    /// Run the check again, after a flake or a fix by hand
    Recheck(TaskIds),
    /// Change a task's settings, or its prompt before it starts. This also reloads its config
    Edit {
        id: TaskId,
        #[command(flatten)]
        task: Box<TaskArgs>,
        /// Remove the attachment of this name; repeatable
        #[arg(long, value_name = "NAME")]
        detach: Vec<String>,
    },
    /// Add a task that undoes a landing, through the same check and an approval
    Revert {
        id: TaskId,
        #[command(flatten)]
        options: Box<TaskOptions>,
    },
    /// Save the workspaces of finished tasks under a ref, and remove them
    ///
    /// It also removes the directories of checks that are not running. With no ID, it then says what
    /// takes the space in the home.
    Clean {
        /// [default: every finished task, except those with another tool's worktrees]
        #[arg(value_name = "ID")]
        ids: Vec<TaskId>,
        /// Only say what would be removed
        #[arg(long)]
        dry_run: bool,
    },
    /// Restore a cleaned workspace
    Restore { id: TaskId },
    /// Import the tasks and history of agent-dealer, Agent 007 or marver
    Import(ImportArgs),
    /// List the plans, results and other records that an imported task came with, or print one
    Artifacts { id: TaskId, number: Option<usize> },
    /// Set up this repository: propose a check (and pull requests, if it is on a forge), write the
    /// config, and try the setup and the check
    Init(InitArgs),
    /// Trust this repository's commands and flows, and its agents' hooks, MCP servers and allow
    /// rules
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
    Agent(InRunCommand),
}

#[derive(Debug, clap::Args)]
pub(crate) struct ListArgs {
    /// Include finished tasks
    #[arg(short, long)]
    pub(crate) all: bool,
    /// Only the tasks of this repository
    #[arg(long, value_name = "PATH")]
    pub(crate) repo: Option<PathBuf>,
    /// Only the tasks in this state
    #[arg(long, value_parser = one_of::<State>(State::WORDS))]
    pub(crate) state: Option<State>,
    /// Only the tasks with this label
    #[arg(long)]
    pub(crate) label: Option<String>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct EventsArgs {
    /// Keep printing new events
    #[arg(short, long)]
    pub(crate) follow: bool,
    /// Only this task's events
    #[arg(long, value_name = "ID")]
    pub(crate) task: Option<TaskId>,
    /// Only the events after this sequence number
    #[arg(long, value_name = "SEQ", default_value_t = 0)]
    pub(crate) after: u64,
}

#[derive(Debug, clap::Args)]
pub(crate) struct WaitArgs {
    /// The tasks. Inside a run, give none: after its turn, the task sleeps until a message or the
    /// timeout
    #[arg(value_name = "ID")]
    pub(crate) ids: Vec<TaskId>,
    /// Give up after this long, such as 30s or 5m
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub(crate) timeout: Option<Duration>,
    /// Return as soon as any one of the tasks is done, is cancelled or needs you
    #[arg(long)]
    pub(crate) any: bool,
    /// Keep waiting while a task needs you
    #[arg(long, value_name = "STATE")]
    pub(crate) until: Option<WaitUntil>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum WaitUntil {
    Done,
}

#[derive(Debug, clap::Args)]
pub(crate) struct ReportArgs {
    /// Inside a run: send this to the task's parent instead
    #[arg(conflicts_with_all = ["by", "since"], allow_hyphen_values = true)]
    pub(crate) text: Option<String>,
    /// Interrupt the parent's current turn
    #[arg(long, requires = "text")]
    pub(crate) urgent: bool,
    /// Only this table
    #[arg(long, value_name = "GROUP")]
    pub(crate) by: Option<ReportGrouping>,
    /// Only the runs that started within this time, such as 7d
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub(crate) since: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum ReportGrouping {
    Day,
    Repo,
    Agent,
    Model,
}

#[derive(Debug, clap::Args)]
pub(crate) struct TaskIds {
    #[arg(required = true, value_name = "ID")]
    pub(crate) ids: Vec<TaskId>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct TaskSelection {
    #[arg(value_name = "ID", required_unless_present = "all")]
    pub(crate) ids: Vec<TaskId>,
    /// Every task that it applies to
    #[arg(long, conflicts_with = "ids")]
    pub(crate) all: bool,
}

/// clap's error message in one line, without the usage and hints.
pub(crate) fn error_summary(error: &clap::Error) -> String {
    let rendered = error.render().to_string();
    text::one_line(rendered.split("\n\n").next().unwrap_or_default().trim_start_matches("error: "))
}

/// A parser for one of an enum's words, which also lists them in the help.
fn one_of<T>(words: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: std::str::FromStr<Err = String> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(words).try_map(|word| word.parse())
}
