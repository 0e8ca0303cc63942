//! The ways in which a device's writes get into a mapping, and in which the host learns of them.
//!
//! Each program checks that the host sees them, then puts its old bytes back and expects the device to see those.

use crate::kit::*;
use ash::vk::{self, BufferUsageFlags as Usage, DescriptorType, ImageLayout as Layout, PipelineStageFlags as Stage};

programs![
    write_by_address,
    write_texels,
    write_from_secondary,
    write_through_alias,
    write_linear_image,
    write_query_results,
    resubmit,
    learn_from_event,
    learn_from_later_work,
    spin_on_mapping,
    query_into_mapping,
    release_with_event,
];

/// `write` has the device overwrite a mapping of `noise(1)`, and gives the words that the host must then see.
unsafe fn overwrite(gpu: &Gpu, make: impl Fn(u32) -> Buffer, write: impl Fn(Buffer) -> Vec<u32>) {
    for memory_type in gpu.host_memory_types() {
        let buffer = make(memory_type);
        for _ in 0..2 {
            buffer.write(gpu, 0, &noise(1));
            let written = write(buffer);
            assert!(buffer.read(gpu) == written, "the host does not see what the device wrote");
        }
        buffer.write(gpu, 0, &noise(1));
        gpu.expect(buffer, &noise(1));
    }
}

unsafe fn overwrite_plain(write: impl Fn(&Gpu, Buffer) -> Vec<u32>) {
    let gpu = Gpu::new();
    overwrite(&gpu, |memory_type| gpu.mapped_in(memory_type), |buffer| write(&gpu, buffer));
}

/// Work that mixes a buffer in place.
unsafe fn mixing(gpu: &Gpu, buffer: Buffer, then: impl FnOnce(vk::CommandBuffer)) -> vk::CommandBuffer {
    let kernel = Kernel::mix(gpu);
    gpu.record(|commands| {
        kernel.dispatch(gpu, commands, kernel.set_of(gpu, buffer, buffer), 1);
        barrier(gpu, commands);
        then(commands);
    })
}

fn indices() -> Vec<u32> {
    (0..WORDS as u32).collect()
}

unsafe fn write_by_address() {
    let gpu = Setup { device_addresses: true, ..Setup::default() }.open();
    let kernel = Kernel::new(&gpu, &spirv!("store_by_address.comp"), &Default::default());
    let write = |buffer: Buffer| {
        let address = gpu.get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(buffer.handle));
        gpu.run(|commands| {
            gpu.cmd_bind_pipeline(commands, vk::PipelineBindPoint::COMPUTE, kernel.pipeline);
            gpu.cmd_push_constants(commands, kernel.layout, vk::ShaderStageFlags::COMPUTE, 0, &address.to_le_bytes());
            gpu.cmd_dispatch(commands, Kernel::GROUPS, 1, 1);
        });
        indices()
    };
    overwrite(&gpu, |memory_type| gpu.addressable_in(memory_type).map(&gpu), write);
}

unsafe fn write_texels() {
    let (gpu, kind) = (Gpu::new(), DescriptorType::STORAGE_TEXEL_BUFFER);
    let bindings = [Kernel::binding(0, kind, 1)];
    let kernel = Kernel::new(
        &gpu,
        &spirv!("store_texels.comp"),
        &vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings),
    );
    let make = |memory_type| {
        let handle = gpu.own(
            gpu.create_buffer(&Buffer::info(BYTES).usage(Usage::STORAGE_TEXEL_BUFFER | Usage::TRANSFER_SRC), None),
        );
        gpu.back(handle, vk::MemoryAllocateInfo::default().memory_type_index(memory_type)).map(&gpu)
    };
    overwrite(&gpu, make, |buffer| {
        let sizes = [vk::DescriptorPoolSize { ty: kind, descriptor_count: 1 }];
        let pool = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
        let (set, views) =
            (kernel.set_from(&gpu, gpu.own(gpu.create_descriptor_pool(&pool, None))), [buffer.texels(&gpu)]);
        gpu.update_descriptor_sets(
            &[vk::WriteDescriptorSet::default().dst_set(set).descriptor_type(kind).texel_buffer_view(&views)],
            &[],
        );
        gpu.run(|commands| kernel.dispatch(&gpu, commands, set, 0));
        indices()
    });
}

