//! The smallest programs with a result: one buffer, filled in one way or another.

use crate::kit::*;
use ash::vk::{self, ShaderStageFlags as Stage};

programs![one_fill, fill_by_inline_code, fill_by_shader_object];

/// With its argument.
unsafe fn one_fill() {
    let gpu = Gpu::new();
    let target = gpu.upload(&[]);
    gpu.run(|commands| gpu.cmd_fill_buffer(commands, target.handle, 0, BYTES, argument(0).unwrap_or(1) as u32));
}

/// `bind` is given the code and a kernel that has only layouts.
unsafe fn mix_with(setup: Setup, bind: impl FnOnce(&Gpu, vk::CommandBuffer, &[u32], Kernel)) {
    let (gpu, bindings) = (setup.open(), Kernel::mix_bindings());
    let sets = [gpu.own(
        gpu.create_descriptor_set_layout(&vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings), None),
    )];
    let layout = vk::PipelineLayoutCreateInfo::default().set_layouts(&sets).push_constant_ranges(&Kernel::CONSTANTS);
    let (layout, (module, pipeline)) = (gpu.own(gpu.create_pipeline_layout(&layout, None)), Default::default());
    let (kernel, target) = (Kernel { set_layout: sets[0], layout, module, pipeline }, gpu.upload(&[]));
    gpu.run(|commands| {
        bind(&gpu, commands, &spirv!("mix.comp"), kernel);
        kernel.bind_inputs(&gpu, commands, kernel.set_of(&gpu, gpu.upload(&noise(1)), target), false, 5);
        gpu.cmd_dispatch(commands, Kernel::GROUPS, 1, 1);
    });
    assert!(target.read(&gpu) == mixed(&noise(1), 5));
}

unsafe fn fill_by_inline_code() {
    let feature = vk::PhysicalDeviceMaintenance5FeaturesKHR::default().maintenance5(true);
    mix_with(
        Setup::default().extension(ash::khr::maintenance5::NAME).feature(feature),
        |gpu, commands, code, kernel| {
            let (mut module, info) = (vk::ShaderModuleCreateInfo::default().code(code), kernel.pipeline_info());
            let info = info.stage(info.stage.push_next(&mut module));
            let made = gpu.create_compute_pipelines(vk::PipelineCache::null(), &[info], None).unwrap()[0];
            gpu.cmd_bind_pipeline(commands, vk::PipelineBindPoint::COMPUTE, gpu.own(Ok(made)));
        },
    );
}

unsafe fn fill_by_shader_object() {
    let feature = vk::PhysicalDeviceShaderObjectFeaturesEXT::default().shader_object(true);
    mix_with(
        Setup::default().extension(ash::ext::shader_object::NAME).feature(feature),
        |gpu, commands, code, kernel| {
            let (objects, code, sets) =
                (ash::ext::shader_object::Device::new(&gpu.instance, gpu), bytes(code), [kernel.set_layout]);
            let info = vk::ShaderCreateInfoEXT::default().stage(Stage::COMPUTE).code_type(vk::ShaderCodeTypeEXT::SPIRV);
            let info = info.code(&code).name(c"main").set_layouts(&sets).push_constant_ranges(&Kernel::CONSTANTS);
            objects.cmd_bind_shaders(commands, &[Stage::COMPUTE], &objects.create_shaders(&[info], None).unwrap());
        },
    );
}
