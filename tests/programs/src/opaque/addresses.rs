//! Buffers that shaders reach by their device addresses.

use super::region::{HOST, LOCAL, Region, allocation};
use super::{properties, with_addresses};
use crate::kit::*;
use ash::vk::{self, BufferUsageFlags as Usage, ExternalMemoryHandleTypeFlags as HandleType};

programs![
    split_addresses,
    addresses_at_binding_offsets,
    address_used_again,
    address_of_imported_memory,
    address_of_sparse_buffer,
];

pub(super) unsafe fn follow(gpu: &Gpu) -> Kernel {
    Kernel::new(gpu, &spirv!("follow.comp"), &Default::default())
}

/// What `follow.comp` reads: the source's address in halves that are apart, and the target's as a base and an offset.
pub(super) unsafe fn job(gpu: &Gpu, source: Region, target: Region, salt: u32) -> Region {
    const OFFSET: u32 = 0xfedc_ba98;
    let (source, base) = (source.address, target.address.wrapping_sub(OFFSET.into()));
    Region::holding(gpu, &[(source >> 32) as u32, salt, source as u32, base as u32, (base >> 32) as u32, OFFSET])
}

/// Fills the source, and mixes it into the target.
unsafe fn check(gpu: &Gpu, kernel: Kernel, source: Region, target: Region, salt: u32) {
    let (words, job) = (noise(salt.into()), job(gpu, source, target, salt));
    if source.buffer.words.is_null() {
        let upload = gpu.upload(&words);
        gpu.run(|commands| gpu.copy(commands, upload, source.buffer));
    } else {
        source.write(&words);
    }
    gpu.run(|commands| {
        gpu.cmd_bind_pipeline(commands, vk::PipelineBindPoint::COMPUTE, kernel.pipeline);
        gpu.cmd_push_constants(commands, kernel.layout, vk::ShaderStageFlags::COMPUTE, 0, &job.address.to_le_bytes());
        gpu.cmd_dispatch(commands, Kernel::GROUPS, 1, 1);
    });
    gpu.expect(target.buffer, &mixed(&words, salt));
    if !target.buffer.words.is_null() {
        assert!(target.buffer.read(gpu) == mixed(&words, salt), "the host does not see what the device wrote");
    }
}

/// It prints the address of its first buffer.
unsafe fn split_addresses() {
    let gpu = with_addresses().open();
    let (kernel, on_host, local) = (follow(&gpu), Region::words(&gpu, HOST), Region::words(&gpu, LOCAL));
    println!("{}", on_host.address);
    check(&gpu, kernel, on_host, local, 1);
    check(&gpu, kernel, local, on_host, 2);
}

/// Two buffers share an allocation, and neither is at its start.
unsafe fn addresses_at_binding_offsets() {
    let gpu = with_addresses().open();
    let handles = [(); 2].map(|()| gpu.own(gpu.create_buffer(&Region::info(Usage::STORAGE_BUFFER, BYTES), None)));
    let needs = gpu.get_buffer_memory_requirements(handles[0]);
    let step = needs.size.next_multiple_of(needs.alignment) + 3 * needs.alignment;
    let info = allocation(&gpu, needs.memory_type_bits, HOST).allocation_size(3 * step);
    let memory = gpu.own(gpu.allocate_memory(&info, None));
    let start: *mut u32 = gpu.map_memory(memory, 0, vk::WHOLE_SIZE, Default::default()).unwrap().cast();
    let [source, target] = [(handles[0], 2 * step), (handles[1], needs.alignment)].map(|(handle, offset)| {
        gpu.bind_buffer_memory(handle, memory, offset).unwrap();
        Region::of(&gpu, Buffer { handle, memory, words: start.byte_add(offset as usize), is_coherent: true }, BYTES)
    });
    check(&gpu, follow(&gpu), source, target, 1);
}

