//! Where a job has been placed, or why it has not.

use std::collections::BTreeMap;

use inspan_core::run::Worker;
use inspan_core::text;
use serde::Deserialize;

use crate::nomad::client::NomadClient;
use crate::nomad::error::Result;

#[derive(Clone, Debug)]
pub struct Allocation {
    pub id: String,
    pub worker: Worker,
    pub state: AllocationState,
}

/// Ordered from most alive to least.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AllocationState {
    Running,
    Starting,
    /// Its worker is disconnected.
    Unknown,
    Ended,
    /// With Nomad's message.
    Failed(String),
}

/// Why Nomad has not placed a job.
#[derive(Clone, Debug)]
pub struct PlacementFailure {
    pub reason: String,
    /// Whether a worker would take it if that worker were not full.
    pub is_out_of_capacity: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AllocationStub {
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

impl NomadClient {
    /// A job's allocations and their index. Pass that back as `after` to wait a while for a change.
    pub async fn allocations(&self, job: &str, after: u64) -> Result<(Vec<Allocation>, u64)> {
        let (stubs, index) =
            self.list::<AllocationStub>(&format!("job/{job}/allocations"), after).await?;
        Ok((stubs.into_iter().map(Allocation::from).collect(), index))
    }

    /// Waits a moment for the scheduler. `None` if it has placed the job, or has not decided.
    pub async fn placement_failure(&self, job: &str) -> Result<Option<PlacementFailure>> {
        let route = format!("job/{job}/evaluations");
        let (mut evaluations, index) = self.list::<Evaluation>(&route, 0).await?;
        if evaluations.iter().any(|evaluation| evaluation.status == "pending") {
            evaluations = self.list(&route, index).await?.0;
        }
        evaluations.sort_by_key(|evaluation| evaluation.modify_index);
        let mut newest_first = evaluations.into_iter().rev();
        let metrics = newest_first.find_map(|evaluation| evaluation.failures?.into_values().next());
        Ok(metrics.map(PlacementFailure::from))
    }
}

impl From<AllocationStub> for Allocation {
    fn from(stub: AllocationStub) -> Self {
        let state = match (stub.client_status.as_str(), stub.desired_status.as_str()) {
            ("unknown", _) => AllocationState::Unknown,
            ("pending", "run") => AllocationState::Starting,
            ("running", "run") => AllocationState::Running,
            ("failed", _) => {
                let states = stub.task_states.into_iter().flat_map(BTreeMap::into_values);
                let events = states.flat_map(|state| state.events.unwrap_or_default());
                let mut causes = events
                    .filter(|event| event.r#type == "Terminated" || event.r#type.contains("Fail"));
                let message = causes.next_back().map(|event| event.display_message);
                let message = text::one_line(&message.unwrap_or_default());
                AllocationState::Failed(text::head(&message, 300))
            }
            _ => AllocationState::Ended,
        };
        let name = text::subject(&stub.node_name);
        Self { id: stub.id, worker: Worker { id: stub.node_id, name }, state }
    }
}

impl From<Metrics> for PlacementFailure {
    fn from(metrics: Metrics) -> Self {
        let mut reasons = Vec::new();
        for (resource, count) in metrics.dimension_exhausted.unwrap_or_default() {
            reasons.push(format!("{resource} is exhausted on {}", text::count(count, "worker")));
        }
        for (constraint, count) in metrics.constraint_filtered.unwrap_or_default() {
            // The constraint that pins a task to its worker is inspan's own, and explains nothing.
            if !constraint.starts_with("${node.unique.id}") {
                reasons.push(format!("`{constraint}` rules out {}", text::count(count, "worker")));
            }
        }
        for quota in metrics.quota_exhausted.unwrap_or_default() {
            reasons.push(format!("the quota {quota}"));
        }
        let reason = if reasons.is_empty() {
            "Nomad has no worker for it that is up and eligible".to_owned()
        } else {
            let reasons = text::one_line(&reasons.join("; "));
            format!("of those that are up and eligible, Nomad says that {reasons}")
        };
        Self { reason, is_out_of_capacity: metrics.nodes_exhausted > 0 }
    }
}
