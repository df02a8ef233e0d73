//! Turning bytes that arrive in pieces into text, lines and JSON frames.

use inspan_core::run::RunEvent;
use inspan_protocol::host::FRAME_BYTES;
use serde_json::Value;

use super::host_effect::{HostEffect, notice};

/// Decodes UTF-8 whose characters may be split between pieces. What is invalid becomes `�`.
pub struct Utf8Decoder(encoding_rs::Decoder);

impl Default for Utf8Decoder {
    fn default() -> Self {
        Self(encoding_rs::UTF_8.new_decoder_without_bom_handling())
    }
}

impl Utf8Decoder {
    pub fn text(&mut self, piece: &[u8]) -> String {
        let capacity = self.0.max_utf8_buffer_length(piece.len()).unwrap_or_default();
        let mut text = String::with_capacity(capacity);
        // With that capacity, all of `piece` is consumed.
        let _ = self.0.decode_to_string(piece, &mut text, false);
        text
    }
}

/// Reads one JSON value from each line.
pub(crate) struct JsonLinesReader(LineSplitter);

impl Default for JsonLinesReader {
    fn default() -> Self {
        Self(LineSplitter::new(FRAME_BYTES))
    }
}

impl JsonLinesReader {
    /// Returns the frames that `piece` completes. A line that is not JSON goes to the log.
    pub(crate) fn read(&mut self, piece: &[u8], out: &mut Vec<HostEffect>) -> Vec<Value> {
        let mut frames = Vec::new();
        for line in self.0.split(piece) {
            let Some(line) = line else {
                out.push(notice("A frame over 24 MiB was skipped."));
                continue;
            };
            let text = String::from_utf8_lossy(&line);
            match serde_json::from_str(&text) {
                Ok(frame) => frames.push(frame),
                Err(_) => out.push(HostEffect::Event(RunEvent::Output { text: text.into_owned() })),
            }
        }
        frames
    }
}

/// Splits bytes into lines, buffering at most `limit` bytes of each.
#[derive(Debug)]
struct LineSplitter {
    limit: usize,
    /// `None` while a line over the limit is being skipped.
    line: Option<Vec<u8>>,
}

impl LineSplitter {
    fn new(limit: usize) -> Self {
        Self { limit, line: Some(Vec::new()) }
    }

    /// The lines that `piece` completes, with `None` for one that was too long.
    fn split(&mut self, piece: &[u8]) -> Vec<Option<Vec<u8>>> {
        let mut lines = Vec::new();
        for part in piece.split_inclusive(|byte| *byte == b'\n') {
            self.line.take_if(|line| line.len() + part.len() > self.limit);
            if let Some(line) = &mut self.line {
                line.extend_from_slice(part);
            }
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
        let mut decoder = Utf8Decoder::default();
        assert_eq!(decoder.text(b"a\xff\xe4\xb8"), "a\u{fffd}");
        assert_eq!(decoder.text(b"\xadb"), "中b");
    }

    #[test]
    fn a_long_line_is_dropped_and_the_next_is_read() {
        let mut lines = LineSplitter::new(4);
        assert_eq!(lines.split(b"a\nlong"), [Some(b"a\n".to_vec())]);
        assert_eq!(lines.split(b"er\nb\n"), [None, Some(b"b\n".to_vec())]);
    }
}
