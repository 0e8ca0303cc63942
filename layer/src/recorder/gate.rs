//! Keeps the calls that use a queue, or change what a snapshot reads, out of the way of one. Others go on.

use parking_lot::{Condvar, Mutex};
use std::cell::Cell;
use std::time::Duration;
use vktape_driver::dispatched_on;
use vktape_format::api::Name;

/// How long a call that may end a frame waits for another such call, so that a range starts at the right one.
const TURN: Duration = Duration::from_millis(200);

thread_local! {
    /// Whether this thread has a pass. A callback that calls Vulkan from inside a call needs none of its own.
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
struct Traffic {
    inside: usize,
    /// Those of them that may end a frame.
    ending: u64,
    is_closed: bool,
}

#[derive(Default)]
pub struct Gate {
    traffic: Mutex<Traffic>,
    changed: Condvar,
}

pub struct Pass<'a> {
    gate: &'a Gate,
    may_end_frame: bool,
    has_closed: bool,
}

/// Whether calls of this command need a pass.
pub fn needs_pass(name: Name) -> bool {
    const OTHERS: &str = "vkDeviceWaitIdle vkSignalSemaphore vkSetEvent vkResetEvent vkResetQueryPool vkAllocateMemory \
        vkFreeMemory vkUnmapMemory vkUnmapMemory2 vkFlushMappedMemoryRanges vkDestroyBuffer vkDestroyImage \
        vkDestroyQueryPool vkDestroySwapchainKHR vkDestroyDevice vkCopyMemoryToImage vkCopyImageToMemory \
        vkCopyImageToImage vkTransitionImageLayout";
    dispatched_on(name) == ash::vk::ObjectType::QUEUE || OTHERS.split_whitespace().any(|own| own == name.command().name)
}

impl Gate {
    /// For a call that may end a frame, `must_wait` says whether so many others of the kind leave no room for it.
    pub fn enter(&self, must_wait: Option<&dyn Fn(u64) -> bool>) -> Option<Pass<'_>> {
        if IS_INSIDE.replace(true) {
            return None;
        }
        let mut traffic = self.traffic.lock();
        loop {
            self.changed.wait_while(&mut traffic, |traffic| traffic.is_closed);
            let is_early =
                |traffic: &mut Traffic| traffic.ending > 0 && must_wait.is_some_and(|must| must(traffic.ending));
            self.changed.wait_while_for(&mut traffic, is_early, TURN);
            if !traffic.is_closed {
                break;
            }
        }
        traffic.inside += 1;
        traffic.ending += u64::from(must_wait.is_some());
        Some(Pass { gate: self, may_end_frame: must_wait.is_some(), has_closed: false })
    }
}

impl Pass<'_> {
    /// Lets no other call in until this pass is dropped. Says whether no other thread had done so.
    pub fn close(&mut self) -> bool {
        self.has_closed = self.has_closed || !std::mem::replace(&mut self.gate.traffic.lock().is_closed, true);
        self.has_closed
    }

    /// Says whether the other calls have left within this time.
    pub fn is_alone_within(&self, patience: Duration) -> bool {
        let mut traffic = self.gate.traffic.lock();
        !self.gate.changed.wait_while_for(&mut traffic, |traffic| traffic.inside > 1, patience).timed_out()
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        let mut traffic = self.gate.traffic.lock();
        traffic.inside -= 1;
        traffic.ending -= u64::from(self.may_end_frame);
        traffic.is_closed &= !self.has_closed;
        drop(traffic);
        IS_INSIDE.set(false);
        self.gate.changed.notify_all();
    }
}
