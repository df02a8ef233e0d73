//! The issues of 1.x, each with a session for every try by its developer or its reviewer.

use std::path::{Path, PathBuf};

use inspan_core::agent::Mode;
use inspan_core::budget::Usage;
use inspan_core::import::{Artifact, ImportedTaskStatus};
use inspan_core::run::RunRecord;
use inspan_core::{UserError, text};
use inspan_sys::files;
use serde_json::Value;

use super::{
    HomeAndAgents, allowance, attempt, choose_agent, cli, event, local_repo, newest,
    pending_decisions, usage, usage_in,
};
use crate::sqlite_reader::Database;
use crate::untyped_row::{RecordGroups, UntypedRow, fault};
use crate::{ImportEntry, RecordedRepo};

const STATUSES: [(&str, ImportedTaskStatus); 6] = [
    ("ready", ImportedTaskStatus::Unstarted),
    ("developing repairing", ImportedTaskStatus::Working),
    ("reviewing final_review", ImportedTaskStatus::Review),
    ("needs_human", ImportedTaskStatus::Failed),
    ("done", ImportedTaskStatus::Done),
    ("closed", ImportedTaskStatus::Cancelled),
];
const SESSION_STATUSES: [(&str, ()); 1] = [("queued running done failed timed_out cancelled", ())];

pub(super) fn read(
    database: &Database,
    context: &HomeAndAgents,
    artifacts: &mut RecordGroups,
) -> Result<Vec<ImportEntry>, UserError> {
    let issues = database.rows("issues")?;
    let by_issue = |table| database.rows(table).map(|rows| RecordGroups::by("issue_id", rows));
    let mut sessions = by_issue("worker_sessions")?;
    let mut events = by_issue("workflow_events")?;
    let mut actions = by_issue("human_actions")?;
    let mut findings = RecordGroups::by("issue_id", database.rows_if_any("findings")?);
    let mut spending = RecordGroups::by("worker_session_id", database.rows("usage_events")?);

    let mut entries = Vec::new();
    for issue in &issues {
        let id = issue.id("id");
        let mut sessions = sessions.take(&id);
        let mut events = events.take(&id);
        sessions.sort_by_key(|session| session.time("created_at"));
        events.sort_by_key(|event| event.time("ts"));
        let artifacts = artifacts.take(&id);
        let actions = actions.take(&id);

        let mut entry = entry_with_repo(issue, &sessions, context.home);
        let history = &mut entry.history;
        history.stage =
            pending_decisions::stage(issue.status("issue", "status", &STATUSES)?, &actions);
        history.decisions = pending_decisions::others(&actions)?;
        history.events = events.iter().map(event).collect();
        history.artifacts = artifacts.iter().map(|row| context.artifact(row)).collect();
        let findings = findings.take(&id);
        history.artifacts.extend(findings.iter().map(finding));
        history.notes = notes(&events, &findings);
        for session in &sessions {
            history.attempts.push(attempt_of(session, &artifacts, &mut spending)?);
        }
        let conclusion = newest(&artifacts, "implementation_conclusion").string("text");
        let result = newest(&artifacts, "execution_result").string("resultText");
        let failure = if history.stage == ImportedTaskStatus::Failed {
            pending_decisions::failure(&actions)
        } else {
            None
        };
        history.summary = failure.or(conclusion).or(result);
        keep_developer(&mut entry, &sessions, context.agent(&issue["developer_agent_id"]));
        entries.push(entry);
    }
    match sessions.orphan() {
        Some((issue, session)) => Err(fault(format!(
            "session {} has a broken lineage: there is no issue {}",
            text::subject(&session.id("id")),
            text::subject(issue)
        ))),
        None => Ok(entries),
    }
}

/// The task goes on as its developer last worked: in that conversation, and with no more rights.
fn keep_developer(entry: &mut ImportEntry, sessions: &[Value], agent: &Value) {
    let last = entry.history.attempts.iter().rfind(|run| run.step == "work").cloned();
    entry.history.conversation = last.as_ref().and_then(|run| run.conversation.clone());
    entry.provenance.agent_name = agent.string("name");
    choose_agent(entry, last.as_ref(), agent);
    let developer = sessions.iter().rfind(|session| session["role"] == "developer");
    let own =
        developer.map(|session| session.json("profile_snapshot_json")["permissionPolicy"].take());
    let policy = own.filter(Value::is_object).unwrap_or(agent.json("permission_policy_json"));
    entry.mode = (policy["worktreeWrite"] == false).then_some(Mode::ReadOnly);
}

