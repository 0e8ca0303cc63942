//! Reads packets in trace order and keeps the ordering rule: a call never starts before every call whose Output
//! precedes its Input has finished, and calls that overlapped in the capture may overlap again.
//!
//! A call is held at its Input. If its Output comes next, nothing overlapped it, and it runs here. If another thread's
//! packet comes first, it is handed to a worker, unless it is brief. One that can block is held until its Output
//! whatever comes between, by when everything that it waits for has been started.

use crate::call::{self, Call, Rule, Stage};
use crate::hooks::{self, Step, When};
use crate::recorders::{self, Recorders};
use crate::recording::{Target, Targets};
use crate::report::{Outcome, Result, Stop};
use crate::supervisor::{self, Post};
use crate::workers::{Task, Workers};
use crate::world::World;
use crate::{Listener, Options, Order, verdict};
use ash::vk;
use foldhash::HashMap;
use std::sync::atomic::Ordering;
use std::time::Instant;
use vktape_format::api::abi::Word;
use vktape_format::api::{Role, args};
use vktape_format::codec::decode::Arena;
use vktape_format::codec::tree::Node;
use vktape_format::codec::visit;
use vktape_format::note::{Claim, Note};
use vktape_format::{Packet, PacketKind, Reader};

/// A hand-over takes about this long.
const BRIEF_NS: u64 = 10_000;
/// Once a recording command has been brief this often, a long call of it is taken for one that was only interrupted.
const PROVED_BRIEF: u8 = 64;

pub struct Dispatcher {
    pub world: World,
    workers: Workers,
    /// In relaxed order, with more than one thread.
    recorders: Option<Recorders>,
    /// Whether the latest packet took the short way, and by tag, the commands that always do.
    is_recording: bool,
    recorded: Vec<bool>,
    post: &'static Post,
    /// By the command's id in the trace.
    rules: Vec<Option<Rule>>,
    /// The calls that have no Output yet, by captured thread.
    open: HashMap<u32, Box<Call>>,
    /// The thread of the latest Input, if that call is to start when something overlaps it.
    ready: Option<u32>,
    targets: Targets,
    scratch: Arena,
    spare: Vec<Arena>,
}

impl Dispatcher {
    pub fn new(options: &Options, listener: &'static dyn Listener) -> Self {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let threads = options.threads.unwrap_or_else(cores).max(1);
        Self {
            world: World::new(options, listener),
            workers: Workers::new(threads),
            recorders: (options.order == Order::Relaxed && threads > 1).then(|| Recorders::new(threads)),
            post: supervisor::enlist(),
            is_recording: false,
            recorded: Vec::new(),
            rules: Vec::new(),
            open: HashMap::default(),
            ready: None,
            targets: Targets::default(),
            scratch: Arena::default(),
            spare: Vec::new(),
        }
    }

    /// Replays what the trace has, as often as asked. Says whether that was all of it.
    pub fn run(&mut self, reader: &mut Reader, progress: &mut dyn FnMut(u64, u64)) -> Result<bool> {
        for _ in 0..self.world.options.repeats {
            self.run_pass(reader, progress)?;
            self.start_afresh()?;
            let path = reader.path().ok_or_else(|| Stop::bad("a trace must be in a file to be looped"))?;
            let again =
                Reader::open(path).map_err(|error| Stop::bad(format_args!("cannot read the trace again: {error}")))?;
            self.world.earlier_calls += std::mem::replace(reader, again).calls();
        }
        self.run_pass(reader, progress)
    }

    fn run_pass(&mut self, reader: &mut Reader, progress: &mut dyn FnMut(u64, u64)) -> Result<bool> {
        let read = self.run_packets(reader, progress);
        let is_whole = read.as_ref().is_ok_and(|&is_whole| is_whole);
        let read = self.finish_recordings().and(read.map(drop));
        let ended = match &read {
            Ok(()) if is_whole => self.run_unfinished().and_then(|()| self.wind_down()),
            // What precedes damage is replayed in full.
            Ok(()) => self.wind_down(),
            Err(stop) if stop.0.outcome == Outcome::Bad => self.wind_down(),
            Err(_) => Ok(()),
        };
        ended.and(read).map(|()| is_whole)
    }

