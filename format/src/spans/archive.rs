//! Keeps calls' payloads in memory, in compressed pages, so that any call can be had without reading the trace.

use crate::calls::{Call, Kept};
use crate::codec::{CodecError, Cursor, varint};
use crate::objects::Mention;
use std::collections::BTreeSet;
use std::ops::Range;

const PAGE_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Archive {
    pages: Vec<Box<[u8]>>,
    /// The page in progress, which is not compressed.
    latest: Vec<u8>,
    /// By the call's index.
    page_of: Vec<u32>,
}

impl Archive {
    /// Calls may come in any order.
    pub fn add(&mut self, index: usize, call: &Call) {
        self.page_of.resize(self.page_of.len().max(index + 1), u32::MAX);
        self.page_of[index] = self.pages.len() as u32;
        let out = &mut self.latest;
        let flags = u64::from(call.has_returned) | u64::from(call.is_shed) << 1 | u64::from(call.torn.is_some()) << 2;
        put(out, [index as u64, call.command.into(), flags, call.torn.unwrap_or(0)]);
        for Kept { payload, mentions } in [&call.input, &call.output] {
            put(out, [payload.len() as u64, mentions.len() as u64]);
            out.extend_from_slice(payload);
            mentions.iter().for_each(|one| put(out, [one.kind as u32 as u64, one.handle, one.id.unwrap_or(0)]));
        }
        if out.len() >= PAGE_BYTES {
            self.pages.push(lz4::block::compress(out, None, true).unwrap_or_default().into());
            out.clear();
        }
    }

    /// The calls with these indices, in order. What a timeline knows of them is left at its default.
    pub fn calls(&self, indices: Range<usize>) -> Vec<(usize, Call)> {
        let pages: BTreeSet<_> = indices.clone().filter_map(|index| self.page_of.get(index)).collect();
        let mut calls = Vec::new();
        for &page in pages.into_iter().filter(|&&page| page != u32::MAX) {
            let unpacked =
                self.pages.get(page as usize).map(|page| lz4::block::decompress(page, None).unwrap_or_default());
            let mut bytes = Cursor(unpacked.as_ref().unwrap_or(&self.latest));
            while let Ok(call) = take(&mut bytes, &indices) {
                calls.extend(call);
            }
        }
        calls.sort_unstable_by_key(|call| call.0);
        calls
    }
}

fn put<const N: usize>(out: &mut Vec<u8>, numbers: [u64; N]) {
    numbers.into_iter().for_each(|number| varint(number, |byte| out.push(byte)));
}

/// The next call, if it is wanted.
fn take(bytes: &mut Cursor, wanted: &Range<usize>) -> Result<Option<(usize, Call)>, CodecError> {
    let (index, command, flags, torn) =
        (bytes.varint()? as usize, bytes.varint()? as u16, bytes.varint()?, bytes.varint()?);
    let (has_returned, is_shed, torn) = (flags & 1 != 0, flags & 2 != 0, (flags & 4 != 0).then_some(torn));
    let (mut call, is_wanted) =
        (Call { command, has_returned, is_shed, torn, ..Call::default() }, wanted.contains(&index));
    for half in [&mut call.input, &mut call.output] {
        let (length, mentions) = (bytes.varint()?, bytes.varint()?);
        let payload = bytes.take(length as usize)?;
        half.payload.extend_from_slice(if is_wanted { payload } else { &[] });
        for _ in 0..mentions {
            let (kind, handle, id) = (bytes.varint()? as i32, bytes.varint()?, bytes.varint()?);
            half.mentions.extend(is_wanted.then_some(Mention { kind, handle, id: (id != 0).then_some(id) }));
        }
    }
    Ok(is_wanted.then_some((index, call)))
}
