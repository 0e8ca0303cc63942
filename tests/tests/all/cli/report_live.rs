//! The crash report on programs that really die, on lavapipe.

use super::{column, report};
use serde_json::json;
use vktape_tests::Rig;

const SEGFAULT: i32 = 128 + libc::SIGSEGV;

#[test]
fn a_fault_in_the_driver_is_put_down_to_its_call() {
    let rig = Rig::lavapipe();
    rig.capture("", "programs bind-null-buffer")
        .exits(SEGFAULT)
        .says("most likely crashed in call")
        .says("memoryOffset: 4096");
    let report = report(&rig);
    assert_eq!(column(&report["unfinished"], "call"), json!(["vkBindBufferMemory"]));
    assert_eq!(column(&column(&report["objects"], "made_by"), "call"), json!(["vkCreateDevice", "vkAllocateMemory"]));
    assert_eq!(report["recent"][7]["id"], report["unfinished"][0]["id"].as_u64().unwrap() - 1);
}

#[test]
fn a_bad_pointer_is_named() {
    let rig = Rig::lavapipe();
    rig.capture("", "programs unreadable-shader").exits(SEGFAULT).says("most likely a bad pointer");
    let call = &report(&rig)["unfinished"][0];
    assert_eq!(
        json!([call["unreadable"], call["args"]["pCreateInfo"]["codeSize"]]),
        json!(["pCreateInfo.pCode", 2468])
    );
    assert!(call["torn"].as_str().unwrap().ends_with("000"), "{call} lacks the page's address");
}

#[test]
fn a_wait_is_not_blamed_for_a_crash_on_a_driver_thread() {
    let rig = Rig::lavapipe().fault("crash-on-thread:vkCmdDispatch,groupCountX=23");
    rig.capture("", "programs dispatches").exits(SEGFAULT).says("the driver's own threads");
    let report = report(&rig);
    assert_eq!(json!([report["cause"]["kind"], report["cause"]["suspects"]]), json!(["driver-thread", []]));
    assert_eq!(column(&report["in_flight"], "frame"), json!([2]));
    assert_eq!(report["in_flight"][0]["command_buffers"][0]["first_actions"][0]["labels"], json!(["step 21"]));
}

#[test]
fn breadcrumbs_name_the_dispatch_that_lost_the_device() {
    let rig = Rig::lavapipe().fault("lose-device:vkCmdDispatch,groupCountX=23");
    rig.capture("--breadcrumbs", "programs dispatches").exits(9).says("groupCountX: 23").says("labels: \"step 23\"");
    let loss = &report(&rig)["device_lost"];
    let (finished, running) = (&loss["breadcrumbs"][0]["last_finished"], &loss["breadcrumbs"][0]["first_unfinished"]);
    let found = json!([finished["args"]["groupCountX"], running["args"]["groupCountX"], running["pipeline"]["name"]]);
    assert_eq!(found, json!([22, 23, "mixer"]));
    assert_eq!(loss["vendor"][0]["description"], "injected page fault");
}
