//! Programs that die, and those in which the fault layer or the null driver is told to make something go wrong.

use crate::kit::*;
use ash::vk;

programs![
    bind_null_buffer,
    unreadable_shader,
    wait_for_ever,
    use_without_usage,
    fault_in_a_buffer,
    dispatches,
    busy_threads
];

/// The driver faults on a null handle, and every argument is readable.
unsafe fn bind_null_buffer() {
    let gpu = Gpu::new();
    let buffer = gpu.upload(&noise(1));
    gpu.expect(buffer, &noise(1));
    _ = gpu.bind_buffer_memory(vk::Buffer::null(), buffer.memory, 4096);
}

/// Whoever reads the code first faults.
unsafe fn unreadable_shader() {
    let info = vk::ShaderModuleCreateInfo { code_size: 2468, p_code: unreadable(), ..Default::default() };
    _ = Gpu::new().create_shader_module(&info, None);
}

unsafe fn wait_for_ever() {
    let gpu = Gpu::new();
    gpu.wait(gpu.timeline(), 424_242);
}

/// Invalid, though lavapipe does not mind.
unsafe fn use_without_usage() {
    let gpu = Gpu::new();
    let handle = gpu.own(gpu.create_buffer(&Buffer::info(BYTES).usage(vk::BufferUsageFlags::VERTEX_BUFFER), None));
    gpu.back(handle, Default::default());
    gpu.run(|commands| gpu.cmd_fill_buffer(commands, handle, 0, BYTES, 1));
}

/// Asks for the addresses of two buffers, named `first` and `second`, and dispatches once. It exits with 9 on device loss.
unsafe fn fault_in_a_buffer() {
    let gpu =
        Setup { instance_extensions: vec![ash::ext::debug_utils::NAME], device_addresses: true, ..Setup::default() }
            .open();
    let buffers = [c"first", c"second"].map(|name| {
        let buffer = gpu.addressable_in(0);
        gpu.name(buffer.handle, name);
        gpu.get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(buffer.handle));
        buffer
    });
    let kernel = Kernel::mix(&gpu);
    let set = kernel.set_of(&gpu, buffers[0], buffers[1]);
    gpu.submit(gpu.record(|commands| kernel.dispatch(&gpu, commands, set, 0)), vk::Fence::null());
    if gpu.device_wait_idle().is_err() {
        std::process::exit(9);
    }
}

/// Three submits of five dispatches, with 11 to 15, 21 to 25 and 31 to 35 groups. Each dispatch has a label, `step N`.
/// On device loss it prints how many of that submit's dispatches ran, and exits with 9.
unsafe fn dispatches() {
    let instance_extensions = vec![ash::ext::debug_utils::NAME];
    let gpu = Setup { instance_extensions, ..Setup::default() }.open();
    let utils = ash::ext::debug_utils::Device::new(&gpu.instance, &gpu);
    let (kernel, source) = (Kernel::mix(&gpu), gpu.upload(&noise(1)));
    gpu.name(kernel.pipeline, c"mixer");
    for round in 1..=3 {
        let targets = [(); 5].map(|()| gpu.upload(&[0]));
        let commands = gpu.record(|commands| {
            for (groups, target) in (10 * round + 1..).zip(targets) {
                let label = std::ffi::CString::new(format!("step {groups}")).unwrap();
                utils.cmd_begin_debug_utils_label(commands, &vk::DebugUtilsLabelEXT::default().label_name(&label));
                kernel.bind(&gpu, commands, kernel.set_of(&gpu, source, target), false, 0);
                gpu.cmd_dispatch(commands, groups, 1, 1);
                utils.cmd_end_debug_utils_label(commands);
            }
        });
        let fence = gpu.fence();
        gpu.submit(commands, fence);
        if gpu.wait_for_fences(&[fence], true, u64::MAX) == Err(vk::Result::ERROR_DEVICE_LOST) {
            println!("{} dispatches ran", targets.iter().filter(|target| *target.words != 0).count());
            std::process::exit(9);
        }
    }
}

/// Four threads make calls of many sizes, each with a number of its own, for the given rounds or for ever.
unsafe fn busy_threads() {
    let (gpu, data) = (&Gpu::new(), &bytes(&noise(1)));
    let work = move |thread: u64| {
        let (mut random, target) = (fastrand::Rng::with_seed(thread), gpu.local());
        for round in 0..argument(0).unwrap_or(u64::MAX) {
            let (pool, commands) = gpu.command_buffer(vk::CommandBufferLevel::PRIMARY);
            gpu.begin_command_buffer(commands, &Default::default()).unwrap();
            for step in 0..50 {
                let number = thread << 28 | (round * 50 + step);
                gpu.cmd_set_stencil_reference(commands, vk::StencilFaceFlags::FRONT, number as u32);
            }
            gpu.cmd_update_buffer(commands, target.handle, 0, &data[..4 * random.usize(1..=WORDS)]);
            gpu.end_command_buffer(commands).unwrap();
            let fence = gpu.fence();
            gpu.submit(commands, fence);
            gpu.wait_for_fences(&[fence], true, u64::MAX).unwrap();
            gpu.destroy(fence);
            gpu.destroy(pool);
        }
    };
    on_threads(4, |thread| work(thread as u64));
    println!("all done");
}
