//! The pipelines and other objects for contents that no copy can reach.

use super::generated::shaders::COVER;
use crate::Gpu;
use ash::prelude::VkResult;
use ash::vk::{self, DescriptorType as Kind, ImageAspectFlags as Aspect, ShaderStageFlags as Stages};
use std::collections::HashMap;
use std::sync::Arc;

pub const STAGES: Stages = Stages::from_raw(Stages::COMPUTE.as_raw() | Stages::FRAGMENT.as_raw());
pub const PUSHED_WORDS: usize = 6;

/// What a pipeline draws to. With no aspect, it draws to nothing.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Target {
    pub format: vk::Format,
    pub samples: u32,
    pub aspect: Aspect,
}

type Destroy = Box<dyn FnOnce(&ash::Device)>;

pub struct Kit {
    gpu: Arc<Gpu>,
    layouts: Option<(vk::DescriptorSetLayout, vk::PipelineLayout)>,
    /// By the address of the shader's code.
    computing: HashMap<*const u32, vk::Pipeline>,
    drawing: HashMap<Target, (vk::RenderPass, vk::Pipeline)>,
    /// What ends with the kit, and what ends with the next submit.
    lasting: Vec<Destroy>,
    passing: Vec<Destroy>,
}

/// Makes an object, and adds its end to a list.
macro_rules! make {
    ($kit:ident.$list:ident, $create:ident, $destroy:ident, $info:expr) => {{
        let made = $kit.gpu.device.$create(&$info, None)?;
        $kit.$list.push(Box::new(move |device| device.$destroy(made, None)));
        made
    }};
}

impl Kit {
    pub fn new(gpu: &Arc<Gpu>) -> Self {
        let (computing, drawing, lasting, passing) = Default::default();
        Self { gpu: gpu.clone(), layouts: None, computing, drawing, lasting, passing }
    }

    /// For once the work is done.
    pub fn clear(&mut self) {
        self.passing.drain(..).rev().for_each(|destroy| destroy(&self.gpu.device));
    }

    pub fn layouts(&mut self) -> VkResult<(vk::DescriptorSetLayout, vk::PipelineLayout)> {
        if let Some(layouts) = self.layouts {
            return Ok(layouts);
        }
        let binding = vk::DescriptorSetLayoutBinding::default().descriptor_count(1).stage_flags(STAGES);
        let bindings =
            [binding.descriptor_type(Kind::STORAGE_BUFFER), binding.binding(1).descriptor_type(Kind::SAMPLED_IMAGE)];
        let pushed = [vk::PushConstantRange { stage_flags: STAGES, offset: 0, size: 4 * PUSHED_WORDS as u32 }];
        // SAFETY: the device is alive, and the infos are whole.
        unsafe {
            let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            let sets = [make!(self.lasting, create_descriptor_set_layout, destroy_descriptor_set_layout, info)];
            let info = vk::PipelineLayoutCreateInfo::default().set_layouts(&sets).push_constant_ranges(&pushed);
            let layout = make!(self.lasting, create_pipeline_layout, destroy_pipeline_layout, info);
            Ok(*self.layouts.insert((sets[0], layout)))
        }
    }

