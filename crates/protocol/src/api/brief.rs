//! What has happened while a person was away, and what to do first.

use inspan_core::TaskId;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{QuotaView, ReportRow};
use crate::view::{AskView, Overlap, TaskRow};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, IntoParams,
)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct BriefQuery {
    /// By default, the start of the last hour or more in which no person gave a command.
    pub since: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Brief {
    pub since: Timestamp,
    /// Finished work that waits for approval, in the order in which to review it.
    pub review: Vec<ReviewItem>,
    /// Questions, permissions and the other asks that only need an answer.
    pub decisions: Vec<AskView>,
    /// The asks of tasks that have failed or run out of something.
    pub stuck: Vec<AskView>,
    /// Tasks that have no ask, and wait for a limit, a retry or something outside inspan.
    pub delayed: Vec<TaskRow>,
    /// The tasks that were finished since then, oldest first.
    pub done: Vec<TaskRow>,
    pub cancelled: Vec<TaskRow>,
    /// How many other tasks are running or queued.
    pub in_progress: usize,
    /// The totals of the runs since then.
    pub spent: ReportRow,
    #[serde(default)]
    pub quotas: Vec<QuotaView>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReviewItem {
    pub ask: AskView,
    pub overlaps: Vec<Overlap>,
    /// The tasks that wait for this one.
    pub blocks: Vec<TaskId>,
}
