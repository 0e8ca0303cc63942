//! A thousand draws or dispatches, each with a result of its own, among which a spoiled one is to be found.

use crate::kit::*;
use ash::vk::{
    self, AttachmentLoadOp as Load, AttachmentStoreOp as Store, BufferUsageFlags, DescriptorType, Format,
    ImageLayout as Layout, ImageUsageFlags as Usage, SampleCountFlags as Samples, ShaderStageFlags as Stage,
};
use std::ops::Range;

programs![tiles, tiles_in_secondaries, tiles_multisampled, thousand_dispatches];

const FORMATS: [Format; 3] = [Image::FORMAT, Format::R32_SFLOAT, Format::D32_SFLOAT];
const LAYOUTS: [Layout; 3] =
    [Layout::COLOR_ATTACHMENT_OPTIMAL, Layout::COLOR_ATTACHMENT_OPTIMAL, Layout::DEPTH_STENCIL_ATTACHMENT_OPTIMAL];
const CLEARS: [vk::ClearValue; 3] = [
    vk::ClearValue { color: vk::ClearColorValue { float32: [0.0, 0.0, 0.0, 1.0] } },
    vk::ClearValue { color: vk::ClearColorValue { float32: [-1.0; 4] } },
    vk::ClearValue { depth_stencil: vk::ClearDepthStencilValue { depth: 1.0, stencil: 0 } },
];
const GRAPHICS: vk::PipelineBindPoint = vk::PipelineBindPoint::GRAPHICS;

struct Scene {
    gpu: Gpu,
    samples: Samples,
    layout: vk::PipelineLayout,
    set: vk::DescriptorSet,
    /// The corners at byte 0, the indices at 64, and the bias at 256.
    data: Buffer,
    /// Each with its range.
    images: Vec<(Image, vk::ImageSubresourceRange)>,
}

/// It cannot be copied from, and unless it is the picture it is transient too.
unsafe fn attachment(gpu: &Gpu, format: Format, samples: Samples) -> (Image, vk::ImageSubresourceRange) {
    let (mut usage, range) = match format {
        Format::D32_SFLOAT => (Usage::DEPTH_STENCIL_ATTACHMENT, WHOLE.aspect_mask(vk::ImageAspectFlags::DEPTH)),
        _ => (Usage::COLOR_ATTACHMENT, WHOLE),
    };
    if (format, samples) != (Image::FORMAT, Samples::TYPE_1) {
        usage |= Usage::TRANSIENT_ATTACHMENT;
    }
    let handle = gpu.own(gpu.create_image(&Image::info().format(format).samples(samples).usage(usage), None));
    Image::back(gpu, handle);
    let view = vk::ImageViewCreateInfo::default().image(handle).view_type(vk::ImageViewType::TYPE_2D).format(format);
    (Image { handle, view: gpu.own(gpu.create_image_view(&view.subresource_range(range), None)) }, range)
}

/// A set with one descriptor of each of these types, and its layout.
unsafe fn set_with(
    gpu: &Gpu,
    kinds: [DescriptorType; 2],
    stage: Stage,
) -> (vk::DescriptorSet, vk::DescriptorSetLayout) {
    let bindings = [0, 1].map(|number| Kernel::binding(number, kinds[number as usize], 1).stage_flags(stage));
    let layouts = [gpu.own(
        gpu.create_descriptor_set_layout(&vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings), None),
    )];
    let sizes = kinds.map(|ty| vk::DescriptorPoolSize { ty, descriptor_count: 1 });
    let pool = gpu
        .own(gpu.create_descriptor_pool(&vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes), None));
    let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&layouts);
    (gpu.allocate_descriptor_sets(&info).unwrap()[0], layouts[0])
}

