//! The help screen, which lists every key.

use crate::ColourRole;
use ratatui::layout::Rect;

use crate::tui::canvas::{Canvas, Line, fit};
use crate::tui::key_event::{Key, KeyHint};
use crate::tui::screen::{EventResult, Screen};

/// A line with no key is a heading.
const COLUMNS: [[(&str, &str); 19]; 2] = [
    [
        ("", "Moving"),
        ("↑↓ j k", "up, down; or the wheel"),
        ("g G", "first, last; also PgUp, PgDn"),
        ("←→ h l", "tabs; also tab, or a click"),
        ("enter", "open a task"),
        ("esc q", "back; q quits from the board"),
        ("i b", "the inbox; the brief"),
        ("/ f", "search; filter by state"),
        ("", "Asks"),
        ("1-9 +", "a choice; several"),
        ("y n", "the first; deny, with a note"),
        ("t", "your own answer"),
        ("", "Changes (d)"),
        ("c V", "comment; start a range"),
        ("y n", "approve; send back"),
        ("Y", "edit the message, approve"),
        ("[ ] s", "other files; mark as seen"),
        ("o r", "another part; read again"),
        ("z", "resolve the finding"),
    ],
    [
        ("", "Tasks"),
        ("a", "add one, a lead, a schedule"),
        ("m", "message it; follow it up"),
        ("p", "pause, resume or start"),
        ("x R", "cancel; reopen or retry"),
        ("C", "check again"),
        ("e J K", "edit; move a draft"),
        ("", "Its workspace"),
        ("P", "start or stop a preview"),
        ("A", "attach to its agent"),
        ("T", "take its conversation over"),
        ("S", "a shell there"),
        ("E", "$EDITOR there"),
        ("", "Schedules"),
        ("r", "run now"),
        ("p", "pause or resume"),
        ("e x", "edit; remove"),
        ("", "Turns"),
        ("w u", "rewind to it; undo that"),
    ],
];

#[derive(Default)]
pub(crate) struct HelpScreen {
    offset: usize,
}

impl Screen for HelpScreen {
    fn key(&mut self, key: Key) -> EventResult {
        let Some(by) = key.vertical() else { return EventResult::Close };
        self.offset = self.offset.saturating_add_signed(by);
        EventResult::Handled
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect) {
        let cell = |(keys, what): (&str, &str)| match keys {
            "" => Line::of(ColourRole::Active, fit(what, 39)),
            _ => Line::of(ColourRole::Strong, fit(keys, 8)).add(ColourRole::Plain, fit(what, 31)),
        };
        let inside = canvas.boxed(area, "Keys", ColourRole::Active);
        let lines = COLUMNS[0]
            .into_iter()
            .zip(COLUMNS[1])
            .map(|(left, right)| cell(left).then(cell(right)));
        canvas.scrolled(inside, lines.collect(), None, &mut self.offset);
    }

    fn hints(&self) -> Vec<KeyHint> {
        vec![(Key::Esc, "esc", "back")]
    }

    fn is_overlay(&self) -> bool {
        true
    }
}
