//! What a SPIR-V module declares that it needs.

use spirv::Op;
use std::collections::BTreeMap;

/// Capabilities and extensions come first in a module, and never take more words than this.
pub const HEAD_WORDS: usize = 2048;
const HEADER_WORDS: usize = 5;

/// Each with the first call that has it.
#[derive(Default)]
pub struct Declared {
    pub minor_versions: BTreeMap<u8, u64>,
    pub capabilities: BTreeMap<u32, u64>,
    pub extensions: BTreeMap<String, u64>,
}

impl Declared {
    /// Takes the start of a module. Anything else is passed over.
    pub fn add(&mut self, words: &[u32], call: u64) {
        let Some(([spirv::MAGIC_NUMBER, version, ..], mut rest)) = words.split_first_chunk::<HEADER_WORDS>() else {
            return;
        };
        self.minor_versions.entry((version >> 8) as u8).or_insert(call);
        while let Some(([first, operands @ ..], next)) =
            rest.first().and_then(|first| rest.split_at_checked((first >> 16) as usize))
        {
            match (Op::from_u32(first & 0xffff), operands) {
                (Some(Op::Capability), &[capability]) => _ = self.capabilities.entry(capability).or_insert(call),
                (Some(Op::Extension), _) => {
                    let name = operands.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0);
                    self.extensions.entry(name.map(char::from).collect()).or_insert(call);
                }
                _ => break,
            }
            rest = next;
        }
    }
}

/// What a device needs in order to take modules of version 1.`minor`.
pub fn version_providers(minor: u8) -> &'static [&'static str] {
    match minor {
        0 => &[],
        1..=3 => &["VK_VERSION_1_1"],
        4 => &["VK_VERSION_1_2", "VK_KHR_spirv_1_4"],
        5 => &["VK_VERSION_1_2"],
        _ => &["VK_VERSION_1_3"],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_is_read_as_far_as_it_is_whole() {
        let name = u32::from_le_bytes(*b"SPV\0");
        let module =
            [spirv::MAGIC_NUMBER, 0x1_0500, 0, 9, 0, 2 << 16 | 17, 11, 2 << 16 | 10, name, 0, 2 << 16 | 17, 12];
        for length in 0..=module.len() {
            let mut declared = Declared::default();
            declared.add(&module[..length], 7);
            assert_eq!(declared.minor_versions.contains_key(&5), length >= 5);
            assert_eq!(Vec::from_iter(declared.capabilities), [(11, 7)][..usize::from(length >= 7)]);
            assert_eq!(declared.extensions.contains_key("SPV"), length >= 9);
        }
    }
}
