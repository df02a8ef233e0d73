//! Tasks and asks.

use anstyle::Style;
use inspan_core::text::dollars;
use inspan_core::{Finding, Landing, Provenance, Receipt, State, TaskId, text};
use inspan_protocol::view::{AskView, Overlap, RepoView, RunView, TaskRow, TaskView, UsageView};

use super::table::{cell, table};
use super::{age, quoted};
use crate::out::{self, ATTENTION, BOLD, DIM, PLAIN, paint};

const LABEL_WIDTH: usize = 11;
const NEWEST: usize = 5;

fn state_style(state: State) -> Style {
    super::style(inspan_board::Tone::of(state))
}

pub(crate) fn list<'a>(tasks: impl IntoIterator<Item = &'a TaskRow>) -> String {
    let heading = ["ID", "STATE", "STEP", "FOR", "COST", "TITLE", "REASON"];
    let mut rows = vec![heading.map(|word| cell(DIM, word)).into()];
    rows.extend(tasks.into_iter().map(|task| {
        vec![
            cell(BOLD, task.id),
            cell(state_style(task.state), task.state),
            cell(PLAIN, task.step.as_deref().unwrap_or("-")),
            cell(PLAIN, age(task.since)),
            cell(PLAIN, task.usage.cost_usd.map_or("-".to_owned(), dollars)),
            cell(
                PLAIN,
                task.parent.map(|it| format!("(for {it}) ")).unwrap_or_default()
                    + &text::subject(&task.title),
            ),
            cell(DIM, task.reason.as_deref().unwrap_or_default()),
        ]
    }));
    if rows.len() > 1 { table(&rows, out::width()) } else { String::new() }
}

/// A warning for each of the first few pairs of tasks that change the same files.
pub(crate) fn overlaps(tasks: &[TaskRow]) -> Vec<String> {
    let is_listed = |id| tasks.iter().any(|task| task.id == id);
    let pairs =
        tasks.iter().flat_map(|task| task.overlaps.iter().map(move |other| (task.id, other)));
    let mut pairs = pairs.filter(|(id, other)| *id < other.task || !is_listed(other.task));
    let said = |(id, other): (_, &Overlap)| {
        format!("tasks {id} and {} both change {}", other.task, text::listing(&other.files))
    };
    let mut warnings: Vec<String> = pairs.by_ref().take(NEWEST).map(said).collect();
    warnings.extend(
        pairs.next().map(|_| "more tasks overlap; `inspan show ID` names each one's".to_owned()),
    );
    warnings
}

/// Where a task stands, in a line.
pub(crate) fn standing(task: &TaskRow) -> String {
    let state = paint(state_style(task.state), task.state);
    let more = match (task.state, &task.reason, &task.step) {
        (State::Running, _, Some(step)) => format!(" ({step})"),
        (State::Cancelled | State::Paused, ..) | (_, None, _) => String::new(),
        (_, Some(reason), _) => format!(". {}", text::one_line(reason)),
    };
    format!("Task {}: {state}{}", task.id, paint(PLAIN, more))
}

pub(crate) fn standings(tasks: &[TaskView]) -> String {
    tasks.iter().map(|task| standing(&task.row)).collect::<Vec<_>>().join("\n")
}

/// Where a task stands, what it has used, and what to type.
pub(crate) fn outlook(task: &TaskView) -> String {
    let (row, mut lines) = (&task.row, vec![standing(&task.row)]);
    let usage = usage(row.usage);
    lines.extend(Some(paint(DIM, format!("In all: {usage}"))).filter(|_| !usage.is_empty()));
    lines.extend(
        row.reason.iter().filter(|_| row.state == State::Paused).map(|reason| paint(PLAIN, reason)),
    );
    lines.extend(row.remedy.iter().map(|remedy| paint(PLAIN, format!("Type: {remedy}"))));
    lines.join("\n")
}