    /// Says whether it came to the end of the trace, and not to where it was told to stop.
    fn run_packets(&mut self, reader: &mut Reader, progress: &mut dyn FnMut(u64, u64)) -> Result<bool> {
        let Options { quit_after_frame, quit_after_call, measured_frames, .. } = self.world.options;
        let (last_frame, last_call) = (quit_after_frame.unwrap_or(u64::MAX), quit_after_call.unwrap_or(0));
        // A range without an end starts with the first frame that the trace has of it.
        let held = |(first, last)| (if last == u64::MAX { reader.first_frame().max(first) } else { first }, last);
        if let Some((first, last)) = measured_frames.map(held).filter(|&(first, _)| first <= last_frame)
            && self.run_through(reader, first - 1, last_call, progress)?
            && reader.frames() + 1 == first
            && !self.measure(reader, first, last.min(last_frame), last_call)?
        {
            return Ok(false);
        }
        Ok(self.run_through(reader, last_frame, last_call, progress)? && reader.frames() < last_frame)
    }

    /// Says whether it has not met the last call. It never stops inside a snapshot.
    pub fn run_through(
        &mut self,
        reader: &mut Reader,
        last_frame: u64,
        last_call: u64,
        progress: &mut dyn FnMut(u64, u64),
    ) -> Result<bool> {
        let mut goes_on = last_call == 0 || reader.calls() < last_call;
        while goes_on && (reader.frames() < last_frame || self.world.is_in_snapshot) {
            self.is_recording = false;
            reader.while_each(progress, |packet| {
                self.take(packet)?;
                goes_on = packet.id != last_call || packet.kind != PacketKind::Output;
                let is_there = packet.frames_ended() >= last_frame && !self.world.is_in_snapshot;
                Ok::<_, Stop>(goes_on && !self.is_recording && !is_there)
            })?;
            if !self.is_recording {
                break;
            }
            if last_call == 0 && !self.open.values().any(|call| call.rule.is_simple) {
                if self.recorders.is_some() { self.record_unmerged(reader) } else { self.record_in_order(reader) }?;
                progress(reader.progress().0, reader.progress().1);
            }
        }
        Ok(goes_on)
    }

    /// Makes every recording call up to the next packet of another sort.
    #[inline(never)]
    fn record_in_order(&mut self, reader: &mut Reader) -> Result<()> {
        let Self { world, rules, recorded, targets, scratch, post, .. } = self;
        Ok(reader.take_in_order(recorded, |id, thread, tag, payload| {
            let (Some(Some(rule)), Some(target)) = (rules.get(usize::from(tag.0)), targets.of(world, thread, payload))
            else {
                return false;
            };
            // SAFETY: no call takes the long way meanwhile, and the thread's earlier calls are done.
            unsafe { target.record((id, rule.name, payload), true, scratch, post) }.is_ok()
        })?)
    }

    /// Gives the recorders every recording call up to the next call of another sort.
    #[inline(never)]
    fn record_unmerged(&mut self, reader: &mut Reader) -> Result<()> {
        let Self { world, recorders: Some(recorders), recorded, post, .. } = self else { return Ok(()) };
        reader.take_unmerged(recorded, |number, calls| {
            if recorders.take(world, supervisor::unmerged_id(calls.thread, number), &calls, post)? {
                Ok(())
            } else {
                Err(Stop::bad("a recording call names a command buffer that does not exist"))
            }
        })
    }

    /// Times frames that have been loaded beforehand. Says whether it has not met the last call.
    fn measure(&mut self, reader: &mut Reader, first_frame: u64, last_frame: u64, last_call: u64) -> Result<bool> {
        let (calls_before, last_frame) = (reader.calls(), reader.preload(last_frame));
        self.finish_recordings().and_then(|()| self.wind_down())?;
        let (mut ends, gaps, mut calls) = (vec![Instant::now()], reader.missing_frames().len(), 0);
        for frame in first_frame..=last_frame {
            if !self.run_through(reader, frame, last_call, &mut |_, _| {})? {
                return Ok(false);
            }
            if reader.missing_frames().len() > gaps {
                break;
            }
            calls = reader.calls() - calls_before;
            if frame == last_frame {
                self.finish_recordings().and_then(|()| self.wind_down())?;
            }
            ends.push(Instant::now());
        }
        if ends.len() > 1 {
            // The passes of a loop add up.
            let all = self.world.measurement.get_or_insert_default();
            all.frame_durations_ns.extend(ends.windows(2).map(|pair| (pair[1] - pair[0]).as_nanos() as u64));
            (all.first_frame, all.last_frame) = (first_frame, first_frame + ends.len() as u64 - 2);
            (all.calls, all.duration_ns) = (all.calls + calls, all.frame_durations_ns.iter().sum());
        }
        Ok(true)
    }