impl Scene {
    unsafe fn new(samples: Samples) -> Self {
        let gpu = Setup { instance_extensions: vec![ash::ext::debug_utils::NAME], ..Setup::default() }.open();
        let usage = BufferUsageFlags::VERTEX_BUFFER | BufferUsageFlags::INDEX_BUFFER | BufferUsageFlags::UNIFORM_BUFFER;
        let data = gpu.own(gpu.create_buffer(&Buffer::info(512).usage(usage), None));
        let data =
            gpu.back(data, vk::MemoryAllocateInfo::default().memory_type_index(gpu.host_memory_types()[0])).map(&gpu);
        data.write(&gpu, 0, &[0f32, 0.0, 1.0, 0.0, 0.0, 1.0, 1.0, 1.0].map(f32::to_bits));
        data.write(&gpu, 16, &[0, 1, 2, 2, 1, 3]);
        data.write(&gpu, 64, &[0xffc8_0000]);
        let white = Image::new(&gpu, &Image::info().usage(Usage::SAMPLED | Usage::TRANSFER_DST));
        gpu.run(|commands| {
            let color = vk::ClearColorValue { float32: [1.0; 4] };
            gpu.cmd_clear_color_image(commands, white.handle, Layout::GENERAL, &color, &[WHOLE]);
            transition(&gpu, commands, white.handle, Layout::GENERAL, Layout::SHADER_READ_ONLY_OPTIMAL);
        });
        gpu.name(white.handle, c"white/../paint");
        let kinds = [DescriptorType::UNIFORM_BUFFER_DYNAMIC, DescriptorType::SAMPLED_IMAGE];
        let (set, set_layout) = set_with(&gpu, kinds, Stage::FRAGMENT);
        let image =
            [vk::DescriptorImageInfo::default().image_view(white.view).image_layout(Layout::SHADER_READ_ONLY_OPTIMAL)];
        let (write, bias) = (vk::WriteDescriptorSet::default().dst_set(set), [data.whole().range(4)]);
        let writes = [
            write.descriptor_type(kinds[0]).buffer_info(&bias),
            write.dst_binding(1).descriptor_type(kinds[1]).image_info(&image),
        ];
        gpu.update_descriptor_sets(&writes, &[]);
        let (sets, pushed) =
            ([set_layout], [vk::PushConstantRange { stage_flags: Stage::FRAGMENT, offset: 0, size: 4 }]);
        let layout = vk::PipelineLayoutCreateInfo::default().set_layouts(&sets).push_constant_ranges(&pushed);
        let layout = gpu.own(gpu.create_pipeline_layout(&layout, None));
        let mut images = Vec::from(FORMATS.map(|format| attachment(&gpu, format, samples)));
        images.extend((samples != Samples::TYPE_1).then(|| attachment(&gpu, Image::FORMAT, Samples::TYPE_1)));
        Self { gpu, samples, layout, set, data, images }
    }

    /// Without a pass, it is for dynamic rendering.
    unsafe fn pipeline(&self, pass: vk::RenderPass, subpass: u32) -> vk::Pipeline {
        let (gpu, painter) = (&self.gpu, Painter::info(&self.gpu));
        let stages = [(Stage::VERTEX, spirv!("tile.vert")), (Stage::FRAGMENT, spirv!("tile.frag"))]
            .map(|(stage, code)| (*painter.p_stages).stage(stage).module(gpu.shader(&code)));
        let (binding, corner) = (
            [vk::VertexInputBindingDescription::default().stride(8)],
            [vk::VertexInputAttributeDescription::default().format(Format::R32G32_SFLOAT)],
        );
        let input = vk::PipelineVertexInputStateCreateInfo::default().vertex_binding_descriptions(&binding);
        let input = input.vertex_attribute_descriptions(&corner);
        let depth = vk::PipelineDepthStencilStateCreateInfo::default().depth_test_enable(true).depth_write_enable(true);
        let (depth, blends) =
            (depth.depth_compare_op(vk::CompareOp::ALWAYS), [*(*painter.p_color_blend_state).p_attachments; 2]);
        let blend = vk::PipelineColorBlendStateCreateInfo::default().attachments(&blends);
        let samples = vk::PipelineMultisampleStateCreateInfo::default().rasterization_samples(self.samples);
        let formats = vk::PipelineRenderingCreateInfo::default().color_attachment_formats(&FORMATS[..2]);
        let mut formats = formats.depth_attachment_format(FORMATS[2]);
        let p_dynamic_state = dynamic(&[vk::DynamicState::VIEWPORT]);
        let info = vk::GraphicsPipelineCreateInfo { p_next: std::ptr::null(), p_dynamic_state, ..painter }
            .stages(&stages)
            .vertex_input_state(&input)
            .depth_stencil_state(&depth)
            .color_blend_state(&blend)
            .multisample_state(&samples)
            .layout(self.layout)
            .render_pass(pass)
            .subpass(subpass);
        let pipeline =
            Painter::new(gpu, if pass == vk::RenderPass::null() { info.push_next(&mut formats) } else { info }).0;
        gpu.name(pipeline, c"tiler");
        pipeline
    }

