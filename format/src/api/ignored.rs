//! When the specification makes a pointer valid, for the cases that one sibling's value does not settle.
//!
//! Each rule is `unsafe` for one reason: it may be asked only about the member that the tables name it for.

use super::{Site, args, chain, find_in_chain, slice};
use ash::vk::{self, DynamicState as Dynamic, GraphicsPipelineLibraryFlagsEXT as Subset, Handle};

const SHADER_SUBSETS: Subset =
    Subset::from_raw(Subset::PRE_RASTERIZATION_SHADERS.as_raw() | Subset::FRAGMENT_SHADER.as_raw());

/// A graphics pipeline being created. Its methods read only what the specification makes valid.
#[derive(Clone, Copy)]
struct Pipeline<'a>(&'a vk::GraphicsPipelineCreateInfo<'a>);

impl<'a> Pipeline<'a> {
    fn chained<T: vk::TaggedStructure>(self) -> Option<&'a T> {
        // SAFETY: a site's chains are valid.
        unsafe { find_in_chain(self.0.p_next) }
    }

    /// Whether this create info defines any of these parts of the pipeline.
    fn has(self, subsets: Subset) -> bool {
        if let Some(library) = self.chained::<vk::GraphicsPipelineLibraryCreateInfoEXT>() {
            return library.flags.intersects(subsets);
        }
        let is_library = match self.chained::<vk::PipelineCreateFlags2CreateInfoKHR>() {
            Some(flags) => flags.flags.contains(vk::PipelineCreateFlags2KHR::LIBRARY),
            None => self.0.flags.contains(vk::PipelineCreateFlags::LIBRARY_KHR),
        };
        !is_library && self.chained::<vk::PipelineLibraryCreateInfoKHR>().is_none_or(|links| links.library_count == 0)
    }

    fn is_dynamic(self, state: Dynamic) -> bool {
        // SAFETY: pDynamicState is valid whenever it is not null.
        unsafe {
            (self.0.p_dynamic_state.as_ref())
                .is_some_and(|dynamic| slice(dynamic.p_dynamic_states, dynamic.dynamic_state_count).contains(&state))
        }
    }

    fn has_stage(self, stages: vk::ShaderStageFlags) -> bool {
        // SAFETY: pStages is valid in a pipeline with shaders.
        self.has(SHADER_SUBSETS) && any_stage(unsafe { slice(self.0.p_stages, self.0.stage_count) }, stages)
    }

    fn takes_vertices(self) -> bool {
        self.has(Subset::VERTEX_INPUT_INTERFACE) && !self.has_stage(vk::ShaderStageFlags::MESH_EXT)
    }

    /// Whether it defines one of these parts, and rasterization is not off for good.
    fn rasterizes_with(self, subsets: Subset) -> bool {
        let discards = self.has(Subset::PRE_RASTERIZATION_SHADERS)
            && !self.is_dynamic(Dynamic::RASTERIZER_DISCARD_ENABLE)
            // SAFETY: pRasterizationState is null or valid in a pipeline with pre-rasterization state.
            && unsafe { self.0.p_rasterization_state.as_ref() }.is_some_and(|state| state.rasterizer_discard_enable != 0);
        self.has(subsets) && !discards
    }
}

fn any_stage(stages: &[vk::PipelineShaderStageCreateInfo], wanted: vk::ShaderStageFlags) -> bool {
    stages.iter().any(|stage| stage.stage.intersects(wanted))
}

/// Asks the pipeline that encloses the site. Outside a pipeline, nothing is ignored.
fn pipeline(site: &Site, ask: impl FnOnce(Pipeline) -> bool) -> bool {
    site.within().is_none_or(|info| ask(Pipeline(info)))
}

fn is_static(site: &Site, states: &[Dynamic]) -> bool {
    pipeline(site, |pipeline| !states.iter().any(|&state| pipeline.is_dynamic(state)))
}

pub unsafe fn stages(site: &Site) -> bool {
    pipeline(site, |pipeline| pipeline.has(SHADER_SUBSETS))
}

pub unsafe fn vertex_input(site: &Site) -> bool {
    pipeline(site, |pipeline| pipeline.takes_vertices() && !pipeline.is_dynamic(Dynamic::VERTEX_INPUT_EXT))
}

