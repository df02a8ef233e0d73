//! One task, as labelled fields: all of them for `show`, and its terms when it is added.

use std::fmt::Display;
use std::time::Duration;

use inspan_core::text::dollars;
use inspan_core::{Finding, Landing, Provenance, Receipt, State, TaskId, text};
use inspan_protocol::view::{RepoView, RunView, TaskView};

use super::ask::question;
use super::task::{state_style, usage};
use super::{age, quoted};
use crate::out::{ATTENTION, BOLD, DIM, PLAIN, paint};

const LABEL_WIDTH: usize = 11;
/// How many runs, messages and resolved findings are shown.
const NEWEST: usize = 5;
/// How much is shown of a prompt, notes or a summary.
const QUOTED_LINES: usize = 12;

/// Labelled values. One that is empty is left out.
#[derive(Default)]
struct Fields(Vec<String>);

impl Fields {
    fn painted(&mut self, label: &str, value: String) {
        if !value.is_empty() {
            self.0.push(field(label, &value));
        }
    }

    fn plain(&mut self, label: &str, value: Option<impl Display>) {
        self.painted(label, value.map(|value| paint(PLAIN, value)).unwrap_or_default());
    }
}

fn field(label: &str, painted: &str) -> String {
    let label = paint(DIM, format!("{label:<0$} ", LABEL_WIDTH - 1));
    format!("{label}{}", painted.replace('\n', &format!("\n{}", " ".repeat(LABEL_WIDTH))))
}

/// Its base, check and landing.
pub(crate) fn terms(task: &TaskView, no_check: bool) -> String {
    let bases: Vec<String> =
        task.row.repos.iter().map(|it| format!("{} in {}", it.base, it.path.display())).collect();
    let none = if no_check { "none" } else { "none (give one with --check, or `inspan init`)" };
    let check = task.check.clone().unwrap_or_else(|| none.into());
    let fields = [("Base", bases.join(", ")), ("Check", check), ("Landing", landing(task))];
    let lines = fields.map(|(label, value)| field(label, &paint(PLAIN, value)));
    let steps =
        (task.row.flow != inspan_config::DEFAULT_FLOW).then(|| field("Flow", &flow(task, None)));
    let start =
        task.not_before.and(task.row.reason.as_ref()).map(|it| field("Start", &paint(PLAIN, it)));
    let place = task.row.place().map(|it| field("Runs on", &paint(PLAIN, it)));
    lines.into_iter().chain(place).chain(steps).chain(start).collect::<Vec<_>>().join("\n")
}

pub(crate) fn show(task: &TaskView) -> String {
    let mut fields = Fields::default();
    standing(task, &mut fields);
    setting(task, &mut fields);
    relations(task, &mut fields);
    particulars(task, &mut fields);
    history(task, &mut fields);
    let title = format!("Task {}: {}", task.row.id, text::one_line(&task.row.title));
    format!("{}\n{}", paint(BOLD, title), fields.0.join("\n"))
}

fn standing(task: &TaskView, fields: &mut Fields) {
    let row = &task.row;
    let step = row.step.as_ref().map(|step| format!(" at {step}")).unwrap_or_default();
    let since =
        format!("{step}, for {} (since {})", age(row.since), row.since.strftime("%F %T UTC"));
    fields.painted("State", paint(state_style(row.state), row.state) + &paint(PLAIN, since));
    if task.asks.first().is_none_or(|ask| Some(&ask.question) != row.reason.as_ref()) {
        fields.plain("Reason", row.reason.as_ref());
        fields.painted("Type", row.remedy.as_ref().map(|it| paint(BOLD, it)).unwrap_or_default());
    }
    for ask in &task.asks {
        fields.painted(&format!("Ask {}", ask.id), question(ask, usize::MAX));
        fields.painted("Type", paint(BOLD, &ask.remedy));
    }
}

fn setting(task: &TaskView, fields: &mut Fields) {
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
    let set_aside = task.set_aside.iter().map(|it| paint(ATTENTION, it));
    fields.painted("Set aside", set_aside.collect::<Vec<_>>().join("\n"));
    fields.plain("Cleaning", task.workspace_error.as_ref());
}

fn relations(task: &TaskView, fields: &mut Fields) {
    fields.painted("After", ids(&task.after));
    fields.plain("Stacked on", task.stack_on);
    fields.plain("Part of", task.row.parent);
    fields.painted("Children", ids(&task.children));
    fields.painted("Attempts", ids(&task.attempts));
    fields.plain("Issue", task.issue.as_ref().map(|issue| &issue.url));
    fields.plain("Imported", task.imported.as_ref().map(|it| provenance(task.row.id, it)));
    fields.plain("Schedule", task.schedule);
    for other in &task.row.overlaps {
        let warning = format!("task {} also changes {}", other.task, text::listing(&other.files));
        fields.painted("Warning", paint(ATTENTION, warning));
    }
}

fn particulars(task: &TaskView, fields: &mut Fields) {
    let row = &task.row;
    fields.plain("Criteria", Some(text::bullets(&task.criteria)));
    fields.painted("Findings", findings(&task.findings));
    fields.plain("Priority", (row.priority != 0).then_some(row.priority));
    fields.plain("Labels", Some(row.labels.join(", ")));
    let attached = task.attachments.iter().map(|it| paint(PLAIN, it.display()));
    fields.painted("Attached", attached.collect::<Vec<_>>().join("\n"));
    fields.painted("Usage", usage(row.usage));
    let budget = [
        task.budget_usd.map(dollars),
        task.token_budget.map(|tokens| format!("{tokens} tokens")),
        task.time_limit_seconds.and_then(|it| Duration::try_from_secs_f64(it).ok()).map(text::span),
    ];
    fields.painted("Budget", budget.into_iter().flatten().collect::<Vec<_>>().join(", "));
    fields.plain("Sandbox", Some(task.sandbox));
}