/// An issue, with where its work is.
fn entry_with_repo(issue: &Value, sessions: &[Value], home: &Path) -> ImportEntry {
    let id = issue.id("id");
    let mut entry = super::entry(issue);
    // The cutover gives a lineage a new id, though it may have been imported before.
    let first_run =
        sessions.first().and_then(|session| session.json("metadata_json").string("legacyRunId"));
    entry.key = first_run.map_or(format!("issue {id}"), |run| format!("run {run}"));
    let developers = || sessions.iter().rev().filter(|session| session["role"] == "developer");
    let worktree =
        developers().find_map(|session| session.text("worktree_path")).map(PathBuf::from);
    let repo =
        local_repo(issue).or_else(|| clone_of(issue.text("repo")?, worktree.as_deref(), home));
    let base = issue.string("base_branch");
    entry.places.extend(repo.map(|repo| RecordedRepo { repo, base, worktree }));
    entry.branch = issue.string("branch").or(developers().next().map(|_| format!("issue-{id}")));
    entry.provenance.pr_urls.extend(issue.string("pr_url"));
    entry.wants_pull = !sessions.iter().any(|session| session["role"] == "legacy")
        || issue.text("pr_url").is_some();
    entry
}

/// Where agent-dealer keeps its clone of `github.com/OWNER/NAME`: beside its worktrees.
fn clone_of(repo: &str, worktree: Option<&Path>, home: &Path) -> Option<PathBuf> {
    let is_named = repo.contains('/') && !repo.split('/').any(|part| part == "..");
    let roots =
        worktree.into_iter().flat_map(Path::ancestors).filter(|dir| dir.ends_with("worktrees"));
    let roots = roots.filter_map(Path::parent).map(Path::to_owned);
    let roots = roots.chain([home.to_owned()]).chain(files::children(home));
    let mut clones = roots.map(|root| root.join("repos").join(repo));
    is_named
        .then(|| clones.find(|dir| dir.is_dir()).unwrap_or_else(|| home.join("repos").join(repo)))
}

fn attempt_of(
    row: &Value,
    artifacts: &[Value],
    spending: &mut RecordGroups,
) -> Result<RunRecord, UserError> {
    row.status("session", "status", &SESSION_STATUSES)?;
    let mut attempt = attempt(row, if row["role"] == "reviewer" { "review" } else { "work" });
    let profile = row.json("profile_snapshot_json");
    let spent = spending.take(&row.id("id"));
    attempt.agent = attempt.agent.or(profile.text("runtime").map(cli));
    let models = [&profile].into_iter().chain(&spent);
    attempt.model = attempt.model.or(models.filter_map(|record| record.string("model")).next());
    if row.text("budget_json").is_none() {
        attempt.imported = Some(allowance(&profile.json("budgetJson")));
    }
    attempt.usage = usage(spent, ["tokens_in", "tokens_out", "cost_usd"]);
    if attempt.usage == Usage::default() {
        attempt.usage = usage_in(
            artifacts.iter().filter(|artifact| artifact["worker_session_id"] == row["id"]),
        );
    }
    Ok(attempt)
}

fn finding(row: &Value) -> Artifact {
    let author = Some("reviewer".to_owned());
    Artifact { kind: "finding".to_owned(), author, at: None, content: row.to_string() }
}

/// A person's guidance, and the findings that are still open.
fn notes(events: &[Value], findings: &[Value]) -> String {
    let guidance = events.iter().filter(|event| event["type"] == "guidance.added");
    let guidance = guidance.filter_map(|event| event.json("payload_json").string("markdown"));
    let open = findings
        .iter()
        .filter(|finding| finding["status"] == "open" || finding["status"] == "recurring");
    let describe = |finding: &Value| {
        let place = finding.text("file").map(|file| format!(" in {file}")).unwrap_or_default();
        let severity = finding.id("severity").replace('_', "-");
        let title = finding.id("title");
        format!("An open {severity} finding{place}: {title}. {}", finding.id("rationale"))
    };
    text::bullets(guidance.map(|text| format!("Guidance: {text}")).chain(open.map(describe)))
}
