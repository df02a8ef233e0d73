//! Formats one task as labelled fields: all of them for `show`, and a few when it is added.

use std::fmt::Display;
use std::time::Duration;

use inspan_board::{bases, finding_author, landing, related_tasks};
use inspan_board::{describe_script, describe_turn};
use inspan_core::landing::LandMethod;
use inspan_core::review::Finding;
use inspan_core::run::MessageDeliveryStatus;
use inspan_core::sandbox::Tier;
use inspan_core::spec::ImportSource;
use inspan_core::task::State;
use inspan_core::text::dollars;
use inspan_core::{TaskId, text};
use inspan_protocol::view::ChildView;
use inspan_protocol::view::{RunView, TaskRepoView, TaskView};
use itertools::Itertools;
use jiff::Timestamp;

use super::ask::{evidence_line, question};
use super::markdown;
use super::task_list::{state_style, usage};
use super::{age, quoted};
use crate::printer::{ATTENTION, BOLD, DIM, PLAIN, paint};

const LABEL_WIDTH: usize = 11;
/// How many runs, messages and resolved findings are shown.
const NEWEST: usize = 5;
/// How much is shown of a prompt, notes or a summary.
const QUOTED_LINES: usize = 12;

/// Labelled values. One that is empty is left out.
#[derive(Default)]
struct LabelledValues(Vec<String>);

impl LabelledValues {
    fn painted(&mut self, label: &str, value: String) {
        if !value.is_empty() {
            let label = paint(DIM, format!("{label:<0$} ", LABEL_WIDTH - 1));
            let indent = format!("\n{}", " ".repeat(LABEL_WIDTH));
            self.0.push(label + &value.replace('\n', &indent));
        }
    }

    fn plain(&mut self, label: &str, value: Option<impl Display>) {
        self.painted(label, value.map(|value| paint(PLAIN, value)).unwrap_or_default());
    }
}

/// What is printed when a task is added: its base, check and landing.
pub(crate) fn summary(task: &TaskView, no_check: bool) -> String {
    let row = &task.row;
    let none = if no_check { "none" } else { "none (give one with --check, or `inspan init`)" };
    let mut fields = LabelledValues::default();
    fields.plain("Base", Some(bases(row).join(", ")));
    fields.plain("Check", task.check.as_deref().or(Some(none)));
    fields.plain("Landing", Some(landing(task)));
    fields.plain("Runs on", row.place());
    if row.flow != inspan_config::DEFAULT_FLOW {
        fields.painted("Flow", flow(task, None));
    }
    if task.not_before.is_some() {
        fields.plain("Start", row.reason.as_ref());
    }
    fields.0.join("\n")
}

pub(crate) fn show(task: &TaskView) -> String {
    let mut fields = LabelledValues::default();
    state_fields(task, &mut fields);
    setting_fields(task, &mut fields);
    relation_fields(task, &mut fields);
    other_fields(task, &mut fields);
    history_fields(task, &mut fields);
    let title = format!("Task {}: {}", task.row.id, text::one_line(&task.row.title));
    format!("{}\n{}", paint(BOLD, title), fields.0.join("\n"))
}

fn state_fields(task: &TaskView, fields: &mut LabelledValues) {
    let row = &task.row;
    let step = row.step.as_ref().map(|step| format!(" at {step}")).unwrap_or_default();
    let since =
        format!("{step}, for {} (since {})", age(row.since), row.since.strftime("%F %T UTC"));
    fields.painted("State", paint(state_style(row.state), row.state) + &paint(PLAIN, since));
    if task.asks.first().is_none_or(|ask| Some(&ask.question) != row.reason.as_ref()) {
        fields.plain("Reason", row.reason.as_ref());
        fields.painted(
            "Type",
            row.remedy.as_ref().map(|remedy| paint(BOLD, remedy)).unwrap_or_default(),
        );
    }
    for ask in &task.asks {
        fields.painted(&format!("Ask {}", ask.id), question(ask, usize::MAX));
        fields.painted("Type", paint(BOLD, &ask.remedy));
    }
}

