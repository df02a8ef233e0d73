//! What a terminal shows, kept so that a viewer can be given it at any time.

use std::collections::BTreeSet;

use avt::{Color, Pen, Row, ScreenKind};
use inspan_protocol::host::{Cells, Colour, StyledText, TerminalState};

use crate::scrollback::{Scrollback, write_styled};

const SCROLLBACK_ROWS: usize = 2_000;
/// A board is sent this much of the scrollback with each screen.
const BOARD_ROWS: usize = 500;
/// This many of the newest scrollback rows are kept as cells, so they come back when the screen
/// shrinks and grows again.
const CELL_ROWS: usize = 50;
/// An escape sequence longer than this is not one that matters here.
const SEQUENCE_BYTES: usize = 64;
/// The private modes that `avt` drops: mouse and focus reports.
const REPORT_MODES: [&str; 8] = ["9", "1000", "1002", "1003", "1004", "1005", "1006", "1015"];
const KEYBOARD_DEPTH: usize = 8;

pub struct Screen {
    terminal: avt::Terminal,
    scrollback: Scrollback,
    /// The start of an incomplete escape sequence.
    unfinished: String,
    reports: BTreeSet<&'static str>,
    /// The sequences that set how keys are sent, in the order that they came.
    keyboard: Vec<String>,
    keypad: bool,
}

/// A program's output with its terminal queries taken out, and the answers to them.
#[derive(Default)]
pub struct OutputAndQueryReplies {
    /// What viewers get. If they got the queries, every viewer would answer, or there might be none
    /// to answer.
    pub(crate) shown: String,
    pub(crate) answers: String,
}

impl Screen {
    pub fn new((cols, rows): (u16, u16)) -> Option<Self> {
        let terminal =
            avt::Terminal::with_scrollback(cols.into(), rows.into(), Some(CELL_ROWS)).ok()?;
        Some(Self {
            terminal,
            scrollback: Scrollback::new(SCROLLBACK_ROWS - CELL_ROWS),
            unfinished: String::new(),
            reports: BTreeSet::new(),
            keyboard: Vec::new(),
            keypad: false,
        })
    }

    pub fn feed(&mut self, output: &str) -> OutputAndQueryReplies {
        let output = std::mem::take(&mut self.unfinished) + output;
        let mut filtered = OutputAndQueryReplies::default();
        let mut rest = output.as_str();
        let mut applied = 0;
        while let Some(start) = rest.find('\x1b') {
            filtered.shown += &rest[..start];
            let Some(length) = sequence_length(&rest[start..]) else {
                self.unfinished = rest[start..].to_owned();
                rest = "";
                break;
            };
            let (sequence, after) = rest[start..].split_at(length);
            rest = after;
            match &sequence[1..] {
                "[6n" => {
                    self.apply(&filtered.shown[applied..]);
                    applied = filtered.shown.len();
                    filtered.answers += &format!("\x1b[{}R", self.cursor());
                }
                "[3J" | "c" => {
                    filtered.shown += sequence;
                    self.apply(&filtered.shown[applied..]);
                    applied = filtered.shown.len();
                    self.scrollback.clear();
                }
                "[5n" => filtered.answers += "\x1b[0n",
                "[c" | "[0c" => filtered.answers += "\x1b[?62;22c",
                // These need no answer: a program treats the answer to the query above as a no.
                "[?u" | "[>c" | "[>0c" | "[>q" | "[>0q" => {}
                colour if colour.starts_with(']') && colour.contains(";?") => {}
                other => {
                    self.track(other);
                    filtered.shown += sequence;
                }
            }
        }
        filtered.shown += rest;
        self.apply(&filtered.shown[applied..]);
        filtered
    }

    /// Feeds one line at a time, because `avt` keeps all that scrolls off as cells until a call
    /// returns.
    fn apply(&mut self, output: &str) {
        for line in output.split_inclusive('\n') {
            self.terminal.feed_with(line, &mut self.scrollback);
        }
    }

