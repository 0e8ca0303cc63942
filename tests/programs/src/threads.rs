//! Threads that reuse handles, free early, and wait before the signal.

use crate::kit::*;
use ash::vk;
use std::time::Duration;

programs![
    handle_reuse,
    free_during_submit,
    wait_before_signal,
    wait_before_submit,
    short_lived_threads,
    several_queues
];

const ROW: usize = SIDE as usize;

/// Uploads one row through a buffer of its own.
unsafe fn upload_row(gpu: &Gpu, words: &[u32], row: usize, result: Buffer) {
    let staging = gpu.upload(&words[row * ROW..][..ROW]);
    let place = vk::BufferCopy { src_offset: 0, dst_offset: (4 * row * ROW) as u64, size: 4 * ROW as u64 };
    gpu.run(|commands| gpu.cmd_copy_buffer(commands, staging.handle, result.handle, &[place]));
    staging.free(gpu);
}

/// The driver gives one thread the values that another has just freed.
unsafe fn handle_reuse() {
    let gpu = Gpu::new();
    let (words, result) = (noise(1), gpu.local());
    on_threads(4, |thread| {
        for row in (thread..ROW).step_by(4) {
            (0..10).for_each(|_| gpu.local().free(&gpu));
            upload_row(&gpu, &words, row, result);
        }
    });
    gpu.expect(result, &words);
}

/// One thread frees a submit's source as soon as the work is done. With a slow submit, that is before it returns.
unsafe fn free_during_submit() {
    let gpu = Gpu::new();
    let (done, result) = (gpu.timeline(), gpu.local());
    for round in 1..=4 {
        let source = gpu.upload(&noise(round));
        let commands = gpu.record(|commands| gpu.copy(commands, source, result));
        on_threads(2, |thread| {
            if thread == 0 {
                return gpu.submit_between(0, &[], commands, &[(done, round)]);
            }
            gpu.wait(done, round);
            source.free(&gpu);
            gpu.upload(&noise(99));
        });
        gpu.expect(result, &noise(round));
    }
}

/// Eight threads pass a turn round, so a wait starts before its signal and may end before that signal returns.
unsafe fn wait_before_signal() {
    let gpu = Gpu::new();
    let (turn, mut words) = (gpu.timeline(), noise(1));
    let buffer = gpu.upload(&words);
    on_threads(8, |thread| {
        for own in (thread as u64..800).step_by(8) {
            gpu.wait(turn, own);
            buffer.write(&gpu, own as usize % 100, &[own as u32]);
            gpu.signal(turn, own + 1);
        }
    });
    (0..100).for_each(|index| words[index] = 700 + index as u32);
    gpu.expect(buffer, &words);
}

/// Threads wait for a fence, a semaphore and an idle queue, all held up by a signal that comes later.
unsafe fn wait_before_submit() {
    let gpu = Gpu::new();
    let (gate, fence, source, result) = (gpu.timeline(), gpu.fence(), gpu.upload(&noise(1)), gpu.local());
    gpu.submit_between(0, &[(gate, 1)], gpu.record(|commands| gpu.copy(commands, source, result)), &[(gate, 2)]);
    gpu.submit(gpu.record(|_| {}), fence);
    on_threads(4, |thread| match thread {
        0 => gpu.wait_for_fences(&[fence], true, u64::MAX).unwrap(),
        1 => gpu.wait(gate, 2),
        2 => gpu.queue_wait_idle(*gpu.queues[0].lock()).unwrap(),
        _ => {
            std::thread::sleep(Duration::from_millis(30));
            gpu.signal(gate, 1);
        }
    });
    gpu.expect(result, &noise(1));
}

unsafe fn short_lived_threads() {
    let gpu = Gpu::new();
    let (words, result) = (noise(1), gpu.local());
    for row in 0..ROW {
        on_threads(8, |thread| match thread {
            0 => upload_row(&gpu, &words, row, result),
            _ => gpu.destroy(gpu.fence()),
        });
    }
    gpu.expect(result, &words);
}

/// A chain of dispatches goes round all the queues. Where there are enough, it is submitted from the last step back.
unsafe fn several_queues() {
    const STEPS: usize = 4;
    let gpu = Gpu::new();
    let (kernel, buffer, progress) = (Kernel::mix(&gpu), gpu.upload(&noise(1)), gpu.timeline());
    let set = kernel.set_of(&gpu, buffer, buffer);
    for index in 0..STEPS {
        let step = if gpu.queues.len() < STEPS { index } else { STEPS - 1 - index };
        let commands = gpu.record(|commands| kernel.dispatch(&gpu, commands, set, step as u32));
        gpu.submit_between(
            step % gpu.queues.len(),
            &[(progress, step as u64)],
            commands,
            &[(progress, step as u64 + 1)],
        );
    }
    gpu.wait(progress, STEPS as u64);
    gpu.expect(buffer, &(0..STEPS as u32).fold(noise(1), |words, salt| mixed(&words, salt)));
}
