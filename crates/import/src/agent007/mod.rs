//! Agent 007: cards, schedules, and the worktrees of agents that it lost.

mod permission_flags;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use inspan_core::agent::Mode;
use inspan_core::import::{ImportedEvent, ImportedTaskStatus, UNKNOWN_AGENT};
use inspan_core::spec::ImportTool;
use inspan_core::{UserError, text};
use inspan_sys::files;
use serde_json::Value;

use crate::untyped_row::{self, UntypedRow, fault};
use crate::{ImportEntry, RecordedRepo, SourceToolData, must_be_stopped};

const STATES: [(&str, ImportedTaskStatus); 4] = [
    ("todo", ImportedTaskStatus::Unstarted),
    ("in-progress", ImportedTaskStatus::Working),
    ("review", ImportedTaskStatus::Review),
    ("done", ImportedTaskStatus::Done),
];

/// The times on a card, what each stands for, and the field that says more.
const MILESTONES: [(&str, &str, &str); 10] = [
    ("postedAt", "posted", "postedByName"),
    ("editedAt", "edited", "editedByAgent"),
    ("startedAt", "started", "agentName"),
    ("lastErrorAt", "error", "lastError"),
    ("reviewAt", "in review", "prUrl"),
    ("prMergedAt", "merged", "prUrl"),
    ("prClosedAt", "closed unmerged", "prUrl"),
    ("lastRunAt", "last run", "lastRunJobId"),
    ("archivedAt", "archived", "archivedReason"),
    ("doneAt", "done", "supersededBy"),
];

pub(crate) fn read(file: &Path, data: &mut SourceToolData) -> Result<(), UserError> {
    let server = data.source.join("server.json");
    must_be_stopped(ImportTool::Agent007, &server, untyped_row::json_in(&server)["pid"].as_u64())?;
    let config = parse(file)?;
    let board_mode = board_mode(&config["jobBoard"]);
    let mut ids = BTreeSet::new();
    for job in config.list("jobs") {
        let id = job.id("id");
        if id.is_empty() || !ids.insert(id.clone()) {
            let title = text::subject(job.text("title").unwrap_or_default());
            return Err(fault(format!("the card `{title}` has no id, or another card's")));
        }
        let entry = card(job, board_mode, data)?;
        data.entries.push(entry);
    }
    // The sessions of a server that was killed become orphans at its next start.
    let has_worktree = |session: &&Value| {
        session.text("worktreePath").is_some_and(|path| Path::new(path).exists())
    };
    let sessions = config.list("activeSessions").iter().filter(has_worktree);
    let mut seen = BTreeSet::new();
    for agent in config.list("orphans").iter().chain(sessions) {
        if seen.insert(orphan_key(agent)) {
            match card_of(agent, &mut data.entries) {
                Some(card) => adopt(card, agent),
                None => data.entries.push(orphan(agent)),
            }
        }
    }
    let questions = untyped_row::json_in(&data.source.join("waiting.json"));
    let is_open = |question: &&Value| question.text("status").is_none_or(|status| status == "open");
    let open = questions.as_array().map_or(0, |all| all.iter().filter(is_open).count());
    if open > 0 {
        let count = text::count(open, "open question");
        data.warnings.push(format!("waiting.json has {count}, of no card; they stay there"));
    }
    Ok(())
}

fn parse(file: &Path) -> Result<Value, UserError> {
    let refuse = |why: String| {
        let message = format!("cannot read {}: {why}", file.display());
        UserError::bad_input(message, "fix it, or give the path of an intact copy")
    };
    let text = untyped_row::read_file(file).map_err(|error| refuse(error.to_string()))?;
    let config: Value = serde_json::from_str(&text).map_err(|error| refuse(error.to_string()))?;
    let lists = ["jobs", "orphans", "activeSessions", "repos"];
    let is_list = |key: &&str| config[key].is_array() || config[key].is_null();
    if let Some(key) = lists.iter().find(|key| !is_list(key)) {
        return Err(refuse(format!("`{key}` is not a list")));
    }
    if lists.iter().chain(&["version"]).all(|key| config[key].is_null()) {
        return Err(refuse("it is not Agent 007's".to_owned()));
    }
    Ok(config)
}

/// A stored mode that nobody chose is a former default, which Agent 007 ignores.
fn board_mode(board: &Value) -> Mode {
    let is_deliberate =
        board["permissionModeChosen"] == true || board["permissionModeMigrated"] == true;
    match board.text("permissionMode").and_then(permission_flags::claude_mode) {
        Some(mode) if is_deliberate => mode,
        _ => Mode::Auto,
    }
}

