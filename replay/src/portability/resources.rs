//! Where each buffer and image is bound: in place if it fits there on this device, else in a [`Home`].

use super::homes::{Block, Home, Piece, is_held, overlap};
use super::{Port, lacks, memory_types, say_adapted};
use crate::hooks::Context;
use crate::report::Result;
use ash::vk::{self, Handle, MemoryPropertyFlags as Flags, ObjectType};
use std::ops::Range;
use std::rc::Rc;
use vktape_format::api::abi::{Args, Ptr};
use vktape_format::api::{args, find_in_chain};
use vktape_format::note::{Claim, Rows};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Buffer,
    /// An image whose rows the host can find, with each part as captured and as it is here.
    Linear(Vec<(Rows, Rows)>),
    Opaque,
}

#[derive(Clone)]
pub struct Resource {
    pub kind: Kind,
    pub needs: vk::MemoryRequirements,
    /// How much of its block it had. For a plane that is bound by itself, 0: nobody has asked.
    captured_size: u64,
    tickets: Vec<Rc<()>>,
}

impl Resource {
    /// Why it cannot be bound at this offset, if it cannot.
    fn misfit(&self, block: &Block, offset: u64, granularity: u64) -> Option<&'static str> {
        let (end, captured_end) = (offset.saturating_add(self.needs.size), offset.saturating_add(self.captured_size));
        let is_last = captured_end >= block.captured_size;
        // Its neighbours may be buffers, so an opaque image must have its first and last page to itself.
        let has_own_pages = offset.is_multiple_of(granularity)
            && (is_last || end.checked_next_multiple_of(granularity).is_some_and(|end| end <= captured_end));
        match &self.kind {
            _ if self.needs.memory_type_bits >> block.memory_type & 1 == 0 => Some("memory type"),
            _ if !offset.is_multiple_of(self.needs.alignment) => Some("alignment"),
            Kind::Linear(parts) if parts.iter().any(|(captured, live)| captured != live) => Some("row pitch"),
            _ if end > block.size => Some("size"),
            // The device uses no more of a buffer than the size that it was made with.
            Kind::Buffer => None,
            _ if end > captured_end && !is_last => Some("size"),
            Kind::Opaque if !has_own_pages => Some("granularity"),
            _ => None,
        }
    }

    /// Its offset in a home that another resource has at the same captured place, if it can share that.
    fn offset_in(&self, home: &Home, place: &Range<u64>) -> Option<u64> {
        let is_inside = match self.kind {
            Kind::Buffer => home.span.start <= place.start && place.end <= home.span.end,
            _ => home.span == *place,
        };
        let offset = (is_inside && home.kind == self.kind).then(|| home.start + (place.start - home.span.start))?;
        let fits = self.needs.memory_type_bits >> home.memory_type & 1 != 0
            && offset.is_multiple_of(self.needs.alignment)
            && offset.saturating_add(self.needs.size) <= home.size;
        fits.then_some(offset)
    }

    /// What the host can see of it in `home`.
    fn pieces(&self, home: &Home) -> Vec<Piece> {
        let Range { start, end } = home.span;
        let Kind::Linear(parts) = &self.kind else {
            return vec![Piece { captured: start, live: home.start, length: end - start }];
        };
        let mut pieces = Vec::new();
        for (captured, live) in parts {
            for (slice, row) in (0..live.slices).flat_map(|slice| (0..live.count).map(move |row| (slice, row))) {
                let at = |rows: &Rows| {
                    rows.offset
                        .saturating_add(rows.slice_pitch.saturating_mul(slice))
                        .saturating_add(rows.pitch.saturating_mul(row))
                };
                let from = start.saturating_add(at(captured));
                let length = captured.pitch.min(live.pitch).min(end.saturating_sub(from));
                pieces.push(Piece { captured: from, live: at(live), length });
            }
        }
        pieces
    }

    /// A buffer's home covers all the buffers that will overlap it, so that they can join it there.
    fn new_home(&self, context: &Context, block: &Block, place: &Range<u64>, types: &[Flags]) -> Result<Home> {
        let is_seen = block.captured_flags.contains(Flags::HOST_VISIBLE) && self.kind != Kind::Opaque;
        let flags = if is_seen {
            block.captured_flags
        } else {
            Flags::DEVICE_LOCAL | (block.captured_flags & Flags::PROTECTED)
        };
        let memory_type = memory_types::closest(flags, types, self.needs.memory_type_bits)
            .ok_or_else(|| lacks("host-visible memory that this resource can be bound to"))?;
        let covers =
            |span: &&Range<u64>| self.kind == Kind::Buffer && span.start <= place.start && place.end <= span.end;
        let span = block.alias_spans.iter().find(covers).unwrap_or(place).clone();
        let (lead, alignment) = (place.start - span.start, self.needs.alignment.max(1));
        let start = lead.next_multiple_of(alignment) - lead;
        let mut size = start + lead + self.needs.size;
        if self.kind == Kind::Buffer {
            size += span.end - place.end + alignment;
        }
        let mut more = vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
        let mut info = vk::MemoryAllocateInfo::default().allocation_size(size).memory_type_index(memory_type);
        if block.allocate_flags.contains(more.flags) {
            info = info.push_next(&mut more);
        }
        // SAFETY: the type is this device's, and it is coherent if the host is to see it.
        unsafe {
            let mut home = Home::new(&context.device.gpu, &info, self.kind.clone(), span, start)?;
            if is_seen {
                home.map(self.pieces(&home))?;
            }
            Ok(home)
        }
    }
}

