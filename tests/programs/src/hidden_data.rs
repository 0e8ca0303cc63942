//! Data that reaches the device without a plain mapping, and things that belong to the program alone.

use crate::kit::*;
use ash::ext::{debug_report, debug_utils, external_memory_host, host_image_copy};
use ash::khr::{external_memory_fd, external_semaphore_fd};
use ash::vk::{self, ExternalMemoryHandleTypeFlags as External, Handle};
use std::ffi::{CString, c_char, c_void};
use std::sync::atomic::{AtomicU32, Ordering};

programs![
    import_host_memory,
    copy_image_from_host,
    share_memory_by_fd,
    import_semaphore,
    sparse_buffer,
    name_objects,
    callbacks,
    allocators,
];

unsafe fn external_buffer(gpu: &Gpu, kind: External) -> vk::Buffer {
    let mut external = vk::ExternalMemoryBufferCreateInfo::default().handle_types(kind);
    gpu.own(gpu.create_buffer(&Buffer::info(BYTES).push_next(&mut external), None))
}

/// The memory has contents before it is imported, and is never mapped.
unsafe fn import_host_memory() {
    let gpu = Setup::default().extension(external_memory_host::NAME).open();
    let (words, kind) = (pages(BYTES as usize / 4096).cast::<u32>(), External::HOST_ALLOCATION_EXT);
    words.copy_from(noise(1).as_ptr(), WORDS);
    let mut allowed = vk::MemoryHostPointerPropertiesEXT::default();
    let ask = external_memory_host::Device::new(&gpu.instance, &gpu).fp().get_memory_host_pointer_properties_ext;
    ask(gpu.handle(), kind, words.cast(), &mut allowed).result().unwrap();
    let mut import = vk::ImportMemoryHostPointerInfoEXT::default().handle_type(kind).host_pointer(words.cast());
    let memory_type = gpu.memory_types(allowed.memory_type_bits, vk::MemoryPropertyFlags::HOST_COHERENT)[0];
    let info = vk::MemoryAllocateInfo::default().memory_type_index(memory_type).push_next(&mut import);
    let buffer = gpu.back(external_buffer(&gpu, kind), info);
    gpu.expect(buffer, &noise(1));
    for _ in 0..2 {
        words.copy_from(noise(2).as_ptr(), WORDS);
        gpu.expect(buffer, &noise(2));
        gpu.run(|commands| gpu.cmd_fill_buffer(commands, buffer.handle, 0, BYTES, 7));
        assert_eq!(*words.add(WORDS - 1), 7);
    }
}

/// Rows are padded, and the last one ends where readable memory does.
unsafe fn copy_image_from_host() {
    const ROW: usize = SIDE as usize + 13;
    let features = vk::PhysicalDeviceHostImageCopyFeaturesEXT::default().host_image_copy(true);
    let gpu = Setup::default().extension(host_image_copy::NAME).feature(features).open();
    let functions = host_image_copy::Device::new(&gpu.instance, &gpu);
    let image = Image::new(&gpu, &Image::info().usage(Image::USAGE | vk::ImageUsageFlags::HOST_TRANSFER_EXT));
    let (page, used) = (vktape_format::memory::page_size(), (SIDE as usize - 1) * ROW + SIDE as usize);
    let end = pages(33).add(32 * page);
    libc::mprotect(end.cast(), page, libc::PROT_NONE);
    let first = end.cast::<u32>().sub(used);
    for (index, row) in noise(1).chunks(SIDE as usize).enumerate() {
        first.add(index * ROW).copy_from(row.as_ptr(), row.len());
    }
    let region = vk::MemoryToImageCopyEXT::default().host_pointer(first.cast()).memory_row_length(ROW as u32);
    let regions = [region.image_subresource(COLOR).image_extent(Image::EXTENT.into())];
    let info =
        vk::CopyMemoryToImageInfoEXT::default().dst_image(image.handle).dst_image_layout(vk::ImageLayout::GENERAL);
    functions.copy_memory_to_image(&info.regions(&regions)).unwrap();
    let result = gpu.local();
    gpu.run(|commands| image.copy_to(&gpu, commands, result));
    gpu.expect(result, &noise(1));

    let mut back = vec![0u32; WORDS];
    let region = vk::ImageToMemoryCopyEXT::default().host_pointer(back.as_mut_ptr().cast()).image_subresource(COLOR);
    let regions = [region.image_extent(Image::EXTENT.into())];
    let info =
        vk::CopyImageToMemoryInfoEXT::default().src_image(image.handle).src_image_layout(vk::ImageLayout::GENERAL);
    functions.copy_image_to_memory(&info.regions(&regions)).unwrap();
    assert!(back == noise(1));
}

