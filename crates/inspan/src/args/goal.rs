//! The arguments of `goal`.

use clap::Subcommand;
use inspan_config::parse_dollars;
use inspan_core::goal::{Better, MetricValue};

use super::{TaskArgs, one_of};

#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub(crate) enum GoalCommand {
    /// Add a goal. The flags of `add` apply to each round's lead and its tasks
    Add(Box<GoalArgs>),
    /// Change a goal, its settings or its flags. What you leave out stays as it is
    Edit(Box<GoalArgs>),
    /// List the goals, with where each stands
    List,
    /// Show a goal's rounds, tasks and memory. `inspan notes --goal NAME --edit` edits the memory
    Show { name: String },
    /// Start no more rounds. One that is under way goes on
    Pause { name: String },
    /// Let a paused goal start rounds again
    Resume { name: String },
    /// Start a round now, and print the id of its lead
    Run { name: String },
    /// Remove a goal, with its memory and its history. Its tasks stay, and a round under way is paused
    Remove { name: String },
}

#[derive(Debug, clap::Args)]
#[command(mut_arg("prompt", |arg| arg.value_name("GOAL").help("What its tasks should achieve, unless --file gives that")))]
pub(crate) struct GoalArgs {
    /// One word that names it
    pub(crate) name: String,
    /// A shell command that prints a number. It runs confined, on the base, before each round
    #[arg(long, value_name = "CMD")]
    pub(crate) metric: Option<String>,
    /// Which way the metric should go [default: lower]
    #[arg(long, value_name = "DIRECTION", value_parser = one_of::<Better>(Better::WORDS))]
    pub(crate) better: Option<Better>,
    /// Stop, and ask, once the metric reaches this
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub(crate) target: Option<MetricValue>,
    /// Have no target, and so never stop for the metric
    #[arg(long, conflicts_with = "target")]
    pub(crate) no_target: bool,
    /// What its leads and their tasks may cost from one Monday to the next [default: 25]
    #[arg(long, value_name = "USD", value_parser = parse_dollars)]
    pub(crate) weekly_budget: Option<u64>,
    /// How many of its tasks may be unfinished at once [default: 3]
    #[arg(long, value_name = "N")]
    pub(crate) max_open: Option<usize>,
    /// When a round starts, as a cron rule [default: @daily]
    #[arg(long, value_name = "RULE")]
    pub(crate) cron: Option<String>,
    /// The time zone in which the rule is read [default: this shell's]
    #[arg(long, value_name = "ZONE")]
    pub(crate) tz: Option<String>,
    #[command(flatten)]
    pub(crate) task: TaskArgs,
}
