//! The second reading: where the objects and the commands that the first one found came from.

use super::{Involved, Report};
use crate::api::ObjectKind;
use crate::calls::{Calls, Step};
use crate::objects::Mention;
use crate::recording::{Recorded, Recordings, naming};
use crate::{Damage, Reader, actions};
use ash::vk::ObjectType;
use foldhash::{HashMap, HashSet};
use std::collections::BTreeMap;

/// The most objects that are followed for one reason.
const OBJECTS: usize = 64;
/// The actions that are described for each recording in flight.
const FIRST_ACTIONS: u64 = 3;
/// The most recordings in flight that are followed.
const RECORDINGS: usize = 256;

/// Kinds of object that a recording names and does not need afterwards.
const NOT_NEEDED: [ObjectType; 2] = [ObjectType::PIPELINE_LAYOUT, ObjectType::DESCRIPTOR_UPDATE_TEMPLATE];

/// What is wanted of one recording, and what has been found.
#[derive(Default)]
struct Recording {
    is_in_flight: bool,
    actions: u64,
    described: BTreeMap<u64, Option<Recorded>>,
}

#[derive(Default)]
struct Search {
    objects: BTreeMap<u64, Involved>,
    /// Handles that named nothing, the call that used each, and the last object before it that had that value.
    stale: HashMap<(ObjectKind, u64), (u64, Option<Involved>)>,
    /// By the call that began each.
    recordings: HashMap<u64, Recording>,
    /// The live objects that the recordings in flight name.
    used_in_flight: HashSet<u64>,
    destroyed_in_flight: usize,
    /// What is destroyed after this call is no clue.
    last_call: u64,
    model: Recordings,
}

/// Fills in the report's objects and recorded commands.
pub(super) fn read<E>(
    report: &mut Report,
    open: impl FnOnce() -> Result<Reader, E>,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<(), E> {
    let mut search = Search::new(report);
    if search.objects.is_empty() && search.stale.is_empty() && search.recordings.is_empty() {
        return Ok(());
    }
    let mut calls = Calls::default();
    // The first reading has met any damage, and the report has it.
    let _: Result<(), Damage> = open()?.while_each(progress, |packet| {
        let step = calls.observe(packet)?;
        let is_known = step.is_none_or(|step| step.call.id <= report.summary.calls);
        step.filter(|_| is_known).iter().for_each(|step| search.observe(step));
        Ok(is_known)
    });
    search.deliver(report);
    Ok(())
}

impl Search {
    fn new(report: &Report) -> Self {
        let loss = report.loss.as_ref();
        let mut search = Self { last_call: loss.map_or(u64::MAX, |loss| loss.call.id), ..Self::default() };
        let calls = report.unfinished.iter().chain(loss.map(|loss| &loss.call));
        for call in calls.chain(report.in_flight.iter().map(|submit| &submit.call)) {
            call.input.mentions.iter().for_each(|mention| search.follow(mention, call.id));
        }
        let buffers = loss.iter().flat_map(|loss| &loss.faults).flat_map(|fault| &fault.buffers);
        search
            .objects
            .extend(buffers.map(|found| (found.buffer, Involved::new(ObjectType::BUFFER.as_raw(), found.buffer))));
        for buffer in report.in_flight.iter().flat_map(|submit| &submit.command_buffers).take(RECORDINGS) {
            let described = (1..=FIRST_ACTIONS).map(|action| (action, None)).collect();
            search.recordings.insert(buffer.begun_by, Recording { is_in_flight: true, actions: 0, described });
        }
        for stall in loss.iter().flat_map(|loss| &loss.stalls) {
            let wanted = [stall.finished, stall.finished + 1, stall.started].map(|action| (action, None));
            search.recordings.entry(stall.begun_by).or_default().described.extend(wanted);
        }
        search
    }

    fn follow(&mut self, &Mention { kind, handle, id }: &Mention, call: u64) {
        match id {
            Some(id) if self.objects.len() < OBJECTS => drop(self.objects.insert(id, Involved::new(kind, id))),
            None if self.stale.len() < OBJECTS => drop(self.stale.insert((kind, handle), (call, None))),
            _ => {}
        }
    }

    fn involved(&mut self, id: u64) -> Option<&mut Involved> {
        let former = self.stale.values_mut().filter_map(|(_, object)| object.as_mut());
        self.objects.get_mut(&id).into_iter().chain(former).find(|object| object.named.id == id)
    }

    fn observe(&mut self, step: &Step) {
        // The model forgets a name along with its object.
        step.ended.iter().for_each(|object| self.ended(step, object.kind, object.id));
        self.model.observe(step);
        if step.call.has_returned {
            return step.call.output.mentions.iter().for_each(|made| self.made(step, made));
        }
        if let Some((id, name)) = naming(step)
            && let Some(object) = self.involved(id)
        {
            object.named.name = Some(name).filter(|name| !name.is_empty());
        }
        let Some((begun_by, actions)) = self.model.progress(step.call.subject()) else { return };
        let Some(recording) = self.recordings.get_mut(&begun_by) else { return };
        recording.actions = actions;
        if let Some(wanted) = recording.described.get_mut(&actions).filter(|_| actions::is_action(step.canonical)) {
            *wanted = self.model.describe(step);
        }
        if recording.is_in_flight {
            let needed =
                step.call.input.mentions.iter().filter(|used| !NOT_NEEDED.contains(&ObjectType::from_raw(used.kind)));
            self.used_in_flight.extend(needed.filter_map(|used| used.id));
        }
    }

    fn made(&mut self, step: &Step, &Mention { kind, handle, id }: &Mention) {
        let Some(id) = id else { return };
        if let Some((_, former)) = self.stale.get_mut(&(kind, handle)).filter(|(user, _)| step.call.id < *user) {
            *former = Some(Involved { stale_handle: Some(handle), ..Involved::new(kind, id) });
        }
        if let Some(object) = self.involved(id) {
            object.made_by.get_or_insert_with(|| step.call.excerpt());
        }
    }

    fn ended(&mut self, step: &Step, kind: ObjectKind, id: u64) {
        if step.call.id > self.last_call {
            return;
        }
        if self.used_in_flight.remove(&id) && self.destroyed_in_flight < OBJECTS {
            self.destroyed_in_flight += 1;
            let object = self.objects.entry(id).or_insert_with(|| Involved::new(kind, id));
            (object.named, object.is_used_in_flight) = (self.model.named(kind, id), true);
        }
        if let Some(object) = self.involved(id) {
            object.destroyed_by = Some(step.call.excerpt());
        }
    }

    fn deliver(self, report: &mut Report) {
        let action = |begun_by, action| self.recordings.get(&begun_by)?.described.get(&action)?.clone();
        for buffer in report.in_flight.iter_mut().flat_map(|submit| &mut submit.command_buffers).take(RECORDINGS) {
            buffer.actions = self.recordings.get(&buffer.begun_by).map(|recording| recording.actions);
            buffer.first_actions = (1..=FIRST_ACTIONS).filter_map(|number| action(buffer.begun_by, number)).collect();
        }
        for stall in report.loss.iter_mut().flat_map(|loss| &mut loss.stalls) {
            stall.last_finished = action(stall.begun_by, stall.finished);
            stall.first_unfinished = action(stall.begun_by, stall.finished + 1);
            stall.last_started = action(stall.begun_by, stall.started).filter(|_| stall.started > stall.finished + 1);
        }
        report.objects =
            self.objects.into_values().chain(self.stale.into_values().filter_map(|(_, former)| former)).collect();
        report.objects.sort_by_key(|object| object.named.id);
    }
}
