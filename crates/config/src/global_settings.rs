//! The settings that apply to all tasks. Only the user's config can give them.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use inspan_core::agent::Mode;
use inspan_core::delegation::DelegationLimits;
use inspan_core::world::Policy;
use jiff::tz::TimeZone;

use crate::setting_macros::settings;
use crate::toml_reader::Paths;
use crate::value_types::{Count, Dollars, Limit, Percent, Size, Url};

settings! {
    pub struct GlobalSettings {
        /// Agents at work. One that waits at an ask gives up its slot.
        slots: usize as Count = 4;
        /// Agent processes, including those that wait; [the rest are stopped](tasks.md#answer-an-ask).
        /// If unset, 3 × `slots`.
        max_live: usize as Count;
        /// Checks that run at once.
        check_slots: usize as Count = 2;
        /// The ceiling on [modes](agents.md#modes).
        max_mode: Mode = "auto";
        /// Generations of [children](delegation.md#children) below a task that you added; 0 turns
        /// delegation off.
        max_depth: usize = 3;
        /// Live children of one task.
        max_children: usize as Count = 8;
        /// Tasks ever added below one that you added.
        max_descendants: usize as Count = 100;
        /// Messages, questions and refreshes of one task in a minute.
        max_messages: usize as Count = 20;
        /// The wait before a retry. It doubles each time, up to 5 minutes.
        retry_delay: Duration = "5s";
        /// How long an agent may be silent before it is interrupted.
        stall_after: Duration as Limit = "15m";
        /// The [budget](queue.md#set-a-budget) for one day, across all tasks.
        daily_budget: u64 as Dollars;
        /// The share of each [quota window](queue.md#keep-quota-for-yourself) that no new task starts on.
        quota_reserve: u8 as Percent = "0%";
        /// Prevent idle sleep while a task runs, with `systemd-inhibit` or `caffeinate`.
        keep_awake: bool = true;
        /// Remove a workspace once its task has landed.
        auto_clean: bool = true;
        /// Output kept for each run. The log marks where it was cut.
        pub log_limit: u64 as Size = "16MiB";
        /// How long a finished task's output and attachments are kept. Older ones are removed when
        /// the daemon starts or a task ends.
        pub log_retention: Duration = "30d";
        /// How long a finished task's events and spans are kept, and its refs that hold only landed
        /// work; never less than `log_retention`. See [what is kept](workspaces.md#what-is-kept).
        pub history_retention: Duration = "90d";
        /// Directories whose repositories [the board](board.md) offers, up to 3 levels down and
        /// 2,000 directories in all.
        pub scan_roots: Vec<PathBuf> as Paths = [];
        /// With less [free disk space](workspaces.md#disk-space), tasks wait to start.
        pub min_free_disk: u64 as Size = "1GiB";
        /// Where the workspaces' blocks of [ports](workspaces.md#write-your-own-setup) start.
        pub first_port: u16 as NonZeroU16 = 20000;
        /// How often an open [pull request](pull-requests.md) is read.
        pub poll_every: Duration as Limit = "30s";
        /// The address of Linear's API.
        pub linear_api: String as Url = "https://api.linear.app/graphql";
    }
}

settings! {
    pub(crate) struct TraceTable {
        /// The collector that spans are [exported](api.md#export) to.
        otlp: String as Url;
        /// HTTP headers to send with them.
        headers: BTreeMap<String, String> = {};
    }
}

/// Where spans are sent, as OTLP over HTTP.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OtlpCollector {
    pub url: String,
    pub headers: BTreeMap<String, String>,
}

impl GlobalSettings {
    /// What the planner needs of these settings. The caller adds what other tables say.
    pub(crate) fn policy(&self) -> Policy {
        Policy {
            slots: self.slots,
            max_live: self.max_live.unwrap_or(Policy::LIVE_PER_SLOT * self.slots),
            check_slots: self.check_slots,
            max_mode: self.max_mode,
            retry_delay: self.retry_delay,
            stall_after: self.stall_after,
            auto_clean: self.auto_clean,
            keep_awake: self.keep_awake,
            daily_budget: self.daily_budget,
            quota_reserve: self.quota_reserve,
            delegation: DelegationLimits {
                max_depth: self.max_depth,
                max_children: self.max_children,
                max_descendants: self.max_descendants,
                max_messages: self.max_messages,
            },
            time_zone: TimeZone::system(),
            agents: BTreeMap::new(),
            pools: BTreeMap::new(),
            rules: Vec::new(),
        }
    }
}

impl TraceTable {
    pub(crate) fn collector(self) -> Option<OtlpCollector> {
        Some(OtlpCollector { url: self.otlp?, headers: self.headers })
    }
}
