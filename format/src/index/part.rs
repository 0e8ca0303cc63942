//! What an Index record holds.

use crate::api::{ObjectKind, Role};
use serde::{Deserialize, Serialize};

/// Stands for the count of frames in the header of an Index record that has no seek point.
pub const NO_POINT: u32 = u32::MAX;

#[derive(Default, Serialize, Deserialize)]
pub struct Part {
    /// Those since the previous part, in trace order. With a point, they reach to the last of its watermarks.
    pub events: Vec<Event>,
    pub point: Option<SeekPoint>,
}

/// What a reader that skips a packet must still know of it.
#[derive(Serialize, Deserialize)]
pub enum Event {
    /// The Input of a call that makes or ends objects.
    Input {
        thread: u32,
        role: Role,
        handles: Vec<(ObjectKind, u64)>,
    },
    /// The Output of one that makes them.
    Output {
        thread: u32,
        handles: Vec<(ObjectKind, u64)>,
    },
    ThreadEnd(u32),
}

impl Event {
    pub fn weight(&self) -> usize {
        match self {
            Self::Input { handles, .. } | Self::Output { handles, .. } => 1 + handles.len(),
            Self::ThreadEnd(_) => 1,
        }
    }
}

/// A place to start reading. The blocks before it can hold packets that are later than some after it, so a reader is
/// in step with a full read only once it has passed `watermarks` more of those.
#[derive(Serialize, Deserialize)]
pub struct SeekPoint {
    /// Of a Watermark record.
    pub offset: u64,
    pub watermarks: u32,
    /// The offsets of the Schema and Journal records before it.
    pub landmarks: Vec<u64>,
    /// The whole Inputs and the frame ends in the blocks before it.
    pub calls: u64,
    pub frames: u64,
    pub threads: Vec<(u32, ThreadState)>,
}

/// Where a thread's stream stands at the end of a block.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct ThreadState {
    pub position: u64,
    pub time: u64,
    /// The command of its unfinished call.
    pub open_call: Option<u16>,
    /// The tag of its unfinished packet.
    pub open_packet: Option<u16>,
}