    unsafe fn bind(&self, commands: vk::CommandBuffer, pipeline: vk::Pipeline) {
        let gpu = &self.gpu;
        gpu.cmd_bind_pipeline(commands, GRAPHICS, pipeline);
        gpu.cmd_set_viewport(
            commands,
            0,
            &[vk::Viewport::default().width(SIDE as f32).height(SIDE as f32).max_depth(1.0)],
        );
        gpu.cmd_bind_descriptor_sets(commands, GRAPHICS, self.layout, 0, &[self.set], &[256]);
        gpu.cmd_bind_vertex_buffers(commands, 0, &[self.data.handle], &[0]);
        gpu.cmd_bind_index_buffer(commands, self.data.handle, 64, vk::IndexType::UINT32);
    }

    /// Tile T of round R is instance 1000 R + T, and has the red T % 256, the green 10 R + T / 256 and the blue 200.
    unsafe fn draw(&self, commands: vk::CommandBuffer, round: u32, tiles: Range<u32>) {
        for tile in tiles {
            let color = tile + 256 * 10 * round;
            self.gpu.cmd_push_constants(commands, self.layout, Stage::FRAGMENT, 0, &color.to_le_bytes());
            self.gpu.cmd_draw_indexed(commands, 6, 1, 0, 0, 1000 * round + tile);
        }
    }

    fn store(&self, index: usize) -> Store {
        if index == 3 || (index == 0 && self.samples == Samples::TYPE_1) { Store::STORE } else { Store::DONT_CARE }
    }

    /// A pass in which each of two subpasses draws to all attachments, and a pipeline for each.
    unsafe fn pass(&self) -> (vk::RenderPassBeginInfo<'static>, [vk::Pipeline; 2]) {
        let describe = |index: usize| {
            let own = vk::AttachmentDescription::default().format(FORMATS[index % 3]).store_op(self.store(index));
            let own = own.final_layout(if index == 1 { Layout::GENERAL } else { LAYOUTS[index % 3] });
            if index < 3 {
                own.samples(self.samples).load_op(Load::CLEAR)
            } else {
                own.samples(Samples::TYPE_1).load_op(Load::DONT_CARE)
            }
        };
        let attachments: Vec<_> = (0..self.images.len()).map(describe).collect();
        let used = [0, 1, 2, 3, vk::ATTACHMENT_UNUSED]
            .map(|attachment| vk::AttachmentReference { attachment, layout: LAYOUTS[attachment as usize % 3] });
        let first = vk::SubpassDescription::default().color_attachments(&used[..2]).depth_stencil_attachment(&used[2]);
        let subpasses = [first, if attachments.len() > 3 { first.resolve_attachments(&used[3..]) } else { first }];
        let (stages, access) =
            (vk::PipelineStageFlags::ALL_GRAPHICS, vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE);
        let order = vk::SubpassDependency::default().dst_subpass(1).src_stage_mask(stages).dst_stage_mask(stages);
        let order = [order.src_access_mask(access).dst_access_mask(access)];
        let info =
            vk::RenderPassCreateInfo::default().attachments(&attachments).subpasses(&subpasses).dependencies(&order);
        let pass = self.gpu.own(self.gpu.create_render_pass(&info, None));
        let views: Vec<_> = self.images.iter().map(|own| own.0.view).collect();
        let info = vk::FramebufferCreateInfo::default().render_pass(pass).attachments(&views).width(SIDE).height(SIDE);
        let framebuffer = self.gpu.own(self.gpu.create_framebuffer(&info.layers(1), None));
        let begin = vk::RenderPassBeginInfo::default().render_pass(pass).framebuffer(framebuffer);
        (
            begin.render_area(Image::EXTENT.into()).clear_values(&CLEARS),
            [0, 1].map(|subpass| self.pipeline(pass, subpass)),
        )
    }

