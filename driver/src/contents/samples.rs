//! Multisampled images, which cannot be copied to or from a buffer. Shaders move them sample by sample.

use super::generated::shaders::*;
use super::kit::{Kit, PUSHED_WORDS, STAGES, Target, begin_drawing};
use super::{LaidOut, Step, all_aspects};
use ash::prelude::VkResult;
use ash::vk::{self, ImageAspectFlags as Aspect, PipelineBindPoint as BindPoint, StencilFaceFlags as Faces};
use vktape_format::api::enum_name;
use vktape_format::snapshot::ImagePart;

/// The shader that reads this aspect of a format, and the one that writes it.
fn shaders(format: i32, aspect: Aspect) -> (&'static [u32], &'static [u32]) {
    match (aspect, enum_name("VkFormat", format).unwrap_or_default()) {
        (Aspect::DEPTH, _) => (READ_FLOAT, WRITE_DEPTH),
        (Aspect::STENCIL, _) => (READ_UINT, WRITE_STENCIL),
        (_, name) if name.contains("_UINT") => (READ_UINT, WRITE_UINT),
        (_, name) if name.contains("_SINT") => (READ_SINT, WRITE_SINT),
        _ => (READ_FLOAT, WRITE_FLOAT),
    }
}

/// Moves rows of one sample to or from this offset of the staging buffer.
pub fn step(
    kit: &mut Kit,
    own: LaidOut,
    part: &ImagePart,
    (staging, offset): (vk::Buffer, u64),
    is_write: bool,
) -> VkResult<Step> {
    let (aspect, format) = (Aspect::from_raw(part.aspect), vk::Format::from_raw(own.shape.format));
    let (size, rows) =
        (vk::Extent2D { width: own.shape.extent[0], height: own.shape.extent[1] }, part.rows.len() as u32);
    let ((reader, writer), layout) = (shaders(own.shape.format, aspect), kit.layouts()?.1);
    let (first_row, sample, words) = (part.rows.start, part.slices.start, if aspect == Aspect::COLOR { 4 } else { 1 });
    let push = move |device: &ash::Device, commands, stencil_bit: u32| {
        let words: [u32; PUSHED_WORDS] = [offset as u32 / 4, size.width, first_row, sample, words, stencil_bit];
        // SAFETY: the command buffer is recording, and the layout has this range.
        unsafe { device.cmd_push_constants(commands, layout, STAGES, 0, words.map(u32::to_le_bytes).as_flattened()) }
    };
    let range = vk::ImageSubresourceRange::default().level_count(1).base_array_layer(part.layer).layer_count(1);
    let view =
        vk::ImageViewCreateInfo::default().image(own.image).view_type(vk::ImageViewType::TYPE_2D_ARRAY).format(format);
    // SAFETY: the mover's user vouches for the image, which is in the general layout when the step is recorded.
    unsafe {
        let view = kit.view(view.subresource_range(range.aspect_mask(if is_write {
            all_aspects(&own.shape)
        } else {
            aspect
        })))?;
        let sets = [kit.set(staging, (!is_write).then_some(view))?];
        if !is_write {
            let pipeline = kit.computing(reader)?;
            return Ok(Box::new(move |device, commands| {
                device.cmd_bind_pipeline(commands, BindPoint::COMPUTE, pipeline);
                device.cmd_bind_descriptor_sets(commands, BindPoint::COMPUTE, layout, 0, &sets, &[]);
                push(device, commands, 0);
                device.cmd_dispatch(commands, size.width.div_ceil(64), rows, 1);
            }));
        }
        let drawing = kit.drawing(Target { format, samples: own.shape.samples, aspect }, Some(writer))?;
        let framebuffer = kit.framebuffer(drawing.0, &[view], size)?;
        let area = vk::Rect2D { offset: vk::Offset2D { x: 0, y: first_row as i32 }, extent: size.height(rows) };
        Ok(Box::new(move |device, commands| {
            begin_drawing(device, commands, drawing, (framebuffer, size), area);
            device.cmd_bind_descriptor_sets(commands, BindPoint::GRAPHICS, layout, 0, &sets, &[]);
            // The first draw clears the stencil.
            let bits = (0..if aspect == Aspect::STENCIL { 8 } else { 0 }).map(|index| 1 << index);
            for bit in [0].into_iter().chain(bits) {
                device.cmd_set_stencil_write_mask(commands, Faces::FRONT_AND_BACK, if bit == 0 { 0xff } else { bit });
                device.cmd_set_stencil_reference(commands, Faces::FRONT_AND_BACK, bit);
                push(device, commands, bit);
                device.cmd_draw(commands, 3, 1, 0, 0);
            }
            device.cmd_end_render_pass(commands);
        }))
    }
}
