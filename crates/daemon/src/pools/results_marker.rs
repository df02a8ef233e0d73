//! The record that a run's results have all reached this machine. Once it is written, the run no
//! longer needs its worker.

use std::path::PathBuf;

use inspan_core::{RunId, Task, UserError};
use inspan_remote::worker::ReturnedCheckpoint;
use inspan_sys::{Home, IoContext, RunDir, files};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(crate) struct ResultsReceivedMarker {
    pub(crate) rebooted: bool,
    /// One for each repository. Stored under the name that 0.1.0 used.
    #[serde(rename = "cargo")]
    pub(crate) results: Vec<ReturnedCheckpoint>,
    /// For each repository, the tracked files that a check changed in its own directory. A file of
    /// 0.1.0 has none.
    #[serde(default)]
    pub(crate) changed_by_check: Vec<Vec<String>>,
}

impl ResultsReceivedMarker {
    fn path(place: &RunDir) -> PathBuf {
        place.dir.join("receipt.json")
    }

    pub(crate) fn read(place: &RunDir) -> Result<Option<Self>, UserError> {
        let path = Self::path(place);
        if !path.exists() {
            return Ok(None);
        }
        let bytes = std::fs::read(&path).at("read", &path)?;
        Ok(Some(serde_json::from_slice(&bytes).at("read", &path)?))
    }

    pub(crate) fn write(&self, place: &RunDir) -> Result<(), UserError> {
        let path = Self::path(place);
        Ok(files::replace(&path, &serde_json::to_vec(self).at("write", &path)?)?)
    }
}

/// The ignored files that the task's last run left in its worker's copy of repository `index`.
pub(crate) fn ignored_on_worker(home: &Home, task: &Task, index: usize) -> Vec<String> {
    if task.placement.worker.is_none() {
        return Vec::new();
    }
    let mut runs = task.runs.iter().rev();
    let receipt =
        runs.find_map(|run| ResultsReceivedMarker::read(&home.run(&task.token, run.id)).ok()?);
    let result = receipt.and_then(|receipt| receipt.results.into_iter().nth(index));
    result.map(|result| result.ignored).unwrap_or_default()
}

/// For each repository, the tracked files that a check changed on its worker.
pub(crate) fn changed_on_worker(
    home: &Home,
    task: &Task,
    run: RunId,
) -> Result<Vec<Vec<String>>, UserError> {
    let receipt = ResultsReceivedMarker::read(&home.run(&task.token, run))?;
    Ok(receipt.map(|receipt| receipt.changed_by_check).unwrap_or_default())
}
