//! How an image lies in its memory, which the layer notes and a replay on another driver compares with its own.

use crate::Gpu;
use ash::vk::{self, ImageAspectFlags as Aspect};
use vktape_format::api::format_info;
use vktape_format::note::{Footprint, Rows};

/// Drivers give a linear image one level and one layer, or not many more.
const MOST_PARTS: usize = 256;

fn aspects(format: vk::Format) -> &'static [Aspect] {
    use vk::Format as F;
    match format {
        F::D16_UNORM | F::X8_D24_UNORM_PACK32 | F::D32_SFLOAT => &[Aspect::DEPTH],
        F::D16_UNORM_S8_UINT | F::D24_UNORM_S8_UINT | F::D32_SFLOAT_S8_UINT => &[Aspect::DEPTH, Aspect::STENCIL],
        F::S8_UINT => &[Aspect::STENCIL],
        _ => match format_info(format.as_raw()).map_or(0, |format| format.planes.len()) {
            0 => &[Aspect::COLOR],
            2 => &[Aspect::PLANE_0, Aspect::PLANE_1],
            _ => &[Aspect::PLANE_0, Aspect::PLANE_1, Aspect::PLANE_2],
        },
    }
}

impl Gpu {
    /// `None` for an image whose planes are bound one by one.
    ///
    /// # Safety
    /// `image` was made on this device with `info`.
    pub unsafe fn footprint(&self, image: vk::Image, info: &vk::ImageCreateInfo) -> Option<Footprint> {
        if info.flags.contains(vk::ImageCreateFlags::DISJOINT) {
            return None;
        }
        let block_height = format_info(info.format.as_raw()).map_or(1, |format| format.block_extent[1].into());
        let levels = if info.tiling == vk::ImageTiling::LINEAR { info.mip_levels.min(u32::BITS) } else { 0 };
        let parts = (0..levels).flat_map(|mip_level| {
            (0..info.array_layers).flat_map(move |array_layer| {
                let of = move |&aspect_mask| vk::ImageSubresource { aspect_mask, mip_level, array_layer };
                aspects(info.format).iter().map(of)
            })
        });
        let rows = |part: vk::ImageSubresource| {
            // SAFETY: the image is linear, and has this part.
            let layout = unsafe { self.device.get_image_subresource_layout(image, part) };
            let [height, depth] = [info.extent.height, info.extent.depth].map(|side| (side >> part.mip_level).max(1));
            Rows {
                offset: layout.offset,
                pitch: layout.row_pitch,
                // A plane may have fewer rows than its image.
                count: u64::from(height.div_ceil(block_height)).min(layout.size.div_ceil(layout.row_pitch.max(1))),
                slice_pitch: if depth > 1 { layout.depth_pitch } else { 0 },
                slices: depth.into(),
            }
        };
        // SAFETY: the caller's promise.
        let size = unsafe { self.device.get_image_memory_requirements(image) }.size;
        Some(Footprint { size, parts: parts.take(MOST_PARTS).map(rows).collect() })
    }
}
