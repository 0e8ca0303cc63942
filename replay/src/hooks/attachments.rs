//! The picture of a program that presents nothing: the colour attachment that was drawn last.
//!
//! Only the end of a render pass shows which layout an image is in, so each is followed by a copy to the host.

use super::{Context, Next};
use crate::pictures::Texels;
use crate::report::Result;
use ash::vk::{self, Handle};
use foldhash::HashMap;
use std::collections::hash_map::Entry;
use vktape_driver::HostBuffer;
use vktape_driver::readback::{Picture, full_barrier};
use vktape_format::api::abi::Args;
use vktape_format::api::{args, find_in_chain, slice};

#[derive(Default)]
pub struct Attachments {
    /// The images and views that can be copied. A handle's entry is renewed when the handle is.
    images: HashMap<u64, (vk::Format, vk::Extent3D)>,
    views: HashMap<u64, Picture>,
    framebuffers: HashMap<u64, Vec<u64>>,
    /// For each render pass, the attachment to copy and its final layout.
    passes: HashMap<u64, (usize, vk::ImageLayout)>,
    /// By command buffer: the attachment of its open pass, and the last that it copies.
    open: HashMap<u64, Picture>,
    recorded: HashMap<u64, Picture>,
    submitted: Option<Picture>,
    /// By size.
    buffers: HashMap<usize, HostBuffer>,
}

impl Attachments {
    pub fn begin(&mut self, commands: u64) {
        self.recorded.remove(&commands);
    }

    pub fn execute(&mut self, commands: u64, secondary: u64) {
        self.recorded.extend(self.recorded.get(&secondary).map(|&picture| (commands, picture)));
    }

    pub fn submit(&mut self, commands: u64) {
        self.submitted = self.recorded.get(&commands).copied().or(self.submitted);
    }

    /// For an idle device.
    pub fn latest(&self) -> Option<Texels> {
        let picture = self.submitted?;
        Some(Texels::new(&picture, self.buffers.get(&picture.bytes())?.bytes()))
    }
}

fn renew<T>(map: &mut HashMap<u64, T>, handle: u64, value: Option<T>) {
    map.remove(&handle);
    map.extend(value.map(|value| (handle, value)));
}

pub unsafe fn made(context: &mut Context) -> Result<()> {
    let (call, own) = (&*context.call, &mut context.device.attachments);
    if !call.has_succeeded() || !context.world.options.wants_pictures() {
        return Ok(());
    }
    // SAFETY: a hook's arguments are decoded. Those of these commands are laid out alike.
    unsafe {
        let given: args::vkCreateImage = *call.decoded.args.cast();
        let (info, handle) = (given.pCreateInfo, *given.pImage.get::<u64>());
        macro_rules! pass {
            ($info:ty) => {{
                let info: &$info = info.get();
                let chosen = slice(info.p_subpasses, info.subpass_count).iter().rev().find_map(|subpass| {
                    let lists = [subpass.p_resolve_attachments, subpass.p_color_attachments];
                    lists
                        .iter()
                        .flat_map(|&list| slice(list, subpass.color_attachment_count))
                        .find(|used| used.attachment != vk::ATTACHMENT_UNUSED)
                });
                let index = chosen.map(|used| used.attachment as usize);
                renew(
                    &mut own.passes,
                    handle,
                    index.and_then(|index| {
                        Some((index, slice(info.p_attachments, info.attachment_count).get(index)?.final_layout))
                    }),
                )
            }};
        }
        match call.command() {
            args::vkCreateImage::ID => {
                let info: &vk::ImageCreateInfo = info.get();
                let is_readable = info.usage.contains(vk::ImageUsageFlags::TRANSFER_SRC)
                    && info.samples == vk::SampleCountFlags::TYPE_1;
                renew(
                    &mut own.images,
                    handle,
                    (is_readable && info.image_type == vk::ImageType::TYPE_2D).then_some((info.format, info.extent)),
                );
            }
            args::vkCreateImageView::ID => {
                let &vk::ImageViewCreateInfo { image, subresource_range: part, .. } = info.get();
                let shrunk = |size: u32| size.checked_shr(part.base_mip_level).unwrap_or(0).max(1);
                let picture =
                    own.images.get(&image.as_raw()).filter(|_| part.aspect_mask == vk::ImageAspectFlags::COLOR).map(
                        |&(format, size)| {
                            let extent = vk::Extent2D { width: shrunk(size.width), height: shrunk(size.height) };
                            Picture {
                                image,
                                format,
                                extent,
                                level: part.base_mip_level,
                                layer: part.base_array_layer,
                                layout: vk::ImageLayout::UNDEFINED,
                            }
                        },
                    );
                renew(&mut own.views, handle, picture);
            }
            args::vkCreateFramebuffer::ID => {
                let info: &vk::FramebufferCreateInfo = info.get();
                own.framebuffers.insert(handle, slice(info.p_attachments.cast(), info.attachment_count).into());
            }
            args::vkCreateRenderPass::ID => pass!(vk::RenderPassCreateInfo),
            _ => pass!(vk::RenderPassCreateInfo2),
        }
    }
    Ok(())
}