    /// Three rounds, each a submit and so a frame, and then the last one's commands again.
    unsafe fn rounds(&self, record: impl Fn(vk::CommandBuffer, u32)) {
        let utils = ash::ext::debug_utils::Device::new(&self.gpu.instance, &self.gpu);
        let rounds = [1, 2, 3].map(|round| {
            self.gpu.record(|commands| {
                utils.cmd_begin_debug_utils_label(commands, &vk::DebugUtilsLabelEXT::default().label_name(c"floor"));
                record(commands, round);
                utils.cmd_end_debug_utils_label(commands);
            })
        });
        for index in [0, 1, 2, 2] {
            self.gpu.submit(rounds[index], vk::Fence::null());
            self.gpu.device_wait_idle().unwrap();
        }
    }
}

/// Dynamic rendering that is suspended half way, inside an occlusion query.
unsafe fn tiles() {
    let scene = Scene::new(Samples::TYPE_1);
    let (gpu, pipeline) = (&scene.gpu, scene.pipeline(vk::RenderPass::null(), 0));
    let queries = gpu.own(gpu.create_query_pool(&vk::QueryPoolCreateInfo::default().query_count(1), None));
    let attached = [0, 1, 2].map(|index| {
        let own =
            vk::RenderingAttachmentInfo::default().image_view(scene.images[index].0.view).image_layout(LAYOUTS[index]);
        own.load_op(Load::CLEAR).clear_value(CLEARS[index]).store_op(scene.store(index))
    });
    let info = vk::RenderingInfo::default().render_area(Image::EXTENT.into()).layer_count(1);
    let info = info.color_attachments(&attached[..2]).depth_attachment(&attached[2]);
    scene.rounds(|commands, round| {
        let barriers = [0, 1, 2].map(|index| {
            let ((image, range), all) = (scene.images[index], vk::PipelineStageFlags2::ALL_COMMANDS);
            let own = vk::ImageMemoryBarrier2::default().image(image.handle).subresource_range(range);
            own.new_layout(LAYOUTS[index])
                .src_stage_mask(all)
                .dst_stage_mask(all)
                .dst_access_mask(vk::AccessFlags2::MEMORY_WRITE)
        });
        gpu.cmd_pipeline_barrier2(commands, &vk::DependencyInfo::default().image_memory_barriers(&barriers));
        gpu.cmd_reset_query_pool(commands, queries, 0, 1);
        scene.bind(commands, pipeline);
        gpu.cmd_begin_rendering(commands, &info.flags(vk::RenderingFlags::SUSPENDING));
        scene.draw(commands, round, 0..500);
        gpu.cmd_end_rendering(commands);
        gpu.cmd_begin_rendering(commands, &info.flags(vk::RenderingFlags::RESUMING));
        gpu.cmd_begin_query(commands, queries, 0, Default::default());
        scene.draw(commands, round, 500..1000);
        gpu.cmd_end_query(commands, queries, 0);
        gpu.cmd_end_rendering(commands);
    });
}

