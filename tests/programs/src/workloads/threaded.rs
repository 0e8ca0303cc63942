//! Workloads that keep several threads in the driver.

use crate::kit::*;
use ash::vk;
use std::sync::Barrier;

/// Each thread records 2,000,000 commands, 8,000 to a frame. They set state and draw nothing, so that the time is the
/// calls' own.
pub unsafe fn calls(threads: usize, scale: u32) {
    let gpu = Gpu::new();
    let kernel = Kernel::mix(&gpu);
    let sets = [(); 8].map(|()| kernel.set_of(&gpu, gpu.local(), gpu.local()));
    let (frame_end, fence, nothing) = (Barrier::new(threads), gpu.fence(), gpu.record(|_| {}));
    on_threads(threads, |thread| {
        let mut random = fastrand::Rng::with_seed(thread as u64);
        let (pool, commands) = gpu.command_buffer(vk::CommandBufferLevel::PRIMARY);
        for _ in 0..250 * scale {
            gpu.begin_command_buffer(commands, &Default::default()).unwrap();
            for item in 0..2000 {
                let (set, constants) = (sets[random.usize(..sets.len())], random.u64(..1 << 20).to_le_bytes());
                gpu.cmd_bind_descriptor_sets(commands, vk::PipelineBindPoint::COMPUTE, kernel.layout, 0, &[set], &[]);
                gpu.cmd_push_constants(commands, kernel.layout, vk::ShaderStageFlags::COMPUTE, 0, &constants);
                let viewport = vk::Viewport::default().x(item as f32).width(256.0).height(256.0).max_depth(1.0);
                gpu.cmd_set_viewport(commands, 0, &[viewport]);
                gpu.cmd_set_blend_constants(commands, &[random.u8(..).into(), 0.5, 0.5, 1.0]);
            }
            gpu.end_command_buffer(commands).unwrap();
            if frame_end.wait().is_leader() {
                end_frame(&gpu, nothing, fence);
            }
            frame_end.wait();
            gpu.reset_command_pool(pool, Default::default()).unwrap();
        }
    });
}

pub unsafe fn end_frame(gpu: &Gpu, commands: vk::CommandBuffer, fence: vk::Fence) {
    gpu.submit(commands, fence);
    gpu.wait_for_fences(&[fence], true, u64::MAX).unwrap();
    gpu.reset_fences(&[fence]).unwrap();
}

/// Each thread compiles 60 pipelines, no two alike.
pub unsafe fn pipelines(threads: usize, scale: u32) {
    let gpu = Gpu::new();
    let bindings = Kernel::mix_bindings();
    let kernel =
        Kernel::new(&gpu, &spirv!("churn.comp"), &vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings));
    on_threads(threads, |thread| {
        for round in 0..60 * scale {
            let variant = (3 + 2 * (round * threads as u32 + thread as u32)).to_le_bytes();
            let entries = [vk::SpecializationMapEntry { constant_id: 0, offset: 0, size: variant.len() }];
            let constants = vk::SpecializationInfo::default().map_entries(&entries).data(&variant);
            let mut info = kernel.pipeline_info();
            info.stage = info.stage.specialization_info(&constants);
            let made = gpu.create_compute_pipelines(vk::PipelineCache::null(), &[info], None).unwrap();
            gpu.destroy_pipeline(made[0], None);
        }
    });
    gpu.run(|_| {});
}
