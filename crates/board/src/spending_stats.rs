//! Spending and outcomes, for tables and charts.

use inspan_core::text;
use inspan_protocol::api::{Report, ReportRow};
use inspan_protocol::board::{AgentView, AgentsAndLimits};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::ColourRole;

/// How many days the boards report on.
pub const REPORT_DAYS: usize = 30;

/// The start of the period that the boards report on.
pub fn report_start(now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    let first_day =
        zone.to_datetime(now).date().checked_sub((REPORT_DAYS as i64 - 1).days()).ok()?;
    zone.to_timestamp(first_day.at(0, 0, 0, 0)).ok()
}

/// What a day's runs cost, and the current state of the tasks that ran on it.
#[derive(Clone, Debug)]
pub struct DayUsage {
    pub date: Date,
    pub dollars: f64,
    pub done: u32,
    pub cancelled: u32,
    pub open: u32,
}

/// A row of the table of agents.
pub struct AgentStatusRow<'a> {
    pub name: &'a str,
    pub colour: ColourRole,
    pub status: String,
    pub slots: String,
    /// Input and output together. Empty if either is unknown.
    pub tokens: String,
    pub cost: String,
}

fn row_with_key<'a>(rows: &'a [ReportRow], key: &str) -> Option<&'a ReportRow> {
    rows.iter().find(|row| row.key.as_deref() == Some(key))
}

/// Every day of the period, oldest first, including days with no runs.
pub fn days(report: &Report, today: Date) -> Vec<DayUsage> {
    let day = |date: Date| {
        let row = row_with_key(&report.by_day, &date.to_string()).cloned();
        let ReportRow { usage, done, cancelled, open, .. } = row.unwrap_or_default();
        DayUsage { date, dollars: usage.cost_usd.unwrap_or(0.0), done, cancelled, open }
    };
    let dates = std::iter::successors(Some(today), |date| date.yesterday().ok()).take(REPORT_DAYS);
    let mut days: Vec<DayUsage> = dates.map(day).collect();
    days.reverse();
    days
}

/// A row's cost. An unknown cost is never shown as zero.
pub fn cost_label(row: Option<&ReportRow>) -> String {
    match row.map(|row| (row.usage.cost_usd, row.runs_of_unknown_cost)) {
        Some((Some(cost), 0)) => text::dollars(cost),
        Some((Some(cost), _)) => format!("{} + unknown", text::dollars(cost)),
        Some((None, 1..)) => "unknown".to_owned(),
        Some((None, 0)) | None => text::dollars(0.0),
    }
}

pub fn spent_on(report: &Report, date: Date) -> String {
    cost_label(row_with_key(&report.by_day, &date.to_string()))
}

pub fn agent_rows<'a>(
    capacity: &'a AgentsAndLimits,
    report: &Report,
    zone: &TimeZone,
) -> Vec<AgentStatusRow<'a>> {
    let row = |agent: &'a AgentView| {
        let used = row_with_key(&report.by_agent, &agent.name);
        let tokens = used.and_then(|row| Some(row.usage.input_tokens? + row.usage.output_tokens?));
        let (colour, status) = agent_status(agent, capacity, zone);
        AgentStatusRow {
            name: &agent.name,
            colour,
            status,
            slots: format!("{} of {}", agent.at_work, agent.slots.unwrap_or(capacity.slots)),
            tokens: tokens.map(abbreviate).unwrap_or_default(),
            cost: cost_label(used),
        }
    };
    capacity.agents.iter().map(row).collect()
}

/// A count in a short form, such as `1.2M`.
fn abbreviate(count: u64) -> String {
    match count {
        ..1_000 => count.to_string(),
        1_000..1_000_000 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

fn agent_status(
    agent: &AgentView,
    capacity: &AgentsAndLimits,
    zone: &TimeZone,
) -> (ColourRole, String) {
    let time = |until: Timestamp| text::local_time(until, zone, "%a %H:%M");
    match (agent.held_by, agent.limited_until.map(time), &agent.fallback) {
        (Some(task), ..) => (ColourRole::Bad, format!("Cannot work; task {task} says why")),
        (_, Some(until), Some(other)) => {
            (ColourRole::Attention, format!("At its limit until {until}; using {other} instead"))
        }
        (_, Some(until), None) => (ColourRole::Attention, format!("At its limit until {until}")),
        _ if agent.at_work > 0 => {
            (ColourRole::Active, format!("At work on {}", text::count(agent.at_work, "task")))
        }
        _ if !agent.installed => (ColourRole::Dim, "Not on the daemon's PATH".to_owned()),
        _ if capacity.daily_budget_usd.is_some_and(|budget| capacity.spent_today_usd >= budget) => {
            (ColourRole::Attention, "Held by the daily budget".to_owned())
        }
        _ => (ColourRole::Plain, "Idle".to_owned()),
    }
}