    /// For before the world changes.
    fn finish_recordings(&mut self) -> Result<()> {
        self.targets = Targets::default();
        self.recorders.as_mut().map_or(Ok(()), |recorders| recorders.finish(&mut self.world, self.post))
    }

    #[inline]
    fn take(&mut self, packet: &Packet) -> Result<()> {
        if let Some(thread) = self.ready.take_if(|thread| *thread != packet.thread) {
            self.start_overlapped(thread)?;
        }
        if let Some(probe) = &mut self.world.probe {
            probe.observe(packet)?;
        }
        match packet.kind {
            PacketKind::Input => self.input(packet),
            PacketKind::Output if self.open.is_empty() => Ok(()),
            PacketKind::Output => self.output(packet),
            PacketKind::Memory => {
                if self.world.is_restoring {
                    self.on_own_account(hooks::restore::flush)?;
                }
                hooks::write_memory(&mut self.world, packet)
            }
            PacketKind::Note => self.note(packet),
        }
    }

    fn note(&mut self, packet: &Packet) -> Result<()> {
        match Note::from_bytes(packet.payload) {
            Some(Note::Claim(Claim::Data(data))) => {
                self.open.get_mut(&packet.thread).into_iter().for_each(|call| call.claimed_data = Some(data.clone()))
            }
            Some(Note::Claim(claim)) => {
                self.open.get_mut(&packet.thread).into_iter().for_each(|call| call.claim = Some(claim.clone()))
            }
            Some(Note::Gap { .. }) => return self.drop_open_calls(),
            Some(Note::Snapshot { .. }) => {
                self.start_afresh()?;
                self.world.is_in_snapshot = true;
            }
            Some(note @ (Note::Restore { .. } | Note::SnapshotEnd { .. })) => {
                self.come_to_rest()?;
                return self.on_own_account(|world| hooks::take_note(world, note, packet));
            }
            Some(note) => return self.on_own_account(|world| hooks::take_note(world, note, packet)),
            None => {}
        }
        Ok(())
    }

    /// Waits until no call is running.
    pub fn come_to_rest(&mut self) -> Result<()> {
        self.finish_recordings().map(|()| self.settle(|_| true))
    }

    /// The trace does not say how these calls ended.
    fn drop_open_calls(&mut self) -> Result<()> {
        self.come_to_rest()?;
        self.open.clear();
        self.ready = None;
        Ok(())
    }

    fn start_afresh(&mut self) -> Result<()> {
        self.drop_open_calls()?;
        self.on_own_account(hooks::end_all)
    }

    /// Runs work of the replayer's own under the watchdog.
    pub fn on_own_account<T>(&mut self, work: impl FnOnce(&mut World) -> T) -> T {
        let before = self.post.enter_own_work();
        let outcome = work(&mut self.world);
        self.post.restore(before);
        outcome
    }

    #[cold]
    fn learn_rule(&mut self, packet: &Packet) -> Result<()> {
        let (index, command) =
            (usize::from(packet.tag.0), packet.command.ok_or_else(|| packet.damage("it has no command"))?);
        self.rules.resize(self.rules.len().max(index + 1), None);
        self.recorded.resize(self.rules.len(), false);
        let name = self.rules[index].insert(Rule::of(command, &self.world)?).name;
        self.finish_recordings()?;
        self.recorders.iter_mut().for_each(|recorders| recorders.learn(packet.tag, name));
        Ok(())
    }

