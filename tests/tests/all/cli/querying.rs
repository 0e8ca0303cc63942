//! The query library, and the statistics that `info` prints from it.

use super::forged::{Forge, QUEUES};
use super::printing::two_frames;
use serde_json::json;
use vktape_format::file::packet::Tag;
use vktape_format::{Query, Trace};
use vktape_tests::Rig;

#[test]
fn a_query_picks_by_frame_thread_command_object_and_time() {
    let rig = Rig::null();
    two_frames(&rig);
    let (trace, all) = (Trace::open(rig.path("trace")).unwrap(), Query::default);
    let ids = |query: Query| {
        let mut ids = Vec::new();
        trace.calls(&query, |call| ids.push(call.id)).unwrap();
        ids
    };
    assert_eq!(ids(all().frames(2..=2)), [8, 9, 10]);
    assert_eq!(ids(all().thread(2)), [5]);
    assert_eq!(ids(all().command("vkQueue*").command("vkCreateBuffer").frames(1..=1)), [5, 4, 7]);
    assert_eq!(ids(all().object(4)), [4, 6, 8]);
    // A forged packet takes a nanosecond, so call 4 lasts from 7 to 10, and call 5 from 8 to 9.
    assert_eq!([ids(all().time_ns(9..10)), ids(all().time_ns(10..12))], [[5, 4], [4, 6]]);
    let mut made = Vec::new();
    let each = |call: vktape_format::query::Found| {
        made.push((
            call.name().to_owned(),
            call.arguments()["pCreateInfo"]["size"].number(),
            call.outputs()["pBuffer"].number(),
        ));
    };
    trace.calls(&all().object(5), each).unwrap();
    assert_eq!(made, [("vkCreateBuffer".into(), 64, 5)]);
}

#[test]
fn a_follower_gives_each_call_of_a_growing_trace_once() {
    let rig = Rig::null();
    let mut forge = Forge::new(&rig);
    let wait = forge.enter("vkQueueWaitIdle", json!({ "queue": QUEUES[0] }));
    forge.writer.watermark().unwrap();
    let mut follower = Trace::open(rig.path("trace")).unwrap().follow(Query::default());
    let mut poll = || {
        let mut calls = Vec::new();
        let has_more = follower.poll(|call| calls.push((call.id, call.end_ns.is_some()))).unwrap();
        (calls, has_more)
    };
    assert_eq!(poll(), (vec![(1, true), (2, true), (3, true)], true));
    assert_eq!(poll(), (vec![], true));
    forge.thread = 2;
    let present = forge.call("vkQueuePresentKHR", json!({ "queue": QUEUES[1] }));
    let fatal = forge.enter("vkCreateBuffer", json!({}));
    forge.thread = 1;
    forge.leave("vkQueueWaitIdle", 0, json!({}));
    forge.writer.watermark().unwrap();
    assert_eq!(poll(), (vec![(present, true), (wait, true)], true));
    forge.die(libc::SIGSEGV);
    assert_eq!(poll(), (vec![(fatal, false)], false));
}

#[test]
fn info_adds_up_time_by_command_bytes_by_kind_and_overlap() {
    let rig = Rig::null();
    let mut forge = Forge::new(&rig);
    // Three threads begin at 7, 8 and 9 ns, and return at 1,000, 3,000 and 9,000. The last only waits.
    for (thread, command) in [(1, "vkCmdDraw"), (2, "vkCmdDraw"), (3, "vkQueueWaitIdle")] {
        forge.thread = thread;
        forge.enter(command, json!({}));
    }
    for (thread, time_ns, result) in [(1, 1000, &[][..]), (2, 3000, &[]), (3, 9000, &(-4i32).to_le_bytes())] {
        forge.writer.packet(thread, Tag::OUTPUT, time_ns, result, false).unwrap();
    }
    forge.packet(Tag::MEMORY, &[0; 16]);
    forge.exit();
    let statistics = &rig.run("vktape info trace --json").exits(0).json()["statistics"];
    let figures = |index: usize| {
        ["call", "calls", "failed", "total_ns", "longest_call"].map(|key| &statistics["commands"][index][key])
    };
    assert_eq!(
        json!([figures(0), figures(1)]),
        json!([["vkQueueWaitIdle", 1, 1, 8991, 6], ["vkCmdDraw", 2, 0, 3985, 5]])
    );
    let overlap =
        ["work_ns", "busy_ns", "overlapped_ns", "most_threads", "chain_ns"].map(|key| &statistics["overlap"][key]);
    assert_eq!(json!(overlap), json!([3 + 3985, 3 + 2993, 992, 2, 3 + 2992]));
    assert_eq!(statistics["threads"][2], json!({ "thread": 3, "calls": 1, "working_ns": 0, "waiting_ns": 8991 }));
    assert_eq!(statistics["bytes"]["memory"], 16);
    rig.run("vktape info trace")
        .says("2 threads at once for 33.1% of 3.0 µs of work; threads could replay it 1.33 times as fast");
}

#[test]
fn info_names_the_extensions_and_the_frame_times_of_a_real_program() {
    let rig = Rig::lavapipe().display();
    rig.capture("", "vkcube --c 5").exits(0);
    let info = rig.run("vktape info trace --json").exits(0).json();
    assert!(info["device_extensions"].as_array().unwrap().contains(&"VK_KHR_swapchain".into()), "{info}");
    assert_eq!(
        (&info["application"], &info["statistics"]["frame_times"]["longest_frame"].is_u64()),
        (&"vkcube".into(), &true)
    );
    let calls = super::column(&info["statistics"]["commands"], "calls");
    assert_eq!(info["calls"], calls.as_array().unwrap().iter().flat_map(|own| own.as_u64()).sum::<u64>());
    rig.run("vktape info trace").says("VK_KHR_surface").says("\nFrame times  median ").says("\nCommand ");
}
