//! Reads what another tool has stored, and converts it to inspan's terms.
//!
//! Nothing here writes to that tool's directory, opens its secrets, or looks at a repository.

mod agent007;
mod agent_dealer;
mod marver;
mod sqlite_reader;
mod untyped_row;

use std::path::{Path, PathBuf};

use inspan_core::agent::Mode;
use inspan_core::budget::Usage;
use inspan_core::import::ImportedHistory;
use inspan_core::run::{ImportedAttemptBudget, RunRecord};
use inspan_core::spec::{ImportSource, ImportTool};
use inspan_core::{Environment, RunId, UserError};
use inspan_sys::{files, process};
use jiff::Timestamp;

/// All that a tool has stored.
#[derive(Debug, Default)]
pub struct SourceToolData {
    /// Its directory.
    pub source: PathBuf,
    /// Oldest first.
    pub entries: Vec<ImportEntry>,
    /// What could not be imported.
    pub warnings: Vec<String>,
}

/// A task, or with `cron` a schedule.
#[derive(Debug)]
pub struct ImportEntry {
    /// Identifies the entry across imports, even if the tool's directory has moved.
    pub key: String,
    pub provenance: ImportSource,
    pub title: String,
    pub prompt: String,
    pub criteria: Vec<String>,
    pub labels: Vec<String>,
    pub places: Vec<RecordedRepo>,
    /// The directory that has its worktrees, if it has several.
    pub dir: Option<PathBuf>,
    pub branch: Option<String>,
    /// Whether its work was to land through a pull request.
    pub wants_pull: bool,
    /// The name of its CLI, if it was given one.
    pub agent: Option<String>,
    pub model: Option<String>,
    /// Before `max_mode` is applied.
    pub mode: Option<Mode>,
    pub micro_usd: Option<u64>,
    pub attachments: Vec<PathBuf>,
    pub not_before: Option<Timestamp>,
    pub cron: Option<String>,
    pub history: ImportedHistory,
}

/// A repository, as the tool recorded it. Any of this may be gone.
#[derive(Debug, Default)]
pub struct RecordedRepo {
    pub repo: PathBuf,
    pub base: Option<String>,
    pub worktree: Option<PathBuf>,
}

/// Reads the tool's directory at `path`, or else at its usual place. `scratch` is an empty
/// directory for copies.
pub fn read(
    tool: ImportTool,
    path: Option<&Path>,
    environment: &Environment,
    scratch: &Path,
) -> Result<SourceToolData, UserError> {
    let file = locate(tool, path, environment)?;
    let source = file.parent().unwrap_or(&file).to_owned();
    let mut data = SourceToolData { source, ..SourceToolData::default() };
    match tool {
        ImportTool::Dealer => agent_dealer::read(&file, scratch, &mut data),
        ImportTool::Agent007 => agent007::read(&file, &mut data),
        ImportTool::Marver => marver::read(&file, scratch, &mut data),
    }?;
    data.entries.sort_by_key(|entry| entry.history.created_at.unwrap_or(Timestamp::MAX));
    Ok(data)
}

/// The tool's main file.
fn locate(
    tool: ImportTool,
    path: Option<&Path>,
    environment: &Environment,
) -> Result<PathBuf, UserError> {
    let dir = |name: &str| environment.path(name).map(PathBuf::from);
    let at_home = |name: &str| dir("HOME").unwrap_or_default().join(name);
    let (default_dir, name) = match tool {
        ImportTool::Dealer => {
            (dir("AGENT_DEALER_HOME").unwrap_or(at_home(".agent-dealer")), "dealer.db")
        }
        ImportTool::Agent007 => {
            (dir("AGENT007_CONFIG_DIR").unwrap_or(at_home(".agent-007")), "config.json")
        }
        ImportTool::Marver => {
            (dir("XDG_DATA_HOME").unwrap_or(at_home(".local/share")).join("marver"), "marver.db")
        }
    };
    let given = path.unwrap_or(&default_dir);
    let file = if given.is_file() { given.to_owned() } else { files::resolve(given).join(name) };
    if file.is_absolute() && file.is_file() {
        return Ok(file);
    }
    Err(UserError::bad_input(
        format!("there is no {}", file.display()),
        format!("give the directory in which {} keeps {name}", tool.name()),
    ))
}

/// A running tool could write while it is read, or go on with the same tasks. `pid` is the process
/// that its pid `file` names.
fn must_be_stopped(tool: ImportTool, file: &Path, pid: Option<u64>) -> Result<(), UserError> {
    let pid = pid.and_then(|pid| u32::try_from(pid).ok()).filter(|pid| *pid > 0);
    match pid.filter(|pid| !matches!(process::find(*pid), Ok(None))) {
        Some(pid) => Err(UserError::conflict(
            format!("{} is running, as process {pid}", tool.name()),
            format!("stop it first; if that process is something else, delete {}", file.display()),
        )),
        None => Ok(()),
    }
}

/// A finished attempt of which only the times are known. The planner gives it its id.
fn bare_attempt(
    step: &str,
    started_at: Option<Timestamp>,
    ended_at: Option<Timestamp>,
) -> RunRecord {
    let started_at = started_at.unwrap_or_default();
    RunRecord {
        id: RunId(0),
        step: step.to_owned(),
        started_at,
        ended_at: ended_at.or(Some(started_at)),
        worker: None,
        host_pid: None,
        pid: None,
        conversation: None,
        outcome: None,
        agent: None,
        model: None,
        in_terminal: false,
        usage: Usage::default(),
        imported: Some(ImportedAttemptBudget::default()),
        command: None,
        repo: None,
        exit_code: None,
        waited: None,
    }
}

impl ImportEntry {
    /// A task whose prompt is its title and then its `detail`.
    fn new(tool: ImportTool, id: &str, title: &str, detail: Option<&str>) -> Self {
        let prompt = match detail.map(str::trim) {
            Some(detail) if detail.starts_with(title.trim()) => detail.to_owned(),
            Some(detail) => format!("{title}\n\n{detail}"),
            None => title.to_owned(),
        };
        Self {
            key: id.to_owned(),
            provenance: ImportSource {
                tool,
                id: id.to_owned(),
                agent_name: None,
                issue_url: None,
                pr_urls: Vec::new(),
                artifacts: 0,
            },
            title: title.to_owned(),
            prompt,
            criteria: Vec::new(),
            labels: vec![tool.to_string()],
            places: Vec::new(),
            dir: None,
            branch: None,
            wants_pull: false,
            agent: None,
            model: None,
            mode: None,
            micro_usd: None,
            attachments: Vec::new(),
            not_before: None,
            cron: None,
            history: ImportedHistory::default(),
        }
    }
}