pub unsafe fn begin_pass(context: &mut Context) -> Result<Next> {
    let (call, own) = (&*context.call, &mut context.device.attachments);
    // SAFETY: a hook's arguments are decoded.
    let target = unsafe {
        if call.is::<args::vkCmdBeginRendering>() {
            let info: &vk::RenderingInfo = call.args::<args::vkCmdBeginRendering>().pRenderingInfo.get();
            let first = slice(info.p_color_attachments, info.color_attachment_count)
                .iter()
                .find(|color| !color.image_view.is_null());
            first.filter(|_| !info.flags.contains(vk::RenderingFlags::SUSPENDING)).map(|color| {
                match color.resolve_mode {
                    vk::ResolveModeFlags::NONE => (color.image_view.as_raw(), color.image_layout),
                    _ => (color.resolve_image_view.as_raw(), color.resolve_image_layout),
                }
            })
        } else {
            let is_first = call.is::<args::vkCmdBeginRenderPass>();
            let info = if is_first {
                call.args::<args::vkCmdBeginRenderPass>().pRenderPassBegin
            } else {
                call.args::<args::vkCmdBeginRenderPass2>().pRenderPassBegin
            };
            let info: &vk::RenderPassBeginInfo = info.get();
            let imageless = find_in_chain::<vk::RenderPassAttachmentBeginInfo>(info.p_next)
                .map(|list| slice(list.p_attachments.cast(), list.attachment_count));
            let views = imageless
                .filter(|views| !views.is_empty())
                .or(own.framebuffers.get(&info.framebuffer.as_raw()).map(Vec::as_slice));
            own.passes.get(&info.render_pass.as_raw()).and_then(|&(index, layout)| Some((*views?.get(index)?, layout)))
        }
    };
    let picture = target.and_then(|(view, layout)| Some(Picture { layout, ..*own.views.get(&view)? }));
    renew(&mut own.open, call.subject(), picture.filter(|_| !context.device.swapchains.has_had_any));
    Ok(Next::Driver)
}

pub unsafe fn end_pass(context: &mut Context) -> Result<()> {
    let (own, gpu, commands) = (&mut context.device.attachments, &context.device.gpu, context.call.subject());
    let Some(picture) = own.open.remove(&commands).filter(|_| context.call.has_succeeded()) else { return Ok(()) };
    let buffer = match own.buffers.entry(picture.bytes()) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(place) => place.insert(HostBuffer::new(gpu, picture.bytes())?),
    };
    own.recorded.insert(commands, picture);
    let commands = vk::CommandBuffer::from_raw(commands);
    // SAFETY: the command buffer is recording, and its render pass has just ended.
    unsafe {
        picture.copy_to(&gpu.device, commands, buffer.buffer);
        full_barrier(&gpu.device, commands);
    }
    Ok(())
}