fn history(task: &TaskView, fields: &mut Fields) {
    let row = &task.row;
    fields.painted("Runs", newest(&task.runs, run));
    fields.painted("Messages", newest(&task.messages, |it| message(it, row.state)));
    fields.painted("Notes", quoted(&task.notes, "", PLAIN, QUOTED_LINES));
    if task.prompt.trim() != row.title {
        fields.painted("Prompt", quoted(&text::head(&task.prompt, 2_000), "", PLAIN, QUOTED_LINES));
    }
    if let Some(summary) = &task.summary
        && task.asks.iter().all(|ask| ask.detail != task.summary)
    {
        // Of a task that lands nothing, the summary is the result.
        let is_result = row.state == State::Done && task.land == Landing::None;
        let most = if is_result { usize::MAX } else { QUOTED_LINES };
        fields.painted("Summary", quoted(summary, "", PLAIN, most));
    }
}

fn flow(task: &TaskView, current: Option<&str>) -> String {
    format!("{}: {}", paint(PLAIN, &task.row.flow), super::flow::line(&task.steps, current))
}

fn landing(task: &TaskView) -> String {
    let when = if task.auto_land { "without asking" } else { "after your approval" };
    match task.land {
        _ if task.lead => format!("none of its own; its children's, {when}"),
        Landing::None if task.steps.iter().all(|step| step.kind != "land") => {
            "none; its flow does not land".to_owned()
        }
        Landing::None => format!("none; the work stays on its branch, {when}"),
        Landing::Pr => {
            let what = if task.draft { "a draft pull request" } else { "a pull request" };
            let merge = task.merge.map_or("the team merges it".to_owned(), |how| {
                format!("it is merged ({how}) once green")
            });
            format!("{what}, {when}; {merge}")
        }
        how => format!("{how}, {when}"),
    }
}

fn ids(tasks: &[TaskId]) -> String {
    tasks.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

fn repo(repo: &RepoView) -> [(&'static str, Option<String>); 6] {
    let at = repo.head.as_ref().map(|head| format!(" at {}", head.short())).unwrap_or_default();
    [
        ("Base", Some(format!("{} in {}", repo.base, repo.path.display()))),
        ("Branch", repo.branch.as_ref().map(|branch| format!("{branch}{at}"))),
        ("Worktree", repo.worktree.as_ref().map(|path| path.display().to_string())),
        ("Pull", repo.pr_url.clone()),
        ("Landed", repo.landed_commit.as_ref().map(ToString::to_string)),
        ("Saved", repo.saved_ref.clone().filter(|_| repo.worktree.is_none())),
    ]
}

fn findings(findings: &[Finding]) -> String {
    let line = |it: &Finding| {
        let (style, state) = if it.resolved { (DIM, "resolved") } else { (PLAIN, "open") };
        let by = it.step.as_deref().unwrap_or("you");
        paint(style, format!("{} ({state}; from {by})", text::one_line(&it.remark.describe())))
    };
    let (resolved, open): (Vec<_>, Vec<_>) = findings.iter().partition(|finding| finding.resolved);
    let recent = &resolved[resolved.len().saturating_sub(NEWEST)..];
    open.iter().chain(recent).map(|finding| line(finding)).collect::<Vec<_>>().join("\n")
}

fn provenance(id: TaskId, from: &Provenance) -> String {
    let agent = from.agent_name.as_ref().map(|name| format!(", with the agent {name}"));
    let origin = format!("from {}, as {}{}", from.tool.name(), from.id, agent.unwrap_or_default());
    let artifacts = (from.artifacts > 0)
        .then(|| format!("{}: inspan artifacts {id}", text::count(from.artifacts, "artifact")));
    let links = from.issue_url.iter().chain(&from.pr_urls).cloned();
    let lines = [origin].into_iter().chain(links).chain(artifacts);
    lines.map(|line| text::one_line(&line)).collect::<Vec<_>>().join("\n")
}

fn run(run: &RunView) -> String {
    let outcome =
        run.outcome.clone().unwrap_or_else(|| format!("at work for {}", age(run.started_at)));
    let terms = [
        run.agent.clone(),
        run.model.clone(),
        run.budget_usd.map(|most| format!("budget {}", dollars(most))),
        run.max_turns.map(|most| format!("at most {most} turns")),
        run.usage.cost_usd.map(|cost| format!("cost {}", dollars(cost))),
    ];
    let terms: Vec<String> = terms.into_iter().flatten().filter(|_| run.imported).collect();
    let terms = if terms.is_empty() { String::new() } else { format!(" ({})", terms.join(", ")) };
    format!("{} {}: {outcome}{terms}", run.id, run.step)
}

fn message(message: &Receipt, state: State) -> String {
    let fate = match message.delivery {
        Some(delivery) => format!("delivered as a {delivery}"),
        None if state.is_final() => "failed: never delivered".to_owned(),
        None => "queued".to_owned(),
    };
    let from = message.from.map(|sender| format!("from {sender}; ")).unwrap_or_default();
    format!("{} ({from}{fate})", text::subject(&message.excerpt))
}

fn newest<T>(items: &[T], line: impl Fn(&T) -> String) -> String {
    let skipped = items.len().saturating_sub(NEWEST);
    let earlier = (skipped > 0).then(|| paint(DIM, format!("… {skipped} earlier")));
    earlier
        .into_iter()
        .chain(items[skipped..].iter().map(|it| paint(PLAIN, line(it))))
        .collect::<Vec<_>>()
        .join("\n")
}