    fn stage(&mut self, stage: Stages, code: &[u32]) -> VkResult<vk::PipelineShaderStageCreateInfo<'static>> {
        let info = vk::ShaderModuleCreateInfo::default().code(code);
        // SAFETY: the code is the tool's own.
        let module = unsafe { make!(self.passing, create_shader_module, destroy_shader_module, info) };
        Ok(vk::PipelineShaderStageCreateInfo::default().stage(stage).module(module).name(c"main"))
    }

    fn keep(&mut self, made: Result<Vec<vk::Pipeline>, (Vec<vk::Pipeline>, vk::Result)>) -> VkResult<vk::Pipeline> {
        let pipeline = made.map_err(|failure| failure.1)?[0];
        // SAFETY: the pipeline is the kit's own.
        self.lasting.push(Box::new(move |device| unsafe { device.destroy_pipeline(pipeline, None) }));
        Ok(pipeline)
    }

    pub fn computing(&mut self, code: &'static [u32]) -> VkResult<vk::Pipeline> {
        if let Some(&pipeline) = self.computing.get(&code.as_ptr()) {
            return Ok(pipeline);
        }
        let info = vk::ComputePipelineCreateInfo::default()
            .stage(self.stage(Stages::COMPUTE, code)?)
            .layout(self.layouts()?.1);
        // SAFETY: the info is whole.
        let pipeline =
            self.keep(unsafe { self.gpu.device.create_compute_pipelines(Default::default(), &[info], None) })?;
        self.computing.insert(code.as_ptr(), pipeline);
        Ok(pipeline)
    }

    fn pass(&mut self, Target { format, samples, aspect }: Target) -> VkResult<vk::RenderPass> {
        let (general, load) = (vk::ImageLayout::GENERAL, vk::AttachmentLoadOp::LOAD);
        let attachment =
            vk::AttachmentDescription::default().format(format).samples(vk::SampleCountFlags::from_raw(samples));
        let attachments =
            [attachment.load_op(load).stencil_load_op(load).initial_layout(general).final_layout(general)];
        let (used, subpass) =
            ([vk::AttachmentReference { attachment: 0, layout: general }], vk::SubpassDescription::default());
        let subpasses = [match aspect {
            Aspect::NONE => subpass,
            Aspect::COLOR => subpass.color_attachments(&used),
            _ => subpass.depth_stencil_attachment(&used[0]),
        }];
        let info = vk::RenderPassCreateInfo::default().subpasses(&subpasses);
        let info = info.attachments(&attachments[..usize::from(!aspect.is_empty())]);
        // SAFETY: the info is whole.
        Ok(unsafe { make!(self.lasting, create_render_pass, destroy_render_pass, info) })
    }

    /// A pipeline that covers its scissor rectangle, and writes only the target's aspect.
    pub fn drawing(&mut self, target: Target, fragment: Option<&[u32]>) -> VkResult<(vk::RenderPass, vk::Pipeline)> {
        use vk::DynamicState as Dynamic;
        if let Some(&made) = self.drawing.get(&target) {
            return Ok(made);
        }
        let mut stages = vec![self.stage(Stages::VERTEX, COVER)?];
        stages.extend(fragment.map(|code| self.stage(Stages::FRAGMENT, code)).transpose()?);
        let (always, pass) = (vk::CompareOp::ALWAYS, self.pass(target)?);
        let replace = vk::StencilOpState::default().pass_op(vk::StencilOp::REPLACE).compare_op(always);
        let depth = vk::PipelineDepthStencilStateCreateInfo::default()
            .depth_test_enable(target.aspect == Aspect::DEPTH)
            .depth_write_enable(target.aspect == Aspect::DEPTH)
            .depth_compare_op(always)
            .stencil_test_enable(target.aspect == Aspect::STENCIL)
            .front(replace)
            .back(replace);
        let colors = [vk::PipelineColorBlendAttachmentState::default().color_write_mask(vk::ColorComponentFlags::RGBA)];
        let blend = vk::PipelineColorBlendStateCreateInfo::default().attachments(&colors);
        let dynamic = [Dynamic::VIEWPORT, Dynamic::SCISSOR, Dynamic::STENCIL_WRITE_MASK, Dynamic::STENCIL_REFERENCE];
        let dynamic = vk::PipelineDynamicStateCreateInfo::default().dynamic_states(&dynamic);
        let samples = vk::SampleCountFlags::from_raw(target.samples.max(1));
        let multisample = vk::PipelineMultisampleStateCreateInfo::default().rasterization_samples(samples);
        let assembly =
            vk::PipelineInputAssemblyStateCreateInfo::default().topology(vk::PrimitiveTopology::TRIANGLE_LIST);
        let viewport = vk::PipelineViewportStateCreateInfo::default().viewport_count(1).scissor_count(1);
        let (input, raster) = (Default::default(), vk::PipelineRasterizationStateCreateInfo::default().line_width(1.0));
        let mut info = vk::GraphicsPipelineCreateInfo::default()
            .stages(&stages)
            .vertex_input_state(&input)
            .input_assembly_state(&assembly)
            .viewport_state(&viewport)
            .rasterization_state(&raster)
            .multisample_state(&multisample)
            .depth_stencil_state(&depth)
            .dynamic_state(&dynamic)
            .layout(self.layouts()?.1)
            .render_pass(pass);
        if target.aspect == Aspect::COLOR {
            info = info.color_blend_state(&blend);
        }
        // SAFETY: the info is whole.
        let pipeline =
            self.keep(unsafe { self.gpu.device.create_graphics_pipelines(Default::default(), &[info], None) })?;
        self.drawing.insert(target, (pass, pipeline));
        Ok((pass, pipeline))
    }

    /// # Safety
    /// The image is alive, and has this part.
    pub unsafe fn view(&mut self, info: vk::ImageViewCreateInfo) -> VkResult<vk::ImageView> {
        // SAFETY: the caller's promise.
        Ok(unsafe { make!(self.passing, create_image_view, destroy_image_view, info) })
    }

    /// # Safety
    /// The views suit the pass, and have this size.
    pub unsafe fn framebuffer(
        &mut self,
        pass: vk::RenderPass,
        views: &[vk::ImageView],
        size: vk::Extent2D,
    ) -> VkResult<vk::Framebuffer> {
        let info = vk::FramebufferCreateInfo::default().render_pass(pass).attachments(views);
        let info = info.width(size.width).height(size.height).layers(1);
        // SAFETY: the caller's promise.
        Ok(unsafe { make!(self.passing, create_framebuffer, destroy_framebuffer, info) })
    }

    /// # Safety
    /// The buffer and the view are alive, and shaders can use them.
    pub unsafe fn set(&mut self, buffer: vk::Buffer, view: Option<vk::ImageView>) -> VkResult<vk::DescriptorSet> {
        let sizes =
            [Kind::STORAGE_BUFFER, Kind::SAMPLED_IMAGE].map(|ty| vk::DescriptorPoolSize { ty, descriptor_count: 1 });
        let (info, layouts) =
            (vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes), [self.layouts()?.0]);
        let buffers = [vk::DescriptorBufferInfo { buffer, offset: 0, range: vk::WHOLE_SIZE }];
        let image = vk::DescriptorImageInfo::default().image_layout(vk::ImageLayout::GENERAL);
        let images = [image.image_view(view.unwrap_or_default())];
        // SAFETY: the caller's promise.
        unsafe {
            let pool = make!(self.passing, create_descriptor_pool, destroy_descriptor_pool, info);
            let one = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&layouts);
            let write = vk::WriteDescriptorSet::default().dst_set(self.gpu.device.allocate_descriptor_sets(&one)?[0]);
            let writes = [
                write.descriptor_type(Kind::STORAGE_BUFFER).buffer_info(&buffers),
                write.dst_binding(1).descriptor_type(Kind::SAMPLED_IMAGE).image_info(&images),
            ];
            self.gpu.device.update_descriptor_sets(&writes[..1 + usize::from(view.is_some())], &[]);
            Ok(write.dst_set)
        }
    }
}

