//! The ordering rule, on the null driver: a call never starts before every call whose Output precedes its Input has
//! finished, and calls that overlapped may overlap again.
//!
//! The traces are written packet by packet, after the captured start of a program, to fix the interleaving.

use crate::edit::rewrite;
use ash::vk::{self, Handle};
use serde_json::Value;
use std::collections::HashMap;
use vktape_format::api::abi::{Args, Ptr};
use vktape_format::api::{Facts, Name, args};
use vktape_format::codec::tree::Node;
use vktape_format::codec::{CallPlan, encode};
use vktape_format::file::packet::Tag;
use vktape_format::{Packet, PacketKind};
use vktape_tests::Rig;

/// Every call carries its number in an argument, so that it can be found in the driver's log.
#[derive(Clone, Copy, Debug)]
enum Action {
    Create {
        buffer: u64,
    },
    /// The buffer, and the number of the call that made it.
    Use {
        buffer: u64,
        maker: u64,
    },
    Destroy {
        buffer: u64,
        maker: u64,
    },
    Signal {
        value: u64,
    },
    Wait {
        value: u64,
    },
}

#[derive(Clone, Copy, Debug)]
struct Call {
    number: u64,
    thread: u32,
    action: Action,
}

#[derive(Clone, Copy, Debug)]
enum Event {
    In(Call),
    Out(Call),
}

/// A rig with the start of a program in the file `start`, and the device and timeline semaphore that it made.
struct Stage {
    rig: Rig,
    device: u64,
    semaphore: u64,
    /// The id of the first call that is not kept.
    end: u64,
}

impl Stage {
    fn new() -> Self {
        let rig = Rig::null().env("VKTAPE_NULL", "abort:vkWaitSemaphores");
        rig.run("vktape capture -o start -- programs wait-for-ever").exits(134);
        let mut reader = vktape_format::Reader::open(&rig.path("start")).unwrap();
        loop {
            let packet = reader.next_packet().unwrap().unwrap();
            if let Some(command) = packet.command.filter(|command| command.name == "vkWaitSemaphores") {
                let wait = Node::of_input(packet.schema, command, packet.payload, false).unwrap();
                let (device, semaphore) =
                    (wait["device"].number(), wait["pWaitInfo"]["pSemaphores"].items()[0].number());
                return Self { rig: rig.env("VKTAPE_NULL", ""), device, semaphore, end: packet.id };
            }
        }
    }