unsafe fn write_from_secondary() {
    overwrite_plain(|gpu, buffer| {
        let fill = |inner| gpu.cmd_fill_buffer(inner, buffer.handle, 0, vk::WHOLE_SIZE, 7);
        let inner = gpu.record_secondary(Default::default(), &Default::default(), fill);
        gpu.run(|commands| gpu.cmd_execute_commands(commands, &[inner]));
        vec![7; WORDS]
    });
}

/// Another buffer lies over the second half, and is gone before the host looks.
unsafe fn write_through_alias() {
    overwrite_plain(|gpu, buffer| {
        let alias = gpu.own(gpu.create_buffer(&Buffer::info(BYTES / 2), None));
        gpu.bind_buffer_memory(alias, buffer.memory, BYTES / 2).unwrap();
        gpu.run(|commands| gpu.cmd_update_buffer(commands, alias, 0, &bytes(&noise(2)[..WORDS / 2])));
        gpu.destroy(alias);
        [&noise(1)[..WORDS / 2], &noise(2)[..WORDS / 2]].concat()
    });
}

/// A linear image lies over the buffer. The device first reads what the host preinitialised, and then clears it.
unsafe fn write_linear_image() {
    overwrite_plain(|gpu, buffer| {
        let info = Image::info().tiling(vk::ImageTiling::LINEAR).initial_layout(Layout::PREINITIALIZED);
        let handle = gpu.own(
            gpu.create_image(&info.usage(vk::ImageUsageFlags::TRANSFER_SRC | vk::ImageUsageFlags::TRANSFER_DST), None),
        );
        let (needs, part) =
            (gpu.get_image_memory_requirements(handle), vk::ImageSubresource::default().aspect_mask(COLOR.aspect_mask));
        if needs.size > BYTES || gpu.get_image_subresource_layout(handle, part).size != BYTES {
            unsupported("tightly packed linear images");
        }
        gpu.bind_image_memory(handle, buffer.memory, 0).unwrap();
        let (image, copy) = (Image { handle, view: vk::ImageView::null() }, gpu.local());
        gpu.run(|commands| {
            transition(gpu, commands, handle, Layout::PREINITIALIZED, Layout::GENERAL);
            image.copy_to(gpu, commands, copy);
            barrier(gpu, commands);
            gpu.cmd_clear_color_image(
                commands,
                handle,
                Layout::GENERAL,
                &vk::ClearColorValue { float32: [1.0; 4] },
                &[WHOLE],
            );
        });
        gpu.expect(copy, &noise(1));
        vec![!0; WORDS]
    });
}

/// An occlusion query over a draw of every pixel.
unsafe fn count_samples(gpu: &Gpu, then: impl FnOnce(vk::CommandBuffer, vk::QueryPool)) -> vk::QueryPool {
    let pool = gpu.own(gpu.create_query_pool(&vk::QueryPoolCreateInfo::default().query_count(1), None));
    let (painter, image) = (Painter::new(gpu, Painter::info(gpu)), Image::new(gpu, &Image::info()));
    gpu.reset_query_pool(pool, 0, 1);
    gpu.run(|commands| {
        gpu.cmd_begin_query(commands, pool, 0, vk::QueryControlFlags::PRECISE);
        image.render(gpu, commands, Default::default(), || painter.draw(gpu, commands));
        gpu.cmd_end_query(commands, pool, 0);
        then(commands, pool);
    });
    pool
}

unsafe fn with_precise_queries() -> Gpu {
    Setup { features: vk::PhysicalDeviceFeatures::default().occlusion_query_precise(true), ..Setup::default() }.open()
}

fn with_sample_count() -> Vec<u32> {
    [&[WORDS as u32], &noise(1)[1..]].concat()
}

