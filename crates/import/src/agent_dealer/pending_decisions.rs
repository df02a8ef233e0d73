//! What agent-dealer was waiting for a person to decide.

use inspan_core::import::{ImportedAsk, ImportedTaskStatus};
use inspan_core::{UserError, text};
use serde_json::Value;

use super::newest;
use crate::untyped_row::UntypedRow;

const QUESTION_BYTES: usize = 1_000;

fn open<'a>(actions: &'a [Value], kind: &str) -> Option<&'a Value> {
    actions.iter().rfind(|action| action["status"] == "open" && action["action_type"] == kind)
}

/// An issue that needs a person has failed only if it needs them for nothing else.
pub(super) fn stage(by_status: ImportedTaskStatus, actions: &[Value]) -> ImportedTaskStatus {
    match by_status {
        stage if stage.is_final() => stage,
        _ if open(actions, "final_review").is_some() => ImportedTaskStatus::Review,
        _ if open(actions, "attempts_exhausted").is_some() => ImportedTaskStatus::Failed,
        ImportedTaskStatus::Failed if actions.iter().any(|action| action["status"] == "open") => {
            ImportedTaskStatus::Working
        }
        stage => stage,
    }
}

pub(super) fn failure(actions: &[Value]) -> Option<String> {
    open(actions, "attempts_exhausted")?.string("reason")
}

/// The open actions that are neither a review nor a failure. Their own choices are for a workflow
/// that inspan does not have, so they are only quoted.
pub(super) fn others(actions: &[Value]) -> Result<Vec<ImportedAsk>, UserError> {
    let mut decisions = Vec::new();
    for action in actions {
        let kind = action.id("action_type");
        let is_open = action.status("action", "status", &[("open", true), ("resolved", false)])?;
        if !is_open || ["final_review", "attempts_exhausted"].contains(&kind.as_str()) {
            continue;
        }
        let text = sentence(action.text("question").unwrap_or(&kind));
        let detail = [action.text("reason"), action.text("evidence_json")];
        let detail = Some(detail.into_iter().flatten().collect::<Vec<_>>().join("\n\n"));
        decisions.push(match kind.as_str() {
            "product_scope_decision" => ImportedAsk::Question { text, detail, choices: Vec::new() },
            _ => ImportedAsk::Obstacle {
                text: format!("agent-dealer asked ({kind}): {text}"),
                detail,
            },
        });
    }
    Ok(decisions)
}

/// The questions about a run's plan that have had no answer.
pub(super) fn about_plan(artifacts: &[Value]) -> Vec<ImportedAsk> {
    let answered = artifacts.iter().rposition(|artifact| artifact["kind"] == "plan_answers");
    let since = &artifacts[answered.map_or(0, |place| place + 1)..];
    let triage = newest(since, "plan_triage");
    let plan = newest(artifacts, "draft_plan");
    let decision = |question: &Value| {
        let options = question.list("options").iter();
        Some(ImportedAsk::Question {
            text: sentence(question.text("question")?),
            detail: plan.string("markdown"),
            choices: options.filter_map(|option| option.text("label")).map(sentence).collect(),
        })
    };
    triage.list("questions").iter().filter_map(decision).collect()
}

fn sentence(words: &str) -> String {
    text::head(&text::one_line(words), QUESTION_BYTES)
}
