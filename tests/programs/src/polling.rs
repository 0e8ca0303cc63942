//! Programs that learn only by polling that work is done, and then overwrite its input.

use crate::kit::*;
use ash::vk;
use std::time::Duration;

programs![
    poll_fence,
    poll_zero_timeout,
    wait_for_any,
    poll_query,
    poll_counter,
    poll_event,
    poll_brief_event,
    poll_millions
];

/// The ways in which one piece of work shows that it is done.
struct Signs {
    fence: vk::Fence,
    semaphore: vk::Semaphore,
    event: vk::Event,
    queries: vk::QueryPool,
}

/// Submits slow work that reads its source last. A replay that does not wait has zeroed the source by then.
unsafe fn poll(is_done: impl Fn(&Gpu, &Signs) -> bool) {
    let gpu = Gpu::new();
    let queries = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(1);
    let (queries, event) =
        (gpu.own(gpu.create_query_pool(&queries, None)), gpu.own(gpu.create_event(&Default::default(), None)));
    let signs = Signs { fence: gpu.fence(), semaphore: gpu.timeline(), event, queries };
    let (source, result) = (gpu.upload(&noise(1)), gpu.local());
    gpu.reset_query_pool(queries, 0, 1);
    let commands = gpu.record(|commands| {
        dawdle(&gpu, commands);
        gpu.copy(commands, source, result);
        barrier(&gpu, commands);
        gpu.cmd_write_timestamp(commands, vk::PipelineStageFlags::BOTTOM_OF_PIPE, queries, 0);
        gpu.cmd_set_event(commands, event, vk::PipelineStageFlags::ALL_COMMANDS);
    });
    gpu.submit_between(0, &[], commands, &[(signs.semaphore, 1)]);
    gpu.queue_submit(*gpu.queues[0].lock(), &[], signs.fence).unwrap();
    while !is_done(&gpu, &signs) {
        std::thread::sleep(Duration::from_millis(1));
    }
    source.write(&gpu, 0, &[0; WORDS]);
    gpu.expect(result, &noise(1));
}

/// Keeps the device busy for tens of milliseconds.
unsafe fn dawdle(gpu: &Gpu, commands: vk::CommandBuffer) {
    let scratch = gpu.buffer_in(gpu.memory_types(!0, vk::MemoryPropertyFlags::DEVICE_LOCAL)[0], 32 << 20);
    for round in 0..8 {
        gpu.cmd_fill_buffer(commands, scratch.handle, 0, vk::WHOLE_SIZE, 0x0102_0304 + round);
        barrier(gpu, commands);
    }
}

unsafe fn poll_fence() {
    poll(|gpu, signs| gpu.get_fence_status(signs.fence).unwrap());
}

unsafe fn poll_zero_timeout() {
    poll(|gpu, signs| gpu.wait_for_fences(&[signs.fence], true, 0).is_ok());
}

/// The other fence is never signalled.
unsafe fn wait_for_any() {
    poll(|gpu, signs| gpu.wait_for_fences(&[gpu.fence(), signs.fence], false, 1_000_000).is_ok());
}

unsafe fn poll_query() {
    poll(|gpu, signs| {
        let mut answer = [[0u64; 2]];
        let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WITH_AVAILABILITY;
        gpu.get_query_pool_results(signs.queries, 0, &mut answer, flags).is_ok() && answer[0][1] != 0
    });
}

unsafe fn poll_counter() {
    poll(|gpu, signs| gpu.get_semaphore_counter_value(signs.semaphore).unwrap() == 1);
}

unsafe fn poll_event() {
    poll(|gpu, signs| gpu.get_event_status(signs.event).unwrap());
}

/// The device sets an event and resets it soon after. The program sees it set, and a replay may well not.
unsafe fn poll_brief_event() {
    let gpu = Gpu::new();
    let (event, source) = (gpu.own(gpu.create_event(&Default::default(), None)), gpu.upload(&noise(1)));
    let commands = gpu.record(|commands| {
        gpu.cmd_set_event(commands, event, vk::PipelineStageFlags::ALL_COMMANDS);
        dawdle(&gpu, commands);
        gpu.cmd_reset_event(commands, event, vk::PipelineStageFlags::ALL_COMMANDS);
    });
    let mut was_seen = false;
    while !was_seen {
        let fence = gpu.fence();
        gpu.submit(commands, fence);
        while !gpu.get_fence_status(fence).unwrap() {
            was_seen |= gpu.get_event_status(event).unwrap();
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    gpu.expect(source, &noise(1));
}

unsafe fn poll_millions() {
    let gpu = Gpu::new();
    let (gate, source, result) = (gpu.timeline(), gpu.upload(&noise(1)), gpu.local());
    gpu.submit_between(0, &[(gate, 1)], gpu.record(|commands| gpu.copy(commands, source, result)), &[(gate, 2)]);
    for _ in 0..2_000_000 {
        assert_eq!(gpu.get_semaphore_counter_value(gate), Ok(0));
    }
    gpu.signal(gate, 1);
    while gpu.get_semaphore_counter_value(gate) != Ok(2) {}
    source.write(&gpu, 0, &[0; WORDS]);
    gpu.expect(result, &noise(1));
}
