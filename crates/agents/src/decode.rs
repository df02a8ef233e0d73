//! Making text and lines out of bytes that arrive in pieces.

use inspan_core::RunEvent;
use inspan_protocol::host::FRAME_BYTES;
use serde_json::Value;

use crate::effect::{Effect, notice};

/// Decodes UTF-8 whose characters may be split between pieces. What is invalid becomes `�`.
#[derive(Debug, Default)]
pub struct Decoder {
    unfinished: Vec<u8>,
}

impl Decoder {
    pub fn text(&mut self, piece: &[u8]) -> String {
        let mut bytes = std::mem::take(&mut self.unfinished);
        bytes.extend_from_slice(piece);
        let last = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        if std::str::from_utf8(last).is_err_and(|error| error.error_len().is_none()) {
            self.unfinished = bytes.split_off(bytes.len() - last.len());
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

/// One JSON value a line.
pub(crate) struct Frames(Lines);

impl Default for Frames {
    fn default() -> Self {
        Self(Lines::new(FRAME_BYTES))
    }
}

impl Frames {
    /// The frames that `piece` completes. A line that is no frame goes to the log.
    pub(crate) fn read(&mut self, piece: &[u8], out: &mut Vec<Effect>) -> Vec<Value> {
        let mut frames = Vec::new();
        for line in self.0.split(piece) {
            let Some(line) = line else {
                out.push(notice("A frame over 24 MiB was skipped."));
                continue;
            };
            let text = String::from_utf8_lossy(&line);
            match serde_json::from_str(&text) {
                Ok(frame) => frames.push(frame),
                Err(_) => out.push(Effect::Event(RunEvent::Output { text: text.into_owned() })),
            }
        }
        frames
    }
}

/// Splits into lines, and holds no more than `limit` bytes of one.
#[derive(Debug)]
struct Lines {
    limit: usize,
    /// `None` while a line over the limit is being skipped.
    line: Option<Vec<u8>>,
}

impl Lines {
    fn new(limit: usize) -> Self {
        Self { limit, line: Some(Vec::new()) }
    }

    /// The lines that `piece` completes, with `None` for one that was too long.
    fn split(&mut self, piece: &[u8]) -> Vec<Option<Vec<u8>>> {
        let mut lines = Vec::new();
        for part in piece.split_inclusive(|byte| *byte == b'\n') {
            self.line.take_if(|line| line.len() + part.len() > self.limit);
            self.line.iter_mut().for_each(|line| line.extend_from_slice(part));
            if part.ends_with(b"\n") {
                lines.push(self.line.replace(Vec::new()));
            }
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_split_character_is_kept_whole_and_an_invalid_one_is_marked() {
        let mut decoder = Decoder::default();
        assert_eq!(decoder.text(b"a\xff\xe4\xb8"), "a\u{fffd}");
        assert_eq!(decoder.text(b"\xadb"), "中b");
    }

    #[test]
    fn a_long_line_is_dropped_and_the_next_is_read() {
        let mut lines = Lines::new(4);
        assert_eq!(lines.split(b"a\nlong"), [Some(b"a\n".to_vec())]);
        assert_eq!(lines.split(b"er\nb\n"), [None, Some(b"b\n".to_vec())]);
    }
}
