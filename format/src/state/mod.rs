//! Follows a trace and knows, at any packet, what it would take to start there instead.
//!
//! The calls that made the live objects are kept, with those of the dead objects that they were made from. Played in
//! their first order, with each descriptor write and recorded command at its place among them, they are as valid as
//! they were. [`State::prelude`] gives them, and [`State::contents`] says what has to be read from the devices.

mod commands;
mod contents;
mod descriptors;
pub mod inspect;
mod kept;
mod passes;
mod prelude;
mod resources;
mod signals;
mod usage;

pub use contents::{Contents, ImageContents, MemoryContents, PoolContents};
pub use prelude::{SYNTHETIC, Selection};
pub use usage::Usage;

use crate::api::{Name, ObjectKind, Role};
use crate::codec::tree::Node;
use crate::codec::visit;
use crate::file::packet::Tag;
use crate::memory::Writes;
use crate::note::Note;
use crate::objects::{Mention, Objects, Tracker};
use crate::schema::CommandDef;
use crate::snapshot::Restore;
use crate::{Damage, Packet, PacketKind};
use ash::vk::ObjectType;
use foldhash::HashMap;
use kept::{Kept, Saved};

/// The way from a call's handles to object ids.
#[derive(Clone, Copy)]
struct Names<'a> {
    objects: &'a Objects<()>,
    device: u64,
}

impl Names<'_> {
    /// 0 for null, and for a handle that names nothing.
    fn id(self, node: &Node) -> u64 {
        if let Node::Handle(kind, handle) = *node { self.find(kind, handle) } else { 0 }
    }

    fn find(self, kind: ObjectKind, handle: u64) -> u64 {
        self.objects.find(self.device, kind, handle).map_or(0, |object| object.id)
    }

    fn ids(self, list: &Node) -> impl Iterator<Item = u64> {
        list.items().iter().map(move |node| self.id(node))
    }
}

/// A call that has not returned.
struct Open {
    /// Its place among the packets.
    stamp: u64,
    call: Saved,
    mentions: Vec<Mention>,
}

#[derive(Default)]
pub struct State {
    tracker: Tracker,
    stamp: u64,
    open: HashMap<u32, Open>,
    /// The latest call that returned, whose buffers serve the next.
    spare: Option<Open>,
    kept: Kept,
    resources: resources::Resources,
    passes: passes::Passes,
    sets: descriptors::Sets,
    commands: commands::Recordings,
    signals: signals::Signals,
    /// The notes that tell of the whole run, and each thread's first.
    notes: Vec<Vec<u8>>,
    threads: HashMap<u32, Vec<u8>>,
    usage: Option<Usage>,
    /// The frames that have ended, and the calls that have begun, in the program's whole run.
    pub frames: u64,
    pub calls: u64,
    is_in_snapshot: bool,
}

impl State {
    /// Must see every packet, in order.
    pub fn observe(&mut self, packet: &Packet) -> Result<(), Damage> {
        self.stamp += 1;
        self.frames = packet.frames_ended();
        match (packet.kind, packet.command) {
            (PacketKind::Input, Some(command)) => self.input(packet, command),
            (PacketKind::Output, Some(command)) => self.output(packet, command),
            (PacketKind::Memory, _) => self.memory(packet),
            _ => self.note(packet),
        }
    }

    /// Whether submitted work waits for a call that is still to come, so that the devices cannot be idled.
    pub fn is_gated(&self) -> bool {
        self.signals.is_gated()
    }

    /// Whether a call that gives the devices work, or changes what they see, has begun and not returned.
    pub fn has_open_work(&self) -> bool {
        let is_work = |name: &str| name.starts_with("vkCopy") || name == "vkTransitionImageLayout";
        let names = self.open.values().map(|open| open.call.name.command().name);
        names.into_iter().any(|name| crate::summary::is_submit(name) || name == "vkQueuePresentKHR" || is_work(name))
    }

    /// The handles of the live devices.
    pub fn devices(&self) -> Vec<u64> {
        let devices = self.tracker.objects.alive().filter(|own| own.kind == ObjectType::DEVICE.as_raw());
        devices.map(|own| own.handle).collect()
    }

    /// Whether the latest packet lies inside a snapshot.
    pub fn is_in_snapshot(&self) -> bool {
        self.is_in_snapshot
    }

    /// Forgets the names of the threads that are gone.
    pub(crate) fn retain_threads(&mut self, is_alive: impl Fn(u32) -> bool) {
        self.threads.retain(|&thread, _| is_alive(thread));
    }

