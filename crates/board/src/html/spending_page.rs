//! The usage page: spending, outcomes, and the status of each agent.

use crate::{DayUsage, REPORT_DAYS, agent_rows, cost_label, days, spent_on};
use inspan_core::text;
use inspan_protocol::api::Report;
use inspan_protocol::board::AgentsAndLimits;
use itertools::Itertools;
use maud::{Markup, html};

use crate::html::components::{class_name, empty};
use crate::html::layout::NavItem;
use crate::html::{PageContext, quota_meters};

/// One colour of a chart: its class, its name, and its amount on a day.
type ChartSeries = (&'static str, &'static str, fn(&DayUsage) -> f64);

pub fn usage(cx: &PageContext, capacity: &AgentsAndLimits, report: &Report) -> String {
    let today = cx.zone.to_datetime(cx.now).date();
    let days = days(report, today);
    let at_work: usize = capacity.agents.iter().map(|agent| agent.at_work).sum();

    let budget =
        capacity.daily_budget_usd.map(|budget| format!("of {} a day", text::dollars(budget)));
    let total = &report.total;
    let tasks = text::count((total.done + total.cancelled + total.open) as usize, "task");
    let tiles = [
        (
            "Spent today",
            spent_on(report, today),
            budget.unwrap_or_else(|| "no daily budget".to_owned()),
        ),
        ("Spent in 30 days", cost_label(Some(total)), format!("on {tasks}")),
        ("Done in 30 days", total.done.to_string(), format!("{} cancelled", total.cancelled)),
        ("At work", at_work.to_string(), format!("of {}", text::count(capacity.slots, "slot"))),
    ];
    let outcomes: [ChartSeries; 3] = [
        ("good", "done", |day| day.done.into()),
        ("accent", "open", |day| day.open.into()),
        ("dim", "cancelled", |day| day.cancelled.into()),
    ];
    let main = html! {
        h1 data-slow { "Usage" }
        dl.tiles {
            @for (name, value, more) in tiles {
                @let (value, rest) = value.split_once(' ').unwrap_or((&value, ""));
                div { dt { (name) } dd { (value) " " small { (rest) } } dd.dim { (more) } }
            }
        }
        (quota_meters::meters(cx, &report.quotas))
        div.charts {
            (chart("Spend by day", &days, &[("accent", "spent", |day| day.dollars)], text::dollars))
            (chart("Tasks worked on, by outcome", &days, &outcomes, |count| count.to_string()))
        }
        h2 { "Agents" }
        (agents(cx, capacity, report))
    };
    cx.page("Usage", NavItem::Usage, main)
}

/// The top of a chart's scale: the first of 0.2, 0.4, 0.6, 1, 2, 4 and so on that is at least
/// `most`. Half of each of these is a round number too.
fn ceiling(most: f64) -> f64 {
    let powers = std::iter::successors(Some(0.1), |power| Some(power * 10.0)).take(20);
    let mut steps = powers.flat_map(|power: f64| {
        [2.0, 4.0, 6.0, 10.0].map(|step| (step * power * 10.0).round() / 10.0)
    });
    steps.find(|step| *step >= most).unwrap_or(most)
}

fn chart(
    title: &str,
    days: &[DayUsage],
    series: &[ChartSeries],
    format_amount: fn(f64) -> String,
) -> Markup {
    let total = |day: &DayUsage| series.iter().map(|(.., amount)| amount(day)).sum::<f64>();
    let most = days.iter().map(total).fold(0.0, f64::max);
    // A chart of several series counts tasks, so the middle of its scale must be whole.
    let top = ceiling(if series.len() > 1 { most.max(2.0) } else { most });
    let date = |day: &DayUsage| day.date.strftime("%-d %b").to_string();
    let summary = |day: &DayUsage| {
        let mut amounts =
            series.iter().map(|(_, name, amount)| format!("{} {name}", format_amount(amount(day))));
        format!("{}: {}", date(day), amounts.join(", "))
    };
    let busy: Vec<String> = days.iter().filter(|day| total(day) > 0.0).map(summary).collect();
    html! {
        figure.chart {
            figcaption {
                h2 { (title) }
                @if series.len() > 1 { @for (class, name, _) in series { span { span class={ "dot " (class) } {} (name) } } }
            }
            div.scale aria-hidden="true" { @for part in [1.0, 0.5, 0.0] { span { (format_amount(top * part)) } } }
            svg viewBox={ "0 0 " (REPORT_DAYS * 10) " 100" } preserveAspectRatio="none" role="img"
                aria-label=(if busy.is_empty() { "Nothing in 30 days".to_owned() } else { busy.join("; ") })
            {
                path.grid d={ "M0 0H" (REPORT_DAYS * 10) "M0 50H" (REPORT_DAYS * 10) "M0 100H" (REPORT_DAYS * 10) } {}
                @for (index, day) in days.iter().enumerate() {
                    g {
                        title { (summary(day)) }
                        @for (nth, (class, _, amount)) in series.iter().enumerate() {
                            @let stacked: f64 = series[..=nth].iter().map(|(.., amount)| amount(day)).sum();
                            rect class=(class) x=(index * 10 + 1) width="8"
                                y=(format!("{:.1}", 100.0 - 100.0 * stacked / top)) height=(format!("{:.1}", 100.0 * amount(day) / top)) {}
                        }
                    }
                }
            }
            div.dates aria-hidden="true" { @for day in [0, REPORT_DAYS / 2, REPORT_DAYS - 1] { span { (date(&days[day])) } } }
        }
    }
}

fn agents(cx: &PageContext, capacity: &AgentsAndLimits, report: &Report) -> Markup {
    if capacity.agents.is_empty() {
        return empty(
            "No agent is installed",
            html! { p { code { "inspan doctor" } " says what is looked for." } },
        );
    }
    html! {
        table {
            thead { tr { th { "Agent" } th { "Now" } th.number.wide { "Slots" } th.number.wide { "Tokens" } th.number { "30 days" } } }
            tbody {
                @for agent in agent_rows(capacity, report, &cx.zone) {
                    tr {
                        th scope="row" { (text::one_line(agent.name)) }
                        td class=(class_name(agent.colour)) { (agent.status) }
                        td.number.wide { (agent.slots) }
                        td.number.wide { (agent.tokens) }
                        td.number { (agent.cost) }
                    }
                }
            }
        }
    }
}
