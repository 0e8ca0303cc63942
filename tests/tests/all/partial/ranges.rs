//! `capture --frames`, `trim` and `replay --loop`.

use super::{held, replayed, size, whole_run};
use serde_json::json;
use vktape_tests::{Picture, Rig};

/// Two ranges, captured live and trimmed, give the pictures of the whole run with no error of validation.
#[track_caller]
fn ranges_replay(rig: &Rig, program: &str) {
    const FRAMES: &str = "12-15,20-21";
    let whole = whole_run(rig, program, FRAMES);
    rig.run(&format!("vktape capture --checksums --frames {FRAMES} -o live -- {program}")).exits(0);
    rig.run(&format!("vktape trim whole --frames {FRAMES} --always-snapshot -o trimmed")).exits(0);
    assert_eq!([held(rig, "live"), held(rig, "trimmed")], [[12..=15, 20..=21], [12..=15, 20..=21]]);
    for (trace, flags) in [("live", "--threads 4"), ("live", "--validate"), ("trimmed", "--validate")] {
        let (report, pictures) = replayed(rig, trace, FRAMES, flags);
        assert_eq!(pictures, whole, "{trace}");
        assert_eq!(report["validation_errors"], json!([]), "{trace}");
    }
}

macro_rules! ranges_of {
    ($($program:ident),+) => {$(
        #[test]
        fn $program() {
            let program = format!("programs {}", stringify!($program).replace('_', "-"));
            Rig::both_lavapipes().for_each(|rig| ranges_replay(&rig, &program));
        }
    )+};
}

ranges_of!(feedback, recorded_on_threads, loaded_attachments, late_queries);

#[test]
fn vkcube() {
    for rig in Rig::both_lavapipes().map(Rig::display) {
        ranges_replay(&rig, "vkcube --c 25");
        for trace in ["live", "trimmed"] {
            assert_eq!(replayed(&rig, trace, "12", "").0["checked"]["frames"], 6, "{trace}");
        }
    }
}

/// Its frames depend on the time, so a live range is compared with what that run showed.
#[test]
fn opengl_on_zink() {
    let rig = Rig::lavapipe().display().env("MESA_LOADER_DRIVER_OVERRIDE", "zink").env("GALLIUM_DRIVER", "zink");
    let rig = rig.env("LIBGL_ALWAYS_SOFTWARE", "1");
    let program = "glmark2 -s 192x144 -b shadow:nframes=8 -b buffer:update-method=map:nframes=12";
    rig.tapped(rig.job(&format!("vktape capture --checksums --frames 5-12 -o live -- {program}"))).run();
    let (shown, live) = (Picture::tapped(&rig.path("tap")), replayed(&rig, "live", "5-12", "--threads 4").1);
    assert!(shown[4..12].iter().eq(live.values()) && shown[4] != shown[5], "{shown:?}\n{live:?}");
    rig.run("vktape trim live --frames 10-11 -o trimmed").exits(0);
    assert!(shown[9..11].iter().eq(replayed(&rig, "trimmed", "10-11", "").1.values()));
}

/// The program's own picture depends on all that its device has seen, before the cut too.
#[track_caller]
fn ends_right_from_the_middle(rig: &Rig, program: &str) {
    rig.run(&format!("vktape capture --checksums -o whole -- programs {program}")).exits(0);
    let frames = *held(rig, "whole")[0].end();
    let cuts = if std::env::var_os("VKTAPE_TEST_FULL").is_some() {
        (2..frames.min(40)).collect()
    } else {
        vec![frames * 2 / 3]
    };
    for first in cuts {
        rig.capture(&format!("--checksums --frames {first}-"), &format!("programs {program}")).exits(0);
        assert_eq!(rig.replays_picture("--headless --verify --validate")["validation_errors"], json!([]));
        rig.run(&format!("vktape trim whole --frames {first}- --always-snapshot -o trace")).exits(0);
        assert_eq!(held(rig, "trace"), [first..=frames]);
        rig.replays_picture("--headless --verify");
    }
}

