//! Writes to mapped memory. Each program does its thing in every host-visible memory type, and needs no display.

use crate::kit::*;
use ash::vk;
use std::io::Write;
use std::os::unix::fs::FileExt;

programs![
    upload,
    stream,
    animate,
    read_into_mapping,
    own_segv_handler,
    block_signals,
    read_back,
    device_writes_only,
    share_a_page,
    share_a_page_in_flight,
    rewrite_same_bytes,
    write_zeros,
    remap_large,
    map_part,
    map_memory2,
    write_after_submit,
    write_on_other_threads,
    reuse_allocations,
];

unsafe fn in_each_type(gpu: Gpu, body: impl Fn(&Gpu, u32)) {
    gpu.host_memory_types().into_iter().for_each(|memory_type| body(&gpu, memory_type));
}

/// Runs `body` on a new mapping in each memory type.
unsafe fn in_each_mapping(body: impl Fn(&Gpu, Buffer)) {
    in_each_type(Gpu::new(), |gpu, memory_type| body(gpu, gpu.mapped_in(memory_type)));
}

unsafe fn write_and_expect(gpu: &Gpu, buffer: Buffer, words: &[u32]) {
    buffer.write(gpu, 0, words);
    gpu.expect(buffer, words);
}

unsafe fn fill(gpu: &Gpu, buffer: Buffer, value: u32) {
    gpu.run(|commands| gpu.cmd_fill_buffer(commands, buffer.handle, 0, BYTES, value));
}

unsafe fn upload() {
    in_each_mapping(|gpu, buffer| (1..=3).for_each(|seed| write_and_expect(gpu, buffer, &noise(seed))));
}

/// 32 MiB that do not compress.
unsafe fn stream() {
    in_each_mapping(|gpu, buffer| (0..512).for_each(|seed| write_and_expect(gpu, buffer, &noise(seed))));
    println!("all done");
}

/// Single bytes change all over a buffer, frame after frame; then one word does, after pauses of every length.
unsafe fn animate() {
    in_each_mapping(|gpu, buffer| {
        let (mut words, other) = (noise(1), gpu.local());
        for frame in 0..6 {
            let moved = words.iter_mut().enumerate().skip(frame).step_by(3);
            moved.for_each(|(index, word)| *word ^= 0x55 << (index % 4 * 8));
            write_and_expect(gpu, buffer, &words);
        }
        for pause in 0..6 {
            (0..pause).for_each(|_| fill(gpu, other, 0));
            words[pause * 1500] ^= 1;
            buffer.write(gpu, pause * 1500, &words[pause * 1500..][..1]);
            gpu.expect(buffer, &words);
        }
    });
}

/// The kernel does the writing, where no signal could tell of it.
unsafe fn read_into_mapping() {
    let mut file = memory_file();
    file.write_all(&bytes(&noise(2))).unwrap();
    in_each_mapping(|gpu, buffer| {
        write_and_expect(gpu, buffer, &noise(1));
        file.read_exact_at(std::slice::from_raw_parts_mut(buffer.words.cast(), BYTES as usize), 0).unwrap();
        buffer.flush(gpu);
        gpu.expect(buffer, &noise(2));
    });
}

unsafe fn own_segv_handler() {
    unsafe extern "C" fn report_crash(_: i32) {
        libc::_exit(66);
    }
    in_each_mapping(|gpu, buffer| {
        write_and_expect(gpu, buffer, &noise(1));
        libc::signal(libc::SIGSEGV, report_crash as *const () as usize);
        write_and_expect(gpu, buffer, &noise(2));
    });
}

/// With every signal blocked, the program takes its own with `sigwait`. No other thread may take it first.
unsafe fn block_signals() {
    let mut all = std::mem::zeroed();
    libc::sigfillset(&mut all);
    libc::pthread_sigmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
    in_each_mapping(|gpu, buffer| {
        write_and_expect(gpu, buffer, &noise(1));
        libc::kill(libc::getpid(), libc::SIGUSR1);
        write_and_expect(gpu, buffer, &noise(2));
        let mut taken = 0;
        libc::sigwait(&all, &mut taken);
        assert_eq!(taken, libc::SIGUSR1);
    });
}

