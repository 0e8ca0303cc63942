//! `info` and `dump --frames` answer from the index that the layer has written.

use super::forged::Forge;
use super::packets;
use std::os::unix::fs::FileExt;
use vktape_format::Reader;
use vktape_format::file::packet::Tag;
use vktape_format::summary::{ALWAYS_CHECKED_BYTES, Summary};
use vktape_tests::Rig;

/// Spoils the bytes that lie this many tenths into `trace`.
fn spoil(rig: &Rig, tenths: u64) {
    let file = std::fs::File::options().write(true).open(rig.path("trace")).unwrap();
    file.write_all_at(b"not what was here", file.metadata().unwrap().len() * tenths / 10).unwrap();
}

#[track_caller]
fn stores_its_totals(rig: &Rig) {
    let open = || Reader::open(&rig.path("trace")).unwrap();
    let counted = Summary::of(&mut open(), &mut |_, _| {});
    assert!(counted.is_complete() && counted.calls > 0);
    assert_eq!(Summary::stored(&mut open()).expect("stored totals").totals, counted.totals);
}

#[test]
fn the_layer_stores_the_totals_of_a_full_read() {
    let rig = Rig::lavapipe();
    for program in ["upload", "handle-reuse", "short-lived-threads", "work-in-exit-handler", "instances-in-turn"] {
        rig.capture("", &format!("programs {program}")).exits(0);
        stores_its_totals(&rig);
    }
}

#[test]
fn info_says_that_it_has_not_checked_a_large_trace_and_checks_it_when_asked() {
    let (rig, mut random) = (Rig::null(), fastrand::Rng::with_seed(1));
    let (mut forge, mut noise) = (Forge::new(&rig), vec![0; 1 << 20]);
    random.fill(&mut noise);
    (0..=ALWAYS_CHECKED_BYTES >> 20).for_each(|_| forge.packet(Tag::MEMORY, &noise));
    forge.exit();
    let info = |flags: &str| rig.run(&format!("vktape info trace --json {flags}")).exits(0).json();
    let (mut quick, checked) = (info(""), info("--check"));
    assert_eq!(std::mem::replace(&mut quick["checked"], true.into()), false);
    assert!(std::mem::replace(&mut quick["statistics"], checked["statistics"].clone()).is_null());
    assert_eq!(quick, checked);

    spoil(&rig, 5);
    rig.run("vktape info trace").exits(0).says("vktape info --check");
    assert_eq!(info("")["memory_bytes"], checked["memory_bytes"]);
    assert_eq!(info("--check")["complete"], false);

    let file = std::fs::File::options().write(true).open(rig.path("trace")).unwrap();
    file.set_len(file.metadata().unwrap().len() - 1).unwrap();
    assert_eq!((&info("")["checked"], &info("")["complete"]), (&true.into(), &false.into()));
}

#[test]
fn dump_seeks_to_a_frame_and_prints_what_a_full_read_does() {
    let rig = Rig::null();
    rig.capture("", "workloads calls 2 1").exits(0);
    stores_its_totals(&rig);
    // With frame 1 in the list there is nothing to pass over.
    let mut expected = packets(&rig, "--frames 1,120");
    expected.retain(|packet| packet["frame"].as_u64() > Some(100));
    assert!(expected.len() > 30_000);
    for copy in ["", "vktape compress original -o trace --compression lz4"] {
        if !copy.is_empty() {
            rig.run(copy).exits(0);
        }
        std::fs::copy(rig.path("trace"), rig.path("original")).unwrap();
        spoil(&rig, 2);
        assert!(packets(&rig, "--frames 120") == expected);
        rig.run("vktape dump trace --frames 1,120").exits(2).says("damaged near byte");
    }
}
