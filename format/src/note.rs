//! What the layer has to say that is not a call.

use crate::snapshot::{Reason, Restore};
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

/// What tells one device and driver from another, and what a replay on another must make up for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traits {
    pub name: String,
    pub api_version: u32,
    pub driver_version: u32,
    pub pipeline_cache_uuid: [u8; 16],
    /// The `VkMemoryPropertyFlags` of each memory type.
    pub memory_types: Vec<u32>,
    /// The `VkQueueFlags` and the number of queues of each family.
    pub families: Vec<(u32, u32)>,
    pub buffer_image_granularity: u64,
    pub uniform_alignment: u64,
    pub storage_alignment: u64,
}

/// Where the rows of one level, layer and aspect of a linear image lie in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rows {
    pub offset: u64,
    pub pitch: u64,
    pub count: u64,
    pub slice_pitch: u64,
    pub slices: u64,
}

/// The memory that an image takes. Only a linear one has parts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Footprint {
    pub size: u64,
    pub parts: Vec<Rows>,
}

/// What `VK_EXT_device_fault` said about one address.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FaultAddress {
    /// A `VkDeviceFaultAddressTypeEXT`.
    pub kind: i32,
    pub address: u64,
    /// A power of two: the fault lies in the aligned block of this size around the address.
    pub precision: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VendorFault {
    pub description: String,
    pub code: u64,
    pub data: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceFault {
    pub description: String,
    pub addresses: Vec<FaultAddress>,
    pub vendor: Vec<VendorFault>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BreadcrumbMethod {
    BufferMarkers,
    Checkpoints,
    /// Buffer fills. They cannot stand inside a render pass, so a pass starts and finishes as a whole.
    Portable,
}

/// How far the device got in a command buffer. Its actions (see [`crate::actions::is_action`]) count from 1 since
/// it was begun, not counting those of the secondary command buffers that it executes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Breadcrumb {
    pub command_buffer: u64,
    pub started: u32,
    pub finished: u32,
}

/// How a device's addresses were made repeatable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum AddressMethod {
    #[default]
    None,
    /// The driver's capture-replay features.
    Features,
    /// Memory imported from fixed host addresses, on a driver whose device addresses are host pointers.
    Arena,
}

/// What the replay of one call needs beyond its arguments, mostly to put its object where the captured one was.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Claim {
    Addresses(AddressMethod),
    /// A host address in the arena, or an opaque capture address.
    Address(u64),
    /// Opaque capture data, one for each object or part that the call made.
    Data(Vec<Vec<u8>>),
    /// For a call that reads an image on the host: the XXH3 of what it must read.
    Checksum(u64),
    Footprint(Footprint),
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
    /// Follows the first Output that reported this device as lost.
    DeviceLost {
        device: u64,
        fault: Option<DeviceFault>,
    },
    /// Follows `DeviceLost`, with each command buffer that was submitted and has an unfinished action.
    Breadcrumbs {
        device: u64,
        method: BreadcrumbMethod,
        unfinished: Vec<Breadcrumb>,
    },
    /// The trace has checksums. Comes before the first call.
    HasChecksums,
    /// The XXH3 of bytes that the device had written by now, as starts and ends in one allocation.
    MemoryChecksum {
        device: u64,
        memory: u64,
        ranges: Vec<(u64, u64)>,
        hash: u64,
    },
    /// The XXH3 of a presented image. Each swapchain's presents count from 1.
    FrameChecksum {
        device: u64,
        swapchain: u64,
        present: u64,
        hash: u64,
    },
    /// Stands between the Input and the Output of its call.
    Claim(Claim),
    /// Where a buffer lay whose address the program never asked for. Comes before `DeviceLost`.
    BufferAddress {
        device: u64,
        buffer: u64,
        address: u64,
    },
    /// Stands between the Input and the Output of a vkCreateDevice.
    Traits(Traits),
    /// Every object ends here. What follows up to `SnapshotEnd` makes the program's objects as they were after this
    /// many frames and calls. `reason` is why the trace lacks what came just before.
    Snapshot {
        frames: u64,
        calls: u64,
        reason: Reason,
    },
    /// With how long the program stood still for the snapshot.
    SnapshotEnd {
        pause_ns: u64,
    },
    Restore {
        device: u64,
        what: Restore,
    },
    /// The trace lacks what the program did from here on, up to the next snapshot if there is one.
    Gap {
        reason: Reason,
    },
    /// An event outside the program, and the time since the frame before it ended.
    Mark {
        text: String,
        offset_ns: u64,
    },
    /// Buffers and images are made with the usage that a snapshot needs, on top of the program's.
    MovableResources,
}

impl Note {
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).unwrap_or_default()
    }

    /// `None` for a note from a newer version.
    pub fn from_bytes(payload: &[u8]) -> Option<Self> {
        postcard::from_bytes(payload).ok()
    }

    /// The note, and the contents that follow it in its packet.
    pub fn with_contents(payload: &[u8]) -> Option<(Self, &[u8])> {
        postcard::take_from_bytes(payload).ok()
    }
}
