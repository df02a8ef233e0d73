//! The Agents screen: each agent's status and quota, and spending.

use crate::{ColourRole, DayUsage, QuotaMeter, agent_rows, cost_label, days, spent_on};
use inspan_core::text;
use inspan_protocol::api::Report;
use inspan_protocol::board::AgentsAndLimits;
use ratatui::layout::Rect;

use crate::tui::canvas::{Canvas, Line, fit, rule};
use crate::tui::key_event::{HELP, Key, KeyHint};
use crate::tui::screen::{EventResult, Screen};
use crate::tui::{FetchedData, Subscription};

const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const METER_CELLS: usize = 10;
const CHART_ROWS: usize = 4;

#[derive(Default)]
pub(crate) struct AgentsScreen {
    capacity: Option<AgentsAndLimits>,
    report: Option<Report>,
    offset: usize,
}

fn table(canvas: &Canvas, capacity: &AgentsAndLimits, report: &Report, width: usize) -> Vec<Line> {
    let room = width.saturating_sub(48);
    let row = |colours: [ColourRole; 3], [name, now, slots, tokens, spent]: [&str; 5]| {
        let numbers = format!("{slots:>8}{tokens:>8}{spent:>18}");
        Line::of(colours[0], fit(name, 14)).add(colours[1], fit(now, room)).add(colours[2], numbers)
    };
    let mut lines = vec![row([ColourRole::Dim; 3], ["Agent", "Now", "Slots", "Tokens", "30 days"])];
    for agent in agent_rows(capacity, report, canvas.zone) {
        let cells = [agent.name, &agent.status, &agent.slots, &agent.tokens, &agent.cost];
        lines.push(row([ColourRole::Strong, agent.colour, ColourRole::Plain], cells));
    }
    lines
}

fn meter(meter: QuotaMeter) -> Line {
    let used = "█".repeat(usize::from(meter.used_percent) * METER_CELLS / 100);
    Line::of(ColourRole::Strong, fit(&meter.name, 18))
        .add(meter.colour, format!("{used:░<METER_CELLS$} {:>3}%  ", meter.used_percent))
        .add(ColourRole::Dim, meter.note)
}

fn chart(days: &[DayUsage]) -> Vec<Line> {
    let most = days.iter().map(|day| day.dollars).fold(0.0, f64::max);
    let row = |row: usize| {
        let bar = |day: &DayUsage| {
            let eighths = (day.dollars / most.max(f64::MIN_POSITIVE) * (8 * CHART_ROWS) as f64)
                .ceil() as usize;
            [BARS[eighths.saturating_sub(8 * row).min(8)], ' ']
        };
        let scale = if row + 1 == CHART_ROWS { text::dollars(most) } else { String::new() };
        Line::of(ColourRole::Dim, format!("{scale:>8} │"))
            .add(ColourRole::Active, days.iter().flat_map(bar).collect::<String>())
    };
    let [first, last] = [days.first(), days.last()]
        .map(|day| day.map(|day| day.date.strftime("%-d %b").to_string()).unwrap_or_default());
    let dates = Line::of(
        ColourRole::Dim,
        format!("{:10}{first:<10}{last:>1$}", "", (2 * days.len()).saturating_sub(11)),
    );
    (0..CHART_ROWS).rev().map(row).chain([dates]).collect()
}

impl Screen for AgentsScreen {
    fn subscriptions(&self) -> Vec<Subscription> {
        vec![Subscription::Capacity, Subscription::Report]
    }

    fn on_data(&mut self, data: FetchedData) {
        match data {
            FetchedData::Capacity(capacity) => self.capacity = Some(capacity),
            FetchedData::Report(report) => self.report = Some(*report),
            _ => {}
        }
    }

    fn key(&mut self, key: Key) -> EventResult {
        let Some(by) = key.vertical() else { return EventResult::Unhandled };
        self.offset = self.offset.saturating_add_signed(by);
        EventResult::Handled
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect) {
        let Some((capacity, report)) = self.capacity.as_ref().zip(self.report.as_ref()) else {
            return;
        };
        let width = usize::from(area.width);
        let today = canvas.zone.to_datetime(canvas.now).date();
        let budget = capacity
            .daily_budget_usd
            .map(|budget| format!(" of {}", text::dollars(budget)))
            .unwrap_or_default();
        let spent = spent_on(report, today);
        let total = &report.total;
        let summary = format!(
            "In 30 days: {}; {} done, {} cancelled",
            cost_label(Some(total)),
            total.done,
            total.cancelled
        );
        let mut lines = table(canvas, capacity, report, width);
        if !report.quotas.is_empty() {
            lines.extend([Line::default(), rule(Line::of(ColourRole::Strong, "Quota"), width)]);
            lines.extend(
                report.quotas.iter().map(|quota| meter(QuotaMeter::new(quota, canvas.zone))),
            );
        }
        lines.extend([
            Line::default(),
            rule(Line::of(ColourRole::Strong, "Spend"), width),
            Line::of(ColourRole::Plain, format!("Today: {spent}{budget}")),
            Line::of(ColourRole::Plain, summary),
            Line::default(),
        ]);
        lines.extend(chart(&days(report, today)));
        canvas.scrolled(area, lines, None, &mut self.offset);
    }

    fn hints(&self) -> Vec<KeyHint> {
        vec![
            (Key::Tab, "tab", "brief"),
            (Key::Char('a'), "a", "add"),
            (Key::Char('q'), "q", "quit"),
            HELP,
        ]
    }
}