fn setting_fields(task: &TaskView, fields: &mut LabelledValues) {
    let row = &task.row;
    let mode = task.mode.map_or("it has no modes".to_owned(), |mode| format!("mode {mode}"));
    let model = task.model.as_ref().map(|model| format!(", {model}")).unwrap_or_default();
    fields.plain("Agent", Some(format!("{} ({mode}{model})", row.agent)));
    fields.plain("Runs on", row.place());
    fields.plain("Reviewer", task.reviewer.as_ref());
    fields.painted("Flow", flow(task, row.step.as_deref()));
    fields.plain("Setup", task.setup.as_deref());
    fields.plain("Check", task.check.as_deref().or(Some("none")));
    fields.painted("Landing", landing(task));
    row.repos.iter().flat_map(repo).for_each(|(label, value)| fields.plain(label, value));
    fields.painted(
        "Set aside",
        task.set_aside.iter().map(|location| paint(ATTENTION, location)).join("\n"),
    );
    fields.plain("Cleaning", task.workspace_error.as_ref());
}

fn relation_fields(task: &TaskView, fields: &mut LabelledValues) {
    for (label, ids) in related_tasks(task) {
        fields.painted(label, ids.iter().join(", "));
    }
    let child = |child: &ChildView| {
        format!("{} {} ({})", child.id, text::subject(&child.title), child.state)
    };
    fields.painted(
        "Children",
        task.child_tasks.iter().map(|each| paint(PLAIN, child(each))).join("\n"),
    );
    fields.plain("Issue", task.issue.as_ref().map(|issue| &issue.url));
    fields.plain("Imported", task.imported.as_ref().map(|from| provenance(task.row.id, from)));
    fields.plain("Schedule", task.schedule);
    for other in &task.row.overlaps {
        let warning = format!("task {} also changes {}", other.task, text::listing(&other.files));
        fields.painted("Warning", paint(ATTENTION, warning));
    }
}

fn other_fields(task: &TaskView, fields: &mut LabelledValues) {
    let row = &task.row;
    fields.plain("Criteria", Some(text::bullets(&task.criteria)));
    match &task.evidence {
        Some(_) if task.asks.iter().any(|ask| ask.evidence.is_some()) => {}
        Some(evidence) => {
            fields.painted("Evidence", evidence.lines().iter().map(evidence_line).join("\n"))
        }
        None => fields.plain("Verify", Some(text::bullets(&task.verify))),
    }
    fields.painted("Findings", findings(&task.findings));
    fields.plain("Priority", (row.priority != 0).then_some(row.priority));
    fields.plain("Labels", Some(row.labels.join(", ")));
    fields.painted(
        "Attached",
        task.attachments.iter().map(|path| paint(PLAIN, path.display())).join("\n"),
    );
    fields.painted("Usage", usage(row.usage));
    let budget = [
        task.cost_limit_usd.map(dollars),
        task.token_budget.map(|tokens| format!("{tokens} tokens")),
        task.time_limit_seconds
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
            .map(text::duration),
    ];
    fields.painted("Budget", budget.into_iter().flatten().join(", "));
    let is_agent_outside = task.sandbox != Tier::Off && !task.is_agent_confined;
    let scope =
        if is_agent_outside { " for checks; the agent's commands run outside it" } else { "" };
    fields.plain("Sandbox", Some(format!("{}{scope}", task.sandbox)));
}

fn history_fields(task: &TaskView, fields: &mut LabelledValues) {
    let row = &task.row;
    fields.painted("Runs", newest(&task.runs, |each| run(each, task)));
    fields.painted(
        "Turns",
        newest(&task.turns, |turn| format!("{} {}", turn.number, describe_turn(turn))),
    );
    fields.plain("Preview", task.preview.as_ref().map(|preview| preview.urls.join(" ")));
    fields.painted("Messages", newest(&task.messages, |receipt| message(receipt, row.state)));
    fields.painted("Notes", quoted(&task.notes, "", PLAIN, QUOTED_LINES));
    if task.prompt.trim() != row.title {
        fields.painted("Prompt", quoted(&text::head(&task.prompt, 2_000), "", PLAIN, QUOTED_LINES));
    }
    if let Some(summary) = &task.summary
        && task.asks.iter().all(|ask| ask.detail != task.summary)
    {
        // For a task that lands nothing, the summary is the result, so show all of it.
        let is_result = row.state == State::Done && task.land == LandMethod::None;
        let limit = if is_result { usize::MAX } else { QUOTED_LINES };
        fields.painted("Summary", markdown(summary, "", limit));
    }
}

