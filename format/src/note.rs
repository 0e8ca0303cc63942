//! What the layer has to say that is not a call.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gpu {
    /// The physical device's handle.
    pub handle: u64,
    pub name: String,
    pub driver: String,
    pub vendor_id: u32,
    pub device_id: u32,
    pub api_version: u32,
}

/// The payload of a Note packet. Readers pass over variants that they do not know, so add new ones at the end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Note {
    /// A thread's first packet.
    Thread {
        tid: u32,
        name: String,
    },
    /// Comes before the Output that first gives the program this physical device.
    Gpu(Gpu),
    /// The program is about to make a device on this physical device.
    GpuUsed {
        handle: u64,
    },
    /// A chained struct that the tables lack. It reached the driver, and its contents are not in the trace.
    UnknownStruct {
        s_type: i32,
    },
    /// The program fetched a command that the tables lack. Its calls are not in the trace.
    UnknownCommand {
        name: String,
    },
    HiddenExtension {
        name: String,
        reason: String,
    },
    /// The trace may not hold exactly what the program did.
    Inexact {
        reason: String,
    },
}

impl Note {
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).unwrap_or_default()
    }

    /// `None` for a note from a newer version.
    pub fn from_bytes(payload: &[u8]) -> Option<Self> {
        postcard::from_bytes(payload).ok()
    }
}
