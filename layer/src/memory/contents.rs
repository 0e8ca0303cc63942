//! What an allocation holds, for a snapshot.

use super::{MappedMemory, slow_to_read};
use ash::prelude::VkResult;

impl MappedMemory {
    pub fn is_quick_to_read(&self, memory: u64) -> bool {
        self.allocations.get(&memory).is_some_and(|own| !slow_to_read(&self.gpu.physical, own.flags))
    }

    /// Reads a host-visible allocation of an idle device. Of one that is slow to read, it gives only what the host has
    /// written or seen, and leaves the bytes as they are if that is nothing.
    pub fn read(&self, memory: u64, offset: u64, bytes: &mut [u8]) -> VkResult<()> {
        let Some(own) = self.allocations.get(&memory).filter(|own| offset + bytes.len() as u64 <= own.size) else {
            return Ok(());
        };
        // SAFETY: each start is that of a mapping of the whole allocation, which only the lock's holder changes.
        unsafe {
            let mut copy = |start: usize| bytes.as_mut_ptr().copy_from((start + offset as usize) as _, bytes.len());
            if !self.is_quick_to_read(memory) {
                own.view.iter().for_each(|view| copy(view.pair.reference));
                return Ok(());
            }
            let start =
                own.view.map_or_else(|| self.gpu.map(own.handle).map(|start| start as usize), |view| Ok(view.real))?;
            self.gpu.invalidate(own.handle, own.flags);
            copy(start);
            if own.view.is_none() {
                self.gpu.device.unmap_memory(own.handle);
            }
        }
        Ok(())
    }
}