unsafe fn write_query_results() {
    let gpu = with_precise_queries();
    overwrite(
        &gpu,
        |memory_type| gpu.mapped_in(memory_type),
        |buffer| {
            count_samples(&gpu, |commands, pool| {
                gpu.cmd_copy_query_pool_results(commands, pool, 0, 1, buffer.handle, 0, 4, vk::QueryResultFlags::WAIT)
            });
            with_sample_count()
        },
    );
}

/// The driver writes into the mapping on the program's thread, which makes it a host write.
unsafe fn query_into_mapping() {
    let gpu = with_precise_queries();
    for memory_type in gpu.host_memory_types() {
        let (buffer, pool) = (gpu.mapped_in(memory_type), count_samples(&gpu, |_, _| {}));
        buffer.write(&gpu, 0, &noise(1));
        gpu.get_query_pool_results(
            pool,
            0,
            std::slice::from_raw_parts_mut(buffer.words, 1),
            vk::QueryResultFlags::WAIT,
        )
        .unwrap();
        buffer.flush(&gpu);
        gpu.expect(buffer, &with_sample_count());
    }
}

/// One recording is submitted again and again.
unsafe fn resubmit() {
    overwrite_plain(|gpu, buffer| {
        let (commands, mut words) = (mixing(gpu, buffer, |_| {}), noise(1));
        for _ in 0..3 {
            assert!(buffer.read(gpu) == words);
            gpu.submit(commands, vk::Fence::null());
            gpu.device_wait_idle().unwrap();
            words = mixed(&words, 1);
        }
        words
    });
}

unsafe fn learn_from_event() {
    overwrite_plain(|gpu, buffer| {
        let event = gpu.own(gpu.create_event(&Default::default(), None));
        gpu.submit(
            mixing(gpu, buffer, |commands| gpu.cmd_set_event(commands, event, Stage::ALL_COMMANDS)),
            vk::Fence::null(),
        );
        while !gpu.get_event_status(event).unwrap() {
            std::thread::yield_now();
        }
        mixed(&noise(1), 1)
    });
}

/// Another thread waits, and for other work, which only a semaphore ties to the write.
unsafe fn learn_from_later_work() {
    overwrite_plain(|gpu, buffer| {
        let (written, done) = (gpu.own(gpu.create_semaphore(&Default::default(), None)), gpu.timeline());
        gpu.submit_between(0, &[], mixing(gpu, buffer, |_| {}), &[(written, 0)]);
        gpu.submit_between(gpu.queues.len() - 1, &[(written, 0)], gpu.record(|_| {}), &[(done, 1)]);
        on_threads(1, |_| gpu.wait(done, 1));
        mixed(&noise(1), 1)
    });
}

/// The host makes no call at all until a word that the device writes last has changed.
unsafe fn spin_on_mapping() {
    overwrite_plain(|gpu, buffer| {
        let flag = gpu.upload(&[0]);
        gpu.submit(
            mixing(gpu, buffer, |commands| gpu.cmd_fill_buffer(commands, flag.handle, 0, 4, 1)),
            vk::Fence::null(),
        );
        while flag.words.read_volatile() == 0 {
            std::thread::yield_now();
        }
        gpu.device_wait_idle().unwrap();
        mixed(&noise(1), 1)
    });
}

/// The work waits for an event, which the host sets once it has written the input.
unsafe fn release_with_event() {
    overwrite_plain(|gpu, buffer| {
        let (event, source, fence) =
            (gpu.own(gpu.create_event(&Default::default(), None)), gpu.upload(&noise(2)), gpu.fence());
        let commands = gpu.record(|commands| {
            let visible = vk::MemoryBarrier::default().src_access_mask(vk::AccessFlags::HOST_WRITE);
            let visible = [visible.dst_access_mask(vk::AccessFlags::TRANSFER_READ)];
            gpu.cmd_wait_events(commands, &[event], Stage::HOST, Stage::TRANSFER, &visible, &[], &[]);
            gpu.copy(commands, source, buffer);
        });
        gpu.submit(commands, fence);
        source.write(gpu, 0, &noise(3));
        gpu.set_event(event).unwrap();
        gpu.wait_for_fences(&[fence], true, u64::MAX).unwrap();
        noise(3)
    });
}
