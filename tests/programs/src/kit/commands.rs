//! Recording, submitting and waiting.

use super::{BYTES, Buffer, Gpu};
use ash::vk::{self, AccessFlags as Access, PipelineStageFlags as Stage};

/// Orders everything before against everything after, the host included.
pub unsafe fn barrier(gpu: &Gpu, commands: vk::CommandBuffer) {
    let all = vk::MemoryBarrier::default()
        .src_access_mask(Access::MEMORY_WRITE | Access::HOST_WRITE)
        .dst_access_mask(Access::MEMORY_READ | Access::MEMORY_WRITE | Access::HOST_READ);
    let stages = Stage::ALL_COMMANDS | Stage::HOST;
    gpu.cmd_pipeline_barrier(commands, stages, stages, Default::default(), &[all], &[], &[]);
}

impl Gpu {
    /// A command buffer in a pool of its own, so that any thread may use it.
    pub unsafe fn command_buffer(&self, level: vk::CommandBufferLevel) -> (vk::CommandPool, vk::CommandBuffer) {
        let pool = self.own(self.create_command_pool(&Default::default(), None));
        let info = vk::CommandBufferAllocateInfo::default().command_pool(pool).level(level).command_buffer_count(1);
        (pool, self.allocate_command_buffers(&info).unwrap()[0])
    }

    /// A command buffer that has what `body` records between two barriers.
    pub unsafe fn record(&self, body: impl FnOnce(vk::CommandBuffer)) -> vk::CommandBuffer {
        let commands = self.command_buffer(vk::CommandBufferLevel::PRIMARY).1;
        self.begin_command_buffer(commands, &Default::default()).unwrap();
        barrier(self, commands);
        body(commands);
        barrier(self, commands);
        self.end_command_buffer(commands).unwrap();
        commands
    }

    pub unsafe fn record_secondary(
        &self,
        flags: vk::CommandBufferUsageFlags,
        inherited: &vk::CommandBufferInheritanceInfo,
        body: impl FnOnce(vk::CommandBuffer),
    ) -> vk::CommandBuffer {
        let commands = self.command_buffer(vk::CommandBufferLevel::SECONDARY).1;
        self.begin_command_buffer(
            commands,
            &vk::CommandBufferBeginInfo::default().flags(flags).inheritance_info(inherited),
        )
        .unwrap();
        body(commands);
        self.end_command_buffer(commands).unwrap();
        commands
    }

    pub unsafe fn submit(&self, commands: vk::CommandBuffer, fence: vk::Fence) {
        self.queue_submit(*self.queues[0].lock(), &[vk::SubmitInfo::default().command_buffers(&[commands])], fence)
            .unwrap();
    }

    /// Submits to the queue at this index, between semaphores and their values.
    pub unsafe fn submit_between(
        &self,
        queue: usize,
        waits: &[(vk::Semaphore, u64)],
        commands: vk::CommandBuffer,
        signals: &[(vk::Semaphore, u64)],
    ) {
        let info = |&(semaphore, value)| {
            let info = vk::SemaphoreSubmitInfo::default().semaphore(semaphore).value(value);
            info.stage_mask(vk::PipelineStageFlags2::ALL_COMMANDS)
        };
        let [waits, signals] = [waits, signals].map(|pairs| pairs.iter().map(info).collect::<Vec<_>>());
        let commands = [vk::CommandBufferSubmitInfo::default().command_buffer(commands)];
        let batch = vk::SubmitInfo2::default().wait_semaphore_infos(&waits).signal_semaphore_infos(&signals);
        self.queue_submit2(*self.queues[queue].lock(), &[batch.command_buffer_infos(&commands)], vk::Fence::null())
            .unwrap();
    }

    /// Records, submits and waits.
    pub unsafe fn run(&self, body: impl FnOnce(vk::CommandBuffer)) {
        let fence = self.fence();
        self.submit(self.record(body), fence);
        self.wait_for_fences(&[fence], true, u64::MAX).unwrap();
        self.destroy(fence);
    }

    pub unsafe fn copy(&self, commands: vk::CommandBuffer, from: Buffer, to: Buffer) {
        self.cmd_copy_buffer(commands, from.handle, to.handle, &[vk::BufferCopy::default().size(BYTES)]);
    }

    pub unsafe fn fence(&self) -> vk::Fence {
        self.own(self.create_fence(&Default::default(), None))
    }

    pub unsafe fn timeline(&self) -> vk::Semaphore {
        let mut kind = vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        self.own(self.create_semaphore(&vk::SemaphoreCreateInfo::default().push_next(&mut kind), None))
    }

    pub unsafe fn signal(&self, semaphore: vk::Semaphore, value: u64) {
        self.signal_semaphore(&vk::SemaphoreSignalInfo::default().semaphore(semaphore).value(value)).unwrap();
    }

    pub unsafe fn wait(&self, semaphore: vk::Semaphore, value: u64) {
        self.wait_semaphores(&vk::SemaphoreWaitInfo::default().semaphores(&[semaphore]).values(&[value]), u64::MAX)
            .unwrap();
    }
}
