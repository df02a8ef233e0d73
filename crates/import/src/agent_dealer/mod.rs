//! agent-dealer: the runs of 0.x and the issues of 1.x, which one database may both hold.

mod pending_decisions;
mod v0_runs;
mod v1_issues;

use std::path::{Path, PathBuf};

use inspan_core::budget::{Usage, to_micros};
use inspan_core::import::{Artifact, ImportedEvent};
use inspan_core::run::{ImportedAttemptBudget, RunRecord};
use inspan_core::spec::ImportTool;
use inspan_core::{UserError, text};
use inspan_sys::files;
use serde_json::Value;

use crate::sqlite_reader::Database;
use crate::untyped_row::{self, RecordGroups, UntypedRow};
use crate::{ImportEntry, SourceToolData, bare_attempt, must_be_stopped};

/// What both layouts share.
struct HomeAndAgents<'a> {
    home: &'a Path,
    agents: Vec<Value>,
}

pub(crate) fn read(
    file: &Path,
    scratch: &Path,
    data: &mut SourceToolData,
) -> Result<(), UserError> {
    let beside_file = files::resolve(file).with_file_name("server.pid");
    for (file, key) in [(beside_file, "pid"), (data.source.join("run.json"), "serverPid")] {
        must_be_stopped(ImportTool::Dealer, &file, untyped_row::json_in(&file)[key].as_u64())?;
    }
    let database = Database::open(file, scratch)?;
    let context = HomeAndAgents { home: &data.source, agents: database.rows("agents")? };
    let artifacts = database.rows("artifacts")?.into_iter();
    let (of_issues, of_runs): (Vec<_>, _) =
        artifacts.partition(|row| row.text("issue_id").is_some());
    let mut of_issues = RecordGroups::by("issue_id", of_issues);
    let mut of_runs = RecordGroups::by("run_id", of_runs);

    let has_issues =
        ["issues", "worker_sessions", "legacy_v0_runs"].iter().any(|table| database.has(table));
    if has_issues {
        data.entries.extend(v1_issues::read(&database, &context, &mut of_issues)?);
    }
    // The cutover renames the old tables, and only the next start makes new ones.
    if database.has("runs") || !database.has("legacy_v0_runs") {
        data.entries.extend(v0_runs::read(&database, &context, &mut of_runs)?);
    }
    let orphans = of_issues.remaining() + of_runs.remaining();
    if orphans > 0 {
        let count = text::count(orphans, "artifact");
        data.warnings.push(format!("left behind: {count} of no run or issue"));
    }
    Ok(())
}

impl HomeAndAgents<'_> {
    /// Null for one that has been deleted.
    fn agent(&self, id: &Value) -> &Value {
        self.agents.iter().find(|agent| agent["id"] == *id).unwrap_or(&Value::Null)
    }

    fn artifact(&self, row: &Value) -> Artifact {
        // Deliverables and logs are there; anything else that a row names may be a secret.
        let outputs = files::resolve(self.home).join(".temporal");
        let blob = row.text("blob_path").map(|path| {
            let file = Some(files::resolve(&self.home.join(path)))
                .filter(|file| file.starts_with(&outputs));
            file.and_then(|file| untyped_row::read_file(&file).ok())
                .unwrap_or_else(|| format!("See {path}"))
        });
        let parts: Vec<String> = row.string("content_json").into_iter().chain(blob).collect();
        Artifact {
            kind: row.id("kind"),
            author: row.string("author"),
            at: row.time("created_at"),
            content: parts.join("\n\n"),
        }
    }
}

/// The parts that a run and an issue have in common.
fn entry(row: &Value) -> ImportEntry {
    let id = row.id("id");
    let mut entry = ImportEntry::new(
        ImportTool::Dealer,
        &id,
        row.text("title").unwrap_or(&id),
        row.text("description"),
    );
    let lines = row.text("acceptance_criteria").unwrap_or_default().lines().map(criterion);
    entry.criteria = lines.filter(|line| !line.is_empty()).map(str::to_owned).collect();
    entry.labels.extend(row.string("external_label"));
    entry.provenance.issue_url = row.string("external_url");
    entry.history.created_at = row.time("created_at");
    entry.history.updated_at = row.time("updated_at");
    entry
}

