//! Makes a timeline from packets. It decodes only the calls that make, end or name objects, or that begin a group.

use super::nesting::{Nesting, Step};
use super::{ByCommand, Class, Frame, NONE, Notice, Outcome, Row, Sort, Thread, Timeline};
use crate::api::Role;
use crate::calls::Calls;
use crate::file::Start;
use crate::file::packet::Tag;
use crate::filter::Selection;
use crate::note::Note;
use crate::schema::CommandDef;
use crate::{Damage, Packet, PacketKind};
use foldhash::HashMap;

/// Indices are 32 bits wide.
const MOST_CALLS: usize = 1 << 31;

/// Gives each name its index.
#[derive(Default)]
pub(super) struct Names(HashMap<(Class, Vec<u8>), u32>);

impl Names {
    pub fn index(&mut self, class: Class, name: Vec<u8>) -> u32 {
        let next = self.0.len() as u32;
        *self.0.entry((class, name)).or_insert(next)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }
}

#[derive(Clone, Copy)]
struct Command {
    sort: Sort,
    name: u32,
    step: Step,
    is_decoded: bool,
}

#[derive(Clone, Copy)]
struct Open {
    id: u64,
    command: Command,
    /// Its row, if it is selected, and its group.
    row: u32,
    group: u32,
}

/// For a caller that reads the packets itself. Others use [`Timeline::read`].
pub struct Builder {
    timeline: Timeline,
    selection: Selection,
    commands: ByCommand<Command>,
    names: Names,
    threads: HashMap<u32, (Thread, Option<Open>)>,
    decoded: Calls,
    nesting: Nesting,
    /// The frame in progress.
    frame: Option<Frame>,
    /// The ids of the latest call, and of the latest that was selected.
    latest: u64,
    latest_selected: Option<u64>,
    /// The notice of the gap that has not ended.
    gap: Option<usize>,
}

impl Builder {
    pub fn new(start: &Start, selection: Selection) -> Self {
        let mut names = Names::default();
        let frame_name = names.index(Class::Frame, "Frame".into());
        Self {
            timeline: Timeline { start: start.clone(), frame_name, ..Timeline::default() },
            selection,
            commands: ByCommand::default(),
            names,
            threads: HashMap::default(),
            decoded: Calls::default(),
            nesting: Nesting::default(),
            frame: None,
            latest: 0,
            latest_selected: None,
            gap: None,
        }
    }

    pub(super) fn is_over(&self, packet: &Packet) -> bool {
        self.selection.is_over(packet)
    }

    /// Must see every packet, in order.
    #[inline]
    pub fn observe(&mut self, packet: &Packet) -> Result<(), Damage> {
        match (packet.kind, packet.command) {
            (PacketKind::Input, Some(command)) => self.input(packet, command)?,
            (PacketKind::Output, _) => self.output(packet)?,
            (PacketKind::Note, _) => self.note(packet)?,
            _ => {}
        }
        self.timeline.time_ns.end = packet.time_ns;
        self.timeline.packets += 1;
        Ok(())
    }

    #[inline]
    fn input(&mut self, packet: &Packet, definition: &CommandDef) -> Result<(), Damage> {
        let command = *self.commands.get(packet.tag.0, || {
            let (sort, step) = (Sort::of(definition, packet.schema), Step::of(&definition.canonical));
            let is_decoded = definition.role != Role::Plain || step.needs_arguments() || self.selection.needs_objects();
            Command { sort, name: self.names.index(sort.class, definition.name.clone().into()), step, is_decoded }
        });
        let &Packet { id, thread, time_ns, .. } = packet;
        let decoded = if command.is_decoded { self.decoded.observe(packet)? } else { None };
        let is_selected = self.selection.selects(packet, decoded.map_or(&[], |step| &step.call.input.mentions));
        if self.timeline.rows.len().max(self.nesting.groups.len()) >= MOST_CALLS {
            return Err(packet.damage("a timeline holds no more calls; choose fewer frames"));
        }
        let group = self.nesting.enter(packet, command.step, decoded.as_ref(), &mut self.names);
        if std::mem::replace(&mut self.latest, id) == 0 {
            self.timeline.time_ns.start = time_ns;
        }
        if self.frame.is_none() {
            self.start_frame(packet.frame, time_ns, id);
        }
        let (own, open) = self.threads.entry(thread).or_default();
        let earlier = open.replace(Open { id, command, row: NONE, group });
        // Only a forged trace starts a call on a thread that is in one.
        if let Some(row) = earlier.and_then(|earlier| self.timeline.rows.get_mut(earlier.row as usize)) {
            (row.end_ns, row.outcome) = (time_ns, Outcome::CutOff);
        }
        if let Some(open) = open.as_mut().filter(|_| is_selected) {
            open.row = self.timeline.rows.len() as u32;
            if self.latest_selected.replace(id) != Some(id - 1) {
                self.timeline.runs.push((open.row, id));
            }
            let (name, class, outcome) = (command.name, command.sort.class, Outcome::Unfinished);
            self.timeline.rows.push(Row { start_ns: time_ns, end_ns: time_ns, thread, group, name, class, outcome });
            own.calls.push(open.row);
            self.nesting.groups.get_mut(group as usize).into_iter().for_each(|group| group.calls += 1);
        }
        Ok(())
    }

