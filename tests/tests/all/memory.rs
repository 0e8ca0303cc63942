//! Every host write that the device sees is in the trace, and no device write is, under both kinds of tracking.

use crate::faithful::{captures, holds, replays};
use vktape_format::Reader;
use vktape_format::summary::Summary;
use vktape_tests::Rig;

fn tracking(rig: impl Fn() -> Option<Rig>) -> impl Iterator<Item = Rig> {
    ["watch", "compare"].into_iter().filter_map(move |method| Some(rig()?.env("VKTAPE_MEMORY", method)))
}

fn rigs() -> impl Iterator<Item = Rig> {
    tracking(|| Some(Rig::lavapipe())).chain(tracking(Rig::new_lavapipe))
}

hold!(rigs() =>
    upload, read_into_mapping, own_segv_handler, block_signals, read_back, share_a_page, share_a_page_in_flight,
    rewrite_same_bytes, write_zeros, map_part, write_after_submit, write_on_other_threads, reuse_allocations,
    import_host_memory, animate,
);
hold!(rigs() =>
    write_by_address, write_texels, write_from_secondary, write_through_alias, write_linear_image, write_query_results,
    query_into_mapping, resubmit, learn_from_event, learn_from_later_work, spin_on_mapping,
);
hold!(tracking(Rig::new_lavapipe) => map_memory2, sparse_buffer);

fn recorded_bytes(rig: &Rig) -> u64 {
    Summary::of(&mut Reader::open(&rig.path("trace")).unwrap(), &mut |_, _| {}).memory_bytes
}

#[test]
fn what_only_the_device_wrote_is_not_recorded() {
    for rig in rigs() {
        holds(&rig, "device-writes-only");
        assert_eq!(recorded_bytes(&rig), 0);
    }
}

/// The validation layer wants such an event set before the submit.
#[test]
fn a_write_after_the_submit_is_released_by_an_event() {
    for rig in rigs() {
        captures(&rig, "release-with-event");
        replays(&rig, "");
    }
}

/// Comparing reads the whole mapping each time, so it gets fewer rounds.
#[test]
fn mapping_256_mib_to_change_a_word_records_little() {
    for (method, rounds) in [("watch", 1000), ("compare", 5)] {
        for rig in Rig::both_lavapipes().map(|rig| rig.env("VKTAPE_MEMORY", method)) {
            captures(&rig, &format!("remap-large {rounds}"));
            assert!(recorded_bytes(&rig) < 1000 * rounds, "{}", recorded_bytes(&rig));
            replays(&rig, "");
        }
    }
}

#[test]
fn a_debugger_is_never_stopped_by_a_write() {
    for rig in tracking(|| Some(Rig::lavapipe())) {
        let finished = rig.capture("--checksums", "gdb -nx -batch -ex run --args programs upload").exits(0);
        assert!(!finished.stdout.contains("received signal"), "{finished}");
        finished.says("exited normally");
        replays(&rig, "");
    }
}