fn flow(task: &TaskView, current: Option<&str>) -> String {
    format!("{}: {}", paint(PLAIN, &task.row.flow), super::flow::line(&task.steps, current))
}

fn repo(repo: &TaskRepoView) -> [(&'static str, Option<String>); 6] {
    let at = repo.head.as_ref().map(|head| format!(" at {}", head.short())).unwrap_or_default();
    [
        ("Base", Some(format!("{} in {}", repo.base, repo.path.display()))),
        ("Branch", repo.branch.as_ref().map(|branch| format!("{branch}{at}"))),
        ("Worktree", repo.worktree.as_ref().map(|path| path.display().to_string())),
        ("Pull", repo.pr_url.clone()),
        ("Landed", repo.landed_commit.as_ref().map(ToString::to_string)),
        ("Saved", if repo.worktree.is_none() { repo.saved_ref.clone() } else { None }),
    ]
}

pub(crate) fn finding(finding: &Finding) -> String {
    let (style, state) = if finding.resolved { (DIM, "resolved") } else { (PLAIN, "open") };
    let reason = finding.resolution.as_ref().map(|reason| format!(" {reason}")).unwrap_or_default();
    let by = finding_author(finding);
    let line =
        format!("{}. {} ({state}; from {by}){reason}", finding.id, finding.comment.describe());
    paint(style, text::one_line(&line))
}

fn findings(findings: &[Finding]) -> String {
    let (resolved, open): (Vec<_>, Vec<_>) = findings.iter().partition(|finding| finding.resolved);
    let recent = &resolved[resolved.len().saturating_sub(NEWEST)..];
    open.iter().chain(recent).map(|each| finding(each)).join("\n")
}

fn provenance(id: TaskId, from: &ImportSource) -> String {
    let agent = from.agent_name.as_ref().map(|name| format!(", with the agent {name}"));
    let origin = format!("from {}, as {}{}", from.tool.name(), from.id, agent.unwrap_or_default());
    let artifacts = (from.artifacts > 0)
        .then(|| format!("{}: inspan artifacts {id}", text::count(from.artifacts, "artifact")));
    let links = from.issue_url.iter().chain(&from.pr_urls).cloned();
    let lines = [origin].into_iter().chain(links).chain(artifacts);
    lines.map(|line| text::one_line(&line)).join("\n")
}

fn run(run: &RunView, task: &TaskView) -> String {
    let outcome =
        run.outcome.clone().unwrap_or_else(|| format!("at work for {}", age(run.started_at)));
    let terms = [
        run.agent.clone(),
        run.model.clone(),
        run.budget_usd.map(|limit| format!("budget {}", dollars(limit))),
        run.max_turns.map(|limit| format!("at most {limit} turns")),
        run.usage.cost_usd.map(|cost| format!("cost {}", dollars(cost))),
    ];
    let line = match &run.command {
        Some(_) => format!(
            "{} {} {}",
            run.id,
            run.step,
            describe_script(run, &task.row.repos, Timestamp::now())
        ),
        None => format!("{} {}: {outcome}", run.id, run.step),
    };
    let terms = terms.into_iter().flatten().join(", ");
    if run.imported && !terms.is_empty() { format!("{line} ({terms})") } else { line }
}

fn message(message: &MessageDeliveryStatus, state: State) -> String {
    let status = match message.delivery {
        Some(delivery) => format!("delivered as a {delivery}"),
        None if state.is_final() => "failed: never delivered".to_owned(),
        None => "queued".to_owned(),
    };
    let from = message.from.map(|sender| format!("from {sender}; ")).unwrap_or_default();
    format!("{} ({from}{status})", text::subject(&message.excerpt))
}

fn newest<T>(items: &[T], line: impl Fn(&T) -> String) -> String {
    let skipped = items.len().saturating_sub(NEWEST);
    let earlier = (skipped > 0).then(|| paint(DIM, format!("… {skipped} earlier")));
    earlier
        .into_iter()
        .chain(items[skipped..].iter().map(|item| paint(PLAIN, line(item))))
        .join("\n")
}
