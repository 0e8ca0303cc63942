//! Junk in every pointer and handle that the specification says is ignored. Pointers are to an unreadable page.
//!
//! Only the first program is for a real driver, since those read some of the rest.

#![allow(clippy::field_reassign_with_default)]

use crate::kit::*;
use ash::vk::{self, DescriptorType as Kind, DynamicState as Dynamic, ShaderStageFlags as Stage};
use std::ptr::null;
use vktape_format::api::abi::Ptr;
use vktape_format::api::{Name, STRUCTS};

programs![
    ignored_on_a_real_driver,
    ignored_in_descriptors,
    ignored_in_resources,
    ignored_in_pipelines,
    ignored_dynamic_state,
    ignored_in_commands,
    ignored_in_queries,
];

/// `value` with these members unreadable.
macro_rules! spoil {
    ($value:expr $(, $member:ident)*) => {{
        let mut value = $value;
        $(value.$member = unreadable::<u8>() as _;)*
        value
    }};
}

unsafe fn ignored_on_a_real_driver() {
    let gpu = Gpu::new();
    gpu.own(gpu.create_buffer(
        &spoil!(vk::BufferCreateInfo { queue_family_index_count: !0, ..Buffer::info(64) }, p_queue_family_indices),
        None,
    ));
    let bindings = Kernel::mix_bindings().map(|binding| spoil!(binding, p_immutable_samplers));
    let kernel =
        Kernel::new(&gpu, &spirv!("mix.comp"), &vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings));
    let (set, target) = (kernel.set(&gpu), gpu.local());
    let buffers = [gpu.upload(&noise(1)).whole(), target.whole()];
    gpu.update_descriptor_sets(&[spoil!(Kernel::write(set, &buffers), p_image_info, p_texel_buffer_view)], &[]);
    let commands = gpu.command_buffer(vk::CommandBufferLevel::PRIMARY).1;
    gpu.begin_command_buffer(commands, &spoil!(vk::CommandBufferBeginInfo::default(), p_inheritance_info)).unwrap();
    kernel.dispatch(&gpu, commands, set, 5);
    gpu.end_command_buffer(commands).unwrap();
    gpu.submit(commands, vk::Fence::null());
    gpu.expect(target, &mixed(&noise(1), 5));

    let mut info = spoil!(Painter::info(&gpu), p_tessellation_state, p_depth_stencil_state);
    info.p_viewport_state = leak(spoil!(*info.p_viewport_state, p_scissors));
    info.p_dynamic_state = dynamic(&[Dynamic::SCISSOR]);
    Painter::new(&gpu, info).check(&gpu, |commands| gpu.cmd_set_scissor(commands, 0, &[Image::EXTENT.into()]));
}

unsafe fn ignored_in_descriptors() {
    let gpu = Gpu::new();
    let (kernel, buffer, image) = (Kernel::mix(&gpu), gpu.local(), Image::new(&gpu, &Image::info()));
    let samplers = [gpu.own(gpu.create_sampler(&Default::default(), None))];
    let bindings = [
        Kernel::binding(0, Kind::COMBINED_IMAGE_SAMPLER, 1).immutable_samplers(&samplers),
        spoil!(Kernel::binding(1, Kind::SAMPLED_IMAGE, 3), p_immutable_samplers),
    ];
    let layout = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
    let set = Kernel { set_layout: gpu.own(gpu.create_descriptor_set_layout(&layout, None)), ..kernel }.set(&gpu);
    let write = |kind| {
        let write = vk::WriteDescriptorSet::default().dst_set(set).descriptor_type(kind).descriptor_count(1);
        spoil!(write, p_image_info, p_buffer_info, p_texel_buffer_view)
    };
    let no_sampler = [vk::DescriptorImageInfo::default().sampler(junk()).image_view(image.view)];
    let no_view = [vk::DescriptorImageInfo::default().sampler(samplers[0]).image_view(junk())];
    let (buffers, views, structures) =
        ([buffer.whole()], [vk::BufferView::null()], [vk::AccelerationStructureKHR::null()]);
    let mut block = vk::WriteDescriptorSetInlineUniformBlock::default().data(&[1, 2, 3, 4]);
    let mut structures = vk::WriteDescriptorSetAccelerationStructureKHR::default().acceleration_structures(&structures);
    const TENSOR_ARM: Kind = Kind::from_raw(1_000_460_000);
    let writes = [
        write(Kind::COMBINED_IMAGE_SAMPLER).image_info(&no_sampler),
        write(Kind::SAMPLED_IMAGE).image_info(&no_sampler),
        write(Kind::SAMPLER).image_info(&no_view),
        write(Kind::UNIFORM_BUFFER_DYNAMIC).buffer_info(&buffers),
        write(Kind::STORAGE_TEXEL_BUFFER).texel_buffer_view(&views),
        write(Kind::INLINE_UNIFORM_BLOCK).descriptor_count(4).push_next(&mut block),
        write(Kind::ACCELERATION_STRUCTURE_KHR).push_next(&mut structures),
        write(TENSOR_ARM),
    ];
    gpu.update_descriptor_sets(&writes, &[]);

    let entries =
        [vk::DescriptorUpdateTemplateEntry::default().descriptor_count(1).descriptor_type(Kind::SAMPLED_IMAGE)];
    let info = vk::DescriptorUpdateTemplateCreateInfo::default().descriptor_update_entries(&entries);
    let pushed =
        info.template_type(vk::DescriptorUpdateTemplateType::PUSH_DESCRIPTORS_KHR).pipeline_layout(kernel.layout);
    gpu.own(gpu.create_descriptor_update_template(&pushed.descriptor_set_layout(junk()), None));
    let plain = info.descriptor_set_layout(kernel.set_layout).pipeline_layout(junk());
    let template = gpu.own(gpu.create_descriptor_update_template(&plain, None));
    gpu.update_descriptor_set_with_template(set, template, no_sampler.as_ptr().cast());
}

