//! Marks around each draw and dispatch, from which a lost device shows how far it got.

use ash::vk::{self, Handle, PipelineStageFlags as Stage};
use foldhash::{HashMap, HashSet};
use std::sync::Arc;
use vktape_driver::readback::full_barrier;
use vktape_driver::submits::Submit;
use vktape_driver::{Editor, Gpu, HostBuffer, Physical};
use vktape_format::api::abi::Ptr;
use vktape_format::api::args;
use vktape_format::note::{Breadcrumb, BreadcrumbMethod as Method, Note};

/// A slot is two words: the last action that started, and the last that finished.
const SLOT_BYTES: usize = 8;
const SLOTS_PER_PAGE: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Edge {
    Started = 0,
    Finished = 1,
}

#[derive(Default)]
struct Trail {
    slot: Option<usize>,
    actions: u32,
    is_in_pass: bool,
    suspends: bool,
    secondaries: Vec<u64>,
    /// The queue of its latest submit, and its place among all that were submitted.
    submitted: Option<(u64, u64)>,
}

pub struct Breadcrumbs {
    gpu: Arc<Gpu>,
    method: Method,
    pages: Vec<HostBuffer>,
    free_slots: Vec<usize>,
    trails: HashMap<u64, Trail>,
    submitted: u64,
}

impl Breadcrumbs {
    /// Enables the `wanted` method if the driver has it, else the best that it has.
    ///
    /// # Safety
    /// `info` is valid.
    pub unsafe fn enable(
        wanted: Option<Method>,
        physical: &Physical,
        info: &mut vk::DeviceCreateInfo,
        editor: &Editor,
    ) -> Method {
        let extension = |method| match method {
            Method::BufferMarkers => Some(ash::amd::buffer_marker::NAME),
            Method::Checkpoints => Some(ash::nv::device_diagnostic_checkpoints::NAME),
            Method::Portable => None,
        };
        let mut choices = wanted.into_iter().chain([Method::BufferMarkers, Method::Checkpoints]);
        let method =
            choices.find(|&method| extension(method).is_none_or(|name| physical.has(name))).unwrap_or(Method::Portable);
        // SAFETY: the caller's promise.
        extension(method).into_iter().for_each(|name| unsafe { editor.enable_extension(info, name) });
        method
    }

    pub fn new(gpu: &Arc<Gpu>, method: Method) -> Self {
        Self {
            gpu: gpu.clone(),
            method,
            pages: Vec::new(),
            free_slots: Vec::new(),
            trails: HashMap::default(),
            submitted: 0,
        }
    }

    pub fn forget(&mut self, commands: u64) {
        self.free_slots.extend(self.trails.remove(&commands).and_then(|trail| trail.slot));
    }

    pub fn begin(&mut self, commands: u64, is_in_pass: bool) {
        self.forget(commands);
        if self.free_slots.is_empty()
            && let Ok(page) = HostBuffer::new(&self.gpu, SLOTS_PER_PAGE * SLOT_BYTES)
        {
            self.free_slots.extend(self.pages.len() * SLOTS_PER_PAGE..(self.pages.len() + 1) * SLOTS_PER_PAGE);
            self.pages.push(page);
        }
        self.trails.insert(commands, Trail { slot: self.free_slots.pop(), is_in_pass, ..Trail::default() });
    }

    pub fn execute(&mut self, commands: u64, secondaries: &[u64]) {
        self.trails.entry(commands).or_default().secondaries.extend(secondaries);
    }

    fn word(&self, slot: usize, edge: Edge) -> (&HostBuffer, usize) {
        (&self.pages[slot / SLOTS_PER_PAGE], slot % SLOTS_PER_PAGE * SLOT_BYTES + edge as usize * 4)
    }

    /// Marks the latest action, or the one that is `ahead` of it.
    unsafe fn mark(&self, commands: u64, edge: Edge, ahead: u32) {
        let Some(&Trail { slot: Some(slot), actions, is_in_pass, .. }) = self.trails.get(&commands) else { return };
        let ((page, offset), action, gpu) = (self.word(slot, edge), actions + ahead, &self.gpu);
        // SAFETY: the caller's command buffer is recording, and the method's extension is enabled.
        unsafe {
            match self.method {
                Method::BufferMarkers => drop(gpu.functions.call(args::vkCmdWriteBufferMarkerAMD {
                    commandBuffer: commands,
                    pipelineStage:
                        if edge == Edge::Started { Stage::TOP_OF_PIPE } else { Stage::BOTTOM_OF_PIPE }.as_raw(),
                    dstBuffer: page.buffer.as_raw(),
                    dstOffset: offset as u64,
                    marker: action,
                })),
                Method::Checkpoints => {
                    let marker = (slot as u64) << 33 | u64::from(action) << 1 | edge as u64;
                    gpu.functions.call(args::vkCmdSetCheckpointNV {
                        commandBuffer: commands,
                        pCheckpointMarker: Ptr(marker as _),
                    });
                }
                Method::Portable if is_in_pass => {}
                Method::Portable => {
                    let commands = vk::CommandBuffer::from_raw(commands);
                    full_barrier(&gpu.device, commands);
                    gpu.device.cmd_fill_buffer(commands, page.buffer, offset as u64, 4, action);
                    full_barrier(&gpu.device, commands);
                }
            }
        }
    }

