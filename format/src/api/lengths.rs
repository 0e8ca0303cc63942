//! The lengths of pointers that the registry does not size.
//!
//! Each rule is `unsafe` for one reason: it may be asked only about the member that the tables name it for.

use super::abi::Ptr;
use super::{Facts, Site, args, format_info};
use ash::vk::{self, ImageAspectFlags as Aspect};

pub unsafe fn setting_bytes(site: &Site) -> u64 {
    use vk::LayerSettingTypeEXT as Kind;
    // SAFETY: this rule belongs to that struct.
    let setting = unsafe { site.this::<vk::LayerSettingEXT>() };
    u64::from(setting.value_count)
        * if matches!(setting.ty, Kind::INT64 | Kind::UINT64 | Kind::FLOAT64) { 8 } else { 4 }
}

fn geometries(site: &Site, infos: Option<Ptr>) -> u64 {
    let Some(infos) = infos.filter(|infos| !infos.is_null()) else { return 0 };
    // SAFETY: pInfos has as many elements as the array in question.
    unsafe { (*infos.cast::<vk::AccelerationStructureBuildGeometryInfoKHR>().add(site.index)).geometry_count.into() }
}

pub unsafe fn geometries_of_device_build(site: &Site) -> u64 {
    geometries(site, site.args::<args::vkCmdBuildAccelerationStructuresKHR>().map(|call| call.pInfos))
}

pub unsafe fn geometries_of_indirect_build(site: &Site) -> u64 {
    geometries(site, site.args::<args::vkCmdBuildAccelerationStructuresIndirectKHR>().map(|call| call.pInfos))
}

pub unsafe fn geometries_of_host_build(site: &Site) -> u64 {
    geometries(site, site.args::<args::vkBuildAccelerationStructuresKHR>().map(|call| call.pInfos))
}

fn fault_counts<'a>(site: &Site<'a>) -> vk::DeviceFaultCountsEXT<'a> {
    let counts =
        site.args::<args::vkGetDeviceFaultInfoEXT>().map(|call| call.pFaultCounts.cast::<vk::DeviceFaultCountsEXT>());
    // SAFETY: pFaultCounts is null or valid.
    counts.and_then(|counts| unsafe { counts.as_ref() }).copied().unwrap_or_default()
}

pub unsafe fn fault_addresses(site: &Site) -> u64 {
    fault_counts(site).address_info_count.into()
}

pub unsafe fn fault_vendor_infos(site: &Site) -> u64 {
    fault_counts(site).vendor_info_count.into()
}

pub unsafe fn fault_binary_bytes(site: &Site) -> u64 {
    fault_counts(site).vendor_binary_size
}

pub unsafe fn memory_to_image_bytes(site: &Site) -> u64 {
    site.within::<vk::CopyMemoryToImageInfoEXT>()
        // SAFETY: this rule belongs to that struct.
        .and_then(|copy| host_copy_bytes(site.facts, copy.dst_image, copy.flags, unsafe { site.this() }))
        .unwrap_or(0)
}

pub unsafe fn image_to_memory_bytes(site: &Site) -> u64 {
    site.within::<vk::CopyImageToMemoryInfoEXT>()
        // SAFETY: this rule belongs to VkImageToMemoryCopy, which is laid out like VkMemoryToImageCopy.
        .and_then(|copy| host_copy_bytes(site.facts, copy.src_image, copy.flags, unsafe { site.this() }))
        .unwrap_or(0)
}

/// From the first byte that a host image copy touches to the last: the padding after the last row is not there.
pub fn host_copy_bytes(
    device: &Facts,
    image: vk::Image,
    flags: vk::HostImageCopyFlagsEXT,
    region: &vk::MemoryToImageCopyEXT,
) -> Option<u64> {
    let (facts, part, extent) = (device.image(image)?, region.image_subresource, region.image_extent);
    let layers = u64::from(part.layer_count.min(facts.layers.saturating_sub(part.base_array_layer)));
    if flags.contains(vk::HostImageCopyFlagsEXT::MEMCPY) {
        let first = vk::ImageSubresource {
            aspect_mask: part.aspect_mask,
            mip_level: part.mip_level,
            array_layer: part.base_array_layer,
        };
        return Some(device.memcpy_size.as_ref()?(image, first).saturating_mul(layers));
    }
    let format = format_info(aspect_format(facts.format, part.aspect_mask)?.as_raw())?;
    let blocks = |texels: u32, axis: usize| u64::from(texels.div_ceil(format.block_extent[axis].into()));
    let row = blocks(region.memory_row_length.max(extent.width), 0);
    let slice = row * blocks(region.memory_image_height.max(extent.height), 1);
    let slices = blocks(extent.depth, 2) * layers;
    let last_row =
        slice.saturating_mul(slices.checked_sub(1)?).saturating_add(row * blocks(extent.height, 1).checked_sub(1)?);
    Some(last_row.saturating_add(blocks(extent.width, 0)).saturating_mul(format.block_size.into()))
}

/// The format in which one aspect of an image is laid out in memory.
fn aspect_format(format: vk::Format, aspect: Aspect) -> Option<vk::Format> {
    let plane = |index: usize| format_info(format.as_raw())?.planes.get(index).copied().map(vk::Format::from_raw);
    match aspect {
        Aspect::STENCIL => Some(vk::Format::S8_UINT),
        Aspect::DEPTH if matches!(format, vk::Format::D16_UNORM | vk::Format::D16_UNORM_S8_UINT) => {
            Some(vk::Format::D16_UNORM)
        }
        Aspect::DEPTH => Some(vk::Format::D32_SFLOAT),
        Aspect::PLANE_0 => plane(0),
        Aspect::PLANE_1 => plane(1),
        Aspect::PLANE_2 => plane(2),
        _ => Some(format),
    }
}
