//! A replay's devices, as a snapshot reads them.

use crate::device::Device;
use crate::hooks;
use crate::world::{Owner, World};
use ash::prelude::VkResult;
use ash::vk::{self, ObjectType};
use std::sync::Arc;
use vktape_driver::Gpu;
use vktape_driver::snapshot::Devices;

fn find(world: &World, device: u64) -> Option<&Device> {
    let owner = world.objects.find(0, ObjectType::DEVICE.as_raw(), device)?.data.owner;
    if let Owner::Device(device) = &world.owners[owner as usize] { Some(device) } else { None }
}

impl Devices for World {
    fn device(&mut self, device: u64) -> Option<(Arc<Gpu>, (vk::Queue, u32))> {
        find(self, device).and_then(|device| Some((device.gpu.clone(), device.best_queue()?)))
    }

    fn live(&self, device: u64, kind: ObjectType, handle: u64) -> u64 {
        self.objects.find(device, kind.as_raw(), handle).map_or(0, |object| object.data.handle)
    }

    fn shows_device_writes(&self, device: u64, memory: u64) -> bool {
        let memory = self.live(device, ObjectType::DEVICE_MEMORY, memory);
        let block = find(self, device).and_then(|device| device.port.as_ref()?.memory.blocks.get(&memory));
        block.is_none_or(|block| !block.is_opaque)
    }

    fn read_memory(&mut self, device: u64, memory: u64, offset: u64, bytes: &mut [u8]) -> VkResult<()> {
        hooks::read_memory(self, device, memory, offset, bytes).map_err(|_| vk::Result::ERROR_MEMORY_MAP_FAILED)
    }

    /// They are stand-ins.
    fn can_read_presented(&self, _: &Gpu) -> bool {
        true
    }
}
