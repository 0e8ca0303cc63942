//! Pipeline caches, libraries, shader objects, deferred creation, and state that is dynamic.

use crate::kit::*;
use ash::khr::{deferred_host_operations, ray_tracing_pipeline};
use ash::vk::{self, ShaderStageFlags as Stage};

programs![
    compile_only_if_cached,
    cache_data,
    dynamic_discard,
    formats_beside_a_render_pass,
    pipeline_libraries,
    shader_objects,
    deferred_pipeline,
    secondary_command_buffers,
];

unsafe fn check_kernel(gpu: &Gpu, record: impl FnOnce(vk::CommandBuffer, vk::DescriptorSet), kernel: Kernel) {
    let target = gpu.local();
    let set = kernel.set_of(gpu, gpu.upload(&noise(1)), target);
    gpu.run(|commands| record(commands, set));
    gpu.expect(target, &mixed(&noise(1), 5));
}

unsafe fn check_pipeline(gpu: &Gpu, kernel: Kernel, pipeline: vk::Pipeline) {
    let own = Kernel { pipeline: gpu.own(Ok(pipeline)), ..kernel };
    check_kernel(gpu, |commands, set| own.dispatch(gpu, commands, set, 5), kernel);
}

/// Asks not to compile, and compiles only if that fails. It prints which happened.
unsafe fn compile_only_if_cached() {
    let gpu = Gpu::new();
    let kernel = Kernel::mix(&gpu);
    let create =
        |flags| gpu.create_compute_pipelines(vk::PipelineCache::null(), &[kernel.pipeline_info().flags(flags)], None);
    let cached = create(vk::PipelineCreateFlags::FAIL_ON_PIPELINE_COMPILE_REQUIRED);
    println!("{}", if cached.is_ok() { "hit" } else { "miss" });
    check_pipeline(&gpu, kernel, cached.or_else(|_| create(Default::default())).unwrap()[0]);
}

/// Saves one cache, starts another from the data, and merges the two.
unsafe fn cache_data() {
    let gpu = Gpu::new();
    let (kernel, first) = (Kernel::mix(&gpu), gpu.own(gpu.create_pipeline_cache(&Default::default(), None)));
    let create = |cache| gpu.create_compute_pipelines(cache, &[kernel.pipeline_info()], None).unwrap()[0];
    gpu.own(Ok(create(first)));
    let data = gpu.get_pipeline_cache_data(first).unwrap();
    let second = gpu.own(gpu.create_pipeline_cache(&vk::PipelineCacheCreateInfo::default().initial_data(&data), None));
    gpu.merge_pipeline_caches(second, &[first]).unwrap();
    check_pipeline(&gpu, kernel, create(second));
}

/// The create info says that everything is discarded, and the command buffer says otherwise.
unsafe fn dynamic_discard() {
    let gpu = Gpu::new();
    let mut info = Painter::info(&gpu);
    info.p_rasterization_state = leak(Painter::rasterization().rasterizer_discard_enable(true));
    info.p_dynamic_state = dynamic(&[vk::DynamicState::RASTERIZER_DISCARD_ENABLE]);
    Painter::new(&gpu, info).check(&gpu, |commands| gpu.cmd_set_rasterizer_discard_enable(commands, false));
}

unsafe fn pipeline_libraries() {
    let features = vk::PhysicalDeviceGraphicsPipelineLibraryFeaturesEXT::default().graphics_pipeline_library(true);
    let setup = Setup::default().extension(ash::khr::pipeline_library::NAME);
    let gpu = setup.extension(ash::ext::graphics_pipeline_library::NAME).feature(features).open();
    let whole = Painter::info(&gpu);
    let libraries =
        Painter::SUBSETS.map(|subset| Painter::new(&gpu, Painter::library(whole, subset, std::ptr::null())).0);
    let mut links = vk::PipelineLibraryCreateInfoKHR::default().libraries(&libraries);
    Painter::new(&gpu, vk::GraphicsPipelineCreateInfo::default().layout(whole.layout).push_next(&mut links))
        .check(&gpu, |_| {});
}

/// A shader made from SPIR-V, and one made from that one's binary.
unsafe fn shader_objects() {
    let features = vk::PhysicalDeviceShaderObjectFeaturesEXT::default().shader_object(true);
    let gpu = Setup::default().extension(ash::ext::shader_object::NAME).feature(features).open();
    let (objects, kernel) = (ash::ext::shader_object::Device::new(&gpu.instance, &gpu), Kernel::mix(&gpu));
    let (code, layouts) = (bytes(&spirv!("mix.comp")), [kernel.set_layout]);
    let info = vk::ShaderCreateInfoEXT::default().stage(Stage::COMPUTE).name(c"main").set_layouts(&layouts);
    let create = |kind, code: &[u8]| {
        // A binary must be aligned to 16 bytes.
        let aligned = std::slice::from_raw_parts_mut(pages(16), code.len());
        aligned.copy_from_slice(code);
        objects
            .create_shaders(&[info.push_constant_ranges(&Kernel::CONSTANTS).code_type(kind).code(aligned)], None)
            .unwrap()[0]
    };
    let compiled = create(vk::ShaderCodeTypeEXT::SPIRV, &code);
    for shader in [compiled, create(vk::ShaderCodeTypeEXT::BINARY, &objects.get_shader_binary_data(compiled).unwrap())]
    {
        let record = |commands, set| {
            objects.cmd_bind_shaders(commands, &[Stage::COMPUTE], &[shader]);
            kernel.bind_inputs(&gpu, commands, set, false, 5);
            gpu.cmd_dispatch(commands, Kernel::GROUPS, 1, 1);
        };
        check_kernel(&gpu, record, kernel);
        objects.destroy_shader(shader, None);
    }
}

