//! Reading what became of a goal's tasks, for its next lead and for people.

use inspan_core::ask::Choice;
use inspan_core::event::EventKind;
use inspan_core::goal::{Goal, GoalTask};
use inspan_core::task::State;
use inspan_core::{Task, UserError, text};

use crate::state_reader::StateReader;

const ROUNDS_READ: usize = 10;
const FINDINGS_READ: usize = 5;

pub(crate) fn of(goal: &Goal, state: &StateReader) -> Result<Vec<GoalTask>, UserError> {
    let mut tasks = Vec::new();
    for round in &goal.rounds[goal.rounds.len().saturating_sub(ROUNDS_READ)..] {
        let lead = state.task(round.lead)?;
        let former = lead.delegation.former.iter().map(|(id, _)| id);
        for id in former.chain(&lead.delegation.children) {
            let task = state.task(*id)?;
            tasks.push(GoalTask {
                id: *id,
                round: round.number,
                title: text::subject(&task.spec.title),
                outcome: outcome(&task),
                rejections: rejections(&task, state)?,
            });
        }
    }
    tasks.sort_by_key(|task| task.id);
    Ok(tasks)
}

fn outcome(task: &Task) -> String {
    match task.status.state {
        _ if task.has_landed() => "landed".to_owned(),
        State::Done => "landed nothing".to_owned(),
        state => state.as_str().replace('_', " "),
    }
}

fn rejections(task: &Task, state: &StateReader) -> Result<Vec<String>, UserError> {
    let mut rejections = Vec::new();
    let mut question = String::new();
    for event in state.read(|store| store.last_events(task.id))? {
        let (choice, note) = match event.kind {
            EventKind::AskOpened { question: asked, .. } => {
                question = asked;
                continue;
            }
            EventKind::AskClosed { choice: Some(choice), note, .. } => (choice, note),
            _ => continue,
        };
        let what = match choice.parse() {
            Ok(Choice::Reject) => "The person sent it back".to_owned(),
            Ok(Choice::Cancel) => {
                format!("The person cancelled it at \"{}\"", text::subject(&question))
            }
            _ => continue,
        };
        rejections.push(match note {
            Some(note) => format!("{what}: {}", text::one_line(&note)),
            None => format!("{what}."),
        });
    }
    let findings = task.findings.iter().take(FINDINGS_READ);
    let comment =
        |text: String| format!("Review comment: {}", text::head(&text::one_line(&text), 300));
    rejections.extend(findings.map(|finding| comment(finding.comment.describe())));
    Ok(rejections)
}