pub unsafe fn created(context: &mut Context, port: &mut Port) -> Result<()> {
    let (call, gpu) = (&*context.call, &context.device.gpu);
    if !call.has_succeeded() {
        return Ok(());
    }
    // SAFETY: an adapter's arguments are decoded, and the driver has made the object.
    let (key, kind, needs, captured_size) = unsafe {
        if call.is::<args::vkCreateBuffer>() {
            let given: args::vkCreateBuffer = call.args();
            let (buffer, info): (vk::Buffer, &vk::BufferCreateInfo) = (*given.pBuffer.get(), given.pCreateInfo.get());
            let needs = gpu.device.get_buffer_memory_requirements(buffer);
            ((ObjectType::BUFFER, buffer.as_raw()), Kind::Buffer, needs, info.size)
        } else {
            let given: args::vkCreateImage = call.args();
            let (image, info): (vk::Image, &vk::ImageCreateInfo) = (*given.pImage.get(), given.pCreateInfo.get());
            let (key, is_linear) = ((ObjectType::IMAGE, image.as_raw()), info.tiling == vk::ImageTiling::LINEAR);
            match (&call.claim, gpu.footprint(image, info)) {
                (Some(Claim::Footprint(captured)), Some(live)) => {
                    let parts = captured.parts.iter().copied().zip(live.parts).collect();
                    let kind = if is_linear { Kind::Linear(parts) } else { Kind::Opaque };
                    (key, kind, gpu.device.get_image_memory_requirements(image), captured.size)
                }
                (_, None) if !is_linear => (key, Kind::Opaque, vk::MemoryRequirements::default(), 0),
                _ => return Ok(()),
            }
        }
    };
    port.memory.resources.insert(key, Resource { kind, needs, captured_size, tickets: Vec::new() });
    Ok(())
}

pub unsafe fn destroy(context: &mut Context, port: &mut Port) -> Result<()> {
    let key = match context.call.command() {
        args::vkDestroyBuffer::ID => (ObjectType::BUFFER, context.call.args::<args::vkDestroyBuffer>().buffer),
        _ => (ObjectType::IMAGE, context.call.args::<args::vkDestroyImage>().image),
    };
    port.memory.resources.remove(&key);
    Ok(())
}

/// Gives the memory and the offset to bind at, in place of the program's.
fn settle(
    context: &mut Context,
    port: &mut Port,
    key: (ObjectType, u64),
    memory: u64,
    offset: u64,
) -> Result<(u64, u64)> {
    let all = &mut port.memory;
    let (Some(resource), Some(block)) = (all.resources.get_mut(&key), all.blocks.get_mut(&memory)) else {
        return Ok((memory, offset));
    };
    if block.is_opaque || offset >= block.captured_size {
        return Ok((memory, offset));
    }
    let place = offset..offset.saturating_add(resource.captured_size.max(1)).min(block.captured_size);
    let shared = block.homes.iter().find_map(|(home, ticket)| Some((home, ticket, resource.offset_in(home, &place)?)));
    if let Some((home, ticket, offset)) = shared {
        resource.tickets.push(ticket.clone());
        return Ok((home.memory.as_raw(), offset));
    }
    let misfit = resource.misfit(block, offset, all.granularity);
    let home = misfit.map(|_| resource.new_home(context, block, &place, &all.live_types)).transpose()?;
    let span = home.as_ref().map_or(&place, |home| &home.span).clone();
    hand_over(context, block, memory, &span, home.as_ref())?;

    block.residents.retain(|resident| is_held(&resident.1));
    let is_apart = |(other, _): &(Home, _)| other.kind != Kind::Opaque && overlap(&other.span, &place);
    let is_split = resource.kind != Kind::Opaque
        && (block.homes.iter().any(is_apart)
            || (home.is_some() && block.residents.iter().any(|resident| overlap(&resident.0, &place))));
    if is_split || (home.is_some() && block.is_external) {
        let id = context.call.id;
        context.world.say_once(format_args!(
            "the replay may be inexact: what call {id} binds cannot share its memory here as it did in the capture"
        ));
    }
    let ticket = Rc::new(());
    resource.tickets.push(ticket.clone());
    let Some((home, misfit)) = home.zip(misfit) else {
        block.residents.extend((resource.kind != Kind::Opaque).then_some((place, ticket)));
        return Ok((memory, offset));
    };
    say_adapted(context.world, format_args!("resources that need another {misfit} have memory of their own"));
    let bound = (home.memory.as_raw(), home.start + (place.start - span.start));
    block.homes.push((home, ticket));
    Ok(bound)
}