/// What the device writes to exported memory, it reads from the import.
unsafe fn share_memory_by_fd() {
    let (gpu, kind) = (Setup::default().extension(external_memory_fd::NAME).open(), External::OPAQUE_FD);
    let memory_type = gpu.memory_types(!0, vk::MemoryPropertyFlags::DEVICE_LOCAL)[0];
    let info = vk::MemoryAllocateInfo::default().memory_type_index(memory_type);
    let mut export = vk::ExportMemoryAllocateInfo::default().handle_types(kind);
    let exported = gpu.back(external_buffer(&gpu, kind), info.push_next(&mut export));
    let wanted = vk::MemoryGetFdInfoKHR::default().memory(exported.memory).handle_type(kind);
    let fd = external_memory_fd::Device::new(&gpu.instance, &gpu).get_memory_fd(&wanted).unwrap();
    let mut import = vk::ImportMemoryFdInfoKHR::default().handle_type(kind).fd(fd);
    let imported = gpu.back(external_buffer(&gpu, kind), info.push_next(&mut import));
    for seed in 1..=2 {
        let source = gpu.upload(&noise(seed));
        gpu.run(|commands| gpu.copy(commands, source, exported));
        gpu.expect(imported, &noise(seed));
    }
}

/// Nothing in the trace signals the semaphore: it comes from outside, already signalled.
unsafe fn import_semaphore() {
    let gpu = Setup::default().extension(external_semaphore_fd::NAME).open();
    let (semaphore, source, result) =
        (gpu.own(gpu.create_semaphore(&Default::default(), None)), gpu.upload(&noise(1)), gpu.local());
    let info = vk::ImportSemaphoreFdInfoKHR::default().semaphore(semaphore).flags(vk::SemaphoreImportFlags::TEMPORARY);
    let info = info.handle_type(vk::ExternalSemaphoreHandleTypeFlags::SYNC_FD).fd(-1);
    external_semaphore_fd::Device::new(&gpu.instance, &gpu).import_semaphore_fd(&info).unwrap();
    gpu.submit_between(0, &[(semaphore, 0)], gpu.record(|commands| gpu.copy(commands, source, result)), &[]);
    gpu.expect(result, &noise(1));
}

/// The buffer is bound to one block of a mapped allocation and then to another, and the host writes through the mapping.
unsafe fn sparse_buffer() {
    let gpu = Setup { features: vk::PhysicalDeviceFeatures::default().sparse_binding(true), ..Setup::default() }.open();
    let handle = gpu.own(gpu.create_buffer(&Buffer::info(BYTES).flags(vk::BufferCreateFlags::SPARSE_BINDING), None));
    let needs = gpu.get_buffer_memory_requirements(handle);
    for memory_type in gpu.memory_types(needs.memory_type_bits, vk::MemoryPropertyFlags::HOST_VISIBLE) {
        let blocks = gpu.buffer_in(memory_type, 2 * needs.size).map(&gpu);
        for block in [1, 0] {
            let bind = [vk::SparseMemoryBind::default()
                .size(needs.size)
                .memory(blocks.memory)
                .memory_offset(block * needs.size)];
            let (binds, fence) = ([vk::SparseBufferMemoryBindInfo::default().buffer(handle).binds(&bind)], gpu.fence());
            gpu.queue_bind_sparse(*gpu.queues[0].lock(), &[vk::BindSparseInfo::default().buffer_binds(&binds)], fence)
                .unwrap();
            gpu.wait_for_fences(&[fence], true, u64::MAX).unwrap();
            blocks.write(&gpu, (block * needs.size / 4) as usize, &noise(block));
            gpu.expect(Buffer { handle, ..blocks }, &noise(block));
        }
    }
}

/// Names an object of each type `my TYPE`. One more name has control characters.
unsafe fn name_objects() {
    let gpu = Setup { instance_extensions: vec![debug_utils::NAME], ..Setup::default() }.open();
    let utils = debug_utils::Device::new(&gpu.instance, &gpu);
    let name = |object_type: vk::ObjectType, object_handle: u64, text: &str| {
        let text = CString::new(text).unwrap();
        let info = vk::DebugUtilsObjectNameInfoEXT { object_type, object_handle, ..Default::default() };
        utils.set_debug_utils_object_name(&info.object_name(&text)).unwrap();
    };
    let (kernel, buffer, image) = (Kernel::mix(&gpu), gpu.upload(&noise(1)), Image::new(&gpu, &Image::info()));
    let (set, queue) = (kernel.set_of(&gpu, buffer, buffer), *gpu.queues[0].lock());
    gpu.own(gpu.create_sampler(&Default::default(), None));
    gpu.own(gpu.create_event(&Default::default(), None));
    gpu.own(gpu.create_pipeline_cache(&Default::default(), None));
    gpu.own(gpu.create_query_pool(&vk::QueryPoolCreateInfo::default().query_count(1), None));
    fn typed<H: Handle>(handle: H) -> (vk::ObjectType, u64) {
        (H::TYPE, handle.as_raw())
    }
    let others = [
        typed(gpu.handle()),
        typed(queue),
        typed(gpu.record(|_| {})),
        typed(set),
        typed(gpu.fence()),
        typed(gpu.timeline()),
    ];
    for (kind, handle) in gpu.owned().into_iter().chain(others) {
        name(kind, handle, &format!("my {kind:?}"));
    }
    name(vk::ObjectType::IMAGE, image.handle.as_raw(), "\x1b[2J\r\u{9b}wipe");
    gpu.run(|commands| kernel.dispatch(&gpu, commands, set, 5));
    gpu.expect(buffer, &mixed(&noise(1), 5));
}

