//! Reading text as people save it.

use std::io::{self, Read};

#[derive(Debug, thiserror::Error)]
pub enum TextError {
    #[error("it is too large")]
    TooLarge,
    #[error("it is not UTF-8 text")]
    NotText { line: usize },
    #[error(transparent)]
    Unreadable(#[from] io::Error),
}

/// Reads text of at most `limit` bytes. It decodes UTF-16, drops a byte order mark, and turns CRLF
/// and CR into LF.
pub fn read_text(source: impl Read, limit: usize) -> Result<String, TextError> {
    // UTF-16 with CRLF takes up to four bytes for each byte of the result.
    let most = limit * 4 + 2;
    let mut bytes = Vec::new();
    source.take(most as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > most {
        return Err(TextError::TooLarge);
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    let text =
        if text.contains('\n') { text.replace("\r\n", "\n") } else { text.replace('\r', "\n") };
    let bad = text.find(|c| c == '\0' || malformed && c == char::REPLACEMENT_CHARACTER);
    match bad {
        Some(at) => Err(TextError::NotText { line: text[..at].matches('\n').count() + 1 }),
        None if text.len() > limit => Err(TextError::TooLarge),
        None => Ok(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_reads_the_same_however_it_was_saved() {
        let utf16: Vec<u8> = "\u{feff}é\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in ["é\nb".as_bytes(), "é\rb".as_bytes(), "\u{feff}é\r\nb".as_bytes(), &utf16]
        {
            assert_eq!(read_text(saved, 4).unwrap(), "é\nb");
        }
        assert!(matches!(read_text(&b"a\n\xe9"[..], 9), Err(TextError::NotText { line: 2 })));
        assert!(matches!(read_text(io::repeat(b'a'), 9), Err(TextError::TooLarge)));
    }
}