#[test]
fn addresses_structures_and_stored_descriptors_survive_a_cut() {
    let Some(rig) = Rig::new_lavapipe() else { return };
    ["split-addresses", "descriptors-staged", "heaps-in-place", "rays-table-staged-earlier"]
        .into_iter()
        .for_each(|program| ends_right_from_the_middle(&rig, program));
}

#[test]
fn a_cut_waits_for_work_that_the_host_has_yet_to_release() {
    Rig::both_lavapipes().for_each(|rig| ends_right_from_the_middle(&rig, "released-late"));
}

/// The work also signals the timeline that it waits for, which must not be taken for its release.
#[test]
fn nothing_waits_for_work_that_is_held_up_by_its_own_timeline() {
    let rig = Rig::lavapipe();
    rig.capture("--checksums --frames 3-", "programs wait-before-submit").exits(0);
    rig.replays_picture("--verify");
    rig.run("vktape capture --checksums -o whole -- programs wait-before-submit").exits(0);
    rig.run("vktape replay whole --sync --watchdog 20").exits(0);
    rig.run("vktape replay whole --quit-after-frame 2 --loop 2 --watchdog 20").exits(0);
    rig.run("vktape trim whole --frames 3- --always-snapshot -o trace").exits(0);
    rig.replays_picture("--verify");
}

#[test]
fn descriptor_sets_survive_a_cut() {
    ["odd-template", "inline-uniform-block", "push-template"]
        .into_iter()
        .for_each(|program| ends_right_from_the_middle(&Rig::lavapipe(), program));
}

#[test]
fn trim_leaves_out_what_the_range_does_not_read() {
    let rig = Rig::lavapipe();
    rig.run("vktape capture --frames 30-31 -o live -- programs feedback 60").exits(0);
    rig.run("vktape trim live --frames 31 -o again").exits(0);
    assert!(size(&rig, "again") < size(&rig, "live") * 4 / 5, "the other frame's input and readback are not needed");
    assert_eq!(replayed(&rig, "again", "31", "").1, replayed(&rig, "live", "31", "").1);
}

#[test]
fn trim_keeps_the_calls_that_are_smaller_than_what_they_make() {
    let rig = Rig::lavapipe();
    let whole = whole_run(&rig, "programs loaded-attachments", "20-21");
    let says = "keeping the earlier calls";
    rig.job("vktape trim whole --frames 20-21 -o trimmed").env("VK_DRIVER_FILES", "none").run().exits(0).says(says);
    assert_eq!((held(&rig, "trimmed"), replayed(&rig, "trimmed", "20-21", "").1), (vec![20..=21], whole));
    rig.run("vktape capture -o small -- programs recorded-on-threads 6").exits(0);
    rig.run("vktape trim small --frames 2,4,6,8 -o trimmed").exits(0).says(says);
    assert!(size(&rig, "trimmed") <= size(&rig, "small") * 5 / 4);
}

#[test]
fn a_trimmed_trace_keeps_its_crash_and_can_be_reduced() {
    let rig = Rig::lavapipe().fault("crash:vkCreateBuffer,nth=20");
    rig.run("vktape capture -o whole -- programs feedback").exits(128 + libc::SIGSEGV);
    rig.run("vktape trim whole --frames 12- -o trace").exits(0);
    assert_eq!(rig.run("vktape crash trace --json").exits(0).json()["unfinished"][0]["call"], "vkCreateBuffer");
    let rig = rig.fault("crash:vkQueueSubmit,submitCount=1,nth=4");
    // That submit is the program's, or one that restores the snapshot, as the timing of the capture has it.
    let failure = || {
        let (finished, report) = rig.replay("--no-narrow");
        finished.exits(3);
        (
            json!([report["call"]["call"], report["backtrace"][0]]),
            rig.run("vktape info trace --json").json()["calls"].as_u64(),
        )
    };
    let (place, calls) = failure();
    rig.run("vktape reduce trace -o small").exits(0);
    std::fs::rename(rig.path("small"), rig.path("trace")).unwrap();
    let (same_place, fewer_calls) = failure();
    assert!(same_place == place && fewer_calls < calls, "{same_place} in {fewer_calls:?} calls, from {place}");
}

