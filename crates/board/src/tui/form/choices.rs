//! The parts of the form that are chosen and not typed.

use std::path::PathBuf;

use crate::{Tone, file_name};

use crate::tui::canvas::{Line, Target, highlight};
use crate::tui::key::moved;

/// Repositories, of which any number may be ticked.
pub(super) struct Repos {
    offered: Vec<PathBuf>,
    /// In the order in which they were ticked.
    pub(super) chosen: Vec<PathBuf>,
    pub(super) cursor: usize,
    /// Whether what is ticked is only the form's own guess.
    is_guess: bool,
}

impl Repos {
    pub(super) fn ticked(chosen: Vec<PathBuf>) -> Self {
        Self { offered: chosen.clone(), chosen, cursor: 0, is_guess: false }
    }

    pub(super) fn guessed(here: Option<PathBuf>) -> Self {
        Self { is_guess: true, ..Self::ticked(here.into_iter().collect()) }
    }

    /// A path that is typed takes the place of a guess.
    pub(super) fn drop_guess(&mut self) {
        if std::mem::take(&mut self.is_guess) {
            self.chosen.clear();
        }
    }

    /// New ones go at the end, so that nothing moves under the cursor. The very first is ticked.
    pub(super) fn offer(&mut self, repos: &[PathBuf]) {
        if self.offered.is_empty() && self.is_guess {
            self.chosen.extend(repos.first().cloned());
        }
        let new: Vec<_> = repos.iter().filter(|it| !self.offered.contains(it)).cloned().collect();
        self.offered.extend(new);
    }

    pub(super) fn current(&self) -> Option<&PathBuf> {
        self.offered.get(self.cursor)
    }

    pub(super) fn move_by(&mut self, by: isize) {
        self.cursor = moved(self.cursor, by, self.offered.len());
    }

    pub(super) fn toggle(&mut self, index: usize) {
        let Some(repo) = self.offered.get(index) else { return };
        self.cursor = index;
        self.is_guess = false;
        if self.chosen.contains(repo) {
            self.chosen.retain(|chosen| chosen != repo);
        } else {
            self.chosen.push(repo.clone());
        }
    }

    pub(super) fn labels(&self) -> Vec<String> {
        let label = |repo: &PathBuf| {
            let mark = if self.chosen.contains(repo) { 'x' } else { ' ' };
            format!("[{mark}] {}", file_name(repo))
        };
        self.offered.iter().map(label).collect()
    }
}

/// The options of the form's part at `index` on a line, from far enough along that the one at
/// `place` is in it.
pub(super) fn strip(
    labels: &[String],
    place: usize,
    index: usize,
    has_focus: bool,
    width: usize,
) -> Line {
    let fits = |labels: &[String]| {
        labels.iter().map(|it| it.chars().count() + 2).sum::<usize>() + 2 <= width
    };
    let end = labels.len().min(place + 1);
    let first = (0..end).find(|first| fits(&labels[*first..end])).unwrap_or(end.max(1) - 1);
    let end =
        (end..=labels.len()).take_while(|end| fits(&labels[first..*end])).last().unwrap_or(end);
    let more = |is_hidden| Line::of(Tone::Dim, if is_hidden { "… " } else { "" });
    let add = |line: Line, (at, label): (usize, &String)| {
        let style = highlight(has_focus && at == place);
        line.styled(style, label).link(1, Target::Choice(index, at)).add(Tone::Plain, "  ")
    };
    let shown = labels.iter().enumerate().take(end).skip(first);
    shown.fold(more(first > 0), add).then(more(end < labels.len()))
}
