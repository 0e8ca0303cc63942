//! Faults that happen when a recorded command is executed, as in `lose-device:vkCmdDispatch,groupCountX=13`.
//!
//! The commands before the chosen one really run. It and those after it do not, and signal nothing.
//!
//! | Effect | On reaching the command |
//! |---|---|
//! | `crash-in-submit` | The submit dies of `SIGSEGV`. |
//! | `crash-on-thread` | A thread of the layer's own does, after the submit has returned. |
//! | `hang` | The queue stops for good. |
//! | `lose-device` | Waits and submits return `VK_ERROR_DEVICE_LOST`. `VK_EXT_device_fault` then reports an invalid read, 64 bytes into the buffer whose address was asked for last. |

use super::ORDERS;
use super::next::Next;
use crate::batches::{self, Batch};
use crate::call::{Call, enumerate, extension, link};
use crate::orders::{Order, block, crash};
use ash::vk::{self, Handle};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use vktape_format::api::abi::{Args, Ptr, Word};
use vktape_format::api::args::*;

pub const EFFECTS: [&str; 4] = ["crash-in-submit", "crash-on-thread", "hang", "lose-device"];
const LOST: vk::Result = vk::Result::ERROR_DEVICE_LOST;

#[derive(Clone, Copy, Default)]
struct Recording {
    effect: Option<&'static str>,
    /// How many scopes, such as render passes, the driver has seen begin and not end.
    open_scopes: u32,
    /// How many have begun since the fault, unknown to the driver.
    dropped_scopes: u32,
}

