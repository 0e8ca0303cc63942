//! Pipeline caches and libraries, shader objects, deferred operations and secondary command buffers.

use crate::faithful::{captures, replays};
use vktape_tests::Rig;

hold!(Rig::both_lavapipes() => cache_data, dynamic_discard, formats_beside_a_render_pass, secondary_command_buffers);
hold!(Rig::new_lavapipe() => shader_objects, pipeline_libraries);

/// The old validation layer wants blend state in every library.
#[test]
fn pipeline_libraries_on_the_old_driver() {
    let rig = Rig::lavapipe();
    captures(&rig, "pipeline-libraries");
    replays(&rig, "");
}

/// The validation layer crashes on this program, with or without vktape.
#[test]
fn deferred_pipeline() {
    if let Some(rig) = Rig::new_lavapipe() {
        captures(&rig, "deferred-pipeline");
        replays(&rig, "");
    }
}

#[test]
fn a_cache_hits_only_at_capture_or_only_at_replay() {
    for (at_capture, outcome, at_replay) in
        [("warm-cache", "hit\n", "cold-cache"), ("cold-cache", "miss\n", "warm-cache")]
    {
        let rig = Rig::lavapipe().fault(at_capture);
        assert_eq!(rig.capture("--checksums", "programs compile-only-if-cached").exits(0).stdout, outcome);
        replays(&rig.fault(at_replay), "--validate");
    }
}

#[test]
fn cache_data_has_another_size_at_replay() {
    for (at_capture, at_replay) in [("", "cache-padding=4096"), ("cache-padding=4096", "")] {
        let rig = Rig::lavapipe().fault(at_capture);
        captures(&rig, "cache-data");
        replays(&rig.fault(at_replay), "--validate");
    }
}
