//! The packets that make the objects again, and that bring fences, semaphores and events to their states.

use super::commands::Recording;
use super::kept::{Closure, Saved};
use super::{State, Usage};
use crate::api::abi::Args;
use crate::api::{Facts, Name, ObjectKind, args};
use crate::codec::CallPlan;
use crate::codec::decode::{self, Arena, Resolver};
use crate::codec::encode::{self, Buffer};
use crate::file::packet::Tag;
use crate::note::Note;
use crate::objects::Mention;
use crate::snapshot::Restore;
use ash::vk::{self, ObjectType as Kind};
use foldhash::{HashMap, HashSet};
use std::borrow::Cow;

/// The commands that a prelude can have although the program never called them.
pub const SYNTHETIC: [&str; 2] = ["vkUpdateDescriptorSets", "vkQueueWaitIdle"];

/// What may be destroyed after a command that names it has been recorded.
const OUTLIVED: [Kind; 4] =
    [Kind::PIPELINE_LAYOUT, Kind::DESCRIPTOR_SET_LAYOUT, Kind::DESCRIPTOR_UPDATE_TEMPLATE, Kind::RENDER_PASS];

/// The part of the state that a snapshot holds.
pub struct Selection<'a> {
    pub(super) usage: Option<&'a Usage>,
    pub(super) closure: Closure,
    recordings: Vec<u64>,
    sets: Vec<u64>,
}

enum Step<'a> {
    Kept(&'a Saved),
    /// A call that succeeded, or returned nothing.
    Plain(Name, Cow<'a, [u8]>),
    /// One that has not returned, and its thread.
    Open(u32, &'a Saved),
}

/// # Safety
/// The arguments are valid.
pub(super) unsafe fn encoded<A: Args>(call: &A) -> Vec<u8> {
    // SAFETY: the caller's promise.
    unsafe { encoded_raw(CallPlan::of(A::ID), std::ptr::from_ref(call).cast()) }
}

unsafe fn encoded_raw(plan: &CallPlan, call: *const u8) -> Vec<u8> {
    let facts = Facts::default();
    let mut buffer = Buffer::new(&facts);
    // SAFETY: the caller passes valid arguments of the plan's command.
    unsafe { encode::input(plan, call, &mut buffer) };
    buffer.bytes
}

/// Leaves every handle as it is but these.
struct Without<'a>(HashSet<(ObjectKind, u64)>, &'a Facts);

impl Resolver for Without<'_> {
    fn resolve(&mut self, kind: ObjectKind, handle: u64, _: bool) -> u64 {
        if self.0.contains(&(kind, handle)) { 0 } else { handle }
    }

    fn facts(&self) -> &Facts {
        self.1
    }
}

impl Saved {
    /// Its Input with null in place of the optional objects that are left out. A sparse bind loses its semaphores.
    fn input_among(&self, objects: &HashSet<u64>) -> Cow<'_, [u8]> {
        let is_sparse_bind = self.name.command_id() == args::vkQueueBindSparse::ID;
        let is_missing = |one: &&Mention| is_sparse_bind || one.id.is_none_or(|id| !objects.contains(&id));
        let missing: HashSet<_> = self.optional.iter().filter(is_missing).map(|one| (one.kind, one.handle)).collect();
        if missing.is_empty() {
            return (&self.input).into();
        }
        let (plan, arena, facts) = (CallPlan::of(self.name.command_id()), Arena::default(), Facts::default());
        let Ok(decoded) = decode::input(plan, &self.input, &arena, &mut Without(missing, &facts)) else {
            return (&self.input).into();
        };
        // SAFETY: the decoder has made the arguments, in writable memory.
        unsafe {
            if is_sparse_bind {
                let call: args::vkQueueBindSparse = *decoded.args.cast();
                for info in call.pBindInfo.slice_mut::<vk::BindSparseInfo>(call.bindInfoCount) {
                    (info.p_next, info.wait_semaphore_count, info.signal_semaphore_count) = (std::ptr::null(), 0, 0);
                }
            }
            encoded_raw(plan, decoded.args).into()
        }
    }
}

impl State {
    /// A recording that can still be submitted, or that is still being added to.
    fn usable_recording(&self, id: u64) -> Option<&Recording> {
        let may_be_named = |id: &u64| {
            let object = self.kept.objects.get(id);
            object.is_some_and(|own| own.ended_by.is_none() || OUTLIVED.contains(&Kind::from_raw(own.kind)))
        };
        self.commands.current(id).filter(|own| !own.is_ended || own.named.keys().all(may_be_named))
    }

    /// Drops the calls that no snapshot can need any more, if enough have piled up.
    pub(super) fn tidy(&mut self) {
        if self.kept.is_due_for_sweep() {
            let recordings = self.commands.all.keys().filter_map(|&id| self.usable_recording(id));
            let named = recordings.flat_map(|own| own.named.keys().copied());
            self.kept.sweep(named.chain(self.open.values().flat_map(|open| open.ids())).collect());
        }
    }

