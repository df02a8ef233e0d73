//! The arguments of `lead`, `notes` and `trace`, and the commands that an agent uses inside its
//! run.

use std::path::PathBuf;

use clap::Subcommand;
use inspan_core::TaskId;

use super::TaskArgs;

#[derive(Debug, clap::Args)]
#[command(mut_arg("prompt", |arg| arg.value_name("GOAL").help("What its tasks should achieve together")))]
pub(crate) struct LeadArgs {
    /// Let the lead answer its children's permission asks, up to its own mode
    #[arg(long)]
    pub(crate) answer_permissions: bool,
    #[command(flatten)]
    pub(crate) task: Box<TaskArgs>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct NotesArgs {
    /// The task [default: inside a run, its own; otherwise this repository's notes]
    pub(crate) id: Option<TaskId>,
    /// A repository's notes, which later tasks are given [default: the current one]
    #[arg(long, value_name = "PATH", num_args = 0..=1, default_missing_value = ".", conflicts_with = "id")]
    pub(crate) repo: Option<PathBuf>,
    /// A goal's memory
    #[arg(long, value_name = "NAME", conflicts_with_all = ["id", "repo"])]
    pub(crate) goal: Option<String>,
    /// Replace the notes with this text
    #[arg(long, value_name = "TEXT", group = "change", allow_hyphen_values = true)]
    pub(crate) set: Option<String>,
    /// Append this text to the notes
    #[arg(long, value_name = "TEXT", group = "change", allow_hyphen_values = true)]
    pub(crate) append: Option<String>,
    /// Replace the notes with a file, or with standard input for -
    #[arg(long, value_name = "PATH", group = "change")]
    pub(crate) file: Option<PathBuf>,
    /// Open the notes in your editor
    #[arg(long, group = "change")]
    pub(crate) edit: bool,
}

#[derive(Debug, clap::Args)]
pub(crate) struct TraceArgs {
    /// A task's id, or the first 8 or more digits of a trace's [default: list the newest traces]
    pub(crate) id: Option<String>,
    /// Print one span per line, as JSON
    #[arg(long, requires = "id")]
    pub(crate) jsonl: bool,
    /// Send the trace's finished spans to this OTLP/HTTP endpoint, such as http://localhost:4318
    #[arg(long, value_name = "URL", requires = "id", conflicts_with = "jsonl")]
    pub(crate) otlp: Option<String>,
}

#[derive(Debug, Subcommand)]
pub(crate) enum InRunCommand {
    /// Inside a run: put a question in the inbox. Its answer comes as a message
    Ask {
        #[arg(allow_hyphen_values = true)]
        question: String,
        /// An answer to offer; repeatable
        #[arg(long = "choice", value_name = "TEXT")]
        choices: Vec<String>,
        /// The answer that you recommend
        #[arg(long, value_name = "TEXT")]
        recommend: Option<String>,
        /// What the person needs to know to answer
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        detail: Option<String>,
    },
    /// Inside a run: continue in a new conversation, from a brief, once this turn ends
    Refresh {
        /// Replaces the task's notes
        #[arg(allow_hyphen_values = true)]
        notes: Option<String>,
    },
    /// Inside a run: say that the work is complete, once this turn ends
    Finish {
        #[arg(allow_hyphen_values = true)]
        summary: Option<String>,
    },
}
