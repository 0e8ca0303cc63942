//! Makes text from a trace harmless. Whatever goes in, what comes out is UTF-8 with no control character.

use std::io::Write;

const HEX: &[u8; 16] = b"0123456789abcdef";

/// Characters that move the cursor, start an escape sequence, or reorder the text around them.
fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub(crate) fn hex(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend(bytes.iter().flat_map(|byte| [HEX[usize::from(byte >> 4)], HEX[usize::from(byte & 15)]]));
}

/// What stands for one character or one stray byte inside a JSON string.
pub(crate) enum Piece {
    Character(char),
    /// Becomes the text `\xNN`.
    Byte(u8),
}

/// A byte that is not UTF-8 is a [`Piece::Byte`], and so is a backslash that would otherwise read as the start of
/// one. So the bytes can always be had back.
pub(crate) fn pieces(text: &[u8]) -> impl Iterator<Item = Piece> {
    text.utf8_chunks().flat_map(|chunk| {
        let valid = chunk.valid();
        let characters = valid.char_indices().map(move |(at, character)| {
            if starts_with_byte_escape(&valid.as_bytes()[at..]) {
                Piece::Byte(b'\\')
            } else {
                Piece::Character(character)
            }
        });
        characters.chain(chunk.invalid().iter().copied().map(Piece::Byte))
    })
}

impl Piece {
    pub fn write(self, out: &mut Vec<u8>) {
        match self {
            Self::Character(character @ ('"' | '\\')) => out.extend([b'\\', character as u8]),
            Self::Character('\n') => out.extend_from_slice(b"\\n"),
            Self::Character(character) if is_unprintable(character) => {
                drop(write!(out, "\\u{:04x}", u32::from(character)))
            }
            Self::Character(character) => out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
            Self::Byte(byte) => drop(write!(out, "\\\\x{byte:02x}")),
        }
    }
}

/// Appends a JSON string.
pub(crate) fn quoted(out: &mut Vec<u8>, text: &[u8]) {
    out.push(b'"');
    pieces(text).for_each(|piece| piece.write(out));
    out.push(b'"');
}

fn starts_with_byte_escape(text: &[u8]) -> bool {
    matches!(text, [b'\\', b'x', high, low, ..] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit())
}

/// One line of text for a terminal, with escapes in place of what would not print.
pub fn printable(text: impl AsRef<[u8]>) -> String {
    let mut line = String::new();
    for chunk in text.as_ref().utf8_chunks() {
        for character in chunk.valid().chars() {
            if is_unprintable(character) { line.extend(character.escape_default()) } else { line.push(character) }
        }
        line.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    fn through_json(text: &[u8]) -> String {
        let mut out = Vec::new();
        quoted(&mut out, text);
        assert!(!str::from_utf8(&out).unwrap().chars().any(is_unprintable));
        serde_json::from_slice(&out).unwrap()
    }

    #[test]
    fn valid_text_comes_back_from_json_unchanged() {
        let text = "a\"b\\c\n\t\x1b[2J\x7f\u{9b}\u{202e}é😀</script>C:\\xyz";
        assert_eq!(through_json(text.as_bytes()), text);
    }

    #[test]
    fn invalid_bytes_differ_from_text_that_looks_like_them() {
        assert_eq!(through_json(b"a\xff\xc3"), "a\\xff\\xc3");
        assert_eq!(through_json(b"a\\xff"), "a\\x5cxff");
    }

    #[test]
    fn a_printable_line_has_escapes_for_controls() {
        assert_eq!(printable(b"\x1b[2J\r\n\xc2\x9b\xff caf\xc3\xa9"), "\\u{1b}[2J\\r\\n\\u{9b}\\xff café");
    }
}