    #[inline]
    fn output(&mut self, packet: &Packet) -> Result<(), Damage> {
        if let Some(open) = self.threads.get_mut(&packet.thread).and_then(|thread| thread.1.take()) {
            if open.command.is_decoded {
                self.decoded.observe(packet)?;
            }
            self.selection.selects(packet, &[]);
            let error = open.command.sort.error(packet.payload);
            if error == Some(ash::vk::Result::ERROR_DEVICE_LOST.as_raw()) {
                self.timeline.device_lost.get_or_insert(open.id);
            }
            self.end_call(open, packet.time_ns, if error.is_some() { Outcome::Failed } else { Outcome::Finished });
        }
        if packet.ends_frame() {
            self.end_frame(packet.time_ns, Outcome::Finished);
            self.start_frame(packet.frame + 1, packet.time_ns, self.latest + 1);
        }
        Ok(())
    }

    #[inline]
    fn end_call(&mut self, open: Open, time_ns: u64, outcome: Outcome) {
        if let Some(row) = self.timeline.rows.get_mut(open.row as usize) {
            (row.end_ns, row.outcome) = (time_ns, outcome);
        }
        self.nesting.groups.get_mut(open.group as usize).into_iter().for_each(|group| group.row.end_ns = time_ns);
    }

    fn start_frame(&mut self, number: u64, start_ns: u64, first_call: u64) {
        self.frame =
            Some(Frame { number, start_ns, end_ns: start_ns, first_call, calls: 0, outcome: Outcome::Finished });
    }

    fn end_frame(&mut self, end_ns: u64, outcome: Outcome) {
        let Some(frame) = self.frame.take().filter(|frame| self.selection.has_frame(frame.number)) else { return };
        let calls = self.latest + 1 - frame.first_call;
        self.timeline.frames.extend((calls > 0 || outcome == Outcome::Finished).then_some(Frame {
            end_ns,
            calls,
            outcome,
            ..frame
        }));
    }

    /// Ends all that is going on, at the latest packet. Gives the calls that were.
    fn end_all(&mut self, outcome: Outcome) -> Vec<Open> {
        let time_ns = self.timeline.time_ns.end;
        let open: Vec<_> = self.threads.values_mut().filter_map(|thread| thread.1.take()).collect();
        open.iter().for_each(|&open| self.end_call(open, time_ns, outcome));
        self.end_frame(time_ns, outcome);
        self.nesting.end_all(outcome);
        open
    }

    #[cold]
    fn note(&mut self, packet: &Packet) -> Result<(), Damage> {
        let &Packet { time_ns, frame, .. } = packet;
        if packet.tag == Tag::CUT {
            self.decoded.observe(packet)?;
            self.end_all(Outcome::CutOff);
            self.selection.selects(packet, &[]);
            self.gap.take().into_iter().for_each(|gap| self.timeline.notices[gap].time_ns.end = time_ns);
        }
        match Note::from_bytes(packet.payload) {
            Some(Note::Thread { tid, name }) => {
                let (thread, _) = self.threads.entry(packet.thread).or_default();
                (thread.tid, thread.name) = (tid, name);
            }
            Some(note @ (Note::Mark { .. } | Note::Snapshot { .. } | Note::Gap { .. }))
                if self.selection.has_frame(frame) =>
            {
                if let Note::Gap { .. } = note {
                    self.gap = Some(self.timeline.notices.len());
                }
                self.timeline.notices.push(Notice { time_ns: time_ns..time_ns, frame, note });
            }
            _ => {}
        }
        Ok(())
    }

    /// What is still going on gets this `outcome`, or is cut off if there is damage.
    pub fn finish(mut self, outcome: Outcome, damage: Option<Damage>) -> Timeline {
        let outcome = if damage.is_some() { Outcome::CutOff } else { outcome };
        let open = self.end_all(outcome).into_iter().filter(|open| open.row != NONE && outcome == Outcome::Unfinished);
        let mut timeline = Timeline { unfinished: open.map(|open| open.id).collect(), damage, ..self.timeline };
        timeline.unfinished.sort_unstable();
        timeline.threads = self.threads.into_iter().map(|(number, (thread, _))| (number, thread)).collect();
        self.nesting.finish(&mut timeline);
        timeline.threads.retain(|_, thread| !(thread.calls.is_empty() && thread.groups.is_empty()));
        let mut names: Vec<_> = self.names.0.into_iter().collect();
        names.sort_unstable_by_key(|name| name.1);
        Timeline { names: names.into_iter().map(|name| name.0).collect(), ..timeline }
    }
}