/// Its base, check and landing.
pub(crate) fn terms(task: &TaskView) -> String {
    let bases: Vec<String> =
        task.row.repos.iter().map(|it| format!("{} in {}", it.base, it.path.display())).collect();
    let check = task
        .check
        .clone()
        .unwrap_or_else(|| "none (give one with --check, or `inspan init`)".into());
    let fields = [("Base", bases.join(", ")), ("Check", check), ("Landing", landing(task))];
    let lines = fields.map(|(label, value)| field(label, &paint(PLAIN, value)));
    let steps =
        (task.row.flow != inspan_config::DEFAULT_FLOW).then(|| field("Flow", &flow(task, None)));
    let start =
        task.not_before.and(task.row.reason.as_ref()).map(|it| field("Start", &paint(PLAIN, it)));
    let place = task.row.place().map(|it| field("Runs on", &paint(PLAIN, it)));
    lines.into_iter().chain(place).chain(steps).chain(start).collect::<Vec<_>>().join("\n")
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

pub(crate) fn show(task: &TaskView) -> String {
    let row = &task.row;
    let mut lines = vec![paint(BOLD, format!("Task {}: {}", row.id, text::one_line(&row.title)))];
    let mut add = |label: &str, painted: String| {
        lines.extend((!painted.is_empty()).then(|| field(label, &painted)))
    };
    let plain = |text: Option<String>| text.map(|text| paint(PLAIN, text)).unwrap_or_default();

    let step = row.step.as_ref().map(|step| format!(" at {step}")).unwrap_or_default();
    let since =
        format!("{step}, for {} (since {})", age(row.since), row.since.strftime("%F %T UTC"));
    add("State", paint(state_style(row.state), row.state) + &paint(PLAIN, since));
    if task.asks.first().is_none_or(|ask| Some(&ask.question) != row.reason.as_ref()) {
        add("Reason", plain(row.reason.clone()));
        add("Type", row.remedy.as_ref().map(|remedy| paint(BOLD, remedy)).unwrap_or_default());
    }
    for ask in &task.asks {
        add(&format!("Ask {}", ask.id), question(ask, usize::MAX));
        add("Type", paint(BOLD, &ask.remedy));
    }
    let mode = task.mode.map_or("it has no modes".to_owned(), |mode| format!("mode {mode}"));
    let model = task.model.as_ref().map(|model| format!(", {model}")).unwrap_or_default();
    add("Agent", paint(PLAIN, format!("{} ({mode}{model})", row.agent)));
    add("Runs on", plain(row.place()));
    add("Reviewer", plain(task.reviewer.clone()));
    add("Flow", flow(task, row.step.as_deref()));
    add("Check", paint(PLAIN, task.check.as_deref().unwrap_or("none")));
    add("Landing", landing(task));
    row.repos.iter().flat_map(repo).for_each(|(label, value)| add(label, plain(value)));
    add(
        "Set aside",
        task.set_aside.iter().map(|it| paint(ATTENTION, it)).collect::<Vec<_>>().join("\n"),
    );
    add("Cleaning", plain(task.workspace_error.clone()));
    add("After", ids(&task.after));
    add("Stacked on", plain(task.stack_on.map(|id| id.to_string())));
    add("Part of", plain(row.parent.map(|id| id.to_string())));
    add("Children", ids(&task.children));
    add("Attempts", ids(&task.attempts));
    add("Issue", plain(task.issue.as_ref().map(|issue| issue.url.clone())));
    add("Imported", plain(task.imported.as_ref().map(|it| provenance(row.id, it))));
    add("Schedule", plain(task.schedule.map(|id| id.to_string())));
    for other in &row.overlaps {
        add(
            "Warning",
            paint(
                ATTENTION,
                format!("task {} also changes {}", other.task, text::listing(&other.files)),
            ),
        );
    }
    add("Criteria", paint(PLAIN, text::bullets(&task.criteria)));
    add("Findings", findings(&task.findings));
    add("Priority", plain((row.priority != 0).then(|| row.priority.to_string())));
    add("Labels", paint(PLAIN, row.labels.join(", ")));
    add(
        "Attached",
        task.attachments.iter().map(|it| paint(PLAIN, it.display())).collect::<Vec<_>>().join("\n"),
    );
    add("Usage", usage(row.usage));
    let budget = [
        task.budget_usd.map(dollars),
        task.token_budget.map(|tokens| format!("{tokens} tokens")),
        task.time_limit_seconds
            .and_then(|it| std::time::Duration::try_from_secs_f64(it).ok())
            .map(text::span),
    ];
    add("Budget", budget.into_iter().flatten().collect::<Vec<_>>().join(", "));
    add("Sandbox", plain(task.sandbox.then(|| "on, for scripts and command agents".to_owned())));
    add("Runs", newest(&task.runs, run));
    add("Messages", newest(&task.messages, |it| message(it, row.state)));
    add("Notes", quoted(&task.notes, "", PLAIN, 12));
    if task.prompt.trim() != row.title {
        add("Prompt", quoted(&text::head(&task.prompt, 2_000), "", PLAIN, 12));
    }
    let is_result = row.state == State::Done && task.land == Landing::None;
    if task.asks.iter().all(|ask| ask.detail != task.summary) {
        add(
            "Summary",
            quoted(
                task.summary.as_deref().unwrap_or_default(),
                "",
                PLAIN,
                if is_result { usize::MAX } else { 12 },
            ),
        );
    }
    lines.join("\n")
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

/// As much as is known.
pub(crate) fn usage(
    UsageView { cost_usd: cost, input_tokens: input, output_tokens: output }: UsageView,
) -> String {
    let parts = [
        cost.map(dollars),
        input.map(|n| format!("{n} tokens in")),
        output.map(|n| format!("{n} out")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn field(label: &str, painted: &str) -> String {
    let label = paint(DIM, format!("{label:<0$} ", LABEL_WIDTH - 1));
    format!("{label}{}", painted.replace('\n', &format!("\n{}", " ".repeat(LABEL_WIDTH))))
}

/// An ask's question, with up to `most` lines of its evidence.
pub(crate) fn question(ask: &AskView, most: usize) -> String {
    let mut lines = vec![paint(ATTENTION, &ask.question)];
    lines.extend(ask.detail.as_deref().map(|detail| quoted(detail, "│ ", PLAIN, most)));
    if ask.kind == inspan_core::AskKind::Question && !ask.choices.is_empty() {
        let more = if ask.takes_text { "; or your own words" } else { "" };
        lines.push(paint(PLAIN, format!("Options: {}{more}", ask.choices.join(", "))));
    }
    lines.join("\n")
}

pub(crate) fn inbox(asks: &[AskView]) -> String {
    let entry = |ask: &AskView| {
        let about = format!("{}, task {}: {}", ask.kind, ask.task, text::subject(&ask.title));
        let heading = format!(
            "{} {} {}",
            paint(BOLD, format!("{:<4}", ask.id)),
            paint(PLAIN, about),
            paint(DIM, format!("({} ago)", age(ask.opened_at)))
        );
        let body = format!("\n{}\n{}", question(ask, 8), paint(DIM, &ask.remedy));
        heading + &body.replace('\n', "\n     ")
    };
    asks.iter().map(entry).collect::<Vec<_>>().join("\n\n")
}
