//! The command line.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Parser, Subcommand, ValueEnum};
use inspan_config::{parse_dollars, parse_duration};
use inspan_core::{AskId, Landing, Mode, State, TaskId};

/// Runs a queue of tasks on coding agents in parallel git worktrees, checks their work, and lands it
#[derive(Debug, Parser)]
#[command(name = "inspan", version, max_term_width = 100, after_help = AFTER_HELP)]
pub(crate) struct Args {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// Print JSON, errors included
    #[arg(long, global = true, display_order = 100)]
    pub(crate) json: bool,
}

const AFTER_HELP: &str = "\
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
    Demo,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    Hook,
    #[command(hide = true)]
    Host { dir: PathBuf, socket: PathBuf },
}

#[derive(Debug, Subcommand)]
pub(crate) enum ClientCommand {
    /// Queue a task, and print its id
    Add(Box<TaskArgs>),
    /// Add a task, follow it, and put its asks to you. Ctrl-C only detaches
    Run(Box<TaskArgs>),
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
    /// Return when each task is done, is cancelled or needs you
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
    },
    /// Give a task's agent a message
    Send {
        id: TaskId,
        #[arg(allow_hyphen_values = true, required_unless_present = "file")]
        text: Option<String>,
        /// Read the message from a file, or from standard input with -
        #[arg(long, value_name = "PATH", conflicts_with = "text")]
        file: Option<PathBuf>,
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
    /// Show cost, tokens, time and outcomes by day, repository, agent and model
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
        /// [default: every finished task]
        #[arg(value_name = "ID")]
        ids: Vec<TaskId>,
        /// Only say what would be removed
        #[arg(long)]
        dry_run: bool,
    },
    /// Bring a cleaned workspace back
    Restore { id: TaskId },
    /// Propose a check for this repository, and write it to the config
    Init(InitArgs),
    /// Let the commands in this repository's .inspan/config.toml run
    Trust(TrustArgs),
    /// Check git, the agents, the config and the store
    Doctor {
        /// Add a paused task for each branch or worktree of inspan's that no task owns
        #[arg(long)]
        adopt: bool,
    },
    /// Back up, check or restore the database
    #[command(subcommand)]
    Db(DbCommand),
}

#[derive(Debug, clap::Args)]
pub(crate) struct TaskArgs {
    /// What the agent should do. Put -- before one that looks like a flag
    #[arg(allow_hyphen_values = true)]
    pub(crate) prompt: Option<String>,
    /// Read the prompt from a file, or from standard input with -
    #[arg(long, value_name = "PATH", conflicts_with = "prompt")]
    pub(crate) file: Option<PathBuf>,
    /// A repository to work on; repeatable [default: the current one]
    #[arg(long = "repo", value_name = "PATH")]
    pub(crate) repos: Vec<PathBuf>,
    /// The branch to start from and land on; once, or once for each --repo [default: the checkout's]
    #[arg(long = "base", value_name = "BRANCH")]
    pub(crate) bases: Vec<String>,
    #[command(flatten)]
    pub(crate) options: TaskOptions,
}

