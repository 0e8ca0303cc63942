//! What a whole trace adds up to.

use crate::file::Start;
use crate::file::packet::Tag;
use crate::note::{Gpu, Note};
use crate::read::Ending;
use crate::schema::CommandDef;
use crate::snapshot::Reason;
use crate::{Damage, Packet, PacketKind, Reader};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

/// [`Summary::quick`] reads and checks a smaller file whole.
pub const ALWAYS_CHECKED_BYTES: u64 = 64 << 20;

pub struct Summary {
    pub start: Start,
    pub ending: Ending,
    pub damage: Option<Damage>,
    /// Whether every block was read. If not, the totals are those that the trace has stored, and damage can hide.
    pub is_checked: bool,
    pub file_bytes: u64,
    pub totals: Totals,
}

impl std::ops::Deref for Summary {
    type Target = Totals;

    fn deref(&self) -> &Totals {
        &self.totals
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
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
    /// The stretches of the run that the trace lacks.
    pub dropped: Vec<Dropped>,
    listed_gpus: BTreeMap<u64, Gpu>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dropped {
    pub first_frame: u64,
    /// `None` if it lasts to the end of the run.
    pub last_frame: Option<u64>,
    pub reason: Reason,
}

/// Whether the command with this canonical name gives work to a queue.
pub fn is_submit(command: &str) -> bool {
    matches!(command, "vkQueueSubmit" | "vkQueueSubmit2" | "vkQueueBindSparse")
}

impl Summary {
    /// What a closed trace says of itself, without a look at its blocks. The reader must have given no packet.
    pub fn stored(reader: &mut Reader) -> Option<Self> {
        let totals = reader.stored_totals()?;
        Some(Self { is_checked: false, totals, ..Self::empty(reader) })
    }

    /// The same, unless the trace is small enough to be checked.
    pub fn stored_if_large(reader: &mut Reader) -> Option<Self> {
        Self::stored(reader).filter(|summary| summary.file_bytes >= ALWAYS_CHECKED_BYTES)
    }

    /// The stored summary of a large trace that has one, and otherwise [`Self::of`].
    pub fn quick(reader: &mut Reader, progress: &mut dyn FnMut(u64, u64)) -> Self {
        Self::stored_if_large(reader).unwrap_or_else(|| Self::of(reader, progress))
    }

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
        let mut summary = Self::empty(reader);
        let outcome = reader.for_each(progress, |packet| each(packet).map(|()| summary.totals.add(packet)));
        summary.damage = outcome.err();
        summary
    }

    fn empty(reader: &Reader) -> Self {
        let (start, ending, file_bytes) = (reader.start().clone(), reader.ending(), reader.progress().1);
        Self { start, ending, damage: None, is_checked: true, file_bytes, totals: Totals::default() }
    }

    /// Whether the trace holds a whole run that ended in good order.
    pub fn is_complete(&self) -> bool {
        self.damage.is_none() && matches!(self.ending, Ending::Exited(_))
    }
}

impl Dropped {
    /// Without an end it reaches `u64::MAX`.
    pub fn frames(&self) -> RangeInclusive<u64> {
        self.first_frame..=self.last_frame.unwrap_or(u64::MAX)
    }
}

impl Totals {
    /// The numbers of the whole frames that the trace holds.
    pub fn held_frames(&self) -> Vec<RangeInclusive<u64>> {
        let (mut held, mut next, mut left) = (Vec::new(), 1u64, self.frames);
        for dropped in self.dropped.iter().map(Dropped::frames).chain([u64::MAX..=u64::MAX]) {
            let count = left.min(dropped.start().saturating_sub(next));
            held.extend((count > 0).then(|| next..=next + (count - 1)));
            (next, left) = (dropped.end().saturating_add(1), left - count);
        }
        held
    }

    fn add(&mut self, packet: &Packet) {
        self.duration_ns = packet.time_ns;
        match packet.kind {
            PacketKind::Input => {
                packet.command.into_iter().for_each(|command| self.add_input(command));
                self.threads.entry(packet.thread).or_default();
            }
            PacketKind::Output => self.add_output(packet.tag),
            PacketKind::Memory => self.memory_bytes += packet.payload.len() as u64,
            PacketKind::Note if packet.tag == Tag::CUT => self.add_cut(packet),
            PacketKind::Note => {
                Note::from_bytes(packet.payload).into_iter().for_each(|note| self.add_note(packet.thread, note))
            }
        }
    }

    fn add_cut(&mut self, packet: &Packet) {
        self.unfinished = 0;
        let open = self.dropped.pop_if(|last| last.last_frame.is_none());
        let lacking = self.dropped.iter().filter_map(|own| Some(own.last_frame? + 1 - own.first_frame));
        let first_frame = self.frames + lacking.sum::<u64>() + 1;
        self.dropped.extend(match Note::from_bytes(packet.payload) {
            Some(Note::Gap { reason }) => open.or(Some(Dropped { first_frame, last_frame: None, reason })),
            Some(Note::Snapshot { frames, reason, .. }) if frames >= first_frame => {
                Some(Dropped { first_frame, last_frame: Some(frames), reason })
            }
            _ => None,
        });
    }

    pub(crate) fn add_input(&mut self, command: &CommandDef) {
        self.calls += 1;
        self.unfinished += 1;
        self.submits += u64::from(is_submit(&command.canonical));
    }

    pub(crate) fn add_output(&mut self, tag: Tag) {
        self.unfinished = self.unfinished.saturating_sub(1);
        self.frames += u64::from(tag == Tag::FRAME_OUTPUT);
    }

    pub(crate) fn add_note(&mut self, thread: u32, note: Note) {
        match note {
            Note::Thread { name, .. } => drop(self.threads.insert(thread, name)),
            Note::Gpu(gpu) => drop(self.listed_gpus.insert(gpu.handle, gpu)),
            Note::GpuUsed { handle } => {
                let is_new = |gpu: &&Gpu| !self.gpus.iter().any(|used| used.name == gpu.name);
                self.gpus.extend(self.listed_gpus.get(&handle).filter(is_new).cloned());
            }
            Note::UnknownStruct { s_type } => drop(self.unknown_structs.insert(s_type)),
            Note::UnknownCommand { name } => drop(self.unknown_commands.insert(name)),
            Note::HiddenExtension { name, reason } => drop(self.hidden_extensions.insert(name, reason)),
            Note::Inexact { reason } => drop(self.inexact.insert(reason)),
            _ => {}
        }
    }
}