/// A render pass with one subpass, which has no attachments.
unsafe fn empty_render_pass(gpu: &Gpu) -> vk::RenderPass {
    gpu.own(gpu.create_render_pass(&vk::RenderPassCreateInfo::default().subpasses(&[Default::default()]), None))
}

/// A zeroed struct that `ash` lacks, with some of its members set by name.
unsafe fn newer_struct(name: &str, members: &[(&str, u64)]) -> *mut vk::BaseOutStructure<'static> {
    let info = STRUCTS.iter().find(|info| info.name == name).unwrap();
    let (made, vktape_format::api::Kind::Typed(s_type, _)) = (pages(1), info.kind) else { panic!("it has no sType") };
    made.cast::<i32>().write(s_type);
    for (member, value) in members {
        let field = info.fields.iter().find(|field| field.name == *member).unwrap();
        made.add(field.offset.into()).copy_from(value.to_le_bytes().as_ptr(), if *value >> 32 == 0 { 4 } else { 8 });
    }
    made.cast()
}

unsafe fn ignored_in_resources() {
    let gpu = Gpu::new();
    let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
    #[allow(deprecated)]
    let info = spoil!(vk::DeviceCreateInfo { enabled_layer_count: 2, ..Default::default() }, pp_enabled_layer_names);
    let create_device: vk::PFN_vkCreateDevice = gpu.instance.fp_v1_0().create_device;
    let mut second = vk::Device::null();
    create_device(gpu.physical, &info.queue_create_infos(&queues), null(), &mut second).result().unwrap();
    ash::Device::load(gpu.instance.fp_v1_0(), second).destroy_device(None);

    let mut formats = spoil!(vk::ImageFormatListCreateInfo::default(), p_view_formats);
    let mut compression = spoil!(
        vk::ImageCompressionControlEXT { compression_control_plane_count: 1, ..Default::default() },
        p_fixed_rate_flags
    );
    let info = spoil!(vk::ImageCreateInfo { queue_family_index_count: 3, ..Image::info() }, p_queue_family_indices);
    gpu.own(gpu.create_image(&info.push_next(&mut formats).push_next(&mut compression), None));

    let members = [("queueFamilyIndexCount", 3), ("pQueueFamilyIndices", unreadable::<u8>() as u64)];
    let description = newer_struct("VkTensorDescriptionARM", &[]) as u64;
    let tensor = newer_struct("VkTensorCreateInfoARM", &[members[0], members[1], ("pDescription", description)]);

    let call = vktape_format::api::args::vkCreateTensorARM {
        device: vk::Handle::as_raw(gpu.handle()),
        pAllocator: Ptr::NULL,
        pCreateInfo: Ptr::to(tensor),
        pTensor: Ptr::to(leak(0u64)),
    };
    let function = gpu.instance.get_device_proc_addr(gpu.handle(), c"vkCreateTensorARM".as_ptr()).unwrap();
    (Name::find("vkCreateTensorARM").unwrap().command().call)(function as _, (&raw const call).cast());

    let framebuffer =
        vk::FramebufferCreateInfo::default().flags(vk::FramebufferCreateFlags::IMAGELESS).attachment_count(2);
    gpu.own(gpu.create_framebuffer(&spoil!(framebuffer.render_pass(empty_render_pass(&gpu)), p_attachments), None));
    gpu.own(gpu.create_pipeline_cache(&spoil!(vk::PipelineCacheCreateInfo::default(), p_initial_data), None));
    let caches = ash::ext::validation_cache::Device::new(&gpu.instance, &gpu);
    let info = spoil!(vk::ValidationCacheCreateInfoEXT::default(), p_initial_data);
    (caches.fp().create_validation_cache_ext)(gpu.handle(), &info, null(), leak(Default::default())).result().unwrap();

    let mut windows = spoil!(vk::ExportMemoryWin32HandleInfoKHR::default(), p_attributes, name);
    let info = vk::MemoryAllocateInfo::default().memory_type_index(gpu.host_memory_types()[0]).allocation_size(4096);
    let memory = gpu.own(gpu.allocate_memory(&info.push_next(&mut windows), None));
    let mut placed = spoil!(vk::MemoryMapPlacedInfoEXT::default(), p_placed_address);
    let info = vk::MemoryMapInfoKHR::default().memory(memory).size(vk::WHOLE_SIZE).push_next(&mut placed);
    let map = ash::khr::map_memory2::Device::new(&gpu.instance, &gpu).fp().map_memory2_khr;
    map(gpu.handle(), &info, leak(std::ptr::null_mut())).result().unwrap();
    let mut windows = spoil!(vk::ExportFenceWin32HandleInfoKHR::default(), p_attributes, name);
    gpu.own(gpu.create_fence(&vk::FenceCreateInfo::default().push_next(&mut windows), None));
    let mut windows = spoil!(vk::ExportSemaphoreWin32HandleInfoKHR::default(), p_attributes, name);
    gpu.own(gpu.create_semaphore(&vk::SemaphoreCreateInfo::default().push_next(&mut windows), None));
}

