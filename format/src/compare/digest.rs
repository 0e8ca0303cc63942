//! Reads a trace into a hash for each call of each thread, and in full for the few calls that are asked for.

use super::leaves::{self, Leaf, Names, mix};
use crate::codec::visit::Value;
use crate::memory::Writes;
use crate::objects::Tracker;
use crate::{Damage, Packet, PacketKind, Reader};
use ash::vk;
use foldhash::{HashMap, HashSet};
use std::collections::BTreeMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The low bits of an entry's hash, which depend only on its command. They are zero for host writes.
const KIND: u64 = 0xffff;
/// How many values are kept of a call that is read in full.
const MOST_VALUES: usize = 1 << 18;

/// A call, or the host's writes to memory that were collected for it.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub hash: u64,
    pub place: Place,
}

/// Twice the id of a call, and one more for the writes before it.
pub type Place = u64;

impl Entry {
    pub fn is_like(&self, other: &Self) -> bool {
        self.hash & KIND == other.hash & KIND
    }
}

/// A value in full.
#[derive(Clone, Debug)]
pub struct Known {
    pub path: String,
    pub text: String,
    pub word: u64,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, Default)]
pub struct Detail {
    pub command: String,
    pub frame: u64,
    pub thread: u32,
    pub values: Vec<Known>,
}

#[derive(Default)]
struct Thread {
    entries: Vec<Entry>,
    /// The sum of the hashes of its writes since its last call. Their order means nothing.
    writes: u64,
    written: Vec<Known>,
    /// How often it has made objects with each set of arguments.
    births: HashMap<u64, u64>,
}

#[derive(Default)]
pub struct Digest {
    threads: BTreeMap<u32, Thread>,
    names: Names,
    pub details: HashMap<Place, Detail>,
    pub calls: u64,
}

/// Whether a call only asked how far the device was, which depends on timing.
fn is_poll(command: &str, result: Option<u64>) -> bool {
    let status = vk::Result::from_raw(result.unwrap_or(0) as i32);
    let only_asks = matches!(command, "vkGetFenceStatus" | "vkGetEventStatus" | "vkGetSemaphoreCounterValue");
    matches!(status, vk::Result::NOT_READY | vk::Result::TIMEOUT) || (only_asks && status.as_raw() >= 0)
}

impl Digest {
    /// With places `wanted`, it keeps their details and stops after the last.
    pub fn of(
        reader: &mut Reader,
        wanted: &HashSet<Place>,
        progress: &mut dyn FnMut(u64, u64),
    ) -> Result<Self, Damage> {
        let (mut digest, mut tracker) = (Self::default(), Tracker::default());
        let mut awaited: HashSet<u64> = wanted.iter().map(|place| place / 2).collect();
        reader.while_each(progress, |packet| {
            digest.observe(packet, &mut tracker, wanted)?;
            tracker.objects.ended.iter().for_each(|object| _ = digest.names.remove(&object.id));
            let is_last = packet.kind == PacketKind::Output && awaited.remove(&packet.id) && awaited.is_empty();
            Ok::<_, Damage>(!is_last)
        })?;
        Ok(Self { calls: reader.calls(), ..digest })
    }

    fn observe(&mut self, packet: &Packet, tracker: &mut Tracker, wanted: &HashSet<Place>) -> Result<(), Damage> {
        let (mentions, thread) = (tracker.observe(packet)?, self.threads.entry(packet.thread).or_default());
        if packet.kind == PacketKind::Memory {
            let name = mentions.first().and_then(|memory| self.names.get(&memory.id?)).copied().unwrap_or(0);
            let mut writes = Writes::parse(packet.payload).map_err(|error| packet.damage(error))?;
            while let Some((offset, bytes)) = writes.next_run().map_err(|error| packet.damage(error))? {
                let word = xxh3_64_with_seed(bytes, mix(name, offset));
                thread.writes = thread.writes.wrapping_add(word);
                if !wanted.is_empty() && thread.written.len() < MOST_VALUES {
                    let memory = mentions.first().map(|memory| memory.label(packet.schema)).unwrap_or_default();
                    let (path, text) = (format!("{memory} at {offset}"), format!("{} bytes", bytes.len()));
                    thread.written.push(Known { path, text, word, bytes: bytes.into() });
                }
            }
        }
        let Some(command) = packet.command else { return Ok(()) };
        let place = 2 * packet.id;
        let detail =
            |values| Detail { command: command.name.clone(), frame: packet.frame, thread: packet.thread, values };
        if packet.kind == PacketKind::Input {
            let (writes, written) = (std::mem::take(&mut thread.writes), std::mem::take(&mut thread.written));
            thread.entries.extend((writes != 0).then_some(Entry { hash: writes & !KIND, place: place + 1 }));
            thread.entries.push(Entry { hash: xxh3_64_with_seed(command.canonical.as_bytes(), 0) | 1, place });
            for (place, values) in [(place + 1, written), (place, Vec::new())] {
                self.details.extend(wanted.contains(&place).then(|| (place, detail(values))));
            }
        }
        let Some(entry) = thread.entries.last_mut().filter(|entry| entry.place == place) else { return Ok(()) };
        if packet.kind == PacketKind::Output {
            let result = crate::codec::visit::result_word(packet.schema, command, packet.payload).ok().flatten();
            if is_poll(&command.canonical, result.filter(|_| !command.canonical.contains("Address"))) {
                thread.entries.pop();
                return Ok(());
            }
            for id in mentions.iter().filter_map(|made| made.id) {
                self.names.entry(id).or_insert_with(|| {
                    let count = thread.births.entry(entry.hash).or_default();
                    *count += 1;
                    mix(entry.hash, *count)
                });
            }
        }
        let (mut hash, mut detail) = (entry.hash, self.details.get_mut(&place));
        leaves::walk(packet, command, mentions, &self.names, &mut |leaf: Leaf| {
            // A new object's name says only how many like it came before.
            if packet.kind == PacketKind::Output && matches!(leaf.value, Value::Handle(_, 1..)) {
                return;
            }
            hash = mix(xxh3_64_with_seed(leaf.path.as_bytes(), hash), leaf.word);
            if let Some(detail) = detail.as_mut().filter(|detail| detail.values.len() < MOST_VALUES) {
                let bytes = if let Value::Bytes(bytes) = leaf.value { bytes.into() } else { Vec::new() };
                let (path, text) = (leaf.path.into(), leaf.text(packet.schema));
                detail.values.push(Known { path, text, word: leaf.word, bytes });
            }
        })?;
        entry.hash = hash & !KIND | entry.hash & KIND;
        Ok(())
    }

    /// The entries of each thread that has any.
    pub fn threads(&self) -> Vec<&[Entry]> {
        self.threads.values().map(|thread| &*thread.entries).filter(|entries| !entries.is_empty()).collect()
    }
}
