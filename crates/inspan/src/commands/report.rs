//! `report`.

use std::time::Duration;

use inspan_core::text;
use inspan_protocol::api::{Report, ReportQuery, ReportRow};
use itertools::Itertools;
use jiff::Timestamp;

use crate::args::{ReportArgs, ReportGrouping};
use crate::client::url;
use crate::printer::{self, BOLD, PLAIN};
use crate::render::table::{Cell, cell, heading, table};
use crate::{Context, Exit, ExitResult, render};

pub(super) async fn report(ReportArgs { by, since, .. }: ReportArgs, cx: &Context) -> ExitResult {
    let since = since.map(|ago| Timestamp::now().checked_sub(ago).unwrap_or(Timestamp::MIN));
    let report: Report = cx.client.get(&url("/v1/report", ReportQuery { since })).await?;
    cx.out.data(&report, |report| {
        let groups = [
            (ReportGrouping::Day, "DAY", &report.by_day),
            (ReportGrouping::Repo, "REPOSITORY", &report.by_repo),
            (ReportGrouping::Agent, "AGENT", &report.by_agent),
            (ReportGrouping::Model, "MODEL", &report.by_model),
        ];
        let mut rows = Vec::new();
        for (grouping, name, group) in groups {
            if by.is_some_and(|by| by != grouping) {
                continue;
            }
            rows.push(heading(&[
                name,
                "DONE",
                "CANCELLED",
                "OPEN",
                "FLAKES",
                "COST",
                "IN",
                "OUT",
                "TIME",
            ]));
            rows.extend(
                group.iter().map(|entry| {
                    row(cell(PLAIN, entry.key.as_deref().unwrap_or("unknown")), entry)
                }),
            );
            rows.push(Vec::new());
        }
        rows.push(row(cell(BOLD, "total"), &report.total));
        let quotas = report.quotas.iter().map(render::brief::quota).join("\n");
        [table(&rows, printer::width()), quotas].iter().filter(|part| !part.is_empty()).join("\n\n")
    });
    Ok(Exit::Success)
}

fn row(key: Cell, row: &ReportRow) -> Vec<Cell> {
    let known = |value: Option<String>| value.unwrap_or_else(|| "unknown".to_owned());
    let more = if row.runs_of_unknown_cost > 0 { " + unknown" } else { "" };
    let span =
        |seconds: f64| text::duration(Duration::try_from_secs_f64(seconds).unwrap_or_default());
    let mut times = row.seconds.iter().map(|(step, seconds)| format!("{step} {}", span(*seconds)));
    let values = [
        row.done.to_string(),
        row.cancelled.to_string(),
        row.open.to_string(),
        row.flakes.to_string(),
        known(row.usage.cost_usd.map(|cost| text::dollars(cost) + more)),
        known(row.usage.input_tokens.map(|tokens| tokens.to_string())),
        known(row.usage.output_tokens.map(|tokens| tokens.to_string())),
        times.join(", "),
    ];
    [key].into_iter().chain(values.map(|value| cell(PLAIN, value))).collect()
}
