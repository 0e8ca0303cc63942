//! Where a trace's time and bytes go, and how much of its work could overlap.

use crate::codec::tree::Node;
use crate::file::packet::Tag;
use crate::schema::CommandDef;
use crate::spans::{ByCommand, Class, Sort};
use crate::summary::Summary;
use crate::{Damage, Packet, PacketKind, Reader, limits};
use foldhash::HashMap;
use std::collections::{BTreeMap, BTreeSet};

/// How far into a trace [`Requests::at_start`] looks.
const START_BYTES: u64 = 4 << 20;

/// What the program said of itself and asked for, when it made its instances and devices.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Requests {
    pub application: Vec<u8>,
    pub engine: Vec<u8>,
    pub instance_extensions: BTreeSet<Vec<u8>>,
    pub device_extensions: BTreeSet<Vec<u8>>,
}

/// The calls of one command. Only those that have returned take time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommandTime {
    pub name: String,
    pub class: Class,
    pub calls: u64,
    pub failed: u64,
    pub total_ns: u64,
    /// The time and the id of its longest call.
    pub longest_ns: u64,
    pub longest_call: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ThreadTime {
    pub calls: u64,
    /// In calls of [`Class::Wait`], and in all others.
    pub waiting_ns: u64,
    pub working_ns: u64,
}

/// The payloads of packets, before compression.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bytes {
    pub inputs: u64,
    pub outputs: u64,
    /// Host writes to mapped memory.
    pub memory: u64,
    /// With the contents of resources in snapshots.
    pub notes: u64,
}

/// *Work* is the time in calls that are not waits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Overlap {
    /// The work of all threads.
    pub work_ns: u64,
    /// The time during which at least one thread worked, and at least two.
    pub busy_ns: u64,
    pub overlapped_ns: u64,
    /// The most threads that worked at once.
    pub most_threads: u32,
    /// The longest chain of work in which each call began after the one before had returned. A replay in strict order
    /// cannot take less, on any number of threads.
    pub chain_ns: u64,
}

impl Overlap {
    /// How many times as fast as on one thread the work could be replayed in strict order.
    pub fn speedup(&self) -> f64 {
        if self.chain_ns == 0 { 1.0 } else { self.work_ns as f64 / self.chain_ns as f64 }
    }
}

/// The times of whole frames. The first starts at the first call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameTimes {
    pub shortest_ns: u64,
    pub median_ns: u64,
    pub percentile_99_ns: u64,
    pub longest_ns: u64,
    pub longest_frame: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Statistics {
    pub requests: Requests,
    /// The one that took most time first.
    pub commands: Vec<CommandTime>,
    pub threads: BTreeMap<u32, ThreadTime>,
    pub bytes: Bytes,
    pub overlap: Overlap,
    pub frame_times: Option<FrameTimes>,
}

#[derive(Clone, Copy)]
struct Open {
    command: u16,
    start_ns: u64,
    /// The longest chain of work before it.
    chain_ns: u64,
}

/// Adds packets up.
#[derive(Default)]
pub struct Gatherer {
    statistics: Statistics,
    commands: ByCommand<(Sort, CommandTime)>,
    threads: HashMap<u32, (ThreadTime, Option<Open>)>,
    /// How many threads are working, and since when that has been so.
    working: u32,
    since_ns: u64,
    frame_start_ns: Option<u64>,
    /// The time and the number of each frame.
    frames: Vec<(u64, u64)>,
}

impl Requests {
    /// Those at the start of a trace, which is where nearly all programs make them.
    pub fn at_start(reader: &mut Reader) -> Self {
        let (mut requests, mut bytes) = (Self::default(), 0);
        // Damage is for a full reading to report.
        let _: Result<(), Damage> = reader.while_each(&mut |_, _| {}, |packet| {
            packet
                .command
                .filter(|_| packet.kind == PacketKind::Input)
                .into_iter()
                .for_each(|own| requests.add(packet, own));
            bytes += packet.payload.len() as u64 + 1;
            Ok(bytes < START_BYTES)
        });
        requests
    }

    #[inline]
    fn add(&mut self, input: &Packet, command: &CommandDef) {
        let extensions = match &*command.canonical {
            "vkCreateInstance" => &mut self.instance_extensions,
            "vkCreateDevice" => &mut self.device_extensions,
            _ => return,
        };
        if input.payload.len() <= limits::EXCERPT_BYTES
            && let Ok(arguments) = Node::of_input(input.schema, command, input.payload, input.torn.is_some())
        {
            let (info, is_given) = (&arguments["pCreateInfo"], |name: &&[u8]| !name.is_empty());
            let names = info["ppEnabledExtensionNames"].items().iter().map(Node::bytes);
            extensions.extend(names.filter(is_given).map(<[u8]>::to_vec));
            for (name, member) in [(&mut self.application, "pApplicationName"), (&mut self.engine, "pEngineName")] {
                Some(info["pApplicationInfo"][member].bytes()).filter(is_given).inspect(|given| *name = given.to_vec());
            }
        }
    }
}

