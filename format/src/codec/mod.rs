//! Calls on the wire. [`encode`] and [`decode`] go from and to native memory by the tool's own tables;
//! [`visit`] reads by the schema in the trace. `docs/format.md` gives the encoding.

pub mod decode;
pub mod encode;
mod flat;
mod plan;
mod template;
pub mod tree;
pub mod visit;

pub use flat::{FlatPlan, Room};
pub use plan::CallPlan;

/// Marks what comes next in a chain.
mod link {
    pub const END: u8 = 0;
    pub const KNOWN: u8 = 1;
    pub const UNKNOWN: u8 = 2;
}

/// The sTypes of the loader's own nodes in the chains of vkCreateInstance and vkCreateDevice.
const LOADER_NODES: [i32; 2] = [47, 48];

/// Why the bytes of a call make no sense.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CodecError {
    #[error("the packet ends too early")]
    Short,
    #[error("the packet has bytes left over")]
    Long,
    #[error("{0} disagrees with its count")]
    Count(&'static str),
    #[error("{0} is null, and must not be")]
    Null(&'static str),
    #[error("{0} disagrees with its selector")]
    Selector(&'static str),
    #[error("it uses a type that is not defined")]
    Undefined,
    #[error("a pNext chain is malformed")]
    Chain,
    #[error("it is over the limit on {0}")]
    Limit(&'static str),
}

/// Bytes that are taken from the front.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn take(&mut self, count: usize) -> Result<&'a [u8], CodecError> {
        let (front, rest) = self.0.split_at_checked(count).ok_or(CodecError::Short)?;
        self.0 = rest;
        Ok(front)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], CodecError> {
        let (front, rest) = self.0.split_first_chunk().ok_or(CodecError::Short)?;
        self.0 = rest;
        Ok(*front)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, CodecError> {
        Ok(self.array::<1>()?[0])
    }

    #[inline]
    pub fn varint(&mut self) -> Result<u64, CodecError> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(CodecError::Limit("the size of a number"))
    }

    /// A pointer's length, or `None` for null.
    #[inline]
    pub fn count(&mut self) -> Result<Option<usize>, CodecError> {
        Ok(self.varint()?.checked_sub(1).map(|count| count as usize))
    }
}

/// Gives each byte of a LEB128 number to `put`.
#[inline]
pub(crate) fn varint(mut value: u64, mut put: impl FnMut(u8)) {
    while value >= 0x80 {
        put(value as u8 | 0x80);
        value >>= 7;
    }
    put(value as u8);
}

/// `copy_nonoverlapping` without a call for the few bytes that most values have.
///
/// # Safety
/// As for that.
#[inline(always)]
pub(crate) unsafe fn copy_bytes(from: *const u8, to: *mut u8, length: usize) {
    #[inline(always)]
    unsafe fn both_ends<const N: usize>(from: *const u8, to: *mut u8, length: usize) {
        // SAFETY: the length is from N to twice N.
        [0, length - N].into_iter().for_each(|at| unsafe { to.add(at).copy_from_nonoverlapping(from.add(at), N) });
    }
    // SAFETY: the caller's promise.
    unsafe {
        match length {
            16..=32 => both_ends::<16>(from, to, length),
            8..16 => both_ends::<8>(from, to, length),
            4..8 => both_ends::<4>(from, to, length),
            33..=64 => both_ends::<32>(from, to, length),
            _ => to.copy_from_nonoverlapping(from, length),
        }
    }
}
