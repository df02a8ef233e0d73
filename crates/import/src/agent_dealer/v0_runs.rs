//! The runs of 0.x. A retry was a new run, so each lineage is one task.

use std::collections::BTreeMap;

use inspan_core::import::ImportedTaskStatus;
use inspan_core::run::RunRecord;
use inspan_core::{UserError, text};
use serde_json::Value;

use super::{
    HomeAndAgents, attempt, choose_agent, event, local_repo, newest, pending_decisions, usage_in,
};
use crate::sqlite_reader::Database;
use crate::untyped_row::{RecordGroups, UntypedRow, fault};
use crate::{ImportEntry, RecordedRepo};

const STATUSES: [(&str, ImportedTaskStatus); 5] = [
    ("queued plan_pending plan_approved running", ImportedTaskStatus::Unstarted),
    ("review", ImportedTaskStatus::Review),
    ("failed", ImportedTaskStatus::Failed),
    ("done", ImportedTaskStatus::Done),
    ("cancelled", ImportedTaskStatus::Cancelled),
];

pub(super) fn read(
    database: &Database,
    context: &HomeAndAgents,
    artifacts: &mut RecordGroups,
) -> Result<Vec<ImportEntry>, UserError> {
    let mut runs = database.rows("runs")?;
    runs.sort_by_key(|run| run.time("created_at"));
    let mut events = RecordGroups::by("run_id", database.rows("events")?);
    // Nothing is imported from this table, but a database that lacks it is damaged.
    database.rows("approval_gates")?;
    let mut actions = RecordGroups::by("run_id", database.rows_if_any("human_actions")?);

    let migrated = database.rows_if_any("legacy_v0_runs")?;
    let link = |run: &Value| (run.id("id"), run.string("lineage_id"));
    let links = migrated.iter().chain(&runs).map(link).collect();
    let mut lineages: BTreeMap<String, Vec<&Value>> = BTreeMap::new();
    for run in &runs {
        run.status("run", "status", &STATUSES)?;
        let mut root = root(&run.id("id"), &links)?;
        // The lineage itself has become an issue.
        if migrated.iter().any(|old| old["id"] == root) {
            root += " after the cutover";
        }
        lineages.entry(root).or_default().push(run);
    }

    let mut entries = Vec::new();
    for (root, lineage) in lineages {
        let Some(last) = lineage.last() else { continue };
        let mut entry = ImportEntry { key: format!("run {root}"), ..super::entry(last) };
        entry.history.created_at = lineage[0].time("created_at");
        entry.history.stage = last.status("run", "status", &STATUSES)?;
        let mut of_run = Vec::new();
        for run in &lineage {
            let id = run.id("id");
            let history = &mut entry.history;
            of_run = artifacts.take(&id);
            let session = newest(&of_run, "agent_session");
            history.attempts.push(RunRecord {
                usage: usage_in(&of_run),
                conversation: session.string("sessionId"),
                ..attempt(run, "work")
            });
            history.artifacts.extend(of_run.iter().map(|row| context.artifact(row)));
            history.events.extend(events.take(&id).iter().map(event));
            history.decisions.extend(pending_decisions::others(&actions.take(&id))?);
        }
        describe(&mut entry, last, &of_run, context.agent(&last["agent_id"]));
        entries.push(entry);
    }
    Ok(entries)
}

/// The first run of a run's lineage.
fn root(run: &str, links: &BTreeMap<String, Option<String>>) -> Result<String, UserError> {
    let broken =
        |why: String| fault(format!("run {} has a broken lineage: {why}", text::subject(run)));
    let mut current = run;
    for _ in 0..=links.len() {
        match links.get(current).map(Option::as_deref) {
            Some(Some(earlier)) if earlier != current => current = earlier,
            Some(_) => return Ok(current.to_owned()),
            None => return Err(broken(format!("there is no run {}", text::subject(current)))),
        }
    }
    Err(broken("it goes round in a circle".to_owned()))
}

/// `artifacts` are those of its `last` run.
fn describe(entry: &mut ImportEntry, last: &Value, artifacts: &[Value], agent: &Value) {
    entry
        .places
        .extend(local_repo(last).map(|repo| RecordedRepo { repo, ..RecordedRepo::default() }));
    entry.provenance.agent_name = last.string("agent_name").or(agent.string("name"));
    entry.provenance.issue_url = newest(artifacts, "task_snapshot").string("url");
    let result = newest(artifacts, "execution_result");
    entry.history.summary = result["blocker"].string("summary").or(result.string("resultText"));
    if let Some(plan) = newest(artifacts, "approved_plan").text("markdown") {
        entry.prompt += &format!("\n\nThe plan that was approved:\n\n{plan}");
    }
    if last["status"] == "plan_pending" {
        entry.history.decisions.extend(pending_decisions::about_plan(artifacts));
    }
    let last = entry.history.attempts.last().cloned();
    choose_agent(entry, last.as_ref(), agent);
}
