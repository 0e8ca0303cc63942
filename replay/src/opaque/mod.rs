//! Descriptors and shader group handles in memory, on a driver that cannot make them the same as in the capture.
//!
//! Each is made again, and put in place of the captured one just before the device can read it. Descriptors are
//! searched for only in descriptor buffers, heaps and what is copied to them. Group handles are not searched for at
//! all: they are replaced in the records that trace calls name.

mod descriptors;
mod groups;
mod patches;

use crate::device::Device;
use crate::report::Result;
use crate::world::World;
use ash::vk::StridedDeviceAddressRegionKHR;
use descriptors::{Descriptors, Match};
use foldhash::HashMap;
use patches::{Patch, Patches};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

const AMBIGUOUS: &str =
    "a descriptor in memory is ambiguous; the newest that fits was taken, and the replay may be wrong";

#[derive(Clone, Copy, Default)]
pub struct Buffer {
    pub size: u64,
    pub holds_descriptors: bool,
    pub memory: u64,
    pub offset: u64,
    pub address: u64,
}

#[derive(Clone)]
pub struct Span {
    pub memory: u64,
    pub range: Range<u64>,
}

impl Span {
    fn part(&self, offset: u64, length: u64) -> Self {
        let start = self.range.start.saturating_add(offset);
        Self { memory: self.memory, range: start..start.saturating_add(length) }
    }
}

#[derive(Clone)]
pub enum Source {
    Memory(Span),
    /// The data of an update that may hold group handles.
    Data(Rc<[u8]>),
    Unknown,
}

/// A recorded command that moves or reads such values.
#[derive(Clone)]
pub enum Use {
    Copy {
        from: Source,
        to: Span,
        is_to_descriptors: bool,
    },
    /// The device writes a live value, where the capture had it write the captured one.
    Patch {
        memory: u64,
        at: u64,
        patch: Patch,
    },
    /// The records of a shader binding table.
    Records(StridedDeviceAddressRegionKHR),
    /// The address at which a trace finds its tables.
    IndirectRecords(u64),
}

#[derive(Default)]
pub struct Opaque {
    /// Whether the device has an extension with such values. If not, nothing here is kept.
    pub is_followed: bool,
    pub buffers: HashMap<u64, Buffer>,
    pub buffers_by_address: BTreeMap<u64, u64>,
    pub descriptor_buffers: Vec<u64>,
    pub recordings: HashMap<u64, Vec<Use>>,
    pub descriptors: Descriptors,
    /// The calls that are writing descriptors now. Their bytes can be in the trace before their Outputs are.
    pub descriptor_calls: usize,
    pub has_renewed_descriptors: bool,
    /// The live handle for each captured one that differs.
    pub groups: HashMap<Box<[u8]>, Box<[u8]>>,
    pub memories: HashMap<u64, Patches>,
}

impl Opaque {
    /// # Safety
    /// `info` is valid.
    pub unsafe fn new(info: &ash::vk::DeviceCreateInfo) -> Self {
        let extensions = [c"VK_EXT_descriptor_buffer", c"VK_EXT_descriptor_heap", c"VK_KHR_ray_tracing_pipeline"];
        // SAFETY: the caller's promise.
        let is_followed = extensions.iter().any(|name| unsafe { vktape_driver::enables(info, name) });
        Self { is_followed, ..Self::default() }
    }

    /// Whether any value has turned out to differ.
    pub fn has_work(&self) -> bool {
        !self.descriptors.is_empty() || !self.groups.is_empty()
    }

    pub fn span(&self, buffer: u64, offset: u64, size: u64) -> Option<Span> {
        let buffer = self.buffers.get(&buffer)?;
        let at = |offset: u64| buffer.offset.saturating_add(offset.min(buffer.size));
        Some(Span { memory: buffer.memory, range: at(offset)..at(offset.saturating_add(size)) })
    }

    /// For bytes that a Memory packet is about to write.
    pub fn before_write(&mut self, memory: u64, bytes: &mut [u8], range: Range<u64>) {
        const COARSE: u64 = 256;
        let patches = self.memories.entry(memory).or_default();
        patches.undo(bytes, range.clone());
        patches.unsearched.insert(range.start / COARSE * COARSE..range.end.next_multiple_of(COARSE));
    }

    /// Replaces the descriptors in the data of an update, and gives the patches that it will leave at `to`.
    pub fn replace_in(&self, world: &mut World, data: &mut [u8], to: &Span) -> Vec<Use> {
        let found = self.descriptors.find(data);
        let replace = |found: Match| {
            if found.is_ambiguous {
                world.say_once(AMBIGUOUS);
            }
            let place = &mut data[found.at..][..found.live.len()];
            let patch = Patch { captured: (&*place).into(), live: found.live };
            place.copy_from_slice(&patch.live);
            Use::Patch { memory: to.memory, at: to.range.start + found.at as u64, patch }
        };
        found.into_iter().map(replace).collect()
    }

    /// Patches go where the bytes go.
    fn follow_copy(&mut self, from: &Source, to: &Span, is_to_descriptors: bool) {
        let mut moved = Vec::new();
        if let Source::Memory(Span { memory, range }) = from
            && let Some(patches) = self.memories.get(memory)
        {
            let whole =
                patches.all.range(range.clone()).filter(|&(&at, patch)| at + patch.live.len() as u64 <= range.end);
            moved.extend(whole.map(|(&at, patch)| (to.range.start + (at - range.start), patch.clone())));
        }
        let target = self.memories.entry(to.memory).or_default();
        target.forget(to.range.clone());
        target.all.extend(moved);
        target.arriving.insert(to.range.clone());
        if !is_to_descriptors {
            target.unsearched.insert(to.range.clone());
        }
    }
}

