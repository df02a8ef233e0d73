//! Requests to the daemon, and the responses that are not views of a task. This file has the
//! headers, the error body and the daemon's own status.

mod brief;
mod cleanup;
mod log_streams;
mod notifications;
mod queries;
mod schedules;
mod task_actions;
mod usage_report;

use std::path::PathBuf;

use inspan_core::UserError;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::brief::{Brief, BriefQuery, ReviewItem};
pub use self::cleanup::{AdoptOrphanRequest, CleanupPlan, Orphan};
pub use self::log_streams::{EventsQuery, LogItem, LogQuery};
pub use self::notifications::{ChannelTest, Pairing};
pub use self::queries::{
    Diff, DiffQuery, FileChange, ListQuery, Notes, PromptQuery, RepoQuery, StepPrompt, TaskIdsQuery,
};
pub use self::schedules::{
    GoalRequest, ScheduleAction, ScheduleEdit, ScheduleRequest, ScheduleResult,
};
pub use self::task_actions::{Action, ActionResult, Comment, LeadRequest, TaskRequest};
pub use self::usage_report::{QuotaView, Report, ReportQuery, ReportRow};

/// On a request: a repeat with the same value gets the first one's answer, and does nothing.
pub const REQUEST_ID: &str = "idempotency-key";
/// On a request: the client's version. On a response: the daemon's.
pub const VERSION: &str = "inspan-version";
/// On a response, while the user's config has a fault.
pub const CONFIG_BROKEN: &str = "inspan-config-broken";
/// The status with which a daemon rejects a newer client, before doing anything.
pub const OUTDATED: u16 = 426;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ErrorBody {
    pub error: UserError,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DaemonStatus {
    pub pid: u32,
    pub version: String,
    pub started_at: Timestamp,
    #[schema(value_type = String)]
    pub home: PathBuf,
    #[schema(value_type = String)]
    pub socket: PathBuf,
    #[schema(value_type = String)]
    pub log: PathBuf,
    pub open_tasks: usize,
    pub live_runs: usize,
    /// The live runs whose hosts the daemon is connected to.
    #[serde(default)]
    pub followed_runs: usize,
    /// The spare workspaces that are ready.
    #[serde(default)]
    pub spare_workspaces: usize,
    /// Why spare workspaces could not be made, for each repository where that failed.
    #[serde(default)]
    pub spare_errors: Vec<UserError>,
    /// Why notifications do not arrive, for each channel where they do not.
    #[serde(default)]
    pub notify_errors: Vec<UserError>,
    pub config_error: Option<UserError>,
    /// Why changes cannot be stored just now.
    pub store_error: Option<UserError>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Shutdown {
    /// Stop every run first.
    pub all: bool,
}
