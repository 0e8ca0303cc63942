//! Programs that lean on what one driver reports: its memory, its queue families, its optional parts.

use crate::kit::*;
use ash::vk::{self, ImageLayout as Layout, ImageUsageFlags as Usage, MemoryPropertyFlags as Memory};

programs![packed, split_aliases, all_families, optional_parts];

/// One mapped allocation that resources are packed into as tightly as the driver allows.
struct Heap<'a> {
    gpu: &'a Gpu,
    memory_type: u32,
    memory: vk::DeviceMemory,
    start: *mut u8,
    used: u64,
}

impl<'a> Heap<'a> {
    unsafe fn new(gpu: &'a Gpu) -> Self {
        let memory_type = gpu.memory_types(!0, Memory::HOST_VISIBLE | Memory::HOST_COHERENT)[0];
        let info = vk::MemoryAllocateInfo::default().allocation_size(16 * BYTES).memory_type_index(memory_type);
        let memory = gpu.own(gpu.allocate_memory(&info, None));
        let start = gpu.map_memory(memory, 0, vk::WHOLE_SIZE, Default::default()).unwrap().cast();
        Self { gpu, memory_type, memory, start, used: 1 }
    }

    unsafe fn take(&mut self, size: u64, alignment: u64) -> u64 {
        let page = self.gpu.instance.get_physical_device_properties(self.gpu.physical).limits.buffer_image_granularity;
        let offset = self.used.next_multiple_of(alignment.max(page));
        self.used = offset + size;
        offset
    }

    unsafe fn room_for_buffer(&mut self, size: u64) -> u64 {
        let probe = self.gpu.own(self.gpu.create_buffer(&Buffer::info(size), None));
        let needs = self.gpu.get_buffer_memory_requirements(probe);
        self.take(needs.size, needs.alignment)
    }

    unsafe fn buffer_at(&self, offset: u64, size: u64) -> Buffer {
        let handle = self.gpu.own(self.gpu.create_buffer(&Buffer::info(size), None));
        self.gpu.bind_buffer_memory(handle, self.memory, offset).unwrap();
        Buffer { handle, memory: self.memory, words: self.start.add(offset as usize).cast(), is_coherent: true }
    }

    /// Images that all lie at one place, which is in memory of their own if they cannot be in the heap.
    unsafe fn images<const N: usize>(&mut self, info: &vk::ImageCreateInfo) -> ([vk::Image; N], u64) {
        let gpu = self.gpu;
        let images = [(); N].map(|()| gpu.own(gpu.create_image(info, None)));
        let needs = gpu.get_image_memory_requirements(images[0]);
        let (memory, offset) = if needs.memory_type_bits >> self.memory_type & 1 == 1 {
            (self.memory, self.take(needs.size, needs.alignment))
        } else {
            (gpu.own(gpu.allocate_memory(&local_memory(gpu, needs), None)), 0)
        };
        let binds =
            images.map(|image| vk::BindImageMemoryInfo { image, memory, memory_offset: offset, ..Default::default() });
        gpu.bind_image_memory2(&binds).unwrap();
        (images, offset)
    }
}

fn local_memory<'a>(gpu: &Gpu, needs: vk::MemoryRequirements) -> vk::MemoryAllocateInfo<'a> {
    let memory_type = gpu.memory_types(needs.memory_type_bits, Memory::DEVICE_LOCAL)[0];
    vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(memory_type)
}

unsafe fn fill_image(gpu: &Gpu, commands: vk::CommandBuffer, from: Buffer, image: vk::Image, layout: Layout) {
    gpu.cmd_copy_buffer_to_image(commands, from.handle, image, layout, &Image::region(Image::EXTENT));
}

unsafe fn expect_image(gpu: &Gpu, handle: vk::Image, words: &[u32]) {
    let texels = gpu.local();
    gpu.run(|commands| Image { handle, view: vk::ImageView::null() }.copy_to(gpu, commands, texels));
    gpu.expect(texels, words);
}

/// Bytes are written before a bind, shared by two buffers, and left for a third when those are gone.
unsafe fn packed_buffers(gpu: &Gpu, heap: &mut Heap) {
    let (kernel, words) = (Kernel::mix(gpu), noise(1));
    let (first, second) = (heap.room_for_buffer(BYTES), heap.room_for_buffer(2 * BYTES));
    heap.start.add(first as usize).cast::<u32>().copy_from(words.as_ptr(), WORDS);
    gpu.run(|_| {});
    let (source, target, wider) =
        (heap.buffer_at(first, BYTES), heap.buffer_at(second, BYTES), heap.buffer_at(second, 2 * BYTES));
    gpu.run(|commands| kernel.dispatch(gpu, commands, kernel.set_of(gpu, source, target), 5));
    gpu.expect(wider, &mixed(&words, 5));
    assert!(target.read(gpu) == mixed(&words, 5));
    source.write(gpu, 0, &noise(2));
    gpu.run(|commands| kernel.dispatch(gpu, commands, kernel.set_of(gpu, source, target), 6));
    gpu.destroy(target.handle);
    gpu.destroy(wider.handle);
    gpu.expect(heap.buffer_at(second, 2 * BYTES + 4), &mixed(&noise(2), 6));
    heap.room_for_buffer(4);
}