    /// # Safety
    /// Here and in the next three, `commands` is recording the command that the name says.
    pub unsafe fn before_action(&mut self, commands: u64) {
        self.trails.entry(commands).or_default().actions += 1;
        // SAFETY: the caller's promise.
        unsafe { self.mark(commands, Edge::Started, 0) };
    }

    pub unsafe fn after_action(&mut self, commands: u64) {
        // SAFETY: the caller's promise.
        unsafe { self.mark(commands, Edge::Finished, 0) };
    }

    pub unsafe fn before_pass(&mut self, commands: u64, flags: vk::RenderingFlags) {
        if self.method == Method::Portable && !flags.contains(vk::RenderingFlags::RESUMING) {
            // SAFETY: the caller's promise.
            unsafe { self.mark(commands, Edge::Started, 1) };
        }
        let trail = self.trails.entry(commands).or_default();
        (trail.is_in_pass, trail.suspends) = (true, flags.contains(vk::RenderingFlags::SUSPENDING));
    }

    pub unsafe fn after_pass(&mut self, commands: u64) {
        let trail = self.trails.entry(commands).or_default();
        // Nothing may stand between a suspended pass and its resumption.
        trail.is_in_pass = trail.suspends;
        if self.method == Method::Portable {
            // SAFETY: the caller's promise.
            unsafe { self.mark(commands, Edge::Finished, 0) };
        }
    }

    pub fn submit(&mut self, submit: &Submit) {
        for primary in submit.command_buffers() {
            let mut pending = vec![primary];
            while let Some(trail) = pending.pop().and_then(|commands| self.trails.get_mut(&commands)) {
                self.submitted += 1;
                trail.submitted = Some((submit.queue, self.submitted));
                pending.extend(trail.secondaries.iter().rev());
                if let Some((page, offset)) = trail.slot.map(|slot| self.word(slot, Edge::Started)) {
                    // SAFETY: the slot lies in the page's mapping.
                    unsafe { page.pointer().add(offset).cast::<u64>().write_volatile(0) };
                }
            }
        }
    }

    /// The checkpoints that a lost queue passed last, as each one's stage and marker.
    fn checkpoints(&self, queue: u64) -> Vec<(Stage, u64)> {
        let (mut found, mut count) = ([vk::CheckpointDataNV::default(); 16], 16u32);
        let ask = args::vkGetQueueCheckpointDataNV {
            queue,
            pCheckpointDataCount: Ptr::to(&raw mut count),
            pCheckpointData: Ptr::to(found.as_mut_ptr()),
        };
        // SAFETY: the array has `count` elements.
        unsafe { self.gpu.functions.call(ask) };
        found.iter().take(count as usize).map(|data| (data.stage, data.p_checkpoint_marker as u64)).collect()
    }

    /// Checkpoints name one place for each queue, so what was submitted before that place counts as done.
    fn apply_checkpoints(&self) {
        let queues: HashSet<u64> = self.trails.values().filter_map(|trail| Some(trail.submitted?.0)).collect();
        for (stage, marker) in queues.into_iter().flat_map(|queue| self.checkpoints(queue)) {
            let Some(reached) = self.trails.values().find(|trail| trail.slot == Some((marker >> 33) as usize)) else {
                continue;
            };
            let edge = if stage == Stage::TOP_OF_PIPE { Edge::Started } else { Edge::Finished };
            let action = ((marker >> 1) as u32).saturating_sub((edge == Edge::Finished && marker & 1 == 0).into());
            for trail in self.trails.values() {
                let (Some(slot), Some(own), Some(place)) = (trail.slot, trail.submitted, reached.submitted) else {
                    continue;
                };
                if own.0 == place.0 && own.1 <= place.1 {
                    let (page, offset) = self.word(slot, edge);
                    // SAFETY: the slot lies in the page's mapping.
                    unsafe {
                        page.pointer().add(offset).cast::<u32>().write(if own == place {
                            action
                        } else {
                            trail.actions
                        })
                    };
                }
            }
        }
    }

    pub fn report(&self) -> Note {
        if self.method == Method::Checkpoints {
            self.apply_checkpoints();
        }
        let read = |slot, edge| {
            let (page, offset) = self.word(slot, edge);
            // SAFETY: the slot lies in the page's mapping.
            unsafe { page.pointer().add(offset).cast::<u32>().read_volatile() }
        };
        let mut unfinished: Vec<_> = (self.trails.iter())
            .filter_map(|(&command_buffer, trail)| {
                let (slot, (_, order)) = (trail.slot?, trail.submitted?);
                let (started, finished) = (read(slot, Edge::Started).min(trail.actions), read(slot, Edge::Finished));
                (finished < trail.actions).then_some((order, Breadcrumb { command_buffer, started, finished }))
            })
            .collect();
        unfinished.sort_by_key(|entry| entry.0);
        Note::Breadcrumbs {
            device: self.gpu.handle(),
            method: self.method,
            unfinished: unfinished.into_iter().map(|entry| entry.1).collect(),
        }
    }
}
