//! The program's allocations, in this device's memory types.

use super::homes::Block;
use super::resources::{Kind, Resource};
use super::survey::Survey;
use super::{Port, lacks, memory_types};
use crate::hooks::Context;
use crate::report::Result;
use ash::vk::{self, Handle, MemoryPropertyFlags as Flags, ObjectType};
use foldhash::HashMap;
use std::rc::Rc;
use vktape_driver::addresses::is_external;
use vktape_format::api::{args, find_in_chain};
use vktape_format::note::Traits;

/// Sizes are rounded up to this, so that the last buffer in an allocation still fits if its own size is rounded.
const SLACK: u64 = 4096;

pub struct Memory {
    captured_types: Vec<Flags>,
    pub(super) live_types: Vec<Flags>,
    /// The live `bufferImageGranularity` if it is coarser than the captured one, else 1.
    pub(super) granularity: u64,
    /// By live handle.
    pub blocks: HashMap<u64, Block>,
    pub(super) resources: HashMap<(ObjectType, u64), Resource>,
    /// By the id of the call that is allocating it.
    pending: HashMap<u64, Block>,
    survey: Rc<Survey>,
}

impl Memory {
    pub(super) fn new(captured: &Traits, live: &Traits, survey: Rc<Survey>) -> Self {
        let types = |traits: &Traits| traits.memory_types.iter().copied().map(Flags::from_raw).collect();
        let is_coarser = live.buffer_image_granularity > captured.buffer_image_granularity;
        Self {
            captured_types: types(captured),
            live_types: types(live),
            granularity: if is_coarser { live.buffer_image_granularity } else { 1 },
            blocks: HashMap::default(),
            resources: HashMap::default(),
            pending: HashMap::default(),
            survey,
        }
    }

    pub(super) fn live_type(&self, captured: u32) -> Option<u32> {
        let &flags = self.captured_types.get(captured as usize)?;
        if self.captured_types == self.live_types {
            return Some(captured);
        }
        memory_types::closest(flags, &self.live_types, !0)
    }
}

pub unsafe fn allocate(context: &mut Context, port: &mut Port) -> Result<()> {
    let memory = &mut port.memory;
    // SAFETY: an adapter's arguments are decoded, and writable.
    unsafe {
        let info: &mut vk::MemoryAllocateInfo = context.call.args::<args::vkAllocateMemory>().pAllocateInfo.get_mut();
        let captured = info.memory_type_index;
        let no_type = || lacks(format_args!("a memory type like the captured type {captured}"));
        let mut block = Block {
            captured_size: info.allocation_size,
            captured_flags: *memory.captured_types.get(captured as usize).ok_or_else(no_type)?,
            size: info.allocation_size.checked_next_multiple_of(SLACK).unwrap_or(info.allocation_size),
            memory_type: memory.live_type(captured).ok_or_else(no_type)?,
            allocate_flags: find_in_chain::<vk::MemoryAllocateFlagsInfo>(info.p_next)
                .map(|own| own.flags)
                .unwrap_or_default(),
            is_external: is_external(info) || !context.call.decoded.unchained.is_empty(),
            alias_spans: memory.survey.alias_spans.get(&context.call.id).cloned().unwrap_or_default(),
            ..Block::default()
        };
        let owner = find_in_chain::<vk::MemoryDedicatedAllocateInfo>(info.p_next).and_then(|own| {
            let keys = [(ObjectType::IMAGE, own.image.as_raw()), (ObjectType::BUFFER, own.buffer.as_raw())];
            keys.iter().find_map(|key| memory.resources.get(key))
        });
        match owner {
            Some(owner) if owner.kind == Kind::Opaque || block.is_external => {
                block.is_opaque = owner.kind == Kind::Opaque;
                let flags = if block.is_opaque { Flags::DEVICE_LOCAL } else { block.captured_flags };
                let chosen = memory_types::closest(flags, &memory.live_types, owner.needs.memory_type_bits);
                block.memory_type = chosen.ok_or_else(no_type)?;
                block.size = owner.needs.size.max(if block.is_opaque { 0 } else { block.captured_size });
            }
            // The host's writes follow the captured layout, which needs the captured size.
            _ => _ = context.call.editor.remove(&mut info.p_next, vk::StructureType::MEMORY_DEDICATED_ALLOCATE_INFO),
        }
        (info.memory_type_index, info.allocation_size) = (block.memory_type, block.size);
        memory.pending.insert(context.call.id, block);
    }
    Ok(())
}

pub unsafe fn allocated(context: &mut Context, port: &mut Port) -> Result<()> {
    if let Some(block) = port.memory.pending.remove(&context.call.id).filter(|_| context.call.has_succeeded()) {
        // SAFETY: the driver has written the handle.
        port.memory.blocks.insert(unsafe { *context.call.args::<args::vkAllocateMemory>().pMemory.get() }, block);
    }
    Ok(())
}

pub unsafe fn free(context: &mut Context, port: &mut Port) -> Result<()> {
    port.memory.blocks.remove(&{ context.call.args::<args::vkFreeMemory>().memory });
    Ok(())
}