unsafe fn ignored_in_pipelines() {
    let gpu = Gpu::new();
    let whole = spoil!(Painter::info(&gpu).base_pipeline_handle(junk()), p_tessellation_state, p_depth_stencil_state);
    let create = |info| Painter::new(&gpu, info);
    let formats = || {
        spoil!(
            vk::PipelineRenderingCreateInfo { color_attachment_count: 2, ..Default::default() },
            p_color_attachment_formats
        )
    };
    let samples = || {
        spoil!(
            vk::AttachmentSampleCountInfoAMD { color_attachment_count: 2, ..Default::default() },
            p_color_attachment_samples
        )
    };
    let unchained = vk::GraphicsPipelineCreateInfo { p_next: null(), ..whole };

    let discarding = whole.rasterization_state(leak(Painter::rasterization().rasterizer_discard_enable(true)));
    create(spoil!(discarding, p_viewport_state, p_multisample_state, p_color_blend_state));
    let mesh = leak([(*whole.p_stages).stage(Stage::MESH_EXT)]);
    create(spoil!(whole.stages(mesh), p_vertex_input_state, p_input_assembly_state));
    // No attachments, first with dynamic rendering and then in a render pass, which overrides the chained structs.
    create(spoil!(unchained, p_color_blend_state));
    let custom_resolve = || {
        newer_struct(
            "VkCustomResolveCreateInfoEXT",
            &[("colorAttachmentCount", 2), ("pColorAttachmentFormats", unreadable::<u8>() as u64)],
        )
    };
    let in_pass = vk::GraphicsPipelineCreateInfo { p_next: custom_resolve().cast(), ..whole };
    let in_pass = in_pass.render_pass(empty_render_pass(&gpu)).push_next(leak(formats())).push_next(leak(samples()));
    create(spoil!(in_pass, p_color_blend_state));

    for subset in Painter::SUBSETS {
        let base = if subset == Painter::SUBSETS[3] { whole } else { unchained.push_next(leak(formats())) };
        let library = Painter::library(base, subset, unreadable());
        create(if subset == Painter::SUBSETS[0] { library.layout(junk()).render_pass(junk()) } else { library });
    }
    let group = vk::GraphicsShaderGroupCreateInfoNV::default().stages(mesh);
    let groups = leak([spoil!(group, p_vertex_input_state, p_tessellation_state)]);
    create(whole.push_next(leak(vk::GraphicsPipelineShaderGroupsCreateInfoNV::default().groups(groups))));

    // With binaries, a stage's code means nothing, in whatever form it comes.
    let binaries =
        newer_struct("VkPipelineBinaryInfoKHR", &[("binaryCount", 1), ("pPipelineBinaries", pages(1) as u64)]);
    let members = [("mappingCount", 2), ("pMappings", unreadable::<u8>() as u64)];
    let code = vk::ShaderModuleCreateInfo { code_size: 400, ..Default::default() };
    let identifier = vk::PipelineShaderStageModuleIdentifierCreateInfoEXT { identifier_size: 8, ..Default::default() };
    let mut compute = Kernel::mix(&gpu).pipeline_info().base_pipeline_handle(junk());
    compute.p_next = binaries.cast();
    compute.stage.p_next = newer_struct("VkShaderDescriptorSetAndBindingMappingInfoEXT", &members).cast();
    compute.stage = compute
        .stage
        .module(junk())
        .push_next(leak(spoil!(code, p_code)))
        .push_next(leak(spoil!(identifier, p_identifier)));
    gpu.own(Ok(gpu.create_compute_pipelines(vk::PipelineCache::null(), &[compute], None).unwrap()[0]));

    let shader = vk::ShaderCreateInfoEXT { p_next: custom_resolve().cast(), ..Default::default() };
    ash::ext::shader_object::Device::new(&gpu.instance, &gpu).create_shaders(&[shader.code(&[0; 4])], None).unwrap();
}

