//! The bytes of a trace file: a [`header`], then [`record`]s, whose blocks hold each thread's [`packet`]s.

pub mod header;
pub(crate) mod output;
pub mod packet;
pub mod record;
pub(crate) mod ring;
pub(crate) mod slot;

use crate::settings::{Compression, FrameEnd};
use serde::{Deserialize, Serialize};

/// The format that this version writes, and the newest that it reads.
pub const VERSION: u32 = 1;

/// The first record: what was captured, and how.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub tool_version: String,
    pub program: String,
    pub pid: u32,
    /// When the trace's clock was at zero, since 1970 and by `CLOCK_MONOTONIC`.
    pub unix_ns: u64,
    pub monotonic_ns: u64,
    pub ns_per_tick: f64,
    pub compression: Compression,
    pub frame_end: FrameEnd,
    /// Whether the records form a ring, and not a row.
    pub is_ring: bool,
}