    fn track(&mut self, sequence: &str) {
        if let Some(modes) =
            sequence.strip_prefix("[?").and_then(|rest| rest.strip_suffix(['h', 'l']))
        {
            for mode in
                REPORT_MODES.into_iter().filter(|known| modes.split(';').any(|mode| mode == *known))
            {
                if sequence.ends_with('h') {
                    self.reports.insert(mode);
                } else {
                    self.reports.remove(mode);
                }
            }
        } else if sequence.starts_with("[>") && sequence.ends_with(['u', 'm']) {
            self.keyboard.drain(..self.keyboard.len().saturating_sub(KEYBOARD_DEPTH));
            self.keyboard.push(format!("\x1b{sequence}"));
        } else if sequence.starts_with("[<") && sequence.ends_with('u') {
            if let Some(index) = self.keyboard.iter().rposition(|pushed| pushed.ends_with('u')) {
                self.keyboard.remove(index);
            }
        } else if sequence == "=" || sequence == ">" {
            self.keypad = sequence == "=";
        }
    }

    /// `row;column`, from 1.
    fn cursor(&self) -> String {
        let cursor = self.terminal.cursor();
        format!("{};{}", cursor.row + 1, (cursor.col + 1).min(self.terminal.size().0))
    }

    pub fn resize(&mut self, (cols, rows): (u16, u16)) {
        self.terminal.resize_with(cols.into(), rows.into(), &mut self.scrollback);
    }

    pub(crate) fn takes_pastes(&self) -> bool {
        self.terminal.bracketed_paste_mode()
    }

    pub(crate) fn text(&self) -> String {
        lines(self.terminal.screen().visible_rows().map(Row::text))
    }

    /// With the scrollback.
    pub(crate) fn all_text(&self) -> String {
        let is_primary = self.terminal.active_screen_kind() == ScreenKind::Primary;
        let older = if is_primary { self.scrollback.text() } else { String::new() };
        lines((older + &self.terminal.screen().text().join("\n")).lines().map(str::to_owned))
    }

    pub fn cells(&self) -> Cells {
        let cursor = self.terminal.cursor();
        let line = |(y, row): (usize, &Row)| {
            let has_cursor = |x| cursor.visible && (x, y) == (cursor.col, cursor.row);
            let cells = row.cells().iter().enumerate().filter(|(_, cell)| cell.width() > 0);
            let cells: Vec<_> = cells.map(|(x, cell)| (cell, has_cursor(x))).collect();
            let runs = cells.chunk_by(|a, b| a.0.pen() == b.0.pen() && a.1 == b.1);
            runs.map(|run| {
                stretch(run.iter().map(|(cell, _)| cell.char()).collect(), run[0].0.pen(), run[0].1)
            })
            .collect()
        };
        Cells {
            cols: self.terminal.size().0 as u16,
            lines: self.terminal.screen().visible_rows().enumerate().map(line).collect(),
            scrollback: self.newest_scrollback(),
            application_keys: self.terminal.cursor_key_app_mode(),
            bracketed_paste: self.takes_pastes(),
        }
    }

    fn newest_scrollback(&self) -> Vec<String> {
        let primary = self.terminal.primary_screen();
        let count = primary.all_rows().count() - self.terminal.size().1;
        let mut rows: Vec<String> = self.scrollback.text().lines().map(str::to_owned).collect();
        rows.extend(primary.all_rows().take(count).map(|row| {
            let cells = row.cells().iter().filter(|cell| cell.width() > 0);
            cells.map(|cell| cell.char()).collect::<String>().trim_end().to_owned()
        }));
        rows.split_off(rows.len().saturating_sub(BOARD_ROWS))
    }

    pub fn state(&self) -> TerminalState {
        let (cols, rows) = self.terminal.size();
        let primary = self.terminal.primary_screen();
        let history = primary.all_rows().take(primary.all_rows().count() - rows);
        let mut paint: String = self.scrollback.rows().flat_map(|row| [row, "\r\n"]).collect();
        for row in history {
            write_styled(&mut paint, row);
            paint += "\r\n";
        }
        if !paint.is_empty() {
            paint += &"\n".repeat(rows - 1);
        }
        let dump = portable(&self.terminal.dump());
        paint += "\x1b[H";
        paint += &match dump.rsplit_once("\x1b[?1047h") {
            // The program will leave with mode 1049, for which some terminals save a separate
            // cursor.
            Some((primary, alternate))
                if self.terminal.active_screen_kind() == ScreenKind::Alternate =>
            {
                format!("{primary}\x1b8\x1b[?1049h\x1b[m\x1b[H{alternate}")
            }
            _ => dump,
        };
        paint.extend(self.reports.iter().map(|mode| format!("\x1b[?{mode}h")));
        paint += &self.keyboard.concat();
        if self.keypad {
            paint += "\x1b=";
        }
        TerminalState { cols: cols as u16, rows: rows as u16, paint, text: self.text() }
    }
}