#[test]
fn a_crash_after_the_range_is_not_blamed_on_it() {
    let rig = Rig::lavapipe().fault("crash:vkGetEventStatus,nth=15");
    rig.capture("--checksums --frames 8-9", "programs feedback").exits(128 + libc::SIGSEGV);
    let report = rig.run("vktape crash trace --json").exits(0).json();
    assert_eq!(
        (&report["cause"]["kind"], &report["unfinished"], &report["in_flight"]),
        (&json!("unknown"), &json!([]), &json!([]))
    );
    rig.run("vktape replay trace --verify").exits(0);
}

#[test]
fn each_pass_of_a_loop_starts_from_the_same_state() {
    for rig in Rig::both_lavapipes() {
        let whole = whole_run(&rig, "programs feedback", "12-16");
        rig.run("vktape capture --checksums --frames 12-16 -o live -- programs feedback").exits(0);
        let once = replayed(&rig, "live", "12-16", "").0;
        let (report, last_pass) = replayed(&rig, "live", "12-16", "--loop 10 --validate");
        assert_eq!((last_pass, &report["frames"], &report["validation_errors"]), (whole, &json!(50), &json!([])));
        let readbacks = once["checked"]["readbacks"].as_u64().unwrap();
        assert!(readbacks >= 3 && report["checked"]["readbacks"] == 10 * readbacks, "{report}");
        rig.run("vktape replay whole --loop 2 --verify").exits(0);
        rig.run("vktape replay live --loop 3 --measurement-file times").exits(0).says("frames 12-16");
        let times: serde_json::Value = serde_json::from_slice(&std::fs::read(rig.path("times")).unwrap()).unwrap();
        assert_eq!(times["frames"], 15);
    }
}

#[test]
fn ranges_are_read_as_people_type_them() {
    let rig = Rig::lavapipe();
    rig.run("vktape capture -o whole -- programs feedback").exits(0);
    let last = *held(&rig, "whole")[0].end();
    let forms = [
        ("10-20", vec![10..=20]),
        ("10", vec![10..=10]),
        ("10-", vec![10..=last]),
        (" 7 - 8, 1  3,9", vec![1..=1, 3..=3, 7..=9]),
    ];
    for (text, frames) in forms {
        rig.job("vktape capture -o trace --frames").arg(text).arg("programs").arg("feedback").run().exits(0);
        assert_eq!(held(&rig, "trace"), frames, "{text}");
        rig.job("vktape trim whole -o trace --frames").arg(text).run().exits(0);
        assert!(
            frames
                .iter()
                .all(|own| held(&rig, "trace").iter().any(|has| has.contains(own.start()) && has.contains(own.end())))
        );
        rig.run("vktape replay trace").exits(0);
    }
}

#[test]
fn a_bad_empty_or_absent_range_gets_a_clear_message() {
    let rig = Rig::lavapipe();
    for (text, why) in
        [("20-10", "ends before it starts"), ("", "expected frames such as"), ("0", "frames count from 1")]
    {
        for line in ["vktape capture --frames", "vktape trim -o out --frames"] {
            rig.job(line).arg(text).arg("--").arg("trace").run().exits(2).says(why);
        }
    }
    rig.capture("--frames 500-600", "programs feedback")
        .exits(0)
        .says("there is no frame 600: the program ended after");
    rig.run("vktape replay trace").exits(2).says("the trace has no frames");
    rig.capture("--frames 10-12", "programs feedback").exits(0);
    rig.run("vktape replay trace --screenshots 9-10").exits(2).says("there is no frame 9");
    rig.run("vktape replay trace --quit-after-frame 13").exits(2).says("there is no frame 13");
    for frames in ["9-11", "12-13", "13-"] {
        rig.run(&format!("vktape trim trace --frames {frames} -o out")).exits(2).says("the trace has 10-12");
    }
    rig.run("vktape trim trace --frames 10 -o trace").exits(2).says("name another file");
    assert!(!rig.path("out").exists());
}