fn card(
    job: &Value,
    board_mode: Mode,
    data: &mut SourceToolData,
) -> Result<ImportEntry, UserError> {
    let id = job.id("id");
    let mut entry = ImportEntry::new(
        ImportTool::Agent007,
        &id,
        job.text("title").unwrap_or(&id),
        job.text("detail"),
    );
    let is_schedule = job["type"] == "scheduled";
    entry.places.extend(place(job));
    entry.agent = Some(if job["agent"] == "codex" { "codex" } else { "claude" }.to_owned());
    entry.model = job.string("model");
    entry.mode =
        job.text("permissionMode").and_then(permission_flags::claude_mode).or(Some(board_mode));
    entry.wants_pull = job["requiresPr"].as_bool().unwrap_or(!is_schedule);
    entry.attachments = attachments(job, data);
    entry.not_before = job.time("runAt").max(job.time("holdUntil"));

    let stage = job.status("card", "state", &STATES)?;
    let has = |key| job.text(key).is_some();
    let history = &mut entry.history;
    history.events = milestones(job);
    history.created_at = job.time("postedAt");
    history.updated_at = history.events.last().and_then(|event| event.at);
    if is_schedule {
        let has_run = has("lastRunAt") || job["runCount"].as_u64() > Some(0);
        let cron = job.id("schedule");
        match stage {
            ImportedTaskStatus::Done if has("archivedAt") => {
                history.stage = ImportedTaskStatus::Cancelled
            }
            ImportedTaskStatus::Unstarted if job["once"] == true => {
                entry.not_before = job.time("nextRunAt")
            }
            _ if has_run && is_one_date(&cron) => history.stage = ImportedTaskStatus::Cancelled,
            _ => entry.cron = Some(cron),
        }
        return Ok(entry);
    }
    if stage != ImportedTaskStatus::Unstarted {
        entry.branch = job.string("branchName");
    }
    let was_dropped = ["prClosedAt", "archivedAt", "supersededBy"].into_iter().any(has);
    history.stage = match stage {
        ImportedTaskStatus::Working if entry.branch.is_none() => ImportedTaskStatus::Unstarted,
        ImportedTaskStatus::Done if was_dropped && !has("prMergedAt") => {
            ImportedTaskStatus::Cancelled
        }
        stage => stage,
    };
    history.summary = job.string("resultSummary");
    entry.provenance.agent_name = job.string("agentName");
    entry.provenance.pr_urls.extend(job.string("prUrl"));
    entry.wants_pull |= has("prUrl");
    Ok(entry)
}

fn place(record: &Value) -> Option<RecordedRepo> {
    let worktree = record.text("worktreePath").map(PathBuf::from);
    Some(RecordedRepo { repo: record.text("repoPath")?.into(), base: None, worktree })
}

/// Early versions ran a card once through a rule that names its minute, hour, day and month.
fn is_one_date(cron: &str) -> bool {
    match cron.split_whitespace().collect::<Vec<_>>()[..] {
        [minute, hour, day, month, "*"] => {
            [minute, hour, day, month].iter().all(|field| field.parse::<u8>().is_ok())
        }
        _ => false,
    }
}

fn milestone(record: &Value, (time, kind, detail): (&str, &str, &str)) -> ImportedEvent {
    ImportedEvent { kind: kind.to_owned(), ..record.event(time, "", detail) }
}

fn milestones(job: &Value) -> Vec<ImportedEvent> {
    let all = MILESTONES.into_iter().map(|fields| milestone(job, fields));
    let mut events: Vec<ImportedEvent> = all.filter(|event| event.at.is_some()).collect();
    events.sort_by_key(|event| event.at);
    events
}

/// Only files in the tool's own `attachments`: an edited config must not hand an agent any path.
fn attachments(job: &Value, data: &mut SourceToolData) -> Vec<PathBuf> {
    let own = files::resolve(&data.source).join("attachments");
    let paths = job.list("attachments").iter().filter_map(|attachment| attachment.text("path"));
    let (kept, others): (Vec<_>, Vec<_>) = paths
        .map(|path| files::resolve(Path::new(path)))
        .partition(|path| path.starts_with(&own) && path.is_file());
    if job["state"] != "done" {
        data.warnings.extend(others.iter().map(|path| {
            let id = job.id("id");
            format!("{id}: {} is not a file in {}, and is left out", path.display(), own.display())
        }));
    }
    kept
}

/// An orphan's own id is given only when its session is lost.
fn orphan_key(agent: &Value) -> String {
    format!("orphan {} of {}", agent.id("branchName"), agent.id("repoPath"))
}

fn card_of<'a>(agent: &Value, entries: &'a mut [ImportEntry]) -> Option<&'a mut ImportEntry> {
    let is_agents = |card: &&mut ImportEntry| {
        matches!(card.history.stage, ImportedTaskStatus::Working | ImportedTaskStatus::Review)
            && card.branch.is_some()
            && card.branch.as_deref() == agent.text("branchName")
            && card.places.iter().any(|place| place.repo.to_str() == agent.text("repoPath"))
    };
    let rank = |card: &&mut ImportEntry| (agent["jobId"] != card.key.as_str(), card.history.stage);
    entries.iter_mut().filter(is_agents).min_by_key(rank)
}

/// What the agent really ran counts for more than what its card asked for.
fn adopt(entry: &mut ImportEntry, agent: &Value) {
    let cli = agent.string("agent");
    if cli.is_some() && cli != entry.agent {
        entry.agent = cli;
        entry.model = None;
    }
    let words: Vec<&str> = agent.list("permissionFlags").iter().filter_map(Value::as_str).collect();
    entry.mode =
        permission_flags::mode(agent.text("agent").unwrap_or_default(), &words).or(entry.mode);
    entry.provenance.agent_name = agent.string("name").or(entry.provenance.agent_name.take());
    if let Some(place) = place(agent).filter(|place| place.worktree.is_some()) {
        entry.places = vec![place];
    }
}

fn orphan(agent: &Value) -> ImportEntry {
    let name = agent.text("name").unwrap_or("an agent");
    let branch = agent.string("branchName");
    let on_branch = branch.as_ref().map(|branch| format!(" on {branch}")).unwrap_or_default();
    let title = format!("Finish the work of {name}{on_branch}");
    let mut entry =
        ImportEntry::new(ImportTool::Agent007, agent.text("id").unwrap_or(name), &title, None);
    entry.key = orphan_key(agent);
    entry.branch = branch;
    entry.labels.push("orphan".to_owned());
    entry.places.extend(place(agent));
    entry.agent = Some(UNKNOWN_AGENT.to_owned());
    adopt(&mut entry, agent);
    entry.history.stage = ImportedTaskStatus::Working;
    entry.history.created_at = agent.time("createdAt").or(agent.time("savedAt"));
    entry.history.events.push(milestone(agent, ("createdAt", "orphaned", "reason")));
    entry
}
