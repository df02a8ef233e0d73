//! How each agent stands, and what has been spent.

use crate::{Day, Tone, agent_standing, days, spend_of, tokens_of};
use inspan_core::text;
use inspan_protocol::api::Report;
use inspan_protocol::board::Capacity;
use ratatui::layout::Rect;

use crate::tui::canvas::{Canvas, Line, fit, rule};
use crate::tui::key::{HELP, Hint, Key};
use crate::tui::screen::{Next, Screen};
use crate::tui::{Data, Want};

const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const CHART_ROWS: usize = 4;

#[derive(Default)]
pub(crate) struct Agents {
    capacity: Option<Capacity>,
    report: Option<Report>,
    offset: usize,
}

fn table(canvas: &Canvas, capacity: &Capacity, report: &Report, width: usize) -> Vec<Line> {
    let room = width.saturating_sub(48);
    let row = |tones: [Tone; 3], [name, now, slots, tokens, spent]: [&str; 5]| {
        let numbers = format!("{slots:>8}{tokens:>8}{spent:>18}");
        Line::of(tones[0], fit(name, 14)).add(tones[1], fit(now, room)).add(tones[2], numbers)
    };
    let agents = capacity.agents.iter().map(|agent| {
        let used = report.by_agent.iter().find(|row| row.key.as_ref() == Some(&agent.name));
        let slots = format!("{} of {}", agent.at_work, agent.slots.unwrap_or(capacity.slots));
        let (tone, now) = agent_standing(agent, canvas.zone);
        row(
            [Tone::Strong, tone, Tone::Plain],
            [&agent.name, &now, &slots, &tokens_of(used), &spend_of(used)],
        )
    });
    [row([Tone::Dim; 3], ["Agent", "Now", "Slots", "Tokens", "30 days"])]
        .into_iter()
        .chain(agents)
        .collect()
}

fn chart(days: &[Day]) -> Vec<Line> {
    let most = days.iter().map(|day| day.dollars).fold(0.0, f64::max);
    let row = |row: usize| {
        let bar = |day: &Day| {
            let eighths = (day.dollars / most.max(f64::MIN_POSITIVE) * (8 * CHART_ROWS) as f64)
                .ceil() as usize;
            [BARS[eighths.saturating_sub(8 * row).min(8)], ' ']
        };
        let scale = if row + 1 == CHART_ROWS { text::dollars(most) } else { String::new() };
        Line::of(Tone::Dim, format!("{scale:>8} │"))
            .add(Tone::Active, days.iter().flat_map(bar).collect::<String>())
    };
    let [first, last] = [days.first(), days.last()]
        .map(|day| day.map(|it| it.date.strftime("%-d %b").to_string()).unwrap_or_default());
    let dates = Line::of(
        Tone::Dim,
        format!("{:10}{first:<10}{last:>1$}", "", (2 * days.len()).saturating_sub(11)),
    );
    (0..CHART_ROWS).rev().map(row).chain([dates]).collect()
}

impl Screen for Agents {
    fn wants(&self) -> Vec<Want> {
        vec![Want::Capacity, Want::Report]
    }

    fn take(&mut self, data: Data) {
        match data {
            Data::Capacity(capacity) => self.capacity = Some(capacity),
            Data::Report(report) => self.report = Some(*report),
            _ => {}
        }
    }

    fn key(&mut self, key: Key) -> Next {
        let Some(by) = key.motion() else { return Next::Pass };
        self.offset = self.offset.saturating_add_signed(by);
        Next::Stay
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect) {
        let Some((capacity, report)) = self.capacity.as_ref().zip(self.report.as_ref()) else {
            return;
        };
        let (width, today) = (usize::from(area.width), canvas.zone.to_datetime(canvas.now).date());
        let budget = capacity
            .daily_budget_usd
            .map(|it| format!(" of {}", text::dollars(it)))
            .unwrap_or_default();
        let spent = spend_of(report.by_day.iter().find(|row| row.key == Some(today.to_string())));
        let total = &report.total;
        let summary = format!(
            "In 30 days: {}; {} done, {} cancelled",
            spend_of(Some(total)),
            total.done,
            total.cancelled
        );
        let mut lines = table(canvas, capacity, report, width);
        lines.extend([
            Line::default(),
            rule(Line::of(Tone::Strong, "Spend"), width),
            Line::of(Tone::Plain, format!("Today: {spent}{budget}")),
            Line::of(Tone::Plain, summary),
            Line::default(),
        ]);
        lines.extend(chart(&days(report, today)));
        canvas.scrolled(area, lines, None, &mut self.offset);
    }

    fn hints(&self) -> Vec<Hint> {
        vec![
            (Key::Tab, "tab", "board"),
            (Key::Char('a'), "a", "add"),
            (Key::Char('q'), "q", "quit"),
            HELP,
        ]
    }
}