/// The length of the escape sequence that `text` starts with. `None` if it is incomplete.
fn sequence_length(text: &str) -> Option<usize> {
    let bytes = &text.as_bytes()[..text.len().min(SEQUENCE_BYTES)];
    let end = match bytes.get(1)? {
        b'[' => bytes.iter().skip(2).position(|byte| (b'@'..=b'~').contains(byte)).map(|at| at + 3),
        b']' => bytes
            .windows(2)
            .skip(1)
            .position(|pair| pair[1] == 0x07 || pair == b"\x1b\\")
            .map(|at| at + 3),
        b'=' | b'>' | b'c' => Some(2),
        _ => Some(1),
    };
    end.or((bytes.len() == SEQUENCE_BYTES).then_some(1))
}

/// Makes a dump portable. `avt` places the cursor with DECRSPS and uses 8-bit controls, and few
/// terminals support either.
fn portable(dump: &str) -> String {
    let dump =
        dump.replace('\u{90}', "\x1bP").replace('\u{9b}', "\x1b[").replace('\u{9c}', "\x1b\\");
    let mut pieces = dump.split("\x1bP1$t");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |paint, piece| {
        let (report, rest) = piece.split_once("\x1b\\").unwrap_or((piece, ""));
        format!("{paint}\x1b[{}H{rest}", report.split(';').take(2).collect::<Vec<_>>().join(";"))
    })
}

fn lines(rows: impl Iterator<Item = String>) -> String {
    rows.map(|row| row.trim_end().to_owned())
        .collect::<Vec<_>>()
        .join("\n")
        .trim_matches('\n')
        .to_owned()
}

fn stretch(text: String, pen: &Pen, is_cursor: bool) -> StyledText {
    let colour = |colour| match colour {
        Color::Indexed(index) => Colour::Indexed(index),
        Color::RGB(rgb) => Colour::Rgb { r: rgb.r, g: rgb.g, b: rgb.b },
    };
    StyledText {
        text,
        foreground: pen.foreground().map(colour),
        background: pen.background().map(colour),
        bold: pen.is_bold(),
        faint: pen.is_faint(),
        italic: pen.is_italic(),
        underline: pen.is_underline(),
        inverse: pen.is_inverse() != is_cursor,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_is_answered_and_hidden_however_it_is_split() {
        let output = "ab\x1b[6ncd\x1b]11;?\x1b\\\x1b[c\x1b[1mé";
        for at in (0..output.len()).filter(|at| output.is_char_boundary(*at)) {
            let mut screen = Screen::new((20, 5)).unwrap();
            let first = screen.feed(&output[..at]);
            let second = screen.feed(&output[at..]);
            assert_eq!(first.shown + &second.shown, "abcd\x1b[1mé");
            assert_eq!(first.answers + &second.answers, "\x1b[1;3R\x1b[?62;22c");
        }
    }

    #[test]
    fn it_keeps_the_newest_2000_rows_with_their_styles_until_they_are_cleared() {
        let mut screen = Screen::new((8, 3)).unwrap();
        for n in 1..=1_500 {
            screen.feed(&format!("\x1b[31m{n:04}\x1b[m wrap中\r\n"));
        }
        let text = screen.all_text();
        assert_eq!((text.lines().next(), text.lines().count()), (Some("0500 wrap中"), 1_001));
        assert!(screen.state().paint.starts_with("\x1b[0;31m0500\x1b[0m wra\r\np中\r\n"));
        screen.feed("\x1bcfresh");
        assert_eq!(screen.all_text(), "fresh");
    }

    #[test]
    fn its_state_brings_back_the_scrollback_both_screens_and_the_modes() {
        let mut screen = Screen::new((20, 3)).unwrap();
        screen.feed("\x1b[31m中1\x1b[m\r\n2\r\n3\r\n4\r\n5\x1b[?1049h\x1b[?1000;1006h\x1b[?1006l\x1b[>1u\x1b[2;4Halt");
        let mut copy = Screen::new((20, 3)).unwrap();
        copy.feed(&screen.state().paint);
        assert_eq!(copy.state(), screen.state());
        assert!(screen.state().paint.ends_with("\x1b[?1000h\x1b[>1u") && copy.cursor() == "2;7");
        copy.feed("\x1b[?1049l");
        assert_eq!(copy.all_text(), "中1\n2\n3\n4\n5");
    }
}
