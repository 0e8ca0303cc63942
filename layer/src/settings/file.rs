//! Reads `vk_layer_settings.txt`, which all layers share: lines of `layer.key = value`, and comments from `#` on.

use super::sources::Given;
use vktape_format::settings::{FILE_PREFIX, Setting};

const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];

/// What stands between quotes, or else before a comment.
fn unquoted(text: &str) -> &str {
    let text = text.trim();
    let quoted = QUOTES.iter().find_map(|&(open, close)| text.strip_prefix(open)?.split_once(close));
    let is_comment = |&(at, _): &(usize, &str)| at == 0 || text[..at].ends_with(char::is_whitespace);
    match quoted.filter(|(_, rest)| rest.trim().is_empty() || rest.trim().starts_with('#')) {
        Some((inner, _)) => inner,
        None => text[..text.match_indices('#').find(is_comment).map_or(text.len(), |(at, _)| at)].trim_end(),
    }
}

/// Adds this layer's lines to `given`. Of two lines for one setting the later wins, as in the Khronos layers.
pub fn read(bytes: &[u8], file: &str, given: &mut Given) {
    let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n");
    let first = given.mentions.len();
    for (index, line) in text.split(['\n', '\r']).enumerate() {
        let (name, value) = line.split_once('=').map_or((line, None), |(name, value)| (name, Some(unquoted(value))));
        let name = unquoted(name);
        let plain = name.to_lowercase().replace(char::is_whitespace, "");
        let plain = plain.trim_start_matches("vk_layer_");
        if line.trim_start().starts_with('#') || !(plain.starts_with("vktape") || Setting::find(plain).is_some()) {
            continue;
        }
        let place = format!("{file}:{}: {}", index + 1, name.escape_debug());
        match (plain.strip_prefix(FILE_PREFIX), value) {
            (Some(_), Some(value)) if value.contains(char::REPLACEMENT_CHARACTER) => {
                given.warnings.push(format!("{place} is ignored: save the file as UTF-8"));
            }
            (Some(key), Some(value)) => given.add(key, value.into(), place),
            _ => given.warnings.push(format!("{place} is ignored: expected {FILE_PREFIX}NAME = VALUE")),
        }
    }
    given.mentions[first..].reverse();
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(bytes: impl AsRef<[u8]>) -> (Vec<String>, Vec<String>) {
        let mut given = Given::default();
        read(bytes.as_ref(), "f", &mut given);
        let pairs = given.mentions.iter().map(|one| format!("{}={}", one.variable, one.value.display()));
        (pairs.collect(), given.warnings)
    }

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        let clean = "vktape_capture.file = é#1.vktape\nvktape_capture.frame_end = submit\n".to_owned();
        let expected = (vec!["VKTAPE_FRAME_END=submit".to_owned(), "VKTAPE_FILE=é#1.vktape".into()], vec![]);
        let utf_16 = |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{clean}").encode_utf16().flat_map(bytes).collect();
        let variants: [Vec<u8>; _] = [
            clean.clone().into(),
            clean.replace('\n', "\r\n").into(),
            clean.replace('\n', "\r").into(),
            format!("\u{feff}{}", clean.trim_end()).into(),
            utf_16(u16::to_le_bytes),
            utf_16(u16::to_be_bytes),
            clean.replace("vktape_capture.f", "\t VK_LAYER_VKTAPE_Capture.F").replace("_end", "-END").into(),
            clean.replace(" = ", "\u{a0}=\t\"").replace('\n', "\" # why\n\n").into(),
            clean.replace(" = ", "=“").replace('\n', "”\n").into(),
            clean.replace('\n', " # a = b\n# vktape_capture.last = 1\nkhronos_validation.file = x\n").into(),
            format!("{clean}vktape_capture.last =\nvktape_capture.frames = # none\n").into(),
        ];
        for variant in variants {
            assert_eq!(parsed(&variant), expected, "{}", String::from_utf8_lossy(&variant));
        }
    }

    #[test]
    fn a_line_that_is_meant_for_this_layer_and_is_wrong_is_named() {
        let lines: [&[u8]; _] = [
            b"vktape_capture.chekcsums = 1",
            b"vktape.checksums = 1",
            b"VKTAPE_CHECKSUMS=1",
            b"checksums = 1",
            b"vktape_capture.checksums true",
            b"vktape_capture.file = caf\xe9",
        ];
        for line in lines {
            let (settings, warnings) = parsed([b"\n", line].concat());
            let name = String::from_utf8_lossy(line).split([' ', '=']).next().unwrap().to_owned();
            assert!(settings.is_empty() && warnings.len() == 1, "{warnings:?}");
            assert!(warnings[0].starts_with(&format!("f:2: {name}")), "{warnings:?}");
        }
    }
}
