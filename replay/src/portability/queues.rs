//! The live family and queue that stand for each captured one.

use super::needs::Gaps;
use super::{Port, lacks};
use crate::call::Call;
use crate::hooks::Context;
use crate::report::Result;
use crate::sync::Signals;
use ash::vk::{self, QueueFlags as Flags};
use std::collections::BTreeMap;
use vktape_driver::Physical;
use vktape_driver::submits::Submit;
use vktape_format::api::abi::{Args, Ptr};
use vktape_format::api::{args, slice};
use vktape_format::note::Traits;

#[derive(Default)]
pub struct Queues {
    pub families: BTreeMap<u32, u32>,
    /// The live index, by captured family, create flags and index.
    indices: BTreeMap<(u32, u32, u32), u32>,
    pub is_shared: bool,
    /// Submitted waits for timeline values that nothing has promised yet: queue, semaphore and value.
    blocked: Vec<(u64, u64, u64)>,
}

/// What a family can do. One that draws or dispatches can also transfer, whether or not it says so.
fn work(flags: Flags) -> Flags {
    let implied = if flags.intersects(Flags::GRAPHICS | Flags::COMPUTE) { Flags::TRANSFER } else { Flags::empty() };
    (flags | implied) & (Flags::GRAPHICS | Flags::COMPUTE | Flags::TRANSFER)
}

/// The least capable family that does the same work on images of any size, one that binds sparse memory if it can be.
fn closest(captured: Flags, live: &[vk::QueueFamilyProperties]) -> Option<u32> {
    let fits = |(_, family): &(u32, &vk::QueueFamilyProperties)| {
        work(family.queue_flags).contains(work(captured))
            && family.queue_count > 0
            && (family.min_image_transfer_granularity.width == 1 || work(family.queue_flags) != Flags::TRANSFER)
    };
    let unlikeness = |flags: Flags| {
        let lost = captured & !flags & (Flags::SPARSE_BINDING | Flags::PROTECTED);
        (lost.as_raw().count_ones(), work(flags).as_raw().count_ones(), flags.as_raw().count_ones())
    };
    (0..).zip(live).filter(fits).min_by_key(|(_, family)| unlikeness(family.queue_flags)).map(|(index, _)| index)
}

impl Queues {
    /// # Safety
    /// `info` is decoded.
    pub unsafe fn fit(
        captured: &Traits,
        physical: &Physical,
        info: &mut vk::DeviceCreateInfo,
        call: &Call,
        gaps: &mut Gaps,
    ) -> Self {
        let live_flags = physical.families.iter().map(|family| family.queue_flags.as_raw());
        let is_alike = captured.families.iter().map(|family| family.0).eq(live_flags);
        let (mut own, mut wanted) = (Self::default(), BTreeMap::<_, u32>::new());
        // SAFETY: the caller's promise.
        for asked in unsafe { slice(info.p_queue_create_infos, info.queue_create_info_count) } {
            let from = asked.queue_family_index;
            let flags = captured.families.get(from as usize).map(|family| Flags::from_raw(family.0));
            let Some(to) =
                flags.and_then(|flags| if is_alike { Some(from) } else { closest(flags, &physical.families) })
            else {
                let work = work(flags.unwrap_or_default());
                gaps.add(format!("a queue family for {work:?}"), "vkCreateDevice", call.id);
                continue;
            };
            own.families.insert(from, to);
            let (count, most) =
                (wanted.entry((to, asked.flags)).or_default(), physical.families[to as usize].queue_count);
            for index in 0..asked.queue_count {
                own.indices.insert((from, asked.flags.as_raw(), index), *count % most.max(1));
                *count += 1;
                own.is_shared |= *count > most;
            }
        }
        let live = wanted.into_iter().map(|((queue_family_index, flags), count)| {
            let queue_count = count.min(physical.families[queue_family_index as usize].queue_count);
            let p_queue_priorities = call.editor.keep(&vec![1.0; queue_count as usize]).cast_const();
            vk::DeviceQueueCreateInfo {
                flags,
                queue_family_index,
                queue_count,
                p_queue_priorities,
                ..Default::default()
            }
        });
        let live: Vec<_> = live.collect();
        (info.p_queue_create_infos, info.queue_create_info_count) = (call.editor.keep(&live), live.len() as u32);
        own
    }

    /// `None` for a family that the device has no queue of, and for the special values.
    pub fn family(&self, captured: u32) -> Option<u32> {
        self.families.get(&captured).copied()
    }

    /// Work that waits for a later submit to another queue would wait for good, once both are in one queue.
    fn is_stuck_behind(&mut self, submit: &Submit, signals: &Signals) -> bool {
        self.blocked.retain(|&(_, semaphore, value)| signals.promised(semaphore) < value);
        let mut given: Vec<(u64, u64)> = Vec::new();
        for batch in &submit.batches {
            for wait in &batch.waits {
                let is_timeline = signals.semaphores.get(&wait.semaphore).is_some_and(|own| own.is_timeline);
                let is_promised = signals.promised(wait.semaphore) >= wait.value
                    || given.iter().any(|&(semaphore, value)| semaphore == wait.semaphore && value >= wait.value);
                self.blocked.extend((is_timeline && !is_promised).then_some((
                    submit.queue,
                    wait.semaphore,
                    wait.value,
                )));
            }
            // A higher value is the waiting work's own next step, which the host or another queue will allow.
            if batch.signals.iter().any(|signal| self.blocked.contains(&(submit.queue, signal.semaphore, signal.value)))
            {
                return true;
            }
            given.extend(batch.signals.iter().map(|signal| (signal.semaphore, signal.value)));
        }
        false
    }

