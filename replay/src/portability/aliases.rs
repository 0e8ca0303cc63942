//! Finds, during the survey, the parts of each allocation where buffers overlap.

use super::homes::overlap;
use foldhash::HashMap;
use std::ops::Range;
use vktape_format::codec::tree::Node;

/// A device's captured handle, and that of one of its objects.
type Key = (u64, u64);

struct Allocation {
    call: u64,
    buffers: Vec<(u64, Range<u64>)>,
}

#[derive(Default)]
pub struct Aliases {
    allocations: HashMap<Key, Allocation>,
    /// The size of each buffer, and its memory.
    buffers: HashMap<Key, (u64, u64)>,
    /// By the id of the call that made the allocation.
    pub spans: HashMap<u64, Vec<Range<u64>>>,
}

impl Aliases {
    /// Takes a call that ends an object, at its Input.
    pub fn ending(&mut self, inputs: &Node) {
        let (device, buffer) = (inputs["device"].number(), inputs["buffer"].number());
        self.allocations.remove(&(device, inputs["memory"].number()));
        let memory = self.buffers.remove(&(device, buffer)).and_then(|own| self.allocations.get_mut(&(device, own.1)));
        memory.into_iter().for_each(|memory| memory.buffers.retain(|own| own.0 != buffer));
    }

    /// Takes a call that succeeded.
    pub fn done(&mut self, command: &str, call: u64, inputs: &Node, outputs: &Node) {
        let device = inputs["device"].number();
        match command {
            "vkAllocateMemory" => {
                self.allocations
                    .insert((device, outputs["pMemory"].number()), Allocation { call, buffers: Vec::new() });
            }
            "vkCreateBuffer" => {
                self.buffers.insert((device, outputs["pBuffer"].number()), (inputs["pCreateInfo"]["size"].number(), 0));
            }
            "vkBindBufferMemory" => self.bind(device, inputs),
            "vkBindBufferMemory2" => inputs["pBindInfos"].items().iter().for_each(|info| self.bind(device, info)),
            _ => {}
        }
    }

    fn bind(&mut self, device: u64, given: &Node) {
        let [buffer, memory, offset] = ["buffer", "memory", "memoryOffset"].map(|name| given[name].number());
        let (Some(own), Some(allocation)) =
            (self.buffers.get_mut(&(device, buffer)), self.allocations.get_mut(&(device, memory)))
        else {
            return;
        };
        let place = offset..offset.saturating_add(own.0);
        own.1 = memory;
        let hull = |a: Range<u64>, b: Range<u64>| a.start.min(b.start)..a.end.max(b.end);
        let others = allocation.buffers.iter().map(|other| other.1.clone()).filter(|other| overlap(other, &place));
        if let Some(span) = others.reduce(hull).map(|others| hull(others, place.clone())) {
            let spans = self.spans.entry(allocation.call).or_default();
            let joined = spans.extract_if(.., |other| overlap(other, &span)).fold(span.clone(), hull);
            spans.push(joined);
        }
        allocation.buffers.push((buffer, place));
    }
}
