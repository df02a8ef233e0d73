//! The flags that describe a task.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use inspan_config::{parse_dollars, parse_duration};
use inspan_core::TaskId;
use inspan_core::agent::Mode;
use inspan_core::forge::MergeMethod;
use inspan_core::landing::LandMethod;
use jiff::Timestamp;

use super::one_of;

#[derive(Debug, clap::Args)]
pub(crate) struct TaskArgs {
    /// What the agent should do. If it looks like a flag, put -- before it
    #[arg(allow_hyphen_values = true)]
    pub(crate) prompt: Option<String>,
    /// Read the prompt from a file, or from standard input with -
    #[arg(long, value_name = "PATH", conflicts_with = "prompt")]
    pub(crate) file: Option<PathBuf>,
    /// Take the prompt from an issue, and close the issue when the work lands: a URL, '#12' or
    /// ENG-123
    #[arg(long, value_name = "REF")]
    pub(crate) issue: Option<String>,
    #[command(flatten)]
    pub(crate) setting: NewTaskOptions,
}

// The repositories and options of a task. A doc comment here would replace the commands' help.
#[derive(Debug, clap::Args)]
pub(crate) struct NewTaskOptions {
    /// A repository to work on; repeatable [default: the current one]
    #[arg(long = "repo", value_name = "PATH")]
    pub(crate) repos: Vec<PathBuf>,
    /// The branch to start from and land on; once, or once for each --repo [default: the checkout's; with --land pr, the remote's default]
    #[arg(long = "base", value_name = "BRANCH")]
    pub(crate) bases: Vec<String>,
    #[command(flatten)]
    pub(crate) options: TaskOptions,
}

#[derive(Debug, clap::Args)]
pub(crate) struct TaskOptions {
    /// The task's title, and the subject of the landed commit [default: the prompt's first line]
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
    /// How the work lands on its base [default: squash]
    #[arg(long, value_name = "HOW", value_parser = one_of::<LandMethod>(LandMethod::WORDS))]
    pub(crate) land: Option<LandMethod>,
    /// Open the pull request as a draft
    #[arg(long)]
    pub(crate) draft: bool,
    /// Merge the pull request once it is green [default method: squash]
    #[arg(long, value_name = "METHOD", num_args = 0..=1, require_equals = true, default_missing_value = "squash", value_parser = one_of::<MergeMethod>(MergeMethod::WORDS))]
    pub(crate) merge: Option<MergeMethod>,
    /// The agent's profile [default: the first known CLI on PATH]
    #[arg(long, value_name = "NAME")]
    pub(crate) agent: Option<String>,
    /// The agent that reviews and judges. Unless --flow is given, this selects the flow `reviewed`
    /// [default: the task's agent, in a new conversation]
    #[arg(long, value_name = "NAME")]
    pub(crate) reviewer: Option<String>,
    /// An acceptance criterion, given to the agent and the reviewer; repeatable
    #[arg(long = "accept", value_name = "CRITERION", allow_hyphen_values = true)]
    pub(crate) criteria: Vec<String>,
    /// Something that only you can confirm, which holds the landing until you do; repeatable
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(crate) verify: Vec<String>,
    /// Run the task's agents and checks on a worker of this pool, or `local`
    #[arg(long, value_name = "POOL")]
    pub(crate) on: Option<String>,
    /// The agent's model
    #[arg(long, value_name = "NAME")]
    pub(crate) model: Option<String>,
    /// What the agent may do without asking [default: edit]
    #[arg(long, value_parser = one_of::<Mode>(Mode::WORDS))]
    pub(crate) mode: Option<Mode>,
    /// A command or tool that the agent may use without asking, such as "cargo build *"; repeatable
    #[arg(long, value_name = "PATTERN")]
    pub(crate) allow: Vec<String>,
    /// Turn the sandbox off: checks and hooks run as you, and the agent asks before its commands
    #[arg(long)]
    pub(crate) no_sandbox: bool,
    /// Require the sandbox, also for `command` agents and every setup. Nothing runs where it is
    /// unavailable
    #[arg(long, conflicts_with = "no_sandbox")]
    pub(crate) sandbox: bool,
    /// Stop the agent, and ask, once the task has cost this many dollars
    #[arg(long, value_name = "USD", value_parser = parse_dollars)]
    pub(crate) budget: Option<u64>,
    /// Stop the agent, and ask, once the task has used this many tokens (input and output)
    #[arg(long, value_name = "N")]
    pub(crate) token_budget: Option<NonZeroU64>,
    /// Stop the agent, and ask, once the task has worked for this long, such as 30m
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub(crate) time_limit: Option<Duration>,
    /// The steps that the task goes through; `inspan flow list` shows them [default: code]
    #[arg(long, value_name = "NAME")]
    pub(crate) flow: Option<String>,
    /// The task's branch [default: inspan/ID-TITLE]
    #[arg(long, value_name = "NAME")]
    pub(crate) branch: Option<String>,
    /// Start after that task is done, from the base at that time; repeatable
    #[arg(long, value_name = "ID")]
    pub(crate) after: Vec<TaskId>,
    /// Build on that task's checked work before it lands, follow its changes, and land after it
    #[arg(long, value_name = "ID")]
    pub(crate) stack_on: Option<TaskId>,
    /// Start no sooner than this: 02:30, "tomorrow 9:00", "2027-01-31 18:00", "in 2h"
    #[arg(long, value_name = "TIME", value_parser = crate::parse_time::parse)]
    pub(crate) at: Option<Timestamp>,
    /// A label to filter tasks by; repeatable
    #[arg(long = "label", value_name = "LABEL")]
    pub(crate) labels: Vec<String>,
    /// Tasks with a higher priority start first [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub(crate) priority: Option<i32>,
    /// A file for the agent to read; repeatable
    #[arg(long = "attach", value_name = "FILE")]
    pub(crate) attachments: Vec<PathBuf>,
    /// Hold the task until `inspan resume`
    #[arg(long)]
    pub(crate) paused: bool,
    /// An idempotency key: adding it again in the same repository returns the existing task
    #[arg(long)]
    pub(crate) key: Option<String>,
}
