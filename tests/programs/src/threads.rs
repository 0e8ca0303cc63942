//! Threads that reuse handles, free early, wait before the signal, and share the work of a frame.

use crate::kit::*;
use ash::vk;
use std::ffi::{CStr, CString};
use std::sync::Barrier;
use std::time::Duration;

programs![
    handle_reuse,
    free_during_submit,
    wait_before_signal,
    wait_before_submit,
    short_lived_threads,
    several_queues,
    render_on_threads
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

/// The thread that records each stage of a frame, with its passes and their draws.
const STAGES: [(&CStr, &[(&CStr, u32)]); 3] = [
    (c"shadows", &[(c"Cascade 0", 14), (c"Cascade 1", 9), (c"Cascade 2", 5)]),
    (c"scene", &[(c"Depth", 12), (c"Opaque", 20), (c"Transparent", 6)]),
    (c"effects", &[(c"Bloom", 5), (c"Tone mapping", 1)]),
];

/// A frame as an engine makes it: three threads record, with labels, while one streams buffers, and the first submits
/// with two frames in flight. The first argument is the number of frames. With a second, the streaming thread crashes.
unsafe fn render_on_threads() {
    let gpu = Setup { instance_extensions: vec![ash::ext::debug_utils::NAME], ..Setup::default() }.open();
    let (utils, painter) =
        (ash::ext::debug_utils::Device::new(&gpu.instance, &gpu), Painter::new(&gpu, Painter::info(&gpu)));
    let (target, frames, meeting) = (Image::new(&gpu, &Image::info()), argument(0).unwrap_or(8), Barrier::new(5));
    gpu.name(painter.0, c"gradient");
    gpu.name(target.view, c"colour target");
    let slots = [(); 2].map(|()| (gpu.fence(), STAGES.map(|_| gpu.command_buffer(vk::CommandBufferLevel::PRIMARY))));
    for (slot, (_, buffers)) in slots.iter().enumerate() {
        for (stage, (_, commands)) in STAGES.iter().zip(buffers) {
            gpu.name(*commands, &CString::new(format!("{} {slot}", stage.0.to_string_lossy())).unwrap());
        }
    }
    let record = |(pool, commands): (vk::CommandPool, vk::CommandBuffer), passes: &[(&CStr, u32)]| {
        gpu.reset_command_pool(pool, Default::default()).unwrap();
        gpu.begin_command_buffer(commands, &Default::default()).unwrap();
        for &(label, draws) in passes {
            utils.cmd_begin_debug_utils_label(commands, &vk::DebugUtilsLabelEXT::default().label_name(label));
            barrier(&gpu, commands);
            target.render(&gpu, commands, Default::default(), || {
                for _ in 0..draws {
                    // Stands for the engine's own work.
                    std::hint::black_box(noise(1));
                    painter.draw(&gpu, commands);
                }
            });
            utils.cmd_end_debug_utils_label(commands);
        }
        gpu.end_command_buffer(commands).unwrap();
    };
    let stream = |frame: u64| {
        let staging = [1, 2, 3].map(|seed| gpu.upload(&noise(seed)));
        if frame + 1 == frames && argument(1).is_some() {
            _ = gpu.bind_buffer_memory(vk::Buffer::null(), staging[0].memory, 4096);
        }
        staging.into_iter().for_each(|buffer| buffer.free(&gpu));
    };
    let run = |name: &CStr, before: &dyn Fn(u64), during: &dyn Fn(u64), after: &dyn Fn(u64)| {
        libc::pthread_setname_np(libc::pthread_self(), name.as_ptr());
        for frame in 0..frames {
            before(frame);
            meeting.wait();
            during(frame);
            meeting.wait();
            after(frame);
        }
    };
    let slot = |frame: u64| &slots[frame as usize % 2];
    let wait = |frame: u64| {
        if frame >= 2 {
            gpu.wait_for_fences(&[slot(frame).0], true, u64::MAX).unwrap();
            gpu.reset_fences(&[slot(frame).0]).unwrap();
        }
    };
    let submit = |frame: u64| {
        let (fence, buffers) = (slot(frame).0, slot(frame).1.map(|own| own.1));
        gpu.queue_submit(*gpu.queues[0].lock(), &[vk::SubmitInfo::default().command_buffers(&buffers)], fence).unwrap();
    };
    on_threads(5, |thread| match STAGES.get(thread) {
        Some((name, passes)) => run(name, &drop, &|frame| record(slot(frame).1[thread], passes), &drop),
        None if thread == 3 => run(c"streaming", &drop, &stream, &drop),
        None => run(c"submit", &wait, &drop, &submit),
    });
    gpu.device_wait_idle().unwrap();
}
