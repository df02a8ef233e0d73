//! Where a job has been placed, or why it has not.

use std::collections::BTreeMap;

use inspan_core::{Worker, text};
use serde::Deserialize;

use crate::{Nomad, Result};

#[derive(Clone, Debug)]
pub struct Allocation {
    pub id: String,
    pub worker: Worker,
    pub stage: Stage,
}

/// From most alive to least.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Running,
    Starting,
    /// Nomad has lost sight of its worker.
    Unknown,
    Ended,
    /// With what Nomad says of it.
    Failed(String),
}

/// Why Nomad has not placed a job.
#[derive(Clone, Debug)]
pub struct Shortage {
    pub reason: String,
    /// Whether some worker would take it, but for being full.
    pub is_of_room: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Stub {
    #[serde(rename = "ID")]
    id: String,
    #[serde(rename = "NodeID")]
    node_id: String,
    node_name: String,
    client_status: String,
    desired_status: String,
    task_states: Option<BTreeMap<String, TaskState>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct TaskState {
    events: Option<Vec<TaskEvent>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct TaskEvent {
    r#type: String,
    display_message: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Evaluation {
    modify_index: u64,
    status: String,
    #[serde(rename = "FailedTGAllocs")]
    failures: Option<BTreeMap<String, Metrics>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Metrics {
    nodes_exhausted: u64,
    constraint_filtered: Option<BTreeMap<String, usize>>,
    dimension_exhausted: Option<BTreeMap<String, usize>>,
    quota_exhausted: Option<Vec<String>>,
}

impl Nomad {
    /// A job's allocations, and an index. Given that as `after`, it waits a while for a change.
    pub async fn allocations(&self, job: &str, after: u64) -> Result<(Vec<Allocation>, u64)> {
        let (stubs, index) = self.list::<Stub>(&format!("job/{job}/allocations"), after).await?;
        Ok((stubs.into_iter().map(Allocation::from).collect(), index))
    }

    /// Waits a moment for the scheduler. `None` if that has placed the job, or has yet to say.
    pub async fn shortage(&self, job: &str) -> Result<Option<Shortage>> {
        let route = format!("job/{job}/evaluations");
        let (mut all, index) = self.list::<Evaluation>(&route, 0).await?;
        if all.iter().any(|it| it.status == "pending") {
            all = self.list(&route, index).await?.0;
        }
        all.sort_by_key(|it| it.modify_index);
        Ok(all
            .into_iter()
            .rev()
            .find_map(|it| it.failures?.into_values().next())
            .map(Shortage::from))
    }
}

impl From<Stub> for Allocation {
    fn from(stub: Stub) -> Self {
        let stage = match (stub.client_status.as_str(), stub.desired_status.as_str()) {
            ("unknown", _) => Stage::Unknown,
            ("pending", "run") => Stage::Starting,
            ("running", "run") => Stage::Running,
            ("failed", _) => {
                let states = stub.task_states.into_iter().flat_map(BTreeMap::into_values);
                let events = states.flat_map(|state| state.events.unwrap_or_default());
                let is_cause =
                    |it: &TaskEvent| it.r#type == "Terminated" || it.r#type.contains("Fail");
                let said = events.rev().find(is_cause).map(|it| it.display_message);
                Stage::Failed(text::head(&text::one_line(&said.unwrap_or_default()), 300))
            }
            _ => Stage::Ended,
        };
        let name = text::subject(&stub.node_name);
        Self { id: stub.id, worker: Worker { id: stub.node_id, name }, stage }
    }
}

impl From<Metrics> for Shortage {
    fn from(metrics: Metrics) -> Self {
        let workers = |count| text::count(count, "worker");
        let exhausted = metrics.dimension_exhausted.into_iter().flatten();
        let exhausted = exhausted.map(|(what, n)| format!("{what} is exhausted on {}", workers(n)));
        // That a task keeps to its worker is no news.
        let filtered = metrics.constraint_filtered.into_iter().flatten();
        let filtered = filtered.filter(|(what, _)| !what.starts_with("${node.unique.id}"));
        let filtered = filtered.map(|(what, n)| format!("`{what}` rules out {}", workers(n)));
        let quotas =
            metrics.quota_exhausted.into_iter().flatten().map(|it| format!("the quota {it}"));
        let reasons: Vec<String> = exhausted.chain(filtered).chain(quotas).collect();
        let reason = match reasons.is_empty() {
            true => "Nomad has no worker for it that is up and eligible".to_owned(),
            false => format!(
                "of those that are up and eligible, Nomad says that {}",
                text::one_line(&reasons.join("; "))
            ),
        };
        Self { reason, is_of_room: metrics.nodes_exhausted > 0 }
    }
}
