//! marver: tasks over several repositories, and to-dos.

use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use inspan_core::budget::Usage;
use inspan_core::import::{ImportedAsk, ImportedTaskStatus};
use inspan_core::run::RunRecord;
use inspan_core::spec::ImportTool;
use inspan_core::{UserError, text};
use serde_json::Value;

use crate::sqlite_reader::Database;
use crate::untyped_row::{self, RecordGroups, UntypedRow, fault};
use crate::{ImportEntry, RecordedRepo, SourceToolData, bare_attempt, must_be_stopped};

const NEWEST_VERSION: u64 = 7;
const STATES: [(&str, ImportedTaskStatus); 6] = [
    ("queued", ImportedTaskStatus::Unstarted),
    ("running blocked paused", ImportedTaskStatus::Working),
    ("awaiting-review", ImportedTaskStatus::Review),
    ("failed", ImportedTaskStatus::Failed),
    ("committed", ImportedTaskStatus::Done),
    ("cancelled", ImportedTaskStatus::Cancelled),
];

pub(crate) fn read(
    file: &Path,
    scratch: &Path,
    data: &mut SourceToolData,
) -> Result<(), UserError> {
    let pid_file = data.source.join("daemon.pid");
    let pid = untyped_row::read_file(&pid_file).ok().and_then(|pid| pid.trim().parse().ok());
    must_be_stopped(ImportTool::Marver, &pid_file, pid)?;
    if UnixStream::connect(data.source.join("marverd.sock")).is_ok() {
        return Err(UserError::conflict("marver is running", "stop its daemon first"));
    }
    let database = Database::open(file, scratch)?;
    let version = database.version()?;
    if version > NEWEST_VERSION {
        data.warnings.push(format!(
            "its format, {version}, is newer than {NEWEST_VERSION}; what that added is left behind"
        ));
    }
    let tasks = database.rows("tasks")?;
    let repos = database.rows("repos")?;
    let mut selections = RecordGroups::by("task_id", database.rows("task_repos")?);
    let mut events = RecordGroups::by("task_id", database.rows("events")?);
    let todos = if version >= 2 { database.rows("todos")? } else { Vec::new() };
    let mut todos = RecordGroups::by("task_id", todos);
    let daemon = untyped_row::json_in(&data.source.join("daemon.config.json"));

    for task in &tasks {
        let id = task.id("id");
        let entry =
            entry(task, &selections.take(&id), &repos, &events.take(&id), daemon.text("harness"))?;
        let repos = entry.places.iter().map(|place| place.repo.clone());
        data.entries.extend(todos.take(&id).iter().map(|todo| draft(todo, repos.clone())));
        data.entries.push(entry);
    }
    // A to-do of no task has no repository, unless there is only one that it can mean.
    let used: Vec<&Value> = repos.iter().filter(|repo| repo["ignored"] != 1).collect();
    let only = if let [repo] = used[..] { Some(path_of(repo)) } else { None };
    data.entries.extend(todos.take("").iter().map(|todo| draft(todo, only.clone())));
    match todos.orphan() {
        Some((task, todo)) => {
            Err(fault(format!("to-do {} belongs to task {task}, which is missing", todo["id"])))
        }
        None => Ok(()),
    }
}

fn path_of(repo: &Value) -> PathBuf {
    repo.id("path").into()
}

/// Every database counts from 1, so an id alone would confuse the tasks of two databases.
fn key(kind: &str, record: &Value) -> String {
    format!("{kind} {} of {}", record.id("id"), record.id("created_at"))
}

