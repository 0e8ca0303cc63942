//! Turns handle values into object ids.
//!
//! A value dies at its destroy's Input and is born at its create's Output. So when one thread's create returns
//! the value that another's unfinished destroy has just freed, the two objects still get different ids.

use crate::api::{ObjectKind, Role};
use crate::codec::{CodecError, visit};
use crate::file::packet::Tag;
use crate::memory::Writes;
use crate::schema::Schema;
use crate::{Damage, Packet, PacketKind, limits};
use ash::vk::ObjectType;
use foldhash::{HashMap, HashSet};
use std::collections::hash_map::Entry;

const DEVICE: ObjectKind = ObjectType::DEVICE.as_raw();
pub const DEVICE_MEMORY: ObjectKind = ObjectType::DEVICE_MEMORY.as_raw();

/// A live object, with whatever its user keeps for it.
#[derive(Clone, Copy, Debug)]
pub struct Object<T> {
    /// Objects count from 1, in the order of their births.
    pub id: u64,
    pub kind: ObjectKind,
    pub handle: u64,
    /// The id of the pool, swapchain, device or other object that it dies with, or 0.
    pub parent: u64,
    /// The handle of the device that it is or belongs to, or 0.
    pub device: u64,
    pub data: T,
}

/// A handle's value within its device, or within the process if `device` is 0.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Key {
    device: u64,
    kind: ObjectKind,
    handle: u64,
}

impl std::hash::Hash for Key {
    #[inline]
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        state.write_u128(u128::from(self.handle) << 64 | u128::from(self.device ^ (self.kind as u64).rotate_right(16)));
    }
}

/// The objects that have one value. A driver may give equal objects the same handle: the value then means the
/// oldest, and a destroy ends the newest, so that nothing made from the value loses its object early.
struct Equals<T> {
    oldest: Object<T>,
    newer: Vec<Object<T>>,
}

/// What one call has named so far.
#[derive(Clone, Copy, Debug)]
pub struct CallScope {
    role: Role,
    /// The handle of the device that the call is on, or 0.
    pub device: u64,
    parent: u64,
}

impl CallScope {
    pub fn new(role: Role) -> Self {
        Self { role, device: 0, parent: 0 }
    }
}

pub struct Objects<T> {
    by_value: HashMap<Key, Equals<T>>,
    children: HashMap<u64, HashSet<(Key, u64)>>,
    born: u64,
    /// The objects that have ended since this was last emptied, children included.
    pub ended: Vec<Object<T>>,
}

impl<T> Default for Objects<T> {
    fn default() -> Self {
        Self { by_value: HashMap::default(), children: HashMap::default(), born: 0, ended: Vec::new() }
    }
}

impl<T: Copy> Objects<T> {
    #[inline(always)]
    fn entry(&self, device: u64, kind: ObjectKind, handle: u64) -> Option<(&Key, &Equals<T>)> {
        let in_device = self.by_value.get_key_value(&Key { device, kind, handle });
        in_device.or_else(|| self.by_value.get_key_value(&Key { device: 0, kind, handle }))
    }

    #[inline(always)]
    pub fn find(&self, device: u64, kind: ObjectKind, handle: u64) -> Option<&Object<T>> {
        self.entry(device, kind, handle).map(|(_, equals)| &equals.oldest)
    }

    /// Takes note of a handle in an Input, the first parameter first, and gives the object that it means.
    #[inline]
    pub fn mention(&mut self, call: &mut CallScope, kind: ObjectKind, handle: u64) -> Option<Object<T>> {
        let (&key, equals) = self.entry(call.device, kind, handle)?;
        let object = equals.oldest;
        if call.device == 0 {
            call.device = object.device;
        }
        match call.role {
            Role::Create(parent) | Role::Fetch(parent) if parent == kind && call.parent == 0 => call.parent = object.id,
            Role::Destroy(ending) if ending == kind => return self.end(key, equals.newer.last().unwrap_or(&object).id),
            Role::Empty(pool) if pool == kind => self.end_children(object.id),
            _ => {}
        }
        Some(object)
    }

    /// Takes note of a handle in an Output, and gives its object. One that was fetched before keeps its id and data.
    pub fn produce(
        &mut self,
        schema: &Schema,
        call: &CallScope,
        kind: ObjectKind,
        handle: u64,
        data: T,
    ) -> Option<Object<T>> {
        let known = self.find(call.device, kind, handle).copied();
        match call.role {
            Role::Create(_) => {}
            Role::Fetch(_) if known.is_none() => {}
            _ => return known,
        }
        self.born += 1;
        let device = if kind == DEVICE { handle } else { call.device };
        let object = Object { id: self.born, kind, handle, parent: call.parent, device, data };
        let key =
            Key { device: if schema.handle(kind).is_some_and(|def| def.of_device) { device } else { 0 }, kind, handle };
        match self.by_value.entry(key) {
            Entry::Occupied(equals) => equals.into_mut().newer.push(object),
            Entry::Vacant(place) => drop(place.insert(Equals { oldest: object, newer: Vec::new() })),
        }
        if call.parent != 0 {
            self.children.entry(call.parent).or_default().insert((key, object.id));
        }
        Some(object)
    }

    pub fn alive(&self) -> impl Iterator<Item = &Object<T>> {
        self.by_value.values().flat_map(|equals| std::iter::once(&equals.oldest).chain(&equals.newer))
    }