    /// All that is alive, or only what `usage` needs of it.
    pub fn select<'a>(&self, usage: Option<&'a Usage>) -> Selection<'a> {
        let mut due: Vec<_> = self.kept.alive().filter(|id| usage.is_none_or(|own| own.objects.contains(id))).collect();
        due.extend(self.open.values().flat_map(|open| open.ids()));
        let (mut roots, mut recordings, mut sets) = (HashSet::default(), Vec::new(), Vec::new());
        while let Some(id) = due.pop() {
            if !roots.insert(id) {
                continue;
            }
            if let Some(recording) = self.usable_recording(id) {
                recordings.push(id);
                due.extend(recording.named.keys());
            } else if let Some(set) = self.sets.all.get(&id) {
                sets.push(id);
                due.extend(
                    set.descriptors.values().filter(|own| own.is_usable(&self.kept)).flat_map(|own| own.objects),
                );
            }
        }
        sets.sort_unstable();
        Selection { usage, closure: self.kept.closure(roots), recordings, sets }
    }

    fn steps(&self, selection: &Selection) -> Vec<(u64, Step<'_>)> {
        let kept =
            selection.closure.calls.iter().filter_map(|stamp| Some((*stamp, Step::Kept(self.kept.calls.get(stamp)?))));
        let recordings = selection.recordings.iter().filter_map(|id| self.commands.all.get(id));
        let commands =
            recordings.flat_map(Recording::calls).map(|(stamp, name, input)| (stamp, Step::Plain(name, input.into())));
        let update = Name::find(SYNTHETIC[0]);
        let updates = selection.sets.iter().filter_map(|&id| Some(self.sets.all.get(&id)?.updates(id, &self.kept)));
        let updates = updates.flatten().filter_map(|(stamp, input)| Some((stamp, Step::Plain(update?, input.into()))));
        // A call that has not returned stands for itself.
        let open: HashMap<_, _> = self.open.iter().map(|(&thread, own)| (own.stamp, (thread, &own.call))).collect();
        let mut steps: Vec<_> =
            kept.chain(commands).chain(updates).filter(|step| !open.contains_key(&step.0)).collect();
        steps.extend(open.into_iter().map(|(stamp, (thread, call))| (stamp, Step::Open(thread, call))));
        steps.sort_by_key(|step| step.0);
        steps
    }

    /// Gives `packet` the thread, tag and payload of each packet that makes the selected objects. Its own calls are on
    /// thread 0, and a call that has not returned is on the thread where it will.
    pub fn prelude<E>(
        &self,
        selection: &Selection,
        mut packet: impl FnMut(u32, Tag, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.notes.iter().try_for_each(|note| packet(0, Tag::NOTE, note))?;
        packet(0, Tag::NOTE, &Note::Thread { tid: 0, name: "snapshot".into() }.to_bytes())?;
        let mut threads: Vec<_> = self.threads.iter().filter(|own| *own.0 != 0).collect();
        threads.sort_unstable();
        threads.into_iter().try_for_each(|(&thread, note)| packet(thread, Tag::NOTE, note))?;
        let mut call = |thread, name: Name, input: &[u8], notes: &[Note], output: Option<&[u8]>| {
            packet(thread, Tag::input(name.0), input)?;
            notes.iter().try_for_each(|note| packet(thread, Tag::NOTE, &note.to_bytes()))?;
            output.map_or(Ok(()), |output| packet(thread, Tag::OUTPUT, output))
        };
        let success = |name: Name| Some(&[0; 4][..if name.command().returns_status { 4 } else { 0 }]);
        for (_, step) in self.steps(selection) {
            match step {
                Step::Plain(name, input) => call(0, name, &input, &[], success(name))?,
                Step::Open(thread, own) => {
                    call(thread, own.name, &own.input_among(&selection.closure.objects), &own.notes, None)?
                }
                Step::Kept(own) => {
                    call(0, own.name, &own.input_among(&selection.closure.objects), &own.notes, Some(&own.output))?;
                    if let Some(wait) =
                        Name::find(SYNTHETIC[1]).filter(|_| own.name.command_id() == args::vkQueueBindSparse::ID)
                    {
                        call(0, wait, own.input.get(..8).unwrap_or_default(), &[], success(wait))?;
                    }
                }
            }
        }
        for id in self.selected(selection) {
            let object = &self.kept.objects[&id];
            let swapchain = self.resources.swapchains.get(&id);
            let presents = swapchain.map(|own| Restore::Swapchain { swapchain: object.handle, presents: own.presents });
            if let Some(what) = presents.or_else(|| self.signals.to_restore(id, object.handle)) {
                packet(0, Tag::NOTE, &Note::Restore { device: object.device, what }.to_bytes())?;
            }
        }
        Ok(())
    }

    /// The live ones among the selected objects, oldest first.
    pub(super) fn selected(&self, selection: &Selection) -> Vec<u64> {
        let mut ids: Vec<_> = selection.closure.objects.iter().copied().filter(|&id| self.kept.is_alive(id)).collect();
        ids.sort_unstable();
        ids
    }
}