fn entry(
    task: &Value,
    selections: &[Value],
    repos: &[Value],
    events: &[Value],
    default_harness: Option<&str>,
) -> Result<ImportEntry, UserError> {
    let id = format!("task {}", task.id("id"));
    let mut entry =
        ImportEntry::new(ImportTool::Marver, &id, task.text("title").unwrap_or(&id), None);
    entry.key = key("task", task);
    entry.prompt = task.string("prompt").unwrap_or(entry.prompt);
    for selection in selections {
        let repo = repos.iter().find(|repo| repo["id"] == selection["repo_id"]);
        let repo = repo.ok_or_else(|| {
            fault(format!("{id} works on repository {}, which is missing", selection["repo_id"]))
        })?;
        let worktree = selection.text("worktree_path").map(PathBuf::from);
        let base = selection.string("base_ref");
        entry.places.push(RecordedRepo { repo: path_of(repo), base, worktree });
    }
    entry.branch = selections.iter().find_map(|selection| selection.string("branch"));
    entry.dir = task.text("workspace_dir").map(PathBuf::from);
    let pulls = events.iter().filter(|event| event["kind"] == "pr.opened");
    entry.provenance.pr_urls =
        pulls.filter_map(|event| event.json("payload").string("url")).collect();
    entry.wants_pull = !entry.provenance.pr_urls.is_empty();
    entry.agent = cli(task, default_harness);

    let history = &mut entry.history;
    history.stage = match task.status("task", "state", &STATES)? {
        stage if !stage.is_final() && task.time("archived_at").is_some() => {
            ImportedTaskStatus::Cancelled
        }
        // Retried, or paused before it began.
        ImportedTaskStatus::Unstarted | ImportedTaskStatus::Working if entry.branch.is_some() => {
            ImportedTaskStatus::Working
        }
        ImportedTaskStatus::Working => ImportedTaskStatus::Unstarted,
        stage => stage,
    };
    history.created_at = task.time("created_at");
    history.updated_at = task.time("updated_at");
    history.summary = task.string("failure_reason");
    history.events = events.iter().map(|row| row.event("created_at", "kind", "payload")).collect();
    let session = conversation(task);
    if entry.agent.is_some() {
        history.conversation = session.clone();
    }
    if task["blocked_kind"] == "question" {
        let question = |text| ImportedAsk::Question { text, detail: None, choices: Vec::new() };
        history.decisions.extend(task.text("blocked_reason").map(text::one_line).map(question));
    }
    if entry.branch.is_some() || session.is_some() {
        history.attempts.push(RunRecord {
            conversation: session,
            outcome: task.string("state"),
            agent: entry.agent.clone(),
            model: task.string("model"),
            usage: Usage { output_tokens: task["output_tokens"].as_u64(), ..Usage::default() },
            ..bare_attempt("work", history.created_at, history.updated_at)
        });
    }
    Ok(entry)
}

/// A task names its harness only if that was not the daemon's default, which may have changed
/// since. What Claude Code leaves behind is better evidence.
fn cli(task: &Value, default_harness: Option<&str>) -> Option<String> {
    let settings =
        task.text("workspace_dir").map(|dir| Path::new(dir).join("claude-settings.json"));
    let ran_claude =
        task.text("transcript_path").is_some() || settings.is_some_and(|file| file.exists());
    let harness = task.text("harness").or(ran_claude.then_some("claude")).or(default_harness)?;
    // What follows the name is a command, and commands are never imported.
    harness.split(':').next().map(str::to_owned)
}

/// Before marver's format 7, the session's id is only in the transcript's name.
fn conversation(task: &Value) -> Option<String> {
    let transcript =
        task.text("transcript_path").and_then(|path| Path::new(path).file_stem()?.to_str());
    task.text("agent_session").or(transcript).map(str::to_owned)
}

fn draft(todo: &Value, repos: impl IntoIterator<Item = PathBuf>) -> ImportEntry {
    let id = format!("to-do {}", todo.id("id"));
    let prompt = todo.text("text").unwrap_or(&id);
    let mut entry = ImportEntry::new(ImportTool::Marver, &id, &text::title_of(prompt), None);
    entry.key = key("to-do", todo);
    entry.prompt = prompt.to_owned();
    entry.labels.push("todo".to_owned());
    entry.places =
        repos.into_iter().map(|repo| RecordedRepo { repo, ..RecordedRepo::default() }).collect();
    entry.history.created_at = todo.time("created_at");
    entry.history.stage =
        if todo["done"] == 1 { ImportedTaskStatus::Done } else { ImportedTaskStatus::Unstarted };
    entry
}
