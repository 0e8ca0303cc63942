//! Descriptors in buffers and heaps. On lavapipe they hold host pointers, which differ in every process.

use serde_json::Value;
use vktape_tests::{Job, Rig};

hold!(Rig::new_lavapipe() =>
    descriptors_in_place,
    descriptors_copied_by_host,
    descriptors_staged,
    descriptors_staged_earlier,
    descriptors_by_update,
    descriptors_overwritten,
    descriptors_of_remade_views,
    descriptors_as_plain_data,
    heaps_in_place,
    heaps_copied_by_host,
    heaps_staged,
    heaps_by_update,
);

/// The calls that asked the null driver for repeatable descriptors, each with the opaque value that its object got.
fn claims(rig: &Rig, job: Job) -> Vec<(Value, Value)> {
    let (finished, log) = rig.logged(job);
    finished.exits(0);
    let device = log.iter().find(|line| line["call"] == "vkCreateDevice").unwrap().to_string();
    assert!(device.contains(r#""descriptorBufferCaptureReplay":1"#), "{device}");
    log.iter()
        .filter(|line| line["event"] == "claim")
        .map(|line| (line["call"].clone(), line["claim"].clone()))
        .collect()
}

#[test]
fn a_driver_that_can_repeat_descriptors_gets_the_captured_data_of_each_object() {
    let rig = Rig::null().env("VKTAPE_NULL", "capture-replay");
    let capture =
        |file| claims(&rig, rig.job(&format!("vktape capture -o {file} -- programs objects-behind-descriptors")));
    let captured = capture("trace");
    let calls: Vec<_> = captured.iter().map(|(call, _)| call.as_str().unwrap()).collect();
    let memory = "vkAllocateMemory";
    let structure = "vkCreateAccelerationStructureKHR";
    assert_eq!(
        calls,
        ["vkCreateBuffer", memory, structure, "vkCreateSampler", "vkCreateImage", memory, "vkCreateImageView", memory]
    );
    assert!(capture("again").iter().zip(&captured).all(|(again, first)| again != first), "nothing needs repeating");
    for threads in [1, 4] {
        assert_eq!(claims(&rig, rig.job(&format!("vktape replay trace --headless --threads {threads}"))), captured);
    }
}