    /// The tag and payload of a packet.
    fn encode(&self, event: Event) -> (Tag, Vec<u8>) {
        fn packet<A: Args>(event: Event, args: A) -> (Tag, Vec<u8>) {
            let (facts, plan, args) = (Facts::default(), CallPlan::of(A::ID), (&raw const args).cast());
            let mut sink = encode::Buffer::new(&facts);
            // SAFETY: those are the command's arguments, outputs included.
            let tag = unsafe {
                if let Event::In(_) = event {
                    encode::input(plan, args, &mut sink);
                    Tag::input(Name::of_command(A::ID).next().unwrap().0)
                } else {
                    encode::output(plan, args, 0, &mut sink);
                    Tag::OUTPUT
                }
            };
            (tag, sink.bytes)
        }
        let (Event::In(Call { number, action, .. }) | Event::Out(Call { number, action, .. })) = event;
        let (device, semaphores) = (self.device, [vk::Semaphore::from_raw(self.semaphore)]);
        match action {
            Action::Create { buffer } => {
                let info = vk::BufferCreateInfo::default().size(number);
                packet(
                    event,
                    args::vkCreateBuffer {
                        device,
                        pAllocator: Ptr::NULL,
                        pCreateInfo: Ptr::to(&info),
                        pBuffer: Ptr::to(&buffer),
                    },
                )
            }
            Action::Use { buffer, .. } => {
                let info = vk::BufferViewCreateInfo::default().buffer(vk::Buffer::from_raw(buffer)).range(number);
                packet(
                    event,
                    args::vkCreateBufferView {
                        device,
                        pAllocator: Ptr::NULL,
                        pCreateInfo: Ptr::to(&info),
                        pView: Ptr::to(&number),
                    },
                )
            }
            Action::Destroy { buffer, .. } => {
                packet(event, args::vkDestroyBuffer { device, buffer, pAllocator: Ptr::NULL })
            }
            Action::Signal { value } => {
                let info = vk::SemaphoreSignalInfo::default().semaphore(semaphores[0]).value(value);
                packet(event, args::vkSignalSemaphore { device, pSignalInfo: Ptr::to(&info) })
            }
            Action::Wait { value } => {
                let values = [value];
                let info = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values);
                packet(event, args::vkWaitSemaphores { device, timeout: u64::MAX, pWaitInfo: Ptr::to(&info) })
            }
        }
    }

    /// Writes `trace`, with this many nanoseconds after each packet.
    fn write(&self, events: &[Event], mut gap: impl FnMut() -> u64) {
        let time = std::cell::Cell::new(0);
        let keep = |packet: &Packet, _: &mut Vec<u8>| {
            time.set(packet.time_ns);
            packet.id < self.end || packet.kind != PacketKind::Input
        };
        rewrite(&self.rig, "start", keep, |writer| {
            for &event in events {
                let (Event::In(call) | Event::Out(call), (tag, payload)) = (event, self.encode(event));
                time.set(time.get() + gap());
                writer.packet(call.thread, tag, time.get(), &payload, false).unwrap();
            }
        });
    }

    /// The lines of the driver's log at which each call entered and left, by its number.
    fn replay(&self, events: &[Event], threads: u32, orders: &str) -> HashMap<u64, [usize; 2]> {
        let job = self.rig.job(&format!("vktape replay trace --threads {threads}")).env("VKTAPE_NULL", orders);
        let (finished, log) = self.rig.logged(job);
        finished.exits(0);
        let calls: Vec<_> =
            events.iter().filter_map(|event| if let Event::In(call) = event { Some(call) } else { None }).collect();
        let (mut spans, mut inside, mut makers) = (HashMap::new(), HashMap::new(), HashMap::<&Value, u64>::new());
        for (index, line) in log.iter().enumerate() {
            if line["event"] == "leave" {
                if let Some((number, entered)) = inside.remove(&line["thread"]) {
                    assert!(spans.insert(number, [entered, index]).is_none(), "call {number} ran twice");
                    makers.insert(&line["made"][0], number);
                }
                continue;
            }
            let (args, info) = (&line["args"], &line["args"]["pCreateInfo"]);
            let is_it = |call: &&&Call| match (line["call"].as_str().unwrap(), call.action) {
                ("vkCreateBuffer", Action::Create { .. }) => info["size"] == call.number,
                ("vkCreateBufferView", Action::Use { maker, .. }) => {
                    info["range"] == call.number && makers.get(&info["buffer"]) == Some(&maker)
                }
                ("vkDestroyBuffer", Action::Destroy { maker, .. }) => makers.get(&args["buffer"]) == Some(&maker),
                ("vkSignalSemaphore", Action::Signal { value }) => args["pSignalInfo"]["value"] == value,
                ("vkWaitSemaphores", Action::Wait { value }) => args["pWaitInfo"]["pValues"][0] == value,
                _ => false,
            };
            // A replay may make one wait in several steps, of which the first stands for it.
            if let Some(call) = calls
                .iter()
                .find(is_it)
                .filter(|call| !matches!(call.action, Action::Wait { .. }) || !spans.contains_key(&call.number))
            {
                inside.insert(&line["thread"], (call.number, index));
            }
        }
        let missing: Vec<_> = calls.iter().filter(|call| !spans.contains_key(&call.number)).collect();
        assert!(missing.is_empty(), "not replayed, or with the wrong buffer: {missing:?}");
        spans
    }
}