/// Threads allocate and free at once, so that one gets the address that another has just given up.
unsafe fn address_used_again() {
    let gpu = with_addresses().open();
    let kernel = follow(&gpu);
    for round in 0..3 {
        on_threads(4, |_| (0..16).for_each(|_| Region::words(&gpu, LOCAL).buffer.free(&gpu)));
        let (source, target) = (Region::words(&gpu, HOST), Region::words(&gpu, LOCAL));
        check(&gpu, kernel, source, target, round);
        [source, target].iter().for_each(|region| region.buffer.free(&gpu));
    }
}

/// The two imports lie side by side, and are as loosely aligned and sized as the driver allows.
unsafe fn address_of_imported_memory() {
    let gpu = with_addresses().extension(ash::ext::external_memory_host::NAME).open();
    let limits: vk::PhysicalDeviceExternalMemoryHostPropertiesEXT = properties(&gpu);
    let alignment = limits.min_imported_host_pointer_alignment as usize;
    let size = (BYTES as usize + 1).next_multiple_of(alignment);
    let room = pages((2 * size + alignment).div_ceil(vktape_format::memory::page_size()));
    let ask =
        ash::ext::external_memory_host::Device::new(&gpu.instance, &gpu).fp().get_memory_host_pointer_properties_ext;
    let [first, second] = [0, size].map(|offset| {
        let (pointer, kind) = (room.add(room.align_offset(alignment) + offset), HandleType::HOST_ALLOCATION_EXT);
        let mut external = vk::ExternalMemoryBufferCreateInfo::default().handle_types(kind);
        let info = Region::info(Usage::STORAGE_BUFFER, BYTES).push_next(&mut external);
        let (handle, mut found) = (gpu.own(gpu.create_buffer(&info, None)), Default::default());
        ask(gpu.handle(), kind, pointer.cast(), &mut found).result().unwrap();
        let allowed = found.memory_type_bits & gpu.get_buffer_memory_requirements(handle).memory_type_bits;
        let mut import = vk::ImportMemoryHostPointerInfoEXT::default().handle_type(kind).host_pointer(pointer.cast());
        let info = allocation(&gpu, allowed, HOST).allocation_size(size as u64).push_next(&mut import);
        Region::of(&gpu, Buffer { words: pointer.cast(), ..gpu.back(handle, info) }, BYTES)
    });
    let kernel = follow(&gpu);
    check(&gpu, kernel, first, second, 1);
    check(&gpu, kernel, second, first, 2);
}

unsafe fn address_of_sparse_buffer() {
    let gpu = Setup { features: vk::PhysicalDeviceFeatures::default().sparse_binding(true), ..with_addresses() }.open();
    let family = gpu.instance.get_physical_device_queue_family_properties(gpu.physical)[0];
    if !family.queue_flags.contains(vk::QueueFlags::SPARSE_BINDING) {
        unsupported("sparse binding on its first queue");
    }
    let info = Region::info(Usage::STORAGE_BUFFER, BYTES).flags(vk::BufferCreateFlags::SPARSE_BINDING);
    let handle = gpu.own(gpu.create_buffer(&info, None));
    let needs = gpu.get_buffer_memory_requirements(handle);
    let info = allocation(&gpu, needs.memory_type_bits, LOCAL).allocation_size(needs.size);
    let memory = gpu.own(gpu.allocate_memory(&info, None));
    let binds = [vk::SparseMemoryBind::default().size(needs.size).memory(memory)];
    let buffers = [vk::SparseBufferMemoryBindInfo::default().buffer(handle).binds(&binds)];
    let fence = gpu.fence();
    gpu.queue_bind_sparse(*gpu.queues[0].lock(), &[vk::BindSparseInfo::default().buffer_binds(&buffers)], fence)
        .unwrap();
    gpu.wait_for_fences(&[fence], true, u64::MAX).unwrap();
    let sparse = Region::of(&gpu, Buffer { handle, memory, words: std::ptr::null_mut(), is_coherent: false }, BYTES);
    check(&gpu, follow(&gpu), Region::words(&gpu, HOST), sparse, 1);
}
