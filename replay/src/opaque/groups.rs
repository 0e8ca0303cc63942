//! Shader group handles, in the records of the binding tables that trace calls name.

use super::patches::Patch;
use super::{Opaque, Source, Span, Use, edit};
use crate::device::Device;
use crate::report::{Result, Stop};
use crate::world::World;
use ash::vk::{StridedDeviceAddressRegionKHR as Table, TraceRaysIndirectCommand2KHR as IndirectTrace};

/// Where some bytes are before a list of commands runs.
enum Origin<'a> {
    Memory(Span),
    /// In one of the commands.
    Data(&'a [u8]),
    /// The commands put a live value there.
    Patched,
    Unknown,
}

fn origin(mut place: Span, earlier: &[Use]) -> Origin<'_> {
    let length = place.range.end - place.range.start;
    for command in earlier.iter().rev() {
        match command {
            Use::Patch { memory, at, .. } if (*memory, *at) == (place.memory, place.range.start) => {
                return Origin::Patched;
            }
            Use::Copy { from, to, .. } if to.memory == place.memory && to.range.contains(&place.range.start) => {
                let offset = place.range.start - to.range.start;
                place = match from {
                    Source::Memory(from) => from.part(offset, length),
                    Source::Data(data) => {
                        return data
                            .get(offset as usize..(offset + length) as usize)
                            .map_or(Origin::Unknown, Origin::Data);
                    }
                    Source::Unknown => return Origin::Unknown,
                };
            }
            _ => {}
        }
    }
    Origin::Memory(place)
}

/// A handle to put into a buffer.
pub struct Repair {
    pub buffer: u64,
    pub offset: u64,
    pub place: Span,
    pub patch: Patch,
}

impl Opaque {
    /// The buffer and the offset in it.
    fn locate(&self, address: u64) -> Option<(u64, u64)> {
        self.buffers_by_address.range(..=address).next_back().map(|(&start, &buffer)| (buffer, address - start))
    }

    /// The buffer, the offset in it and the memory of each handle in a table. Nothing, if all handles are as captured.
    fn handles_in(&self, table: Table) -> Vec<(u64, u64, Span)> {
        let find = || {
            let (length, (buffer, start)) =
                (self.groups.keys().next()?.len() as u64, self.locate(table.device_address)?);
            let whole = self.span(buffer, start, table.size)?;
            let step = if table.stride == 0 { usize::MAX } else { table.stride as usize };
            let records = (0..=(whole.range.end - whole.range.start).checked_sub(length)?).step_by(step);
            Some(records.map(|at| (buffer, start + at, whole.part(at, length))).collect())
        };
        find().unwrap_or_default()
    }

    /// The handles of a table that a command buffer has itself written, by `vkCmdUpdateBuffer`. They are never in memory
    /// where the host could replace them in time.
    pub fn repairs(&self, command_buffer: u64, table: Table) -> Vec<Repair> {
        let earlier = self.recordings.get(&command_buffer).map_or(&[][..], Vec::as_slice);
        if !earlier.iter().any(|command| matches!(command, Use::Copy { from: Source::Data(_), .. })) {
            return Vec::new();
        }
        let repair = |(buffer, offset, place): (u64, u64, Span)| {
            let Origin::Data(captured) = origin(place.clone(), earlier) else { return None };
            let patch = Patch { captured: captured.into(), live: self.groups.get(captured)?.clone() };
            Some(Repair { buffer, offset, place, patch })
        };
        self.handles_in(table).into_iter().filter_map(repair).collect()
    }
}

fn out_of_reach(why: &str) -> Stop {
    Stop::unsupported(format_args!("shader group handles cannot be had again, and {why}"))
}

/// # Safety
/// No worker is using a queue.
pub unsafe fn replace(world: &mut World, device: &mut Device, table: Table, earlier: &[Use]) -> Result<()> {
    for (_, _, handle) in device.opaque.handles_in(table) {
        let place = match origin(handle, earlier) {
            Origin::Memory(place) => place,
            Origin::Data(captured) if device.opaque.groups.contains_key(captured) => {
                return Err(out_of_reach("another command buffer of this submit writes them with vkCmdUpdateBuffer"));
            }
            Origin::Data(_) | Origin::Patched => continue,
            Origin::Unknown => {
                world.say_once("a shader binding table has a handle of unknown origin; the replay may be wrong");
                continue;
            }
        };
        let replace = |opaque: &mut Opaque, bytes: &mut [u8]| {
            let captured = bytes.get(place.range.start as usize..place.range.end as usize);
            if let Some(live) = captured.and_then(|captured| opaque.groups.get(captured)) {
                opaque.memories.entry(place.memory).or_default().apply(bytes, place.range.start, live);
            }
        };
        // SAFETY: the caller's promise.
        if !unsafe { edit(device, &place, replace) }? {
            return Err(out_of_reach("their table is not host-visible"));
        }
    }
    Ok(())
}

/// The tables that an indirect trace finds at this address. Nothing, if all handles are as captured.
///
/// # Safety
/// No worker is using a queue.
pub unsafe fn tables_at(device: &mut Device, address: u64, earlier: &[Use]) -> Result<Vec<Table>> {
    const SIZE: usize = std::mem::offset_of!(IndirectTrace, width);
    let opaque = &device.opaque;
    let place = opaque.locate(address).and_then(|(buffer, offset)| opaque.span(buffer, offset, SIZE as u64));
    let Some(place) = place.filter(|_| !opaque.groups.is_empty()) else { return Ok(Vec::new()) };
    let mut found = Vec::new();
    match origin(place, earlier) {
        Origin::Data(data) => found.extend(data),
        Origin::Memory(place) => {
            let range = place.range.start as usize..place.range.end as usize;
            // SAFETY: the caller's promise.
            unsafe { edit(device, &place, |_, bytes| found.extend(bytes.get(range).unwrap_or_default())) }?;
        }
        Origin::Patched | Origin::Unknown => {}
    }
    let words: Vec<u64> = found.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect();
    let [rays, rays_size, others @ ..] = &words[..] else {
        return Err(out_of_reach("the host cannot read which tables an indirect trace uses"));
    };
    let tables = [[*rays, *rays_size, 0]].into_iter().chain(others.as_chunks().0.iter().copied());
    Ok(tables.map(|[device_address, size, stride]| Table { device_address, stride, size }).collect())
}