/// Ten secondary command buffers, five to a subpass.
unsafe fn tiles_in_secondaries() {
    let scene = Scene::new(Samples::TYPE_1);
    let (gpu, (begin, pipelines), contents) =
        (&scene.gpu, scene.pass(), vk::SubpassContents::SECONDARY_COMMAND_BUFFERS);
    scene.rounds(|commands, round| {
        let secondary = |index: u32| {
            let inherited =
                vk::CommandBufferInheritanceInfo::default().render_pass(begin.render_pass).subpass(index / 5);
            gpu.record_secondary(vk::CommandBufferUsageFlags::RENDER_PASS_CONTINUE, &inherited, |inner| {
                scene.bind(inner, pipelines[index as usize / 5]);
                scene.draw(inner, round, 100 * index..100 * index + 100);
            })
        };
        let secondaries: Vec<_> = (0..10).map(secondary).collect();
        gpu.cmd_begin_render_pass(commands, &begin, contents);
        gpu.cmd_execute_commands(commands, &secondaries[..5]);
        gpu.cmd_next_subpass(commands, contents);
        gpu.cmd_execute_commands(commands, &secondaries[5..]);
        gpu.cmd_end_render_pass(commands);
    });
}

/// Four samples that are never stored, and are resolved by a later subpass than most tiles are in.
unsafe fn tiles_multisampled() {
    let scene = Scene::new(Samples::TYPE_4);
    let (gpu, (begin, pipelines)) = (&scene.gpu, scene.pass());
    scene.rounds(|commands, round| {
        gpu.cmd_begin_render_pass(commands, &begin, vk::SubpassContents::INLINE);
        scene.bind(commands, pipelines[0]);
        scene.draw(commands, round, 0..900);
        gpu.cmd_next_subpass(commands, vk::SubpassContents::INLINE);
        gpu.cmd_bind_pipeline(commands, GRAPHICS, pipelines[1]);
        scene.draw(commands, round, 900..1000);
        gpu.cmd_end_render_pass(commands);
    });
}

/// Dispatch 617 has the groups 2 + 7, 1 + 1 and 1 + 6, and the salt 617, and mixes the words 0, 1, 2... into a part of
/// its own. Only a later frame shows those around it.
unsafe fn thousand_dispatches() {
    const PART: u32 = 3072;
    let gpu = Gpu::new();
    let (source, target) =
        (gpu.upload(&Vec::from_iter(0..1024)), gpu.buffer_in(gpu.host_memory_types()[0], (1000 * PART).into()));
    let kinds = [DescriptorType::STORAGE_BUFFER, DescriptorType::STORAGE_BUFFER_DYNAMIC];
    let bindings = [0, 1].map(|number| Kernel::binding(number, kinds[number as usize], 1));
    let kernel =
        Kernel::new(&gpu, &spirv!("mix.comp"), &vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings));
    let (set, parts) =
        (set_with(&gpu, kinds, Stage::COMPUTE).0, [source, target].map(|own| own.whole().range(PART.into())));
    let second = Kernel::write(set, &parts[1..]).dst_binding(1).descriptor_type(kinds[1]);
    gpu.update_descriptor_sets(&[Kernel::write(set, &parts[..1]), second], &[]);
    gpu.run(|commands| {
        for index in 0..1000 {
            gpu.cmd_bind_descriptor_sets(
                commands,
                vk::PipelineBindPoint::COMPUTE,
                kernel.layout,
                0,
                &[set],
                &[index * PART],
            );
            kernel.bind(&gpu, commands, vk::DescriptorSet::null(), false, index);
            gpu.cmd_dispatch(commands, 2 + index % 10, 1 + index / 10 % 10, 1 + index / 100);
        }
    });
    let image = Image::new(&gpu, &Image::info());
    gpu.run(|commands| {
        let region = Image::region(Image::EXTENT).map(|own| own.buffer_offset((610 * PART).into()));
        gpu.cmd_copy_buffer_to_image(commands, target.handle, image.handle, Layout::GENERAL, &region);
        barrier(&gpu, commands);
        image.render(&gpu, commands, Default::default(), || {});
    });
}