#[derive(Debug, clap::Args)]
pub(crate) struct TaskOptions {
    /// Also the subject of the landed commit [default: the prompt's first line]
    #[arg(long, allow_hyphen_values = true)]
    pub(crate) title: Option<String>,
    /// A shell command, run at the worktree's root, that must pass before the work can land
    #[arg(long, value_name = "CMD")]
    pub(crate) check: Option<String>,
    /// Run no check, whatever the config says
    #[arg(long, conflicts_with = "check")]
    pub(crate) no_check: bool,
    /// Land once the check passes, without your approval
    #[arg(long)]
    pub(crate) auto_land: bool,
    /// Ask for your approval, whatever the config says
    #[arg(long, conflicts_with = "auto_land")]
    pub(crate) no_auto_land: bool,
    /// How the work joins its base [default: squash]
    #[arg(long, value_name = "HOW", value_parser = words::<Landing>(Landing::WORDS))]
    pub(crate) land: Option<Landing>,
    /// The agent's profile [default: the first known CLI on PATH]
    #[arg(long, value_name = "NAME")]
    pub(crate) agent: Option<String>,
    /// The agent's model
    #[arg(long, value_name = "NAME")]
    pub(crate) model: Option<String>,
    /// What the agent may do unasked [default: edit]
    #[arg(long, value_parser = words::<Mode>(Mode::WORDS))]
    pub(crate) mode: Option<Mode>,
    /// A command or tool that the agent may use unasked, such as "cargo build *"; repeatable
    #[arg(long, value_name = "PATTERN")]
    pub(crate) allow: Vec<String>,
    /// Stop the agent, and ask, once the task has cost this many dollars
    #[arg(long, value_name = "USD", value_parser = parse_dollars)]
    pub(crate) budget: Option<u64>,
    /// The same, for tokens in and out
    #[arg(long, value_name = "N")]
    pub(crate) token_budget: Option<NonZeroU64>,
    /// The same, for time at work, such as 30m
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub(crate) time_limit: Option<Duration>,
    /// The steps that the task goes through [default: code]
    #[arg(long, value_name = "NAME")]
    pub(crate) flow: Option<String>,
    /// The task's branch [default: inspan/ID-TITLE]
    #[arg(long, value_name = "NAME")]
    pub(crate) branch: Option<String>,
    /// Start once that task is done, from the base as it then is; repeatable
    #[arg(long, value_name = "ID")]
    pub(crate) after: Vec<TaskId>,
    /// A word to find the task by; repeatable
    #[arg(long = "label", value_name = "LABEL")]
    pub(crate) labels: Vec<String>,
    /// Higher starts sooner [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub(crate) priority: Option<i32>,
    /// A file for the agent to read; repeatable
    #[arg(long = "attach", value_name = "FILE")]
    pub(crate) attachments: Vec<PathBuf>,
    /// Hold the task until `inspan resume`
    #[arg(long)]
    pub(crate) paused: bool,
    /// In one repository, the same key gives the same task
    #[arg(long)]
    pub(crate) key: Option<String>,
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
    #[command(flatten)]
    pub(crate) tasks: Ids,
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

#[derive(Debug, clap::Args)]
pub(crate) struct InitArgs {
    /// Write the repository's own .inspan/config.toml instead of your config
    #[arg(long)]
    pub(crate) shared: bool,
    /// The check, instead of the proposed one
    #[arg(long, value_name = "CMD")]
    pub(crate) check: Option<String>,
    /// [default: the current one]
    #[arg(long, value_name = "PATH")]
    pub(crate) repo: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct TrustArgs {
    /// List what is trusted or always allowed: everywhere, or with --repo in one repository
    #[arg(long, conflicts_with = "revoke")]
    pub(crate) list: bool,
    /// Take back one entry of the list by its text, or all of this repository's
    #[arg(long, value_name = "TEXT", num_args = 0..=1)]
    pub(crate) revoke: Option<Option<String>>,
    /// [default: the current one]
    #[arg(long, value_name = "PATH")]
    pub(crate) repo: Option<PathBuf>,
    /// The branch whose commands to trust [default: the checkout's]
    #[arg(long, value_name = "BRANCH", conflicts_with_all = ["list", "revoke"])]
    pub(crate) base: Option<String>,
}

#[derive(Debug, Subcommand)]
pub(crate) enum DbCommand {
    /// Write a consistent copy, even while tasks run. It overwrites nothing
    Backup { file: PathBuf },
    /// Read every page and record
    Check,
    /// Put a backup in place, keep what it replaces, and pause the unfinished tasks
    Restore { file: PathBuf },
}

#[derive(Debug, Subcommand)]
pub(crate) enum DaemonCommand {
    #[command(flatten)]
    Control(DaemonControl),
    /// Run the daemon in the foreground
    Run {
        /// Leave the terminal's session, and say on standard output how the start went
        #[arg(long, hide = true)]
        detached: bool,
    },
}

#[derive(Debug, Subcommand)]
pub(crate) enum DaemonControl {
    /// Start it, unless it runs. Other commands do so by themselves
    Start,
    /// Stop it. Agents go on working
    Stop {
        /// Stop every agent and check too. They resume with the next daemon
        #[arg(long)]
        all: bool,
    },
    /// Stop it and start it. Agents go on working
    Restart,
    /// Say whether it runs, and start nothing
    Status,
    /// Print the end of its log
    Log {
        /// How many lines
        #[arg(short = 'n', long, value_name = "N", default_value_t = 200)]
        lines: usize,
    },
    /// Write a systemd user unit or a launchd agent that starts it at login
    Install {
        /// Print the file instead
        #[arg(long)]
        print: bool,
    },
}

fn words<T>(words: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: std::str::FromStr<Err = String> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(words).try_map(|word| word.parse())
}