/// The formats for dynamic rendering are valid, and ignored.
unsafe fn formats_beside_a_render_pass() {
    let (gpu, layout) = (Gpu::new(), vk::ImageLayout::GENERAL);
    let target = vk::AttachmentDescription::default().format(Image::FORMAT).samples(vk::SampleCountFlags::TYPE_1);
    let (targets, used) =
        ([target.initial_layout(layout).final_layout(layout)], [vk::AttachmentReference { attachment: 0, layout }]);
    let subpasses = [vk::SubpassDescription::default().color_attachments(&used)];
    let info = vk::RenderPassCreateInfo::default().attachments(&targets).subpasses(&subpasses);
    Painter::new(&gpu, Painter::info(&gpu).render_pass(gpu.own(gpu.create_render_pass(&info, None))));
    gpu.expect(gpu.upload(&noise(1)), &noise(1));
}

/// Two threads join the operation. The pipeline's handle is there only afterwards, if the driver does defer.
unsafe fn deferred_pipeline() {
    let extensions =
        vec![deferred_host_operations::NAME, ash::khr::acceleration_structure::NAME, ray_tracing_pipeline::NAME];
    let features = vk::PhysicalDeviceRayTracingPipelineFeaturesKHR::default().ray_tracing_pipeline(true);
    let gpu = Setup { extensions, ..Setup::default() }.feature(features).open();
    let operations = deferred_host_operations::Device::new(&gpu.instance, &gpu);
    let stage = vk::PipelineShaderStageCreateInfo::default().stage(Stage::RAYGEN_KHR).name(c"main");
    let stages = [stage.module(gpu.shader(&spirv!("nothing.rgen")))];
    let group = vk::RayTracingShaderGroupCreateInfoKHR::default().closest_hit_shader(!0).any_hit_shader(!0);
    let groups = [group.intersection_shader(!0)];
    let info = vk::RayTracingPipelineCreateInfoKHR::default().stages(&stages).groups(&groups);
    let info = info.layout(gpu.own(gpu.create_pipeline_layout(&Default::default(), None)));
    let (operation, pipeline) = (operations.create_deferred_operation(None).unwrap(), leak(vk::Pipeline::null()));
    let create = ray_tracing_pipeline::Device::new(&gpu.instance, &gpu).fp().create_ray_tracing_pipelines_khr;
    assert!(
        create(gpu.handle(), operation, vk::PipelineCache::null(), 1, &info, std::ptr::null(), pipeline).as_raw() >= 0
    );
    on_threads(2, |_| while operations.deferred_operation_join(operation) == Err(vk::Result::THREAD_IDLE_KHR) {});
    operations.get_deferred_operation_result(operation).unwrap();
    operations.destroy_deferred_operation(operation, None);
    let pipeline = gpu.own(Ok(*pipeline));
    gpu.run(|commands| gpu.cmd_bind_pipeline(commands, vk::PipelineBindPoint::RAY_TRACING_KHR, pipeline));
    gpu.expect(gpu.upload(&noise(1)), &noise(1));
}

/// One dispatches outside a render pass, and one, recorded on another thread, draws inside one.
unsafe fn secondary_command_buffers() {
    let gpu = Gpu::new();
    let kernel = Kernel::mix(&gpu);
    let record = |commands, set| {
        let inner =
            gpu.record_secondary(Default::default(), &Default::default(), |inner| kernel.dispatch(&gpu, inner, set, 5));
        gpu.cmd_execute_commands(commands, &[inner]);
    };
    check_kernel(&gpu, record, kernel);

    let painter = Painter::new(&gpu, Painter::info(&gpu));
    let record = || {
        let rendering = vk::CommandBufferInheritanceRenderingInfo::default().color_attachment_formats(&[Image::FORMAT]);
        let mut rendering = rendering.rasterization_samples(vk::SampleCountFlags::TYPE_1);
        let inherited = vk::CommandBufferInheritanceInfo::default().push_next(&mut rendering);
        gpu.record_secondary(vk::CommandBufferUsageFlags::RENDER_PASS_CONTINUE, &inherited, |inner| {
            painter.draw(&gpu, inner)
        })
    };
    let inner = std::thread::scope(|scope| scope.spawn(record).join().unwrap());
    let flags = vk::RenderingFlags::CONTENTS_SECONDARY_COMMAND_BUFFERS;
    Painter::check_pass(&gpu, flags, |commands| gpu.cmd_execute_commands(commands, &[inner]));
}