/// Makes way for a new tenant of `span`: the homes there give back their bytes, the empty ones go, and `new` is filled.
fn hand_over(
    context: &mut Context,
    block: &mut Block,
    memory: u64,
    span: &Range<u64>,
    new: Option<&Home>,
) -> Result<()> {
    let is_leaving = |(home, ticket): &(Home, _)| overlap(&home.span, span) && !is_held(ticket);
    let has_work = new.is_some() || block.homes.iter().any(|(home, _)| overlap(&home.span, span));
    if let Some(allocation) = context.device.allocations.get_mut(&memory).filter(|_| has_work) {
        allocation.edit(&context.device.gpu, memory, |bytes| {
            for old in &block.homes {
                old.0.gather(bytes, if is_leaving(old) { &old.0.span } else { span }.clone());
            }
            new.iter().for_each(|home| home.mirror(0, bytes));
        })?;
    }
    block.homes.retain(|old| !is_leaving(old));
    Ok(())
}

/// What one plane of a disjoint image needs.
unsafe fn plane_needs(context: &Context, info: &vk::BindImageMemoryInfo) -> Option<vk::MemoryRequirements> {
    // SAFETY: the caller passes a decoded struct.
    unsafe {
        let aspect = find_in_chain::<vk::BindImagePlaneMemoryInfo>(info.p_next)?.plane_aspect;
        let mut plane = vk::ImagePlaneMemoryRequirementsInfo::default().plane_aspect(aspect);
        let which = vk::ImageMemoryRequirementsInfo2::default().image(info.image).push_next(&mut plane);
        let (gpu, mut needs) = (&context.device.gpu, vk::MemoryRequirements2::default());
        gpu.functions.call(args::vkGetImageMemoryRequirements2 {
            device: gpu.handle(),
            pInfo: Ptr::to(&which),
            pMemoryRequirements: Ptr::to(&raw mut needs),
        })?;
        Some(needs.memory_requirements)
    }
}

pub unsafe fn bind(context: &mut Context, port: &mut Port) -> Result<()> {
    let command = context.call.command();
    let is_image = matches!(command, args::vkBindImageMemory::ID | args::vkBindImageMemory2::ID);
    let kind = if is_image { ObjectType::IMAGE } else { ObjectType::BUFFER };
    // SAFETY: an adapter's arguments are decoded, and writable. Those for buffers and images are laid out alike.
    unsafe {
        if matches!(command, args::vkBindBufferMemory::ID | args::vkBindImageMemory::ID) {
            let given = &mut *context.call.decoded.args.cast::<args::vkBindImageMemory>();
            (given.memory, given.memoryOffset) =
                settle(context, port, (kind, given.image), given.memory, given.memoryOffset)?;
            return Ok(());
        }
        let given = *context.call.decoded.args.cast::<args::vkBindImageMemory2>();
        for info in given.pBindInfos.slice_mut::<vk::BindImageMemoryInfo>(given.bindInfoCount) {
            let key = (kind, info.image.as_raw());
            if let Some(resource) = port.memory.resources.get_mut(&key).filter(|own| is_image && own.captured_size == 0)
            {
                resource.needs = plane_needs(context, info).unwrap_or_default();
            }
            let (memory, offset) = settle(context, port, key, info.memory.as_raw(), info.memory_offset)?;
            (info.memory, info.memory_offset) = (vk::DeviceMemory::from_raw(memory), offset);
        }
    }
    Ok(())
}
