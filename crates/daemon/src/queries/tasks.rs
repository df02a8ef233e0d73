//! What front ends show of tasks and their asks.

use std::collections::BTreeSet;

use inspan_core::ask::{Ask, AskCause};
use inspan_core::budget::to_dollars;
use inspan_core::landing::LandMethod;
use inspan_core::planner_input::CommandReply;
use inspan_core::run::RunRecord;
use inspan_core::sandbox::Tier;
use inspan_core::task::State;
use inspan_core::{Task, TaskId, UserError, World};
use inspan_protocol::api::{ActionResult, ListQuery};
use inspan_protocol::view::{AskView, RunView, StepView, TaskRepoView, TaskRow, TaskView};
use inspan_protocol::view::{ChildView, TurnView};

use super::Queries;
use super::overlapping_changes::OverlappingChanges;
use crate::sandbox::confines_agent;
use crate::workspace_paths::lost_saves;

pub(super) fn row(task: &Task, overlaps: &OverlappingChanges) -> TaskRow {
    let workspace = task.workspace.as_ref();
    let repos = task.spec.repos.iter().enumerate().map(|(index, source)| {
        let tree = workspace.and_then(|workspace| workspace.trees.get(index));
        let on_disk = workspace.filter(|workspace| workspace.exists()).and(tree);
        TaskRepoView {
            path: source.path.clone(),
            base: source.base.clone(),
            branch: workspace
                .map(|workspace| workspace.branch.clone())
                .or_else(|| task.spec.branch.clone()),
            worktree: on_disk.map(|tree| tree.worktree.clone()),
            head: tree.map(|tree| tree.head.clone()),
            landed_commit: tree.and_then(|tree| tree.landed_commit().cloned()),
            pr_url: tree.and_then(|tree| Some(tree.pull.as_ref()?.url.clone())).or_else(|| {
                let [_] = &task.spec.repos[..] else { return None };
                task.spec.imported.as_ref()?.pr_urls.last().cloned()
            }),
            saved_ref: tree.and_then(|tree| tree.saved.clone()),
        }
    });
    TaskRow {
        id: task.id,
        title: task.spec.title.clone(),
        state: task.status.state,
        step: task.step_name().map(str::to_owned),
        code: task.status.code.clone(),
        reason: task.status.reason.clone(),
        remedy: task.status.remedy.clone(),
        since: task.status_since,
        parent: task.spec.parent,
        agent: task.settings.agent.clone(),
        pool: task.settings.pool.clone(),
        worker: task.placement.worker.as_ref().map(|worker| worker.name.clone()),
        flow: task.flow.name.clone(),
        labels: task.spec.labels.clone(),
        priority: task.spec.priority,
        created_at: task.created_at,
        updated_at: task.updated_at,
        repos: repos.collect(),
        usage: task.spending.usage.into(),
        overlaps: overlaps.with(task),
        open_children: open_children(task),
    }
}

/// The open asks, oldest first.
pub(crate) fn inbox(world: &World) -> impl Iterator<Item = AskView> {
    asks_of(world, |_| true)
}

fn open_children(task: &Task) -> usize {
    if task.is_final() { 0 } else { task.dependants().count() }
}

pub(super) fn asks_of(
    world: &World,
    is_wanted: impl Fn(&Task) -> bool,
) -> impl Iterator<Item = AskView> {
    let mut asks: Vec<_> = world
        .tasks
        .loaded()
        .filter(|task| !task.asks.is_empty() && is_wanted(task))
        .flat_map(|task| task.asks.iter().map(move |ask| (task, ask)))
        .collect();
    asks.sort_by_key(|(_, ask)| ask.id);
    asks.into_iter().map(|(task, ask)| ask_view(task, ask))
}

