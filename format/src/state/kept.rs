//! The calls that made, added to and ended each object, for as long as anything alive leads back to them.

use super::{Names, Open};
use crate::api::{Name, ObjectKind};
use crate::note::Note;
use crate::objects::{self, Mention};
use ash::vk::ObjectType as Kind;
use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64;

/// What a call costs beyond its payloads, and how much may pile up before the unneeded ones are looked for.
const CALL_BYTES: usize = 256;
const SLACK_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub(super) struct Saved {
    pub name: Name,
    pub input: Vec<u8>,
    /// Those between its Input and its Output.
    pub notes: Vec<Note>,
    pub output: Vec<u8>,
    /// The objects that must exist with it: those that it names, and those that it makes.
    pub needs: Vec<u64>,
    /// The handles that can be null instead if their objects are left out.
    pub optional: Vec<Mention>,
}

impl Saved {
    pub fn new(name: Name) -> Self {
        let (needs, optional) = Default::default();
        Self { name, input: Vec::new(), notes: Vec::new(), output: Vec::new(), needs, optional }
    }

    fn bytes(&self) -> usize {
        CALL_BYTES + self.input.len() + self.output.len()
    }
}

pub(super) struct Object {
    pub kind: ObjectKind,
    pub handle: u64,
    pub device: u64,
    made_by: u64,
    pub ended_by: Option<u64>,
    /// The calls that added to it. A call takes the place of an earlier one with the same key.
    additions: HashMap<u64, u64>,
}

#[derive(Default)]
pub(super) struct Kept {
    /// By stamp.
    pub calls: HashMap<u64, Saved>,
    pub objects: HashMap<u64, Object>,
    /// The calls that made descriptors for the program to store, by what they gave.
    descriptors: HashMap<u64, u64>,
    bytes: usize,
    bytes_when_swept: usize,
}

/// Some objects, and all that it takes to make them.
#[derive(Default)]
pub(super) struct Closure {
    pub objects: HashSet<u64>,
    pub calls: HashSet<u64>,
}

impl Kept {
    pub fn is_alive(&self, id: u64) -> bool {
        self.objects.get(&id).is_some_and(|object| object.ended_by.is_none())
    }

    pub fn handle(&self, id: u64) -> u64 {
        self.objects.get(&id).map_or(0, |object| object.handle)
    }

    pub fn alive(&self) -> impl Iterator<Item = u64> {
        self.objects.iter().filter(|(_, object)| object.ended_by.is_none()).map(|(&id, _)| id)
    }

    fn save(&mut self, stamp: u64, open: &Open, made: &[u64], is_optional: impl Fn(&Mention) -> bool) {
        let (optional, needed): (Vec<Mention>, Vec<_>) = open.mentions.iter().partition(|one| is_optional(one));
        let needs = needed.iter().filter_map(|one| one.id).chain(made.iter().copied()).collect();
        let call = Saved { needs, optional, ..open.call.clone() };
        self.bytes += call.bytes();
        self.calls.insert(stamp, call);
    }

    /// For a call that has given the program these objects. Says whether any is new.
    pub fn make(&mut self, stamp: u64, open: &Open, made: &[Mention], names: Names) -> bool {
        let ids: Vec<_> = made.iter().filter_map(|one| one.id).collect();
        let mut is_new = false;
        for (&Mention { kind, handle, .. }, id) in made.iter().filter_map(|one| Some((one, one.id?))) {
            self.objects.entry(id).or_insert_with(|| {
                is_new = true;
                let device = if kind == Kind::DEVICE.as_raw() { handle } else { names.device };
                Object { kind, handle, device, made_by: stamp, ended_by: None, additions: HashMap::default() }
            });
        }
        // Each swapchain would otherwise keep all of the window's earlier ones.
        let makes_swapchain = made.iter().any(|one| one.kind == Kind::SWAPCHAIN_KHR.as_raw());
        if is_new {
            self.save(stamp, open, &ids, |one| match Kind::from_raw(one.kind) {
                Kind::SWAPCHAIN_KHR => makes_swapchain,
                kind => kind == Kind::DEFERRED_OPERATION_KHR,
            });
        }
        is_new
    }

