//! The brief's wording, which the CLI and both boards share.

use inspan_core::{TaskId, text};
use inspan_protocol::api::{Brief, ReviewItem};
use inspan_protocol::view::{AskView, Overlap, TaskRow};
use itertools::Itertools;
use jiff::tz::TimeZone;

use crate::{ColourRole, RepoNames, ask_place, cost_label, status_note};

const OVERLAPS_SHOWN: usize = 3;

pub struct BriefSection {
    pub title: &'static str,
    pub colour: ColourRole,
    /// Whether its entries are in the order in which to review their changes.
    pub is_review: bool,
    pub entries: Vec<BriefEntry>,
}

pub struct BriefEntry {
    pub task: TaskId,
    pub title: String,
    /// Its repositories, and the size or the cost of its work.
    pub facts: String,
    pub notes: Vec<(ColourRole, String)>,
    pub was_sent_back: bool,
    /// What to type next.
    pub remedy: Option<String>,
}

/// The whole brief in one sentence.
pub fn brief_summary(brief: &Brief, zone: &TimeZone) -> String {
    let counts = [
        (brief.done.len(), "done"),
        (brief.review.len(), "to review"),
        (brief.decisions.len(), "to answer"),
        (brief.stuck.len() + brief.delayed.len(), "stuck or delayed"),
        (brief.cancelled.len(), "cancelled"),
        (brief.in_progress, "in progress"),
    ];
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    let counts = counts.map(|(count, what)| format!("{count} {what}")).join(", ");
    format!(
        "Since {}: {}. Cost: {}.",
        text::local_time(brief.since, zone, "%a %-d %b %H:%M"),
        if counts.is_empty() { "nothing has finished, and nothing waits" } else { &counts },
        cost_label(Some(&brief.spent))
    )
}

/// The sections that have an entry.
pub fn brief_sections(brief: &Brief) -> Vec<BriefSection> {
    let asks =
        brief.review.iter().map(|item| &item.ask).chain(&brief.decisions).chain(&brief.stuck);
    let rows = brief.delayed.iter().chain(&brief.done).chain(&brief.cancelled);
    let row_repos = rows.flat_map(|row| &row.repos).map(|repo| &repo.path);
    let names: RepoNames = asks.flat_map(|ask| &ask.repos).chain(row_repos).collect();
    let of_asks = |asks: &[AskView]| asks.iter().map(|ask| ask_entry(ask, &names)).collect();
    let of_rows = |rows: &[TaskRow]| rows.iter().map(|row| row_entry(row, &names)).collect();
    let section =
        |title, colour, entries| BriefSection { title, colour, is_review: false, entries };
    let review = brief.review.iter().map(|item| review_entry(item, &names)).collect();
    let mut sections = vec![
        section("Answer", ColourRole::Attention, of_asks(&brief.decisions)),
        BriefSection {
            is_review: true,
            ..section("Review, in this order", ColourRole::Attention, review)
        },
        section("Stuck", ColourRole::Bad, of_asks(&brief.stuck)),
        section("Delayed", ColourRole::Strong, of_rows(&brief.delayed)),
        section("Done", ColourRole::Good, of_rows(&brief.done)),
        section("Cancelled", ColourRole::Dim, of_rows(&brief.cancelled)),
    ];
    sections.retain(|section| !section.entries.is_empty());
    sections
}

fn ask_entry(ask: &AskView, names: &RepoNames) -> BriefEntry {
    BriefEntry {
        task: ask.task,
        title: text::subject(&ask.title),
        facts: ask_place(ask, names),
        notes: vec![(ColourRole::Plain, text::one_line(&ask.question))],
        was_sent_back: ask.was_sent_back,
        remedy: Some(ask.remedy.clone()),
    }
}

fn review_entry(
    ReviewItem { ask, overlaps, blocks }: &ReviewItem,
    names: &RepoNames,
) -> BriefEntry {
    let mut entry = ask_entry(ask, names);
    if ask.evidence.as_ref().is_some_and(|evidence| !evidence.holds.is_empty()) {
        entry.notes[0].0 = ColourRole::Attention;
    }
    if !blocks.is_empty() {
        entry.notes.push((
            ColourRole::Plain,
            format!("Waiting for it: task {}.", blocks.iter().join(", ")),
        ));
    }
    for Overlap { task, files } in overlaps.iter().take(OVERLAPS_SHOWN) {
        let files = text::one_line(&text::listing(files));
        entry.notes.push((ColourRole::Attention, format!("Same files as task {task}: {files}.")));
    }
    if overlaps.len() > OVERLAPS_SHOWN {
        let tasks = overlaps[OVERLAPS_SHOWN..].iter().map(|overlap| overlap.task).join(", ");
        entry.notes.push((ColourRole::Attention, format!("It also overlaps with: {tasks}.")));
    }
    let part = if ask.was_sent_back { " --since-review" } else { "" };
    entry.remedy = Some(format!("inspan diff {}{part}", ask.task));
    entry
}

fn row_entry(row: &TaskRow, names: &RepoNames) -> BriefEntry {
    let repos = names.list(row.repos.iter().map(|repo| &repo.path));
    BriefEntry {
        task: row.id,
        title: text::subject(&row.title),
        facts: [repos].into_iter().chain(row.usage.cost_usd.map(text::dollars)).join(" · "),
        notes: Vec::from_iter(status_note(row).map(|note| (ColourRole::Dim, note))),
        was_sent_back: false,
        remedy: row.remedy.clone().filter(|_| !row.state.is_final()),
    }
}