/// A line without its bullet and its box.
fn criterion(line: &str) -> &str {
    let marks = ["- ", "* ", "[ ] ", "[x] "];
    marks.iter().fold(line.trim(), |line, mark| line.strip_prefix(mark).unwrap_or(line)).trim()
}

/// The name of the profile for a runtime, whether or not inspan has one.
fn cli(runtime: &str) -> String {
    match runtime {
        "claude_code" => "claude",
        "codex_local" => "codex",
        "cursor_local" => "cursor",
        "muse_code" => "muse",
        other => other,
    }
    .to_owned()
}

/// A budget may be for each phase; before 0.1.2 it was only for the execution.
fn allowance(budget: &Value) -> ImportedAttemptBudget {
    let budget = budget.get("execute").unwrap_or(budget);
    let micro_usd = budget["maxBudgetUsd"].as_f64().map(to_micros).filter(|most| *most > 0);
    ImportedAttemptBudget { micro_usd, turns: budget["maxTurns"].as_u64() }
}

/// `keys` name the tokens in, the tokens out and the dollars.
fn usage(records: impl IntoIterator<Item = Value>, keys: [&str; 3]) -> Usage {
    let mut sum = Usage::default();
    for record in records {
        sum += Usage {
            input_tokens: record[keys[0]].as_u64(),
            output_tokens: record[keys[1]].as_u64(),
            cost_micro_usd: record[keys[2]].as_f64().map(to_micros),
        };
    }
    sum
}

fn usage_in<'a>(artifacts: impl IntoIterator<Item = &'a Value>) -> Usage {
    let reports = artifacts.into_iter().filter(|artifact| artifact["kind"] == "usage");
    usage(
        reports.map(|report| report.json("content_json")),
        ["inputTokens", "outputTokens", "totalCostUsd"],
    )
}

/// The JSON of the last artifact of one kind. Null if there is none.
fn newest(artifacts: &[Value], kind: &str) -> Value {
    let last = artifacts.iter().rfind(|artifact| artifact["kind"] == kind);
    last.map(|artifact| artifact.json("content_json")).unwrap_or_default()
}

fn event(row: &Value) -> ImportedEvent {
    row.event("ts", "type", "payload_json")
}

/// A run of 0.x, or a session of 1.x, in the fields that both have.
fn attempt(row: &Value, step: &str) -> RunRecord {
    let started_at = row.time("started_at").or(row.time("created_at"));
    let ended_at = row.time("completed_at").or(row.time("updated_at"));
    RunRecord {
        conversation: row.string("session_ref"),
        // Whatever it says, it is not running now.
        outcome: row
            .string("status")
            .map(|status| if status == "running" { "cut off".into() } else { status }),
        agent: row.text("runtime").map(cli),
        model: ["model", "execute_model", "plan_model"].iter().find_map(|key| row.string(key)),
        imported: Some(allowance(&row.json("budget_json"))),
        ..bare_attempt(step, started_at, ended_at)
    }
}

/// The task goes on with the CLI, the model and the budget of its last attempt, or else its agent's.
fn choose_agent(entry: &mut ImportEntry, last: Option<&RunRecord>, agent: &Value) {
    let default_cli = agent.text("runtime").map(cli);
    entry.agent = last.and_then(|run| run.agent.clone()).or(default_cli.clone());
    let agent = if entry.agent == default_cli { agent } else { &Value::Null };
    let models = ["default_model", "default_execute_model", "default_plan_model"];
    let default_model = models.iter().find_map(|key| agent.string(key));
    entry.model = last.and_then(|run| run.model.clone()).or(default_model);
    let budgets = ["default_budget_json", "default_execute_budget_json"];
    let default_budget = budgets.iter().find_map(|key| allowance(&agent.json(key)).micro_usd);
    entry.micro_usd = last.and_then(|run| run.imported?.micro_usd).or(default_budget);
}

fn local_repo(row: &Value) -> Option<PathBuf> {
    row.text("repo").map(PathBuf::from).filter(|path| path.is_absolute())
}