/// The host changes a result in place, and the device goes on from there.
unsafe fn read_back() {
    in_each_mapping(|gpu, buffer| {
        let (kernel, mut words) = (Kernel::mix(gpu), noise(1));
        let set = kernel.set_of(gpu, buffer, buffer);
        buffer.write(gpu, 0, &words);
        for round in 0..4 {
            gpu.run(|commands| kernel.dispatch(gpu, commands, set, round));
            words = mixed(&words, round);
            assert!(buffer.read(gpu) == words);
            for index in (round as usize..WORDS).step_by(777) {
                words[index] = !words[index];
                buffer.write(gpu, index, &words[index..=index]);
            }
        }
        gpu.expect(buffer, &words);
    });
}

/// The host writes nothing, so the trace must hold no memory.
unsafe fn device_writes_only() {
    in_each_mapping(|gpu, buffer| {
        let (kernel, source) = (Kernel::mix(gpu), gpu.local());
        fill(gpu, source, 5);
        for salt in 0..4 {
            gpu.run(|commands| kernel.dispatch(gpu, commands, kernel.set_of(gpu, source, buffer), salt));
            assert!(buffer.read(gpu) == mixed(&[5; WORDS], salt));
            gpu.expect(buffer, &mixed(&[5; WORDS], salt));
        }
    });
}

/// The device has bytes 256 to 511 of the first page, and the host the 256 before them.
unsafe fn take_turns_in_a_page(gpu: &Gpu, buffer: Buffer, host_waits: bool) {
    let (mut words, done) = (noise(1), gpu.timeline());
    buffer.write(gpu, 0, &words);
    for round in 1..=4 {
        let commands = gpu.record(|commands| gpu.cmd_fill_buffer(commands, buffer.handle, 256, 256, round));
        gpu.submit_between(0, &[], commands, &[(done, round.into())]);
        if host_waits {
            gpu.wait(done, round.into());
        } else {
            std::thread::sleep(std::time::Duration::from_millis(u64::from(round) % 2 * 10));
        }
        words[..64].fill(100 + round);
        words[64..128].fill(round);
        buffer.write(gpu, 0, &words[..64]);
        gpu.expect(buffer, &words);
    }
}

unsafe fn share_a_page() {
    in_each_mapping(|gpu, buffer| take_turns_in_a_page(gpu, buffer, true));
}

unsafe fn share_a_page_in_flight() {
    in_each_mapping(|gpu, buffer| take_turns_in_a_page(gpu, buffer, false));
}

/// The device overwrites the mapping, by a transfer and by a shader, and the host puts back what it wrote before.
unsafe fn rewrite_same_bytes() {
    in_each_mapping(|gpu, buffer| {
        write_and_expect(gpu, buffer, &noise(1));
        fill(gpu, buffer, 7);
        write_and_expect(gpu, buffer, &noise(1));
        let kernel = Kernel::mix(gpu);
        gpu.run(|commands| kernel.dispatch(gpu, commands, kernel.set_of(gpu, buffer, buffer), 1));
        write_and_expect(gpu, buffer, &noise(1));
    });
}

/// The host's first write is of zeros, over what the device wrote before the memory was ever mapped.
unsafe fn write_zeros() {
    in_each_type(Gpu::new(), |gpu, memory_type| {
        let buffer = gpu.buffer_in(memory_type, BYTES);
        fill(gpu, buffer, 7);
        let mut words = vec![7; WORDS];
        words[..WORDS / 2].fill(0);
        buffer.map(gpu).write(gpu, 0, &words[..WORDS / 2]);
        gpu.expect(buffer, &words);
    });
}

/// Maps 256 MiB, or a quarter of a smaller heap, a thousand times or as often as given, to change one word.
unsafe fn remap_large() {
    in_each_type(Gpu::new(), |gpu, memory_type| {
        let heap = gpu.memory.memory_heaps[gpu.memory.memory_types[memory_type as usize].heap_index as usize];
        let (buffer, mut words) = (gpu.buffer_in(memory_type, (heap.size / 4).min(256 << 20)), vec![3; WORDS]);
        fill(gpu, buffer, 3);
        for round in 0..argument(0).unwrap_or(1000) as usize {
            let index = round * 1031 % WORDS;
            words[index] = round as u32;
            buffer.map(gpu).write(gpu, index, &words[index..=index]);
            gpu.unmap_memory(buffer.memory);
        }
        gpu.expect(buffer, &words);
    });
}

