//! Draws a flow from top to bottom.

use inspan_protocol::view::StepView;
use itertools::Itertools;

use crate::printer::{ACTIVE, BOLD, DIM, PLAIN, paint};

pub(crate) fn draw(steps: &[StepView], current: Option<&str>) -> String {
    let width = steps.iter().map(|step| step.name.chars().count()).max().unwrap_or(0);
    let mut lines = Vec::new();
    for (index, step) in steps.iter().enumerate() {
        let (mark, style) =
            if current == Some(&step.name) { ('▶', ACTIVE.bold()) } else { ('●', BOLD) };
        let name = paint(style, format!("{mark} {:<width$}", step.name));
        lines.push(format!("{name}  {}", paint(PLAIN, inspan_core::text::one_line(&step.about))));
        let following = steps.get(index + 1).map_or("end", |next| &next.name);
        let falls_through = step.paths.is_empty() && step.next.as_deref() == Some(following);
        let mut arrows: Vec<String> = Vec::new();
        let limit = step.rounds.map(|rounds| {
            format!(", at most {}", inspan_core::text::count(rounds as usize, "time"))
        });
        let arrow_to = |to: &str| {
            if steps[..=index].iter().any(|earlier| earlier.name == to) {
                format!("↺ {to}{}", limit.as_deref().unwrap_or_default())
            } else {
                format!("▶ {to}")
            }
        };
        arrows.extend(step.back_to.iter().map(|to| arrow_to(to)));
        arrows.extend(step.paths.iter().map(|(name, to)| format!(" {name} ─{}", arrow_to(to))));
        if !falls_through {
            arrows.extend(step.next.as_deref().map(arrow_to));
        }
        let loops = step.next.as_deref().is_some_and(|to| arrow_to(to).starts_with('↺'));
        let count = arrows.len();
        for (nth, arrow) in arrows.into_iter().enumerate() {
            let corner = if nth + 1 == count && !falls_through && !loops { '└' } else { '├' };
            lines.push(paint(DIM, format!("{corner}─{arrow}")));
        }
        if index + 1 < steps.len() {
            lines.push(if falls_through || loops { paint(DIM, "│") } else { String::new() });
        }
    }
    lines.join("\n")
}

/// `work → [check] → approve`, on one line.
pub(super) fn line(steps: &[StepView], current: Option<&str>) -> String {
    let name = |step: &StepView| {
        if current == Some(&step.name) {
            paint(BOLD, format!("[{}]", step.name))
        } else {
            paint(PLAIN, &step.name)
        }
    };
    steps.iter().map(name).join(" → ")
}