pub unsafe fn input_assembly(site: &Site) -> bool {
    pipeline(site, |pipeline| pipeline.takes_vertices())
}

pub unsafe fn tessellation(site: &Site) -> bool {
    pipeline(site, |pipeline| {
        pipeline.has(Subset::PRE_RASTERIZATION_SHADERS)
            && pipeline.has_stage(vk::ShaderStageFlags::TESSELLATION_CONTROL)
    })
}

pub unsafe fn rasterization(site: &Site) -> bool {
    pipeline(site, |pipeline| pipeline.has(Subset::PRE_RASTERIZATION_SHADERS))
}

pub unsafe fn viewport_state(site: &Site) -> bool {
    pipeline(site, |pipeline| pipeline.rasterizes_with(Subset::PRE_RASTERIZATION_SHADERS))
}

pub unsafe fn multisample(site: &Site) -> bool {
    pipeline(site, |pipeline| pipeline.rasterizes_with(Subset::FRAGMENT_SHADER | Subset::FRAGMENT_OUTPUT_INTERFACE))
}

pub unsafe fn depth_stencil(site: &Site) -> bool {
    pipeline(site, |pipeline| {
        if !pipeline.rasterizes_with(Subset::FRAGMENT_SHADER) {
            return false;
        }
        if !pipeline.0.render_pass.is_null() {
            return site.facts.subpass(pipeline.0.render_pass, pipeline.0.subpass).depth_stencil;
        }
        // Without the output interface the formats are unknown, so the state must be there.
        !pipeline.has(Subset::FRAGMENT_OUTPUT_INTERFACE)
            || pipeline.chained::<vk::PipelineRenderingCreateInfo>().is_some_and(|rendering| {
                [rendering.depth_attachment_format, rendering.stencil_attachment_format] != [vk::Format::UNDEFINED; 2]
            })
    })
}

pub unsafe fn color_blend(site: &Site) -> bool {
    pipeline(site, |pipeline| {
        if !pipeline.rasterizes_with(Subset::FRAGMENT_OUTPUT_INTERFACE) {
            return false;
        }
        if !pipeline.0.render_pass.is_null() {
            return site.facts.subpass(pipeline.0.render_pass, pipeline.0.subpass).color;
        }
        pipeline.chained::<vk::PipelineRenderingCreateInfo>().is_some_and(|rendering| {
            // SAFETY: the formats are valid with an output interface and no render pass.
            let formats = unsafe { slice(rendering.p_color_attachment_formats, rendering.color_attachment_count) };
            formats.iter().any(|&format| format != vk::Format::UNDEFINED)
        })
    })
}

pub unsafe fn blend_attachments(site: &Site) -> bool {
    pipeline(site, |pipeline| {
        let all_dynamic =
            [Dynamic::COLOR_BLEND_ENABLE_EXT, Dynamic::COLOR_BLEND_EQUATION_EXT, Dynamic::COLOR_WRITE_MASK_EXT]
                .into_iter()
                .all(|state| pipeline.is_dynamic(state));
        !all_dynamic || (site.facts.advanced_blend && !pipeline.is_dynamic(Dynamic::COLOR_BLEND_ADVANCED_EXT))
    })
}

pub unsafe fn viewports(site: &Site) -> bool {
    is_static(site, &[Dynamic::VIEWPORT, Dynamic::VIEWPORT_WITH_COUNT])
}

pub unsafe fn scissors(site: &Site) -> bool {
    is_static(site, &[Dynamic::SCISSOR, Dynamic::SCISSOR_WITH_COUNT])
}

pub unsafe fn sample_mask(site: &Site) -> bool {
    is_static(site, &[Dynamic::SAMPLE_MASK_EXT])
}

pub unsafe fn viewport_w_scalings(site: &Site) -> bool {
    is_static(site, &[Dynamic::VIEWPORT_W_SCALING_NV])
}

pub unsafe fn discard_rectangles(site: &Site) -> bool {
    is_static(site, &[Dynamic::DISCARD_RECTANGLE_EXT])
}

pub unsafe fn exclusive_scissors(site: &Site) -> bool {
    is_static(site, &[Dynamic::EXCLUSIVE_SCISSOR_NV])
}