impl Drop for Kit {
    fn drop(&mut self) {
        self.clear();
        self.lasting.drain(..).rev().for_each(|destroy| destroy(&self.gpu.device));
    }
}

/// Begins a pass over `area`, with the pipeline bound and the viewport over all of a framebuffer of this size.
///
/// # Safety
/// `commands` is recording, and the objects are from one kit and suit each other.
pub unsafe fn begin_drawing(
    device: &ash::Device,
    commands: vk::CommandBuffer,
    (pass, pipeline): (vk::RenderPass, vk::Pipeline),
    (framebuffer, size): (vk::Framebuffer, vk::Extent2D),
    area: vk::Rect2D,
) {
    let begin = vk::RenderPassBeginInfo::default().render_pass(pass).framebuffer(framebuffer).render_area(area);
    let viewport = vk::Viewport::default().width(size.width as f32).height(size.height as f32).max_depth(1.0);
    // SAFETY: the caller's promise.
    unsafe {
        device.cmd_begin_render_pass(commands, &begin, vk::SubpassContents::INLINE);
        device.cmd_bind_pipeline(commands, vk::PipelineBindPoint::GRAPHICS, pipeline);
        device.cmd_set_viewport(commands, 0, &[viewport]);
        device.cmd_set_scissor(commands, 0, &[area]);
    }
}