/// The host writes the rows that the device reads, and the other way round.
unsafe fn packed_linear_image(gpu: &Gpu, heap: &mut Heap) {
    let info = Image::info().tiling(vk::ImageTiling::LINEAR).usage(Usage::TRANSFER_SRC | Usage::TRANSFER_DST);
    let ([image], offset) = heap.images(&info.initial_layout(Layout::PREINITIALIZED));
    let layout =
        gpu.get_image_subresource_layout(image, vk::ImageSubresource::default().aspect_mask(COLOR.aspect_mask));
    let row = |y: usize| {
        let first = heap.start.add((offset + layout.offset + y as u64 * layout.row_pitch) as usize);
        std::slice::from_raw_parts_mut(first.cast::<u32>(), SIDE as usize)
    };
    noise(3).chunks(SIDE as usize).enumerate().for_each(|(y, texels)| row(y).copy_from_slice(texels));
    gpu.run(|commands| transition(gpu, commands, image, Layout::PREINITIALIZED, Layout::GENERAL));
    expect_image(gpu, image, &noise(3));
    let texels = gpu.upload(&noise(4));
    gpu.run(|commands| fill_image(gpu, commands, texels, image, Layout::GENERAL));
    assert!(noise(4).chunks(SIDE as usize).enumerate().all(|(y, texels)| row(y) == texels));
}

unsafe fn packed() {
    let gpu = &Gpu::new();
    let heap = &mut Heap::new(gpu);
    packed_buffers(gpu, heap);
    let (twins, _) = heap.images::<2>(&Image::info().flags(vk::ImageCreateFlags::ALIAS));
    let offset = heap.room_for_buffer(BYTES);
    let neighbour = heap.buffer_at(offset, BYTES);
    packed_linear_image(gpu, heap);
    let offset = heap.room_for_buffer(4);
    heap.buffer_at(offset, 4);

    let alone = gpu.own(gpu.create_image(&Image::info(), None));
    let mut dedicated = vk::MemoryDedicatedAllocateInfo::default().image(alone);
    let info = local_memory(gpu, gpu.get_image_memory_requirements(alone)).push_next(&mut dedicated);
    gpu.bind_image_memory(alone, gpu.own(gpu.allocate_memory(&info, None)), 0).unwrap();

    neighbour.write(gpu, 0, &noise(5));
    gpu.run(|commands| {
        for image in [twins[0], twins[1], alone] {
            transition(gpu, commands, image, Layout::UNDEFINED, Layout::GENERAL);
        }
        [twins[0], alone].into_iter().for_each(|image| fill_image(gpu, commands, neighbour, image, Layout::GENERAL));
    });
    [twins[1], alone].into_iter().for_each(|image| expect_image(gpu, image, &noise(5)));
    gpu.expect(neighbour, &noise(5));
}

/// Two buffers overlap at offsets that a coarser alignment cannot keep.
unsafe fn split_aliases() {
    let gpu = &Gpu::new();
    let mut heap = Heap::new(gpu);
    let offset = heap.room_for_buffer(BYTES);
    let (_, inner) = (heap.buffer_at(0, 2 * BYTES), heap.buffer_at(offset, BYTES));
    inner.write(gpu, 0, &noise(1));
    gpu.expect(inner, &noise(1));
}

