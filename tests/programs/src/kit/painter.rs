//! A graphics pipeline that paints `gradient.frag` over an [`Image`]. Its create info is leaked, to be easy to vary.

use super::{Gpu, Image, SIDE, WORDS, leak};
use ash::vk::{self, GraphicsPipelineLibraryFlagsEXT as Subset, ShaderStageFlags as Stage};

const BLUE: u32 = 77;

pub fn dynamic(states: &[vk::DynamicState]) -> *const vk::PipelineDynamicStateCreateInfo<'static> {
    leak(vk::PipelineDynamicStateCreateInfo::default().dynamic_states(states.to_vec().leak()))
}

#[derive(Clone, Copy)]
pub struct Painter(pub vk::Pipeline);

impl Painter {
    pub const SUBSETS: [Subset; 4] = [
        Subset::VERTEX_INPUT_INTERFACE,
        Subset::PRE_RASTERIZATION_SHADERS,
        Subset::FRAGMENT_SHADER,
        Subset::FRAGMENT_OUTPUT_INTERFACE,
    ];

    pub fn rasterization() -> vk::PipelineRasterizationStateCreateInfo<'static> {
        vk::PipelineRasterizationStateCreateInfo::default().line_width(1.0)
    }

    pub unsafe fn info(gpu: &Gpu) -> vk::GraphicsPipelineCreateInfo<'static> {
        let constant = leak([vk::SpecializationMapEntry { constant_id: 0, offset: 0, size: 4 }]);
        let blue = leak(vk::SpecializationInfo::default().map_entries(constant).data(leak(BLUE.to_le_bytes())));
        let stage = |stage, code: &[u32]| {
            vk::PipelineShaderStageCreateInfo::default().stage(stage).module(gpu.shader(code)).name(c"main")
        };
        let fragment = stage(Stage::FRAGMENT, &spirv!("gradient.frag")).specialization_info(blue);
        let viewport = leak([vk::Viewport::default().width(SIDE as f32).height(SIDE as f32)]);
        let viewports = vk::PipelineViewportStateCreateInfo::default().viewports(viewport);
        let blend =
            leak([vk::PipelineColorBlendAttachmentState::default().color_write_mask(vk::ColorComponentFlags::RGBA)]);
        let triangles =
            vk::PipelineInputAssemblyStateCreateInfo::default().topology(vk::PrimitiveTopology::TRIANGLE_LIST);
        let samples =
            vk::PipelineMultisampleStateCreateInfo::default().rasterization_samples(vk::SampleCountFlags::TYPE_1);
        vk::GraphicsPipelineCreateInfo::default()
            .stages(leak([stage(Stage::VERTEX, &spirv!("cover.vert")), fragment]))
            .vertex_input_state(leak(Default::default()))
            .input_assembly_state(leak(triangles))
            .viewport_state(leak(viewports.scissors(leak([Image::EXTENT.into()]))))
            .rasterization_state(leak(Self::rasterization()))
            .multisample_state(leak(samples))
            .color_blend_state(leak(vk::PipelineColorBlendStateCreateInfo::default().attachments(blend)))
            .layout(gpu.own(gpu.create_pipeline_layout(&Default::default(), None)))
            .push_next(leak(vk::PipelineRenderingCreateInfo::default().color_attachment_formats(&[Image::FORMAT])))
    }

    /// One subset of `whole` as a library, with `unused` in the pointers that belong to the others.
    pub unsafe fn library(
        whole: vk::GraphicsPipelineCreateInfo<'static>,
        subset: Subset,
        unused: *const u8,
    ) -> vk::GraphicsPipelineCreateInfo<'static> {
        let [input, vertex, fragment, output] = Self::SUBSETS.map(|one| one == subset);
        fn keep<T>(is_used: bool, own: *const T, unused: *const u8) -> *const T {
            if is_used { own } else { unused.cast() }
        }
        let info = vk::GraphicsPipelineCreateInfo {
            flags: vk::PipelineCreateFlags::LIBRARY_KHR,
            stage_count: (vertex || fragment || !unused.is_null()).into(),
            p_stages: keep(vertex || fragment, whole.p_stages.add(fragment.into()), unused),
            p_vertex_input_state: keep(input, whole.p_vertex_input_state, unused),
            p_input_assembly_state: keep(input, whole.p_input_assembly_state, unused),
            p_tessellation_state: unused.cast(),
            p_viewport_state: keep(vertex, whole.p_viewport_state, unused),
            p_rasterization_state: keep(vertex, whole.p_rasterization_state, unused),
            p_multisample_state: keep(fragment || output, whole.p_multisample_state, unused),
            p_depth_stencil_state: keep(fragment, leak(Default::default()), unused),
            p_color_blend_state: keep(output, whole.p_color_blend_state, unused),
            ..whole
        };
        info.push_next(leak(vk::GraphicsPipelineLibraryCreateInfoEXT::default().flags(subset)))
    }

    pub unsafe fn new(gpu: &Gpu, info: vk::GraphicsPipelineCreateInfo) -> Self {
        Self(gpu.own(Ok(gpu.create_graphics_pipelines(vk::PipelineCache::null(), &[info], None).unwrap()[0])))
    }

    pub unsafe fn draw(self, gpu: &Gpu, commands: vk::CommandBuffer) {
        gpu.cmd_bind_pipeline(commands, vk::PipelineBindPoint::GRAPHICS, self.0);
        gpu.cmd_draw(commands, 3, 1, 0, 0);
    }

    /// Draws after `set_state`, and expects the gradient.
    pub unsafe fn check(self, gpu: &Gpu, set_state: impl FnOnce(vk::CommandBuffer)) {
        Self::check_pass(gpu, Default::default(), |commands| {
            set_state(commands);
            self.draw(gpu, commands);
        });
    }

    /// Expects the gradient from a render pass with these contents.
    pub unsafe fn check_pass(gpu: &Gpu, flags: vk::RenderingFlags, contents: impl FnOnce(vk::CommandBuffer)) {
        let (image, result) = (Image::new(gpu, &Image::info()), gpu.local());
        gpu.run(|commands| {
            image.render(gpu, commands, flags, || contents(commands));
            image.copy_to(gpu, commands, result);
        });
        let pixel = |index: u32| (index % SIDE) | (index / SIDE) << 8 | BLUE << 16 | 0xff << 24;
        gpu.expect(result, &(0..WORDS as u32).map(pixel).collect::<Vec<_>>());
    }
}
