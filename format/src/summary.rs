//! What a whole trace adds up to.

use crate::file::Start;
use crate::note::{Gpu, Note};
use crate::read::Ending;
use crate::{Damage, Packet, PacketKind, Reader};
use std::collections::{BTreeMap, BTreeSet};

pub struct Summary {
    pub start: Start,
    pub ending: Ending,
    pub damage: Option<Damage>,
    pub file_bytes: u64,
    pub calls: u64,
    pub frames: u64,
    pub submits: u64,
    /// The calls that have an Input and no Output.
    pub unfinished: u64,
    pub duration_ns: u64,
    /// The size of the Memory packets before compression.
    pub memory_bytes: u64,
    /// Each thread's name.
    pub threads: BTreeMap<u32, String>,
    /// The physical devices on which the program made devices.
    pub gpus: Vec<Gpu>,
    /// The reason for each.
    pub hidden_extensions: BTreeMap<String, String>,
    pub unknown_structs: BTreeSet<i32>,
    pub unknown_commands: BTreeSet<String>,
    /// Why the trace may not hold exactly what the program did.
    pub inexact: BTreeSet<String>,
    listed_gpus: BTreeMap<u64, Gpu>,
}

/// Whether the command with this canonical name gives work to a queue.
pub fn is_submit(command: &str) -> bool {
    matches!(command, "vkQueueSubmit" | "vkQueueSubmit2" | "vkQueueBindSparse")
}

impl Summary {
    /// Reads the rest of the trace, telling `progress` now and then how many bytes are done, and of how many.
    pub fn of(reader: &mut Reader, progress: &mut dyn FnMut(u64, u64)) -> Self {
        Self::of_each(reader, progress, |_| Ok(()))
    }

    /// The same, showing each packet to `each` on the way.
    pub fn of_each(
        reader: &mut Reader,
        progress: &mut dyn FnMut(u64, u64),
        mut each: impl FnMut(&Packet) -> Result<(), Damage>,
    ) -> Self {
        let mut summary = Self {
            start: reader.start().clone(),
            ending: reader.ending(),
            damage: None,
            file_bytes: reader.progress().1,
            calls: 0,
            frames: 0,
            submits: 0,
            unfinished: 0,
            duration_ns: 0,
            memory_bytes: 0,
            threads: BTreeMap::new(),
            gpus: Vec::new(),
            hidden_extensions: BTreeMap::new(),
            unknown_structs: BTreeSet::new(),
            unknown_commands: BTreeSet::new(),
            inexact: BTreeSet::new(),
            listed_gpus: BTreeMap::new(),
        };
        let outcome = reader.for_each(progress, |packet| each(packet).map(|()| summary.add(packet)));
        summary.damage = outcome.err();
        summary
    }

    /// Whether the trace holds a whole run that ended in good order.
    pub fn is_complete(&self) -> bool {
        self.damage.is_none() && matches!(self.ending, Ending::Exited(_))
    }

    fn add(&mut self, packet: &Packet) {
        self.duration_ns = packet.time_ns;
        match packet.kind {
            PacketKind::Input => {
                self.calls += 1;
                self.unfinished += 1;
                self.submits += u64::from(packet.command.is_some_and(|command| is_submit(&command.canonical)));
                self.threads.entry(packet.thread).or_default();
            }
            PacketKind::Output => {
                self.unfinished -= 1;
                self.frames += u64::from(packet.ends_frame());
            }
            PacketKind::Memory => self.memory_bytes += packet.payload.len() as u64,
            PacketKind::Note => match Note::from_bytes(packet.payload) {
                Some(Note::Thread { name, .. }) => drop(self.threads.insert(packet.thread, name)),
                Some(Note::Gpu(gpu)) => drop(self.listed_gpus.insert(gpu.handle, gpu)),
                Some(Note::GpuUsed { handle }) => {
                    let is_new = |gpu: &&Gpu| !self.gpus.iter().any(|used| used.name == gpu.name);
                    self.gpus.extend(self.listed_gpus.get(&handle).filter(is_new).cloned());
                }
                Some(Note::UnknownStruct { s_type }) => drop(self.unknown_structs.insert(s_type)),
                Some(Note::UnknownCommand { name }) => drop(self.unknown_commands.insert(name)),
                Some(Note::HiddenExtension { name, reason }) => drop(self.hidden_extensions.insert(name, reason)),
                Some(Note::Inexact { reason }) => drop(self.inexact.insert(reason)),
                _ => {}
            },
        }
    }
}
