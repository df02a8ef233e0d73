//! Spending and outcomes, for tables and charts.

use inspan_core::text;
use inspan_protocol::api::{Report, ReportRow};
use inspan_protocol::board::AgentView;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::Tone;

/// How far back the boards look.
pub const DAYS: usize = 30;

/// The start of the period that the boards report on.
pub fn report_start(now: Timestamp) -> Option<Timestamp> {
    now.checked_sub(SignedDuration::from_hours(24 * DAYS as i64)).ok()
}

/// A day's runs, and the tasks that had them, as those now stand.
#[derive(Clone, Debug)]
pub struct Day {
    pub date: Date,
    pub dollars: f64,
    pub done: u32,
    pub cancelled: u32,
    pub open: u32,
}

/// Every day up to today, the quiet ones too.
pub fn days(report: &Report, today: Date) -> Vec<Day> {
    let day = |date: Date| {
        let row = report.by_day.iter().find(|row| row.key == Some(date.to_string())).cloned();
        let ReportRow { usage, done, cancelled, open, .. } = row.unwrap_or_default();
        Day { date, dollars: usage.cost_usd.unwrap_or(0.0), done, cancelled, open }
    };
    let dates = std::iter::successors(Some(today), |date| date.yesterday().ok()).take(DAYS);
    let mut days: Vec<Day> = dates.map(day).collect();
    days.reverse();
    days
}

/// What is unknown is never shown as nothing.
pub fn spend_of(row: Option<&ReportRow>) -> String {
    match row.map(|row| (row.usage.cost_usd, row.runs_of_unknown_cost)) {
        Some((Some(cost), 0)) => text::dollars(cost),
        Some((Some(cost), _)) => format!("{} + unknown", text::dollars(cost)),
        Some((None, 1..)) => "unknown".to_owned(),
        Some((None, 0)) | None => text::dollars(0.0),
    }
}

/// In and out together. Empty if either is unknown.
pub fn tokens_of(row: Option<&ReportRow>) -> String {
    let tokens = row.and_then(|it| Some(it.usage.input_tokens? + it.usage.output_tokens?));
    tokens.map(thousands).unwrap_or_default()
}

/// `1.2M`.
pub fn thousands(count: u64) -> String {
    match count {
        ..1_000 => count.to_string(),
        1_000..1_000_000 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

pub fn agent_standing(agent: &AgentView, zone: &TimeZone) -> (Tone, String) {
    let time = |until: Timestamp| zone.to_datetime(until).strftime("%a %H:%M").to_string();
    match (agent.held_by, agent.limited_until.map(time), &agent.fallback) {
        (Some(task), ..) => (Tone::Bad, format!("Cannot work; task {task} says why")),
        (_, Some(until), Some(other)) => {
            (Tone::Attention, format!("At its limit until {until}; {other} stands in"))
        }
        (_, Some(until), None) => (Tone::Attention, format!("At its limit until {until}")),
        _ if agent.at_work > 0 => {
            (Tone::Active, format!("At work on {}", text::count(agent.at_work, "task")))
        }
        _ if !agent.installed => (Tone::Dim, "Not on the daemon's PATH".to_owned()),
        _ => (Tone::Plain, "Idle".to_owned()),
    }
}
