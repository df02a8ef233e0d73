//! The arguments of `schedule` and `watch`.

use clap::Subcommand;
use inspan_core::ScheduleId;

use super::tracker_flags::TrackerFlags;
use super::{NewTaskOptions, TaskArgs};

#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub(crate) enum ScheduleCommand {
    /// Add a task whenever a cron rule fires, and print the schedule's id
    Add {
        /// Five fields in quotes, such as "30 2 * * mon-fri"; or @hourly, @daily, @weekly, @monthly, @yearly
        cron: String,
        #[command(flatten)]
        task: Box<TaskArgs>,
        /// The time zone in which the rule is read, such as Europe/Lisbon [default: this shell's]
        #[arg(long, value_name = "ZONE")]
        tz: Option<String>,
    },
    /// Change a schedule's rule, or the task that it adds
    Edit {
        id: ScheduleId,
        #[command(flatten)]
        task: Box<TaskArgs>,
        /// The new rule
        #[arg(long, value_name = "RULE")]
        cron: Option<String>,
        /// The time zone in which the rule is read
        #[arg(long, value_name = "ZONE")]
        tz: Option<String>,
    },
    /// List the schedules, with when each fires next
    List,
    /// Stop a schedule from firing
    Pause { id: ScheduleId },
    /// Let a paused schedule fire again, starting from now
    Resume { id: ScheduleId },
    /// Fire a schedule now, and print the new task's id
    Run { id: ScheduleId },
    /// Remove a schedule. The tasks that it added stay
    Remove { id: ScheduleId },
}

#[derive(Debug, clap::Args)]
pub(crate) struct WatchIssuesArgs {
    /// A label, assignee:NAME or author:NAME; on Linear also team:KEY and state:NAME. An issue must
    /// match all of them
    #[arg(required_unless_present_any = TrackerFlags::with_a_query(), value_name = "FILTER")]
    pub(crate) terms: Vec<String>,
    #[command(flatten)]
    pub(crate) trackers: TrackerFlags,
    /// When to check for new issues, as a cron rule
    #[arg(long, value_name = "RULE", default_value = "* * * * *")]
    pub(crate) cron: String,
    #[command(flatten)]
    pub(crate) setting: NewTaskOptions,
}