fn ask_view(task: &Task, ask: &Ask) -> AskView {
    let is_about_commits = matches!(ask.cause, AskCause::Approval { .. } | AskCause::Escalated);
    let makes_commit = matches!(task.settings.land, LandMethod::Squash | LandMethod::Merge);
    AskView {
        id: ask.id,
        task: task.id,
        title: task.spec.title.clone(),
        kind: ask.cause.kind(),
        question: ask.question.clone(),
        detail: ask.detail.clone(),
        choices: ask.choices.clone(),
        takes_text: ask.cause.takes_text(),
        heads: if is_about_commits { task.heads() } else { Vec::new() },
        evidence: if is_about_commits { task.evidence_summary() } else { None },
        commit_message: (is_about_commits && makes_commit).then(|| task.commit_text().whole()),
        repos: task.spec.repos.iter().map(|source| source.path.clone()).collect(),
        open_children: open_children(task),
        was_sent_back: task.history.last_review.is_some(),
        is_for_all_tasks: ask.cause == AskCause::OverDailyBudget,
        remedy: ask.remedy(task.id),
        opened_at: ask.opened_at,
    }
}

fn turns(task: &Task) -> Vec<TurnView> {
    let turns = task.history.turns.iter().map(|turn| TurnView {
        number: turn.number,
        run: turn.run,
        ended_at: turn.ended_at,
        heads: turn.after.heads.clone(),
        summary: turn.run.and(turn.summary.clone()),
        current: turn.number == task.history.current(),
    });
    turns.collect()
}

/// A task that seems to be running makes no progress while nothing can be stored.
fn with_store_error(mut row: TaskRow, store_error: Option<&UserError>) -> TaskRow {
    if let (Some(error), State::Running) = (store_error, row.state) {
        row.state = State::Waiting;
        row.reason = Some(format!("inspan cannot store its progress: {}.", error.message));
        row.remedy = Some(error.remedy.clone());
    }
    row
}

impl Queries {
    pub(crate) fn list(&self, query: &ListQuery) -> Result<Vec<TaskRow>, UserError> {
        let with_finished = query.all || query.state.is_some_and(|state| state.is_final());
        let world = self.world();
        let overlaps = OverlappingChanges::of(&world);
        let store_error = self.state.store_error();
        let wanted_row = |task: &Task| {
            let is_wanted = (with_finished || !task.is_final())
                && query.state.is_none_or(|state| state == task.status.state)
                && query.repo.as_ref().is_none_or(|repo| task.works_on(repo))
                && query.label.as_ref().is_none_or(|label| task.spec.labels.contains(label));
            is_wanted.then(|| with_store_error(row(task, &overlaps), store_error.as_ref()))
        };
        if with_finished {
            self.state.scan(|task| wanted_row(&task))
        } else {
            Ok(world.tasks.loaded().filter_map(|task| wanted_row(task)).collect())
        }
    }

    pub(crate) fn show(&self, id: TaskId) -> Result<TaskView, UserError> {
        let task = self.task(id)?;
        let mut view = self.view(&task);
        for index in lost_saves(&task, self.files.daemon_environment()) {
            view.row.repos[index].saved_ref = None;
        }
        Ok(view)
    }

    /// The response to a command on tasks.
    pub(crate) fn acted(
        &self,
        reply: CommandReply,
        warnings: Vec<String>,
    ) -> Result<ActionResult, UserError> {
        let tasks = reply.tasks.iter().map(|id| self.show(*id)).collect::<Result<_, _>>()?;
        Ok(ActionResult { tasks, message: reply.message, warnings })
    }