#[test]
fn calls_that_overlapped_overlap_again_and_the_next_waits_for_both() {
    let stage = Stage::new();
    let [one, two, three] = [(1, 2), (2, 3), (3, 4)].map(|(number, thread)| Call {
        number,
        thread,
        action: Action::Create { buffer: number },
    });
    let events =
        [Event::In(one), Event::In(two), Event::Out(two), Event::Out(one), Event::In(three), Event::Out(three)];
    stage.write(&events, || 1_000_000);
    // Calls 1 and 2 wait for each other, and then one of them dawdles. Nothing holds call 3 back but the replayer.
    for slow in [1, 2] {
        let orders =
            format!("meet=2:vkCreateBuffer,pCreateInfo.size=1|2 sleep=50000:vkCreateBuffer,pCreateInfo.size={slow}");
        let spans = stage.replay(&events, 3, &orders);
        let [[enter_1, leave_1], [enter_2, leave_2], [enter_3, _]] = [1, 2, 3].map(|number| spans[&number]);
        assert!(enter_1 < leave_2 && enter_2 < leave_1, "{spans:?}");
        assert!(enter_3 > leave_1 && enter_3 > leave_2, "{spans:?}");
    }
}

/// Something that a valid program with this many threads could have done.
fn interleaving(random: &mut fastrand::Rng, threads: u32, length: u64) -> Vec<Event> {
    let (mut events, mut open) = (Vec::new(), HashMap::<u32, Call>::new());
    // Buffers that no call is using, with their makers, and the handles that the driver has to give out again.
    let (mut idle, mut freed) = (Vec::<(u64, u64)>::new(), Vec::new());
    let (mut number, mut signalled, mut awaited) = (0, 0, 0);
    while number < length || !open.is_empty() {
        let thread = 2 + random.u32(..threads);
        if let Some(mut call) = open.get(&thread).copied() {
            match &mut call.action {
                Action::Wait { value } if *value > signalled => continue,
                Action::Create { buffer } => {
                    *buffer = freed.pop().unwrap_or(call.number << 8);
                    idle.push((*buffer, call.number));
                }
                Action::Use { buffer, maker } => idle.push((*buffer, *maker)),
                _ => {}
            }
            open.remove(&thread);
            events.push(Event::Out(call));
            continue;
        }
        let count = |is_kind: fn(&Action) -> bool| open.values().filter(|call| is_kind(&call.action)).count() as u32;
        let may_signal = count(|action| matches!(action, Action::Signal { .. })) == 0;
        let may_block = count(|action| matches!(action, Action::Wait { .. })) + 1 < threads;
        let action = match random.u32(..5) {
            0 if may_signal && (number < length || signalled < awaited) => {
                signalled += 1;
                Action::Signal { value: signalled }
            }
            _ if number >= length => continue,
            1 if may_block => {
                awaited = signalled.max(awaited + 1);
                Action::Wait { value: awaited }
            }
            kind @ (2 | 3) if !idle.is_empty() => {
                let (buffer, maker) = idle.swap_remove(random.usize(..idle.len()));
                if kind == 2 {
                    Action::Use { buffer, maker }
                } else {
                    freed.push(buffer);
                    Action::Destroy { buffer, maker }
                }
            }
            _ => Action::Create { buffer: 0 },
        };
        number += 1;
        open.insert(thread, Call { number, thread, action });
        events.push(Event::In(open[&thread]));
    }
    events
}

#[test]
fn random_interleavings_keep_the_rule_on_one_to_eight_workers() {
    let (stage, mut overlaps) = (Stage::new(), 0);
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let events = interleaving(&mut random, 2 + seed as u32 % 7, 150);
        // Some calls are long enough to be worth a worker, and some are not.
        stage.write(&events, || if random.bool() { 100 } else { 30_000 });
        for workers in 1..=8 {
            let spans = stage.replay(&events, workers, "jitter=100");
            let mut last_finished = 0;
            for event in &events {
                match event {
                    Event::In(call) => {
                        assert!(spans[&call.number][0] > last_finished, "seed {seed}, {workers} workers: {call:?}")
                    }
                    Event::Out(call) => last_finished = last_finished.max(spans[&call.number][1]),
                }
            }
            let together = spans.values().filter(|[enter, leave]| leave - enter > 1).count();
            assert!(workers > 1 || together == 0, "seed {seed}: calls overlap on one worker");
            overlaps += together;
        }
    }
    assert!(overlaps > 100, "only {overlaps} calls overlapped another");
}
