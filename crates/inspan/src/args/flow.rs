//! The arguments of `flow`.

use clap::Subcommand;
use inspan_core::TaskId;

#[derive(Debug, Subcommand)]
pub(crate) enum FlowCommand {
    /// List the flows: the built-in ones, yours and this repository's
    List,
    /// Draw a flow, or print the prompt that one of its steps would get
    Show(FlowShowArgs),
    /// Report unknown steps, cycles, unbounded loops and missing skills, with file and line
    Check {
        /// Names, or paths of files [default: every flow]
        #[arg(value_name = "FLOW")]
        flows: Vec<String>,
    },
}

#[derive(Debug, clap::Args)]
pub(crate) struct FlowShowArgs {
    /// A name, or the path of a file [default: code]
    #[arg(value_name = "FLOW", conflicts_with = "task")]
    pub(crate) name: Option<String>,
    /// Print this step's prompt. Values that come from a task are shown as <task>, <diff> and so on
    #[arg(long, value_name = "STEP")]
    pub(crate) prompt: Option<String>,
    /// Put this in place of <task>
    #[arg(
        long,
        value_name = "PROMPT",
        requires = "prompt",
        conflicts_with = "task",
        allow_hyphen_values = true
    )]
    pub(crate) text: Option<String>,
    /// Use this task's flow and its current work
    #[arg(long, value_name = "ID")]
    pub(crate) task: Option<TaskId>,
    /// Print the flow's file, as a starting point for your own
    #[arg(long, conflicts_with_all = ["prompt", "task"])]
    pub(crate) toml: bool,
}
