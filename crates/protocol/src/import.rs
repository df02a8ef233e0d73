//! Bringing many tasks in at once: from another tool, or from a file.

use std::path::PathBuf;

use inspan_core::import::{ImportCounts, ImportRecord};
use inspan_core::spec::ImportTool;
use inspan_core::{Environment, ScheduleId, TaskId};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::api::TaskRequest;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ImportRequest {
    pub tool: ImportTool,
    /// Its directory or its main file, if that is not where `environment` says.
    #[schema(value_type = Option<String>)]
    pub path: Option<PathBuf>,
    #[serde(default)]
    pub dry_run: bool,
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    pub environment: Option<Environment>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct UndoRequest {
    /// Undo only an import from this tool.
    pub tool: Option<ImportTool>,
}

/// What an import added, would add, or had added until it was undone.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ImportReport {
    pub tool: ImportTool,
    #[schema(value_type = String)]
    pub source: PathBuf,
    pub counts: ImportCounts,
    /// The tasks and schedules that an earlier import had taken.
    pub already: usize,
    /// None in a dry run.
    pub tasks: Vec<TaskId>,
    pub schedules: Vec<ScheduleId>,
    /// The backup of inspan's database from just before the import.
    #[schema(value_type = Option<String>)]
    pub backup: Option<PathBuf>,
    pub warnings: Vec<String>,
}

/// Tasks to add: all of them, or none.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BatchRequest {
    pub tasks: Vec<BatchEntry>,
    /// For each task that has none of its own.
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    pub environment: Option<Environment>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BatchEntry {
    pub task: TaskRequest,
    /// The earlier entries that it comes after, counted from 0.
    #[serde(default)]
    pub after: Vec<usize>,
    /// Identifies the entry in an error, for example by file and line.
    pub place: Option<String>,
}

impl ImportReport {
    pub fn of(import: &ImportRecord) -> Self {
        let ImportRecord {
            tool, source, counts, already, tasks, schedules, backup, warnings, ..
        } = import.clone();
        Self { tool, source, counts, already, tasks, schedules, backup, warnings }
    }
}
