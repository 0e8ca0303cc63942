//! Descriptor update template data, which is stored as one `VkWriteDescriptorSet` for each entry of the template.

use super::CodecError;
use super::decode::Arena;
use crate::api::{find_in_chain, slice};
use ash::vk::{self, DescriptorType as Kind, DescriptorUpdateTemplateEntry as Entry};
use bumpalo::Bump;
use std::ptr::from_ref;

/// The size of one descriptor in template data, and the distance from one to the next.
fn element_layout(entry: &Entry) -> (usize, usize) {
    match entry.descriptor_type {
        Kind::INLINE_UNIFORM_BLOCK => (1, 1),
        Kind::UNIFORM_TEXEL_BUFFER
        | Kind::STORAGE_TEXEL_BUFFER
        | Kind::ACCELERATION_STRUCTURE_KHR
        | Kind::ACCELERATION_STRUCTURE_NV => (8, entry.stride),
        Kind::SAMPLER
        | Kind::COMBINED_IMAGE_SAMPLER
        | Kind::SAMPLED_IMAGE
        | Kind::STORAGE_IMAGE
        | Kind::INPUT_ATTACHMENT
        | Kind::SAMPLE_WEIGHT_IMAGE_QCOM
        | Kind::BLOCK_MATCH_IMAGE_QCOM
        | Kind::UNIFORM_BUFFER
        | Kind::STORAGE_BUFFER
        | Kind::UNIFORM_BUFFER_DYNAMIC
        | Kind::STORAGE_BUFFER_DYNAMIC => (size_of::<vk::DescriptorBufferInfo>(), entry.stride),
        _ => (0, 0),
    }
}

/// The bytes of a descriptor that the driver reads. Programs pack descriptors so tightly that the rest may be
/// another entry's, or beyond the end of the data.
fn used_bytes(kind: Kind, size: usize) -> std::ops::Range<usize> {
    match kind {
        Kind::SAMPLER => 0..8,
        Kind::COMBINED_IMAGE_SAMPLER => 0..20,
        Kind::SAMPLED_IMAGE | Kind::STORAGE_IMAGE | Kind::INPUT_ATTACHMENT => 8..20,
        _ => 0..size,
    }
}

/// # Safety
/// `data` is laid out as `entries` say.
pub(super) unsafe fn expand<'a>(
    entries: &[Entry],
    data: *const u8,
    arena: &'a Bump,
) -> &'a [vk::WriteDescriptorSet<'a>] {
    arena.alloc_slice_fill_iter(entries.iter().map(|entry| {
        let ((size, stride), count) = (element_layout(entry), entry.descriptor_count);
        let packed = arena.alloc_slice_fill_copy((count as usize * size).div_ceil(8), 0u64).as_mut_ptr().cast::<u8>();
        let used = used_bytes(entry.descriptor_type, size);
        for index in 0..count as usize {
            // SAFETY: the caller's promise, and `packed` has `count` elements.
            unsafe {
                let source = data.wrapping_add(entry.offset + index * stride + used.start);
                packed.add(index * size + used.start).copy_from_nonoverlapping(source, used.len());
            }
        }
        let structures = vk::WriteDescriptorSetAccelerationStructureKHR {
            acceleration_structure_count: count,
            p_acceleration_structures: packed.cast(),
            ..Default::default()
        };
        let p_next = match entry.descriptor_type {
            Kind::INLINE_UNIFORM_BLOCK => from_ref(arena.alloc(vk::WriteDescriptorSetInlineUniformBlock {
                data_size: count,
                p_data: packed.cast(),
                ..Default::default()
            }))
            .cast(),
            Kind::ACCELERATION_STRUCTURE_KHR => from_ref(arena.alloc(structures)).cast(),
            Kind::ACCELERATION_STRUCTURE_NV => {
                let s_type = vk::StructureType::WRITE_DESCRIPTOR_SET_ACCELERATION_STRUCTURE_NV;
                from_ref(arena.alloc(vk::WriteDescriptorSetAccelerationStructureKHR { s_type, ..structures })).cast()
            }
            _ => std::ptr::null(),
        };
        // The encoder reads only the array that suits the type.
        vk::WriteDescriptorSet {
            p_next,
            dst_binding: entry.dst_binding,
            dst_array_element: entry.dst_array_element,
            descriptor_count: count,
            descriptor_type: entry.descriptor_type,
            p_image_info: packed.cast(),
            p_buffer_info: packed.cast(),
            p_texel_buffer_view: packed.cast(),
            ..Default::default()
        }
    }))
}

/// A write's descriptors, side by side.
unsafe fn packed_descriptors<'a>(write: &vk::WriteDescriptorSet, size: usize) -> Option<&'a [u8]> {
    // SAFETY: the write is decoded, so each of its arrays is null or has the length that it states.
    unsafe {
        let (first, count): (*const u8, u32) = match write.descriptor_type {
            Kind::INLINE_UNIFORM_BLOCK => {
                let block = find_in_chain::<vk::WriteDescriptorSetInlineUniformBlock>(write.p_next)?;
                (block.p_data.cast(), block.data_size)
            }
            Kind::ACCELERATION_STRUCTURE_KHR => {
                let list = find_in_chain::<vk::WriteDescriptorSetAccelerationStructureKHR>(write.p_next)?;
                (list.p_acceleration_structures.cast(), list.acceleration_structure_count)
            }
            Kind::ACCELERATION_STRUCTURE_NV => {
                let list = find_in_chain::<vk::WriteDescriptorSetAccelerationStructureNV>(write.p_next)?;
                (list.p_acceleration_structures.cast(), list.acceleration_structure_count)
            }
            _ if size == 8 => (write.p_texel_buffer_view.cast(), write.descriptor_count),
            _ if write.p_image_info.is_null() => (write.p_buffer_info.cast(), write.descriptor_count),
            _ => (write.p_image_info.cast(), write.descriptor_count),
        };
        Some(slice(first, count.checked_mul(size as u32)?))
    }
}

/// Lays the writes out as `entries` say.
///
/// # Safety
/// The writes come from the decoder.
pub(super) unsafe fn collapse(
    entries: &[Entry],
    writes: &[vk::WriteDescriptorSet],
    arena: &Arena,
) -> Result<*mut u8, CodecError> {
    const MISMATCH: CodecError = CodecError::Count("template data");
    let end = |entry: &Entry| {
        let (size, stride) = element_layout(entry);
        let last = (entry.descriptor_count as usize).checked_sub(1)?;
        Some(last.saturating_mul(stride).saturating_add(entry.offset).saturating_add(size))
    };
    if entries.len() != writes.len() {
        return Err(MISMATCH);
    }
    let data = arena.zeroed(entries.iter().filter_map(end).max().unwrap_or(0), 1)?;
    for (entry, write) in entries.iter().zip(writes) {
        let (size, stride) = element_layout(entry);
        // SAFETY: the caller's promise.
        let packed = unsafe { packed_descriptors(write, size) }.ok_or(MISMATCH)?;
        if write.descriptor_type != entry.descriptor_type || packed.len() != entry.descriptor_count as usize * size {
            return Err(MISMATCH);
        }
        let used = used_bytes(entry.descriptor_type, size);
        for (index, descriptor) in packed.chunks_exact(size.max(1)).enumerate() {
            let bytes = &descriptor[used.clone()];
            // SAFETY: `data` reaches the end of every entry.
            unsafe { data.add(entry.offset + index * stride + used.start).copy_from(bytes.as_ptr(), bytes.len()) };
        }
    }
    Ok(data)
}