    /// Puts the live families in a list of those that share a resource. One family shares with nobody.
    unsafe fn share(&self, call: &Call, mode: &mut vk::SharingMode, count: &mut u32, list: &mut *const u32) {
        if *mode == vk::SharingMode::CONCURRENT {
            // SAFETY: the caller passes the members of a decoded struct.
            let mut live: Vec<_> = unsafe { slice(*list, *count) }.iter().filter_map(|&one| self.family(one)).collect();
            live.sort_unstable();
            live.dedup();
            (*count, *list) = (live.len() as u32, call.editor.keep(&live));
            if live.len() < 2 {
                *mode = vk::SharingMode::EXCLUSIVE;
            }
        }
    }
}

pub unsafe fn share(context: &mut Context, port: &mut Port) -> Result<()> {
    let call = &*context.call;
    macro_rules! share {
        ($infos:expr, $count:expr, $info:ty, $mode:ident) => {
            for info in Ptr::slice_mut::<$info>($infos, $count) {
                port.queues.share(
                    call,
                    &mut info.$mode,
                    &mut info.queue_family_index_count,
                    &mut info.p_queue_family_indices,
                );
            }
        };
    }
    // SAFETY: an adapter's arguments are decoded, and writable.
    unsafe {
        match call.command() {
            args::vkCreateBuffer::ID => {
                share!(call.args::<args::vkCreateBuffer>().pCreateInfo, 1, vk::BufferCreateInfo, sharing_mode)
            }
            args::vkCreateImage::ID => {
                share!(call.args::<args::vkCreateImage>().pCreateInfo, 1, vk::ImageCreateInfo, sharing_mode)
            }
            args::vkCreateSwapchainKHR::ID => {
                let given: args::vkCreateSwapchainKHR = call.args();
                share!(given.pCreateInfo, 1, vk::SwapchainCreateInfoKHR, image_sharing_mode)
            }
            _ => {
                let given: args::vkCreateSharedSwapchainsKHR = call.args();
                share!(given.pCreateInfos, given.swapchainCount, vk::SwapchainCreateInfoKHR, image_sharing_mode)
            }
        }
    }
    Ok(())
}

pub unsafe fn fetch(context: &mut Context, port: &mut Port) -> Result<()> {
    let live = |family, flags, index| {
        let found = port.queues.family(family).zip(port.queues.indices.get(&(family, flags, index)).copied());
        found.ok_or_else(|| lacks(format_args!("queue {index} of family {family}, which the device was not made with")))
    };
    if context.call.is::<args::vkGetDeviceQueue>() {
        let mut given: args::vkGetDeviceQueue = context.call.args();
        (given.queueFamilyIndex, given.queueIndex) = live(given.queueFamilyIndex, 0, given.queueIndex)?;
        context.call.set_args(given);
    } else {
        // SAFETY: an adapter's arguments are decoded, and writable.
        let info: &mut vk::DeviceQueueInfo2 =
            unsafe { context.call.args::<args::vkGetDeviceQueue2>().pQueueInfo.get_mut() };
        (info.queue_family_index, info.queue_index) =
            live(info.queue_family_index, info.flags.as_raw(), info.queue_index)?;
    }
    Ok(())
}

pub unsafe fn submit(context: &mut Context, port: &mut Port) -> Result<()> {
    // SAFETY: an adapter's arguments are decoded.
    let submit = || unsafe { Submit::of(context.call.command(), context.call.decoded.args) };
    if port.queues.is_shared && port.queues.is_stuck_behind(&submit(), &context.device.signals) {
        return Err(lacks("a second queue: earlier work on the only one waits for this submit"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use vktape_driver::submits::{Batch, SemaphoreUse};

    #[test]
    fn a_signal_is_stuck_only_behind_a_wait_for_it_in_its_own_queue() {
        let (mut queues, mut signals) = (Queues::default(), Signals::default());
        signals.semaphore(9).is_timeline = true;
        let submit = |queue, wait: &[u64], signal: &[u64]| {
            let of = |values: &[u64]| {
                values.iter().map(|&value| SemaphoreUse { semaphore: 9, value, is_whole: true }).collect()
            };
            let batch = Batch { waits: of(wait), signals: of(signal), ..Batch::default() };
            Submit { queue, fence: 0, batches: vec![batch], is_sparse: false }
        };
        assert!(!queues.is_stuck_behind(&submit(1, &[5], &[6]), &signals));
        assert!(!queues.is_stuck_behind(&submit(2, &[], &[5]), &signals));
        assert!(queues.is_stuck_behind(&submit(1, &[], &[5]), &signals));
        signals.semaphore(9).raise(5);
        assert!(!queues.is_stuck_behind(&submit(1, &[], &[5]), &signals));
    }
}