impl Statistics {
    /// Reads the rest of a trace, up to its damage if the summary has any.
    pub fn read(reader: &mut Reader, progress: &mut dyn FnMut(u64, u64)) -> (Summary, Self) {
        let mut gatherer = Gatherer::default();
        let summary = Summary::of_each(reader, progress, |packet| {
            gatherer.observe(packet);
            Ok(())
        });
        (summary, gatherer.finish())
    }
}

impl Gatherer {
    /// Must see packets in order, and both of a call or neither.
    #[inline]
    pub fn observe(&mut self, packet: &Packet) {
        let (bytes, size) = (&mut self.statistics.bytes, packet.payload.len() as u64);
        match packet.kind {
            PacketKind::Input => bytes.inputs += size,
            PacketKind::Output => bytes.outputs += size,
            PacketKind::Memory => bytes.memory += size,
            PacketKind::Note => bytes.notes += size,
        }
        match (packet.kind, packet.command) {
            (PacketKind::Input, Some(command)) => self.input(packet, command),
            (PacketKind::Output, _) => self.output(packet),
            _ if packet.tag == Tag::CUT => {
                self.threads.values_mut().for_each(|thread| thread.1 = None);
                (self.working, self.frame_start_ns) = (0, None);
            }
            _ => {}
        }
    }

    #[inline]
    fn input(&mut self, packet: &Packet, command: &CommandDef) {
        let (sort, time) = self.commands.get(packet.tag.0, || {
            let (sort, name) = (Sort::of(command, packet.schema), command.name.clone());
            let (class, longest_call) = (sort.class, packet.id);
            (sort, CommandTime { name, class, calls: 0, failed: 0, total_ns: 0, longest_ns: 0, longest_call })
        });
        time.calls += 1;
        let (class, (thread, open)) = (sort.class, self.threads.entry(packet.thread).or_default());
        thread.calls += 1;
        *open =
            Some(Open { command: packet.tag.0, start_ns: packet.time_ns, chain_ns: self.statistics.overlap.chain_ns });
        self.frame_start_ns.get_or_insert(packet.time_ns);
        if class == Class::Create {
            self.statistics.requests.add(packet, command);
        }
        if class != Class::Wait {
            self.set_working(self.working.saturating_add(1), packet.time_ns);
        }
    }

    #[inline]
    fn output(&mut self, packet: &Packet) {
        if packet.ends_frame() {
            let start_ns = self.frame_start_ns.replace(packet.time_ns);
            self.frames.extend(start_ns.map(|start_ns| (packet.time_ns.saturating_sub(start_ns), packet.frame)));
        }
        let Some((thread, open)) = self.threads.get_mut(&packet.thread) else { return };
        let Some(Open { command, start_ns, chain_ns }) = open.take() else { return };
        let Some((sort, time)) = &mut self.commands.0[usize::from(command)] else { return };
        let (duration, overlap) = (packet.time_ns.saturating_sub(start_ns), &mut self.statistics.overlap);
        time.failed += u64::from(sort.error(packet.payload).is_some());
        time.total_ns = time.total_ns.saturating_add(duration);
        if duration > time.longest_ns {
            (time.longest_ns, time.longest_call) = (duration, packet.id);
        }
        if sort.class == Class::Wait {
            thread.waiting_ns = thread.waiting_ns.saturating_add(duration);
        } else {
            thread.working_ns = thread.working_ns.saturating_add(duration);
            overlap.work_ns = overlap.work_ns.saturating_add(duration);
            overlap.chain_ns = overlap.chain_ns.max(chain_ns.saturating_add(duration));
            self.set_working(self.working.saturating_sub(1), packet.time_ns);
        }
    }

    #[inline]
    fn set_working(&mut self, threads: u32, time_ns: u64) {
        let (overlap, passed) = (&mut self.statistics.overlap, time_ns.saturating_sub(self.since_ns));
        overlap.busy_ns = overlap.busy_ns.saturating_add(if self.working > 0 { passed } else { 0 });
        overlap.overlapped_ns = overlap.overlapped_ns.saturating_add(if self.working > 1 { passed } else { 0 });
        overlap.most_threads = overlap.most_threads.max(threads);
        (self.working, self.since_ns) = (threads, time_ns);
    }

    pub fn finish(mut self) -> Statistics {
        let mut commands: Vec<_> = self.commands.0.into_iter().flatten().map(|(_, time)| time).collect();
        commands.sort_by_key(|time| std::cmp::Reverse(time.total_ns));
        self.frames.sort_unstable();
        let rank = |percent: usize| self.frames[(self.frames.len() * percent).div_ceil(100).max(1) - 1].0;
        let frame_times = self.frames.last().map(|&(longest_ns, longest_frame)| FrameTimes {
            shortest_ns: rank(0),
            median_ns: rank(50),
            percentile_99_ns: rank(99),
            longest_ns,
            longest_frame,
        });
        let threads = self.threads.into_iter().map(|(number, thread)| (number, thread.0)).collect();
        Statistics { commands, threads, frame_times, ..self.statistics }
    }
}