    fn input(&mut self, packet: &Packet, command: &CommandDef) -> Result<(), Damage> {
        let name = command.native.ok_or_else(|| packet.damage("this version of vktape does not know the command"))?;
        let (stamp, mut open) = (self.stamp, self.spare.take().unwrap_or_else(|| Open::new(name)));
        self.tracker.observe(packet)?.clone_into(&mut open.mentions);
        self.calls += u64::from(!self.is_in_snapshot);
        if packet.torn.is_some() {
            return Ok(());
        }
        (open.stamp, open.call.name) = (stamp, name);
        packet.payload.clone_into(&mut open.call.input);
        open.call.notes.clear();
        self.usage.iter_mut().for_each(|usage| usage.objects.extend(open.mentions.iter().filter_map(|one| one.id)));
        let arguments = || Node::of_input(packet.schema, command, packet.payload, false).unwrap_or_default();
        match command.role {
            Role::Destroy(_) | Role::Empty(_) => self.end_objects(&open),
            Role::Plain if commands::is_recorded(&command.canonical) => self.record(&open, arguments),
            Role::Plain => self.begin_work(&open, arguments),
            Role::Create(_) | Role::Fetch(_) => {}
        }
        self.open.insert(packet.thread, open);
        Ok(())
    }

    fn end_objects(&mut self, open: &Open) {
        for object in &self.tracker.objects.ended {
            match ObjectType::from_raw(object.kind) {
                ObjectType::DESCRIPTOR_SET | ObjectType::DESCRIPTOR_SET_LAYOUT => self.sets.forget(object.id),
                ObjectType::COMMAND_BUFFER | ObjectType::COMMAND_POOL => self.commands.forget(object.id),
                ObjectType::RENDER_PASS | ObjectType::FRAMEBUFFER => self.passes.forget(object.id),
                _ => {
                    self.resources.forget(object.id);
                    self.signals.forget(object.id);
                }
            }
        }
        self.kept.end(open, &self.tracker.objects.ended);
    }

    /// What a call does takes effect at its Input: another thread can see it before the call returns.
    fn begin_work(&mut self, open: &Open, arguments: impl Fn() -> Node) {
        let names = Names { objects: &self.tracker.objects, device: self.tracker.device() };
        match open.call.name.command().name {
            "vkUpdateDescriptorSets" | "vkUpdateDescriptorSetWithTemplate" => {
                self.sets.update(open.stamp, &arguments(), names, &mut self.resources)
            }
            "vkResetCommandPool" => self.commands.reset_pool(open.id_of(ObjectType::COMMAND_POOL), open.stamp),
            name if crate::summary::is_submit(name) => self.submit(&arguments()),
            "vkTransitionImageLayout" | "vkCopyMemoryToImage" | "vkCopyImageToMemory" | "vkCopyImageToImage" => {
                let mut effects = Vec::new();
                commands::barriers(&arguments()["pTransitions"], names, &mut effects);
                effects.extend(open.ids().map(|id| commands::Effect::Use { id, writes: true }));
                effects.iter().for_each(|effect| self.apply(effect));
            }
            "vkQueuePresentKHR" => {
                let info = &arguments()["pPresentInfo"];
                self.signals.present(info, names);
                for image in self.resources.present(info, names) {
                    self.apply(&commands::Effect::Use { id: image, writes: false });
                }
            }
            name => self.signals.host_call(name, arguments, names),
        }
    }

    fn output(&mut self, packet: &Packet, command: &CommandDef) -> Result<(), Damage> {
        let made = self.tracker.observe(packet)?.to_vec();
        let Some(mut open) = self.open.remove(&packet.thread) else { return Ok(()) };
        let info = open.call.name.command();
        let result = visit::result_word(packet.schema, command, packet.payload).ok().flatten().unwrap_or(0);
        if !info.name.starts_with("vkCmd") && info.has_outputs_after(result) {
            packet.payload.clone_into(&mut open.call.output);
            let names = Names { objects: &self.tracker.objects, device: self.tracker.device() };
            let arguments = || Node::of_input(packet.schema, command, &open.call.input, false).unwrap_or_default();
            if matches!(command.role, Role::Create(_) | Role::Fetch(_)) {
                let born = self.kept.make(self.stamp, &open, &made, names);
                self.usage.iter_mut().for_each(|usage| usage.objects.extend(made.iter().filter_map(|one| one.id)));
                if born {
                    self.describe(&open, &made, arguments);
                }
            } else if info.name.starts_with("vkAcquireNextImage") && [0, SUBOPTIMAL].contains(&result) {
                let outputs = Node::of_outputs(packet.schema, command, packet.payload).unwrap_or_default();
                self.resources.acquire(open.id_of(ObjectType::SWAPCHAIN_KHR), outputs["pImageIndex"].number());
                self.signals.acquire(open.id_of(ObjectType::SEMAPHORE), open.id_of(ObjectType::FENCE));
            } else if self.kept.amend(self.stamp, &open) {
                self.amend(&open, arguments);
            }
        }
        self.spare = Some(open);
        self.tidy();
        Ok(())
    }