unsafe fn ignored_dynamic_state() {
    let gpu = Gpu::new();
    let whole = Painter::info(&gpu);
    let create = |info: vk::GraphicsPipelineCreateInfo, states: &[Dynamic]| {
        Painter::new(&gpu, vk::GraphicsPipelineCreateInfo { p_dynamic_state: dynamic(states), ..info })
    };
    create(spoil!(whole, p_vertex_input_state), &[Dynamic::VERTEX_INPUT_EXT]);
    let viewports = spoil!(*whole.p_viewport_state, p_viewports, p_scissors);
    create(whole.viewport_state(&viewports), &[Dynamic::VIEWPORT, Dynamic::SCISSOR]);
    create(whole.viewport_state(&viewports), &[Dynamic::VIEWPORT_WITH_COUNT, Dynamic::SCISSOR_WITH_COUNT]);
    let blend = [Dynamic::COLOR_BLEND_ENABLE_EXT, Dynamic::COLOR_BLEND_EQUATION_EXT, Dynamic::COLOR_WRITE_MASK_EXT];
    create(whole.color_blend_state(&spoil!(*whole.p_color_blend_state, p_attachments)), &blend);

    let table =
        vk::PipelineCoverageModulationStateCreateInfoNV { coverage_modulation_table_count: 4, ..Default::default() };
    let mut table = spoil!(table, p_coverage_modulation_table);
    let samples = spoil!(*whole.p_multisample_state, p_sample_mask).push_next(&mut table);
    create(whole.multisample_state(&samples), &[Dynamic::SAMPLE_MASK_EXT]);

    let scalings = vk::PipelineViewportWScalingStateCreateInfoNV {
        viewport_w_scaling_enable: 1,
        viewport_count: 1,
        ..Default::default()
    };
    let scissors =
        vk::PipelineViewportExclusiveScissorStateCreateInfoNV { exclusive_scissor_count: 1, ..Default::default() };
    let palettes = vk::PipelineViewportShadingRateImageStateCreateInfoNV { viewport_count: 1, ..Default::default() };
    let rectangles =
        vk::PipelineDiscardRectangleStateCreateInfoEXT { discard_rectangle_count: 1, ..Default::default() };
    let viewports = (*whole.p_viewport_state)
        .push_next(leak(spoil!(scalings, p_viewport_w_scalings)))
        .push_next(leak(spoil!(scissors, p_exclusive_scissors)))
        .push_next(leak(spoil!(palettes, p_shading_rate_palettes)));
    let states = [
        Dynamic::VIEWPORT_W_SCALING_NV,
        Dynamic::EXCLUSIVE_SCISSOR_NV,
        Dynamic::VIEWPORT_SHADING_RATE_PALETTE_NV,
        Dynamic::DISCARD_RECTANGLE_EXT,
    ];
    create(whole.viewport_state(&viewports).push_next(leak(spoil!(rectangles, p_discard_rectangles))), &states);
}