    /// For the Input of a call that has ended these objects.
    pub fn end(&mut self, open: &Open, ended: &[objects::Object<()>]) {
        let ids: HashSet<_> = ended.iter().map(|object| object.id).collect();
        if !ids.is_empty() {
            self.save(open.stamp, open, &[], |one| one.id.is_none_or(|id| ids.contains(&id)));
            let success = vec![0; if open.call.name.command().returns_status { 4 } else { 0 }];
            self.calls.entry(open.stamp).and_modify(|call| call.output = success);
        }
        ids.into_iter().for_each(|id| _ = self.objects.entry(id).and_modify(|own| own.ended_by = Some(open.stamp)));
    }

    /// Keeps a call that has returned if it adds to its objects for good, and says whether it does.
    pub fn amend(&mut self, stamp: u64, open: &Open) -> bool {
        let name = open.call.name.command().name;
        let is_bind = name.starts_with("vkBind") || name == "vkQueueBindSparse";
        let key = match name {
            "vkGetDescriptorEXT" | "vkWriteSamplerDescriptorsEXT" | "vkWriteResourceDescriptorsEXT" => {
                self.save(stamp, open, &[], |_| false);
                self.descriptors.insert(xxh3_64(&open.call.output), stamp);
                return true;
            }
            "vkGetBufferDeviceAddress"
            | "vkGetAccelerationStructureDeviceAddressKHR"
            | "vkSetDebugUtilsObjectNameEXT"
            | "vkDebugMarkerSetObjectNameEXT"
            | "vkSetDeviceMemoryPriorityEXT"
            | "vkGetMemoryFdKHR"
            | "vkGetSemaphoreFdKHR"
            | "vkImportSemaphoreFdKHR" => open.call.name.command_id().into(),
            "vkGetRayTracingShaderGroupHandlesKHR" => xxh3_64(&open.call.input),
            _ if is_bind || name.starts_with("vkUpdateIndirectExecutionSet") => xxh3_64(&open.call.input),
            _ => return false,
        };
        let is_signal = |one: &Mention| matches!(Kind::from_raw(one.kind), Kind::SEMAPHORE | Kind::FENCE);
        self.save(stamp, open, &[], |one| is_bind && is_signal(one));
        let others = open.mentions.iter().skip(1);
        let bound = others.clone().filter(|one| !is_signal(one) && one.kind != objects::DEVICE_MEMORY);
        let targets: Vec<_> = if is_bind { bound.collect() } else { others.take(1).collect() };
        for id in targets.iter().filter_map(|one| one.id) {
            self.objects.entry(id).and_modify(|object| _ = object.additions.insert(key, stamp));
        }
        true
    }

    pub fn closure(&self, roots: impl IntoIterator<Item = u64>) -> Closure {
        let (mut all, mut due) = (Closure::default(), Vec::from_iter(roots));
        let is_current = |call: &Saved| call.needs.iter().all(|&id| self.is_alive(id));
        for (stamp, call) in self.descriptors.values().filter_map(|stamp| Some((*stamp, self.calls.get(stamp)?))) {
            if is_current(call) {
                all.calls.insert(stamp);
                due.extend(&call.needs);
            }
        }
        while let Some(id) = due.pop() {
            let Some(object) = self.objects.get(&id).filter(|_| all.objects.insert(id)) else { continue };
            for &stamp in [&object.made_by].into_iter().chain(&object.ended_by).chain(object.additions.values()) {
                due.extend(
                    self.calls.get(&stamp).filter(|_| all.calls.insert(stamp)).iter().flat_map(|one| &one.needs),
                );
            }
        }
        all
    }

    pub fn is_due_for_sweep(&self) -> bool {
        self.bytes > self.bytes_when_swept + self.bytes_when_swept / 2 + SLACK_BYTES
    }

    /// Drops what neither a live object nor one of `roots` leads back to.
    pub fn sweep(&mut self, roots: Vec<u64>) {
        let needed = self.closure(self.alive().chain(roots));
        self.objects.retain(|id, _| needed.objects.contains(id));
        self.calls.retain(|stamp, _| needed.calls.contains(stamp));
        self.descriptors.retain(|_, stamp| needed.calls.contains(stamp));
        self.bytes = self.calls.values().map(Saved::bytes).sum();
        self.bytes_when_swept = self.bytes;
    }
}
