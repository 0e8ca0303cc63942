//! Programs with enough calls or bytes to take the fast paths.

use crate::kit::*;
use ash::vk;

programs![record_on_threads, long_recordings, large_uploads, plain_uploads, large_upload_around_device_writes];

unsafe fn record_on_threads() {
    record(4, 10, 2000);
}

/// Each is longer than what the replayer lets a recorder fall behind by.
unsafe fn long_recordings() {
    record(2, 1, 80_000);
}

/// Each thread records rounds of numbered commands. The thread's index is in the top bits.
unsafe fn record(threads: usize, rounds: u32, steps: u32) {
    let gpu = Gpu::new();
    on_threads(threads, |thread| {
        let (pool, commands) = gpu.command_buffer(vk::CommandBufferLevel::PRIMARY);
        for round in 0..rounds {
            gpu.begin_command_buffer(commands, &Default::default()).unwrap();
            for step in round * steps..(round + 1) * steps {
                gpu.cmd_set_stencil_reference(commands, vk::StencilFaceFlags::FRONT, (thread as u32) << 28 | step);
            }
            gpu.end_command_buffer(commands).unwrap();
            gpu.reset_command_pool(pool, Default::default()).unwrap();
        }
        gpu.destroy(pool);
    });
    gpu.run(|_| {});
}

const PIECES: usize = 32;

/// 2 MiB that do not compress.
fn asset(seed: u64) -> Vec<u32> {
    (0..PIECES as u64).flat_map(|piece| noise(seed * 100 + piece)).collect()
}

unsafe fn expect_piece(gpu: &Gpu, staging: Buffer, first_word: usize, words: &[u32]) {
    let (piece, place) =
        (gpu.local(), vk::BufferCopy { src_offset: 4 * first_word as u64, dst_offset: 0, size: BYTES });
    gpu.run(|commands| gpu.cmd_copy_buffer(commands, staging.handle, piece.handle, &[place]));
    gpu.expect(piece, &words[..WORDS]);
}

unsafe fn staging(gpu: &Gpu) -> Buffer {
    gpu.buffer_in(gpu.host_memory_types()[0], (PIECES as u64 + 1) * BYTES).map(gpu)
}

/// 48 MiB that compress to almost nothing, over enough time for a watermark, and so a seek point, to fall among them.
unsafe fn plain_uploads() {
    let gpu = Gpu::new();
    let staging = staging(&gpu);
    for round in 0..24 {
        let words = vec![0x0101_0101 * (1 + round % 3); PIECES * WORDS];
        staging.write(&gpu, 0, &words);
        expect_piece(&gpu, staging, round as usize * WORDS, &words);
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}

/// Two assets, sent three times each, the last time at an odd place. With an argument, it then aborts.
unsafe fn large_uploads() {
    let gpu = Gpu::new();
    let staging = staging(&gpu);
    for (first, seed) in [0, 0, 333].into_iter().flat_map(|first| [(first, 1), (first, 2)]) {
        let words = asset(seed);
        staging.write(&gpu, first, &words);
        for piece in [0, 13, PIECES - 1] {
            expect_piece(&gpu, staging, first + piece * WORDS, &words[piece * WORDS..]);
        }
    }
    if argument(0).is_some() {
        std::process::abort();
    }
}

/// The host fills a mapping but for a few words, which the device writes before any wait.
unsafe fn large_upload_around_device_writes() {
    let gpu = Gpu::new();
    let (staging, gate, mut words) = (staging(&gpu), gpu.timeline(), asset(1));
    let island = 3 * WORDS + 64..3 * WORDS + 80;
    let fill = gpu.record(|commands| gpu.cmd_fill_buffer(commands, staging.handle, 4 * island.start as u64, 64, 77));
    gpu.submit_between(0, &[], fill, &[(gate, 1)]);
    staging.write(&gpu, 0, &words[..island.start]);
    staging.write(&gpu, island.end, &words[island.end..]);
    gpu.run(|_| {});
    words[island].fill(77);
    expect_piece(&gpu, staging, 3 * WORDS, &words[3 * WORDS..]);
}