    /// A recording call tells the loop to go on the short way, once its command has proved to be a brief one.
    fn input(&mut self, packet: &Packet) -> Result<()> {
        let (is_brief, tag) = (packet.duration_ns.is_some_and(|time| time < BRIEF_NS), usize::from(packet.tag.0));
        if self.rules.get(tag).is_none_or(Option::is_none) {
            self.learn_rule(packet)?;
        }
        let Some(rule) = self.rules[tag].as_mut().filter(|rule| rule.is_simple && packet.torn.is_none()) else {
            return self.hold(packet, is_brief);
        };
        rule.briefness = if is_brief { rule.briefness.saturating_add(1) } else { rule.briefness.saturating_sub(16) };
        self.recorded[tag] |= rule.briefness >= PROVED_BRIEF || self.workers.limit == 1 || self.recorders.is_some();
        self.is_recording = match &mut self.recorders {
            Some(recorders) => recorders.take(&self.world, packet.id, &packet.into(), self.post)?,
            None if (is_brief || self.recorded[tag]) && self.workers.busy < self.workers.limit => {
                let call = (packet.id, rule.name, packet.payload);
                // SAFETY: the target is fresh, and the thread's earlier calls are done.
                let record =
                    |target: &Target| unsafe { target.record(call, true, &mut self.scratch, self.post) }.is_ok();
                self.targets.of(&self.world, packet.thread, packet.payload).is_some_and(record)
            }
            None => false,
        };
        if self.is_recording { Ok(()) } else { self.hold(packet, is_brief) }
    }

    #[inline(never)]
    fn hold(&mut self, packet: &Packet, is_brief: bool) -> Result<()> {
        let (Some(Some(rule)), Some(command)) = (self.rules.get(usize::from(packet.tag.0)).copied(), packet.command)
        else {
            return Ok(());
        };
        let pool = self.recorders.as_ref().and_then(|_| recorders::pool_of(&self.world, &rule, packet.payload));
        if pool.is_none() {
            self.finish_recordings()?;
        }
        if self.world.is_restoring {
            self.on_own_account(hooks::restore::finish)?;
        }
        if packet.torn.is_some() {
            self.world.has_torn_call = true;
            return Ok(());
        }
        if self.open.contains_key(&packet.thread) {
            return Err(packet.damage("a call starts inside another of its thread").into());
        }
        let arena = self.spare.pop().unwrap_or_default();
        let (decoded, resolved) = call::decode(&mut self.world, &rule, packet, &arena)?;
        self.world.objects.ended.clear();
        let has_host_values = decoded.needs_host || !decoded.unchained.is_empty();
        let captured =
            has_host_values.then(|| Node::of_input(packet.schema, command, packet.payload, false).ok()).flatten();
        let mut call = Box::new(Call {
            id: packet.id,
            thread: packet.thread,
            time_ns: packet.time_ns,
            rule,
            when: if pool.is_some() { When::Output } else { rule.hook.when },
            is_brief: is_brief && !rule.hook.compiles,
            pool,
            stage: Stage::Held,
            arena,
            editor: Default::default(),
            decoded,
            resolved,
            captured: captured.unwrap_or_default(),
            claim: None,
            claimed_data: None,
            produced: None,
        });
        hooks::admit(&mut self.world, &mut call, packet.schema).map_err(|stop| stop.at(packet.id, &command.name))?;
        self.ready = (call.when != When::Output).then_some(call.thread);
        self.open.insert(call.thread, call);
        Ok(())
    }

    fn start_overlapped(&mut self, thread: u32) -> Result<()> {
        let Some(mut call) = self.open.remove(&thread) else { return Ok(()) };
        let may_hand_over = self.workers.limit > 1 && call.when == When::Input && !call.is_brief;
        let started = self.start(&mut call, None, may_hand_over);
        self.open.insert(thread, call);
        started
    }

    /// Runs a held call's hook, and then the call, here or on a worker.
    fn start(&mut self, call: &mut Call, output: Option<&Packet>, may_hand_over: bool) -> Result<()> {
        if call.stage != Stage::Held {
            return Ok(());
        }
        if call.when == When::Output {
            self.settle(|call| call.rule.is_exclusive);
        }
        if self.workers.busy == self.workers.limit {
            self.collect_one();
        }
        let (id, name) = (call.id, call.rule.name);
        let before = self.post.enter(id, name);
        let step = hooks::before(&mut self.world, call, output);
        self.post.restore(before);
        call.stage = match step.map_err(|stop| stop.at(id, name.text()))? {
            Step::Done(result) => Stage::Done(result),
            // SAFETY: the function is this command's, and the call keeps its arguments until it is done.
            Step::Driver(function) => unsafe {
                let task = Task { id, name, function, args: call.decoded.args };
                if may_hand_over && self.workers.start(call.thread, task) {
                    Stage::Running
                } else {
                    Stage::Done(Some(task.run(self.post)))
                }
            },
        };
        Ok(())
    }