/// Threads submit to a queue of each family at once, and then the last family hands an image to the first.
unsafe fn all_families() {
    let gpu = &Setup { all_families: true, ..Setup::default() }.open();
    let properties = gpu.instance.get_physical_device_queue_family_properties(gpu.physical);
    let can_copy = vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE | vk::QueueFlags::TRANSFER;
    let families: Vec<u32> =
        (0..).zip(properties).filter(|own| own.1.queue_flags.intersects(can_copy)).map(|own| own.0).collect();
    let run_on = |family: u32, body: &dyn Fn(vk::CommandBuffer)| {
        let pool =
            gpu.own(gpu.create_command_pool(&vk::CommandPoolCreateInfo::default().queue_family_index(family), None));
        let one = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
        let (commands, fence) = (gpu.allocate_command_buffers(&one).unwrap(), gpu.fence());
        gpu.begin_command_buffer(commands[0], &Default::default()).unwrap();
        body(commands[0]);
        barrier(gpu, commands[0]);
        gpu.end_command_buffer(commands[0]).unwrap();
        let batch = vk::SubmitInfo::default().command_buffers(&commands);
        gpu.queue_submit(gpu.get_device_queue(family, 0), &[batch], fence).unwrap();
        gpu.wait_for_fences(&[fence], true, u64::MAX).unwrap();
    };
    let shared = |_| {
        let mode = if families.len() > 1 { vk::SharingMode::CONCURRENT } else { vk::SharingMode::EXCLUSIVE };
        let info = Buffer::info(BYTES).sharing_mode(mode).queue_family_indices(&families);
        let memory = vk::MemoryAllocateInfo::default().memory_type_index(gpu.host_memory_types()[0]);
        gpu.back(gpu.own(gpu.create_buffer(&info, None)), memory)
    };
    let buffers: Vec<_> = families.iter().map(shared).collect();
    on_threads(families.len(), |index| {
        for round in 0..8 {
            run_on(families[index], &|commands| {
                gpu.cmd_fill_buffer(commands, buffers[index].handle, 0, BYTES, round + index as u32)
            });
        }
    });
    (7..).zip(&buffers).for_each(|(word, &buffer)| gpu.expect(buffer, &[word; WORDS]));

    let (last, image) = (families[families.len() - 1], Image::new(gpu, &Image::info()).handle);
    let hand_over = |commands| {
        let whole = vk::ImageSubresourceRange::default().aspect_mask(COLOR.aspect_mask).level_count(1).layer_count(1);
        let all = vk::PipelineStageFlags2::ALL_COMMANDS;
        let change = vk::ImageMemoryBarrier2::default().image(image).subresource_range(whole);
        let change = change.src_stage_mask(all).dst_stage_mask(all).src_access_mask(vk::AccessFlags2::MEMORY_WRITE);
        let change = change.old_layout(Layout::TRANSFER_DST_OPTIMAL).new_layout(Layout::GENERAL);
        let changes = [change.src_queue_family_index(last).dst_queue_family_index(0)];
        gpu.cmd_pipeline_barrier2(commands, &vk::DependencyInfo::default().image_memory_barriers(&changes));
    };
    run_on(last, &|commands| {
        transition(gpu, commands, image, Layout::UNDEFINED, Layout::TRANSFER_DST_OPTIMAL);
        fill_image(gpu, commands, buffers[0], image, Layout::TRANSFER_DST_OPTIMAL);
        hand_over(commands);
    });
    if last != 0 {
        run_on(0, &hand_over);
    }
    expect_image(gpu, image, &[7; WORDS]);
}

/// Enables what a lean driver lacks and asks for an address. With an argument of 1 it also uses all that.
unsafe fn optional_parts() {
    let features = vk::PhysicalDeviceFeatures::default().shader_int64(true).sampler_anisotropy(true);
    let gpu = &Setup { features, device_addresses: true, ..Setup::default() }
        .extension(ash::khr::push_descriptor::NAME)
        .open();
    let info = Buffer::info(BYTES);
    let handle =
        gpu.own(gpu.create_buffer(&info.usage(info.usage | vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS), None));
    let mut flags = vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
    let memory = vk::MemoryAllocateInfo::default().memory_type_index(gpu.host_memory_types()[0]);
    let buffer = gpu.back(handle, memory.push_next(&mut flags)).map(gpu);
    let address = gpu.get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(handle));
    buffer.write(gpu, 0, &noise(1));
    gpu.expect(buffer, &noise(1));
    if argument(0) != Some(1) {
        return;
    }
    gpu.own(gpu.create_sampler(&vk::SamplerCreateInfo::default().anisotropy_enable(true).max_anisotropy(2.0), None));
    gpu.own(gpu.create_image(&Image::info().format(vk::Format::R16G16B16A16_UNORM), None));
    let bindings = Kernel::mix_bindings();
    let set =
        vk::DescriptorSetLayoutCreateInfo::default().flags(vk::DescriptorSetLayoutCreateFlags::PUSH_DESCRIPTOR_KHR);
    let kernel = Kernel::new(gpu, &spirv!("pointer.comp"), &set.bindings(&bindings));
    gpu.run(|commands| {
        let (pushes, point) =
            (ash::khr::push_descriptor::Device::new(&gpu.instance, gpu), vk::PipelineBindPoint::COMPUTE);
        let part = [buffer.whole().offset(64)];
        pushes.cmd_push_descriptor_set(
            commands,
            point,
            kernel.layout,
            0,
            &[Kernel::write(vk::DescriptorSet::null(), &part)],
        );
        gpu.cmd_bind_pipeline(commands, point, kernel.pipeline);
        gpu.cmd_push_constants(commands, kernel.layout, vk::ShaderStageFlags::COMPUTE, 0, &address.to_le_bytes());
        gpu.cmd_dispatch(commands, Kernel::GROUPS, 1, 1);
    });
    gpu.expect(buffer, &Vec::from_iter(0..WORDS as u32));
}
