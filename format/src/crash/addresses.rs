//! Where buffers lie in a device's address space, to say what a fault address points at.

use crate::calls::Step;
use crate::note::FaultAddress;
use foldhash::HashMap;
use std::collections::VecDeque;

/// How many destroyed buffers are remembered.
const DESTROYED: usize = 4096;
/// How many buffers are named for one address.
const MATCHES: usize = 4;
/// How far past a buffer's end an address still counts as an overrun.
const NEAR: u64 = 64 << 20;

/// A buffer that a fault address is in, or just past.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BufferMatch {
    pub buffer: u64,
    pub address: u64,
    pub size: u64,
    /// From the buffer's start to the fault. It is `size` or more for a fault past the end.
    pub offset: u64,
    pub is_destroyed: bool,
}

#[derive(Clone, Copy)]
struct Buffer {
    id: u64,
    device: u64,
    /// 0 until it is known.
    address: u64,
    size: u64,
}

#[derive(Default)]
pub(super) struct Addresses {
    live: HashMap<u64, Buffer>,
    /// The newest first.
    destroyed: VecDeque<Buffer>,
}

impl Addresses {
    pub fn observe(&mut self, &Step { schema, call, canonical, device, ended }: &Step) {
        for buffer in
            ended.iter().filter_map(|object| self.live.remove(&object.id)).filter(|buffer| buffer.address != 0)
        {
            self.destroyed.push_front(buffer);
            self.destroyed.truncate(DESTROYED);
        }
        match canonical {
            "vkCreateBuffer" if call.has_returned => {
                let (id, size) =
                    (call.outputs(schema)["pBuffer"].number(), call.arguments(schema)["pCreateInfo"]["size"].number());
                self.live.extend((id != 0).then_some((id, Buffer { id, device, address: 0, size })));
            }
            "vkGetBufferDeviceAddress" if call.has_returned => {
                self.place(call.arguments(schema)["pInfo"]["buffer"].number(), call.result(schema).unwrap_or(0));
            }
            _ => {}
        }
    }

    pub fn place(&mut self, buffer: u64, address: u64) {
        if let Some(buffer) = self.live.get_mut(&buffer) {
            buffer.address = address;
        }
    }

    /// The live buffers that the fault's block touches; else the destroyed ones; else the one that ends just before.
    pub fn matches(&self, device: u64, fault: &FaultAddress) -> Vec<BufferMatch> {
        let mask = fault.precision.saturating_sub(1);
        let (first, last) = (fault.address & !mask, fault.address | mask);
        let end = |buffer: &Buffer| buffer.address.saturating_add(buffer.size);
        let is_placed = |buffer: &&Buffer| buffer.device == device && buffer.address != 0;
        let touches = |buffer: &&Buffer| buffer.address <= last && first < end(buffer);
        let to_match = |&Buffer { id, address, size, .. }: &Buffer| {
            let (offset, is_destroyed) = (fault.address.saturating_sub(address), !self.live.contains_key(&id));
            BufferMatch { buffer: id, address, size, offset, is_destroyed }
        };
        let live = self.live.values().filter(is_placed);
        let mut found: Vec<_> = live.clone().filter(touches).collect();
        found.sort_by_key(|buffer| (!(buffer.address..end(buffer)).contains(&fault.address), buffer.id));
        if found.is_empty() {
            found.extend(self.destroyed.iter().filter(is_placed).filter(touches));
        }
        if found.is_empty() {
            let before = live.filter(|buffer| end(buffer) <= first && first - end(buffer) < NEAR);
            found.extend(before.max_by_key(|buffer| (end(buffer), buffer.id)));
        }
        found.into_iter().take(MATCHES).map(to_match).collect()
    }
}
