//! Formats the brief, and the quotas that it shares with the report.

use inspan_board::{QuotaMeter, brief_sections, brief_summary};
use inspan_protocol::api::{Brief, QuotaView};
use jiff::tz::TimeZone;

use super::style;
use crate::printer::{BOLD, DIM, PLAIN, paint};

pub(crate) fn brief(brief: &Brief) -> String {
    let mut lines = vec![paint(PLAIN, brief_summary(brief, &TimeZone::system()))];
    lines.extend(brief.quotas.iter().map(quota));
    for section in brief_sections(brief) {
        lines.push(format!("\n{}", paint(style(section.colour), section.title)));
        for entry in section.entries {
            let id = paint(BOLD, format!("{:>4}", entry.task.0));
            lines.push(format!("{id}  {}  {}", paint(PLAIN, entry.title), paint(DIM, entry.facts)));
            let notes = entry.notes.iter().map(|(colour, note)| paint(style(*colour), note));
            let remedy = entry.remedy.map(|remedy| paint(DIM, remedy));
            lines.extend(notes.chain(remedy).map(|line| format!("      {line}")));
        }
    }
    lines.join("\n")
}

pub(crate) fn quota(quota: &QuotaView) -> String {
    let meter = QuotaMeter::new(quota, &TimeZone::system());
    paint(style(meter.colour), meter.sentence())
}
