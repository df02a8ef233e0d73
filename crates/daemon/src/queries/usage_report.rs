//! What tasks have cost, how long their steps took, and how they ended.

use std::collections::{BTreeMap, BTreeSet};

use inspan_core::budget::Usage;
use inspan_core::run::RunRecord;
use inspan_core::task::{Lifecycle, State};
use inspan_core::{Task, TaskId, UserError};
use inspan_protocol::api::{Report, ReportRow};
use jiff::Timestamp;

use super::Queries;

#[derive(Default)]
struct UsageTotal {
    row: ReportRow,
    usage: Usage,
    tasks: BTreeSet<TaskId>,
}

impl Queries {
    /// A script's run counts for the agent and model whose work it follows.
    pub(crate) fn report(&self, since: Option<Timestamp>) -> Result<Report, UserError> {
        let zone = self.world().policy.time_zone.clone();
        let mut groups: [BTreeMap<Option<String>, UsageTotal>; 5] = Default::default();
        self.state.scan(|task| {
            let repos: Vec<String> =
                task.spec.repos.iter().map(|repo| repo.path.display().to_string()).collect();
            let mut agent = task.settings.agent.clone();
            let mut model = None;
            // A task with no runs still counts once.
            for run in task.runs.iter().map(Some).chain(task.runs.is_empty().then_some(None)) {
                if let Some(RunRecord { agent: Some(name), model: used, .. }) = run {
                    agent.clone_from(name);
                    model.clone_from(used);
                }
                let at = run.map_or(task.created_at, |run| run.started_at);
                if Some(at) < since {
                    continue;
                }
                let day = zone.to_datetime(at).date().to_string();
                let keys =
                    [None, Some(day), Some(repos.join(", ")), Some(agent.clone()), model.clone()];
                for (group, key) in groups.iter_mut().zip(keys) {
                    group.entry(key).or_default().add(&task, run);
                }
            }
            None::<()>
        })?;
        let rows = |group: BTreeMap<_, UsageTotal>| -> Vec<ReportRow> {
            group
                .into_iter()
                .map(|(key, tally)| ReportRow { key, usage: tally.usage.into(), ..tally.row })
                .collect()
        };
        let [mut total, by_day, by_repo, by_agent, by_model] = groups.map(rows);
        Ok(Report {
            total: total.pop().unwrap_or_default(),
            by_day,
            by_repo,
            by_agent,
            by_model,
            quotas: self.quotas(),
        })
    }
}

impl UsageTotal {
    fn add(&mut self, task: &Task, run: Option<&RunRecord>) {
        if self.tasks.insert(task.id) {
            match task.lifecycle {
                Lifecycle::Done => self.row.done += 1,
                Lifecycle::Cancelled => self.row.cancelled += 1,
                Lifecycle::Active | Lifecycle::Paused { .. } => self.row.open += 1,
            }
        }
        let Some(run) = run else { return };
        self.usage += run.usage;
        let flakes = task.evidence.flakes.iter().filter(|flake| flake.run == run.id);
        self.row.flakes += flakes.count() as u32;
        let had_turn = run.agent.is_some() && (run.pid.is_some() || run.imported.is_some());
        self.row.runs_of_unknown_cost += u32::from(had_turn && run.usage.cost_micro_usd.is_none());
        let is_asking = task.status.state == State::NeedsYou;
        let worked_until = if is_asking { task.status_since } else { Timestamp::now() };
        let took = run.ended_at.unwrap_or(worked_until).duration_since(run.started_at);
        let waited = run.waited.unwrap_or_default().as_secs_f64();
        *self.row.seconds.entry(run.step.clone()).or_default() +=
            (took.as_secs_f64() - waited).max(0.0);
    }
}
