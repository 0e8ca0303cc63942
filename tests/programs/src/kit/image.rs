//! Square RGBA images, which stay in the general layout.

use super::{Buffer, Gpu, SIDE, barrier};
use ash::vk::{self, AccessFlags as Access, ImageLayout as Layout, ImageUsageFlags as Usage};

pub const COLOR: vk::ImageSubresourceLayers = vk::ImageSubresourceLayers {
    aspect_mask: vk::ImageAspectFlags::COLOR,
    mip_level: 0,
    base_array_layer: 0,
    layer_count: 1,
};
pub const WHOLE: vk::ImageSubresourceRange = vk::ImageSubresourceRange {
    aspect_mask: vk::ImageAspectFlags::COLOR,
    base_mip_level: 0,
    level_count: 1,
    base_array_layer: 0,
    layer_count: 1,
};

pub unsafe fn transition(gpu: &Gpu, commands: vk::CommandBuffer, image: vk::Image, from: Layout, to: Layout) {
    let change = vk::ImageMemoryBarrier::default()
        .src_access_mask(Access::MEMORY_WRITE)
        .dst_access_mask(Access::MEMORY_READ | Access::MEMORY_WRITE)
        .old_layout(from)
        .new_layout(to)
        .image(image)
        .subresource_range(WHOLE);
    let all = vk::PipelineStageFlags::ALL_COMMANDS;
    gpu.cmd_pipeline_barrier(commands, all, all, Default::default(), &[], &[], &[change]);
}

#[derive(Clone, Copy)]
pub struct Image {
    pub handle: vk::Image,
    pub view: vk::ImageView,
}

impl Image {
    pub const FORMAT: vk::Format = vk::Format::R8G8B8A8_UNORM;
    pub const USAGE: Usage =
        Usage::from_raw(Usage::COLOR_ATTACHMENT.as_raw() | Usage::TRANSFER_SRC.as_raw() | Usage::TRANSFER_DST.as_raw());
    pub const EXTENT: vk::Extent2D = vk::Extent2D { width: SIDE, height: SIDE };

    pub fn info<'a>() -> vk::ImageCreateInfo<'a> {
        vk::ImageCreateInfo::default()
            .image_type(vk::ImageType::TYPE_2D)
            .format(Self::FORMAT)
            .extent(Self::EXTENT.into())
            .mip_levels(1)
            .array_layers(1)
            .samples(vk::SampleCountFlags::TYPE_1)
            .usage(Self::USAGE)
    }

    /// Binds an image to an allocation of its own.
    pub unsafe fn back(gpu: &Gpu, handle: vk::Image) {
        let needs = gpu.get_image_memory_requirements(handle);
        let memory_type = gpu.memory_types(needs.memory_type_bits, vk::MemoryPropertyFlags::DEVICE_LOCAL)[0];
        let memory = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(memory_type);
        gpu.bind_image_memory(handle, gpu.own(gpu.allocate_memory(&memory, None)), 0).unwrap();
    }

    pub unsafe fn new(gpu: &Gpu, info: &vk::ImageCreateInfo) -> Self {
        let handle = gpu.own(gpu.create_image(info, None));
        Self::back(gpu, handle);
        gpu.run(|commands| transition(gpu, commands, handle, Layout::UNDEFINED, Layout::GENERAL));
        let view = vk::ImageViewCreateInfo::default().image(handle).view_type(vk::ImageViewType::TYPE_2D);
        Self { handle, view: gpu.own(gpu.create_image_view(&view.format(Self::FORMAT).subresource_range(WHOLE), None)) }
    }

    pub fn region(extent: vk::Extent2D) -> [vk::BufferImageCopy; 1] {
        [vk::BufferImageCopy::default().image_subresource(COLOR).image_extent(extent.into())]
    }

    /// Records `body` in a dynamic render pass that keeps what the image holds.
    pub unsafe fn render(self, gpu: &Gpu, commands: vk::CommandBuffer, flags: vk::RenderingFlags, body: impl FnOnce()) {
        let target = [vk::RenderingAttachmentInfo::default().image_view(self.view).image_layout(Layout::GENERAL)];
        let info = vk::RenderingInfo::default().flags(flags).render_area(Self::EXTENT.into()).layer_count(1);
        gpu.cmd_begin_rendering(commands, &info.color_attachments(&target));
        body();
        gpu.cmd_end_rendering(commands);
    }

    pub unsafe fn copy_to(self, gpu: &Gpu, commands: vk::CommandBuffer, buffer: Buffer) {
        barrier(gpu, commands);
        gpu.cmd_copy_image_to_buffer(
            commands,
            self.handle,
            Layout::GENERAL,
            buffer.handle,
            &Self::region(Self::EXTENT),
        );
    }
}
