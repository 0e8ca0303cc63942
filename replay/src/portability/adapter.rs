//! The commands that change on a device that is not the captured one, before their ordinary hooks see them.

use super::{Port, memory, ownership, queues, resources};
use crate::call::Call;
use crate::hooks::Context;
use crate::report::Result;
use crate::world::World;
use vktape_format::Packet;
use vktape_format::api::Name;
use vktape_format::api::abi::Args;
use vktape_format::api::args::*;

/// It may be run only for its own commands, with decoded arguments.
type Stage = unsafe fn(&mut Context, &mut Port) -> Result<()>;

#[derive(Clone, Copy, Default)]
pub struct Adapter {
    before: Option<Stage>,
    after: Option<Stage>,
    /// Whether the call is left out when nothing needs device addresses.
    asks_for_address: bool,
}

impl Adapter {
    pub fn of(name: Name) -> Self {
        let before = |stage| Self { before: Some(stage), ..Self::default() };
        let both = |first, last| Self { after: Some(last), ..before(first) };
        match name.command_id() {
            vkAllocateMemory::ID => both(memory::allocate, memory::allocated),
            vkFreeMemory::ID => before(memory::free),
            vkCreateBuffer::ID | vkCreateImage::ID => both(queues::share, resources::created),
            vkDestroyBuffer::ID | vkDestroyImage::ID => before(resources::destroy),
            vkBindBufferMemory::ID | vkBindBufferMemory2::ID | vkBindImageMemory::ID | vkBindImageMemory2::ID => {
                before(resources::bind)
            }
            vkGetBufferDeviceAddress::ID | vkGetAccelerationStructureDeviceAddressKHR::ID => {
                Self { asks_for_address: true, ..Self::default() }
            }

            vkCreateSwapchainKHR::ID | vkCreateSharedSwapchainsKHR::ID => before(queues::share),
            vkGetDeviceQueue::ID | vkGetDeviceQueue2::ID => before(queues::fetch),
            vkQueueSubmit::ID | vkQueueSubmit2::ID | vkQueueBindSparse::ID => before(queues::submit),
            vkCreateCommandPool::ID => both(ownership::create_pool, ownership::created),
            vkAllocateCommandBuffers::ID => Self { after: Some(ownership::created), ..Self::default() },
            vkFreeCommandBuffers::ID | vkDestroyCommandPool::ID => before(ownership::destroy),
            vkCmdPipelineBarrier::ID | vkCmdWaitEvents::ID => before(ownership::barriers),
            vkCmdPipelineBarrier2::ID | vkCmdWaitEvents2::ID | vkCmdSetEvent2::ID => before(ownership::dependencies),
            _ => Self::default(),
        }
    }

    pub fn is_none(&self) -> bool {
        self.before.is_none() && self.after.is_none()
    }

    /// Says whether the call is to be made.
    ///
    /// # Safety
    /// This is the adapter of the call's command, and the arguments are decoded.
    #[inline]
    pub unsafe fn before(self, world: &mut World, call: &mut Call, output: Option<&Packet>) -> Result<bool> {
        if self.before.is_none() && !self.asks_for_address {
            return Ok(true);
        }
        let is_made = with_port(world, call, output, |context, port| {
            // SAFETY: the caller's promise.
            self.before.map(|stage| unsafe { stage(context, port) }).transpose()?;
            Ok(port.keeps_addresses || !self.asks_for_address)
        });
        is_made.unwrap_or(Ok(true))
    }

    /// # Safety
    /// As for [`Self::before`].
    #[inline]
    pub unsafe fn after(self, world: &mut World, call: &mut Call, output: Option<&Packet>) -> Result<()> {
        // SAFETY: the caller's promise.
        let run = |stage: Stage| with_port(world, call, output, |context, port| unsafe { stage(context, port) });
        self.after.and_then(run).unwrap_or(Ok(()))
    }
}

fn with_port<T>(
    world: &mut World,
    call: &mut Call,
    output: Option<&Packet>,
    work: impl FnOnce(&mut Context, &mut Port) -> T,
) -> Option<T> {
    world.with_device(call.resolved.owner?, |world, device| {
        let mut port = device.port.take()?;
        let outcome = work(&mut Context { world, device, call, output }, &mut port);
        device.port = Some(port);
        Some(outcome)
    })?
}
