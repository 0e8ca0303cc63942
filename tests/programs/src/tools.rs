//! Programs whose traces are material for the command line's tests.

use crate::kit::*;
use ash::vk;

programs![instance_only, haystack];

/// About the smallest trace that there is.
unsafe fn instance_only() {
    let entry = ash::Entry::load().unwrap();
    let instance = entry.create_instance(&Default::default(), None).unwrap();
    instance.enumerate_physical_devices().unwrap();
    instance.destroy_instance(None);
}

/// Over 100,000 calls that make, use and destroy objects. Near the end, a fill with 4242 in a command buffer that
/// was recorded in the middle is submitted, to a buffer that was made at the start.
unsafe fn haystack() {
    let gpu = Gpu::new();
    let (target, mut needle) = (gpu.local(), vk::CommandBuffer::null());
    let fills = |buffer: Buffer, first: u32| {
        gpu.record(|commands| {
            (first..first + 100).for_each(|data| gpu.cmd_fill_buffer(commands, buffer.handle, 0, 4, data))
        })
    };
    for round in 0..1000 {
        let (scratch, fence) = (gpu.upload(&[round]), gpu.fence());
        if round == 500 {
            needle = fills(target, 4200);
        }
        gpu.submit(if round == 990 { needle } else { fills(scratch, 0) }, fence);
        gpu.wait_for_fences(&[fence], true, u64::MAX).unwrap();
        gpu.destroy(fence);
        scratch.free(&gpu);
    }
}