pub unsafe fn shading_rate_palettes(site: &Site) -> bool {
    is_static(site, &[Dynamic::VIEWPORT_SHADING_RATE_PALETTE_NV])
}

pub unsafe fn coverage_modulation_table(site: &Site) -> bool {
    // SAFETY: this rule belongs to that struct.
    let state = unsafe { site.this::<vk::PipelineCoverageModulationStateCreateInfoNV>() };
    (state.coverage_modulation_table_enable != 0 || !is_static(site, &[Dynamic::COVERAGE_MODULATION_TABLE_ENABLE_NV]))
        && is_static(site, &[Dynamic::COVERAGE_MODULATION_TABLE_NV])
}

/// For structs that describe dynamic rendering, which a render pass object overrides.
pub unsafe fn dynamic_rendering(site: &Site) -> bool {
    match (site.within::<vk::CommandBufferInheritanceInfo>(), site.within::<vk::CommandBufferBeginInfo>()) {
        (Some(inherited), Some(begin)) => {
            begin.flags.contains(vk::CommandBufferUsageFlags::RENDER_PASS_CONTINUE) && inherited.render_pass.is_null()
        }
        _ => pipeline(site, |pipeline| pipeline.0.render_pass.is_null()),
    }
}

pub unsafe fn dynamic_rendering_outputs(site: &Site) -> bool {
    // SAFETY: that rule assumes nothing of the struct at hand.
    let dynamic = unsafe { dynamic_rendering(site) };
    dynamic && pipeline(site, |pipeline| pipeline.has(Subset::FRAGMENT_OUTPUT_INTERFACE))
}

/// In a shader object the struct only says how a fragment density map is read.
pub unsafe fn custom_resolve_formats(site: &Site) -> bool {
    // SAFETY: that rule assumes nothing of the struct at hand.
    site.within::<vk::ShaderCreateInfoEXT>().is_none() && unsafe { dynamic_rendering_outputs(site) }
}

/// For what describes a stage's code, which a pipeline's binaries override.
pub unsafe fn without_binaries(site: &Site) -> bool {
    /// `VkPipelineBinaryInfoKHR`, whose count follows its pNext.
    const BINARIES: vk::StructureType = vk::StructureType::from_raw(1_000_483_002);
    let Some(outermost) = std::iter::successors(site.trail, |step| step.outer).last() else { return true };
    // SAFETY: a struct on the trail starts a valid chain, and an sType says what a struct is.
    unsafe {
        !chain(outermost.at.cast())
            .any(|node| node.s_type == BINARIES && std::ptr::from_ref(node).add(1).cast::<u32>().read() != 0)
    }
}

fn group_has_stage(site: &Site, stages: vk::ShaderStageFlags) -> bool {
    site.within::<vk::GraphicsShaderGroupCreateInfoNV>()
        // SAFETY: a group's stages are always valid.
        .is_some_and(|group| any_stage(unsafe { slice(group.p_stages, group.stage_count) }, stages))
}

pub unsafe fn group_vertex_input(site: &Site) -> bool {
    !group_has_stage(site, vk::ShaderStageFlags::MESH_EXT) && is_static(site, &[Dynamic::VERTEX_INPUT_EXT])
}

pub unsafe fn group_tessellation(site: &Site) -> bool {
    group_has_stage(site, vk::ShaderStageFlags::TESSELLATION_CONTROL)
}

pub unsafe fn framebuffer_has_images(site: &Site) -> bool {
    // SAFETY: this rule belongs to that struct.
    !unsafe { site.this::<vk::FramebufferCreateInfo>() }.flags.contains(vk::FramebufferCreateFlags::IMAGELESS)
}

pub unsafe fn command_buffer_is_secondary(site: &Site) -> bool {
    site.args::<args::vkBeginCommandBuffer>().is_some_and(|call| site.facts.is_secondary(call.commandBuffer))
}

pub unsafe fn setting_is_numeric(site: &Site) -> bool {
    // SAFETY: this rule belongs to that struct.
    unsafe { site.this::<vk::LayerSettingEXT>() }.ty != vk::LayerSettingTypeEXT::STRING
}