unsafe fn ignored_in_commands() {
    let gpu = Gpu::new();
    let begin = |flags, inherited: vk::CommandBufferInheritanceInfo| {
        let formats = vk::CommandBufferInheritanceRenderingInfo { color_attachment_count: 2, ..Default::default() };
        let locations = vk::RenderingAttachmentLocationInfoKHR { color_attachment_count: 2, ..Default::default() };
        let samples = vk::AttachmentSampleCountInfoAMD { color_attachment_count: 2, ..Default::default() };
        let depths =
            vk::CommandBufferInheritanceViewportScissorInfoNV { viewport_depth_count: 2, ..Default::default() };
        let inherited = inherited
            .push_next(leak(spoil!(formats, p_color_attachment_formats)))
            .push_next(leak(spoil!(locations, p_color_attachment_locations)))
            .push_next(leak(spoil!(samples, p_color_attachment_samples)))
            .push_next(leak(spoil!(depths, p_viewport_depths)));
        let (pool, commands) = gpu.command_buffer(vk::CommandBufferLevel::SECONDARY);
        gpu.begin_command_buffer(
            commands,
            &vk::CommandBufferBeginInfo::default().flags(flags).inheritance_info(&inherited),
        )
        .unwrap();
        gpu.free_command_buffers(pool, &[commands]);
    };
    let inherited = vk::CommandBufferInheritanceInfo::default();
    begin(Default::default(), inherited.render_pass(junk()).framebuffer(junk()));
    begin(vk::CommandBufferUsageFlags::RENDER_PASS_CONTINUE, inherited.render_pass(empty_render_pass(&gpu)));

    // This one may have the handle of a secondary that has been freed.
    let commands = gpu.command_buffer(vk::CommandBufferLevel::PRIMARY).1;
    gpu.begin_command_buffer(commands, &spoil!(vk::CommandBufferBeginInfo::default(), p_inheritance_info)).unwrap();
    let target = vk::RenderingAttachmentInfo::default().resolve_image_view(junk());
    let targets = [target, target.image_view(Image::new(&gpu, &Image::info()).view)];
    gpu.cmd_begin_rendering(commands, &vk::RenderingInfo::default().color_attachments(&targets));
    gpu.cmd_end_rendering(commands);
}

unsafe fn ignored_in_queries() {
    let gpu = Gpu::new();
    let modifier =
        vk::PhysicalDeviceImageDrmFormatModifierInfoEXT { queue_family_index_count: 3, ..Default::default() };
    let info = vk::PhysicalDeviceImageFormatInfo2::default().push_next(leak(spoil!(modifier, p_queue_family_indices)));
    gpu.instance.get_physical_device_image_format_properties2(gpu.physical, &info, &mut Default::default()).unwrap();

    let (address, host) =
        (vk::DeviceOrHostAddressConstKHR { host_address: unreadable() }, vk::AccelerationStructureBuildTypeKHR::HOST);
    let triangles =
        vk::AccelerationStructureGeometryTrianglesDataKHR::default().vertex_data(address).index_data(address);
    let data = vk::AccelerationStructureGeometryDataKHR { triangles: triangles.transform_data(address) };
    let geometries = [vk::AccelerationStructureGeometryKHR::default().geometry(data)];
    let info = vk::AccelerationStructureBuildGeometryInfoKHR::default().geometries(&geometries);
    let info = info.src_acceleration_structure(junk()).dst_acceleration_structure(junk());
    let structures = ash::khr::acceleration_structure::Device::new(&gpu.instance, &gpu);
    structures.get_acceleration_structure_build_sizes(host, &info, &[1], &mut Default::default());
    let info = vk::MicromapBuildInfoEXT::default().dst_micromap(junk()).data(address).triangle_array(address);
    let micromaps = ash::ext::opacity_micromap::Device::new(&gpu.instance, &gpu);
    (micromaps.fp().get_micromap_build_sizes_ext)(gpu.handle(), host, &info, &mut Default::default());

    let indirect = leak(vk::ComputePipelineIndirectBufferInfoNV::default().device_address(unreadable::<u8>() as u64));
    let info = vk::ComputePipelineCreateInfo {
        p_next: std::ptr::from_mut(indirect).cast(),
        ..Kernel::mix(&gpu).pipeline_info()
    };
    let generated = ash::nv::device_generated_commands_compute::Device::new(&gpu.instance, &gpu);
    (generated.fp().get_pipeline_indirect_memory_requirements_nv)(gpu.handle(), &info, &mut Default::default());
}