/// Runs `edit` on an allocation's bytes once no copy is writing `span`. Says whether the host can reach them.
unsafe fn edit(device: &mut Device, span: &Span, edit: impl FnOnce(&mut Opaque, &mut [u8])) -> Result<bool> {
    if device.opaque.memories.get(&span.memory).is_some_and(|patches| patches.arriving.overlaps(span.range.clone())) {
        // SAFETY: the caller has seen to it that no worker is using a queue.
        unsafe { device.catch_up() }?;
        device.opaque.memories.values_mut().for_each(|patches| patches.arriving = Default::default());
    }
    let (Some(allocation), opaque) = (device.allocations.get_mut(&span.memory), &mut device.opaque) else {
        return Ok(false);
    };
    allocation.edit(&device.gpu, span.memory, |bytes| edit(opaque, bytes))
}

unsafe fn replace_descriptors(world: &mut World, device: &mut Device, span: &Span) -> Result<()> {
    let Some(patches) = device.opaque.memories.get(&span.memory) else { return Ok(()) };
    for part in patches.unsearched.within(span.range.clone()).collect::<Vec<_>>() {
        let search = |opaque: &mut Opaque, bytes: &mut [u8]| {
            let margin = opaque.descriptors.longest as u64;
            let start = span.range.start + part.start.saturating_sub(span.range.start + margin) / 4 * 4;
            let end = span.range.end.min(part.end + margin).min(bytes.len() as u64);
            let patches = opaque.memories.entry(span.memory).or_default();
            for found in opaque.descriptors.find(bytes.get(start as usize..end as usize).unwrap_or_default()) {
                if patches.apply(bytes, start + found.at as u64, &found.live) && found.is_ambiguous {
                    world.say_once(AMBIGUOUS);
                }
            }
            if opaque.descriptor_calls == 0 {
                patches.unsearched.remove(part.clone());
            }
        };
        // SAFETY: the caller's promise.
        unsafe { edit(device, &Span { memory: span.memory, range: part.clone() }, search) }?;
    }
    Ok(())
}

/// A program that gets the same bytes for a new view need not write them again, so all patches are looked at afresh.
unsafe fn renew_descriptors(device: &mut Device) -> Result<()> {
    let patched = device.opaque.memories.iter().filter(|(_, patches)| !patches.all.is_empty());
    for memory in patched.map(|(&memory, _)| memory).collect::<Vec<_>>() {
        let renew = |opaque: &mut Opaque, bytes: &mut [u8]| {
            for (&at, patch) in &mut opaque.memories.entry(memory).or_default().all {
                let newest =
                    opaque.descriptors.find(&patch.captured).pop().filter(|found| found.live.len() == patch.live.len());
                if let (Some(newest), Some(place)) =
                    (newest, bytes.get_mut(at as usize..at as usize + patch.live.len()))
                    && newest.live != patch.live
                    && *place == *patch.live
                {
                    place.copy_from_slice(&newest.live);
                    patch.live = newest.live;
                }
            }
        };
        // SAFETY: the caller's promise.
        unsafe { edit(device, &Span { memory, range: 0..u64::MAX }, renew) }?;
    }
    Ok(())
}

/// Makes memory ready for these command buffers, or with none, for work that a host signal is about to release.
///
/// # Safety
/// No worker is using a queue.
pub unsafe fn prepare(
    world: &mut World,
    device: &mut Device,
    command_buffers: impl Iterator<Item = u64>,
) -> Result<()> {
    let opaque = &mut device.opaque;
    let uses: Vec<Use> =
        command_buffers.filter_map(|commands| opaque.recordings.get(&commands)).flatten().cloned().collect();
    let mut searched: Vec<Span> =
        opaque.descriptor_buffers.iter().filter_map(|&buffer| opaque.span(buffer, 0, u64::MAX)).collect();
    for command in uses.iter().rev() {
        let overlap =
            |a: &Span, b: &Span| a.memory == b.memory && a.range.start < b.range.end && b.range.start < a.range.end;
        if let Use::Copy { from: Source::Memory(from), to, is_to_descriptors } = command
            && (*is_to_descriptors || searched.iter().any(|span| overlap(span, to)))
        {
            searched.push(from.clone());
        }
    }
    // SAFETY: the caller's promise.
    unsafe {
        if std::mem::take(&mut opaque.has_renewed_descriptors) {
            renew_descriptors(device)?;
        }
        if !device.opaque.descriptors.is_empty() {
            searched.iter().try_for_each(|span| replace_descriptors(world, device, span))?;
        }
        for (index, command) in uses.iter().enumerate() {
            let tables = match *command {
                Use::Records(table) => vec![table],
                Use::IndirectRecords(address) => groups::tables_at(device, address, &uses[..index])?,
                _ => continue,
            };
            tables.into_iter().try_for_each(|table| groups::replace(world, device, table, &uses[..index]))?;
        }
    }
    for command in uses {
        match command {
            Use::Copy { from, to, is_to_descriptors } => device.opaque.follow_copy(&from, &to, is_to_descriptors),
            Use::Patch { memory, at, patch } => {
                let (patches, range) =
                    (device.opaque.memories.entry(memory).or_default(), at..at + patch.live.len() as u64);
                patches.forget(range.clone());
                patches.arriving.insert(range);
                patches.all.insert(at, patch);
            }
            Use::Records(_) | Use::IndirectRecords(_) => {}
        }
    }
    Ok(())
}