#[derive(Default)]
pub struct State {
    recordings: Mutex<HashMap<u64, Recording>>,
    /// The effect that has been submitted, and a fence that is signalled when its command is reached.
    doom: OnceLock<(&'static str, u64)>,
    told_of_loss: AtomicBool,
    last_address: AtomicU64,
}

/// Gives the result, unless the call is simply to be passed on.
///
/// # Safety
/// `call` is in progress.
pub unsafe fn answer(next: &Arc<Next>, call: Call, orders: &[&Order]) -> Option<u64> {
    let state = &next.execution;
    // SAFETY: each arm uses its command's pointers as the specification types them.
    unsafe {
        if let Some(result) = device_fault_extension(next, call) {
            return Some(result);
        }
        EFFECTS.into_iter().find_map(|effect| ORDERS.setting(effect))?;
        let result = match call.id() {
            vkBeginCommandBuffer::ID => {
                state.recordings.lock().remove(&call.object());
                return None;
            }
            _ if call.name.text().starts_with("vkCmd") => return record(next, call, orders),
            vkQueueSubmit::ID | vkQueueSubmit2::ID => submit(next, call)?,
            vkWaitForFences::ID => {
                let own: vkWaitForFences = call.get();
                wait(next, own.timeout, |timeout| next.call(vkWaitForFences { timeout, ..own }))
            }
            vkWaitSemaphores::ID => {
                let own: vkWaitSemaphores = call.get();
                wait(next, own.timeout, |timeout| next.call(vkWaitSemaphores { timeout, ..own }))
            }
            vkGetFenceStatus::ID | vkGetSemaphoreCounterValue::ID | vkGetEventStatus::ID => {
                is_lost(next).then_some(LOST)?
            }
            vkQueueWaitIdle::ID | vkDeviceWaitIdle::ID | vkQueuePresentKHR::ID | vkGetQueryPoolResults::ID => {
                state.doom.get()?;
                wait_for_fault(next);
                if is_lost(next) { LOST } else { block() }
            }
            _ => return None,
        };
        Some(result.into_word())
    }
}

unsafe fn record(next: &Next, call: Call, orders: &[&Order]) -> Option<u64> {
    let mut recordings = next.execution.recordings.lock();
    let mut recording = recordings.get(&call.object()).copied().unwrap_or_default();
    let is_ordered = |effect: &&str| orders.iter().any(|order| order.effect == *effect);
    recording.effect = recording.effect.or(EFFECTS.into_iter().find(is_ordered));
    let name = call.name.text();
    let mut is_dropped = recording.effect.is_some();
    if name.starts_with("vkCmdBegin") {
        *if is_dropped { &mut recording.dropped_scopes } else { &mut recording.open_scopes } += 1;
    } else if name.starts_with("vkCmdEnd") {
        is_dropped = recording.dropped_scopes > 0;
        let scopes = if is_dropped { &mut recording.dropped_scopes } else { &mut recording.open_scopes };
        *scopes = scopes.saturating_sub(1);
    } else if call.id() == vkCmdExecuteCommands::ID && !is_dropped {
        let own: vkCmdExecuteCommands = call.get();
        // SAFETY: the call is in progress, and a shorter list is as valid.
        unsafe {
            if let Some((index, effect)) = first_fault(&recordings, own.pCommandBuffers.slice(own.commandBufferCount)) {
                _ = next.call(vkCmdExecuteCommands { commandBufferCount: index as u32 + 1, ..own });
                (recording.effect, is_dropped) = (Some(effect), true);
            }
        }
    }
    recordings.insert(call.object(), recording);
    is_dropped.then_some(0)
}

fn first_fault(recordings: &HashMap<u64, Recording>, buffers: &[u64]) -> Option<(usize, &'static str)> {
    buffers.iter().enumerate().find_map(|(index, buffer)| Some((index, recordings.get(buffer)?.effect?)))
}

unsafe fn submit(next: &Arc<Next>, call: Call) -> Option<vk::Result> {
    let state = &next.execution;
    if state.doom.get().is_some() {
        return Some(if state.told_of_loss.load(Relaxed) { LOST } else { vk::Result::SUCCESS });
    }
    // SAFETY: the call is in progress, and what is submitted is the start of what it asked for.
    unsafe {
        let (mut batches, _) = batches::of(call)?;
        let fault = |batch: &Batch| first_fault(&state.recordings.lock(), &batch.command_buffers);
        let (last, (buffer, effect)) = batches.iter().enumerate().find_map(|(i, batch)| Some((i, fault(batch)?)))?;
        batches[last].command_buffers.truncate(buffer + 1);
        batches[last].signals.clear();
        let (mut fence, info) = (0u64, vk::FenceCreateInfo::default());
        let (pCreateInfo, pFence) = (Ptr::to(&info), Ptr::to(&raw mut fence));
        _ = next.call(vkCreateFence { device: next.handle, pCreateInfo, pAllocator: Ptr::NULL, pFence });
        for (index, batch) in batches[..=last].iter().enumerate() {
            submit_batch(next, call.object(), batch, if index == last { fence } else { 0 });
        }
        state.doom.get_or_init(|| (effect, fence));
    }
    let next = next.clone();
    let crash_there = move |delay| {
        wait_for_fault(&next);
        std::thread::sleep(delay);
        crash()
    };
    match state.doom.get()?.0 {
        "crash-in-submit" => crash_there(Duration::ZERO),
        // The delay lets the submit return, so that the thread that made it is plainly innocent.
        "crash-on-thread" => drop(std::thread::spawn(move || crash_there(Duration::from_millis(50)))),
        _ => {}
    }
    Some(vk::Result::SUCCESS)
}

unsafe fn submit_batch(next: &Next, queue: u64, batch: &Batch, fence: u64) {
    let split = |pairs: &[(u64, u64)]| pairs.iter().map(|pair| (vk::Semaphore::from_raw(pair.0), pair.1)).unzip();
    let ((waits, wait_values), (signals, signal_values)): ((Vec<_>, Vec<_>), _) =
        (split(&batch.waits), split(&batch.signals));
    let buffers: Vec<_> = batch.command_buffers.iter().copied().map(vk::CommandBuffer::from_raw).collect();
    let stages = vec![vk::PipelineStageFlags::ALL_COMMANDS; waits.len()];
    let mut values = vk::TimelineSemaphoreSubmitInfo::default()
        .wait_semaphore_values(&wait_values)
        .signal_semaphore_values(&signal_values);
    let info = vk::SubmitInfo::default().wait_semaphores(&waits).wait_dst_stage_mask(&stages).command_buffers(&buffers);
    let info = info.signal_semaphores(&signals).push_next(&mut values);
    // SAFETY: the caller passes live objects.
    let result = unsafe { next.call(vkQueueSubmit { queue, submitCount: 1, fence, pSubmits: Ptr::to(&info) }) };
    assert_eq!(result, vk::Result::SUCCESS);
}

/// Whether a fault has been submitted and is reached within this many nanoseconds.
fn is_reached(next: &Next, timeout: u64) -> bool {
    next.execution.doom.get().is_some_and(|(_, fence)| {
        let call = vkWaitForFences { device: next.handle, fenceCount: 1, waitAll: 1, timeout, pFences: Ptr::to(fence) };
        // SAFETY: the fence is the layer's own, and is never destroyed.
        unsafe { next.call(call) == vk::Result::SUCCESS }
    })
}

fn wait_for_fault(next: &Next) {
    is_reached(next, u64::MAX);
}

/// The caller tells the program, if so.
fn is_lost(next: &Next) -> bool {
    let is_lost = next.execution.doom.get().is_some_and(|doom| doom.0 == "lose-device") && is_reached(next, 0);
    next.execution.told_of_loss.fetch_or(is_lost, Relaxed);
    is_lost
}

/// Waits in short steps, since the device may be lost in the meantime.
fn wait(next: &Next, timeout: u64, wait_for: impl Fn(u64) -> vk::Result) -> vk::Result {
    let start = Instant::now();
    loop {
        match wait_for(timeout.min(5_000_000)) {
            vk::Result::TIMEOUT if is_lost(next) => return LOST,
            vk::Result::TIMEOUT if start.elapsed() < Duration::from_nanos(timeout) => {}
            result => return result,
        }
    }
}

unsafe fn device_fault_extension(next: &Next, call: Call) -> Option<u64> {
    // SAFETY: each arm uses its command's pointers as the specification types them.
    unsafe {
        match call.id() {
            vkEnumerateDeviceExtensionProperties::ID => {
                let own: vkEnumerateDeviceExtensionProperties = call.get();
                let mut all = driver_extensions(next, own)?;
                all.retain(|known| known.extension_name_as_c_str() != Ok(ash::ext::device_fault::NAME));
                all.push(extension(ash::ext::device_fault::NAME));
                Some(enumerate(&all, own.pPropertyCount, own.pProperties))
            }
            vkGetPhysicalDeviceFeatures2::ID => {
                next.pass(call);
                let chain = call.get::<vkGetPhysicalDeviceFeatures2>().pFeatures.0;
                let s_type = vk::StructureType::PHYSICAL_DEVICE_FAULT_FEATURES_EXT;
                if let Some(features) = link::<vk::PhysicalDeviceFaultFeaturesEXT>(chain, s_type) {
                    (features.device_fault, features.device_fault_vendor_binary) = (vk::TRUE, vk::FALSE);
                }
                Some(0)
            }
            vkGetBufferDeviceAddress::ID => {
                let address = next.pass(call);
                next.execution.last_address.store(address, Relaxed);
                Some(address)
            }
            vkGetDeviceFaultInfoEXT::ID => Some(report_fault(next, call.get())),
            _ => None,
        }
    }
}

/// `None` if the call asks for a layer's.
///
/// # Safety
/// The call is in progress.
pub unsafe fn driver_extensions(
    next: &Next,
    call: vkEnumerateDeviceExtensionProperties,
) -> Option<Vec<vk::ExtensionProperties>> {
    call.pLayerName.is_null().then(|| {
        let (mut all, mut count) = (vec![vk::ExtensionProperties::default(); 1024], 1024u32);
        let (pPropertyCount, pProperties) = (Ptr::to(&raw mut count), Ptr::to(all.as_mut_ptr()));
        // SAFETY: the array has room for the count.
        _ = unsafe { next.call(vkEnumerateDeviceExtensionProperties { pPropertyCount, pProperties, ..call }) };
        all.truncate(count as usize);
        all
    })
}

unsafe fn report_fault(next: &Next, call: vkGetDeviceFaultInfoEXT) -> u64 {
    let address = vk::DeviceFaultAddressInfoEXT {
        address_type: vk::DeviceFaultAddressTypeEXT::READ_INVALID,
        reported_address: next.execution.last_address.load(Relaxed) + 64,
        address_precision: 4,
    };
    let vendor = vk::DeviceFaultVendorInfoEXT::default().vendor_fault_code(0xfa17).vendor_fault_data(7);
    let vendor = vendor.description(c"injected page fault").expect("the text is short");
    // SAFETY: these are that command's arguments.
    unsafe {
        let counts = call.pFaultCounts.get_mut::<vk::DeviceFaultCountsEXT>();
        let mut sizing = vk::DeviceFaultInfoEXT::default();
        let info = call.pFaultInfo.cast::<vk::DeviceFaultInfoEXT>().as_mut().unwrap_or(&mut sizing);
        *info = info.description(c"device loss injected by the fault layer").expect("the text is short");
        counts.vendor_binary_size = 0;
        enumerate(&[address], Ptr::to(&raw mut counts.address_info_count), Ptr::to(info.p_address_infos))
            | enumerate(&[vendor], Ptr::to(&raw mut counts.vendor_info_count), Ptr::to(info.p_vendor_infos))
    }
}