/// Mappings that start and end inside pages, each unmapped before the submit.
unsafe fn write_in_parts(
    gpu: &Gpu,
    memory_type: u32,
    map: impl Fn(Buffer, u64, u64) -> *mut u32,
    unmap: impl Fn(Buffer),
) {
    let (buffer, words) = (gpu.buffer_in(memory_type, BYTES), noise(1));
    for (index, part) in words.chunks(1344).enumerate().rev() {
        let (offset, size) = (4 * 1344 * index as u64, 4 * part.len() as u64);
        map(buffer, offset, size).copy_from(part.as_ptr(), part.len());
        let range = vk::MappedMemoryRange::default().memory(buffer.memory).offset(offset).size(size);
        gpu.flush_mapped_memory_ranges(&[range]).unwrap();
        unmap(buffer);
    }
    gpu.expect(buffer, &words);
}

unsafe fn map_part() {
    in_each_type(Gpu::new(), |gpu, memory_type| {
        let map = |buffer: Buffer, offset, size| {
            gpu.map_memory(buffer.memory, offset, size, Default::default()).unwrap().cast()
        };
        write_in_parts(gpu, memory_type, map, |buffer| gpu.unmap_memory(buffer.memory));
    });
}

unsafe fn map_memory2() {
    in_each_type(Setup::default().extension(ash::khr::map_memory2::NAME).open(), |gpu, memory_type| {
        let functions = ash::khr::map_memory2::Device::new(&gpu.instance, gpu);
        let functions = functions.fp();
        let map = |buffer: Buffer, offset, size| {
            let (info, mut address) = (vk::MemoryMapInfoKHR::default().memory(buffer.memory), std::ptr::null_mut());
            (functions.map_memory2_khr)(gpu.handle(), &info.offset(offset).size(size), &mut address).result().unwrap();
            address.cast()
        };
        let unmap = |buffer: Buffer| {
            let info = vk::MemoryUnmapInfoKHR::default().memory(buffer.memory);
            (functions.unmap_memory2_khr)(gpu.handle(), &info).result().unwrap();
        };
        write_in_parts(gpu, memory_type, map, unmap);
    });
}

/// The work's input is written after its submit, and before the host signal that lets it start.
unsafe fn write_after_submit() {
    in_each_mapping(|gpu, buffer| {
        let (gate, result) = (gpu.timeline(), gpu.local());
        buffer.write(gpu, 0, &noise(1));
        gpu.submit_between(0, &[(gate, 1)], gpu.record(|commands| gpu.copy(commands, buffer, result)), &[(gate, 2)]);
        buffer.write(gpu, 0, &noise(2));
        gpu.signal(gate, 1);
        gpu.wait(gate, 2);
        gpu.expect(result, &noise(2));
    });
}

/// Four threads write their own strips of one mapping and submit copies, so that each collects the others' writes.
unsafe fn write_on_other_threads() {
    const STRIP: usize = 256;
    in_each_mapping(|gpu, buffer| {
        let (words, result) = (&noise(1), gpu.local());
        let work = move |thread: usize| {
            for first in (thread * STRIP..WORDS).step_by(4 * STRIP) {
                buffer.write(gpu, thread * STRIP, &words[first..first + STRIP]);
                let [src_offset, dst_offset, size] = [thread * STRIP, first, STRIP].map(|words| 4 * words as u64);
                let strip = vk::BufferCopy { src_offset, dst_offset, size };
                gpu.run(|commands| gpu.cmd_copy_buffer(commands, buffer.handle, result.handle, &[strip]));
            }
        };
        on_threads(4, work);
        gpu.expect(result, words);
    });
}

/// Memory is freed while mapped, and its successor, which may have the same handle and address, gets the same bytes.
unsafe fn reuse_allocations() {
    in_each_type(Gpu::new(), |gpu, memory_type| {
        for seed in [1, 1, 2, 2] {
            let buffer = gpu.mapped_in(memory_type);
            write_and_expect(gpu, buffer, &noise(seed));
            fill(gpu, buffer, 9);
            buffer.free(gpu);
        }
    });
}