    /// Learns what later calls need to be understood from the call that made these objects.
    fn describe(&mut self, open: &Open, made: &[Mention], arguments: impl Fn() -> Node) {
        let names = Names { objects: &self.tracker.objects, device: self.tracker.device() };
        let (ids, name) = (made.iter().filter_map(|one| one.id), open.call.name.command().name);
        let Some(id) = ids.clone().next() else { return };
        match name {
            "vkCreateDescriptorSetLayout" => self.sets.add_layout(id, &arguments()["pCreateInfo"]),
            "vkAllocateDescriptorSets" => self.sets.add(ids.zip(open.ids_of(ObjectType::DESCRIPTOR_SET_LAYOUT))),
            "vkCreateRenderPass" | "vkCreateRenderPass2" => self.passes.add(id, &arguments()["pCreateInfo"]),
            "vkCreateFramebuffer" => self.passes.add_framebuffer(id, open.ids_of(ObjectType::IMAGE_VIEW).collect()),
            "vkCreateFence" | "vkCreateSemaphore" | "vkCreateQueryPool" => {
                self.signals.add(name, id, &arguments()["pCreateInfo"])
            }
            _ => {
                if let Some(exposed) = self.resources.add(open, ids.collect(), arguments, names) {
                    self.expose(exposed);
                }
            }
        }
    }

    /// The same for a call that has been kept because it adds to an object.
    fn amend(&mut self, open: &Open, arguments: impl Fn() -> Node) {
        let names = Names { objects: &self.tracker.objects, device: self.tracker.device() };
        let name = open.call.name.command().name;
        if name.starts_with("vkBind") {
            self.resources.bind(&arguments(), names);
        } else if name.contains("Address") || name.contains("Descriptor") || name.contains("IndirectExecutionSet") {
            open.ids().skip(1).for_each(|id| self.expose(id));
        } else if name.contains("Fd") {
            self.signals.share(open.id_of(ObjectType::SEMAPHORE));
        }
    }

    /// For an object that shaders can reach from now on without any call naming it.
    fn expose(&mut self, id: u64) {
        self.resources.reachable.insert(id);
        self.resources.expose(id);
        self.usage.iter_mut().for_each(|usage| usage.read(id, &self.resources));
    }

    fn memory(&mut self, packet: &Packet) -> Result<(), Damage> {
        let mut writes = Writes::parse(packet.payload).map_err(|error| packet.damage(error))?;
        let names = Names { objects: &self.tracker.objects, device: writes.device };
        let id = names.find(crate::objects::DEVICE_MEMORY, writes.memory);
        self.usage.iter_mut().for_each(|usage| _ = usage.objects.insert(id));
        while let Some((offset, bytes)) = writes.next_run().map_err(|error| packet.damage(error))? {
            self.resources.change(id, offset..offset + bytes.len() as u64);
        }
        Ok(())
    }

    fn note(&mut self, packet: &Packet) -> Result<(), Damage> {
        if packet.tag == Tag::CUT {
            self.tracker.observe(packet)?;
            let Self { tracker, stamp, notes, threads, frames, calls, .. } = std::mem::take(self);
            *self = Self { tracker, stamp, notes, threads, frames, calls, ..Self::default() };
        }
        let Some(note) = Note::from_bytes(packet.payload) else { return Ok(()) };
        let names = |device| Names { objects: &self.tracker.objects, device };
        match note {
            Note::Thread { .. } => drop(self.threads.insert(packet.thread, packet.payload.into())),
            Note::Claim(_) | Note::Traits(_) | Note::GpuUsed { .. } => {
                self.open.get_mut(&packet.thread).into_iter().for_each(|open| open.call.notes.push(note.clone()))
            }
            Note::Gpu(_)
            | Note::HasChecksums
            | Note::MovableResources
            | Note::HiddenExtension { .. }
            | Note::Inexact { .. }
            | Note::UnknownCommand { .. }
            | Note::UnknownStruct { .. } => {
                // A handle may have been given to another physical device since, so the latest note must come last.
                self.notes.retain(|known| known != packet.payload);
                self.notes.push(packet.payload.into());
            }
            Note::MemoryChecksum { device, memory, ranges, .. } => {
                let id = names(device).find(crate::objects::DEVICE_MEMORY, memory);
                self.usage.iter_mut().for_each(|usage| usage.check(id, &ranges));
            }
            Note::Snapshot { calls, .. } => (self.calls, self.is_in_snapshot) = (calls, true),
            Note::SnapshotEnd { .. } => self.is_in_snapshot = false,
            Note::Restore { device, what } => match &what {
                Restore::Image { .. } | Restore::Swapchain { .. } => self.resources.restore(&what, names(device)),
                _ => self.signals.restore(&what, names(device)),
            },
            _ => {}
        }
        Ok(())
    }
}

const SUBOPTIMAL: u64 = ash::vk::Result::SUBOPTIMAL_KHR.as_raw() as u64;

impl Open {
    fn new(name: Name) -> Self {
        Self { stamp: 0, call: Saved::new(name), mentions: Vec::new() }
    }

    fn ids(&self) -> impl Iterator<Item = u64> {
        self.mentions.iter().filter_map(|one| one.id)
    }

    fn ids_of(&self, kind: ObjectType) -> impl Iterator<Item = u64> {
        self.mentions.iter().filter(move |one| one.kind == kind.as_raw()).map(|one| one.id.unwrap_or(0))
    }

    /// The first object of this kind that it names, or 0.
    fn id_of(&self, kind: ObjectType) -> u64 {
        self.ids_of(kind).next().unwrap_or(0)
    }
}