static HEARD: AtomicU32 = AtomicU32::new(0);

/// Both kinds of callback are called, with the program's own data.
unsafe fn callbacks() {
    unsafe extern "system" fn on_message(
        _: vk::DebugUtilsMessageSeverityFlagsEXT,
        _: vk::DebugUtilsMessageTypeFlagsEXT,
        _: *const vk::DebugUtilsMessengerCallbackDataEXT,
        count: *mut c_void,
    ) -> u32 {
        (*count.cast::<AtomicU32>()).fetch_add(1, Ordering::Relaxed);
        vk::FALSE
    }
    unsafe extern "system" fn on_report(
        _: vk::DebugReportFlagsEXT,
        _: vk::DebugReportObjectTypeEXT,
        _: u64,
        _: usize,
        _: i32,
        _: *const c_char,
        _: *const c_char,
        count: *mut c_void,
    ) -> u32 {
        on_message(Default::default(), Default::default(), std::ptr::null(), count)
    }
    let gpu = Setup { instance_extensions: vec![debug_utils::NAME, debug_report::NAME], ..Setup::default() }.open();
    let (utils, reports) =
        (debug_utils::Instance::new(&ENTRY, &gpu.instance), debug_report::Instance::new(&ENTRY, &gpu.instance));
    let (severity, kind) =
        (vk::DebugUtilsMessageSeverityFlagsEXT::WARNING, vk::DebugUtilsMessageTypeFlagsEXT::PERFORMANCE);
    let info = vk::DebugUtilsMessengerCreateInfoEXT::default().message_severity(severity).message_type(kind);
    let info = info.pfn_user_callback(Some(on_message)).user_data(HEARD.as_ptr().cast());
    let messenger = utils.create_debug_utils_messenger(&info, None).unwrap();
    let info = vk::DebugReportCallbackCreateInfoEXT::default().flags(vk::DebugReportFlagsEXT::PERFORMANCE_WARNING);
    let info = info.pfn_callback(Some(on_report)).user_data(HEARD.as_ptr().cast());
    let (functions, mut reporter) = (reports.fp(), vk::DebugReportCallbackEXT::null());
    (functions.create_debug_report_callback_ext)(reports.instance(), &info, std::ptr::null(), &mut reporter)
        .result()
        .unwrap();
    utils.submit_debug_utils_message(
        severity,
        kind,
        &vk::DebugUtilsMessengerCallbackDataEXT::default().message(c"hello"),
    );
    assert!(HEARD.load(Ordering::Relaxed) > 0);
    gpu.expect(gpu.upload(&noise(1)), &noise(1));
    (functions.destroy_debug_report_callback_ext)(reports.instance(), reporter, std::ptr::null());
    utils.destroy_debug_utils_messenger(messenger, None);
}

/// The driver still allocates through the program's functions.
unsafe fn allocators() {
    unsafe extern "system" fn allocate(
        _: *mut c_void,
        size: usize,
        alignment: usize,
        _: vk::SystemAllocationScope,
    ) -> *mut c_void {
        HEARD.fetch_add(1, Ordering::Relaxed);
        libc::memalign(alignment, size)
    }
    unsafe extern "system" fn grow(
        _: *mut c_void,
        old: *mut c_void,
        size: usize,
        _: usize,
        _: vk::SystemAllocationScope,
    ) -> *mut c_void {
        libc::realloc(old, size)
    }
    unsafe extern "system" fn free(_: *mut c_void, block: *mut c_void) {
        libc::free(block);
    }
    let own = vk::AllocationCallbacks::default().pfn_allocation(Some(allocate)).pfn_reallocation(Some(grow));
    let (gpu, own) = (Gpu::new(), own.pfn_free(Some(free)).user_data(unreadable()));
    let handle = gpu.create_buffer(&Buffer::info(BYTES), Some(&own)).unwrap();
    let buffer =
        gpu.back(handle, vk::MemoryAllocateInfo::default().memory_type_index(gpu.host_memory_types()[0])).map(&gpu);
    buffer.write(&gpu, 0, &noise(1));
    gpu.expect(buffer, &noise(1));
    gpu.destroy_buffer(handle, Some(&own));
    assert!(HEARD.load(Ordering::Relaxed) > 0);
}
