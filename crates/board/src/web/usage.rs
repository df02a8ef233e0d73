//! What has been spent, what came of it, and how each agent stands.

use crate::{DAYS, Day, agent_standing, days, spend_of, tokens_of};
use inspan_core::text;
use inspan_protocol::api::Report;
use inspan_protocol::board::Capacity;
use maud::{Markup, html};

use crate::web::PageContext;
use crate::web::frame::Area;
use crate::web::parts::{empty, tone};

/// One colour of a chart: its class, its name, and its amount on a day.
type Series = (&'static str, &'static str, fn(&Day) -> f64);

pub fn usage(frame: &PageContext, capacity: &Capacity, report: &Report) -> String {
    let days = days(report, frame.zone.to_datetime(frame.now).date());
    let at_work: usize = capacity.agents.iter().map(|agent| agent.at_work).sum();
    let today =
        report.by_day.iter().find(|row| row.key == days.last().map(|day| day.date.to_string()));
    let budget = capacity.daily_budget_usd.map(|it| format!("of {} a day", text::dollars(it)));
    let total = &report.total;
    let tasks = text::count((total.done + total.cancelled + total.open) as usize, "task");
    let tiles = [
        ("Spent today", spend_of(today), budget.unwrap_or_else(|| "no daily budget".to_owned())),
        ("Spent in 30 days", spend_of(Some(total)), format!("on {tasks}")),
        ("Done in 30 days", total.done.to_string(), format!("{} cancelled", total.cancelled)),
        ("At work", at_work.to_string(), format!("of {}", text::count(capacity.slots, "slot"))),
    ];
    let outcomes: [Series; 3] = [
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
        div.charts {
            (chart("Spend by day", &days, &[("accent", "spent", |day| day.dollars)], text::dollars))
            (chart("Tasks worked on, by outcome", &days, &outcomes, |count| count.to_string()))
        }
        h2 { "Agents" }
        (agents(frame, capacity, report))
    };
    frame.page("Usage", Area::Usage, main)
}

/// The first of 0.2, 0.4, 0.6, 1, 2, 4 and so on that `most` fits under. Half of any is round too.
fn ceiling(most: f64) -> f64 {
    let powers = std::iter::successors(Some(0.1), |power| Some(power * 10.0)).take(20);
    let mut steps = powers.flat_map(|power: f64| {
        [2.0, 4.0, 6.0, 10.0].map(|step| (step * power * 10.0).round() / 10.0)
    });
    steps.find(|step| *step >= most).unwrap_or(most)
}

fn chart(title: &str, days: &[Day], series: &[Series], spell: fn(f64) -> String) -> Markup {
    let total = |day: &Day| series.iter().map(|(.., amount)| amount(day)).sum::<f64>();
    let most = days.iter().map(total).fold(0.0, f64::max);
    // A chart of several series counts tasks, so the middle of its scale must be whole.
    let top = ceiling(if series.len() > 1 { most.max(2.0) } else { most });
    let date = |day: &Day| day.date.strftime("%-d %b").to_string();
    let account = |day: &Day| {
        let amounts =
            series.iter().map(|(_, name, amount)| format!("{} {name}", spell(amount(day))));
        format!("{}: {}", date(day), amounts.collect::<Vec<_>>().join(", "))
    };
    let busy: Vec<String> = days.iter().filter(|day| total(day) > 0.0).map(account).collect();
    html! {
        figure.chart {
            figcaption {
                h2 { (title) }
                @if series.len() > 1 { @for (class, name, _) in series { span { span class={ "dot " (class) } {} (name) } } }
            }
            div.scale aria-hidden="true" { @for part in [1.0, 0.5, 0.0] { span { (spell(top * part)) } } }
            svg viewBox={ "0 0 " (DAYS * 10) " 100" } preserveAspectRatio="none" role="img"
                aria-label=(if busy.is_empty() { "Nothing in 30 days".to_owned() } else { busy.join("; ") })
            {
                path.grid d={ "M0 0H" (DAYS * 10) "M0 50H" (DAYS * 10) "M0 100H" (DAYS * 10) } {}
                @for (index, day) in days.iter().enumerate() {
                    g {
                        title { (account(day)) }
                        @for (nth, (class, _, amount)) in series.iter().enumerate() {
                            @let stacked: f64 = series[..=nth].iter().map(|(.., amount)| amount(day)).sum();
                            rect class=(class) x=(index * 10 + 1) width="8"
                                y=(format!("{:.1}", 100.0 - 100.0 * stacked / top)) height=(format!("{:.1}", 100.0 * amount(day) / top)) {}
                        }
                    }
                }
            }
            div.dates aria-hidden="true" { @for day in [0, DAYS / 2, DAYS - 1] { span { (date(&days[day])) } } }
        }
    }
}

fn agents(frame: &PageContext, capacity: &Capacity, report: &Report) -> Markup {
    let used = |name: &str| report.by_agent.iter().find(|row| row.key.as_deref() == Some(name));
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
                @for agent in &capacity.agents {
                    @let (own, standing) = agent_standing(agent, &frame.zone);
                    tr {
                        th scope="row" { (text::one_line(&agent.name)) }
                        td class=(tone(own)) { (standing) }
                        td.number.wide { (agent.at_work) " of " (agent.slots.unwrap_or(capacity.slots)) }
                        td.number.wide { (tokens_of(used(&agent.name))) }
                        td.number { (spend_of(used(&agent.name))) }
                    }
                }
            }
        }
    }
}