    pub(crate) fn view(&self, task: &Task) -> TaskView {
        let world = self.world();
        let Task { spec, settings, .. } = task;
        let policy = &world.policy;
        let mut steps = StepView::all(&task.flow);
        for (step, summary) in &task.progress.summaries {
            if let Some(step) = steps.get_mut(*step) {
                step.summary = Some(summary.clone());
            }
        }
        let workspace = task.workspace.as_ref();
        let agent = policy.agents.get(&settings.agent);
        let has_modes = agent.is_some_and(|agent| !agent.modes().is_empty());
        let sandbox = self.sandboxes.tier_of(task);
        let overrides =
            if task.runs_locally() { inspan_host::sandbox_overrides() } else { Vec::new() };
        let is_agent_confined = sandbox != Tier::Off
            && agent.is_some_and(|agent| confines_agent(settings.sandbox, agent, &overrides));
        let former = task.delegation.former.iter().map(|(id, _)| id);
        let children: BTreeSet<TaskId> = former.chain(&task.delegation.children).copied().collect();
        let store_error = self.state.store_error();
        TaskView {
            row: with_store_error(row(task, &OverlappingChanges::of(&world)), store_error.as_ref()),
            store_error,
            prompt: spec.prompt.clone(),
            workspace: workspace
                .filter(|workspace| workspace.exists())
                .map(|workspace| workspace.dir.clone()),
            summary: task.summary.clone(),
            asks: task.asks.iter().map(|ask| ask_view(task, ask)).collect(),
            asks_below: world
                .asks_below(task)
                .into_iter()
                .map(|(child, ask)| ask_view(child, ask))
                .collect(),
            runs: task.runs.iter().filter_map(|record| self.run_view(task, record)).collect(),
            model: settings.model.clone(),
            mode: if has_modes { policy.mode_for(&settings.agent, settings.mode) } else { None },
            check: settings.check_line(),
            setup: settings.setup_line(),
            land: settings.land,
            draft: settings.pull.is_draft,
            merge: settings.pull.merge,
            issue: spec.issue.clone(),
            imported: spec.imported.as_deref().cloned(),
            auto_land: settings.auto_land,
            budget_usd: settings.budget.micro_usd.map(to_dollars),
            token_budget: settings.budget.tokens,
            time_limit_seconds: settings.budget.time.map(|time| time.as_secs_f64()),
            sandbox,
            is_agent_confined,
            generation: task.placement.generation,
            is_taken_over: task.is_taken_over(),
            edits_would_be_reset: task.edits_would_be_reset(),
            set_aside: task.progress.set_aside.iter().cloned().collect(),
            steps,
            reviewer: settings.reviewer.clone(),
            criteria: spec.criteria.clone(),
            evidence: task.evidence_summary(),
            verify: spec.verify.clone(),
            findings: task.findings.clone(),
            attempts: task.progress.attempts.clone(),
            child_tasks: children.iter().filter_map(|id| self.child_view(*id)).collect(),
            children: children.into_iter().collect(),
            turns: turns(task),
            rewound_from: task.history.rewind.map(|rewind| rewind.from),
            was_sent_back: task.history.last_review.is_some(),
            follows: spec.follows.as_ref().map(|earlier| earlier.task),
            preview: self.previews.of(task.id),
            cost_limit_usd: task.cost_limit().map(to_dollars),
            lead: task.is_lead(),
            notes: task.delegation.notes.to_string(),
            trace: Some(task.trace()),
            after: spec.after.clone(),
            stack_on: spec.stack_on,
            not_before: spec.not_before,
            schedule: spec.schedule,
            key: spec.key.clone(),
            attachments: spec.attachments.clone(),
            port: workspace.map(|workspace| workspace.port),
            messages: task.inbox.receipts.clone(),
            workspace_error: workspace.and_then(|workspace| workspace.halted.clone()),
            // Nobody waits for a tracker that is down.
            settled: task.is_settled() || task.is_settled_locally() && task.forge.problem.is_some(),
        }
    }

    fn child_view(&self, id: TaskId) -> Option<ChildView> {
        let child = self.task(id).ok()?;
        Some(ChildView { id, title: child.spec.title.clone(), state: child.status.state })
    }

    /// A run is shown once it has a process, or has ended without one.
    fn run_view(&self, task: &Task, record: &RunRecord) -> Option<RunView> {
        let live = record.ended_at.is_none();
        (!live || record.pid.is_some()).then(|| RunView {
            id: record.id,
            step: record.step.clone(),
            live,
            agent: record.agent.clone(),
            terminal: record.in_terminal,
            worker: record.worker.clone(),
            host_pid: record.host_pid,
            pid: record.pid,
            socket: if live {
                self.files.home().host_socket(&task.token, record.id).ok()
            } else {
                None
            },
            conversation: record.conversation.clone(),
            started_at: record.started_at,
            ended_at: record.ended_at,
            outcome: record.outcome.clone(),
            model: record.model.clone(),
            usage: record.usage.into(),
            imported: record.imported.is_some(),
            budget_usd: record.imported.and_then(|limits| limits.micro_usd).map(to_dollars),
            max_turns: record.imported.and_then(|limits| limits.turns),
            command: record.command.clone(),
            repo: record.repo.and_then(|index| Some(task.spec.repos.get(index)?.path.clone())),
            exit_code: record.exit_code,
        })
    }
}