    /// Forgets every object. Ids go on counting.
    pub fn clear(&mut self) {
        *self = Self { born: self.born, ..Self::default() };
    }

    fn end(&mut self, key: Key, id: u64) -> Option<Object<T>> {
        let object = self.remove(key, id)?;
        self.end_children(id);
        Some(object)
    }

    fn end_children(&mut self, parent: u64) {
        let mut parents = vec![parent];
        while let Some(parent) = parents.pop() {
            for (key, id) in self.children.remove(&parent).unwrap_or_default() {
                parents.extend(self.remove(key, id).map(|child| child.id));
            }
        }
    }

    fn remove(&mut self, key: Key, id: u64) -> Option<Object<T>> {
        let equals = self.by_value.get_mut(&key)?;
        let object = match equals.newer.iter().rposition(|object| object.id == id) {
            Some(index) => equals.newer.remove(index),
            None if equals.newer.is_empty() => self.by_value.remove(&key)?.oldest,
            None => std::mem::replace(&mut equals.oldest, equals.newer.remove(0)),
        };
        if let Some(siblings) = self.children.get_mut(&object.parent) {
            siblings.remove(&(key, id));
        }
        self.ended.push(object);
        Some(object)
    }
}

/// A handle in a packet, and the id of the object that it means, if it means one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mention {
    pub kind: ObjectKind,
    pub handle: u64,
    pub id: Option<u64>,
}

impl Mention {
    /// `VkBuffer#12`, or the raw value for a handle that names nothing.
    pub fn label(&self, schema: &Schema) -> String {
        let kind = schema.handle(self.kind).map_or("VkObject", |def| &def.name);
        self.id.map_or_else(|| format!("{kind}({:#x})", self.handle), |id| format!("{kind}#{id}"))
    }
}

/// Follows the objects of a trace that is being read.
#[derive(Default)]
pub struct Tracker {
    pub objects: Objects<()>,
    /// The scope of each thread's unfinished call.
    open: HashMap<u32, CallScope>,
    handles: Vec<(ObjectKind, u64)>,
    mentions: Vec<Mention>,
    device: u64,
}

impl Tracker {
    /// Must see every packet, in order. Gives its handles that are not null, in the order in which it is visited.
    /// Afterwards `objects.ended` has what this packet ended.
    pub fn observe(&mut self, packet: &Packet) -> Result<&[Mention], Damage> {
        let Self { objects, open, handles, mentions, device } = self;
        handles.clear();
        mentions.clear();
        objects.ended.clear();
        let mut add = |kind, handle, object: Option<Object<()>>| {
            mentions.push(Mention { kind, handle, id: object.map(|o| o.id) })
        };
        match (packet.kind, packet.command) {
            (PacketKind::Input, Some(command)) => {
                visit::input(packet.schema, command, packet.payload, packet.torn.is_some(), handles)
                    .map_err(|e| packet.damage(e))?;
                let call = open.entry(packet.thread).insert_entry(CallScope::new(command.role)).into_mut();
                for &(kind, handle) in handles.iter().filter(|pair| pair.1 != 0) {
                    add(kind, handle, objects.mention(call, kind, handle));
                }
                *device = call.device;
            }
            (PacketKind::Output, Some(command)) => {
                visit::outputs(packet.schema, command, packet.payload, handles).map_err(|e| packet.damage(e))?;
                let call = open.remove(&packet.thread).unwrap_or(CallScope::new(Role::Plain));
                for &(kind, handle) in handles.iter().filter(|pair| pair.1 != 0) {
                    add(kind, handle, objects.produce(packet.schema, &call, kind, handle, ()));
                }
                *device = call.device;
            }
            (PacketKind::Memory, _) => {
                let mut writes = Writes::parse(packet.payload).map_err(|e| packet.damage(e))?;
                while writes.next_run().map_err(|e| packet.damage(e))?.is_some() {}
                let Writes { device, memory, .. } = writes;
                add(DEVICE_MEMORY, memory, objects.find(device, DEVICE_MEMORY, memory).copied());
            }
            _ if packet.tag == Tag::CUT => {
                objects.clear();
                open.clear();
            }
            _ => {}
        }
        if handles.len() > limits::HANDLES {
            return Err(packet.damage(CodecError::Limit("the handles of one call")));
        }
        Ok(mentions)
    }

    /// Takes note of an Input of which an index has kept only the handles.
    pub(crate) fn recall_input(&mut self, thread: u32, role: Role, handles: &[(ObjectKind, u64)]) {
        let call = self.open.entry(thread).insert_entry(CallScope::new(role)).into_mut();
        for &(kind, handle) in handles.iter().filter(|pair| pair.1 != 0) {
            self.objects.mention(call, kind, handle);
        }
        self.objects.ended.clear();
    }

    pub(crate) fn recall_output(&mut self, schema: &Schema, thread: u32, handles: &[(ObjectKind, u64)]) {
        let Some(call) = self.open.remove(&thread) else { return };
        for &(kind, handle) in handles.iter().filter(|pair| pair.1 != 0) {
            self.objects.produce(schema, &call, kind, handle, ());
        }
    }

    /// The handle of the device that the latest Input or Output was on, or 0.
    pub fn device(&self) -> u64 {
        self.device
    }
}