    fn collect_one(&mut self) {
        if let Some((thread, result)) = self.workers.next_done() {
            self.open.entry(thread).and_modify(|call| call.stage = Stage::Done(Some(result)));
        }
    }

    /// Waits until no call of this sort is running.
    fn settle(&mut self, is_wanted: impl Fn(&Call) -> bool) {
        while self.workers.busy > 0 && self.open.values().any(|call| call.stage == Stage::Running && is_wanted(call)) {
            self.collect_one();
        }
    }

    fn output(&mut self, packet: &Packet) -> Result<()> {
        if self.workers.busy > 0 {
            self.settle(|call| call.thread == packet.thread);
        }
        let (Some(mut call), Some(command)) = (self.open.remove(&packet.thread), packet.command) else { return Ok(()) };
        self.ready = None;
        if call.pool.is_none() && (call.stage == Stage::Held || call.rule.has_outputs) {
            self.finish_recordings()?;
        }
        let captured =
            visit::result_word(packet.schema, command, packet.payload).map_err(|error| packet.damage(error))?;
        let info = call.rule.name.command();
        let status = captured.filter(|_| info.returns_status).map(vk::Result::from_word);
        let is_loss = status == Some(vk::Result::ERROR_DEVICE_LOST);
        self.world.captured_loss |= is_loss;
        let has_failed = status.is_some_and(|status| status.as_raw() < 0) && !is_loss && !info.outputs_on_failure;
        if has_failed && call.stage == Stage::Held && !matches!(info.role, Role::Destroy(_)) {
            call.stage = Stage::Done(None);
        }
        if let (Some(pool), Some(recorders), Stage::Held) = (call.pool, &mut self.recorders, call.stage) {
            return recorders.borrow(&mut self.world, pool, call, (packet, status), self.post);
        }
        self.post.expect(packet.time_ns.saturating_sub(call.time_ns));
        self.start(&mut call, Some(packet), false)?;
        self.conclude(&mut call, Some(packet), status)?;
        // A device that is not the captured one brings hooks of its own.
        if self.world.portability.is_active && call.is::<args::vkCreateDevice>() {
            self.rules.clear();
            self.recorded.fill(false);
        }
        if packet.ends_frame() {
            supervisor::FRAMES.fetch_add(1, Ordering::Relaxed);
            if self.world.options.screenshots.contains(packet.frame) {
                self.settle(|call| call.rule.is_exclusive);
                self.on_own_account(|world| hooks::end_frame(world, &call, packet.frame))?;
            }
        }
        call.arena.reset();
        self.spare.push(call.arena);
        Ok(())
    }

    fn conclude(&mut self, call: &mut Call, output: Option<&Packet>, captured: Option<vk::Result>) -> Result<()> {
        let before = self.post.enter(call.id, call.rule.name);
        let outcome = hooks::after(&mut self.world, call, output)
            .and_then(|()| verdict::compare_result(&mut self.world, call, output.is_some(), captured));
        self.post.restore(before);
        outcome.map_err(|stop| stop.at(call.id, call.rule.name.text()))
    }

    /// The calls in which the program ended. Those that can block come last, since the others may be what ends them.
    fn run_unfinished(&mut self) -> Result<()> {
        let mut order: Vec<_> =
            self.open.values().map(|call| (call.when == When::Output, call.id, call.thread)).collect();
        order.sort_unstable();
        for (_, _, thread) in order {
            self.settle(|call| call.thread == thread);
            let Some(mut call) = self.open.remove(&thread) else { continue };
            self.start(&mut call, None, false)?;
            self.conclude(&mut call, None, None)?;
        }
        Ok(())
    }

    fn wind_down(&mut self) -> Result<()> {
        self.settle(|_| true);
        self.on_own_account(hooks::end_replay)
    }
}
