//! The null driver and the fault layer do what the other tests rely on, with no vktape involved.

use vktape_tests::Rig;

#[test]
fn the_null_driver_logs_calls_and_reuses_handles() {
    let rig = Rig::null();
    let (finished, log) = rig.logged(rig.job("programs busy-threads 20"));
    finished.exits(0);
    let calls = |event: &'static str, call: &'static str| {
        log.iter().filter(move |line| line["event"] == event && line["call"] == call)
    };
    assert_eq!(calls("enter", "vkCmdSetStencilReference").count(), 4 * 20 * 50);
    let fences: std::collections::HashSet<_> = calls("leave", "vkCreateFence").map(|line| &line["made"][0]).collect();
    assert!((1..=4).contains(&fences.len()), "{fences:?}");
}

#[test]
fn the_null_driver_crashes_or_fails_in_the_chosen_call() {
    let rig = Rig::null();
    let (finished, log) = rig.logged(rig.job("programs dispatches").env("VKTAPE_NULL", "crash:vkCmdDispatch,nth=7"));
    finished.exits(139);
    assert_eq!(log.last().unwrap()["args"]["groupCountX"], 22);
    let job = rig.job("programs dispatches").env("VKTAPE_NULL", "fail=-2:vkCreateBuffer,pCreateInfo.size=65536");
    job.run().exits(101).says("ERROR_OUT_OF_DEVICE_MEMORY");
}

#[test]
fn a_lost_device_runs_only_the_dispatches_before_the_chosen_one() {
    for rig in Rig::both_lavapipes() {
        let rig = rig.fault("lose-device:vkCmdDispatch,groupCountX=24");
        assert_eq!(rig.run("programs dispatches").exits(9).stdout, "3 dispatches ran\n");
    }
}

#[test]
fn the_fault_layer_crashes_only_when_the_chosen_command_runs() {
    for effect in ["crash", "crash-in-submit", "crash-on-thread"] {
        for (groups, status) in [(24, 139), (29, 0)] {
            let rig = Rig::lavapipe().fault(&format!("{effect}:vkCmdDispatch,groupCountX={groups}"));
            rig.run("programs dispatches").exits(status);
        }
    }
}
