//! The form's fields that offer a list of options.

use std::path::PathBuf;

use crate::{ColourRole, RepoNames};

use crate::tui::canvas::{ClickTarget, Line, highlight};
use crate::tui::key_event::move_index;

/// Repositories, of which any number may be ticked.
pub(super) struct RepoPicker {
    offered: Vec<PathBuf>,
    /// In the order in which they were ticked.
    pub(super) chosen: Vec<PathBuf>,
    pub(super) cursor: usize,
    /// Whether the ticked repository is the default, and not the user's choice.
    is_default: bool,
}

impl RepoPicker {
    pub(super) fn ticked(chosen: Vec<PathBuf>) -> Self {
        Self { offered: chosen.clone(), chosen, cursor: 0, is_default: false }
    }

    pub(super) fn with_default(current_repo: Option<PathBuf>) -> Self {
        Self { is_default: true, ..Self::ticked(current_repo.into_iter().collect()) }
    }

    /// Unticks the default repository, which a typed path replaces.
    pub(super) fn clear_default(&mut self) {
        if std::mem::take(&mut self.is_default) {
            self.chosen.clear();
        }
    }

    /// Adds repositories at the end, so that nothing moves under the cursor. If the list was empty,
    /// the first becomes the default.
    pub(super) fn offer(&mut self, repos: &[PathBuf]) {
        if self.offered.is_empty() && self.is_default {
            self.chosen.extend(repos.first().cloned());
        }
        let new: Vec<_> =
            repos.iter().filter(|repo| !self.offered.contains(repo)).cloned().collect();
        self.offered.extend(new);
    }

    pub(super) fn current(&self) -> Option<&PathBuf> {
        self.offered.get(self.cursor)
    }

    pub(super) fn move_by(&mut self, by: isize) {
        self.cursor = move_index(self.cursor, by, self.offered.len());
    }

    pub(super) fn toggle(&mut self, index: usize) {
        let Some(repo) = self.offered.get(index) else { return };
        self.cursor = index;
        self.is_default = false;
        if self.chosen.contains(repo) {
            self.chosen.retain(|chosen| chosen != repo);
        } else {
            self.chosen.push(repo.clone());
        }
    }

    pub(super) fn labels(&self) -> Vec<String> {
        let names: RepoNames = self.offered.iter().collect();
        let label = |repo: &PathBuf| {
            let mark = if self.chosen.contains(repo) { 'x' } else { ' ' };
            format!("[{mark}] {}", names.name(repo))
        };
        self.offered.iter().map(label).collect()
    }
}

/// One line with the options of the field at `index`, scrolled so that `selected` is visible.
pub(super) fn strip(
    labels: &[String],
    selected: usize,
    index: usize,
    has_focus: bool,
    width: usize,
) -> Line {
    let fits = |labels: &[String]| {
        labels.iter().map(|label| label.chars().count() + 2).sum::<usize>() + 2 <= width
    };
    let end = labels.len().min(selected + 1);
    let first = (0..end).find(|first| fits(&labels[*first..end])).unwrap_or(end.max(1) - 1);
    let end =
        (end..=labels.len()).take_while(|end| fits(&labels[first..*end])).last().unwrap_or(end);
    let more = |is_hidden| Line::of(ColourRole::Dim, if is_hidden { "… " } else { "" });
    let add = |line: Line, (at, label): (usize, &String)| {
        let style = highlight(has_focus && at == selected);
        line.styled(style, label)
            .link(1, ClickTarget::Choice(index, at))
            .add(ColourRole::Plain, "  ")
    };
    let shown = labels.iter().enumerate().take(end).skip(first);
    shown.fold(more(first > 0), add).then(more(end < labels.len()))
}
