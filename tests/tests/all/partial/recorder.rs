//! The flight recorder. `VKTAPE_TEST_KILLS` sets the number of kills, and `VKTAPE_TEST_FULL` runs 100,000 frames.

use super::control::Captured;
use super::{held, replayed, size, whole_run};
use std::time::Duration;
use vktape_format::{PacketKind, Reader};
use vktape_tests::Rig;

#[test]
fn it_keeps_at_least_the_last_frames_and_says_what_it_dropped() {
    let rig = Rig::lavapipe();
    rig.capture("--checksums --last 20", "programs feedback 600 1000").exits(0);
    let [kept] = &*held(&rig, "trace") else { panic!() };
    assert!(*kept.start() > 1 && *kept.end() > 600 && kept.clone().count() >= 20, "{kept:?}");
    assert_eq!(replayed(&rig, "trace", "590-595", "").1, whole_run(&rig, "programs feedback 600", "590-595"));
    rig.replays_picture("--verify");
    rig.run("vktape info trace").exits(0).says(&format!("1-{}", kept.start() - 1)).says("dropped its oldest");
}

#[test]
fn on_full_stop_keeps_the_start() {
    let rig = Rig::lavapipe();
    rig.capture("--checksums --last 20 --on-full stop", "programs feedback 100").exits(0);
    assert_eq!(held(&rig, "trace"), [1..=20]);
    rig.run("vktape replay trace --verify").exits(0);
    rig.run("vktape info trace").exits(0).says("the trace was full");
}

/// Each of its frames brings 64 KiB that cannot be compressed.
#[test]
fn the_file_stays_within_its_size() {
    let rig = Rig::lavapipe();
    for (policy, keeps_start) in [("drop", false), ("stop", true)] {
        rig.capture(&format!("--checksums --max-size 8M --on-full {policy}"), "programs released-late 300").exits(0);
        let [kept] = &*held(&rig, "trace") else { panic!() };
        assert!(size(&rig, "trace") <= 8 << 20 && kept.clone().count() > 20, "{} for {kept:?}", size(&rig, "trace"));
        assert_eq!((*kept.start() == 1, *kept.end() < 300), (keeps_start, keeps_start), "{kept:?}");
        rig.run("vktape replay trace --verify").exits(0);
    }
}

#[test]
fn the_file_and_the_memory_stay_flat() {
    let step = if std::env::var_os("VKTAPE_TEST_FULL").is_some() { 25_000 } else { 1500 };
    let rig = Rig::lavapipe();
    let mut program = Captured::start(&rig, "--last 100", "feedback 4000000000");
    let samples = [(); 4].map(|()| {
        let status = program.after(step);
        let memory = std::fs::read_to_string(format!("/proc/{}/status", status["pid"])).unwrap();
        let kib =
            memory.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok());
        (status["frames"].as_u64().unwrap(), size(&rig, "trace"), kib.unwrap_or(u64::MAX))
    });
    println!("frames, file bytes, peak KiB: {samples:?}");
    let [(_, early_file, early_memory), .., (_, file, memory)] = samples;
    assert!(file <= early_file + (1 << 20) && memory <= early_memory + (4 << 10), "{samples:?}");
}

#[test]
fn a_crash_is_replayed_from_the_latest_frames() {
    let rig = Rig::lavapipe().fault("crash:vkGetEventStatus,nth=400");
    rig.capture("--checksums --last 10", "programs feedback 1000 1000")
        .exits(128 + libc::SIGSEGV)
        .says("vkGetEventStatus");
    assert!(*held(&rig, "trace")[0].start() > 1);
    let mut reader = Reader::open(&rig.path("trace")).unwrap();
    let mut polls = 0;
    while let Some(packet) = reader.next_packet().unwrap() {
        polls += u64::from(packet.kind == PacketKind::Input && packet.command.unwrap().name == "vkGetEventStatus");
    }
    let fatal = rig.run("vktape crash trace --json").json()["unfinished"][0]["id"].take();
    let rig = rig.fault(&format!("crash:vkGetEventStatus,nth={polls}"));
    let (finished, report) = rig.replay("--verify");
    finished.exits(3);
    assert_eq!(report["call"]["id"], fatal);
}

/// So small a file has a snapshot written into it for much of the time.
#[test]
fn sigkill_at_any_moment_leaves_a_trace_that_verifies() {
    let runs = std::env::var("VKTAPE_TEST_KILLS").map_or(6, |runs| runs.parse().unwrap());
    let (mut random, mut cut) = (fastrand::Rng::with_seed(7), 0);
    for run in 0..runs {
        let rig = Rig::lavapipe();
        let (flags, name) =
            [("--last 100", "feedback"), ("--last 3", "recorded-on-threads"), ("--max-size 8M", "released-late")]
                [run % 3];
        let mut program = Captured::start(&rig, flags, &format!("{name} 4000000000"));
        let pid = program.after(200)["pid"].as_u64().unwrap();
        std::thread::sleep(Duration::from_micros(random.u64(..400_000)));
        // SAFETY: the launcher has not waited for its child, which does not end by itself.
        unsafe { libc::kill(pid as i32, libc::SIGKILL) };
        program.1.finish().exits(128 + libc::SIGKILL);
        let [kept] = &*held(&rig, "trace") else { panic!() };
        assert!(*kept.end() >= 200 && kept.clone().count() >= [100, 3, 20][run % 3], "run {run}: {kept:?}");
        cut += usize::from(*kept.start() > 1);
        rig.run("vktape replay trace --verify").exits(0);
    }
    println!("{cut} of {runs} traces start mid-run");
    assert!(cut > 0);
}
